//! `ocx codex` as a process: arguments, signals, exit codes and the proxy's lifetime.
#![cfg(unix)]

use ocx_testkit::{Provider, Reply, Rig, Wire, assert_has, eventually};
use serde_json::json;

use crate::world::{DEEPSEEK, rig};

/// A stand-in for Codex that runs `script` for `exec`.
fn with_program(provider: &Provider, script: &str) -> Rig {
    let rig = rig(&[("d", provider)]);
    rig.program("codex", &format!("case \"$*\" in *exec*) {script};; esac"));
    rig
}

#[test]
fn arguments_and_the_exit_code_pass_through_with_synced_defaults() {
    let provider = Provider::saying(Wire::Chat, Reply::text(""));
    let rig = with_program(&provider, "printf '[%s]' \"$@\"; exit 7")
        .with(json!({"injectionModel": DEEPSEEK, "syncCodexSubagentDefaults": true}));
    let run = rig.run(&["codex", "exec", "--json", "two words $HOME", "--", "-c"]);
    assert!(
        run.code == 7
            && run
                .stdout
                .ends_with("[exec][--json][two words $HOME][--][-c]"),
        "{run}"
    );
    assert_has(run, "[agents.default_subagent_model=\"d/deepseek-flash\"]");
}

#[test]
fn the_proxy_lasts_until_the_last_codex_exits_and_signals_reach_codex() {
    let provider = Provider::saying(Wire::Chat, Reply::text(""));
    let rig = with_program(
        &provider,
        "trap 'exit 9' TERM; : > \"up-$PPID\"; while :; do /bin/sleep 0.05; done",
    );
    let runs = [0, 1].map(|_| rig.ocx_command(&["codex", "exec"]).spawn().unwrap());
    eventually("both are up", || {
        runs.iter()
            .all(|run| rig.path(&format!("work/up-{}", run.id())).exists())
    });
    for run in runs {
        rig.ocx("ready").ok();
        rustix::process::kill_process(
            rustix::process::Pid::from_child(&run),
            rustix::process::Signal::TERM,
        )
        .unwrap();
        assert_eq!(Rig::finish(run).code, 9);
    }
    eventually("the proxy leaves", || rig.ocx("ready").code == 1);
}

#[test]
fn what_is_missing_is_named_with_its_fix() {
    let rig = rig(&[]);
    assert_has(rig.ocx("codex"), "npm install --prefix");
    rig.program("codex", "");
    assert_has(rig.ocx("codex"), "ocx provider add NAME");
}
