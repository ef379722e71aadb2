//! What a call and its result mean, in the forms that Codex's own tools use.

use std::hash::{Hash, Hasher};

use crate::ciphertext::holds_ciphertext;
use crate::item::{Call, ToolKind};
use crate::json::Object;

/// How a result begins when ocx kept the call from running.
pub const NOT_RUN: &str = "Not run";
/// More than is stored, so that a key at the cut is still recognised and masked.
const MAX_SUMMARY_BYTES: usize = 1000;
const MAX_FILES: usize = 200;
const HEADER_BYTES: usize = 300;
/// The arguments that say most about a call, best first.
const TELLING_ARGUMENTS: [&str; 9] = [
    "cmd",
    "command",
    "query",
    "task_name",
    "description",
    "message",
    "path",
    "file_path",
    "pattern",
];
const FILE_MARKERS: [&str; 4] = ["Add File: ", "Update File: ", "Delete File: ", "Move to: "];
/// How Codex's tools begin when they did nothing.
const FAILURE_OPENINGS: [&str; 12] = [
    NOT_RUN,
    "aborted",
    "apply_patch ",
    "error",
    "Error",
    "exec_command failed",
    "failed",
    "Failed",
    "patch rejected",
    "Script failed",
    "unsupported",
    "write_stdin failed",
];

/// A call, in short.
#[derive(Clone, Debug)]
pub struct Action {
    pub call_id: String,
    pub tool: String,
    pub summary: String,
}

impl Action {
    pub fn of(call: &Call<'_>) -> Self {
        let mut summary = summary(call);
        summary.truncate(summary.floor_char_boundary(MAX_SUMMARY_BYTES));
        let name = call.name.decode();
        let server = call
            .namespace
            .as_ref()
            .map(|space| space.decode())
            .filter(|space| space.starts_with("mcp__"));
        let tool = server.map_or_else(
            || name.to_string(),
            |server| format!("{}__{name}", server.trim_end_matches("__")),
        );
        Self {
            call_id: call.id.escaped().chars().take(128).collect(),
            tool: tool.chars().take(128).collect(),
            summary,
        }
    }

    /// A search that the provider made by itself.
    pub fn search(query: String) -> Self {
        Self {
            call_id: String::new(),
            tool: crate::search::FUNCTION.to_owned(),
            summary: query,
        }
    }

    /// Whether the agent does nothing but wait for others, or for the user.
    pub fn is_wait(&self) -> bool {
        matches!(&*self.tool, "wait_agent" | "request_user_input")
    }
}

fn summary(call: &Call<'_>) -> String {
    let patched = patched_files(call);
    if call.name.escaped() == "apply_patch" && !patched.is_empty() {
        return patched.join(", ");
    }
    let arguments = call.arguments.decode();
    let fields = Object::parse(&arguments).unwrap_or_default();
    match TELLING_ARGUMENTS
        .into_iter()
        .find_map(|key| fields.string(key))
    {
        Some(text) if holds_ciphertext(&text) => "[encrypted]".to_owned(),
        Some(text) => text,
        None if arguments == "{}" => String::new(),
        None => arguments.into_owned(),
    }
}

/// The files that a call has changed, as far as its result shows.
pub fn changed_files(call: &Call<'_>, result: &str) -> Vec<String> {
    if matches!(call.name.escaped(), "Edit" | "Write") {
        return Vec::from_iter(
            Object::parse(&call.arguments.decode()).and_then(|fields| fields.string("file_path")),
        );
    }
    let files = patched_files(call);
    if files.is_empty() || call.name.escaped() == "apply_patch" {
        return files;
    }
    let arguments = call.arguments.decode();
    // A script shows nothing of a patch that worked, and ends on one that did not unless it catches that.
    let is_applied = if call.kind == ToolKind::Custom {
        !arguments.contains("catch")
    } else {
        result.contains("Updated the following files")
    };
    let folder = Object::parse(&arguments)
        .and_then(|fields| fields.string("workdir"))
        .unwrap_or_default();
    files
        .into_iter()
        .filter(|_| is_applied)
        .map(|file| {
            std::path::Path::new(&folder)
                .join(file)
                .to_string_lossy()
                .into_owned()
        })
        .collect()
}

/// The child whose work this call has ended.
pub fn interrupted_agent(call: &Call<'_>, result: &str) -> Option<String> {
    let has_worked =
        matches!(call.name.escaped(), "interrupt_agent" | "close_agent") && result.starts_with('{');
    has_worked.then(|| Object::parse(&call.arguments.decode())?.string("target"))?
}

/// The files that a patch names, whether it is the call's input or stands in a command or a script.
fn patched_files(call: &Call<'_>) -> Vec<String> {
    let is_own_tool = call.name.escaped() == "apply_patch";
    if !is_own_tool && !call.arguments.escaped().contains("apply_patch") {
        return Vec::new();
    }
    let mut text = call.arguments.decode();
    if !is_own_tool || call.kind != ToolKind::Custom {
        text = text.replace("\\n", "\n").into();
    }
    let named = text.lines().filter_map(|line| {
        let header = line.strip_prefix("*** ")?;
        FILE_MARKERS
            .into_iter()
            .find_map(|marker| header.strip_prefix(marker))
    });
    named
        .filter(|path| path.len() <= 1024)
        .take(MAX_FILES)
        .map(|path| path.trim().to_owned())
        .collect()
}

/// What a call's result says of how it went.
#[derive(Clone, Debug, Default)]
pub struct Effect {
    pub exit_code: Option<i64>,
    pub duration_ms: Option<i64>,
    /// The session of the command that it started, or that it wrote to.
    pub process: Option<i64>,
    pub is_running: bool,
    pub has_failed: bool,
}

impl Effect {
    /// `result` is still escaped.
    pub fn of(call: &Call<'_>, result: &str) -> Self {
        let header = split_header(result).0;
        let figure = |label: &str| {
            header.split("\\n").find_map(|line| {
                line.strip_prefix(label)?
                    .split(' ')
                    .next()?
                    .parse::<f64>()
                    .ok()
            })
        };
        let exit_code = figure("Process exited with code ")
            .or_else(|| figure("Exit code: "))
            .or_else(|| {
                result
                    .strip_prefix("Error: Exit code ")?
                    .split('\\')
                    .next()?
                    .parse()
                    .ok()
            })
            .map(|code| code as i64);
        let running = figure("Process running with session ID ").map(|id| id as i64);
        let written_to = || {
            Object::parse(&call.arguments.decode())?
                .get("session_id")?
                .encoded()
                .parse()
                .ok()
        };
        let opens_badly = FAILURE_OPENINGS
            .iter()
            .any(|opening| result.starts_with(opening));
        Self {
            exit_code,
            duration_ms: figure("Wall time: ").map(|seconds| (seconds * 1000.0) as i64),
            process: if call.name.escaped() == "write_stdin" {
                written_to()
            } else {
                running
            },
            is_running: running.is_some(),
            has_failed: exit_code.map_or(opens_badly || is_refused_spawn(call, result), |code| {
                code != 0
            }),
        }
    }

    /// Whether the call only let time pass, so that making it again is no loop.
    pub fn is_poll(&self, call: &Call<'_>, result: &str) -> bool {
        let has_slept = || {
            self.duration_ms.is_some_and(|ms| ms >= 900)
                && call.arguments.escaped().contains("sleep ")
        };
        match call.name.escaped() {
            "wait_agent" => has_timed_out(result),
            "write_stdin" | "wait" | "sleep" | "list_agents" => !self.has_failed,
            _ => self.is_running || result.starts_with("Script running") || has_slept(),
        }
    }
}

/// Codex puts its own lines before a command's output.
fn split_header(result: &str) -> (&str, &str) {
    let opening = &result[..result.floor_char_boundary(HEADER_BYTES)];
    match opening.find("Output:") {
        Some(end) => result.split_at(end),
        None if opening.starts_with("Exit code: ") || opening.starts_with("Process ") => {
            (opening, &result[opening.len()..])
        }
        None => ("", result),
    }
}

/// Feeds in a call and its result, less what differs on every run.
pub fn fingerprint(call: &Call<'_>, result: &str, hasher: &mut impl Hasher) {
    let (header, output) = split_header(result);
    let is_lasting = |line: &&str| {
        !["Chunk ID", "Wall time", "Original token count"]
            .iter()
            .any(|label| line.starts_with(label))
    };
    header
        .split("\\n")
        .filter(is_lasting)
        .for_each(|line| line.hash(hasher));
    (&call.name, &call.arguments, output).hash(hasher);
}

pub fn has_timed_out(result: &str) -> bool {
    result.contains(r#"\"timed_out\":true"#)
}

/// A spawn that worked answers in JSON, and one that did not in words.
pub fn is_refused_spawn(call: &Call<'_>, result: &str) -> bool {
    let is_ours_or_cut = result.starts_with(NOT_RUN) || result.starts_with("aborted");
    call.name.escaped() == "spawn_agent" && !result.starts_with('{') && !is_ours_or_cut
}

/// The tools that a code-mode script names. None for any other call.
pub fn scripted_tools(call: &Call<'_>) -> Option<Vec<String>> {
    if call.name.escaped() != "exec" || call.kind != ToolKind::Custom {
        return None;
    }
    let script = call.arguments.decode();
    let names = script.split("tools").skip(1).filter_map(|rest| {
        let name = rest
            .strip_prefix('.')
            .or_else(|| rest.strip_prefix('[')?.strip_prefix(['"', '\'', '`']))?;
        let length = name.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?;
        name[length..]
            .starts_with(['(', '"', '\'', '`'])
            .then(|| name[..length].to_owned())
    });
    Some(names.collect())
}
