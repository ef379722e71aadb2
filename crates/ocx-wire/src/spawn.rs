//! A parent's calls that spawn children. Only these say which role a child has.

use crate::item::{Call, Part};
use crate::json::Object;

/// What a parent asked of one child.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spawn {
    pub call_id: String,
    pub role: Option<String>,
    pub task_name: Option<String>,
    /// A digest of the task, by which a v1 child is recognised. None where a script computes the
    /// task.
    pub task_digest: Option<String>,
}

impl Spawn {
    /// The spawns of a direct call, or of a code-mode script.
    pub fn in_call(call: &Call<'_>) -> Vec<Self> {
        let decoded = || call.arguments.decode();
        match call.name.escaped() {
            "spawn_agent" => Vec::from_iter(Object::parse(&decoded()).map(|arguments| {
                let listed = || {
                    arguments
                        .objects("items")
                        .iter()
                        .filter_map(|item| item.string("text"))
                        .collect()
                };
                Self::new(call, |key| {
                    arguments
                        .string(key)
                        .or_else(|| (key == "message").then(listed))
                })
            })),
            // Claude Code's tool, by its present name and its former one.
            "Agent" | "Task" => Vec::from_iter(Object::parse(&decoded()).map(|arguments| {
                Self::new(call, |key| {
                    arguments.string(match key {
                        "agent_type" => "subagent_type",
                        "task_name" => "description",
                        _ => "prompt",
                    })
                })
            })),
            "exec" => decoded()
                .split("spawn_agent(")
                .skip(1)
                .map(|code| Self::new(call, |key| literal(code, key)))
                .collect(),
            _ => Vec::new(),
        }
    }

    fn new(call: &Call<'_>, argument: impl Fn(&str) -> Option<String>) -> Self {
        let label = |key| argument(key).filter(|label| (1..=128).contains(&label.len()));
        Self {
            call_id: call.id.decode().into_owned(),
            role: label("agent_type"),
            task_name: label("task_name"),
            task_digest: argument("message").as_deref().map(task_digest),
        }
    }
}

/// The value of the first property `key` in JavaScript, if that is one plain string.
fn literal(code: &str, key: &str) -> Option<String> {
    let after_key = |(at, _)| {
        code[at + key.len()..]
            .trim_start_matches(['"', '\''])
            .trim_start()
            .strip_prefix(':')
    };
    let mut rest = code
        .match_indices(key)
        .find_map(after_key)?
        .trim_start()
        .chars();
    let quote = rest.next().filter(|quote| "\"'`".contains(*quote))?;
    let mut text = String::new();
    loop {
        match rest.next()? {
            end if end == quote => {
                return rest
                    .as_str()
                    .trim_start()
                    .starts_with([',', '}'])
                    .then_some(text);
            }
            '$' if quote == '`' && rest.as_str().starts_with('{') => return None,
            '\\' => text.push(match rest.next()? {
                'n' => '\n',
                't' => '\t',
                plain => Some(plain).filter(char::is_ascii_punctuation)?,
            }),
            plain => text.push(plain),
        }
    }
}

pub fn task_digest(task: &str) -> String {
    crate::digest(task.trim(), 16)
}

/// The thread id and nickname in the result of a v1 spawn.
pub fn spawned_agent(output: &[Part<'_>]) -> Option<(String, Option<String>)> {
    let text = output.first()?.text()?.decode();
    let result = Object::parse(&text)?;
    Some((result.string("agent_id")?, result.string("nickname")))
}
