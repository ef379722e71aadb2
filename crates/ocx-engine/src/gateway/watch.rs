//! Takes snapshots around an agent's calls, and merges its own folder when it has answered.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ocx_agent::clients::{Client, Redirect};
use ocx_agent::rules::conflicts;
use ocx_agent::{Agent, AgentEvent, FinishedCall, Note, Session, TaskEnd, Warning, WarningKind};
use ocx_wire::identity::{ClientKind, Source};
use ocx_wire::item::Call;
use ocx_workspace::{
    CallEnd, Edit, OwnFolder, Reach, ReturnedCall, Site, TouchedFile, Visitor, WriteOptions,
};
use tokio::task::JoinHandle;

use super::changes::Changes;
use super::request::Request;
use super::shared::Gateway;
use crate::agents::{Handle, merge_note};
use crate::home::paths;

/// After this long an agent goes on without its snapshot, and its diff says so.
const PATIENCE: Duration = Duration::from_secs(60);
/// A command that rewrites a whole project is checked for conflicts in this many files.
const MAX_CHECKED_FILES: usize = 200;

/// The snapshots of one request.
pub struct Watch {
    subject: Arc<Subject>,
    /// Finds the agent's folder, and takes the snapshot after its last calls.
    arrival: Option<JoinHandle<ocx_workspace::Result<Site>>>,
    site: Result<Site, String>,
    has_results: bool,
    /// The calls that have been written for the client, and have no snapshot before them yet.
    unopened: Vec<ocx_workspace::Call>,
    outlasts_children: bool,
}

struct Subject {
    gateway: Arc<Gateway>,
    visitor: Visitor,
    agent: Handle<Agent>,
    session: Handle<Session>,
    client: &'static dyn Client,
    has_check: bool,
}

/// Runs work on a project off the thread that serves requests, a few pieces at a time.
fn spawn<T: Send + 'static>(
    subject: &Arc<Subject>,
    work: impl FnOnce(&Subject) -> T + Send + 'static,
) -> JoinHandle<T> {
    let subject = subject.clone();
    tokio::spawn(async move {
        let gateway = subject.gateway.clone();
        let _slot = gateway.snapshot_slots.acquire().await;
        let done = tokio::task::spawn_blocking(move || work(&subject)).await;
        done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    })
}

/// Whether the request may make ocx read a folder. Where tokens are needed, a proxy in front can
/// make any client look local, so the client must also hold its lock on this machine.
fn is_own_client(request: &Request<'_>, has_witness: bool) -> bool {
    let principal = &request.incoming.principal;
    principal.is_own_user && (has_witness || !principal.needs_token)
}

impl Watch {
    /// Starts the snapshot after `finished`, which then runs while the model thinks. The error says
    /// why this agent has no snapshots.
    pub fn start(request: &Request<'_>, finished: &[FinishedCall]) -> Result<Self, &'static str> {
        let changes = Changes::of(request, finished);
        let started = Self::begin(request, finished, changes.clone());
        if let (Err(_), Some(changes)) = (&started, changes) {
            changes.record(request.gateway, None);
        }
        started
    }

    fn begin(
        request: &Request<'_>,
        finished: &[FinishedCall],
        changes: Option<Changes>,
    ) -> Result<Self, &'static str> {
        let Request { identity, turn, .. } = request;
        let is_agent = matches!(
            identity.source,
            Source::Main | Source::Child | Source::Review
        ) && identity.client != ClientKind::Api;
        let (Some(thread), Some(session), true) =
            (identity.agent_thread(), &identity.session, is_agent)
        else {
            return Err("its client is neither Codex nor Claude Code");
        };
        if !request.config().takes_snapshots() {
            return Err("snapshots are off");
        }
        let named = request.client().session_folder(turn);
        if named.is_none() && !request.agent.get().has_named_folder() {
            return Err("its client named no folder");
        }
        let witness = request.gateway.witness(thread, request.agent.get().run());
        if !is_own_client(request, witness.is_some()) {
            return Err("its client does not run as this user on this machine");
        }
        request.agent.record(AgentEvent::FolderNamed);
        let own_folder = |assigned: &ocx_agent::AssignedFolder| OwnFolder {
            owner: assigned.owner.clone(),
            links: assigned.links.clone(),
            claude_home: match identity.client {
                ClientKind::ClaudeCode => paths::folder("CLAUDE_CONFIG_DIR", ".claude").ok(),
                _ => None,
            },
        };
        let visitor = Visitor {
            thread: thread.to_owned(),
            session: session.clone(),
            parent: identity.parent.clone(),
            working_folder: named.map(Into::into),
            own_folders: request
                .agent
                .get()
                .folders()
                .iter()
                .map(own_folder)
                .collect(),
            witness,
        };
        let subject = Arc::new(Subject {
            gateway: request.gateway.clone(),
            visitor,
            agent: request.agent.clone(),
            session: request.session.clone(),
            client: request.client(),
            has_check: request.holds_answers(),
        });
        let returned: Vec<_> = finished.iter().map(returned_call).collect();
        let has_results = !returned.is_empty();
        let folder = if has_results {
            request.client().working_folder(turn).unwrap_or_default()
        } else {
            String::new()
        };
        let arrival = spawn(&subject, move |subject| {
            let arrived = subject.arrive(&returned, &folder);
            if let Some(changes) = changes {
                let touched = arrived
                    .as_ref()
                    .ok()
                    .and_then(|(_, touched)| touched.as_deref());
                changes.record(&subject.gateway, touched);
            }
            arrived.map(|(site, _)| site)
        });
        Ok(Self {
            subject,
            arrival: Some(arrival),
            site: Err(String::new()),
            has_results,
            unopened: Vec::new(),
            outlasts_children: false,
        })
    }

    /// Where the agent works, once the snapshot after its last calls has been taken.
    async fn site(&mut self) -> Result<&Site, String> {
        if let Some(arrival) = &mut self.arrival {
            let arrived = arrival.await.map_err(|error| error.to_string());
            self.site = arrived.and_then(|site| site.map_err(|error| error.to_string()));
            self.arrival = None;
        }
        self.site.as_ref().map_err(String::clone)
    }

    /// Why the agent has no snapshots, if it has none.
    pub async fn problem(&mut self) -> Option<String> {
        self.site().await.err()
    }

    /// The way into the own folder that the agent works in, once that has been made.
    pub async fn redirect(&mut self) -> Result<Option<Redirect>, String> {
        let site = self.site().await?;
        let copy = site.own_folder.as_ref();
        Ok(copy.map(|copy| Redirect::new(&site.root, &site.working_folder, copy)))
    }

    /// Notes a call that is about to reach the client. `tool` is its name in the ledger.
    pub fn add_call(&mut self, call: &Call<'_>, id: &str, tool: &str) {
        let client = self.subject.client;
        self.outlasts_children |= client.outlasts_children(call);
        if !client.may_write(tool) {
            return;
        }
        let writes = client.writes(call);
        let edit = (!writes.paths.is_empty()).then_some(Edit {
            paths: writes.paths,
            text: writes.text,
            deletes: writes.deletes,
        });
        self.unopened.push(ocx_workspace::Call {
            id: id.to_owned(),
            reach: Reach {
                is_anywhere: writes.is_anywhere,
                edit,
            },
            is_unwatched: false,
        });
    }

    /// Takes the snapshot before the calls that were added.
    pub async fn open_calls(&mut self) {
        let mut calls = std::mem::take(&mut self.unopened);
        if calls.is_empty() {
            return;
        }
        for call in &mut calls {
            call.is_unwatched = self.outlasts_children && call.reach.is_anywhere;
        }
        let deadline = Instant::now() + PATIENCE;
        let opening = async {
            let site = self.site().await.ok()?.clone();
            let opened = spawn(&self.subject, move |subject| {
                let snapshots = &subject.gateway.snapshots;
                log(snapshots.open_calls(&subject.visitor, &site, calls, deadline));
            });
            opened.await.ok()
        };
        let _ = tokio::time::timeout_at(deadline.into(), opening).await;
    }

    /// Waits for the snapshot after the last calls, so that a diff is whole when the client exits.
    pub async fn await_results(&mut self) {
        if self.has_results {
            let _ = tokio::time::timeout(PATIENCE, self.site()).await;
        }
    }

    /// Ends the watch over an agent whose task is over, before its parent hears of that.
    pub async fn end_task(&mut self, end: TaskEnd) {
        let has_own_folder = !self.subject.visitor.own_folders.is_empty();
        if self.has_results || has_own_folder {
            let _ = spawn(&self.subject, move |subject| subject.end_task(end)).await;
        }
    }
}

fn returned_call(call: &FinishedCall) -> ReturnedCall {
    let outcome = &call.outcome;
    ReturnedCall {
        id: call.summary.call_id.clone(),
        end: match &outcome.left_running {
            _ if outcome.is_interrupted => CallEnd::Interrupted,
            Some(name) => CallEnd::Running(name.clone()),
            None if outcome.has_failed => CallEnd::Failed,
            None => CallEnd::Done,
        },
        ended_process: outcome.saw_ending.clone(),
    }
}

/// The agent's diff gives the cause too.
fn log<T>(outcome: ocx_workspace::Result<T>) -> Option<T> {
    match &outcome {
        Err(error @ ocx_workspace::Error::NotCovered(_)) => tracing::debug!("no snapshot: {error}"),
        Err(error) => tracing::warn!("no snapshot: {error}"),
        Ok(_) => {}
    }
    outcome.ok()
}

impl Subject {
    /// `folder` is what the conflict rule's relative paths start from.
    fn arrive(
        &self,
        returned: &[ReturnedCall],
        folder: &str,
    ) -> ocx_workspace::Result<(Site, Option<Vec<TouchedFile>>)> {
        let gateway = &self.gateway;
        let site = gateway.snapshots.enter(&self.visitor)?;
        let touched = log(gateway
            .snapshots
            .close_calls(&self.visitor, &site, returned));
        let root = site.own_folder.as_ref().unwrap_or(&site.root);
        let sure = touched
            .iter()
            .flatten()
            .filter(|file| file.is_sure)
            .take(MAX_CHECKED_FILES);
        let changed: Vec<_> = sure
            .map(|file| conflicts::as_named(&root.join(&file.path), folder))
            .collect();
        gateway.record_changes(&changed, &self.visitor.thread, &self.agent, &self.session);
        Ok((site, touched))
    }

    fn end_task(&self, end: TaskEnd) {
        let Self {
            gateway, visitor, ..
        } = self;
        let thread = &visitor.thread;
        if end != TaskEnd::Failed {
            log(gateway.snapshots.settle(thread));
        }
        if visitor
            .own_folders
            .last()
            .is_none_or(|own| own.owner != *thread)
        {
            return;
        }
        let Some(folder) = log(gateway.snapshots.own_folder(thread)).flatten() else {
            return;
        };
        let is_wanting = self.has_check
            && self
                .agent
                .get()
                .check()
                .report()
                .is_some_and(|own| own.is_wanting());
        let held_because = match end {
            TaskEnd::Answered => is_wanting.then_some("its check did not pass"),
            _ => Some("it did not finish its task"),
        };
        let options = WriteOptions {
            dry_run: held_because.is_some(),
            partial: false,
        };
        let merged = gateway.snapshots.merge(thread, options);
        let name = self.agent.get().name().unwrap_or(thread).to_owned();
        let Some(note) = merge_note(&name, thread, &folder, held_because, &merged) else {
            return;
        };
        // A client asks again several times after a failure, and the parent is told only once.
        let key = match end {
            TaskEnd::Failed => format!("unmerged {thread}"),
            _ => ocx_wire::mint("merge"),
        };
        if let Some(warning) = note.warning {
            gateway.warn(Warning::new(thread, WarningKind::Unmerged, &key, warning));
        }
        let (parent, _) = gateway.agents.open(visitor.parent.as_deref());
        let note = Note::from_ocx(&key, &note.for_parent);
        parent.record(AgentEvent::Noted { note });
    }
}
