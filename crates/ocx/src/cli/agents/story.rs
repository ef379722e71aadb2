//! `ocx agent show --full`, and `ocx agent find`.

use std::io::Write;
use std::ops::ControlFlow;

use anyhow::Result;
use axum::http::Method;
use ocx_engine::base::text::{one_line, printable};
use ocx_engine::control::Control;
use ocx_engine::control::agents::{AgentSearch, FoundAgents, Story, for_sharing};
use ocx_engine::ledger::masked_whole;
use ocx_engine::transcripts::Entry;
use serde_json::json;

use super::detail;
use crate::cli::client::open::open;
use crate::cli::client::source::{Source, project_of};
use crate::cli::terminal::output::{Output, clipped, escaped_json, exactly, note, terminal_width};
use crate::format;

/// How a story is printed.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Text,
    Markdown,
    Json,
}

/// A block that no text within it can end, so that nothing in it becomes a link, an image or HTML.
fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{}\n{fence}\n", printable(text.trim_end()))
}

fn markdown_heading(title: &str) -> String {
    let escape = |c: char| {
        if c.is_ascii_punctuation() && !",()".contains(c) {
            format!("\\{c}")
        } else {
            c.to_string()
        }
    };
    one_line(title).chars().map(escape).collect()
}

fn write_entry(out: &mut impl Write, entry: Entry, style: Style) -> std::io::Result<()> {
    match style {
        Style::Json => out.write_all(escaped_json(&json!(entry).to_string()).as_bytes()),
        Style::Markdown => {
            let entry = for_sharing(entry);
            write!(
                out,
                "\n### {}\n\n{}",
                markdown_heading(&format::entry_title(&entry)),
                fenced(&entry.text)
            )
        }
        Style::Text => {
            writeln!(out, "\n{}:", format::entry_title(&entry))?;
            entry
                .text
                .lines()
                .try_for_each(|line| writeln!(out, "  | {}", printable(line)))
        }
    }
}

fn opening(story: &Story, style: Style) -> String {
    let mut facts = [
        detail::heading(&story.detail),
        detail::totals(&story.detail),
    ]
    .concat()
    .join("\n");
    story.redact(&mut facts);
    match style {
        Style::Json => {
            let head =
                json!({"threadId": story.detail.agent.thread_id, "file": story.path()}).to_string();
            escaped_json(&head[..head.len() - 1]) + ",\"entries\":["
        }
        Style::Markdown => format!(
            "# {}\n\n{}",
            markdown_heading(&story.detail.agent.name),
            fenced(&masked_whole(&facts))
        ),
        Style::Text => printable(&facts) + "\n",
    }
}

/// Prints as it reads, so that a session of any size takes little memory.
pub async fn show(source: &Source, agent: &str, step: Option<i64>, style: Style) -> Result<()> {
    let control = open()?;
    let story = control.stories().open(source.agent(agent).await?, step)?;
    let mut read = Ok(());
    exactly(|out| {
        let mut out = std::io::BufWriter::with_capacity(1 << 16, out.lock());
        out.write_all(opening(&story, style).as_bytes())?;
        let (mut written, mut separator) = (Ok(()), "");
        read = story.read(|entry| {
            written = out
                .write_all(separator.as_bytes())
                .and_then(|()| write_entry(&mut out, entry, style));
            separator = if style == Style::Json { ",\n" } else { "" };
            if written.is_ok() {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        });
        written?;
        if style == Style::Json {
            out.write_all(b"]}\n")?;
        }
        out.flush()
    });
    if style == Style::Markdown
        && let Some(warning) = story.unread_keys()
    {
        note(format!("warning: {warning}"));
    }
    Ok(read?)
}

/// The arguments of `ocx agent find`.
#[derive(clap::Args)]
pub struct Find {
    /// Words of a task, an answer, a command or a changed file's path
    #[arg(required = true)]
    text: Vec<String>,
    /// Only this folder's project
    #[arg(long, value_name = "DIR")]
    project: Option<std::path::PathBuf>,
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=200))]
    limit: u8,
}

pub async fn find(args: Find, out: Output) -> Result<()> {
    let search = AgentSearch {
        text: args.text.join(" "),
        within: project_of(args.project)?,
        limit: Some(args.limit.into()),
    };
    let local = |control: &Control| search.find(control.diffs());
    let found = Source::open()
        .await?
        .act(local, Method::GET, &["agents", "find"], json!(search))
        .await?;
    let found: FoundAgents = serde_json::from_value(found)?;
    out.show(&found, || {
        let lines = found.agents.iter().flat_map(|own| {
            let agent = &own.agent;
            let (time, project) = (
                format::time(agent.updated_ms),
                format::project_name(&agent.project),
            );
            [
                format!(
                    "{}  {} ({}), {time}, in {project}",
                    agent.thread_id, agent.name, agent.state
                ),
                format!("  {}: {}", own.found_in, own.excerpt),
            ]
        });
        let lines: Vec<_> = lines.map(|line| clipped(&line, terminal_width())).collect();
        if lines.is_empty() {
            "No agent was found. Of each task and command, the ledger keeps 200 characters."
                .to_owned()
        } else {
            lines.join("\n")
        }
    });
    if found.more && !out.json {
        note("There are more; --limit lists them.");
    }
    Ok(())
}
