//! The screen's loop: it holds the terminal, follows the session, and carries out what the keys ask.

use std::io::Write;

use anyhow::{Result, bail};
use futures_util::StreamExt;
use ocx_engine::control::agents::{EditRequest, SessionQuery};
use ratatui::crossterm::event::{DisableBracketedPaste, EnableBracketedPaste, Event, KeyEventKind};
use ratatui::crossterm::execute;
use serde_json::json;

use super::state::{Action, Command, Mode, Request, State};
use super::view;
use crate::cli::agents::steering::{Order, give};
use crate::cli::agents::{changes, detail};
use crate::cli::client::source::{REFRESH, Source};
use crate::cli::terminal::output::{plain, terminal_width};

/// Gives the terminal back when it is dropped.
struct HeldTerminal(ratatui::DefaultTerminal);

impl Drop for HeldTerminal {
    fn drop(&mut self) {
        let _ = execute!(std::io::stdout(), DisableBracketedPaste);
        let _ = self.0.show_cursor();
        let _ = ratatui::try_restore();
    }
}

/// Resolves with the number of a signal that asks the program to end.
#[cfg(unix)]
fn ending() -> std::io::Result<impl Future<Output = i32>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut waits = Vec::new();
    for kind in [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
        SignalKind::quit(),
    ] {
        let mut stream = signal(kind)?;
        waits.push(Box::pin(async move {
            stream.recv().await;
            kind.as_raw_value()
        }));
    }
    Ok(async move { futures_util::future::select_all(waits).await.0 })
}

#[cfg(windows)]
fn ending() -> std::io::Result<impl Future<Output = i32>> {
    let mut breaks = tokio::signal::windows::ctrl_break()?;
    Ok(async move {
        breaks.recv().await;
        2
    })
}

async fn page(source: &Source, request: &Request) -> Result<Vec<String>> {
    let text = if request.action == Action::Steps {
        detail::lines(&source.agent(&request.thread).await?).join("\n")
    } else {
        let diff = changes::fetch(source, Some(request.thread.clone()), false, None).await?;
        let gaps = diff
            .changes
            .not_covered
            .iter()
            .map(|gap| format!("not covered: {gap}"));
        let patch = if diff.patch.is_empty() {
            "No change is recorded.".to_owned()
        } else {
            diff.patch
        };
        gaps.chain(diff.notes)
            .chain([patch])
            .collect::<Vec<_>>()
            .join("\n")
    };
    let wrapped = text
        .lines()
        .flat_map(|line| textwrap::wrap(line, terminal_width()));
    Ok(wrapped.map(String::from).collect())
}

async fn carry_out(source: &Source, state: &mut State, request: Request) -> Result<()> {
    let thread = &request.thread;
    let reply = match (request.action, source) {
        (Action::Steps | Action::Diff, _) => {
            state.mode = Mode::Page {
                lines: page(source, &request).await?,
                request,
                top: 0,
            };
            return Ok(());
        }
        (Action::Note, _) => give(source, thread, Order::Say(request.text)).await?,
        (Action::Move, _) => {
            give(source, thread, Order::Move(request.text.trim().to_owned())).await?
        }
        (Action::Stop, _) => give(source, thread, Order::Stop(None)).await?,
        (Action::Undo, Source::Local(control)) => json!(control.edits().undo(&EditRequest {
            id: request.thread,
            ..EditRequest::default()
        })?),
        (Action::Undo, Source::Remote(_)) => {
            bail!("this machine uses a gateway, which keeps no snapshots of its folders")
        }
    };
    let warnings = reply["warnings"].as_array().into_iter().flatten();
    state.message = [&reply["note"]]
        .into_iter()
        .chain(warnings)
        .map(plain)
        .collect::<Vec<_>>()
        .join("\n");
    Ok(())
}

async fn refresh(source: &Source, query: &SessionQuery, state: &mut State) -> Result<()> {
    if state.update(source.sessions(query).await?.sessions.into_iter().next()) {
        let mut out = std::io::stdout();
        out.write_all(b"\x07").and_then(|()| out.flush())?;
    }
    if let Mode::Page { request, lines, .. } = &mut state.mode
        && request.action == Action::Steps
    {
        *lines = page(source, request).await?;
    }
    Ok(())
}

async fn follow(
    source: &Source,
    query: &SessionQuery,
    mut state: State,
    terminal: &mut HeldTerminal,
) -> Result<i32> {
    let mut events = crossterm::event::EventStream::new();
    let mut ticks = tokio::time::interval(REFRESH);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let mut height = 0;
        terminal
            .0
            .draw(|frame| height = view::draw(frame, &state))?;
        let event = tokio::select! {
            event = events.next() => event,
            _ = ticks.tick() => {
                let refreshed = refresh(source, query, &mut state).await;
                state.problem = refreshed.err().map(|error| format!("This is no longer current: {error:#}"));
                continue;
            }
        };
        let command = match event.transpose()? {
            None => Some(Command::Quit),
            Some(Event::Key(key)) if key.kind != KeyEventKind::Release => state.press(key, height),
            Some(Event::Paste(text)) => {
                state.paste(&text);
                None
            }
            Some(_) => None,
        };
        match command {
            Some(Command::Quit) => return Ok(0),
            Some(Command::Run(request)) => {
                if let Err(error) = carry_out(source, &mut state, request).await {
                    state.message = format!("Not done: {error:#}");
                }
            }
            None => {}
        }
    }
}

/// Returns the exit code.
pub async fn run(query: SessionQuery) -> Result<i32> {
    let source = Source::open().await?;
    let mut state = State::default();
    refresh(&source, &query, &mut state).await?;
    let ending = ending()?;
    let mut terminal = HeldTerminal(ratatui::try_init()?);
    // An older console of Windows knows no pasting, and sends the text as keys.
    let _ = execute!(std::io::stdout(), EnableBracketedPaste);
    tokio::select! {
        code = follow(&source, &query, state, &mut terminal) => code,
        signal = ending => Ok(128 + signal),
    }
}
