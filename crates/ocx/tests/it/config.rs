//! `config.json`, and the commands that edit it.

use ocx_testkit::client::Ask;
use ocx_testkit::{KEY, Provider, Reply, Wire, assert_has, assert_lacks, each, eventually};
use serde_json::json;

use crate::world::{CLAUDE, World, rig, slug};

#[test]
fn a_bad_config_names_file_key_and_cause_and_is_never_replaced() {
    let rig = rig(&[]);
    for (text, cause) in [
        (
            r#"{"port": "sk-secret"}"#,
            "port: found a string, expected a whole number",
        ),
        (
            r#"{"providers": {"x": {"adapter": "claude", "baseUrl": "http://h"}}}"#,
            "providers.x.adapter: `claude` is not one of",
        ),
        (
            r#"{"providers": {"x": {"adapter": "google", "baseUrl": "h:80"}}}"#,
            "providers.x.baseUrl: this must be a URL",
        ),
        ("{\n// mine\n}", "line 2 column 1 (JSON allows no comments)"),
        (r#"{"configVersion": 99}"#, "newer ocx"),
        ("", "the file is empty"),
    ] {
        rig.write("ocx/config.json", text);
        for line in ["serve", "v2 mode v2", "provider add deepseek"] {
            let run = rig.ocx(line);
            ["config.json", cause]
                .iter()
                .for_each(|part| assert_has(&run.stderr, part));
            assert_lacks(&run, "sk-secret");
            assert_eq!((run.code, rig.read("ocx/config.json").as_str()), (1, text));
        }
    }
}

#[test]
fn unknown_keys_are_kept_with_a_suggestion() {
    let rig = rig(&[]).with(json!({"multi_agent_mode": "v2", "mine": [1]}));
    assert_has(
        rig.ocx("agent effort set --main high").ok().stderr,
        "did you mean `multiAgentMode`?",
    );
    assert_eq!(
        json!([
            rig.config()["mine"],
            rig.config()["effortCap"],
            rig.config()["configVersion"]
        ]),
        json!([[1], "high", 1])
    );
}

#[test]
fn a_new_warning_is_given_once_by_the_command_and_once_in_the_log() {
    let World { proxy, rig, .. } = &World::new(json!({}));
    let mentions = |text: &str| text.matches("unknown key `mine`").count();
    assert_eq!(mentions(&rig.ocx("config set mine 1").ok().stderr), 1);
    eventually("the proxy logs it", || mentions(&proxy.log()) > 0);
    rig.ocx("config set yours 1").ok();
    eventually("the proxy logs the next", || {
        proxy.log().contains("`yours`")
    });
    assert_eq!(mentions(&proxy.log()), 1);
}

#[test]
fn a_running_proxy_follows_edits_and_keeps_the_last_good_config() {
    let World {
        proxy, rig, claude, ..
    } = &World::new(json!({}));
    rig.configure(json!({"providers": {"a": {"apiKey": "sk-the-new-key"}}}));
    proxy.ask(&Ask::new(CLAUDE)).text();
    assert_eq!(claude.last().key(), "sk-the-new-key");
    rig.write("ocx/config.json", "{ broken");
    assert_eq!(proxy.ask(&Ask::new(CLAUDE)).text(), "claude");
    assert_has(&proxy.get("/api/status")["configError"], "not valid JSON");
}

#[test]
fn writes_from_many_processes_all_land() {
    let rig = rig(&[]);
    let roles: Vec<_> = (0..8).map(|index| format!("role{index}")).collect();
    let runs: Vec<_> = roles
        .iter()
        .map(|role| {
            rig.ocx_command(&["agent", "budget", "set", "--tokens", "5", "--role", role])
                .spawn()
                .unwrap()
        })
        .collect();
    runs.into_iter()
        .for_each(|run| drop(ocx_testkit::Rig::finish(run).ok()));
    assert_eq!(
        rig.config()["subagentBudgetByRole"]
            .as_object()
            .unwrap()
            .len(),
        8
    );
}

#[test]
fn urls_and_keys_work_as_people_paste_them() {
    let endpoints = [
        "/v1/chat/completions",
        "/v1/messages",
        "/v1beta/models/gemini-3.5-flash:streamGenerateContent?alt=sse",
        "/v1/responses",
        "/api/chat",
    ];
    for (wire, endpoint) in Wire::ROUTED.into_iter().zip(endpoints) {
        let provider = Provider::saying(wire, Reply::text("ok"));
        let mut rig = rig(&[("p", &provider)]);
        rig.set_env("THE_KEY", &format!(" {KEY}\r\n"));
        let proxy = rig.serve();
        let version = &endpoint[..endpoint[1..].find('/').unwrap() + 2];
        for (path, key) in [
            ("/", "$THE_KEY"),
            (version, "${THE_KEY}"),
            (endpoint, &format!("\t{KEY} \n")),
        ] {
            let adapter = format!(" {} ", wire.adapter().to_uppercase());
            rig.configure(json!({
                "providers": {
                    "p": {
                        "baseUrl": format!(" {}{path} ", provider.url),
                        "apiKey": key,
                        "adapter": adapter,
                    },
                },
            }));
            assert_eq!(
                proxy.ask(&Ask::new(&slug("p", &provider))).text(),
                "ok",
                "{path}"
            );
            assert_eq!(provider.last().key(), KEY);
        }
    }
}

#[test]
fn azure_takes_its_key_in_its_own_header() {
    let provider = Provider::saying(Wire::Responses, Reply::text("ok"));
    let own = json!({
        "adapter": "azure-openai",
        "baseUrl": format!("{}/v1", provider.url),
        "headers": {"Authorization": "Bearer gateway"},
    });
    rig(&[("p", &provider)])
        .with(json!({"providers": {"p": own}}))
        .serve()
        .ask(&Ask::new("p/deployment"))
        .text();
    assert_eq!(
        (provider.last().header("api-key"), provider.last().key()),
        (KEY, "gateway")
    );
}

#[test]
fn providers_and_models_are_managed_with_or_without_a_proxy() {
    for running in [false, true] {
        let provider = Provider::new(Wire::Chat, |seen| {
            if seen.results().is_empty() {
                Reply::call("ping", json!({}))
            } else {
                Reply::text("pong")
            }
        });
        let rig = rig(&[]);
        let _proxy = running.then(|| rig.serve());
        assert_has(
            rig.ocx_with_input(
                &format!("provider add lab --base-url {} --api-key -", provider.url),
                KEY,
            )
            .ok(),
            "ocx codex -m lab/deepseek-flash",
        );
        assert_eq!(
            rig.ocx(&format!("provider add lab --base-url {}", provider.url))
                .code,
            5
        );
        assert_has(rig.ocx("provider test lab").ok(), "called a tool");
        provider.say(Reply::text("I cannot."));
        assert_eq!(
            rig.ocx("provider test lab --json").json()["failedStep"],
            "tool call"
        );
        rig.ocx("models add lab extra --context-window 4096").ok();
        rig.ocx("models disable lab/deepseek-flash").ok();
        let models = rig.ocx("models list --json").json();
        let rows: Vec<_> = each(&models["models"])
            .iter()
            .map(|model| json!([model["id"], model["visibility"], model["contextWindow"]]))
            .collect();
        assert_eq!(
            rows,
            [
                json!(["lab/extra", "listed", 4096]),
                json!(["lab/deepseek-flash", "disabled", 1_048_576])
            ]
        );
        assert_lacks(rig.ocx("provider list --json").ok(), KEY);
        rig.ocx("provider remove lab").ok();
        assert_eq!(rig.ocx("provider show lab").code, 4);
    }
}

#[test]
fn with_nothing_configured_keys_are_found_or_the_way_to_add_one_is_given() {
    let mut rig = rig(&[]);
    assert_has(rig.ocx("provider list").ok(), "ocx provider add NAME");
    rig.configure(json!({"detectProviders": null}));
    rig.set_env("DEEPSEEK_API_KEY", KEY);
    // This reads the config alone: a command that lists models would probe the usual local ports.
    assert_has(rig.ocx("account list").ok(), "DEEPSEEK_API_KEY");
    assert_eq!(rig.config()["providers"], json!({}));
}

#[cfg(unix)]
#[test]
fn everything_in_the_home_is_owner_only() {
    let world = World::new(json!({}));
    world.who(Ask::new(CLAUDE).thread("t"));
    world.rig.ocx("v2 mode v2").ok();
    world.rig.ocx("logs").ok();
    let open = std::process::Command::new("find")
        .arg(world.rig.path("ocx"))
        .args(["-mindepth", "1", "-perm", "-004"])
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&open.stdout), "");
}

#[test]
fn a_key_written_twice_is_named() {
    let rig = rig(&[]);
    rig.write(
        "ocx/config.json",
        r#"{"providers": {"lab": {}, "lab": {}}}"#,
    );
    assert_has(
        rig.ocx("provider list"),
        "providers.lab: this key is written twice",
    );
}
