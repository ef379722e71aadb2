//! What release 0.1.0 wrote and replied. The files in `fixtures/format-1` came from that build;
//! `ROOT` is its folder.

use std::path::Path;

use ocx_testkit::client::Ask;
use ocx_testkit::{Provider, Reply, Rig, Wire, assert_has, each};
use serde_json::{Value, json};

use crate::world::rig;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/fixtures/format-1")
            .join(name),
    )
    .unwrap()
}

fn json_fixture(name: &str) -> Value {
    serde_json::from_slice(&fixture(name)).unwrap()
}

fn place(rig: &Rig, name: &str, target: &str) {
    let root = rig
        .path("work")
        .parent()
        .unwrap()
        .to_str()
        .unwrap()
        .replace('\\', "/");
    rig.write(
        target,
        &String::from_utf8(fixture(name))
            .unwrap()
            .replace("ROOT", &root),
    );
}

/// The released config, with each provider at a server of this test's.
fn upgraded() -> (Rig, [Provider; 4]) {
    let mut rig = rig(&[]);
    rig.set_env("THE_KEY", "sk-from-the-shell");
    place(&rig, "config.json", "ocx/config.json");
    let providers = [Wire::Chat, Wire::Anthropic, Wire::Gemini, Wire::Responses].map(|wire| {
        let provider = Provider::saying(wire, Reply::text("ok"));
        let name = format!("{wire:?}").to_lowercase();
        rig.configure(json!({"port": rig.port, "providers": {name: {"baseUrl": provider.url}}}));
        provider
    });
    (rig, providers)
}

/// A reply may have gained fields, and must have lost or changed none.
#[track_caller]
fn assert_keeps(now: &Value, released: &Value, path: &str) {
    match released {
        Value::Object(fields) => {
            for (key, value) in fields {
                let kept = now
                    .get(key)
                    .unwrap_or_else(|| panic!("{path}/{key} is gone"));
                assert_keeps(kept, value, &format!("{path}/{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(each(now).len(), items.len(), "{path}");
            for (index, item) in items.iter().enumerate() {
                assert_keeps(&now[index], item, &format!("{path}/{index}"));
            }
        }
        _ if path.ends_with("MtimeMs") || path.ends_with("restingSeconds") => {}
        _ => assert_eq!(now, released, "{path}"),
    }
}

#[test]
fn the_config_and_the_ledger_give_the_same_replies_and_take_new_records() {
    let (rig, _providers) = upgraded();
    rig.write("ocx/ledger/ledger.sqlite", "");
    std::fs::write(
        rig.path("ocx/ledger/ledger.sqlite"),
        fixture("ledger.sqlite"),
    )
    .unwrap();
    for (command, released) in json_fixture("replies.json").as_object().unwrap() {
        assert_keeps(
            &rig.ocx(&format!("{command} --json")).json(),
            released,
            command,
        );
    }
    let proxy = rig.serve();
    proxy.ask(&Ask::new("chat/deepseek-flash")).text();
    assert_eq!(proxy.last_request()["id"], 8);
    assert_eq!(proxy.get("/api/agents/moved")["steps"], json!([]));
    proxy.call(
        "POST",
        "/api/agents/moved/say",
        json!({"text": "KEPT-NOTE"}),
    );
    assert_eq!(
        proxy.get("/api/agents/moved")["notes"][0]["text"],
        "KEPT-NOTE"
    );
    assert_eq!(
        proxy.get("/api/agents")["sessions"][0]["root"]["children"][0]["threadId"],
        "moved"
    );
}

#[cfg(unix)]
#[test]
fn the_ledger_moves_into_postgres_once_and_gives_the_same_replies() {
    let database = ocx_testkit::postgres::Postgres::start();
    let (mut rig, _providers) = upgraded();
    rig.write("ocx/ledger/ledger.sqlite", "");
    for copy in ["ocx/ledger/ledger.sqlite", "work/copy.sqlite"] {
        std::fs::write(rig.path(copy), fixture("ledger.sqlite")).unwrap();
    }
    assert_has(rig.ocx("ledger move"), "OCX_DATABASE_URL");
    let token = crate::members::add(&rig, "ada");
    rig.set_env("OCX_DATABASE_URL", &database.url());
    rig.write("work/notes.txt", "no ledger");
    assert_has(
        rig.ocx("ledger move notes.txt"),
        "cannot be read as a ledger",
    );
    assert_has(rig.ocx("ledger move").ok(), "7 requests");
    assert_has(rig.ocx("ledger move copy.sqlite"), "already");

    for (command, released) in json_fixture("replies.json").as_object().unwrap() {
        assert_keeps(
            &rig.ocx(&format!("{command} --json")).json(),
            released,
            command,
        );
    }
    let proxy = rig.serve();
    proxy
        .ask(&crate::members::with_token(
            Ask::new("chat/deepseek-flash"),
            &token,
        ))
        .text();
    assert_eq!(proxy.last_request()["id"], 8);
}

#[test]
fn the_journal_restores_codexs_config() {
    let rig = rig(&[]);
    place(&rig, "journal.json", "ocx/attach/journal.json");
    place(&rig, "attached.toml", "codex/config.toml");
    rig.ocx("stop").ok();
    assert_eq!(
        rig.read("codex/config.toml"),
        "# Mine\nmodel = \"gpt-5.5\"\n"
    );
}

#[cfg(unix)]
#[test]
fn the_service_runs_under_its_saved_variables() {
    let (rig, [chat, _others @ ..]) = upgraded();
    place(&rig, "service-env.json", "ocx/service-env.json");
    let proxy = rig.launch(rig.ocx_command(&["service", "run"]), rig.port);
    proxy.ask(&Ask::new("chat/deepseek-flash")).text();
    assert_eq!(chat.last().key(), "sk-from-the-service");
}

#[test]
fn state_and_summaries_in_a_thread_reach_their_providers() {
    let (rig, providers) = upgraded();
    let proxy = rig.serve();
    let history = json_fixture("history.json");
    let kept = [
        "Kept reasoning.",
        "claude-signature",
        ocx_testkit::strict::GEMINI_SIGNATURE,
        "opaque-of",
    ];
    for (provider, kept) in providers.iter().zip(kept) {
        let model = format!("{:?}/{}", provider.wire, provider.wire.model()).to_lowercase();
        proxy
            .ask(&Ask::new(&model).set("input", history[&model].clone()))
            .text();
        assert_has(provider.last().text, kept);
    }
    proxy
        .ask(&Ask::new("chat/deepseek-flash").item(history["summary"].clone()))
        .text();
    assert_has(providers[0].last().text, "Kept summary.");
}
