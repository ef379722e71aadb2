//! Settles what a request is told beyond its own history.

use ocx_agent::{LastReport, SessionEvent};
use ocx_policy::guidance;
use ocx_policy::offer::Offer;
use ocx_wire::collaboration::{self, Surface};
use ocx_wire::reply::ReplyKind;

use crate::gateway::request::Request;

const SUMMARY_REQUEST: &str = "Stop here and write a handover note; it will replace this \
                               conversation, and whoever continues will see nothing else of it. \
                               Give the user's goal and constraints, what has been done and \
                               learned (with file paths, commands and results), the decisions \
                               made and why, and exactly what remains. Call no tools.";

/// What every round of a request adds to it.
pub struct Briefing {
    pub guidance: Option<String>,
    pub reply_kind: ReplyKind,
    /// A last user message.
    pub closing: Option<&'static str>,
    /// The positions of the encrypted messages that the agent cannot do without.
    pub sealed: Vec<usize>,
}

impl Briefing {
    pub fn is_last_report(&self) -> bool {
        matches!(self.reply_kind, ReplyKind::Report(_))
    }
}

pub fn brief(request: &Request<'_>, report: Option<LastReport>) -> Briefing {
    let (reply_kind, closing) = match report {
        _ if request.turn.asks_for_compaction() => (ReplyKind::Summary, Some(SUMMARY_REQUEST)),
        _ if request.identity.compaction => (ReplyKind::SummaryMessage, None),
        Some(report) => (ReplyKind::Report(report.notice), report.closing),
        None => (ReplyKind::Turn, None),
    };
    Briefing {
        guidance: guidance(request),
        reply_kind,
        closing,
        sealed: collaboration::unreadable_messages(request.turn),
    }
}

/// A session keeps the guidance that it began with, so that caches and signatures hold.
fn guidance(request: &Request<'_>) -> Option<String> {
    let Request {
        identity,
        state,
        session,
        ..
    } = request;
    if identity.is_helper() {
        return None;
    }
    let surface = request.agent.get().surface()?;
    let enabled = state.config().guidance_enabled();
    session.record(SessionEvent::GuidanceSwitched { enabled });
    if !session.get().is_guided() {
        return None;
    }
    if surface == Surface::V1 {
        let effort = identity
            .selected_effort
            .as_ref()
            .or(request.turn.effort.as_ref());
        return guidance::wants_proactive(effort.map(String::as_str))
            .then(|| guidance::PROACTIVE.to_owned());
    }
    if session.get().guidance().is_none() {
        let offer = Offer {
            snapshot: &state.snapshot,
            signed_in: request.caller.is_some() || state.offer().signed_in,
        };
        let account = request
            .named
            .as_ref()
            .and_then(|target| target.account.as_deref());
        let lists = request.lists_for(true);
        let may_spawn = |model: &str| lists.iter().all(|list| list.allows(&state.snapshot, model));
        let text = guidance::for_v2(&offer, account, may_spawn);
        session.record(SessionEvent::GuidanceWritten { text });
    }
    session.get().guidance()?.map(str::to_owned)
}
