//! Says which JVM wrote each part of a followed log, and keeps to that answer.
//!
//! The store knows an event that is sent again only if it has the same labels, and a log is sent again whenever it is
//! renamed, copied or compressed, or the agent restarts. So the answer goes with the content and not with the file: it is
//! saved under the first event of each run, which is what one JVM wrote to one file.
//!
//! A run that is new is credited to the JVM that has its file open, or the file that it was rotated from, and only if its
//! times fit that JVM's start. Any other run stays without a JVM for good.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tepui_schemas::{GcEvent, Labels, Profile, ProfileId, Timestamp};

use crate::hotspot::Maps;
use crate::process::Process;
use crate::{Spool, SpoolError, otel};

/// Those used longest ago are forgotten.
const REMEMBERED_RUNS: usize = 4096;
/// By how much the kernel's and a log's idea of a JVM's start may differ.
const EARLIER_SECONDS: f64 = 1.0;
const LATER_SECONDS: f64 = 5.0;

/// A JVM that has one of a log's files open for writing.
struct Writer {
    file: PathBuf,
    started: Timestamp,
    labels: Labels,
}

#[derive(Default, Serialize, Deserialize)]
struct Note {
    /// False while the files are being read that were sent with no JVM, by a release that named none.
    may_credit: bool,
    /// By the mark of each run, the one used last at the end.
    runs: Vec<(i64, Labels)>,
}

pub(crate) struct Credits {
    spool: Spool,
    subject: String,
    note: Note,
    /// The note on disk says that runs may be credited.
    is_settled: bool,
    files: Vec<PathBuf>,
    /// Of `files`. They are looked for only when a run is new.
    writers: Option<Vec<Writer>>,
    /// The last event of the file that is being read: its uptime, its number and its run's labels.
    last: Option<(Option<f64>, Option<i64>, Labels)>,
}

/// `gc.log` for each of `gc.log`, `gc.log.3`, `gc.log.3.current` and `gc.log.3.gz`. A longer number may be a process id.
fn before_rotation(file: &Path) -> PathBuf {
    let mut file = file.to_owned();
    let is_mark =
        |ending: &str| ["current", "gz"].contains(&ending) || (ending.len() <= 2 && ending.parse::<u8>().is_ok());
    while file.extension().and_then(|ending| ending.to_str()).is_some_and(is_mark) {
        file.set_extension("");
    }
    file
}

fn writers_of(files: &[PathBuf]) -> Vec<Writer> {
    let mut writers = Vec::new();
    for process in Process::all().filter(|process| Maps::of(process).is_ok_and(|maps| maps.has_hotspot())) {
        for file in process.written_among(files) {
            let mut labels = otel::labels_of(&process);
            labels.set("instance", process.pid.to_string());
            writers.extend(process.started().ok().map(|started| Writer { file: file.clone(), started, labels }));
        }
    }
    writers
}

/// `time` is that of the run's first event, and `uptime` its JVM's age by then.
fn writer_of<'a>(writers: &'a [Writer], file: &Path, time: Timestamp, uptime: Option<f64>) -> Option<&'a Writer> {
    let is_open = writers.iter().any(|writer| writer.file == file);
    let mut fitting = writers.iter().filter(|writer| {
        let later = writer.started.seconds_until(time) - uptime.unwrap_or(0.0);
        if is_open {
            return writer.file == file && later >= -EARLIER_SECONDS;
        }
        before_rotation(&writer.file) == before_rotation(file)
            && uptime.is_some()
            && (-EARLIER_SECONDS..=LATER_SECONDS).contains(&later)
    });
    fitting.next().filter(|_| fitting.next().is_none())
}

/// Concurrent collections are logged a little out of order, so only a steep fall is another JVM's start.
fn is_restart(uptime: Option<f64>, number: Option<i64>, next: &GcEvent) -> bool {
    match (uptime.zip(next.uptime), number.zip(next.gc_id)) {
        (Some((before, after)), _) if after < before / 2.0 => true,
        (_, Some((before, after))) => after == 0 && before > 1,
        _ => false,
    }
}

impl Credits {
    /// `has_sent` says whether an earlier run of the agent has read this log.
    pub(crate) fn load(spool: Spool, subject: &str, has_sent: bool) -> Self {
        let subject = format!("{subject} credits");
        let note = serde_json::from_slice(&spool.load_note(&subject));
        let note = note.unwrap_or(Note { may_credit: !has_sent, runs: Vec::new() });
        Self { spool, subject, note, is_settled: false, files: Vec::new(), writers: None, last: None }
    }

    /// Whether every file must be read, changed or not, to learn which runs were sent with no JVM.
    pub(crate) fn needs_all_files(&self) -> bool {
        !self.note.may_credit
    }

    pub(crate) fn start_round(&mut self, files: Vec<PathBuf>) {
        (self.files, self.writers) = (files, None);
    }

    pub(crate) fn start_file(&mut self) {
        self.last = None;
    }

    /// Every file has been read.
    pub(crate) fn end_round(&mut self) -> Result<(), SpoolError> {
        if !self.is_settled {
            self.note.may_credit = true;
            self.save()?;
            self.is_settled = true;
        }
        Ok(())
    }

    fn save(&self) -> Result<(), SpoolError> {
        self.spool.save_note(&self.subject, &serde_json::to_vec(&self.note).unwrap_or_default())
    }

    /// The next profile of `file`, cut where another JVM takes over, and the labels of each part's JVM.
    pub(crate) fn parts(&mut self, file: &Path, mut profile: Profile) -> Result<Vec<(Profile, Labels)>, SpoolError> {
        if profile.gc_events.is_empty() {
            let labels = match profile.rows() {
                // Every log with no collection yet has the same id, and nothing in it could count twice.
                0 => self.look_up(file, profile.time, None),
                // These are .NET's.
                _ if !profile.counters.is_empty() => Labels::default(),
                _ => self.labels(profile.id.0 as i64, file, profile.time, None)?,
            };
            return Ok(vec![(profile, labels)]);
        }
        let mut parts: Vec<(Profile, Labels)> = Vec::new();
        for event in std::mem::take(&mut profile.gc_events) {
            let labels = match self.last.take() {
                Some((uptime, number, labels)) if !is_restart(uptime, number, &event) => labels,
                _ => self.labels(event.event_id, file, profile.time.plus_micros(event.offset_micros), event.uptime)?,
            };
            let last = (event.uptime, event.gc_id);
            match parts.last_mut() {
                Some((part, same)) if *same == labels => part.gc_events.push(event),
                Some(_) => {
                    let id = ProfileId(profile.id.0 ^ u128::from(event.event_id.cast_unsigned()));
                    parts.push((
                        Profile { id, gc_events: vec![event], series: Vec::new(), ..profile.clone() },
                        labels.clone(),
                    ));
                }
                None => parts.push((Profile { gc_events: vec![event], ..profile.clone() }, labels.clone())),
            }
            self.last = Some((last.0, last.1, labels));
        }
        Ok(parts)
    }

    /// A new answer is on disk before anything is sent with it.
    fn labels(&mut self, mark: i64, file: &Path, time: Timestamp, uptime: Option<f64>) -> Result<Labels, SpoolError> {
        if let Some(position) = self.note.runs.iter().rposition(|(known, _)| *known == mark) {
            let labels = self.note.runs[position].1.clone();
            self.note.runs[position..].rotate_left(1);
            return Ok(labels);
        }
        let labels = self.look_up(file, time, uptime);
        self.note.runs.drain(..self.note.runs.len().saturating_sub(REMEMBERED_RUNS - 1));
        self.note.runs.push((mark, labels.clone()));
        self.save().map(|()| labels).inspect_err(|_| drop(self.note.runs.pop()))
    }

    fn look_up(&mut self, file: &Path, time: Timestamp, uptime: Option<f64>) -> Labels {
        if !self.note.may_credit {
            return Labels::default();
        }
        let writers = self.writers.get_or_insert_with(|| writers_of(&self.files));
        writer_of(writers, file, time, uptime).map(|writer| writer.labels.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STARTED: i64 = 1_000_000;

    fn writer(file: &str) -> Writer {
        Writer {
            file: file.into(),
            started: Timestamp::from_seconds(STARTED),
            labels: [("instance", "7")].into_iter().collect(),
        }
    }

    #[test]
    fn a_run_is_credited_only_to_a_jvm_whose_start_it_fits() {
        let is_credited = |open: &str, file: &str, second: i64, uptime: f64| {
            writer_of(&[writer(open)], file.as_ref(), Timestamp::from_seconds(STARTED + second), Some(uptime)).is_some()
        };
        assert!(is_credited("gc.log", "gc.log", 100, 99.9) && is_credited("gc.log.1.current", "gc.log.0", 100, 99.9));
        assert!(is_credited("gc.log", "gc.log", 100, 40.0), "a script ran for a minute and then became the JVM");
        assert!(!is_credited("gc.log", "gc.log", -50, 2.0), "an earlier JVM wrote to the same file");
        assert!(!is_credited("gc.log", "gc.log.0", 3, 500.0), "an earlier JVM was still running");
        assert!(!is_credited("gc.log", "gc.log.0", 100, 2.0), "a later JVM has come and gone");
        assert!(!is_credited("gc.log.4211", "gc.log.4212", 100, 99.9), "another JVM started at the same time");
    }

    #[test]
    fn runs_in_one_file_are_told_apart_and_keep_their_labels_once_their_jvm_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool::open(folder.path(), 1 << 20, None).unwrap();
        let event = |(second, uptime): (i64, f64)| GcEvent {
            offset_micros: second * 1_000_000,
            uptime: Some(uptime),
            event_id: second + 1,
            ..GcEvent::default()
        };
        let gc_events = [(0, 1.0), (50, 51.0), (102, 2.0), (110, 10.0), (111, 11.0)].map(event).into();
        let log = Profile { time: Timestamp::from_seconds(STARTED - 100), gc_events, ..Profile::default() };
        let credited = |subject, has_sent, writers| {
            let mut credits = Credits { writers: Some(writers), ..Credits::load(spool.clone(), subject, has_sent) };
            let parts = credits.parts("gc.log".as_ref(), log.clone()).unwrap();
            credits.end_round().unwrap();
            Vec::from_iter(parts.iter().map(|(part, labels)| (part.gc_events.len(), labels.get("instance").to_owned())))
        };
        let by_run = [(2, String::new()), (3, "7".into())];
        assert_eq!(credited("new", false, vec![writer("gc.log")]), by_run);
        assert_eq!(credited("new", true, Vec::new()), by_run);
        for _ in 0..2 {
            assert_eq!(credited("sent by an earlier release", true, vec![writer("gc.log")]), [(5, String::new())]);
        }
    }
}
