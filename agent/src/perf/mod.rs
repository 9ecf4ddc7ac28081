//! Recordings of `perf record`, from a command or in a watched folder. They are read where their binaries are, and
//! become a profile for each process.

mod layout;
mod sightings;
mod spill;
mod split;
mod watched;

use std::fs::File;
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::{io, thread};

use foldhash::HashSet;
use tepui_ingest::{HostFiles, Options, Reader};
use tepui_schemas::{Profile, TimeRange};

pub(crate) use self::layout::MAGIC;
use self::layout::Search;
use self::sightings::Sightings;
pub(crate) use self::spill::Spill;
pub(crate) use self::watched::{Watched, WatchedRecordings};
use crate::process::Ids;
use crate::symbols::Uploads;
use crate::{Spool, SpoolError};

const ROOT: u32 = 0;
const NOBODY: u32 = 65_534;
const GROUP_WRITES: u32 = 0o020;
const OTHERS_WRITE: u32 = 0o002;

/// Cheap to clone. Clones share what they know of binaries and processes.
#[derive(Clone)]
pub(crate) struct Recordings {
    spool: Spool,
    uploads: Uploads,
    host_files: HostFiles,
    sightings: Arc<Mutex<Sightings>>,
}

/// A recording names the files to read, and parts of those leave the host. So root reads it with no more rights than
/// whoever could have written it. `None` if the agent's own ids will do.
fn ids_for(agent: u32, (owner, group, mode): (u32, u32, u32)) -> Option<Ids> {
    match owner {
        _ if agent != ROOT => None,
        _ if mode & OTHERS_WRITE != 0 || (mode & GROUP_WRITES != 0 && owner == ROOT && group != ROOT) => {
            Some(Ids { user: NOBODY, group: NOBODY })
        }
        ROOT => None,
        user => Some(Ids { user, group: if group == ROOT { NOBODY } else { group } }),
    }
}

impl Recordings {
    pub(crate) fn new(spool: Spool, uploads: Uploads) -> Self {
        Self { spool, uploads, host_files: HostFiles::new(), sightings: Arc::default() }
    }

    fn sightings(&self) -> MutexGuard<'_, Sightings> {
        self.sightings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn look_at_new_processes(&self, search: &mut Search, growing: &File) {
        for pid in search.new_pids(growing) {
            self.sightings().look_at(pid);
        }
    }

    /// Blocks until the recording is in the spool, apart from the pieces that `sent` has marks of, and adds their marks.
    /// The inner error says why the recording, or the rest of it, could not be read.
    pub(crate) fn send(
        &self,
        name: &str,
        file: File,
        options: Options,
        sent: &mut HashSet<i64>,
    ) -> Result<Result<(), String>, SpoolError> {
        let (pieces, arriving) = mpsc::sync_channel::<Profile>(0);
        let has_service = !options.labels.service().is_empty();
        // The thread that reads may have ids that cannot write to the spool.
        thread::scope(|scope| {
            let reading = scope.spawn(move || self.read(name, file, options, &pieces));
            for piece in arriving {
                let mark = piece.id.0 as i64;
                if !sent.contains(&mark) {
                    self.spool.put_together(self.by_process(piece, has_service))?;
                    sent.insert(mark);
                }
            }
            let read = reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok(read.map_err(|error| error.to_string()))
        })
    }

    fn by_process(&self, piece: Profile, has_service: bool) -> Vec<Profile> {
        let mut given = piece.labels.clone();
        if !has_service && given.service() == "default" {
            given.set("service", "");
        }
        let recorded = piece.time_range().span(TimeRange::at(piece.time.plus(piece.duration.unwrap_or_default())));
        split::by_process(piece, &given, |pid, name| self.sightings().of(pid, name, recorded))
    }

    fn read(&self, name: &str, file: File, mut options: Options, pieces: &mpsc::SyncSender<Profile>) -> io::Result<()> {
        let about = file.metadata()?;
        let mut ids = ids_for(Ids::own().user, (about.uid(), about.gid(), about.mode()));
        options.host_files = Some(self.host_files.clone());
        if let Some(Err(cause)) = ids.map(|ids| ids.act(|| Ok(()))) {
            tracing::warn!(target = name, %cause, "its binaries are not read, since the agent cannot take its owner's ids");
            (ids, options.host_files) = (None, None);
        }
        let read = || {
            let mut pass_on = |piece| pieces.send(piece).map_or(ControlFlow::Break(()), ControlFlow::Continue);
            let read = Reader::new().read_file(name, &file, &options, &mut pass_on);
            let outcome = read.as_ref().unwrap_or_else(|error| &error.outcome);
            for warning in &outcome.warnings {
                tracing::warn!(%warning);
            }
            self.uploads.offer(&outcome.binaries);
            read.map(drop).map_err(io::Error::other)
        };
        match ids {
            Some(ids) => ids.act(read),
            None => read(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_reads_a_recording_as_whoever_could_have_written_it() {
        let as_root = |file| ids_for(ROOT, file).map(|ids| (ids.user, ids.group));
        assert_eq!([(0, 0, 0o600), (0, 0, 0o664)].map(as_root), [None, None]);
        assert_eq!([(7, 8, 0o664), (7, 0, 0o600)].map(as_root), [Some((7, 8)), Some((7, NOBODY))]);
        assert_eq!([(0, 0, 0o666), (0, 8, 0o660), (7, 8, 0o666)].map(as_root), [Some((NOBODY, NOBODY)); 3]);
        assert_eq!(ids_for(7, (8, 8, 0o644)), None);
    }
}
