//! What could have been saved. Each dollar of a request goes to one cause at most.

use std::collections::{BTreeMap, HashSet};

use ocx_agent::rules::cache::MissCause;
use ocx_agent::{Repeat, mcp_server};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::usage::UsageQuery;
use crate::base::Result;
use crate::ledger::handle::Ledger;
use crate::ledger::records::{AttemptOutcome, Request};
use crate::ledger::scope::is_in_project;
use crate::ledger::sql::params;
use crate::ledger::tables::requests;

/// One cause of waste.
#[derive(Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WasteRow {
    /// `cache_miss`, `failed_rounds`, `loops`, `polling`, `undone` or `unused_mcp_tools`.
    pub kind: String,
    /// A miss's cause, or the MCP server.
    pub detail: Option<String>,
    /// Of requests, or of failed rounds.
    pub count: i64,
    /// The sum of the costs that are known. Null when none is.
    pub cost_usd: Option<f64>,
    /// How many of `count` have no known price.
    pub unpriced: i64,
    /// The setting that would help.
    pub advice: String,
}

/// The causes of waste, dearest first.
#[derive(Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waste {
    pub rows: Vec<WasteRow>,
    /// Null if there is waste, and none of it has a known price.
    pub wasted_usd: Option<f64>,
    /// What all requests of the range are known to have cost. Null if no cost is known.
    pub spent_usd: Option<f64>,
}

const FAILED: &str =
    "Put a steadier provider first, with `ocx agent fallback set` or in the combo.";
const LOOPS: &str = "Give the role a --rescue model or a budget; `ocx agent brakes set --loops \
                     on` ends looping children.";
const POLLING: &str = "`ocx agent brakes set --cheap-waits on` covers waits for children; ask for \
                       longer waits on commands in AGENTS.md.";
const UNDONE: &str =
    "Give the role a --check or a --reviewer; `ocx agent stats` shows whose work is undone.";
const UNUSED: &str =
    "Switch the server off in the client, or run `ocx config set toolSearch true`.";

/// None for a miss that nothing could have spared.
fn miss_advice(cause: MissCause) -> Option<&'static str> {
    Some(match cause {
        MissCause::FirstRequest => return None,
        MissCause::Expired => {
            "`ocx config set cacheRetention long` keeps prompts longer where a provider allows it; \
             its writes cost more."
        }
        MissCause::Compaction => "Compact less often: raise the cap with `ocx models context`.",
        MissCause::ModelChanged => {
            "Each move, fallback and summaryModel reads the prompt anew; see `ocx agent fallback`."
        }
        MissCause::KeyChanged => {
            "Each key has its own cache; `ocx account list` shows which keys are failing."
        }
        MissCause::ToolsChanged => {
            "Add MCP servers and change a role's tools between sessions, not within one."
        }
        MissCause::InstructionsChanged => {
            "Change instructions and permissions between sessions, not within one."
        }
        MissCause::EffortChanged => "Keep one effort in a thread; `ocx effort` can pin it.",
        MissCause::HistoryChanged => {
            "The client rewrote its history, as it does when you go back; no setting of ocx's \
             helps."
        }
        MissCause::Unknown => {
            "`ocx provider test NAME --full` shows whether the provider caches at all."
        }
    })
}

#[derive(Default)]
struct Tally {
    rows: BTreeMap<(&'static str, Option<String>), WasteRow>,
    spent_usd: Option<f64>,
}

impl Tally {
    fn count(&mut self, kind: &'static str, detail: Option<&str>, advice: &str, usd: Option<f64>) {
        let detail = detail.map(str::to_owned);
        let blank = || WasteRow {
            kind: kind.to_owned(),
            detail: detail.clone(),
            advice: advice.to_owned(),
            ..WasteRow::default()
        };
        let row = self
            .rows
            .entry((kind, detail.clone()))
            .or_insert_with(blank);
        row.count += 1;
        row.unpriced += i64::from(usd.is_none());
        row.cost_usd = row.cost_usd.into_iter().chain(usd).reduce(|a, b| a + b);
    }

    fn add(&mut self, request: &Request, is_undone: bool, called: &HashSet<String>) {
        self.spent_usd = self
            .spent_usd
            .into_iter()
            .chain(request.cost_usd)
            .reduce(|a, b| a + b);
        let billed = request.attempts.iter().filter(|round| round.is_billed());
        let (failed, others): (Vec<_>, Vec<_>) =
            billed.partition(|round| round.outcome == AttemptOutcome::Failed);
        failed
            .iter()
            .for_each(|round| self.count("failed_rounds", None, FAILED, round.cost_usd));
        let Some(first) = others.first() else { return };
        let rest = others
            .iter()
            .filter_map(|round| round.cost_usd)
            .reduce(|a, b| a + b);
        match request.repeat {
            _ if is_undone => return self.count("undone", None, UNDONE, rest),
            Some(Repeat::Loop) => return self.count("loops", None, LOOPS, rest),
            Some(Repeat::Poll) => return self.count("polling", None, POLLING, rest),
            None => {}
        }
        // A provider's own figure may be below the listed prices that the parts are worked out from.
        let mut left = rest.unwrap_or(0.0);
        let mut take = |usd: Option<f64>| {
            usd.map(|usd| {
                let part = usd.min(left);
                left -= part;
                part
            })
        };
        let miss = request
            .cache_miss
            .and_then(|miss| Some((miss, miss_advice(miss.cause)?)));
        if let Some((miss, advice)) = miss {
            self.count(
                "cache_miss",
                serde_json::json!(miss.cause).as_str(),
                advice,
                take(miss.cost_usd),
            );
        }
        // What a miss adds to the tools' cached price has just been counted.
        let is_cached = miss.is_some() || first.usage.cached_tokens > 0;
        let rate = first.rates.and_then(|rates| {
            if is_cached {
                rates.cache_read
            } else {
                rates.cache_write.or(rates.input)
            }
        });
        for (server, tokens) in request
            .mcp_tool_tokens
            .iter()
            .filter(|(server, _)| !called.contains(*server))
        {
            self.count(
                "unused_mcp_tools",
                Some(server),
                UNUSED,
                take(rate.map(|rate| rate * *tokens as f64 / 1e6)),
            );
        }
    }
}

impl Ledger {
    /// From the requests that are still kept.
    pub fn waste(&self, query: &UsageQuery) -> Result<Waste> {
        let (first, end) = query.bounds_ms()?;
        let params = params![first, end, query.project];
        let chosen = format!(
            "FROM requests WHERE {} AND started_ms >= $1 AND started_ms < $2
                AND ($3 IS NULL OR {})",
            self.scope.condition(),
            is_in_project("$3")
        );
        let tools = format!(
            "SELECT DISTINCT tool FROM steps WHERE substr(tool, 1, 5) = 'mcp__' AND thread IN \
             (SELECT thread {chosen})"
        );
        let with_undos = format!(
            "SELECT *, (SELECT count(*) FROM tasks
                WHERE tasks.thread = requests.thread AND undone = 1
                AND started_ms + duration_ms BETWEEN greatest(given_ms, undone_from_ms) AND ended_ms
            ) AS is_undone {chosen}"
        );
        let tally = self.read(|database| {
            let tools = database.column::<String>(&tools, params)?;
            let called = tools
                .iter()
                .filter_map(|tool| mcp_server(tool))
                .map(str::to_owned)
                .collect();
            let mut tally = Tally::default();
            database.each(&with_undos, params, &mut |row| {
                tally.add(&requests::from_row(&row)?, row.flag("is_undone")?, &called);
                Ok(())
            })?;
            Ok(tally)
        })?;
        let mut rows: Vec<_> = tally
            .rows
            .into_values()
            .filter(|row| row.cost_usd != Some(0.0) || row.unpriced > 0)
            .collect();
        rows.sort_by(|a, b| {
            b.cost_usd
                .unwrap_or(0.0)
                .total_cmp(&a.cost_usd.unwrap_or(0.0))
        });
        let wasted_usd = rows
            .iter()
            .filter_map(|row| row.cost_usd)
            .reduce(|a, b| a + b)
            .or(rows.is_empty().then_some(0.0));
        Ok(Waste {
            rows,
            wasted_usd,
            spent_usd: tally.spent_usd,
        })
    }
}
