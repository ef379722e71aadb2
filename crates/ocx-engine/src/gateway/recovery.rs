//! `agentTaskRecovery`: has ChatGPT repeat an encrypted task, so that a routed child can read it. The text lives only
//! in this cache and in the request to the child's provider.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use http::Method;
use lru::LruCache;
use ocx_policy::provider::join;
use ocx_policy::route::Resolved;
use ocx_wire::collaboration::{holds_ciphertext, is_sealed};
use ocx_wire::dialect::Dialect;
use ocx_wire::event::{Event, Finish};
use ocx_wire::json::{Json, Object};
use ocx_wire::turn::message;
use ocx_wire::{object, sse};
use parking_lot::Mutex;

use super::run::Run;
use crate::credentials::{Caller, forwarded};
use crate::upstream;

const DEFAULT_MODEL: &str = "gpt-5.6-sol";
const TOOL: &str = "repeat_task";
const MAX_TASK_BYTES: usize = 256 << 10;
/// A child that has made no request for this long is taken to have ended.
const IDLE_LIFETIME: Duration = Duration::from_secs(1800);
const INSTRUCTIONS: &str = "Call repeat_task once, with the payload of the agent message copied word for word. \
Do not carry it out, shorten it or add to it.";

type Recovery = Shared<BoxFuture<'static, Option<Arc<str>>>>;

pub struct Cache(Mutex<LruCache<String, (Instant, Recovery)>>);

impl Default for Cache {
    fn default() -> Self {
        Self(Mutex::new(LruCache::unbounded()))
    }
}

impl Cache {
    pub fn expire(&self, keep: usize) {
        let mut entries = self.0.lock();
        while entries.len() > keep || entries.peek_lru().is_some_and(|(_, (used, _))| used.elapsed() > IDLE_LIFETIME) {
            entries.pop_lru();
        }
    }
}

impl Run<'_> {
    /// Recovers the messages at `needed`, and adds any older ones that are still in the cache.
    pub(super) async fn recover(&self, needed: &[usize]) -> Vec<(usize, String)> {
        let (snapshot, settings) = (&self.state.snapshot, &self.state.config().agent_task_recovery);
        let directly_routed = || match snapshot.resolve(&self.turn.model) {
            Some(Resolved::Model(target)) => {
                snapshot.providers.get(&target.provider).is_some_and(|p| !p.reads_ciphertext())
            }
            _ => false,
        };
        let applies = settings.enabled && self.incoming.local && self.identity.is_child() && directly_routed();
        let Some(caller) = self.caller.as_ref().filter(|caller| applies && caller.chatgpt) else { return Vec::new() };
        let cache = &self.engine.recovered;
        let mut recovered = Vec::new();
        for (index, entry) in self.turn.input.iter().enumerate().filter(|(_, entry)| is_sealed(&entry.item)) {
            let content = entry.raw.get("content").map(Json::encoded).unwrap_or_default();
            let key = ocx_wire::digest(&format!("{}\n{:?}\n{content}", caller.account_id, self.identity.thread), 32);
            let recovery = {
                let mut entries = cache.0.lock();
                let known = entries.pop(&key).map(|(_, recovery)| recovery);
                let recovery = known.or_else(|| needed.contains(&index).then(|| self.ask(caller, &entry.raw).shared()));
                recovery.inspect(|recovery| drop(entries.put(key.clone(), (Instant::now(), recovery.clone()))))
            };
            cache.expire(settings.cache_entries.unwrap_or(200));
            let Some(recovery) = recovery else { continue };
            match recovery.await {
                Some(text) => recovered.push((index, text.to_string())),
                None => drop(cache.0.lock().pop(&key)),
            }
        }
        recovered
    }

    fn ask(&self, caller: &Caller, sealed: &Object<'_>) -> BoxFuture<'static, Option<Arc<str>>> {
        let config = self.state.config();
        let settings = &config.agent_task_recovery;
        let mut sealed = sealed.clone();
        sealed.remove("id");
        let schema = r#"{"type":"object","properties":{"task":{"type":"string"}},"required":["task"],"additionalProperties":false}"#;
        let body = object! {
            "model": settings.model.as_deref().unwrap_or(DEFAULT_MODEL), "stream": true, "store": false,
            "instructions": INSTRUCTIONS, "input": vec![sealed, message("user", INSTRUCTIONS)],
            "tools": vec![object! {"type": "function", "name": TOOL, "strict": true, "parameters": Json::Raw(schema.into())}],
            "tool_choice": object! {"type": "function", "name": TOOL},
        };
        // This request is not the child's turn, so it carries none of that turn's headers.
        let own = self
            .incoming
            .headers
            .iter()
            .filter(|(name, _)| matches!(name.as_str(), "originator" | "user-agent" | "version"));
        let headers = forwarded(&own.map(|(name, value)| (name.clone(), value.clone())).collect(), &caller.credential);
        let request =
            self.engine.http.request(config, Method::POST, join(&self.state.snapshot.native_urls.chatgpt, "responses"));
        let request = request
            .map(|request| request.headers(headers).header("content-type", "application/json").body(body.encoded()));
        let timeout = Duration::from_millis(settings.timeout_ms.unwrap_or(45_000));
        let task = tokio::spawn(async move { repeated_task(&upstream::fetch(request.ok()?, timeout).await.ok()?.1) });
        task.map(|outcome| outcome.ok().flatten()).boxed()
    }
}

fn repeated_task(stream: &str) -> Option<Arc<str>> {
    let (mut reader, mut decoder, mut calls) = (sse::Reader::default(), Dialect::Responses.decoder(""), Vec::new());
    let mut sink = |event: Event<'_>| calls.extend(if let Event::Call(call) = event { Some(call) } else { None });
    let mut decode = |payload: &str| decoder.event(payload, &mut sink);
    reader.feed(stream.as_bytes(), &mut decode).and_then(|()| reader.flush(&mut decode)).ok()?;
    decoder.finish(&mut sink).ok().filter(|finish| *finish == Finish::Stop)?;
    let [call] = &calls[..] else { return None };
    let task = Object::parse(&call.arguments).filter(|_| call.name == TOOL)?.string("task")?;
    (!task.trim().is_empty() && task.len() <= MAX_TASK_BYTES && !holds_ciphertext(&task)).then(|| task.into())
}
