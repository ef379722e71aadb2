//! Tests of the built binary, against scripted providers and the real Codex.
#![allow(clippy::unwrap_used)]

mod journeys;
mod native_journeys;

use ocx_testkit::{Provider, Rig};

const OCX: &str = env!("CARGO_BIN_EXE_ocx");

fn rig(providers: &[(&str, &Provider)]) -> Rig {
    Rig::new(OCX, providers)
}

/// A provider's one model, as Codex names it.
fn slug(name: &str, provider: &Provider) -> String {
    format!("{name}/{}", provider.wire.model())
}
