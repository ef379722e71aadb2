//! Who may use the proxy: no web page, no other user of this machine, and from elsewhere only with
//! a token.

use std::sync::Arc;

use axum::extract::{Extension, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, HOST, ORIGIN};
use axum::http::{HeaderMap, HeaderName, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use ocx_codex::wiring::TOKEN_HEADER;
use ocx_engine::gateway::Principal;
use ocx_engine::home::runtime::Token;
use ocx_engine::ledger::{Member, TOKEN_PREFIX, token_hash};
use ocx_policy::provider::{is_loopback, parse_url};

use super::peer::{Owner, Peer};
use crate::access::{NO_MEMBER, equal, session_cookie};
use crate::app::{App, Shared};
use crate::web::refusal::refuse;

const NO_DESCRIPTORS: &str = "ocx has run out of file descriptors. Run fewer agents at once, or raise the limit \
                              (`ulimit -n`) and restart ocx.";
const TOKEN_HEADERS: [&str; 2] = [TOKEN_HEADER, "x-api-key"];
/// The routes that a member may call, each with the routes below it. OpenAI's side routes are not
/// among them, since their requests are not recorded.
const MEMBERS_ROUTES: [&str; 8] = [
    "/v1/responses",
    "/v1/messages",
    "/v1/chat/completions",
    "/v1/models",
    "/api/me",
    "/api/agents",
    "/api/logs",
    "/api/usage",
];

type Refused = (StatusCode, &'static str);

impl App {
    fn needs_token(&self) -> bool {
        self.access.exposed || self.control.state().config().require_token
    }

    /// Returns the most privileged token in a request. An ocx token is removed from
    /// `Authorization`, because that header may be forwarded.
    fn take_token(&self, headers: &mut HeaderMap) -> Option<Token> {
        let as_bearer = bearer(headers).and_then(|token| self.access.kind_of(token));
        let in_header = TOKEN_HEADERS.into_iter().find_map(|name| {
            self.access
                .kind_of(text(headers, HeaderName::from_static(name))?)
        });
        let mut cookies = text(headers, COOKIE)
            .unwrap_or_default()
            .split(';')
            .filter_map(|pair| pair.trim().split_once('='));
        let signed_in = cookies.any(|(name, value)| {
            name == session_cookie(headers) && equal(value, &self.access.session)
        });
        if as_bearer.is_some() {
            headers.remove(AUTHORIZATION);
        }
        signed_in
            .then_some(Token::Admin)
            .or(in_header)
            .or(as_bearer)
    }

    /// Whether a request carries this user's own Codex login. Codex's built-in provider cannot send
    /// an ocx token, so the login stands in for one.
    fn is_own_login(&self, headers: &HeaderMap) -> bool {
        let auth = self.control.home.codex.auth();
        bearer(headers).is_some_and(|sent| {
            auth.token("access_token")
                .into_iter()
                .chain(auth.api_key())
                .any(|own| equal(own, sent))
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

/// Whether a request comes from a foreign web page. Such a page either names its own origin, or has
/// pointed its own host name at this machine.
fn is_foreign(headers: &HeaderMap, exposed: bool) -> bool {
    let Some(host) = text(headers, HOST).and_then(|host| parse_url(&format!("http://{host}")).ok())
    else {
        return true;
    };
    let same = |origin: url::Url| {
        origin.port() == host.port()
            && (origin.host() == host.host() || is_loopback(&origin) && is_loopback(&host))
    };
    let foreign_origin = headers.contains_key(ORIGIN)
        && !text(headers, ORIGIN)
            .and_then(|origin| parse_url(origin).ok())
            .is_some_and(same);
    let fetched = |name: &str, values: &[&str]| {
        headers
            .get(name)
            .is_some_and(|sent| values.iter().any(|value| sent == value))
    };
    let embedded = fetched("sec-fetch-site", &["cross-site", "same-site"])
        && !fetched("sec-fetch-mode", &["navigate"]);
    foreign_origin || embedded || !exposed && !is_loopback(&host)
}

/// Whether a proxy on this machine has passed the request on from elsewhere.
fn is_forwarded(headers: &HeaderMap) -> bool {
    let host = text(headers, HOST).and_then(|host| parse_url(&format!("http://{host}")).ok());
    let marks = ["forwarded", "via", "x-forwarded-for", "x-real-ip"];
    !host.is_some_and(|host| is_loopback(&host))
        || marks.iter().any(|name| headers.contains_key(*name))
}

fn is_open(path: &str) -> bool {
    matches!(path, "/healthz" | "/readyz" | "/api/session") || path.starts_with("/assets/")
}

/// Finds the member whose token a request holds. A member's token is checked even where no token is
/// needed.
fn find_member(app: &App, request: &mut Request) -> Result<Option<Arc<Member>>, Refused> {
    let headers = request.headers();
    let named = TOKEN_HEADERS
        .into_iter()
        .filter_map(|name| text(headers, HeaderName::from_static(name)));
    let token = named
        .chain(bearer(headers))
        .map(str::trim)
        .find(|token| token.starts_with(TOKEN_PREFIX));
    let path = request.uri().path();
    let token = match token {
        Some(token) if !is_open(path) => token,
        _ => return Ok(None),
    };
    let gateway = &app.control.gateway;
    if !gateway.knows_members() {
        return Err((
            StatusCode::SERVICE_UNAVAILABLE,
            "This replica has not yet reached its database, so it knows no members. Try again shortly.",
        ));
    }
    let member = gateway
        .member(&token_hash(token))
        .ok_or((StatusCode::UNAUTHORIZED, NO_MEMBER))?;
    let is_below = |route: &&str| {
        path.strip_prefix(route)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    if !MEMBERS_ROUTES.iter().any(is_below) {
        return Err((
            StatusCode::FORBIDDEN,
            "This route is not for members. It needs the admin token.",
        ));
    }
    // A member uses the gateway's providers. Neither this token nor a login of theirs goes any further.
    request.headers_mut().remove(AUTHORIZATION);
    Ok(Some(member))
}

fn check(app: &App, peer: Peer, request: &mut Request) -> Result<Principal, Refused> {
    if is_foreign(request.headers(), app.access.exposed) {
        return Err((
            StatusCode::FORBIDDEN,
            "This request comes from a foreign Origin or Host.",
        ));
    }
    let member = find_member(app, request)?;
    if member.is_none() {
        check_token(app, peer, request)?;
    }
    check_content_type(request)?;
    let is_ours = peer.local && peer.owner == Owner::Ours && member.is_none();
    Ok(Principal {
        local: peer.local && member.is_none(),
        is_own_user: is_ours && !is_forwarded(request.headers()),
        needs_token: app.needs_token(),
        member,
    })
}

fn check_token(app: &App, peer: Peer, request: &mut Request) -> Result<(), Refused> {
    let token = app.take_token(request.headers_mut());
    let path = request.uri().path();
    let headers = request.headers();
    let for_use = path.starts_with("/v1/");
    if !is_open(path) && token != Some(Token::Admin) && !(for_use && token.is_some()) {
        match peer.owner {
            _ if app.access.exposed => {}
            Owner::Ours => {}
            Owner::Other => {
                return Err((
                    StatusCode::FORBIDDEN,
                    "This proxy belongs to another user of this machine.",
                ));
            }
            Owner::Unchecked => return Err((StatusCode::SERVICE_UNAVAILABLE, NO_DESCRIPTORS)),
        }
        if app.needs_token() && !(for_use && peer.local && app.is_own_login(headers)) {
            let needed = if for_use {
                "This route needs a token, as a bearer token or in x-api-key or x-opencodex-api-key."
            } else if path == "/api/me" {
                "This token is no member's. Give the one that `ocx member add` printed, or the admin token."
            } else {
                "This route needs the admin token."
            };
            return Err((StatusCode::UNAUTHORIZED, needed));
        }
    }
    Ok(())
}

/// Requires JSON for a write. A foreign page can post a form or plain text without a CORS
/// preflight, but not JSON.
fn check_content_type(request: &Request) -> Result<(), Refused> {
    let kind = text(request.headers(), CONTENT_TYPE)
        .unwrap_or_default()
        .split(';')
        .next()
        .unwrap_or_default()
        .trim();
    let upload = request.uri().path().starts_with("/v1/images/") && kind == "multipart/form-data";
    if matches!(
        *request.method(),
        Method::POST | Method::PUT | Method::PATCH
    ) && !kind.eq_ignore_ascii_case("application/json")
        && !upload
    {
        return Err((
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "Send the body with `Content-Type: application/json`.",
        ));
    }
    Ok(())
}

pub async fn admit(
    State(app): Shared,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    let (status, message) = match check(&app, peer, &mut request) {
        Ok(principal) => {
            request.extensions_mut().insert(principal);
            return next.run(request).await;
        }
        Err(refused) => refused,
    };
    let wants_page = text(request.headers(), axum::http::header::ACCEPT)
        .is_some_and(|accepted| accepted.contains("text/html"));
    if status == StatusCode::UNAUTHORIZED && wants_page {
        return (status, crate::dashboard::sign_in_page()).into_response();
    }
    refuse(request.uri().path(), status, message)
}
