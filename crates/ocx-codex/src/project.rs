//! The folders that Codex takes for a project.

use std::path::{Path, PathBuf};

/// The enclosing repository, or else `folder` itself.
pub fn root(folder: &Path) -> &Path {
    folder
        .ancestors()
        .find(|own| own.join(".git").exists())
        .unwrap_or(folder)
}

/// The folders whose `.codex` counts, from the root down to `folder`.
pub fn layers(folder: &Path) -> Vec<&Path> {
    let root = root(folder);
    let mut layers: Vec<_> = folder
        .ancestors()
        .take_while(|own| own.starts_with(root))
        .collect();
    layers.reverse();
    layers
}

/// The repository of which `root` is a git worktree.
pub(crate) fn main_checkout(root: &Path) -> Option<PathBuf> {
    let link = std::fs::read_to_string(root.join(".git")).ok()?;
    let own = root.join(link.strip_prefix("gitdir:")?.trim());
    own.parent()
        .filter(|all| all.ends_with("worktrees"))?
        .parent()?
        .parent()
        .map(Path::to_owned)
}

pub fn config_path(layer: &Path) -> PathBuf {
    layer.join(".codex").join("config.toml")
}

pub fn roles_dir(layer: &Path) -> PathBuf {
    layer.join(".codex").join("agents")
}
