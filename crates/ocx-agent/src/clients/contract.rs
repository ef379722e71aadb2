//! What the rules need to know of a client's tools.

use std::hash::{DefaultHasher, Hash};

use ocx_wire::collaboration::holds_ciphertext;
use ocx_wire::item::{Call, Item, Part, Role};
use ocx_wire::json::{Object, Text};
use ocx_wire::turn::Turn;

use super::check_calls::CheckResult;
use super::writes::{ProcessMark, Redirect, Writes};
use crate::history::CallResult;
use crate::spawn::Spawn;
use crate::step::{CallOutcome, CallSummary};

/// How a result begins when ocx kept the call from running.
pub const NOT_RUN: &str = "Not run";

/// More than is stored, so that a key at the cut is still recognised and masked.
const MAX_SUMMARY_BYTES: usize = 1000;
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

/// A program that runs agents: what its shell calls, edits, spawns and waits look like.
pub trait Client: Sync {
    fn is_shell_tool(&self, tool: &str) -> bool;

    /// Whether an agent that calls this tool does nothing but wait for others, or for the user.
    fn is_wait_tool(&self, tool: &str) -> bool;

    /// Whether the call is one of the tool that spawns a child.
    fn is_spawn(&self, call: &Call<'_>) -> bool;

    /// The spawns that a call makes, itself or from a script.
    fn spawns(&self, call: &Call<'_>) -> Vec<Spawn>;

    fn outcome(&self, call: &Call<'_>, result: &CallResult<'_>) -> CallOutcome;

    /// Whether a call of this tool can change a file. `tool` is named as in a [`CallSummary`].
    fn may_write(&self, tool: &str) -> bool;

    /// What a call of a tool that may write can reach.
    fn writes(&self, call: &Call<'_>) -> Writes;

    /// The arguments with which a call works in the agent's own folder. `None` to leave them.
    fn redirect(&self, call: &Call<'_>, redirect: &Redirect) -> Option<String>;

    /// The input that the model wrote, where [`Self::redirect`] has added code to it.
    fn as_written(&self, _call: &Call<'_>) -> Option<String> {
        None
    }

    /// Whether the results of a reply with this call come back only when other agents have worked.
    fn outlasts_children(&self, call: &Call<'_>) -> bool;

    fn process_mark(&self) -> ProcessMark;

    /// A call that runs `command` in the agent's folder, without its `call_id`. `None` if the agent has no shell.
    /// `session_folder` is where the main agent works.
    fn check_call(
        &self,
        turn: &Turn<'_>,
        session_folder: Option<&str>,
        command: &str,
        timeout_ms: u64,
    ) -> Option<Object<'static>>;

    /// `left_ms` is how much longer the check may take.
    fn read_check(
        &self,
        turn: &Turn<'_>,
        call: &Call<'_>,
        result: &CallResult<'_>,
        left_ms: u64,
    ) -> CheckResult;

    /// Feeds in a result, less what differs on every run of the same call.
    fn hash_result(&self, result: &CallResult<'_>, hasher: &mut DefaultHasher) {
        result.parts.hash(hasher);
    }

    /// The tool whose call is the agent's answer, where its client has one.
    fn answer_tool(&self) -> Option<&'static str> {
        None
    }

    /// Whether the client itself runs a child on the model and at the effort that its role names.
    fn applies_roles(&self) -> bool;

    /// The child's thread and nickname, where the result of a spawn gives them.
    fn spawned_child(&self, _result: &[Part<'_>]) -> Option<(String, Option<String>)> {
        None
    }

    /// The tools that a call uses from a script.
    fn scripted_tools(&self, _call: &Call<'_>) -> Vec<String> {
        Vec::new()
    }

    /// Whether the model reaches its tools by writing scripts, in which ocx cannot see every use.
    fn runs_scripts(&self, _turn: &Turn<'_>) -> bool {
        false
    }

    /// The folder that the agent's relative paths start from.
    fn working_folder(&self, _turn: &Turn<'_>) -> Option<String> {
        None
    }

    /// The folder that a main agent was started in, which tells its project from others.
    fn session_folder(&self, turn: &Turn<'_>) -> Option<String> {
        self.working_folder(turn)
    }

    /// Whether the call waited for the agent's children, and none of them answered.
    fn is_idle_wait(&self, _call: &Call<'_>, _result: &CallResult<'_>) -> bool {
        false
    }

    /// A call like the idle wait `last` that waits for `ms`. `None` if `last` waited longer.
    fn longer_wait(&self, _last: &Call<'_>, _ms: u64) -> Option<Object<'static>> {
        None
    }

    /// The part of a call's arguments that a person wants to see.
    fn describe(&self, call: &Call<'_>) -> String {
        telling_argument(call)
    }

    fn summarise(&self, call: &Call<'_>) -> CallSummary {
        let mut arguments = self.as_written(call).unwrap_or_else(|| self.describe(call));
        arguments.truncate(arguments.floor_char_boundary(MAX_SUMMARY_BYTES));
        let name = call.name.decode();
        let tool = match call.namespace.as_ref().map(|space| space.decode()) {
            Some(server) if server.starts_with("mcp__") => {
                ocx_policy::config::flat_name(Some(&server), &name)
            }
            _ => name.into_owned(),
        };
        CallSummary {
            call_id: call.id.escaped().chars().take(128).collect(),
            is_wait: self.is_wait_tool(&tool),
            tool: tool.chars().take(128).collect(),
            arguments,
        }
    }
}

pub(super) fn telling_argument(call: &Call<'_>) -> String {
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

/// A call's argument that is a string.
pub(super) fn argument(call: &Call<'_>, key: &str) -> Option<String> {
    Object::parse(&call.arguments.decode())?.string(key)
}

/// Whether a shell command runs `sleep` for some time. One that only mentions it does not.
pub(super) fn sleeps(command: &str) -> bool {
    command.split([';', '&', '|', '(', '{', '\n']).any(|part| {
        let mut words = part
            .split_whitespace()
            .skip_while(|word| matches!(*word, "do" | "then" | "else" | "while" | "until"));
        let is_sleep = |name: &str| {
            ["sleep", "Start-Sleep"]
                .iter()
                .any(|own| name.eq_ignore_ascii_case(own))
        };
        words.next().is_some_and(is_sleep)
            && words.any(|word| word.contains(|c| matches!(c, '1'..='9' | '$')))
    })
}

/// The texts that a client or its user put into a history, newest first. A model's own words must
/// not pass for its environment.
pub(super) fn given_texts<'t>(turn: &'t Turn<'t>) -> impl Iterator<Item = &'t Text<'t>> {
    let said = turn.items().rev().flat_map(|item| match item {
        Item::Message { role, parts } if *role != Role::Assistant => parts.as_slice(),
        _ => &[],
    });
    said.filter_map(Part::text)
}
