//! The commands, and which code runs each.

use std::io::IsTerminal;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use ocx_engine::home::paths::{self, Paths};

use super::agents::project;
use super::agents::{agent, effort, v2};
use super::client::open::open;
use super::client::remote::Remote;
use super::launcher::terms::LauncherHelp;
use super::launcher::{claude, claude_settings, codex};
use super::process::{lifecycle, restart, service, status};
use super::providers::{account, combo, models, provider};
use super::records::sessions;
use super::records::{debug, ledger, logs, usage};
use super::setup::{config, doctor, history, import, init, uninstall};
use super::team::{connect, member};
use super::terminal::output::{self, Output, note};
use super::tour;
use crate::guard;

const EXAMPLES: &str = "Examples:
  ocx tour                                  See a team of agents at work, with no key
  ocx codex -m anthropic/claude-sonnet-5    Run Codex on Claude, editing nothing
  ocx provider add deepseek                 Add a provider from a preset
  ocx start --background                    Send every Codex through ocx
  ocx agent tree --watch                    See who runs what, and at what cost
  ocx gui                                   Open the dashboard";

#[derive(Parser)]
#[command(name = "ocx", version, about, after_help = EXAMPLES, arg_required_else_help = true)]
struct Cli {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

// The aliases, here and in the subcommands, are opencodex's names, which its users' scripts call.
#[derive(Subcommand)]
enum Command {
    /// Run Codex through ocx, editing none of its files
    #[command(override_usage = "ocx codex [OPTIONS] [CODEX'S ARGUMENTS]...")]
    Codex(LauncherHelp),
    /// Run Claude Code through ocx; --model takes any of ocx's models
    #[command(override_usage = "ocx claude [OPTIONS] [CLAUDE CODE'S ARGUMENTS]...")]
    Claude(LauncherHelp),
    /// With no key, watch the real Codex run a team of agents on scripted models
    Tour(tour::Args),
    /// Set up a provider, step by step
    #[command(alias = "setup")]
    Init(init::Args),
    /// Serve, and point Codex's config at ocx
    Start(lifecycle::Start),
    /// Serve, touching nothing of Codex's
    Serve(lifecycle::Serve),
    /// Restore Codex's config, and stop the proxy once open streams end
    Stop(lifecycle::Stop),
    /// Stop the proxy, and start it again in the background
    Restart(lifecycle::Stop),
    /// Start and attach the proxy unless that is so already
    Ensure(lifecycle::DaemonFlag),
    /// Restore Codex's config, with or without a running proxy
    #[command(alias = "eject")]
    Restore {
        /// `back` attaches again
        #[arg(value_parser = ["back"])]
        direction: Option<String>,
    },
    /// List models anew and rebuild the catalog
    Sync(lifecycle::DaemonFlag),
    /// Show the proxy, Codex's wiring and the providers
    Status,
    /// Exit with 0 if the proxy is ready
    #[command(alias = "health")]
    Ready {
        /// Keep asking until it is ready
        #[arg(long)]
        wait: bool,
        /// Seconds to wait
        #[arg(long, default_value_t = 30)]
        timeout: u64,
    },
    /// Check the setup, and say how to fix what is wrong
    Doctor {
        /// Also call each provider's model
        #[arg(long)]
        live: bool,
    },
    /// Open the dashboard
    Gui {
        /// Only print the address
        #[arg(long)]
        no_open: bool,
    },
    /// Add, list, test and remove providers
    Provider(provider::Args),
    /// List, add, show and hide models
    Models(models::Args),
    /// One model name over several targets
    Combo(combo::Args),
    /// Providers' keys and ChatGPT accounts
    Account(account::Args),
    /// The sub-agent mode
    V2(v2::Args),
    /// Sub-agents: delegation, roles, budgets and the live tree
    Agent(agent::Args),
    /// Rules for a folder: its models, its budget and its check
    Project(project::Args),
    /// Sessions, with their projects and cost
    Sessions(sessions::Args),
    /// Caps on reasoning effort
    Effort(effort::Args),
    /// Read and change config.json
    Config(config::Args),
    /// The request log
    Logs(logs::Args),
    /// Tokens and cost
    Usage(usage::Args),
    /// The people who share this gateway, with their tokens and limits
    Member(member::Args),
    /// Use a team's gateway from this machine; the token is asked for, or read from standard input
    Connect { url: String },
    /// Go back to this machine's own providers
    Disconnect,
    /// Move the ledger to PostgreSQL
    #[command(subcommand)]
    Ledger(ledger::Action),
    /// Capture requests and raw replies, for a bug report
    Debug(debug::Args),
    /// Bring in an opencodex setup, leaving its files alone
    Import(import::Args),
    /// Run ocx as a user service
    Service {
        #[arg(value_enum, default_value = "status")]
        action: service::Action,
        #[arg(long, hide = true)]
        home: Option<std::path::PathBuf>,
    },
    /// Detach from Codex and remove the service
    #[command(alias = "remove")]
    Uninstall(uninstall::Args),
    /// Rewrite Codex's threads so that they resume without ocx
    RecoverHistory(history::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Guard,
    /// Prints the token for use, for an attached Codex
    #[command(hide = true)]
    Token { home: std::path::PathBuf },
}

impl Command {
    fn is_about_own_proxy(&self) -> bool {
        use Command::{Account, Combo, Config, Effort, Ensure, Init, Provider, Start, V2};
        matches!(
            self,
            Account(_)
                | Combo(_)
                | Config(_)
                | Effort(_)
                | Ensure(_)
                | Init(_)
                | Provider(_)
                | Start(_)
                | V2(_)
        )
    }
}

/// `OCX_LOG` is the level, and `OCX_LOG_FORMAT=json` gives one object a line.
fn start_logging() {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::prelude::*;
    let level = ocx_engine::variable("OCX_LOG")
        .and_then(|level| level.parse().ok())
        .unwrap_or(LevelFilter::INFO);
    // Libraries log headers and URLs at their finer levels, so only ocx's own events pass.
    let ours = tracing_subscriber::registry().with(Targets::new().with_target("ocx", level));
    let json = ocx_engine::variable("OCX_LOG_FORMAT").as_deref() == Some("json");
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(move || super::terminal::log::LogWriter { json })
        .with_target(false);
    if json {
        ours.with(lines.json().flatten_event(true)).init();
    } else if std::io::stderr().is_terminal() {
        ours.with(lines.without_time()).init();
    } else {
        ours.with(lines).init();
    }
}

pub async fn run() -> Result<i32> {
    start_logging();
    let paths = Paths::from_env()?;
    let codex_home = paths::codex_home()?;
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let first = arguments
        .first()
        .and_then(|first| first.to_str())
        .unwrap_or_default();
    let writes_nothing =
        arguments.iter().any(|argument| argument == "--dry-run") && first == "import";
    let may_restore = !writes_nothing && !matches!(first, "guard" | "token");
    if may_restore && let Err(error) = claude_settings::restore_if_stale(&paths) {
        note(format!(
            "warning: a model that needs ocx may be left in Claude Code's settings: {error:#}"
        ));
    }
    if may_restore
        && paths.journal().exists()
        && !matches!(first, "stop" | "restore" | "eject" | "uninstall" | "remove")
    {
        match guard::restore_if_stale(&paths, &codex_home) {
            Ok(Some(detached)) => {
                note("Codex's config still pointed at a proxy that is gone, so it was restored.");
                detached.lines().iter().for_each(note);
            }
            Err(error) => note(format!(
                "warning: Codex's config points at a proxy that is gone, and was not restored: \
                 {error}"
            )),
            Ok(None) => {}
        }
    }
    // Codex's arguments are not parsed at all, so that every one of them passes through.
    if first == "codex" {
        return codex::run(&arguments[1..]).await;
    }
    if first == "claude" {
        return claude::run(&arguments[1..]).await;
    }
    let cli = Cli::parse();
    let out = Output { json: cli.json };
    if cli.command.is_about_own_proxy() {
        connect::warn_of_local_effect(&paths);
    }
    // `status` and `doctor` must run on a bad config, so it is opened only on a connected machine.
    let gateway = || {
        if paths.gateway().exists() {
            Remote::find(&open()?)
        } else {
            Ok(None)
        }
    };
    match cli.command {
        Command::Codex(_) | Command::Claude(_) => super::terminal::values::usage_error(
            "a launcher takes no --json of ocx's; --report FILE writes the run as JSON",
        ),
        Command::Project(args) => project::run(args, out).await?,
        Command::Sessions(args) => sessions::run(args, out).await?,
        Command::Tour(args) => return tour::run(args, &paths, out).await,
        Command::Init(args) => init::run(args, out).await?,
        Command::Start(args) => lifecycle::start(args, out).await?,
        Command::Serve(args) => lifecycle::serve(args).await?,
        Command::Stop(args) => lifecycle::stop(args, out).await?,
        Command::Restart(args) => restart::run(args, out).await?,
        Command::Ensure(daemon) => lifecycle::ensure(daemon, out).await?,
        Command::Effort(args) => effort::run(args, out).await?,
        Command::Config(args) => config::run(args, out)?,
        Command::RecoverHistory(args) => return history::run(args, out),
        Command::Token { home } => {
            output::say(ocx_engine::home::runtime::Token::Use.stored(&Paths { home })?)
        }
        Command::Restore { direction: None } => lifecycle::restore(false)?,
        Command::Restore { direction: Some(_) } => {
            lifecycle::attach(&open()?, Output { json: false }).await?
        }
        Command::Sync(daemon) => lifecycle::sync(daemon, out).await?,
        Command::Status | Command::Doctor { .. } if let Some(remote) = gateway()? => {
            connect::status(&remote, out).await?
        }
        Command::Gui { no_open } if let Some(remote) = gateway()? => connect::gui(&remote, no_open),
        Command::Status => status::status(out).await?,
        Command::Ready { wait, timeout } => {
            status::await_ready(if wait { timeout } else { 0 }).await?;
            output::say("ready");
        }
        Command::Doctor { live } => return doctor::run(live, out).await,
        Command::Gui { no_open } => lifecycle::gui(no_open).await?,
        Command::Provider(args) => return provider::run(args, out).await,
        Command::Models(args) => models::run(args, out).await?,
        Command::Combo(args) => combo::run(args, out).await?,
        Command::Account(args) => account::run(args, out).await?,
        Command::V2(args) => v2::run(args, out).await?,
        Command::Agent(args) => return agent::run(args, out).await,
        Command::Logs(args) => logs::run(args, out).await?,
        Command::Usage(args) => usage::run(args, out).await?,
        Command::Member(args) => member::run(args, out).await?,
        Command::Connect { url } => connect::connect(&url, out).await?,
        Command::Disconnect => connect::disconnect(out)?,
        Command::Ledger(action) => ledger::run(action, out)?,
        Command::Debug(args) => debug::run(args, out).await?,
        Command::Import(args) => import::run(args, out)?,
        Command::Service { action, home } => {
            return service::run(
                action,
                &home.map_or(paths, |home| Paths { home }),
                &codex_home,
                out,
            )
            .await;
        }
        Command::Uninstall(args) => uninstall::run(args).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ocx", &mut script);
            output::say(String::from_utf8_lossy(&script));
        }
        Command::Guard => guard::watch(&paths, &codex_home),
    }
    Ok(0)
}
