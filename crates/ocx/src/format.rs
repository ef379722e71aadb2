//! Numbers and times as people read them, for the terminal and the dashboard alike.

use std::borrow::Borrow;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ocx_agent::Anatomy;
use ocx_agent::rules::cache::{CacheMiss, MissCause};
use ocx_engine::control::providers::QuotaView;
use ocx_engine::ledger::WasteRow;
use ocx_engine::ledger::{
    Agent, AttemptRecord, Changes, CheckReport, Estimated, ModelShare, Note, Outcome, Request,
    Step, Tokens,
};
use ocx_engine::providers::quotas::Reading;
use ocx_engine::transcripts::{Entry, EntryKind};
use ocx_policy::config::dollars;
use ocx_policy::quotas::Allowance;
use ocx_workspace::{ChangeKind, FileChange};

pub const UNKNOWN: &str = "–";

pub fn count(count: impl Borrow<i64>) -> String {
    let short = |scaled: f64, unit: &str| {
        format!("{}{unit}", format!("{scaled:.1}").trim_end_matches(".0"))
    };
    match *count.borrow() {
        count @ ..1000 => count.to_string(),
        count @ ..999_950 => short(count as f64 / 1e3, "k"),
        count @ ..999_950_000 => short(count as f64 / 1e6, "M"),
        count => short(count as f64 / 1e9, "B"),
    }
}

pub fn window(tokens: impl Borrow<Option<u64>>) -> String {
    tokens
        .borrow()
        .map_or(UNKNOWN.to_owned(), |tokens| count(tokens as i64))
}

/// Formats a cost. A sum that leaves out `unpriced` requests is marked as a lower bound.
pub fn cost(usd: impl Borrow<Option<f64>>, unpriced: impl Borrow<i64>) -> String {
    let bound = if *unpriced.borrow() > 0 { "≥" } else { "" };
    match *usd.borrow() {
        None if bound.is_empty() => UNKNOWN.to_owned(),
        None => "unknown".to_owned(),
        Some(usd) => format!("{bound}{}", dollars(usd)),
    }
}

/// A total of tokens, with `~` before it if a part of it is estimated.
pub fn total_tokens(tokens: impl Borrow<i64>, estimated: &Estimated) -> String {
    let mark = if estimated.tokens > 0 { "~" } else { "" };
    format!("{mark}{}", count(tokens))
}

/// [`cost`], with `~` before the dollars if a part of them is estimated.
pub fn total_cost(
    usd: impl Borrow<Option<f64>>,
    unpriced: impl Borrow<i64>,
    estimated: &Estimated,
) -> String {
    let text = cost(usd, unpriced);
    if estimated.tokens > 0 && estimated.cost_usd > 0.0 {
        text.replace('$', "~$")
    } else {
        text
    }
}

/// Explains the `~` of a total. `None` if no part of it is estimated.
pub fn estimate_note(estimated: &Estimated) -> Option<String> {
    let dollars = if estimated.cost_usd > 0.0 {
        format!(" ({})", cost(Some(estimated.cost_usd), 0))
    } else {
        String::new()
    };
    (estimated.tokens > 0).then(|| {
        format!(
            "~ includes {} estimated tokens{dollars}, for which a provider gave no count.",
            count(estimated.tokens)
        )
    })
}

pub fn request_cost(request: &Request) -> String {
    total_cost(
        request.cost_usd,
        i64::from(request.unpriced),
        &request.estimated_part(),
    )
}

pub fn attempt_cost(attempt: &AttemptRecord) -> String {
    total_cost(
        attempt.cost_usd,
        i64::from(attempt.unpriced),
        &attempt.estimated_part(),
    )
}

/// A price for a million tokens, which may have more digits than an amount.
fn rate(usd: f64) -> String {
    if (usd * 100.0 - (usd * 100.0).round()).abs() < 1e-6 {
        format!("${usd:.2}")
    } else {
        format!("${usd}")
    }
}

/// The rates that a round was billed at, and where they come from.
pub fn rates(attempt: &AttemptRecord) -> Option<String> {
    use ocx_engine::ledger::PriceSource;
    let rates = attempt.rates?;
    let source = match rates.source {
        PriceSource::Reply => return Some("the provider stated the cost in its reply".to_owned()),
        PriceSource::Stated => "your price, or the provider's listing",
        PriceSource::Published => "the published prices that ocx is built with",
    };
    let kinds = [
        (rates.input, "input"),
        (rates.cache_read, "cache read"),
        (rates.cache_write, "cache write"),
        (rates.output, "output"),
    ];
    let parts: Vec<_> = kinds
        .into_iter()
        .filter_map(|(usd, kind)| Some(format!("{} {kind}", rate(usd?))))
        .collect();
    Some(format!(
        "{} for a million tokens, from {source}",
        parts.join(", ")
    ))
}

/// An agent's last step, and its failures if it has had any.
pub fn progress(agent: &Agent) -> Option<String> {
    let progress = &agent.progress;
    let step = progress.last_step.as_ref()?;
    let failures = match (progress.failed_steps, progress.failures_in_a_row) {
        (0, _) => String::new(),
        (failed, 0 | 1) => format!("{failed} of {} steps failed; ", progress.step_count),
        (failed, run) => format!(
            "{failed} of {} steps failed, the last {run} in a row; ",
            progress.step_count
        ),
    };
    Some(format!(
        "{failures}last step ({}): {}",
        step_outcome(step),
        step_text(step)
    ))
}

/// A step's tool and arguments, with its error.
pub fn step_text(step: &Step) -> String {
    let call = format!(
        "{} {}",
        step.tool,
        step.arguments.as_deref().unwrap_or_default()
    );
    let error = step.error.as_ref().map(|line| format!(" → {line}"));
    format!("{}{}", call.trim_end(), error.unwrap_or_default())
}

/// How full an agent's window is, in per cent.
pub fn window_share(agent: &Agent) -> String {
    let share = agent.context.as_ref().and_then(Anatomy::share_of_window);
    share.map_or(UNKNOWN.to_owned(), |share| format!("{:.0}%", share * 100.0))
}

pub fn window_use(anatomy: &Anatomy) -> String {
    let tokens = count(anatomy.tokens as i64);
    match anatomy.share_of_window() {
        Some(share) => format!(
            "{tokens} of {} tokens ({:.0}%)",
            window(anatomy.window),
            share * 100.0
        ),
        None => format!("{tokens} tokens, of a window that is not known"),
    }
}

/// What fills a window, each with its estimated tokens.
pub fn window_parts(anatomy: &Anatomy) -> Vec<(String, String)> {
    let tools = anatomy.tools.iter().map(|group| {
        let whose = group
            .server
            .as_ref()
            .map_or("the client".to_owned(), |name| {
                format!("the MCP server {name}")
            });
        (
            format!("{} of {whose}", plural(group.count as usize, "tool")),
            group.tokens,
        )
    });
    let results = anatomy.largest_results.iter().map(|result| {
        let step = result
            .step
            .map(|number| format!(" in step {number}"))
            .unwrap_or_default();
        (
            format!("of that, the result of {}{step}", result.tool),
            result.tokens,
        )
    });
    let parts = [("instructions".to_owned(), anatomy.instructions)]
        .into_iter()
        .chain(tools)
        .chain([("history".to_owned(), anatomy.history)])
        .chain(results);
    parts
        .map(|(name, tokens)| (name, format!("~{}", count(tokens as i64))))
        .collect()
}

pub fn cache_miss(miss: &CacheMiss) -> String {
    let cause = match miss.cause {
        MissCause::Expired => format!(
            "expired after {}",
            plural(miss.idle_minutes as usize, "minute")
        ),
        MissCause::ModelChanged => "another model".to_owned(),
        MissCause::KeyChanged => "another key".to_owned(),
        other => serde_json::json!(other)
            .as_str()
            .unwrap_or_default()
            .replace('_', " "),
    };
    let usd = miss
        .cost_usd
        .map_or("at an unknown price".to_owned(), |usd| {
            format!("for {} more", dollars(usd))
        });
    format!(
        "{cause}: {} tokens were read anew, {usd}",
        count(miss.tokens as i64)
    )
}

pub fn waste_cause(row: &WasteRow) -> String {
    let detail = row.detail.as_deref().unwrap_or_default();
    match row.kind.as_str() {
        "cache_miss" => format!("cache misses: {}", detail.replace('_', " ")),
        "unused_mcp_tools" => format!("unused tools of the MCP server {detail}"),
        "undone" => "undone work".to_owned(),
        other => other.replace('_', " "),
    }
}

/// A line for each thing that is known of a quota.
pub fn quota(view: &QuotaView) -> Vec<String> {
    let line = |reading: &Reading, own: &Allowance| {
        let amount = |number: f64| match own.unit.as_deref() {
            Some("USD") => dollars(number),
            Some("%") => format!("{number:.0}%"),
            Some(unit) => format!("{number:.2} {unit}"),
            None => count(number as i64),
        };
        let limit = own
            .limit
            .filter(|_| own.unit.as_deref() != Some("%"))
            .map(|all| format!(" of {}", amount(all)));
        let reset = own.resets_ms.map(|ms| format!(", resets {}", time(ms)));
        let model = reading.model.as_ref().map(|model| format!(" for {model}"));
        format!(
            "{}{}: {}{} left at {}{}",
            own.name,
            model.unwrap_or_default(),
            amount(own.remaining),
            limit.unwrap_or_default(),
            time(reading.read_ms),
            reset.unwrap_or_default()
        )
    };
    let lines = view
        .readings
        .iter()
        .flat_map(|reading| reading.allowances.iter().map(move |own| line(reading, own)));
    lines.chain(view.problem.clone()).collect()
}

/// What heads an entry of a transcript.
pub fn entry_title(entry: &Entry) -> String {
    let name = entry.name.as_deref().unwrap_or_default();
    let what = match entry.kind {
        EntryKind::User => "told".to_owned(),
        EntryKind::Assistant => "said".to_owned(),
        EntryKind::Reasoning => "thought".to_owned(),
        EntryKind::Call => format!("called {name}"),
        EntryKind::Result => "result".to_owned(),
        EntryKind::Command if name.is_empty() => "output as the client kept it".to_owned(),
        EntryKind::Command => format!("output of {name}"),
        EntryKind::Summary => "summary".to_owned(),
        EntryKind::Notice => "notice".to_owned(),
    };
    let step = entry
        .step
        .map(|number| format!("step {number}, "))
        .unwrap_or_default();
    let exit = entry
        .exit_code
        .map(|code| format!(" (exit {code})"))
        .unwrap_or_default();
    ocx_engine::base::text::one_line(&format!("{step}{what}{exit}"))
}

/// The last part of a project's path.
pub fn project_name(project: &Option<String>) -> &str {
    let mut parts = project.as_deref().unwrap_or(UNKNOWN).rsplit(['/', '\\']);
    parts.find(|part| !part.is_empty()).unwrap_or("/")
}

pub fn price(model: &ocx_engine::control::providers::ModelView) -> String {
    match model.input_price.zip(model.output_price) {
        Some((input, output)) => format!("{} / {}", rate(input), rate(output)),
        None if model.entry.kind == ocx_policy::snapshot::Kind::Combo => "by target".to_owned(),
        None => "unknown".to_owned(),
    }
}

pub fn cache_rate(usage: &Tokens) -> String {
    usage
        .cache_rate()
        .map_or(UNKNOWN.to_owned(), |rate| format!("{:.0}%", rate * 100.0))
}

pub fn duration(ms: impl Borrow<i64>) -> String {
    match *ms.borrow() {
        ms @ ..1000 => format!("{ms} ms"),
        ms @ ..60_000 => format!("{:.1} s", ms as f64 / 1000.0),
        ms @ ..3_600_000 => format!("{}m {:02}s", ms / 60_000, ms / 1000 % 60),
        ms => format!("{}h {:02}m", ms / 3_600_000, ms / 60_000 % 60),
    }
}

/// Local time, with the date unless it is today's.
pub fn time(ms: impl Borrow<i64>) -> String {
    let local = |at| TimeZone::system().to_datetime(at);
    let at = local(Timestamp::from_millisecond(*ms.borrow()).unwrap_or_default());
    let day = if at.date() == local(Timestamp::now()).date() {
        String::new()
    } else {
        format!("{} ", at.date())
    };
    format!(
        "{day}{:02}:{:02}:{:02}",
        at.hour(),
        at.minute(),
        at.second()
    )
}

pub fn or_dash(text: &Option<String>) -> &str {
    text.as_deref().unwrap_or(UNKNOWN)
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn budget(budget: &ocx_policy::config::Budget) -> String {
    let tokens = budget
        .tokens
        .map(|tokens| format!("{} tokens", count(tokens as i64)));
    let limits = [
        tokens,
        budget.usd.map(dollars),
        budget.requests.map(|n| plural(n as usize, "request")),
    ];
    limits.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// The model that serves an agent or that it is waiting for, or else how many have served it.
pub fn model(agent: &Agent) -> String {
    let latest = agent.served_model.as_ref();
    let earlier = agent
        .models
        .iter()
        .filter(|share| share.requests > 0 && latest.is_some_and(|own| *own != share.model));
    match earlier.count() {
        0 => latest
            .map_or(or_dash(&agent.requested_model), String::as_str)
            .to_owned(),
        earlier => plural(earlier + 1, "model"),
    }
}

/// A line for each model's share of an agent. There is none if all went to the model that it is on.
pub fn model_shares(agent: &Agent) -> Vec<String> {
    let is_latest = |share: &ModelShare| agent.served_model.as_ref() == Some(&share.model);
    if agent.models.iter().all(is_latest) {
        return Vec::new();
    }
    let line = |share: &ModelShare| {
        format!(
            "{}{}: {:.0}% of tokens ({}), {}, {}",
            share.model,
            if is_latest(share) { " (latest)" } else { "" },
            100.0 * share.tokens as f64 / agent.tokens.max(1) as f64,
            total_tokens(share.tokens, &share.estimated),
            plural(share.requests as usize, "request"),
            total_cost(share.cost_usd, share.unpriced_requests, &share.estimated)
        )
    };
    agent.models.iter().map(line).collect()
}

/// A request's model, and the one that served it where they differ.
pub fn route(request: &Request) -> String {
    if request.outcome == Outcome::Completed && request.served_model.is_none() {
        return format!("{} → no model", request.requested_model);
    }
    let served = request
        .served_model
        .as_ref()
        .filter(|served| **served != request.requested_model);
    served.map_or(request.requested_model.clone(), |served| {
        format!("{} → {served}", request.requested_model)
    })
}

pub fn tokens(request: &Request) -> String {
    let Tokens {
        input_tokens,
        cached_tokens,
        output_tokens,
        reasoning_tokens,
        ..
    } = request.usage;
    let source = if request.estimated { ", estimated" } else { "" };
    format!(
        "{input_tokens} in ({cached_tokens} cached), {output_tokens} out ({reasoning_tokens} \
         reasoning){source}"
    )
}

pub fn check(report: &CheckReport) -> String {
    let status = report.status.as_str().replace('_', " ");
    let mut line = format!("check {status}: {}", report.reason);
    if report.sent_back > 0 {
        line += &format!("; sent back {}", plural(report.sent_back as usize, "time"));
    }
    if !report.changed_tests.is_empty() {
        line += &format!("; tests changed: {}", report.changed_tests.join(", "));
    }
    line
}

pub fn switches(agent: &Agent) -> impl Iterator<Item = String> {
    agent.switches.iter().map(|own| {
        let reason = own
            .reason
            .as_deref()
            .unwrap_or("its client asked for that model");
        format!("switched from {} to {}: {reason}", own.from, own.to)
    })
}

pub fn changed_path(file: &FileChange) -> String {
    match (file.status, &file.from) {
        (_, Some(from)) => format!("{from} → {}", file.path),
        (ChangeKind::Added, _) => format!("{} (new)", file.path),
        (ChangeKind::Deleted, _) => format!("{} (deleted)", file.path),
        _ => file.path.clone(),
    }
}

pub fn changed_lines(file: &FileChange) -> String {
    if file.binary {
        "binary".to_owned()
    } else {
        format!("+{} -{}", file.added, file.removed)
    }
}

pub fn changed_file(file: &FileChange) -> String {
    format!("{} {}", changed_path(file), changed_lines(file))
}

pub fn change_total(changes: &Changes) -> String {
    let files = plural(changes.files.len() + changes.files_not_shown, "file");
    format!("{files}, +{} -{}", changes.added, changes.removed)
}

/// What else there is to say of an agent's changes: an undo, and work that waits to be merged.
pub fn change_states(changes: &Changes) -> impl Iterator<Item = String> {
    let undone = (changes.undone_files > 0).then(|| {
        format!(
            "undone: changes in {}",
            plural(changes.undone_files, "file")
        )
    });
    let unmerged = changes
        .own_folder
        .iter()
        .map(|folder| format!("own folder, not merged: {folder}"));
    undone.into_iter().chain(unmerged)
}

pub fn step_outcome(step: &Step) -> String {
    step.exit_code
        .map_or(step.outcome.to_string(), |code| format!("exit {code}"))
}

pub fn note_state(note: &Note, agent: &Agent) -> String {
    match note.delivered_ms {
        Some(ms) => format!("delivered {}", time(ms)),
        None if agent.is_out_of_reach() => "not read: its client has ended".to_owned(),
        None if agent.is_active() => "waiting".to_owned(),
        None => "not read: it gets this only if it is given more work".to_owned(),
    }
}

/// Whose request this is: an agent's role, or the kind of call that was made for that agent.
pub fn requester(request: &Request) -> String {
    let is_own =
        matches!(request.kind.as_str(), "main" | "subagent") || request.kind == request.role;
    if is_own {
        request.role.clone()
    } else {
        format!("{} for {}", request.kind, request.role)
    }
}

/// Ends a message with a full stop, so that another can follow it.
pub fn sentence(text: &str) -> String {
    let text = text.trim_end();
    if text.ends_with(['.', '!', '?', '…']) {
        text.to_owned()
    } else {
        format!("{text}.")
    }
}

/// What the full test of a provider may cost.
pub fn test_cost(estimate: &ocx_engine::control::providers::Estimate) -> String {
    let cost = match estimate.usd {
        None => "Its price is not known".to_owned(),
        Some(0.0) => "That costs nothing".to_owned(),
        usd => format!(
            "That may cost up to {}, and is usually far less",
            self::cost(usd, 0)
        ),
    };
    format!(
        "This sends {} up to {} requests, with at most about {} tokens in and {} out. {cost}.",
        estimate.model,
        estimate.requests,
        count(estimate.input_tokens as i64),
        count(estimate.output_tokens as i64)
    )
}

/// What a member has spent, against their limit.
pub fn spending(spent: &ocx_engine::ledger::Spending, limit: impl Borrow<Option<f64>>) -> String {
    let known = (spent.usd > 0.0 || spent.unpriced_requests == 0).then_some(spent.usd);
    let limit = limit.borrow().map(|usd| format!(" of {}", dollars(usd)));
    total_cost(known, spent.unpriced_requests, &spent.estimated) + &limit.unwrap_or_default()
}
