//! Tells when a recording in a watched folder is complete. That it has stopped changing is not enough, since perf writes
//! nothing while its buffers have room, which for a quiet process takes minutes.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use super::layout::{Form, form_of};
use super::{ROOT, Recordings, Search};
use crate::heap_dumps::may_go_on;
use crate::process::{Ids, Process};

pub(crate) enum Watched {
    NoRecording,
    Incomplete,
    Complete(File),
}

pub(crate) struct WatchedRecordings {
    pub(crate) recordings: Recordings,
    /// By inode, since perf renames its files.
    searches: BTreeMap<u64, Search>,
}

fn has_writer(path: &Path) -> bool {
    let paths = [path.to_owned()];
    Process::all().any(|process| !process.written_among(&paths).is_empty())
}

impl WatchedRecordings {
    pub(crate) fn new(recordings: Recordings) -> Self {
        Self { recordings, searches: BTreeMap::new() }
    }

    pub(crate) fn keep_only(&mut self, is_there: impl Fn(u64) -> bool) {
        self.searches.retain(|&inode, _| is_there(inode));
    }

    /// Call it in each round for a file that has not been read. `is_still` if it is the same as one round before.
    pub(crate) fn look(&mut self, path: &Path, is_still: bool) -> Watched {
        // Whoever writes to the folder may have put a pipe in the file's place.
        let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        let Ok((about, file)) = opened.and_then(|file| Ok((file.metadata()?, file))) else {
            return Watched::NoRecording;
        };
        // One that was compressed afterwards is known only by its name.
        let is_named = path.file_name().is_some_and(|name| name.to_string_lossy().contains("perf.data"));
        let Some(form) = form_of(&file).or(is_named.then_some(Form::Finished)).filter(|_| about.is_file()) else {
            return Watched::NoRecording;
        };
        if form != Form::Finished {
            self.recordings.look_at_new_processes(self.searches.entry(about.ino()).or_default(), &file);
        }
        let may_have_unseen_writer = match form {
            Form::Finished => false,
            Form::Unfinished => true,
            Form::Pipe => ![ROOT, about.uid()].contains(&Ids::own().user),
        };
        if !is_still || (may_have_unseen_writer && may_go_on(about.mtime())) || has_writer(path) {
            return Watched::Incomplete;
        }
        Watched::Complete(file)
    }
}
