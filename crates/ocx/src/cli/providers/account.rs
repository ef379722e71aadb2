//! `ocx account`.

use anyhow::Result;
use axum::http::Method;
use clap::Subcommand;
use ocx_engine::control::Control;
use ocx_engine::control::change::Trust;
use ocx_engine::control::providers::{AccountView, NewKey};
use ocx_policy::config::NATIVE;
use serde_json::json;

use crate::cli::client::open::open;
use crate::cli::client::proxy::{self, Proxy};
use crate::cli::terminal::output::{Output, confirm, read_secret, table};
use crate::format;

/// The arguments of `ocx account`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ocx account add-key deepseek --label spare
  ocx account login work          Then: ocx codex -m work/gpt-5.5
  ocx account remove work")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List keys and ChatGPT accounts, with their quota
    List { provider: Option<String> },
    /// Add a key to a provider's pool, from a hidden prompt or standard input
    AddKey {
        provider: String,
        /// A name to know the key by
        #[arg(long)]
        label: Option<String>,
        /// Keep it in the system keyring, not in the config file
        #[arg(long)]
        keyring: bool,
    },
    /// Sign in to a further ChatGPT account of your own
    Login {
        name: String,
        /// Passed to `codex login`, such as --device-auth
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Remove a provider's key by its id or label, or an account by its name
    Remove {
        #[arg(value_name = "PROVIDER|ACCOUNT")]
        owner: String,
        /// The key's id or label
        key: Option<String>,
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
}

async fn list(control: &Control, only: Option<&str>, out: Output) -> Result<()> {
    let mut accounts: Vec<AccountView> = match Proxy::find(&control.home.paths) {
        Some(proxy) => serde_json::from_value(
            proxy.call(Method::GET, "/api/accounts").await?["accounts"].take(),
        )?,
        None => control.accounts().list(),
    };
    let mut providers = proxy::status(control).await.providers;
    accounts.retain(|_| only.is_none_or(|name| name == NATIVE));
    providers.retain(|provider| only.is_none_or(|name| name == provider.name));
    let state = |cooldown: Option<u64>| {
        cooldown.map_or("ready".to_owned(), |seconds| {
            format!("cooling down for {seconds} s")
        })
    };
    let mut rows = Vec::new();
    for account in &accounts {
        let quota = account.quota.map(|quota| {
            format!(
                "{:.0}% used, resets {}",
                quota.used_percent,
                format::time(quota.resets_at * 1000)
            )
        });
        let email = format::or_dash(&account.email).to_owned();
        let quota = quota.unwrap_or("not seen yet".into());
        rows.push(vec![
            NATIVE.into(),
            account.name.clone(),
            email,
            "ChatGPT login".into(),
            state(account.cooldown_seconds),
            quota,
        ]);
    }
    for (name, key) in providers
        .iter()
        .flat_map(|provider| provider.keys.iter().map(|key| (&provider.name, key)))
    {
        let state = if key.resolves {
            state(key.cooldown_seconds)
        } else {
            "not set".to_owned()
        };
        rows.push(vec![
            name.clone(),
            key.id.clone(),
            format::or_dash(&key.label).into(),
            key.source.clone(),
            state,
            String::new(),
        ]);
    }
    let keys: serde_json::Value = providers
        .iter()
        .map(|provider| (&provider.name, json!(provider.keys)))
        .collect();
    out.show(
        &json!({"accounts": accounts, "keys": keys}),
        || match rows.is_empty() {
            true => "There are no keys or accounts. See `ocx account --help`.".to_owned(),
            false => table(
                &["PROVIDER", "ID", "LABEL", "SOURCE", "STATE", "QUOTA"],
                rows,
            ),
        },
    );
    Ok(())
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let control = open()?;
    match args.action.unwrap_or(Action::List { provider: None }) {
        Action::List { provider } => list(&control, provider.as_deref(), out).await?,
        Action::AddKey {
            provider,
            label,
            keyring,
        } => {
            let key = NewKey {
                key: read_secret(&format!("Key for {provider}"))?,
                label,
                keyring,
            };
            let saved = control.keys().add(&provider, &key, Trust::CommandLine)?;
            let reply = control.keys().try_added(&provider, saved).await;
            out.reply(
                &reply,
                format!("Added key {} to {provider}.", reply.state.id),
            );
        }
        Action::Login { name, arguments } => out.reply(
            &control.accounts().log_in(&name, &arguments)?,
            format!("Added account {name}."),
        ),
        Action::Remove { owner, key, yes } => {
            confirm(&format!("Remove {}?", key.as_ref().unwrap_or(&owner)), yes)?;
            let reply = match &key {
                Some(key) if owner != NATIVE => {
                    control.keys().remove(&owner, key, Trust::CommandLine)?
                }
                _ => control.accounts().remove(key.as_ref().unwrap_or(&owner))?,
            };
            out.reply(&reply, format!("Removed {}.", reply.state.removed));
        }
    }
    Ok(())
}
