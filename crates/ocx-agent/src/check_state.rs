//! Where an agent stands with its check and its reviewer.
//!
//! [`CheckEvent`] and [`CheckReport`] are stored as JSON, like every event.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::state::replace;

const MAX_TESTS: usize = 20;
const UNCHECKED: &str = "its latest changes have not been checked";
const NO_CHANGE: &str = "no file was changed, unless git ignores it";

/// How a check or a review came out.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    Passed,
    Failed,
    /// It was too slow, was refused, could not start, or has yet to end.
    #[default]
    NotRun,
}

impl CheckStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::NotRun => "not_run",
        }
    }
}

/// What is known of an agent's latest answer.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CheckReport {
    /// `passed` only if both the command and the reviewer did, where there are both.
    pub status: CheckStatus,
    pub reason: String,
    /// False if no file was changed, so that there was nothing to check.
    pub required: bool,
    pub command: Option<String>,
    /// The reviewer's own verdict. Null if it was not asked.
    pub review: Option<CheckStatus>,
    /// How often the agent was sent back in its latest task.
    pub sent_back: u32,
    /// The tests that it changed, as far as their paths tell.
    pub changed_tests: Vec<String>,
}

impl CheckReport {
    /// A pass says nothing of files that have changed since.
    pub fn void(&mut self) {
        if !self.is_wanting() {
            self.status = CheckStatus::NotRun;
            self.required = true;
            self.review = None;
            self.reason = UNCHECKED.to_owned();
        }
    }

    /// A redo brings no pass back, since other files may have changed meanwhile.
    pub fn void_by_undo(&mut self) {
        if !self.is_wanting() {
            self.void();
            self.reason =
                "its changes were undone after the check, which has not run since".to_owned();
        }
    }

    /// Whether files were changed, and are not known to be right.
    pub fn is_wanting(&self) -> bool {
        self.required && self.status != CheckStatus::Passed
    }
}

/// One change to an agent's check.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum CheckEvent {
    /// These rules hold from now on. `key` stands for them, and for a main agent's run.
    RulesSeen {
        key: u64,
        command: Option<String>,
    },
    /// The agent, or one below it, has changed files.
    FilesChanged,
    TestsChanged {
        paths: Vec<String>,
    },
    /// The client was given the check. The ids of that call and of its polls begin with `id`.
    Started {
        id: String,
        at_ms: i64,
    },
    Judged {
        report: CheckReport,
    },
    SentBack,
    /// The answer went on with its verdict, which stands until files change or a prompt comes.
    Released,
    /// Another model takes over, with retries of its own.
    Rescued,
    /// That model could not be reached.
    RescueFailed,
}

/// The fold of an agent's [`CheckEvent`]s.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CheckState {
    pub(crate) rules_key: Option<u64>,
    has_ever_changed: bool,
    /// There are changes that have not passed.
    pub(crate) has_changes: bool,
    pub(crate) is_released: bool,
    /// The rescue model has yet to serve a request.
    pub(crate) awaits_rescuer: bool,
    pub(crate) changed_tests: Vec<String>,
    /// The latest run's id, and when it began.
    pub(crate) run: Option<(String, i64)>,
    pub(crate) report: Option<CheckReport>,
    pub(crate) retries_used: u32,
    /// An agent is rescued only once.
    pub(crate) was_rescued: bool,
    pub(crate) task: TaskChecks,
}

/// What became of the checks in one task.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct TaskChecks {
    /// None if the task needed none.
    pub status: Option<CheckStatus>,
    pub sent_back: u32,
    pub is_rescued: bool,
}

impl CheckState {
    pub fn report(&self) -> Option<&CheckReport> {
        self.report.as_ref()
    }

    /// Whether an answer would be held back now.
    pub fn is_due(&self) -> bool {
        self.has_changes && !self.is_released
    }

    pub fn awaits_rescuer(&self) -> bool {
        self.awaits_rescuer
    }

    pub(crate) fn begin_task(&mut self) {
        self.retries_used = 0;
        self.task = TaskChecks::default();
        if !self.has_changes {
            self.changed_tests.clear();
        }
    }

    pub(crate) fn apply(&mut self, event: &CheckEvent) -> bool {
        match event {
            CheckEvent::RulesSeen { key, command } => {
                if !replace(&mut self.rules_key, Some(*key)) {
                    return false;
                }
                self.has_changes = self.has_ever_changed;
                self.is_released = false;
                self.report = Some(CheckReport {
                    required: self.has_changes,
                    reason: if self.has_changes {
                        UNCHECKED
                    } else {
                        NO_CHANGE
                    }
                    .to_owned(),
                    command: command.clone(),
                    ..CheckReport::default()
                });
            }
            CheckEvent::FilesChanged => {
                if let Some(report) = &mut self.report {
                    report.void();
                }
                return replace(&mut self.has_changes, true)
                    | replace(&mut self.has_ever_changed, true)
                    | replace(&mut self.is_released, false);
            }
            CheckEvent::TestsChanged { paths } => {
                let known = self.changed_tests.len();
                for path in paths {
                    if self.changed_tests.len() < MAX_TESTS && !self.changed_tests.contains(path) {
                        self.changed_tests.push(path.clone());
                    }
                }
                return self.changed_tests.len() > known;
            }
            CheckEvent::Started { id, at_ms } => self.run = Some((id.clone(), *at_ms)),
            CheckEvent::Judged { report } => {
                self.has_changes = report.is_wanting();
                if report.required {
                    self.task.status = Some(report.status);
                }
                self.report = Some(report.clone());
            }
            CheckEvent::SentBack => {
                self.run = None;
                self.retries_used += 1;
                self.task.sent_back += 1;
            }
            CheckEvent::Released => return replace(&mut self.is_released, true),
            CheckEvent::RescueFailed => {
                self.awaits_rescuer = false;
                self.retries_used = u32::MAX;
                self.task.is_rescued = false;
            }
            CheckEvent::Rescued => {
                self.awaits_rescuer = true;
                self.run = None;
                self.retries_used = 0;
                self.was_rescued = true;
                self.task.is_rescued = true;
            }
        }
        true
    }
}
