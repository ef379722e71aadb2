//! Which agent sent a request, and for what.

use crate::json::Object;
use crate::turn::Turn;

/// The program that makes a request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ClientKind {
    #[default]
    Codex,
    ClaudeCode,
    /// Any other user of Messages or Chat Completions.
    Api,
}

impl ClientKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Codex => "codex",
            Self::ClaudeCode => "claude-code",
            Self::Api => "api",
        }
    }
}

fn bounded(id: Option<String>) -> Option<String> {
    id.filter(|id| (1..=256).contains(&id.len()))
}

/// The part of a client that makes a request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Source {
    #[default]
    Main,
    /// An agent that another agent spawned.
    Child,
    Review,
    Approval,
    Title,
    Memory,
    /// Claude Code's small calls beside its agents.
    Background,
    /// One of OpenAI's routes for images, search and memories.
    Relay,
    /// ocx itself, to search for an agent whose model cannot.
    Search,
    /// ocx itself, to describe an image.
    Vision,
    /// ocx itself, to have an encrypted task repeated.
    Recovery,
    /// ocx itself, to have an answer reviewed.
    Reviewer,
}

impl Source {
    /// Whether it is ocx that asks, on an agent's behalf.
    pub fn is_internal(self) -> bool {
        matches!(
            self,
            Self::Search | Self::Vision | Self::Recovery | Self::Reviewer
        )
    }
}

/// A request's place in its session.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub thread: Option<String>,
    /// The root agent's thread, at every depth.
    pub session: Option<String>,
    pub parent: Option<String>,
    /// The task path on v2, such as `/root/count`.
    pub agent_path: Option<String>,
    pub source: Source,
    pub compaction: bool,
    /// What the user picked. `ultra` appears here and never on the wire.
    pub selected_effort: Option<String>,
    pub client: ClientKind,
    /// A child's role, where its client says it.
    pub role: Option<String>,
    /// The thread whose history this one began with.
    pub forked_from: Option<String>,
}

impl Identity {
    /// The body's metadata comes first, because a WebSocket's headers are frozen at the handshake.
    pub fn read(turn: &Turn<'_>, header: impl Fn(&str) -> Option<String>) -> Self {
        if let Some(session) = bounded(header("x-claude-code-session-id")) {
            return Self::of_claude_code(session, turn, header);
        }
        let client = turn.original.object("client_metadata").unwrap_or_default();
        let carried = |name: &str| client.string(name).or_else(|| header(name));
        let encoded = carried("x-codex-turn-metadata").unwrap_or_default();
        let metadata = Object::parse(&encoded).unwrap_or_default();

        let id = |key: &str, name: &str| {
            bounded(
                metadata
                    .string(key)
                    .or_else(|| client.string(key))
                    .or_else(|| carried(name))
                    .or_else(|| header(key)),
            )
        };
        let marker = carried("x-openai-subagent").unwrap_or_default();
        let source = match (
            marker.as_str(),
            metadata.word("subagent_kind"),
            metadata.word("thread_source"),
        ) {
            (_, _, "thread_title") => Source::Title,
            ("collab_spawn", ..) | (_, "thread_spawn", _) => Source::Child,
            ("review", ..) | (_, "review", _) => Source::Review,
            ("guardian", ..) | (_, _, "guardian_review") => Source::Approval,
            ("memory_consolidation", ..) | (_, _, "memory_consolidation") => Source::Memory,
            _ if metadata.word("request_kind") == "memory" => Source::Memory,
            _ => Source::Main,
        };
        let thread = id("thread_id", "thread-id");
        let session = id("session_id", "session-id");
        let parent = id("parent_thread_id", "x-codex-parent-thread-id");
        Self {
            thread: thread.clone().or_else(|| session.clone()),
            session: session.or_else(|| parent.clone()).or(thread),
            parent,
            agent_path: bounded(metadata.string("agent_name")),
            source,
            compaction: metadata.word("request_kind") == "compaction" || turn.asks_for_compaction(),
            selected_effort: metadata.string("reasoning_effort"),
            client: if turn.written.is_some() {
                ClientKind::Api
            } else {
                ClientKind::Codex
            },
            role: None,
            forked_from: bounded(metadata.string("forked_from_thread_id")),
        }
    }

    /// Where Claude Code sends no hints, a background call shows only in having no tools.
    fn of_claude_code(
        session: String,
        turn: &Turn<'_>,
        header: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let hint = |name: &str| bounded(header(&format!("x-claude-code-{name}")));
        let class = hint("request-class");
        let base = Self {
            session: Some(session.clone()),
            client: ClientKind::ClaudeCode,
            ..Self::default()
        };
        if class
            .as_ref()
            .map_or(turn.tools.is_empty(), |class| class == "auxiliary")
        {
            return Self {
                source: Source::Background,
                // The child whose tool makes the call pays for it.
                thread: hint("agent-id"),
                ..base
            };
        }
        let compaction = class.is_some_and(|class| class == "compaction");
        match hint("agent-id") {
            Some(agent) => Self {
                thread: Some(agent),
                parent: hint("parent-agent-id").or(Some(session)),
                source: Source::Child,
                role: hint("agent-type"),
                compaction,
                ..base
            },
            None => Self {
                thread: Some(session),
                compaction,
                ..base
            },
        }
    }

    pub fn is_child(&self) -> bool {
        self.source == Source::Child
    }

    /// The thread, where this request is an agent's own work and so belongs in the tree.
    pub fn agent_thread(&self) -> Option<&str> {
        let is_agent = !self.is_helper() || self.parent.is_some();
        is_agent.then_some(self.thread.as_deref()?)
    }

    /// Whether the request is made beside the work of the main agent and its children.
    pub fn is_helper(&self) -> bool {
        !matches!(self.source, Source::Main | Source::Child)
    }

    pub fn kind(&self) -> &'static str {
        match self.source {
            _ if self.compaction => "compaction",
            Source::Main => "main",
            Source::Child => "subagent",
            Source::Review => "review",
            Source::Approval => "approval",
            Source::Title => "title",
            Source::Memory => "memory",
            Source::Background => "background",
            Source::Search => "search",
            Source::Vision => "vision",
            Source::Recovery => "recovery",
            Source::Reviewer => "reviewer",
            Source::Relay => "relay",
        }
    }
}
