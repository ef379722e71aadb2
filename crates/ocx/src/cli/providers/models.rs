//! `ocx models`.

use anyhow::Result;
use clap::Subcommand;
use clap::builder::ArgAction;
use ocx_engine::control::Control;
use ocx_engine::control::change::Field;
use ocx_engine::control::providers::{ContextCapPatch, ModelPatch, ModelView};
use ocx_engine::home::paths::Paths;
use ocx_policy::config::{Price, ToolProfile};
use ocx_policy::snapshot::Visibility;
use serde_json::json;

use crate::cli::client::open::{open, open_with_providers};
use crate::cli::client::remote::Remote;
use crate::cli::client::source::Source;
use crate::cli::team::connect;
use crate::cli::terminal::output::{Output, fields, table};
use crate::cli::terminal::values::{clearable, switch};
use crate::format;

/// The arguments of `ocx models`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ocx models list --provider openrouter --all
  ocx models add lab my-model --context-window 65536 --modalities text,image
  ocx models context all on")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the models that Codex is offered
    #[command(alias = "live")]
    List {
        /// Only this provider's
        #[arg(long)]
        provider: Option<String>,
        /// Include those kept out of the picker
        #[arg(long)]
        all: bool,
    },
    /// Add a model, or state its facts
    Add {
        /// A provider, or the whole provider/model
        provider: String,
        id: Option<String>,
        /// Its name in the picker
        #[arg(long)]
        display_name: Option<String>,
        /// In tokens
        #[arg(long)]
        context_window: Option<u64>,
        /// text, image
        #[arg(long, value_delimiter = ',')]
        modalities: Option<Vec<String>>,
        /// The efforts that its provider takes
        #[arg(long, value_delimiter = ',')]
        efforts: Option<Vec<String>>,
        /// full, or lean for a small window; - goes by the window
        #[arg(long, value_parser = clearable::<ToolProfile>)]
        tool_profile: Option<Field<ToolProfile>>,
    },
    /// Remove a model that was added
    Remove { id: String },
    /// Show a model in the picker
    Enable { id: String },
    /// Take a model out of the catalog
    Disable { id: String },
    /// State a model's price, in US dollars per million tokens
    SetPrice {
        id: String,
        /// Dollars per million input tokens
        #[arg(long)]
        input: f64,
        /// Dollars per million output tokens
        #[arg(long)]
        output: f64,
        /// Dollars per million tokens read from the cache
        #[arg(long)]
        cache_read: Option<f64>,
        /// Dollars per million tokens written to the cache
        #[arg(long)]
        cache_write: Option<f64>,
        /// The same, for a write that is kept for an hour
        #[arg(long)]
        cache_write_1h: Option<f64>,
        /// Dollars for one of its own web searches
        #[arg(long)]
        per_search: Option<f64>,
        /// By how much a service tier multiplies the price, as in priority=2
        #[arg(long, value_name = "NAME=FACTOR", value_parser = tier_factor)]
        tier: Vec<(String, f64)>,
        /// Also correct the costs of past requests
        #[arg(long)]
        reprice: bool,
    },
    /// Cap the context window that routed models advertise
    Context {
        #[command(subcommand)]
        action: Option<Context>,
    },
}

#[derive(Subcommand)]
enum Context {
    /// Show the cap, and who has it on
    Status,
    /// Set the cap's value
    Value {
        tokens: f64,
        /// Also for the providers that have it on
        #[arg(long)]
        set_all: bool,
    },
    /// Turn it on or off for one provider
    Provider {
        name: String,
        #[arg(value_parser = switch, action = ArgAction::Set, value_name = "on|off")]
        enabled: bool,
        /// A cap of its own, in tokens
        #[arg(long)]
        value: Option<f64>,
    },
    /// Turn it on or off for all
    All {
        #[arg(value_parser = switch, action = ArgAction::Set, value_name = "on|off")]
        enabled: bool,
    },
}

fn list(models: &[ModelView], all: bool) -> String {
    let shown = |model: &&ModelView| all || model.entry.visibility != Visibility::Hidden;
    let row = |model: &ModelView| {
        let entry = &model.entry;
        let input = if entry.images { "text, image" } else { "text" };
        let state = format!("{:?}", entry.visibility).to_lowercase();
        vec![
            entry.slug.clone(),
            format::window(entry.context_window),
            input.into(),
            model.own_efforts.join(" "),
            entry
                .tool_profile
                .map_or("by target", ToolProfile::as_str)
                .into(),
            format::price(model),
            state,
        ]
    };
    let rows = table(
        &[
            "MODEL",
            "WINDOW",
            "INPUT",
            "EFFORTS",
            "TOOLS",
            "PER 1M IN / OUT",
            "STATE",
        ],
        models.iter().filter(shown).map(row),
    );
    match models.len() - models.iter().filter(shown).count() {
        _ if models.is_empty() => "No model is known. See `ocx provider list`, or add one with \
                                   `ocx provider add NAME`."
            .to_owned(),
        0 => rows,
        more => format!(
            "{rows}\n{more} more work by name; --all lists them, and `ocx models enable` shows \
             one in the picker."
        ),
    }
}

fn context(control: &Control, action: Context, out: Output) -> Result<()> {
    let patch = match action {
        Context::Status => None,
        Context::Value { tokens, set_all } => Some(ContextCapPatch {
            value: Field::Set(tokens),
            set_all: Some(set_all),
            ..Default::default()
        }),
        Context::Provider {
            name,
            enabled,
            value,
        } => Some(ContextCapPatch {
            provider: Some(name),
            enabled: Some(enabled),
            value: value.into(),
            ..Default::default()
        }),
        Context::All { enabled } => Some(ContextCapPatch {
            set_all: Some(enabled),
            ..Default::default()
        }),
    };
    let view = match patch {
        Some(patch) => json!(control.models().set_context_caps(&patch)?),
        None => json!(control.models().context_caps()),
    };
    out.reply(
        &view,
        fields(&view, &[("value", "value"), ("capped", "caps")]),
    );
    Ok(())
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    match (Remote::find(&open()?)?, &args.action) {
        (Some(remote), None | Some(Action::List { .. })) => {
            return connect::models(&remote, out).await;
        }
        _ => connect::warn_of_local_effect(&Paths::from_env()?),
    }
    let control = open_with_providers().await?;
    let (verb, patch) = match args.action.unwrap_or(Action::List {
        provider: None,
        all: false,
    }) {
        Action::List { provider, all } => {
            let mut models = control.models().list();
            models.retain(|model| {
                provider
                    .as_ref()
                    .is_none_or(|name| model.entry.provider == *name)
            });
            out.show(&json!({"models": models}), || list(&models, all));
            return Ok(());
        }
        Action::Context { action } => {
            return context(&control, action.unwrap_or(Context::Status), out);
        }
        Action::Remove { id } => {
            out.reply(&control.models().remove(&id)?, format!("Removed {id}."));
            return Ok(());
        }
        Action::Add {
            provider,
            id,
            display_name,
            context_window,
            modalities,
            efforts,
            tool_profile,
        } => {
            let id = id.map_or(provider.clone(), |id| format!("{provider}/{id}"));
            let display_name = display_name.into();
            let context_window = context_window.into();
            (
                "Added",
                ModelPatch {
                    id,
                    display_name,
                    context_window,
                    modalities: modalities.into(),
                    efforts: efforts.into(),
                    tool_profile: tool_profile.unwrap_or_default(),
                    ..Default::default()
                },
            )
        }
        Action::Enable { id } => (
            "Enabled",
            ModelPatch {
                id,
                enabled: Some(true),
                ..Default::default()
            },
        ),
        Action::Disable { id } => (
            "Disabled",
            ModelPatch {
                id,
                enabled: Some(false),
                ..Default::default()
            },
        ),
        Action::SetPrice {
            id,
            input,
            output,
            cache_read,
            cache_write,
            cache_write_1h,
            per_search,
            tier,
            reprice,
        } => (
            "Priced",
            ModelPatch {
                id,
                reprice,
                price: Field::Set(Price {
                    service_tiers: tier.into_iter().collect(),
                    input,
                    output,
                    cache_read,
                    cache_write,
                    cache_write_1h,
                    tiers: Vec::new(),
                    per_search,
                }),
                ..Default::default()
            },
        ),
    };
    Source::Local(control.clone()).flush_proxy().await;
    out.reply(
        &control.models().set(&patch, verb == "Added")?,
        format!("{verb} {}.", patch.id),
    );
    Ok(())
}

fn tier_factor(text: &str) -> Result<(String, f64), String> {
    let (name, factor) = text.split_once('=').unwrap_or_default();
    let factor = factor
        .parse::<f64>()
        .ok()
        .filter(|factor| factor.is_finite());
    match ocx_wire::event::ServiceTier::named(name).and(factor) {
        Some(factor) => Ok((name.to_owned(), factor)),
        None => Err("write flex, priority or fast, then = and a number".to_owned()),
    }
}
