//! Starting, stopping and looking at the proxy.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use axum::http::Method;
use ocx_engine::control::{Control, Saved};
use ocx_engine::home::paths::{self, Paths};
use ocx_engine::home::runtime;
use ocx_engine::providers::Freshness;
use serde_json::json;

use super::open::{open, open_with_providers};
use super::output::{Output, note, say, table, with_progress};
use super::proxy::{self, Proxy};
use crate::format;
use crate::guard;
use crate::server::{self, Options, Purpose};

/// The arguments of `ocx start`.
#[derive(clap::Args, Default)]
#[command(after_help = "Examples:\n  ocx start\n  ocx start --background --port 10101")]
pub struct Start {
    #[arg(long)]
    pub port: Option<u16>,
    /// Return once it is ready, and leave it running
    #[arg(long)]
    pub background: bool,
}

/// The arguments of `ocx serve`.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ocx serve\n  OCX_API_TOKEN=… ocx serve --host 0.0.0.0")]
pub struct Serve {
    /// In place of the config's port, which is 10100 by default
    #[arg(long)]
    port: Option<u16>,
    /// The address to bind; any but loopback needs OCX_API_TOKEN
    #[arg(long)]
    host: Option<String>,
    #[arg(long, hide = true)]
    while_used: bool,
}

pub async fn serve(args: Serve) -> Result<()> {
    let purpose = if args.while_used {
        Purpose::WhileUsed
    } else {
        Purpose::Serve
    };
    server::run(
        open()?,
        Options {
            host: args.host,
            port: args.port,
            purpose,
        },
    )
    .await
}

pub async fn start(args: Start) -> Result<()> {
    let control = open()?;
    let in_use = super::proxy::keep_alive(&control.home.paths)?;
    if let Some(Proxy { running, .. }) = Proxy::find(&control.home.paths) {
        if args.port.is_some_and(|port| port != running.address.port())
            || running.version != env!("CARGO_PKG_VERSION")
        {
            bail!(
                "ocx {} is already running at {}; run `ocx stop` first",
                running.version,
                running.url("")
            );
        }
        say(format!("ocx is already running (pid {}).", running.pid));
        return attach(&control).await;
    }
    drop(in_use);
    if !args.background {
        return server::run(
            control,
            Options {
                host: None,
                port: args.port,
                purpose: Purpose::Attach,
            },
        )
        .await;
    }
    let arguments: Vec<_> = ["start".to_owned()]
        .into_iter()
        .chain(args.port.map(|port| format!("--port={port}")))
        .collect();
    with_progress("Starting", Proxy::launch(&control.home.paths, &arguments)).await?;
    status(Output { json: false }).await
}

pub async fn attach(control: &Control) -> Result<()> {
    let proxy = Proxy::find(&control.home.paths).context("no proxy is running; run `ocx start`")?;
    let reply = proxy.call(Method::POST, "/api/attach").await?;
    Output { json: false }.reply(
        &reply,
        format!("Codex now goes through {}.", proxy.running.url("")),
    );
    Ok(())
}

/// Does not need a readable config of ours, nor a proxy that answers.
pub fn restore(asked_by_name: bool) -> Result<()> {
    let restored = guard::restore(&Paths::from_env()?, &paths::codex_home()?, asked_by_name);
    match restored
        .context("Codex's config is not restored; correct this, then run `ocx restore`")?
    {
        None if asked_by_name => say("Codex's config holds nothing of ocx's."),
        None => {}
        Some(aside) => {
            say("Codex's config is restored. Restart any Codex that is still running.");
            aside
                .iter()
                .for_each(|setting| say(format!("Set aside until the next start: {setting}")));
        }
    }
    Ok(())
}

pub async fn stop() -> Result<()> {
    let restored = restore(false);
    halt().await?;
    for role in open()
        .map(|control| control.roles_needing_ocx(std::env::current_dir().ok().as_deref()))
        .unwrap_or_default()
    {
        note(format!(
            "warning: the role `{}` runs on {}, which needs ocx.",
            role.name,
            format::or_dash(&role.model)
        ));
    }
    restored
}

/// Asks the proxy to exit, and reports it only once its lock is free.
pub async fn halt() -> Result<()> {
    let paths = Paths::from_env()?;
    let Some(proxy) = Proxy::find(&paths) else {
        say("ocx is not running.");
        return Ok(());
    };
    let asked = proxy.call(Method::POST, "/api/stop").await;
    let started = Instant::now();
    let gone = async {
        while runtime::is_claimed(&paths) && started.elapsed() < Duration::from_secs(20) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    with_progress("Waiting for open streams", gone).await;
    if runtime::is_claimed(&paths) {
        asked?;
        bail!("the proxy (pid {}) is still running", proxy.running.pid);
    }
    say("ocx has stopped.");
    Ok(())
}

pub async fn sync(out: Output) -> Result<()> {
    let control = open()?;
    let reply = match Proxy::find(&control.home.paths) {
        Some(proxy) => {
            with_progress("Listing models", proxy.call(Method::POST, "/api/sync")).await?
        }
        None => {
            with_progress(
                "Listing models",
                control.providers.discovery.discover(Freshness::Now),
            )
            .await;
            json!(Saved::refreshed(control.sync()?))
        }
    };
    let status = proxy::status(&control).await;
    let change = if reply["catalogRefresh"]["changed"] == true {
        "rebuilt"
    } else {
        "up to date"
    };
    out.reply(
        &reply,
        format!(
            "The catalog is {change}: {}.",
            format::plural(status.models, "model")
        ),
    );
    for provider in &status.providers {
        provider
            .problem
            .iter()
            .for_each(|problem| note(format!("warning: {}: {problem}", provider.name)));
    }
    Ok(())
}

pub async fn status(out: Output) -> Result<()> {
    let control = match (
        open_with_providers().await,
        Proxy::find(&Paths::from_env()?),
    ) {
        (Err(error), Some(proxy)) => {
            bail!(
                "{error}. The proxy at {} runs on the last good config.",
                proxy.running.url("")
            )
        }
        (control, _) => control?,
    };
    let status = proxy::status(&control).await;
    out.show(&status, || {
        let proxy = status.proxy.as_ref().map(|own| {
            format!(
                "running at {} (pid {}, version {})",
                own.url(""),
                own.pid,
                own.version
            )
        });
        let wiring = match (status.attached, &status.edited_keys[..]) {
            (false, _) => "not attached".to_owned(),
            (true, []) => "attached, and unchanged until there is a model to offer".to_owned(),
            (true, keys) => format!(
                "attached: {} has our {}",
                status.codex_config.display(),
                keys.join(", ")
            ),
        };
        let codex = status.codex_version.as_deref().unwrap_or("not found");
        let lines = [
            ("Proxy", proxy.unwrap_or_else(|| "not running".to_owned())),
            (
                "Codex",
                format!("{codex}, login: {}", status.login.describe()),
            ),
            ("Wiring", wiring),
            (
                "Catalog",
                format!(
                    "{}, sub-agent mode {}",
                    format::plural(status.models, "model"),
                    status.mode
                ),
            ),
        ];
        let summary = table(&[], lines.map(|(label, text)| vec![label.to_owned(), text]));
        format!("{summary}\n\n{}", super::provider::list(&status.providers))
    });
    if !out.json {
        let warnings = status
            .warnings
            .iter()
            .filter(|warning| !control.state().warnings.contains(warning));
        warnings
            .chain(&status.config_error)
            .chain(&status.ledger_error)
            .for_each(|warning| say(format!("warning: {warning}")));
    }
    Ok(())
}

pub async fn ready(seconds: u64) -> Result<()> {
    let paths = Paths::from_env()?;
    let started = Instant::now();
    loop {
        if let Some(proxy) = Proxy::find(&paths)
            && proxy.text(Method::GET, "/readyz").await.is_ok()
        {
            say("ready");
            return Ok(());
        }
        if started.elapsed().as_secs() >= seconds {
            bail!("the proxy is not ready");
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub async fn gui(no_open: bool) -> Result<()> {
    let control = open()?;
    let proxy = match Proxy::find(&control.home.paths) {
        Some(proxy) => proxy,
        None => Proxy::launch(&control.home.paths, &["serve".to_owned()])
            .await
            .inspect(|_| note("Started the proxy; `ocx stop` ends it."))?,
    };
    let ticket = proxy.call(Method::POST, "/api/ticket").await?;
    let mut url = proxy.running.url("/");
    if proxy.running.needs_token || control.state().config().require_token {
        url = format!(
            "{url}#ticket={}",
            ticket["ticket"].as_str().unwrap_or_default()
        );
    }
    say(&url);
    if !no_open && open::that_detached(&url).is_err() {
        note("No browser could be opened; open that address yourself.");
    }
    Ok(())
}
