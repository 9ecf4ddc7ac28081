//! Records on disk that wait to be sent, and the small notes that collectors keep beside them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tepui_analysis::idle;
use tepui_log::Record;
use tepui_schemas::record::{self, Decoder, Packer};
use tepui_schemas::{Profile, units};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use twox_hash::XxHash3_64;

const BATCH_BYTES: u64 = 4 << 20;
/// A file takes at least a block of the disk, however small it is.
const BLOCK_BYTES: u64 = 4096;
const REFUSED_KEPT: u64 = 16;

#[derive(Debug, thiserror::Error)]
pub enum SpoolError {
    #[error("the spool is at its limit of {}", units::bytes(*.0 as f64))]
    Full(u64),
    #[error("another agent is using the spool {}", .0.display())]
    Locked(PathBuf),
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Record(#[from] record::RecordError),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
}

#[derive(Debug, Default)]
struct Queue {
    /// The size on disk of each waiting record, by number.
    waiting: BTreeMap<u64, u64>,
    bytes: u64,
    next: u64,
    /// Records up to this number go one at a time, to find which of a refused batch is at fault.
    singly_until: Option<u64>,
}

impl Queue {
    /// The numbers of the oldest records: as many as fit in a batch, and at least one if any wait.
    fn next_batch(&self) -> Vec<u64> {
        let (mut numbers, mut bytes) = (Vec::new(), 0);
        for (&number, &size) in &self.waiting {
            bytes += size;
            if bytes > BATCH_BYTES && !numbers.is_empty() {
                break;
            }
            numbers.push(number);
            if self.singly_until.is_some_and(|last| number <= last) {
                break;
            }
        }
        numbers
    }
}

#[derive(Debug)]
struct SpoolState {
    folder: PathBuf,
    limit: u64,
    queue: Mutex<Queue>,
    arrived: Notify,
    _lock: File,
}

/// One file for each record. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Spool(Arc<SpoolState>);

pub(crate) struct Batch {
    numbers: Vec<u64>,
    pub(crate) records: Vec<Record>,
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> SpoolError {
    move |cause| SpoolError::Io { path: path.into(), cause }
}

fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), SpoolError> {
    let draft = path.with_extension("draft");
    let written = File::create(&draft).and_then(|mut file| {
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        File::open(path.parent().unwrap_or(path))?.sync_all()
    });
    if written.is_err() {
        // The draft may never have been created.
        let _ = fs::remove_file(&draft);
    }
    written.map_err(at(path))
}

impl Spool {
    pub fn open(folder: &Path, limit: u64) -> Result<Self, SpoolError> {
        fs::create_dir_all(folder).map_err(at(folder))?;
        let lock = File::create(folder.join("lock")).map_err(at(folder))?;
        lock.try_lock().map_err(|_| SpoolError::Locked(folder.into()))?;
        let mut queue = Queue::default();
        for entry in fs::read_dir(folder).map_err(at(folder))? {
            let path = entry.map_err(at(folder))?.path();
            let Some((stem, ending)) = path.file_name().and_then(|name| name.to_str()?.split_once('.')) else {
                continue;
            };
            match (stem.parse::<u64>(), ending) {
                (Ok(_), "draft") => fs::remove_file(&path).map_err(at(&path))?,
                (Ok(number), "record") => {
                    let bytes = path.metadata().map_err(at(&path))?.len().next_multiple_of(BLOCK_BYTES);
                    queue.waiting.insert(number, bytes);
                    (queue.bytes, queue.next) = (queue.bytes + bytes, queue.next.max(number.saturating_add(1)));
                }
                _ => {}
            }
        }
        Ok(Self(Arc::new(SpoolState {
            folder: folder.into(),
            limit,
            queue: queue.into(),
            arrived: Notify::new(),
            _lock: lock,
        })))
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn path(&self, number: u64) -> PathBuf {
        self.0.folder.join(format!("{number:020}.record"))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.queue().bytes
    }

    pub(crate) async fn off_thread<Done: Send + 'static>(
        &self,
        work: impl FnOnce(Self) -> Result<Done, SpoolError> + Send + 'static,
    ) -> Result<Done, SpoolError> {
        let spool = self.clone();
        spawn_blocking(|| work(spool)).await?
    }

    /// Blocks until the profile is on disk. A full spool keeps what it has and refuses the new.
    pub(crate) fn put_blocking(&self, mut profile: Profile) -> Result<(), SpoolError> {
        idle::mark(&mut profile);
        let records = record::encode(&profile)?;
        let size = |record: &Vec<u8>| (record.len() as u64).next_multiple_of(BLOCK_BYTES);
        let mut queue = self.queue();
        if queue.bytes + records.iter().map(size).sum::<u64>() > self.0.limit {
            return Err(SpoolError::Full(self.0.limit));
        }
        for record in &records {
            let number = queue.next;
            write_whole(&self.path(number), record)?;
            queue.waiting.insert(number, size(record));
            (queue.bytes, queue.next) = (queue.bytes + size(record), number + 1);
            self.0.arrived.notify_one();
        }
        Ok(())
    }

    pub(crate) async fn put(&self, profiles: Vec<Profile>) -> Result<(), SpoolError> {
        let put = move |spool: Self| {
            for profile in profiles {
                spool.put_blocking(profile)?;
            }
            Ok(())
        };
        self.off_thread(put).await
    }

    /// Waits until there is something to send.
    pub(crate) async fn oldest(&self) -> Result<Batch, SpoolError> {
        loop {
            let batch = self.off_thread(|spool| spool.read_batch()).await?;
            if !batch.numbers.is_empty() {
                return Ok(batch);
            }
            if self.bytes() == 0 {
                self.0.arrived.notified().await;
            }
        }
    }

    /// Each file has one profile, so that it can be given up alone. Those that wait together share records.
    fn read_batch(&self) -> Result<Batch, SpoolError> {
        let numbers = self.queue().next_batch();
        let (mut packed, mut packer, mut decoder) = (Vec::new(), Packer::default(), Decoder::default());
        for number in numbers {
            let path = self.path(number);
            let read = match fs::read(&path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(at(&path)(error)),
                read => read.unwrap_or_default(),
            };
            match decoder.decode(&read).and_then(|all| all.iter().try_for_each(|profile| packer.push(profile))) {
                Ok(()) => packed.push(number),
                Err(cause) => self.give_up(number, &cause.to_string())?,
            }
        }
        Ok(Batch { numbers: packed, records: packer.finish()?.into_iter().map(Record::from).collect() })
    }

    fn forget(&self, number: u64, removed: io::Result<()>) -> Result<(), SpoolError> {
        if let Some(error) = removed.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
            return Err(at(&self.path(number))(error));
        }
        let mut queue = self.queue();
        queue.bytes -= queue.waiting.remove(&number).unwrap_or(0);
        Ok(())
    }

    fn give_up(&self, number: u64, cause: &str) -> Result<(), SpoolError> {
        let kept = self.0.folder.join(format!("refused-{}", number % REFUSED_KEPT));
        tracing::error!(%cause, kept = %kept.display(), "gave up on a record");
        self.forget(number, fs::rename(self.path(number), kept))
    }

    pub(crate) async fn remove(&self, batch: Batch) -> Result<(), SpoolError> {
        let remove = |spool: Self| {
            for number in batch.numbers {
                spool.forget(number, fs::remove_file(spool.path(number)))?;
            }
            Ok(())
        };
        self.off_thread(remove).await
    }

    /// Handles a batch that the other side refused. The records of a larger batch are sent again one at a time, so
    /// that only the bad one is given up. A single record is moved to a `refused-N` file.
    pub(crate) async fn set_aside(&self, batch: Batch, cause: &str) -> Result<(), SpoolError> {
        let [number] = batch.numbers[..] else {
            self.queue().singly_until = batch.numbers.last().copied();
            return Ok(());
        };
        let cause = cause.to_owned();
        self.off_thread(move |spool| spool.give_up(number, &cause)).await
    }

    fn note_path(&self, subject: &str) -> PathBuf {
        self.0.folder.join(format!("note-{:016x}", XxHash3_64::oneshot(subject.as_bytes())))
    }

    /// What a collector last saved about `subject`; empty if nothing. Losing a note only means sending again.
    pub(crate) fn load_note(&self, subject: &str) -> Vec<u8> {
        fs::read(self.note_path(subject)).unwrap_or_default()
    }

    pub(crate) fn save_note(&self, subject: &str, bytes: &[u8]) -> Result<(), SpoolError> {
        write_whole(&self.note_path(subject), bytes)
    }
}

/// The series of a profile, with its id and time, in the form of a note.
pub(crate) fn note_of(profile: &Profile) -> Result<Vec<u8>, SpoolError> {
    Ok(record::framing::join(record::encode(profile)?))
}

pub(crate) fn profile_in(note: &[u8]) -> Option<Profile> {
    let mut parts = record::framing::split(note).map(|part| record::decode(part.ok()?).ok()?.pop());
    let mut whole = parts.next()??;
    for part in parts {
        whole.series.extend(part?.series);
    }
    Some(whole)
}

#[cfg(test)]
mod tests {
    use tepui_schemas::ProfileId;

    use super::*;

    fn profiles(ids: std::ops::Range<u128>) -> Vec<Profile> {
        ids.map(|id| Profile { id: ProfileId(id), ..Profile::default() }).collect()
    }

    fn ids(batch: &Batch) -> Vec<u128> {
        batch.records.iter().flat_map(|each| record::decode(&each.bytes).unwrap()).map(|profile| profile.id.0).collect()
    }

    #[tokio::test]
    async fn a_full_spool_keeps_what_it_has_across_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Spool::open(folder.path(), 2 * BLOCK_BYTES);
        let spool = open().unwrap();
        assert!(matches!(spool.put(profiles(0..3)).await, Err(SpoolError::Full(_))));
        assert!(matches!(open(), Err(SpoolError::Locked(_))));
        drop(spool);

        let spool = open().unwrap();
        let batch = spool.oldest().await.unwrap();
        assert_eq!((ids(&batch), batch.records.len()), (vec![0, 1], 1));
        spool.remove(batch).await.unwrap();
        spool.put(profiles(2..4)).await.unwrap();
        assert_eq!(ids(&spool.oldest().await.unwrap()), [2, 3]);
    }

    #[tokio::test]
    async fn only_the_damaged_and_the_refused_are_given_up() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool::open(folder.path(), u64::MAX).unwrap();
        spool.put(profiles(0..4)).await.unwrap();
        fs::write(spool.path(0), "damaged").unwrap();
        let mut sent = Vec::new();
        while spool.bytes() > 0 {
            let batch = spool.oldest().await.unwrap();
            if ids(&batch).contains(&2) {
                spool.set_aside(batch, "refused").await.unwrap();
            } else {
                sent.extend(ids(&batch));
                spool.remove(batch).await.unwrap();
            }
        }
        assert_eq!(sent, [1, 3]);
        assert!(folder.path().join("refused-2").exists());
    }
}
