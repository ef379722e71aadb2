//! The rules for one folder and all below it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checks::CheckRules;

/// One entry under `projects`, whose key is the folder.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Project {
    /// The only models that its agents may reach. Each may end in `*`, and an empty list allows any.
    pub models: Vec<String>,
    pub usd_per_day: Option<f64>,
    pub usd_per_month: Option<f64>,
    /// The model that a launcher starts on, and that a child on a forbidden one is moved to.
    pub model: Option<String>,
    /// For a main agent whose run has no check of its own.
    pub check: CheckRules,
}

/// One spelling for a path. The client may run on another system than this process, so the
/// standard library's rules for paths do not apply.
pub fn comparable_path(path: &str) -> String {
    let path = path.strip_prefix(r"\\?\").unwrap_or(path);
    let path = if is_windows(path) {
        path.replace('\\', "/").to_lowercase()
    } else {
        path.to_owned()
    };
    path.trim_end_matches('/').to_owned()
}

fn is_windows(path: &str) -> bool {
    path.starts_with(r"\\") || path.get(1..2) == Some(":")
}

pub(crate) fn is_absolute(path: &str) -> bool {
    path.starts_with('/') || is_windows(path)
}

/// Whether `path` is `folder`, or lies below it.
pub fn is_within(path: &str, folder: &str) -> bool {
    let path = comparable_path(path);
    let rest = path.strip_prefix(&comparable_path(folder));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_holds_what_is_below_it_and_not_its_namesakes() {
        for (path, folder, expected) in [
            ("/a/app", "/a/app/", true),
            ("/a/app/src", "/a/app", true),
            ("/a/app-2", "/a/app", false),
            ("/a", "/a/app", false),
            ("/a", "/", true),
            (r"\\?\C:\Work\App\src", "c:/work/app", true),
        ] {
            assert_eq!(is_within(path, folder), expected, "{path} {folder}");
        }
    }
}
