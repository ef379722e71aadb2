//! Translation, without any I/O.
#![allow(clippy::unwrap_used)]

mod errors;
mod recordings;
mod requests;
mod scanning;
mod streams;

use ocx_testkit::client::Answer;
use ocx_testkit::{Wire, strict};
use ocx_wire::caps::{Caps, Options};
use ocx_wire::dialect::Dialect;
use ocx_wire::emitter::Header;
use ocx_wire::reply::{Reply, Shape, Translated};
use ocx_wire::turn::Turn;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

const DIALECTS: [(Dialect, Wire); 4] = [
    (Dialect::Chat, Wire::Chat),
    (Dialect::Anthropic, Wire::Anthropic),
    (Dialect::Gemini, Wire::Gemini),
    (Dialect::Responses, Wire::Responses),
];

fn seeded() -> Config {
    Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn options() -> Options<'static> {
    Options::new("m", "issuer", &Caps::PORTABLE)
}

fn encode_with(dialect: Dialect, request: &Value, options: &Options<'_>) -> Value {
    let body = request.to_string();
    serde_json::from_str(&dialect.encode(&Turn::parse(body.as_bytes()).unwrap(), options).body).unwrap()
}

/// The provider's request, once a strict provider has accepted it.
#[track_caller]
fn encode(dialect: Dialect, request: &Value) -> Value {
    let (encoded, (_, wire)) = (encode_with(dialect, request, &options()), DIALECTS[dialect as usize]);
    assert_eq!(strict::check(wire, &encoded), Ok(()), "{dialect:?}: {encoded}");
    encoded
}

/// What Codex receives when the provider's stream arrives in these chunks.
fn translate<'c>(dialect: Dialect, request: &Value, chunks: impl IntoIterator<Item = &'c [u8]>) -> Answer {
    let body = request.to_string();
    let turn = Turn::parse(body.as_bytes()).unwrap();
    let tools = dialect.encode(&turn, &options()).tools;
    let shape = if turn.asks_for_compaction() { Shape::Summary } else { Shape::Turn };
    let mut reply = Reply::new(Translated::new(&turn, Header::new("m"), dialect.decoder("m"), tools, "issuer", shape));
    if let Err(failure) = chunks.into_iter().try_for_each(|chunk| reply.feed(chunk)).and_then(|()| reply.end()) {
        reply.fail(failure);
    }
    Answer::read(200, Default::default(), reply.take())
}
