//! What a round cost: by the provider's own figure, else the user's `modelCosts`, a listing, or
//! genai-prices.

use genai_prices::{PriceRequest, UsageKey};
use ocx_policy::config::{NATIVE, Price};
use ocx_policy::route::Target;
use ocx_policy::snapshot::Snapshot;
use ocx_wire::dialect::Dialect;
use ocx_wire::event::{ServiceTier, Usage};

/// Google bills Gemini 3 by the query, at $14 for a thousand.
const GEMINI_SEARCH_PRICE: f64 = 0.014;

/// Whether a model is not billed by the token. `has_chatgpt` is whether Codex's own login is a ChatGPT plan.
pub fn is_subscription(snapshot: &Snapshot, target: &Target, has_chatgpt: bool) -> bool {
    match snapshot.providers.get(&target.provider) {
        Some(provider) => provider.quirks(&target.model).subscription == Some(true),
        None => target.account.is_some() || has_chatgpt,
    }
}

/// Where one model's prices come from.
#[derive(Clone, Debug)]
pub enum Pricing {
    Stated(Price),
    Published {
        provider: &'static str,
        model: String,
    },
    Unknown,
}

impl Pricing {
    pub fn of(snapshot: &Snapshot, target: &Target) -> Self {
        let (stated, provider) = match snapshot.providers.get(&target.provider) {
            Some(provider) => {
                let mut model = snapshot.model(provider, &target.model);
                if provider.dialect() == Dialect::Gemini
                    && let Some(price) = model.price.as_mut().filter(|price| price.output > 0.0)
                {
                    price.per_search.get_or_insert(GEMINI_SEARCH_PRICE);
                }
                (
                    model.price,
                    provider.preset.map_or("", |preset| preset.price_id),
                )
            }
            None => (
                snapshot
                    .config
                    .providers
                    .get(NATIVE)
                    .and_then(|own| own.model_costs.get(&target.model))
                    .cloned(),
                NATIVE,
            ),
        };
        match (stated, provider) {
            (Some(price), "") => Pricing::Stated(price),
            (Some(price), provider) => {
                Pricing::Stated(with_published_tiers(price, provider, &target.model))
            }
            (None, "") => Pricing::Unknown,
            (None, provider) => Pricing::Published {
                provider,
                model: target.model.clone(),
            },
        }
    }

    /// Whether a call on this tier has a cost. That of a local model is zero.
    pub fn is_known(&self, tier: Option<ServiceTier>) -> bool {
        let sample = Usage {
            input: 1000,
            output: 1000,
            tier,
            ..Usage::default()
        };
        self.cost(&sample).is_some()
    }

    /// A dearer tier whose rate is not known has no known cost. A cheaper one is priced as standard.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        if usage.cost_usd.is_some() {
            return usage.cost_usd;
        }
        let cost = self.listed_cost(usage)?;
        let Some(tier @ (ServiceTier::Priority | ServiceTier::Fast)) = usage.tier else {
            return Some(cost);
        };
        let knows_tier = match self {
            Pricing::Stated(price) => price.service_tiers.contains_key(tier.as_str()),
            // The table gives the standard price for a tier that it lacks.
            _ => {
                self.listed_cost(&Usage {
                    tier: None,
                    ..*usage
                }) != Some(cost)
            }
        };
        (knows_tier || cost == 0.0).then_some(cost)
    }

    /// The cost at the rates that are known, which is too low on a tier whose rate is not.
    pub fn listed_cost(&self, usage: &Usage) -> Option<f64> {
        let (provider, model) = match self {
            Pricing::Stated(price) => return Some(price.cost(usage)),
            Pricing::Published { provider, model } => (provider, model),
            Pricing::Unknown => return None,
        };
        let counted = genai_prices::Usage::from([
            (UsageKey::INPUT_TOKENS, usage.input as f64),
            (UsageKey::CACHE_READ_TOKENS, usage.cached as f64),
            (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write as f64),
            (
                UsageKey::CACHE_WRITE_1H_TOKENS,
                usage.cache_write_1h.min(usage.cache_write) as f64,
            ),
            (UsageKey::OUTPUT_TOKENS, usage.output as f64),
            (UsageKey::WEB_SEARCHES, usage.searches as f64),
        ]);
        let mut request = PriceRequest::new(model, &counted).with_provider_id(provider);
        if let Some(tier) = usage.tier {
            request = request.with_price_context("service_tier", tier.as_str());
        }
        let priced = genai_prices::calculate(&request);
        priced.ok().map(|price| price.total_price)
    }

    /// The prices per million input and output tokens of a short request.
    pub fn per_million(&self) -> Option<(f64, f64)> {
        let thousand = |input, output| {
            Some(
                (self.cost(&Usage {
                    input,
                    output,
                    ..Usage::default()
                })? * 1e9)
                    .round()
                    / 1e6,
            )
        };
        thousand(1000, 0).zip(thousand(0, 1000))
    }
}

/// A listing or the user gives the standard price alone. The tiers that such a price lacks keep
/// the proportion that they have in the published table.
fn with_published_tiers(mut price: Price, provider: &'static str, model: &str) -> Price {
    let published = Pricing::Published {
        provider,
        model: model.to_owned(),
    };
    let cost = |tier| {
        published.cost(&Usage {
            input: 1000,
            output: 1000,
            tier,
            ..Usage::default()
        })
    };
    // Only OpenAI's tiers are published, and looking them up is not free.
    if provider == NATIVE
        && let Some(standard) = cost(None).filter(|cost| *cost > 0.0)
    {
        for tier in [ServiceTier::Flex, ServiceTier::Priority, ServiceTier::Fast] {
            if let Some(cost) = cost(Some(tier)) {
                price
                    .service_tiers
                    .entry(tier.as_str().to_owned())
                    .or_insert(cost / standard);
            }
        }
    }
    price
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(pricing: &Pricing, tier: Option<ServiceTier>) -> Option<f64> {
        pricing.cost(&Usage {
            input: 1_000_000,
            tier,
            ..Usage::default()
        })
    }

    #[test]
    fn a_tier_is_priced_at_its_own_rate_or_not_at_all() {
        let published = Pricing::Published {
            provider: NATIVE,
            model: "gpt-5".to_owned(),
        };
        let standard = cost(&published, None).unwrap();
        assert_eq!(
            cost(&published, Some(ServiceTier::Priority)),
            Some(2.0 * standard)
        );

        let price = Price {
            input: 3.0,
            ..Price::default()
        };
        assert_eq!(
            cost(&Pricing::Stated(price.clone()), Some(ServiceTier::Fast)),
            None
        );
        let scaled = Pricing::Stated(with_published_tiers(price, NATIVE, "gpt-5"));
        assert_eq!(cost(&scaled, Some(ServiceTier::Priority)), Some(6.0));
    }
}
