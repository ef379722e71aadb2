//! `ocx agent budget`.

use anyhow::{Result, bail};
use axum::http::Method;
use clap::ArgGroup;
use ocx_engine::Error;
use ocx_engine::control::Control;
use ocx_engine::control::agents::{BudgetPatch, BudgetUse};
use ocx_engine::control::change::Field;
use ocx_engine::home::runs;
use ocx_policy::config::{Budget, dollars, is_within};
use serde_json::{Value, json};

use crate::cli::client::open::open;
use crate::cli::client::source::{Source, here};
use crate::cli::terminal::output::{Output, fields, plain, table};
use crate::cli::terminal::values::{clearable, clearable_amount, usage_error};
use crate::format;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show the limits, and what is spent and left
    Status,
    /// Change one; - as a value clears
    Set(Set),
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("limits").required(true).multiple(true)))]
pub struct Set {
    /// Input and output together; - clears
    #[arg(long, group = "limits", value_parser = clearable::<u64>)]
    tokens: Option<Field<u64>>,
    /// In US dollars; - clears
    #[arg(long, group = "limits", value_parser = clearable_amount)]
    usd: Option<Field<f64>>,
    /// Calls to the model; - clears
    #[arg(long, group = "limits", value_parser = clearable::<u64>)]
    requests: Option<Field<u64>>,
    /// child, session, day, or run for the live run of this folder
    #[arg(long, default_value = "child")]
    per: String,
    /// For this role alone
    #[arg(long)]
    role: Option<String>,
    /// For this live run of `ocx codex` or `ocx claude` alone
    #[arg(long, value_name = "ID", conflicts_with_all = ["role", "tokens", "requests"])]
    run: Option<String>,
}

pub fn settings_text(view: &Value) -> String {
    fields(
        view,
        &[
            ("budget tokens", "tokens"),
            ("budget usd", "usd"),
            ("budget requests", "requests"),
            ("budget by role", "byRole"),
            ("budget per session", "session"),
            ("budget per day", "day"),
        ],
    )
}

fn use_row(own: &BudgetUse) -> Vec<String> {
    let or_none = |budget: &Budget| {
        if own.limit == Budget::default() {
            format::UNKNOWN.to_owned()
        } else {
            format::budget(budget)
        }
    };
    // What is left is never rounded up to the whole limit.
    let left = Budget {
        usd: own.left.usd.map(|usd| {
            if usd < 1.0 {
                usd
            } else {
                (usd * 100.0 + 1e-9).floor() / 100.0
            }
        }),
        ..own.left
    };
    let spent = format!(
        "{} tokens, {}, {}",
        format::count(own.spent.tokens as i64),
        dollars(own.spent.usd),
        format::plural(own.spent.requests as usize, "request")
    );
    vec![
        own.per.to_owned(),
        own.subject.clone(),
        or_none(&own.limit),
        spent,
        or_none(&left),
    ]
}

fn status(control: &Control, out: Output) -> Result<()> {
    let uses = control.orders().budget_uses(&here())?;
    let mut view = json!(control.limits().budgets());
    view["spending"] = json!(uses);
    let today = ocx_engine::ledger::UsageQuery {
        range: Some("today".to_owned()),
        ..Default::default()
    };
    let unpriced =
        ocx_engine::ledger::UsageRow::total(&control.ledger.usage(&today)?).unpriced_requests;
    view["unpricedRequestsToday"] = unpriced.into();
    out.show(&view, || {
        let rows = table(
            &["PER", "WHICH", "LIMIT", "SPENT", "LEFT"],
            uses.iter().map(use_row),
        );
        let gap = (unpriced > 0).then(|| {
            format!(
                "\nThe dollars leave out {} of today, whose cost is not known.",
                format::plural(unpriced as usize, "request")
            )
        });
        format!(
            "{}\n\n{rows}{}",
            settings_text(&view),
            gap.unwrap_or_default()
        )
    });
    Ok(())
}

/// The live run that `named` is, or else the only one of this folder.
fn live_run(control: &Control, named: Option<&str>) -> Result<String> {
    let folder = here().folder.unwrap_or_default();
    let mut live = runs::live(&control.home.paths);
    live.retain(|(id, run)| match named {
        Some(named) => id == named,
        None => run
            .folder
            .as_ref()
            .is_some_and(|own| is_within(&folder, own)),
    });
    match &live[..] {
        [(id, _)] => Ok(id.clone()),
        [] => Err(Error::NotFound(
            "no such run is live. To go on with one that has ended, resume it with a higher \
             --budget-usd"
                .to_owned(),
        )
        .into()),
        _ => {
            let ids: Vec<_> = live.iter().map(|(id, _)| id.as_str()).collect();
            bail!(
                "several runs are live here, so nothing was changed; give --run with one of {}",
                ids.join(", ")
            )
        }
    }
}

pub async fn run(action: Option<Action>, out: Output) -> Result<()> {
    let control = open()?;
    let source = Source::of(control.clone()).await?;
    match (action, &source) {
        (Some(Action::Set(given)), _) if given.run.is_some() || given.per == "run" => {
            let (Some(Field::Set(usd)), None, None, None) =
                (given.usd, given.tokens, given.requests, given.role)
            else {
                usage_error("a run's budget is a number of dollars, given with --usd");
            };
            let run = live_run(&control, given.run.as_deref())?;
            let set = |control: &Control| control.orders().set_run_budget(&run, usd);
            let reply = source
                .act(
                    set,
                    Method::PUT,
                    &["agents", "runs", &run],
                    json!({"usd": usd}),
                )
                .await?;
            out.show(&reply, || plain(&reply["note"]));
        }
        (_, Source::Remote(remote)) => bail!(
            "this machine is connected to {}, whose admin sets this there. `ocx status` shows \
             what you have spent",
            remote.connection.url
        ),
        (Some(Action::Set(given)), _) => {
            let patch =
                BudgetPatch {
                    per: Some(given.per.parse().unwrap_or_else(|cause: String| {
                        usage_error(&format!("--per: {cause}, run"))
                    })),
                    role: given.role,
                    tokens: given.tokens.unwrap_or_default(),
                    usd: given.usd.unwrap_or_default(),
                    requests: given.requests.unwrap_or_default(),
                };
            let view = json!(control.limits().set_budget(&patch)?);
            out.reply(&view, settings_text(&view));
        }
        _ => status(&control, out)?,
    }
    Ok(())
}
