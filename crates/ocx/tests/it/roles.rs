//! Custom agents' files.

use ocx_testkit::{Provider, Reply, Wire, assert_has, assert_lacks};
use serde_json::json;

use crate::{CLAUDE, DEEPSEEK, World, rig};

const WHOLE: &str = "description = 'd'\ndeveloper_instructions = 'i'\n";

#[test]
fn set_keeps_comments_and_real_codex_loads_every_key_that_it_writes() {
    let provider = Provider::saying(Wire::Chat, Reply::text("ok"));
    let rig = rig(&[("d", &provider)]).with_codex("codex");
    let own = "# Zoë's scout\r\nname = 'scout' # keep\r\n";
    rig.write("codex/agents/any.toml", own);
    let run = rig.ocx(&format!(
        "agent role set scout --model {DEEPSEEK} --effort low --description SCOUTS --instructions i --fallback d/other --verbosity low \
         --reasoning-summary none --feature shell_tool=off --skill /skills/x=off --bundled-skills off --skill-instructions off"
    ));
    assert_has(run.ok(), "needs ocx");
    assert!(rig.read("codex/agents/any.toml").starts_with(own));
    assert_eq!(rig.config()["subagentModelFallbackByModel"], json!({DEEPSEEK: ["d/other"]}));
    rig.ocx("agent role check").ok();
    rig.ocx("codex exec go").ok();
    assert_has(provider.last().text, "SCOUTS");
    assert_has(rig.ocx("stop"), "`scout` runs on d/deepseek-flash");
    rig.ocx("uninstall --unpin-roles").ok();
    assert_lacks(rig.read("codex/agents/any.toml"), DEEPSEEK);
}

#[test]
fn check_agrees_with_real_codex_on_which_roles_are_skipped() {
    let provider = Provider::saying(Wire::Chat, Reply::text("ok"));
    let rig = rig(&[("d", &provider)]).with_codex("codex");
    let files = [
        ("a", WHOLE.to_owned(), "`name` is missing"),
        ("b", "name = 'role_b'\ndeveloper_instructions = 'i'".to_owned(), "`description` is missing"),
        ("c", format!("name = 'role_c'\n{WHOLE}model = '{DEEPSEEK}'\nmodel_fallback = ['d/other']"), "--fix"),
        ("d", format!("name = 'role_d'\n{WHOLE}sandbox_mode = 'read-only'"), "`sandbox_mode` is ignored"),
        ("e", format!("name = 'role_e'\n{WHOLE}model = 'd/deepseek-flsh'"), "not in the catalog"),
        (
            "f",
            format!("name = 'role_f'\n{WHOLE}model = '{DEEPSEEK}'\nmodel_reasoning_effort = 'minimal'"),
            "lacks the effort",
        ),
        ("g", format!("name = 'role_g'\n{WHOLE}Model = 'x'"), "`Model` is unknown"),
    ];
    files.iter().for_each(|(stem, text, _)| rig.write(&format!("codex/agents/{stem}.toml"), text));
    rig.ocx("codex exec go").ok();
    let report = rig.ocx("agent role check --json").json();
    for (index, (stem, _, problem)) in files.iter().enumerate() {
        let found = &report["roles"][index]["problems"][0];
        assert_has(found, problem);
        assert_eq!(found["skipped"], !provider.last().has(&format!("role_{stem}")), "{stem}");
    }
    rig.ocx("agent role check --fix");
    assert_lacks(rig.read("codex/agents/c.toml"), "model_fallback");
    assert_eq!(rig.config()["subagentModelFallbackByModel"], json!({DEEPSEEK: ["d/other"]}));
}

#[test]
fn duplicates_and_untrusted_projects_are_found() {
    let rig = rig(&[]);
    rig.ocx("agent role set twin --project --description d --instructions i").ok();
    rig.write("work/.codex/agents/z.toml", &format!("name = 'twin'\n{WHOLE}"));
    let run = rig.ocx("agent role check --project");
    ["duplicate name", "not trusted"].iter().for_each(|problem| assert_has(&run, problem));
    assert_eq!(
        (run.code, rig.run(&["agent", "role", "set", "../out", "--description", "d", "--instructions", "i"]).code),
        (1, 1)
    );
}

#[test]
fn a_team_prints_its_prompt_and_server_and_overwrites_nothing_unasked() {
    let World { rig, .. } = &World::new(json!({}));
    let line = format!("agent team install ui-debug --model {DEEPSEEK} --model ui_fixer={CLAUDE}");
    assert_has(rig.ocx(&line).ok(), "codex mcp add browser");
    assert_eq!(
        ["code_mapper", "ui_fixer"].map(|role| rig.ocx(&format!("agent explain {role} --json")).json()["model"].take()),
        [DEEPSEEK, CLAUDE]
    );
    rig.ocx("agent role set ui_fixer --instructions MINE").ok();
    assert_eq!(rig.ocx(&line).code, 5);
    assert_has(rig.ocx("agent role show ui_fixer").ok(), "MINE");
}

#[test]
fn a_model_is_enough_for_a_built_in_role_and_not_for_a_new_one() {
    let provider = Provider::saying(Wire::Chat, Reply::text("ok"));
    let rig = rig(&[("d", &provider)]).with_codex("codex");
    rig.ocx(&format!("agent role set explorer --model {DEEPSEEK}")).ok();
    rig.ocx("codex exec go").ok();
    assert_has(provider.last().text, "Answers a question about the code");
    assert_has(rig.ocx(&format!("agent role set scout --model {DEEPSEEK}")), "give a description and instructions");
    assert!(!rig.path("codex/agents/scout.toml").exists());
}
