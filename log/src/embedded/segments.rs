//! The files of an embedded log: who owns them, how they grow, and how they are repaired and trimmed.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tepui_schemas::{Timestamp, failpoint};

use super::frame::{Framing, HEADER_BYTES};
use crate::{LogError, LogId, Result};

/// The room that the disk must have for the log to count as ready.
const SPACE_PROBE_BYTES: usize = 64 << 10;

/// What is durable, and so may be read.
#[derive(Clone, Debug, Default)]
pub(super) struct Extent {
    /// Each segment's length in bytes, by its first offset. Never empty.
    pub segments: BTreeMap<i64, u64>,
    pub next_offset: i64,
}

impl Extent {
    pub(super) fn first_offset(&self) -> i64 {
        self.segments.first_key_value().map_or(0, |(&first, _)| first)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.segments.values().sum()
    }

    fn last(&self) -> (i64, u64) {
        self.segments.last_key_value().map_or((0, 0), |(&first, &length)| (first, length))
    }
}

pub(super) fn segment_path(folder: &Path, first_offset: i64) -> PathBuf {
    folder.join(format!("{first_offset:020}.log"))
}

pub(super) struct Segments {
    pub id: LogId,
    pub framing: Framing,
    pub extent: Extent,
    folder: PathBuf,
    segment_bytes: u64,
    last: File,
    _lock: File,
}

impl Segments {
    pub(super) fn open(folder: &Path, segment_bytes: u64) -> Result<Self> {
        let failed = |cause| LogError::io(folder, &cause);
        fs::create_dir_all(folder).map_err(failed)?;
        let lock = open_for_writing(&folder.join("lock")).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Self::load(folder, segment_bytes, lock).map_err(failed),
            Err(TryLockError::WouldBlock) => Err(LogError::Locked(folder.into())),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }

    fn load(folder: &Path, segment_bytes: u64, lock: File) -> io::Result<Self> {
        let mut extent = Extent { segments: list_segments(folder)?, next_offset: 0 };
        let identity = identity(folder, extent.segments.is_empty())?;
        let framing = Framing::new(&identity);
        let (first, _) = extent.last();
        let path = segment_path(folder, first);
        let last = open_for_writing(&path)?;
        let bytes = fs::read(&path)?;
        let (kept, next_offset) = framing.recover(&bytes, first);
        if kept < bytes.len() {
            tracing::warn!(segment = %path.display(), bytes = bytes.len() - kept, "cutting off a torn write");
            last.set_len(kept as u64)?;
        }
        last.sync_all()?;
        sync_folder(folder)?;
        sync_folder(&folder.join(".."))?;
        extent.segments.insert(first, kept as u64);
        extent.next_offset = next_offset;
        let id = LogId(format!("embedded:{identity}"));
        Ok(Self { id, framing, extent, folder: folder.into(), segment_bytes, last, _lock: lock })
    }

    /// One `fsync` for each segment that the payloads reach.
    pub(super) fn append(&mut self, payloads: &[Bytes]) -> io::Result<()> {
        let mut payloads = payloads.iter().peekable();
        while payloads.peek().is_some() {
            if self.extent.last().1 >= self.segment_bytes {
                self.roll()?;
            }
            let room = self.segment_bytes.saturating_sub(self.extent.last().1).max(1);
            let (mut frames, mut next_offset, now) = (Vec::new(), self.extent.next_offset, Timestamp::now());
            while let Some(payload) = payloads.next_if(|_| (frames.len() as u64) < room) {
                self.framing.push_record(&mut frames, next_offset, now, payload);
                next_offset += 1;
            }
            self.write(&frames, next_offset)?;
        }
        Ok(())
    }

    fn write(&mut self, frames: &[u8], next_offset: i64) -> io::Result<()> {
        let (first, length) = self.extent.last();
        self.drop_failed_write()?;
        self.last.seek(SeekFrom::Start(length))?;
        let (is_torn, is_full) = (failpoint::fires("crash.log.torn"), failpoint::fires("log.full"));
        if is_torn || is_full {
            self.last.write_all(&frames[..frames.len() / 2])?;
            return if is_torn { std::process::abort() } else { Err(io::ErrorKind::StorageFull.into()) };
        }
        self.last.write_all(frames)?;
        self.last.sync_data()?;
        failpoint::crash("crash.log.synced");
        self.last.write_all(&self.framing.seal(next_offset))?;
        self.extent.segments.insert(first, length + (frames.len() + HEADER_BYTES) as u64);
        self.extent.next_offset = next_offset;
        Ok(())
    }

    /// Writes a file and deletes it, so that a full disk shows, and so does its end, while no append arrives.
    pub(super) fn check_space(&self) -> io::Result<()> {
        self.drop_failed_write()?;
        let path = self.folder.join("probe");
        let mut file = File::create(&path)?;
        let written = if failpoint::fires("log.full") {
            Err(io::ErrorKind::StorageFull.into())
        } else {
            file.write_all(&vec![0; SPACE_PROBE_BYTES]).and_then(|()| file.sync_data())
        };
        written.and(fs::remove_file(&path))
    }

    /// A full disk leaves part of a frame behind.
    fn drop_failed_write(&self) -> io::Result<()> {
        let (_, length) = self.extent.last();
        if self.last.metadata()?.len() != length {
            self.last.set_len(length)?;
            self.last.sync_data()?;
        }
        Ok(())
    }

    fn roll(&mut self) -> io::Result<()> {
        self.drop_failed_write()?;
        let path = segment_path(&self.folder, self.extent.next_offset);
        let next = open_for_writing(&path)?;
        if let Err(cause) = sync_folder(&self.folder) {
            fs::remove_file(&path)?;
            return Err(cause);
        }
        failpoint::crash("crash.log.rolled");
        self.last = next;
        self.extent.segments.insert(self.extent.next_offset, 0);
        Ok(())
    }

    /// Deletes the segments that end at or before `offset`. An empty one stays to keep the count.
    pub(super) fn trim(&mut self, offset: i64) -> io::Result<()> {
        if offset > self.extent.next_offset {
            // The log was cut back, so what it holds now may never have been read.
            return Ok(());
        }
        // Deleting comes first: on a full disk it makes the room that rolling needs.
        self.delete_before(offset)?;
        if offset == self.extent.next_offset && self.extent.last().0 < offset {
            self.roll()?;
            self.delete_before(offset)?;
        }
        Ok(())
    }

    fn delete_before(&mut self, offset: i64) -> io::Result<()> {
        while self.extent.segments.keys().nth(1).is_some_and(|&second| second <= offset) {
            match fs::remove_file(segment_path(&self.folder, self.extent.first_offset())) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
                _ => self.extent.segments.pop_first(),
            };
            failpoint::crash("crash.log.trimmed");
        }
        Ok(())
    }
}

fn list_segments(folder: &Path) -> io::Result<BTreeMap<i64, u64>> {
    let mut segments = BTreeMap::new();
    for file in fs::read_dir(folder)? {
        let file = file?;
        if let Some(first) = file.file_name().to_str().and_then(|name| name.strip_suffix(".log")?.parse().ok()) {
            segments.insert(first, file.metadata()?.len());
        }
    }
    Ok(segments)
}

/// A folder with no segments starts again at offset 0, so it is a new log whatever it was called.
fn identity(folder: &Path, is_new: bool) -> io::Result<String> {
    let path = folder.join("identity");
    if is_new {
        let mut file = File::create(&path)?;
        writeln!(file, "{}", uuid::Uuid::new_v4())?;
        file.sync_all()?;
        sync_folder(folder)?;
    }
    let identity = fs::read_to_string(&path).ok().and_then(|text| uuid::Uuid::try_parse(text.trim()).ok());
    identity.map(|identity| identity.to_string()).ok_or_else(|| {
        io::Error::other("the file `identity` is missing or damaged; restore it, or move the folder aside")
    })
}

fn open_for_writing(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).open(path)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
