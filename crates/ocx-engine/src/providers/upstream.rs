//! HTTP to providers. Redirects are never followed, so a credential reaches only the address that
//! it belongs to.

use std::collections::HashMap;
use std::error::Error as _;
use std::io::ErrorKind;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method};
use ocx_policy::config::Config;
use ocx_policy::provider::is_loopback;
use ocx_wire::classify::classify;
use ocx_wire::failure::{Failure, Kind};
use parking_lot::Mutex;
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, RequestBuilder, Response};
use url::Url;

use super::credentials;
use crate::base::{is_out_of_descriptors, offload, variable};

pub const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_DOCUMENT_BYTES: usize = 64 << 20;

/// The HTTP/2 window of one stream. It bounds how much of a shared connection an unread stream can
/// hold.
const STREAM_WINDOW_BYTES: u32 = 256 << 10;
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;
/// An HTTP/2 connection that has been silent this long is pinged, and given up if it stays silent
/// as long again.
const PING_AFTER: Duration = Duration::from_secs(10);

/// Whether a request may use a connection that was kept alive.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub enum Connection {
    #[default]
    Pooled,
    New,
}

/// How an address is reached, which decides the client's proxy and certificates.
#[derive(Clone, Eq, Hash, PartialEq)]
enum Route {
    Loopback,
    LoopbackTls,
    /// Another machine, with the config's `proxy` setting.
    Remote(Option<String>),
}

/// The HTTP clients. Each is built on first use, since loading the system's certificates is most of
/// a cold start.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<(Route, Connection), Client>>);

fn builder() -> ClientBuilder {
    Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(20))
        .pool_max_idle_per_host(64)
        .pool_idle_timeout(Duration::from_secs(50))
        .http2_initial_stream_window_size(STREAM_WINDOW_BYTES)
        .http2_initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .http2_keep_alive_interval(PING_AFTER)
        .http2_keep_alive_timeout(PING_AFTER)
        .http2_keep_alive_while_idle(true)
        .user_agent(concat!("ocx/", env!("CARGO_PKG_VERSION")))
}

/// A client for plain HTTP on this machine, which never goes through a proxy.
pub fn loopback_client() -> Result<Client, String> {
    build(&Route::Loopback, Connection::Pooled)
}

fn build(route: &Route, connection: Connection) -> Result<Client, String> {
    let mut builder = match route {
        Route::Loopback => builder().no_proxy().tls_certs_only([]),
        Route::LoopbackTls => builder().no_proxy().tls_certs_merge(codex_certificates()?),
        Route::Remote(_) => builder().tls_certs_merge(codex_certificates()?),
    };
    let has_proxy_variable = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]
        .into_iter()
        .any(|name| variable(name).is_some());
    if let Route::Remote(Some(setting)) = route
        && !has_proxy_variable
    {
        let proxy = Proxy::all(credentials::resolve(setting)?)
            .map_err(|_| "`proxy` is not a proxy's URL")?;
        builder = builder.proxy(proxy.no_proxy(NoProxy::from_env()));
    }
    if connection == Connection::New {
        builder = builder.pool_max_idle_per_host(0);
    }
    builder.build().map_err(cause)
}

/// The roots that the user gave Codex, to be trusted beside the system's.
fn codex_certificates() -> Result<Vec<Certificate>, String> {
    let Some(path) = variable("CODEX_CA_CERTIFICATE") else {
        return Ok(Vec::new());
    };
    let unusable = |cause: &str| format!("CODEX_CA_CERTIFICATE names {path}, which {cause}");
    let pem =
        std::fs::read(&path).map_err(|error| unusable(&format!("cannot be read ({error})")))?;
    let certificates = Certificate::from_pem_bundle(&pem)
        .ok()
        .filter(|found| !found.is_empty());
    certificates.ok_or_else(|| unusable("holds no certificate in PEM form"))
}

impl Clients {
    pub fn request(
        &self,
        config: &Config,
        method: Method,
        url: Url,
    ) -> Result<RequestBuilder, Failure> {
        Ok(self
            .client(config, &url, Connection::Pooled)?
            .request(method, url))
    }

    pub fn client(
        &self,
        config: &Config,
        url: &Url,
        connection: Connection,
    ) -> Result<Client, Failure> {
        let route = match (is_loopback(url), url.scheme()) {
            (true, "http") => Route::Loopback,
            (true, _) => Route::LoopbackTls,
            (false, _) => Route::Remote(config.proxy.clone()),
        };
        let key = (route, connection);
        if let Some(client) = self.0.lock().get(&key) {
            return Ok(client.clone());
        }
        let built = offload(key.0 != Route::Loopback, || build(&key.0, connection));
        let client = built.map_err(|cause| {
            Failure::new(Kind::Rejected, format!("cannot set up HTTP: {cause}"))
        })?;
        Ok(self.0.lock().entry(key).or_insert(client).clone())
    }
}

fn io_cause(error: &reqwest::Error) -> Option<&std::io::Error> {
    std::iter::successors(error.source(), |inner| (*inner).source())
        .find_map(|inner| inner.downcast_ref())
}

/// Whether a request got no answer on a connection that had been made, as when the provider closed
/// an idle one.
pub fn lost_connection(error: &reqwest::Error) -> bool {
    let is_bad_data = io_cause(error).is_some_and(|cause| cause.kind() == ErrorKind::InvalidData);
    error.is_request() && !error.is_connect() && !is_bad_data
}

/// The innermost cause, without the URL, whose query may hold a key.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut words = std::iter::successors(error.source(), |inner| (*inner).source())
        .last()
        .map_or(error.to_string(), ToString::to_string);
    words.truncate(words.find(" (os error ").unwrap_or(words.len()));
    words
}

pub fn transport_failure(error: reqwest::Error) -> Failure {
    if io_cause(&error).is_some_and(is_out_of_descriptors) {
        return Failure::new(Kind::Saturated, "ocx has run out of file descriptors");
    }
    let host = error
        .url()
        .map(|url| url[url::Position::BeforeHost..url::Position::AfterPort].to_owned());
    match host {
        Some(host) if error.is_connect() => Failure::new(
            Kind::Unreachable,
            format!("cannot connect to {host} ({})", cause(error)),
        ),
        _ if error.is_timeout() => Failure::new(Kind::Stall, "no answer came in time"),
        _ => Failure::new(
            Kind::Unavailable,
            format!("the connection broke ({})", cause(error)),
        ),
    }
}

/// Reads a body up to `limit`, and drops the rest.
pub async fn read_up_to(response: &mut Response, limit: usize) -> Result<Bytes, Failure> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Some(chunk) = response.chunk().await.map_err(transport_failure)?
    {
        body.extend_from_slice(&chunk[..chunk.len().min(limit - body.len())]);
    }
    Ok(body.into())
}

/// Reads a body, and fails on one that is longer than `limit`.
pub async fn read_whole(response: &mut Response, limit: usize) -> Result<Bytes, Failure> {
    let too_large = || {
        Failure::new(
            Kind::Unavailable,
            format!("the reply is larger than {} MiB", limit >> 20),
        )
    };
    if response
        .content_length()
        .is_some_and(|length| length > limit as u64)
    {
        return Err(too_large());
    }
    Some(read_up_to(response, limit + 1).await?)
        .filter(|body| body.len() <= limit)
        .ok_or_else(too_large)
}

pub fn refusal(status: http::StatusCode, headers: &HeaderMap, body: &[u8]) -> Failure {
    let mut failure = classify(
        Some(status.as_u16()),
        retry_after(headers),
        &String::from_utf8_lossy(body),
    );
    if status.is_redirection() {
        failure.message =
            "a redirect, which ocx does not follow; set `baseUrl` to the final address".into();
        failure.complaint = None;
    }
    failure
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let until = |date: &str| {
        let then = jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(date)
            .ok()?;
        Some(
            then.duration_since(jiff::Timestamp::now())
                .as_secs_f64()
                .ceil()
                .max(0.0),
        )
    };
    let precise = text("retry-after-ms")
        .and_then(|ms| ms.parse::<f64>().ok())
        .map(|ms| ms / 1000.0);
    let seconds = precise.or_else(|| {
        text("retry-after").and_then(|value| value.parse().ok().or_else(|| until(value)))
    })?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// Fetches a whole document, such as a model list.
pub async fn fetch(
    request: RequestBuilder,
    timeout: Duration,
) -> Result<(HeaderMap, String), Failure> {
    let mut response = request
        .timeout(timeout)
        .send()
        .await
        .map_err(transport_failure)?;
    if !response.status().is_success() {
        let body = read_up_to(&mut response, MAX_ERROR_BYTES)
            .await
            .unwrap_or_default();
        return Err(refusal(response.status(), response.headers(), &body));
    }
    let body = read_whole(&mut response, MAX_DOCUMENT_BYTES).await?;
    Ok((
        std::mem::take(response.headers_mut()),
        String::from_utf8_lossy(&body).into_owned(),
    ))
}
