//! Lowers Codex's namespaced, custom and search tools to plain functions, and lifts the calls back.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use crate::arguments::{self, PATCH_START, Parsed};
use crate::collaboration::{MESSAGE_TOOLS, V2_NAMESPACE, ciphertext_range};
use crate::event::ToolCall;
use crate::failure::{Failure, Kind};
use crate::ids::{alias, is_portable, mint};
use crate::item::{Call, Item};
use crate::json::{Json, Object, Text};
use crate::turn::Turn;
use crate::{object, schema};

const PATCH_GUIDE: &str = "Edit files by putting one patch in `input`. This is not a unified diff. The format:

*** Begin Patch
*** Add File: notes/new.txt
+each line of a new file starts with a plus
*** Update File: src/app.py
@@ def greet():
 an unchanged line starts with a space
-a line to remove
+a line to add
*** Delete File: old.txt
*** End Patch

Paths are relative to the working directory. Start each change in a file with `@@`, optionally followed by the \
enclosing function or class line; never write line numbers. Give about three unchanged lines around a change, copied \
exactly. To rename, put `*** Move to: PATH` right after the `*** Update File:` line.";
const CUSTOM_PARAMETERS: &str = r#"{"type":"object","properties":{"input":{"type":"string","description":"The tool's whole input, as plain text."}},"required":["input"]}"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ToolKind {
    Function,
    Custom,
    Search,
}

pub(crate) struct Declared<'a> {
    pub namespace: Option<String>,
    pub tool: Object<'a>,
}

/// Every tool that the request makes callable, from `tools`, `additional_tools` items and search results.
pub(crate) fn declarations<'a>(turn: &Turn<'a>) -> Vec<Declared<'a>> {
    let mut listed = turn.fields.objects("tools");
    // Beside `tools`, items that begin at the very start of the history are a fork's stale copy of its parent's.
    let inherited = !listed.is_empty() && matches!(turn.items().next(), Some(Item::AdditionalTools));
    for entry in &turn.input {
        match entry.item {
            Item::AdditionalTools if inherited => {}
            Item::AdditionalTools | Item::ToolSearchOutput { .. } => listed.extend(entry.raw.objects("tools")),
            _ => {}
        }
    }
    listed.into_iter().flat_map(members).collect()
}

fn members(tool: Object<'_>) -> Vec<Declared<'_>> {
    if tool.word("type") != "namespace" {
        return vec![Declared { namespace: None, tool }];
    }
    let namespace = tool.string("name").filter(|name| !is_default(name));
    tool.objects("tools").into_iter().map(|tool| Declared { namespace: namespace.clone(), tool }).collect()
}

/// A tool as a provider sees it.
pub(crate) struct Function<'a> {
    pub name: String,
    pub description: Text<'a>,
    pub parameters: Json<'a>,
}

impl<'a> Function<'a> {
    pub fn declare(self, parameters_key: &'a str) -> Object<'a> {
        let mut declaration = object! {"name": self.name};
        declaration.set_some("description", Some(self.description).filter(|text| !text.is_empty()));
        declaration.set(parameters_key, self.parameters);
        declaration
    }
}

#[derive(Debug)]
struct Callable {
    wire_name: String,
    namespace: Option<String>,
    name: String,
    kind: ToolKind,
    schema: String,
    /// Parameters that had to be renamed: the provider's name, then Codex's.
    renamed: Vec<(String, String)>,
}

/// Remembers how tools were lowered.
#[derive(Debug, Default)]
pub struct ToolMap {
    callables: Vec<Callable>,
    /// Positions in `callables`, by Codex's name without its namespace.
    by_name: HashMap<String, Vec<usize>>,
}

fn wire_name(namespace: Option<&str>, name: &str, taken: impl Fn(&str) -> bool) -> String {
    let flat = namespace.map_or_else(|| name.to_owned(), |space| format!("{}__{name}", space.trim_end_matches("__")));
    alias(&flat, &format!("{}\n{name}", namespace.unwrap_or_default()), is_portable, taken(&flat))
}

impl ToolMap {
    /// With `plain_keys`, parameter names are held to letters, digits and `_`.
    pub(crate) fn lower<'a>(turn: &Turn<'a>, plain_keys: bool) -> (Self, Vec<Function<'a>>) {
        let (mut map, mut functions, mut taken) = (Self::default(), Vec::new(), HashSet::default());
        for Declared { namespace, tool } in declarations(turn) {
            let (kind, name) = match (tool.word("type"), tool.string("name")) {
                ("function", Some(name)) => (ToolKind::Function, name),
                ("custom", Some(name)) => (ToolKind::Custom, name),
                ("tool_search", _) => (ToolKind::Search, "tool_search".into()),
                _ => continue,
            };
            if map.declared(namespace.as_deref(), &name).is_some() {
                continue;
            }
            let wire_name = wire_name(namespace.as_deref(), &name, |flat| taken.contains(flat));
            let (description, mut parameters) = match kind {
                ToolKind::Custom => (describe_custom(&tool), Json::Raw(CUSTOM_PARAMETERS.into())),
                _ => (tool.text("description").unwrap_or_default(), schema::parameters(tool.get("parameters"))),
            };
            let renamed = if plain_keys { rename_parameters(&mut parameters) } else { Vec::new() };
            let schema = parameters.encoded().into_owned();
            taken.insert(wire_name.clone());
            functions.push(Function { name: wire_name.clone(), description, parameters });
            map.by_name.entry(name.clone()).or_default().push(map.callables.len());
            map.callables.push(Callable { wire_name, namespace, name, kind, schema, renamed });
        }
        (map, functions)
    }

    fn declared(&self, namespace: Option<&str>, name: &str) -> Option<&Callable> {
        let namespace = namespace.filter(|namespace| !is_default(namespace));
        let mut namesakes = self.by_name.get(name)?.iter().map(|index| &self.callables[*index]);
        namesakes.find(|callable| callable.namespace.as_deref() == namespace)
    }

    pub(crate) fn name_for(&self, namespace: Option<&str>, name: &str) -> Cow<'_, str> {
        let undeclared = || wire_name(namespace.filter(|namespace| *namespace != "functions"), name, |_| false).into();
        self.declared(namespace, name).map_or_else(undeclared, |callable| callable.wire_name.as_str().into())
    }

    /// The provider's names for the tools in a search result.
    pub(crate) fn names_in(&self, result: &Object<'_>) -> Vec<Cow<'_, str>> {
        let found = result.objects("tools").into_iter().flat_map(members);
        found.map(|found| self.name_for(found.namespace.as_deref(), found.tool.word("name"))).collect()
    }

    /// A call of the history: the provider's name for it, and arguments that are a JSON object.
    pub(crate) fn lower_call<'a>(&self, call: &Call<'a>) -> (Text<'a>, Text<'a>) {
        let (namespace, name) = (call.namespace.as_ref().map(Text::decode), call.name.decode());
        let wire_name = self.name_for(namespace.as_deref(), &name);
        let wire_name = if wire_name == name { call.name.clone() } else { Text::new(&wire_name) };
        if call.kind == ToolKind::Custom {
            return (wire_name, Text::new(&object! {"input": call.arguments.clone()}.encoded()));
        }
        let decoded = call.arguments.decode();
        let Some(mut arguments) = Object::parse(&decoded) else {
            let kept = object! {"invalid_arguments": call.arguments.clone()};
            return (wire_name, if decoded.trim().is_empty() { "{}".into() } else { Text::new(&kept.encoded()) });
        };
        let renamed = self.declared(namespace.as_deref(), &name).map_or(&[][..], |callable| &callable.renamed);
        let sealed = MESSAGE_TOOLS.contains(&&*name) && ciphertext_range(arguments.word("message")).is_some();
        if renamed.is_empty() && !sealed {
            return (wire_name, call.arguments.clone());
        }
        if sealed {
            arguments.set("message", "[encrypted by ChatGPT]");
        }
        for (key, _) in &mut arguments.0 {
            if let Some((wire, _)) = renamed.iter().find(|(_, original)| original == key) {
                *key = wire.clone().into();
            }
        }
        (wire_name, Text::new(&arguments.encoded()))
    }

    /// Models sometimes drop the namespace or join it with a dot. That is forgiven when one tool fits.
    fn find(&self, called: &str) -> Option<&Callable> {
        self.callables.iter().find(|callable| callable.wire_name == called).or_else(|| {
            let bare = called.rsplit(['.', ':']).next()?;
            let mut fitting = self.callables.iter().filter(|callable| callable.name == bare);
            fitting.next().filter(|_| fitting.next().is_none())
        })
    }

    /// The Responses item for a model's call. An unknown tool passes through, and Codex tells the model so.
    pub(crate) fn lift(&self, call: &ToolCall) -> Result<Object<'static>, Failure> {
        let parsed = arguments::parse(&call.arguments);
        if matches!(parsed, Parsed::Truncated) || call.name.is_empty() {
            let message = format!("a call to `{}` arrived incomplete, so it was not run", call.name);
            return Err(Failure::new(Kind::Unavailable, message));
        }
        let script_tool = self.declared(None, "exec").filter(|exec| exec.kind == ToolKind::Custom);
        let mut item = match (self.find(&call.name), script_tool) {
            (Some(callable), _) if callable.kind != ToolKind::Custom => callable.lift_function(parsed, call),
            (Some(callable), _) => {
                let input = arguments::bare_input(&parsed, &call.arguments);
                let misplaced_patch = callable.name == "exec" && input.starts_with(PATCH_START);
                callable.lift_custom(if misplaced_patch { script("apply_patch", &input.into()) } else { input })
            }
            // In code mode these two exist only inside scripts.
            (None, Some(exec)) if matches!(&*call.name, "apply_patch" | "exec_command") => {
                let argument = match &parsed {
                    Parsed::Json(value, _) if call.name == "exec_command" => value.clone(),
                    _ => arguments::bare_input(&parsed, &call.arguments).into(),
                };
                exec.lift_custom(script(&call.name, &argument))
            }
            (None, _) => {
                let arguments = if let Parsed::Json(_, text) = parsed { text } else { call.arguments.clone() };
                object! {"type": "function_call", "id": mint("fc"), "name": call.name.clone(), "arguments": arguments}
            }
        };
        item.set("call_id", call.id.clone());
        item.set("status", "completed");
        Ok(item)
    }
}

impl Callable {
    fn item(&self, kind: &'static str, id_prefix: &str) -> Object<'static> {
        let mut item = object! {"type": kind, "id": mint(id_prefix), "name": self.name.clone()};
        item.set_some("namespace", self.namespace.clone());
        item
    }

    fn lift_custom(&self, input: String) -> Object<'static> {
        let mut item = self.item("custom_tool_call", "ctc");
        item.set("input", input);
        item
    }

    fn lift_function(&self, parsed: Parsed, call: &ToolCall) -> Object<'static> {
        let (value, text) = match parsed {
            Parsed::Json(mut value, text) => {
                let mut changed =
                    arguments::coerce(&mut value, &serde_json::from_str(&self.schema).unwrap_or_default());
                for (wire, original) in &self.renamed {
                    if let Some(argument) = value.as_object_mut().and_then(|fields| fields.shift_remove(wire)) {
                        value[original] = argument;
                        changed = true;
                    }
                }
                let text = if changed { value.to_string() } else { text };
                (value, text)
            }
            _ => (Value::Null, call.arguments.clone()),
        };
        if self.kind == ToolKind::Search {
            let query = if value.is_object() { Json::from(&value) } else { object! {"query": text}.into() };
            return object! {"type": "tool_search_call", "id": mint("tsc"), "execution": "client", "arguments": query};
        }
        let mut item = self.item("function_call", "fc");
        item.set("arguments", text);
        if self.namespace.as_deref() == Some(V2_NAMESPACE) && MESSAGE_TOOLS.contains(&&*self.name) {
            // Without this, Codex takes the message for ciphertext.
            item.set("encrypted_function_args", Json::Array(Vec::new()));
        }
        item
    }
}

fn script(tool: &str, argument: &Value) -> String {
    format!("text(await tools.{tool}({argument}));")
}

fn describe_custom<'a>(tool: &Object<'a>) -> Text<'a> {
    if tool.word("name") == "apply_patch" {
        return PATCH_GUIDE.into();
    }
    let grammar = tool.object("format").and_then(|format| format.text("definition"));
    let grammar = grammar.map(|grammar| Text::join(["The input follows this grammar:".into(), grammar], "\n"));
    let note = Some("Put the tool's whole input in the `input` string.".into());
    Text::join([tool.text("description"), note, grammar].into_iter().flatten(), "\n\n")
}

fn rename_parameters(parameters: &mut Json<'_>) -> Vec<(String, String)> {
    let Some(mut root) = parameters.object() else { return Vec::new() };
    let mut properties = root.object("properties").unwrap_or_default();
    let mut renamed = Vec::new();
    for (key, _) in &mut properties.0 {
        let plain = alias(key, key, |c| c.is_ascii_alphanumeric() || c == '_', false);
        if plain != *key {
            renamed.push((plain.clone(), std::mem::replace(key, plain.into()).into_owned()));
        }
    }
    if !renamed.is_empty() {
        let required = root.get("required").and_then(Json::array).unwrap_or_default().into_iter().map(|name| {
            let found = renamed.iter().find(|(_, original)| name.text().is_some_and(|n| n.escaped() == original));
            found.map_or(name, |(wire, _)| wire.clone().into())
        });
        root.set("required", Json::Array(required.collect()));
        root.set("properties", properties);
        *parameters = root.into();
    }
    renamed
}

/// These two spell "no namespace".
fn is_default(namespace: &str) -> bool {
    matches!(namespace, "functions" | "")
}
