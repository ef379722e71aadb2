//! A child at work, for the tests of rules.

use std::sync::Arc;

use ocx_policy::config::Config;
use ocx_wire::identity::{ClientKind, Identity, Source};
use ocx_wire::protocol::Protocol;
use ocx_wire::turn::Turn;
use serde_json::{Value, json};

use crate::rules::budget::{Budgets, MemberBudget, Payer, Scope, Spent, Totals};
use crate::rules::stop::Stops;
use crate::{Agent, AgentEvent, Context, Effects, Note, Peers, Session, State, Verdict};

pub fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

pub fn call(id: &str, name: &str, arguments: Value) -> Value {
    json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()})
}

pub fn body(input: &[Value]) -> String {
    json!({"model": "m", "input": input}).to_string()
}

pub fn turn(body: &str) -> Turn<'_> {
    ocx_wire::client::parse(Protocol::Responses, body.as_bytes()).unwrap()
}

pub fn child(thread: &str) -> Identity {
    Identity {
        thread: Some(thread.into()),
        session: Some("main".into()),
        parent: Some("main".into()),
        source: Source::Child,
        ..Identity::default()
    }
}

/// Everything that the rules read.
#[derive(Default)]
pub struct Scene {
    pub identity: Identity,
    pub config: Config,
    pub history: Vec<Value>,
    pub tools: Vec<Value>,
    pub checks: Option<ocx_policy::config::CheckRules>,
    pub agent: Agent,
    pub session: Session,
    /// Stands for any other agent.
    pub peer: Agent,
    /// Stands for every total.
    pub spent: Spent,
    pub member_usd: Option<f64>,
    pub user_notes: Vec<Note>,
    pub now_ms: i64,
}

impl Peers for Scene {
    fn agent(&self, _: &str) -> Arc<Agent> {
        Arc::new(self.peer.clone())
    }
}

impl crate::Models for Scene {
    fn obstacle(&self, _: &str) -> Option<String> {
        None
    }
}

impl Totals for Scene {
    fn spent(&self, _: &Scope) -> Spent {
        self.spent
    }
}

impl Scene {
    pub fn codex() -> Self {
        Self {
            identity: child("child"),
            history: vec![user("Go.")],
            ..Self::default()
        }
    }

    pub fn claude_code() -> Self {
        let mut scene = Self::codex();
        scene.identity.client = ClientKind::ClaudeCode;
        scene
    }

    fn next_id(&self) -> String {
        format!("call_{}", self.history.len())
    }

    /// Adds a call of one of Codex's functions, with its result.
    pub fn run_tool(&mut self, name: &str, arguments: Value, output: Value) {
        let id = self.next_id();
        self.history.extend([
            call(&id, name, arguments),
            json!({"type": "function_call_output", "call_id": id, "output": output}),
        ]);
    }

    /// Adds a code-mode script, with its result.
    pub fn run_script(&mut self, script: &str, output: Value) {
        let id = self.next_id();
        self.history.extend([
            json!({"type": "custom_tool_call", "call_id": id, "name": "exec", "input": script}),
            json!({"type": "custom_tool_call_output", "call_id": id, "output": output}),
        ]);
    }

    /// Adds a call of one of Claude Code's tools, with its result.
    pub fn use_tool(&mut self, name: &str, input: Value, text: &str, is_error: bool) {
        let id = self.next_id();
        let call = json!({"type": "tool_use", "id": id, "name": name, "input": input});
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error});
        self.history.extend([
            json!({"role": "assistant", "content": [call]}),
            json!({"role": "user", "content": [result]}),
        ]);
    }

    pub fn budgets(&self) -> Budgets {
        let payer = Payer {
            role: self.identity.is_child().then_some("default"),
            run: None,
            projects: &[],
            member: self.member_usd.map(|usd| MemberBudget {
                name: "member",
                id: "member",
                usd_per_day: Some(usd),
                usd_per_month: None,
            }),
            periods: ["2026-05-01".into(), "2026-05".into()],
            is_script: false,
            has_failed_summary: self.agent.has_failed_summary(),
        };
        Budgets::new(&self.config, &self.identity, payer)
    }

    pub fn with_context<T>(&self, work: impl FnOnce(&Context<'_>) -> T) -> T {
        let (protocol, body) = if self.identity.client == ClientKind::ClaudeCode {
            let body = json!({"model": "m", "max_tokens": 9, "messages": self.history});
            (Protocol::Messages, body.to_string())
        } else {
            let body = json!({"model": "m", "input": self.history, "tools": self.tools});
            (Protocol::Responses, body.to_string())
        };
        work(&Context {
            turn: &ocx_wire::client::parse(protocol, body.as_bytes()).unwrap(),
            identity: &self.identity,
            config: &self.config,
            agent: &self.agent,
            session: &self.session,
            peers: self,
            models: self,
            checks: self.checks.as_ref(),
            user_notes: &self.user_notes,
            now_ms: self.now_ms,
        })
    }

    /// Sends the history as a request, and records what the rules make of it.
    pub fn decide(&mut self) -> (Verdict, Effects) {
        self.agent
            .apply(&AgentEvent::TaskBegan { at_ms: self.now_ms });
        let (verdict, effects) = self.with_context(|context| {
            crate::decide(context, &Stops::default(), &self.budgets(), self)
        });
        for event in &effects.events {
            self.agent.apply(event);
        }
        for event in &effects.session_events {
            self.session.apply(event);
        }
        (verdict, effects)
    }
}
