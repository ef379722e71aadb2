//! What a parent and the user are told about the merge of a child's own folder.

use std::path::Path;

use ocx_workspace::{FileChange, SkippedFile, WriteReport};

const MAX_LISTED: usize = 20;

pub struct MergeNote {
    pub for_parent: String,
    /// Set if work is left unmerged.
    pub warning: Option<String>,
}

pub fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(MAX_LISTED);
    let mut shown: Vec<_> = items.take(MAX_LISTED).collect();
    shown.extend((more > 0).then(|| format!("and {more} more")));
    shown.join(", ")
}

pub fn file_list(files: &[FileChange]) -> String {
    listed(files.iter().map(|file| file.path.clone()))
}

fn skipped_list(files: &[SkippedFile]) -> String {
    listed(
        files
            .iter()
            .map(|file| format!("{} ({})", file.path, file.cause)),
    )
}

/// None if the child changed nothing. `merged` is a dry run if the work is held back.
pub fn merge_note(
    name: &str,
    thread: &str,
    folder: &Path,
    held_because: Option<&str>,
    merged: &ocx_workspace::Result<Option<WriteReport>>,
) -> Option<MergeNote> {
    let cause = match merged {
        Ok(None) => return None,
        Ok(Some(report)) if report.files.is_empty() && !report.is_refused => return None,
        Ok(Some(_)) if let Some(cause) = held_because => cause.to_owned(),
        Ok(Some(report)) if report.is_refused => format!("of {}", skipped_list(&report.skipped)),
        Ok(Some(report)) => {
            let files = file_list(&report.files);
            return Some(MergeNote {
                for_parent: format!(
                    "The sub-agent {name} worked in a copy of the project. Its changes are now \
                     merged into your folder: {files}."
                ),
                warning: None,
            });
        }
        Err(error) => format!("of an error: {error}"),
    };
    let folder = folder.display();
    Some(MergeNote {
        for_parent: format!(
            "The sub-agent {name} worked in a copy of the project. None of its changes were \
             merged into your folder, because {cause}. Its version of the project is in {folder}. \
             Take what you need from there, or tell the user, who can run `ocx agent merge \
             {thread}` or `ocx agent discard {thread}`."
        ),
        warning: Some(format!("Its work was not merged, because {cause}.")),
    })
}
