//! A patch as a page shows it, file by file.

use ocx_engine::control::agents::DiffView;
use ocx_workspace::FileChange;

const MAX_LINES: usize = 5000;
const MAX_FILE_LINES: usize = 1500;
const MAX_LINE_CHARS: usize = 1000;
pub const MAX_FILES: usize = 300;

/// One file's lines, each with its style.
pub struct FileDiff {
    pub file: FileChange,
    pub lines: Vec<(&'static str, String)>,
    pub lines_left_out: usize,
}

fn styled(line: &str) -> (&'static str, String) {
    let tone = match line.chars().next() {
        Some('+') => "good",
        Some('-') => "bad",
        Some(' ') => "",
        _ => "quiet",
    };
    let text = match line.char_indices().nth(MAX_LINE_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    };
    (tone, ocx_engine::base::text::printable(&text))
}

pub fn by_file(diff: &DiffView) -> Vec<FileDiff> {
    let files = &diff.changes.files[..diff.changes.files.len().min(MAX_FILES)];
    let mut room = MAX_LINES;
    let shown = files
        .iter()
        .zip(ocx_workspace::lines_by_file(&diff.patch, files))
        .map(|(file, lines)| {
            let count = lines.len().min(MAX_FILE_LINES).min(room);
            room -= count;
            FileDiff {
                file: file.clone(),
                lines: lines[..count].iter().copied().map(styled).collect(),
                lines_left_out: lines.len() - count,
            }
        });
    shown.collect()
}
