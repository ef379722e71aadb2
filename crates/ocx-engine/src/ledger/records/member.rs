//! The people who share a gateway.

use ocx_agent::rules::budget::MemberBudget;
use ocx_policy::fits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::estimated::Estimated;

/// This prefix tells a removed member's token from a key that is meant for a provider.
pub const TOKEN_PREFIX: &str = "ocxm_";

/// A token has 256 random bits, so a plain hash is enough.
pub fn token_hash(token: &str) -> String {
    ocx_wire::digest(token, 32)
}

/// One person, with their limits.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub name: String,
    /// The `member` of their records. It is their name, or `NAME~2` and onward where earlier members had
    /// that name. No id is given twice.
    #[serde(default)]
    pub id: String,
    #[serde(skip)]
    pub token_hash: String,
    pub usd_per_day: Option<f64>,
    pub usd_per_month: Option<f64>,
    /// The models and combos that they may use, where a last `*` stands for anything. Empty allows all.
    pub models: Vec<String>,
    pub created_ms: i64,
}

/// What one member has spent in a day or a month.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spending {
    /// The sum of the costs that are known.
    pub usd: f64,
    pub unpriced_requests: i64,
    #[serde(flatten)]
    pub estimated: Estimated,
}

/// A member with what they have spent.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberView {
    #[serde(flatten)]
    pub member: Member,
    pub today: Spending,
    pub this_month: Spending,
}

impl MemberView {
    /// The period whose limit is spent, so that the member's requests are refused.
    pub fn spent_period(&self) -> Option<&'static str> {
        spent_period(
            [self.today.usd, self.this_month.usd],
            [self.member.usd_per_day, self.member.usd_per_month],
        )
    }
}

/// Takes what is spent of a day and of a month, and their limits.
pub(crate) fn spent_period(spent: [f64; 2], limits: [Option<f64>; 2]) -> Option<&'static str> {
    let is_spent = |period: usize| limits[period].is_some_and(|usd| spent[period] >= usd);
    is_spent(1)
        .then_some("month")
        .or(is_spent(0).then_some("day"))
}

impl Member {
    pub(crate) fn budget(&self) -> MemberBudget<'_> {
        MemberBudget {
            name: &self.name,
            id: &self.id,
            usd_per_day: self.usd_per_day,
            usd_per_month: self.usd_per_month,
        }
    }

    pub fn may_use(&self, model: &str) -> bool {
        self.models.is_empty() || self.models.iter().any(|pattern| fits(pattern, model))
    }
}
