//! `/models`: the catalog by provider, the context cap, and combos.

use askama::Template;
use ocx_engine::Result;
use ocx_engine::control::Control;
use ocx_engine::control::providers::ModelView;
use ocx_policy::config::{Combo, Config, Effort, Price, ProviderConfig, Strategy};
use ocx_policy::snapshot::{Kind, Snapshot, Visibility};
use serde::Deserialize;

use crate::dashboard::view::removal_question;
use crate::dashboard::view::{ShownSettings, field, html};
use crate::format;
use ocx_engine::control::providers::{ReferenceIndex, Removal, roster_warning};

const USUAL_ROWS: usize = 12;

/// Which models to show.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    q: String,
    /// The model to edit.
    model: String,
    /// The provider whose models are all listed.
    all: String,
}

/// One provider's models that match the search.
struct Group<'a> {
    /// The models to show. There is always at least one.
    rows: Vec<&'a ModelView>,
    left_out: usize,
    cap: Option<u64>,
    has_selection: bool,
}

impl Models<'_> {
    /// The question before a model is hidden. It is empty where nothing depends on the model.
    fn before_hiding(&self, slug: &str) -> String {
        match &self
            .references
            .dependents(&Removal::Hidden(slug.to_owned()))[..]
        {
            [] => String::new(),
            dependents => removal_question(format!("Hide {slug}?"), dependents),
        }
    }

    fn before_selecting(&self, ModelView { entry, .. }: &ModelView) -> String {
        let selected = std::slice::from_ref(&entry.model);
        let warning = roster_warning(self.snapshot, &entry.provider, selected);
        format!(
            "Show only {} of {}'s models? {}",
            entry.slug,
            entry.provider,
            warning
                .as_deref()
                .unwrap_or("You can switch others on afterwards.")
        )
    }

    fn before_removing_model(&self, slug: &str) -> String {
        removal_question(
            format!("Remove {slug}?"),
            &self.references.dependents(&Removal::Model(slug.to_owned())),
        )
    }

    fn before_removing_combo(&self, id: &str) -> String {
        removal_question(
            format!("Remove the combo {id}?"),
            &self.references.dependents(&Removal::Combo(id.to_owned())),
        )
    }

    /// What the user has stated for a model's provider.
    fn stated(&self, model: &ModelView) -> ProviderConfig {
        self.config
            .providers
            .get(&model.entry.provider)
            .cloned()
            .unwrap_or_default()
    }
}

#[derive(Template)]
#[template(path = "models.html")]
struct Models<'a> {
    config: &'a Config,
    snapshot: &'a Snapshot,
    search: &'a str,
    groups: Vec<Group<'a>>,
    picker: Vec<String>,
    chosen: Option<&'a ModelView>,
    has_providers: bool,
    seen: ShownSettings,
    all_capped: bool,
    references: ReferenceIndex,
    blank: Combo,
}

/// A combo's targets as its form takes them.
fn targets(combo: &Combo) -> String {
    let weight = |weight: Option<u32>| {
        weight
            .map(|weight| format!(":{weight}"))
            .unwrap_or_default()
    };
    combo
        .targets
        .iter()
        .map(|target| target.name() + &weight(target.weight))
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn render(control: &Control, Search { q, model, all }: Search) -> Result<String> {
    let state = control.state();
    let every_model = control.models().list();
    let mut models: Vec<_> = every_model.iter().collect();
    let words = q.to_lowercase();
    models.retain(|model| {
        let names = format!("{} {}", model.entry.slug, model.entry.display_name).to_lowercase();
        words.split_whitespace().all(|word| names.contains(word))
    });
    let config = state.config();
    let providers = &state.snapshot.providers;
    let groups = models
        .chunk_by(|a, b| a.entry.provider == b.entry.provider)
        .map(|own| {
            let name = &own[0].entry.provider;
            let mut rows = own.to_vec();
            if own.len() > USUAL_ROWS && *name != all {
                // A model keeps its place in the list, so that its switch does not move when it is
                // clicked.
                let mut left = USUAL_ROWS;
                rows.retain(|model| {
                    let fits = left > 0;
                    left = left.saturating_sub(1);
                    fits || model.entry.visibility != Visibility::Hidden
                });
            }
            Group {
                left_out: own.len() - rows.len(),
                rows,
                cap: config.provider_context_caps.get(name).copied(),
                has_selection: config
                    .providers
                    .get(name)
                    .is_some_and(|own| !own.selected_models.is_empty()),
            }
        });
    html(&Models {
        picker: control.catalog().picker(),
        chosen: every_model.iter().find(|own| own.entry.slug == model),
        has_providers: !providers.is_empty(),
        seen: ShownSettings(control.revisions().current()),
        config,
        snapshot: &state.snapshot,
        search: &q,
        groups: groups.collect(),
        all_capped: !providers.is_empty()
            && providers
                .keys()
                .all(|name| config.provider_context_caps.contains_key(name)),
        blank: Combo::default(),
        references: control.references().index(),
    })
}

/// Each price's key, its label, and what the user has stated for it.
fn price_fields(price: &Option<Price>) -> [(&'static str, &'static str, String); 6] {
    let stated = serde_json::json!(price);
    let labels = [
        ("input", "Input"),
        ("output", "Output"),
        ("cacheRead", "Read from cache"),
        ("cacheWrite", "Written to cache"),
        ("cacheWrite1h", "Cached for an hour"),
        ("perSearch", "One search"),
    ];
    labels.map(|(key, label)| (key, label, field(&stated[key].as_f64())))
}

/// Returns a price's tiers as JSON. The form has no fields for tiers, and must send them back
/// unchanged.
fn tiers(price: &Option<Price>) -> String {
    serde_json::json!(price.as_ref().map_or(&[][..], |price| &price.tiers)).to_string()
}
