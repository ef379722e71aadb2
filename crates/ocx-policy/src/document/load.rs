//! Reads and checks a config document. A message names the key and the cause, and never a secret's
//! value.

use std::collections::HashSet;

use ocx_wire::json::Object;
use serde::Serialize;
use serde_json::Value;

use crate::config::{
    Backend, Budget, COMBO, CONFIG_VERSION, CheckRules, Combo, ComboTarget, Config, ConfigError,
    CustomModel, NATIVE, PooledKey, Price, ProviderConfig, Recovery, Sidecar, Strategy, ToolRules,
    Workspace,
};
use crate::config::{Project, is_absolute};
use crate::provider::{NativeUrls, Provider};
use crate::quirks::Quirks;

const ABOVE_ZERO: &str = "a limit must be above zero; leave it out to have none";

/// A config that passed every check.
#[derive(Clone, Debug, Default)]
pub struct Loaded {
    pub config: Config,
    /// The path of each key that ocx does not know.
    pub unknown: Vec<Vec<String>>,
}

pub fn parse_document(text: &str) -> Result<Value, ConfigError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if text.trim().is_empty() {
        return Err(ConfigError::new(
            "",
            "the file is empty; write {} in it, or delete it",
        ));
    }
    match serde_json::from_str(text) {
        Ok(document @ Value::Object(_)) => {
            match Object::parse(text).as_ref().and_then(repeated_key) {
                Some(key) => Err(ConfigError::new(
                    key,
                    "this key is written twice; join the two",
                )),
                None => Ok(document),
            }
        }
        Ok(_) => Err(ConfigError::new("", "the file must hold one JSON object")),
        Err(error) => {
            let line = text
                .lines()
                .nth(error.line().saturating_sub(1))
                .unwrap_or_default();
            let rest = line
                .get(error.column().saturating_sub(1)..)
                .unwrap_or_default();
            let hint = match rest.chars().next() {
                Some('/' | '#') => " (JSON allows no comments)",
                Some('\'' | '“' | '”') => " (JSON needs straight double quotes)",
                Some('\u{a0}') => " (that is a non-breaking space)",
                _ => "",
            };
            Err(ConfigError::new(
                "",
                format!("not valid JSON: {error}{hint}"),
            ))
        }
    }
}

/// The path of a key that is written twice. A JSON reader would silently keep only the last value.
fn repeated_key(object: &Object<'_>) -> Option<String> {
    let mut seen = HashSet::new();
    object
        .0
        .iter()
        .find_map(|(key, value)| match seen.insert(key) {
            true => repeated_key(&value.object()?).map(|inner| format!("{key}.{inner}")),
            false => Some(key.to_string()),
        })
}

impl Loaded {
    pub fn new(document: &Value) -> Result<Self, ConfigError> {
        let mut unknown = Vec::new();
        let mut note = |path: serde_ignored::Path| unknown.push(segments(&path));
        let reader = serde_ignored::Deserializer::new(tidied(document, ""), &mut note);
        let config: Config = serde_path_to_error::deserialize(reader).map_err(|error| {
            ConfigError::new(
                error.path().to_string(),
                without_value(&error.inner().to_string()),
            )
        })?;
        validate(&config)?;
        Ok(Self { config, unknown })
    }

    pub fn warnings(&self) -> Vec<String> {
        let warn = |path: &Vec<String>| {
            let key = path.last().map_or("", String::as_str);
            let known = known_keys(path);
            let plain = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "");
            let distance = |name: &&String| strsim::damerau_levenshtein(&plain(name), &plain(key));
            let near = known
                .iter()
                .min_by_key(distance)
                .filter(|name| distance(name) <= (key.len() / 4).clamp(1, 3));
            let suggestion = near
                .map(|name| format!("; did you mean `{name}`?"))
                .unwrap_or_default();
            format!(
                "unknown key `{}` is kept but has no effect{suggestion}",
                path.join(".")
            )
        };
        self.unknown
            .iter()
            .filter(|path| path[..] != ["$schema"])
            .map(warn)
            .collect()
    }
}

/// Drops nulls, which mean unset, and trims every string except a prompt.
fn tidied(value: &Value, key: &str) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, v)| !v.is_null())
            .map(|(k, v)| (k, tidied(v, k)))
            .collect(),
        Value::Array(items) => items.iter().map(|item| tidied(item, key)).collect(),
        Value::String(text) if key != "injectionPrompt" => text.trim().into(),
        other => other.clone(),
    }
}

/// Rewords a serde error. serde quotes a string of the wrong type, and that string may be a key.
pub(crate) fn without_value(message: &str) -> String {
    match (
        message.starts_with("invalid type: string"),
        message.rsplit_once(", expected"),
    ) {
        (true, Some((_, expected))) => format!("found a string, expected{expected}"),
        _ => message.to_owned(),
    }
    .replace("expected u16", "expected a whole number from 1 to 65535")
    .replace("expected u64", "expected a whole number")
    .replace("expected usize", "expected a whole number")
    .replace("expected u32", "expected a whole number")
    .replace("expected f64", "expected a number")
    .replace("a sequence", "a list")
}

fn segments(path: &serde_ignored::Path) -> Vec<String> {
    use serde_ignored::Path;
    match path {
        Path::Root => Vec::new(),
        Path::Seq { parent, index } => [segments(parent), vec![index.to_string()]].concat(),
        Path::Map { parent, key } => [segments(parent), vec![key.clone()]].concat(),
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => segments(parent),
    }
}

fn known_keys(path: &[String]) -> Vec<String> {
    fn keys<T: Default + Serialize>() -> Vec<String> {
        let fields = serde_json::to_value(T::default()).unwrap_or_default();
        fields
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys().cloned())
            .collect()
    }
    match path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [_] => keys::<Config>(),
        ["providers", _, _] => keys::<ProviderConfig>(),
        ["providers", _, "modelCosts", ..] => keys::<Price>(),
        ["providers", _, "quirks" | "modelQuirks", ..] => keys::<Quirks>(),
        ["providers", ..] => keys::<PooledKey>(),
        ["combos", _, _] => keys::<Combo>(),
        ["combos", ..] => keys::<ComboTarget>(),
        ["customModels", ..] => keys::<CustomModel>(),
        ["webSearchSidecar" | "visionSidecar", _] => keys::<Sidecar>(),
        ["subagentToolsByRole", ..] => keys::<ToolRules>(),
        ["subagentWorkspaceByRole", ..] => keys::<Workspace>(),
        ["subagentChecksByRole", ..] | ["projects", _, "check", _] => keys::<CheckRules>(),
        ["projects", ..] => keys::<Project>(),
        ["agentTaskRecovery", _] => keys::<Recovery>(),
        _ => keys::<Budget>(),
    }
}

/// The rule for the name of a provider, combo or account.
pub fn check_name(name: &str) -> Result<(), String> {
    let edge = |c: char| c.is_ascii_alphanumeric();
    let valid = name.len() <= 64 && name.starts_with(edge) && name.ends_with(edge);
    if valid && name.chars().all(|c| edge(c) || ".-_".contains(c)) {
        return Ok(());
    }
    Err(
        "a name is 1 to 64 letters, digits, dots, dashes or underscores, with a letter or digit \
         at each end"
            .into(),
    )
}

fn require(holds: bool, key: &str, cause: &str) -> Result<(), ConfigError> {
    if holds {
        Ok(())
    } else {
        Err(ConfigError::new(key, cause))
    }
}

fn within<T: PartialOrd + ToString>(
    value: Option<T>,
    low: T,
    high: T,
    key: &str,
) -> Result<(), ConfigError> {
    let cause = format!("must be from {} to {}", low.to_string(), high.to_string());
    require(
        value.is_none_or(|value| low <= value && value <= high),
        key,
        &cause,
    )
}

fn validate(config: &Config) -> Result<(), ConfigError> {
    const MAX_TOKENS: u64 = 1_000_000_000;
    let newer = "this file was written by a newer ocx; upgrade ocx";
    require(
        config
            .config_version
            .is_none_or(|version| version <= CONFIG_VERSION),
        "configVersion",
        newer,
    )?;
    for (role, workspace) in &config.subagent_workspace_by_role {
        require(
            workspace.has_sound_links(),
            &format!("subagentWorkspaceByRole.{role}.links"),
            "each is a path from the project's root, such as node_modules, without `.`, `..` or `.git`",
        )?;
    }
    for (role, rules) in &config.subagent_checks_by_role {
        if let Some((key, cause)) = rules.problem() {
            return Err(ConfigError::new(
                format!("subagentChecksByRole.{role}.{key}"),
                cause,
            ));
        }
    }
    config
        .projects
        .iter()
        .try_for_each(|(folder, own)| validate_project(folder, own))?;
    within(config.port, 1, u16::MAX, "port")?;
    within(config.stall_timeout_sec, 1, 86_400, "stallTimeoutSec")?;
    within(config.busy_wait_sec, 0, 3600, "busyWaitSec")?;
    within(
        config.subagent_model_fallback_poll_ms,
        0,
        600_000,
        "subagentModelFallbackPollMs",
    )?;
    within(
        config.auto_switch_threshold,
        0.0,
        100.0,
        "autoSwitchThreshold",
    )?;
    within(config.context_cap_value, 1, MAX_TOKENS, "contextCapValue")?;
    within(config.ledger_retention_days, 1, 3650, "ledgerRetentionDays")?;
    within(
        config.agent_task_recovery.timeout_ms,
        1000,
        120_000,
        "agentTaskRecovery.timeoutMs",
    )?;
    within(
        config.agent_task_recovery.cache_entries,
        1,
        512,
        "agentTaskRecovery.cacheEntries",
    )?;
    for (name, cap) in &config.provider_context_caps {
        within(
            Some(*cap),
            1,
            MAX_TOKENS,
            &format!("providerContextCaps.{name}"),
        )?;
    }
    let general = [
        ("subagentBudget", &config.subagent_budget),
        ("sessionBudget", &config.session_budget),
        ("dayBudget", &config.day_budget),
    ];
    let by_role = config
        .subagent_budget_by_role
        .iter()
        .map(|(role, b)| (format!("subagentBudgetByRole.{role}"), b));
    for (key, budget) in by_role.chain(general.map(|(key, budget)| (key.to_owned(), budget))) {
        for (figure, is_positive) in [
            ("tokens", budget.tokens != Some(0)),
            ("requests", budget.requests != Some(0)),
            ("usd", budget.usd.is_none_or(|usd| usd > 0.0)),
        ] {
            require(is_positive, &format!("{key}.{figure}"), ABOVE_ZERO)?;
        }
    }
    NativeUrls::new(config)?;
    validate_sidecar(&config.web_search_sidecar, "webSearchSidecar")?;
    validate_sidecar(&config.vision_sidecar, "visionSidecar")?;
    let sees_by_service = matches!(
        config.vision_sidecar.backend,
        Some(Backend::Searxng | Backend::Exa)
    );
    require(
        !sees_by_service,
        "visionSidecar.backend",
        "only a model can describe images",
    )?;
    for (name, provider) in config.providers.iter().filter(|(name, _)| *name != NATIVE) {
        let key = format!("providers.{name}");
        check_name(name).map_err(|cause| ConfigError::new(&key, cause))?;
        require(name != COMBO, &key, "this name is reserved")?;
        Provider::new(name, provider)?;
        let has_program = provider
            .api_key_command
            .as_ref()
            .is_none_or(|words| words.first().is_some_and(|program| !program.is_empty()));
        require(
            has_program,
            &format!("{key}.apiKeyCommand"),
            "this is a list: the program, and then its arguments",
        )?;
        let by_model = provider.model_quirks.iter();
        let by_model = by_model.map(|(model, quirks)| (format!("modelQuirks.{model}"), quirks));
        for (place, quirks) in by_model.chain([("quirks".to_owned(), &provider.quirks)]) {
            quirks.check().map_err(|(quirk, cause)| {
                ConfigError::new(format!("{key}.{place}.{quirk}"), cause)
            })?;
        }
        within(provider.max_tools, 1, 100_000, &format!("{key}.maxTools"))?;
        within(
            provider.api_key_command_ttl_sec,
            1,
            86_400,
            &format!("{key}.apiKeyCommandTtlSec"),
        )?;
        within(
            provider.max_concurrent_requests,
            1,
            10_000,
            &format!("{key}.maxConcurrentRequests"),
        )?;
        for (model, window) in &provider.model_context_windows {
            within(
                Some(*window),
                1,
                MAX_TOKENS,
                &format!("{key}.modelContextWindows.{model}"),
            )?;
        }
        for (model, price) in &provider.model_costs {
            let sound = price.is_sound();
            require(
                sound,
                &format!("{key}.modelCosts.{model}"),
                "a price cannot be negative",
            )?;
        }
    }
    if let Some(name) = config
        .default_provider
        .as_deref()
        .filter(|name| *name != NATIVE)
    {
        require(
            config.providers.contains_key(name),
            "defaultProvider",
            &format!("no provider is named `{name}`"),
        )?;
    }
    config
        .combos
        .iter()
        .try_for_each(|(id, combo)| validate_combo(config, id, combo))
}

fn validate_project(folder: &str, project: &Project) -> Result<(), ConfigError> {
    let key = format!("projects.{folder}");
    require(
        is_absolute(folder),
        &key,
        "a project is named by its folder's whole path",
    )?;
    for (figure, usd) in [
        ("usdPerDay", project.usd_per_day),
        ("usdPerMonth", project.usd_per_month),
    ] {
        require(
            usd.is_none_or(|usd| usd > 0.0),
            &format!("{key}.{figure}"),
            ABOVE_ZERO,
        )?;
    }
    require(
        project.check.rescue.is_none(),
        &format!("{key}.check.rescue"),
        "only a role has a rescue",
    )?;
    match project.check.problem() {
        Some((own, cause)) => Err(ConfigError::new(format!("{key}.check.{own}"), cause)),
        None => Ok(()),
    }
}

fn validate_sidecar(sidecar: &Sidecar, key: &str) -> Result<(), ConfigError> {
    let url_key = format!("{key}.url");
    require(
        sidecar.backend != Some(Backend::Searxng) || sidecar.url.is_some(),
        &url_key,
        "SearXNG needs its address",
    )?;
    sidecar
        .url
        .as_deref()
        .map(crate::provider::parse_url)
        .transpose()
        .map_err(|cause| ConfigError::new(url_key, cause))?;
    within(
        sidecar.max_searches_per_turn,
        1,
        100,
        &format!("{key}.maxSearchesPerTurn"),
    )?;
    within(
        sidecar.max_descriptions_per_turn,
        0,
        1000,
        &format!("{key}.maxDescriptionsPerTurn"),
    )?;
    within(
        sidecar.timeout_ms,
        1,
        3_600_000,
        &format!("{key}.timeoutMs"),
    )
}

fn validate_combo(config: &Config, id: &str, combo: &Combo) -> Result<(), ConfigError> {
    let key = format!("combos.{id}");
    check_name(id).map_err(|cause| ConfigError::new(&key, cause))?;
    require(
        !combo.targets.is_empty(),
        &format!("{key}.targets"),
        "a combo needs at least one target",
    )?;
    require(
        combo.strategy != Some(Strategy::PlanThenExecute) || combo.targets.len() == 2,
        &format!("{key}.targets"),
        "plan-then-execute takes two targets: the one that plans, and the one that executes",
    )?;
    within(combo.sticky_limit, 1, 100, &format!("{key}.stickyLimit"))?;
    for (index, target) in combo.targets.iter().enumerate() {
        let key = format!("{key}.targets[{index}]");
        require(
            target.provider != COMBO,
            &key,
            "a combo cannot hold another combo",
        )?;
        require(!target.model.is_empty(), &key, "the model is empty")?;
        within(target.weight, 1, 10_000, &format!("{key}.weight"))?;
    }
    let Some(alias) = &combo.alias else {
        return Ok(());
    };
    let key = format!("{key}.alias");
    alias
        .split('/')
        .try_for_each(check_name)
        .map_err(|cause| ConfigError::new(&key, cause))?;
    let sharing = config
        .combos
        .values()
        .filter(|other| other.alias.as_ref() == Some(alias))
        .count();
    require(sharing == 1, &key, "another combo has this alias")?;
    require(
        !crate::routing::target::looks_native(alias),
        &key,
        "this would hide one of OpenAI's own models",
    )
}
