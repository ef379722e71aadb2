//! `ocx`: a local proxy that runs Codex and its sub-agents on any model.

mod access;
mod api;
mod app;
mod cli;
mod dashboard;
mod format;
mod guard;
mod server;
#[cfg(windows)]
mod std_handles;
mod usage_csv;
mod web;

use std::time::Duration;

use anyhow::Context;
use ocx_engine::base::pdf_process;

/// The system's allocator keeps what a burst of large requests freed, and this one can be told not
/// to.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A thread for slow work holds freed memory until it ends.
const IDLE_THREAD_LIFETIME: Duration = Duration::from_secs(1);
/// Each `offload` starts a thread if none is idle. On a busy machine a large reply asks for
/// hundreds before the first has run, and Tokio's own limit would let their stacks take 1 GiB.
const MAX_BLOCKING_THREADS: usize = 128;
const MAX_WORKERS: usize = 256;

/// One worker serves every stream unless `OCX_WORKERS` asks for more. A turn is mostly waiting, and
/// workers that wake each other make each turn dearer.
fn start_runtime() -> anyhow::Result<tokio::runtime::Runtime> {
    let workers = match ocx_engine::variable("OCX_WORKERS").map(|count| count.parse()) {
        None => 1,
        Some(Ok(count @ 1..=MAX_WORKERS)) => count,
        Some(_) => anyhow::bail!("OCX_WORKERS must be a number from 1 to {MAX_WORKERS}"),
    };
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .thread_keep_alive(IDLE_THREAD_LIFETIME)
        .enable_all()
        .build()
        .context("cannot start")
}

fn main() {
    #[cfg(windows)]
    std_handles::stop_inheritance();
    if std::env::args_os().nth(1) == Some(pdf_process::ARGUMENT.into()) {
        std::process::exit(pdf_process::serve().map_or(1, |()| 0));
    }
    let outcome = start_runtime().and_then(|runtime| {
        let outcome = runtime.block_on(cli::run());
        runtime.shutdown_background();
        outcome
    });
    std::process::exit(outcome.unwrap_or_else(|error| {
        cli::note(format!("ocx: {error:#}"));
        cli::exit_code(&error)
    }));
}
