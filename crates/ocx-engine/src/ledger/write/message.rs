//! What the ledger's writer is told.

use std::borrow::Cow;

use ocx_agent::{CheckReport, FinishedCall, Note, Warning};
use serde::{Deserialize, Serialize};

use crate::ledger::records::{Introduction, Naming, Request, Status, Work};
use crate::ledger::tables::masking::{
    ARGUMENTS_CHARS, RESULT_CHARS, TASK_CHARS, WARNING_CHARS, mask_report, masked,
};

/// One thing to write. Its JSON is stored in the spool, so a new field needs a default.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Begin(Box<Request>, Introduction),
    /// What is known so far of a request that is under way.
    Progress(Box<Request>),
    /// `status` becomes the agent's, when the request is an agent's.
    End {
        request: Box<Request>,
        status: Status,
        is_stopped_by_order: bool,
        work: Work,
        retention_days: Option<u32>,
    },
    Name(Naming),
    Finished {
        thread: String,
        steps: Vec<FinishedCall>,
        at_ms: i64,
    },
    /// What an agent's running request is waiting for. None once that wait is over.
    Waiting {
        thread: String,
        reason: Option<String>,
    },
    Warning(Warning),
    Check {
        thread: String,
        report: CheckReport,
    },
    Delivered {
        thread: String,
        note: Note,
    },
    /// A parent has interrupted or closed a child, which it names by name or path, or else by id.
    Interrupted {
        parent: String,
        target: String,
        target_as_id: String,
    },
    SessionRun {
        session: String,
        run: Option<String>,
    },
    /// An event of the agent or session `subject`.
    Event {
        kind: Cow<'static, str>,
        subject: String,
        writer: i64,
        json: String,
    },
}

impl Message {
    /// The request that this message is a record of.
    pub(super) fn request(&self) -> Option<&Request> {
        match self {
            Self::Begin(request, _) | Self::Progress(request) | Self::End { request, .. } => {
                Some(request)
            }
            _ => None,
        }
    }

    pub(super) fn request_id(&self) -> Option<&str> {
        self.request()?.request_id.as_deref()
    }

    /// Shortens and masks text as the tables do, so that the spool holds no more than they will.
    pub(super) fn mask(&mut self) {
        let mask = |text: &mut String, limit| *text = masked(text, limit);
        match self {
            Self::Begin(
                _,
                Introduction {
                    task: Some(task), ..
                },
            ) => mask(task, TASK_CHARS),
            Self::End { work, .. } => {
                for (call, _) in &mut work.calls {
                    mask(&mut call.arguments, ARGUMENTS_CHARS);
                }
                if let Some(answer) = &mut work.answer {
                    mask(answer, RESULT_CHARS);
                }
            }
            Self::Finished { steps, .. } => {
                for step in steps {
                    mask(&mut step.summary.arguments, ARGUMENTS_CHARS);
                    step.outcome.spawn_refusal = None;
                    step.outcome
                        .error
                        .iter_mut()
                        .for_each(|line| mask(line, ARGUMENTS_CHARS));
                }
            }
            Self::Check { report, .. } => mask_report(report),
            Self::Warning(warning) => mask(&mut warning.message, WARNING_CHARS),
            _ => {}
        }
    }
}
