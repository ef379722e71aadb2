//! Adds, limits and removes the members of a gateway.

use ocx_policy::fits;
use ocx_policy::offer::Offer;
use ocx_policy::snapshot::{Kind, Visibility};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{Result, now_ms};
use crate::control::agents::Orders;
use crate::control::change::{Field, Removed, Saved, invalid, names};
use crate::control::codex::{Catalog, OfferedModel};
use crate::control::providers::Models;
use crate::home::Home;
use crate::home::runtime::{self, random_token};
use crate::ledger::{Ledger, Member, MemberView, TOKEN_PREFIX, token_hash};

const MAX_NAME_CHARS: usize = 64;
const MAX_MODELS: usize = 200;
const SHOWN_ONCE: &str = "This token is shown only now. Its holder gives it to `ocx connect`.";

/// A new member, or a change to one.
#[derive(Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MemberPatch {
    pub name: String,
    #[serde(default, skip_serializing_if = "Field::is_omitted")]
    pub usd_per_day: Field<f64>,
    #[serde(default, skip_serializing_if = "Field::is_omitted")]
    pub usd_per_month: Field<f64>,
    /// Models and combos, where a last `*` stands for anything. Empty allows all.
    #[serde(default, skip_serializing_if = "Field::is_omitted")]
    pub models: Field<Vec<String>>,
}

/// A member with their new token.
#[derive(JsonSchema, Serialize)]
pub struct MemberWithToken {
    #[serde(flatten)]
    pub member: Member,
    pub token: String,
}

/// Who the caller is to a gateway, and the models that they may use.
#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewayInfo {
    /// The member's name, or null for the admin.
    pub member: Option<String>,
    /// The models that the caller may use, the default first.
    pub models: Vec<OfferedModel>,
}

impl GatewayInfo {
    pub fn model(&self, id: &str) -> Option<&OfferedModel> {
        self.models.iter().find(|model| model.id == id)
    }
}

/// Checks a member's name. Names appear in ids, URLs and commands, and two must not differ by case
/// alone.
fn check_name(name: &str) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_valid = name.starts_with(is_plain)
        && name.len() <= MAX_NAME_CHARS
        && name.chars().all(|c| is_plain(c) || "._-".contains(c));
    if is_valid {
        return Ok(());
    }
    Err(invalid(format!(
        "name: must be up to {MAX_NAME_CHARS} small letters, digits, dots, dashes and \
         underscores, and begin with a letter or digit"
    )))
}

fn new_token() -> Result<String> {
    Ok(format!("{TOKEN_PREFIX}{}", random_token()?))
}

/// Adds, limits and removes the members of a gateway.
pub struct Members<'a> {
    pub(crate) home: &'a Home,
    pub(crate) ledger: &'a Ledger,
    pub(crate) catalog: Catalog<'a>,
    pub(crate) models: Models<'a>,
    pub(crate) orders: Orders<'a>,
}

impl Members<'_> {
    /// Validates a patch, and returns a function that applies it to a member.
    fn member_change(&self, patch: &MemberPatch) -> Result<impl FnOnce(&mut Member)> {
        for (key, limit) in [
            ("usdPerDay", &patch.usd_per_day),
            ("usdPerMonth", &patch.usd_per_month),
        ] {
            if limit
                .value()
                .is_some_and(|usd| !usd.is_finite() || *usd < 0.0)
            {
                return Err(invalid(format!(
                    "{key}: must be a number of dollars, and not below zero"
                )));
            }
        }
        let given = patch.models.value().map_or(&[][..], Vec::as_slice);
        if given.len() > MAX_MODELS {
            return Err(invalid(format!(
                "models: at most {MAX_MODELS}; `PROVIDER/*` names all of one provider"
            )));
        }
        let snapshot = &self.home.state().snapshot;
        let mut models = names("models", given)?;
        for name in models.iter_mut().filter(|name| !name.ends_with('*')) {
            *name = snapshot.canonical(name);
        }
        Ok(move |member: &mut Member| {
            member.usd_per_day = patch
                .usd_per_day
                .change()
                .map_or(member.usd_per_day, |usd| usd.copied());
            member.usd_per_month = patch
                .usd_per_month
                .change()
                .map_or(member.usd_per_month, |usd| usd.copied());
            if patch.models.is_given() {
                member.models = models;
            }
        })
    }

    /// Warns of a member's limits that would have no effect.
    fn member_warnings(&self, member: &Member) -> Vec<String> {
        let offered = self.models.list();
        let is_known = |pattern: &str| offered.iter().any(|model| fits(pattern, &model.entry.slug));
        let unknown = member.models.iter().filter(|pattern| !is_known(pattern));
        let mut warnings: Vec<_> = unknown
            .map(|pattern| {
                format!(
                    "`{pattern}` fits no model of the catalog. {}",
                    self.catalog.nearest(pattern)
                )
            })
            .collect();

        let has_budget = member.usd_per_day.or(member.usd_per_month).is_some();
        let unpriced = offered.iter().filter(|model| {
            model.input_price.is_none() && !matches!(model.entry.kind, Kind::Native | Kind::Combo)
        });
        let unpriced: Vec<_> = unpriced
            .map(|model| &model.entry.slug)
            .filter(|slug| has_budget && member.may_use(slug))
            .collect();
        if let Some(first) = unpriced.first() {
            warnings.push(format!(
                "{} has a limit, and so is refused the models that have no known price, such as \
                 {first}. `ocx models set-price` gives one a price, and `--models` leaves it out.",
                member.name
            ));
        }
        let is_open = runtime::running(&self.home.paths).is_some_and(|proxy| !proxy.needs_token)
            && !self.home.state().config().require_token;
        if is_open {
            warnings.push(
                "The running proxy listens on loopback and asks for no token. Serve a team with \
                 `ocx serve --host`."
                    .to_owned(),
            );
        }
        warnings
    }

    pub fn list(&self) -> Result<Vec<MemberView>> {
        self.ledger.members()
    }

    pub fn add(&self, patch: &MemberPatch) -> Result<Saved<MemberWithToken>> {
        check_name(&patch.name)?;
        let token = new_token()?;
        let mut member = Member {
            name: patch.name.clone(),
            token_hash: token_hash(&token),
            created_ms: now_ms(),
            ..Member::default()
        };
        self.member_change(patch)?(&mut member);
        let member = self.ledger.add_member(member)?;
        self.orders.announce()?;

        let namesake = (member.id != member.name).then(|| {
            format!(
                "An earlier member was called {} too. This one shares nothing with them, and is \
                 `{}` in the ledger.",
                member.name, member.id
            )
        });
        let saved = Saved::done()
            .noting(SHOWN_ONCE)
            .warn(namesake)
            .warn(self.member_warnings(&member));
        Ok(saved.reply(MemberWithToken { member, token }))
    }

    pub fn set(&self, patch: &MemberPatch) -> Result<Saved<Member>> {
        let member = self
            .ledger
            .change_member(&patch.name, self.member_change(patch)?)?;
        self.orders.announce()?;
        Ok(Saved::done()
            .warn(self.member_warnings(&member))
            .reply(member))
    }

    /// Gives a member a new token. The old token stops working.
    pub fn rotate(&self, name: &str) -> Result<Saved<MemberWithToken>> {
        let token = new_token()?;
        let member = self
            .ledger
            .change_member(name, |member| member.token_hash = token_hash(&token))?;
        self.orders.announce()?;
        Ok(Saved::done()
            .noting(SHOWN_ONCE)
            .reply(MemberWithToken { member, token }))
    }

    /// Removes a member. The member's records stay in the ledger.
    pub fn remove(&self, name: &str) -> Result<Saved<Removed>> {
        self.ledger.remove_member(name)?;
        self.orders.announce()?;
        Ok(Saved::done().removed(name))
    }

    pub fn gateway_info(&self, member: Option<&Member>) -> GatewayInfo {
        let state = self.home.state();
        // The gateway's own login to OpenAI is not lent to anyone.
        let offer = Offer {
            snapshot: &state.snapshot,
            signed_in: false,
        };
        let default = offer.default_model().map(|entry| &entry.slug);
        let mut entries: Vec<_> = offer
            .entries()
            .filter(|entry| member.is_none_or(|member| member.may_use(&entry.slug)))
            .collect();
        // Codex cannot start on a catalog without a model.
        if entries
            .iter()
            .all(|entry| entry.visibility == Visibility::Disabled)
        {
            entries.clear();
        }
        entries.sort_by_key(|entry| {
            (
                Some(&entry.slug) != default,
                entry.visibility == Visibility::Disabled,
            )
        });
        let offered = entries.iter().map(|entry| OfferedModel {
            id: entry.slug.clone(),
            context_window: entry.context_window,
        });
        GatewayInfo {
            member: member.map(|member| member.name.clone()),
            models: offered.collect(),
        }
    }
}
