//! `ocx provider`.

use anyhow::Result;
use clap::Subcommand;
use ocx_engine::Error;
use ocx_engine::control::Control;
use ocx_engine::control::change::{Field, Trust};
use ocx_engine::control::codex::no_models;
use ocx_engine::control::providers::{PresetView, ProviderPatch, ProviderView};
use ocx_policy::config::{Adapter, ToolProfile};
use serde_json::json;

use super::{probe, quirks};
use crate::cli::client::open::{open, open_with_providers};
use crate::cli::client::proxy;
use crate::cli::terminal::output::{Output, can_ask, confirm, read_secret, table, with_progress};
use crate::cli::terminal::values::{clearable, clearable_switch, switch};
use crate::format;

/// The arguments of `ocx provider`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ocx provider add anthropic                 Uses ANTHROPIC_API_KEY
  ocx provider add deepseek --api-key -      Asks for the key, or reads standard input
  ocx provider add lab --base-url http://127.0.0.1:8000/v1
  ocx provider edit lab --quirk streamOptions=false
  ocx provider test lab --full")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Add a preset by its name, or any server by its URL
    Add {
        #[command(flatten)]
        settings: Settings,
        /// Replace a provider of this name
        #[arg(long)]
        force: bool,
    },
    /// Change a provider
    Edit(Settings),
    /// List providers with their health
    List,
    /// Show one provider
    Show { name: String },
    /// Make a real streamed tool call, and say what failed
    Test(probe::Args),
    /// Switch a provider back on
    Enable { name: String },
    /// Switch a provider off, and keep its settings
    Disable { name: String },
    /// Send unknown model names to this provider
    SetDefault { name: String },
    /// Choose which of its models the picker shows
    Selected {
        name: String,
        /// Model ids; none shows all
        #[arg(long, value_delimiter = ',', num_args = 0.., required = true)]
        set: Vec<String>,
    },
    /// Remove a provider and its keys
    Remove {
        name: String,
        /// Do not ask when other settings depend on it
        #[arg(long)]
        yes: bool,
    },
    /// Show the balance, plan quota or rate limits of each provider, or of one
    Quota { name: Option<String> },
    /// List the presets
    Presets,
    /// List the keys that describe how a provider or a model differs
    Quirks(quirks::Args),
}

/// The flags that `add` and `edit` share.
#[derive(clap::Args, Default)]
pub struct Settings {
    pub name: String,
    /// A preset to use under another name
    #[arg(long)]
    preset: Option<String>,
    /// openai-chat, anthropic, google, openai-responses, azure-openai or ollama
    #[arg(long)]
    adapter: Option<Adapter>,
    /// With or without /v1, or the full endpoint
    #[arg(long)]
    pub base_url: Option<String>,
    /// A key, '${NAME}' for a variable, or - to be asked
    #[arg(long)]
    pub api_key: Option<String>,
    /// A command that prints a short-lived token, such as "gcloud auth print-access-token"; - removes it
    #[arg(long, value_parser = command_words)]
    api_key_command: Option<Field<Vec<String>>>,
    /// For Bedrock and Vertex, in place of their variables
    #[arg(long, value_parser = clearable::<String>)]
    region: Option<Field<String>>,
    /// For Vertex, in place of its variable
    #[arg(long, value_parser = clearable::<String>)]
    project: Option<Field<String>>,
    /// Whether to use its own web search; - goes by its API and the model
    #[arg(long, value_parser = clearable_switch, value_name = "on|off")]
    web_search: Option<Field<bool>>,
    /// The most tools that it takes in a request; - is its preset's limit
    #[arg(long, value_parser = clearable::<u32>)]
    max_tools: Option<Field<u32>>,
    /// The model to use where none is named
    #[arg(long)]
    pub default_model: Option<String>,
    /// Model ids, for a server that lists none
    #[arg(long, value_delimiter = ',')]
    models: Option<Vec<String>>,
    /// Whether to read the provider's own model list
    #[arg(long, value_parser = switch)]
    live_models: Option<bool>,
    /// full, or lean for a small window; - goes by each model's window
    #[arg(long, value_parser = clearable::<ToolProfile>)]
    tool_profile: Option<Field<ToolProfile>>,
    /// Further requests wait their turn; - removes the limit
    #[arg(long, value_parser = clearable::<u32>)]
    max_concurrent_requests: Option<Field<u32>>,
    #[command(flatten)]
    quirks: quirks::Flags,
    /// Send unknown model names to it
    #[arg(long)]
    set_default: bool,
    /// These two flags are accepted for opencodex's scripts, and have no effect.
    #[arg(long, hide = true)]
    allow_private_network: bool,
    #[arg(long, hide = true)]
    sync: bool,
}

/// Parses a command, written as for a shell or as a JSON list. No shell runs the command.
fn command_words(text: &str) -> Result<Field<Vec<String>>, String> {
    match text {
        "-" => Ok(Field::Clear),
        _ if text.starts_with('[') => serde_json::from_str(text)
            .map(Field::Set)
            .map_err(|error| error.to_string()),
        // A backslash is part of a path there, and no escape.
        #[cfg(windows)]
        _ => Ok(Field::Set(winsplit::split(text))),
        #[cfg(not(windows))]
        _ => shell_words::split(text)
            .map(Field::Set)
            .map_err(|error| error.to_string()),
    }
}

impl Settings {
    pub fn named(name: String) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }

    fn patch(self) -> Result<ProviderPatch> {
        let api_key = self
            .api_key
            .map(|key| {
                if key == "-" {
                    read_secret("API key")
                } else {
                    Ok(key)
                }
            })
            .transpose()?;
        Ok(ProviderPatch {
            name: self.name,
            preset: self.preset.into(),
            adapter: self.adapter.into(),
            base_url: self.base_url.into(),
            api_key: api_key
                .map(|key| key.trim().to_owned())
                .filter(|key| !key.is_empty())
                .into(),
            default_model: self.default_model.into(),
            api_key_command: self.api_key_command.unwrap_or_default(),
            region: self.region.unwrap_or_default(),
            project: self.project.unwrap_or_default(),
            web_search: self.web_search.unwrap_or_default(),
            max_tools: self.max_tools.unwrap_or_default(),
            models: self.models.into(),
            live_models: self.live_models.into(),
            tool_profile: self.tool_profile.unwrap_or_default(),
            max_concurrent_requests: self.max_concurrent_requests.unwrap_or_default(),
            set_default: self.set_default.then_some(true),
            ..self.quirks.into_patch()
        })
    }
}

pub fn list(providers: &[ProviderView]) -> String {
    if providers.is_empty() {
        return no_models().to_string();
    }
    let row = |own: &ProviderView| {
        let sources: Vec<_> = own.keys.iter().map(|key| key.source.as_str()).collect();
        let key = if sources.is_empty() {
            format::UNKNOWN.to_owned()
        } else {
            sources.join(", ")
        };
        vec![
            own.name.clone(),
            own.adapter.clone(),
            own.base_url.clone(),
            key,
            own.models.to_string(),
            own.state.to_string(),
        ]
    };
    let problems = providers
        .iter()
        .filter_map(|own| Some(format!("\n{}: {}", own.name, own.problem.as_ref()?)));
    table(
        &["PROVIDER", "ADAPTER", "URL", "KEY", "MODELS", "STATE"],
        providers.iter().map(row),
    ) + &problems.collect::<String>()
}

pub async fn add(control: &Control, settings: Settings, force: bool, out: Output) -> Result<()> {
    let patch = settings.patch()?;
    let settings = control.provider_settings();
    let saved = settings.add(&patch, Trust::CommandLine, force)?;
    let reply = with_progress(
        "Listing models",
        settings.list_models_of(saved, std::time::Duration::from_secs(5)),
    )
    .await;
    let view = &reply.state.provider;
    let first = control
        .catalog()
        .available()
        .into_iter()
        .find(|model| model.starts_with(&format!("{}/", patch.name)));
    let next = first.map_or(
        format!("Add one with `ocx models add {} ID`.", patch.name),
        |model| format!("Try `ocx codex -m {model}`."),
    );
    out.reply(
        &reply,
        format!(
            "Added {} with {}. {next}",
            patch.name,
            format::plural(view.as_ref().map_or(0, |view| view.models), "model")
        ),
    );
    Ok(())
}

pub async fn run(args: Args, out: Output) -> Result<i32> {
    let edit = async |patch: ProviderPatch| {
        // A local server is known only once it has been looked for.
        let is_known = open()?.state().snapshot.providers.contains_key(&patch.name);
        let control = if is_known {
            open()?
        } else {
            open_with_providers().await?
        };
        let reply = control
            .provider_settings()
            .edit(&patch, Trust::CommandLine)?;
        out.reply(&reply, format!("Saved {}.", patch.name));
        anyhow::Ok(())
    };
    match args.action.unwrap_or(Action::List) {
        Action::Add { settings, force } => {
            add(&open_with_providers().await?, settings, force, out).await?
        }
        Action::Edit(settings) => edit(settings.patch()?).await?,
        Action::Enable { name } => {
            edit(ProviderPatch {
                name,
                disabled: Field::Clear,
                ..Default::default()
            })
            .await?
        }
        Action::Disable { name } => {
            edit(ProviderPatch {
                name,
                disabled: Field::Set(true),
                ..Default::default()
            })
            .await?
        }
        Action::SetDefault { name } => {
            edit(ProviderPatch {
                name,
                set_default: Some(true),
                ..Default::default()
            })
            .await?
        }
        Action::Selected { name, set } => {
            edit(ProviderPatch {
                name,
                selected_models: Field::Set(set),
                ..Default::default()
            })
            .await?
        }
        Action::List => {
            let providers = proxy::status(&open_with_providers().await?).await.providers;
            out.show(&json!({"providers": providers}), || list(&providers));
        }
        Action::Show { name } => {
            let view = proxy::status(&open_with_providers().await?)
                .await
                .providers
                .into_iter()
                .find(|view| view.name == name);
            let view =
                view.ok_or_else(|| Error::NotFound(format!("no provider is named `{name}`")))?;
            out.show(&view, || list(std::slice::from_ref(&view)));
        }
        Action::Test(args) => return probe::run(&open_with_providers().await?, args, out).await,
        Action::Remove { name, yes } => {
            let control = open()?;
            let dependents = control.references().dependents(
                &ocx_engine::control::providers::Removal::Provider(name.clone()),
            );
            if !dependents.is_empty() && can_ask() {
                confirm(
                    &format!(
                        "{name} is used by {}. Remove it?",
                        ocx_engine::control::providers::describe_references(&dependents)
                    ),
                    yes,
                )?;
            }
            out.reply(
                &control.provider_settings().remove(&name)?,
                format!("Removed {name}."),
            )
        }
        Action::Quirks(args) => quirks::run(&open_with_providers().await?, &args, out)?,
        Action::Quota { name } => super::quota::run(name, out).await?,
        Action::Presets => {
            let presets = ocx_engine::control::providers::presets();
            let row = |preset: &PresetView| {
                [
                    preset.name,
                    preset.adapter.as_str(),
                    preset.key_env.unwrap_or_default(),
                    preset.base_url,
                ]
                .map(str::to_owned)
                .to_vec()
            };
            out.show(&json!({"presets": presets}), || {
                table(
                    &["PRESET", "ADAPTER", "KEY", "URL"],
                    presets.iter().map(row),
                )
            });
        }
    }
    Ok(0)
}
