//! Codex's background server, which keeps the catalog and settings that it started with.

use std::time::SystemTime;

use crate::Result;
use crate::binary::Codex;
use crate::home::CodexHome;

/// When the daemon started. None if it is not running.
pub fn started(home: &CodexHome) -> Option<SystemTime> {
    // Its record outlives a crash, and its socket does not answer then. The link is followed
    // first, since its own path may be too long for an address.
    #[cfg(unix)]
    {
        let socket = home
            .0
            .join("app-server-control")
            .join("app-server-control.sock");
        std::os::unix::net::UnixStream::connect(socket.canonicalize().ok()?).ok()?;
    }
    let folder = home.0.join("app-server-daemon");
    ["daemon.pid", "app-server.pid"]
        .iter()
        .find_map(|record| folder.join(record).metadata().ok()?.modified().ok())
}

/// This ends the turns that it is running.
pub fn restart(codex: &Codex, home: &CodexHome) -> Result<()> {
    codex
        .run(&home.0, &["app-server", "daemon", "restart"])
        .map(drop)
}
