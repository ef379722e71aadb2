//! `ocx agent`: the settings for delegation, and the dispatch to its other subcommands.

use anyhow::Result;
use clap::Subcommand;
use ocx_engine::control::Control;
use ocx_engine::control::agents::{
    AllowedModels, BrakesPatch, EffortPatch, FallbackPatch, InjectionPatch, RosterPatch,
    SettingsPatch, Switch,
};
use ocx_engine::control::change::Field;
use ocx_policy::config::{Effort, MAX_ROSTER};
use serde_json::{Value, json};

use super::{budget, changes, explain, role, sidecar, stats, steering, teams, tree, v2};
use crate::cli::client::open::open_with_models;
use crate::cli::client::remote::Connection;
use crate::cli::terminal::output::{Output, fields, plain, say};
use crate::cli::terminal::values::{
    clearable, clearable_list, clearable_switch, switch, usage_error,
};

/// The arguments of `ocx agent`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ocx agent injection set --model deepseek/deepseek-flash --effort high
  ocx agent fallback set anthropic/claude-haiku-4-5,google/gemini-3.5-flash
  ocx agent budget set --tokens 500000 --role explorer
  ocx agent tree --watch")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Every delegation setting
    Status,
    /// The preferred model, and the guidance that names it
    #[command(alias = "guidance")]
    Injection {
        #[command(subcommand)]
        action: Option<Verb<Injection>>,
    },
    /// Caps on reasoning effort
    Effort {
        #[command(subcommand)]
        action: Option<Verb<EffortCaps>>,
    },
    /// The roster: up to five models, offered first
    #[command(alias = "roster")]
    Subagents {
        #[command(subcommand)]
        action: Option<Roster>,
    },
    /// Where a failing child goes
    Fallback {
        #[command(subcommand)]
        action: Option<Fallback>,
    },
    /// The only models that children may run on
    Models {
        #[command(subcommand)]
        action: Option<Verb<Allow>>,
    },
    /// Loop detection, and waiting without model calls
    Brakes {
        #[command(subcommand)]
        action: Option<Verb<Brakes>>,
    },
    /// Limits on what a child, a session or a day may spend
    Budget {
        #[command(subcommand)]
        action: Option<budget::Action>,
    },
    /// Read or set Codex's [agents] table
    Settings(Settings),
    /// Whether agents may stop to ask you a question outside plan mode
    RequestUserInput {
        #[arg(value_parser = switch, action = clap::ArgAction::Set, value_name = "on|off")]
        enabled: Option<bool>,
    },
    /// Web search and vision for models that lack them
    Sidecar(sidecar::Args),
    /// Custom agents
    Role(role::Args),
    /// Ready teams of custom agents
    Team(teams::Args),
    /// The model and effort that a spawn would get, and why
    Explain(explain::Args),
    /// A session's agents, with their models and cost
    Tree(tree::Args),
    /// Find past agents by task, answer, command or file name
    Find(super::story::Find),
    /// How tasks came out, by role and model
    Stats(stats::Args),
    #[command(flatten)]
    Steer(steering::Action),
    #[command(flatten)]
    Changes(changes::Action),
}

#[derive(Subcommand)]
enum Verb<T: clap::Args> {
    /// Show the settings
    Status,
    /// Change it; - as a value clears
    Set(T),
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct Injection {
    /// The model that children should use; - clears
    #[arg(long, value_parser = clearable::<String>)]
    model: Option<Field<String>>,
    /// The effort for that model; - clears
    #[arg(long, value_parser = clearable::<Effort>)]
    effort: Option<Field<Effort>>,
    /// Your own text, with {{model}}, {{effort}}, {{roster}} and {{fallback}}
    #[arg(long, value_parser = clearable::<String>, allow_hyphen_values = true)]
    prompt: Option<Field<String>>,
    /// Off removes all guidance, on both surfaces
    #[arg(long, value_parser = switch, value_name = "on|off")]
    guidance: Option<bool>,
    /// Also make the model Codex's default for sub-agents
    #[arg(long, value_parser = switch, value_name = "on|off")]
    sync: Option<bool>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct EffortCaps {
    /// For every agent
    #[arg(long, value_parser = clearable::<Effort>)]
    main: Option<Field<Effort>>,
    /// For children
    #[arg(long, value_parser = clearable::<Effort>)]
    subagent: Option<Field<Effort>>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct Brakes {
    /// Tell a child that repeats itself, and then ask for its report
    #[arg(long, value_parser = switch, value_name = "on|off")]
    loops: Option<bool>,
    /// Wait again for a parent that only polls, without calling its model
    #[arg(long, value_parser = switch, value_name = "on|off")]
    cheap_waits: Option<bool>,
}

#[derive(clap::Args)]
struct Allow {
    /// Each may end in *; a child on any other is served by the first; - clears
    #[arg(long, required = true, value_delimiter = ',')]
    allow: Vec<String>,
}

#[derive(Subcommand)]
enum Roster {
    /// Show the roster, and why a model is left out
    Status,
    /// Replace the roster with up to five models
    Set {
        #[arg(value_delimiter = ',', required = true)]
        models: Vec<String>,
    },
    /// Empty the roster
    Clear,
}

#[derive(Subcommand)]
enum Fallback {
    /// Show the chains
    Status,
    /// Replace a chain with these models, in order
    Set {
        #[arg(value_delimiter = ',', required_unless_present = "poll_ms")]
        models: Option<Vec<String>>,
        #[command(flatten)]
        scope: Scope,
    },
    /// Remove a chain
    Clear {
        #[command(flatten)]
        scope: Scope,
    },
}

#[derive(clap::Args)]
struct Scope {
    /// The chain for children that ask for this model
    #[arg(long)]
    model: Option<String>,
    /// How long a failed model is passed over
    #[arg(long, value_parser = clap::value_parser!(u64).range(5000..=600_000))]
    poll_ms: Option<u64>,
}

/// With no flag it reads; - as a value removes the key.
#[derive(clap::Args)]
struct Settings {
    #[arg(long, value_parser = clearable_switch, value_name = "on|off")]
    enabled: Option<Field<bool>>,
    #[arg(long, visible_alias = "max-threads", value_parser = clearable::<u32>)]
    max_concurrent_threads_per_session: Option<Field<u32>>,
    #[arg(long, value_parser = clearable::<String>)]
    default_model: Option<Field<String>>,
    #[arg(long, value_parser = clearable::<String>)]
    default_effort: Option<Field<String>>,
    #[arg(long, value_parser = clearable_switch, value_name = "on|off")]
    interrupt_message: Option<Field<bool>>,
    #[arg(long, value_parser = clearable::<i32>)]
    max_depth: Option<Field<i32>>,
}

fn injection_text(view: &Value) -> String {
    let lines = [
        ("preferred model", "model"),
        ("preferred effort", "effort"),
        ("guidance", "multiAgentGuidanceEnabled"),
        ("custom prompt", "prompt"),
        ("synced as Codex's default", "syncCodexSubagentDefaults"),
    ];
    fields(view, &lines)
}

fn caps_text(view: &Value) -> String {
    fields(
        view,
        &[
            ("effort cap", "effortCap"),
            ("sub-agent effort cap", "subagentEffortCap"),
        ],
    )
}

fn roster_text(view: &Value) -> String {
    let line = |(index, row): (usize, &Value)| {
        let verdict = row["detail"]
            .as_str()
            .map(|why| format!(" (left out: {why})"))
            .unwrap_or_default();
        format!("\n  {}. {}{verdict}", index + 1, plain(&row["model"]))
    };
    let rows: String = view["status"]
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .map(line)
        .collect();
    format!("roster:{}", if rows.is_empty() { " (none)" } else { &rows })
}

fn fallback_text(view: &Value) -> String {
    fields(
        view,
        &[
            ("fallback", "models"),
            ("fallback by model", "byModel"),
            ("fallback poll (ms)", "pollMs"),
        ],
    )
}

fn models_text(view: &Value) -> String {
    match &view["allow"] {
        list if *list == json!([]) => "allowed models: any".to_owned(),
        list => format!("allowed models: {}", plain(list)),
    }
}

fn brakes_text(view: &Value) -> String {
    fields(
        view,
        &[
            ("loop detection", "loopDetection"),
            ("cheap waits", "cheapWaits"),
        ],
    )
}

fn status(control: &Control, out: Output) -> Result<()> {
    let v2 = control.codex_settings().surface()?;
    let injection = json!(control.delegation().injection());
    let caps = json!(control.limits().effort_caps());
    let subagents = json!(control.delegation().roster());
    let fallback = json!(control.delegation().fallback());
    let budget = json!(control.limits().budgets());
    let brakes = json!(control.limits().brakes());
    let models = json!(control.limits().allowed_models());
    let here = std::env::current_dir()?;
    let warnings = control.delegation().warnings(Some(&here));
    let limit_note = control.delegation().thread_limit_note(Some(&here));
    let parts = [
        fields(&v2, &v2::LINES[..4]),
        injection_text(&injection),
        roster_text(&subagents),
        fallback_text(&fallback),
        caps_text(&caps),
        budget::settings_text(&budget),
        models_text(&models),
        brakes_text(&brakes),
        sidecar::text(&control.sidecars().current()),
    ];
    let all = json!({
        "v2": v2, "injection": injection, "caps": caps, "subagents": subagents, "fallback": fallback,
        "budget": budget, "models": models,
        "brakes": brakes, "sidecars": control.sidecars().current(), "warnings": warnings,
        "note": limit_note,
    });
    out.show(&all, || parts.join("\n"));
    if !out.json {
        limit_note.into_iter().for_each(say);
        for warning in warnings {
            say(format!("warning: {warning}"));
        }
    }
    Ok(())
}

fn fallback(control: &Control, action: Fallback) -> Result<Value> {
    let (models, scope) = match action {
        Fallback::Status => return Ok(json!(control.delegation().fallback())),
        Fallback::Set { models, scope } => (models.map(clearable_list), scope),
        Fallback::Clear { scope } => (Some(Vec::new()), scope),
    };
    let mut patch = FallbackPatch {
        poll_ms: scope.poll_ms.into(),
        ..Default::default()
    };
    match scope.model {
        Some(model) => patch.by_model = models.map(|models| [(model, Some(models))].into()).into(),
        None => patch.models = models.into(),
    }
    Ok(json!(control.delegation().set_fallback(&patch)?))
}

fn settings(control: &Control, given: Settings) -> Result<Value> {
    let patch = SettingsPatch {
        enabled: given.enabled.unwrap_or_default(),
        max_concurrent_threads_per_session: given
            .max_concurrent_threads_per_session
            .unwrap_or_default(),
        default_subagent_model: given.default_model.unwrap_or_default(),
        default_subagent_reasoning_effort: given.default_effort.unwrap_or_default(),
        interrupt_message: given.interrupt_message.unwrap_or_default(),
        max_depth: given.max_depth.unwrap_or_default(),
    };
    let here = std::env::current_dir()?;
    if patch == SettingsPatch::default() {
        return Ok(json!(control.codex_settings().agent_settings(Some(&here))?));
    }
    Ok(json!(
        control
            .codex_settings()
            .set_agent_settings(&patch, Some(&here))?
    ))
}

fn settings_text(view: &Value) -> String {
    let own = view
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, _)| (key.as_str(), key.as_str()));
    fields(
        view,
        &own.filter(|(key, _)| !matches!(*key, "ok" | "warnings" | "note" | "catalogRefresh"))
            .collect::<Vec<_>>(),
    )
}

pub async fn run(args: Args, out: Output) -> Result<i32> {
    match args.action.unwrap_or(Action::Status) {
        Action::Tree(args) if args.is_screen(out) => super::screen::run(args.query(out)).await,
        Action::Tree(args) => tree::run(args, out).await.map(|()| 0),
        Action::Find(args) => super::story::find(args, out).await.map(|()| 0),
        Action::Steer(action) => steering::run(action, out).await.map(|()| 0),
        Action::Stats(args) => stats::run(args, out).await.map(|()| 0),
        Action::Changes(action) => changes::run(action, out).await.map(|()| 0),
        Action::Budget { action } => budget::run(action, out).await.map(|()| 0),
        action => configure(action, out).await,
    }
}

async fn configure(action: Action, out: Output) -> Result<i32> {
    let control = open_with_models().await?;
    let is_in_codex_files = matches!(
        action,
        Action::Role(_) | Action::Team(_) | Action::Settings(_) | Action::RequestUserInput { .. }
    );
    if let Some(connection) = Connection::read(&control.home.paths)?
        && !is_in_codex_files
    {
        anyhow::bail!(
            "this machine is connected to {}, whose admin sets this there. `ocx agent tree`, `show`, `say`, `stop` \
         and `resume` work from here",
            connection.url
        );
    }
    let (view, text): (Value, fn(&Value) -> String) = match action {
        Action::Status => return status(&control, out).map(|()| 0),
        Action::Sidecar(args) => return sidecar::run(&control, args, out).map(|()| 0),
        Action::Role(args) => return role::run(&control, args, out),
        Action::Team(args) => return teams::run(&control, args, out).map(|()| 0),
        Action::Explain(args) => return explain::run(&control, args, out).map(|()| 0),
        Action::Budget { .. }
        | Action::Find(_)
        | Action::Tree(_)
        | Action::Stats(_)
        | Action::Steer(_)
        | Action::Changes(_) => {
            unreachable!("these are no settings")
        }
        Action::Models {
            action: Some(Verb::Set(given)),
        } => {
            let allow = clearable_list(given.allow);
            (
                json!(
                    control
                        .limits()
                        .set_allowed_models(&AllowedModels { allow })?
                ),
                models_text,
            )
        }
        Action::Models { .. } => (json!(control.limits().allowed_models()), models_text),
        Action::Brakes {
            action: Some(Verb::Set(given)),
        } => (
            json!(control.limits().set_brakes(&BrakesPatch {
                loop_detection: given.loops.into(),
                cheap_waits: given.cheap_waits.into()
            })?),
            brakes_text,
        ),
        Action::Brakes { .. } => (json!(control.limits().brakes()), brakes_text),
        Action::Injection {
            action: Some(Verb::Set(given)),
        } => {
            let patch = InjectionPatch {
                model: given.model.unwrap_or_default(),
                effort: given.effort.unwrap_or_default(),
                prompt: given.prompt.unwrap_or_default(),
                multi_agent_guidance_enabled: given.guidance.into(),
                sync_codex_subagent_defaults: given.sync.into(),
            };
            (
                json!(control.delegation().set_injection(&patch)?),
                injection_text,
            )
        }
        Action::Injection { .. } => (json!(control.delegation().injection()), injection_text),
        Action::Effort {
            action: Some(Verb::Set(EffortCaps { main, subagent })),
        } => {
            let patch = EffortPatch {
                effort_cap: main.unwrap_or_default(),
                subagent_effort_cap: subagent.unwrap_or_default(),
                ..Default::default()
            };
            (json!(control.limits().set_effort_caps(&patch)?), caps_text)
        }
        Action::Effort { .. } => (json!(control.limits().effort_caps()), caps_text),
        Action::Subagents {
            action: None | Some(Roster::Status),
        } => (json!(control.delegation().roster()), roster_text),
        Action::Subagents {
            action: Some(change),
        } => {
            let models = if let Roster::Set { models } = change {
                clearable_list(models)
            } else {
                Vec::new()
            };
            if models.len() > MAX_ROSTER {
                usage_error("the roster holds at most five models");
            }
            let patch = RosterPatch {
                models: Field::Set(models),
                ..Default::default()
            };
            (json!(control.delegation().set_roster(&patch)?), roster_text)
        }
        Action::Fallback { action } => (
            fallback(&control, action.unwrap_or(Fallback::Status))?,
            fallback_text,
        ),
        Action::RequestUserInput { enabled } => {
            let view = match enabled {
                Some(enabled) => json!(control.codex_settings().set_asks_user(Switch { enabled })?),
                None => json!(control.codex_settings().asks_user()?),
            };
            (view, |view| {
                fields(view, &[("request user input", "enabled")])
            })
        }
        Action::Settings(given) => (settings(&control, given)?, settings_text),
    };
    out.reply(&view, text(&view));
    Ok(0)
}
