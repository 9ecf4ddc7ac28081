//! Reads finished chunks where the JVM keeps them, so that it need not write a copy that could be left behind.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use tepui_ingest::JfrChunkHead;
use tepui_schemas::Timestamp;

use crate::process::Process;

/// A JVM starts a new chunk at 12 MB, so this many are far more than one round gives.
const MOST_FILES: usize = 32;

/// The files of the chunks that have not been sent. They can be read even once the JVM has deleted them.
#[derive(Default)]
pub(super) struct OpenChunks(Vec<File>);

/// Chunks that follow each other, as one recording.
pub(super) struct Finished {
    pub(super) bytes: Vec<u8>,
    pub(super) last_start: Timestamp,
    /// How many were left out for their size.
    pub(super) skipped: usize,
}

/// `None` until the JVM has written the whole chunk.
fn finished_head(file: &File) -> Option<JfrChunkHead> {
    let mut bytes = [0; JfrChunkHead::BYTES];
    file.read_exact_at(&mut bytes, 0).ok()?;
    JfrChunkHead::of_finished(&bytes).filter(|head| file.metadata().is_ok_and(|about| about.len() == head.size))
}

impl OpenChunks {
    /// Those that started after `sent`, and the one that is being written. The JVM chooses `repository`, so the files are
    /// opened with its ids, and only plain ones are.
    pub(super) fn open(process: &Process, repository: &str, sent: Timestamp) -> io::Result<Self> {
        let (folder, ids) = (process.folder(repository)?, process.ids()?);
        ids.act(|| {
            let mut files = Vec::new();
            for entry in fs::read_dir(folder.path(""))?.flatten() {
                let mut options = File::options();
                if entry.file_type().is_ok_and(|kind| kind.is_file())
                    && let Ok(file) =
                        options.read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(entry.path())
                    && finished_head(&file).is_none_or(|head| head.start > sent)
                    && files.len() < MOST_FILES
                {
                    files.push(file);
                }
            }
            Ok(Self(files))
        })
    }

    /// The finished chunks that started after `sent`, within `limit` bytes. `None` if there are none.
    pub(super) fn read(&self, sent: Timestamp, limit: u64) -> io::Result<Option<Finished>> {
        let heads = self.0.iter().filter_map(|file| Some((finished_head(file)?, file)));
        let mut chunks: Vec<_> = heads.filter(|(head, _)| head.start > sent).collect();
        chunks.sort_by_key(|(head, _)| head.start);
        chunks.dedup_by_key(|(head, _)| head.start);
        let Some((last, _)) = chunks.last() else { return Ok(None) };
        let mut finished = Finished { bytes: Vec::new(), last_start: last.start, skipped: 0 };
        for (head, file) in chunks {
            let at = finished.bytes.len();
            if head.size > limit - at as u64 {
                finished.skipped += 1;
                continue;
            }
            finished.bytes.resize(at + head.size as usize, 0);
            file.read_exact_at(&mut finished.bytes[at..], 0)?;
        }
        Ok(Some(finished))
    }
}
