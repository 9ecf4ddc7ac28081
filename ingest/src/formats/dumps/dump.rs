//! A thread dump of any runtime while it is being read, and its conversion to a profile.

use foldhash::{HashMap, HashSet};
use tepui_schemas::{CUT_SUFFIX, Frame, LockWait, Profile, SampleMerger, SeriesKey, Stack, Thread, limits};
use twox_hash::XxHash3_64;

use super::locks::{self, Hold, Lock, Owner, Statement};
use crate::error::{Fault, Result};
use crate::identity::{Fingerprint, When};
use crate::input::Line;
use crate::sink::Sink;

/// Roughly what a thread or a lock wait takes in memory, apart from its text.
pub(super) const ROW_BYTES: usize = 512;

/// What a dump's text leaves to knowledge of its runtime.
pub(super) struct Runtime {
    /// Completes a thread once all its lines are read: which lock it wants, and any hint that it is idle.
    pub(super) settle: fn(&mut Entry),
    /// The function is part of how locks work, so it is never a waiter's site.
    pub(super) is_lock_code: fn(&str) -> bool,
}

/// One thread.
#[derive(Default)]
pub(super) struct Entry {
    /// Its `id` and `stack` are set at the end.
    pub(super) thread: Thread,
    pub(super) id: Option<i64>,
    /// Leaf first.
    pub(super) frames: Vec<Frame>,
    /// The lock that it is trying to take.
    pub(super) wants: Option<Lock>,
    /// An object that it sleeps or is parked on, which may or may not be a lock.
    pub(super) waits_on: Option<Lock>,
    /// Who owns that lock or object, if this thread's own lines say.
    pub(super) owner: Option<Owner>,
    /// Innermost first.
    pub(super) holds: Vec<Hold>,
    /// If it is blocked on an unknown lock, its wait is already among [`Dump::waits`], without its name.
    pub(super) is_counted: bool,
    /// A fuller entry for the same thread comes later.
    pub(super) is_replaced: bool,
    /// The id of the virtual thread that is mounted on it.
    pub(super) carries: Option<i64>,
    /// It is a virtual thread, and is mounted.
    pub(super) has_carrier: bool,
    /// Its frames are another entry's too, so it gives neither a sample nor a wait.
    pub(super) is_echo: bool,
}

impl Entry {
    pub(super) fn new(name: impl Into<String>, id: Option<i64>) -> Self {
        Self { thread: Thread { name: name.into(), ..Thread::default() }, id, ..Self::default() }
    }

    /// Leaf first.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.frames.iter().map(Frame::name)
    }

    /// Records that the last frame read took `lock`.
    pub(super) fn hold_in_last_frame(&mut self, lock: Lock) {
        self.holds.push(Hold { lock, depth: self.frames.len().checked_sub(1) });
    }
}

#[derive(Default)]
pub(super) struct Dump {
    pub(super) when: When,
    pub(super) is_cut: bool,
    /// Its file measures something else, which must stay the default type.
    pub(super) gives_no_samples: bool,
    /// The process, where the text names it because one file has the dumps of several.
    pub(super) instance: Option<String>,
    pub(super) entries: Vec<Entry>,
    /// What the runtime says about locks outside the threads' own lines.
    pub(super) statements: Vec<Statement>,
    /// Waits that the reader resolved itself.
    pub(super) waits: Vec<LockWait>,
    ids: HashSet<(i64, u64)>,
    /// The positions of threads that a later one of the same id replaces.
    placeholders: HashMap<i64, usize>,
    source: Fingerprint,
    bytes: usize,
}

impl Dump {
    pub(super) fn at(when: When) -> Self {
        Self { when, ..Self::default() }
    }

    /// Whether a thread of this id and name is here already, which is how a dump with no banner shows its end.
    pub(super) fn has(&self, entry: &Entry) -> bool {
        entry.id.is_some_and(|id| self.ids.contains(&(id, name_hash(entry))))
    }

    pub(super) fn push(&mut self, entry: Entry) {
        self.ids.extend(entry.id.map(|id| (id, name_hash(&entry))));
        self.bytes += ROW_BYTES;
        if let Some(position) = entry.id.and_then(|id| self.placeholders.remove(&id)) {
            self.entries[position].is_replaced = true;
        }
        self.entries.push(entry);
    }

    /// If the last thread comes again, that is not the start of another dump.
    pub(super) fn expect_last_again(&mut self) {
        if let Some(entry @ Entry { id: Some(id), .. }) = self.entries.last() {
            self.ids.remove(&(*id, name_hash(entry)));
            self.placeholders.insert(*id, self.entries.len() - 1);
        }
    }

    /// Makes a line part of the dump's identity. Always `true`, to be a reader's answer for the line.
    pub(super) fn took(&mut self, line: &Line, sink: &Sink) -> Result<bool> {
        self.took_hashed(line.text.len(), Fingerprint::of(line.text.trim_start()), sink)
    }

    /// As [`Dump::took`], given the length of the line, and its fingerprint without its indentation.
    pub(super) fn took_hashed(&mut self, length: usize, source: Fingerprint, sink: &Sink) -> Result<bool> {
        self.source.append(source);
        self.reserve(length + 32, sink)?;
        Ok(true)
    }

    pub(super) fn add_source(&mut self, text: &str) {
        self.source.add(text);
    }

    pub(super) fn reserve(&mut self, bytes: usize, sink: &Sink) -> Result {
        self.bytes = self.bytes.saturating_add(bytes);
        let limit = sink.limits().document_bytes;
        if self.bytes > limit { Err(Fault::size_limit("the size of one thread dump", limit as u64)) } else { Ok(()) }
    }

    /// Hands the dump over, if there is anything in it, and leaves an empty one.
    pub(super) fn emit(&mut self, format: &str, runtime: &Runtime, sink: &mut Sink) -> Result {
        let Self { when, is_cut, gives_no_samples, instance, mut entries, statements, mut waits, source, .. } =
            std::mem::take(self);
        if entries.is_empty() && waits.is_empty() {
            return Ok(());
        }
        entries.retain(|entry| !entry.is_replaced);
        assign_ids(&mut entries);
        entries.iter_mut().for_each(runtime.settle);
        for wait in locks::resolve(&mut entries, &statements, runtime) {
            // Each waiter repeats these.
            self.reserve([&wait.holder, &wait.holder_site].into_iter().flatten().map(String::len).sum(), sink)?;
            waits.push(wait);
        }
        self.bytes = 0;

        let format = [format, if is_cut { CUT_SUFFIX } else { "" }].concat();
        let mut profile = Profile { format, lock_waits: waits, ..Profile::default() };
        profile.labels.extend(instance.map(|instance| ("instance", instance)));
        let mut merger = SampleMerger::default();
        for Entry { mut thread, mut frames, wants, waits_on, holds, is_echo, .. } in entries {
            if frames.len() > limits::STACK_DEPTH {
                sink.warn(format_args!("kept the innermost {} frames of a deeper stack", limits::STACK_DEPTH));
                frames.truncate(limits::STACK_DEPTH);
            }
            frames.reverse();
            thread.stack = sink.caches.shared(Stack::new(frames));
            thread.idle &= wants.is_none();
            locks::describe(&mut thread, [wants, waits_on], holds);
            if !thread.stack.frames().is_empty() && !is_echo && !gives_no_samples {
                let (state, idle) = (thread.state, thread.idle);
                let key =
                    SeriesKey { thread: thread.name.clone(), state, idle, ..SeriesKey::new("threads", "samples") };
                let series = merger.series(key, 0);
                merger.add(series, &thread.stack, 1.0, Some(1));
            }
            profile.threads.push(thread);
        }
        merger.finish_into(&mut profile);
        sink.emit(profile, when, source)
    }
}

fn name_hash(entry: &Entry) -> u64 {
    XxHash3_64::oneshot(entry.thread.name.as_bytes())
}

/// A thread with no id, or with one that is taken, gets a negative id made from its name and its place among
/// threads of that name. That is as stable across dumps as the text allows.
fn assign_ids(entries: &mut [Entry]) {
    let mut taken = HashSet::default();
    let mut namesakes = HashMap::<u64, i64>::default();
    for entry in entries {
        entry.thread.id = entry.id.filter(|&id| id >= 0 && taken.insert(id)).unwrap_or_else(|| {
            let hash = name_hash(entry) >> 36;
            let place = namesakes.entry(hash).and_modify(|place| *place += 1).or_default();
            -1 - (*place << 28 | hash as i64)
        });
    }
}

/// `0x1f` or `31`.
pub(super) fn number(text: &str) -> Option<i64> {
    if text.starts_with("0x") { hex(text).and_then(|value| value.try_into().ok()) } else { text.parse().ok() }
}

/// With or without `0x`.
pub(super) fn hex(mut text: &str) -> Option<u64> {
    // `trim_start_matches` would set up a search first.
    while let Some(digits) = text.strip_prefix("0x") {
        text = digits;
    }
    u64::from_str_radix(text, 16).ok()
}

/// With a decimal point or a decimal comma.
pub(super) fn decimal(text: &str) -> Option<f64> {
    text.parse().or_else(|_| text.replace(',', ".").parse()).ok().filter(|value: &f64| value.is_finite())
}

/// `Cart.java:7`, or a file alone.
pub(super) fn file_and_line(location: &str) -> (&str, u32) {
    location.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?))).unwrap_or((location, 0))
}
