//! Acts on agents that are at work. Orders go through the ledger, so they reach any proxy of this home.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ocx_agent::clients::{self, ProcessMark};
use ocx_agent::{Note, Peers, RETRY_WINDOW_MS};
use schemars::JsonSchema;
use serde::Serialize;

use super::commands;
use crate::agents::States;
use crate::base::text::one_line;
use crate::base::{Error, Result, now_ms};
use crate::control::change::{Saved, invalid};
use crate::home::{Home, runtime};
use crate::ledger::{Agent, Ledger, Location, Status, StepOutcome};

const MAX_NOTE_BYTES: usize = 32 << 10;
const MAX_REASON_BYTES: usize = 2000;
const MAX_WAITING_NOTES: usize = 20;
/// How long a reply waits to see an order carried out.
const PATIENCE: Duration = Duration::from_millis(1500);

/// The agent that an order was for.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OrderedAgent {
    pub thread_id: String,
    pub session_id: String,
    pub name: String,
    pub status: Status,
}

impl From<Agent> for OrderedAgent {
    fn from(agent: Agent) -> Self {
        Self {
            thread_id: agent.thread_id,
            session_id: agent.session_id,
            name: agent.name,
            status: agent.status,
        }
    }
}

/// The children that were told to stop.
#[derive(Debug, JsonSchema, Serialize)]
pub struct StoppedAgents {
    pub agents: Vec<OrderedAgent>,
}

/// What became of a note.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NoteDelivery {
    pub thread_id: String,
    pub session_id: String,
    pub name: String,
    /// Otherwise it waits for the agent's next request.
    pub delivered: bool,
}

/// Names the agent that an order reached, so that it cannot be taken for another of that name.
pub(super) fn addressee(agent: &Agent) -> String {
    one_line(&format!(
        "{} (thread {}, session {})",
        agent.name, agent.thread_id, agent.session_id
    ))
}

fn refuse_if_out_of_reach(agent: &Agent, doing: &str) -> Result<()> {
    if !agent.is_out_of_reach() {
        return Ok(());
    }
    Err(Error::Conflict(format!(
        "{} is {}: its client has ended, so it would never {doing}. Resume its session in the client first",
        addressee(agent),
        agent.state
    )))
}

/// Asks until the answer is yes, or patience is over.
fn comes_true(mut holds: impl FnMut() -> Result<bool>) -> Result<bool> {
    let started = Instant::now();
    while !holds()? {
        if started.elapsed() > PATIENCE {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(true)
}

/// A child whose last request failed a moment ago is between its client's retries.
fn may_run(agent: &Agent) -> bool {
    let is_retrying =
        agent.status == Status::Failed && now_ms() - agent.updated_ms < RETRY_WINDOW_MS;
    agent.is_active() || agent.status == Status::Idle || is_retrying
}

/// The agent `root`, and all below it.
pub(super) fn subtree(mut agents: Vec<Agent>, root: &str) -> Vec<Agent> {
    let mut threads = HashSet::from([root.to_owned()]);
    let mut found = Vec::new();
    loop {
        let is_within = |agent: &mut Agent| {
            let is_below = agent.parent.as_ref().is_some_and(|id| threads.contains(id));
            if is_below {
                threads.insert(agent.thread_id.clone());
            }
            is_below || agent.thread_id == root
        };
        let before = found.len();
        found.extend(agents.extract_if(.., is_within));
        if found.len() == before {
            return found;
        }
    }
}

/// Stops, resumes and sends notes to agents.
pub struct Orders<'a> {
    pub(crate) home: &'a Home,
    pub(crate) ledger: &'a Ledger,
}

impl Orders<'_> {
    pub(crate) fn announce(&self) -> Result<()> {
        if self.ledger.is_shared() {
            std::thread::sleep(crate::gateway::ORDER_DELAY);
            return Ok(());
        }
        let mark = self.home.paths.orders_mark();
        let before = crate::home::learned::stamp(&mark);
        runtime::leave_mark(&mark);
        if crate::home::learned::stamp(&mark) == before {
            return Err(Error::Failed(format!(
                "{} could not be written, so no proxy knows of the order",
                mark.display()
            )));
        }
        Ok(())
    }

    /// Ends a running agent and all below it. Their open requests, and any later ones, get a short
    /// final message. A main agent goes on with its user's next prompt.
    pub fn stop_agent(
        &self,
        wanted: &str,
        location: &Location,
        reason: Option<&str>,
    ) -> Result<Saved<OrderedAgent>> {
        let agent = self.ledger.find_agent(wanted, location)?;
        let agents = self.ledger.session_agents(&agent.session_id)?;
        let agents = subtree(agents, &agent.thread_id);
        if !agents.iter().any(may_run) && !self.awaits_children(&agents) {
            let lines = self.end_commands(&agents)?;
            if !lines.is_empty() {
                return Ok(Saved::done().noting(lines.join("\n")).reply(agent.into()));
            }
            return Err(Error::Conflict(format!(
                "{} is not running: its status is {}",
                addressee(&agent),
                agent.status
            )));
        }
        let (saved, _) = self.stop_subtree(
            (&agent.session_id, &agent.thread_id),
            &agents,
            self.awaits_children(&agents),
            reason,
        )?;
        Ok(saved.reply(self.ledger.find_agent(&agent.thread_id, location)?.into()))
    }

    /// Ends every running child of a session, by default the one at `location`.
    pub fn stop_all(
        &self,
        session: Option<&str>,
        location: &Location,
        reason: Option<&str>,
    ) -> Result<Saved<StoppedAgents>> {
        let session = match session {
            Some(id) => self.ledger.session(id)?,
            None => self.ledger.session_at(location)?,
        };
        let mut agents = self.ledger.session_agents(&session.id)?;
        let awaits_children = self.awaits_children(&agents);
        agents.retain(|agent| agent.thread_id != session.id);
        let (saved, stopped) =
            self.stop_subtree((&session.id, &session.id), &agents, awaits_children, reason)?;
        let others = self.ledger.sessions(20)?.into_iter().filter(|other| {
            other.id != session.id && other.totals.active > usize::from(other.root.is_active())
        });
        Ok(saved
            .warn(others.map(|other| {
                format!(
                    "Session {0} has running children too; `ocx agent stop --all {0}` stops those.",
                    one_line(&other.id)
                )
            }))
            .reply(StoppedAgents { agents: stopped }))
    }

    /// Whether one of these agents has just spawned a child that has no record yet.
    fn awaits_children(&self, agents: &[Agent]) -> bool {
        let states = States::<ocx_agent::Agent>::new(Arc::new(self.ledger.clone()));
        let now = now_ms();
        agents.iter().any(|agent| {
            let is_recent = agent.is_active() || now - agent.updated_ms < RETRY_WINDOW_MS;
            is_recent
                && states
                    .agent(&self.ledger.stored_id(&agent.thread_id))
                    .awaits_child(now)
        })
    }

    /// Orders the stop of everything below `root`. Of `agents`, those that are running are stopped
    /// themselves, waited for and reported.
    fn stop_subtree(
        &self,
        (session, root): (&str, &str),
        agents: &[Agent],
        awaits_children: bool,
        reason: Option<&str>,
    ) -> Result<(Saved, Vec<OrderedAgent>)> {
        let reason = reason.map(str::trim).filter(|reason| !reason.is_empty());
        if reason.is_some_and(|reason| reason.len() > MAX_REASON_BYTES) {
            return Err(invalid("reason: at most 2,000 bytes"));
        }
        let running = agents.iter().filter(|agent| may_run(agent));
        let held: Vec<_> = running.map(|agent| agent.thread_id.as_str()).collect();
        self.ledger.stop_subtree(session, root, &held, reason)?;
        self.announce()?;
        // The order comes first, so that the request which follows a command's end is refused.
        let ended = self.end_commands(agents)?;
        let mut stopped = Vec::new();
        let held = HashSet::<_>::from_iter(held);
        comes_true(|| {
            stopped = self.ledger.session_agents(session)?;
            stopped.retain(|agent| held.contains(agent.thread_id.as_str()));
            Ok(!stopped.iter().any(Agent::is_active))
        })?;
        let mut lines = Vec::new();
        for agent in &stopped {
            lines.extend(self.describe_stop(agent, !ended.is_empty())?);
        }
        if awaits_children {
            lines.push(format!("A child that was just spawned in session {session} is stopped at its first request."));
        } else if lines.is_empty() {
            lines.push(format!("No child of session {session} is running."));
        }
        lines.extend(ended);
        let lines: Vec<_> = lines.iter().map(|line| one_line(line)).collect();
        let ordered = stopped.into_iter().map(OrderedAgent::from);
        Ok((Saved::done().noting(lines.join("\n")), ordered.collect()))
    }

    /// Ends the processes that are provably these agents', and names them.
    fn end_commands(&self, agents: &[Agent]) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for agent in agents {
            let running = commands::running(self.ledger, agent)?;
            let left = ocx_workspace::processes::end(&running.all);
            lines.extend(running.shown.iter().map(|own| {
                let is_left = left.iter().any(|other| other.pid == own.pid);
                let outcome = if is_left { "Could not end" } else { "Ended" };
                one_line(&format!(
                    "{outcome} a command of {} (process {}): {}",
                    agent.name, own.pid, own.command
                ))
            }));
        }
        Ok(lines)
    }

    fn describe_stop(&self, agent: &Agent, has_ended_some: bool) -> Result<Vec<String>> {
        let name = addressee(agent);
        let outcome = match agent.status {
            Status::Stopped => format!("Stopped {name}."),
            _ if agent.is_active() => format!("{name} is stopping: it ends at its next request."),
            other => format!("{name} had ended first, as {other}. It takes no further work."),
        };
        let client = clients::named(&agent.client);
        // Where a client marks each process with its thread, finding one shows that all were found.
        let is_all_ended =
            has_ended_some && matches!(client.process_mark(), ProcessMark::Thread(_));
        let steps = self.ledger.agent_steps(&agent.thread_id)?;
        let commands = steps.iter().filter(|step| {
            !is_all_ended
                && matches!(step.outcome, StepOutcome::Pending | StepOutcome::Running)
                && client.is_shell_tool(&step.tool)
        });
        let commands = commands.map(|step| {
            let command = step.arguments.as_ref().unwrap_or(&step.tool);
            format!("A command that it started may still run: {command}")
        });
        Ok(std::iter::once(outcome).chain(commands).collect())
    }

    /// Lets a stopped child take a follow-up.
    pub fn resume_agent(&self, wanted: &str, location: &Location) -> Result<Saved<OrderedAgent>> {
        let agent = self.ledger.find_agent(wanted, location)?;
        if !agent.halted {
            return Err(Error::Conflict(format!(
                "{} is not held by a stop: its state is {}",
                addressee(&agent),
                agent.state
            )));
        }
        refuse_if_out_of_reach(&agent, "go on")?;
        self.ledger.resume(&agent.thread_id)?;
        self.announce()?;
        let now = self.ledger.find_agent(&agent.thread_id, location)?;
        let note = if now.is_active() {
            format!("{} had not stopped yet, and goes on.", addressee(&now))
        } else {
            format!(
                "{} can work again. Ask its parent to send it a follow-up.",
                addressee(&now)
            )
        };
        Ok(Saved::done().noting(note).reply(now.into()))
    }

    /// Takes back one of the user's notes that is unread, or without `note` all of them.
    pub fn withdraw_notes(
        &self,
        wanted: &str,
        location: &Location,
        note: Option<&str>,
    ) -> Result<Saved<OrderedAgent>> {
        let agent = self.ledger.find_agent(wanted, location)?;
        let name = addressee(&agent);
        let outcome = match self.ledger.withdraw_notes(&agent.thread_id, note)? {
            0 if note.is_some() => {
                return Err(Error::Conflict(format!(
                    "{name} has already read that note, or it was withdrawn"
                )));
            }
            0 => return Err(Error::Conflict(format!("{name} has no unread note"))),
            1 => format!("Withdrew a note to {name}."),
            count => format!("Withdrew {count} notes to {name}."),
        };
        self.announce()?;
        Ok(Saved::done().noting(outcome).reply(agent.into()))
    }

    /// Adds the user's words to an agent's next request.
    pub fn say_to_agent(
        &self,
        wanted: &str,
        location: &Location,
        text: &str,
    ) -> Result<Saved<NoteDelivery>> {
        if text.trim().is_empty() || text.len() > MAX_NOTE_BYTES {
            return Err(invalid("text: must hold some words, and at most 32 KiB"));
        }
        let detail = self.ledger.agent_detail(wanted, location)?;
        let Agent {
            thread_id, state, ..
        } = &detail.agent;
        let name = addressee(&detail.agent);
        refuse_if_out_of_reach(&detail.agent, "read this")?;
        if detail
            .notes
            .iter()
            .filter(|note| note.delivered_ms.is_none())
            .count()
            >= MAX_WAITING_NOTES
        {
            return Err(Error::Conflict(format!(
                "{MAX_WAITING_NOTES} notes are already waiting for {name}"
            )));
        }
        let note = Note {
            id: ocx_wire::mint("note"),
            from_user: true,
            text: text.to_owned(),
            place: None,
        };
        self.ledger.add_note(thread_id, &note)?;
        self.announce()?;
        let is_running = detail.agent.status == Status::Active;
        let delivered = is_running
            && comes_true(|| {
                Ok(self
                    .ledger
                    .agent_detail(thread_id, location)?
                    .notes
                    .iter()
                    .any(|own| own.id == note.id && own.delivered_ms.is_some()))
            })?;
        let outcome = if delivered {
            format!("Delivered to {name}.")
        } else {
            let when = if *state == crate::ledger::AgentState::Waiting {
                ", when its wait ends"
            } else {
                ""
            };
            format!(
                "Waiting: {name} gets it with its next request{when}. `ocx agent show` tells when."
            )
        };
        let idle = (!is_running).then(|| {
            format!("{name} is {state}, and makes no request until it is given more work.")
        });
        Ok(Saved::done()
            .noting(outcome)
            .warn(idle)
            .reply(NoteDelivery {
                thread_id: thread_id.clone(),
                session_id: detail.agent.session_id.clone(),
                name: detail.agent.name.clone(),
                delivered,
            }))
    }
}
