//! The commands and keys that opencodex's users bring along.

use ocx_testkit::client::Ask;
use ocx_testkit::{KEY, Provider, Reply, Wire, assert_has, assert_lacks};
use serde_json::json;

use crate::world::{CLAUDE, DEEPSEEK, World, rig};

#[test]
fn a_dry_run_writes_nothing_and_pins_and_the_pickers_mode_carry_over() {
    let rig = rig(&[]);
    std::fs::remove_dir_all(rig.path("ocx")).unwrap();
    let source = json!({"modelPinnedEfforts": {CLAUDE: "low"}, "modelPickerOrderMode": "provider"});
    rig.write(".opencodex/config.json", &source.to_string());
    assert_lacks(rig.ocx("import --dry-run").ok(), "Not carried over");
    assert!(!rig.path("ocx").exists());
    rig.ocx("import").ok();
    assert_eq!(
        rig.ocx("agent effort --json").json()["modelPinnedEfforts"][CLAUDE],
        "low"
    );
    assert_eq!(
        rig.ocx("agent subagents --json").json()["pickerOrderMode"],
        "provider"
    );
}

#[test]
fn a_pin_replaces_the_effort_and_a_cap_still_holds() {
    let world = World::new(json!({}));
    world.proxy.put(
        "/api/effort-caps",
        json!({"modelPinnedEfforts": {CLAUDE: "max", "gpt-5.5": "high"}}),
    );
    for (line, claude, openai) in [
        ("effort clear", "max", "high"),
        ("effort medium", "medium", "medium"),
    ] {
        world.rig.ocx(line).ok();
        for model in [CLAUDE, "gpt-5.5"] {
            world.who(Ask::new(model).effort("low"));
        }
        assert_eq!(
            [world.claude.last().effort(), world.openai.last().effort()],
            [Some(claude), Some(openai)]
        );
    }
    let left = world.proxy.put(
        "/api/effort-caps",
        json!({"modelPinnedEfforts": {CLAUDE: null}}),
    );
    assert_eq!(left["modelPinnedEfforts"], json!({"gpt-5.5": "high"}));
    assert_has(
        world.rig.ocx(&format!("effort model {DEEPSEEK}")).ok(),
        "none, low, high, max",
    );
    assert_has(
        world.rig.ocx("effort set --injection high"),
        "needs a preferred model",
    );
}

#[test]
fn config_masks_secrets_and_refuses_what_would_not_load() {
    let provider = Provider::saying(Wire::Chat, Reply::text("ok"));
    let rig = rig(&[("d", &provider)])
        .with(json!({"providers": {"d": {"modelContextWindows": {"m-1.5": 9000}}}}));
    for line in [
        "config",
        "config get providers.d",
        "config get providers.d.apiKey",
    ] {
        assert_lacks(rig.ocx(line).ok(), KEY);
    }
    rig.ocx("config set providers.d.modelContextWindows.m-1.5 8000")
        .ok();
    assert_eq!(
        rig.config()["providers"]["d"]["modelContextWindows"],
        json!({"m-1.5": 8000})
    );
    let before = rig.config();
    for (line, code) in [
        ("set port none", 1),
        ("set port.x 1", 1),
        ("unset nothing", 4),
        ("get a..b", 1),
        ("export ../ocx/config.json", 5),
    ] {
        assert_eq!(rig.ocx(&format!("config {line}")).code, code, "{line}");
    }
    assert_eq!(
        rig.ocx_with_input("config import - --yes", &rig.ocx("config").stdout)
            .code,
        1
    );
    rig.ocx("config export kept.json").ok();
    rig.write("ocx/config.json", "{ broken");
    assert_eq!(rig.ocx("config validate").code, 1);
    assert_eq!(rig.ocx("config import kept.json").code, 1);
    rig.ocx("config import kept.json --yes").ok();
    assert_eq!(rig.config(), before);
}

#[test]
fn ensure_restart_and_stop_print_json() {
    let provider = Provider::saying(Wire::Chat, Reply::text("ok"));
    let rig = rig(&[("d", &provider)]);
    let pids = ["ensure", "ensure", "restart"].map(|line| {
        let mut status = rig.ocx(&format!("{line} --json")).ok().json();
        assert_eq!(status["attached"], true);
        status["proxy"]["pid"].take()
    });
    assert!(pids[0] == pids[1] && pids[1] != pids[2], "{pids:?}");
    assert_eq!(
        rig.ocx("agent request-user-input on --json").ok().json()["enabled"],
        true
    );
    for was_running in [true, false] {
        assert_eq!(rig.ocx("stop --json").ok().json()["stopped"], was_running);
    }
    assert_has(
        rig.read("codex/config.toml"),
        "default_mode_request_user_input = true",
    );
}
