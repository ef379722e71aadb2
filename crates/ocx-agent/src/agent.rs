//! One agent's state.

use ocx_wire::collaboration::Surface;

use crate::check_state::{CheckEvent, CheckState, CheckStatus, TaskChecks};
use crate::event::{AgentEvent, AssignedFolder, Note, StickyModel, TaskEnd};
use crate::rules::cache::LastCall;
use crate::spawn::{Spawn, SpawnRecord};
use crate::state::{State, push_bounded, replace};
use crate::trail::Trail;

/// A request this soon after a failure is the client trying the same task again.
pub const RETRY_WINDOW_MS: i64 = 5 * 60_000;
/// A request this soon after a busy provider is Codex repeating that request.
const BUSY_WINDOW_MS: i64 = 45_000;

const MAX_CHILDREN: usize = 64;
const MAX_SPAWNS: usize = 256;
const MAX_NOTES: usize = 200;
const MAX_WARNINGS: usize = 200;

/// One conversation with a model: a main agent, a child, or a review.
///
/// Its spending is not here. That is the sum of its requests' records, like any budget's total.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agent {
    is_introduced: bool,
    name: Option<String>,
    role: Option<String>,
    ancestors: Vec<String>,
    run: Option<String>,
    surface: Option<Surface>,

    spawned_ms: Option<i64>,
    task: Option<Task>,
    has_reported: bool,
    history_length: usize,
    trail: Trail,

    spawns: Vec<SpawnRecord>,
    children: Vec<String>,

    sticky: Option<StickyModel>,
    /// How many requests in a row found the provider busy, and when the last one did.
    busy: Option<(u32, i64)>,
    signatures_from: usize,
    needs_translation: bool,

    check: CheckState,
    moved: Option<StickyModel>,
    /// The first model to serve the latest task.
    task_model: Option<String>,
    prompts: u32,
    prompted_ms: i64,
    last_call: Option<LastCall>,
    /// The next two are since the latest prompt.
    has_edited: bool,
    has_answered: bool,
    is_summarised: bool,
    /// A request has failed since the last that a model served.
    has_failed: bool,

    has_named_folder: bool,
    has_entered_folder: bool,
    folders: Vec<AssignedFolder>,

    notes: Vec<Note>,
    warnings: Vec<u64>,
}

/// The agent's latest task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Task {
    /// When the agent was given this task. A retry does not change that.
    pub given_ms: i64,
    /// When the agent last took up work on it.
    pub began_ms: i64,
    pub ended: Option<(i64, TaskEnd)>,
}

/// How a task went, for the ledger.
#[derive(Clone, Debug, serde::Deserialize, serde::Serialize)]
pub struct TaskSummary {
    pub given_ms: i64,
    pub model: String,
    pub checks: TaskChecks,
}

impl Agent {
    pub fn is_introduced(&self) -> bool {
        self.is_introduced
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn role(&self) -> Option<&str> {
        self.role.as_deref()
    }

    /// The run of `ocx codex` or `ocx claude` that the agent last worked in.
    pub fn run(&self) -> Option<&str> {
        self.run.as_deref()
    }

    pub fn surface(&self) -> Option<Surface> {
        self.surface
    }

    /// The model that last served the agent when it asked for `requested`.
    pub fn sticky_model(&self, requested: &str) -> Option<&StickyModel> {
        self.sticky
            .as_ref()
            .filter(|sticky| sticky.requested == requested)
    }

    /// Signatures before this position of the history must be left out.
    pub fn signatures_from(&self) -> usize {
        self.signatures_from
    }

    pub fn needs_translation(&self) -> bool {
        self.needs_translation
    }

    /// Whether a child that the agent spawned a moment ago has yet to make a request.
    pub fn awaits_child(&self, now_ms: i64) -> bool {
        self.spawns.iter().any(|record| {
            let has_joined = |child| self.children.contains(child);
            now_ms - record.at_ms < RETRY_WINDOW_MS
                && !record.is_refused()
                && !record.child.as_ref().is_some_and(has_joined)
        })
    }

    pub fn check(&self) -> &CheckState {
        &self.check
    }

    /// The model that the agent was moved to, if its client still asks for `requested`.
    pub fn moved_to(&self, requested: &str) -> Option<&StickyModel> {
        self.moved.as_ref().filter(|to| to.requested == requested)
    }

    /// None for a task that no model has served.
    pub fn task_summary(&self) -> Option<TaskSummary> {
        Some(TaskSummary {
            given_ms: self.task?.given_ms,
            model: self.task_model.clone()?,
            checks: self.check.task,
        })
    }

    /// How many prompts have followed the first.
    pub fn prompts(&self) -> u32 {
        self.prompts
    }

    pub(crate) fn prompted_ms(&self) -> i64 {
        self.prompted_ms
    }

    pub fn last_call(&self) -> Option<&LastCall> {
        self.last_call.as_ref()
    }

    pub(crate) fn next_call_usd(&self) -> f64 {
        self.last_call().map_or(0.0, |call| call.next_usd)
    }

    pub fn has_failed_summary(&self) -> bool {
        self.is_summarised && self.has_failed
    }

    /// Whether its provider holds a prompt of its that is worth keeping.
    pub fn has_warm_cache(&self) -> bool {
        self.last_call().is_some_and(LastCall::is_cached)
    }

    pub fn has_edited(&self) -> bool {
        self.has_edited
    }

    pub(crate) fn has_answered(&self) -> bool {
        self.has_answered
    }

    pub(crate) fn is_summarised(&self) -> bool {
        self.is_summarised
    }

    pub fn has_entered_folder(&self) -> bool {
        self.has_entered_folder
    }

    pub fn has_named_folder(&self) -> bool {
        self.has_named_folder
    }

    /// The own folders of its ancestors and of itself, outermost first. Empty for most agents.
    pub fn folders(&self) -> &[AssignedFolder] {
        &self.folders
    }

    pub fn has_parent(&self) -> bool {
        !self.ancestors.is_empty()
    }

    pub(crate) fn is_at_work(&self) -> bool {
        self.task.is_some_and(|task| task.ended.is_none())
    }

    pub fn ancestors(&self) -> &[String] {
        &self.ancestors
    }

    pub(crate) fn task(&self) -> Option<Task> {
        self.task
    }

    /// Whether a budget has ended the agent, which then gets no further report.
    pub(crate) fn has_reported(&self) -> bool {
        self.has_reported
    }

    pub(crate) fn history_length(&self) -> usize {
        self.history_length
    }

    pub(crate) fn trail(&self) -> &Trail {
        &self.trail
    }

    pub(crate) fn spawns(&self) -> &[SpawnRecord] {
        &self.spawns
    }

    pub fn children(&self) -> &[String] {
        &self.children
    }

    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// How many of the agent's latest requests in a row ended on a busy provider.
    pub(crate) fn busy_count(&self, now_ms: i64) -> u32 {
        self.busy
            .filter(|(_, last_ms)| now_ms - last_ms < BUSY_WINDOW_MS)
            .map_or(0, |(count, _)| count)
    }

    fn begin_task(&mut self, at_ms: i64) -> bool {
        let given_ms = match self.task {
            None => self.spawned_ms.unwrap_or(at_ms),
            Some(task) => match task.ended {
                None => return false,
                Some((_, TaskEnd::Stopped)) => task.given_ms,
                Some((ended_ms, TaskEnd::Failed | TaskEnd::Cancelled))
                    if at_ms - ended_ms < RETRY_WINDOW_MS =>
                {
                    task.given_ms
                }
                Some(_) => at_ms,
            },
        };
        if self.task.is_none_or(|task| task.given_ms != given_ms) {
            self.task_model = None;
            self.check.begin_task();
        }
        self.task = Some(Task {
            given_ms,
            began_ms: at_ms,
            ended: None,
        });
        true
    }

    fn end_task(&mut self, at_ms: i64, end: TaskEnd) {
        if let Some(task) = &mut self.task {
            task.ended = Some((at_ms, end));
        }
        if !matches!(end, TaskEnd::Failed | TaskEnd::Cancelled) {
            self.trail = Trail::default();
            self.has_answered = true;
        }
        self.has_reported |= end == TaskEnd::OverBudget;
        self.has_failed |= end == TaskEnd::Failed;
    }

    fn take_prompt(&mut self) {
        // A user who has read of a failed check and asks on is not held to it until files change.
        let has_failed = self
            .check
            .report()
            .is_some_and(|own| own.status == CheckStatus::Failed);
        if has_failed && self.has_answered && !self.has_parent() {
            self.check.has_changes = false;
        }
        self.check.is_released = false;
        self.prompts += 1;
        self.has_edited = false;
        self.has_answered = false;
    }

    fn spawn_mut(&mut self, spawn: &Spawn) -> Option<&mut SpawnRecord> {
        self.spawns.iter_mut().find(|record| record.spawn == *spawn)
    }

    fn add_spawn(&mut self, spawn: &Spawn, at_ms: i64) -> bool {
        if self.spawn_mut(spawn).is_some() {
            return false;
        }
        let record = SpawnRecord {
            spawn: spawn.clone(),
            at_ms,
            child: None,
            is_answered: false,
        };
        push_bounded(&mut self.spawns, record, MAX_SPAWNS);
        true
    }

    fn add_note(&mut self, note: &Note) -> bool {
        if let Some(index) = self.notes.iter().position(|known| known.id == note.id) {
            if note.place.is_none() || self.notes[index] == *note {
                return false;
            }
            // Delivered notes are kept in the order of their places.
            self.notes.remove(index);
        }
        push_bounded(&mut self.notes, note.clone(), MAX_NOTES);
        true
    }
}

impl State for Agent {
    type Event = AgentEvent;

    const KIND: &'static str = "agent";

    fn apply(&mut self, event: &AgentEvent) -> bool {
        match event {
            AgentEvent::Introduced { .. } if self.is_introduced => return false,
            AgentEvent::Introduced {
                name,
                role,
                ancestors,
                spawned_ms,
            } => {
                self.is_introduced = true;
                self.name = name.clone().or(self.name.take());
                self.role = role.clone().or(self.role.take());
                self.ancestors.clone_from(ancestors);
                self.spawned_ms = *spawned_ms;
            }
            AgentEvent::Named { name, role } => {
                self.name = name.clone().or(self.name.take());
                self.role = role.clone().or(self.role.take());
            }
            AgentEvent::RunJoined { run } => return replace(&mut self.run, run.clone()),
            AgentEvent::SurfaceSeen { surface } => {
                return replace(&mut self.surface, Some(*surface));
            }
            AgentEvent::TaskBegan { at_ms } => return self.begin_task(*at_ms),
            AgentEvent::TaskEnded { at_ms, end } => self.end_task(*at_ms, *end),
            AgentEvent::HistoryRead { length, replies } => {
                replies.iter().for_each(|reply| self.trail.push(*reply));
                return replace(&mut self.history_length, *length) || !replies.is_empty();
            }
            AgentEvent::LoopNoticed => return replace(&mut self.trail.is_noticed, true),
            AgentEvent::Spawned { spawn, at_ms } => return self.add_spawn(spawn, *at_ms),
            AgentEvent::ChildJoined { child, spawn } => {
                if let Some(record) = spawn.as_ref().and_then(|spawn| self.spawn_mut(spawn)) {
                    record.child = Some(child.clone());
                }
                self.children.retain(|known| known != child);
                push_bounded(&mut self.children, child.clone(), MAX_CHILDREN);
            }
            AgentEvent::SpawnAnswered { spawn, child } => {
                if let Some(record) = self.spawn_mut(spawn) {
                    record.child = Some(child.clone());
                    record.is_answered = true;
                }
            }
            AgentEvent::SpawnRefused { call_id } => {
                let mut records = self.spawns.iter_mut();
                let record = records.rfind(|record| record.spawn.call_id == *call_id);
                return record.is_some_and(|record| replace(&mut record.is_answered, true));
            }
            AgentEvent::Served { sticky } => {
                return replace(&mut self.check.awaits_rescuer, false)
                    | replace(&mut self.busy, None)
                    | replace(&mut self.sticky, sticky.clone());
            }
            AgentEvent::FoundBusy { at_ms } => {
                self.busy = Some((self.busy_count(*at_ms) + 1, *at_ms));
            }
            AgentEvent::SignaturesVoided { before } => {
                return replace(&mut self.signatures_from, *before);
            }
            AgentEvent::TranslationNeeded => return replace(&mut self.needs_translation, true),
            AgentEvent::BudgetRestored => return replace(&mut self.has_reported, false),
            AgentEvent::Noted { note } => return self.add_note(note),
            AgentEvent::Warned { key } => {
                if self.warnings.len() == MAX_WARNINGS || self.warnings.contains(key) {
                    return false;
                }
                self.warnings.push(*key);
            }
            AgentEvent::FolderEntered => return replace(&mut self.has_entered_folder, true),
            AgentEvent::Check { event } => {
                if *event == CheckEvent::RescueFailed {
                    self.moved = None;
                }
                return self.check.apply(event);
            }
            AgentEvent::Moved { to } => {
                self.moved = Some(to.clone());
                self.last_call
                    .iter_mut()
                    .for_each(|call| call.next_usd = 0.0);
                self.sticky = None;
                self.trail = Trail::default();
            }
            AgentEvent::TaskServed { model } => {
                return self.task_model.is_none()
                    && replace(&mut self.task_model, Some(model.clone()));
            }
            AgentEvent::Edited => return replace(&mut self.has_edited, true),
            AgentEvent::Prompted { at_ms } => {
                self.prompted_ms = *at_ms;
                self.take_prompt();
            }
            AgentEvent::Called { call } => {
                self.last_call = Some(call.clone());
                self.has_failed = false;
            }
            AgentEvent::Summarising { is_summary } => {
                return replace(&mut self.is_summarised, *is_summary);
            }
            AgentEvent::FolderNamed => return replace(&mut self.has_named_folder, true),
            AgentEvent::FoldersAssigned { folders } => {
                return replace(&mut self.folders, folders.clone());
            }
            AgentEvent::Unknown => return false,
        }
        true
    }

    fn size_bytes(&self) -> usize {
        // An allowance for the ids, names and reasons of the agent, and of each entry in a list.
        const OWN_BYTES: usize = 1500;
        const ENTRY_BYTES: usize = 300;
        let entries = self.ancestors.len()
            + self.spawns.len()
            + self.children.len()
            + self.notes.len()
            + self.folders.len();
        let texts: usize = self.notes.iter().map(|note| note.text.len()).sum();
        OWN_BYTES + entries * ENTRY_BYTES + texts + size_of_val(&self.warnings[..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Place;

    fn random_event(random: &mut fastrand::Rng, at_ms: i64) -> AgentEvent {
        let word = random.usize(..3).to_string();
        let spawn = Spawn::new(&word, Some(word.clone()), None, None);
        let ends = [TaskEnd::Answered, TaskEnd::Failed, TaskEnd::OverBudget];
        let events = [
            AgentEvent::Introduced {
                name: Some(word.clone()),
                role: random.bool().then(|| word.clone()),
                ancestors: vec![word.clone()],
                spawned_ms: Some(at_ms),
            },
            AgentEvent::RunJoined {
                run: random.bool().then(|| word.clone()),
            },
            AgentEvent::SurfaceSeen {
                surface: Surface::V2,
            },
            AgentEvent::TaskBegan { at_ms },
            AgentEvent::TaskEnded {
                at_ms,
                end: ends[random.usize(..3)],
            },
            AgentEvent::HistoryRead {
                length: random.usize(..3),
                replies: vec![Some(u64::MAX); random.usize(..3)],
            },
            AgentEvent::LoopNoticed,
            AgentEvent::Spawned {
                spawn: spawn.clone(),
                at_ms,
            },
            AgentEvent::ChildJoined {
                child: word.clone(),
                spawn: Some(spawn),
            },
            AgentEvent::Served { sticky: None },
            AgentEvent::FoundBusy { at_ms },
            AgentEvent::BudgetRestored,
            AgentEvent::Noted {
                note: Note {
                    id: word.clone(),
                    from_user: true,
                    text: "é\"\n".into(),
                    place: random.bool().then(|| Place {
                        position: 1,
                        landmark: word.clone(),
                    }),
                },
            },
            AgentEvent::Warned {
                key: random.u64(..3),
            },
        ];
        events[random.usize(..events.len())].clone()
    }

    #[test]
    fn the_stored_events_fold_to_the_live_state() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut live = Agent::default();
            let mut restored = Agent::default();
            for step in 0..60 {
                let event = random_event(&mut random, step * 20_000);
                if live.apply(&event) {
                    let stored = serde_json::to_string(&event).unwrap();
                    restored.apply(&serde_json::from_str(&stored).unwrap());
                }
                assert_eq!(live, restored, "seed {seed}: {event:?}");
            }
        }
    }
}
