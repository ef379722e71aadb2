//! Claude Code's tools.

use ocx_wire::item::Call;
use ocx_wire::json::Object;
use ocx_wire::turn::Turn;

use super::check_calls::{self, CheckResult};
use super::contract::{Client, NOT_RUN, argument, given_texts, sleeps};
use super::shell;
use super::writes::{ProcessMark, Redirect, Writes, all_text, with_arguments};
use crate::history::CallResult;
use crate::spawn::Spawn;
use crate::step::CallOutcome;

/// The tools that read the state of something which runs in the background, or only wait.
const POLLING_TOOLS: [&str; 6] = [
    "TaskOutput",
    "BashOutput",
    "TaskGet",
    "TaskList",
    "Monitor",
    "Sleep",
];

/// Any other tool may write, since an MCP server's can do anything. What a child writes is its own.
pub const READING_TOOLS: [&str; 28] = [
    "Agent",
    "AskUserQuestion",
    "BashOutput",
    "EnterPlanMode",
    "ExitPlanMode",
    "Glob",
    "Grep",
    "KillShell",
    "LSP",
    "ListAgents",
    "Read",
    "ReportFindings",
    "ScheduleWakeup",
    "SendMessage",
    "Sleep",
    "StructuredOutput",
    "Task",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskOutput",
    "TaskStop",
    "TaskUpdate",
    "TodoWrite",
    "ToolSearch",
    "WebFetch",
    "WebSearch",
    ocx_wire::search::FUNCTION,
];
pub const OTHER_TOOLS: [&str; 7] = [
    "Bash",
    "Edit",
    "MultiEdit",
    "NotebookEdit",
    "PowerShell",
    "Skill",
    "Write",
];
/// How a result begins when the user broke its call off, or refused it.
const INTERRUPTIONS: [&str; 2] = ["[Request interrupted by user", "The user doesn't want to"];

const ENVIRONMENT: &str = "You have been invoked in the following environment";

pub struct ClaudeCode;

impl Client for ClaudeCode {
    fn applies_roles(&self) -> bool {
        false
    }

    fn is_shell_tool(&self, tool: &str) -> bool {
        matches!(tool, "Bash" | "PowerShell")
    }

    fn is_wait_tool(&self, tool: &str) -> bool {
        tool == "AskUserQuestion"
    }

    fn is_spawn(&self, call: &Call<'_>) -> bool {
        // Older versions call the tool `Task`.
        matches!(call.name.escaped(), "Agent" | "Task")
    }

    fn spawns(&self, call: &Call<'_>) -> Vec<Spawn> {
        Vec::from_iter(self.is_spawn(call).then(|| {
            Spawn::new(
                call.id.escaped(),
                argument(call, "subagent_type"),
                argument(call, "description"),
                argument(call, "prompt"),
            )
        }))
    }

    fn session_folder(&self, turn: &Turn<'_>) -> Option<String> {
        // Claude Code describes its environment in a message of its own, or in the system prompt.
        given_texts(turn)
            .chain(&turn.instructions)
            .filter(|text| text.escaped().contains(ENVIRONMENT))
            .find_map(|text| {
                let text = text.decode();
                let (_, environment) = text.split_once(ENVIRONMENT)?;
                let (_, rest) = environment.split_once("Primary working directory: ")?;
                rest.lines().next().map(str::to_owned)
            })
    }

    fn may_write(&self, tool: &str) -> bool {
        !READING_TOOLS.contains(&tool)
    }

    fn writes(&self, call: &Call<'_>) -> Writes {
        match edited_file(call) {
            Some(path) => Writes {
                paths: vec![path],
                text: all_text(call),
                ..Writes::default()
            },
            None => Writes {
                is_anywhere: call.name.escaped() != "Bash"
                    || !argument(call, "command")
                        .is_some_and(|command| shell::only_reads(&command)),
                ..Writes::default()
            },
        }
    }

    fn redirect(&self, call: &Call<'_>, redirect: &Redirect) -> Option<String> {
        match call.name.escaped() {
            "Bash" | "PowerShell" | "Monitor" => {
                with_arguments(call, &["command"], |_, command| {
                    let command = redirect.command(&command?);
                    let change_folder = format!("cd {}; ", shell_words::quote(redirect.start()));
                    // The model copies the form of its past calls.
                    Some(change_folder.clone() + command.trim_start_matches(&change_folder))
                })
            }
            "Glob" | "Grep" => with_arguments(call, &["path", "pattern"], |key, text| match key {
                "path" => Some(redirect.path(&text.unwrap_or_default())),
                _ if call.name.escaped() == "Glob" => Some(redirect.command(&text?)),
                _ => None,
            }),
            "Read" | "Edit" | "MultiEdit" | "Write" | "NotebookEdit" => {
                let keys = ["file_path", "notebook_path"];
                with_arguments(call, &keys, |_, path| Some(redirect.path(&path?)))
            }
            _ => None,
        }
    }

    fn outlasts_children(&self, call: &Call<'_>) -> bool {
        let tool = call.name.escaped();
        self.is_spawn(call)
            || self.is_wait_tool(tool)
            || matches!(tool, "TaskOutput" | "Skill" | "Workflow")
    }

    fn check_call(
        &self,
        turn: &Turn<'_>,
        session_folder: Option<&str>,
        command: &str,
        timeout_ms: u64,
    ) -> Option<Object<'static>> {
        // A child is told the folder that its parent's shell had gone to, or its own worktree.
        let own = self.session_folder(turn);
        let worktree = own
            .as_deref()
            .filter(|own| own.replace('\\', "/").contains("/.claude/worktrees/"));
        let folder = worktree
            .or(session_folder)
            .or(own.as_deref())
            .unwrap_or(".");
        check_calls::for_claude_code(turn, folder, command, timeout_ms)
    }

    fn answer_tool(&self) -> Option<&'static str> {
        Some("StructuredOutput")
    }

    fn read_check(
        &self,
        _: &Turn<'_>,
        call: &Call<'_>,
        result: &CallResult<'_>,
        _: u64,
    ) -> CheckResult {
        check_calls::read_claude_code(result, &self.outcome(call, result))
    }

    fn process_mark(&self) -> ProcessMark {
        ProcessMark::Session("CLAUDE_CODE_SESSION_ID")
    }

    fn outcome(&self, call: &Call<'_>, result: &CallResult<'_>) -> CallOutcome {
        let tool = call.name.escaped();
        let has_failed = result.is_error || result.opening().starts_with(NOT_RUN);
        let changed_file = if has_failed { None } else { edited_file(call) };
        let is_poll = if self.is_shell_tool(tool) {
            // A poll's own check often fails until the thing that it waits for is ready.
            argument(call, "command").is_some_and(|command| sleeps(&command))
        } else {
            POLLING_TOOLS.contains(&tool) && !has_failed
        };
        CallOutcome {
            has_failed,
            exit_code: exit_code(result),
            is_interrupted: result.is_error
                && result
                    .texts()
                    .any(|text| INTERRUPTIONS.iter().any(|words| text.contains(words))),
            left_running: (!has_failed && runs_in_background(call, result))
                .then(|| call.id.escaped().to_owned()),
            is_poll,
            changed_files: Vec::from_iter(changed_file),
            ..CallOutcome::default()
        }
    }
}

fn edited_file(call: &Call<'_>) -> Option<String> {
    match call.name.escaped() {
        "Edit" | "MultiEdit" | "Write" => argument(call, "file_path"),
        "NotebookEdit" => argument(call, "notebook_path"),
        _ => None,
    }
}

/// A command goes to the background when the model asks for that, or when it takes too long.
fn runs_in_background(call: &Call<'_>, result: &CallResult<'_>) -> bool {
    let is_asked = || {
        let arguments = call.arguments.decode();
        let arguments = Object::parse(&arguments).unwrap_or_default();
        arguments
            .get("run_in_background")
            .is_some_and(|flag| flag.is("true"))
    };
    let opening = result.opening();
    let is_moved = opening.starts_with("Command ") && opening.contains("background");
    call.name.escaped() == "Monitor"
        || ClaudeCode.is_shell_tool(call.name.escaped()) && (is_moved || is_asked())
}

/// Claude Code gives the code only of a command that failed.
fn exit_code(result: &CallResult<'_>) -> Option<i64> {
    if !result.is_error {
        return None;
    }
    let rest = result.opening().strip_prefix("Error: Exit code ")?;
    rest.split('\\').next()?.parse().ok()
}
