//! What the terminal sees. Text from users, models and providers never reaches it as control codes.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use comfy_table::Table;
use ocx_engine::base::text::{is_layout_control, one_line, printable};
use serde::Serialize;
use serde_json::{Value, json};

/// Writes text that is already safe. A closed pipe ends the program quietly, and a full disk does not.
pub fn raw(text: &str) {
    exactly(|out| writeln!(out, "{text}"));
}

/// Writes bytes as they are, for a file or a pipe.
pub fn exactly(write: impl FnOnce(&mut std::io::Stdout) -> std::io::Result<()>) {
    let mut out = std::io::stdout();
    match write(&mut out).and_then(|()| out.flush()) {
        Ok(()) => {}
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => std::process::exit(0),
        Err(error) => {
            note(format!("ocx: the output could not be written: {error}"));
            std::process::exit(1);
        }
    }
}

pub fn say(text: impl Display) {
    raw(&printable(&text.to_string()));
}

/// Escapes the layout controls that JSON allows within a string, so that its value stays the same.
pub fn escaped_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if is_layout_control(c) && c != '\n' {
            escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

pub fn say_json(json: &str) {
    raw(&escaped_json(json));
}

/// Sets off every line of an agent's text, so that none can pass for a line of ocx's.
pub fn quoted(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| format!("  | {line}")).collect();
    lines.join("\n")
}

pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", printable(&text.to_string()));
}

/// Says `text` after a word in one of the terminal's eight colours, where there is a terminal.
pub fn say_marked(word: &str, colour: u8, text: impl Display) {
    let coloured = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let word = if coloured {
        format!("\x1b[3{colour}m{word}\x1b[0m")
    } else {
        word.to_owned()
    };
    raw(&format!("{word} {}", printable(&text.to_string())));
}

pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    if !header.is_empty() {
        table.set_header(header);
    }
    for row in rows {
        table.add_row(row.iter().map(|cell| one_line(cell)));
    }
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Returns the width for output. Without a terminal there is no limit, unless `COLUMNS` names one.
pub fn terminal_width() -> usize {
    let measured = || {
        console::Term::stdout()
            .size_checked()
            .map(|(_, columns)| usize::from(columns))
    };
    let named = ocx_engine::variable("COLUMNS").and_then(|columns| columns.parse().ok());
    named.or_else(measured).unwrap_or(usize::MAX).max(20)
}

/// Cuts `text` to one line of at most `width` columns.
pub fn clipped(text: &str, width: usize) -> String {
    console::truncate_str(&one_line(text), width, "…").into_owned()
}

/// Wraps `text` into lines of at most `width` columns, each after `indent`.
pub fn wrapped(indent: &str, text: &str, width: usize) -> String {
    let room = width
        .saturating_sub(console::measure_text_width(indent))
        .max(10);
    let text = one_line(text);
    let lines: Vec<_> = textwrap::wrap(&text, room)
        .iter()
        .map(|line| format!("{indent}{line}"))
        .collect();
    lines.join("\n")
}

/// A JSON value as it reads in a line of text.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => "(unset)".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "(none)".to_owned(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        Value::Object(fields) if fields.values().all(Value::is_null) => "(none)".to_owned(),
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| match value {
                Value::Null => None,
                Value::Object(_) => Some(format!("{key} ({})", plain(value))),
                _ => Some(format!("{key} = {}", plain(value))),
            };
            fields
                .iter()
                .filter_map(field)
                .collect::<Vec<_>>()
                .join("; ")
        }
        other => other.to_string(),
    }
}

/// Lines of `label: value`, for pairs of a label and a key of `view`.
pub fn fields(view: &impl Serialize, labelled: &[(&str, &str)]) -> String {
    let view = json!(view);
    labelled
        .iter()
        .map(|(label, key)| format!("{label}: {}", plain(&view[key])))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Prints a result as text or as JSON.
#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn show(self, value: &impl Serialize, text: impl FnOnce() -> String) {
        if self.json {
            say_json(&serde_json::to_string_pretty(value).unwrap_or_default());
        } else {
            say(text());
        }
    }

    /// Shows a reply of the control layer, with its warnings and notes.
    pub fn reply(self, reply: &impl Serialize, text: impl Display) {
        let reply = &json!(reply);
        self.show(reply, || text.to_string());
        if self.json {
            return;
        }
        let refresh = &reply["catalogRefresh"];
        let warnings = reply["warnings"]
            .as_array()
            .into_iter()
            .flatten()
            .chain(refresh.get("reason"));
        warnings.for_each(|warning| note(format!("warning: {}", plain(warning))));
        reply
            .get("note")
            .into_iter()
            .chain(refresh["notices"].as_array().into_iter().flatten())
            .for_each(|line| say(plain(line)));
    }
}

/// Awaits `work`, and prints `what` on a terminal if it turns out to be slow.
pub async fn with_progress<T>(what: &str, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(done) = tokio::time::timeout(Duration::from_millis(700), &mut work).await {
        return done;
    }
    if std::io::stderr().is_terminal() {
        note(format!("{what}…"));
    }
    work.await
}

pub fn exit_code(error: &anyhow::Error) -> i32 {
    match error.downcast_ref() {
        Some(ocx_engine::Error::NotFound(_)) => 4,
        Some(ocx_engine::Error::Conflict(_)) => 5,
        _ => 1,
    }
}

pub fn can_ask() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

pub fn ask(question: &str, default: bool) -> Result<bool> {
    Ok(can_ask()
        && dialoguer::Confirm::new()
            .with_prompt(printable(question))
            .default(default)
            .interact()?)
}

/// Asks before something is destroyed, unless `--yes` was given.
pub fn confirm(question: &str, yes: bool) -> Result<()> {
    if !yes && !ask(question, false)? {
        bail!("nothing was changed; --yes confirms without asking");
    }
    Ok(())
}

/// Reads a secret from a hidden prompt, or from standard input.
pub fn read_secret(prompt: &str) -> Result<String> {
    if can_ask() {
        return Ok(dialoguer::Password::new()
            .with_prompt(prompt)
            .allow_empty_password(true)
            .interact()?);
    }
    Ok(
        std::io::read_to_string(std::io::Read::take(std::io::stdin(), 1 << 16))?
            .trim_start_matches('\u{feff}')
            .trim()
            .to_owned(),
    )
}
