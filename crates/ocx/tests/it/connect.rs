//! A machine that is connected to a team's gateway, with the real Codex and Claude Code.
#![cfg(unix)]

use ocx_testkit::{Provider, Reply, Rig, Wire, assert_has, assert_lacks, closed_url};
use serde_json::json;

use crate::members::{ADMIN, SHARED, add, for_a_dollar, gateway_rig, get};
use crate::world::{DEEPSEEK, column, rig};

fn connect(laptop: &Rig, url: &str, token: &str) -> ocx_testkit::CommandOutput {
    laptop.ocx_with_input(&format!("connect {url}"), &format!("{token}\r\n"))
}

#[test]
fn connect_checks_the_token_and_disconnect_leaves_nothing() {
    let provider = Provider::saying(Wire::Chat, Reply::text("ok"));
    let gateway = gateway_rig(&provider);
    let token = add(&gateway, "ada");
    let proxy = gateway.serve();
    let laptop = rig(&[]);
    std::fs::remove_dir_all(laptop.path("ocx")).unwrap();

    for (url, token, cause) in [
        (&proxy.url, "ocxm_wrong", "no member's"),
        (&proxy.url, SHARED, "`ocx member add`"),
        (&proxy.url, "", "give the token"),
        (&closed_url(), &token, "does not answer"),
        (&provider.url, &token, "ocx gateway"),
    ] {
        let refused = connect(&laptop, url, token);
        assert_ne!(refused.code, 0);
        assert_has(refused, cause);
        assert!(!laptop.path("ocx").exists());
    }
    for _ in 0..2 {
        assert_has(
            connect(&laptop, &format!("{}/v1/", proxy.url), &token).ok(),
            "as ada",
        );
    }
    for line in ["status", "doctor", "gui --no-open"] {
        let shown = laptop.ocx(line).ok();
        assert_has(&shown, &proxy.url);
        assert_lacks(shown, &token);
    }
    assert_has(laptop.ocx("agent budget set --usd 1"), "admin sets this");
    assert_has(laptop.ocx("member add bob"), "not for members");
    laptop.ocx("disconnect").ok();
    assert!(!laptop.path("ocx/gateway.json").exists());

    connect(&laptop, &proxy.url, ADMIN).ok();
    laptop.ocx("member set ada --usd-per-day 3").ok();
    assert_eq!(
        get(&proxy, ADMIN, "/api/members")["members"][0]["usdPerDay"],
        3.0
    );
}

#[test]
#[ignore = "needs Codex and Claude Code"]
fn codex_and_claude_code_run_through_the_gateway_as_the_member() {
    let provider = Provider::new(Wire::Chat, |seen| {
        for_a_dollar(match seen.results().len() {
            0 if seen.has("exec_command") => {
                Reply::call("exec_command", json!({"cmd": "echo ON-THE-LAPTOP"}))
            }
            _ => Reply::text("ALL-DONE"),
        })
    });
    let gateway = gateway_rig(&provider);
    let token = add(&gateway, "ada");
    let proxy = gateway.serve();
    let laptop = rig(&[]).with_codex("codex").with_chatgpt_login();
    let config = laptop.read("codex/config.toml");
    connect(&laptop, &proxy.url, &token).ok();

    assert_has(laptop.ocx("codex exec go").ok(), "ALL-DONE");
    assert_has(laptop.ocx("codex exec -m d/deepseek-flush go"), DEEPSEEK);
    assert_has(laptop.ocx("agent tree").ok(), "member: ada");
    assert_has(laptop.ocx("agent show main").ok(), "echo ON-THE-LAPTOP");
    assert_has(laptop.ocx("agent say main hello").ok(), "Waiting");
    assert_has(laptop.ocx("logs explain 1").ok(), DEEPSEEK);
    assert_eq!(laptop.ocx("usage --json").json()["totals"]["costUsd"], 2.0);
    let bounded = laptop.ocx("codex --budget-usd 0.5 exec go");
    assert_eq!(bounded.code, 10);
    assert_has(bounded, "this run reached its limit");
    assert_eq!(laptop.read("codex/config.toml"), config);
    assert!(!laptop.path("ocx/ledger").exists());

    let laptop = rig(&[]).with_claude();
    connect(&laptop, &proxy.url, &token).ok();
    assert_has(laptop.ocx("claude -p go").ok(), "ALL-DONE");
    assert_has(laptop.ocx("agent tree").ok(), "claude-code");
    assert_eq!(
        column(&get(&proxy, ADMIN, "/api/usage?by=member")["rows"], "key"),
        json!(["ada"])
    );
}
