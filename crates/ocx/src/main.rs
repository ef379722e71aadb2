//! `ocx`: a local proxy that runs Codex and its sub-agents on any model.

mod access;
mod api;
mod app;
mod cli;
mod dashboard;
mod format;
mod guard;
mod server;
mod web;

use std::time::Duration;

use anyhow::Context;

/// The system's allocator keeps what a burst of large requests freed, and this one can be told not
/// to.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A thread for slow work holds freed memory until it ends.
const IDLE_THREAD_LIFETIME: Duration = Duration::from_secs(1);

fn main() {
    // One worker serves every stream: a turn is mostly waiting, and slow work moves to other
    // threads.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_keep_alive(IDLE_THREAD_LIFETIME)
        .enable_all()
        .build();
    let outcome = runtime.context("cannot start").and_then(|runtime| {
        let outcome = runtime.block_on(cli::run());
        runtime.shutdown_background();
        outcome
    });
    std::process::exit(outcome.unwrap_or_else(|error| {
        cli::output::note(format!("ocx: {error:#}"));
        cli::exit_code(&error)
    }));
}
