//! `ocx codex`: one run of Codex through the proxy, wired by overrides alone.

use std::ffi::OsString;
use std::io::IsTerminal;

use anyhow::{Context, Result, bail, ensure};
use ocx_codex::binary::{Codex, NPM_PACKAGE};
use ocx_codex::files;
use ocx_codex::run_profile::RunProfile;
use ocx_codex::setting::{PROVIDER_TABLE, Setting};
use ocx_engine::control::Control;
use ocx_engine::control::codex::{Launch, Overrides, no_models};
use ocx_engine::home::paths::Paths;

use ocx_engine::home::runtime::Token;
use ocx_engine::ledger::Session;
use ocx_policy::config::ToolProfile;
use ocx_policy::route::Resolved;
use tokio::process::Command;

use super::arguments::Arguments;
use super::backend::{Backend, GatewayLink};
use super::catalog::{RunCatalog, gateway_catalog, local_catalog};
use super::codex_overrides;
use super::codex_resume::pin_thread;
use super::process::supervise;
use super::report::{Ended, Reporter};
use super::resume::model_is_gone;
use super::run::{begin, check_in_project, check_model, enter, offered_models, project_model};
use super::terms::Terms;
use crate::cli::client::open::{open, open_with_providers};
use crate::cli::client::remote;
use crate::cli::terminal::output::{ask, note};

const NO_DAEMON: &str = "--no-daemon";
/// Subcommands and flags that call no model, and so need no proxy.
const LOCAL_COMMANDS: [&str; 9] = [
    "login",
    "logout",
    "mcp",
    "completion",
    "update",
    "--help",
    "-h",
    "--version",
    "-V",
];

pub async fn run(given: &[OsString]) -> Result<i32> {
    let mut given = given.to_vec();
    let reporter = Reporter::begin(&mut given)?;
    let terms = Terms::take(&mut given);
    reporter.finish(launch(given, terms).await)
}

async fn launch(mut given: Vec<OsString>, mut terms: Terms) -> Result<Ended> {
    let arguments = Arguments(&given);
    let control = open()?;
    let mut codex = Command::from(find_or_install(&control.home.paths)?.program());
    if arguments
        .options()
        .next()
        .is_some_and(|first| LOCAL_COMMANDS.contains(&first))
    {
        return supervise(codex.args(&given), terms.max_time)
            .await
            .map(Ended::without_run);
    }
    let connected = GatewayLink::find(&control).await?;
    let control = if connected.is_some() {
        control
    } else {
        open_with_providers().await?
    };
    enter(
        &control,
        &mut terms,
        arguments.last("-C", "--cd").unwrap_or("."),
    )?;
    let state = control.state();
    let has_login = state.offer().signed_in || ocx_engine::variable("CODEX_API_KEY").is_some();
    let signed_in = has_login && connected.is_none();
    let named = arguments
        .last("-m", "--model")
        .or(arguments.config_value("model"))
        .map(str::to_owned);
    let resumed = match named {
        Some(_) => None,
        None => pin_thread(&mut given, &control.home.codex, signed_in)?,
    };
    let is_resuming = Arguments(&given).has(&["resume", "fork"]);
    let has_own_model = Arguments(&given)
        .last("-p", "--profile")
        .is_some_and(|name| control.home.codex.profile_names_model(name));
    let mut named = named;
    if named.is_none() && !is_resuming && !has_own_model {
        let offered = offered_models(&control, connected.as_ref().map(|own| &own.info), signed_in);
        named = project_model(
            &control,
            &terms,
            control.home.codex.config()?.str("model"),
            &offered,
        );
    }
    if let Some(model) = &resumed {
        let options = Arguments(&given).options().count();
        given.splice(options..options, ["-m".into(), model.into()]);
    }
    let arguments = Arguments(&given);
    let model = named.as_deref().or(resumed.as_deref());
    let explained = |error: anyhow::Error| match &resumed {
        Some(model) => error.context(model_is_gone(model)),
        None => error,
    };
    model
        .map(|model| check_in_project(&control, &terms, model))
        .transpose()?;
    if let Some(connected) = &connected {
        remote::check_model(&connected.info, model).map_err(explained)?;
    } else {
        ensure!(
            signed_in
                || !state.snapshot.providers.is_empty()
                || !state.snapshot.known.accounts.is_empty(),
            no_models()
        );
        model
            .map(|model| check_model(&control, model, signed_in))
            .transpose()
            .map_err(explained)?;
    }

    let run = begin(&control, &terms)?;
    let profile = arguments.last("-p", "--profile");
    let launch = Launch {
        run: &run.id,
        signed_in,
        model,
        profile,
        resuming: is_resuming,
    };
    let files = control.attachment().codex_files(&state);
    files.watch_picks()?;
    let mut backend = Backend::start(&control, connected, &run, "codex").await?;
    let (_catalog, run_profile) =
        wire(&mut codex, &control, &backend, &arguments, &launch, &terms).await?;
    let exit = tokio::select! {
        exit = supervise(&mut codex, terms.max_time) => exit?,
        never = backend.keep_running() => match never {},
    };

    if run_profile.is_some_and(|profile| profile.was_changed()) {
        note("The settings that Codex saved in this run held for this run alone.");
    }
    let (sessions, ended) = backend.conclude(&control, run, &terms, exit).await;
    let same_again = || {
        arguments
            .has(&["resume"])
            .then(|| shell_words::join(["ocx", "codex"].into_iter().chain(arguments.options())))
    };
    let hint = sessions
        .first()
        .map(|session| resume_command(session, profile))
        .or_else(same_again);

    match files.set_picks_aside() {
        Ok(picks) => picks.iter().for_each(|pick| {
            note(format!(
                "Set aside for the next `ocx codex`, since plain Codex lacks it: {pick}"
            ))
        }),
        Err(error) => note(format!(
            "warning: a model that needs ocx may be left in Codex's config: {error}"
        )),
    }
    if let Some(command) = hint
        && !arguments.has(&["exec", "e"])
    {
        note(format!(
            "To continue this session through ocx, run {command}"
        ));
    }
    Ok(ended)
}

/// Returns the command that resumes a session through ocx, which Codex's own hint leaves out.
fn resume_command(session: &Session, profile: Option<&str>) -> String {
    let mut words = vec!["ocx", "codex", "resume", &session.id];
    words.extend(profile.into_iter().flat_map(|name| ["-p", name]));
    words.extend(
        session
            .root
            .requested_model
            .iter()
            .flat_map(|model| ["-m", model]),
    );
    shell_words::join(words)
}

/// Gives `codex` its arguments and environment. Returns the files that they name.
async fn wire(
    codex: &mut Command,
    control: &Control,
    backend: &Backend,
    arguments: &Arguments<'_>,
    launch: &Launch<'_>,
    terms: &Terms,
) -> Result<(Option<RunCatalog>, Option<RunProfile>)> {
    let has_mcp = has_mcp(control, arguments, launch);
    let (catalog, mut overrides) = match backend {
        Backend::Local(server) => {
            let catalog = local_catalog(control, &server.proxy, launch, has_mcp).await?;
            let path = catalog.as_ref().map(|catalog| &*catalog.0);
            let overrides = control
                .launcher()
                .overrides(&server.proxy.running, launch, path)?;
            (catalog, overrides)
        }
        Backend::Gateway(GatewayLink { remote, info }) => {
            let catalog = gateway_catalog(control, remote, launch, has_mcp).await?;
            let mut settings = control.launcher().gateway_overrides(
                &backend.url(),
                &info.models,
                launch,
                &catalog.0,
            )?;
            let header = |(name, value)| {
                Setting::new(&format!("{PROVIDER_TABLE}.http_headers.{name}"), value)
            };
            settings.extend(terms.headers().into_iter().map(header));
            let environment = Some((Token::Use.variables()[0], remote.connection.token.clone()));
            (
                Some(catalog),
                Overrides {
                    settings,
                    environment,
                },
            )
        }
    };
    // A project's model is not on the command line.
    if let (Some(model), None) = (launch.model, arguments.last("-m", "--model")) {
        overrides.settings.push(Setting::new("model", model));
    }
    if should_skip_daemon(control, arguments) {
        codex.arg(NO_DAEMON);
    }
    let profile = codex_overrides::pass(codex, control, arguments, launch, &overrides.settings)?;
    codex.envs(overrides.environment);
    backend.bypass_outbound_proxy(codex);

    let config = control.home.codex.config()?;
    let wired_model = overrides
        .settings
        .iter()
        .find(|own| own.path == "model")
        .and_then(|own| own.value.as_str());
    let usual_model = match launch.profile {
        None => config.str("model"),
        Some(_) => None,
    };
    if let Some(model) = launch.model.or(wired_model).or(usual_model) {
        explain_lean(control, model);
    }
    Ok((catalog, profile))
}

/// Whether to pass `--no-daemon`. Overrides keep the TUI off Codex's shared server in any case, and
/// the flag stops its warning about that.
fn should_skip_daemon(control: &Control, arguments: &Arguments<'_>) -> bool {
    let is_tui =
        std::io::stdout().is_terminal() && !arguments.has(&["exec", "e", "agents", "app-server"]);
    let has_chosen = arguments
        .options()
        .any(|option| option == NO_DAEMON || option.starts_with("--remote"));
    let knows_flag = |codex: Codex| codex.has_flag(&control.home.paths.scratch(), NO_DAEMON);
    is_tui && !has_chosen && control.providers.discovery.codex().is_some_and(knows_flag)
}

fn explain_lean(control: &Control, model: &str) {
    let state = control.reload();
    let entry = match state.snapshot.resolve(model) {
        Some(Resolved::Model(target)) => state.snapshot.entry_for(&target),
        _ => None,
    };
    if let Some(entry) = entry.filter(|entry| entry.tool_profile == Some(ToolProfile::Lean)) {
        note(format!(
            "{0} gets the lean tools: the shell, patches and your MCP tools. Skills, plans, \
             goals, image viewing, questions to you, and sub-agents unless you have set them up, \
             are left out. `ocx models add {0} --tool-profile full` brings them back.",
            entry.slug
        ));
    }
}

fn has_mcp(control: &Control, arguments: &Arguments<'_>, launch: &Launch<'_>) -> bool {
    let home = &control.home.codex;
    let profile = launch
        .profile
        .and_then(|name| ocx_codex::document::Document::open(&home.profile_path(name)).ok());
    let mut configs = home
        .config_in(std::env::current_dir().ok().as_deref())
        .into_iter()
        .chain(profile);
    arguments
        .options()
        .any(|option| option.contains("mcp_servers"))
        || configs.any(|config| ocx_codex::wiring::has_mcp(&config))
}

pub fn find_or_install(paths: &Paths) -> Result<Codex> {
    let prefix = paths.npm_prefix();
    if let Some(codex) = Codex::find(&prefix) {
        return Ok(codex);
    }
    let command = format!(
        "npm install --prefix \"{}\" {NPM_PACKAGE}",
        prefix.display()
    );
    if !ask(&format!("Codex is not installed. Run `{command}`?"), true)? {
        bail!("Codex is not installed. Install it with:\n  {command}");
    }
    files::create_dir(&prefix)?;
    let npm = which::which("npm").context("npm is not installed; install Node.js first")?;
    ensure!(
        std::process::Command::new(npm)
            .args(["install", "--prefix"])
            .arg(&prefix)
            .arg(NPM_PACKAGE)
            .status()?
            .success(),
        "npm failed"
    );
    Codex::find(&prefix).context("npm finished, but Codex is still missing")
}
