//! The models of one run of Claude Code: the main one, each tier's, and those that `/model` lists.

use anyhow::{Context, Result};
use ocx_engine::control::Control;
use ocx_engine::control::team::GatewayInfo;
use ocx_policy::config::{ClaudeCode, ClaudeTier};
use ocx_policy::offer::Offer;
use ocx_policy::snapshot::Visibility;
use serde_json::{Value, json};

use super::run::check_model;
use crate::cli::client::remote;

/// The picker goes on the command line, which Windows limits to 32,767 characters.
const MAX_PICKER_ROWS: usize = 100;

/// What a run of Claude Code is told of models.
pub struct Models {
    pub main: String,
    /// The main model's context window.
    window: Option<u64>,
    settings: ClaudeCode,
    listed: Vec<String>,
}

impl Models {
    /// This machine's `claudeCode` names its own providers' models, so it has no say here.
    pub fn of_gateway(info: &GatewayInfo, named: Option<String>) -> Result<Self> {
        let named = named.filter(|name| ClaudeTier::named(name).is_none());
        remote::check_model(info, named.as_deref())?;
        let model = named
            .and_then(|id| info.model(&id))
            .unwrap_or(&info.models[0]);
        Ok(Self {
            main: model.id.clone(),
            window: model.context_window,
            settings: ClaudeCode::default(),
            listed: info.models.iter().map(|model| model.id.clone()).collect(),
        })
    }

    pub fn local(control: &Control, named: Option<String>) -> Result<Self> {
        let state = control.state();
        let snapshot = &state.snapshot;
        let settings = &state.config().claude_code;
        let offer = Offer {
            snapshot,
            signed_in: false,
        };
        let named = named
            .as_deref()
            .and_then(|name| match ClaudeTier::named(name) {
                // A combo or a model may have a tier's name as its alias.
                Some(tier) if snapshot.resolve(name).is_none() => settings.tier_model(tier),
                _ => Some(name),
            });
        let main = named
            .or(settings.model.as_deref())
            .or(offer.default_model().map(|entry| entry.slug.as_str()))
            .context(
                "no provider has listed a model. Add one with `ocx init`, or name one with --model \
                 PROVIDER/MODEL",
            )?;
        check_model(control, main, false)?;
        for (key, model) in settings.models() {
            if key != "model" && model != main {
                check_model(control, model, false).with_context(|| format!("claudeCode.{key}"))?;
            }
        }
        let listed = offer
            .entries()
            .filter(|entry| entry.visibility == Visibility::Listed);
        Ok(Self {
            main: main.to_owned(),
            window: snapshot
                .entry_named(main)
                .and_then(|entry| entry.context_window),
            settings: settings.clone(),
            listed: listed.map(|entry| entry.slug.clone()).collect(),
        })
    }

    fn of_tier(&self, tier: ClaudeTier) -> &str {
        self.settings.tier_model(tier).unwrap_or(&self.main)
    }

    pub fn variables(&self) -> Vec<(String, String)> {
        let small = self.settings.small_fast_model.as_deref();
        let small = small.unwrap_or(self.of_tier(ClaudeTier::Haiku));
        let mut variables = vec![
            ("ANTHROPIC_MODEL".to_owned(), self.main.clone()),
            ("ANTHROPIC_SMALL_FAST_MODEL".to_owned(), small.to_owned()),
        ];
        for tier in ClaudeTier::ALL {
            let name = format!("ANTHROPIC_DEFAULT_{}_MODEL", tier.as_str().to_uppercase());
            variables.push((name, self.of_tier(tier).to_owned()));
        }
        // Claude Code assumes that a model which it does not know has a window of a million tokens.
        if let Some(tokens) = self.window {
            variables.push((
                "CLAUDE_CODE_MAX_CONTEXT_TOKENS".to_owned(),
                tokens.to_string(),
            ));
        }
        variables
    }

    /// The value of Claude Code's setting `modelPicker`. Its discovery of a gateway's models would
    /// not do, since that keeps only Claude's names.
    pub fn picker(&self) -> Value {
        let others = self.listed.iter().filter(|model| **model != self.main);
        let rows: Vec<_> = std::iter::once(&self.main)
            .chain(others)
            .take(MAX_PICKER_ROWS)
            .map(|model| json!({"model": model, "description": "Through ocx"}))
            .collect();
        json!({"options": rows, "replaceBuiltInOptions": true})
    }
}
