//! Holds a request to the lists of models that apply to it. Every such list is this one rule.

use ocx_policy::fits;
use ocx_policy::plan::Plan;
use ocx_policy::route::Resolved;
use ocx_policy::snapshot::{Snapshot, Visibility};
use ocx_wire::failure::{Failure, Kind};

use super::models;
use ocx_policy::config::Project;

/// Whose list it is.
#[derive(Clone, Debug, PartialEq)]
pub enum ListOwner {
    Member,
    Children,
    /// By its folder.
    Project(String),
}

/// The models that someone may use. A pattern may end in `*`, and a combo brings its targets along.
#[derive(Clone, Debug)]
pub struct ModelList<'a> {
    pub owner: ListOwner,
    pub patterns: &'a [String],
    /// The first choice for a request that has to be moved.
    pub preferred: Option<&'a String>,
}

/// The lists that hold for a request: a member's, those of its projects, and the one for children.
pub fn all<'a>(
    of_member: Option<&'a [String]>,
    projects: &'a [(String, Project)],
    for_children: Option<&'a [String]>,
) -> Vec<ModelList<'a>> {
    let plain = |owner, patterns: Option<&'a [String]>| {
        Some(ModelList {
            owner,
            patterns: patterns?,
            preferred: None,
        })
    };
    let of_projects = projects.iter().map(|(folder, project)| ModelList {
        owner: ListOwner::Project(folder.clone()),
        patterns: &project.models,
        preferred: project.model.as_ref(),
    });
    let lists = plain(ListOwner::Member, of_member)
        .into_iter()
        .chain(of_projects)
        .chain(plain(ListOwner::Children, for_children));
    lists.filter(|list| !list.patterns.is_empty()).collect()
}

impl ModelList<'_> {
    pub fn allows(&self, snapshot: &Snapshot, model: &str) -> bool {
        let model = snapshot.canonical(model);
        let is_match =
            |pattern: &String| fits(pattern, &model) || snapshot.canonical(pattern) == model;
        self.patterns.iter().any(is_match)
    }

    /// Whether `target` may serve a request for `requested`.
    fn allows_target(&self, snapshot: &Snapshot, requested: &str, target: &str) -> bool {
        self.allows(snapshot, target)
            || self.allows(snapshot, requested)
                && targets(snapshot, requested).iter().any(|own| own == target)
    }

    /// Whether the list allows `requested`, or one of its targets.
    pub fn can_serve(&self, snapshot: &Snapshot, requested: &str) -> bool {
        self.allows(snapshot, requested)
            || targets(snapshot, requested)
                .iter()
                .any(|own| self.allows(snapshot, own))
    }

    /// The rule, as it ends the sentence "… is not allowed".
    fn name(&self) -> String {
        match &self.owner {
            ListOwner::Member => "for this member".to_owned(),
            ListOwner::Project(folder) => format!("in the project {folder} (`ocx project show`)"),
            ListOwner::Children => "for sub-agents (`ocx agent models`)".to_owned(),
        }
    }

    pub fn refusal(&self, model: &str) -> Failure {
        let allowed = self.patterns.join(", ");
        let message = match self.owner {
            ListOwner::Member => {
                format!("You may not use {model} on this gateway. Pick one of: {allowed}.")
            }
            _ => format!(
                "{model} is not allowed {}, so it was not called. The allowed models are: {allowed}.",
                self.name()
            ),
        };
        Failure::new(Kind::Forbidden, message)
    }
}

/// The models of a combo. Any other name has none.
fn targets(snapshot: &Snapshot, name: &str) -> Vec<String> {
    let Some(Resolved::Combo(id)) = snapshot.resolve(name) else {
        return Vec::new();
    };
    let targets = snapshot.config.combos[&id].targets.iter();
    targets
        .map(|target| snapshot.canonical(&target.name()))
        .collect()
}

/// For a request whose model a list rules out: the first model of that list that can serve it, with the
/// reason. A member is refused instead, since a gateway does not choose for them.
pub fn substitute(
    snapshot: &Snapshot,
    lists: &[ModelList<'_>],
    requested: &str,
    can_serve: impl Fn(&str) -> bool,
) -> Option<(String, String)> {
    let list = lists
        .iter()
        .find(|list| list.owner != ListOwner::Member && !list.can_serve(snapshot, requested))?;
    let matching = |pattern: &String| {
        if !pattern.ends_with('*') {
            return Vec::from_iter(
                snapshot
                    .resolve(pattern)
                    .map(|_| snapshot.canonical(pattern)),
            );
        }
        let mut entries: Vec<_> = snapshot
            .entries
            .values()
            .filter(|own| fits(pattern, &own.slug))
            .collect();
        entries.retain(|own| own.visibility != Visibility::Disabled);
        entries.sort_by_key(|own| own.visibility != Visibility::Listed);
        entries.into_iter().map(|own| own.slug.clone()).collect()
    };
    let mut candidates = list
        .preferred
        .into_iter()
        .chain(list.patterns)
        .flat_map(matching);
    let model = candidates
        .find(|model| lists.iter().all(|own| own.allows(snapshot, model)) && can_serve(model))?;
    Some((model, format!("{requested} is not allowed {}", list.name())))
}

/// Takes out of `plan` what a list does not allow, and fails if that leaves nothing.
pub fn keep_to(
    snapshot: &Snapshot,
    lists: &[ModelList<'_>],
    requested: &str,
    plan: &mut Plan,
) -> Result<(), Failure> {
    for list in lists {
        let why = match list.owner {
            ListOwner::Member => "this member may not use it".to_owned(),
            _ => format!("it is not allowed {}", list.name()),
        };
        let has_candidate = models::restrict(plan, &why, |own| {
            list.allows_target(snapshot, requested, &own.target.slug)
        });
        // An allowed model may only be cooling down, which the plan goes on to say.
        let is_only_held_up =
            plan.form != ocx_policy::plan::Form::Direct && list.can_serve(snapshot, requested);
        if !has_candidate && !is_only_held_up {
            return Err(list.refusal(&snapshot.canonical(requested)));
        }
    }
    Ok(())
}
