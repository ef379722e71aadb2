//! What the lean profile keeps of Codex's tools.

use ocx_testkit::client::{Ask, message};
use ocx_testkit::each;
use ocx_wire::caps::{Options, Toolset};
use ocx_wire::dialect::Dialect;
use serde_json::{Value, json};

use crate::support::{encode_with, options};

fn offered(permissions: &str, delegation: bool) -> Vec<Value> {
    let text = json!({"type": "string", "description": "A long explanation."});
    let properties =
        json!({"cmd": text, "login": text, "sandbox_permissions": text, "justification": text});
    let member =
        json!([{"type": "function", "name": "go", "description": "The user's own words."}]);
    let tools = json!([
        {
            "type": "function",
            "name": "exec_command",
            "parameters": {"type": "object", "properties": properties},
        },
        {"type": "custom", "name": "apply_patch"},
        {"type": "function", "name": "update_plan"},
        {"type": "namespace", "name": "mcp__mine", "tools": member},
        {"type": "namespace", "name": "multi_agent_v1", "tools": member},
    ]);
    let ask = Ask::new("m").set("tools", tools).item(message(
        "developer",
        &format!("<permissions instructions>{permissions}"),
    ));
    let lean = Options {
        toolset: Toolset::Lean { delegation },
        ..options()
    };
    let encoded = encode_with(Dialect::Chat, &ask.body, &lean);
    each(&encoded["tools"])
        .iter()
        .map(|tool| tool["function"].clone())
        .collect()
}

#[test]
fn it_keeps_the_shell_patches_and_mcp_tools_and_delegation_that_was_set_up() {
    let names = |delegation| {
        offered("", delegation)
            .iter()
            .map(|tool| tool["name"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        names(false),
        ["exec_command", "apply_patch", "mcp__mine__go"]
    );
    assert_eq!(names(true)[3], "multi_agent_v1__go");
    assert_eq!(
        offered("", false)[2]["description"],
        "The user's own words."
    );
}

#[test]
fn escalation_is_offered_only_where_codex_would_allow_it() {
    let parameters = |permissions| {
        let properties = offered(permissions, false)[0]["parameters"]["properties"].take();
        properties
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect::<Vec<_>>()
    };
    assert_eq!(parameters("Nothing can be approved."), ["cmd"]);
    assert_eq!(
        parameters("Ask with require_escalated."),
        ["cmd", "sandbox_permissions", "justification"]
    );
}
