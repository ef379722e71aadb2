//! `ocx logs`.

use anyhow::Result;
use clap::Subcommand;
use ocx_engine::base::text::one_line;
use ocx_engine::control::agents::SessionQuery;
use ocx_engine::ledger::{Outcome, Request, RequestFilter};
use serde_json::json;

use crate::cli::client::source::{REFRESH, Source};
use crate::cli::terminal::output::{Output, note, say, say_json, table};
use crate::format::{self, or_dash};

/// The arguments of `ocx logs`.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ocx logs --follow\n  ocx logs --outcome failed\n  ocx logs explain \
                  42"
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Keep printing new requests
    #[arg(long, short)]
    follow: bool,
    #[arg(long, default_value_t = 30)]
    limit: u32,
    /// Only requests that asked for or tried this model
    #[arg(long)]
    model: Option<String>,
    /// Only requests that tried this provider
    #[arg(long)]
    provider: Option<String>,
    /// completed, incomplete, failed, cancelled, stopped, budget, running or interrupted
    #[arg(long)]
    outcome: Option<String>,
    /// Only this role's requests
    #[arg(long)]
    role: Option<String>,
    /// Only this member's requests
    #[arg(long)]
    member: Option<String>,
    /// Only this folder's project
    #[arg(long, value_name = "DIR")]
    project: Option<std::path::PathBuf>,
    /// Only requests whose error holds these words
    #[arg(long)]
    error: Option<String>,
    /// A time ago such as 2h, or a date such as "2026-05-01 14:00"
    #[arg(long)]
    since: Option<String>,
    /// In the same forms
    #[arg(long)]
    until: Option<String>,
    /// Only this session: its id or a thread's, or the start of one
    #[arg(long)]
    session: Option<String>,
}

#[derive(Subcommand)]
enum Action {
    /// One request: each attempt, and why it went where it did
    Explain {
        /// Its number, or the id in its reply's headers
        id: String,
    },
}

fn log_line(request: &Request) -> String {
    let model = format::route(request);
    let warned = if request.warning.is_some() {
        "  (has a warning)"
    } else {
        ""
    };
    let project = request
        .project
        .as_ref()
        .map(|_| format!("  in {}", format::project_name(&request.project)))
        .unwrap_or_default();
    let line = format!(
        "{:>6}  {}  {:<10} {:<11} {:>7} tokens {:>9} {:>8}  {model}{project}{warned}",
        request.id,
        format::time(request.started_ms),
        request.kind,
        request.outcome,
        format::count(request.usage.total()),
        format::request_cost(request),
        format::duration(request.duration_ms),
    );
    one_line(&line)
}

fn explanation(request: &Request) -> String {
    let first = request
        .first_content_ms
        .map(|ms| format!(", first content after {}", format::duration(ms)))
        .unwrap_or_default();
    let lines = [
        (
            "request",
            format!(
                "{} ({}, role {}), {}",
                request.id, request.kind, request.role, request.outcome
            ),
        ),
        ("id", or_dash(&request.request_id).to_owned()),
        ("thread", or_dash(&request.thread_id).to_owned()),
        ("member", or_dash(&request.member).to_owned()),
        ("project", or_dash(&request.project).to_owned()),
        (
            "requested",
            format!(
                "{}, effort {}",
                request.requested_model,
                or_dash(&request.requested_effort)
            ),
        ),
        (
            "served",
            format!(
                "{}, effort {}",
                or_dash(&request.served_model),
                or_dash(&request.served_effort)
            ),
        ),
        ("reason", or_dash(&request.reason).to_owned()),
        ("error", or_dash(&request.error).to_owned()),
        ("warning", or_dash(&request.warning).to_owned()),
        ("waited", format::duration(request.waited_ms)),
        ("tokens", format::tokens(request)),
        (
            "cache miss",
            request
                .cache_miss
                .as_ref()
                .map_or(format::UNKNOWN.to_owned(), format::cache_miss),
        ),
        ("cost", format::request_cost(request)),
        (
            "time",
            format!(
                "{}, took {}{first}",
                format::time(request.started_ms),
                format::duration(request.duration_ms)
            ),
        ),
    ];
    let attempts = request.attempts.iter().map(|own| {
        let credential = or_dash(&own.credential).to_owned();
        let detail = own.detail.clone().unwrap_or_default();
        vec![
            own.model.clone(),
            own.outcome.to_string(),
            credential,
            format::duration(own.duration_ms),
            format::count(own.usage.total()),
            format::attempt_cost(own),
            detail,
        ]
    });
    let attempts = table(
        &[
            "ATTEMPT", "OUTCOME", "WITH", "TIME", "TOKENS", "COST", "DETAIL",
        ],
        attempts,
    );
    let rates = request.attempts.iter().filter_map(|own| {
        Some(one_line(&format!(
            "rates of {}: {}",
            own.model,
            format::rates(own)?
        )))
    });
    let rates: String = rates.map(|line| format!("\n{line}")).collect();
    format!(
        "{}\n\n{attempts}{rates}",
        table(&[], lines.map(|(label, text)| vec![label.to_owned(), text]))
    )
}

/// Prints each request once, when it has ended.
async fn follow(source: &Source, mut filter: RequestFilter, out: Output) -> Result<()> {
    let print = |request: &Request| {
        if out.json {
            say_json(&json!(request).to_string());
        } else {
            say(log_line(request));
        }
    };
    let mut open: Vec<i64> = Vec::new();
    let mut next = None;
    loop {
        // A running request may come to match the filter later, so all new ones are watched.
        let unfiltered = RequestFilter {
            from: next,
            limit: Some(u32::MAX),
            ..RequestFilter::default()
        };
        let new = source.requests(&unfiltered).await?.requests;
        let (running, ended): (Vec<_>, Vec<_>) = new
            .iter()
            .partition(|request| request.outcome == Outcome::Running);
        let mut to_print: Vec<i64> = ended.iter().map(|request| request.id).collect();
        for id in std::mem::take(&mut open) {
            match source.request(&id.to_string()).await {
                Ok(request) if request.outcome == Outcome::Running => open.push(id),
                _ => to_print.push(id),
            }
        }
        open.extend(running.iter().map(|request| request.id));
        if next.is_some() {
            filter.from = to_print.iter().min().copied();
            filter.limit = Some(u32::MAX);
        }
        if !to_print.is_empty() {
            let oldest_new = new.last().map_or(0, |oldest| oldest.id);
            let is_due = |request: &&Request| {
                to_print.contains(&request.id) || next.is_none() && request.id < oldest_new
            };
            source
                .requests(&filter)
                .await?
                .requests
                .iter()
                .rev()
                .filter(is_due)
                .for_each(print);
        }
        next = new.first().map(|newest| newest.id + 1).or(next).or(Some(0));
        tokio::time::sleep(REFRESH).await;
    }
}

/// Fails if the ledger holds neither a request nor an agent of this session.
async fn check_session(source: &Source, id: &str) -> Result<()> {
    let session = Some(id.to_owned());
    let any = RequestFilter {
        session: session.clone(),
        limit: Some(1),
        ..RequestFilter::default()
    };
    if source.requests(&any).await?.requests.is_empty() {
        source
            .sessions(&SessionQuery {
                session,
                ..SessionQuery::default()
            })
            .await?;
    }
    Ok(())
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let source = Source::open().await?;
    if let Some(Action::Explain { id }) = &args.action {
        let request = source.request(id).await?;
        out.show(&request, || explanation(&request));
        return Ok(());
    }
    let filter = RequestFilter {
        model: args.model,
        provider: args.provider,
        outcome: args.outcome,
        session: args.session,
        role: args.role,
        member: args.member,
        project: crate::cli::client::source::project_of(args.project)?,
        error: args.error,
        since: args.since,
        until: args.until,
        limit: Some(args.limit),
        ..RequestFilter::default()
    };
    if args.follow {
        return follow(&source, filter, out).await;
    }
    let page = source.requests(&filter).await?;
    if let Some(id) = &filter.session
        && page.requests.is_empty()
    {
        check_session(&source, id).await?;
    }
    let lines: Vec<_> = page.requests.iter().rev().map(log_line).collect();
    out.show(&page, || {
        if lines.is_empty() {
            "No request was found.".to_owned()
        } else {
            lines.join("\n")
        }
    });
    if page.more && !out.json {
        note(format!(
            "These are the latest {}. --limit and --until reach older ones.",
            format::plural(lines.len(), "request")
        ));
    }
    Ok(())
}
