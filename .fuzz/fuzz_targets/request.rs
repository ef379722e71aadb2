//! Whatever parses as a request encodes to valid JSON, for every dialect and for the relay.
#![no_main]

use ocx_wire::caps::{Caps, Options};
use ocx_wire::client::responses::parse;
use ocx_wire::dialect::Dialect;
use ocx_wire::json::Object;
use ocx_wire::relay::{Rules, rewrite};
use ocx_wire::{collaboration, identity::Identity};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let Ok(turn) = parse(body) else { return };
    let _ = (
        Identity::read(&turn, |_| None),
        collaboration::surface(&turn),
        collaboration::task_text(&turn),
    );
    let options = Options {
        effort: Some("high"),
        ..Options::new("m", "issuer", &Caps::PORTABLE)
    };
    let translated = [
        Dialect::Chat,
        Dialect::Anthropic,
        Dialect::Gemini,
        Dialect::Responses,
        Dialect::Ollama,
    ]
    .map(|dialect| dialect.encode(&turn, &options).body);
    let relayed = rewrite(
        &turn,
        &Rules {
            guidance: Some("g"),
            plaintext_messages: true,
            ..Rules::unchanged("m")
        },
    );
    for encoded in translated.into_iter().chain(relayed) {
        assert!(Object::parse(&encoded).is_some(), "{encoded}");
    }
});
