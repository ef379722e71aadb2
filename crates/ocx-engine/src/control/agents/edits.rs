//! Undoes, redoes, merges and discards what an agent changed.

use ocx_agent::{Note, WarningKind};
use ocx_workspace::{ChangeKind, WriteOptions, WriteReport};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::diffs::Diffs;
use super::orders::{Orders, addressee, subtree};
use crate::agents::file_list;
use crate::base::text::one_line;
use crate::base::{Error, Result};
use crate::control::change::{Saved, invalid};
use crate::ledger::{Agent, Location, NotCovered};

const MAX_NAMED_FILES: usize = 50;

/// Which agent's changes to write, and how. An unknown field is refused, since a misspelt `dryRun`
/// would write.
#[derive(Clone, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct EditRequest {
    /// A thread's id, its start, or a name or role in the session of `folder`.
    pub id: String,
    /// The next two are those of a [`Location`].
    pub folder: Option<String>,
    pub project: Option<String>,
    /// For an undo: the first step to take back.
    pub step: Option<i64>,
    pub dry_run: bool,
    /// Write the files that can be written, even if others cannot.
    pub partial: bool,
}

/// What was done to one file.
#[derive(Debug, JsonSchema, Serialize)]
pub struct EditedFile {
    pub path: String,
    pub status: ChangeKind,
}

/// What an undo, a redo or a merge did, or would do.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EditedFiles {
    pub thread_id: String,
    pub session_id: String,
    pub dry_run: bool,
    pub files: Vec<EditedFile>,
    pub not_covered: Vec<NotCovered>,
}

/// Writes into a project, so only this user on this machine may call it.
pub struct Edits<'a> {
    pub(crate) diffs: Diffs<'a>,
    pub(crate) orders: Orders<'a>,
}

/// The words for one kind of write.
struct Action {
    /// As in "Undid 2 files".
    past: &'static str,
    infinitive: &'static str,
    /// What agents are told that the user did with the changes.
    told: &'static str,
}

const UNDO: Action = Action {
    past: "Undid",
    infinitive: "undo",
    told: "has undone",
};
const REDO: Action = Action {
    past: "Redid",
    infinitive: "redo",
    told: "has brought back",
};
const MERGE: Action = Action {
    past: "Merged",
    infinitive: "merge",
    told: "has merged into the project",
};

fn options(request: &EditRequest) -> WriteOptions {
    WriteOptions {
        dry_run: request.dry_run,
        partial: request.partial,
    }
}

fn refusal(
    action: &Action,
    agent: &Agent,
    obstacles: &[NotCovered],
    offers_partial: bool,
) -> Error {
    let named = obstacles.iter().take(MAX_NAMED_FILES);
    let mut lines: Vec<_> = named
        .map(|own| format!("  {}", one_line(&own.to_string())))
        .collect();
    let more = obstacles.len() - lines.len();
    lines.extend((more > 0).then(|| format!("  and {more} more")));
    if offers_partial {
        lines.push(format!(
            "A partial {} (`--partial`) leaves these alone, and does the rest.",
            action.infinitive
        ));
    }
    Error::Conflict(format!(
        "cannot {} the changes of {} cleanly, so nothing was changed:\n{}",
        action.infinitive,
        addressee(agent),
        lines.join("\n")
    ))
}

impl Edits<'_> {
    /// The agent and its id in the snapshots. `with_children` is for a folder that they work in too.
    fn resting_agent(&self, request: &EditRequest, with_children: bool) -> Result<(Agent, String)> {
        let ledger = self.diffs.ledger;
        let agent = ledger.find_agent(
            &request.id,
            &Location {
                folder: request.folder.clone(),
                project: request.project.clone(),
            },
        )?;
        let concerned = if with_children {
            subtree(ledger.session_agents(&agent.session_id)?, &agent.thread_id)
        } else {
            vec![agent.clone()]
        };
        if let Some(busy) = concerned.iter().find(|own| own.is_active()) {
            return Err(Error::Conflict(format!(
                "{} is still at work, so nothing was changed. Wait for its answer, or stop it",
                addressee(busy)
            )));
        }
        let thread = ledger.stored_id(&agent.thread_id);
        self.diffs.snapshots.settle(&thread)?;
        Ok((agent, thread))
    }

    pub fn undo(&self, request: &EditRequest) -> Result<Saved<EditedFiles>> {
        let (agent, thread) = self.resting_agent(request, false)?;
        let mut coverage = self.diffs.coverage(&agent, request.step)?;
        coverage
            .steps
            .retain(|own| Some(own.number) >= request.step);
        let calls = request.step.map(|_| coverage.calls());
        let gaps = coverage.gaps();
        let is_held_up = !gaps.is_empty() && !request.partial;
        let options = WriteOptions {
            dry_run: request.dry_run || is_held_up,
            ..options(request)
        };
        let report = self
            .diffs
            .snapshots
            .undo(&thread, calls.as_deref(), options)?;
        if report.is_none() && gaps.is_empty() {
            return Err(Error::NotFound(format!(
                "{} has no changes to undo in the files as they are now",
                addressee(&agent)
            )));
        }
        let is_refused = is_held_up || report.as_ref().is_none_or(|own| own.is_refused);
        let report = WriteReport {
            is_refused,
            ..report.unwrap_or_default()
        };
        let mut saved = self.conclude(&UNDO, request, &agent, report, gaps)?;
        if !request.dry_run
            && let Err(error) = self.diffs.ledger.void_check(&agent)
        {
            saved
                .warnings
                .push(format!("its check still shows as it was: {error}"));
        }
        // A step is stamped with the end of the request that made it.
        let steps = self
            .diffs
            .ledger
            .agent_steps(&agent.thread_id)
            .unwrap_or_default();
        let since_ms = steps
            .iter()
            .find(|step| Some(step.number) == request.step)
            .map_or(0, |step| step.started_ms);
        Ok(self.mark_tasks(saved, since_ms, true))
    }

    pub fn redo(&self, request: &EditRequest) -> Result<Saved<EditedFiles>> {
        let (agent, thread) = self.without_step(request, false)?;
        let report = self.diffs.snapshots.redo(&thread, options(request))?;
        let report = report.ok_or_else(|| {
            Error::NotFound(format!("{} has no undone changes", addressee(&agent)))
        })?;
        let mut saved = self.conclude(&REDO, request, &agent, report, Vec::new())?;
        let summary = self.diffs.snapshots.summary(&thread)?;
        if !request.dry_run && summary.is_some_and(|own| own.undone > 0) {
            saved.warnings.push(
                "More of its changes are undone; `ocx agent redo` again brings them back.".into(),
            );
            return Ok(saved);
        }
        Ok(self.mark_tasks(saved, 0, false))
    }

    /// Counts an undo in the agent's stats, or no longer.
    fn mark_tasks(
        &self,
        mut saved: Saved<EditedFiles>,
        since_ms: i64,
        is_undone: bool,
    ) -> Saved<EditedFiles> {
        if !saved.state.dry_run
            && let Err(error) = self.diffs.ledger.set_undone(
                &saved.state.thread_id,
                since_ms,
                is_undone,
                saved.state.not_covered.is_empty(),
            )
        {
            saved
                .warnings
                .push(format!("`ocx agent stats` will not show this: {error}"));
        }
        saved
    }

    pub fn merge(&self, request: &EditRequest) -> Result<Saved<EditedFiles>> {
        let (agent, thread) = self.without_step(request, true)?;
        let report = self.diffs.snapshots.merge(&thread, options(request))?;
        let report = report.ok_or_else(|| no_folder(&agent))?;
        self.conclude(&MERGE, request, &agent, report, Vec::new())
    }

    pub fn discard(&self, request: &EditRequest) -> Result<Saved> {
        if request.dry_run || request.partial {
            return Err(invalid("a discard is always whole, and has no dry run"));
        }
        let (agent, thread) = self.without_step(request, true)?;
        let folder = self
            .diffs
            .snapshots
            .discard(&thread)?
            .ok_or_else(|| no_folder(&agent))?;
        let untold = self.tell(&agent, "has discarded the unmerged changes", "");
        let mark = "You discarded the unmerged work in its own folder.";
        let marked = self
            .diffs
            .ledger
            .add_warning(&agent.thread_id, WarningKind::Discarded, mark);
        let unmarked = marked
            .err()
            .map(|error| format!("the tree will not show this: {error}"));
        let note = format!(
            "Discarded {}, the folder of {}.",
            folder.display(),
            addressee(&agent)
        );
        Ok(Saved::done().noting(note).warn(untold).warn(unmarked))
    }

    fn without_step(&self, request: &EditRequest, with_children: bool) -> Result<(Agent, String)> {
        if request.step.is_some() {
            return Err(invalid("step: only an undo takes one"));
        }
        self.resting_agent(request, with_children)
    }

    fn conclude(
        &self,
        action: &Action,
        request: &EditRequest,
        agent: &Agent,
        report: WriteReport,
        gaps: Vec<NotCovered>,
    ) -> Result<Saved<EditedFiles>> {
        let mut not_covered = self.diffs.worded(report.skipped);
        not_covered.extend(gaps);
        if report.is_refused {
            return Err(refusal(
                action,
                agent,
                &not_covered,
                !report.files.is_empty(),
            ));
        }
        let count = report.files.len();
        let files = format!("{count} file{}", if count == 1 { "" } else { "s" });
        let mut untold = None;
        let note = if request.dry_run {
            format!(
                "Would {} the changes of {} in {files}.",
                action.infinitive,
                addressee(agent)
            )
        } else {
            if count > 0 {
                let since = request
                    .step
                    .map(|step| format!(", from its step {step} on"));
                let detail = format!(
                    "{}, in: {}",
                    since.unwrap_or_default(),
                    file_list(&report.files)
                );
                untold = self.tell(agent, &format!("{} the changes", action.told), &detail);
            }
            format!(
                "{} the changes of {} in {files}.",
                action.past,
                addressee(agent)
            )
        };
        let edited = report.files.into_iter().map(|file| EditedFile {
            path: file.path,
            status: file.status,
        });
        Ok(Saved::done()
            .noting(note)
            .warn(
                not_covered
                    .iter()
                    .map(|own| one_line(&format!("left as it is: {own}"))),
            )
            .warn(untold)
            .reply(EditedFiles {
                thread_id: agent.thread_id.clone(),
                session_id: agent.session_id.clone(),
                dry_run: request.dry_run,
                files: edited.collect(),
                not_covered,
            }))
    }

    /// Tells the agent and its parent at their next requests. The files are written by now, so a
    /// failure is only returned as a warning.
    fn tell(&self, agent: &Agent, what: &str, detail: &str) -> Option<String> {
        let readers = [
            Some((&agent.thread_id, "that you made".to_owned())),
            agent
                .parent
                .as_ref()
                .map(|id| (id, format!("that the sub-agent {} made", agent.name))),
        ];
        let mut readers = readers.into_iter().flatten();
        let told = readers.try_for_each(|(thread, whose)| {
            let text = format!(
                "The user {what} {whose}{detail}. Read a file again before you rely on it, and do \
                 not reverse this unless you are asked to."
            );
            self.diffs
                .ledger
                .add_note(thread, &Note::from_ocx(&ocx_wire::mint("edit"), &text))
        });
        let error = told.and_then(|()| self.orders.announce()).err()?;
        Some(format!("the agents could not be told: {error}"))
    }
}

fn no_folder(agent: &Agent) -> Error {
    Error::NotFound(format!(
        "{} has no folder of its own with unmerged work",
        addressee(agent)
    ))
}
