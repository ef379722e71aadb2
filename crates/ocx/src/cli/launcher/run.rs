//! What a run does before and after its program, whichever that is.

use anyhow::{Result, bail, ensure};
use ocx_engine::control::Control;
use ocx_engine::control::codex::ModelProblem;
use ocx_engine::home::runs::{Run, RunSettings};

use super::terms::Terms;
use crate::cli::terminal::output::{ask, can_ask, note};
use ocx_agent::rules::model_lists;
use ocx_engine::control::team::GatewayInfo;
use ocx_policy::offer::Offer;
use ocx_policy::snapshot::Visibility;

/// Checks a model's name before the program takes over the screen, where an error is harder to see.
pub fn check_model(control: &Control, model: &str, signed_in: bool) -> Result<()> {
    match control.launcher().model_problem(model, signed_in) {
        Some(ModelProblem::Unknown(message)) => bail!(message),
        Some(ModelProblem::Unlisted(message)) => {
            note(format!("warning: {message}"));
            ensure!(
                !can_ask() || ask("Use it all the same?", false)?,
                "nothing was started"
            );
        }
        None => {}
    }
    Ok(())
}

pub fn begin(control: &Control, terms: &Terms) -> Result<Run> {
    Ok(Run::begin(
        &control.home.paths,
        &RunSettings {
            budget_usd: terms.budget_usd,
            checks: terms.checks.clone(),
            folder: terms.folder.clone(),
            projects: Vec::new(),
            keys: control.launcher().fingerprints().variables,
            served: None,
        },
    )?)
}

/// The model that a run in a project starts on when none is named. `usual` is the one that the
/// program would take by itself, and `offered` are all that it can.
pub fn project_model(
    control: &Control,
    terms: &Terms,
    usual: Option<&str>,
    offered: &[String],
) -> Option<String> {
    if let Some(model) = terms.placement.innermost(|own| own.model.clone()) {
        return Some(model);
    }
    let is_allowed = |model: &str| check_in_project(control, terms, model).is_ok();
    let has_list = terms
        .placement
        .projects
        .iter()
        .any(|(_, own)| !own.models.is_empty());
    if !has_list || usual.is_some_and(is_allowed) {
        return None;
    }
    offered.iter().find(|model| is_allowed(model)).cloned()
}

/// The models that a run is offered, the default first.
pub fn offered_models(
    control: &Control,
    gateway: Option<&GatewayInfo>,
    signed_in: bool,
) -> Vec<String> {
    if let Some(info) = gateway {
        return info.models.iter().map(|model| model.id.clone()).collect();
    }
    let state = control.state();
    let offer = Offer {
        snapshot: &state.snapshot,
        signed_in,
    };
    let listed = offer
        .entries()
        .filter(|entry| entry.visibility == Visibility::Listed);
    offer
        .default_model()
        .into_iter()
        .chain(listed)
        .map(|entry| entry.slug.clone())
        .collect()
}

/// Refuses a model that the run's projects rule out, before the program starts.
pub fn check_in_project(control: &Control, terms: &Terms, model: &str) -> Result<()> {
    let state = control.state();
    let lists = model_lists::all(None, &terms.placement.projects, None);
    match lists
        .iter()
        .find(|list| !list.can_serve(&state.snapshot, model))
    {
        Some(list) => bail!(list.refusal(model).message),
        None => Ok(()),
    }
}

/// Gives `terms` the rules of `folder`, and checks its reviewer.
pub fn enter(control: &Control, terms: &mut Terms, folder: &str) -> Result<()> {
    let folder = std::path::absolute(folder)?;
    terms.place(&folder, control.projects().placement(&folder));
    terms
        .checks
        .reviewer
        .iter()
        .try_for_each(|model| check_in_project(control, terms, model))
}
