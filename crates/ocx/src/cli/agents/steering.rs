//! `ocx agent show`, `say`, `move`, `stop` and `resume`.

use anyhow::Result;
use axum::http::Method;
use ocx_engine::control::Control;
use serde_json::{Value, json};

use super::detail;
use super::story::{self, Style};
use crate::cli::client::source::{Source, here};
use crate::cli::terminal::output::{Output, note, plain};

/// The commands that are about one agent.
#[derive(clap::Subcommand)]
pub enum Action {
    /// One agent's task, steps, changed files and answer
    Show {
        /// A thread's id, its start, or a name in this folder's session
        agent: String,
        /// Keep printing until it has ended
        #[arg(long, short, conflicts_with_all = ["full", "step", "markdown"])]
        follow: bool,
        /// Every message and call with its whole output, from the client's session file
        #[arg(long)]
        full: bool,
        /// Only this step, in full
        #[arg(long, value_name = "N")]
        step: Option<i64>,
        /// In full, as a page to share, with keys masked
        #[arg(long, conflicts_with = "json")]
        markdown: bool,
    },
    /// Add your words to an agent's next request
    Say {
        /// A thread's id, its start, or a name in this folder's session
        agent: String,
        #[arg(required_unless_present = "withdraw")]
        text: Vec<String>,
        /// Take back the notes that it has not read
        #[arg(long, conflicts_with = "text")]
        withdraw: bool,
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

/// Prints the reply to an order, whose note is its whole text.
fn report(reply: &Value, out: Output) {
    out.show(reply, || plain(&reply["note"]));
    if !out.json {
        for warning in reply["warnings"].as_array().into_iter().flatten() {
            note(format!("warning: {}", plain(warning)));
        }
    }
}

/// What the user can tell a running agent.
pub enum Order {
    Say(String),
    Withdraw,
    /// With the reason.
    Stop(Option<String>),
    Move(String),
    Resume,
}

fn with_location(mut body: Value) -> Value {
    let here = here();
    body["folder"] = json!(here.folder);
    body["project"] = json!(here.project);
    body
}

/// Gives an order, here or on the gateway, and returns the reply.
pub async fn give(source: &Source, agent: &str, order: Order) -> Result<Value> {
    let (route, body) = match &order {
        Order::Say(text) => ("say", json!({"text": text})),
        Order::Stop(reason) => ("stop", json!({"reason": reason})),
        Order::Move(model) => ("move", json!({"model": model})),
        Order::Resume => ("resume", json!({})),
        Order::Withdraw => ("withdraw", json!({})),
    };
    let local = |control: &Control| {
        let (orders, here) = (control.orders(), here());
        Ok(match &order {
            Order::Say(text) => json!(orders.say_to_agent(agent, &here, text)?),
            Order::Stop(reason) => json!(orders.stop_agent(agent, &here, reason.as_deref())?),
            Order::Move(model) => json!(orders.move_agent(agent, &here, model)?),
            Order::Withdraw => json!(orders.withdraw_notes(agent, &here, None)?),
            Order::Resume => json!(orders.resume_agent(agent, &here)?),
        })
    };
    source
        .act(
            local,
            Method::POST,
            &["agents", agent, route],
            with_location(body),
        )
        .await
}

async fn stop_all(source: &Source, agent: Option<String>, reason: Option<String>) -> Result<Value> {
    let session = match agent {
        Some(agent) => Some(source.agent(&agent).await?.agent.session_id),
        None => None,
    };
    let stop = |control: &Control| {
        control
            .orders()
            .stop_all(session.as_deref(), &here(), reason.as_deref())
    };
    let body = with_location(json!({"session": session, "reason": reason}));
    source
        .act(stop, Method::POST, &["agents", "stop-all"], body)
        .await
}

pub async fn run(action: Action, out: Output) -> Result<()> {
    let source = Source::open().await?;
    let reply = match action {
        Action::Show {
            agent,
            follow: true,
            ..
        } => return detail::follow(&source, source.agent(&agent).await?, out).await,
        Action::Show {
            agent,
            full: false,
            step: None,
            markdown: false,
            ..
        } => {
            let found = source.agent(&agent).await?;
            out.show(&found, || detail::lines(&found).join("\n"));
            return Ok(());
        }
        Action::Show {
            agent,
            step,
            markdown,
            ..
        } => {
            let style = match (markdown, out.json) {
                (true, _) => Style::Markdown,
                (_, true) => Style::Json,
                _ => Style::Text,
            };
            return story::show(&source, &agent, step, style).await;
        }
        Action::Say {
            agent,
            withdraw: true,
            ..
        } => give(&source, &agent, Order::Withdraw).await?,
        Action::Say { agent, text, .. } => {
            give(&source, &agent, Order::Say(text.join(" "))).await?
        }
        Action::Stop {
            agent: Some(agent),
            all: false,
            reason,
        } => give(&source, &agent, Order::Stop(reason)).await?,
        Action::Stop { agent, reason, .. } => stop_all(&source, agent, reason).await?,
        Action::Move { agent, model } => give(&source, &agent, Order::Move(model)).await?,
        Action::Resume { agent } => give(&source, &agent, Order::Resume).await?,
    };
    report(&reply, out);
    Ok(())
}
