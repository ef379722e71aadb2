//! `ocx agent show`, `say`, `move`, `stop` and `resume`.

use anyhow::Result;
use axum::http::Method;
use ocx_engine::base::text::one_line;
use ocx_engine::control::Control;
use ocx_engine::ledger::{AgentDetail, MAX_FILES, Step, StepOutcome};
use serde_json::{Value, json};

use crate::cli::client::source::{REFRESH, Source, here};
use crate::cli::terminal::output::{
    Output, clipped, note, plain, quoted, say, say_json, terminal_width,
};
use crate::format::{self, or_dash};

/// The commands that are about one agent.
#[derive(clap::Subcommand)]
pub enum Action {
    /// One agent's task, steps, changed files and answer
    Show {
        /// A thread's id, its start, or a name in this folder's session
        agent: String,
        /// Keep printing until it has ended
        #[arg(long, short)]
        follow: bool,
    },
    /// Add your words to an agent's next request
    Say {
        /// A thread's id, its start, or a name in this folder's session
        agent: String,
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// End a running agent, and the commands that it started
    Stop {
        /// A thread's id, its start, or a name in this folder's session
        #[arg(required_unless_present = "all")]
        agent: Option<String>,
        /// Every child of this folder's session, or of AGENT's
        #[arg(long)]
        all: bool,
        /// What its parent is told
        #[arg(long)]
        reason: Option<String>,
    },
    /// Move an agent to another model, from its next request on
    Move {
        /// A thread's id, its start, or a name in this folder's session
        agent: String,
        model: String,
    },
    /// Let a stopped child take a follow-up
    Resume {
        /// A thread's id, its start, or a name in this folder's session
        agent: String,
    },
}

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

fn heading(detail: &AgentDetail) -> Vec<String> {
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
        .map(|note| format!("note ({}): {}", format::note_state(note), note.text));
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

fn ending(detail: &AgentDetail) -> Vec<String> {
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
async fn follow(source: &Source, mut detail: AgentDetail, out: Output) -> Result<()> {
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

/// Prints the reply to an order, whose note is its whole text.
fn report(reply: &Value, out: Output) {
    out.show(reply, || plain(&reply["note"]));
    if !out.json {
        for warning in reply["warnings"].as_array().into_iter().flatten() {
            note(format!("warning: {}", plain(warning)));
        }
    }
}

pub async fn run(action: Action, out: Output) -> Result<()> {
    let source = Source::open().await?;
    let here = here();
    let with_location = |mut body: Value| {
        body["folder"] = json!(here.folder);
        body["project"] = json!(here.project);
        body
    };
    match action {
        Action::Show {
            agent,
            follow: true,
        } => follow(&source, source.agent(&agent).await?, out).await?,
        Action::Show {
            agent,
            follow: false,
        } => {
            let detail = source.agent(&agent).await?;
            let lines = heading(&detail)
                .into_iter()
                .chain(detail.steps.iter().map(step_line))
                .chain(events(&detail))
                .chain(ending(&detail));
            out.show(&detail, || lines.collect::<Vec<_>>().join("\n"));
        }
        Action::Say { agent, text } => {
            let text = text.join(" ");
            let say = |control: &Control| control.orders().say_to_agent(&agent, &here, &text);
            report(
                &source
                    .act(
                        say,
                        Method::POST,
                        &["agents", &agent, "say"],
                        with_location(json!({"text": text})),
                    )
                    .await?,
                out,
            );
        }
        Action::Stop {
            agent: Some(agent),
            all: false,
            reason,
        } => {
            let stop = |control: &Control| {
                control
                    .orders()
                    .stop_agent(&agent, &here, reason.as_deref())
            };
            report(
                &source
                    .act(
                        stop,
                        Method::POST,
                        &["agents", &agent, "stop"],
                        with_location(json!({"reason": reason})),
                    )
                    .await?,
                out,
            );
        }
        Action::Stop { agent, reason, .. } => {
            let session = match agent {
                Some(agent) => Some(source.agent(&agent).await?.agent.session_id),
                None => None,
            };
            let stop = |control: &Control| {
                control
                    .orders()
                    .stop_all(session.as_deref(), &here, reason.as_deref())
            };
            report(
                &source
                    .act(
                        stop,
                        Method::POST,
                        &["agents", "stop-all"],
                        with_location(json!({"session": session, "reason": reason})),
                    )
                    .await?,
                out,
            );
        }
        Action::Move { agent, model } => {
            let order = |control: &Control| control.orders().move_agent(&agent, &here, &model);
            let body = with_location(json!({"model": model}));
            report(
                &source
                    .act(order, Method::POST, &["agents", &agent, "move"], body)
                    .await?,
                out,
            );
        }
        Action::Resume { agent } => {
            let resume = |control: &Control| control.orders().resume_agent(&agent, &here);
            report(
                &source
                    .act(
                        resume,
                        Method::POST,
                        &["agents", &agent, "resume"],
                        json!(here),
                    )
                    .await?,
                out,
            );
        }
    }
    Ok(())
}
