//! The tokens that this proxy accepts.

use std::net::IpAddr;
use std::sync::OnceLock;

use anyhow::bail;
use axum::http::HeaderMap;
use axum::http::header::HOST;
use axum::http::uri::Authority;
use ocx_engine::home::paths::Paths;
use ocx_engine::home::runtime::{Token, random_token};
use ocx_engine::offload;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;

pub const NO_MEMBER: &str = "This token is no member's: it was removed or replaced. Ask the gateway's admin for a new \
                             one, and run `ocx connect` again.";

/// The tokens and the browser session that the proxy accepts.
pub struct Access {
    paths: Paths,
    /// Whether the proxy listens beyond loopback.
    pub exposed: bool,
    admin_token: OnceLock<String>,
    use_token: OnceLock<String>,
    /// The cookie value for a signed-in browser, so that a browser never holds the admin token.
    pub session: String,
    /// Lets `ocx gui` sign a browser in, once.
    pub ticket: Mutex<Option<String>>,
}

/// A browser keeps cookies by host alone, so the name holds the port that tells two proxies apart.
pub fn session_cookie(headers: &HeaderMap) -> String {
    let host = headers
        .get(HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok());
    format!(
        "ocx_session_{}",
        host.and_then(|host| host.port_u16()).unwrap_or_default()
    )
}

pub fn equal(a: &str, b: &str) -> bool {
    a.as_bytes().ct_eq(b.as_bytes()).into()
}

impl Access {
    pub fn new(host: IpAddr, paths: Paths, has_replicas: bool) -> anyhow::Result<Self> {
        let exposed = !host.is_loopback();
        let [variable, _] = Token::Use.variables();
        match Token::Use.from_env() {
            None if exposed => {
                bail!(
                    "binding to {host} needs a token: set {variable}, which clients then send as \
                     a bearer token"
                )
            }
            Some(token) if Token::Admin.from_env().as_ref() == Some(&token) => {
                bail!(
                    "{variable} and {} must differ: one is for use, the other for management",
                    Token::Admin.variables()[0]
                )
            }
            _ => {}
        }
        // Any replica may get a browser's next request, so replicas derive the same session.
        let session = match Token::Admin.from_env() {
            Some(token) if has_replicas => ocx_wire::digest(&format!("session {token}"), 32),
            _ => random_token()?,
        };
        Ok(Self {
            paths,
            exposed,
            admin_token: OnceLock::new(),
            use_token: OnceLock::new(),
            session,
            ticket: Mutex::default(),
        })
    }

    /// Reads a token from its file once. A file that cannot be read is tried again for the next
    /// caller.
    fn stored(&self, kind: Token) -> Option<&String> {
        let known = if kind == Token::Admin {
            &self.admin_token
        } else {
            &self.use_token
        };
        known.get().or_else(|| {
            let token = offload(true, || kind.stored(&self.paths)).ok()?;
            Some(known.get_or_init(|| token))
        })
    }

    fn accepts(&self, kind: Token, presented: &str) -> bool {
        kind.from_env()
            .iter()
            .chain(self.stored(kind))
            .any(|token| equal(token, presented))
    }

    pub fn signs_in(&self, presented: &str) -> bool {
        let has_ticket = self
            .ticket
            .lock()
            .take_if(|ticket| equal(ticket, presented))
            .is_some();
        has_ticket || self.accepts(Token::Admin, presented)
    }

    pub fn kind_of(&self, presented: &str) -> Option<Token> {
        [Token::Admin, Token::Use]
            .into_iter()
            .find(|kind| self.accepts(*kind, presented.trim()))
    }
}
