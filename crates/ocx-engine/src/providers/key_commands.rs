//! `apiKeyCommand`: runs the program that prints a short-lived token, and remembers what it
//! printed.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;

const TIMEOUT: Duration = Duration::from_secs(15);
const USUAL_LIFETIME_SECONDS: u64 = 300;
const MAX_OUTPUT_BYTES: u64 = 16 << 10;

struct Run {
    ended: Instant,
    token: Result<String, String>,
}

/// A command's last run. The lock is held while the program runs, so concurrent callers share one
/// run.
type LastRun = Arc<tokio::sync::Mutex<Option<Run>>>;

static RUNS: LazyLock<Mutex<HashMap<Vec<String>, LastRun>>> = LazyLock::new(Mutex::default);

/// The token that a command prints, cached for its lifetime. `is_refused` recognises a token that
/// the provider has rejected, which forces a new run.
pub async fn token(
    words: &[String],
    lifetime_seconds: Option<u64>,
    is_refused: impl Fn(&str) -> bool,
) -> Result<String, String> {
    let asked = Instant::now();
    let latest = RUNS.lock().entry(words.to_vec()).or_default().clone();
    let mut latest = latest.lock().await;
    let lifetime = Duration::from_secs(lifetime_seconds.unwrap_or(USUAL_LIFETIME_SECONDS));
    let is_good = |run: &Run| {
        run.ended.elapsed() < lifetime && run.token.as_ref().is_ok_and(|token| !is_refused(token))
    };
    if let Some(run) = latest
        .as_ref()
        .filter(|run| run.ended >= asked || is_good(run))
    {
        return run.token.clone();
    }
    let late = |_| format!("gave no token in {} s", TIMEOUT.as_secs());
    let token = tokio::time::timeout(TIMEOUT, run(words))
        .await
        .map_err(late)
        .flatten();
    let token = token.map_err(|cause| {
        format!(
            "its apiKeyCommand `{}` {cause}",
            words.first().map_or("", String::as_str)
        )
    });
    latest
        .insert(Run {
            ended: Instant::now(),
            token,
        })
        .token
        .clone()
}

/// What a command printed when this process last ran it.
pub fn last_token(words: &[String]) -> Option<String> {
    let latest = RUNS.lock().get(words)?.clone();
    latest.try_lock().ok()?.as_ref()?.token.clone().ok()
}

/// Runs the command. Its output may be a secret, so none of it goes into an error.
async fn run(words: &[String]) -> Result<String, String> {
    let (program, arguments) = words.split_first().ok_or("is empty")?;
    let unrun = |error: std::io::Error| format!("could not be run ({error})");
    // On Windows this finds `gcloud.cmd`.
    let program = which::which(program).map_err(|_| "was not found")?;
    let mut command = tokio::process::Command::new(program);
    let mut child = command
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .map_err(unrun)?;
    let mut printed = String::new();
    if let Some(output) = child.stdout.take() {
        output
            .take(MAX_OUTPUT_BYTES)
            .read_to_string(&mut printed)
            .await
            .map_err(unrun)?;
    }
    let status = child.wait().await.map_err(unrun)?;
    match printed.trim() {
        _ if !status.success() => Err(format!("failed ({status})")),
        token if token.is_empty() || token.contains(char::is_whitespace) => {
            Err("did not print one token and nothing else".to_owned())
        }
        token => Ok(token.to_owned()),
    }
}
