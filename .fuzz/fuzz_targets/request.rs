//! Whatever parses as a Responses request encodes to valid JSON.
#![no_main]

mod encoding;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    encoding::check(ocx_wire::protocol::Protocol::Responses, body);
});
