//! Custom agents: their files, and what Codex makes of them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ocx_codex::roles::{self, Role, RoleEdit};
use ocx_codex::teams::TEAMS;
use ocx_codex::wiring::{self, DEFAULT_EFFORT, DEFAULT_MODEL};
use ocx_codex::{Advice, files};
use ocx_policy::effort;
use ocx_policy::spawn::{self, Explanation, Layers, Setting};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::invalid;
use super::edit::{Removed, Saved};
use super::fallback::FallbackPatch;
use super::field::Field;
use super::handle::Control;
use crate::base::{Error, Result};

/// The role that a change was made to.
#[derive(Debug, JsonSchema, Serialize)]
pub struct ChangedRole {
    pub role: Option<RoleView>,
}

/// The roles of a team that was written, and how to use them.
#[derive(Debug, Serialize)]
pub struct InstalledTeam {
    pub roles: Vec<RoleView>,
    pub prompt: &'static str,
    pub server: &'static str,
}

/// A role, with what ocx keeps for it.
#[derive(Debug, JsonSchema, Serialize)]
pub struct RoleView {
    #[serde(flatten)]
    pub role: Role,
    /// The chain for its model.
    pub fallback: Vec<String>,
}

/// Creates or changes one role.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RolePatch {
    pub name: String,
    #[serde(flatten)]
    pub edit: RoleEdit,
    /// Stored in ocx's config, as the chain for the role's model.
    pub fallback: Option<Vec<String>>,
}

/// A spawn to predict.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SpawnQuery {
    pub role: Option<String>,
    pub parent: Option<String>,
    pub parent_effort: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
}

fn project_dir(project: &Path) -> PathBuf {
    project.join(".codex").join("agents")
}

impl Control {
    fn roles_dir(&self, project: Option<&Path>) -> PathBuf {
        project.map_or(self.home.codex.roles_dir(), project_dir)
    }

    /// The user's roles and then the project's, each with what Codex would skip or ignore.
    pub fn roles(&self, project: Option<&Path>) -> Vec<RoleView> {
        let state = self.state();
        let mut found = roles::read_dir(&self.home.codex.roles_dir(), false);
        for role in self
            .home
            .codex
            .config()
            .map(|config| roles::declared(&config, &self.home.codex.0))
            .unwrap_or_default()
        {
            found.retain(|own| own.path != role.path);
            found.push(role);
        }
        let layers = project.into_iter().flat_map(ocx_codex::project::layers);
        for project in layers.filter(|layer| project_dir(layer) != self.home.codex.roles_dir()) {
            for mut role in roles::read_dir(&project_dir(project), true) {
                if !self.home.codex.trusts(project) {
                    let fix = format!("Start Codex in {} and trust the folder.", project.display());
                    role.flag(true, "the project is not trusted".to_owned(), fix);
                }
                found.push(role);
            }
        }
        let view = |mut role: Role| {
            for warning in self.unknown_models(&role.model) {
                role.flag(
                    false,
                    format!("the model {warning}"),
                    "Correct it with `ocx agent role set --model`.".to_owned(),
                );
            }
            let entry = role
                .model
                .as_ref()
                .and_then(|model| state.offer().usable(model));
            if let Some((entry, effort)) = entry
                .zip(role.effort.clone())
                .filter(|(entry, effort)| !entry.accepts(effort))
            {
                let fix = match &entry.efforts[..] {
                    [] => "Remove model_reasoning_effort: this model has no efforts.".to_owned(),
                    efforts => format!("Use one of {}.", efforts.join(", ")),
                };
                role.flag(
                    false,
                    format!("{} lacks the effort `{effort}`, so spawns fail", entry.slug),
                    fix,
                );
            }
            if let Some(effort) = role
                .effort
                .clone()
                .filter(|effort| role.model.is_none() && !effort::is_known(effort))
            {
                role.flag(
                    false,
                    format!("`{effort}` is not an effort, so spawns fail"),
                    "Correct it with `ocx agent role set --effort`.".to_owned(),
                );
            }
            let chains = &state.config().subagent_model_fallback_by_model;
            RoleView {
                fallback: role
                    .model
                    .as_ref()
                    .and_then(|model| chains.get(model))
                    .cloned()
                    .unwrap_or_default(),
                role,
            }
        };
        found.into_iter().map(view).collect()
    }

    pub fn roles_needing_ocx(&self, project: Option<&Path>) -> Vec<Role> {
        let state = self.state();
        let roles = self.roles(project).into_iter().map(|view| view.role);
        roles
            .filter(|role| {
                role.model
                    .as_ref()
                    .is_some_and(|model| state.snapshot.needs_ocx(model))
            })
            .collect()
    }

    pub fn set_role(
        &self,
        patch: &RolePatch,
        project: Option<&Path>,
    ) -> Result<Saved<ChangedRole>> {
        let state = self.reload();
        let dir = self.roles_dir(project);
        let mut edit = patch.edit.clone();
        let before = roles::read_dir(&dir, false)
            .into_iter()
            .find(|role| role.name == patch.name)
            .unwrap_or_default();
        let model = edit
            .model
            .clone()
            .or(before.model)
            .filter(|model| !model.is_empty());
        let entry = model.as_ref().and_then(|model| state.offer().usable(model));
        edit.effort = edit.effort.map(|effort| effort.trim().to_lowercase());
        match (
            entry,
            edit.effort.as_ref().filter(|effort| !effort.is_empty()),
        ) {
            (Some(entry), Some(effort)) if !entry.efforts.contains(effort) => {
                let offered = if entry.efforts.is_empty() {
                    "none".to_owned()
                } else {
                    entry.efforts.join(", ")
                };
                return Err(invalid(format!(
                    "effort: {} does not offer `{effort}` (it offers: {offered})",
                    entry.slug
                )));
            }
            (None, Some(effort)) if !effort::is_known(effort) => {
                return Err(invalid(format!("effort: `{effort}` is not an effort")));
            }
            // A role that names only a model inherits the parent's effort, and the spawn fails if
            // the model lacks it.
            (Some(entry), None) if edit.model.is_some() && edit.effort.is_none() => {
                let kept = before.effort.as_deref().or(entry.default_effort.as_deref());
                edit.effort = Some(
                    kept.and_then(|effort| effort::snap(effort, &entry.efforts))
                        .unwrap_or_default()
                        .to_owned(),
                );
            }
            _ => {}
        }
        let path = roles::path_for(&dir, &patch.name)?;
        let text = roles::edited(&path, &patch.name, &edit)?;
        let mut saved = Saved::done().for_new_sessions();
        match (&patch.fallback, &model) {
            (Some(chain), Some(model)) => saved = saved.warn(self.set_chain(model, chain.clone())?),
            (Some(chain), None) if !chain.is_empty() => {
                return Err(invalid(
                    "fallback: a chain belongs to a model, so give the role one",
                ));
            }
            _ => {}
        }
        files::write(&path, &text)?;
        let view = self
            .roles(project)
            .into_iter()
            .find(|view| view.role.path == path);
        let problems = view
            .iter()
            .flat_map(|view| &view.role.problems)
            .map(|found| format!("{} {}", found.problem, found.fix));
        let routed = model.filter(|model| state.snapshot.needs_ocx(model));
        let routed = routed.map(|model| {
            format!(
                "This role runs on {model}, so it needs ocx: plain Codex cannot spawn it while \
                 ocx is stopped."
            )
        });
        Ok(saved
            .warn(problems.collect::<Vec<_>>())
            .warn(routed)
            .warn(self.encrypted_task_warning(project))
            .reply(ChangedRole { role: view }))
    }

    fn set_chain(&self, model: &str, chain: Vec<String>) -> Result<Vec<Advice>> {
        let unknown = self.unknown_models(&chain);
        self.set_fallback(&FallbackPatch {
            by_model: Field::Set([(model.to_owned(), Some(chain))].into()),
            ..Default::default()
        })?;
        Ok(unknown)
    }

    pub fn remove_role(&self, name: &str, project: Option<&Path>) -> Result<Saved<Removed>> {
        let role = roles::read_dir(&self.roles_dir(project), false)
            .into_iter()
            .find(|role| role.name == name);
        let role =
            role.ok_or_else(|| Error::NotFound(format!("there is no role file for `{name}`")))?;
        std::fs::remove_file(&role.path)
            .map_err(|error| ocx_codex::Error::file(&role.path, error))?;
        Ok(Saved::done()
            .for_new_sessions()
            .removed(role.path.display()))
    }

    /// Moves each `model_fallback` line into ocx's config. Returns the roles that were changed.
    pub fn move_legacy_fallbacks(&self, project: Option<&Path>) -> Result<Vec<String>> {
        let mut moved = Vec::new();
        for RoleView { role, mut fallback } in self
            .roles(project)
            .into_iter()
            .filter(|view| !view.role.legacy_fallback.is_empty())
        {
            let Some(model) = &role.model else { continue };
            fallback.extend(role.legacy_fallback.iter().cloned());
            self.set_chain(model, fallback)?;
            files::write(
                &role.path,
                &roles::without(&role.path, &[roles::LEGACY_FALLBACK])?,
            )?;
            moved.push(role.name);
        }
        Ok(moved)
    }

    /// Lets a role inherit its parent's model again.
    pub fn unpin_role(&self, role: &Role) -> Result<()> {
        Ok(files::write(
            &role.path,
            &roles::without(&role.path, &["model", "model_reasoning_effort"])?,
        )?)
    }

    /// `models` is by member; one that is left out inherits its parent's.
    pub fn install_team(
        &self,
        team: &str,
        models: &HashMap<String, String>,
        project: Option<&Path>,
        overwrite: bool,
    ) -> Result<Saved<InstalledTeam>> {
        let team = TEAMS
            .iter()
            .find(|known| known.name == team)
            .ok_or_else(|| invalid("the teams are pr-review and ui-debug"))?;
        let is_member = |name: &str| team.members.iter().any(|member| member.name == name);
        if let Some(stranger) = models.keys().find(|name| !is_member(name)) {
            return Err(invalid(format!("{} has no member `{stranger}`", team.name)));
        }
        if let Some(role) = roles::read_dir(&self.roles_dir(project), false)
            .iter()
            .find(|role| is_member(&role.name) && !overwrite)
        {
            return Err(Error::Conflict(format!(
                "{} exists, so nothing was written; --force replaces it",
                role.path.display()
            )));
        }
        let state = self.reload();
        let mut saved = Saved::done().for_new_sessions();
        let mut written = Vec::new();
        for member in &team.members {
            let model = models.get(member.name);
            let effort = model.and_then(|model| {
                effort::snap(member.effort, &state.offer().usable(model)?.efforts)
            });
            let edit = RoleEdit {
                description: Some(member.description.to_owned()),
                instructions: Some(member.instructions.to_owned()),
                model: Some(model.cloned().unwrap_or_default()),
                effort: Some(effort.unwrap_or_default().to_owned()),
                ..RoleEdit::default()
            };
            let patch = RolePatch {
                name: member.name.to_owned(),
                edit,
                fallback: None,
            };
            written.extend(self.set_role(&patch, project)?.state.role);
        }
        let routed = models.values().any(|model| state.snapshot.needs_ocx(model));
        saved = saved
            .warn(self.unknown_models(models.values()))
            .warn(routed.then(|| "Roles on routed models need ocx.".to_owned()));
        Ok(saved
            .warn(self.encrypted_task_warning(None))
            .reply(InstalledTeam {
                roles: written,
                prompt: team.prompt,
                server: team.server,
            }))
    }

    pub fn explain_spawn(&self, query: &SpawnQuery, project: Option<&Path>) -> Result<Explanation> {
        let state = self.state();
        let codex = self.home.codex.config()?;
        let offer = state.offer();
        let name = query.role.as_deref().unwrap_or("default");
        let role = self
            .roles(project)
            .into_iter()
            .map(|view| view.role)
            .rfind(|role| role.name == name && role.is_loaded());
        if role.is_none() && roles::built_in(name).is_none() {
            return Err(Error::NotFound(format!(
                "Codex loads no role `{name}`; see `ocx agent role check`"
            )));
        }
        let text = |path: &str| codex.str(path).map(str::to_owned);
        let synced = offer.preferred(None).filter(|_| {
            state.config().sync_codex_subagent_defaults && !wiring::owns_subagent_default(&codex)
        });
        let own_default = Setting {
            model: text(DEFAULT_MODEL),
            effort: text(DEFAULT_EFFORT),
        };
        let configured =
            text("model").filter(|model| offer.signed_in || state.snapshot.needs_ocx(model));
        let layers = Layers {
            role: role
                .map(|role| Setting {
                    model: role.model,
                    effort: role.effort,
                })
                .unwrap_or_default(),
            argument: Setting {
                model: query.model.clone(),
                effort: query.effort.clone(),
            },
            default: synced.map_or(own_default, |synced| Setting {
                model: Some(synced.model),
                effort: synced.effort,
            }),
            parent: Setting {
                model: query
                    .parent
                    .clone()
                    .or(configured)
                    .or_else(|| offer.default_model().map(|entry| entry.slug.clone())),
                effort: query
                    .parent_effort
                    .clone()
                    .or_else(|| text("model_reasoning_effort")),
            },
        };
        Ok(spawn::explain(&offer, &layers))
    }
}
