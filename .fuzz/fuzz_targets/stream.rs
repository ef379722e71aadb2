//! Under each decoder, any bytes give valid events and one terminal event, however they are split.
#![no_main]

use ocx_wire::caps::{Caps, Options};
use ocx_wire::client::responses::parse;
use ocx_wire::dialect::Dialect;
use ocx_wire::json::Object;
use ocx_wire::reply::{Outlet, Reply, Shape, Translated};

const REQUEST: &[u8] = include_bytes!("../seeds/request/tools.json");

fn event_types(dialect: Dialect, stream: &[u8], chunk_size: usize) -> Vec<String> {
    let turn = parse(REQUEST).unwrap();
    let options = Options::new("m", "issuer", &Caps::PORTABLE);
    let tools = dialect.encode(&turn, &options).tools;
    let mut reply = Reply::new(Translated::new(dialect, &options, tools, Shape::Turn));
    let mut outlet = Outlet::new("m");
    let read = stream
        .chunks(chunk_size)
        .try_for_each(|chunk| reply.feed(chunk, &mut outlet));
    if let Err(failure) = read.and_then(|()| reply.end(&mut outlet)) {
        outlet.emitter.fail(&failure);
    }
    ocx_wire::sse::payloads(&outlet.emitter.take())
        .map(|payload| Object::parse(payload).unwrap().word("type").to_owned())
        .collect()
}

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    for dialect in [
        Dialect::Chat,
        Dialect::Anthropic,
        Dialect::Gemini,
        Dialect::Responses,
        Dialect::Ollama,
    ] {
        let types = event_types(dialect, stream, usize::MAX);
        let terminal = |kind: &String| {
            [
                "response.completed",
                "response.failed",
                "response.incomplete",
            ]
            .contains(&&**kind)
        };
        assert_eq!(types.iter().position(terminal), Some(types.len() - 1));
        assert_eq!(types, event_types(dialect, stream, 3));
    }
});
