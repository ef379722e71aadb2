//! Picks the model to test, and runs the checks.

use std::time::{Duration, Instant};

use ocx_policy::provider::Provider;
use ocx_policy::route::Resolved;
use ocx_policy::snapshot::Visibility;
use ocx_wire::event::Usage;

use super::checks::{CACHE_TRIES, CACHED_PROMPT_TOKENS, MAX_REQUESTS, Subject};
use super::report::{Estimate, Probe, Verdict};
use super::talk::MAX_OUTPUT_TOKENS;
use crate::base::Result;
use crate::control::handle::Control;
use crate::providers::Freshness;
use crate::providers::prices::Tariff;

const SHORT_PROMPT_TOKENS: u64 = 1000;

/// How much of a provider is tested.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// One call and its result.
    Quick,
    /// All that a Codex session needs.
    Full,
}

impl Control {
    /// The provider, and the id of the model to test if it has one.
    async fn test_subject(
        &self,
        name: &str,
        model: Option<&str>,
    ) -> Result<(Provider, Option<String>)> {
        let provider = self.provider_named(&self.reload(), name)?.clone();
        self.providers
            .discovery
            .discover_within(Freshness::Cached, Duration::from_secs(10))
            .await;
        let state = self.state();
        let mut own = state
            .snapshot
            .entries
            .values()
            .filter(|entry| entry.provider == provider.name);
        let listed = own
            .find(|entry| entry.visibility == Visibility::Listed)
            .map(|entry| entry.model.as_str());
        let given = model.map(|id| {
            id.strip_prefix(&format!("{}/", provider.name))
                .unwrap_or(id)
        });
        let id = given.or(listed).map(str::to_owned);
        Ok((provider, id))
    }

    /// None when there is no model to test.
    pub async fn estimate_full_test(
        &self,
        name: &str,
        model: Option<&str>,
    ) -> Result<Option<Estimate>> {
        let (provider, id) = self.test_subject(name, model).await?;
        let snapshot = &self.state().snapshot;
        let Some(Resolved::Model(target)) =
            id.and_then(|id| snapshot.resolve(&format!("{}/{id}", provider.name)))
        else {
            return Ok(None);
        };
        let usage = Usage {
            input: MAX_REQUESTS * SHORT_PROMPT_TOKENS + CACHE_TRIES * CACHED_PROMPT_TOKENS,
            output: MAX_REQUESTS * MAX_OUTPUT_TOKENS,
            ..Usage::default()
        };
        Ok(Some(Estimate {
            requests: MAX_REQUESTS,
            input_tokens: usage.input,
            output_tokens: usage.output,
            usd: Tariff::of(snapshot, &target).cost(&usage),
            model: target.slug,
        }))
    }

    pub async fn test_provider(
        &self,
        name: &str,
        model: Option<&str>,
        depth: Depth,
    ) -> Result<Probe> {
        let (provider, id) = self.test_subject(name, model).await?;
        let mut probe = Probe {
            provider: provider.name.clone(),
            ..Probe::default()
        };
        let Some(id) = id else {
            return Ok(Probe {
                failed_step: Some("models"),
                message: self.why_no_model(&provider),
                ..probe
            });
        };
        let started = Instant::now();
        let slug = format!("{}/{id}", provider.name);
        let subject = Subject {
            control: self,
            slug: &slug,
            model: self.state().snapshot.model(&provider, &id),
        };
        let checks = match subject.round_trip().await {
            Ok(first) if depth == Depth::Full => subject.further_checks(&first).await,
            Ok(_) => Vec::new(),
            Err(failed) => vec![failed],
        };
        let failed = checks.iter().find(|check| check.result == Verdict::Failed);
        probe.ok = failed.is_none();
        probe.failed_step = failed.map(|check| check.name);
        probe.message = failed.map_or(
            "It called a tool and read the result.".to_owned(),
            |check| check.detail.clone(),
        );
        probe.duration_ms = started.elapsed().as_millis() as u64;
        probe.model = Some(slug);
        if depth == Depth::Full {
            probe.checks = checks;
        }
        Ok(probe)
    }

    fn why_no_model(&self, provider: &Provider) -> String {
        if provider.config.disabled {
            return format!(
                "it is disabled; run `ocx provider enable {}`",
                provider.name
            );
        }
        let why = self
            .providers
            .discovery
            .failure(&provider.name)
            .map_or("it lists none".to_owned(), |failure| failure.message);
        format!("no model is known ({why}); name one with --model")
    }
}
