//! `ocx connect` and `ocx disconnect`, and what a connected machine shows of its gateway.

use anyhow::{Context, Result, anyhow, ensure};
use ocx_codex::files;
use ocx_engine::home::paths::Paths;
use ocx_policy::provider::{is_loopback, parse_url};
use serde_json::json;

use crate::api::replies::Members;
use crate::cli::client::open::open;
use crate::cli::client::remote::{Connection, FORMAT_VERSION, Remote};
use crate::cli::terminal::output::{Output, note, read_secret, say, table};
use crate::format;

pub async fn connect(address: &str, out: Output) -> Result<()> {
    let url = parse_url(address).map_err(|cause| anyhow!("the gateway's address: {cause}"))?;
    let is_bare = url.username().is_empty()
        && url.password().is_none()
        && url.query().is_none()
        && url.fragment().is_none();
    ensure!(
        is_bare,
        "give only the gateway's address, such as https://ocx.example.com; the token is asked for \
         next"
    );
    let paths = Paths::from_env()?;
    let earlier = Connection::read(&paths).ok().flatten();
    let made_home = earlier
        .as_ref()
        .map_or(!paths.home.exists(), |earlier| earlier.made_home);

    let token = read_secret("Your token")?.trim().to_owned();
    let is_one_word = !token.is_empty() && token.chars().all(|c| c.is_ascii_graphic());
    ensure!(
        is_one_word,
        "give the token that `ocx member add` printed, alone, at the prompt or on standard input"
    );
    let connection = Connection {
        version: FORMAT_VERSION,
        url: url
            .as_str()
            .trim_end_matches('/')
            .trim_end_matches("/v1")
            .to_owned(),
        token,
        made_home,
    };
    let info = Remote::new(&open()?, connection.clone())
        .gateway_info()
        .await
        .context("nothing was saved")?;
    files::write_private(&paths.gateway(), &format!("{:#}\n", json!(connection)))?;

    let mut warnings = Vec::new();
    if url.scheme() == "http" && !is_loopback(&url) {
        warnings.push(
            "over plain HTTP, your token and your code cross the network unencrypted".to_owned(),
        );
    }
    warnings.extend(
        earlier
            .filter(|earlier| earlier.url != connection.url)
            .map(|earlier| format!("this replaces the connection to {}", earlier.url)),
    );
    out.reply(
        &json!({"ok": true, "url": connection.url, "member": info.member, "warnings": warnings}),
        format!(
            "Connected to {} as {}, with {}.\n`ocx codex`, `ocx claude`, `ocx agent`, `ocx logs` \
             and `ocx usage` now use it; `ocx disconnect` undoes that.",
            connection.url,
            info.member.as_deref().unwrap_or("its admin"),
            format::plural(info.models.len(), "model")
        ),
    );
    Ok(())
}

pub fn disconnect(out: Output) -> Result<()> {
    let paths = Paths::from_env()?;
    let was_connected = paths.gateway().exists();
    let connection = Connection::read(&paths).ok().flatten();
    files::remove(&paths.gateway())?;
    // The folder stays if anything else has been put in it.
    if connection.is_some_and(|connection| connection.made_home) {
        let _ = std::fs::remove_dir(&paths.home);
    }
    let text = if was_connected {
        "Disconnected. The token is gone from this machine."
    } else {
        "This machine is not connected."
    };
    out.reply(&json!({"ok": true, "disconnected": was_connected}), text);
    Ok(())
}

/// Warns, on a connected machine, that a command changes only the local ocx.
pub fn warn_of_local_effect(paths: &Paths) {
    if let Ok(Some(connection)) = Connection::read(paths) {
        note(format!(
            "note: this command is about this machine's own ocx, and `ocx codex` uses {}.",
            connection.url
        ));
    }
}

pub async fn status(remote: &Remote, out: Output) -> Result<()> {
    let info = remote.gateway_info().await?;
    let url = &remote.connection.url;
    // A gateway can accept a token while its database is down, and then only this call fails.
    let Members { members } = remote
        .get(&["api", "me", "spending"])
        .await
        .with_context(|| {
            format!("{url} takes your token and your turns, but cannot show your spending")
        })?;
    let own = members
        .iter()
        .find(|view| Some(&view.member.name) == info.member.as_ref());
    out.show(
        &json!({"gateway": url, "member": own, "models": info.models.len()}),
        || {
            let mut lines = vec![
                ("Gateway", url.clone()),
                ("You", info.member.clone().unwrap_or("its admin".to_owned())),
                ("Catalog", format::plural(info.models.len(), "model")),
            ];
            if let Some(own) = own {
                lines.push((
                    "Today",
                    format::spending(&own.today, own.member.usd_per_day),
                ));
                lines.push((
                    "This month",
                    format::spending(&own.this_month, own.member.usd_per_month),
                ));
            }
            table(
                &[],
                lines
                    .into_iter()
                    .map(|(label, text)| vec![label.to_owned(), text]),
            )
        },
    );
    Ok(())
}

pub fn gui(remote: &Remote, no_open: bool) {
    let url = &remote.connection.url;
    say(url);
    note("The gateway's dashboard asks for the admin token. Members use `ocx agent tree`.");
    if !no_open && open::that_detached(url).is_err() {
        note("No browser could be opened; open that address yourself.");
    }
}

pub async fn models(remote: &Remote, out: Output) -> Result<()> {
    let info = remote.gateway_info().await?;
    let rows = info
        .models
        .iter()
        .map(|model| vec![model.id.clone(), format::window(model.context_window)]);
    out.show(&json!({"models": info.models}), || {
        table(&["MODEL", "WINDOW"], rows)
    });
    Ok(())
}
