//! Providers with their keys, accounts, models and combos.

mod accounts;
mod combos;
mod context_caps;
mod edits;
mod keys;
mod list;
mod lookup;
mod models;
mod probe;
mod quirks;
mod quotas;
mod references;
mod sidecars;

pub use self::accounts::{AccountView, Accounts};
pub use self::combos::{ComboPatch, ComboView, Combos, TargetSpec};
pub use self::context_caps::ContextCapPatch;
pub use self::edits::{ChangedProvider, ProviderPatch};
pub use self::keys::{Keys, NewKey};
pub use self::list::{
    FaultySetting, PresetView, ProviderSettings, ProviderState, ProviderView, presets,
};
pub use self::models::{ModelPatch, ModelView, Models};
pub use self::probe::{Check, Depth, Estimate, Probe, Prober, Verdict};
pub use self::quirks::{QuirkChanges, QuirkView};
pub use self::quotas::{QuotaReport, QuotaState, QuotaView};
pub use self::references::{
    Reference, ReferenceIndex, References, Removal, dependents_warning, describe_references,
    roster_warning,
};
pub use self::sidecars::{Candidate, SidecarPatch, SidecarSettings, Sidecars, SidecarsPatch};
