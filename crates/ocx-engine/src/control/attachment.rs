//! Pointing Codex at the proxy, keeping its catalog current, and letting go again.

use std::path::{Path, PathBuf};

use ocx_codex::binary::is_at_least;
use ocx_codex::document::Document;
use ocx_codex::home::{CodexHome, Login};
use ocx_codex::journal::Journal;
use ocx_codex::setting::Setting;
use ocx_codex::wiring::{self, Wiring};
use ocx_codex::{Advice, files};
use ocx_policy::catalog;
use ocx_policy::offer::Offer;
use ocx_policy::snapshot::Snapshot;
use ocx_wire::object;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::handle::Control;
use crate::base::{Error, Result};
use crate::home::State;
use crate::home::paths::Paths;
use crate::home::runtime::{self, Running, Token};

/// The first Codex known to fetch a provider table's `model_catalog_url`.
const LIVE_CATALOG_SINCE: u32 = 177;

const RESTART: &str = "A running Codex reads the catalog file once. Restart it (the app, the IDE \
                       extension, or `codex app-server daemon restart`) to see the change.";

pub fn no_models() -> Advice {
    Advice::new(
        "No provider is set up",
        "Set a key such as ANTHROPIC_API_KEY, start a local server such as Ollama, or run `ocx \
         provider add NAME` (`ocx provider presets` lists the names).",
    )
}

/// What came of rebuilding the catalog.
#[derive(Debug, Deserialize, JsonSchema, Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Refresh {
    Committed {
        changed: bool,
        degraded: bool,
        notices: Vec<String>,
    },
    Failed {
        reason: String,
        retryable: bool,
    },
}

/// Takes ocx out of Codex's config, with or without a readable config of our own. Returns the
/// settings set aside.
pub fn restore(
    paths: &Paths,
    home: &CodexHome,
    snapshot: Option<&Snapshot>,
) -> Result<Option<Vec<String>>> {
    if !paths.journal().exists() {
        return Ok(None);
    }
    detach(
        &mut Journal::open(&paths.journal(), &home.config_path())?,
        snapshot,
    )
}

/// As [`restore`], and also takes out marked lines that the journal does not know. Another home's
/// proxy may have written those, so this is only for a user who asks.
pub fn restore_marked(
    paths: &Paths,
    home: &CodexHome,
    snapshot: Option<&Snapshot>,
) -> Result<Option<Vec<String>>> {
    let mut journal = Journal::open(&paths.journal(), &home.config_path())?;
    journal.adopt_marked()?;
    detach(&mut journal, snapshot)
}

fn detach(journal: &mut Journal, snapshot: Option<&Snapshot>) -> Result<Option<Vec<String>>> {
    if !journal.is_attached() {
        return Ok(None);
    }
    let aside = journal
        .restore(|name| snapshot.map_or(name.contains('/'), |snapshot| snapshot.needs_ocx(name)))?;
    if let Some(Err(error)) = journal
        .config_path()
        .parent()
        .map(|home| CodexHome(home.to_owned()).forget_cached_catalog())
    {
        tracing::warn!("{error}");
    }
    Ok(Some(aside))
}

impl Control {
    pub(super) fn journal(&self) -> Result<Journal> {
        Ok(Journal::open(
            &self.home.paths.journal(),
            &self.home.codex.config_path(),
        )?)
    }

    pub fn is_attached(&self) -> bool {
        self.home.paths.journal().exists()
            && self.journal().is_ok_and(|journal| journal.is_attached())
    }

    /// The catalog as JSON. With `list`, the plain OpenAI list is added beside Codex's.
    pub fn catalog(&self, offer: &Offer<'_>, also: &[String], list: bool) -> String {
        let wanted = offer.entries().any(|entry| entry.is_native());
        let natives = wanted
            .then(|| {
                files::read(&self.home.paths.native_catalog())
                    .ok()
                    .flatten()
            })
            .flatten()
            .unwrap_or_default();
        let mut document = object! {"models": catalog::codex_models(offer, &natives, also)};
        document.set_some("object", list.then_some("list"));
        document.set_some("data", list.then(|| catalog::openai_models(offer)));
        document.encoded()
    }

    pub fn attach(&self) -> Result<Refresh> {
        let mut journal = self.journal()?;
        if let Some(conflict) = wiring::foreign_routing(&journal.base()?) {
            return Err(Error::Conflict(conflict.to_string()));
        }
        self.refresh(&mut journal, true)
    }

    pub fn detach(&self) -> Result<Option<Vec<String>>> {
        restore(
            &self.home.paths,
            &self.home.codex,
            Some(&self.reload().snapshot),
        )
    }

    /// Rebuilds the catalog file and, while attached, our settings in Codex's config.
    pub fn sync(&self) -> Result<Refresh> {
        let mut journal = self.journal()?;
        let attached = journal.is_attached();
        if attached && let Some(conflict) = wiring::foreign_routing(&journal.base()?) {
            detach(&mut journal, Some(&self.reload().snapshot))?;
            return Err(Error::Conflict(format!("ocx has detached. {conflict}")));
        }
        self.refresh(&mut journal, attached)
    }

    fn refresh(&self, journal: &mut Journal, attach: bool) -> Result<Refresh> {
        let state = self.reload();
        let offer = state.offer();
        let path = self.home.paths.catalog();
        let text = self.catalog(&offer, &[], false);
        let changed = files::read(&path)?.as_ref() != Some(&text);
        let empty = offer.default_model().is_none();
        let mut notices = Vec::from_iter(empty.then(|| no_models().to_string()));
        if attach && !empty && (changed || !journal.is_attached()) {
            self.check_catalog(&text)?;
        }
        if changed {
            files::write(&path, &text)?;
        }
        if !attach {
            return Ok(Refresh::Committed {
                changed,
                degraded: false,
                notices,
            });
        }

        let running = runtime::running(&self.home.paths)
            .ok_or_else(|| Error::Conflict("no proxy is running".to_owned()))?;
        let lacks_natives = state.login == Login::ApiKey && state.snapshot.known.natives.is_empty();
        let needs_file = match state.login {
            Login::ChatGpt => false,
            Login::ApiKey => !lacks_natives,
            Login::None => !self
                .providers
                .discovery
                .codex_version()
                .is_some_and(|version| is_at_least(&version, LIVE_CATALOG_SINCE)),
        };
        let token = self
            .needs_token(&state, &running)
            .then(|| Token::Use.stored(&self.home.paths))
            .transpose()?;
        let was_attached = journal.is_attached();
        let before = files::read(journal.config_path())?;
        journal.forget_aside(|name| offer.find(name).is_none());
        journal.apply(|own| {
            let wiring = self.wiring(
                &offer,
                own,
                &running,
                needs_file.then(|| path.clone()),
                token.clone().map(wiring::Token::Literal),
            );
            // With nothing to offer, Codex is left as it is until a provider is added.
            Ok(if empty && !offer.signed_in {
                Vec::new()
            } else {
                wiring.settings(own)
            })
        })?;
        if changed || !was_attached {
            self.home.codex.forget_cached_catalog()?;
        }
        if lacks_natives {
            notices.push(
                "`codex` is not on PATH, so its own models cannot be listed beside routed ones."
                    .to_owned(),
            );
        }
        notices.extend((needs_file && was_attached && changed).then(|| RESTART.to_owned()));
        let changed = changed || files::read(journal.config_path())? != before;
        Ok(Refresh::Committed {
            changed,
            degraded: lacks_natives,
            notices,
        })
    }

    fn needs_token(&self, state: &State, running: &Running) -> bool {
        running.needs_token || state.config().require_token
    }

    pub(super) fn check_catalog(&self, text: &str) -> Result<()> {
        let Some(codex) = self.providers.discovery.codex() else {
            return Ok(());
        };
        let trial = self.home.paths.scratch().join("catalog.json");
        files::write(&trial, text)?;
        let checked = codex.check_catalog(&self.home.paths.scratch(), &trial);
        checked.map_err(|error| {
            Error::Failed(format!(
                "Codex refused the new catalog, so it was not put in place: {error}"
            ))
        })
    }

    fn wiring(
        &self,
        offer: &Offer<'_>,
        own: &Document,
        running: &Running,
        catalog_file: Option<PathBuf>,
        token: Option<wiring::Token>,
    ) -> Wiring {
        let config = &offer.snapshot.config;
        let needs_model = match own.str("model") {
            Some(model) => !offer.signed_in && !offer.snapshot.needs_ocx(model),
            // Codex would take the first of the list, which the roster has changed.
            None => !offer.signed_in || offer.roster(false).iter().any(|row| row.entry.is_ok()),
        };
        let preferred = offer
            .preferred(None)
            .filter(|_| config.sync_codex_subagent_defaults);
        Wiring {
            base_url: running.url("/v1"),
            signed_in: offer.signed_in,
            catalog_file,
            token,
            model: offer
                .default_model()
                .filter(|_| needs_model)
                .map(|entry| entry.slug.clone()),
            v2_flag_off: config.needs_v2_flag_off(),
            subagent_default: preferred.map(|preferred| (preferred.model, preferred.effort)),
        }
    }

    /// What sends one run of Codex through `running`. A resumed thread keeps its own model where it
    /// can.
    pub fn overrides(
        &self,
        running: &Running,
        signed_in: bool,
        catalog: Option<&Path>,
        resuming: bool,
    ) -> Result<Overrides> {
        let state = self.reload();
        let now = self.home.codex.config()?;
        let own = if self.is_attached() {
            self.journal()?.base()?
        } else {
            now.clone()
        };
        let variable = Token::Use.variables()[0];
        let token = self
            .needs_token(&state, running)
            .then(|| Token::Use.stored(&self.home.paths))
            .transpose()?;
        let offer = Offer {
            snapshot: &state.snapshot,
            signed_in,
        };
        let mut wiring = self.wiring(
            &offer,
            &own,
            running,
            catalog.map(Path::to_owned),
            token.as_ref().map(|_| wiring::Token::Variable(variable)),
        );
        // While attached, the file already names a model that works.
        wiring.model = wiring.model.filter(|_| {
            now.str("model") == own.str("model") && !(resuming && own.str("model").is_none())
        });
        let mut settings = wiring.settings(&own);
        if signed_in {
            // The table lets threads from before the sign-in resume.
            settings.push(Setting::new("model_provider", "openai"));
            settings.extend(wiring.provider_table());
        }
        Ok(Overrides {
            settings,
            environment: token.map(|token| (variable, token)),
        })
    }
}

/// What one run of Codex is given on its command line and in its environment.
pub struct Overrides {
    pub settings: Vec<Setting>,
    pub environment: Option<(&'static str, String)>,
}
