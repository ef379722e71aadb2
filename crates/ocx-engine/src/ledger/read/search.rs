//! Finds past agents by what the ledger keeps of their work.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::locate::sql_list;
use crate::base::Result;
use crate::ledger::handle::Ledger;
use crate::ledger::records::Agent;
use crate::ledger::scope::is_in_project;
use crate::ledger::sql::params;

/// An agent, and the place in which the words were found.
#[derive(Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FoundAgent {
    #[serde(flatten)]
    pub agent: Agent,
    /// `task`, `answer`, `command` or `file`.
    pub found_in: String,
    /// The line that holds the words.
    pub excerpt: String,
}

fn excerpt(text: &str, words: &str) -> String {
    const LEAD_BYTES: usize = 40;
    let words = words.to_ascii_lowercase();
    let line = text
        .lines()
        .find(|line| line.to_ascii_lowercase().contains(&words))
        .unwrap_or(text);
    let found = line.to_ascii_lowercase().find(&words).unwrap_or(0);
    let start = line.floor_char_boundary(found.saturating_sub(LEAD_BYTES));
    let end = line.floor_char_boundary(found + words.len() + 3 * LEAD_BYTES);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!(
        "{}{}{}",
        mark(start > 0),
        &line[start..end],
        mark(end < line.len())
    )
}

impl Ledger {
    /// The latest first. `files` are threads with a path that holds the words, which only snapshots know.
    pub fn search_agents(
        &self,
        words: &str,
        project: Option<&str>,
        files: &[(String, String)],
        limit: usize,
    ) -> Result<Vec<FoundAgent>> {
        let holds = |column: &str| {
            format!("(strpos({column}, $1) > 0 OR strpos(lower({column}), lower($1)) > 0)")
        };
        let first_of = |table: &str, column: &str| {
            format!(
                "(SELECT {column} FROM {table}
                 WHERE {table}.thread = agents.thread AND {} LIMIT 1)",
                holds(column)
            )
        };
        let writers: Vec<_> = files.iter().map(|(thread, _)| thread.clone()).collect();
        let query = format!(
            "SELECT * FROM (
                SELECT thread, updated_ms, CASE WHEN {} THEN task END AS in_task,
                    CASE WHEN {} THEN result END AS in_answer,
                    {} AS in_command, {} AS in_file
                FROM agents WHERE {} AND ($2 IS NULL OR {})
            ) AS searched WHERE coalesce(in_task, in_answer, in_command, in_file) IS NOT NULL
                OR thread IN {}
            ORDER BY updated_ms DESC LIMIT {limit}",
            holds("task"),
            holds("result"),
            first_of("steps", "arguments"),
            first_of("changed_files", "path"),
            self.scope.condition(),
            is_in_project("$2"),
            sql_list(&writers)
        );
        self.read(|database| {
            let hits = database.all(&query, params![words, project], |row| {
                let thread: String = row.get("thread")?;
                let mut place = files
                    .iter()
                    .find(|(own, _)| *own == thread)
                    .map(|(_, path)| ("file", path.clone()));
                for name in ["file", "command", "answer", "task"] {
                    place = row
                        .get::<Option<String>>(&format!("in_{name}"))?
                        .map(|text| (name, text))
                        .or(place);
                }
                Ok((thread, place.unwrap_or_default()))
            })?;
            let mut found = Vec::new();
            for (thread, (place, text)) in hits {
                let agents = self.read_agents(database, "thread = $1", params![thread])?;
                found.extend(agents.into_iter().map(|agent| FoundAgent {
                    agent,
                    found_in: place.to_owned(),
                    excerpt: excerpt(&text, words),
                }));
            }
            Ok(found)
        })
    }
}
