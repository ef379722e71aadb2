//! Warns when two agents that are at work together change the same file.

use std::path::Path;

use ocx_policy::config::Config;

use super::progress::normalised;
use crate::agent::Agent;
use crate::context::Peers;
use crate::event::SessionEvent;
use crate::session::Session;
use crate::verdict::{Effects, WarningKind, stable_hash};

/// An agent that has changed files, which its calls or the snapshots have named.
pub struct Writer<'a> {
    pub thread: &'a str,
    pub agent: &'a Agent,
    pub session: &'a Session,
    pub peers: &'a dyn Peers,
    pub config: &'a Config,
}

/// An absolute path as calls name it. `folder` is [`crate::clients::Client::working_folder`].
pub fn as_named(path: &Path, folder: &str) -> String {
    normalised(&path.to_string_lossy(), Path::new(folder))
}

/// Record this before [`check`], so that of two agents that write at once, one sees the other.
pub fn change(thread: &str, path: &str, at_ms: i64) -> SessionEvent {
    SessionEvent::FileChanged {
        file: stable_hash(path),
        thread: thread.to_owned(),
        at_ms,
    }
}

/// Both agents get a warning, and the one that wrote second is told.
pub fn check(context: &Writer<'_>, changed: &[String]) -> Effects {
    let thread = context.thread;
    let mut effects = Effects::default();
    for path in changed {
        for (writer, wrote_ms) in context.session.writers(stable_hash(path)) {
            if writer == thread {
                continue;
            }
            let other = context.peers.agent(writer);
            if worked_together((thread, context.agent), (writer, &other), *wrote_ms) {
                report(context, (writer, &other), path, &mut effects);
            }
        }
    }
    effects
}

/// A parent that writes before it delegates, or after its child has answered, only takes its turn.
fn worked_together(
    (thread, agent): (&str, &Agent),
    (other_thread, other): (&str, &Agent),
    wrote_ms: i64,
) -> bool {
    let is_parent =
        |child: &Agent, id: &str| child.ancestors().first().is_some_and(|own| own == id);
    let began_ms = agent.task().map(|task| task.began_ms);
    if is_parent(agent, other_thread) {
        return Some(wrote_ms) > began_ms;
    }
    let ended_ms = other.task().and_then(|task| task.ended).map(|(ms, _)| ms);
    other.is_at_work() || !is_parent(other, thread) && ended_ms > began_ms
}

fn report(
    context: &Writer<'_>,
    (other_thread, other): (&str, &Agent),
    path: &str,
    effects: &mut Effects,
) {
    let thread = context.thread;
    let shown = if context.config.records_text() {
        path
    } else {
        "the same file"
    };
    let own_name = context.agent.name().unwrap_or(thread);
    let other_name = other.name().unwrap_or(other_thread);
    for (warned, about, name) in [
        (thread, other_thread, other_name),
        (other_thread, thread, own_name),
    ] {
        let message = format!("{name} also changed {shown} while both were at work.");
        effects.warn(
            warned,
            WarningKind::Conflict,
            &format!("{about} {path}"),
            message,
        );
    }
    effects.tell(
        &format!("{other_thread} {path}"),
        &format!(
            "Another agent ({other_name}) has also changed {path} while you were both at work. \
             Read it again before you rely on it, keep that agent's changes, and mention the \
             conflict in your report."
        ),
    );
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::event::{AgentEvent, TaskEnd};
    use crate::state::State;
    use crate::testing::Scene;

    /// The threads that are warned when a sibling wrote first, and ended at `sibling_ended_ms`.
    fn warned(sibling_ended_ms: Option<i64>) -> Vec<String> {
        let mut first = Scene::claude_code();
        first.decide();
        if let Some(at_ms) = sibling_ended_ms {
            let end = TaskEnd::Answered;
            first.agent.apply(&AgentEvent::TaskEnded { at_ms, end });
        }
        let mut second = Scene::claude_code();
        second.now_ms = 100;
        second.peer = first.agent;
        second.use_tool(
            "Write",
            json!({"file_path": "/p/./a.rs"}),
            "Written.",
            false,
        );
        let changed = second
            .decide()
            .1
            .finished_calls
            .remove(0)
            .outcome
            .changed_files;
        second.session.apply(&change("sibling", &changed[0], 0));
        second.session.apply(&change("child", &changed[0], 100));
        let effects = second.with_context(|context| {
            let writer = Writer {
                thread: "child",
                agent: context.agent,
                session: context.session,
                peers: context.peers,
                config: context.config,
            };
            check(&writer, &changed)
        });
        let warnings = effects.warnings.into_iter();
        warnings.map(|warning| warning.thread).collect()
    }

    #[test]
    fn a_snapshots_path_is_named_from_the_working_folder() {
        assert_eq!(as_named(Path::new("/p/./a.rs"), "/p"), "a.rs");
    }

    #[test]
    fn only_a_sibling_whose_task_overlapped_is_in_conflict() {
        assert_eq!(warned(None), ["child", "sibling"]);
        assert_eq!(warned(Some(150)), ["child", "sibling"]);
        assert!(warned(Some(50)).is_empty());
    }
}
