//! The sessions of a project, and of a run of `ocx codex` or `ocx claude`.

use super::tree::MAX_SESSIONS;
use super::usage::UsageRow;
use crate::base::Result;
use crate::ledger::handle::Ledger;
use crate::ledger::records::Outcome;
use crate::ledger::records::Session;
use crate::ledger::scope::is_in_project;
use crate::ledger::sql::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What puts a session first in a list.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SessionOrder {
    #[default]
    Time,
    Cost,
    Tokens,
}

/// The requests of one run.
#[derive(Default)]
pub struct RunUsage {
    /// Their totals by thread. The key is empty for those of none.
    pub by_thread: Vec<UsageRow>,
    pub running: i64,
    /// The error of the last request of a main agent, if that failed.
    pub error: Option<String>,
}

impl Ledger {
    pub fn sessions_in(
        &self,
        project: Option<&str>,
        order: SessionOrder,
        limit: usize,
    ) -> Result<Vec<Session>> {
        let order = match order {
            SessionOrder::Time => "max(updated_ms)",
            SessionOrder::Cost => "coalesce(sum(cost), -1)",
            SessionOrder::Tokens => "sum(input + output)",
        };
        let query = format!(
            "SELECT session FROM agents WHERE {} AND ($1 IS NULL OR {})
            GROUP BY session ORDER BY {order} DESC, max(updated_ms) DESC LIMIT $2",
            self.scope.condition(),
            is_in_project("$1")
        );
        self.read(|database| {
            let ids =
                database.column(&query, params![project, limit.min(MAX_SESSIONS + 1) as i64])?;
            ids.into_iter()
                .map(|id| self.read_session(database, id))
                .collect()
        })
    }

    pub fn run_usage(&self, run: &str) -> Result<RunUsage> {
        let run = self.scope.stored(run);
        let last = "SELECT error FROM requests WHERE run = $1 AND kind IN ('main', 'compaction') \
                    AND parent IS NULL ORDER BY id DESC LIMIT 1";
        let running = "SELECT count(*) FROM requests WHERE run = $1 AND outcome = $2";
        self.read(|database| {
            Ok(RunUsage {
                by_thread: self.sum_requests(
                    database,
                    "thread",
                    "run = $1",
                    "min(id)",
                    params![run],
                )?,
                running: database
                    .column(running, params![run, Outcome::Running])?
                    .pop()
                    .unwrap_or_default(),
                error: database.column(last, params![run])?.pop().flatten(),
            })
        })
    }

    /// The sessions of a run, newest first.
    pub fn sessions_of_run(&self, run: &str) -> Result<Vec<Session>> {
        let query = "SELECT id FROM sessions WHERE run = $1 AND id IN (SELECT session FROM agents)
            ORDER BY updated_ms DESC";
        self.read(|database| {
            let ids = database.column(query, params![self.scope.stored(run)])?;
            ids.into_iter()
                .map(|id| self.read_session(database, id))
                .collect()
        })
    }
}
