//! An agent's whole story, from its client's session file.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{Error, Result};
use crate::home::{Home, paths};
use crate::ledger::{AgentDetail, Ledger, Location, masked_whole};
use crate::providers::secrets::Secrets;
use crate::transcripts::{Entry, SessionFile};

const PAGE_ENTRIES: usize = 200;
const PAGE_BYTES: usize = 1 << 20;

/// Which part of a transcript to give.
#[derive(Deserialize, JsonSchema)]
pub struct TranscriptQuery {
    /// A thread's id, its start, or a name or role in the session of `folder`.
    pub id: String,
    #[serde(flatten)]
    pub location: Location,
    /// Only this step.
    pub step: Option<i64>,
    /// How many entries to pass over.
    pub from: Option<usize>,
}

/// Up to 200 entries or about 1 MiB of a transcript, with whatever looks like a key masked.
#[derive(JsonSchema, Serialize)]
pub struct TranscriptPage {
    pub entries: Vec<Entry>,
    /// The `from` of the next page. Null on the last.
    pub next: Option<usize>,
}

/// Opens clients' session files, so only this user on this machine may call it.
pub struct Stories<'a> {
    pub(crate) home: &'a Home,
    pub(crate) ledger: &'a Ledger,
}

/// One agent, and the file that holds its story.
pub struct Story {
    pub detail: AgentDetail,
    file: SessionFile,
    step: Option<i64>,
    secrets: Secrets,
}

impl Stories<'_> {
    /// Fails with the cause if the file is not on this machine, or `step` is none of the agent's.
    pub fn open(&self, detail: AgentDetail, step: Option<i64>) -> Result<Story> {
        let agent = &detail.agent;
        let name = crate::base::text::one_line(&agent.name);
        if let Some(number) =
            step.filter(|number| detail.steps.iter().all(|own| own.number != *number))
        {
            return Err(Error::NotFound(format!(
                "{name} has no step {number}; `ocx agent show` lists its steps"
            )));
        }
        let (file, folder) = match agent.client.as_str() {
            "api" => {
                return Err(Error::NotFound(format!(
                    "{name} is a script's, which keeps no session file that ocx knows"
                )));
            }
            "claude-code" => {
                let folder = paths::folder("CLAUDE_CONFIG_DIR", ".claude")?;
                (
                    SessionFile::of_claude_code(&folder, &agent.session_id, &agent.thread_id),
                    folder,
                )
            }
            _ => (
                SessionFile::of_codex(&self.home.codex, &agent.thread_id),
                self.home.codex.0.clone(),
            ),
        };
        let file = file.ok_or_else(|| {
            Error::NotFound(match &agent.member {
                Some(member) => format!(
                    "the session file of {name} is on the machine of the member {member}, and not \
                     in {}",
                    folder.display()
                ),
                None => format!(
                    "the session file of {name} is not in {}: it is gone, was never written, or \
                     is on another machine. The ledger keeps only what `ocx agent show` gives",
                    folder.display()
                ),
            })
        })?;
        Ok(Story {
            secrets: Secrets::of_config(&self.home.state().snapshot).with_tokens(&self.home.paths),
            detail,
            file,
            step,
        })
    }

    pub fn page(&self, query: &TranscriptQuery) -> Result<TranscriptPage> {
        let story = self.open(
            self.ledger.agent_detail(&query.id, &query.location)?,
            query.step,
        )?;
        let from = query.from.unwrap_or(0);
        let mut page = TranscriptPage {
            entries: Vec::new(),
            next: None,
        };
        let (mut index, mut bytes) = (0, 0);
        story.read(|entry| {
            if page.entries.len() == PAGE_ENTRIES || bytes > PAGE_BYTES {
                page.next = Some(index);
                return ControlFlow::Break(());
            }
            if index >= from {
                bytes += entry.text.len();
                page.entries.push(for_sharing(entry));
            }
            index += 1;
            ControlFlow::Continue(())
        })?;
        Ok(page)
    }
}

/// Masks whatever looks like a key.
pub fn for_sharing(entry: Entry) -> Entry {
    Entry {
        text: masked_whole(&entry.text),
        name: entry.name.as_deref().map(masked_whole),
        ..entry
    }
}

impl Story {
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Masks the keys of the user's providers.
    pub fn redact(&self, text: &mut String) {
        self.secrets.redact(text);
    }

    /// A warning of the keys that this process cannot read, and so cannot mask.
    pub fn unread_keys(&self) -> Option<String> {
        let owners = &self.secrets.unread;
        (!owners.is_empty()).then(|| {
            format!(
                "The keys of {} come from the keyring, a command or a variable that is not set \
                 here. They are masked only where they look like keys.",
                owners.join(", ")
            )
        })
    }

    /// Gives each entry to `visit`, without the keys of the user's providers, until that breaks off.
    pub fn read(&self, mut visit: impl FnMut(Entry) -> ControlFlow<()>) -> Result<()> {
        // Some models give every call the same id, so each call takes the next step that has its id.
        let mut unseen = HashMap::<_, Vec<_>>::new();
        for step in self.detail.steps.iter().rev() {
            unseen.entry(&step.call_id).or_default().push(step.number);
        }
        let mut numbers = HashMap::new();
        let mut is_found = false;
        self.file.read(|mut entry| {
            if let Some(id) = entry.call_id.take() {
                if entry.kind == crate::transcripts::EntryKind::Call
                    && let Some(number) = unseen.get_mut(&id).and_then(Vec::pop)
                {
                    numbers.insert(id.clone(), number);
                }
                entry.step = numbers.get(&id).copied();
            }
            if self.step.is_some_and(|step| entry.step != Some(step)) {
                return ControlFlow::Continue(());
            }
            is_found = true;
            entry
                .name
                .iter_mut()
                .chain([&mut entry.text])
                .for_each(|text| self.redact(text));
            visit(entry)
        })?;
        match self.step {
            Some(step) if !is_found => Err(Error::NotFound(format!(
                "step {step} is not in {}; a provider's own search, for one, is not kept there",
                self.path().display()
            ))),
            _ => Ok(()),
        }
    }
}
