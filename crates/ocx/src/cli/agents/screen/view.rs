//! Draws the screen.

use ocx_engine::base::text::{one_line, printable};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::state::{Action, Mode, State};
use crate::cli::agents::tree;

const TREE_KEYS: &str = "↑↓ choose  s steps  d diff  n note  m move  x stop  u undo  q quit";
const PAGE_KEYS: &str = "↑↓ PgUp PgDn scroll  q back";
const MAX_FOOTER_LINES: usize = 8;

fn footer(state: &State) -> String {
    let keys = match &state.mode {
        Mode::Tree => TREE_KEYS.to_owned(),
        Mode::Page { .. } => PAGE_KEYS.to_owned(),
        Mode::Asking(request) => one_line(&match request.action {
            Action::Note => format!(
                "Note to {} (Enter sends, Esc cancels): {}_",
                request.name, request.text
            ),
            Action::Move => format!(
                "Move {} to the model (Enter moves, Esc cancels): {}_",
                request.name, request.text
            ),
            Action::Stop => format!("Stop {}, and all below it? (y/n)", request.name),
            _ => format!("Undo all that {} changed? (y/n)", request.name),
        }),
    };
    let lines: Vec<_> = state
        .problem
        .iter()
        .chain([&state.message, &keys])
        .filter(|text| !text.is_empty())
        .map(|text| printable(text))
        .collect();
    lines.join("\n")
}

fn page_line(action: Action, text: &str) -> Line<'static> {
    let colour = match text.as_bytes().first() {
        _ if action != Action::Diff || std::env::var_os("NO_COLOR").is_some() => Color::Reset,
        Some(b'+') => Color::Green,
        Some(b'-') => Color::Red,
        _ => Color::Reset,
    };
    Line::styled(
        printable(&text.replace('\t', "    ")),
        Style::new().fg(colour),
    )
}

/// Returns how many lines the tree or the page has room for.
pub fn draw(frame: &mut Frame<'_>, state: &State) -> usize {
    let width = usize::from(frame.area().width).max(20);
    let footer = footer(state);
    let mut footer = textwrap::wrap(&footer, width);
    // The keys and what is being typed come last, and must stay in sight.
    if footer.len() > MAX_FOOTER_LINES {
        footer.splice(1..=footer.len() - MAX_FOOTER_LINES + 1, ["…".into()]);
    }
    let [body, foot] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(footer.len() as u16)])
            .areas(frame.area());
    let height = usize::from(body.height);
    let lines: Vec<Line<'_>> = match (&state.mode, &state.session) {
        (
            Mode::Page {
                request,
                lines,
                top,
            },
            _,
        ) => lines
            .iter()
            .skip(*top)
            .take(height)
            .map(|line| page_line(request.action, line))
            .collect(),
        (_, None) => vec![tree::NO_SESSION.into()],
        (_, Some(session)) => {
            let lines = tree::lines(session, width.saturating_sub(2));
            let chosen = state.chosen().map(|agent| &agent.thread_id);
            let at = lines
                .iter()
                .position(|(agent, _)| agent.map(|own| &own.thread_id) == chosen)
                .unwrap_or(0);
            let top = at
                .saturating_sub(height / 2)
                .min(lines.len().saturating_sub(height));
            let line = |(index, (_, text)): (usize, (_, String))| {
                if index == at {
                    Line::from(format!("> {text}")).reversed()
                } else {
                    format!("  {text}").into()
                }
            };
            lines
                .into_iter()
                .enumerate()
                .skip(top)
                .take(height)
                .map(line)
                .collect()
        }
    };
    frame.render_widget(Paragraph::new(lines), body);
    frame.render_widget(
        Paragraph::new(footer.into_iter().map(Line::from).collect::<Vec<_>>()).bold(),
        foot,
    );
    height
}
