//! Reads what an agent has done since its last request.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Component, Path, PathBuf};

use crate::context::Context;
use crate::event::AgentEvent;
use crate::history::CallResult;
use crate::history::{Reply, latest_replies};
use crate::step::FinishedCall;
use crate::verdict::{Effects, WarningKind};

const MAX_NEW_REPLIES: usize = 32;

/// Adds the calls that have finished to `effects`. Returns the fingerprints of the new replies,
/// oldest first.
pub fn read(context: &Context<'_>, thread: &str, effects: &mut Effects) -> Vec<Option<u64>> {
    let replies: Vec<_> = new_replies(context)
        .iter()
        .rev()
        .map(|reply| read_reply(context, reply, effects))
        .collect();
    effects.events.push(AgentEvent::HistoryRead {
        length: context.turn.input.len(),
        replies: replies.clone(),
    });
    // The poll that sees a command end brings news.
    let is_idle = |call: &FinishedCall| {
        call.outcome.is_poll
            && call.outcome.saw_ending.is_none()
            && call.outcome.started_process.is_none()
    };
    if !effects.finished_calls.is_empty() && effects.finished_calls.iter().all(is_idle) {
        effects.repeat = Some(crate::Repeat::Poll);
    }
    let refused: Vec<_> = effects
        .finished_calls
        .iter()
        .filter_map(|call| Some((call.summary.call_id.clone(), refusal(context, call)?)))
        .collect();
    for (call_id, message) in refused {
        effects.warn(thread, WarningKind::SpawnRefused, &call_id, message);
    }
    replies
}

/// Newest first.
fn new_replies<'t>(context: &Context<'t>) -> Vec<Reply<'t>> {
    let read_to = context.agent.history_length();
    let replies = latest_replies(context.turn);
    if read_to == 0 || read_to > context.turn.input.len() {
        // What comes before a forked child's task is its parent's work.
        let is_inherited =
            |reply: &Reply<'_>| context.identity.is_child() && reply.is_followed_by_message;
        return replies
            .take(1)
            .filter(|reply| !is_inherited(reply))
            .collect();
    }
    replies
        .take_while(|reply| reply.end > read_to)
        .take(MAX_NEW_REPLIES)
        .collect()
}

/// Returns the reply's fingerprint, unless it made no call or only let time pass.
fn read_reply(context: &Context<'_>, reply: &Reply<'_>, effects: &mut Effects) -> Option<u64> {
    let client = context.client();
    let mut hasher = DefaultHasher::new();
    let mut can_repeat = !reply.calls.is_empty();
    for (call, result) in &reply.calls {
        let Some(result) = result else { continue };
        (&call.name, &call.arguments).hash(&mut hasher);
        client.hash_result(result, &mut hasher);
        let mut outcome = client.outcome(call, result);
        // A result that comes with a new prompt may be old, as when a thread is resumed.
        // The request for a summary is no such prompt.
        let prompts = super::prompts::count_after(context.turn, reply.end);
        outcome.is_interrupted |= prompts > usize::from(context.identity.compaction);
        outcome.error = outcome.has_failed.then(|| error_line(result)).flatten();
        let summary = client.summarise(call);
        let is_check = super::check::is_own_call(&summary.call_id);
        can_repeat &= !outcome.is_poll && !is_check;
        if client.may_write(&summary.tool) && !is_check {
            let writes = client.writes(call);
            outcome.is_edit = !writes.paths.is_empty();
            outcome.can_write = outcome.is_edit || writes.is_anywhere;
            outcome.may_detach =
                writes.is_anywhere && crate::clients::detaches(&call.arguments.decode());
        }
        if !outcome.changed_files.is_empty() {
            let folder = client.working_folder(context.turn).unwrap_or_default();
            for path in &mut outcome.changed_files {
                *path = normalised(path, Path::new(&folder));
            }
        }
        if outcome.has_failed && client.is_spawn(call) {
            let call_id = call.id.escaped().to_owned();
            effects.events.push(AgentEvent::SpawnRefused { call_id });
        }
        effects
            .finished_calls
            .push(FinishedCall { summary, outcome });
    }
    can_repeat.then(|| hasher.finish())
}

/// The first line that names an error, or else the last line.
fn error_line(result: &CallResult<'_>) -> Option<String> {
    const SIGNS: [&str; 7] = [
        "error",
        "fail",
        "not found",
        "no such",
        "denied",
        "panic",
        "cannot",
    ];
    const HEADERS: [&str; 8] = [
        "Chunk ID",
        "Wall time",
        "Process exited",
        "Original token",
        "Output:",
        "Exit code",
        "Error: Exit code",
        "Script failed",
    ];
    const MAX_BYTES: usize = 1000;
    let texts: Vec<_> = result
        .parts
        .iter()
        .filter_map(|part| Some(part.text()?.decode()))
        .collect();
    let lines = texts.iter().flat_map(|text| text.lines()).map(str::trim);
    let mut lines = lines
        .filter(|line| !line.is_empty() && !HEADERS.iter().any(|own| line.starts_with(own)))
        .map(|line| &line[..line.floor_char_boundary(MAX_BYTES)]);
    let names_error = |line: &&str| {
        let line = line.to_lowercase();
        SIGNS.iter().any(|sign| line.contains(sign))
    };
    lines
        .clone()
        .take(2000)
        .find(names_error)
        .or(lines.next_back())
        .map(str::to_owned)
}

/// One spelling for a file: relative to the working folder where it lies inside.
pub(super) fn normalised(path: &str, folder: &Path) -> String {
    let mut whole = PathBuf::new();
    for component in folder.join(path).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if whole.file_name().is_some() => drop(whole.pop()),
            other => whole.push(other),
        }
    }
    let relative = whole.strip_prefix(folder).unwrap_or(&whole);
    relative.to_string_lossy().into_owned()
}

fn refusal(context: &Context<'_>, call: &FinishedCall) -> Option<String> {
    let reason = call.outcome.spawn_refusal.as_ref()?;
    let task = &call.summary.arguments;
    Some(if task.is_empty() || !context.config.records_text() {
        format!("Codex refused a spawn: {reason}")
    } else {
        format!("Codex refused a spawn ({task:.60}): {reason}")
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::Scene;

    #[test]
    fn a_claude_code_call_has_failed_only_when_its_result_is_flagged() {
        let mut scene = Scene::claude_code();
        let mut outcome = |text: &str, is_error| {
            scene.use_tool("Bash", json!({"command": "ls"}), text, is_error);
            let outcome = scene.decide().1.finished_calls.remove(0).outcome;
            (outcome.has_failed, outcome.exit_code)
        };
        assert_eq!(outcome("errors.go\nmain.go", false), (false, None));
        assert_eq!(outcome("Error: Exit code 3", false), (false, None));
        assert_eq!(outcome("Exit code 2\nno such file", true), (true, Some(2)));
    }

    #[test]
    fn a_codex_result_has_failed_only_when_it_opens_with_a_whole_word_for_that() {
        let mut scene = Scene::codex();
        for (text, has_failed) in [
            ("errors.go", false),
            ("failed_jobs.csv", false),
            ("error: no such table", true),
            ("unsupported call: x", true),
        ] {
            scene.run_tool("list", json!({}), json!(text));
            let calls = scene.decide().1.finished_calls;
            assert_eq!(calls[0].outcome.has_failed, has_failed, "{text}");
        }
    }
}
