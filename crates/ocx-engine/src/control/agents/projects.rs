//! Sets and shows the rules of projects.

use std::path::Path;

use ocx_agent::rules::model_lists;
use ocx_policy::config::{Project, comparable_path};
use ocx_workspace::Place;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::unknown_patterns;
use crate::base::{Error, Result, now_ms};
use crate::control::change::{Field, Removed, Saved, invalid, names, put, put_list, within};
use crate::control::config::ConfigFile;
use crate::home::{Home, Placement};
use crate::ledger::{Ledger, UsageQuery, UsageRow, periods_of};

/// Creates or changes a project.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ProjectPatch {
    /// The folder's whole path.
    pub path: String,
    pub models: Field<Vec<String>>,
    pub usd_per_day: Field<f64>,
    pub usd_per_month: Field<f64>,
    pub model: Field<String>,
    pub check: Field<String>,
    pub check_retries: Field<u32>,
    pub check_timeout_sec: Field<u64>,
    pub reviewer: Field<String>,
}

/// A project, with what it has spent.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProjectView {
    pub path: String,
    #[serde(flatten)]
    pub rules: Project,
    pub today: UsageRow,
    pub this_month: UsageRow,
    /// False once the folder has been moved or removed.
    pub exists: bool,
}

impl ProjectView {
    /// The period whose limit is spent, so that the project's requests are refused.
    pub fn spent_period(&self) -> Option<&'static str> {
        let spent = [&self.today, &self.this_month].map(|row| row.cost_usd.unwrap_or(0.0));
        crate::ledger::spent_period(spent, [self.rules.usd_per_day, self.rules.usd_per_month])
    }
}

/// Reads and edits the rules of projects.
pub struct Projects<'a> {
    pub(crate) home: &'a Home,
    pub(crate) ledger: &'a Ledger,
    pub(crate) config: ConfigFile<'a>,
    /// False on a machine that uses a gateway, whose models are not in this catalog.
    pub knows_models: bool,
}

impl Projects<'_> {
    fn view(&self, path: &str, rules: &Project) -> Result<ProjectView> {
        let [day, month] = periods_of(now_ms());
        let since = |day: String| {
            let query = UsageQuery {
                since: Some(day),
                project: Some(path.to_owned()),
                ..UsageQuery::default()
            };
            self.ledger.usage(&query).map(|rows| UsageRow::total(&rows))
        };
        Ok(ProjectView {
            path: path.to_owned(),
            rules: rules.clone(),
            today: since(day)?,
            this_month: since(format!("{month}-01"))?,
            exists: Path::new(path).is_dir(),
        })
    }

    pub fn list(&self) -> Result<Vec<ProjectView>> {
        let state = self.home.state();
        state
            .config()
            .projects
            .iter()
            .map(|(path, rules)| self.view(path, rules))
            .collect()
    }

    pub fn placement(&self, folder: &Path) -> Placement {
        Placement::of(self.home.state().config(), &[&Place::of(folder)], &[])
    }

    /// The projects whose rules hold in `folder`, innermost first.
    pub fn around(&self, folder: &Path) -> Result<Vec<ProjectView>> {
        let projects = self.placement(folder).projects;
        if projects.is_empty() {
            return Err(Error::NotFound(format!(
                "{} is in no project; `ocx project set` makes one",
                folder.display()
            )));
        }
        projects
            .iter()
            .map(|(path, rules)| self.view(path, rules))
            .collect()
    }

    /// The key under which the config has, or would have, the project of exactly this folder.
    pub(crate) fn key(&self, path: &str) -> Result<String> {
        if !Path::new(path).is_absolute() {
            return Err(invalid("path: give the folder's whole path"));
        }
        let place = Place::of(path.as_ref());
        let state = self.home.reload();
        let stored = |spelling: &str| {
            state
                .config()
                .projects
                .keys()
                .find(|key| comparable_path(key) == comparable_path(spelling))
                .cloned()
        };
        let found = [path, &place.real, &place.in_main_checkout]
            .into_iter()
            .find_map(stored);
        let is_in_both = Path::new(&place.in_main_checkout).is_dir();
        Ok(found.unwrap_or(if is_in_both {
            place.in_main_checkout
        } else {
            place.real
        }))
    }

    pub fn set(&self, patch: &ProjectPatch) -> Result<Saved<ProjectView>> {
        let key = self.key(&patch.path)?;
        let state = self.home.state();
        let root = Place::of(key.as_ref()).root;
        let uncounted = (root != key && !state.config().projects.contains_key(&key)).then(|| {
            format!(
                "Its spending counts from now on. What was spent here before is recorded under \
                 {root}."
            )
        });
        if !Path::new(&patch.path).is_dir() && !state.config().projects.contains_key(&key) {
            return Err(Error::NotFound(format!(
                "there is no folder {}",
                patch.path
            )));
        }
        let models = names("models", patch.models.value().map_or(&[], Vec::as_slice))?;
        let named = [("model", &patch.model), ("reviewer", &patch.reviewer)];
        for (field, model) in named
            .iter()
            .filter_map(|(field, own)| Some((field, own.value()?)))
        {
            if self.knows_models && state.snapshot.resolve(model).is_none() {
                let nearest = state.offer().nearest(model).join(", ");
                return Err(invalid(format!(
                    "{field}: ocx knows no model `{model}`. Nearest: {nearest}"
                )));
            }
        }
        let saved = self.config.edit(|document| {
            let own = &mut document["projects"][&key];
            if own.is_null() {
                *own = serde_json::json!({});
            }
            if patch.models.is_given() {
                put_list(own, "models", &models);
            }
            patch.usd_per_day.write(own, "usdPerDay");
            patch.usd_per_month.write(own, "usdPerMonth");
            patch.model.write(own, "model");
            within(own, "check", |check| {
                patch.check.write(check, "command");
                patch.check_retries.write(check, "retries");
                patch.check_timeout_sec.write(check, "timeoutSec");
                patch.reviewer.write(check, "reviewer");
            });
            let rules: Project =
                serde_json::from_value(own.clone()).map_err(|error| invalid(error.to_string()))?;
            let project = [(key.clone(), rules)];
            let needed = project[0]
                .1
                .model
                .iter()
                .chain(&project[0].1.check.reviewer);
            let lists = model_lists::all(None, &project, None);
            match needed.into_iter().find(|model| {
                lists
                    .iter()
                    .any(|list| !list.can_serve(&state.snapshot, model))
            }) {
                Some(model) => Err(invalid(format!(
                    "models: the project uses {model}, so its list must allow that"
                ))),
                None => Ok(()),
            }
        })?;
        let state = self.home.state();
        let rules = state
            .config()
            .projects
            .get(&key)
            .cloned()
            .unwrap_or_default();
        let saved = saved.warn(unknown_patterns(
            &state.snapshot,
            if self.knows_models { &models } else { &[] },
        ));
        Ok(saved.warn(uncounted).reply(self.view(&key, &rules)?))
    }

    /// What the project has spent stays in the ledger.
    pub fn remove(&self, path: &str) -> Result<Saved<Removed>> {
        let key = self.key(path)?;
        let saved = self.config.edit(|document| {
            if document["projects"].get(&key).is_none() {
                return Err(Error::NotFound(format!(
                    "{key} is no project; see `ocx project list`"
                )));
            }
            within(document, "projects", |all| put(all, &key, ()));
            Ok(())
        })?;
        Ok(saved.removed(key))
    }
}
