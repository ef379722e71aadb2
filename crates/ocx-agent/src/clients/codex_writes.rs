//! What Codex's calls can write, and how they are sent to an agent's own folder.

use ocx_wire::item::{Call, ToolKind};

use super::contract::argument;
use super::writes::{Redirect, Writes, all_text, with_arguments};
use super::{codex_patch, codex_script, shell};

/// Any other tool may write, since an MCP server's can do anything.
pub const READING_TOOLS: [&str; 24] = [
    "close_agent",
    "create_goal",
    "followup_task",
    "get_goal",
    "interrupt_agent",
    "list_agent_models",
    "list_agents",
    "list_mcp_resource_templates",
    "list_mcp_resources",
    "read_mcp_resource",
    "request_permissions",
    "request_user_input",
    "resume_agent",
    "send_input",
    "send_message",
    "sleep",
    "spawn_agent",
    "tool_search",
    "update_goal",
    "update_plan",
    "view_image",
    "wait",
    "wait_agent",
    ocx_wire::search::FUNCTION,
];
/// Codex's other tools, and the namespaces that hold its tools for sub-agents.
pub const OTHER_TOOLS: [&str; 10] = [
    "apply_patch",
    "collaboration",
    "exec",
    "exec_command",
    "image_generation",
    "multi_agent_v1",
    "shell",
    "shell_command",
    "web_search",
    "write_stdin",
];
/// How the line begins that ocx puts before a script.
const SCRIPT_PREFACE: &str = "/* ocx */ const tools = ";
const PRAGMA: &str = "// @exec:";

pub fn may_write(tool: &str) -> bool {
    !READING_TOOLS.contains(&tool)
}

pub fn writes(call: &Call<'_>) -> Writes {
    let name = call.name.escaped();
    let scripted = codex_script::tools(&Call {
        arguments: ocx_wire::json::Text::new(&without_preface(&call.arguments.decode())),
        ..call.clone()
    });
    let only_reads = |tool: &String| {
        !tool.starts_with("mcp__") && !may_write(tool.rsplit("__").next().unwrap_or(tool))
    };
    let is_reading_script = !scripted.is_empty() && scripted.iter().all(only_reads);
    let command = match name {
        "exec_command" => argument(call, "cmd"),
        "shell_command" => argument(call, "command"),
        _ => None,
    };
    let is_reading_command = command.is_some_and(|command| shell::only_reads(&command));
    let paths = codex_patch::named_paths(call);
    let text = if paths.is_empty() {
        String::new()
    } else {
        all_text(call)
    };
    // A patch with more files than are listed can write one that is not.
    let is_whole_patch = name == "apply_patch" && paths.len() < codex_patch::MAX_FILES;
    Writes {
        is_anywhere: !is_whole_patch && !is_reading_script && !is_reading_command,
        deletes: text.contains("*** Delete File: ") || text.contains("*** Move to: "),
        paths,
        text,
    }
}

pub fn redirect(call: &Call<'_>, redirect: &Redirect) -> Option<String> {
    let patch = |text: &str| codex_patch::with_paths(text, |path| redirect.path(path));
    match (call.name.escaped(), call.kind) {
        ("exec", ToolKind::Custom) => Some(with_preface(&call.arguments.decode(), redirect)),
        ("apply_patch", ToolKind::Custom) => Some(patch(&call.arguments.decode())),
        ("apply_patch", _) => with_arguments(call, &["input"], |_, text| Some(patch(&text?))),
        ("view_image", _) => with_arguments(call, &["path"], |_, path| Some(redirect.path(&path?))),
        ("write_stdin", _) => {
            with_arguments(call, &["chars"], |_, text| Some(redirect.command(&text?)))
        }
        ("exec_command" | "shell" | "shell_command", _) => {
            with_arguments(call, &["cmd", "command", "workdir"], |key, text| {
                match (key, text) {
                    ("workdir", None) => Some(redirect.start.clone()),
                    ("workdir", Some(folder)) => Some(redirect.path(&folder)),
                    (_, command) => Some(redirect.command(&command?)),
                }
            })
        }
        _ => None,
    }
}

/// Scripts compute their paths, so the mapping goes along with them.
fn with_preface(script: &str, redirect: &Redirect) -> String {
    let is_code = |line: &&str| !["//", "/*", "*"].iter().any(|mark| line.starts_with(mark));
    let lines = include_str!("codex_redirect.js").lines().map(str::trim);
    let function = lines.filter(is_code).collect::<Vec<_>>().join(" ");
    let folders = serde_json::json!({
        "root": redirect.root,
        "copy": redirect.copy,
        "copies": redirect.copies,
        "start": redirect.start,
    });
    let script = without_preface(script);
    // Codex reads its pragma only in the first line.
    let (pragma, code) = match script.split_once('\n') {
        Some((first, rest)) if first.trim_start().starts_with(PRAGMA) => {
            (format!("{first}\n"), rest)
        }
        _ => (String::new(), script.as_str()),
    };
    let function = function.trim().trim_start_matches("export ");
    format!("{pragma}{SCRIPT_PREFACE}({function})(globalThis.tools, {folders});\n{code}")
}

pub fn without_preface(script: &str) -> String {
    let lines = script.split_inclusive('\n');
    lines
        .filter(|line| !line.starts_with(SCRIPT_PREFACE))
        .collect()
}

/// The script that the model wrote, if ocx has put its line before it.
pub fn as_written(call: &Call<'_>) -> Option<String> {
    let has_preface =
        call.kind == ToolKind::Custom && call.arguments.escaped().contains(SCRIPT_PREFACE);
    has_preface.then(|| without_preface(&call.arguments.decode()))
}

/// The name of a script that goes on after its call has returned, or of a command that it printed
/// as still running.
pub fn left_running(call: &Call<'_>, result: &crate::history::CallResult<'_>) -> Option<String> {
    if call.name.escaped() != "exec" {
        return None;
    }
    let word_after = |text: &str, label| {
        let (_, rest) = text.split_once(label)?;
        rest.split(|c: char| !c.is_alphanumeric())
            .next()
            .map(str::to_owned)
    };
    let cell = word_after(result.opening(), "Script running with cell ID ");
    let command = || {
        result
            .texts()
            .find_map(|text| word_after(text, r#"\"session_id\":"#))
    };
    cell.map(|id| format!("cell {id}"))
        .or_else(command)
        .filter(|name| !name.is_empty())
}

/// The name of the script that this call waited for to its end.
pub fn ended_script(call: &Call<'_>, opening: &str) -> Option<String> {
    if call.name.escaped() != "wait" || opening.starts_with("Script running") {
        return None;
    }
    argument(call, "cell_id").map(|id| format!("cell {id}"))
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use ocx_wire::json::Text;

    use super::*;

    fn call(kind: ToolKind, name: &str, arguments: &str) -> Call<'static> {
        Call {
            kind,
            id: Text::new("1"),
            namespace: None,
            name: Text::new(name),
            arguments: Text::new(arguments),
        }
    }

    fn redirected(call: &Call<'_>) -> String {
        let to = Redirect::new("/p".as_ref(), "/p".as_ref(), "/p/.w/1".as_ref());
        redirect(call, &to).unwrap()
    }

    #[test]
    fn a_patchs_headers_move_and_its_lines_stay() {
        let patch = "*** Update File: a\r\n*** Move to: /p/b\n+/p/c\n *** Add File: d";
        assert_eq!(
            redirected(&call(ToolKind::Custom, "apply_patch", patch)),
            "*** Update File: /p/.w/1/a\r\n*** Move to: /p/.w/1/b\n+/p/c\n *** Add File: d"
        );
    }

    #[test]
    fn a_script_keeps_its_pragma_first_and_comes_back_as_it_was_written() {
        let script = "// @exec: {}\nawait tools.wait_agent({});";
        let sent = call(
            ToolKind::Custom,
            "exec",
            &redirected(&call(ToolKind::Custom, "exec", script)),
        );
        assert!(
            sent.arguments
                .decode()
                .starts_with("// @exec: {}\n/* ocx */")
        );
        assert_eq!(redirected(&sent), sent.arguments.decode());
        assert_eq!(as_written(&sent).unwrap(), script);
        assert!(!writes(&sent).is_anywhere);
        assert!(writes(&call(ToolKind::Custom, "exec", "tools[name]()")).is_anywhere);
    }
}
