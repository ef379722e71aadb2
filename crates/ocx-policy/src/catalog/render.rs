//! The model catalog, in the shape that Codex reads. The live route and the file both come from
//! here.

use ocx_wire::json::{Json, Object};
use ocx_wire::object;

use crate::config::{COMBO, Mode, PickerOrder, ToolProfile};
use crate::effort;
use crate::offer::Offer;
use crate::route::Resolved;
use crate::snapshot::{Entry, Kind, Native, Snapshot, Visibility};

/// One prompt for all routed models, so that a child on another of them gets no second copy.
const PROMPT: &str = include_str!("prompt.md");
/// Routed entries come after Codex's own, whose priorities stay as they are.
const FIRST_ROUTED_PRIORITY: i64 = 1000;

/// What one Codex needs of the catalog, beyond what its home's config shows.
#[derive(Default)]
pub struct CatalogNeeds {
    /// Names that must have an entry.
    pub also: Vec<String>,
    /// This Codex has MCP servers from its project or its command line.
    pub has_mcp: bool,
}

/// The entries of Codex's own catalog. None if `document` is not such a catalog.
pub fn read_natives(document: &str) -> Option<Vec<Native>> {
    let rows = Object::parse(document)?.get("models")?.array()?;
    let natives: Vec<Native> = rows
        .iter()
        .filter_map(|row| serde_json::from_str(&row.encoded()).ok())
        .collect();
    Some(natives).filter(|natives| {
        !natives.is_empty() && natives.iter().all(|native| !native.slug.is_empty())
    })
}

/// The catalog that Codex is served. `natives` is Codex's own catalog, whose fields pass through
/// unchanged.
pub fn codex_models<'a>(
    offer: &Offer<'_>,
    natives: &'a str,
    needs: &CatalogNeeds,
) -> Vec<Object<'a>> {
    let snapshot = offer.snapshot;
    let upstream = Object::parse(natives).unwrap_or_default().objects("models");
    let roster: Vec<&Entry> = offer
        .roster(false)
        .into_iter()
        .filter_map(|row| row.entry.ok())
        .collect();
    let ordered: Vec<String> = snapshot
        .config
        .model_picker_order
        .iter()
        .map(|name| snapshot.canonical(name))
        .collect();

    let mut entries: Vec<Entry> = offer.entries().cloned().collect();
    entries.retain(|entry| entry.visibility != Visibility::Disabled || entry.kind == Kind::Native);
    for name in other_spellings(offer).iter().chain(&needs.also) {
        let entry = match snapshot.resolve(name) {
            Some(Resolved::Model(target)) if !target.is_native() => snapshot.entry_for(&target),
            Some(Resolved::Combo(_)) => offer.find(name).cloned(),
            _ if offer.signed_in => None,
            _ => snapshot
                .by_default_provider(name)
                .and_then(|t| snapshot.entry_for(&t)),
        };
        if let Some(entry) = entry
            && entries.iter().all(|listed| listed.slug != *name)
        {
            entries.push(Entry {
                slug: name.clone(),
                visibility: Visibility::Hidden,
                ..entry
            });
        }
    }
    match snapshot.config.model_picker_order_mode {
        Some(PickerOrder::Alphabetical) => {
            entries.sort_by_key(|entry| (!entry.is_native()).then(|| entry.model.to_lowercase()))
        }
        Some(PickerOrder::Provider) => {
            entries.sort_by_key(|entry| (!entry.is_native()).then(|| entry.slug.to_lowercase()))
        }
        Some(PickerOrder::MostUsed) => entries.sort_by_cached_key(|entry| {
            let rank = snapshot
                .known
                .most_used
                .iter()
                .position(|slug| *slug == entry.slug);
            (!entry.is_native()).then(|| rank.unwrap_or(usize::MAX))
        }),
        None => {}
    }
    entries.sort_by_key(|entry| {
        let on_roster = roster
            .iter()
            .position(|chosen| chosen.slug == entry.slug)
            .unwrap_or(usize::MAX);
        let picked = ordered
            .iter()
            .position(|slug| *slug == entry.slug)
            .unwrap_or(usize::MAX);
        (
            on_roster,
            entry.kind != Kind::Native,
            picked,
            entry.kind == Kind::Account,
        )
    });

    let render = |(position, entry): (usize, &Entry)| {
        let mut row = if entry.is_native() {
            native_row(entry, &upstream)?
        } else {
            routed_row(entry, snapshot, needs)
        };
        let priority = match roster.iter().any(|chosen| chosen.slug == entry.slug) {
            true => Some(position as i64 - roster.len() as i64),
            false => {
                (entry.kind != Kind::Native).then_some(FIRST_ROUTED_PRIORITY + position as i64)
            }
        };
        row.set_some(
            "priority",
            priority.map(|priority| Json::Raw(priority.to_string().into())),
        );
        // `multi_agent_version` is set last, so that nothing overwrites it.
        if snapshot.config.mode() != Mode::Default {
            row.set_some("multi_agent_version", offer.pin(entry).map(str::to_owned));
        }
        Some(row)
    };
    entries.iter().enumerate().filter_map(render).collect()
}

/// The model list as OpenAI's API gives it.
pub fn openai_models(offer: &Offer<'_>) -> Vec<Object<'static>> {
    let listed = offer
        .entries()
        .filter(|entry| entry.visibility == Visibility::Listed);
    let row = |e: &Entry| {
        object! {
            "id": e.slug.clone(),
            "object": "model",
            "created": 0,
            "owned_by": e.provider.clone(),
        }
    };
    listed.map(row).collect()
}

/// The list as Anthropic's API gives it, on one page.
pub fn anthropic_models(offer: &Offer<'_>) -> Object<'static> {
    let listed: Vec<_> = offer
        .entries()
        .filter(|entry| entry.visibility == Visibility::Listed)
        .collect();
    let row = |entry: &&Entry| {
        let mut row = object! {
            "type": "model",
            "lifecycle": "active",
            "id": entry.slug.clone(),
            "display_name": entry.display_name.clone(),
            "created_at": "1970-01-01T00:00:00Z",
        };
        row.set_some("max_input_tokens", entry.context_window);
        row
    };
    let mut page = object! {"data": listed.iter().map(row).collect::<Vec<_>>(), "has_more": false};
    page.set_some("first_id", listed.first().map(|entry| entry.slug.clone()));
    page.set_some("last_id", listed.last().map(|entry| entry.slug.clone()));
    page
}

/// Names under which old threads and role files may know a listed model.
fn other_spellings(offer: &Offer<'_>) -> Vec<String> {
    let spell = |entry: &Entry| {
        let provider = match (entry.kind, offer.snapshot.providers.get(&entry.provider)) {
            (Kind::Routed, Some(provider)) => provider,
            (Kind::Combo, _) => return vec![format!("{COMBO}/{}", entry.model)],
            _ => return Vec::new(),
        };
        let alias = provider.config.model_aliases.get(&entry.model);
        let ids = [
            Some(entry.model.clone()),
            Some(entry.model.replace('/', "-")),
            alias.cloned(),
        ];
        let prefixes = [&provider.name].into_iter().chain(&provider.config.alias);
        let qualified = prefixes
            .flat_map(|prefix| ids.iter().flatten().map(move |id| format!("{prefix}/{id}")));
        qualified
            .chain(alias.cloned())
            .filter(|name| *name != entry.slug)
            .collect()
    };
    offer
        .entries()
        .filter(|entry| entry.visibility == Visibility::Listed)
        .flat_map(spell)
        .collect()
}

fn native_row<'a>(entry: &Entry, upstream: &[Object<'a>]) -> Option<Object<'a>> {
    let mut row = upstream
        .iter()
        .find(|row| row.str("slug").as_deref() == Some(&entry.model))?
        .clone();
    if entry.kind == Kind::Account {
        row.set("slug", entry.slug.clone());
        row.set(
            "display_name",
            format!("{} ({})", entry.display_name, entry.provider),
        );
        row.set("supported_in_api", true);
        row.remove("upgrade");
    }
    row.set_some(
        "visibility",
        (entry.visibility == Visibility::Disabled).then_some("hide"),
    );
    Some(row)
}

fn routed_row(entry: &Entry, snapshot: &Snapshot, needs: &CatalogNeeds) -> Object<'static> {
    let level = |effort: &str, description| {
        object! {
            "effort": effort.to_owned(),
            "description": description,
        }
    };
    let levels: Vec<_> = match &entry.efforts[..] {
        [] => effort::all()
            .map(|effort| level(effort, "This model has no efforts, so all are the same"))
            .collect(),
        own => own
            .iter()
            .map(|effort| level(effort, describe_effort(effort)))
            .collect(),
    };
    // With tool search on, Codex also defers its own sub-agent tools. That cost is worth paying
    // only when there are MCP tools.
    let has_many_tools =
        (snapshot.known.has_mcp || needs.has_mcp) && entry.tool_profile != Some(ToolProfile::Lean);
    let takes_images = entry.images || snapshot.config.vision_sidecar.helper().is_some();
    let modalities = ["text"]
        .into_iter()
        .chain(takes_images.then_some("image"))
        .map(Json::from)
        .collect();
    // The row names no `tool_mode`, since that would outrank the user's `features.code_mode`.
    let mut row = object! {
        "slug": entry.slug.clone(),
        "display_name": entry.slug.clone(),
        "description": format!("{}, through ocx", entry.display_name),
        "base_instructions": PROMPT,
        "visibility": if entry.visibility == Visibility::Listed { "list" } else { "hide" },
        "supported_in_api": true,
        "supported_reasoning_levels": levels,
        "default_reasoning_summary": "auto",
        "support_verbosity": false,
        "shell_type": "unified_exec",
        "apply_patch_tool_type": "freeform",
        "use_responses_lite": false,
        "supports_search_tool": snapshot.config.tool_search.unwrap_or(has_many_tools),
        "supports_reasoning_effort_updates": false,
        "supports_parallel_tool_calls": true,
        "experimental_supported_tools": Json::Array(Vec::new()),
        "include_skills_usage_instructions": true,
        "input_modalities": Json::Array(modalities),
        "truncation_policy": object! {"mode": "tokens", "limit": 10_000},
    };
    row.set_some("default_reasoning_level", entry.default_effort.clone());
    row.set_some("context_window", entry.context_window);
    row.set_some("max_context_window", entry.context_window);
    row
}

fn describe_effort(effort: &str) -> &'static str {
    match effort {
        "none" => "No reasoning",
        "minimal" | "low" => "Quick, with little reasoning",
        "medium" => "A balance of speed and depth",
        "high" => "Careful reasoning",
        "xhigh" => "More than high, where the model has it",
        "max" => "The most that the model has",
        _ => "The most that the model has, with eager delegation",
    }
}
