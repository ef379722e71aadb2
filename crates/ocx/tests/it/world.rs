//! The providers and the proxy that most tests start from.

use ocx_testkit::client::Ask;
use ocx_testkit::{Provider, Proxy, Reply, Rig, Wire};

pub const OCX: &str = env!("CARGO_BIN_EXE_ocx");
pub const CLAUDE: &str = "a/claude-sonnet-5";
pub const DEEPSEEK: &str = "d/deepseek-flash";

pub fn rig(providers: &[(&str, &Provider)]) -> Rig {
    Rig::new(OCX, providers)
}

/// Runs a statement on the ledger of the latest rig, wherever that is.
pub fn run_sql(rig: &Rig, statement: &str) {
    #[cfg(unix)]
    if ocx_testkit::postgres::with_server(|server| server.query(statement)).is_some() {
        return;
    }
    let database = rusqlite::Connection::open(rig.path("ocx/ledger/ledger.sqlite")).unwrap();
    database.execute_batch(statement).unwrap();
}

/// All that the ledger of the latest rig holds.
pub fn stored_text(rig: &Rig) -> String {
    #[cfg(unix)]
    if let Some(dump) = ocx_testkit::postgres::with_server(|server| server.dump()) {
        return dump;
    }
    let file = std::fs::read(rig.path("ocx/ledger/ledger.sqlite")).unwrap();
    String::from_utf8_lossy(&file).into_owned()
}

/// A provider's one model, as Codex names it.
pub fn slug(name: &str, provider: &Provider) -> String {
    format!("{name}/{}", provider.wire.model())
}

/// A running proxy with [`CLAUDE`], [`DEEPSEEK`] and a ChatGPT login. Each provider answers with
/// its own name.
pub struct World {
    pub proxy: Proxy,
    pub rig: Rig,
    pub claude: Provider,
    pub deepseek: Provider,
    pub openai: Provider,
}

impl World {
    pub fn new(settings: serde_json::Value) -> Self {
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
    pub fn who(&self, ask: Ask) -> String {
        self.proxy.ask(&ask.chatgpt("own")).text()
    }
}

pub fn child(model: &str, thread: &str) -> Ask {
    Ask::new(model).child(thread, "root")
}

/// A running proxy with one provider, `p`, that has these settings.
pub fn alone(provider: &Provider, settings: serde_json::Value) -> (Proxy, Rig) {
    let rig = rig(&[("p", provider)]).with(serde_json::json!({"providers": {"p": settings}}));
    let proxy = rig.serve();
    proxy.get("/v1/models");
    (proxy, rig)
}

#[track_caller]
pub fn assert_costs(record: &serde_json::Value, usd: f64) {
    let cost = record["costUsd"].as_f64().unwrap_or(f64::NAN);
    assert!((cost - usd).abs() < 1e-9, "not ${usd}: {record}");
}

#[track_caller]
pub fn assert_each_extends_the_last(seen: &[ocx_testkit::Seen]) {
    for pair in seen.windows(2) {
        assert!(
            pair[1].extends(&pair[0]),
            "{:#?}\ndoes not extend\n{:#?}",
            pair[1].history(),
            pair[0].history()
        );
    }
}

pub fn show(rig: &Rig, agent: &str) -> serde_json::Value {
    rig.ocx(&format!("agent show {agent} --json")).json()
}

/// One field of each element of a list.
pub fn column(list: &serde_json::Value, key: &str) -> serde_json::Value {
    ocx_testkit::each(list)
        .iter()
        .map(|item| item[key].clone())
        .collect()
}
