//! `ocx effort`: the caps and the preferred effort in one place.

use anyhow::Result;
use clap::Subcommand;
use ocx_engine::control::Control;
use ocx_engine::control::agents::{EffortPatch, InjectionPatch};
use ocx_engine::control::change::Field;
use ocx_policy::config::Effort;
use serde_json::json;

use crate::cli::client::open::open_with_models;
use crate::cli::terminal::output::{Output, fields};
use crate::cli::terminal::values::{clearable, usage_error};

/// The arguments of `ocx effort`.
#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Examples:\n  ocx effort high\n  ocx effort set --subagent low\n  ocx effort \
                  model deepseek/deepseek-v4-pro"
)]
pub struct Args {
    /// The cap for every agent; - clears
    #[arg(value_parser = clearable::<Effort>, conflicts_with = "main")]
    level: Option<Field<Effort>>,
    #[command(flatten)]
    levels: Levels,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Show the caps, the preferred effort and the pins
    Status,
    /// Change them; - as a value clears
    Set(Levels),
    /// Remove both caps
    Clear,
    /// Show the efforts that a model takes
    Model { id: String },
}

#[derive(clap::Args, Default)]
struct Levels {
    /// The cap for every agent
    #[arg(long, value_parser = clearable::<Effort>)]
    main: Option<Field<Effort>>,
    /// The cap for children
    #[arg(long, value_parser = clearable::<Effort>)]
    subagent: Option<Field<Effort>>,
    /// The effort for the preferred model
    #[arg(long, value_parser = clearable::<Effort>)]
    injection: Option<Field<Effort>>,
}

fn show_model(control: &Control, id: &str, out: Output) -> Result<()> {
    let state = control.state();
    let slug = state.snapshot.canonical(id);
    let model = control
        .models()
        .list()
        .into_iter()
        .find(|model| model.entry.slug == slug);
    let model = model.ok_or_else(|| {
        ocx_engine::Error::NotFound(format!(
            "`{id}` is not in the catalog. {}",
            control.catalog().nearest(id)
        ))
    })?;
    let provider = state.snapshot.providers.get(&model.entry.provider);
    let map = provider.map(|provider| {
        state
            .snapshot
            .model(provider, &model.entry.model)
            .effort_map
    });
    let view = json!({"model": slug, "efforts": model.own_efforts, "map": map, "disabled": model.disabled});
    out.show(&view, || {
        fields(
            &view,
            &[
                ("model", "model"),
                ("efforts", "efforts"),
                ("sent as", "map"),
                ("disabled", "disabled"),
            ],
        )
    });
    Ok(())
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let control = open_with_models().await?;
    let levels = match args.action {
        Some(Action::Model { id }) => return show_model(&control, &id, out),
        Some(Action::Set(Levels {
            main: None,
            subagent: None,
            injection: None,
        })) => usage_error("give --main, --subagent or --injection"),
        Some(Action::Set(levels)) => levels,
        Some(Action::Clear) => Levels {
            main: Some(Field::Clear),
            subagent: Some(Field::Clear),
            injection: None,
        },
        Some(Action::Status) => Levels::default(),
        None => Levels {
            main: args.level.or(args.levels.main),
            ..args.levels
        },
    };
    let mut warnings = Vec::new();
    if let Some(effort) = levels.injection {
        let has_model = control.state().config().injection_model.is_some();
        anyhow::ensure!(
            has_model || effort == Field::Clear,
            "a preferred effort needs a preferred model; run `ocx agent injection set --model \
             MODEL`"
        );
        warnings = control
            .delegation()
            .set_injection(&InjectionPatch {
                effort,
                ..Default::default()
            })?
            .warnings;
    }
    if levels.main.is_some() || levels.subagent.is_some() {
        let patch = EffortPatch {
            effort_cap: levels.main.unwrap_or_default(),
            subagent_effort_cap: levels.subagent.unwrap_or_default(),
            ..Default::default()
        };
        warnings.extend(control.limits().set_effort_caps(&patch)?.warnings);
    }
    let mut view = json!(control.limits().effort_caps());
    view["injectionEffort"] = json!(control.state().config().injection_effort);
    view["warnings"] = json!(warnings);
    out.reply(
        &view,
        fields(
            &view,
            &[
                ("effort cap", "effortCap"),
                ("sub-agent effort cap", "subagentEffortCap"),
                ("preferred effort", "injectionEffort"),
                ("pinned", "modelPinnedEfforts"),
            ],
        ),
    );
    Ok(())
}
