//! What the screen shows, and what a key does to that.

use std::collections::HashSet;

use ocx_agent::CheckStatus;
use ocx_engine::ledger::{Agent, Session, Status};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// What the user can ask for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Steps,
    Diff,
    Note,
    Move,
    Stop,
    Undo,
}

/// An action on one agent, which stays that agent whatever the tree does meanwhile.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub action: Action,
    pub thread: String,
    pub name: String,
    /// The note or the model.
    pub text: String,
}

/// What takes the keys.
#[derive(Debug, Default)]
pub enum Mode {
    #[default]
    Tree,
    /// A request that waits for its text, or for a yes.
    Asking(Request),
    Page {
        request: Request,
        lines: Vec<String>,
        top: usize,
    },
}

/// What the screen's loop has to do after a key.
#[derive(Debug, PartialEq)]
pub enum Command {
    Run(Request),
    Quit,
}

/// All that is on the screen.
#[derive(Default)]
pub struct State {
    pub session: Option<Session>,
    chosen: Option<String>,
    pub mode: Mode,
    /// The outcome of the last action, until the next key.
    pub message: String,
    /// Why the tree is not current, if it is not.
    pub problem: Option<String>,
    /// The failed checks and spent budgets that have been seen. None before the first look.
    alarms: Option<HashSet<String>>,
}

fn alarms(agent: &Agent) -> impl Iterator<Item = (String, String)> {
    let failed = agent
        .check
        .as_ref()
        .filter(|check| check.status == CheckStatus::Failed || check.sent_back > 0);
    let check = failed.map(|check| {
        let failures = check.sent_back + u32::from(check.status == CheckStatus::Failed);
        (
            format!("{} check {failures}", agent.thread_id),
            format!("The check of {} failed.", agent.name),
        )
    });
    let budget = (agent.status == Status::Budget).then(|| {
        (
            format!("{} budget", agent.thread_id),
            format!("A budget ended {}.", agent.name),
        )
    });
    check.into_iter().chain(budget)
}

impl State {
    fn agents(&self) -> Vec<&Agent> {
        self.session
            .iter()
            .flat_map(|session| session.root.walk())
            .map(|(_, agent)| agent)
            .collect()
    }

    pub fn chosen(&self) -> Option<&Agent> {
        let agents = self.agents();
        agents
            .iter()
            .find(|agent| Some(&agent.thread_id) == self.chosen.as_ref())
            .or(agents.first())
            .copied()
    }

    /// Returns whether a check has failed or a budget has ended since the last look.
    pub fn update(&mut self, session: Option<Session>) -> bool {
        self.session = session;
        let now: Vec<_> = self.agents().into_iter().flat_map(alarms).collect();
        let before = self
            .alarms
            .replace(now.iter().map(|(key, _)| key.clone()).collect());
        let new = before.and_then(|before| now.into_iter().find(|(key, _)| !before.contains(key)));
        new.map(|(_, message)| self.message = message).is_some()
    }

    fn choose(&mut self, step: isize) {
        let agents = self.agents();
        let at = agents
            .iter()
            .position(|agent| Some(&agent.thread_id) == self.chosen.as_ref())
            .unwrap_or(0);
        let next = agents.get(
            at.saturating_add_signed(step)
                .min(agents.len().saturating_sub(1)),
        );
        self.chosen = next.map(|agent| agent.thread_id.clone());
    }

    fn begin(&mut self, action: Action) -> Option<Command> {
        let agent = self.chosen()?;
        let request = Request {
            action,
            thread: agent.thread_id.clone(),
            name: agent.name.clone(),
            text: String::new(),
        };
        if matches!(action, Action::Steps | Action::Diff) {
            return Some(Command::Run(request));
        }
        self.mode = Mode::Asking(request);
        None
    }

    /// Pasted text is never taken for keys.
    pub fn paste(&mut self, text: &str) {
        if let Mode::Asking(Request {
            action: Action::Note | Action::Move,
            text: typed,
            ..
        }) = &mut self.mode
        {
            typed.push_str(text);
        }
    }

    /// `height` is how many lines a page shows.
    pub fn press(&mut self, key: KeyEvent, height: usize) -> Option<Command> {
        if key.modifiers.contains(KeyModifiers::CONTROL)
            && !key.modifiers.contains(KeyModifiers::ALT)
        {
            return (key.code == KeyCode::Char('c')).then_some(Command::Quit);
        }
        self.message.clear();
        let step = match key.code {
            KeyCode::Up | KeyCode::Char('k') => -1,
            KeyCode::Down | KeyCode::Char('j') => 1,
            KeyCode::PageUp => -(height as isize),
            KeyCode::PageDown | KeyCode::Char(' ') => height as isize,
            KeyCode::Home => isize::MIN,
            KeyCode::End => isize::MAX,
            _ => 0,
        };
        match (&mut self.mode, key.code) {
            (Mode::Asking(request), code) => {
                let takes_text = matches!(request.action, Action::Note | Action::Move);
                match code {
                    KeyCode::Char(c) if takes_text => request.text.push(c),
                    KeyCode::Backspace if takes_text => _ = request.text.pop(),
                    _ if takes_text && !matches!(code, KeyCode::Enter | KeyCode::Esc) => {}
                    _ => {
                        let is_meant = code
                            == if takes_text {
                                KeyCode::Enter
                            } else {
                                KeyCode::Char('y')
                            };
                        let request = request.clone();
                        self.mode = Mode::Tree;
                        return is_meant.then_some(Command::Run(request));
                    }
                }
            }
            (Mode::Page { .. }, KeyCode::Esc | KeyCode::Left | KeyCode::Char('q')) => {
                self.mode = Mode::Tree
            }
            (Mode::Page { lines, top, .. }, _) => {
                *top = top
                    .saturating_add_signed(step)
                    .min(lines.len().saturating_sub(height))
            }
            (Mode::Tree, KeyCode::Char('q')) => return Some(Command::Quit),
            (Mode::Tree, KeyCode::Enter | KeyCode::Right | KeyCode::Char('s')) => {
                return self.begin(Action::Steps);
            }
            (Mode::Tree, KeyCode::Char('d')) => return self.begin(Action::Diff),
            (Mode::Tree, KeyCode::Char('n')) => return self.begin(Action::Note),
            (Mode::Tree, KeyCode::Char('m')) => return self.begin(Action::Move),
            (Mode::Tree, KeyCode::Char('x')) => return self.begin(Action::Stop),
            (Mode::Tree, KeyCode::Char('u')) => return self.begin(Action::Undo),
            (Mode::Tree, _) => self.choose(step),
        }
        None
    }
}
