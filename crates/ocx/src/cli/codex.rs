//! `ocx codex`: one run of Codex through the proxy, wired by overrides alone.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result, bail, ensure};
use axum::http::Method;
use ocx_codex::binary::{Codex, NPM_PACKAGE};
use ocx_codex::files;
use ocx_engine::control::{Control, no_models};
use ocx_engine::now_ms;
use ocx_policy::config::ToolProfile;
use ocx_policy::route::Resolved;
use serde_json::Value;
use tokio::process::{Child, Command};

use super::open::{open, open_with_providers};
use super::output::{ask, note, with_progress};
use super::proxy::{self, Proxy};

/// These reach no model.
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

struct Arguments<'a>(&'a [OsString]);

impl Arguments<'_> {
    fn options(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .map(|argument| argument.to_str().unwrap_or_default())
            .take_while(|argument| *argument != "--")
    }

    /// Each use of an option, with its position and its value.
    fn uses(&self, short: &str, long: &str) -> Vec<(usize, &str)> {
        let options: Vec<_> = self.options().collect();
        let value = |index: usize| match options[index] {
            option if option == short || option == long => options.get(index + 1).copied(),
            option => option
                .strip_prefix(long)
                .and_then(|rest| rest.strip_prefix('='))
                .or_else(|| option.strip_prefix(short)),
        };
        (0..options.len())
            .filter_map(|index| Some((index, value(index)?)))
            .collect()
    }

    fn config_value(&self, key: &str) -> Option<&str> {
        let pairs = self
            .uses("-c", "--config")
            .into_iter()
            .filter_map(|(_, pair)| pair.split_once('='));
        pairs
            .rev()
            .find(|(name, _)| name.trim() == key)
            .map(|(_, value)| value.trim().trim_matches(['"', '\'']))
    }
}

/// The catalog of one run, deleted with it.
struct RunCatalog(PathBuf);

impl Drop for RunCatalog {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

pub async fn run(given: &[OsString]) -> Result<i32> {
    let arguments = Arguments(given);
    let control = open()?;
    let mut codex = Command::new(find_or_install(&control)?.0);
    if arguments
        .options()
        .next()
        .is_some_and(|first| LOCAL_COMMANDS.contains(&first))
    {
        return supervise(codex.args(given)).await;
    }
    let control = open_with_providers().await?;
    let state = control.state();
    let paths = &control.home.paths;
    let signed_in = state.offer().signed_in || ocx_engine::variable("CODEX_API_KEY").is_some();
    ensure!(
        signed_in
            || !state.snapshot.providers.is_empty()
            || !state.snapshot.known.accounts.is_empty(),
        no_models()
    );

    let _in_use = proxy::keep_alive(paths)?;
    let proxy = match Proxy::find(paths) {
        Some(proxy) => proxy,
        None => {
            let _ = std::fs::remove_dir_all(paths.run_catalogs());
            let proxy =
                Proxy::launch(paths, &["serve".to_owned(), "--while-used".to_owned()]).await?;
            if proxy.running.address.port() != state.config().port() {
                note(format!(
                    "Another program has port {}, so this run uses {}.",
                    state.config().port(),
                    proxy.running.url("")
                ));
            }
            proxy
        }
    };

    let model = arguments
        .uses("-m", "--model")
        .pop()
        .map(|(_, model)| model)
        .or(arguments.config_value("model"));
    let catalog = write_catalog(&control, &proxy, model, signed_in).await?;
    let resuming = arguments
        .options()
        .any(|argument| matches!(argument, "resume" | "fork"));
    let overrides = control.overrides(
        &proxy.running,
        signed_in,
        catalog.as_ref().map(|catalog| &*catalog.0),
        resuming,
    )?;
    let profiles = arguments.uses("-p", "--profile");
    let names_model = model.is_some()
        || profiles
            .iter()
            .any(|(_, name)| control.home.codex.profile_names_model(name));
    let ours = overrides.settings.iter().filter(|own| {
        arguments.config_value(&own.path).is_none() && !(own.path == "model" && names_model)
    });
    // Older versions drop the overrides before a subcommand when there are some after it, so ours
    // join the last.
    let (before, after) = given.split_at(
        arguments
            .uses("-c", "--config")
            .last()
            .map_or(0, |(index, _)| *index),
    );
    codex
        .args(before)
        .args(ours.flat_map(|own| ["-c".to_owned(), format!("{}={}", own.path, own.value)]))
        .args(after);
    let bypass = ["NO_PROXY", "no_proxy"]
        .into_iter()
        .find_map(ocx_engine::variable)
        .into_iter()
        .chain([proxy.running.address.ip().to_string()]);
    let bypass = bypass.collect::<Vec<_>>().join(",");
    codex
        .envs(overrides.environment)
        .env("NO_PROXY", &bypass)
        .env("no_proxy", &bypass);

    let own_model = control.home.codex.config()?.str("model").map(str::to_owned);
    let wired_model = overrides
        .settings
        .iter()
        .find(|own| own.path == "model")
        .and_then(|own| own.value.as_str());
    if let Some(model) = model.or(wired_model
        .or(own_model.as_deref())
        .filter(|_| !names_model))
    {
        explain_lean(&control, model);
    }
    let started = now_ms();
    let code = supervise(&mut codex).await?;
    proxy::status(&control).await;
    let ran_now = |session: &ocx_engine::ledger::Session| {
        session
            .root
            .children
            .iter()
            .any(|child| child.updated_ms >= started)
    };
    for session in control
        .ledger
        .sessions(5)
        .unwrap_or_default()
        .iter()
        .filter(|session| ran_now(session))
    {
        note(format!("\n{}", super::records::draw(session)));
    }
    Ok(code)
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

/// The proxy's own catalog goes into a file, which every version of Codex reads and none caches.
async fn write_catalog(
    control: &Control,
    proxy: &Proxy,
    model: Option<&str>,
    signed_in: bool,
) -> Result<Option<RunCatalog>> {
    let state = control.state();
    let roles = control
        .roles_needing_ocx(std::env::current_dir().ok().as_deref())
        .into_iter()
        .filter_map(|role| role.model);
    let configured = control.home.codex.config()?.str("model").map(str::to_owned);
    let include: Vec<_> = model
        .map(str::to_owned)
        .into_iter()
        .chain(configured)
        .chain(roles)
        .collect();
    let query = [
        (
            "client_version",
            control
                .providers
                .discovery
                .codex_version()
                .unwrap_or_default(),
        ),
        ("native", signed_in.to_string()),
        ("include", include.join(",")),
    ];
    let query = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(query)
        .finish();
    let text = with_progress(
        "Listing models",
        proxy.text(Method::GET, &format!("/v1/models?{query}")),
    )
    .await?;
    let parsed: Value = serde_json::from_str(&text)?;
    if parsed["models"].as_array().is_none_or(Vec::is_empty) && !signed_in {
        let status = proxy::status(control).await;
        let problems = status
            .providers
            .iter()
            .filter_map(|own| Some(format!("\n  {}: {}", own.name, own.problem.as_ref()?)));
        bail!(
            "no provider has listed a model. Name one with -m PROVIDER/MODEL.{}",
            problems.collect::<String>()
        );
    }
    if signed_in && state.snapshot.known.natives.is_empty() {
        note(
            "warning: this Codex did not give its own catalog, so routed models run without their \
             entries.",
        );
        return Ok(None);
    }
    let catalog = RunCatalog(
        control
            .home
            .paths
            .run_catalogs()
            .join(format!("{}.json", std::process::id())),
    );
    files::write(&catalog.0, &text)?;
    Ok(Some(catalog))
}

fn find_or_install(control: &Control) -> Result<Codex> {
    if let Some(codex) = control.providers.discovery.codex() {
        return Ok(codex);
    }
    let prefix = control.home.paths.npm_prefix();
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
    control
        .providers
        .discovery
        .codex()
        .context("npm finished, but Codex is still missing")
}

/// Runs Codex on this terminal, and returns its exit code.
async fn supervise(codex: &mut Command) -> Result<i32> {
    let status = wait(|| codex.spawn()).await.context("cannot run Codex")?;
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return Ok(128 + signal);
    }
    Ok(status.code().unwrap_or(1))
}

#[cfg(unix)]
async fn wait(spawn: impl FnOnce() -> std::io::Result<Child>) -> std::io::Result<ExitStatus> {
    use rustix::process::{Pid, Signal, getpgrp, kill_process};
    use tokio::signal::unix::{SignalKind, signal};

    let kinds = [Signal::INT, Signal::QUIT, Signal::TERM, Signal::HUP];
    let mut streams = kinds
        .iter()
        .map(|kind| signal(SignalKind::from_raw(kind.as_raw())))
        .collect::<Result<Vec<_>, _>>()?;
    let mut child = spawn()?;
    loop {
        let next = futures_util::future::select_all(
            streams.iter_mut().map(|stream| Box::pin(stream.recv())),
        );
        let index = tokio::select! {
            status = child.wait() => return status,
            (_, index, _) = next => index,
        };
        // The terminal sends Ctrl-C and Ctrl-\ to Codex itself, and a second one would count as
        // another press.
        let in_foreground = || {
            std::fs::File::open("/dev/tty")
                .is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()))
        };
        if let Some(pid) = child
            .id()
            .and_then(|id| Pid::from_raw(id as i32))
            .filter(|_| index > 1 || !in_foreground())
        {
            let _ = kill_process(pid, kinds[index]);
        }
    }
}

#[cfg(windows)]
async fn wait(spawn: impl FnOnce() -> std::io::Result<Child>) -> std::io::Result<ExitStatus> {
    // The console sends Ctrl-C to Codex too; listening only keeps it from ending this process.
    let _listening = tokio::signal::windows::ctrl_c()?;
    spawn()?.wait().await
}
