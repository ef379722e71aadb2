//! What the proxy does between requests.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ocx_engine::blocking;
use ocx_engine::control::codex::no_models;
use ocx_engine::providers::Freshness;
use tokio::time::sleep;

use crate::app::App;

const INTERVAL: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
const RANKING_INTERVAL: Duration = Duration::from_secs(3600);
const MAX_LOG_BYTES: u64 = 8 << 20;

fn log_new_warnings(warnings: &[String], warned: &mut Vec<String>) {
    for warning in warnings.iter().filter(|warning| !warned.contains(warning)) {
        tracing::warn!("{warning}");
    }
    warnings.clone_into(warned);
}

/// Follows edits, logins and new models, and keeps an attached Codex up to date with them.
pub async fn maintenance(app: Arc<App>) {
    let control = app.control.clone();
    let mut warned = Vec::new();
    log_new_warnings(&control.state().warnings, &mut warned);
    control
        .providers
        .discovery
        .discover_within(Freshness::Now, INTERVAL)
        .await;
    let mut synced = String::new();
    let mut reported = String::new();
    let mut announced = None;
    let mut discovered = Instant::now();

    let mut ranked: Option<Instant> = None;
    loop {
        if ranked.is_none_or(|at| at.elapsed() > RANKING_INTERVAL) {
            ranked = Some(Instant::now());
            let control = control.clone();
            // A database that is slow to answer must not hold up the rest.
            tokio::task::spawn_blocking(move || {
                control.config().rank_models().inspect_err(|error| {
                    tracing::warn!("the picker was not sorted by use: {error}")
                })
            });
        }
        let state = control.reload();
        log_new_warnings(&state.warnings, &mut warned);
        if announced.as_ref() != Some(&state.detected) {
            state
                .detected
                .iter()
                .for_each(|(name, how)| tracing::info!("Found {name}: {how}."));
            if announced.replace(state.detected.clone()).is_none()
                && state.snapshot.providers.is_empty()
                && !control.attachment().is_attached()
            {
                tracing::warn!("{}", no_models());
            }
        }
        if state.digest != synced || discovered.elapsed() > Duration::from_secs(60) {
            discovered = Instant::now();
            control
                .providers
                .discovery
                .discover_within(Freshness::Cached, Duration::ZERO)
                .await;
        }
        let outcome = if app.primary && state.digest != synced {
            let control = control.clone();
            blocking(move || {
                control
                    .attachment()
                    .is_attached()
                    .then(|| control.attachment().sync())
                    .transpose()
            })
            .await
            .map(drop)
        } else {
            Ok(())
        };
        match outcome.map_err(|error| error.to_string()) {
            Ok(()) => synced.clone_from(&state.digest),
            Err(error) => {
                if error != reported {
                    tracing::error!("{error}. ocx keeps trying.");
                }
                reported = error;
                sleep(RETRY_PAUSE).await;
            }
        }
        // Without its runtime file, no command can find this proxy or stop it.
        if app.primary && !control.home.paths.runtime().exists() {
            tracing::error!(
                "{} is gone, so ocx stops.",
                control.home.paths.runtime().display()
            );
            return app.stop.cancel();
        }
        app.guard.restart_if_dead();
        control.gateway.expire_idle();
        if control
            .home
            .paths
            .log()
            .metadata()
            .is_ok_and(|log| log.len() > MAX_LOG_BYTES)
        {
            let _ = std::fs::write(control.home.paths.log(), "");
        }
        drop(state);
        // The allocator gives freed memory back only when it is next used, which may be hours away.
        mimalloc::collect(true);
        sleep(INTERVAL).await;
    }
}
