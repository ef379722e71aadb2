//! What fills a model's window.

use std::collections::BTreeMap;

use ocx_wire::item::{Item, Tool};
use ocx_wire::turn::Turn;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const LARGEST_RESULTS: usize = 3;
const MAX_SERVERS: usize = 64;
const MAX_NAME_CHARS: usize = 128;
const BYTES_PER_TOKEN: u64 = 4;

/// The declarations of some tools.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ToolGroup {
    /// The MCP server. Null for the client's own tools.
    pub server: Option<String>,
    pub count: u64,
    pub tokens: u64,
}

/// One result in a history.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LargeResult {
    pub call_id: String,
    /// As `ocx agent show` numbers it, where it is given with the agent's steps.
    pub step: Option<i64>,
    pub tool: String,
    pub tokens: u64,
}

/// An agent's latest prompt. The provider counted `tokens`, and the parts are its shares by their sizes.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Anatomy {
    pub tokens: u64,
    /// The model's window. Null where that is not known.
    pub window: Option<u64>,
    pub instructions: u64,
    /// Largest first.
    pub tools: Vec<ToolGroup>,
    /// With its results.
    pub history: u64,
    pub largest_results: Vec<LargeResult>,
}

/// The MCP server of a tool that is named `mcp__SERVER__TOOL`, or lies in the namespace `mcp__SERVER`.
pub fn mcp_server(name: &str) -> Option<&str> {
    name.strip_prefix("mcp__")?.split("__").next()
}

fn tool_groups(tools: &[Tool<'_>]) -> Vec<ToolGroup> {
    let mut groups = BTreeMap::<_, (u64, u64)>::new();
    for tool in tools {
        let server = mcp_server(tool.namespace.as_deref().unwrap_or(&tool.name));
        let bytes = tool.name.len()
            + tool.description.escaped().len()
            + tool.parameters.as_ref().map_or(0, |schema| schema.size());
        let (count, size) = groups.entry(server).or_default();
        *count += 1;
        *size += bytes as u64;
    }
    let group = |(server, (count, bytes)): (Option<&str>, (u64, u64))| ToolGroup {
        server: server.map(shortened),
        count,
        tokens: bytes / BYTES_PER_TOKEN,
    };
    let mut groups: Vec<_> = groups.into_iter().map(group).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.tokens));
    groups.truncate(MAX_SERVERS);
    groups
}

fn shortened(name: &str) -> String {
    name.chars().take(MAX_NAME_CHARS).collect()
}

impl Anatomy {
    /// In estimated tokens, until [`Self::fit`].
    pub fn of(turn: &Turn<'_>) -> Self {
        let mut anatomy = Self {
            tools: tool_groups(&turn.tools),
            ..Self::default()
        };
        anatomy.instructions = turn
            .instructions
            .as_ref()
            .map_or(0, |text| text.escaped().len() as u64 / BYTES_PER_TOKEN);
        let preamble = turn.preamble_len();
        let mut results = Vec::new();
        for (index, entry) in turn.input.iter().enumerate() {
            let tokens = entry.estimated_tokens();
            match &entry.item {
                // These tools are among the turn's.
                Item::AdditionalTools | Item::ToolSearchOutput { .. } => continue,
                Item::Output { call_id, .. } => results.push((tokens, index, call_id)),
                _ => {}
            }
            *if index < preamble {
                &mut anatomy.instructions
            } else {
                &mut anatomy.history
            } += tokens;
        }
        results.sort_unstable_by_key(|(tokens, index, _)| (std::cmp::Reverse(*tokens), *index));
        for (tokens, index, call_id) in results.into_iter().take(LARGEST_RESULTS) {
            let tool = turn.items().take(index).rev().find_map(|item| match item {
                Item::Call(call) if call.id == *call_id => Some(shortened(call.name.escaped())),
                _ => None,
            });
            anatomy.largest_results.push(LargeResult {
                call_id: shortened(call_id.escaped()),
                step: None,
                tool: tool.unwrap_or_default(),
                tokens,
            });
        }
        anatomy
    }

    /// Scales the parts to the tokens that the provider counted.
    pub fn fit(mut self, tokens: u64, window: Option<u64>) -> Self {
        let of_tools: u64 = self.tools.iter().map(|group| group.tokens).sum();
        let factor = tokens as f64 / (self.instructions + of_tools + self.history).max(1) as f64;
        let tools = self.tools.iter_mut().map(|group| &mut group.tokens);
        let results = self
            .largest_results
            .iter_mut()
            .map(|result| &mut result.tokens);
        for part in [&mut self.instructions, &mut self.history]
            .into_iter()
            .chain(tools)
            .chain(results)
        {
            *part = (*part as f64 * factor).round() as u64;
        }
        Self {
            tokens,
            window,
            ..self
        }
    }

    pub fn share_of_window(&self) -> Option<f64> {
        self.window
            .map(|window| self.tokens as f64 / window.max(1) as f64)
    }
}
