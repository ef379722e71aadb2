//! `ocx project`.

use std::path::PathBuf;

use anyhow::Result;
use ocx_engine::control::agents::{ProjectPatch, ProjectView};
use ocx_engine::control::change::Field;
use ocx_engine::ledger::UsageRow;
use ocx_policy::config::dollars;
use serde_json::json;

use crate::cli::client::open::{open, open_with_models};
use crate::cli::client::source::Source;
use crate::cli::terminal::output::{Output, table};
use crate::cli::terminal::values::{clearable, clearable_amount, clearable_list};
use crate::format::{self, or_dash};

/// The arguments of `ocx project`.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ocx project set . --models 'acme/*' --usd-per-month 200 --model \
                  acme/big --check 'npm test'"
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Every project, with what it has spent
    List,
    /// The rules that hold in a folder
    Show {
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Give a folder, all below it and its git worktrees rules; - as a value clears
    Set(Box<Set>),
    /// Remove a project's rules; its records stay
    Remove {
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
}

#[derive(clap::Args)]
struct Set {
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// The only models that its agents may reach; each may end in *
    #[arg(long, value_delimiter = ',')]
    models: Option<Vec<String>>,
    #[arg(long, value_name = "USD", value_parser = clearable_amount)]
    usd_per_day: Option<Field<f64>>,
    #[arg(long, value_name = "USD", value_parser = clearable_amount)]
    usd_per_month: Option<Field<f64>>,
    /// The model that `ocx codex` and `ocx claude` start on
    #[arg(long, value_parser = clearable::<String>)]
    model: Option<Field<String>>,
    /// A command that must pass before a main agent's answer counts
    #[arg(long, value_name = "COMMAND", value_parser = clearable::<String>)]
    check: Option<Field<String>>,
    /// How often a failed check sends the agent back [default: 2]
    #[arg(long, value_name = "N", value_parser = clearable::<u32>)]
    check_retries: Option<Field<u32>>,
    /// [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = clearable::<u64>)]
    check_timeout: Option<Field<u64>>,
    /// A model that reads the task, the diff and the answer
    #[arg(long, value_name = "MODEL", value_parser = clearable::<String>)]
    reviewer: Option<Field<String>>,
}

fn whole_path(folder: PathBuf) -> Result<String> {
    Ok(std::path::absolute(folder)?.to_string_lossy().into_owned())
}

const LABELS: [&str; 7] = [
    "project",
    "models",
    "model",
    "check",
    "reviewer",
    "today",
    "this month",
];

/// One cell for each of [`LABELS`]. On a connected machine, what is spent is known to the gateway.
fn cells(project: &ProjectView, is_connected: bool) -> Vec<String> {
    let rules = &project.rules;
    let spent = |row: &UsageRow, limit: Option<f64>| {
        let usd = row.cost_usd.or((row.requests == 0).then_some(0.0));
        let spent = if is_connected {
            "(see `ocx usage`)".to_owned()
        } else {
            format::total_cost(usd, row.unpriced_requests, &row.estimated)
        };
        spent
            + &limit
                .map(|usd| format!(" of {}", dollars(usd)))
                .unwrap_or_default()
    };
    vec![
        format!(
            "{}{}",
            project.path,
            if project.exists {
                ""
            } else {
                " (no such folder)"
            }
        ),
        if rules.models.is_empty() {
            "any".to_owned()
        } else {
            rules.models.join(", ")
        },
        or_dash(&rules.model).to_owned(),
        or_dash(&rules.check.command).to_owned(),
        or_dash(&rules.check.reviewer).to_owned(),
        spent(&project.today, rules.usd_per_day),
        spent(&project.this_month, rules.usd_per_month),
    ]
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let control = open()?;
    let is_connected = matches!(Source::of(control.clone()).await?, Source::Remote(_));
    let describe = |project: &ProjectView| {
        let lines = LABELS.into_iter().zip(cells(project, is_connected));
        table(&[], lines.map(|(label, text)| vec![label.to_owned(), text]))
    };
    match args.action.unwrap_or(Action::List) {
        Action::List => {
            let projects = control.projects().list()?;
            out.show(&json!({"projects": projects}), || {
                if projects.is_empty() {
                    return "There is no project. `ocx project set .` makes one of this folder."
                        .to_owned();
                }
                let header = LABELS.map(str::to_uppercase);
                table(
                    &header.each_ref().map(String::as_str),
                    projects.iter().map(|own| cells(own, is_connected)),
                )
            });
        }
        Action::Show { folder } => {
            let projects = control.projects().around(whole_path(folder)?.as_ref())?;
            let mut shown = json!(projects[0]);
            shown["enclosing"] = json!(projects[1..]);
            let texts: Vec<_> = projects.iter().map(describe).collect();
            out.show(&shown, || texts.join("\n\nThese rules hold too:\n"));
        }
        Action::Set(given) => {
            let patch = ProjectPatch {
                path: whole_path(given.folder)?,
                models: given.models.map(clearable_list).into(),
                usd_per_day: given.usd_per_day.unwrap_or_default(),
                usd_per_month: given.usd_per_month.unwrap_or_default(),
                model: given.model.unwrap_or_default(),
                check: given.check.unwrap_or_default(),
                check_retries: given.check_retries.unwrap_or_default(),
                check_timeout_sec: given.check_timeout.unwrap_or_default(),
                reviewer: given.reviewer.unwrap_or_default(),
            };
            let control = open_with_models().await?;
            let mut projects = control.projects();
            projects.knows_models = !is_connected;
            let saved = projects.set(&patch)?;
            out.reply(&saved, describe(&saved.state));
        }
        Action::Remove { folder } => {
            let saved = control.projects().remove(&whole_path(folder)?)?;
            out.reply(
                &saved,
                format!("Removed the rules of {}.", saved.state.removed),
            );
        }
    }
    Ok(())
}
