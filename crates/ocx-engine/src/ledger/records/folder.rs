//! Working folders, which tell one project's sessions from another's.

use ocx_policy::config::comparable_path;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where the user stands when they name an agent. With no folder, a name may mean any session.
#[derive(Clone, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default)]
pub struct Location {
    /// An absolute path on the client's machine. A name means the session that works there.
    pub folder: Option<String>,
    /// The root of the repository around `folder`. If no session works in `folder` itself, the
    /// folders above it count too, up to this one.
    pub project: Option<String>,
}

impl Location {
    /// The digests of the folders that count, nearest first.
    pub(in crate::ledger) fn digests(&self) -> Vec<String> {
        let Some(folder) = self.folder.as_deref().map(comparable_path) else {
            return Vec::new();
        };
        let project = self
            .project
            .as_deref()
            .map_or(folder.clone(), comparable_path);
        let above = folder.rmatch_indices('/').map(|(end, _)| &folder[..end]);
        let within = above.take_while(|own| own.starts_with(&project));
        let all = std::iter::once(folder.as_str()).chain(within);
        all.take(MAX_DEPTH).map(folder_digest).collect()
    }
}

const MAX_DEPTH: usize = 64;

/// The form in which the ledger keeps a folder. It can be compared, and not read.
pub fn folder_digest(path: &str) -> String {
    ocx_wire::digest(&comparable_path(path), 24)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_folders_above_count_only_within_the_project() {
        let digests = |folder: &str, project: Option<&str>| {
            let location = Location {
                folder: Some(folder.to_owned()),
                project: project.map(str::to_owned),
            };
            location.digests()
        };
        assert_eq!(
            digests("/a/b/c/", Some("/a/b")),
            ["/a/b/c", "/a/b"].map(folder_digest)
        );
        assert_eq!(digests("/a/b", None), [folder_digest("/a/b")]);
        assert_eq!(digests(r"\\?\C:\Work", None), [folder_digest("c:/work")]);
    }
}
