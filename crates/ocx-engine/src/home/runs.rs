//! Runs of `ocx codex`. Each holds a lock on a file while it lasts, and its requests carry its id.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use ocx_codex::files;
use ocx_policy::config::CheckRules;
use serde::{Deserialize, Serialize};

use super::paths::Paths;
use super::runtime::{self, Running};
use crate::base::Result;
use ocx_policy::config::Project;

/// Holds the run's id. The server takes it from the address, as Codex can be given no header.
pub const HEADER: &str = "x-ocx-run";

/// Holds the budget of a run on another machine, in dollars.
pub const BUDGET_HEADER: &str = "x-ocx-budget-usd";

/// Holds the rules of a run on another machine, as JSON in Base64.
pub const RULES_HEADER: &str = "x-ocx-rules";

/// What a gateway cannot read from the files of a run's machine.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct RemoteRules {
    pub checks: CheckRules,
    pub folder: Option<String>,
    pub projects: Vec<(String, Project)>,
}

impl RemoteRules {
    pub fn encoded(&self) -> String {
        BASE64_STANDARD.encode(serde_json::json!(self).to_string())
    }

    pub fn decode(header: &str) -> Option<Self> {
        let rules: Self = serde_json::from_slice(&BASE64_STANDARD.decode(header).ok()?).ok()?;
        let is_sound = rules.checks.problem().is_none()
            && rules
                .projects
                .iter()
                .all(|(_, own)| own.check.problem().is_none());
        is_sound.then_some(rules)
    }
}

/// What holds for one run alone.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunSettings {
    pub budget_usd: Option<f64>,
    /// For its main agent.
    pub checks: CheckRules,
    /// Where its client works.
    pub folder: Option<String>,
    /// The projects of a run on another machine.
    #[serde(skip)]
    pub projects: Vec<(String, Project)>,
    /// The fingerprints of its terminal's keys, by variable.
    pub keys: BTreeMap<String, Option<String>>,
    /// None until a proxy on this machine serves the run.
    pub served: Option<ServedRun>,
}

/// A run that a proxy on this machine serves.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ServedRun {
    pub id: String,
    /// How to name the run to its user.
    pub description: String,
    /// The proxy for this run alone. None if the run is on the home's proxy.
    pub own_proxy: Option<Running>,
}

impl ServedRun {
    pub fn has_live_proxy(&self, paths: &Paths) -> bool {
        match self.own_proxy {
            Some(_) => files::is_locked(&own_proxy_lock(paths, &self.id)),
            None => runtime::is_claimed(paths),
        }
    }
}

impl RunSettings {
    /// The variables of the run's terminal that a key command may read.
    pub fn key_command_variables(&self) -> Vec<&str> {
        let names = self.keys.keys().map(String::as_str);
        names
            .filter(|name| super::environment::is_for_key_commands(name))
            .collect()
    }

    /// Whether this process would use another value of `variable` than the run's terminal has.
    pub fn has_other(&self, variable: &str) -> bool {
        self.keys
            .get(variable)
            .is_some_and(|own| own.is_some() && *own != super::environment::fingerprint(variable))
    }
}

/// A run that lasts until this is dropped, or its process ends.
pub struct Run {
    pub id: String,
    path: PathBuf,
    _lock: File,
}

impl Run {
    pub fn begin(paths: &Paths, terms: &RunSettings) -> Result<Self> {
        let _turn = files::lock(&paths.config_lock())?;
        for ended in files::under(&paths.runs(), "json")
            .iter()
            .filter(|path| !files::is_locked(path))
        {
            remove_files(ended)?;
        }
        let id = ocx_wire::digest(&ocx_wire::mint("run"), 12);
        let path = lock_path(paths, &id);
        let unwritten = |error| ocx_codex::Error::file(&path, error);
        // Windows keeps others from reading a locked file, so the terms go beside it.
        let lock = files::lock(&path)?;
        let mut file = files::open_private(&path.with_extension("terms"))?;
        file.write_all(serde_json::json!(terms).to_string().as_bytes())
            .map_err(unwritten)?;
        Ok(Self {
            id,
            path,
            _lock: lock,
        })
    }

    /// Notes which proxy serves this run, so that a command that stops it can name the run.
    pub fn note_proxy(
        &self,
        paths: &Paths,
        description: String,
        own_proxy: Option<Running>,
    ) -> Result<()> {
        let terms = RunSettings {
            served: Some(ServedRun {
                id: self.id.clone(),
                description,
                own_proxy,
            }),
            ..settings(paths, &self.id)
        };
        let text = serde_json::json!(terms).to_string();
        Ok(files::write_private(
            &self.path.with_extension("terms"),
            &text,
        )?)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = remove_files(&self.path);
    }
}

fn remove_files(lock: &Path) -> ocx_codex::Result<()> {
    files::remove(&lock.with_extension("terms"))
        .and(files::remove(&lock.with_extension("proxy")))
        .and(files::remove(lock))
}

pub fn is_id(text: &str) -> bool {
    (1..=32).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric())
}

/// The file that is locked while a run lasts.
pub fn lock_path(paths: &Paths, id: &str) -> PathBuf {
    paths.runs().join(format!("{id}.json"))
}

/// The file that a proxy for this run alone locks while it lasts.
pub fn own_proxy_lock(paths: &Paths, id: &str) -> PathBuf {
    lock_path(paths, id).with_extension("proxy")
}

pub fn is_alive(paths: &Paths, id: &str) -> bool {
    files::is_locked(&lock_path(paths, id))
}

pub fn any_alive(paths: &Paths) -> bool {
    files::under(&paths.runs(), "json")
        .iter()
        .any(|path| files::is_locked(path))
}

/// The runs of this machine that last, by their ids.
pub fn live(paths: &Paths) -> Vec<(String, RunSettings)> {
    let locks = files::under(&paths.runs(), "json")
        .into_iter()
        .filter(|path| files::is_locked(path));
    let ids = locks.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned()));
    ids.map(|id| {
        let own = settings(paths, &id);
        (id, own)
    })
    .collect()
}

/// The live runs that a live proxy on this machine serves.
pub fn served(paths: &Paths) -> Vec<ServedRun> {
    live(paths)
        .into_iter()
        .filter_map(|(_, settings)| settings.served)
        .filter(|run| run.has_live_proxy(paths))
        .collect()
}

pub fn settings(paths: &Paths, id: &str) -> RunSettings {
    let text = files::read(&paths.runs().join(format!("{id}.terms")))
        .ok()
        .flatten();
    serde_json::from_str(&text.unwrap_or_default()).unwrap_or_default()
}
