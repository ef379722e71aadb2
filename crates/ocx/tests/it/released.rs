//! What release 0.1.0 wrote and replied. The files in `fixtures/format-1` came from that build;
//! `ROOT` is its folder.

use std::path::Path;

use ocx_testkit::client::Ask;
use ocx_testkit::conversation::{Conversation, Protocol};
use ocx_testkit::{Provider, Reply, Rig, Wire, assert_has, assert_lacks, each};
use serde_json::{Value, json};

use crate::diagnosis::{replay, rounds};
use crate::members::{call, for_a_dollar, gateway_rig, get};
use crate::world::{CLAUDE, DEEPSEEK, column, rig};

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
#[ignore = "needs PostgreSQL"]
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

/// A gateway for the ledgers in `sqlite-6` and `postgres-1`. In each, the member `ada` has a main
/// agent that was given guidance. Its child, a `worker`, fell back from Claude to DeepSeek, spent
/// two dollars in two requests, was sent a note, and was stopped.
fn team_gateway() -> (Rig, Provider, Provider) {
    let working = for_a_dollar(Reply::call("shell", json!({"cmd": "ls"})));
    let claude = Provider::saying(Wire::Anthropic, Reply::text("claude"));
    let deepseek = Provider::saying(Wire::Chat, working);
    let rig = gateway_rig(&deepseek).with(json!({
        "providers": {"a": claude.config()},
        "injectionModel": DEEPSEEK,
        "injectionPrompt": "NEW-GUIDANCE",
        "ledgerRetentionDays": 3650,
        "subagentBudgetByRole": {"worker": {"usd": 3}},
        "subagentModelFallback": [DEEPSEEK],
        "subagentToolsByRole": {"worker": {"deny": ["erase"]}},
    }));
    (rig, claude, deepseek)
}

/// One of `ada`'s agents, with no history.
fn team_agent(token: &str, thread: &str) -> Conversation {
    let mut agent = Conversation::new(Protocol::Responses, CLAUDE);
    agent.identify("root", thread, (thread != "root").then_some("root"));
    agent.set_header("authorization", &format!("Bearer {token}"));
    for tool in ["shell", "erase", "spawn_agent", "followup_task"] {
        agent.add_function(tool);
    }
    agent
}

/// `client` has the member's token and each agent's history, from which the note was taken out.
fn assert_the_team_goes_on(rig: &Rig, claude: &Provider, deepseek: &Provider, client: &Value) {
    // The upgrade step for a member who has a limit in dollars.
    rig.ocx(&format!("models set-price {CLAUDE} --input 0 --output 0"))
        .ok();
    let proxy = rig.serve();
    let token = client["token"].as_str().unwrap();
    let [mut main, mut child] = ["root", "kid"].map(|thread| {
        let mut agent = team_agent(token, thread);
        agent.history = each(&client[thread]).to_vec();
        agent
    });
    let shown = get(&proxy, token, "/api/agents/kid");
    let stored = json!({
        "member": "ada",
        "role": "worker",
        "task": "Count the files.",
        "halted": true,
        "requestedModel": CLAUDE,
        "servedModel": DEEPSEEK,
        "requests": 2,
        "costUsd": 2.0,
        "steps": [{"tool": "shell"}, {"tool": "shell"}],
        "notes": [{"text": "KEPT-NOTE"}],
    });
    assert_keeps(&shown, &stored, "kid");
    assert!(shown["notes"][0]["deliveredMs"].is_number());

    assert_eq!(main.send(&proxy.url).text, "claude");
    assert_has(claude.last().text, "KEPT-GUIDANCE");
    assert_lacks(claude.last().text, "NEW-GUIDANCE");
    main.request.body["model"] = "a/another".into();
    main.add_user_message("Go on.");
    assert_has(main.send(&proxy.url).raw, "model_not_allowed");

    assert_has(child.send(&proxy.url).text, "Stopped by the user");
    let resumed = call(&proxy, token, "POST /api/agents/kid/resume", json!({}));
    assert_eq!(resumed.status, 200, "{}", resumed.raw);
    child.add_user_message("Go on.");
    let response = child.send(&proxy.url);
    let sent = deepseek.last();
    assert_lacks(&sent.body["tools"], "erase");
    // The notice of the stop quotes the note.
    assert_eq!(sent.text.matches("KEPT-NOTE").count(), 2);
    assert!(sent.text.find("KEPT-NOTE") < sent.text.find("SECOND-RESULT"));

    child.add_result(&response.calls[0], "THIRD-RESULT");
    assert_has(child.send(&proxy.url).text, "Stopped by the budget");
    assert_eq!((claude.seen().len(), deepseek.seen().len()), (1, 1));
}

fn place_sqlite_6(rig: &Rig) {
    let target = "ocx/ledger/ledger.sqlite";
    rig.write(target, "");
    std::fs::write(rig.path(target), fixture("sqlite-6/ledger.sqlite")).unwrap();
}

#[test]
fn all_that_an_sqlite_ledger_holds_of_a_child_binds_its_next_request() {
    let (rig, claude, deepseek) = team_gateway();
    place_sqlite_6(&rig);
    let client = json_fixture("sqlite-6/client.json");
    assert_the_team_goes_on(&rig, &claude, &deepseek, &client);
}

#[cfg(unix)]
#[test]
#[ignore = "needs PostgreSQL"]
fn all_that_a_postgres_dump_holds_of_a_child_binds_its_next_request() {
    let database = ocx_testkit::postgres::Postgres::start();
    database.restore(&fixture("postgres-1/dump.sql"));
    let (mut rig, claude, deepseek) = team_gateway();
    rig.set_env("OCX_DATABASE_URL", &database.url());
    let client = json_fixture("postgres-1/client.json");
    assert_the_team_goes_on(&rig, &claude, &deepseek, &client);
}

#[test]
fn a_saved_connection_reaches_its_gateway_as_the_member() {
    let (gateway, ..) = team_gateway();
    place_sqlite_6(&gateway);
    let proxy = gateway.serve();
    let laptop = rig(&[]);
    let saved = String::from_utf8(fixture("gateway.json")).unwrap();
    laptop.write("ocx/gateway.json", &saved.replace("GATEWAY", &proxy.url));
    let shown = laptop.ocx("agent show kid --json").json();
    assert_eq!([&shown["member"], &shown["role"]], ["ada", "worker"]);
    laptop.ocx("disconnect").ok();
    assert!(!laptop.path("ocx/gateway.json").exists());
}

#[test]
fn a_capture_replays() {
    let file = String::from_utf8(fixture("capture.jsonl")).unwrap();
    let [served, refused] = &rounds(&file)[..] else {
        panic!("{file}")
    };
    let answer = replay(served);
    assert_eq!(answer.text(), "Captured.");
    assert_eq!(
        column(&answer.items().into(), "type"),
        json!(["reasoning", "message", "function_call"])
    );
    assert_has(replay(refused).error().1, "Bad key [redacted]");
}
