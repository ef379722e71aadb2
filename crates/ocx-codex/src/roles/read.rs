//! Finds and reads role files.

use std::path::{Path, PathBuf};

use toml_edit::{Item, Value};

use super::role::{LEGACY_FALLBACK, Role, given, open};
use crate::document::Document;
use crate::error::Error;

impl Role {
    fn read(path: PathBuf, project: bool, declared_as: Option<&str>) -> Self {
        let stem = path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let mut role = Role {
            name: declared_as.map_or(stem, str::to_owned),
            path,
            project,
            ..Role::default()
        };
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
        self.description = text("description");
        self.instructions = text("developer_instructions");
        self.model = text("model");
        self.effort = text("model_reasoning_effort");
        self.legacy_fallback = match file.value(LEGACY_FALLBACK) {
            Some(Value::Array(names)) => names
                .iter()
                .filter_map(Value::as_str)
                .map(str::to_owned)
                .collect(),
            _ => text(LEGACY_FALLBACK).into_iter().collect(),
        };
    }
}

/// The role files under `dir`, in the order in which Codex reads them.
pub fn read_dir(dir: &Path, project: bool) -> Vec<Role> {
    let mut paths = Vec::new();
    collect(dir, 0, &mut paths);
    paths.sort();
    let mut roles: Vec<Role> = Vec::new();
    for mut role in paths
        .into_iter()
        .map(|path| Role::read(path, project, None))
    {
        if let Some(first) = roles
            .iter()
            .find(|first| first.name == role.name && first.is_loaded())
        {
            role.flag(
                true,
                format!("duplicate name: {} has it too", first.path.display()),
                "Rename one.".into(),
            );
        }
        roles.push(role);
    }
    roles
}

fn collect(dir: &Path, depth: usize, paths: &mut Vec<PathBuf>) {
    for path in std::fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
    {
        if path.is_dir() && depth < 8 {
            collect(&path, depth + 1, paths);
        } else if path
            .extension()
            .is_some_and(|extension| extension == "toml")
        {
            paths.push(path);
        }
    }
}

/// The roles that `config` declares as `[agents.NAME]`, with files relative to `home`.
pub fn declared(config: &Document, home: &Path) -> Vec<Role> {
    let read = |(name, table): (&str, &Item)| {
        let role = Role::read(
            home.join(table.get("config_file")?.as_str()?),
            false,
            Some(name),
        );
        let description = table
            .get("description")
            .and_then(Item::as_str)
            .map(str::to_owned);
        Some(Role {
            description: role.description.clone().or(description),
            ..role
        })
    };
    config
        .item("agents")
        .and_then(Item::as_table_like)
        .into_iter()
        .flat_map(|all| all.iter())
        .filter_map(read)
        .collect()
}
