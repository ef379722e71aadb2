//! `ocx claude`: one run of Claude Code through the proxy, wired by its environment alone.

use std::ffi::OsString;

use anyhow::{Context, Result};
use ocx_codex::shim;
use ocx_engine::control::codex::ModelProblem;
use ocx_engine::home::paths;

use ocx_engine::home::runtime::Token;
use serde_json::json;
use tokio::process::Command;

use super::arguments::{Arguments, take_option};
use super::backend::{Backend, GatewayLink};
use super::claude_models::Models;
use super::claude_resume::{is_headless, named_session, pin_session};
use super::claude_settings::{SettingsGuard, has_setting, is_anthropic_name};
use super::process::supervise;
use super::report::{Ended, Reporter};
use super::resume::model_is_gone;
use super::run::{begin, check_in_project, enter, offered_models, project_model};
use super::terms::Terms;
use crate::cli::client::open::{open, open_with_providers};
use crate::cli::terminal::output::note;

const HEADERS_VARIABLE: &str = "ANTHROPIC_CUSTOM_HEADERS";
const PICKER: &str = "modelPicker";

/// Subcommands and flags that call no model, and so need no proxy.
const LOCAL_COMMANDS: [&str; 8] = [
    "auth",
    "mcp",
    "plugin",
    "update",
    "--help",
    "-h",
    "--version",
    "-v",
];
/// Claude Code has a variable with this prefix for each cloud and gateway that it can use, and
/// gains more with its releases.
const ROUTE_SWITCH_PREFIX: &str = "CLAUDE_CODE_USE_";
/// The switches with that prefix that choose a feature, and not a route.
const FEATURE_SWITCHES: [&str; 3] = ["COWORK_PLUGINS", "NATIVE_FILE_SEARCH", "POWERSHELL_TOOL"];
const OTHER_ROUTES: [&str; 5] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_UNIX_SOCKET",
    "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR",
];

/// Whether a variable would send Claude Code's requests past ocx, or give it a key that it does not
/// need.
fn is_other_route(variable: &str) -> bool {
    // Windows ignores the letter case of a variable's name.
    let variable = variable.to_ascii_uppercase();
    match variable.strip_prefix(ROUTE_SWITCH_PREFIX) {
        Some(switch) => !FEATURE_SWITCHES.contains(&switch),
        None => OTHER_ROUTES.contains(&variable.as_str()),
    }
}

pub async fn run(given: &[OsString]) -> Result<i32> {
    let mut given = given.to_vec();
    let reporter = Reporter::begin(&mut given)?;
    let terms = Terms::take(&mut given);
    reporter.finish(launch(given, terms).await)
}

async fn launch(mut given: Vec<OsString>, mut terms: Terms) -> Result<Ended> {
    let named = take_option(&mut given, "--model").or(take_option(&mut given, "-m"));
    let program = which::which("claude").context(
        "Claude Code is not installed. Install it with:\n  npm install -g @anthropic-ai/claude-code",
    )?;
    let mut claude = Command::from(shim::command(&program));
    if Arguments(&given)
        .options()
        .next()
        .is_some_and(|first| LOCAL_COMMANDS.contains(&first))
    {
        return supervise(claude.args(&given), terms.max_time)
            .await
            .map(Ended::without_run);
    }

    let mut control = open()?;
    let connected = GatewayLink::find(&control).await?;
    if connected.is_none() {
        control = open_with_providers().await?;
    }
    enter(&control, &mut terms, ".")?;
    let info = connected.as_ref().map(|connected| &connected.info);
    let offered: Option<Vec<_>> =
        info.map(|info| info.models.iter().map(|model| model.id.clone()).collect());
    let is_served = |model: &str| match &offered {
        Some(offered) => offered.iter().any(|id| id == model),
        None => !matches!(
            control.launcher().model_problem(model, false),
            Some(ModelProblem::Unknown(_))
        ),
    };
    let claude_home = paths::folder("CLAUDE_CONFIG_DIR", ".claude")?;
    // A session that began without ocx has a model that ocx may not serve, and takes the default.
    let resumed = match named {
        Some(_) => None,
        None => pin_session(&mut given, &claude_home)?
            .filter(|model| !is_anthropic_name(model) || is_served(model)),
    };
    let named = named.or(resumed.clone()).or_else(|| {
        let offered = offered_models(&control, info, false);
        let own = control
            .state()
            .config()
            .claude_code
            .model
            .clone()
            .filter(|_| info.is_none());
        project_model(
            &control,
            &terms,
            own.as_ref().or(offered.first()).map(String::as_str),
            &offered,
        )
    });
    let models = match info {
        Some(info) => Models::of_gateway(info, named),
        None => Models::local(&control, named),
    };
    let models = match &resumed {
        Some(model) => models.context(model_is_gone(model))?,
        None => models?,
    };
    check_in_project(&control, &terms, &models.main)?;
    claude.envs(models.variables());
    // Claude Code takes one `--settings` and one picker, so the user's own are left to stand.
    let has_own_picker = Arguments(&given)
        .options()
        .any(|option| option.split('=').next() == Some("--settings"))
        || has_setting(&claude_home, PICKER);
    if !is_headless(&given) && !has_own_picker {
        claude.arg(format!("--settings={}", json!({PICKER: models.picker()})));
    }
    claude.args(&given);

    let run = begin(&control, &terms)?;
    let mut backend = Backend::start(&control, connected, &run, "claude").await?;
    let token = match &backend {
        Backend::Local(_) => Token::Use.stored(&control.home.paths)?,
        Backend::Gateway(connected) => {
            let ours = terms
                .headers()
                .into_iter()
                .map(|(name, value)| format!("{name}: {value}"));
            let lines: Vec<_> = ocx_engine::variable(HEADERS_VARIABLE)
                .into_iter()
                .chain(ours)
                .collect();
            claude.envs((!lines.is_empty()).then(|| (HEADERS_VARIABLE, lines.join("\n"))));
            connected.remote.connection.token.clone()
        }
    };
    for (name, _) in std::env::vars_os() {
        if is_other_route(&name.to_string_lossy()) {
            claude.env_remove(name);
        }
    }
    claude.env(
        "ANTHROPIC_BASE_URL",
        format!("{}/runs/{}", backend.url(), run.id),
    );
    // With this token set, Claude Code asks for no login and sends none.
    claude.env("ANTHROPIC_AUTH_TOKEN", token);
    // This keeps Claude Code's settings files from overriding the variables above.
    claude.env("CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "1");
    // These headers tell an agent's requests from background calls.
    claude.env("CLAUDE_CODE_GATEWAY_HINT_HEADERS", "1");
    backend.bypass_outbound_proxy(&mut claude);

    let mut settings = SettingsGuard::begin(&control.home.paths, &claude_home, &run.id);
    let exit = tokio::select! {
        exit = supervise(&mut claude, terms.max_time) => exit?,
        never = backend.keep_running() => match never {},
        never = settings.watch() => match never {},
    };
    if let Err(error) = settings.finish() {
        note(format!(
            "warning: a model that needs ocx may be left in Claude Code's settings: {error:#}"
        ));
    }
    let (sessions, ended) = backend.conclude(&control, run, &terms, exit).await;
    // Claude Code's own hint leaves ocx out.
    let arguments = Arguments(&given);
    let session = sessions
        .first()
        .map(|session| session.id.as_str())
        .or(named_session(&arguments));
    if !is_headless(&given)
        && let Some(session) = session
    {
        note(format!(
            "To continue this session through ocx, run ocx claude --resume {}",
            shell_words::quote(session)
        ));
    }
    Ok(ended)
}
