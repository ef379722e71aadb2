//! Where delegation goes: the preferred model and guidance, the roster, and fallback chains.

use std::path::Path;

use indexmap::IndexMap;
use ocx_codex::home::Login;
use ocx_codex::{Advice, wiring};
use ocx_policy::config::{Effort, MAX_ROSTER, Mode};
use ocx_policy::guidance;
use ocx_policy::offer::LeftOut;
use ocx_policy::snapshot::{Entry, Visibility};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::{invalid, put, put_list, within};
use super::edit::Saved;
use super::field::Field;
use super::handle::Control;
use crate::base::Result;
use crate::home::learned::stamp;

/// The preferred model, and the guidance that names it.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Injection {
    pub multi_agent_guidance_enabled: bool,
    pub sync_codex_subagent_defaults: bool,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub prompt: Option<String>,
    /// The text that a new v2 session would get.
    pub preview: Option<String>,
}

/// [`Injection`], with what can be chosen.
#[derive(Debug, JsonSchema, Serialize)]
pub struct InjectionChoices {
    #[serde(flatten)]
    pub settings: Injection,
    pub efforts: &'static [&'static str],
    pub available: Vec<Choice>,
    pub warnings: Vec<String>,
}

/// A model that can be preferred.
#[derive(Debug, JsonSchema, Serialize)]
pub struct Choice {
    pub provider: String,
    pub model: String,
    pub namespaced: String,
}

/// The roster and the picker's order, with what can be chosen.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RosterChoices {
    pub chosen: Vec<String>,
    pub available: Vec<String>,
    pub status: Vec<RosterView>,
    pub catalog_state: CatalogState,
    pub picker_available: Vec<String>,
    pub picker_order: Vec<String>,
    /// Always null. opencodex's clients read it.
    pub picker_order_mode: Option<String>,
}

/// For opencodex's clients. ocx does not look at running Codex processes.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CatalogState {
    pub state: &'static str,
    pub processes: Vec<u32>,
    pub catalog_mtime_ms: Option<i64>,
}

/// The roster after a change.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AppliedRoster {
    pub applied: Vec<String>,
    pub status: Vec<RosterView>,
    pub picker_order: Vec<String>,
    pub picker_order_mode: Option<String>,
}

/// Where a failing child goes.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fallback {
    pub models: Vec<String>,
    pub poll_ms: u64,
    pub by_model: IndexMap<String, Vec<String>>,
}

/// [`Fallback`], with what can be chosen.
#[derive(Debug, JsonSchema, Serialize)]
pub struct FallbackChoices {
    #[serde(flatten)]
    pub settings: Fallback,
    pub available: Vec<String>,
}

/// Changes the preferred model or the guidance.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct InjectionPatch {
    pub multi_agent_guidance_enabled: Field<bool>,
    pub sync_codex_subagent_defaults: Field<bool>,
    pub model: Field<String>,
    pub effort: Field<Effort>,
    pub prompt: Field<String>,
}

/// Changes the roster or the picker's order.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RosterPatch {
    pub models: Field<Vec<String>>,
    /// Routed models to put first among the routed ones in the picker.
    pub picker_order: Field<Vec<String>>,
    /// Accepted for opencodex's clients, with a warning.
    pub picker_order_mode: Option<String>,
}

/// Changes the fallback chains.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FallbackPatch {
    pub models: Field<Vec<String>>,
    pub poll_ms: Field<u64>,
    /// Chains by requested model. They merge into the stored ones, and null or an empty list removes one.
    #[serde(alias = "subagentModelFallbackByModel", alias = "modelsByModel")]
    pub by_model: Field<IndexMap<String, Option<Vec<String>>>>,
}

/// One name of the roster, and whether it is offered.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RosterView {
    pub model: String,
    pub eligible: bool,
    pub reason: Option<LeftOut>,
    pub detail: Option<&'static str>,
}

/// Trimmed and without repeats.
pub(super) fn names(field: &str, given: &[String]) -> Result<Vec<String>> {
    let mut names: Vec<String> = Vec::new();
    for (index, name) in given.iter().map(|name| name.trim()).enumerate() {
        if name.is_empty() {
            return Err(invalid(format!("{field}[{index}]: must not be blank")));
        }
        names.extend(Some(name.to_owned()).filter(|name| !names.contains(name)));
    }
    Ok(names)
}

impl Control {
    fn listed(&self) -> Vec<Entry> {
        self.state()
            .offer()
            .entries()
            .filter(|entry| entry.visibility == Visibility::Listed)
            .cloned()
            .collect()
    }

    pub fn available_models(&self) -> Vec<String> {
        self.listed().into_iter().map(|entry| entry.slug).collect()
    }

    fn injection_settings(&self) -> Injection {
        let state = self.state();
        let config = state.config();
        Injection {
            multi_agent_guidance_enabled: config.guidance_enabled(),
            sync_codex_subagent_defaults: config.sync_codex_subagent_defaults,
            model: config.injection_model.clone(),
            effort: config.injection_model.as_ref().and(config.injection_effort),
            prompt: config.injection_prompt.clone(),
            preview: guidance::for_v2(&state.offer(), None),
        }
    }

    pub fn injection(&self) -> InjectionChoices {
        let choice = |entry: Entry| Choice {
            provider: entry.provider,
            model: entry.model,
            namespaced: entry.slug,
        };
        InjectionChoices {
            settings: self.injection_settings(),
            efforts: Effort::WORDS,
            available: self.listed().into_iter().map(choice).collect(),
            warnings: self.delegation_warnings(None),
        }
    }

    pub fn set_injection(&self, patch: &InjectionPatch) -> Result<Saved<Injection>> {
        patch.model.refuse_blank("model")?;
        patch.prompt.refuse_blank("prompt")?;
        let saved = self.edit(|document| {
            patch
                .multi_agent_guidance_enabled
                .write(document, "multiAgentGuidanceEnabled");
            patch
                .sync_codex_subagent_defaults
                .write(document, "syncCodexSubagentDefaults");
            patch.model.write(document, "injectionModel");
            patch.effort.write(document, "injectionEffort");
            patch.prompt.write(document, "injectionPrompt");
            if document["injectionModel"].is_null() {
                if patch.sync_codex_subagent_defaults == Field::Set(true) {
                    return Err(invalid("syncCodexSubagentDefaults: choose a model first"));
                }
                [
                    "injectionModel",
                    "injectionEffort",
                    "syncCodexSubagentDefaults",
                ]
                .iter()
                .for_each(|key| put(document, key, ()));
            }
            Ok(())
        })?;
        let lone_effort = patch
            .effort
            .value()
            .filter(|_| self.state().config().injection_model.is_none());
        let dropped =
            lone_effort.map(|_| "An effort needs a model, so it was not saved.".to_owned());
        Ok(saved
            .for_new_sessions()
            .warn(dropped)
            .warn(self.delegation_warnings(None))
            .reply(self.injection_settings()))
    }

    pub fn delegation_warnings(&self, project: Option<&Path>) -> Vec<String> {
        self.delegation_advice(project)
            .iter()
            .map(Advice::to_string)
            .collect()
    }

    /// Where the settings will not do what they seem to.
    pub(super) fn delegation_advice(&self, project: Option<&Path>) -> Vec<Advice> {
        let state = self.state();
        let config = state.config();
        let offer = state.offer();
        let mut warnings = self.unknown_models(&config.injection_model);
        let own = if self.is_attached() {
            self.journal().and_then(|journal| Ok(journal.base()?)).ok()
        } else {
            self.home.codex.config().ok()
        };
        let flag_on = own.as_ref().is_some_and(wiring::v2_flag) && !config.needs_v2_flag_off();
        let on_v1 = |entry: &Entry| !flag_on && offer.pin(entry) != Some("v2");
        let affected = match config.mode() {
            Mode::V1 => Some("in mode v1, which sends no guidance"),
            _ if !config.guidance_enabled() => Some("while guidance is off"),
            _ if offer
                .entries()
                .filter(|entry| entry.visibility == Visibility::Listed)
                .any(on_v1) =>
            {
                Some("under a main agent on v1, which some models here use")
            }
            _ => None,
        };
        match (
            config.injection_model.is_some(),
            config.sync_codex_subagent_defaults,
            affected,
        ) {
            (true, false, Some(why)) => warnings.push(Advice::new(
                format!("The preferred model has no effect {why}"),
                "`ocx agent injection set --sync on` makes it Codex's default.",
            )),
            (true, true, _) if own.as_ref().is_some_and(wiring::owns_subagent_default) => {
                warnings.push(
                    Advice::new("Codex's config has your own [agents] default, so the preferred model is not synced", "See `ocx agent settings`."),
                );
            }
            _ => {}
        }
        warnings.extend(self.encrypted_task_warning(project));
        warnings
    }

    /// Says ahead of time that a ChatGPT parent on v2 will encrypt tasks for routed children.
    pub(super) fn encrypted_task_warning(&self, project: Option<&Path>) -> Option<Advice> {
        let state = self.state();
        let codex = self.home.codex.config().ok();
        let config = state.config();
        let offer = state.offer();
        let flag_on = !config.needs_v2_flag_off() && codex.as_ref().is_some_and(wiring::v2_flag);
        let parent_on_v2 = offer
            .entries()
            .any(|entry| entry.is_native() && (flag_on || offer.pin(entry) == Some("v2")));
        let has_chatgpt =
            state.login == Login::ChatGpt || !state.snapshot.known.accounts.is_empty();
        if !has_chatgpt || !parent_on_v2 || config.plaintext_v2_agent_messages {
            return None;
        }
        let roles = self
            .roles(project)
            .into_iter()
            .map(|view| view.role)
            .filter(|role| role.is_loaded());
        let default = codex
            .as_ref()
            .and_then(|codex| codex.str(wiring::DEFAULT_MODEL))
            .map(str::to_owned);
        let named = config
            .injection_model
            .iter()
            .chain(&config.subagent_models)
            .cloned();
        let mut children = named
            .chain(default)
            .chain(roles.filter_map(|role| role.model));
        let cannot_read = |entry: &Entry| {
            let combo_has_native = || {
                config
                    .combos
                    .get(&entry.model)
                    .is_some_and(|c| c.targets.iter().any(|t| t.provider == "openai"))
            };
            !entry.is_native()
                && state
                    .snapshot
                    .providers
                    .get(&entry.provider)
                    .map_or(!combo_has_native(), |p| {
                        !p.reads_ciphertext() && !config.agent_task_recovery.enabled
                    })
        };
        let child = children.find(|name| offer.find(name).is_some_and(cannot_read))?;
        Some(Advice::new(
            format!(
                "A ChatGPT parent on v2 sends encrypted tasks, which {child} cannot read (unreadable_encrypted_agent_task)"
            ),
            "Use a native child, `ocx v2 mode v1`, or `ocx v2 mode v2` with `ocx v2 keep-native-v1 on`; \
or try the experimental plaintextV2AgentMessages or agentTaskRecovery.",
        ))
    }

    pub fn roster_status(&self) -> Vec<RosterView> {
        let state = self.state();
        let view = |row: ocx_policy::offer::RosterRow<'_>| {
            let reason = row.entry.err();
            RosterView {
                model: row.name.to_owned(),
                eligible: reason.is_none(),
                reason,
                detail: reason.map(LeftOut::explain),
            }
        };
        state
            .offer()
            .roster(state.config().mode() != Mode::V1)
            .into_iter()
            .map(view)
            .collect()
    }

    pub fn roster(&self) -> RosterChoices {
        let state = self.state();
        let config = state.config();
        let mut available = self.available_models();
        let routed: Vec<_> = self
            .listed()
            .into_iter()
            .filter(|entry| !entry.is_native())
            .map(|entry| entry.slug)
            .collect();
        available.extend(
            config
                .subagent_models
                .iter()
                .filter(|name| !available.contains(name))
                .cloned()
                .collect::<Vec<_>>(),
        );
        let written = stamp(&self.home.paths.catalog())
            .and_then(|(_, at)| jiff::Timestamp::try_from(at).ok());
        RosterChoices {
            chosen: config.subagent_models.clone(),
            available,
            status: self.roster_status(),
            catalog_state: CatalogState {
                state: "unknown",
                processes: Vec::new(),
                catalog_mtime_ms: written.map(|at| at.as_millisecond()),
            },
            picker_available: routed,
            picker_order: config.model_picker_order.clone(),
            picker_order_mode: None,
        }
    }

    pub fn set_roster(&self, patch: &RosterPatch) -> Result<Saved<AppliedRoster>> {
        if !patch.models.is_given() && !patch.picker_order.is_given() {
            return Err(invalid("give `models` or `pickerOrder`"));
        }
        let read = |field: &str, list: &Field<Vec<String>>| {
            list.change()
                .map(|list| names(field, list.map_or(&[], |l| l)))
                .transpose()
        };
        let models = read("models", &patch.models)?;
        let order = read("pickerOrder", &patch.picker_order)?;
        if models
            .as_ref()
            .is_some_and(|models| models.len() > MAX_ROSTER)
        {
            return Err(invalid(format!(
                "models: the roster holds at most {MAX_ROSTER}"
            )));
        }
        let saved = self.edit(|document| {
            models
                .iter()
                .for_each(|models| put_list(document, "subagentModels", models));
            order
                .iter()
                .for_each(|order| put_list(document, "modelPickerOrder", order));
            Ok(())
        })?;
        let view = self.roster();
        let unknown = self.unknown_models(models.iter().chain(&order).flatten());
        let reply = AppliedRoster {
            applied: view.chosen,
            status: view.status,
            picker_order: view.picker_order,
            picker_order_mode: None,
        };
        let ignored = patch
            .picker_order_mode
            .as_ref()
            .map(|_| "pickerOrderMode was not saved: the picker follows pickerOrder.".to_owned());
        Ok(saved
            .for_new_sessions()
            .warn(unknown)
            .warn(ignored)
            .warn(self.encrypted_task_warning(None))
            .reply(reply))
    }

    fn fallback_settings(&self) -> Fallback {
        let state = self.state();
        let config = state.config();
        Fallback {
            models: config.subagent_model_fallback.clone(),
            poll_ms: config.poll_ms(),
            by_model: config.subagent_model_fallback_by_model.clone(),
        }
    }

    pub fn fallback(&self) -> FallbackChoices {
        FallbackChoices {
            settings: self.fallback_settings(),
            available: self.available_models(),
        }
    }

    pub fn set_fallback(&self, patch: &FallbackPatch) -> Result<Saved<Fallback>> {
        if patch
            .poll_ms
            .value()
            .is_some_and(|ms| !(5000..=600_000).contains(ms))
        {
            return Err(invalid("pollMs: must be from 5000 to 600000"));
        }
        let mut named = Vec::new();
        let saved = self.edit(|document| {
            if let Some(models) = patch.models.change() {
                named = names("models", models.map_or(&[], |models| models))?;
                put_list(document, "subagentModelFallback", &named);
            }
            patch.poll_ms.write(document, "subagentModelFallbackPollMs");
            if patch.by_model == Field::Clear {
                put(document, "subagentModelFallbackByModel", ());
            }
            for (model, chain) in patch.by_model.value().into_iter().flatten() {
                let model = names("byModel", std::slice::from_ref(model))?.concat();
                let chain = names(
                    &format!("byModel.{model}"),
                    chain.as_deref().unwrap_or_default(),
                )?;
                within(document, "subagentModelFallbackByModel", |chains| {
                    put_list(chains, &model, &chain)
                });
                named.extend(
                    (!chain.is_empty())
                        .then_some(model)
                        .into_iter()
                        .chain(chain),
                );
            }
            Ok(())
        })?;
        Ok(saved
            .warn(self.unknown_models(&named))
            .reply(self.fallback_settings()))
    }
}
