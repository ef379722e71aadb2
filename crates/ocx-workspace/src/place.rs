//! Which project a folder belongs to, through links and git's worktrees.

use std::path::{Path, PathBuf};

use crate::folder::{project_root, resolved};
use crate::git;

/// Where a folder lies.
#[derive(Clone, Debug)]
pub struct Place {
    /// The folder, without links.
    pub real: String,
    /// The same place in the main checkout if the folder is in a git worktree, and else `real`.
    pub in_main_checkout: String,
    /// The root of the repository around that, or that folder itself.
    pub root: String,
}

/// The checkout of which `folder` is a linked worktree.
fn main_checkout(folder: &Path) -> Option<PathBuf> {
    let own = resolved(&git::directory(folder)?);
    let common = own
        .parent()
        .filter(|all| all.ends_with("worktrees"))?
        .parent()?;
    let checkout = if common.ends_with(".git") {
        common.parent()?
    } else {
        common
    };
    Some(checkout.to_owned())
}

fn shown(path: &Path) -> String {
    let path = path.to_string_lossy();
    path.strip_prefix(r"\\?\").unwrap_or(&path).to_owned()
}

impl Place {
    pub fn of(folder: &Path) -> Self {
        let real = resolved(folder);
        // A repository of its own inside a worktree is not part of that. A submodule has a file as its `.git`.
        let mut within = real
            .ancestors()
            .take_while(|own| !own.join(".git").join("HEAD").exists());
        let moved = within.find_map(|root| {
            let checkout = main_checkout(root)?;
            let rest = real.strip_prefix(root).ok()?;
            Some(
                checkout
                    .components()
                    .chain(rest.components())
                    .collect::<PathBuf>(),
            )
        });
        let main = moved.as_ref().unwrap_or(&real);
        Self {
            real: shown(&real),
            in_main_checkout: shown(main),
            root: shown(project_root(main)),
        }
    }

    /// For a folder on another machine, of which only the name is known.
    pub fn named(folder: &str) -> Self {
        Self {
            real: folder.to_owned(),
            in_main_checkout: folder.to_owned(),
            root: folder.to_owned(),
        }
    }
}
