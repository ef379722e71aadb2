//! Follows an agent through its steps: where it works, and which of its calls are open.

use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::attribution::{Reach, Writers};
use crate::error::{Error, Result};
use crate::folder::{is_too_wide, project_root, relative, resolved};
use crate::own_folder::OwnFolder;
use crate::snapshots::Snapshots;
use crate::store::agents;
use crate::store::calls::{self, CallRow, NewCall, RecordedCall};
use crate::store::changes::{self, Delta};
use crate::store::database::Database;
use crate::store::folders::{self, FolderRow, Index};
use crate::version::{Cause, Version};

/// An agent that makes a request.
#[derive(Clone, Debug, Default)]
pub struct Visitor {
    pub thread: String,
    pub session: String,
    pub parent: Option<String>,
    /// The folder that its client names. Without one it stays where it was, or where its parent is.
    pub working_folder: Option<PathBuf>,
    /// The own folders of its ancestors and of itself, outermost first. It works in the last.
    pub own_folders: Vec<OwnFolder>,
    /// A file that is locked while its client lives.
    pub witness: Option<String>,
}

/// Where an agent works. The paths are spelled as its client spells them.
#[derive(Clone, Debug)]
pub struct Site {
    pub root: PathBuf,
    /// The folder that the client runs in, which is `root` or lies within it.
    pub working_folder: PathBuf,
    /// The copy of `root` that stands in for it.
    pub own_folder: Option<PathBuf>,
    folder: FolderRow,
}

/// A call that can write, on its way to the client.
#[derive(Clone, Debug)]
pub struct Call {
    pub id: String,
    /// Its paths are absolute, or start from the working folder.
    pub reach: Reach,
    /// Its result comes back only with that of a wait, so the user may write meanwhile.
    pub is_unwatched: bool,
}

/// What a result says of its call.
#[derive(Clone, Debug, PartialEq)]
pub enum CallEnd {
    Done,
    Failed,
    /// The user broke it off or refused it, and may have written since.
    Interrupted,
    /// Its command goes on in the background, under this name.
    Running(String),
}

/// A call whose result has come back.
#[derive(Clone, Debug)]
pub struct ReturnedCall {
    pub id: String,
    pub end: CallEnd,
    /// The background command that this call saw ending.
    pub ended_process: Option<String>,
}

/// A file that an agent's calls changed, or may have.
#[derive(Clone, Debug)]
pub struct TouchedFile {
    /// From the root of the project.
    pub path: String,
    pub is_sure: bool,
}

fn working_folder(database: &Database, visitor: &Visitor) -> Result<PathBuf> {
    let known = |thread: Option<&str>| match thread {
        Some(thread) => Ok(agents::get(database, thread)?.and_then(|own| own.working_folder)),
        None => Ok::<_, Error>(None),
    };
    let parents = known(visitor.parent.as_deref())?;
    // A parent's model writes a child's first message, so that must not lead to another project.
    let is_with_parent = |named: &PathBuf| {
        let project = parents.as_deref().map(|own| resolved(project_root(own)));
        project.is_none_or(|project| resolved(named).starts_with(project))
    };
    let named = visitor.working_folder.clone().filter(is_with_parent);
    let found = named.or(known(Some(&visitor.thread))?).or(parents);
    let folder = found.ok_or_else(|| Error::NotCovered("its client named no folder".into()))?;
    if !folder.is_absolute() || !folder.is_dir() {
        let cause = format!("{} is no folder of this machine", folder.display());
        return Err(Error::NotCovered(cause));
    }
    if is_too_wide(&folder) {
        let cause = format!("{} is too wide a folder to be a project", folder.display());
        return Err(Error::NotCovered(cause));
    }
    Ok(folder)
}

impl Snapshots {
    /// Runs `work`, and keeps the cause of its failure for whoever asks for the agent's diff.
    fn on_behalf_of<T>(
        &self,
        visitor: &Visitor,
        work: impl FnOnce(&Database) -> Result<T>,
    ) -> Result<T> {
        self.with_database(|database| {
            work(database).inspect_err(|error| {
                let cause = error.to_string();
                let _ = agents::set_problem(database, &visitor.thread, &visitor.session, &cause);
            })
        })
    }

    /// Finds an agent's folder, and makes the folders of its own that are missing.
    pub fn enter(&self, visitor: &Visitor) -> Result<Site> {
        self.on_behalf_of(visitor, |database| {
            let working_folder = working_folder(database, visitor)?;
            let root = project_root(&working_folder).to_owned();
            let mut folder = folders::project_at(database, &resolved(&root))?;
            let mut own_folder = None;
            if !visitor.own_folders.is_empty() {
                let _lock = self.lock(folder.project)?;
                for own in &visitor.own_folders {
                    folder = self.provide(database, &folder, own, &working_folder)?;
                }
                own_folder = relative(&resolved(&working_folder), &folder.path)
                    .map_or(Some(folder.path.clone()), |rest| {
                        Some(working_folder.join(rest))
                    });
            }
            agents::save(
                database,
                &visitor.thread,
                &visitor.session,
                &working_folder,
                folder.id,
            )?;
            Ok(Site {
                root,
                working_folder,
                own_folder,
                folder,
            })
        })
    }

    /// Takes the snapshot before `calls`, which must not reach the client until this returns or
    /// `deadline` has passed.
    pub fn open_calls(
        &self,
        visitor: &Visitor,
        site: &Site,
        calls: Vec<Call>,
        deadline: Instant,
    ) -> Result<()> {
        self.on_behalf_of(visitor, |database| {
            let _lock = self.lock(site.folder.project)?;
            // A reply that is relayed gives out its calls one by one.
            let is_watched = calls::of_thread(database, &visitor.thread)?
                .iter()
                .any(|row| !row.is_background && row.call.reach.is_anywhere);
            if !is_watched && !calls.iter().all(|call| call.reach.is_empty()) {
                self.scan(database, site.folder.id, |_| ())?;
            }
            if Instant::now() > deadline {
                return Err(Error::NotCovered("the snapshot took too long".into()));
            }
            database.transaction(|| {
                for mut call in calls {
                    if let Some(edit) = &mut call.reach.edit {
                        edit.paths = edit
                            .paths
                            .iter()
                            .flat_map(|own| site.spellings(own))
                            .collect();
                        edit.paths.dedup();
                    }
                    let call = NewCall {
                        folder: site.folder.id,
                        thread: &visitor.thread,
                        call_id: &call.id,
                        reach: &call.reach,
                        is_unwatched: call.is_unwatched,
                        witness: visitor.witness.as_deref(),
                    };
                    calls::open(database, &call)?;
                }
                Ok(())
            })
        })
    }

    /// Takes the snapshot after an agent's calls, at its next request.
    ///
    /// A folder's first snapshot is taken here too, so that it is ready before the first call.
    pub fn close_calls(
        &self,
        visitor: &Visitor,
        site: &Site,
        returned: &[ReturnedCall],
    ) -> Result<Vec<TouchedFile>> {
        self.on_behalf_of(visitor, |database| {
            let _lock = self.lock(site.folder.project)?;
            let mut open = calls::of_thread(database, &visitor.thread)?;
            open.retain(|row| !row.is_background);
            for row in open.extract_if(.., |row| row.call.reach.is_empty()) {
                calls::close(database, row.call.id)?;
            }
            let end_of = |row: &CallRow| {
                let found = returned.iter().rfind(|own| own.id == row.call_id);
                found.map_or(&CallEnd::Interrupted, |own| &own.end)
            };
            for row in &open {
                // An edit that failed wrote nothing, or only what its text explains.
                let is_failed_edit = *end_of(row) == CallEnd::Failed && !row.call.reach.is_anywhere;
                if *end_of(row) == CallEnd::Interrupted || is_failed_edit {
                    calls::mark_unwatched(database, row.call.id)?;
                }
            }
            for call in returned {
                if call.end != CallEnd::Interrupted && open.iter().all(|row| row.call_id != call.id)
                {
                    calls::lose_latest(database, &visitor.thread, &call.id)?;
                }
            }
            if folders::get(database, site.folder.id)?.scanned_ns.is_none() {
                self.scan(database, site.folder.id, |_| ())?;
            }

            let mut changed = Vec::new();
            // The calls are in another folder than `site` if the agent has just moved.
            for rows in open.chunk_by(|a, b| a.folder == b.folder) {
                let folder = folders::get(database, rows[0].folder)?;
                self.scan(database, folder.id, |index| {
                    database.transaction(|| {
                        for row in rows {
                            changed.extend(close(database, &folder, index, row, end_of(row))?);
                        }
                        Ok(())
                    })
                })??;
            }
            for process in returned.iter().filter_map(|own| own.ended_process.as_ref()) {
                calls::close_process(database, &visitor.thread, process)?;
            }
            Ok(changed)
        })
    }

    /// Takes a last snapshot for an agent that has stopped working, if a call of its is still open.
    /// What its commands write after this is nobody's.
    pub fn settle(&self, thread: &str) -> Result<()> {
        self.read(|database| {
            while let Some(first) = calls::of_thread(database, thread)?.first() {
                let folder = folders::get(database, first.folder)?;
                let _lock = self.lock(folder.project)?;
                let mut rows = calls::of_thread(database, thread)?;
                rows.retain(|row| row.folder == folder.id);
                let ids = || rows.iter().map(|row| row.call.id);
                ids().try_for_each(|id| calls::mark_unwatched(database, id))?;
                self.scan(database, folder.id, |_| ())?;
                ids().try_for_each(|id| calls::close(database, id))?;
            }
            Ok(())
        })
    }

    /// The latest agents to have changed a file whose path holds `words`, each with such a path.
    pub fn writers_of(&self, words: &str, limit: u32) -> Result<Vec<(String, String)>> {
        let query = "SELECT thread, min(path) FROM changes WHERE thread IS NOT NULL AND instr(lower(path), lower(?)) > 0
            GROUP BY thread ORDER BY max(id) DESC LIMIT ?";
        self.read(|database| {
            database.all(query, (words, limit), |row| Ok((row.get(0)?, row.get(1)?)))
        })
    }

    /// An agent's calls that had a snapshot, oldest first, and why any other had none.
    pub fn recorded_calls(&self, thread: &str) -> Result<(Vec<RecordedCall>, Option<String>)> {
        self.read(|database| {
            let problem = agents::get(database, thread)?.and_then(|own| own.problem);
            Ok((calls::recorded(database, thread)?, problem))
        })
    }
}

/// Closes a call after its scan, and returns the files that it touched.
fn close(
    database: &Database,
    folder: &FolderRow,
    index: &Index,
    row: &CallRow,
    end: &CallEnd,
) -> Result<Vec<TouchedFile>> {
    let changed = changes::paths_of_call(database, row.call.id)?;
    let reach = &row.call.reach;
    for path in reach.edit.iter().flat_map(|edit| &edit.paths) {
        let is_seen = index.contains_key(path) || changed.iter().any(|(own, _)| own == path);
        // What looks like a patch in a command or a script may never have been applied.
        let is_applied = !reach.is_anywhere || folder.path.join(path).exists();
        if *end == CallEnd::Done && is_applied && !is_seen {
            record_unseen_edit(database, row, path)?;
        }
    }
    match end {
        CallEnd::Running(process) => calls::send_to_background(database, row.call.id, process)?,
        _ => calls::close(database, row.call.id)?,
    }
    let touched = changes::paths_of_call(database, row.call.id)?.into_iter();
    Ok(touched
        .map(|(path, is_sure)| TouchedFile { path, is_sure })
        .collect())
}

/// An edit named a file that snapshots leave out, so that a diff can say what it lacks.
fn record_unseen_edit(database: &Database, row: &CallRow, path: &str) -> Result<()> {
    let cause = if Path::new(path).is_absolute() {
        Cause::Outside
    } else {
        Cause::Ignored
    };
    let unread = Some(Version::Unread(cause));
    let delta = Delta {
        folder: row.folder,
        path: path.to_owned(),
        before: unread.clone(),
        after: unread,
    };
    let writers = Writers {
        calls: vec![&row.call],
        is_by_agent: true,
    };
    changes::record(database, &delta, &writers, writers.thread())
}

impl Site {
    /// How the index knows a file that an edit names, and the file that it links to. A path outside
    /// the folder stays absolute.
    fn spellings(&self, named: &str) -> [String; 2] {
        let path = self.working_folder.join(named);
        let itself = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => resolved(parent).join(name),
            _ => path.clone(),
        };
        [itself, resolved(&path)].map(|own| {
            relative(&self.folder.path, &own).unwrap_or_else(|| own.to_string_lossy().into_owned())
        })
    }
}
