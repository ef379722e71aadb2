//! Tests of the built binary, against scripted providers and the real Codex.
#![allow(clippy::unwrap_used)]

mod accounts;
mod attachment;
mod catalog;
mod combos;
mod config;
mod control;
mod dashboard;
mod deployment;
mod fallback;
mod faults;
mod guards;
mod guidance;
mod journeys;
mod launcher;
mod ledger;
mod limits;
mod native;
mod native_journeys;
mod roles;
mod setup;
mod soak;

use ocx_testkit::client::Ask;
use ocx_testkit::{Provider, Proxy, Reply, Rig, Wire};

const OCX: &str = env!("CARGO_BIN_EXE_ocx");
const CLAUDE: &str = "a/claude-sonnet-5";
const DEEPSEEK: &str = "d/deepseek-flash";

fn rig(providers: &[(&str, &Provider)]) -> Rig {
    Rig::new(OCX, providers)
}

/// A provider's one model, as Codex names it.
fn slug(name: &str, provider: &Provider) -> String {
    format!("{name}/{}", provider.wire.model())
}

/// A running proxy with [`CLAUDE`], [`DEEPSEEK`] and a ChatGPT login. Each provider answers with its own name.
struct World {
    proxy: Proxy,
    rig: Rig,
    claude: Provider,
    deepseek: Provider,
    openai: Provider,
}

impl World {
    fn new(settings: serde_json::Value) -> Self {
        let [claude, deepseek, openai] = [
            (Wire::Anthropic, "claude"),
            (Wire::Chat, "deepseek"),
            (Wire::Native, "openai"),
        ]
        .map(|(wire, name)| Provider::saying(wire, Reply::text(name)));
        let rig = rig(&[("a", &claude), ("d", &deepseek), ("openai", &openai)])
            .with_chatgpt_login()
            .with(settings);
        let proxy = rig.serve();
        let login = Ask::new("").chatgpt("own").headers;
        let listing = proxy.request("GET", "/v1/models?client_version=0.177.3");
        assert_eq!(
            proxy
                .send(login.iter().fold(listing, |request, (name, value)| {
                    request.header(*name, value)
                }))
                .status,
            200
        );
        Self {
            proxy,
            rig,
            claude,
            deepseek,
            openai,
        }
    }

    /// Who answers a request that carries the login.
    #[track_caller]
    fn who(&self, ask: Ask) -> String {
        self.proxy.ask(&ask.chatgpt("own")).text()
    }
}

fn child(model: &str, thread: &str) -> Ask {
    Ask::new(model).child(thread, "root")
}
