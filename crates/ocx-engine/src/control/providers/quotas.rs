//! What each provider has left.

use ocx_policy::config::NATIVE;
use ocx_policy::provider::{KeySource, Provider};
use ocx_policy::quotas::Allowance;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::list::ProviderSettings;
use crate::base::{Error, Result, now_ms};
use crate::providers::accounts::MAIN;
use crate::providers::quotas::{Reading, keys_of};
use ocx_wire::failure::Kind;

/// Whether a key can be expected to serve.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum QuotaState {
    Available,
    Spent,
    Unknown,
}

/// One key's or one account's quota.
#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct QuotaView {
    pub provider: String,
    /// The key's id or the account, where there is a choice.
    pub key: Option<String>,
    pub state: QuotaState,
    pub readings: Vec<Reading>,
    /// Why the provider's route gave nothing, or why nothing is known.
    pub problem: Option<String>,
}

/// The quotas of providers.
#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct QuotaReport {
    pub quotas: Vec<QuotaView>,
}

impl QuotaView {
    fn new(
        provider: &str,
        key: Option<String>,
        readings: Vec<Reading>,
        problem: Option<String>,
    ) -> Self {
        let has_run_out = |reading: &Reading| reading.spent_until_ms.is_some();
        let state = match &readings[..] {
            _ if readings.iter().any(Reading::is_spent) => QuotaState::Spent,
            // What was spent a while ago may still be.
            all if all.iter().all(has_run_out) => QuotaState::Unknown,
            _ => QuotaState::Available,
        };
        let unknown = readings.is_empty().then(|| {
            "no balance has been read, and no reply since the proxy started had rate-limit headers"
                .to_owned()
        });
        Self {
            provider: provider.to_owned(),
            key,
            state,
            readings,
            problem: problem.or(unknown),
        }
    }
}

impl ProviderSettings<'_> {
    fn key_quota(
        &self,
        provider: &Provider,
        key: Option<&KeySource>,
        problem: Option<String>,
    ) -> QuotaView {
        let id = key
            .filter(|_| provider.keys.len() > 1)
            .map(|key| key.id.clone());
        let view = QuotaView::new(
            &provider.name,
            id,
            self.providers.quotas.readings(provider, key),
            problem,
        );
        // Rate-limit headers say nothing of credit, and a refusal for lack of it outranks older readings.
        let health = self.providers.health.record(&provider.name);
        let is_refused = health.failures_in_a_row > 0 && health.last_kind == Some(Kind::Quota);
        let is_read_since = view
            .readings
            .iter()
            .any(|own| own.model.is_none() && Some(own.read_ms) > health.last_error_ms);
        if is_refused && !is_read_since {
            return QuotaView {
                state: QuotaState::Spent,
                problem: health.last_error,
                ..view
            };
        }
        view
    }

    /// Whether a provider has a route at which it tells a key's balance.
    pub fn tells_balance(&self, name: &str) -> bool {
        let state = self.home.state();
        let preset = state
            .snapshot
            .providers
            .get(name)
            .and_then(|own| own.preset);
        preset.is_some_and(|preset| ocx_policy::quotas::routes(preset.name).next().is_some())
    }

    /// What is known of a provider's keys, without asking it.
    pub fn known_quotas(&self, name: &str) -> Vec<QuotaView> {
        let state = self.home.state();
        let of_provider = |provider: &Provider| {
            keys_of(provider)
                .into_iter()
                .map(|key| self.key_quota(provider, key, None))
                .collect()
        };
        state
            .snapshot
            .providers
            .get(name)
            .map(of_provider)
            .unwrap_or_default()
    }

    /// The ChatGPT accounts whose replies have stated a quota.
    fn account_quotas(&self) -> Vec<QuotaView> {
        let state = self.home.state();
        let accounts = [MAIN]
            .into_iter()
            .chain(state.snapshot.known.accounts.iter().map(String::as_str));
        let view = |account: &str| {
            let quota = self.providers.health.quota(account)?;
            let resets_ms = Some(quota.resets_at.saturating_mul(1000));
            let remaining = 100.0 - quota.used_percent;
            let allowance = Allowance {
                name: "the fullest window".to_owned(),
                remaining,
                limit: Some(100.0),
                unit: Some("%".to_owned()),
                resets_ms,
            };
            let reading = Reading {
                read_ms: now_ms(),
                model: None,
                allowances: vec![allowance],
                spent_until_ms: resets_ms.filter(|_| remaining <= 0.0),
            };
            Some(QuotaView::new(
                NATIVE,
                Some(account.to_owned()),
                vec![reading],
                None,
            ))
        };
        accounts.filter_map(view).collect()
    }

    /// Asks each provider that has a route for this, or only the one that is named. No model is called.
    pub async fn quotas(&self, name: Option<&str>) -> Result<QuotaReport> {
        let state = self.home.reload();
        let providers = &state.snapshot.providers;
        if let Some(name) = name.filter(|name| *name != NATIVE && !providers.contains_key(*name)) {
            return Err(Error::NotFound(format!(
                "there is no provider `{name}`; see `ocx provider list`"
            )));
        }
        let chosen = providers
            .values()
            .filter(|own| name.map_or(!own.config.disabled, |name| own.name == name));
        let mut asked = Vec::new();
        for provider in chosen {
            for key in keys_of(provider) {
                let config = state.config();
                asked.push(async move {
                    let problem = self
                        .providers
                        .quotas
                        .refresh(&self.providers.http, config, provider, key)
                        .await;
                    self.key_quota(provider, key, problem)
                });
            }
        }
        let mut quotas = futures_util::future::join_all(asked).await;
        if name.is_none_or(|name| name == NATIVE) {
            quotas.extend(self.account_quotas());
        }
        if quotas.is_empty() && name.is_some() {
            quotas.push(QuotaView::new(NATIVE, None, Vec::new(), None));
        }
        Ok(QuotaReport { quotas })
    }
}
