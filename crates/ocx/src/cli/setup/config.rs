//! `ocx config`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Subcommand;
use ocx_codex::files;
use ocx_engine::control::change::Saved;
use ocx_engine::control::config::{replace_config, validate_config};
use ocx_engine::home::paths::Paths;
use serde_json::{Value, json};

use crate::cli::client::open::open;
use crate::cli::terminal::output::{Output, confirm, say};

/// The arguments of `ocx config`.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ocx config get providers.lab.baseUrl\n  ocx config set \
                  stallTimeoutSec 600\n  ocx config export backup.json"
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Also say which file it is
    #[arg(long, global = true)]
    source: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Print the config, with its secrets masked
    Show,
    /// Print one value, by its dotted path
    Get { path: String },
    /// Set one value: JSON, or else plain text
    Set {
        path: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove one value
    Unset { path: String },
    /// Check a file, standard input (-), or else the config in use
    Validate { file: Option<PathBuf> },
    /// Write the config, secrets included, to a new file or to standard output (-)
    Export { file: PathBuf },
    /// Replace the config with a file, or with standard input (-)
    Import {
        file: PathBuf,
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
}

fn read(file: &Path) -> Result<String> {
    if file == "-" {
        return std::io::read_to_string(std::io::stdin()).context("standard input");
    }
    files::read(file)?.with_context(|| format!("{}: there is no such file", file.display()))
}

fn export(file: &Path, out: Output) -> Result<()> {
    let text = format!("{:#}", open()?.config().document()?);
    if file == "-" {
        say(text);
        return Ok(());
    }
    if file.symlink_metadata().is_ok() {
        return Err(ocx_engine::Error::Conflict(format!(
            "{} exists; name a new file",
            file.display()
        ))
        .into());
    }
    files::write_private(file, &(text + "\n"))?;
    out.reply(
        &Saved::done(),
        format!("Wrote {}. It holds your keys.", file.display()),
    );
    Ok(())
}

pub fn run(args: Args, out: Output) -> Result<()> {
    let paths = Paths::from_env()?;
    match args.action.unwrap_or(Action::Show) {
        Action::Show if args.source => say(format!(
            "{:#}",
            json!({"source": paths.config(), "config": open()?.config().value(None)?})
        )),
        Action::Show => say(format!("{:#}", open()?.config().value(None)?)),
        Action::Get { path } => {
            let value = open()?.config().value(Some(&path))?;
            out.show(&value, || {
                value
                    .as_str()
                    .map_or_else(|| format!("{value:#}"), str::to_owned)
            });
        }
        Action::Set { path, value } => {
            let value = serde_json::from_str(&value).unwrap_or(Value::String(value));
            out.reply(
                &open()?.config().set_value(&path, value)?,
                format!("Set {path}."),
            );
        }
        Action::Unset { path } => out.reply(
            &open()?.config().unset_value(&path)?,
            format!("Removed {path}."),
        ),
        Action::Validate { file } => {
            let text = match &file {
                Some(file) => read(file)?,
                None => files::read(&paths.config())?.unwrap_or("{}".into()),
            };
            let name = file.unwrap_or(paths.config()).display().to_string();
            let (_, warnings) = validate_config(&text).context(name.clone())?;
            out.reply(&Saved::done().warn(warnings), format!("{name} is valid."));
        }
        Action::Export { file } => export(&file, out)?,
        Action::Import { file, yes } => {
            let text = read(&file)?;
            let (_, warnings) = validate_config(&text).context(file.display().to_string())?;
            confirm(&format!("Replace {}?", paths.config().display()), yes)?;
            replace_config(&paths, &text)?;
            out.reply(
                &Saved::refreshed(open()?.attachment().sync()?).warn(warnings),
                format!(
                    "Replaced the config. Any earlier one is in {}.",
                    paths.config_backup().display()
                ),
            );
        }
    }
    Ok(())
}
