//! Custom agents: one TOML file each, under `agents/`.

mod check;
mod edit;

use std::path::{Path, PathBuf};

use serde::Serialize;
use toml_edit::{Item, Value};

pub use self::edit::{RoleEdit, edited, path_for, without};
use crate::document::Document;
use crate::{Error, Result, files};

pub struct BuiltIn {
    pub name: &'static str,
    description: &'static str,
    instructions: &'static str,
}

/// A file replaces a built-in role whole, so one that only picks its model starts from these words.
pub const BUILT_IN: [BuiltIn; 3] = [
    BuiltIn {
        name: "default",
        description: "Takes any task that no other role suits.",
        instructions: "Do the task that you were given, and report the result and anything left undone.",
    },
    BuiltIn {
        name: "worker",
        description: "Makes one well-defined change to the code, and checks it.",
        instructions: "Make the change that you were given, and run what checks it. Other agents may be editing \
            this workspace, so leave their changes in place. Report the files that you changed and the results.",
    },
    BuiltIn {
        name: "explorer",
        description: "Answers a question about the code. Reads only.",
        instructions: "Search and read until you can answer the question. Do not edit files. Give a short answer, \
            with path:line for every claim.",
    },
];

pub fn built_in(name: &str) -> Option<&'static BuiltIn> {
    BUILT_IN.iter().find(|role| role.name == name)
}

pub const LEGACY_FALLBACK: &str = "model_fallback";
/// A role can turn these off, and never on.
pub const FEATURES: [&str; 5] = ["shell_tool", "apps", "plugins", "memories", "request_permissions_tool"];

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    pub problem: String,
    pub fix: String,
    /// Codex does not load the role at all.
    pub skipped: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Role {
    pub name: String,
    pub path: PathBuf,
    pub project: bool,
    pub description: Option<String>,
    pub instructions: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub legacy_fallback: Vec<String>,
    pub problems: Vec<Problem>,
}

impl Role {
    pub fn is_loaded(&self) -> bool {
        self.problems.iter().all(|problem| !problem.skipped)
    }

    pub fn flag(&mut self, skipped: bool, problem: String, fix: String) {
        self.problems.push(Problem { problem, fix, skipped });
    }

    fn read(path: PathBuf, project: bool, declared_as: Option<&str>) -> Self {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut role = Role { name: declared_as.map_or(stem, str::to_owned), path, project, ..Role::default() };
        match open(&role.path) {
            Ok(file) => {
                role.fill(&file);
                role.check(&file, declared_as.is_some());
            }
            Err(Error::File { cause, .. } | Error::Refused(cause)) => {
                role.flag(true, cause, "Correct the file.".into())
            }
        }
        role
    }

    fn fill(&mut self, file: &Document) {
        let text = |key: &str| given(file, key).map(str::to_owned);
        self.name = text("name").map_or(self.name.clone(), |name| name.trim().to_owned());
        (self.description, self.instructions) = (text("description"), text("developer_instructions"));
        (self.model, self.effort) = (text("model"), text("model_reasoning_effort"));
        self.legacy_fallback = match file.value(LEGACY_FALLBACK) {
            Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
            _ => text(LEGACY_FALLBACK).into_iter().collect(),
        };
    }
}

/// Blank text counts as missing.
fn given<'f>(file: &'f Document, key: &str) -> Option<&'f str> {
    file.str(key).filter(|text| !text.trim().is_empty())
}

fn open(path: &Path) -> Result<Document> {
    Document::parse(&files::read(path)?.unwrap_or_default()).map_err(|cause| Error::file(path, cause))
}

/// The role files under `dir`, in the order in which Codex reads them.
pub fn read_dir(dir: &Path, project: bool) -> Vec<Role> {
    let mut paths = Vec::new();
    collect(dir, 0, &mut paths);
    paths.sort();
    let mut roles: Vec<Role> = Vec::new();
    for mut role in paths.into_iter().map(|path| Role::read(path, project, None)) {
        if let Some(first) = roles.iter().find(|first| first.name == role.name && first.is_loaded()) {
            role.flag(true, format!("duplicate name: {} has it too", first.path.display()), "Rename one.".into());
        }
        roles.push(role);
    }
    roles
}

fn collect(dir: &Path, depth: usize, paths: &mut Vec<PathBuf>) {
    for path in std::fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if path.is_dir() && depth < 8 {
            collect(&path, depth + 1, paths);
        } else if path.extension().is_some_and(|extension| extension == "toml") {
            paths.push(path);
        }
    }
}

/// The roles that `config` declares as `[agents.NAME]`, with files relative to `home`.
pub fn declared(config: &Document, home: &Path) -> Vec<Role> {
    let read = |(name, table): (&str, &Item)| {
        let role = Role::read(home.join(table.get("config_file")?.as_str()?), false, Some(name));
        let description = table.get("description").and_then(Item::as_str).map(str::to_owned);
        Some(Role { description: role.description.clone().or(description), ..role })
    };
    config
        .item("agents")
        .and_then(Item::as_table_like)
        .into_iter()
        .flat_map(|all| all.iter())
        .filter_map(read)
        .collect()
}
