//! Sends the files that appear in a folder, and what is added to a log as it grows and rotates.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use tepui_ingest::{HeapDumps, Options, Reader, Source, available_memory, discover};
use tepui_schemas::{Labels, Profile};
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use crate::credit::Credits;
use crate::heap_dumps;
use crate::perf::{Recordings, Watched, WatchedRecordings};
use crate::process::Process;
use crate::{Spool, SpoolError, Target, TargetKind, next_round};

const MAX_FILES: usize = 100_000;

/// A file's inode, size and mtime.
type Stamp = (u64, u64, i64, i64);

fn stamp(path: &Path) -> Option<Stamp> {
    let about = path.metadata().ok().filter(|about| about.is_file() && about.len() > 0)?;
    Some((about.ino(), about.len(), about.mtime(), about.mtime_nsec()))
}

struct Watcher {
    target: Target,
    spool: Spool,
    /// How each file was when it was last read. This outlives the agent.
    read: BTreeMap<String, Stamp>,
    /// How each file was one round ago.
    seen: BTreeMap<String, Stamp>,
    /// How each heap dump was when it was found to lack its end.
    unfinished: BTreeMap<String, Stamp>,
    /// The profiles and events that have been sent from each inode. Rotation renames a file but keeps its inode.
    sent: BTreeMap<u64, HashSet<i64>>,
    /// Only a followed log has them.
    credits: Option<Credits>,
    perf: WatchedRecordings,
    /// What was wrong with the last listing, so that it is said once.
    listing_error: Option<String>,
}

pub(crate) async fn run(target: Target, spool: Spool, recordings: Recordings) {
    let interval = target.interval;
    if let TargetKind::Watch(path) | TargetKind::Follow(path) = &target.kind
        && !path.exists()
    {
        tracing::warn!(path = %path.display(), "it does not exist; waiting for it");
    }
    let read: BTreeMap<_, _> = serde_json::from_slice(&spool.load_note(&subject(&target))).unwrap_or_default();
    let is_log = matches!(target.kind, TargetKind::Follow(_));
    let credits = is_log.then(|| Credits::load(spool.clone(), &subject(&target), !read.is_empty()));
    let mut watcher = Watcher {
        target,
        spool,
        read,
        seen: BTreeMap::new(),
        unfinished: BTreeMap::new(),
        sent: BTreeMap::new(),
        credits,
        perf: WatchedRecordings::new(recordings),
        listing_error: None,
    };
    loop {
        let started = Instant::now();
        let round = spawn_blocking(move || {
            if let Err(cause) = watcher.round() {
                tracing::warn!(%cause, "files are waiting, and will be read later");
            }
            watcher
        });
        watcher = round.await.unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)));
        next_round(started, interval).await;
    }
}

/// The name of a target's note in the spool. Changing it makes an upgraded agent send every file again.
fn subject(target: &Target) -> String {
    format!("{:?} {:?}", target.kind, target.labels)
}

/// Takes out the events in `sent`, and returns the marks of what is left; none if nothing is.
pub(crate) fn keep_new(profile: &mut Profile, sent: &HashSet<i64>) -> Vec<i64> {
    let rows = profile.rows();
    profile.gc_events.retain(|event| !sent.contains(&event.event_id));
    profile.counters.retain(|reading| !sent.contains(&reading.event_id));
    if sent.contains(&(profile.id.0 as i64)) || (rows > 0 && profile.rows() == 0) {
        return Vec::new();
    }
    let events = profile
        .gc_events
        .iter()
        .map(|event| event.event_id)
        .chain(profile.counters.iter().map(|reading| reading.event_id));
    events.filter(|&id| id != 0).chain([profile.id.0 as i64]).collect()
}

/// The files of a target, and why there may be others. A log that is not there yet is no error.
fn list(kind: &TargetKind) -> (Vec<PathBuf>, Option<String>) {
    let found: Box<dyn Iterator<Item = Result<PathBuf, String>>> = match kind {
        TargetKind::Follow(log) => {
            let folder = log.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
            let start = log.file_name().unwrap_or_default().as_encoded_bytes();
            match folder.read_dir() {
                Ok(entries) => {
                    let rotated = entries.flatten().filter(|it| it.file_name().as_encoded_bytes().starts_with(start));
                    Box::new(rotated.map(|entry| Ok(entry.path())))
                }
                Err(error) if error.kind() == ErrorKind::NotFound => return (Vec::new(), None),
                Err(error) => return (Vec::new(), Some(format!("{}: {error}", folder.display()))),
            }
        }
        TargetKind::Watch(folder) => {
            Box::new(discover(&[folder]).map(|found| found.map(|source| source.path).map_err(|it| it.to_string())))
        }
        _ => return (Vec::new(), None),
    };
    let (mut paths, mut listing_error) = (Vec::new(), None);
    for path in found {
        match path {
            Ok(_) if paths.len() == MAX_FILES => return (paths, Some(format!("there are over {MAX_FILES} files"))),
            Ok(path) => paths.push(path),
            Err(cause) => listing_error = listing_error.or(Some(cause)),
        }
    }
    (paths, listing_error)
}

/// Whether the process writes to one of the files of a followed log.
pub(crate) fn is_written_by(log: &Path, process: &Process) -> bool {
    !process.written_among(&list(&TargetKind::Follow(log.into())).0).is_empty()
}

/// Adds the labels of the JVM that wrote the profile, where neither the target nor the file's path has `given` one.
fn credit(profile: &mut Profile, jvm: &Labels, given: &Labels) {
    for (name, value) in jvm.iter().filter(|(name, _)| given.get(name).is_empty()) {
        if matches!((name, profile.labels.get(name)), (_, "") | ("service", "default")) {
            profile.labels.set(name, value);
        }
    }
}

impl Watcher {
    fn paths(&mut self) -> Vec<PathBuf> {
        let (mut paths, listing_error) = list(&self.target.kind);
        if let Some(cause) = listing_error.as_ref().filter(|_| listing_error != self.listing_error) {
            tracing::warn!(target = ?self.target.kind, %cause, "some files are not watched");
        }
        self.listing_error = listing_error;
        paths.retain(|path| !heap_dumps::is_part(path));
        paths
    }

    fn round(&mut self) -> Result<(), SpoolError> {
        let files: Vec<(PathBuf, Stamp)> =
            self.paths().into_iter().filter_map(|path| stamp(&path).map(|stamp| (path, stamp))).collect();
        let now: BTreeMap<String, Stamp> =
            files.iter().map(|(path, stamp)| (path.to_string_lossy().into(), *stamp)).collect();
        let before = std::mem::replace(&mut self.seen, now);
        let inodes: HashSet<u64> = files.iter().map(|(_, stamp)| stamp.0).collect();
        self.sent.retain(|inode, _| inodes.contains(inode));
        self.perf.keep_only(|inode| inodes.contains(&inode));
        let saved = self.read.clone();
        self.read.retain(|name, _| self.seen.contains_key(name));
        self.unfinished.retain(|name, stamp| self.seen.get(name) == Some(stamp) && heap_dumps::may_go_on(stamp.2));

        if let Some(credits) = &mut self.credits {
            credits.start_round(files.iter().map(|(path, _)| path.clone()).collect());
        }
        let result = self.send_changed(files, &before, &saved.values().copied().collect());
        if self.read != saved {
            self.spool.save_note(&subject(&self.target), &serde_json::to_vec(&self.read).unwrap_or_default())?;
        }
        result
    }

    /// A log is sent whenever it changes. Any other file waits until it is the same as one round `before`.
    /// `known` are the files that have been read, under whatever name.
    fn send_changed(
        &mut self,
        files: Vec<(PathBuf, Stamp)>,
        before: &BTreeMap<String, Stamp>,
        known: &HashSet<Stamp>,
    ) -> Result<(), SpoolError> {
        let (is_log, needs_all) = (self.credits.is_some(), self.credits.as_ref().is_some_and(Credits::needs_all_files));
        for (path, stamp) in files {
            let name = path.to_string_lossy().into_owned();
            let is_ready = is_log || (before.get(&name) == Some(&stamp) && !self.unfinished.contains_key(&name));
            if !needs_all && self.read.get(&name) == Some(&stamp) {
                continue;
            }
            match if is_log { Watched::NoRecording } else { self.perf.look(&path, is_ready) } {
                Watched::NoRecording if is_ready => {
                    let is_done = self.send(path, stamp)?;
                    if is_done { &mut self.read } else { &mut self.unfinished }.insert(name, stamp);
                }
                Watched::NoRecording => {}
                // perf renames its files. Read again, one could get other labels, and its samples would count twice.
                _ if known.contains(&stamp) => drop(self.read.insert(name, stamp)),
                Watched::Incomplete => {}
                Watched::Complete(file) => {
                    self.send_recording(&path, file, stamp)?;
                    self.read.insert(name, stamp);
                }
            }
        }
        self.credits.as_mut().map_or(Ok(()), Credits::end_round)
    }

    fn options(&self, path: &Path) -> Options {
        let mut options = self.target.options();
        if self.target.labels.get("host").is_empty()
            && path.iter().any(|part| part.as_encoded_bytes().starts_with(b"host="))
        {
            options.labels.set("host", "");
        }
        options
    }

    fn send_recording(&mut self, path: &Path, file: File, (inode, ..): Stamp) -> Result<(), SpoolError> {
        let (options, sent) = (self.options(path), self.sent.entry(inode).or_default());
        if let Err(error) = self.perf.recordings.send(&path.to_string_lossy(), file, options, sent)? {
            tracing::warn!(%error, "a file is passed over until it changes");
        }
        Ok(())
    }

    /// The whole file is read each time, since an event's meaning can depend on lines far above it. `false` if it
    /// is a heap dump that may still get its end.
    fn send(&mut self, path: PathBuf, (inode, _, modified, _): Stamp) -> Result<bool, SpoolError> {
        let (mut options, mut is_unfinished) = (self.options(&path), false);
        if self.credits.is_none() {
            // The other half is left to the services on the host.
            (options.heap_dumps, options.heap_memory_bytes) = (HeapDumps::Summary, available_memory().map(|it| it / 2));
        }
        let (sent, mut stored) = (self.sent.entry(inode).or_default(), Ok(()));
        // Only what is still in the file is remembered, so a log that is truncated in place takes bounded memory.
        let mut present = HashSet::default();
        self.credits.iter_mut().for_each(Credits::start_file);
        let mut store = |profile| {
            let parts = match &mut self.credits {
                Some(credits) => credits.parts(&path, profile)?,
                None => vec![(profile, Labels::default())],
            };
            for (mut part, jvm) in parts {
                credit(&mut part, &jvm, &self.target.labels);
                present.extend(keep_new(&mut part.clone(), &HashSet::default()));
                let marks = keep_new(&mut part, sent);
                if !marks.is_empty() {
                    self.spool.put_blocking(part)?;
                    sent.extend(marks);
                }
            }
            Ok::<_, SpoolError>(())
        };
        let read = Reader::new().read_source(&Source { path: path.clone(), named: true }, &options, &mut |profile| {
            is_unfinished = heap_dumps::is_cut(&profile) && heap_dumps::may_go_on(modified);
            if is_unfinished {
                return ControlFlow::Break(());
            }
            stored = store(profile);
            if stored.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        stored?;
        if is_unfinished {
            tracing::info!(path = %path.display(), "waiting for the rest of a heap dump");
            return Ok(false);
        }
        sent.retain(|mark| present.contains(mark));
        match read {
            Ok(outcome) => {
                for warning in &outcome.warnings {
                    tracing::warn!(%warning);
                }
            }
            Err(error) => tracing::warn!(%error, "a file is passed over until it changes"),
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_listed_is_named_and_the_rest_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let dump = folder.path().join("dump.txt");
        std::fs::write(&dump, "").unwrap();
        std::os::unix::fs::symlink("nowhere", folder.path().join("broken")).unwrap();

        let (paths, listing_error) = list(&TargetKind::Watch(folder.path().into()));
        assert_eq!(paths, std::slice::from_ref(&dump));
        assert!(listing_error.unwrap().contains("broken"));
        assert!(list(&TargetKind::Follow(dump.join("gc.log"))).1.unwrap().contains("dump.txt"));
        assert_eq!(list(&TargetKind::Follow(folder.path().join("later/gc.log"))), (Vec::new(), None));
    }
}
