//! Warnings about settings that are valid but cannot work.

use crate::config::{CLAUDE_CODE_ROLES, COMBO, NATIVE};
use crate::model::FIXED_PROMPT_TOKENS;
use crate::routing::target::Resolved;
use crate::snapshot::Snapshot;

/// The smallest usable context cap. Codex compacts at nine tenths of a window, and its own prompt
/// must fit below that.
const SMALLEST_CAP: u64 = FIXED_PROMPT_TOKENS * 10 / 9;

/// A setting that is valid but cannot work, with the fix.
#[derive(Debug, PartialEq)]
pub struct ConfigWarning {
    /// The top-level config key that holds the setting.
    pub key: &'static str,
    pub problem: String,
    pub fix: String,
}

/// Every warning about the config. `roles` names the roles that Codex can spawn.
pub fn all(snapshot: &Snapshot, roles: &[String]) -> Vec<ConfigWarning> {
    let config = &snapshot.config;
    let budgets = config
        .subagent_budget_by_role
        .keys()
        .map(|role| ("subagentBudgetByRole", "budget", role));
    let tools = config
        .subagent_tools_by_role
        .keys()
        .map(|role| ("subagentToolsByRole", "list of tools", role));
    let workspaces = config
        .subagent_workspace_by_role
        .keys()
        .map(|role| ("subagentWorkspaceByRole", "workspace", role));
    let checks = config
        .subagent_checks_by_role
        .keys()
        .map(|role| ("subagentChecksByRole", "check", role));
    let unknown_roles = budgets
        .chain(tools)
        .chain(workspaces)
        .chain(checks)
        .filter(|(.., role)| !roles.contains(role) && !CLAUDE_CODE_ROLES.contains(&role.as_str()))
        .map(|(key, what, role)| ConfigWarning {
            key,
            problem: format!("No role `{role}` is known here, so its {what} may apply to nobody"),
            fix: format!(
                "Nearest: {}.",
                crate::nearest(role, roles.iter().map(String::as_str), 3).join(", ")
            ),
        });
    unknown_roles
        .chain(taken_names(snapshot))
        .chain(small_caps(snapshot))
        .chain(claude_models(snapshot))
        .chain(side_models(snapshot))
        .collect()
}

fn claude_models(snapshot: &Snapshot) -> Vec<ConfigWarning> {
    let own = &snapshot.config.claude_code;
    let warning = |(key, name)| {
        let cause = why_unusable(snapshot, name, &[])?;
        Some(ConfigWarning {
            key: "claudeCode",
            problem: format!("`claudeCode.{key}` names {name}, which cannot be served: {cause}"),
            fix: "Name a model of `ocx models list` there.".to_owned(),
        })
    };
    own.models().filter_map(warning).collect()
}

fn side_models(snapshot: &Snapshot) -> Vec<ConfigWarning> {
    let warning = |(key, name): (&'static str, &Option<String>)| {
        let name = name.as_deref()?;
        let is_unreadable = key == "summaryModel" && snapshot.is_native(name);
        let cause = why_unusable(snapshot, name, &[])
            .or(is_unreadable.then(|| "only OpenAI's models can read its summaries".to_owned()))?;
        Some(ConfigWarning {
            key,
            problem: format!("`{key}` names {name}, so each agent's own model stands in: {cause}"),
            fix: "Name a routed model of `ocx models list` there.".to_owned(),
        })
    };
    let config = &snapshot.config;
    [
        ("titleModel", &config.title_model),
        ("summaryModel", &config.summary_model),
    ]
    .into_iter()
    .filter_map(warning)
    .collect()
}

fn small_caps(snapshot: &Snapshot) -> Vec<ConfigWarning> {
    let config = &snapshot.config;
    let general = config
        .context_cap_value
        .map(|cap| ("contextCapValue", String::new(), cap));
    let own = config
        .provider_context_caps
        .iter()
        .map(|(name, cap)| ("providerContextCaps", format!(" on {name}"), *cap));
    let small = general
        .into_iter()
        .chain(own)
        .filter(|(.., cap)| *cap < SMALLEST_CAP);
    small
        .map(|(key, whose, cap)| ConfigWarning {
            key,
            problem: format!(
                "The context cap of {cap} tokens{whose} leaves no room beside Codex's own prompt \
                 of about {FIXED_PROMPT_TOKENS}, so Codex would compact without end"
            ),
            fix: "Raise it with `ocx models context`.".to_owned(),
        })
        .collect()
}

/// Aliases that are also the name of something else.
fn taken_names(snapshot: &Snapshot) -> Vec<ConfigWarning> {
    let mut found = Vec::new();
    let mut note = |key, alias: &str, other: String| {
        found.push(ConfigWarning {
            key,
            problem: format!(
                "The alias `{alias}` is also the name of {other}, and only one of the two answers \
                 to it"
            ),
            fix: "Choose another alias.".to_owned(),
        })
    };
    let holders = |id: &str| {
        let holding = snapshot
            .providers
            .keys()
            .filter(|name| snapshot.ids[*name].contains(id));
        holding
            .map(|name| format!("{name}/{id}"))
            .collect::<Vec<_>>()
    };
    for (id, combo) in &snapshot.config.combos {
        let Some(alias) = &combo.alias else { continue };
        match alias.split_once('/') {
            Some((COMBO, other)) if other != id && snapshot.config.combos.contains_key(other) => {
                note("combos", alias, "another combo".into())
            }
            Some((prefix, _)) if prefix == NATIVE || snapshot.provider(prefix).is_some() => {
                note("combos", alias, format!("a model of {prefix}"))
            }
            _ => holders(alias)
                .into_iter()
                .for_each(|other| note("combos", alias, other)),
        }
    }
    for provider in snapshot.providers.values() {
        for (id, alias) in provider
            .config
            .model_aliases
            .iter()
            .filter(|(id, alias)| id != alias)
        {
            let others = holders(alias)
                .into_iter()
                .chain(snapshot.entries.contains_key(alias).then(|| alias.clone()));
            others.for_each(|other| {
                note(
                    "providers",
                    alias,
                    format!("{other} as well as of {}/{id}", provider.name),
                )
            });
        }
        if let Some(alias) = provider
            .config
            .alias
            .as_ref()
            .filter(|alias| **alias != provider.name && snapshot.providers.contains_key(*alias))
        {
            note("providers", alias, "another provider".into());
        }
    }
    found
}

/// Why a request for `name` would fail. `keyless` are the providers that have no key.
pub fn why_unusable(snapshot: &Snapshot, name: &str, keyless: &[String]) -> Option<String> {
    let target = match snapshot.resolve(name) {
        None if !name.contains('/') && snapshot.by_default_provider(name).is_some() => return None,
        None => return Some("no provider serves it".to_owned()),
        Some(Resolved::Combo(id)) => {
            let causes = snapshot.config.combos[&id].targets.iter().map(|target| {
                let name = target.name();
                why_unusable(snapshot, &name, keyless).map(|cause| format!("{name}: {cause}"))
            });
            return Some(format!(
                "it has no usable target ({})",
                causes.collect::<Option<Vec<_>>>()?.join("; ")
            ));
        }
        Some(Resolved::Model(target)) => target,
    };
    let provider = snapshot.providers.get(&target.provider)?;
    let listing = snapshot.known.live_listing(provider);
    let is_listed = listing.is_none_or(|all| {
        all.contains_key(&target.model) || all.contains_key(&format!("{}:latest", target.model))
    });
    let cause = if provider.config.disabled {
        "is disabled"
    } else if keyless.contains(&provider.name) {
        "has no key"
    } else if !is_listed && !snapshot.is_added_by_user(provider, &target.model) {
        "does not list it"
    } else {
        return None;
    };
    Some(format!("{} {cause}", provider.name))
}
