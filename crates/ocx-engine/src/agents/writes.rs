//! Who has changed which file, to tell when two agents at work change the same one.

use std::path::{Component, Path, PathBuf};
use std::time::Instant;

use lru::LruCache;
use parking_lot::Mutex;

use super::memory::{Agents, Thread};
use crate::base::lru;

const MAX_WRITERS: usize = 16;

type Writers = Vec<(String, Instant)>;

/// The latest writers of each file, by session and path.
pub struct Writes(Mutex<LruCache<(String, String), Writers>>);

impl Default for Writes {
    fn default() -> Self {
        Self(lru(16_384))
    }
}

/// One spelling for a file: relative to the working folder where it lies inside.
pub fn normalised(path: &str, folder: Option<&str>) -> String {
    let folder = Path::new(folder.unwrap_or_default());
    let mut whole = PathBuf::new();
    for component in folder.join(path).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if whole.file_name().is_some() => drop(whole.pop()),
            other => whole.push(other),
        }
    }
    whole
        .strip_prefix(folder)
        .unwrap_or(&whole)
        .to_string_lossy()
        .into_owned()
}

impl Writes {
    /// Notes a write, and returns the other agents whose work on the file it may undo.
    pub fn note(&self, agents: &Agents, session: &str, thread: &str, path: &str) -> Vec<String> {
        let mut files = self.0.lock();
        let writers = files.get_or_insert_mut((session.to_owned(), path.to_owned()), Vec::new);
        writers.retain(|(writer, _)| writer != thread);
        writers.truncate(MAX_WRITERS);
        let earlier = writers.clone();
        writers.insert(0, (thread.to_owned(), Instant::now()));
        drop(files);
        let own = agents.thread(Some(thread), |own| own.clone());
        let clashing = earlier.into_iter().filter(|(writer, wrote)| {
            agents.thread(Some(writer), |other| {
                runs_alongside((thread, &own), (writer, other), *wrote)
            })
        });
        clashing.map(|(writer, _)| writer).collect()
    }
}

/// A parent that writes before it delegates, or after its child has answered, only takes its turn.
fn runs_alongside(
    (id, own): (&str, &Thread),
    (other_id, other): (&str, &Thread),
    wrote: Instant,
) -> bool {
    if own.parent.as_deref() == Some(other_id) {
        return Some(wrote) > own.began;
    }
    if other.parent.as_deref() == Some(id) {
        return other.ended.is_none();
    }
    other.ended.is_none() || other.ended > own.began
}
