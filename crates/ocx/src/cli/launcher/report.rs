//! How a run came out: its exit code, and the file that `--report` names.

use std::path::PathBuf;

use anyhow::{Context, Result};
use ocx_engine::control::agents::{RunOutcome, RunReport};
use ocx_engine::now_ms;
use serde::Serialize;

use super::arguments::take_option;
use super::process::{Cause, Exit};
use crate::cli::terminal::output::note;
use crate::cli::terminal::values::usage_error;

const FORMAT_VERSION: u32 = 1;
pub const BUDGET_EXIT_CODE: i32 = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    version: u32,
    exit_code: Option<i32>,
    started_ms: i64,
    duration_ms: i64,
    #[serde(flatten)]
    report: &'a RunReport,
}

/// A program that has ended, and what the ledger holds of its run.
pub struct Ended {
    pub exit: Exit,
    pub report: Result<RunReport>,
    pub has_check: bool,
}

impl Ended {
    /// For a command of the program that calls no model.
    pub fn without_run(exit: Exit) -> Self {
        Self {
            exit,
            report: Ok(RunReport {
                outcome: RunOutcome::Completed,
                ..RunReport::default()
            }),
            has_check: false,
        }
    }

    /// The program itself exits with 0 after a notice of ocx's, which it takes for an answer.
    fn verdict(&self, report: &RunReport) -> (RunOutcome, i32) {
        let (code, recorded) = (self.exit.code, report.outcome);
        let checks = report
            .agents
            .iter()
            .filter(|agent| agent.parent_id.is_none())
            .filter_map(|agent| agent.check.as_ref());
        let has_passed = checks
            .into_iter()
            .any(|check| check.status == ocx_agent::CheckStatus::Passed);
        match (self.exit.cause, recorded) {
            (Some(Cause::TimeLimit), _) => (RunOutcome::TimeLimit, 12),
            (Some(Cause::Signal(_)), _) if code > 1 => (RunOutcome::Interrupted, code),
            (Some(Cause::Signal(number)), _) => (RunOutcome::Interrupted, 128 + number),
            (_, RunOutcome::Budget) => (recorded, BUDGET_EXIT_CODE),
            _ if code != 0 => (RunOutcome::Failed, code),
            (_, RunOutcome::CheckFailed) if self.has_check => (recorded, 11),
            // The check was one of an earlier run of this thread.
            (_, RunOutcome::CheckFailed) => (RunOutcome::Incomplete, 0),
            (_, RunOutcome::Completed) if self.has_check && !has_passed => {
                (RunOutcome::Incomplete, 0)
            }
            (_, RunOutcome::Stopped) => (recorded, 13),
            (_, RunOutcome::Failed) => (recorded, 1),
            (_, RunOutcome::Unfinished) => (RunOutcome::Incomplete, 0),
            _ => (recorded, 0),
        }
    }
}

/// Writes a run's report, if one was asked for.
pub struct Reporter {
    path: Option<PathBuf>,
    started_ms: i64,
}

impl Reporter {
    /// Takes `--report` out of a command line. An earlier run's report is replaced at once, before any
    /// other option can be refused, so that it is never taken for this one's.
    pub fn begin(given: &mut Vec<std::ffi::OsString>) -> Result<Self> {
        let path = take_option(given, "--report");
        if path.as_deref() == Some("") {
            usage_error("--report takes the name of a file");
        }
        let reporter = Self {
            path: path.map(PathBuf::from),
            started_ms: now_ms(),
        };
        reporter.write(&RunReport::default(), None)?;
        Ok(reporter)
    }

    fn write(&self, report: &RunReport, exit_code: Option<i32>) -> Result<()> {
        let Some(path) = &self.path else {
            return Ok(());
        };
        let document = Document {
            version: FORMAT_VERSION,
            exit_code,
            started_ms: self.started_ms,
            duration_ms: now_ms() - self.started_ms,
            report,
        };
        let text = serde_json::to_string_pretty(&document)? + "\n";
        std::fs::write(path, text)
            .with_context(|| format!("the report cannot be written to {}", path.display()))
    }

    /// Returns the launcher's exit code.
    pub fn finish(self, ended: Result<Ended>) -> Result<i32> {
        let failed = |error: &anyhow::Error| RunReport {
            outcome: RunOutcome::Failed,
            error: Some(format!("{error:#}")),
            ..RunReport::default()
        };
        let mut ended = match ended {
            Ok(ended) => ended,
            Err(error) => {
                self.write(
                    &RunReport {
                        bill: RunReport::without_requests("").bill,
                        ..failed(&error)
                    },
                    Some(crate::cli::terminal::output::exit_code(&error)),
                )?;
                return Err(error);
            }
        };
        let mut report = match std::mem::replace(&mut ended.report, Ok(RunReport::default())) {
            Ok(report) => report,
            Err(error) => {
                let error = error.context("how the run came out cannot be read");
                note(format!("warning: {error:#}"));
                // Without a check or a report, nothing depends on the outcome.
                let outcome = if ended.has_check || self.path.is_some() {
                    RunOutcome::Failed
                } else {
                    RunOutcome::Unfinished
                };
                RunReport {
                    outcome,
                    ..failed(&error)
                }
            }
        };
        let (outcome, code) = ended.verdict(&report);
        // Only a run with a report is known to be unwatched. Any other keeps its program's code.
        let code = if outcome == RunOutcome::Incomplete && self.path.is_some() {
            14
        } else {
            code
        };
        report.outcome = outcome;
        match outcome {
            RunOutcome::TimeLimit => note("ocx: the run was ended at its time limit."),
            RunOutcome::Budget => {
                note("ocx: a budget ended an agent of this run, so its work may be incomplete.")
            }
            RunOutcome::Failed => {
                _ = report
                    .error
                    .get_or_insert(format!("the program exited with {}", ended.exit.code))
            }
            _ => {}
        }
        self.write(&report, Some(code))?;
        Ok(code)
    }
}
