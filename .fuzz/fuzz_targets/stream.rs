//! Under each of the four decoders, any bytes give valid events and one terminal event, however they are split.
#![no_main]

use ocx_wire::caps::{Caps, Options};
use ocx_wire::dialect::Dialect;
use ocx_wire::emitter::Header;
use ocx_wire::json::Object;
use ocx_wire::reply::{Reply, Shape, Translated};
use ocx_wire::turn::Turn;

const REQUEST: &[u8] = include_bytes!("../seeds/request/tools.json");

fn event_types(dialect: Dialect, stream: &[u8], chunk_size: usize) -> Vec<String> {
    let turn = Turn::parse(REQUEST).unwrap();
    let tools = dialect.encode(&turn, &Options::new("m", "issuer", &Caps::PORTABLE)).tools;
    let mut reply =
        Reply::new(Translated::new(&turn, Header::new("m"), dialect.decoder("m"), tools, "issuer", Shape::Turn));
    let read = stream.chunks(chunk_size).try_for_each(|chunk| reply.feed(chunk)).and_then(|()| reply.end());
    if let Some(failure) = read.err().filter(|_| reply.progress.ending.is_none()) {
        reply.fail(failure);
    }
    ocx_wire::sse::payloads(&reply.take())
        .map(|payload| Object::parse(payload).unwrap().word("type").to_owned())
        .collect()
}

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    for dialect in [Dialect::Chat, Dialect::Anthropic, Dialect::Gemini, Dialect::Responses] {
        let types = event_types(dialect, stream, usize::MAX);
        let terminal =
            |kind: &String| ["response.completed", "response.failed", "response.incomplete"].contains(&&**kind);
        assert_eq!(types.iter().position(terminal), Some(types.len() - 1));
        assert_eq!(types, event_types(dialect, stream, 3));
    }
});
