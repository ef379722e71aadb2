//! Finds who asks, and loads the state of its agent, its session and its budgets.

use std::sync::Arc;

use ocx_agent::introduction::{introduce, past_spawns};
use ocx_agent::rules::budget::{Budgets, Payer, RunBudget, Scope};
use ocx_agent::{AgentEvent, SessionEvent};
use ocx_policy::route::{Resolved, Target};
use ocx_wire::client::responses;
use ocx_wire::collaboration;
use ocx_wire::identity::{ClientKind, Identity, Source};
use ocx_wire::item::Item;
use ocx_wire::turn::Turn;

use crate::base::now_ms;
use crate::gateway::boundary::{Incoming, Purpose};
use crate::gateway::request::Request;
use crate::gateway::shared::Gateway;

use super::place::{named_run, place, run_settings};
use crate::ledger::{
    ENCRYPTED_TASK, Introduction, Message, Naming, Unreadable, folder_digest, periods_of,
};
use crate::providers::credentials::Caller;

/// More than is stored, so that a key at the cut is still recognised and masked.
const TASK_CHARS: usize = 400;

pub struct Admitted<'r> {
    pub request: Request<'r>,
    /// What the request tells about its agent, for the ledger.
    pub introduction: Introduction,
    /// Set when a rule depends on something that the ledger could not give.
    pub unreadable: Option<Unreadable>,
}

pub async fn admit<'r>(
    gateway: &'r Arc<Gateway>,
    id: &'r str,
    incoming: &'r Incoming,
    turn: &'r Turn<'r>,
) -> Admitted<'r> {
    let mut state = gateway.home.state();
    let named = match state.snapshot.resolve(&turn.model) {
        Some(Resolved::Model(target)) => Some(target),
        _ => None,
    };
    if named.as_ref().is_some_and(Target::is_native) && state.snapshot.known.natives.is_empty() {
        gateway.providers.discovery.inspect_codex().await;
        state = gateway.home.state();
    }
    let identity = identify(incoming, turn);
    let (agent, unreadable_agent) = gateway.agents.open(identity.thread.as_deref());
    // A session holds only choices that can be made again, so no rule fails without it.
    let (session, _) = gateway.sessions.open(identity.session.as_deref());
    let mut request = Request {
        id,
        gateway,
        state,
        incoming,
        turn,
        caller: Caller::from_headers(&incoming.headers),
        agent: match identity.agent_thread() {
            Some(_) => agent,
            None => agent.detached(),
        },
        identity,
        session,
        run: Arc::default(),
        run_id: None,
        placement: Arc::default(),
        budgets: Arc::default(),
        signatures_from: 0,
        named,
    };
    let run_id = join_run(&mut request);
    let arrival = arrive(&request, unreadable_agent);
    let mut introduction = arrival.introduction;
    begin_work(&request, run_id.as_deref(), &mut introduction);
    request.signatures_from = take_signatures_from(&request);
    request.placement = place(
        gateway,
        request.config(),
        incoming,
        (&request.identity, turn),
        &request.session,
        &request.run,
    );
    request.run_id = run_id;
    request.budgets = Arc::new(budgets(&request));
    let unreadable_total = refresh_totals(&request, arrival.is_new);
    Admitted {
        unreadable: arrival.unreadable.or(unreadable_total),
        request,
        introduction,
    }
}

pub fn identify(incoming: &Incoming, turn: &Turn<'_>) -> Identity {
    if let Purpose::Helper(helper) = &incoming.purpose {
        return helper.identity.clone();
    }
    let mut identity = Identity::read(turn, |name| incoming.header(name));
    for id in [
        &mut identity.thread,
        &mut identity.session,
        &mut identity.parent,
        &mut identity.forked_from,
    ] {
        *id = id.as_deref().map(|id| incoming.principal.scoped(id));
    }
    if matches!(incoming.purpose, Purpose::Relay { .. }) {
        identity.source = Source::Relay;
        identity.parent = None;
    }
    identity
}

/// Gives the request the settings of its run, and returns the run's id.
fn join_run(request: &mut Request<'_>) -> Option<String> {
    let Request {
        gateway,
        incoming,
        identity,
        session,
        ..
    } = &*request;
    let mut id = named_run(incoming);
    if identity.is_helper() {
        id = id.or_else(|| session.get().run().map(str::to_owned));
    } else if session.record(SessionEvent::RunJoined { run: id.clone() })
        && let Some(session) = identity.session.clone()
    {
        let run = id.clone();
        gateway.ledger.send(Message::SessionRun { session, run });
    }
    let id = id?;
    request.run = run_settings(gateway, incoming, &id);
    Some(id)
}

#[derive(Default)]
struct Arrival {
    introduction: Introduction,
    /// The agent is known to have made no request before, even if the ledger cannot say so.
    is_new: bool,
    /// Set when the agent's role is not known for want of the ledger, and a rule depends on it.
    unreadable: Option<Unreadable>,
}

/// Introduces an agent at its first request.
fn arrive(request: &Request<'_>, unreadable_agent: Option<Unreadable>) -> Arrival {
    let Request {
        gateway,
        identity,
        turn,
        ..
    } = request;
    let has_worked = || turn.items().any(Item::is_model_output);
    if identity.agent_thread().is_none() || request.agent.get().is_introduced() {
        return Arrival::default();
    }
    let (parent, unreadable_parent) = gateway.agents.open(identity.parent.as_deref());
    let found = introduce(identity, turn, &parent.get());
    let task = match found.task {
        _ if !request.config().records_text() => None,
        Some(task) => Some(task.chars().take(TASK_CHARS).collect()),
        None => identity.is_child().then(|| ENCRYPTED_TASK.to_owned()),
    };
    let mut arrival = Arrival {
        introduction: Introduction {
            name: found.name,
            task,
            client: Some(identity.client.as_str().into()),
            ..Introduction::default()
        },
        is_new: if identity.is_child() {
            found.is_just_spawned
        } else {
            !has_worked()
        },
        unreadable: None,
    };
    // The role may be in the ledger, so the agent is introduced only once that can be read.
    if !found.knows_role
        && let Some(error) = unreadable_agent.or(unreadable_parent)
    {
        arrival.unreadable = request.config().has_role_rules().then_some(error);
        return arrival;
    }
    request.agent.record(found.event);
    if let Some(event) = found.parent_event {
        parent.record(event);
    }
    if !found.knows_role
        && request.agent.get().role().is_none()
        && request.config().has_role_rules()
    {
        let message = "The call that spawned it was not found, or computes its role. So it has \
                       the tools and the budget of the role `default`.";
        request.warn(
            ocx_agent::WarningKind::Unenforced,
            "role",
            message.to_owned(),
        );
    }
    arrival
}

/// Records what the request shows of its agent and session. Where the client may have changed,
/// `introduction` gets its folder, and a file that is locked for as long as it lives.
fn begin_work(request: &Request<'_>, run: Option<&str>, introduction: &mut Introduction) {
    let Request {
        gateway,
        identity,
        turn,
        agent,
        ..
    } = request;
    if let Some(surface) = collaboration::surface(turn) {
        agent.record(AgentEvent::SurfaceSeen { surface });
    }
    // A skill may name a Claude model for one turn, and the main model then stands in for it.
    if identity.source == Source::Main
        && !ocx_policy::stand_in::is_missing_claude(&request.state.snapshot, &turn.model)
    {
        let model = turn.model.clone();
        request
            .session
            .record(SessionEvent::MainModelChosen { model });
    }
    let Some(thread) = identity.agent_thread() else {
        return;
    };
    read_spawns(request);
    if turn.written.is_none()
        && let Some(list) = responses::declared_tools(turn)
    {
        gateway.tool_lists.put(thread, list, turn.parallel_calls);
    }
    let is_new_task = agent.record(AgentEvent::TaskBegan { at_ms: now_ms() });
    let is_new_run = agent.record(AgentEvent::RunJoined {
        run: run.map(str::to_owned),
    });
    // A lock on this machine says nothing of a member's client, and nothing to another replica.
    let is_local = request.incoming.principal.member.is_none() && !gateway.ledger.is_shared();
    if is_new_task || is_new_run {
        introduction.witness = is_local.then(|| gateway.witness(thread, run).unwrap_or_default());
        if !identity.is_child() {
            let folder = ocx_agent::clients::of(identity.client)
                .session_folder(turn)
                .or_else(|| indexed_folder(request, thread));
            introduction.folder = folder.as_deref().map(folder_digest);
            match folder.map(|folder| SessionEvent::FolderNamed { folder }) {
                Some(event) if request.config().records_text() => _ = request.session.record(event),
                Some(event) => request.session.record_in_memory(event),
                None => {}
            }
        }
    }
}

/// Codex can be told to leave its folder out of its prompts. Its own database still has that.
fn indexed_folder(request: &Request<'_>, thread: &str) -> Option<String> {
    let home = &request.gateway.home.codex;
    ocx_codex::threads::writer_lock(home, thread).filter(|_| request.incoming.principal.local)?;
    crate::base::offload(true, || {
        ocx_codex::thread_index::ThreadIndex::open(home)
            .ok()??
            .folder(thread)
    })
}

/// Reads the spawns in a parent's history. Their results give v1 children their nicknames.
fn read_spawns(request: &Request<'_>) {
    let Request { gateway, agent, .. } = request;
    let spawns = past_spawns(&request.identity, request.turn, &agent.get());
    for past in spawns {
        let spawn = past.spawn;
        agent.record(AgentEvent::Spawned {
            spawn: spawn.clone(),
            at_ms: now_ms(),
        });
        let Some((child, nickname)) = past.child else {
            continue;
        };
        let child = request.incoming.principal.scoped(&child);
        gateway
            .agents
            .open(Some(&child))
            .0
            .record(AgentEvent::Named {
                name: nickname.clone(),
                role: spawn.role.clone(),
            });
        gateway.ledger.send(Message::Name(Naming {
            thread: child.clone(),
            nickname,
            role: spawn.role.clone(),
        }));
        agent.record(AgentEvent::SpawnAnswered { spawn, child });
    }
}

/// The position before which this request's signatures are void. A compaction renumbers the
/// history and leaves no void signature in it, so later requests start from the beginning.
fn take_signatures_from(request: &Request<'_>) -> usize {
    let position = request.agent.get().signatures_from();
    let is_renumbered = position > request.turn.input.len();
    if is_renumbered || request.identity.compaction {
        request
            .agent
            .record(AgentEvent::SignaturesVoided { before: 0 });
    }
    if is_renumbered { 0 } else { position }
}

fn budgets(request: &Request<'_>) -> Budgets {
    let Request {
        incoming, identity, ..
    } = request;
    if let Purpose::Helper(helper) = &incoming.purpose {
        return helper.budgets.clone();
    }
    let agent = request.agent.get();
    // A child also pays for the background calls that name its thread.
    let is_child = identity.is_child() || identity.agent_thread().is_none() && agent.has_parent();
    let payer = Payer {
        role: is_child.then(|| agent.role().unwrap_or("default")),
        run: request.run_id.as_deref().map(|id| {
            let changed = request
                .gateway
                .orders
                .current()
                .run_budgets
                .get(id)
                .copied();
            RunBudget {
                id,
                usd: changed.or(request.run.budget_usd),
            }
        }),
        projects: &request.placement.projects,
        member: incoming
            .principal
            .member
            .as_ref()
            .map(|member| member.budget()),
        periods: periods_of(now_ms()),
        has_failed_summary: agent.has_failed_summary(),
        is_script: incoming.is_from_sdk() && identity.client != ClientKind::ClaudeCode,
    };
    Budgets::new(request.config(), identity, payer)
}

/// Returns why a total that has a budget is not known, if one is not.
fn refresh_totals(request: &Request<'_>, is_new_agent: bool) -> Option<Unreadable> {
    let meters = &request.gateway.meters;
    meters.follow_repricing(request.gateway.orders.current().repriced_ms);
    let mut unreadable = None;
    for scope in request.budgets.limited_scopes() {
        let begins_now = match scope {
            Scope::Agent(_) => is_new_agent,
            Scope::Session(_) | Scope::Run(_) => is_new_agent && !request.identity.is_child(),
            Scope::Day(_) | Scope::Member { .. } | Scope::Project { .. } => false,
        };
        match meters.refresh(scope) {
            Ok(()) => {}
            Err(_) if begins_now => meters.raise(scope, Default::default()),
            Err(error) => unreadable = Some(error),
        }
    }
    unreadable
}
