//! What one Codex is offered: which entries, on which sub-agent surface, and which of them may be
//! delegated to.

use serde::Serialize;

use crate::config::{MAX_ROSTER, Mode};
use crate::effort;
use crate::route::Resolved;
use crate::snapshot::{Entry, Kind, Snapshot, Visibility};

/// The catalog as one Codex sees it.
#[derive(Clone, Copy)]
pub struct Offer<'s> {
    pub snapshot: &'s Snapshot,
    /// This Codex has an OpenAI login, which native models need.
    pub signed_in: bool,
}

/// Why a model of the roster is not offered.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RosterExclusion {
    Missing,
    Hidden,
    Pinned,
    OverLimit,
}

impl RosterExclusion {
    pub fn explain(self) -> &'static str {
        match self {
            RosterExclusion::Missing => "missing from the catalog",
            RosterExclusion::Hidden => "hidden from the picker",
            RosterExclusion::Pinned => "pinned to v1, so not offered on v2",
            RosterExclusion::OverLimit => "over the limit of five",
        }
    }
}

/// Why Codex cannot spawn a model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SpawnObstacle {
    Unknown,
    Disabled,
}

impl SpawnObstacle {
    /// The reason, worded to follow the model's name.
    pub fn explain(self) -> &'static str {
        match self {
            SpawnObstacle::Unknown => "is not in the catalog",
            SpawnObstacle::Disabled => "is disabled",
        }
    }
}

/// One name of the roster, with its entry if it is offered.
pub struct RosterRow<'s> {
    pub name: &'s str,
    pub entry: Result<&'s Entry, RosterExclusion>,
}

/// The model that delegation should use, with an effort that it accepts.
#[derive(Clone, Debug, PartialEq)]
pub struct Preferred {
    pub model: String,
    pub effort: Option<String>,
}

impl<'s> Offer<'s> {
    pub fn entries(&self) -> impl Iterator<Item = &'s Entry> + use<'s> {
        let signed_in = self.signed_in;
        self.snapshot
            .entries
            .values()
            .filter(move |entry| signed_in || entry.kind != Kind::Native)
    }

    pub fn find(&self, name: &str) -> Option<&'s Entry> {
        let entry = self.snapshot.entries.get(&self.snapshot.canonical(name))?;
        (self.signed_in || entry.kind != Kind::Native).then_some(entry)
    }

    /// An entry that Codex could spawn.
    pub fn usable(&self, name: &str) -> Option<&'s Entry> {
        self.find(name)
            .filter(|entry| entry.visibility != Visibility::Disabled)
    }

    /// Why Codex could not spawn the model `name`. None if it could.
    pub fn lack(&self, name: &str) -> Option<SpawnObstacle> {
        match self.find(name) {
            None => Some(SpawnObstacle::Unknown),
            Some(entry) if entry.visibility == Visibility::Disabled => {
                Some(SpawnObstacle::Disabled)
            }
            Some(_) => None,
        }
    }

    pub fn nearest(&self, name: &str) -> Vec<&'s str> {
        let offered = self
            .entries()
            .filter(|entry| entry.visibility != Visibility::Disabled && entry.slug != name);
        crate::names::nearest(name, offered.map(|entry| entry.slug.as_str()), 3)
    }

    /// An entry's `multi_agent_version` under the configured mode.
    pub fn pin<'e>(&self, entry: &'e Entry) -> Option<&'e str> {
        let config = &self.snapshot.config;
        match config.mode() {
            Mode::Default => entry.pin.as_deref(),
            Mode::V2 if !(config.keep_native_on_v1 && entry.is_native()) => Some("v2"),
            Mode::V1 | Mode::V2 => Some("v1"),
        }
    }

    /// The roster, with the reason for each model that is left out. Pins count only on v2: on v1
    /// any entry can be spawned.
    pub fn roster(&self, on_v2: bool) -> Vec<RosterRow<'s>> {
        let judge = |position: usize, name: &str| match self.find(name) {
            _ if position >= MAX_ROSTER => Err(RosterExclusion::OverLimit),
            None => Err(RosterExclusion::Missing),
            Some(entry) if entry.visibility != Visibility::Listed => Err(RosterExclusion::Hidden),
            Some(entry) if on_v2 && matches!(self.pin(entry), Some("v1" | "disabled")) => {
                Err(RosterExclusion::Pinned)
            }
            Some(entry) => Ok(entry),
        };
        let names = self.snapshot.config.subagent_models.iter().enumerate();
        names
            .map(|(position, name)| RosterRow {
                name,
                entry: judge(position, name),
            })
            .collect()
    }

    /// The model that delegation should use. If the request names an `account`, a bare native id is
    /// qualified with it.
    pub fn preferred(&self, account: Option<&str>) -> Option<Preferred> {
        let config = &self.snapshot.config;
        let name = config.injection_model.as_deref()?;
        let bare_native = match self.snapshot.resolve(name) {
            Some(Resolved::Model(target)) => target.is_native() && target.account.is_none(),
            _ => false,
        };
        let entry = match account {
            Some(account) if bare_native => {
                self.usable(&format!("{account}/{}", self.snapshot.canonical(name)))?
            }
            _ => self.usable(name)?,
        };
        let effort = config
            .injection_effort
            .and_then(|effort| effort::snap(effort.as_str(), &entry.efforts));
        Some(Preferred {
            model: entry.slug.clone(),
            effort: effort.map(str::to_owned),
        })
    }

    /// The model for a Codex that names none. The roster comes first in the catalog, but does not
    /// decide this.
    pub fn default_model(&self) -> Option<&'s Entry> {
        let listed = || {
            self.entries()
                .filter(|entry| entry.visibility == Visibility::Listed)
        };
        let chosen = self.snapshot.config.default_provider.as_deref();
        listed().min_by_key(|entry| {
            let lacks_key = self.snapshot.known.keyless.contains(&entry.provider);
            (
                entry.kind != Kind::Native,
                lacks_key,
                Some(entry.provider.as_str()) != chosen,
            )
        })
    }
}
