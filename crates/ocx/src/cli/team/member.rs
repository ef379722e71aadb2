//! `ocx member`.

use anyhow::Result;
use axum::http::Method;
use clap::{ArgGroup, Subcommand};
use ocx_engine::control::Control;
use ocx_engine::control::change::Field;
use ocx_engine::control::team::MemberPatch;
use serde_json::{Value, json};

use crate::api::replies::Members;
use crate::cli::client::open::open_with_models;
use crate::cli::client::source::Source;
use crate::cli::terminal::output::{Output, can_ask, confirm, table};
use crate::cli::terminal::values::clearable;
use crate::format;

/// The arguments of `ocx member`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ocx member add ada --usd-per-day 20 --models 'deepseek/*,anthropic/claude-sonnet-5'
  ocx member set ada --usd-per-day -
  ocx usage --by member")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

// `--models` takes every word after it, so the usage lines put the name first.
#[derive(Subcommand)]
enum Action {
    /// Every member, with their limits and spending
    List,
    /// Add a member, and print their token once
    #[command(override_usage = "ocx member add <NAME> [OPTIONS]")]
    Add(Limits),
    /// Change a member's limits; - as a value clears
    #[command(group(ArgGroup::new("limits").required(true).multiple(true).args(["usd_per_day", "usd_per_month", "models"])))]
    #[command(override_usage = "ocx member set <NAME> <OPTIONS>")]
    Set(Limits),
    /// Print a new token, and end the old one
    Rotate { name: String },
    /// End a member's token; their records stay
    Remove {
        name: String,
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Limits {
    name: String,
    /// In US dollars
    #[arg(long, value_parser = clearable::<f64>, value_name = "N", allow_negative_numbers = true)]
    usd_per_day: Option<Field<f64>>,
    /// In US dollars, by the calendar
    #[arg(long, value_parser = clearable::<f64>, value_name = "N", allow_negative_numbers = true)]
    usd_per_month: Option<Field<f64>>,
    /// The only models and combos that they may use; a last * stands for anything
    #[arg(long, value_delimiter = ',', num_args = 1..)]
    models: Option<Vec<String>>,
}

impl Limits {
    /// Converts the flags to the patch that the control layer and its route take.
    fn into_patch(self) -> MemberPatch {
        MemberPatch {
            name: self.name,
            usd_per_day: self.usd_per_day.unwrap_or_default(),
            usd_per_month: self.usd_per_month.unwrap_or_default(),
            models: match self.models {
                Some(models) if models == ["-"] => Field::Clear,
                models => models.into(),
            },
        }
    }
}

fn listing(Members { members }: &Members) -> String {
    if members.is_empty() {
        return "There are no members. `ocx member add NAME` adds one.".to_owned();
    }
    let rows = members.iter().map(|view| {
        let member = &view.member;
        let mark = |period| {
            if view.spent_period() == Some(period) {
                " (spent)"
            } else {
                ""
            }
        };
        vec![
            member.name.clone(),
            format::spending(&view.today, member.usd_per_day) + mark("day"),
            format::spending(&view.this_month, member.usd_per_month) + mark("month"),
            if member.models.is_empty() {
                "all".to_owned()
            } else {
                member.models.join(", ")
            },
        ]
    });
    table(&["MEMBER", "TODAY", "THIS MONTH", "MODELS"], rows)
}

fn show_token(reply: &Value, out: Output) {
    out.reply(reply, reply["token"].as_str().unwrap_or_default());
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let source = Source::of(open_with_models().await?).await?;
    match args.action.unwrap_or(Action::List) {
        Action::List => {
            let list =
                |control: &Control| control.members().list().map(|members| Members { members });
            let members = serde_json::from_value(
                source
                    .act(list, Method::GET, &["members"], Value::Null)
                    .await?,
            )?;
            out.show(&members, || listing(&members));
        }
        Action::Add(limits) => {
            let patch = limits.into_patch();
            show_token(
                &source
                    .act(
                        |control| control.members().add(&patch),
                        Method::POST,
                        &["members"],
                        json!(patch),
                    )
                    .await?,
                out,
            );
        }
        Action::Set(limits) => {
            let patch = limits.into_patch();
            let reply = source
                .act(
                    |control| control.members().set(&patch),
                    Method::PUT,
                    &["members", &patch.name],
                    json!(patch),
                )
                .await?;
            out.reply(&reply, format!("Saved {}.", patch.name));
        }
        Action::Rotate { name } => {
            show_token(
                &source
                    .act(
                        |control| control.members().rotate(&name),
                        Method::POST,
                        &["members", &name, "rotate"],
                        json!({}),
                    )
                    .await?,
                out,
            );
        }
        Action::Remove { name, yes } => {
            // A script is not asked to confirm, since a member is easy to add again.
            confirm(
                &format!("Remove {name}, whose token then stops working?"),
                yes || !can_ask(),
            )?;
            let reply = source
                .act(
                    |control| control.members().remove(&name),
                    Method::DELETE,
                    &["members", &name],
                    json!({}),
                )
                .await?;
            out.reply(&reply, format!("Removed {name}."));
        }
    }
    Ok(())
}
