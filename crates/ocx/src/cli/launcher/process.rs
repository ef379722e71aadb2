//! Runs a program on this terminal, passing signals on.

use std::process::ExitStatus;

use anyhow::{Context, Result};
use std::time::Duration;
use tokio::process::{Child, Command};
use tokio::time::Instant;

/// How long a program has to end by itself once it has been told to.
const GRACE: Duration = Duration::from_secs(5);

/// What ended a program before its time.
#[derive(Clone, Copy)]
pub enum Cause {
    TimeLimit,
    /// By its number.
    Signal(i32),
}

/// How a program ended.
pub struct Exit {
    pub code: i32,
    pub cause: Option<Cause>,
}

/// Runs a program on this terminal, for at most `max_time`.
pub async fn supervise(program: &mut Command, max_time: Option<Duration>) -> Result<Exit> {
    let deadline = max_time.and_then(|time| Instant::now().checked_add(time));
    let (status, cause) = wait(|| program.spawn(), deadline)
        .await
        .with_context(|| format!("cannot run {}", program.as_std().get_program().display()))?;
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return Ok(Exit {
            code: 128 + signal,
            cause: cause.or(Some(Cause::Signal(signal))),
        });
    }
    Ok(Exit {
        code: status.code().unwrap_or(1),
        cause,
    })
}

async fn reached(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

#[cfg(unix)]
async fn wait(
    spawn: impl FnOnce() -> std::io::Result<Child>,
    mut deadline: Option<Instant>,
) -> std::io::Result<(ExitStatus, Option<Cause>)> {
    /// The place of SIGTERM among the signals below.
    const TERM: usize = 2;
    use rustix::process::{Pid, Signal, getpgrp, kill_process};
    use tokio::signal::unix::{SignalKind, signal};

    let kinds = [Signal::INT, Signal::QUIT, Signal::TERM, Signal::HUP];
    let mut streams = kinds
        .iter()
        .map(|kind| signal(SignalKind::from_raw(kind.as_raw())))
        .collect::<Result<Vec<_>, _>>()?;
    let mut child = spawn()?;
    let (mut cause, mut is_told_to_end) = (None, false);
    loop {
        let next = futures_util::future::select_all(
            streams.iter_mut().map(|stream| Box::pin(stream.recv())),
        );
        let index = tokio::select! {
            // A signal that reached the program too is noticed before its end.
            biased;
            (_, index, _) = next => {
                cause.get_or_insert(Cause::Signal(kinds[index].as_raw()));
                index
            }
            status = child.wait() => return Ok((status?, cause)),
            () = reached(deadline) => {
                if is_told_to_end {
                    child.kill().await?;
                    return Ok((child.wait().await?, cause));
                }
                cause = Some(Cause::TimeLimit);
                TERM
            }
        };
        if index >= TERM && !std::mem::replace(&mut is_told_to_end, true) {
            deadline = Some(Instant::now() + GRACE);
        }
        // The terminal sends Ctrl-C and Ctrl-\ to Codex itself, and a second one would count as
        // another press.
        let in_foreground = || {
            std::fs::File::open("/dev/tty")
                .is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()))
        };
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32))
            && (index >= TERM || !in_foreground())
        {
            let _ = kill_process(pid, kinds[index]);
        }
    }
}

#[cfg(windows)]
async fn wait(
    spawn: impl FnOnce() -> std::io::Result<Child>,
    mut deadline: Option<Instant>,
) -> std::io::Result<(ExitStatus, Option<Cause>)> {
    const SIGINT: i32 = 2;
    // The console sends Ctrl-C to Codex too; listening only keeps it from ending this process.
    let mut ctrl_c = tokio::signal::windows::ctrl_c()?;
    let mut child = spawn()?;
    let mut cause = None;
    loop {
        tokio::select! {
            biased;
            _ = ctrl_c.recv() => cause = Some(Cause::Signal(SIGINT)),
            status = child.wait() => return Ok((status?, cause)),
            () = reached(deadline) => {
                (cause, deadline) = (Some(Cause::TimeLimit), Some(Instant::now() + GRACE));
                // The program may be a script, whose children do the work.
                let id = child.id().unwrap_or_default().to_string();
                let _ = Command::new("taskkill").args(["/T", "/F", "/PID", &id]).output().await;
                let _ = child.start_kill();
            }
        }
    }
}
