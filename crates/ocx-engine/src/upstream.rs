//! HTTP to providers. Redirects are never followed, so a credential reaches only the address that it belongs to.

use std::error::Error as _;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method};
use ocx_policy::config::Config;
use ocx_policy::provider::is_loopback;
use ocx_wire::classify::classify;
use ocx_wire::failure::{Failure, Kind};
use parking_lot::Mutex;
use reqwest::{Client, ClientBuilder, NoProxy, Proxy, RequestBuilder, Response};
use url::Url;

use crate::credentials;

pub const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_DOCUMENT_BYTES: usize = 64 << 20;

/// Built on first use, since loading the system's certificates is most of a cold start.
#[derive(Default)]
pub struct Clients {
    loopback: OnceLock<Result<Client, String>>,
    loopback_tls: OnceLock<Result<Client, String>>,
    /// With the `proxy` setting that it was built for.
    remote: Mutex<Option<(Option<String>, Client)>>,
}

fn builder() -> ClientBuilder {
    Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(20))
        .pool_max_idle_per_host(64)
        .pool_idle_timeout(Duration::from_secs(50))
        .user_agent(concat!("ocx/", env!("CARGO_PKG_VERSION")))
}

/// For plain HTTP on this machine, which never goes through a proxy.
pub fn loopback_client() -> Result<Client, String> {
    builder().no_proxy().tls_certs_only([]).build().map_err(cause)
}

impl Clients {
    pub fn request(&self, config: &Config, method: Method, url: Url) -> Result<RequestBuilder, Failure> {
        let client = match (is_loopback(&url), url.scheme()) {
            (true, "http") => self.loopback.get_or_init(loopback_client).clone(),
            (true, _) => self.loopback_tls.get_or_init(|| builder().no_proxy().build().map_err(cause)).clone(),
            (false, _) => self.remote(&config.proxy),
        };
        let client = client.map_err(|cause| Failure::new(Kind::Rejected, format!("cannot set up HTTP: {cause}")))?;
        Ok(client.request(method, url))
    }

    fn remote(&self, setting: &Option<String>) -> Result<Client, String> {
        let mut held = self.remote.lock();
        if let Some((_, client)) = held.as_ref().filter(|(built_for, _)| built_for == setting) {
            return Ok(client.clone());
        }
        let mut builder = builder();
        let from_env =
            ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"].into_iter().find_map(credentials::variable);
        if let Some(setting) = setting.as_deref().filter(|_| from_env.is_none()) {
            let proxy = Proxy::all(credentials::resolve(setting)?).map_err(|_| "`proxy` is not a proxy's URL")?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_env()));
        }
        Ok(held.insert((setting.clone(), builder.build().map_err(cause)?)).1.clone())
    }
}

/// The innermost cause, without the URL, whose query may hold a key.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(error.source(), |inner| (*inner).source())
        .last()
        .map_or(error.to_string(), ToString::to_string)
}

pub fn broken(error: reqwest::Error) -> Failure {
    let host = error.url().map(|url| url[url::Position::BeforeHost..url::Position::AfterPort].to_owned());
    let message = match host {
        Some(host) if error.is_connect() => format!("cannot connect to {host} ({})", cause(error)),
        _ if error.is_timeout() => "no answer came in time".to_owned(),
        _ => format!("the connection broke ({})", cause(error)),
    };
    Failure::new(Kind::Unavailable, message)
}

/// Reads a body up to `limit`, and drops the rest.
pub async fn read_up_to(response: &mut Response, limit: usize) -> Result<Bytes, Failure> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Some(chunk) = response.chunk().await.map_err(broken)?
    {
        body.extend_from_slice(&chunk);
    }
    body.truncate(limit);
    Ok(body.into())
}

pub fn refusal(status: http::StatusCode, headers: &HeaderMap, body: &[u8]) -> Failure {
    let mut failure = classify(Some(status.as_u16()), retry_after(headers), &String::from_utf8_lossy(body));
    if status.is_redirection() {
        failure.message = "a redirect, which ocx does not follow; set `baseUrl` to the final address".into();
    }
    failure
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let until = |date: &str| {
        let then = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()?;
        Some(then.duration_since(jiff::Timestamp::now()).as_secs_f64().ceil().max(0.0))
    };
    let precise = text("retry-after-ms").and_then(|ms| ms.parse::<f64>().ok()).map(|ms| ms / 1000.0);
    let seconds =
        precise.or_else(|| text("retry-after").and_then(|value| value.parse().ok().or_else(|| until(value))))?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// Fetches a whole document, such as a model list.
pub async fn fetch(request: RequestBuilder, timeout: Duration) -> Result<(HeaderMap, String), Failure> {
    let mut response = request.timeout(timeout).send().await.map_err(broken)?;
    if !response.status().is_success() {
        let body = read_up_to(&mut response, MAX_ERROR_BYTES).await.unwrap_or_default();
        return Err(refusal(response.status(), response.headers(), &body));
    }
    let body = read_up_to(&mut response, MAX_DOCUMENT_BYTES).await?;
    Ok((std::mem::take(response.headers_mut()), String::from_utf8_lossy(&body).into_owned()))
}
