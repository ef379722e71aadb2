//! Effort caps, context caps and budgets.

use ocx_testkit::client::Ask;
use ocx_testkit::{Reply, assert_has};
use serde_json::json;

use crate::world::{CLAUDE, DEEPSEEK, World, child};

#[test]
fn caps_only_lower_and_a_child_gets_the_lower_one_on_both_surfaces() {
    let world = World::new(json!({"effortCap": "xhigh", "subagentEffortCap": "medium"}));
    for surface in [Ask::v1, Ask::v2] {
        for (ask, asked, sent) in [
            (Ask::new(CLAUDE), "ultra", "xhigh"),
            (Ask::new(CLAUDE), "high", "high"),
            (child(CLAUDE, "c"), "max", "medium"),
            (child(CLAUDE, "c"), "low", "low"),
        ] {
            world.who(surface(ask).effort(asked));
            assert_eq!(world.claude.last().effort(), Some(sent));
        }
    }
    // DeepSeek has no `medium`, and its usual mapping to `high` would break the cap.
    world.who(child(DEEPSEEK, "c").effort("max"));
    assert_eq!(world.deepseek.last().effort(), Some("low"));
}

#[test]
fn a_cap_holds_inside_configuration_updates() {
    let world = World::new(json!({"effortCap": "medium"}));
    let update = |model| {
        Ask::new(model)
            .effort("low")
            .item(json!({"type": "configuration_update", "reasoning": {"effort": "max"}}))
    };
    world.who(update("gpt-two"));
    assert_eq!(
        (
            world.openai.last().effort(),
            &world.openai.last().body["input"][2]["reasoning"]["effort"]
        ),
        (Some("low"), &json!("medium"))
    );
    world.who(update(CLAUDE));
    assert_eq!(world.claude.last().effort(), Some("medium"));
}

#[test]
fn effort_is_fitted_to_each_models_ladder() {
    let world = World::new(
        json!({"providers": {"d": {"modelReasoningEffortMap": {"mapped": {"high": "deep"}}}}}),
    );
    for (model, asked, sent) in [
        ("gpt-5.5", "max", Some("xhigh")),
        ("gpt-two", "ultra", Some("max")),
        (DEEPSEEK, "medium", Some("high")),
        ("d/mapped", "max", Some("deep")),
        ("d/plain", "high", None),
    ] {
        world.who(Ask::new(model).effort(asked));
        assert_eq!(
            if model.contains('/') {
                &world.deepseek
            } else {
                &world.openai
            }
            .last()
            .effort(),
            sent,
            "{model}"
        );
    }
}

#[test]
fn the_context_cap_lowers_routed_windows_one_by_one_or_all_at_once() {
    let World { proxy, rig, .. } = &World::new(json!({}));
    for (line, windows) in [
        ("provider a on", [350_000, 1_048_576, 400_000]),
        ("value 200000 --set-all", [200_000, 1_048_576, 400_000]),
        ("all on", [200_000, 200_000, 400_000]),
        (
            "provider d on --value 5000000",
            [200_000, 1_048_576, 400_000],
        ),
        ("all off", [1_000_000, 1_048_576, 400_000]),
    ] {
        rig.ocx(&format!("models context {line}")).ok();
        assert_eq!(
            [CLAUDE, DEEPSEEK, "gpt-5.5"].map(|slug| proxy.entry(slug)["context_window"].take()),
            windows,
            "{line}"
        );
    }
}

#[test]
fn a_child_at_its_budget_gets_one_last_turn_with_its_signatures_intact() {
    for budget in [
        json!({"tokens": 2000}),
        json!({"requests": 2}),
        json!({"usd": 0.0032}),
    ] {
        let prices = json!({"a": {"modelCosts": {"claude-sonnet-5": {"input": 1, "output": 1}}}});
        let world = World::new(json!({"subagentBudget": budget, "providers": prices}));
        world.claude.say(
            Reply::text("So far.")
                .thinking("Hm.")
                .and_call("shell", json!({})),
        );
        let mut ask = child(CLAUDE, "c");
        for _ in 0..2 {
            ask = ask.clone().after(&world.proxy.ask(&ask));
            assert_eq!(world.claude.last().body["tool_choice"]["type"], "auto");
        }
        let report = world.proxy.ask(&ask);
        let sent = world.claude.last();
        assert_eq!(
            [
                &sent.body["tool_choice"]["type"],
                &sent.body["tools"][0]["name"]
            ],
            ["none", "shell"]
        );
        assert!(
            report.text().starts_with("[Stopped by the budget")
                && report.text().ends_with("So far.")
                && report.items().len() == 1
        );
        assert_has(world.who(ask), "Stopped by the budget");
        assert_eq!(world.claude.seen().len(), 3);
        (0..3).for_each(|_| assert_eq!(world.who(Ask::new(CLAUDE).thread("root")), "So far."));
    }
}

#[test]
fn a_native_child_reports_under_its_budget_too() {
    let world = World::new(json!({"subagentBudget": {"requests": 1}}));
    world.who(child("gpt-5.5", "c"));
    assert!(
        world
            .who(child("gpt-5.5", "c"))
            .ends_with("incomplete.]\n\nopenai")
    );
    assert_eq!(world.openai.last().body["tool_choice"], "none");
}
