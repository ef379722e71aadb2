//! Writes changes in git's patch format.

use std::fmt::Write as _;
use std::io::Read;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};
use similar::udiff::UnifiedHunkHeader;
use similar::{ChangeTag, TextDiff};

use crate::version::{Contents, Kind, hex};

const CONTEXT_LINES: usize = 3;
/// After this long a diff is still right, and only longer than it need be.
const MAX_DIFF_TIME: std::time::Duration = std::time::Duration::from_secs(2);
const BINARY_LINE_BYTES: usize = 52;

/// What became of a file.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
    Renamed,
}

/// One changed file, with its lines added and removed.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FileChange {
    /// From the root of the project.
    pub path: String,
    pub status: ChangeKind,
    /// The path that a renamed file had.
    pub from: Option<String>,
    pub added: usize,
    pub removed: usize,
    /// The file is not UTF-8 text, so its lines are not counted.
    pub binary: bool,
}

impl FileChange {
    pub(crate) fn new(path: &str, existed: bool, exists: bool) -> Self {
        Self {
            path: path.to_owned(),
            status: match (existed, exists) {
                (false, _) => ChangeKind::Added,
                (_, false) => ChangeKind::Deleted,
                _ => ChangeKind::Modified,
            },
            from: None,
            added: 0,
            removed: 0,
            binary: false,
        }
    }
}

/// A path as git writes it in a header.
fn quoted(prefix: &str, path: &str) -> String {
    if !path.contains(|c: char| c.is_ascii_control() || c == '"' || c == '\\') {
        return format!("{prefix}{path}");
    }
    let escaped = path.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        c if c.is_ascii_control() => format!("\\{:03o}", u32::from(c)),
        c => c.to_string(),
    });
    format!("\"{prefix}{}\"", escaped.collect::<String>())
}

fn mode(contents: &Contents) -> &'static str {
    match contents.kind {
        Kind::Link => "120000",
        Kind::File { permissions } if permissions & 0o100 != 0 => "100755",
        Kind::File { .. } => "100644",
    }
}

fn bytes(contents: Option<&Contents>) -> &[u8] {
    contents.map_or(&[], |own| &own.bytes)
}

fn text(contents: Option<&Contents>) -> Option<&str> {
    let text = std::str::from_utf8(bytes(contents)).ok()?;
    (!text.contains('\0')).then_some(text)
}

pub fn write_rename(out: &mut String, from: &str, to: &str) {
    let _ = writeln!(
        out,
        "diff --git {} {}\nsimilarity index 100%\nrename from {}\nrename to {}",
        quoted("a/", from),
        quoted("b/", to),
        quoted("", from),
        quoted("", to)
    );
}

/// The lines of a patch that are about each of `files`, without those that name the file.
pub fn lines_by_file<'a>(patch: &'a str, files: &[FileChange]) -> Vec<Vec<&'a str>> {
    let header = |file: &FileChange| {
        format!(
            "diff --git {} {}",
            quoted("a/", file.from.as_ref().unwrap_or(&file.path)),
            quoted("b/", &file.path)
        )
    };
    let places: foldhash::HashMap<_, usize> = files.iter().map(header).zip(0..).collect();
    let mut lines = vec![Vec::new(); files.len()];
    let (mut place, mut is_in_hunks) = (None, false);
    for line in patch.lines() {
        if line.starts_with("diff --git ") {
            (place, is_in_hunks) = (places.get(line).copied(), false);
        }
        is_in_hunks |= line.starts_with("@@ ");
        if let Some(place) = place.filter(|_| {
            is_in_hunks || line.starts_with("old mode ") || line.starts_with("new mode ")
        }) {
            lines[place].push(line);
        }
    }
    lines
}

/// Appends the patch of one file, and adds its lines to `change`.
pub fn write_file(
    out: &mut String,
    before: Option<&Contents>,
    after: Option<&Contents>,
    change: &mut FileChange,
) {
    if let (Some(old), Some(new)) = (before, after) {
        // Git has no patch between a file and a link.
        if (old.kind == Kind::Link) != (new.kind == Kind::Link) {
            write_file(out, before, None, change);
            return write_file(out, None, after, change);
        }
        if old.bytes == new.bytes && mode(old) == mode(new) {
            return;
        }
    }
    let [old_name, new_name] = ["a/", "b/"].map(|prefix| quoted(prefix, &change.path));
    let _ = writeln!(out, "diff --git {old_name} {new_name}");
    let _ = match (before.map(mode), after.map(mode)) {
        (None, Some(new)) => writeln!(out, "new file mode {new}"),
        (Some(old), None) => writeln!(out, "deleted file mode {old}"),
        (Some(old), Some(new)) if old != new => writeln!(out, "old mode {old}\nnew mode {new}"),
        _ => Ok(()),
    };
    if bytes(before) == bytes(after) {
        return;
    }
    let (Some(old_text), Some(new_text)) = (text(before), text(after)) else {
        change.binary = true;
        let [old_id, new_id] = [before, after].map(object_id);
        let _ = writeln!(out, "index {old_id}..{new_id}\nGIT binary patch");
        write_literal(out, bytes(after));
        return write_literal(out, bytes(before));
    };
    for (mark, name, contents) in [("---", old_name, before), ("+++", new_name, after)] {
        let _ = match contents {
            None => writeln!(out, "{mark} /dev/null"),
            Some(_) if name.contains(' ') => writeln!(out, "{mark} {name}\t"),
            Some(_) => writeln!(out, "{mark} {name}"),
        };
    }
    write_hunks(out, old_text, new_text, change);
}

fn write_hunks(out: &mut String, old: &str, new: &str, change: &mut FileChange) {
    // Git ends a line only at a line feed, where the library would end one at a carriage return too.
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure()
        .timeout(MAX_DIFF_TIME)
        .diff_slices(&old, &new);
    for hunk in diff.grouped_ops(CONTEXT_LINES) {
        let _ = writeln!(out, "{}", UnifiedHunkHeader::new(&hunk));
        for line in hunk.iter().flat_map(|part| diff.iter_changes(part)) {
            change.added += usize::from(line.tag() == ChangeTag::Insert);
            change.removed += usize::from(line.tag() == ChangeTag::Delete);
            let _ = write!(out, "{}{}", line.tag(), line.value());
            if !line.value().ends_with('\n') {
                out.push_str("\n\\ No newline at end of file\n");
            }
        }
    }
}

/// Git applies a binary patch only to the object that it names.
fn object_id(contents: Option<&Contents>) -> String {
    let Some(Contents { bytes, .. }) = contents else {
        return "0".repeat(40);
    };
    let header = Sha1::new_with_prefix(format!("blob {}\0", bytes.len()));
    hex(&header.chain_update(bytes).finalize())
}

/// Each line is a letter that gives its length, and that many compressed bytes in base 85.
fn write_literal(out: &mut String, bytes: &[u8]) {
    let mut packed = Vec::new();
    let _ =
        flate2::read::ZlibEncoder::new(bytes, flate2::Compression::fast()).read_to_end(&mut packed);
    let _ = writeln!(out, "literal {}", bytes.len());
    for line in packed.chunks(BINARY_LINE_BYTES) {
        let length = ('A'..='Z').chain('a'..='z').nth(line.len() - 1);
        let mut padded = line.to_vec();
        padded.resize(line.len().next_multiple_of(4), 0);
        out.extend(length);
        let _ = writeln!(out, "{}", base85::encode(&padded));
    }
    out.push('\n');
}
