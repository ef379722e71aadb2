//! Every management operation. The CLI, the API and the dashboard all come through here.

mod accounts;
mod attachment;
mod combos;
mod delegation;
mod doctor;
mod field;
mod limits;
mod models;
mod probe;
mod providers;
mod roles;
mod status;
mod surface;

use std::ops::Deref;
use std::sync::Arc;

use ocx_codex::files;
use ocx_policy::config::{CONFIG_VERSION, Loaded, parse_document};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::accounts::{AccountView, KeyView, NewKey};
pub use self::attachment::{Refresh, restore, restore_marked};
pub use self::combos::{ComboPatch, TargetSpec};
pub use self::delegation::{FallbackPatch, InjectionPatch, RosterPatch, RosterView};
pub use self::doctor::{Finding, Level};
pub use self::field::Field;
pub use self::limits::{BudgetPatch, ContextCapPatch, EffortPatch};
pub use self::models::{ModelPatch, ModelView};
pub use self::probe::Probe;
pub use self::providers::{ProviderPatch, ProviderView, Trust};
pub use self::roles::{RolePatch, RoleView, SettingsPatch, SpawnQuery};
pub use self::status::Status;
pub use self::surface::SurfacePatch;
use crate::state::{config_text, in_config};
use crate::{Engine, Error, Result};

pub const NEW_SESSIONS: &str = "This applies to new Codex sessions.";

#[derive(Clone)]
pub struct Control(pub Arc<Engine>);

impl Deref for Control {
    type Target = Arc<Engine>;
    fn deref(&self) -> &Arc<Engine> {
        &self.0
    }
}

/// What a change adds to the resulting state in its reply.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog_refresh: Option<Refresh>,
}

impl Saved {
    fn for_new_sessions(self) -> Self {
        Self { note: Some(NEW_SESSIONS.to_owned()), ..self }
    }

    fn warn(mut self, warnings: impl IntoIterator<Item = String>) -> Self {
        self.warnings.extend(warnings);
        self
    }

    fn reply(self, state: Value) -> Value {
        let mut reply = json!({"ok": true});
        for part in [state, json!(self)] {
            for (key, value) in part.as_object().into_iter().flatten() {
                reply[key] = value.clone();
            }
        }
        reply
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::Invalid(message.into())
}

/// Sets a key of a config object, or removes it for a null.
fn put(object: &mut Value, key: &str, value: impl Serialize) {
    match json!(value) {
        Value::Null => drop(object.as_object_mut().map(|fields| fields.shift_remove(key))),
        value => object[key] = value,
    }
}

fn put_list(object: &mut Value, key: &str, list: &[String]) {
    put(object, key, Some(list).filter(|list| !list.is_empty()));
}

/// Changes the object under `key`, and removes it when that leaves it empty.
fn within(object: &mut Value, key: &str, change: impl FnOnce(&mut Value)) {
    let mut inner = object.get(key).filter(|inner| inner.is_object()).cloned().unwrap_or_else(|| json!({}));
    change(&mut inner);
    put(object, key, Some(inner).filter(|inner| *inner != json!({})));
}

impl Control {
    /// Locks, edits, validates and writes the config, then brings Codex's side up to date. An error changes nothing.
    fn edit(&self, change: impl FnOnce(&mut Value) -> Result<()>) -> Result<Saved> {
        {
            let _lock = files::lock(&self.paths.config_lock())?;
            let before = parse_document(&config_text(&self.paths)?)
                .and_then(|document| Loaded::new(&document).map(|_| document));
            let before = before.map_err(|error| in_config(&self.paths, error))?;
            let mut document = before.clone();
            change(&mut document)?;
            if document != before {
                document["configVersion"] = CONFIG_VERSION.into();
                Loaded::new(&document).map_err(|error| invalid(error.to_string()))?;
                files::write_private(&self.paths.config(), &format!("{document:#}\n"))?;
            }
        }
        let refresh =
            self.sync().unwrap_or_else(|error| Refresh::Failed { reason: error.to_string(), retryable: true });
        Ok(Saved { catalog_refresh: Some(refresh), ..Saved::default() })
    }

    /// A warning for each name that Codex would not find.
    fn unknown_models<'n>(&self, names: impl IntoIterator<Item = &'n String>) -> Vec<String> {
        let state = self.state();
        let warn = |name: &String| match state.offer().nearest(name)[..] {
            [] => format!("`{name}` is not in the catalog."),
            ref nearest => format!("`{name}` is not in the catalog. Nearest: {}.", nearest.join(", ")),
        };
        names.into_iter().filter(|name| state.offer().usable(name).is_none()).map(warn).collect()
    }

    /// Brings in an opencodex config. Returns what was not carried over.
    pub fn import(&self, source: &std::path::Path, overwrite: bool, dry_run: bool) -> Result<Value> {
        let unreadable = |cause: String| invalid(format!("{}: {cause}", source.display()));
        let text = files::read(source)?.ok_or_else(|| unreadable("there is no such file".into()))?;
        let import =
            ocx_policy::import::convert(&parse_document(&text).map_err(|error| unreadable(error.to_string()))?);
        let names = |key: &str| {
            import.document.get(key).and_then(Value::as_object).map(|all| all.keys().cloned().collect::<Vec<_>>())
        };
        let (providers, combos) = (names("providers").unwrap_or_default(), names("combos").unwrap_or_default());
        let mut left = Vec::new();
        let saved = self.edit(|document| {
            let mut trial = document.clone();
            left = import.merge_into(if dry_run { &mut trial } else { document }, overwrite);
            Ok(())
        })?;
        let logins =
            ["auth.json", "codex-accounts.json"].into_iter().filter(|name| source.with_file_name(name).exists());
        left.extend(logins.map(|name| {
            format!("{name}: logins are not copied, as a refresh token works once; see `ocx account login`")
        }));
        Ok(saved.reply(json!({"providers": providers, "combos": combos, "notCarriedOver": left})))
    }

    /// Ends a running child. Its open request and any later one get a short final message.
    pub fn stop_agent(&self, thread: &str) -> Result<Value> {
        let session = self.ledger.session(thread)?;
        let agents = session.root.walk();
        let matching: Vec<_> = agents.iter().filter(|(_, agent)| agent.thread_id.starts_with(thread)).collect();
        let exact = matching.iter().find(|(_, agent)| agent.thread_id == thread);
        let (depth, agent) = match (exact, &matching[..]) {
            (Some(found), _) | (None, [found]) => **found,
            _ => return Err(invalid(format!("`{thread}` does not name one thread; see `ocx agent tree`"))),
        };
        if depth == 0 {
            return Err(invalid("that is a main agent; interrupt it in Codex"));
        }
        if !matches!(agent.status.as_str(), "active" | "idle") {
            return Err(Error::Conflict(format!("{} is not running: it is {}", agent.name, agent.status)));
        }
        for (_, running) in agent.walk().into_iter().filter(|(depth, below)| *depth == 0 || below.is_active()) {
            self.agents.thread(Some(&running.thread_id), |thread| thread.stopped = true);
            self.ledger.send(crate::ledger::Message::Stopped(running.thread_id.clone()));
        }
        Ok(json!({"ok": true, "threadId": agent.thread_id, "note": format!("Stopped {}.", agent.name)}))
    }

    /// Drops what has outlived its use. The proxy calls this now and then.
    pub fn tidy(&self) {
        self.recovered.expire(usize::MAX);
    }
}
