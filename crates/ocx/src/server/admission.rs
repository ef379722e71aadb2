//! Who may use the proxy: no web page, no other user of this machine, and from elsewhere only with a token.

use std::net::IpAddr;
use std::sync::OnceLock;

use anyhow::bail;
use axum::Json;
use axum::extract::{Extension, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, HOST, ORIGIN};
use axum::http::{HeaderMap, HeaderName, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use ocx_codex::wiring::TOKEN_HEADER;
use ocx_engine::runtime::{Token, random_token};
use ocx_policy::provider::{is_loopback, parse_url};
use parking_lot::Mutex;
use serde_json::json;
use subtle::ConstantTimeEq;

use super::peer::Peer;
use super::{App, Shared};

pub const SESSION_COOKIE: &str = "ocx_session";

pub struct Access {
    /// Bound to more than loopback.
    pub exposed: bool,
    admin_tokens: OnceLock<Vec<String>>,
    use_tokens: OnceLock<Vec<String>>,
    /// What a signed-in browser holds, so that it never holds the admin token itself.
    pub session: String,
    /// Lets `ocx gui` sign a browser in, once.
    pub ticket: Mutex<Option<String>>,
}

fn equal(a: &str, b: &str) -> bool {
    a.as_bytes().ct_eq(b.as_bytes()).into()
}

impl Access {
    pub fn new(host: IpAddr) -> anyhow::Result<Self> {
        let (exposed, [variable, _]) = (!host.is_loopback(), Token::Use.variables());
        match Token::Use.from_env() {
            None if exposed => {
                bail!("binding to {host} needs a token: set {variable}, which clients then send as a bearer token")
            }
            Some(token) if Token::Admin.from_env().as_ref() == Some(&token) => {
                bail!(
                    "{variable} and {} must differ: one is for use, the other for management",
                    Token::Admin.variables()[0]
                )
            }
            _ => {}
        }
        Ok(Self {
            exposed,
            admin_tokens: OnceLock::new(),
            use_tokens: OnceLock::new(),
            session: random_token()?,
            ticket: Mutex::default(),
        })
    }
}

impl App {
    fn accepts(&self, kind: Token, presented: &str) -> bool {
        let known = if kind == Token::Admin { &self.access.admin_tokens } else { &self.access.use_tokens };
        let known =
            known.get_or_init(|| kind.from_env().into_iter().chain(kind.stored(&self.control.paths).ok()).collect());
        known.iter().any(|token| equal(token, presented))
    }

    pub fn signs_in(&self, presented: &str) -> bool {
        self.access.ticket.lock().take_if(|ticket| equal(ticket, presented)).is_some()
            || self.accepts(Token::Admin, presented)
    }

    fn rank(&self, presented: &str) -> Option<Token> {
        [Token::Admin, Token::Use].into_iter().find(|kind| self.accepts(*kind, presented.trim()))
    }

    /// The best token that a request holds. Ours is removed from `Authorization`, which may be forwarded.
    fn take_token(&self, headers: &mut HeaderMap) -> Option<Token> {
        let as_bearer = bearer(headers).and_then(|token| self.rank(token));
        let in_header = text(headers, HeaderName::from_static(TOKEN_HEADER)).and_then(|token| self.rank(token));
        let mut cookies =
            text(headers, COOKIE).unwrap_or_default().split(';').filter_map(|pair| pair.trim().split_once('='));
        let signed_in = cookies.any(|(name, value)| name == SESSION_COOKIE && equal(value, &self.access.session));
        if as_bearer.is_some() {
            headers.remove(AUTHORIZATION);
        }
        signed_in.then_some(Token::Admin).or(in_header).or(as_bearer)
    }

    /// Codex's built-in provider can send no header of ours, but its own login shows as well that it is this user's.
    fn is_own_login(&self, headers: &HeaderMap) -> bool {
        let auth = self.control.codex_home.auth();
        bearer(headers).is_some_and(|sent| {
            auth.token("access_token").into_iter().chain(auth.api_key()).any(|own| equal(own, sent))
        })
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    text(headers, AUTHORIZATION)?
        .split_once(' ')
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token)
}

/// An error in the shape that the route's clients read.
pub fn refuse(path: &str, status: StatusCode, message: &str) -> Response {
    let code = status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
    let error = if path.starts_with("/v1") {
        json!({"type": "invalid_request_error", "code": code, "message": message})
    } else {
        json!(message)
    };
    (status, Json(json!({"error": error}))).into_response()
}

/// A page from elsewhere either names its own origin, or has pointed its own host name at this machine.
fn is_foreign(headers: &HeaderMap, exposed: bool) -> bool {
    let Some(host) = text(headers, HOST).and_then(|host| parse_url(&format!("http://{host}")).ok()) else {
        return true;
    };
    let same = |origin: url::Url| {
        origin.port() == host.port() && (origin.host() == host.host() || is_loopback(&origin) && is_loopback(&host))
    };
    let foreign_origin = headers.contains_key(ORIGIN)
        && !text(headers, ORIGIN).and_then(|origin| parse_url(origin).ok()).is_some_and(same);
    let fetched =
        |name: &str, values: &[&str]| headers.get(name).is_some_and(|sent| values.iter().any(|value| sent == value));
    let embedded = fetched("sec-fetch-site", &["cross-site", "same-site"]) && !fetched("sec-fetch-mode", &["navigate"]);
    foreign_origin || embedded || !exposed && !is_loopback(&host)
}

fn check(app: &App, peer: Peer, request: &mut Request) -> Result<(), (StatusCode, &'static str)> {
    if is_foreign(request.headers(), app.access.exposed) {
        return Err((StatusCode::FORBIDDEN, "This request comes from a foreign Origin or Host."));
    }
    let token = app.take_token(request.headers_mut());
    let (path, headers) = (request.uri().path(), request.headers());
    let for_use = path.starts_with("/v1/");
    let open = matches!(path, "/healthz" | "/readyz" | "/api/session") || path.starts_with("/assets/");
    if !open && token != Some(Token::Admin) && !(for_use && token.is_some()) {
        if !app.access.exposed && !peer.trusted {
            return Err((StatusCode::FORBIDDEN, "This proxy belongs to another user of this machine."));
        }
        let needs_token = app.access.exposed || app.control.state().config().require_token;
        if needs_token && !(for_use && peer.local && app.is_own_login(headers)) {
            let needed = if for_use {
                "This route needs a token, as a bearer token or in x-opencodex-api-key."
            } else {
                "This route needs the admin token."
            };
            return Err((StatusCode::UNAUTHORIZED, needed));
        }
    }
    // A page can post a form or plain text without asking first, but not JSON.
    let kind = text(headers, CONTENT_TYPE).unwrap_or_default().split(';').next().unwrap_or_default().trim();
    let upload = path.starts_with("/v1/images/") && kind == "multipart/form-data";
    if matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH)
        && !kind.eq_ignore_ascii_case("application/json")
        && !upload
    {
        return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "Send the body with `Content-Type: application/json`."));
    }
    Ok(())
}

pub async fn admit(State(app): Shared, Extension(peer): Extension<Peer>, mut request: Request, next: Next) -> Response {
    let Err((status, message)) = check(&app, peer, &mut request) else { return next.run(request).await };
    let wants_page =
        text(request.headers(), axum::http::header::ACCEPT).is_some_and(|accepted| accepted.contains("text/html"));
    if status == StatusCode::UNAUTHORIZED && wants_page {
        return (status, crate::dashboard::sign_in_page()).into_response();
    }
    refuse(request.uri().path(), status, message)
}
