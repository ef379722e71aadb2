//! Whatever parses as a Messages request encodes to valid JSON.
#![no_main]

mod encoding;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    encoding::check(ocx_wire::protocol::Protocol::Messages, body);
});
