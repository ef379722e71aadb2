//! `ocx agent diff`, `undo`, `redo`, `merge` and `discard`.

use std::io::{IsTerminal, Write};

use anyhow::Result;
use axum::http::Method;
use ocx_engine::base::text::one_line;
use ocx_engine::control::Control;
use ocx_engine::control::agents::{DiffView, EditRequest, EditedFiles};
use ocx_engine::control::change::Saved;
use serde_json::json;

use crate::cli::client::source::{Source, here};
use crate::cli::terminal::output::{Output, exactly, note, say, table};
use crate::cli::terminal::values::usage_error;
use crate::format;

/// The commands that are about the files which an agent changed.
#[derive(clap::Subcommand)]
pub enum Action {
    /// What an agent changed, as a patch for git apply
    Diff {
        /// A thread's id, its start, or a name in this folder's session
        #[arg(required_unless_present = "session")]
        agent: Option<String>,
        /// Of all agents in this folder's session, or in AGENT's
        #[arg(long, conflicts_with = "step")]
        session: bool,
        /// Only the files, with their lines added and removed
        #[arg(long)]
        stat: bool,
        /// Only this step, as `ocx agent show` numbers it
        #[arg(long, value_name = "N")]
        step: Option<i64>,
    },
    /// Take an agent's changes back, and keep everyone else's
    Undo {
        #[command(flatten)]
        target: Target,
        /// Only those from this step on
        #[arg(long, value_name = "N")]
        step: Option<i64>,
    },
    /// Bring back what the last undo took
    Redo(Target),
    /// Merge a child's own folder into its parent's
    Merge(Target),
    /// Remove a child's own folder, with its unmerged work
    Discard {
        /// A thread's id, its start, or a name in this folder's session
        agent: String,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// A thread's id, its start, or a name in this folder's session
    agent: String,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave the files that stand in the way, and do the rest
    #[arg(long)]
    partial: bool,
}

impl Target {
    fn request(self, step: Option<i64>) -> EditRequest {
        let here = here();
        EditRequest {
            id: self.agent,
            folder: here.folder,
            project: here.project,
            step,
            dry_run: self.dry_run,
            partial: self.partial,
        }
    }
}

pub async fn fetch(
    source: &Source,
    agent: Option<String>,
    session: bool,
    step: Option<i64>,
) -> Result<DiffView> {
    let mut query = json!(here());
    let view = match agent {
        Some(agent) if !session => {
            query["step"] = json!(step);
            let diff = |control: &Control| control.diffs().of_agent(&agent, &here(), step);
            source
                .act(diff, Method::GET, &["agents", &agent, "diff"], query)
                .await?
        }
        agent => {
            let id = match agent {
                Some(agent) => Some(source.agent(&agent).await?.agent.session_id),
                None => None,
            };
            query["session"] = json!(id);
            let diff = |control: &Control| control.diffs().of_session(id.as_deref(), &here());
            source
                .act(diff, Method::GET, &["agents", "session-diff"], query)
                .await?
        }
    };
    Ok(serde_json::from_value(view)?)
}

fn print_diff(view: &DiffView, is_stat: bool) {
    let changes = &view.changes;
    let gaps = changes.not_covered.iter();
    let gaps: Vec<_> = gaps
        .map(|gap| one_line(&format!("not covered: {gap}")))
        .collect();
    if changes.files.is_empty() {
        note(if view.complete {
            "No file is changed."
        } else {
            "No change could be recorded."
        });
    } else if is_stat {
        let row = |file| vec![format::changed_path(file), format::changed_lines(file)];
        say(table(&[], changes.files.iter().map(row)));
        say(format::change_total(changes));
    } else if std::io::stdout().is_terminal() {
        say(view.patch.trim_end_matches('\n'));
    } else {
        // Git skips what comes before a patch, so a saved one can say that it is not whole.
        let header: String = gaps.iter().map(|gap| format!("# {gap}\n")).collect();
        exactly(|out| write!(out, "{header}{}", view.patch));
    }
    gaps.iter().for_each(|gap| note(format!("warning: {gap}")));
    view.notes.iter().for_each(|line| note(one_line(line)));
}

fn print_edit(reply: &Saved<EditedFiles>, out: Output) {
    out.show(reply, || {
        let files = reply.state.files.iter().map(|file| {
            let done = match file.status {
                ocx_workspace::ChangeKind::Added => "create",
                ocx_workspace::ChangeKind::Deleted => "delete",
                _ => "change",
            };
            format!("  {done} {}", one_line(&file.path))
        });
        let lines: Vec<_> = reply.note.iter().cloned().chain(files).collect();
        lines.join("\n")
    });
    if !out.json {
        reply
            .warnings
            .iter()
            .for_each(|warning| note(format!("warning: {warning}")));
    }
}

fn local(source: &Source) -> &Control {
    match source {
        Source::Local(control) => control,
        Source::Remote(_) => {
            usage_error("this machine uses a gateway, which keeps no snapshots of its folders")
        }
    }
}

pub async fn run(action: Action, out: Output) -> Result<()> {
    let source = Source::open().await?;
    let edits = || local(&source).edits();
    match action {
        Action::Diff {
            agent,
            session,
            stat,
            step,
        } => {
            let view = fetch(&source, agent, session, step).await?;
            if out.json {
                out.show(&view, String::new);
            } else {
                print_diff(&view, stat);
            }
        }
        Action::Undo { target, step } => print_edit(&edits().undo(&target.request(step))?, out),
        Action::Redo(target) => print_edit(&edits().redo(&target.request(None))?, out),
        Action::Merge(target) => print_edit(&edits().merge(&target.request(None))?, out),
        Action::Discard { agent } => {
            let target = Target {
                agent,
                dry_run: false,
                partial: false,
            };
            let mut reply = edits().discard(&target.request(None))?;
            let text = if out.json { None } else { reply.note.take() };
            out.reply(&reply, text.unwrap_or_default());
        }
    }
    Ok(())
}
