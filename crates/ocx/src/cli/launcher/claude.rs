//! `ocx claude`: one run of Claude Code through the proxy, wired by its environment alone.

use super::arguments::{Arguments, take_budget, take_option};
use super::process::{bypass_outbound_proxy, supervise};
use super::run::{begin, check_model, exit_code, show_sessions};
use super::run_proxy::RunProxy;
use crate::cli::open::open_with_providers;
use anyhow::{Context, Result};
use ocx_engine::control::Control;
use ocx_engine::home::runtime::Token;
use ocx_policy::offer::Offer;
use std::ffi::OsString;
use tokio::process::Command;

/// These reach no model.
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
/// Claude Code has several sizes of model. All but the smallest are the one that was chosen.
const MODEL_VARIABLES: [&str; 4] = [
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
];
const SMALL_MODEL_VARIABLES: [&str; 2] = [
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
];
/// Each would send its requests past ocx, or give it a key that it does not need.
const OTHER_ROUTES: [&str; 7] = [
    "ANTHROPIC_API_KEY",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
];

pub async fn run(given: &[OsString]) -> Result<i32> {
    let mut given = given.to_vec();
    let budget_usd = take_budget(&mut given)?;
    let named = take_option(&mut given, "--model").or(take_option(&mut given, "-m"));
    let program = which::which("claude").context(
        "Claude Code is not installed. Install it with:\n  npm install -g @anthropic-ai/claude-code",
    )?;
    let mut claude = Command::new(program);
    claude.args(&given);
    if Arguments(&given)
        .options()
        .next()
        .is_some_and(|first| LOCAL_COMMANDS.contains(&first))
    {
        return supervise(&mut claude).await;
    }

    let control = open_with_providers().await?;
    choose_models(&mut claude, &control, named)?;
    let run = begin(&control, budget_usd)?;
    let mut server = RunProxy::start(&control).await?;
    OTHER_ROUTES.iter().for_each(|name| {
        claude.env_remove(name);
    });
    claude.env(
        "ANTHROPIC_BASE_URL",
        server.proxy.running.url(&format!("/runs/{}", run.id)),
    );
    // With a token of ours, it asks for no login and sends none.
    claude.env(
        "ANTHROPIC_AUTH_TOKEN",
        Token::Use.stored(&control.home.paths)?,
    );
    // Its settings files then change none of this.
    claude.env("CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "1");
    // These headers tell an agent's requests from background calls.
    claude.env("CLAUDE_CODE_GATEWAY_HINT_HEADERS", "1");
    bypass_outbound_proxy(&mut claude, &server.proxy);

    let code = tokio::select! { code = supervise(&mut claude) => code?, never = server.keep_up() => match never {} };
    let sessions = show_sessions(&control, &server.proxy, run).await?;
    Ok(exit_code(code, &sessions))
}

fn choose_models(claude: &mut Command, control: &Control, named: Option<String>) -> Result<()> {
    let state = control.state();
    let settings = &state.config().claude_code;
    let offer = Offer {
        snapshot: &state.snapshot,
        signed_in: false,
    };
    let model = named
        .or(settings.model.clone())
        .or(offer.default_model().map(|entry| entry.slug.clone()))
        .context(
            "no provider has listed a model. Add one with `ocx init`, or name one with --model \
             PROVIDER/MODEL",
        )?;
    check_model(control, &model, false)?;
    let small = settings.small_fast_model.as_ref().unwrap_or(&model);
    if *small != model {
        check_model(control, small, false).context("claudeCode.smallFastModel")?;
    }
    claude.envs(MODEL_VARIABLES.map(|name| (name, &model)));
    claude.envs(SMALL_MODEL_VARIABLES.map(|name| (name, small)));
    // It takes a model that it does not know to have a window of a million tokens.
    let window = state
        .snapshot
        .entry_named(&model)
        .and_then(|entry| entry.context_window);
    claude.envs(window.map(|tokens| ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", tokens.to_string())));
    Ok(())
}
