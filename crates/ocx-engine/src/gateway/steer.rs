//! The stage that amends a turn: notes go into its history, and denied tools out of its offer.

use std::sync::Arc;

use ocx_policy::config::{ToolRules, flat_name, names_tool};
use ocx_wire::client::responses::{self, message};
use ocx_wire::item::{Item, Part, ToolKind};
use ocx_wire::json::Object;
use ocx_wire::turn::Turn;

use super::admit::Request;
use super::shared::Gateway;
use crate::base::now_ms;
use crate::ledger::{Message, Note, WarningKind};

/// The notes that go out with one request.
#[derive(Default)]
pub struct Delivery {
    notes: Vec<Note>,
    records_text: bool,
}

fn item(note: &Note) -> Object<'static> {
    let mut item = message(
        if note.from_user { "user" } else { "developer" },
        note.text.clone(),
    );
    item.set("id", format!("msg_{}", note.id));
    item
}

impl Delivery {
    pub fn is_empty(&self) -> bool {
        self.notes.is_empty()
    }

    pub fn items(&self) -> Vec<Object<'static>> {
        self.notes.iter().map(item).collect()
    }

    /// A model has begun its reply, so it has read them.
    pub fn confirm(self, gateway: &Gateway) {
        for mut note in self.notes {
            note.delivered_ms = Some(now_ms());
            gateway.agents.thread(Some(&note.thread), |thread| {
                thread.notes.retain(|known| known.id != note.id);
                thread.notes.push(Arc::new(note.clone()));
            });
            if note.from_user || self.records_text {
                gateway.ledger.send(Message::Delivered(note));
            }
        }
    }
}

/// The turn to send, unless that is the client's own.
pub fn amend<'r>(request: &Request<'r>) -> (Option<Turn<'r>>, Delivery) {
    let Some(thread) = request.agent() else {
        return (None, Delivery::default());
    };
    let known = request.with_thread(|known| known.notes.clone());
    let orders = request.gateway.orders.current();
    // Another replica may have delivered it a moment ago.
    let is_in_history = |note: &Note| {
        let id = format!("msg_{}", note.id);
        request
            .turn
            .input
            .iter()
            .any(|entry| entry.raw.word("id") == id)
    };
    let from_user = orders.waiting_notes.iter().filter(|note| {
        note.thread == thread && known.iter().all(|own| own.id != note.id) && !is_in_history(note)
    });
    let from_ocx = known
        .iter()
        .map(|note| &**note)
        .filter(|note| note.place.is_none());
    let mut waiting: Vec<Note> = from_user
        .chain(from_ocx)
        .filter(|_| !request.identity.compaction)
        .cloned()
        .collect();

    let mut amended = None;
    for note in &known {
        if let Some(position) = missing_place(note, amended.as_ref().unwrap_or(request.turn)) {
            edit(&mut amended, request)
                .input
                .insert(position, responses::entry(item(note)));
        }
    }
    for note in &mut waiting {
        let history = &mut edit(&mut amended, request).input;
        note.place = Some((
            history.len() as u32,
            history
                .last()
                .map(|last| last.item.landmark())
                .unwrap_or_default(),
        ));
        history.push(responses::entry(item(note)));
    }
    if let Some(rules) = request.tool_rules() {
        warn_of_gaps(request, thread, rules);
        responses::retain_tools(edit(&mut amended, request), &|namespace, name| {
            rules.permits(namespace, name)
        });
    }
    (
        amended,
        Delivery {
            notes: waiting,
            records_text: request.records_text(),
        },
    )
}

fn edit<'t, 'r>(amended: &'t mut Option<Turn<'r>>, request: &Request<'r>) -> &'t mut Turn<'r> {
    amended.get_or_insert_with(|| Turn {
        amended: true,
        ..request.turn.clone()
    })
}

/// Codex replays a note by itself. A client that dropped one gets it put back where it stood.
fn missing_place(note: &Note, turn: &Turn<'_>) -> Option<usize> {
    let (position, landmark) = note.place.as_ref()?;
    let position = *position as usize;
    let is_note = |item: &Item<'_>| matches!(item, Item::Message { parts, .. } if parts.iter().filter_map(Part::text).any(|text| text.decode() == note.text));
    let is_kept = turn
        .input
        .get(position)
        .is_some_and(|entry| is_note(&entry.item));
    (!is_kept && turn.input.get(position.checked_sub(1)?)?.item.landmark() == *landmark)
        .then_some(position)
}

fn warn_of_gaps(request: &Request<'_>, thread: &str, rules: &ToolRules) {
    let tools = &request.turn.tools;
    if tools
        .iter()
        .any(|tool| tool.name == "exec" && tool.kind == ToolKind::Custom)
    {
        return request
            .gateway
            .warn(thread, WarningKind::Unenforced, "code mode", || {
                "In code mode the model still reads of its denied tools. A script that names one \
                 is not run, but one that computes the name is."
                    .to_owned()
            });
    }
    let has_all_tools = !tools.is_empty() && tools.iter().all(|tool| tool.kind != ToolKind::Search);
    if !request.is_first || !has_all_tools {
        return;
    }
    let offered: Vec<_> = tools
        .iter()
        .map(|tool| flat_name(tool.namespace.as_deref(), &tool.name))
        .chain(
            request
                .turn
                .web_search
                .as_ref()
                .map(|_| "web_search".to_owned()),
        )
        .collect();
    for name in rules
        .deny
        .iter()
        .chain(&rules.allow)
        .filter(|name| !offered.iter().any(|tool| names_tool(name, tool)))
    {
        let nearest = ocx_policy::nearest(name, offered.iter().map(String::as_str), 2).join(", ");
        request
            .gateway
            .warn(thread, WarningKind::Unenforced, name, || {
                format!(
                    "Its role's list of tools names `{name}`, and it has no such tool. Nearest: \
                     {nearest}."
                )
            });
    }
}
