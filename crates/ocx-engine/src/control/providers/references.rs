//! The settings that name a model: which depend on a given one, and which cannot work.

use std::path::PathBuf;

use ocx_codex::Advice;
use ocx_codex::document::Document;
use ocx_codex::model_keys::model_keys;
use ocx_policy::config::COMBO;
use ocx_policy::config_warnings::{self};
use ocx_policy::route::Resolved;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::control::change::{put_list, within};
use crate::control::codex::{Attachment, Catalog};
use crate::home::Home;
use crate::home::State;
use crate::ledger::Ledger;
use ocx_policy::config::Config;
use ocx_policy::fits;
use ocx_policy::snapshot::{Snapshot, Visibility};
use serde_json::Value;
use std::sync::Arc;

/// The kind of setting that names a model.
#[derive(Clone, Copy, Debug, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ReferenceKind {
    Role,
    Chain,
    Combo,
    Default,
    Roster,
    Sidecar,
    Member,
}

/// One place where a model is named.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Reference {
    pub kind: ReferenceKind,
    /// The setting, in words.
    pub holder: String,
    pub model: String,
}

/// Something that may be removed, by its name.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Removal {
    Provider(String),
    Model(String),
    /// A model or a combo that is switched off. Combos and helpers still reach it.
    Hidden(String),
    Combo(String),
}

pub fn describe_references(references: &[Reference]) -> String {
    let holders: indexmap::IndexSet<&str> =
        references.iter().map(|own| own.holder.as_str()).collect();
    Vec::from_iter(holders).join(", ")
}

pub fn dependents_warning(references: &[Reference]) -> Option<String> {
    (!references.is_empty()).then(|| {
        format!(
            "These depend on it, and need another model: {}.",
            describe_references(references)
        )
    })
}

/// What the roster loses if the picker shows only the models `selected` of a provider. The other
/// settings still reach a model that is not selected.
pub fn roster_warning(snapshot: &Snapshot, provider: &str, selected: &[String]) -> Option<String> {
    if selected.is_empty() {
        return None;
    }
    let canonical = |id: &String| snapshot.canonical(&format!("{provider}/{id}"));
    let selected: Vec<_> = selected.iter().map(canonical).collect();
    let is_lost = |name: &&str| match snapshot.resolve(name) {
        Some(Resolved::Model(target)) => {
            target.provider == provider && !selected.contains(&snapshot.canonical(name))
        }
        _ => false,
    };
    let roster = snapshot.config.subagent_models.iter().map(String::as_str);
    let lost: Vec<_> = roster.filter(is_lost).collect();
    (!lost.is_empty()).then(|| {
        format!(
            "The roster takes only the picker's models, so it loses {}.",
            lost.join(", ")
        )
    })
}

/// Returns the working directory, where a command looks for a project's roles.
fn here() -> Option<PathBuf> {
    std::env::current_dir().ok()
}

/// Finds the settings that name a model.
pub struct References<'a> {
    pub(crate) home: &'a Home,
    pub(crate) ledger: &'a Ledger,
    pub(crate) catalog: Catalog<'a>,
    pub(crate) attachment: Attachment<'a>,
}

impl References<'_> {
    fn all(&self) -> Vec<Reference> {
        let state = self.home.state();
        let config = state.config();
        let mut found = Vec::new();
        let mut add = |kind, holder: &str, model: &str| {
            found.push(Reference {
                kind,
                holder: holder.to_owned(),
                model: model.to_owned(),
            })
        };
        for role in ocx_codex::roles::find(&self.home.codex, here().as_deref()) {
            for model in role.model.iter().chain(&role.legacy_fallback) {
                add(
                    ReferenceKind::Role,
                    &format!("the role `{}`", role.name),
                    model,
                );
            }
        }
        for (role, rules) in &config.subagent_checks_by_role {
            for model in rules.reviewer.iter().chain(&rules.rescue) {
                add(ReferenceKind::Role, &format!("the role `{role}`"), model);
            }
        }
        for (folder, project) in &config.projects {
            for model in project.model.iter().chain(&project.check.reviewer) {
                add(
                    ReferenceKind::Default,
                    &format!("the project {folder}"),
                    model,
                );
            }
        }
        for model in &config.subagent_model_fallback {
            add(ReferenceKind::Chain, "the fallback chain", model);
        }
        for (own, chain) in &config.subagent_model_fallback_by_model {
            for model in chain.iter().chain([own]) {
                add(
                    ReferenceKind::Chain,
                    &format!("the fallback chain of {own}"),
                    model,
                );
            }
        }
        for (id, combo) in &config.combos {
            for target in &combo.targets {
                add(
                    ReferenceKind::Combo,
                    &format!("the combo `{id}`"),
                    &target.name(),
                );
            }
        }
        for model in &config.subagent_models {
            add(ReferenceKind::Roster, "the roster", model);
        }
        for (holder, sidecar) in [
            ("the helper for web search", &config.web_search_sidecar),
            ("the helper for images", &config.vision_sidecar),
        ] {
            if let Some(model) = sidecar.helper_model() {
                add(ReferenceKind::Sidecar, holder, &model);
            }
        }
        if let Some(model) = &config.injection_model {
            add(
                ReferenceKind::Default,
                "the preferred model for sub-agents",
                model,
            );
        }
        for (holder, model) in [
            ("the model for titles", &config.title_model),
            ("the model for summaries", &config.summary_model),
        ] {
            model
                .iter()
                .for_each(|model| add(ReferenceKind::Sidecar, holder, model));
        }
        for (key, model) in config.claude_code.models() {
            add(
                ReferenceKind::Default,
                &format!("`claudeCode.{key}`"),
                model,
            );
        }
        for provider in state.snapshot.providers.values() {
            let Some(id) = &provider.config.default_model else {
                continue;
            };
            add(
                ReferenceKind::Default,
                &format!("the default model of {}", provider.name),
                &format!("{}/{id}", provider.name),
            );
        }
        let profiles = self
            .home
            .codex
            .profile_names()
            .into_iter()
            .filter_map(|name| {
                Some((
                    Document::open(&self.home.codex.profile_path(&name)).ok()?,
                    format!(" in the profile `{name}`"),
                ))
            });
        for (codex, place) in self
            .attachment
            .own_codex_config()
            .map(|own| (own, String::new()))
            .into_iter()
            .chain(profiles)
        {
            for key in model_keys(&codex) {
                let routed = codex
                    .str(&key.model)
                    .filter(|model| state.snapshot.needs_ocx(model));
                routed.inspect(|model| {
                    add(
                        ReferenceKind::Default,
                        &format!("Codex's `{}`{place}", key.model),
                        model,
                    )
                });
            }
        }
        found
    }

    /// The lists that limit who may use which models.
    fn lists(&self, config: &Config) -> Vec<AllowList> {
        let list = |kind, holder: String, patterns: &[String]| AllowList {
            kind,
            holder,
            patterns: patterns.to_vec(),
        };
        let mut lists = vec![list(
            ReferenceKind::Roster,
            "the models allowed for sub-agents".to_owned(),
            &config.subagent_allowed_models,
        )];
        lists.extend(config.projects.iter().map(|(folder, own)| {
            list(
                ReferenceKind::Default,
                format!("the project {folder}"),
                &own.models,
            )
        }));
        let any = ["*".to_owned()];
        match self.ledger.members() {
            Ok(members) => lists.extend(members.iter().map(|view| {
                let own = &view.member.models;
                list(
                    ReferenceKind::Member,
                    format!("the member {}", view.member.name),
                    if own.is_empty() { &any } else { own },
                )
            })),
            Err(error) => tracing::warn!("the members' models could not be read: {error}"),
        }
        lists
    }

    /// Reads every setting once, for a caller that asks about many removals.
    pub fn index(&self) -> ReferenceIndex {
        let state = self.home.state();
        ReferenceIndex {
            named: self.all(),
            lists: self.lists(state.config()),
            state,
        }
    }

    /// Returns the settings that would stop working after `removal`.
    pub fn dependents(&self, removal: &Removal) -> Vec<Reference> {
        self.index().dependents(removal)
    }

    /// Finds defaults, chains and combos that could serve no request. Roles and the roster have
    /// checks of their own.
    pub(crate) fn broken(&self, keyless: &[String]) -> Vec<Advice> {
        let state = self.home.state();
        let mut named = self.all();
        named.retain(|reference| {
            matches!(
                reference.kind,
                ReferenceKind::Default | ReferenceKind::Chain
            )
        });
        let broken = named.iter().filter_map(|Reference { holder, model, .. }| {
            let cause = config_warnings::why_unusable(&state.snapshot, model, keyless)?;
            Some(Advice::new(
                format!("{holder} names {model}, which cannot be served: {cause}"),
                format!("Name another model there. {}", self.catalog.nearest(model)),
            ))
        });
        let combos = state.config().combos.keys().filter_map(|id| {
            let cause =
                config_warnings::why_unusable(&state.snapshot, &format!("{COMBO}/{id}"), keyless)?;
            Some(Advice::new(
                format!("the combo `{id}` cannot serve: {cause}"),
                format!("Run `ocx combo set {id} --targets …`."),
            ))
        });
        broken.chain(combos).collect()
    }
}

/// A list of models, each of which may end in `*`, with whose it is.
struct AllowList {
    kind: ReferenceKind,
    holder: String,
    patterns: Vec<String>,
}

/// The settings that name models, as they were at one moment.
pub struct ReferenceIndex {
    state: Arc<State>,
    named: Vec<Reference>,
    lists: Vec<AllowList>,
}

impl ReferenceIndex {
    fn takes(&self, removal: &Removal, model: &str) -> bool {
        let snapshot = &self.state.snapshot;
        match (removal, snapshot.resolve(model)) {
            (Removal::Provider(name), Some(Resolved::Model(target))) => target.provider == *name,
            (Removal::Model(name) | Removal::Hidden(name), Some(_)) => {
                snapshot.canonical(model) == snapshot.canonical(name)
            }
            (Removal::Combo(id), Some(Resolved::Combo(own))) => own == *id,
            _ => false,
        }
    }

    /// A list depends on what it names, and on the last model that one of its patterns fits.
    fn of_list(&self, list: &AllowList, removal: &Removal) -> Option<Reference> {
        let offered = |pattern: &str| {
            let entries = self.state.snapshot.entries.values();
            let fitting = entries.filter(|entry| {
                entry.visibility != Visibility::Disabled
                    && !(entry.is_native() && list.kind == ReferenceKind::Member)
                    && fits(pattern, &entry.slug)
            });
            let mut slugs = fitting.map(|entry| &entry.slug).peekable();
            let has_any = slugs.peek().is_some();
            (has_any, slugs.any(|slug| !self.takes(removal, slug)))
        };
        let lost = list.patterns.iter().find(|pattern| {
            if pattern.ends_with('*') {
                offered(pattern) == (true, false)
            } else {
                self.takes(removal, pattern)
            }
        })?;
        let keeps_one = list.patterns.iter().any(|pattern| offered(pattern).1);
        let remark = if keeps_one {
            ""
        } else {
            " (left with no model)"
        };
        Some(Reference {
            kind: list.kind,
            holder: format!("{}{remark}", list.holder),
            model: lost.clone(),
        })
    }

    /// Returns the settings that would stop working after `removal`.
    pub fn dependents(&self, removal: &Removal) -> Vec<Reference> {
        let is_hiding = matches!(removal, Removal::Hidden(_));
        let still_reaches = |own: &Reference| {
            is_hiding && matches!(own.kind, ReferenceKind::Combo | ReferenceKind::Sidecar)
        };
        let named = self
            .named
            .iter()
            .filter(|own| self.takes(removal, &own.model) && !still_reaches(own));
        let listed = self
            .lists
            .iter()
            .filter_map(|list| self.of_list(list, removal));
        let mut found: Vec<_> = named.cloned().chain(listed).collect();
        if let Removal::Provider(name) = removal {
            // The provider's own default model is removed with the provider.
            found.retain(|reference| reference.holder != format!("the default model of {name}"));
            let is_default = self.state.config().default_provider.as_ref() == Some(name);
            found.extend(is_default.then(|| Reference {
                kind: ReferenceKind::Default,
                holder: "the default provider".into(),
                model: name.clone(),
            }));
        }
        found
    }
}

/// Removes what the config says only about models that are gone: that they are hidden, their places
/// in the picker and their fixed efforts.
pub(super) fn forget_models(document: &mut Value, is_gone: impl Fn(&str) -> bool) {
    for key in ["disabledModels", "modelPickerOrder"] {
        let names = document
            .get(key)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        let kept: Vec<_> = names
            .filter(|name| !is_gone(name))
            .map(str::to_owned)
            .collect();
        put_list(document, key, &kept);
    }
    within(document, "modelPinnedEfforts", |pins| {
        if let Some(pins) = pins.as_object_mut() {
            pins.retain(|name, _| !is_gone(name));
        }
    });
}
