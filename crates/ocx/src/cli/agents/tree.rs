//! `ocx agent tree`.

use std::io::IsTerminal;

use anyhow::Result;
use ocx_engine::control::agents::SessionQuery;
use ocx_engine::ledger::{Agent, Changes, Session};
use serde_json::json;

use crate::cli::client::source::{REFRESH, Source, here};
use crate::cli::terminal::output::{
    Output, clipped, say, say_json, table, terminal_width, wrapped,
};
use crate::format::{self, or_dash};

const COLUMNS: [&str; 11] = [
    "AGENT", "STATUS", "MODEL", "EFFORT", "REQS", "TOKENS", "CACHE", "WINDOW", "COST", "TIME",
    "THREAD",
];
/// The columns to drop on a narrow terminal, in that order.
const OPTIONAL_COLUMNS: [&str; 8] = [
    "THREAD", "CACHE", "EFFORT", "WINDOW", "REQS", "TIME", "TOKENS", "MODEL",
];

const MAX_NAMED_FILES: usize = 8;

/// The arguments of `ocx agent tree`.
#[derive(clap::Args)]
pub struct Args {
    /// A session's or a thread's id, or its start; by default the latest session of this folder
    session: Option<String>,
    /// Keep it open: a screen from which to steer, or into a pipe the tree at each change
    #[arg(long)]
    watch: bool,
    /// With --json, how many sessions to list [default: 20]
    #[arg(long)]
    limit: Option<usize>,
}

/// One agent's place in the drawing.
struct Branch<'s> {
    agent: &'s Agent,
    lead: String,
    /// The prefix for the lines under this agent.
    indent: String,
}

fn add_branches<'s>(agent: &'s Agent, lead: String, indent: &str, branches: &mut Vec<Branch<'s>>) {
    let stem = if agent.children.is_empty() {
        "  "
    } else {
        "│ "
    };
    branches.push(Branch {
        agent,
        lead,
        indent: format!("{indent}{stem}"),
    });
    for (index, child) in agent.children.iter().enumerate() {
        let (fork, line) = if index + 1 == agent.children.len() {
            ("└─ ", "   ")
        } else {
            ("├─ ", "│  ")
        };
        add_branches(
            child,
            format!("{indent}{fork}"),
            &format!("{indent}{line}"),
            branches,
        );
    }
}

impl Branch<'_> {
    fn cells(&self) -> Vec<String> {
        let Branch { agent, lead, .. } = self;
        let role = if agent.role == agent.name {
            String::new()
        } else {
            format!(" ({})", agent.role)
        };
        vec![
            format!("{lead}{}{role}", agent.name),
            agent.state.to_string(),
            format::model(agent),
            or_dash(&agent.effort).to_owned(),
            agent.requests.to_string(),
            format::total_tokens(agent.tokens, &agent.estimated),
            format::cache_rate(&agent.usage),
            format::window_share(agent),
            format::total_cost(agent.cost_usd, agent.unpriced_requests, &agent.estimated),
            format::duration(agent.ended_ms() - agent.started_ms),
            agent.thread_id.clone(),
        ]
    }

    fn details(&self, width: usize) -> Vec<String> {
        let Branch { agent, indent, .. } = self;
        let is_root = agent.parent.is_none();
        let names_client = is_root && !matches!(agent.client.as_str(), "codex" | "");
        let client = names_client.then(|| agent.client.clone());
        let member = if is_root { agent.member.clone() } else { None };
        let project = if is_root { agent.project.clone() } else { None };
        let brief = [
            ("project", &project),
            ("member", &member),
            ("client", &client),
            ("task", &agent.task),
            ("now", &agent.activity),
        ]
        .into_iter()
        .filter_map(|(label, text)| {
            Some(clipped(
                &format!("{indent}{label}: {}", text.as_ref()?),
                width,
            ))
        });
        let reason = agent.reason.iter().map(|reason| {
            format!(
                "{} asked for {}; {reason}",
                agent.name,
                or_dash(&agent.requested_model)
            )
        });
        let warnings = agent
            .warnings
            .iter()
            .map(|warning| format!("warning ({}): {}", warning.kind, warning.message));
        brief
            .chain(format::progress(agent).map(|text| clipped(&format!("{indent}{text}"), width)))
            .chain(
                format::model_shares(agent)
                    .into_iter()
                    .chain(agent.changes.iter().flat_map(change_lines))
                    .chain(agent.check.iter().map(format::check))
                    .chain(format::switches(agent))
                    .chain(reason)
                    .chain(warnings)
                    .map(|text| wrapped(indent, &text, width)),
            )
            .collect()
    }
}

fn change_lines(changes: &Changes) -> Vec<String> {
    let mut named: Vec<_> = changes
        .files
        .iter()
        .take(MAX_NAMED_FILES)
        .map(format::changed_file)
        .collect();
    if changes.files.len() > MAX_NAMED_FILES {
        named.push(format!(
            "and more: {} in all",
            format::change_total(changes)
        ));
    }
    let files = (!named.is_empty()).then(|| format!("changed: {}", named.join(", ")));
    let gaps = changes
        .not_covered
        .first()
        .map(|first| match changes.not_covered.len() - 1 {
            0 => format!("not covered: {first}"),
            more => format!("not covered: {first}; and {more} more"),
        });
    files
        .into_iter()
        .chain(gaps)
        .chain(format::change_states(changes))
        .collect()
}

pub fn draw(session: &Session) -> String {
    let lines: Vec<_> = lines(session, terminal_width())
        .into_iter()
        .map(|(_, line)| line)
        .collect();
    lines.join("\n")
}

/// The lines of a tree. The first line of each agent comes with that agent.
pub fn lines(session: &Session, width: usize) -> Vec<(Option<&Agent>, String)> {
    let totals = &session.totals;
    let mut branches = Vec::new();
    add_branches(&session.root, String::new(), "", &mut branches);
    let mut rows: Vec<_> = branches.iter().map(Branch::cells).collect();
    rows.push(vec![
        "total".to_owned(),
        format!("{} active", totals.active),
        String::new(),
        String::new(),
        totals.requests.to_string(),
        format::total_tokens(totals.tokens, &totals.estimated),
        format::cache_rate(&totals.usage),
        String::new(),
        format::total_cost(totals.cost_usd, totals.unpriced_requests, &totals.estimated),
        format::duration(totals.ended_ms - totals.started_ms),
        String::new(),
    ]);
    let mut lines = Vec::new();
    for (index, line) in fitted_table(rows, width).lines().enumerate() {
        let branch = index.checked_sub(1).and_then(|index| branches.get(index));
        lines.push((branch.map(|branch| branch.agent), clipped(line, width)));
        let details = branch
            .map(|branch| branch.details(width).join("\n"))
            .unwrap_or_default();
        lines.extend(details.lines().map(|line| (None, line.to_owned())));
    }
    let unlisted = (totals.agents_not_shown > 0).then(|| {
        format!(
            "The total includes {} that are not listed.",
            format::plural(totals.agents_not_shown, "agent")
        )
    });
    for note in format::estimate_note(&totals.estimated)
        .into_iter()
        .chain(unlisted)
    {
        lines.extend(
            wrapped("", &note, width)
                .lines()
                .map(|line| (None, line.to_owned())),
        );
    }
    lines
}

fn fitted_table(mut rows: Vec<Vec<String>>, width: usize) -> String {
    let mut header = COLUMNS.to_vec();
    for name in OPTIONAL_COLUMNS {
        if table(&header, rows.clone())
            .lines()
            .all(|line| console::measure_text_width(line) <= width)
        {
            break;
        }
        if let Some(index) = header.iter().position(|own| *own == name) {
            header.remove(index);
            rows.iter_mut().for_each(|row| drop(row.remove(index)));
        }
    }
    table(&header, rows)
}

pub const NO_SESSION: &str = "No agent has run yet. Start one with `ocx codex`.";

impl Args {
    pub fn is_screen(&self, out: Output) -> bool {
        self.watch && !out.json && std::io::stdout().is_terminal() && std::io::stdin().is_terminal()
    }

    pub fn query(&self, out: Output) -> SessionQuery {
        SessionQuery {
            session: self.session.clone(),
            latest: !out.json,
            location: here(),
            limit: self.limit,
            ..SessionQuery::default()
        }
    }
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let source = Source::open().await?;
    let query = args.query(out);
    let mut shown = String::new();
    loop {
        let found = source.sessions(&query).await?;
        let drawn = || found.sessions.first().map_or(NO_SESSION.to_owned(), draw);
        let text = if out.json {
            json!(found).to_string()
        } else {
            drawn()
        };
        if text != shown {
            if out.json {
                say_json(&text);
            } else {
                say(&text);
            }
        }
        if !args.watch {
            return Ok(());
        }
        shown = text;
        tokio::time::sleep(REFRESH).await;
    }
}
