//! The crash guard: a second process that restores Codex's config if the proxy dies without doing
//! so.
//!
//! It waits on a pipe that only the proxy holds open, so it learns of any death at once, `kill -9`
//! included.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use ocx_codex::home::CodexHome;
use ocx_engine::control;
use ocx_engine::home::paths::Paths;
use ocx_engine::home::{Home, runtime};
use parking_lot::Mutex;

const RETRY_SECONDS: u32 = 3600;

/// The guard process of this proxy, once it has one.
#[derive(Default)]
pub struct Guard(Mutex<Option<Child>>);

/// Another ocx process that outlives this one's terminal and its signals.
pub fn detached_ocx() -> std::io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    // CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(&mut command, 0x0800_0200);
    Ok(command)
}

impl Guard {
    pub fn ensure(&self) -> std::io::Result<()> {
        let mut guard = self.0.lock();
        if guard
            .as_mut()
            .is_none_or(|child| !matches!(child.try_wait(), Ok(None)))
        {
            *guard = Some(detached_ocx()?.arg("guard").stdin(Stdio::piped()).spawn()?);
        }
        Ok(())
    }

    /// Replaces a guard that was itself killed.
    pub fn revive(&self) {
        if self.0.lock().is_some() {
            let _ = self.ensure();
        }
    }
}

/// The guard process's whole life.
pub fn watch(paths: &Paths, home: &CodexHome) {
    let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
    // A dying process closes its pipe and frees its lock in no fixed order.
    for _ in 0..20 {
        if !runtime::is_claimed(paths) {
            break;
        }
        std::thread::sleep(Duration::from_millis(25));
    }
    // A config with a typo cannot be restored until the user has mended it.
    for _ in 0..RETRY_SECONDS {
        if restore_if_stale(paths, home).is_ok() {
            break;
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

/// Restores a config that points at a proxy which is gone. True if it did.
pub fn restore_if_stale(paths: &Paths, home: &CodexHome) -> ocx_engine::Result<bool> {
    let restored = paths
        .journal()
        .exists()
        .then(|| runtime::while_unclaimed(paths, || restore(paths, home, false)))
        .flatten();
    Ok(restored.transpose()?.flatten().is_some())
}

/// Works even when ocx's own config is broken. Returns the settings set aside, if anything was
/// attached.
pub fn restore(
    paths: &Paths,
    home: &CodexHome,
    marked_too: bool,
) -> ocx_engine::Result<Option<Vec<String>>> {
    let state = Home::open(paths.clone(), home.clone())
        .ok()
        .map(|ours| ours.state());
    let restore = if marked_too {
        control::restore_marked
    } else {
        control::restore
    };
    restore(paths, home, state.as_ref().map(|state| &state.snapshot))
}
