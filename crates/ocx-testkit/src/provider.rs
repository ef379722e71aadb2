//! A loopback server that speaks one dialect, refuses what the real one refuses, and answers from a
//! script.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Response, Uri};
use axum::serve::ListenerExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::script::{Fault, Reply};
use crate::support::{KEY, block_on};
use crate::wire::{Seen, Wire};
use crate::{backend, strict};

type Script = Arc<dyn Fn(&Seen) -> Reply + Send + Sync>;

/// What a [`Provider`] shares with its request handler.
struct ServerState {
    wire: Wire,
    script: Mutex<Script>,
    listing: Mutex<Script>,
    seen: Mutex<Vec<Seen>>,
    keeps_requests: AtomicBool,
    refusals: Mutex<Vec<String>>,
    refresh_tokens: Mutex<Vec<String>>,
    open: AtomicUsize,
}

/// A scripted provider on a loopback port. It stops when this is dropped.
pub struct Provider {
    pub url: String,
    pub wire: Wire,
    state: Arc<ServerState>,
    server: tokio::task::AbortHandle,
}

impl Provider {
    pub fn new(wire: Wire, script: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        let listing = move |seen: &Seen| match wire {
            Wire::Ollama if seen.path == "/api/tags" => {
                Reply::raw(200, json!({"models": [{"name": wire.model()}]}).to_string())
            }
            Wire::Ollama => {
                Reply::ollama_model(131_072, &["completion", "tools", "vision", "thinking"])
            }
            Wire::Native => Reply::raw(200, backend::catalog().to_string()),
            Wire::Gemini => Reply::raw(
                200,
                json!({"models": [{"name": format!("models/{}", wire.model())}]}).to_string(),
            ),
            _ => Reply::raw(200, json!({"data": [{"id": wire.model()}]}).to_string()),
        };
        let state = Arc::new(ServerState {
            wire,
            script: Mutex::new(Arc::new(script)),
            listing: Mutex::new(Arc::new(listing)),
            seen: Mutex::default(),
            keeps_requests: AtomicBool::new(true),
            refusals: Mutex::default(),
            refresh_tokens: Mutex::default(),
            open: AtomicUsize::new(0),
        });
        let router = axum::Router::new()
            .fallback(answer)
            .layer(DefaultBodyLimit::disable())
            .with_state(state.clone());
        block_on(async {
            let socket = tokio::net::TcpSocket::new_v4().unwrap();
            socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
            let url = format!("http://{}", socket.local_addr().unwrap());
            let listener = socket
                .listen(4096)
                .unwrap()
                .tap_io(|stream| stream.set_nodelay(true).unwrap());
            Self {
                url,
                wire,
                state,
                server: tokio::spawn(axum::serve(listener, router).into_future()).abort_handle(),
            }
        })
    }

    /// A provider that always gives this reply.
    pub fn saying(wire: Wire, reply: Reply) -> Self {
        Self::new(wire, move |_| reply.clone())
    }

    pub fn say(&self, reply: Reply) {
        self.script(move |_| reply.clone());
    }

    pub fn script(&self, script: impl Fn(&Seen) -> Reply + Send + Sync + 'static) {
        *self.state.script.lock() = Arc::new(script);
    }

    /// Gives these replies in turn, and the last one from then on.
    pub fn say_in_turn(&self, replies: impl Into<Vec<Reply>>) {
        let replies = replies.into();
        let next = AtomicUsize::new(0);
        self.script(move |_| {
            replies[next.fetch_add(1, Ordering::Relaxed).min(replies.len() - 1)].clone()
        });
    }

    /// Scripts the routes that call no model: model lists, searches and token counts.
    pub fn listing(&self, script: impl Fn(&Seen) -> Reply + Send + Sync + 'static) {
        *self.state.listing.lock() = Arc::new(script);
    }

    /// Stops recording requests, so that a run of many does not fill memory.
    pub fn keep_no_requests(&self) {
        self.state.keeps_requests.store(false, Ordering::Relaxed);
    }

    /// This provider's entry under `providers` in ocx's config.
    pub fn config(&self) -> Value {
        match self.wire {
            Wire::Native => {
                json!({
                    "baseUrl": format!("{}/codex", self.url),
                    "apiBaseUrl": self.url,
                    "tokenUrl": format!("{}/token", self.url),
                })
            }
            wire => {
                json!({
                    "adapter": wire.adapter(),
                    "baseUrl": self.url,
                    "apiKey": KEY,
                    "models": [wire.model()],
                })
            }
        }
    }

    /// The model requests so far.
    pub fn seen(&self) -> Vec<Seen> {
        self.state.seen.lock().clone()
    }

    #[track_caller]
    pub fn last(&self) -> Seen {
        self.state
            .seen
            .lock()
            .last()
            .cloned()
            .expect("no request arrived")
    }

    /// Takes the refusals so far. A refusal that no test takes fails the test.
    pub fn refusals(&self) -> Vec<String> {
        std::mem::take(&mut self.state.refusals.lock())
    }

    pub fn refreshes(&self) -> usize {
        self.state.refresh_tokens.lock().len()
    }

    /// How many replies are still being sent.
    pub fn open(&self) -> usize {
        self.state.open.load(Ordering::Relaxed)
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.server.abort();
        assert!(
            std::thread::panicking() || self.state.refusals.lock().is_empty(),
            "the provider refused: {:?}",
            self.refusals()
        );
    }
}

/// Counts one reply as open until it is dropped.
struct OpenReply(Arc<ServerState>);

impl Drop for OpenReply {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, Ordering::Relaxed);
    }
}

impl ServerState {
    fn refresh(&self, seen: &Seen) -> Reply {
        let token = seen.body["refresh_token"].as_str().unwrap().to_owned();
        let mut used = self.refresh_tokens.lock();
        used.push(token.clone());
        if used.iter().filter(|earlier| **earlier == token).count() > 1 {
            return Reply::error(401, "refresh_token_reused");
        }
        let access = backend::jwt(
            token.trim_start_matches("refresh-").trim_end_matches('+'),
            7200 + used.len() as i64,
        );
        Reply::raw(
            200,
            json!({"access_token": access, "refresh_token": format!("{token}+")}).to_string(),
        )
        .after(100)
    }

    fn reply(&self, seen: &Seen) -> Reply {
        let path = seen.path.split('?').next().unwrap();
        let on_vertex = |maker: &str, method: &str| {
            path.contains(&format!("/publishers/{maker}/models/")) && path.ends_with(method)
        };
        let is_model_route = match self.wire {
            Wire::Anthropic if path.contains("/projects/") => {
                on_vertex("anthropic", ":streamRawPredict") && seen.body["model"].is_null()
            }
            Wire::Gemini if path.contains("/projects/") => {
                on_vertex("google", ":streamGenerateContent")
            }
            Wire::Chat => path == "/v1/chat/completions",
            Wire::Anthropic => {
                path.trim_start_matches("/anthropic") == "/v1/messages"
                    && seen.headers.contains_key("anthropic-version")
            }
            Wire::Gemini => {
                seen.path.starts_with("/v1beta/models/")
                    && seen.path.ends_with(":streamGenerateContent?alt=sse")
            }
            Wire::Responses => path.trim_start_matches("/openai") == "/v1/responses",
            Wire::Ollama => path == "/api/chat",
            Wire::Native => path == "/v1/responses" || path == "/codex/responses",
        };
        let is_side_route = self.wire == Wire::Native
            && ["/images/", "/alpha/", "/compact"]
                .iter()
                .any(|route| path.contains(route));
        match path {
            "/token" => return self.refresh(seen),
            _ if seen.headers.contains_key("upgrade") => return Reply::error(426, "HTTP only"),
            _ if path.ends_with("/models")
                || [
                    "/api/tags",
                    "/api/show",
                    "/props",
                    "/search",
                    "/user/balance",
                    "/v1/messages/count_tokens",
                ]
                .contains(&path) =>
            {
                return self.listing.lock().clone()(seen);
            }
            _ if !is_model_route && !is_side_route => return Reply::error(404, "no such route"),
            _ => {}
        }
        if self.keeps_requests.load(Ordering::Relaxed) {
            self.seen.lock().push(seen.clone());
        }
        let key_fits_route =
            self.wire != Wire::Native || seen.key().starts_with("sk-") == path.starts_with("/v1/");
        if seen.key().is_empty() && self.wire != Wire::Ollama
            || !key_fits_route
            || backend::has_expired(seen.key())
        {
            return Reply::raw(401, json!({"detail": "bad credential"}).to_string());
        }
        let check = || strict::check(self.wire, &seen.body).and_then(|()| strict::check_host(seen));
        if let Some(Err(cause)) = is_model_route.then(check) {
            self.refusals.lock().push(cause.clone());
            return Reply::error(400, &cause);
        }
        let script = self.script.lock().clone();
        script(seen)
    }
}

async fn answer(
    State(state): State<Arc<ServerState>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response<Body> {
    let body = if headers.contains_key("content-encoding") {
        zstd::decode_all(&body[..]).unwrap()
    } else {
        body.into()
    };
    let text = String::from_utf8(body).unwrap();
    let seen = Seen {
        wire: state.wire,
        path: uri.to_string(),
        headers,
        body: text.parse().unwrap_or_default(),
        text,
    };
    let reply = state.reply(&seen);
    state.open.fetch_add(1, Ordering::Relaxed);
    let open = OpenReply(state);
    if matches!(reply.fault, Fault::Mute) {
        std::future::pending::<()>().await;
    }
    if !reply.delay.is_zero() {
        tokio::time::sleep(reply.delay).await;
    }
    let head = reply.headers.iter().fold(
        Response::builder().status(reply.status.unwrap_or(200)),
        |head, (name, value)| head.header(name, value),
    );
    if let Some(body) = reply.body {
        return head.body(body.into()).unwrap();
    }
    let mut events = reply.events(&seen);
    if let Fault::Cut(count)
    | Fault::Reset(count)
    | Fault::Stall(count)
    | Fault::KeepAlive(count)
    | Fault::Error(count) = reply.fault
    {
        events.truncate(count);
    }
    if matches!(reply.fault, Fault::Endless) {
        events.clear();
    }
    let stream = async_fn_stream::fn_stream(async move |sender| {
        let _open = open;
        for (index, event) in events.into_iter().enumerate() {
            if matches!(reply.fault, Fault::Pause(count) if count == index) {
                tokio::time::sleep(std::time::Duration::from_secs(2)).await;
            }
            sender.emit(Ok(event)).await;
        }
        match reply.fault {
            Fault::Reset(_) => {
                tokio::task::yield_now().await;
                sender.emit(Err("reset")).await;
            }
            Fault::Stall(_) => std::future::pending().await,
            Fault::KeepAlive(_) => loop {
                sender
                    .emit(Ok(
                        ": waiting\n\nevent: ping\ndata: {\"type\":\"ping\"}\n\n".to_owned(),
                    ))
                    .await;
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            },
            Fault::Error(_) if seen.wire == Wire::Ollama => {
                sender
                    .emit(Ok("{\"error\":\"Overloaded\"}\n".to_owned()))
                    .await
            }
            Fault::Error(_) => {
                sender
                    .emit(Ok(format!(
                        "data: {}\n\n",
                        json!({
                            "type": "error",
                            "error": {"type": "overloaded_error", "message": "Overloaded"},
                        })
                    )))
                    .await
            }
            Fault::Endless => {
                for _ in 0..4096 {
                    sender.emit(Ok("data: ".repeat(16_384))).await;
                }
            }
            _ => {}
        }
    });
    head.header("content-type", "text/event-stream")
        .body(Body::from_stream(stream))
        .unwrap()
}
