//! `/models`: the catalog by provider, the context cap, and combos.

use askama::Template;
use ocx_engine::Result;
use ocx_engine::control::{Control, ModelView};
use ocx_policy::config::{Combo, Config, Effort, Strategy};
use ocx_policy::snapshot::{Kind, Visibility};
use serde::Deserialize;

use super::view::field;
use crate::format;

/// The words that models are filtered by.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    q: String,
}

#[derive(Template)]
#[template(path = "models.html")]
struct Models<'a> {
    config: &'a Config,
    search: &'a str,
    /// Each holds one provider's models, and is never empty.
    groups: Vec<&'a [ModelView]>,
    all_capped: bool,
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

pub fn render(control: &Control, Search { q }: Search) -> Result<String> {
    let state = control.state();
    let mut models = control.models();
    let words = q.to_lowercase();
    models.retain(|model| {
        let names = format!("{} {}", model.entry.slug, model.entry.display_name).to_lowercase();
        words.split_whitespace().all(|word| names.contains(word))
    });
    let config = state.config();
    let providers = &state.snapshot.providers;
    super::view::html(&Models {
        config,
        search: &q,
        groups: models
            .chunk_by(|a, b| a.entry.provider == b.entry.provider)
            .collect(),
        all_capped: !providers.is_empty()
            && providers
                .keys()
                .all(|name| config.provider_context_caps.contains_key(name)),
        blank: Combo::default(),
    })
}
