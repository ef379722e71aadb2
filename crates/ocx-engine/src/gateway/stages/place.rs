//! Finds the run and the projects that a request belongs to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ocx_agent::{Session, SessionEvent, clients};
use ocx_policy::config::Config;
use ocx_wire::identity::Identity;
use ocx_wire::turn::Turn;
use ocx_workspace::Place;

use crate::agents::Handle;
use crate::base::offload;
use crate::gateway::boundary::{Incoming, Purpose};
use crate::gateway::shared::Gateway;
use crate::home::Placement;
use crate::home::runs::{self, RemoteRules, RunSettings};
use ocx_policy::config::is_within;

/// A folder can become a repository or a link, though rarely.
const PLACE_LIFETIME: Duration = Duration::from_secs(60);
const MAX_FOLDER_BYTES: usize = 2000;

/// The id of the run that a request names.
pub fn named_run(incoming: &Incoming) -> Option<String> {
    let id = incoming.header(runs::HEADER).filter(|id| runs::is_id(id))?;
    Some(incoming.principal.scoped(&id))
}

pub fn run_settings(gateway: &Gateway, incoming: &Incoming, id: &str) -> Arc<RunSettings> {
    let load = || {
        let mut settings = runs::settings(&gateway.home.paths, id);
        if let Some(usd) = incoming.header(runs::BUDGET_HEADER) {
            settings.budget_usd = usd.parse().ok();
        }
        if let Some(rules) = incoming
            .header(runs::RULES_HEADER)
            .and_then(|own| RemoteRules::decode(&own))
        {
            (settings.checks, settings.folder, settings.projects) =
                (rules.checks, rules.folder, rules.projects);
        }
        Arc::new(settings)
    };
    gateway.runs.lock().get_or_insert_ref(id, load).clone()
}

fn locate(gateway: &Gateway, incoming: &Incoming, folder: &str) -> Arc<Place> {
    if !incoming.principal.local {
        return Arc::new(Place::named(folder));
    }
    let known = gateway.places.lock().get(folder).cloned();
    if let Some((_, place)) = known.filter(|(at, _)| at.elapsed() < PLACE_LIFETIME) {
        return place;
    }
    let place = Arc::new(offload(true, || Place::of(folder.as_ref())));
    gateway
        .places
        .lock()
        .put(folder.to_owned(), (Instant::now(), place.clone()));
    place
}

/// A request is in every project that its session or its run is in, or that its session has ever been
/// in or was forked from, since its history may hold that project's code.
pub fn place(
    gateway: &Gateway,
    config: &Config,
    incoming: &Incoming,
    (identity, turn): (&Identity, &Turn<'_>),
    session: &Handle<Session>,
    run: &RunSettings,
) -> Arc<Placement> {
    if let Purpose::Helper(helper) = &incoming.purpose {
        return helper.placement.clone();
    }
    let known = session.get();
    let source = identity
        .forked_from
        .as_deref()
        .map(|thread| gateway.sessions.open(Some(thread)).0.get());
    let own = known
        .folder()
        .map(str::to_owned)
        .or_else(|| clients::of(identity.client).session_folder(turn));
    let folders = own
        .iter()
        .chain(&run.folder)
        .map(String::as_str)
        .chain(source.iter().filter_map(|own| own.folder()));
    let places: Vec<_> = folders
        .filter(|folder| folder.len() <= MAX_FOLDER_BYTES)
        .map(|folder| locate(gateway, incoming, folder))
        .collect();
    let places: Vec<_> = places.iter().map(Arc::as_ref).collect();
    let earlier: Vec<_> = source
        .iter()
        .chain([&known])
        .flat_map(|own| own.projects().clone())
        .collect();
    drop(known);
    // The gateway's own projects name folders of its own machine.
    let mut placement = match incoming.principal.member {
        Some(_) => Placement {
            projects: Vec::new(),
            name: places.first().map(|own| own.root.clone()),
        },
        None => Placement::of(
            config,
            &places,
            &Vec::from_iter(earlier.iter().map(|(folder, _)| folder.clone())),
        ),
    };
    let join = |project: &String, rules| {
        session.record(SessionEvent::ProjectJoined {
            project: project.clone(),
            rules,
        })
    };
    placement
        .projects
        .iter()
        .for_each(|(project, _)| _ = join(project, None));
    // A launcher sends the rules of its own folder as they are now, and knows nothing of the session's past.
    let mut sent = run.projects.clone();
    for (folder, rules) in earlier {
        let is_current = run
            .folder
            .as_ref()
            .is_some_and(|own| is_within(own, &folder))
            || sent.iter().any(|(own, _)| *own == folder);
        sent.extend(rules.filter(|_| !is_current).map(|rules| (folder, *rules)));
    }
    sent.iter()
        .for_each(|(project, rules)| _ = join(project, Some(Box::new(rules.clone()))));
    placement.projects.splice(..0, sent);
    let repository = placement.name.take().filter(|_| config.records_text());
    placement.name = placement
        .projects
        .first()
        .map(|(folder, _)| folder.clone())
        .or(repository);
    Arc::new(placement)
}
