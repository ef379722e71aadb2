//! What tokens cost.

use indexmap::IndexMap;
use ocx_wire::event::Usage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Anthropic, the one vendor with an hour's cache, charges this many times the input price for a
/// write to it.
const HOUR_WRITE_FACTOR: f64 = 2.0;

/// The price of one search at both Anthropic and OpenAI.
const USUAL_SEARCH_PRICE: f64 = 0.01;

/// An amount as people read it: in cents, and below a dollar with up to two more digits.
pub fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.00005 {
        return "<$0.0001".to_owned();
    }
    let digits = format!("{usd:.4}");
    match digits.strip_suffix("00").or(digits.strip_suffix('0')) {
        _ if usd >= 1.0 => format!("${usd:.2}"),
        short => format!("${}", short.unwrap_or(&digits)),
    }
}

/// US dollars per million tokens. A cache price that is left out is the input price.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    /// The price of a cache write that is kept for an hour. If only `cacheWrite` is given, this is
    /// twice the input price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write_1h: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiers: Vec<Tier>,
    /// Dollars for one of the provider's own web searches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per_search: Option<f64>,
    /// By how much a service tier such as `priority` or `fast` multiplies the price of tokens.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub service_tiers: IndexMap<String, f64>,
}

/// The prices for the whole of a request whose input is above a size.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tier {
    /// The size in input tokens, cached ones included.
    pub above: u64,
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub cache_write_1h: Option<f64>,
}

impl Price {
    pub fn cost(&self, usage: &Usage) -> f64 {
        let reached = self
            .tiers
            .iter()
            .filter(|tier| usage.input > tier.above)
            .max_by_key(|tier| tier.above);
        let usual = if self.input == 0.0 && self.output == 0.0 {
            0.0
        } else {
            USUAL_SEARCH_PRICE
        };
        let factor = usage
            .tier
            .and_then(|tier| self.service_tiers.get(tier.as_str()));
        reached.unwrap_or(&self.lowest_tier()).cost(usage) * factor.unwrap_or(&1.0)
            + usage.searches as f64 * self.per_search.unwrap_or(usual)
    }

    pub fn is_sound(&self) -> bool {
        self.per_search
            .iter()
            .chain(self.service_tiers.values())
            .all(|price| *price >= 0.0)
            && self.lowest_tier().is_sound()
            && self.tiers.iter().all(Tier::is_sound)
    }

    pub(crate) fn from_tiers(lowest: Tier, tiers: Vec<Tier>) -> Self {
        let Tier {
            input,
            output,
            cache_read,
            cache_write,
            cache_write_1h,
            ..
        } = lowest;
        Self {
            input,
            output,
            cache_read,
            cache_write,
            cache_write_1h,
            tiers,
            per_search: None,
            service_tiers: IndexMap::new(),
        }
    }

    fn lowest_tier(&self) -> Tier {
        let Self {
            input,
            output,
            cache_read,
            cache_write,
            cache_write_1h,
            ..
        } = *self;
        Tier {
            above: 0,
            input,
            output,
            cache_read,
            cache_write,
            cache_write_1h,
        }
    }
}

impl Tier {
    fn cost(&self, usage: &Usage) -> f64 {
        let fresh = usage.input.saturating_sub(usage.cached + usage.cache_write);
        let for_an_hour = usage.cache_write_1h.min(usage.cache_write);
        let usual_hour_price = self
            .cache_write
            .map_or(self.input, |_| self.input * HOUR_WRITE_FACTOR);
        let parts = [
            (fresh, self.input),
            (usage.cached, self.cache_read.unwrap_or(self.input)),
            (
                usage.cache_write - for_an_hour,
                self.cache_write.unwrap_or(self.input),
            ),
            (for_an_hour, self.cache_write_1h.unwrap_or(usual_hour_price)),
            (usage.output, self.output),
        ];
        parts
            .iter()
            .map(|(tokens, price)| *tokens as f64 * price)
            .sum::<f64>()
            / 1e6
    }

    fn is_sound(&self) -> bool {
        let prices = [
            Some(self.input),
            Some(self.output),
            self.cache_read,
            self.cache_write,
            self.cache_write_1h,
        ];
        prices.into_iter().flatten().all(|price| price >= 0.0)
    }
}
