//! Reads files on every core, and tells the user about whatever was not read.

use std::collections::BTreeSet;
use std::io::{IsTerminal, stderr};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget};
use tepui_aggregate::{DirectWriter, Flushed};
use tepui_analysis::idle;
use tepui_ingest::arrange::{Correction, HeldFile, Labelling, Shelf, arrange};
use tepui_ingest::{Error, Options, Outcome, Reader, discover};
use tepui_render::rows::counted;
use tepui_schemas::record::Decoder;
use tepui_schemas::{Profile, natural_order};
use tepui_store::Store;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use crate::exit::Status;
use crate::output::note;

const MAX_READERS: usize = 8;
const QUEUED_PROFILES: usize = 64;
/// A profile with more waits until the queue is empty.
const QUEUED_ROWS: usize = 16_384;
/// Past this many, warnings are counted and not printed. Errors always are.
const PRINTED_WARNINGS: u64 = 20;
const PROGRESS_AFTER: Duration = Duration::from_millis(500);
const PRINTED_PROCESSES: usize = 5;

/// What files are read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// They join others that came before, so only their labels say whose they are.
    Storing,
    /// They are all there is, so those that no label describes are [arranged](tepui_ingest::arrange).
    Asking,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    pub(crate) files: u64,
    pub(crate) profiles: u64,
    pub(crate) skipped_lines: u64,
    pub(crate) unknown_files: u64,
    pub(crate) failed_files: u64,
    warnings: u64,
}

impl Summary {
    /// A folder with nothing readable in it is an error too.
    pub(crate) fn status(&self) -> Status {
        if self.failed_files > 0 || self.files == 0 { Status::Error } else { Status::Done }
    }

    fn warn(&mut self, warning: String) {
        self.warnings += 1;
        if self.warnings <= PRINTED_WARNINGS {
            note(format!("warning: {warning}"));
        }
    }

    fn add(&mut self, read: Result<Outcome, Error>) {
        let outcome = read.unwrap_or_else(|error| {
            note(format!("error: {error}"));
            self.failed_files += 1;
            *error.outcome
        });
        self.files += u64::from(outcome.profiles > 0);
        self.profiles += outcome.profiles;
        self.skipped_lines += outcome.skipped_lines;
        self.unknown_files += outcome.unknown_files;
        for warning in outcome.warnings {
            self.warn(warning);
        }
        for name in &outcome.unknown {
            self.warn(format!("{name}: skipped, as its format is not known"));
        }
        if let Some(first) = outcome.first_skipped {
            self.warn(format!("{first}: skipped {}, starting here", counted(outcome.skipped_lines as _, "line")));
        }
    }
}

/// Files being read in the background. Dropping this stops the reading.
pub(crate) struct Reading {
    items: mpsc::Receiver<(Profile, Option<OwnedSemaphorePermit>)>,
    readers: JoinSet<Vec<HeldFile>>,
    summary: Arc<Mutex<Summary>>,
    progress: ProgressBar,
}

impl Reading {
    /// For [`Purpose::Storing`].
    pub(crate) fn start(paths: &[PathBuf], options: &Options) -> Self {
        Self::start_for(paths, options, Purpose::Storing)
    }

    fn start_for(paths: &[PathBuf], options: &Options, purpose: Purpose) -> Self {
        let alone = if let [only] = paths { Some(only.display().to_string()) } else { None };
        let (sender, items) = mpsc::channel(QUEUED_PROFILES);
        let sources = Arc::new(Mutex::new(discover(paths).fuse()));
        let (summary, progress) = (Arc::<Mutex<Summary>>::default(), ProgressBar::hidden());
        let (started, room) = (Instant::now(), Arc::new(Semaphore::new(QUEUED_ROWS)));
        let mut readers = JoinSet::new();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let options =
            Options { has_spare_core: cores > 1 && matches!(paths, [only] if !only.is_dir()), ..options.clone() };
        for _ in 0..cores.min(MAX_READERS) {
            let (sender, sources, options) = (sender.clone(), sources.clone(), options.clone());
            let (summary, progress, room) = (summary.clone(), progress.clone(), room.clone());
            let mut reader = match purpose {
                Purpose::Storing => Reader::new(),
                Purpose::Asking => Reader::with_shelf(Shelf::for_unnamed_processes(alone.clone())),
            };
            readers.spawn_blocking(move || {
                let next = || sources.lock().unwrap_or_else(PoisonError::into_inner).next();
                let mut emit = |mut profile: Profile| {
                    idle::mark(&mut profile);
                    show_progress(&progress, started);
                    let place = room.clone().acquire_many_owned(profile.rows().min(QUEUED_ROWS) as u32);
                    let queued = (profile, futures::executor::block_on(place).ok());
                    sender.blocking_send(queued).map_or(ControlFlow::Break(()), ControlFlow::Continue)
                };
                while let Some(source) = next().filter(|_| !sender.is_closed()) {
                    let read = source.and_then(|source| reader.read_source(&source, &options, &mut emit));
                    let mut summary = summary.lock().unwrap_or_else(PoisonError::into_inner);
                    if read.as_ref().is_ok_and(|outcome| {
                        outcome.warnings.is_empty() && outcome.skipped_lines + outcome.unknown_files == 0
                    }) {
                        summary.add(read);
                    } else {
                        progress.suspend(|| summary.add(read));
                    }
                }
                reader.into_shelf().map(Shelf::into_files).unwrap_or_default()
            });
        }
        Self { items, readers, summary, progress }
    }

    pub(crate) async fn next(&mut self) -> Option<Profile> {
        self.items.recv().await.map(|(item, _place)| item)
    }

    /// Call once [`Reading::next`] has returned `None`.
    pub(crate) async fn finish(self) -> anyhow::Result<Summary> {
        Ok(self.finish_with_held().await?.0)
    }

    /// Also gives the files that wait to be arranged.
    async fn finish_with_held(mut self) -> anyhow::Result<(Summary, Vec<HeldFile>)> {
        let mut held = Vec::new();
        while let Some(finished) = self.readers.join_next().await {
            held.extend(finished?);
        }
        held.sort_by(|a, b| natural_order(&a.name, &b.name));
        self.progress.finish_and_clear();
        let summary = self.summary.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if summary.warnings > PRINTED_WARNINGS {
            note(format!("warning: {} more warnings are not shown", summary.warnings - PRINTED_WARNINGS));
        }
        if summary.files == 0 && summary.failed_files == 0 {
            note("error: found no dump, profile or log to read");
        }
        Ok((summary, held))
    }
}

fn show_progress(progress: &ProgressBar, started: Instant) {
    if progress.is_hidden() && started.elapsed() > PROGRESS_AFTER && stderr().is_terminal() {
        if let Ok(style) =
            indicatif::ProgressStyle::with_template("{spinner} read {human_pos} profiles in {elapsed} ({per_sec:0})")
        {
            progress.set_style(style);
        }
        progress.set_draw_target(ProgressDrawTarget::stderr());
    }
    progress.inc(1);
}

/// Returns once all that could be read is committed.
pub(crate) async fn read_into(
    store: &Store,
    paths: &[PathBuf],
    options: &Options,
    window: Duration,
    purpose: Purpose,
) -> anyhow::Result<(Summary, Flushed)> {
    let mut reading = Reading::start_for(paths, options, purpose);
    let mut writer = DirectWriter::new(store.clone(), window);
    while let Some(profile) = reading.next().await {
        writer.push(profile).await?;
    }
    let (summary, held) = reading.finish_with_held().await?;
    write_arranged(held, &mut writer).await?;
    Ok((summary, writer.finish().await?))
}

async fn write_arranged(held: Vec<HeldFile>, writer: &mut DirectWriter) -> anyhow::Result<()> {
    let uncorrected = Correction::default();
    let placements = arrange(&Vec::from_iter(held.iter().map(|file| (file, &uncorrected))), Labelling::Sparing);
    let named = BTreeSet::from_iter(placements.iter().filter(|it| it.names_host).map(|it| it.process.as_str()));
    if !named.is_empty() {
        let some = Vec::from_iter(named.iter().copied().take(PRINTED_PROCESSES)).join(", ");
        note(format!(
            "note: the files are taken to be of {} processes ({some}{}); to group them otherwise, use folders named host=NAME",
            named.len(),
            if named.len() > PRINTED_PROCESSES { ", and more" } else { "" }
        ));
    }
    let mut decoder = Decoder::default();
    for (file, placement) in held.into_iter().zip(&placements) {
        for profiles in file.profiles(placement, &mut decoder) {
            for mut profile in profiles? {
                idle::mark(&mut profile);
                writer.push(profile).await?;
            }
        }
    }
    Ok(())
}
