//! Custom agents: one TOML file each, under `agents/`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml_edit::{ArrayOfTables, Item, Table, Value};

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
const REQUIRED: [&str; 3] = ["name", "description", "developer_instructions"];
/// A role can turn these off, and never on.
pub const FEATURES: [&str; 5] = ["shell_tool", "apps", "plugins", "memories", "request_permissions_tool"];
const APPLIED: [&str; 9] = [
    "nickname_candidates",
    "model",
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_verbosity",
    "features",
    "skills",
    "personality",
    "service_tier",
];
/// Codex loads these without a word, and the child keeps its parent's.
const INHERITED: [&str; 4] = ["sandbox_mode", "approval_policy", "model_provider", "mcp_servers"];
/// Further keys of `config.toml`, which a role may hold without being skipped.
const TOLERATED: [&str; 14] = [
    "agents",
    "approvals_reviewer",
    "compact_prompt",
    "instructions",
    "model_auto_compact_token_limit",
    "model_context_window",
    "model_instructions_file",
    "model_providers",
    "permissions",
    "sandbox_workspace_write",
    "shell_environment_policy",
    "tool_output_token_limit",
    "tools",
    "web_search",
];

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

    fn read(path: PathBuf, project: bool) -> Self {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut role = Role { name: stem, path, project, ..Role::default() };
        match open(&role.path) {
            Ok(file) => role.fill(&file),
            Err(Error::File { cause, .. } | Error::Refused(cause)) => {
                role.flag(true, cause, "Correct the file.".into())
            }
        }
        role
    }

    fn fill(&mut self, file: &Document) {
        let text = |key: &str| file.str(key).filter(|text| !text.trim().is_empty()).map(str::to_owned);
        self.name = text("name").map_or(self.name.clone(), |name| name.trim().to_owned());
        (self.description, self.instructions) = (text("description"), text("developer_instructions"));
        (self.model, self.effort) = (text("model"), text("model_reasoning_effort"));
        self.legacy_fallback = match file.value(LEGACY_FALLBACK) {
            Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
            _ => text(LEGACY_FALLBACK).into_iter().collect(),
        };
        for key in REQUIRED.into_iter().filter(|key| text(key).is_none()) {
            self.flag(true, format!("`{key}` is missing"), format!("Add `{key}`, or run `ocx agent role set`."));
        }
        for (key, item) in file.root() {
            let is_text =
                ["model", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity"].contains(&key);
            match key {
                _ if is_text && !item.is_str() => {
                    self.flag(true, format!("`{key}` is not text"), "Put it in quotes.".into())
                }
                LEGACY_FALLBACK => {
                    let fix = "`ocx agent role check --fix` moves it into ocx's config.";
                    self.flag(true, format!("`{key}` is unknown to Codex"), fix.into());
                }
                _ if INHERITED.contains(&key) => {
                    let fix = "Remove it, and set it for the parent session instead.";
                    self.flag(false, format!("`{key}` is ignored: a child keeps its parent's"), fix.into());
                }
                _ if [&REQUIRED[..], &APPLIED, &TOLERATED].iter().any(|keys| keys.contains(&key)) => {}
                _ => self.flag(
                    true,
                    format!("`{key}` is unknown to Codex"),
                    "Remove it, or correct its spelling.".into(),
                ),
            }
        }
    }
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
    for mut role in paths.into_iter().map(|path| Role::read(path, project)) {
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

/// A patch for a role file. An empty text removes an optional key.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RoleEdit {
    pub description: Option<String>,
    pub instructions: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub reasoning_summary: Option<String>,
    pub verbosity: Option<String>,
    /// False turns a feature off; true leaves it to the parent.
    pub features: BTreeMap<String, bool>,
    /// Skills by path, each on or off.
    pub skills: BTreeMap<String, bool>,
    pub bundled_skills: Option<bool>,
    pub skill_instructions: Option<bool>,
    #[serde(skip)]
    pub drop_legacy_fallback: bool,
}

/// The file that holds, or would hold, the role `name`.
pub fn path_for(dir: &Path, name: &str) -> Result<PathBuf> {
    let roles = read_dir(dir, false);
    if let Some(role) = roles.iter().find(|role| role.name == name) {
        return Ok(role.path.clone());
    }
    let allowed = |c: char| c.is_alphanumeric() || " _-".contains(c);
    if !(1..=64).contains(&name.len()) || name.trim() != name || !name.chars().all(allowed) {
        return Err(Error::Refused("a role's name is 1 to 64 letters, digits, spaces, dashes or underscores".into()));
    }
    let stem = name.replace(' ', "_");
    let numbered =
        (1..1000).map(|n| dir.join(if n == 1 { format!("{stem}.toml") } else { format!("{stem}-{n}.toml") }));
    numbered.into_iter().find(|path| !path.exists()).ok_or_else(|| Error::file(dir, "no free file name"))
}

/// The file's text with `edit` made, comments kept.
pub fn edited(path: &Path, name: &str, edit: &RoleEdit) -> Result<String> {
    let mut file = open(path)?;
    apply(&mut file, name, edit).and_then(|()| file.render()).map_err(Error::Refused)
}

fn apply(file: &mut Document, name: &str, edit: &RoleEdit) -> std::result::Result<(), String> {
    let texts: [(&str, &Option<String>, &[&str]); 7] = [
        ("name", &Some(name.to_owned()), &[]),
        ("description", &edit.description, &[]),
        ("model", &edit.model, &[]),
        ("model_reasoning_effort", &edit.effort, &[]),
        ("model_reasoning_summary", &edit.reasoning_summary, &["auto", "concise", "detailed", "none"]),
        ("model_verbosity", &edit.verbosity, &["low", "medium", "high"]),
        ("developer_instructions", &edit.instructions, &[]),
    ];
    for (key, text, choices) in texts {
        match text.as_deref() {
            None => {}
            Some("") => file.remove(key),
            Some(text) if file.str(key) == Some(text) => {}
            Some(text) if choices.is_empty() || choices.contains(&text) => file.set(key, text, None)?,
            Some(text) => return Err(format!("{key}: `{text}` is not one of {}", choices.join(", "))),
        }
    }
    for (feature, inherited) in &edit.features {
        let path = format!("features.{feature}");
        match (FEATURES.contains(&feature.as_str()), inherited) {
            (false, _) => return Err(format!("`{feature}` is not one of {}", FEATURES.join(", "))),
            (true, false) => file.set(&path, false, None)?,
            (true, true) => file.remove(&path),
        }
    }
    for (path, flag) in
        [("skills.bundled.enabled", edit.bundled_skills), ("skills.include_instructions", edit.skill_instructions)]
    {
        flag.map(|flag| file.set(path, flag, None)).transpose()?;
    }
    edit.skills.iter().try_for_each(|(path, enabled)| set_skill(file, path, *enabled))?;
    if edit.drop_legacy_fallback {
        file.remove(LEGACY_FALLBACK);
        return Ok(());
    }
    let lacks = |file: &Document, key| file.str(key).is_none_or(|text| text.trim().is_empty());
    if let Some(role) = built_in(name) {
        for (key, text) in [("description", role.description), ("developer_instructions", role.instructions)] {
            if lacks(file, key) {
                file.set(key, text, None)?;
            }
        }
    }
    match REQUIRED.into_iter().find(|key| lacks(file, key)) {
        Some(key) => Err(format!("Codex skips a role without `{key}`; give a description and instructions")),
        None => Ok(()),
    }
}

fn set_skill(file: &mut Document, path: &str, enabled: bool) -> std::result::Result<(), String> {
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let skills = file.root_mut().entry("skills").or_insert(Item::Table(implicit)).as_table_mut();
    let list = skills
        .and_then(|skills| skills.entry("config").or_insert(ArrayOfTables::new().into()).as_array_of_tables_mut());
    let list = list.ok_or("`skills.config` is not written as [[skills.config]]; edit it by hand")?;
    if list.iter().all(|skill| skill.get("path").and_then(Item::as_str) != Some(path)) {
        list.push(Table::from_iter([("path", path)]));
    }
    for skill in list.iter_mut().filter(|skill| skill.get("path").and_then(Item::as_str) == Some(path)) {
        skill["enabled"] = toml_edit::value(enabled);
    }
    Ok(())
}
