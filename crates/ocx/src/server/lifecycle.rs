//! Binding, attaching, watching for changes, and stopping without stranding Codex.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use ocx_engine::control::{Control, Refresh};
use ocx_engine::runtime::{self, Claim, Running};
use ocx_engine::{Freshness, blocking};
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::{sleep, timeout};

use super::App;
use super::admission::Access;
use super::signals::Signals;

const DRAIN: Duration = Duration::from_secs(10);
const UPKEEP: Duration = Duration::from_secs(1);
const MAX_LOG_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Tenure {
    /// The proxy alone.
    Serve,
    /// Codex's config points here until the proxy stops.
    Attach,
    /// Until the last `ocx codex` has exited.
    WhileUsed,
}

pub struct Options {
    pub host: Option<String>,
    pub port: Option<u16>,
    pub tenure: Tenure,
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this option would let two programs share a port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// Each stream takes two descriptors, and the usual soft limit is 1,024 or less.
fn raise_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.unwrap_or(u64::MAX).min(10_240);
        if limit.current.is_some_and(|current| current < wanted) {
            let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
        }
    }
}

pub async fn run(control: Control, options: Options) -> Result<()> {
    let state = control.state();
    let host: IpAddr = match options.host.as_deref().or(state.config().hostname.as_deref()) {
        None | Some("localhost") => Ipv4Addr::LOCALHOST.into(),
        Some(host) => {
            host.trim_matches(['[', ']']).parse().with_context(|| format!("`{host}` is not an IP address"))?
        }
    };
    let (access, port) = (Access::new(host)?, options.port.unwrap_or(state.config().port()));
    let claim = Claim::take(&control.paths)?;
    let rival = runtime::running(&control.paths).filter(|_| claim.is_none());
    if claim.is_none()
        && (options.tenure != Tenure::Serve
            || options.port.is_none()
            || rival.as_ref().is_some_and(|r| r.address.port() == port))
    {
        bail!(
            "ocx is already running{}",
            rival.map(|rival| format!(" at {} (pid {})", rival.url(""), rival.pid)).unwrap_or_default()
        );
    }
    raise_file_limit();
    // A proxy that serves only `ocx codex` is named on each command line, so any port will do.
    let any_port = |error| if options.tenure == Tenure::WhileUsed { listen((host, 0).into()) } else { Err(error) };
    let listener = listen((host, port).into()).or_else(any_port).map_err(|error| {
        anyhow!(
            "cannot listen on port {port}: {error}. If another program has it, stop that or choose a port with --port"
        )
    })?;
    let mut address = listener.local_addr()?;
    if address.ip().is_unspecified() {
        address.set_ip(if host.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { std::net::Ipv6Addr::LOCALHOST.into() });
    }
    let running = Running {
        pid: std::process::id(),
        address,
        version: env!("CARGO_PKG_VERSION").into(),
        needs_token: access.exposed,
    };
    let app = Arc::new(App {
        control,
        access,
        stop: Default::default(),
        stays: AtomicBool::new(options.tenure != Tenure::WhileUsed),
        guard: Default::default(),
        primary: claim.is_some(),
        history_room: Arc::new(tokio::sync::Semaphore::new(super::websocket::MAX_HISTORY_BYTES)),
        port: address.port(),
        ready: AtomicBool::new(options.tenure != Tenure::Attach),
        started: Instant::now(),
    });
    let mut signals = Signals::new()?;
    claim.as_ref().map(|claim| claim.announce(&app.control.paths, &running)).transpose()?;
    tracing::info!("ocx {} is listening at {}", running.version, running.url(""));
    let server = tokio::spawn(super::connections::serve(listener, super::router(app.clone()), app.stop.clone()));
    let upkeep = tokio::spawn(upkeep(app.clone()));

    let mut outcome =
        if options.tenure == Tenure::Attach { app.attach().await.map(drop).map_err(Into::into) } else { Ok(()) };
    let mut last_user = None;
    if outcome.is_ok() {
        tokio::select! {
            () = signals.next() => {}
            () = app.stop.cancelled() => {}
            lock = until_unused(&app) => last_user = Some(lock),
        }
    }
    // Codex is let go first, so that nothing which goes wrong later can leave it pointing at a dead port.
    upkeep.abort();
    if app.primary {
        outcome = outcome.and(detach(&app.control).await);
    }
    app.stop.cancel();
    tokio::select! {
        _ = timeout(DRAIN, idle(&app)) => {}
        () = signals.next() => {}
    }
    app.control.closing.store(true, Ordering::Relaxed);
    let _ = timeout(Duration::from_secs(2), async { (idle(&app).await, server.await) }).await;
    app.control.ledger.flush();
    drop((claim, last_user));
    outcome
}

async fn idle(app: &App) {
    while app.control.metrics.in_flight.get() > 0 {
        sleep(Duration::from_millis(20)).await;
    }
}

async fn detach(control: &Control) -> Result<()> {
    let control = control.clone();
    if let Some(aside) =
        blocking(move || control.detach()).await.context("Codex's config was not restored; run `ocx restore`")?
    {
        tracing::info!("Codex's config is restored.");
        aside.iter().for_each(|setting| tracing::info!("Set aside until the next start: {setting}"));
    }
    Ok(())
}

/// Each `ocx codex` holds a shared lock. Keeping the exclusive one makes a newcomer wait until this proxy is gone.
async fn until_unused(app: &App) -> Option<std::fs::File> {
    while !app.stays.load(Ordering::Relaxed) {
        let lock = ocx_codex::files::open_private(&app.control.paths.users_lock()).ok();
        if lock.as_ref().is_none_or(|lock| lock.try_lock().is_ok()) {
            return lock;
        }
        sleep(Duration::from_millis(100)).await;
    }
    std::future::pending().await
}

impl App {
    pub async fn attach(&self) -> ocx_engine::Result<Refresh> {
        let control = self.control.clone();
        control.inspect_codex().await;
        if control.state().offer().default_model().is_none() {
            control.discover_within(Freshness::Cached, Duration::from_secs(2)).await;
        }
        self.guard
            .ensure()
            .map_err(|error| ocx_engine::Error::Failed(format!("cannot start the crash guard: {error}")))?;
        let refresh = blocking(move || control.attach()).await?;
        [&self.stays, &self.ready].iter().for_each(|flag| flag.store(true, Ordering::Relaxed));
        tracing::info!(
            "Codex now goes through ocx. `ocx stop` restores {}.",
            self.control.codex_home.config_path().display()
        );
        if let Refresh::Committed { notices, .. } = &refresh {
            notices.iter().for_each(|notice| tracing::warn!("{notice}"));
        }
        Ok(refresh)
    }
}

/// Follows edits, logins and new models, and keeps an attached Codex up to date with them.
async fn upkeep(app: Arc<App>) {
    let control = app.control.clone();
    control.state().warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    control.discover_within(Freshness::Now, UPKEEP).await;
    let (mut synced, mut announced, mut discovered) = (String::new(), None, Instant::now());
    loop {
        let state = control.reload();
        if announced.as_ref() != Some(&state.detected) {
            state.detected.iter().for_each(|(name, how)| tracing::info!("Found {name}: {how}."));
            if announced.replace(state.detected.clone()).is_none()
                && state.snapshot.providers.is_empty()
                && !control.is_attached()
            {
                tracing::warn!("{}", Control::NO_MODELS);
            }
        }
        if state.digest != synced || discovered.elapsed() > Duration::from_secs(60) {
            discovered = Instant::now();
            control.discover_within(Freshness::Cached, Duration::ZERO).await;
        }
        if app.primary && state.digest != synced {
            let control = control.clone();
            let refresh = blocking(move || control.is_attached().then(|| control.sync()).transpose()).await;
            refresh.err().inspect(|error| tracing::error!("{error}"));
        }
        synced.clone_from(&state.digest);
        app.guard.revive();
        control.tidy();
        if control.paths.log().metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
            let _ = std::fs::write(control.paths.log(), "");
        }
        drop(state);
        sleep(UPKEEP).await;
    }
}
