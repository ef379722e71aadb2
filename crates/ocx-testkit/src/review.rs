//! A scripted `pr-review` run over four dialects: three children, one falling back and one out of
//! budget.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::provider::Provider;
use crate::rig::{CommandOutput, Rig};
use crate::script::Reply;
use crate::wire::{Seen, Wire};

pub const PROMPT: &str = "Review this branch with the pr-review team.";
const TASKS: [(&str, &str); 3] = [
    (
        "pr_explorer",
        "Map what the change to the retry loop touches.",
    ),
    ("reviewer", "Look for bugs in the new retry loop."),
    (
        "docs_researcher",
        "Check the timeout options against the library's documentation.",
    ),
];

/// A rig with the team installed.
pub struct Review {
    pub rig: Rig,
    /// Each provider with its name, and its prices per million input, cached and output tokens.
    pub providers: Vec<(&'static str, Provider, [f64; 3])>,
}

/// The call that spawns a child on whichever surface this parent has.
pub fn spawn(reply: Reply, seen: &Seen, name: &str, task: &str, mut more: Value) -> Reply {
    more["message"] = task.into();
    if !seen.has("followup_task") {
        return reply.and_call("multi_agent_v1__spawn_agent", more);
    }
    more["task_name"] = name.into();
    more["fork_turns"] = "none".into();
    reply.and_call(
        if seen.has("agent_team") {
            "agent_team__start_agent"
        } else {
            "collaboration__spawn_agent"
        },
        more,
    )
}

/// The call that waits for the children which have not yet answered.
pub fn wait(seen: &Seen) -> Reply {
    if seen.has("followup_task") {
        return Reply::call(
            if seen.has("agent_team") {
                "agent_team__wait_agent"
            } else {
                "collaboration__wait_agent"
            },
            json!({}),
        );
    }
    let results = seen.results();
    let ids = results
        .iter()
        .filter_map(|result| result.split_once(r#"agent_id\":\""#))
        .map(|(_, rest)| &rest[..36]);
    let waiting: Vec<_> = ids
        .filter(|id| !seen.has(&format!(r#"agent_path\":\"{id}"#)))
        .collect();
    Reply::call(
        "multi_agent_v1__wait_agent",
        json!({"targets": waiting, "timeout_ms": 30_000}),
    )
}

/// How many children have given the parent their last word.
pub fn answers(seen: &Seen) -> usize {
    seen.text.matches("<subagent_notification>").count()
        + seen.text.matches("Message Type: FINAL_ANSWER").count()
}

/// Each reply's usage follows from the request, so that a provider's totals can be worked out from
/// what it saw.
pub fn usage(seen: &Seen) -> (u64, u64, u64) {
    let steps = seen.results().len() as u64;
    (
        9000 + 2400 * steps,
        if steps == 0 { 0 } else { 6500 + 2400 * steps },
        310 + 45 * steps,
    )
}

fn look(seen: &Seen) -> Reply {
    Reply::call(
        "exec_command",
        json!({"cmd": format!("echo step {}", seen.results().len())}),
    )
    .thinking("I should look first.")
}

fn lead(seen: &Seen) -> Reply {
    match seen.results().len() {
        0 => TASKS
            .iter()
            .fold(Reply::text("Sending the team."), |reply, (role, task)| {
                spawn(reply, seen, role, task, json!({"agent_type": role}))
            }),
        _ if answers(seen) < TASKS.len() => wait(seen),
        _ => Reply::text(
            "One bug: the retry loop ignores Retry-After. The documentation check ran out of \
             budget.",
        ),
    }
}

impl Review {
    /// `pace` is how long each reply takes, in milliseconds.
    pub fn new(binary: impl Into<PathBuf>, mode: &str, pace: u64) -> Self {
        let scripted = |wire, script: fn(&Seen) -> Reply| {
            Provider::new(wire, move |seen| {
                Reply {
                    usage: usage(seen),
                    ..script(seen)
                }
                .after(pace)
            })
        };
        let claude = scripted(Wire::Anthropic, |seen| match seen.results().len() {
            _ if seen.has(PROMPT) => lead(seen),
            0..3 => look(seen),
            _ => Reply::text("retry.rs:41 ignores Retry-After."),
        });
        let deepseek = scripted(Wire::Chat, |seen| {
            if seen.results().len() < 2 {
                look(seen)
            } else {
                Reply::text("Two callers, one untested.")
            }
        });
        let gemini = scripted(Wire::Gemini, |seen| {
            if seen.has("budget is spent") {
                Reply::text("Two of five options checked.")
            } else {
                look(seen)
            }
        });
        let busy = Provider::saying(
            Wire::Responses,
            Reply::error(429, "Rate limit reached")
                .header("retry-after", "120")
                .after(pace / 2),
        );
        let providers = vec![
            ("scripted-claude", claude, [3.0, 0.3, 15.0]),
            ("scripted-deepseek", deepseek, [0.14, 0.03, 0.28]),
            ("scripted-gemini", gemini, [0.5, 0.05, 3.0]),
            ("scripted-openai", busy, [5.0, 0.5, 30.0]),
        ];
        let rig = Rig::new(
            binary,
            &providers
                .iter()
                .map(|(name, provider, _)| (*name, provider))
                .collect::<Vec<_>>(),
        )
        .with_codex("codex");
        for (name, provider, [input, cached, output]) in &providers {
            rig.configure(json!({
                "providers": {
                    *name: {
                        "modelCosts": {provider.wire.model(): {"input": input, "cacheRead": cached, "output": output}},
                    },
                },
            }));
        }
        for line in [
            &format!("v2 mode {mode}"),
            "agent team install pr-review --model pr_explorer=scripted-deepseek/deepseek-flash \
             --model reviewer=scripted-openai/gpt-5.5 --model \
             docs_researcher=scripted-gemini/gemini-3.5-flash",
            "agent role set reviewer --fallback scripted-claude/claude-sonnet-5",
            "agent budget set --role docs_researcher --tokens 20000",
        ] {
            rig.ocx(line).ok();
        }
        Self { rig, providers }
    }

    pub fn run(&self) -> CommandOutput {
        let run = self.rig.run(&[
            "codex",
            "exec",
            "-m",
            "scripted-claude/claude-sonnet-5",
            PROMPT,
        ]);
        assert_eq!(run.code, 10, "a budget ends one child: {run}");
        run
    }
}
