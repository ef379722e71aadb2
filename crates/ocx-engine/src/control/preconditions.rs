//! Preconditions on a change, so that a caller does not overwrite an edit that it has not seen.

use indexmap::IndexMap;
use ocx_policy::secrets;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::agents::{CodexSettings, Projects};
use super::codex::Catalog;
use super::config::ConfigFile;
use super::team::Members;
use crate::base::{Error, Result};
use crate::home::Home;

/// The preconditions that any change may carry. Each names settings by JSON pointers into the
/// `settings` of `GET /api/revisions`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Preconditions {
    /// The change is refused unless each setting still has this value. Null is one that is not set.
    pub if_unchanged: IndexMap<String, Value>,
    /// The change is refused if any of these exists.
    pub if_absent: Vec<String>,
}

/// A JSON pointer from its keys.
pub fn pointer<'k>(keys: impl IntoIterator<Item = &'k str>) -> String {
    keys.into_iter()
        .map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1")))
        .collect()
}

fn last_key(pointer: &str) -> String {
    pointer
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .replace("~1", "/")
        .replace("~0", "~")
}

/// Checks that the settings are still as a caller last saw them.
pub struct Revisions<'a> {
    pub(crate) home: &'a Home,
    pub(crate) catalog: Catalog<'a>,
    pub(crate) config: ConfigFile<'a>,
    pub(crate) codex_settings: CodexSettings<'a>,
    pub(crate) members: Members<'a>,
    pub(crate) projects: Projects<'a>,
}

impl Revisions<'_> {
    /// Returns the document that preconditions point into: the config without its secrets, plus
    /// `roles`, `models`, `members`, the ids of `keys`, and `codex`.
    pub fn current(&self) -> Value {
        let mut document = secrets::masked(&self.config.document().unwrap_or_else(|_| json!({})));
        document["roles"] = json!({});
        for role in ocx_codex::roles::find(&self.home.codex, None) {
            let text = ocx_codex::files::read(&role.path)
                .ok()
                .flatten()
                .unwrap_or_default();
            let slot = &mut document["roles"][&role.name];
            *slot = ocx_wire::digest(&format!("{slot} {:?} {text}", role.description), 12).into();
        }
        document["models"] = self
            .catalog
            .available()
            .into_iter()
            .map(|model| (model, true))
            .collect();
        document["keys"] = self
            .home
            .state()
            .snapshot
            .providers
            .values()
            .map(|provider| {
                (
                    &provider.name,
                    Value::from_iter(provider.keys.iter().map(|key| &*key.id)),
                )
            })
            .collect();
        let members = self.members.list().unwrap_or_default().into_iter();
        document["members"] = members
            .map(|view| (view.member.name.clone(), json!(view.member)))
            .collect();
        document["codex"] = json!({"threads": self.codex_settings.surface().ok().and_then(|own| own.max_concurrent_threads_per_session)});
        document
    }

    /// A combo is also named with its prefix, and a project by any path that leads to its folder.
    fn as_stored(&self, given: &str) -> String {
        let project = given
            .strip_prefix("/projects/")
            .filter(|folder| !folder.contains('/'))
            .and_then(|folder| self.projects.key(&last_key(folder)).ok());
        match project {
            Some(key) => pointer(["projects", &key]),
            None => given.replace("/combos/combo~1", "/combos/"),
        }
    }

    pub fn check(&self, wanted: &Preconditions) -> Result<()> {
        // A config that cannot be read is no conflict.
        self.config.document()?;
        let document = self.current();
        let now = |pointer: &str| {
            document
                .pointer(&self.as_stored(pointer))
                .unwrap_or(&Value::Null)
        };
        if let Some(taken) = wanted
            .if_absent
            .iter()
            .find(|pointer| !now(pointer).is_null())
        {
            if taken.starts_with("/subagentToolsByRole/") {
                return Err(Error::Conflict(format!(
                    "`{}` already has a list of tools, so nothing was saved. Leave both lists \
                     empty to keep it, and edit it once the role is made.",
                    last_key(taken)
                )));
            }
            let what = if taken.starts_with("/subagentModelFallbackByModel/") {
                "A fallback chain for "
            } else {
                ""
            };
            return Err(Error::Conflict(format!(
                "{what}`{}` already exists, so nothing was saved. Edit that one instead.",
                last_key(taken)
            )));
        }
        let Some((changed, _)) = wanted
            .if_unchanged
            .iter()
            .find(|(pointer, seen)| !is_same(now(pointer), seen))
        else {
            return Ok(());
        };
        let state = match now(changed) {
            Value::Null => "; it is not set now".to_owned(),
            Value::Object(_) => String::new(),
            _ if changed.starts_with("/roles/") || changed.starts_with("/keys/") => String::new(),
            value => format!("; it is now {:.200}", value.to_string()),
        };
        Err(Error::Conflict(format!(
            "Conflict: this was changed elsewhere in the meantime{state}. Nothing was saved."
        )))
    }
}

/// Compares two values, with numbers by value, since JavaScript writes `1.0` as `1`.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter()
                    .all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b,
    }
}
