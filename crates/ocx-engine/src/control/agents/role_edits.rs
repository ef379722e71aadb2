//! Creating, changing and removing roles.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ocx_codex::document::Document;
use ocx_codex::roles::{self, BUILT_IN, Role, RoleEdit};
use ocx_codex::teams::TEAMS;
use ocx_codex::{Advice, files, project};

use ocx_policy::effort;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fallback::FallbackPatch;
use super::role_settings::RoleSettingsPatch;
use super::role_view::RoleSettings;
use super::roles::{RoleView, Roles};
use crate::base::{Error, Result};
use crate::control::change::{Field, Removed, Saved, invalid};

/// The role that a change was made to.
#[derive(Debug, JsonSchema, Serialize)]
pub struct ChangedRole {
    /// The role, or null for a built-in role that has no file.
    pub role: Option<RoleView>,
    #[serde(flatten)]
    pub settings: RoleSettings,
}

/// The roles of a team that was written, and how to use them.
#[derive(Debug, JsonSchema, Serialize)]
pub struct InstalledTeam {
    pub roles: Vec<RoleView>,
    pub prompt: &'static str,
    pub server: &'static str,
}

/// Asks for a ready team.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TeamRequest {
    pub team: String,
    /// The model for every role of the team. Without one, each inherits its parent's.
    pub model: Option<String>,
    /// Replace roles of the same names.
    pub force: bool,
}

/// Creates or changes one role.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolePatch {
    pub name: String,
    /// The role's file, where two roles have this name.
    pub path: Option<PathBuf>,
    #[serde(flatten)]
    pub edit: RoleEdit,
    /// The fallback chain for the role's model, which is stored in ocx's config.
    pub fallback: Option<Vec<String>>,
    #[serde(flatten)]
    pub settings: RoleSettingsPatch,
}

/// Whether a client has this role even without a file.
fn is_built_in(name: &str) -> bool {
    ocx_policy::config::CLAUDE_CODE_ROLES.contains(&name)
        || BUILT_IN.iter().any(|role| role.name == name)
}

impl Roles<'_> {
    /// The user's own roles, or else those that the project's root holds.
    fn roles_to_edit(&self, project: Option<&Path>) -> Vec<Role> {
        let mut found = self.files(project);
        found.retain(|role| role.project == project.is_some());
        found
    }

    fn find_role(&self, name: &str, file: Option<&Path>, project: Option<&Path>) -> Result<Role> {
        let found = self
            .roles_to_edit(project)
            .into_iter()
            .find(|role| role.name == name && file.is_none_or(|file| role.path == file));
        let place = file
            .map(|file| format!(" at {}", file.display()))
            .unwrap_or_default();
        found.ok_or_else(|| Error::NotFound(format!("there is no role file for `{name}`{place}")))
    }

    /// The role of this name, or a blank one with the path that it would get.
    fn role_to_edit(
        &self,
        name: &str,
        file: Option<&Path>,
        project: Option<&Path>,
    ) -> Result<Role> {
        let found = self.find_role(name, file, project);
        if found.is_ok() || file.is_some() {
            return found;
        }
        let dir = project.map_or(self.home.codex.roles_dir(), project::roles_dir);
        Ok(Role {
            name: name.to_owned(),
            path: roles::new_path(&dir, name)?,
            project: project.is_some(),
            ..Role::default()
        })
    }

    /// Changes a role's table in the config that declares it.
    fn edit_declaration(
        &self,
        role: &Role,
        change: impl Fn(&mut dyn toml_edit::TableLike),
    ) -> Result<()> {
        let Some(path) = &role.declared_in else {
            return Ok(());
        };
        let edit = |config: &mut Document| {
            config
                .root_mut()
                .get_mut("agents")
                .and_then(|all| all.as_table_like_mut())
                .map(&change);
        };
        if !role.project {
            return self.attachment.edit_codex(|config| {
                edit(config);
                Ok(())
            });
        }
        let mut config = Document::open(path)?;
        edit(&mut config);
        Ok(files::write(
            path,
            &config.render().map_err(Error::Failed)?,
        )?)
    }

    /// Refuses an edit that brings in something for which Codex would skip the role.
    fn check_with_codex(&self, role: &Role, text: &str) -> Result<()> {
        let versions = [
            Document::open(&role.path)?,
            Document::parse(text).map_err(invalid)?,
        ];
        let verdicts = self.refused_keys(&versions).unwrap_or_default();
        let [before, after] = &verdicts[..] else {
            return Ok(());
        };
        match after
            .iter()
            .find(|new| before.iter().all(|old| old.problem != new.problem))
        {
            Some(new) => Err(invalid(format!("{}, so nothing was written", new.problem))),
            None => Ok(()),
        }
    }

    pub fn set(&self, patch: &RolePatch, project: Option<&Path>) -> Result<Saved<ChangedRole>> {
        let state = self.home.reload();

        let mut edit = patch.edit.clone();
        let before = self.role_to_edit(&patch.name, patch.path.as_deref(), project)?;
        let is_known = is_built_in(&patch.name)
            || self
                .files(project)
                .iter()
                .any(|role| role.name == patch.name);

        // A file would replace the instructions of a built-in role.
        if is_known
            && !patch.settings.is_empty()
            && edit == RoleEdit::default()
            && patch.fallback.is_none()
        {
            return Ok(self
                .set_settings(&patch.name, &patch.settings)?
                .reply(self.changed_role(&before, project)));
        }
        let model = edit
            .model
            .clone()
            .or(before.model.clone())
            .filter(|model| !model.is_empty());
        let entry = model.as_ref().and_then(|model| state.offer().usable(model));
        edit.effort = edit.effort.map(|effort| effort.trim().to_lowercase());
        let mut effort_warning = None;
        match (
            entry,
            edit.effort.as_ref().filter(|effort| !effort.is_empty()),
        ) {
            (Some(entry), Some(effort))
                if entry.accepts(effort) && before.effort.as_ref() == Some(effort) => {}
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
            (Some(entry), None) if !entry.efforts.is_empty() => {
                let (model, offered) = (&entry.slug, entry.efforts.join(", "));
                if edit.effort.is_some() && effort::all().any(|own| !entry.accepts(own)) {
                    effort_warning = Some(format!(
                        "It takes its parent's effort, and a spawn fails if {model} lacks that \
                         (it offers: {offered})."
                    ));
                }
                if edit.model.is_some() && edit.effort.is_none() {
                    let kept = before.effort.as_deref().or(entry.default_effort.as_deref());
                    edit.effort = kept
                        .and_then(|own| effort::snap(own, &entry.efforts))
                        .map(str::to_owned);
                    let changed = edit
                        .effort
                        .as_ref()
                        .filter(|own| before.effort.as_ref() != Some(own));
                    effort_warning = changed.map(|own| {
                        format!(
                            "Its effort is now {own}, since a spawn fails at one that {model} \
                             lacks (it offers: {offered})."
                        )
                    });
                }
            }
            _ => {}
        }
        let path = before.path.clone();
        let text = roles::edited(&before, &edit)?;
        self.check_with_codex(&before, &text)?;
        let mut saved = Saved::done().for_new_sessions().warn(effort_warning);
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
        self.edit_declaration(&before, |all| {
            let table = all
                .get_mut(&before.name)
                .and_then(|own| own.as_table_like_mut());
            if let Some(table) = table.filter(|table| !table.contains_key("config_file")) {
                let file = path.file_name().unwrap_or_default().to_string_lossy();
                table.insert("config_file", toml_edit::value(format!("agents/{file}")));
            }
        })?;
        if !patch.settings.is_empty() {
            saved = saved.warn(self.set_settings(&patch.name, &patch.settings)?.warnings);
        }
        if let Some(project) = project {
            self.note_project(project)?;
        }
        let changed = self.changed_role(&before, project);
        let had_chain = |old: &&String| {
            state
                .config()
                .subagent_model_fallback_by_model
                .contains_key(*old)
                && model.as_ref() != Some(*old)
                && patch.fallback.is_none()
        };
        saved = saved.warn(before.model.as_ref().filter(had_chain).map(|old| {
            format!("The fallback chain belongs to {old}, so it no longer covers this role.")
        }));
        let problems = changed
            .role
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
            .warn(self.delegation.encrypted_task_warning(project))
            .reply(changed))
    }

    fn changed_role(&self, role: &Role, project: Option<&Path>) -> ChangedRole {
        ChangedRole {
            role: self
                .list(project)
                .into_iter()
                .find(|view| view.role.path == role.path),
            settings: RoleSettings::of(self.home.state().config(), &role.name),
        }
    }

    fn set_chain(&self, model: &str, chain: Vec<String>) -> Result<Vec<Advice>> {
        let unknown = self.catalog.warn_of_unknown(&chain);
        self.delegation.set_fallback(&FallbackPatch {
            by_model: Field::Set([(model.to_owned(), Some(chain))].into()),
            ..Default::default()
        })?;
        Ok(unknown)
    }

    /// Removes a role. Where two files have this name, `file` chooses; without it, the file that
    /// Codex uses is removed.
    pub fn remove(
        &self,
        name: &str,
        file: Option<&Path>,
        project: Option<&Path>,
    ) -> Result<Saved<Removed>> {
        let role = self.find_role(name, file, project)?;
        self.edit_declaration(&role, |all| drop(all.remove(name)))?;
        let is_shared = self
            .files(project)
            .iter()
            .any(|other| other.declared_in.is_some() && other.path == role.path);
        if role.path.symlink_metadata().is_ok() && !is_shared {
            std::fs::remove_file(&role.path)
                .map_err(|error| ocx_codex::Error::file(&role.path, error))?;
        }
        let same_name = self
            .files(project)
            .into_iter()
            .find(|other| other.name == name);
        let has_rules = super::role_settings::has_settings(self.home.state().config(), name);
        let stays = (has_rules && is_built_in(name)).then(|| {
            format!(
                "The built-in role {name} stays, with the rules and the budget that ocx has for \
                 it."
            )
        });
        if has_rules && same_name.is_none() && project.is_none() && stays.is_none() {
            self.remove_settings(name)?;
        }
        Ok(Saved::done()
            .for_new_sessions()
            .warn(stays)
            .warn(
                same_name
                    .map(|other| format!("{} has this name too, and stays.", other.path.display())),
            )
            .removed(role.path.display()))
    }

    /// Moves each `model_fallback` line into ocx's config. Returns the roles that were changed.
    pub fn move_legacy_fallbacks(&self, project: Option<&Path>) -> Result<Vec<String>> {
        let mut moved = Vec::new();
        for RoleView {
            role, mut fallback, ..
        } in self
            .list(project)
            .into_iter()
            .filter(|view| !view.role.legacy_fallback.is_empty())
        {
            let Some(model) = &role.model else { continue };
            fallback.extend(role.legacy_fallback.iter().cloned());
            fallback.retain(|own| {
                self.home.state().snapshot.canonical(own)
                    != self.home.state().snapshot.canonical(model)
            });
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
    pub fn unpin(&self, role: &Role) -> Result<()> {
        Ok(files::write(
            &role.path,
            &roles::without(&role.path, &["model", "model_reasoning_effort"])?,
        )?)
    }

    pub fn install_requested_team(&self, request: &TeamRequest) -> Result<Saved<InstalledTeam>> {
        let members = TEAMS
            .iter()
            .filter(|team| team.name == request.team)
            .flat_map(|team| &team.members);
        let models = members
            .filter_map(|member| {
                Some((
                    member.name.to_owned(),
                    request.model.clone().filter(|model| !model.is_empty())?,
                ))
            })
            .collect();
        let mut saved = self.install_team(&request.team, &models, None, request.force)?;
        saved.note = Some(format!(
            "The team is installed. Try this prompt: {}\n{}",
            saved.state.prompt, saved.state.server
        ));
        Ok(saved)
    }

    /// Writes a team's role files. `models` maps roles to models, and a role without one inherits
    /// its parent's.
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
        if let Some(unknown) = models.keys().find(|name| !is_member(name)) {
            return Err(invalid(format!("{} has no member `{unknown}`", team.name)));
        }
        if let Some(role) = self
            .roles_to_edit(project)
            .iter()
            .find(|role| is_member(&role.name) && !overwrite)
        {
            return Err(Error::Conflict(format!(
                "{} exists, so nothing was written. Choose to replace roles of the same names \
                 (--force in a terminal), or keep yours",
                role.path.display()
            )));
        }
        let state = self.home.reload();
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
                ..RolePatch::default()
            };
            written.extend(self.set(&patch, project)?.state.role);
        }
        let routed = models.values().any(|model| state.snapshot.needs_ocx(model));
        saved = saved
            .warn(
                self.catalog
                    .warn_of_unknown(models.values().collect::<indexmap::IndexSet<_>>()),
            )
            .warn(routed.then(|| "Roles on routed models need ocx.".to_owned()));
        Ok(saved
            .warn(self.delegation.encrypted_task_warning(None))
            .warn(self.delegation.thread_limit_note(project))
            .reply(InstalledTeam {
                roles: written,
                prompt: team.prompt,
                server: team.server,
            }))
    }
}
