//! `ocx combo`.

use anyhow::Result;
use clap::Subcommand;
use ocx_engine::control::{ComboPatch, Field, TargetSpec};
use ocx_policy::config::{Effort, Strategy};
use serde_json::{Value, json};

use super::output::{Output, confirm, plain, table};
use super::{clearable, open_with_models};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ocx combo set main --targets anthropic/claude-sonnet-5,deepseek/deepseek-v4-pro
  ocx combo set spread --targets a/m1:3,b/m2:1 --strategy round-robin --alias cheap")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Create or change a combo
    Set {
        id: String,
        /// In order, each as provider/model or provider/model:weight
        #[arg(long, value_delimiter = ',')]
        targets: Option<Vec<String>>,
        /// failover or round-robin
        #[arg(long)]
        strategy: Option<Strategy>,
        /// How many new threads in a row take each turn of a round robin
        #[arg(long)]
        sticky: Option<u32>,
        /// The effort when the caller gives none; - clears
        #[arg(long, value_parser = clearable::<Effort>)]
        effort: Option<Field<Effort>>,
        /// Its name in the picker; - clears
        #[arg(long, value_parser = clearable::<String>)]
        alias: Option<Field<String>>,
    },
    /// List the combos
    List,
    /// Show one combo
    Show { id: String },
    /// Remove a combo
    Remove {
        id: String,
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
}

fn list(combos: &[Value]) -> String {
    let row = |combo: &Value| {
        let weight = |target: &Value| {
            if combo["strategy"] == "failover" { String::new() } else { format!(":{}", target["weight"]) }
        };
        let target =
            |target: &Value| format!("{}/{}{}", plain(&target["provider"]), plain(&target["model"]), weight(target));
        let targets: Vec<_> = combo["targets"].as_array().into_iter().flatten().map(target).collect();
        ["id", "model", "strategy", "defaultEffort"]
            .iter()
            .map(|key| plain(&combo[key]))
            .chain([targets.join(", ")])
            .collect()
    };
    if combos.is_empty() {
        return "There are no combos. `ocx combo set --help` shows how to make one.".to_owned();
    }
    table(&["COMBO", "MODEL", "STRATEGY", "EFFORT", "TARGETS"], combos.iter().map(row))
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let control = open_with_models().await?;
    match args.action.unwrap_or(Action::List) {
        Action::Set { id, targets, strategy, sticky, effort, alias } => {
            let reply = control.set_combo(&ComboPatch {
                id,
                targets: targets.map(|all| all.into_iter().map(TargetSpec::Text).collect()),
                strategy: strategy.into(),
                sticky_limit: sticky.into(),
                default_effort: effort.unwrap_or_default(),
                alias: alias.unwrap_or_default(),
                ..ComboPatch::default()
            })?;
            out.reply(&reply, list(std::slice::from_ref(&reply["combo"])));
        }
        Action::List => out.show(&json!({"combos": control.combos()}), || list(&control.combos())),
        Action::Show { id } => {
            let combo = control.combo(&id)?;
            out.show(&combo, || list(std::slice::from_ref(&combo)));
        }
        Action::Remove { id, yes } => {
            control.combo(&id)?;
            confirm(&format!("Remove the combo {id}?"), yes)?;
            out.reply(&control.remove_combo(&id)?, format!("Removed {id}."));
        }
    }
    Ok(())
}
