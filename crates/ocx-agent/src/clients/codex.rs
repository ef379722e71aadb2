//! Codex's tools.

use std::hash::{DefaultHasher, Hash};

use ocx_wire::item::{Call, Part, ToolKind};
use ocx_wire::json::Object;
use ocx_wire::turn::Turn;
use ocx_wire::{mint, object};

use super::check_calls::{self, CheckResult};
use super::contract::{Client, NOT_RUN, argument, given_texts, sleeps, telling_argument};
use super::writes::{ProcessMark, Redirect, Writes};
use super::{codex_patch, codex_script, codex_writes};
use crate::history::CallResult;
use crate::spawn::Spawn;
use crate::step::CallOutcome;

const HEADER_BYTES: usize = 300;
/// The lines of a result's header that differ on every run.
const VOLATILE_LINES: [&str; 3] = ["Chunk ID", "Wall time", "Original token count"];
/// The tools that read the state of something which runs in the background, or only wait.
const POLLING_TOOLS: [&str; 4] = ["write_stdin", "wait", "sleep", "list_agents"];
/// The words with which Codex's tools begin when they did nothing. A result has no error flag.
const FAILURE_OPENINGS: [&str; 12] = [
    NOT_RUN,
    "aborted",
    "apply_patch",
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

pub struct Codex;

impl Client for Codex {
    fn applies_roles(&self) -> bool {
        true
    }

    fn is_shell_tool(&self, tool: &str) -> bool {
        matches!(
            tool,
            "exec_command" | "write_stdin" | "shell" | "shell_command" | "exec"
        )
    }

    fn is_wait_tool(&self, tool: &str) -> bool {
        matches!(tool, "wait_agent" | "request_user_input")
    }

    fn is_spawn(&self, call: &Call<'_>) -> bool {
        call.name.escaped() == "spawn_agent"
    }

    fn spawns(&self, call: &Call<'_>) -> Vec<Spawn> {
        if !self.is_spawn(call) {
            return codex_script::spawns(call);
        }
        let decoded = call.arguments.decode();
        let spawn = Object::parse(&decoded).map(|arguments| {
            let items = arguments.objects("items");
            let listed = || {
                items
                    .iter()
                    .filter_map(|item| item.string("text"))
                    .collect()
            };
            Spawn::new(
                call.id.escaped(),
                arguments.string("agent_type"),
                arguments.string("task_name"),
                Some(arguments.string("message").unwrap_or_else(listed)),
            )
        });
        Vec::from_iter(spawn)
    }

    fn outcome(&self, call: &Call<'_>, result: &CallResult<'_>) -> CallOutcome {
        let tool = call.name.escaped();
        let opening = result.opening();
        let figure = |label| header_figure(opening, label);
        let exit_code = figure("Process exited with code ")
            .or_else(|| figure("Exit code: "))
            .map(|code| code as i64);
        let running = figure("Process running with session ID ").map(|id| id as i64);
        let duration_ms = figure("Wall time: ").map(|seconds| (seconds * 1000.0) as i64);
        let spawn_refusal = spawn_refusal(call, opening);
        let has_failed = match exit_code {
            Some(code) => code != 0,
            None => result.is_error || spawn_refusal.is_some() || opens_with_failure(opening),
        };
        // In a script or a list of arguments, the time that the call took has to show that it slept.
        let has_slept = || {
            let seconds = figure("Wall time: ").or_else(|| figure("Wall time "));
            seconds.is_some_and(|seconds| seconds >= 0.5)
                && ["sleep ", "setTimeout"]
                    .iter()
                    .any(|pause| call.arguments.escaped().contains(pause))
        };
        let polls = |tool: &str| match tool {
            "wait_agent" => has_timed_out(result),
            _ => POLLING_TOOLS.contains(&tool) && !has_failed,
        };
        let script_polls = || {
            let tools = self.scripted_tools(call);
            tools
                .iter()
                .any(|tool| polls(tool.rsplit("__").next().unwrap_or(tool)))
        };
        let is_poll = polls(tool)
            || running.is_some()
            || opening.starts_with("Script running")
            || self.is_shell_tool(tool)
                && call.kind == ToolKind::Function
                && sleeps(&telling_argument(call))
            || has_slept()
            || script_polls();
        let is_read = tool == "write_stdin";
        let started_process = if is_read { None } else { running };
        let polled_process = if is_read { process_read(call) } else { None };
        let ended_process = if running.is_none() {
            polled_process
        } else {
            None
        };
        CallOutcome {
            has_failed,
            exit_code,
            duration_ms,
            started_process,
            polled_process,
            is_interrupted: exit_code.is_none() && was_interrupted(opening),
            left_running: started_process
                .map(|id| id.to_string())
                .or_else(|| codex_writes::left_running(call, result)),
            saw_ending: ended_process
                .map(|id| id.to_string())
                .or_else(|| codex_writes::ended_script(call, opening)),
            is_poll,
            changed_files: if has_failed {
                Vec::new()
            } else {
                codex_patch::changed_files(call, opening)
            },
            interrupted_agent: match tool {
                "interrupt_agent" | "close_agent" if opening.starts_with('{') => {
                    argument(call, "target")
                }
                _ => None,
            },
            spawn_refusal,
            ..CallOutcome::default()
        }
    }

    fn may_write(&self, tool: &str) -> bool {
        codex_writes::may_write(tool)
    }

    fn writes(&self, call: &Call<'_>) -> Writes {
        codex_writes::writes(call)
    }

    fn redirect(&self, call: &Call<'_>, redirect: &Redirect) -> Option<String> {
        codex_writes::redirect(call, redirect)
    }

    fn as_written(&self, call: &Call<'_>) -> Option<String> {
        codex_writes::as_written(call)
    }

    fn outlasts_children(&self, call: &Call<'_>) -> bool {
        let scripted = self.scripted_tools(call);
        let mut tools = scripted
            .iter()
            .map(String::as_str)
            .chain([call.name.escaped()]);
        tools.any(|tool| self.is_wait_tool(tool.rsplit("__").next().unwrap_or(tool)))
    }

    fn check_call(
        &self,
        turn: &Turn<'_>,
        _: Option<&str>,
        command: &str,
        timeout_ms: u64,
    ) -> Option<Object<'static>> {
        check_calls::for_codex(turn, command, timeout_ms)
    }

    fn read_check(
        &self,
        turn: &Turn<'_>,
        call: &Call<'_>,
        result: &CallResult<'_>,
        left_ms: u64,
    ) -> CheckResult {
        check_calls::read_codex(turn, (call, result), &self.outcome(call, result), left_ms)
    }

    fn process_mark(&self) -> ProcessMark {
        ProcessMark::Thread("CODEX_THREAD_ID")
    }

    fn hash_result(&self, result: &CallResult<'_>, hasher: &mut DefaultHasher) {
        for part in &result.parts {
            let Some(text) = part.text() else {
                part.hash(hasher);
                continue;
            };
            let (header, output) = split_header(text.escaped());
            header
                .split("\\n")
                .filter(|line| !VOLATILE_LINES.iter().any(|label| line.starts_with(label)))
                .for_each(|line| line.hash(hasher));
            codex_script::without_volatile_fields(output).hash(hasher);
        }
    }

    fn spawned_child(&self, result: &[Part<'_>]) -> Option<(String, Option<String>)> {
        let text = result.first()?.text()?.decode();
        let fields = Object::parse(&text)?;
        Some((fields.string("agent_id")?, fields.string("nickname")))
    }

    fn scripted_tools(&self, call: &Call<'_>) -> Vec<String> {
        codex_script::tools(call)
    }

    fn runs_scripts(&self, turn: &Turn<'_>) -> bool {
        turn.tools
            .iter()
            .any(|tool| tool.name == "exec" && tool.kind == ToolKind::Custom)
    }

    fn working_folder(&self, turn: &Turn<'_>) -> Option<String> {
        given_texts(turn)
            .filter(|text| text.escaped().starts_with("<environment_context>"))
            .find_map(|text| {
                let text = text.decode();
                let (_, rest) = text.split_once("<cwd>")?;
                let escaped = rest.split_once("</cwd>")?.0;
                let entities = [
                    ("&lt;", "<"),
                    ("&gt;", ">"),
                    ("&quot;", "\""),
                    ("&apos;", "'"),
                    ("&amp;", "&"),
                ];
                Some(
                    entities
                        .iter()
                        .fold(escaped.to_owned(), |path, (entity, plain)| {
                            path.replace(entity, plain)
                        }),
                )
            })
    }

    fn is_idle_wait(&self, call: &Call<'_>, result: &CallResult<'_>) -> bool {
        call.name.escaped() == "wait_agent" && has_timed_out(result)
    }

    fn longer_wait(&self, last: &Call<'_>, ms: u64) -> Option<Object<'static>> {
        let decoded = last.arguments.decode();
        let mut arguments = Object::parse(&decoded)?;
        let asked = arguments
            .get("timeout_ms")
            .and_then(|asked| asked.encoded().parse::<u64>().ok());
        if asked > Some(ms) {
            return None;
        }
        arguments.set("timeout_ms", ms);
        let mut call = object! {"type": "function_call", "id": mint("fc"), "name": "wait_agent"};
        call.set_some(
            "namespace",
            last.namespace.clone().map(|space| space.into_owned()),
        );
        call.set("arguments", arguments.encoded());
        Some(call)
    }

    fn describe(&self, call: &Call<'_>) -> String {
        let files = match call.name.escaped() {
            "apply_patch" => codex_patch::named_files(call),
            _ => Vec::new(),
        };
        if files.is_empty() {
            telling_argument(call)
        } else {
            files.join(", ")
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

/// The number after `label` in a line of the result's header.
fn header_figure(result: &str, label: &str) -> Option<f64> {
    let (header, _) = split_header(result);
    header
        .split("\\n")
        .find_map(|line| line.strip_prefix(label)?.split(' ').next()?.parse().ok())
}

/// Only whole words count, so that a listing which begins with `errors.go` or `error.log` does not.
fn opens_with_failure(result: &str) -> bool {
    FAILURE_OPENINGS.iter().any(|opening| {
        result
            .strip_prefix(opening)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', ':', ',', '\\']))
    })
}

fn was_interrupted(result: &str) -> bool {
    let header = &result[..result.floor_char_boundary(HEADER_BYTES)];
    result.starts_with("aborted")
        || ["aborted by user", "rejected by user"]
            .iter()
            .any(|words| header.contains(words))
}

fn has_timed_out(result: &CallResult<'_>) -> bool {
    result
        .texts()
        .any(|text| text.contains(r#"\"timed_out\":true"#))
}

fn process_read(call: &Call<'_>) -> Option<i64> {
    let arguments = call.arguments.decode();
    Object::parse(&arguments)?
        .get("session_id")?
        .encoded()
        .parse()
        .ok()
}

/// A spawn that worked answers in JSON, and one that did not in words.
fn spawn_refusal(call: &Call<'_>, result: &str) -> Option<String> {
    let is_refused = Codex.is_spawn(call)
        && !["{", NOT_RUN, "aborted"]
            .iter()
            .any(|opening| result.starts_with(opening));
    is_refused.then(|| serde_json::from_str(&format!("\"{result}\"")).unwrap_or_default())
}
