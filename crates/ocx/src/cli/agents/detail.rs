//! What `ocx agent show` prints of one agent.

use crate::cli::client::source::{REFRESH, Source};
use crate::cli::terminal::output::{Output, clipped, quoted, say, say_json, terminal_width};
use crate::format::{self, or_dash};
use anyhow::Result;
use ocx_engine::base::text::one_line;
use ocx_engine::ledger::{AgentDetail, MAX_FILES, Step, StepOutcome};
use serde_json::json;

fn step_line(step: &Step) -> String {
    let took = step
        .duration_ms
        .map_or(format::UNKNOWN.to_owned(), format::duration);
    let line = format!(
        "{:>4}  {:<8} {took:>8} {:>8}  {} {}",
        step.number,
        format::step_outcome(step),
        format::cost(step.cost_usd, 0),
        step.tool,
        step.arguments.as_deref().unwrap_or_default()
    );
    let error = step.error.as_ref().map(|line| {
        format!(
            "\n{}",
            clipped(&format!("      → {line}"), terminal_width())
        )
    });
    clipped(line.trim_end(), terminal_width()) + &error.unwrap_or_default()
}

pub fn heading(detail: &AgentDetail) -> Vec<String> {
    let agent = &detail.agent;
    let mut lines = vec![format!(
        "{} ({}) on {}, thread {}",
        agent.name,
        agent.role,
        format::model(agent),
        agent.thread_id
    )];
    lines.extend(
        agent
            .project
            .iter()
            .map(|project| format!("project: {project}")),
    );
    lines.push(match agent.task.as_deref() {
        Some("[encrypted]") => "task: encrypted by ChatGPT, so ocx cannot read it".to_owned(),
        task => format!("task: {}", task.unwrap_or("(not recorded)")),
    });
    lines.extend(
        agent
            .reason
            .iter()
            .map(|reason| format!("asked for {}; {reason}", or_dash(&agent.requested_model))),
    );
    lines.extend(
        detail
            .steps
            .first()
            .filter(|first| first.number > 1)
            .map(|first| format!("Its first {} steps are no longer kept.", first.number - 1)),
    );
    lines.iter().map(|line| one_line(line)).collect()
}

/// Lists an agent's changed files, notes and warnings.
fn events(detail: &AgentDetail) -> impl Iterator<Item = String> {
    let changes = detail.agent.changes.as_ref();
    let counted = changes.map_or(&[][..], |changes| &changes.files);
    let files = detail.files.iter().map(|path| {
        let file = counted.iter().find(|file| file.path == *path);
        format!(
            "changed: {}",
            file.map_or(path.clone(), format::changed_file)
        )
    });
    let gaps = changes.into_iter().flat_map(|changes| &changes.not_covered);
    let states = changes.into_iter().flat_map(format::change_states);
    let commands = detail
        .commands
        .iter()
        .map(|own| format!("still running (process {}): {}", own.pid, own.command));
    let notes = detail
        .notes
        .iter()
        .filter(|note| note.from_user)
        .map(|note| {
            format!(
                "note ({}): {}",
                format::note_state(note, &detail.agent),
                note.text
            )
        });
    let cut = (detail.files.len() >= MAX_FILES)
        .then(|| format!("Only its first {MAX_FILES} changed files are listed."));
    let warnings = detail
        .agent
        .warnings
        .iter()
        .map(|warning| format!("warning ({}): {}", warning.kind, warning.message));
    files
        .chain(cut)
        .chain(gaps.map(|gap| format!("not covered: {gap}")))
        .chain(states)
        .chain(format::switches(&detail.agent))
        .chain(detail.agent.check.iter().map(format::check))
        .chain(commands)
        .chain(notes)
        .chain(warnings)
        .map(|line| one_line(&line))
}

pub fn totals(detail: &AgentDetail) -> Vec<String> {
    let agent = &detail.agent;
    let mut lines = vec![format!(
        "{}: {}, {} tokens, {}, {}",
        agent.state,
        format::plural(agent.requests as usize, "request"),
        format::total_tokens(agent.tokens, &agent.estimated),
        format::total_cost(agent.cost_usd, agent.unpriced_requests, &agent.estimated),
        format::duration(agent.ended_ms() - agent.started_ms)
    )];
    lines.extend(format::model_shares(agent));
    lines.extend(format::estimate_note(&agent.estimated));
    lines
}

fn ending(detail: &AgentDetail) -> Vec<String> {
    let agent = &detail.agent;
    let mut lines = totals(detail);
    if let Some(anatomy) = &agent.context {
        lines.push(format!("window: {}", format::window_use(anatomy)));
        let parts = format::window_parts(anatomy).into_iter();
        lines.extend(parts.map(|(name, tokens)| one_line(&format!("  {tokens:>7}  {name}"))));
    }
    lines.extend(
        detail
            .cache_misses
            .iter()
            .map(|miss| format!("cache miss, {}", format::cache_miss(miss))),
    );
    lines.extend(
        agent
            .activity
            .iter()
            .map(|activity| format!("now: {}", one_line(activity))),
    );
    lines.extend(
        detail
            .error
            .iter()
            .map(|error| format!("error: {}", one_line(error))),
    );
    let label = if agent.is_active() {
        "its last answer"
    } else {
        "answer"
    };
    lines.extend(
        detail
            .result
            .iter()
            .map(|result| format!("{label}:\n{}", quoted(result))),
    );
    lines
}

/// Prints each line once. With JSON, it prints the whole agent whenever that has changed.
pub async fn follow(source: &Source, mut detail: AgentDetail, out: Output) -> Result<()> {
    let mut printed = std::collections::HashSet::new();
    let mut last_json = String::new();
    loop {
        // The agent's client may have exited before the proxy has written the last records.
        if detail.agent.status == ocx_engine::ledger::Status::Abandoned {
            source.flush_proxy().await;
            tokio::time::sleep(REFRESH).await;
            detail = source.agent(&detail.agent.thread_id).await?;
        }
        let has_ended = !detail.agent.is_active();
        if out.json {
            let line = json!(detail).to_string();
            if line != last_json {
                say_json(&line);
            }
            last_json = line;
        } else {
            let steps = detail.steps.iter().map(|step| match step.outcome {
                StepOutcome::Pending if !has_ended => clipped(
                    &format!(
                        "{:>4}  started: {} {}",
                        step.number,
                        step.tool,
                        step.arguments.as_deref().unwrap_or_default()
                    ),
                    terminal_width(),
                ),
                _ => step_line(step),
            });
            let lines = heading(&detail)
                .into_iter()
                .chain(steps)
                .chain(events(&detail));
            lines
                .filter(|line| printed.insert(line.clone()))
                .for_each(say);
            if has_ended {
                ending(&detail).iter().for_each(say);
            }
        }
        if has_ended {
            return Ok(());
        }
        tokio::time::sleep(REFRESH).await;
        detail = source.agent(&detail.agent.thread_id).await?;
    }
}

pub fn lines(detail: &AgentDetail) -> Vec<String> {
    let steps = detail.steps.iter().map(step_line);
    heading(detail)
        .into_iter()
        .chain(steps)
        .chain(events(detail))
        .chain(ending(detail))
        .collect()
}
