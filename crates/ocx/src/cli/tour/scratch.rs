//! The tour's scratch homes, and the commands that run in them.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ocx_codex::binary::Codex;
use ocx_codex::files;
use ocx_engine::home::paths::Paths;
use ocx_engine::home::runtime::{self, Running};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::cli::client::proxy;
use crate::cli::terminal::output::terminal_width;

/// Codex's config for the tour. The sandbox is off, because not every machine can run it and the
/// script's only command is `echo`.
const CODEX_CONFIG: &str = r#"approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
cli_auth_credentials_store = "file"
analytics.enabled = false
features = { plugins = false, apps = false, shell_snapshot = false }
"#;
/// Variables that would lead the tour to the user's own database, collector or account.
const WITHHELD_PREFIXES: [&str; 5] = ["OCX_", "OPENCODEX_", "OTEL_", "CODEX_", "OPENAI_"];

const FOLDER_PREFIX: &str = "tour-";
/// A tour's folder without a proxy counts as abandoned after this long.
const MAX_START_TIME: Duration = Duration::from_secs(600);

/// Removes what a tour that was killed left behind.
fn remove_abandoned(scratch: &Path) {
    for entry in std::fs::read_dir(scratch).into_iter().flatten().flatten() {
        let is_tour = entry
            .file_name()
            .to_string_lossy()
            .starts_with(FOLDER_PREFIX);
        let changed = entry.metadata().and_then(|facts| facts.modified());
        let is_old = changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_START_TIME));
        let home = entry.path().join("ocx");
        if is_tour && is_old && !runtime::is_claimed(&Paths { home }) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}

/// Homes for ocx and Codex, and a project of one file.
pub struct ScratchHomes {
    folder: TempDir,
    paths: Paths,
    search_path: OsString,
    /// The proxy and the lock that keeps it up. The proxy exits when the lock is released, so it
    /// never outlives the tour.
    proxy: Option<(Child, File)>,
}

impl ScratchHomes {
    pub fn new(own: &Paths, codex: &Codex, providers: &Value) -> Result<Self> {
        // Codex does not work fully from a home in the system's temporary folder.
        files::create_dir(&own.scratch())?;
        remove_abandoned(&own.scratch());
        let folder = TempDir::with_prefix_in(FOLDER_PREFIX, own.scratch())?;
        let paths = Paths {
            home: folder.path().join("ocx"),
        };
        let config = json!({"detectProviders": false, "modelsDev": false, "providers": providers});
        files::write_private(&paths.config(), &config.to_string())?;
        files::write_private(
            &folder.path().join("codex").join("config.toml"),
            CODEX_CONFIG,
        )?;
        let (name, text) = super::models::SOURCE_FILE;
        files::write(&folder.path().join("work").join(name), text)?;

        let usual = std::env::var_os("PATH").unwrap_or_default();
        let of_codex = codex.0.parent().map(PathBuf::from);
        let search_path = std::env::join_paths(std::env::split_paths(&usual).chain(of_codex))?;
        Ok(Self {
            folder,
            paths,
            search_path,
            proxy: None,
        })
    }

    fn command(&self, arguments: &[&str]) -> Result<Command> {
        let is_withheld = |name: &OsString| {
            WITHHELD_PREFIXES
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
        };
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(arguments)
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| !is_withheld(name)))
            .env("OCX_HOME", &self.paths.home)
            .env("CODEX_HOME", self.folder.path().join("codex"))
            .env("PATH", &self.search_path)
            .env("COLUMNS", terminal_width().to_string())
            .current_dir(self.folder.path().join("work"))
            .stdin(Stdio::null())
            .kill_on_drop(true);
        Ok(command)
    }

    /// Returns what the command printed.
    pub async fn ocx(&self, arguments: &[&str]) -> Result<String> {
        let output = self.command(arguments)?.output().await?;
        // One of the team is meant to run out of budget.
        ensure!(
            output.status.success()
                || output.status.code() == Some(crate::cli::launcher::report::BUDGET_EXIT_CODE),
            "`ocx {}` failed in the tour:\n{}",
            arguments.join(" "),
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub async fn serve(&mut self) -> Result<Running> {
        let in_use = proxy::keep_alive(&self.paths)?;
        let child = self
            .command(&["serve", "--while-used", "--port=0"])?
            .stderr(files::open_private(&self.paths.log())?)
            .spawn()
            .context("cannot start the proxy")?;
        let (child, _) = self.proxy.insert((child, in_use));
        while child.try_wait()?.is_none() {
            if let Some(running) = runtime::running(&self.paths) {
                return Ok(running);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        bail!(proxy::why_it_exited(&self.paths, 0))
    }

    /// Deletes the homes. The proxy is killed first, or it would write into the folder again.
    pub async fn clear(self) {
        if let Some((mut child, _)) = self.proxy {
            let _ = child.kill().await;
        }
    }
}
