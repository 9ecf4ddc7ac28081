//! The lines under a thread's header: its state, its frames and its locks, as each tool words them.
//!
//! ```text
//! java.lang.Thread.State: BLOCKED (on object monitor)
//! java.lang.Thread.State: BLOCKED, on lock=a.Cart@33c7353a, owned by other, id=12, cpu=201000 nsecs     Hazelcast
//! - waiting to lock <0x33c7353a> (a a.Cart) held by thread 12                                           Android
//! on a.Cart@33c7353a owned by "other" Id=12                                                             IntelliJ
//! waiting for other@901 to release lock on <0x3a1> (a a.Cart)                                           its debugger
//! Blocked on a.Cart@33c7353a                                                                            Hadoop
//! Blocked by 12 (other)
//! 7/10 snapshots sharing following 3 elements                                                           hot threads
//! ```

use tepui_schemas::{Frame, ThreadState};

use super::header::Layout;
use super::runtime::{CLASS_INIT, IN_OBJECT_WAIT};
use super::syntax;
use crate::formats::dumps::dump::{Entry, decimal, number};
use crate::formats::dumps::locks::{Hold, Lock, Owner};
use crate::formats::{after_any, starts_with_any};
use crate::names;
use crate::sink::Sink;

/// Whether any of these is contention depends on the thread's state and on what the object is.
const WAITS: &[&str] = &[
    "waiting on",
    "waiting to re-lock in wait()",
    "parking to wait for",
    "Parking to wait for:",
    "Waiting for notification on:",
    "Lock released while waiting:",
    "sleeping on",
];

/// Lines of a thread that tell us nothing. Android's native frames are among them, as a javacore's are.
const FILLER: &[&str] = &[
    "Blocked count:",
    "Waited count:",
    "Blocked time:",
    "Waited time:",
    "(in native)",
    "(suspended)",
    "(no managed stack frames)",
    "native: #",
    "kernel: ",
];

pub(super) struct OpenThread {
    pub(super) entry: Entry,
    pub(super) layout: Layout,
    pub(super) line: u64,
    /// A blank line has come after its frames.
    pub(super) may_be_over: bool,
    /// The locks that follow are `java.util.concurrent` locks, which belong to no frame.
    in_synchronizers: bool,
    /// The JVM's debugger lists a frame's locks from the outermost.
    is_from_debugger: bool,
    /// The carrier's frames, while those of the virtual thread on top of it are read.
    carrier: Option<Entry>,
    /// How many snapshots of a hot thread share the frames that are being read.
    snapshots: u32,
    /// The earlier stack that most snapshots share, and how many do.
    commonest: Option<(u32, Vec<Frame>)>,
}

impl OpenThread {
    pub(super) fn new(entry: Entry, layout: Layout, line: u64) -> Self {
        Self {
            entry,
            layout,
            line,
            may_be_over: false,
            in_synchronizers: false,
            is_from_debugger: false,
            carrier: None,
            snapshots: 0,
            commonest: None,
        }
    }

    /// `None` if its header was not one after all.
    pub(super) fn close(mut self) -> Option<Entry> {
        if self.layout == Layout::HotThreads {
            self.start_snapshots(0);
        }
        let mut entry = self.entry;
        if let Some((_, frames)) = self.commonest {
            entry.frames = frames;
        }
        if self.is_from_debugger {
            entry.holds.chunk_by_mut(|a, b| a.depth == b.depth).for_each(<[Hold]>::reverse);
        }
        if let Some(carrier) = self.carrier {
            let above = entry.frames.len();
            entry.frames.extend(carrier.frames);
            entry.holds.extend(
                carrier.holds.into_iter().map(|hold| Hold { depth: hold.depth.map(|depth| depth + above), ..hold }),
            );
        }
        let is_bare = entry.frames.is_empty() && entry.thread.state == ThreadState::Unknown;
        (!is_bare || !matches!(self.layout, Layout::NameOnly | Layout::Hadoop)).then_some(entry)
    }

    pub(super) fn add_frame(&mut self, frame: Frame) {
        self.entry.frames.push(frame);
        self.may_be_over = false;
    }

    /// Says whether the line is this thread's.
    pub(super) fn take(&mut self, text: &str, sink: &mut Sink) -> bool {
        if let Some(frame) = self.frame_in(text) {
            self.is_from_debugger |= text.starts_with('-');
            self.add_frame(sink.caches.frame(frame, syntax::frame));
            return true;
        }
        if let Some(rest) = text.strip_prefix("java.lang.Thread.State:") {
            self.take_state(rest.trim());
        } else if starts_with_any(
            text,
            &["Locked ownable synchronizers", "Locked synchronizers", "Number of locked synchronizers"],
        ) {
            self.in_synchronizers = true;
        } else if self.in_synchronizers && text == "- None" {
            return true;
        } else if let Some(id) = text.strip_prefix("Carrying virtual thread") {
            self.entry.carries = number(id.trim_start_matches([' ', '#']));
        } else if text.starts_with("Mounted virtual thread") && self.carrier.is_none() {
            let (frames, holds) = (std::mem::take(&mut self.entry.frames), std::mem::take(&mut self.entry.holds));
            self.carrier = Some(Entry { frames, holds, ..Entry::default() });
            self.entry.thread.state = ThreadState::Runnable;
            self.entry.thread.detail = Some(text.replacen("Mounted", "carrying", 1));
        } else if let Some(owner) = text.strip_prefix("owned by ") {
            self.entry.owner = Some(syntax::owner(owner));
        } else if let Some(id) = starts_with_any(text, &["thread: 0x", "pt_thr: "]).then(|| text.split_once("pt_thr: "))
        {
            self.entry.thread.native_id = id.and_then(|(_, id)| number(id));
        } else if text.starts_with(['-', '^']) {
            return self.take_lock(text.trim_start_matches(['-', '^', ' ', '\t']));
        } else if self.layout == Layout::HotThreads
            && let Some(count) = snapshot_count(text)
        {
            self.start_snapshots(count);
        } else {
            return text == "..." || (self.entry.frames.is_empty() && self.take_remark(text));
        }
        true
    }

    fn frame_in<'a>(&self, text: &'a str) -> Option<&'a str> {
        let is_call = |text: &&str| text.contains('(') && text.contains(')');
        let is_bare_call = |text: &&str| {
            text.ends_with([')', ']'])
                && text.split_once('(').is_some_and(|(name, _)| name.contains('.') && !name.contains(' '))
        };
        let may_be_bare = !matches!(self.layout, Layout::HotSpot | Layout::JRockit | Layout::NameOnly);
        let after_at =
            text.strip_prefix("at").filter(|rest| rest.starts_with(char::is_whitespace)).map(str::trim_start);
        after_at
            .filter(is_call)
            .or_else(|| text.strip_prefix("- ").filter(|rest| rest.contains(" @bci=")))
            .or_else(|| Some(text).filter(|_| may_be_bare).filter(is_bare_call))
    }

    fn take_state(&mut self, text: &str) {
        let (word, rest) = text.split_at(text.find([' ', ',']).unwrap_or(text.len()));
        let thread = &mut self.entry.thread;
        thread.state = syntax::state(word).unwrap_or(thread.state);
        // The header's words are the only sign of a wait for a static initialiser, before JDK 17.
        if thread.state != ThreadState::Runnable || thread.detail.as_deref() != Some(IN_OBJECT_WAIT) {
            thread.detail = rest.strip_prefix(" (").map(|detail| detail.trim_end_matches(')').into());
        }
        let cpu = if rest.contains('=') { rest.rsplit_once(", cpu=") } else { None };
        let nanoseconds = cpu.and_then(|(_, time)| decimal(time.split_once(" nsecs")?.0));
        thread.cpu_seconds = nanoseconds.filter(|time| *time >= 0.0).map(|time| time / 1e9).or(thread.cpu_seconds);
        if let Some(lock) = rest.trim_start_matches([',', ' ']).strip_prefix("on ") {
            self.take_wait(lock.trim_start_matches("lock="));
        }
    }

    /// What tools print between the header and the frames.
    fn take_remark(&mut self, text: &str) -> bool {
        let after = |starts: &[&str]| after_any(text, starts);
        let release = after(&["waiting for "]).and_then(|rest| rest.rsplit_once(" to release lock on "));
        if let Some(state) = after(&["State: "]).filter(|state| state.starts_with(char::is_uppercase)) {
            self.take_state(state);
        } else if let Some(lock) = after(&["on ", "Blocked on ", "Waiting on "]) {
            return self.take_wait(lock);
        } else if let Some(owner) = after(&["Blocked by "]) {
            self.entry.owner = syntax::numbered_owner(owner);
        } else if let Some((owner, lock)) = release {
            (self.entry.waits_on, self.entry.owner) = (syntax::lock(lock), Some(Owner::named(owner)));
        } else if let Some(fields) = after(&["| "]).filter(|fields| fields.contains('=')) {
            let value = |key: &str| number(fields.split_once(key)?.1.split_whitespace().next()?);
            let thread = &mut self.entry.thread;
            thread.native_id = value("sysTid=").or(thread.native_id);
            thread.cpu_seconds = value("schedstat=(").map(|time| time as f64 / 1e9).or(thread.cpu_seconds);
        } else {
            return text == "Stack:" || text.starts_with("blocks ") || starts_with_any(text, FILLER);
        }
        true
    }

    /// An object, and perhaps its owner.
    fn take_wait(&mut self, text: &str) -> bool {
        let Some(lock) = syntax::lock(text) else { return false };
        self.entry.waits_on = Some(lock);
        self.take_owner(text);
        true
    }

    fn take_owner(&mut self, text: &str) {
        // Few lines name one, and `contains` is several times quicker than `split_once`.
        if !text.contains(" by ") && !text.contains(", owner ") {
            return;
        }
        if let Some((_, owner)) = text.split_once(" owned by ").or_else(|| text.split_once(", owner ")) {
            self.entry.owner = Some(syntax::owner(owner));
        } else if let Some((_, owner)) = text.split_once(" held by ") {
            let id = after_any(owner, &["thread ", "threadid=", "tid="]);
            self.entry.owner = id.and_then(syntax::numbered_owner).or_else(|| Some(syntax::owner(owner)));
        }
    }

    /// `text` is without its dashes.
    fn take_lock(&mut self, text: &str) -> bool {
        let entry = &mut self.entry;
        let after = |starts: &[&str]| after_any(text, starts);
        if let Some(class) = after(&["waiting on the Class initialization monitor for "]) {
            let class = names::java(class);
            entry.wants = Some(Lock::new(&class, &class, CLASS_INIT));
        } else if let Some(lock) = after(&["Blocked trying to get lock:"]).and_then(syntax::lock) {
            entry.thread.state = ThreadState::Blocked;
            entry.wants = Some(lock);
        } else if let Some(lock) = after(&["waiting to lock", "blocked on"]).and_then(syntax::lock) {
            // VisualVM says this of a parked thread too, and then the kind of lock is yet to be settled.
            let is_parked = entry.names().next().is_some_and(|leaf| leaf.ends_with(".park"));
            *(if is_parked { &mut entry.waits_on } else { &mut entry.wants }) = Some(lock);
        } else if let Some(lock) = after(WAITS).and_then(syntax::lock) {
            entry.waits_on = Some(lock);
        } else if let Some(lock) = after(&["locked", "Locked", "Holding lock:"])
            .or(self.in_synchronizers.then_some(text))
            .and_then(syntax::lock)
        {
            if self.in_synchronizers {
                entry.holds.push(Hold { lock, depth: None });
            } else {
                entry.hold_in_last_frame(lock);
            }
            return true;
        } else if !text.contains(" an unknown object") {
            return text.eq_ignore_ascii_case("end of trace") || text.eq_ignore_ascii_case("end of stack trace");
        }
        self.take_owner(text);
        true
    }

    /// A thread has one stack in a dump, so a hot thread keeps the one that it was seen in most often.
    fn start_snapshots(&mut self, count: u32) {
        let ended = (std::mem::replace(&mut self.snapshots, count), std::mem::take(&mut self.entry.frames));
        if !ended.1.is_empty() && self.commonest.as_ref().is_none_or(|(most, _)| ended.0 > *most) {
            self.commonest = Some(ended);
        }
    }
}

fn snapshot_count(text: &str) -> Option<u32> {
    if text == "unique snapshot" {
        return Some(1);
    }
    text.split_once(" snapshots sharing following ")?.0.split('/').next()?.parse().ok()
}
