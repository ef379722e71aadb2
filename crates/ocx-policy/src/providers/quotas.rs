//! Reads balances, plan quotas and rate limits. A vendor's route is a row of `quotas.json`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One balance, or one window of a quota.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Allowance {
    pub name: String,
    pub remaining: f64,
    pub limit: Option<f64>,
    /// A currency or `%`. Null for the provider's own units.
    pub unit: Option<String>,
    pub resets_ms: Option<i64>,
}

/// Where a reply has one kind of allowance. All but `at` are JSON pointers from there on.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Figure {
    name: String,
    /// An object, or a list of them.
    at: String,
    /// Only the objects whose `type` is one of these.
    types: Vec<String>,
    limit: Option<String>,
    remaining: Option<String>,
    used: Option<String>,
    /// Set where `used` is a share of this number.
    whole: Option<f64>,
    /// The unit itself, unless it begins with a slash.
    unit: Option<String>,
    resets: Option<String>,
}

/// A route at which a provider tells a key what it has left.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct QuotaRoute {
    presets: Vec<String>,
    pub source: String,
    /// From the provider's base URL on, or with a leading slash from its host on.
    pub path: String,
    /// The key goes in `Authorization` without `Bearer`.
    #[serde(default)]
    pub bare_key: bool,
    /// A flag that says whether calls are taken, which outranks the figures.
    available: Option<String>,
    figures: Vec<Figure>,
}

static ROUTES: LazyLock<Vec<QuotaRoute>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("quotas.json")).expect("a test reads this file")
});

pub fn routes(preset: &str) -> impl Iterator<Item = &'static QuotaRoute> {
    ROUTES
        .iter()
        .filter(move |route| route.presets.iter().any(|own| own == preset))
}

fn number(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok())
        .filter(|own: &f64| own.is_finite())
}

/// Providers give a reset as a date, as a time since 1970 in seconds or milliseconds, or as a wait.
fn reset_ms(text: &str, now_ms: i64) -> Option<i64> {
    match text.parse::<f64>() {
        Ok(ms @ 1e12..) => Some(ms as i64),
        Ok(seconds @ 1e9..) => Some((seconds * 1000.0) as i64),
        Ok(seconds) => Some(now_ms.saturating_add((seconds * 1000.0) as i64)),
        Err(_) => {
            let wait = || {
                Some(
                    now_ms.saturating_add(
                        text.parse::<jiff::SignedDuration>()
                            .ok()?
                            .as_millis()
                            .try_into()
                            .ok()?,
                    ),
                )
            };
            text.parse()
                .map(jiff::Timestamp::as_millisecond)
                .ok()
                .or_else(wait)
        }
    }
}

impl Figure {
    fn read(&self, holder: &Value, now_ms: i64) -> Option<Allowance> {
        let at = |pointer: &Option<String>| holder.pointer(pointer.as_deref()?);
        let figure = |pointer| at(pointer).and_then(number);
        let (remaining, limit, unit) = match (self.whole, &self.unit) {
            (Some(whole), _) => (
                100.0 - 100.0 * figure(&self.used)? / whole,
                Some(100.0),
                Some("%"),
            ),
            (None, unit) => (
                figure(&self.remaining)
                    .or_else(|| Some(figure(&self.limit)? - figure(&self.used)?))?,
                figure(&self.limit),
                if unit.as_ref().is_some_and(|own| own.starts_with('/')) {
                    at(unit).and_then(Value::as_str)
                } else {
                    unit.as_deref()
                },
            ),
        };
        let resets_ms =
            at(&self.resets).and_then(|own| reset_ms(own.to_string().trim_matches('"'), now_ms));
        Some(Allowance {
            name: self.name.clone(),
            remaining,
            limit,
            unit: unit.map(|own| own.chars().take(8).collect()),
            resets_ms,
        })
    }
}

impl QuotaRoute {
    /// The allowances that a reply states, and whether it says that no call is taken.
    pub fn read(&self, reply: &Value, now_ms: i64) -> (Vec<Allowance>, bool) {
        let mut found = Vec::new();
        for figure in &self.figures {
            let Some(at) = reply.pointer(&figure.at) else {
                continue;
            };
            let holders = at
                .as_array()
                .map_or(std::slice::from_ref(at), Vec::as_slice)
                .iter()
                .take(16);
            let holders = holders.filter(|own| {
                figure.types.is_empty() || figure.types.iter().any(|kind| own["type"] == **kind)
            });
            found.extend(holders.filter_map(|holder| figure.read(holder, now_ms)));
        }
        let flag = self
            .available
            .as_ref()
            .and_then(|pointer| reply.pointer(pointer)?.as_bool());
        let is_spent = flag.map_or(
            found.iter().any(|own| own.remaining <= 0.0),
            |is_available| !is_available,
        );
        (found, is_spent)
    }
}

/// Reads headers such as `x-ratelimit-remaining-tokens` and `anthropic-ratelimit-requests-reset`.
pub fn from_headers<'h>(
    headers: impl Iterator<Item = (&'h str, &'h str)>,
    now_ms: i64,
) -> Vec<Allowance> {
    const FIELDS: [&str; 3] = ["remaining", "limit", "reset"];
    let mut groups = BTreeMap::<String, [Option<&str>; 3]>::new();
    for (name, value) in headers {
        let Some((_, rest)) = name.split_once("ratelimit-") else {
            continue;
        };
        let mut words: Vec<_> = rest.split('-').collect();
        if let Some(index) = FIELDS.iter().position(|field| words.contains(field)) {
            words.retain(|word| *word != FIELDS[index]);
            groups.entry(words.join(" ")).or_default()[index] = Some(value);
        }
    }
    let allowance = |(name, [remaining, limit, reset]): (String, [Option<&str>; 3])| {
        // Some providers write -1 for a limit that they do not have.
        let count = |text: Option<&str>| number(&text?.into()).filter(|own| *own >= 0.0);
        Some(Allowance {
            name: if name.is_empty() {
                "requests".to_owned()
            } else {
                name
            },
            remaining: count(remaining)?,
            limit: count(limit),
            unit: None,
            resets_ms: reset.and_then(|text| reset_ms(text, now_ms)),
        })
    };
    groups.into_iter().filter_map(allowance).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_route_names_known_presets() {
        for preset in ROUTES.iter().flat_map(|route| &route.presets) {
            assert!(crate::presets::named(preset).is_some(), "{preset}");
        }
    }

    #[test]
    fn a_missing_figure_is_unknown_and_a_spent_one_is_told() {
        let balance = |currency, amount| json!({"currency": currency, "total_balance": amount});
        let window = |kind, percentage| json!({"type": kind, "percentage": percentage, "nextResetTime": 1_800_000_000_000_i64});
        for (preset, reply, remaining, is_spent) in [
            (
                "openrouter",
                json!({"data": {"limit": null, "limit_remaining": null, "usage": 3}}),
                &[][..],
                false,
            ),
            (
                "openrouter",
                json!({"data": {"limit": 5, "limit_remaining": 0}}),
                &[0.0],
                true,
            ),
            (
                "deepseek",
                json!({"is_available": true, "balance_infos": [balance("USD", "0.00"), balance("CNY", "7.50")]}),
                &[0.0, 7.5],
                false,
            ),
            (
                "moonshot",
                json!({"data": {"available_balance": -0.5}}),
                &[-0.5],
                true,
            ),
            (
                "kimi",
                json!({"usage": {"limit": "100", "used": "100"}, "usages": {"limit_5h": {"used_ratio": 0.25}}}),
                &[0.0, 75.0],
                true,
            ),
            (
                "zai-coding",
                json!({"data": {"limits": [window("TIME_LIMIT", 100), window("TOKENS_LIMIT", 34)]}}),
                &[66.0],
                false,
            ),
            (
                "zai-coding",
                json!({"code": 401, "success": false}),
                &[],
                false,
            ),
        ] {
            let (found, spent) = routes(preset).next().unwrap().read(&reply, 0);
            let found: Vec<_> = found.iter().map(|own| own.remaining).collect();
            assert_eq!((&found[..], spent), (remaining, is_spent), "{reply}");
        }
    }

    #[test]
    fn rate_limit_headers_are_read_in_each_spelling() {
        let headers = [
            ("anthropic-ratelimit-input-tokens-remaining", "5"),
            (
                "anthropic-ratelimit-input-tokens-reset",
                "1970-01-01T00:01:00Z",
            ),
            ("x-ratelimit-remaining-requests", "0"),
            ("x-ratelimit-reset-requests", "1m30.5s"),
            ("x-ratelimit-remaining-tokens", "-1"),
            ("x-ratelimit-limit-images", "9"),
        ];
        let found = from_headers(headers.into_iter(), 1000);
        let found: Vec<_> = found
            .iter()
            .map(|own| (own.name.as_str(), own.remaining, own.resets_ms))
            .collect();
        assert_eq!(
            found,
            [
                ("input tokens", 5.0, Some(60_000)),
                ("requests", 0.0, Some(91_500))
            ]
        );
    }
}
