//! What a main agent and all below it share.

use indexmap::IndexMap;

use crate::event::SessionEvent;
use crate::state::{State, push_bounded, replace};
use ocx_policy::config::Project;

const MAX_FILES: usize = 2000;
const MAX_WRITERS: usize = 16;

/// A main agent and its sub-agents.
#[derive(Clone, Debug, Default)]
pub struct Session {
    main_model: Option<String>,
    folder: Option<String>,
    projects: IndexMap<String, Option<Box<Project>>>,
    run: Option<String>,
    is_guided: Option<bool>,
    guidance: Option<Option<String>>,
    account: Option<String>,
    /// The latest agents to change each file, and when they did. The file changed last is last.
    writers: IndexMap<u64, Vec<(String, i64)>>,
}

impl Session {
    pub fn main_model(&self) -> Option<&str> {
        self.main_model.as_deref()
    }

    /// The folder that the main agent works in, as its client spells it.
    pub fn folder(&self) -> Option<&str> {
        self.folder.as_deref()
    }

    /// The configured projects that it has worked in.
    /// One of another machine comes with its rules.
    pub fn projects(&self) -> &IndexMap<String, Option<Box<Project>>> {
        &self.projects
    }

    /// The run of `ocx codex` or `ocx claude` that the session last worked in.
    pub fn run(&self) -> Option<&str> {
        self.run.as_deref()
    }

    /// Whether guidance was on when the session began.
    pub fn is_guided(&self) -> bool {
        self.is_guided == Some(true)
    }

    /// `None` until the guidance was first needed, and `Some(None)` if there was none to give.
    pub fn guidance(&self) -> Option<Option<&str>> {
        self.guidance.as_ref().map(Option::as_deref)
    }

    /// The ChatGPT account that last served the session.
    pub fn account(&self) -> Option<&str> {
        self.account.as_deref()
    }

    pub(crate) fn writers(&self, file: u64) -> &[(String, i64)] {
        self.writers.get(&file).map_or(&[], Vec::as_slice)
    }
}

impl State for Session {
    type Event = SessionEvent;

    const KIND: &'static str = "session";

    fn apply(&mut self, event: &SessionEvent) -> bool {
        match event {
            SessionEvent::MainModelChosen { model } => {
                replace(&mut self.main_model, Some(model.clone()))
            }
            SessionEvent::FolderNamed { folder } => replace(&mut self.folder, Some(folder.clone())),
            SessionEvent::ProjectJoined { project, rules } => {
                self.projects
                    .insert(project.clone(), rules.clone())
                    .as_ref()
                    != Some(rules)
            }
            SessionEvent::RunJoined { run } => replace(&mut self.run, run.clone()),
            SessionEvent::GuidanceSwitched { enabled } => {
                self.is_guided.is_none() && replace(&mut self.is_guided, Some(*enabled))
            }
            SessionEvent::GuidanceWritten { text } => {
                self.guidance.is_none() && replace(&mut self.guidance, Some(text.clone()))
            }
            SessionEvent::AccountChosen { account } => {
                replace(&mut self.account, Some(account.clone()))
            }
            SessionEvent::FileChanged {
                file,
                thread,
                at_ms,
            } => {
                let mut writers = self.writers.shift_remove(file).unwrap_or_default();
                writers.retain(|(writer, _)| writer != thread);
                push_bounded(&mut writers, (thread.clone(), *at_ms), MAX_WRITERS);
                if self.writers.len() == MAX_FILES {
                    self.writers.shift_remove_index(0);
                }
                self.writers.insert(*file, writers);
                true
            }
            SessionEvent::Unknown => false,
        }
    }

    fn size_bytes(&self) -> usize {
        // An allowance for the session's own ids and names, and for each write of a file.
        const OWN_BYTES: usize = 600;
        const WRITE_BYTES: usize = 250;
        let writes: usize = self.writers.values().map(Vec::len).sum();
        OWN_BYTES + writes * WRITE_BYTES + self.guidance().flatten().map_or(0, str::len)
    }
}
