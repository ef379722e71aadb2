//! Offers the v2 message tools under names that the ChatGPT backend does not reserve, so that it
//! leaves tasks plain.

use serde_json::Value;

use crate::ciphertext::{MESSAGE_TOOLS, V2_NAMESPACE};
use crate::json::{Json, Object};

pub const NAMESPACE: &str = "agent_team";
/// In the order of [`MESSAGE_TOOLS`].
const ALIASES: [&str; 3] = ["start_agent", "message_agent", "assign_task"];

fn swap<'a>(name: &str, from: [&str; 3], to: [&'a str; 3]) -> Option<&'a str> {
    from.iter()
        .position(|known| *known == name)
        .map(|index| to[index])
}

/// Renames within the `tools` of a request or of an item.
pub(super) fn rename_declarations(holder: &mut Object<'_>) {
    let mut tools = holder.objects("tools");
    let is_v2 = |tool: &&mut Object<'_>| {
        tool.word("type") == "namespace" && tool.word("name") == V2_NAMESPACE
    };
    let Some(namespace) = tools.iter_mut().find(is_v2) else {
        return;
    };
    let mut members = namespace.objects("tools");
    for member in &mut members {
        let Some(alias) = swap(member.word("name"), MESSAGE_TOOLS, ALIASES) else {
            continue;
        };
        let description = member.string("description").unwrap_or_default();
        member.set(
            "description",
            format!(
                "Instructions call this tool `{}`. {description}",
                member.word("name")
            ),
        );
        member.set("name", alias);
        let mut parameters = member
            .get("parameters")
            .map(Json::to_value)
            .unwrap_or_default();
        let properties = parameters
            .get_mut("properties")
            .and_then(Value::as_object_mut);
        for property in properties
            .into_iter()
            .flat_map(|all| all.values_mut())
            .filter_map(Value::as_object_mut)
        {
            property.shift_remove("encrypted");
        }
        member.set("parameters", &parameters);
    }
    namespace.set("name", NAMESPACE);
    namespace.set("tools", members);
    holder.set("tools", tools);
}

pub(super) fn rename_call(call: &mut Object<'_>) {
    if call.word("namespace") == V2_NAMESPACE {
        call.set("namespace", NAMESPACE);
        call.set_some("name", swap(call.word("name"), MESSAGE_TOOLS, ALIASES));
        call.remove("encrypted_function_args");
    }
}

pub(crate) fn restore_call(mut item: Object<'_>) -> Object<'_> {
    if item.word("namespace") == NAMESPACE {
        item.set("namespace", V2_NAMESPACE);
        item.set_some("name", swap(item.word("name"), ALIASES, MESSAGE_TOOLS));
        if MESSAGE_TOOLS.contains(&item.word("name"))
            && !crate::ciphertext::holds_ciphertext(item.word("arguments"))
        {
            item.set("encrypted_function_args", Json::Array(Vec::new()));
        }
    }
    item
}
