//! Goroutine dumps: a panic, SIGQUIT, `runtime.Stack`, or `/debug/pprof/goroutine?debug=2`.
//!
//! ```text
//! goroutine 8 [sync.Mutex.Lock, 3 minutes, locked to thread]:
//! sync.(*Mutex).lockSlow(0xc00001c0b0)
//!     /usr/local/go/src/sync/mutex.go:171 +0x15d
//! created by main.main in goroutine 1
//!     /src/main.go:22 +0x30
//! ```

use tepui_schemas::{Frame, FrameKind, ThreadState};

use super::dump::{Dump, Entry, Runtime, file_and_line, hex};
use super::listing::{Dialect, Listing, Step};
use super::locks::Lock;
use super::margin::Margin;
use crate::error::Result;
use crate::formats::{Detection, Format, ends_with_any, starts_with_any};
use crate::sink::Sink;

pub(super) const FORMAT: Format = Format {
    name: Go::FORMAT,
    detection: Detection::Embedded { reader: || Margin::<Listing<Go>>::around(find_start) },
};

const DEADLOCK: &str = "fatal error: all goroutines are asleep - deadlock!";
/// The kind of each goroutine's wait, when the runtime has found that none of them can go on.
const ALL_ASLEEP: &str = "all_asleep";

/// Where a goroutine waits for the reply to an HTTP request.
const ROUND_TRIP: &str = "net/http.(*persistConn).roundTrip";

/// Where the stack of a goroutine that has no creator ends.
const ROOTS: [&str; 3] = ["main.main", "runtime.main", "runtime.goexit"];

#[derive(Default)]
struct Go {
    /// A call is a frame only if its file follows, which keeps a log's other lines out.
    call: Option<Call>,
    /// With `GOTRACEBACK=crash`, each of the system's threads adds to the dump after a rule.
    after_rule: bool,
    /// The banner just read states a deadlock. The dump before it is yet to be completed.
    next_is_deadlocked: bool,
    is_deadlocked: bool,
    /// The last goroutine that was read to its end: its creator, or the main function.
    last_whole: Option<i64>,
}

enum Call {
    Frame(String),
    CreatedBy,
}

impl Dialect for Go {
    const FORMAT: &str = "goroutines";
    const RUNTIME: Runtime = Runtime { settle, is_lock_code };

    fn read(&mut self, text: &str, thread: Option<&mut Entry>, sink: &mut Sink) -> Option<Step> {
        if std::mem::replace(&mut self.after_rule, text == "-----") && text.starts_with("SIGQUIT") {
            return Some(Step::Part);
        }
        if starts_with_any(text, &["panic: ", "fatal error: ", "SIGQUIT: quit", "SIGABRT: abort"]) {
            self.next_is_deadlocked = text.starts_with(DEADLOCK);
            return Some(Step::Banner);
        }
        if let Some(entry) = header(text) {
            self.call = None;
            return Some(Step::Thread(entry.into()));
        }
        if is_machine_state(text) {
            return Some(Step::Filler);
        }
        let entry = thread?;
        if let Some(location) = location(text).filter(|_| self.call.is_some()) {
            if let Some(Call::Frame(name)) = self.call.take() {
                if ROOTS.contains(&name.as_str()) {
                    self.last_whole = entry.id;
                }
                entry.frames.push(sink.caches.frame(&format!("{name}\n{location}"), frame));
            }
        } else if let Some(creator) = text.strip_prefix("created by ") {
            let (function, id) = creator.split_once(" in goroutine ").unwrap_or((creator, ""));
            (entry.thread.creator, entry.thread.creator_id) = (Some(function.into()), id.parse().ok());
            self.call = Some(Call::CreatedBy);
            self.last_whole = entry.id;
        } else if let Some((name, arguments)) =
            text.strip_suffix(')').and_then(|call| call.rsplit_once('(')).filter(|(name, _)| !name.contains(": "))
        {
            // An argument that ends in `?` may be stale, and is not read as an address.
            if name.ends_with("sync.(*Mutex).lockSlow") && hex(arguments).is_some_and(|address| address != 0) {
                entry.waits_on = Some(Lock::new(arguments, "sync.Mutex", "mutex"));
            }
            // The second argument is new for each request, so it tells one call from the next.
            if let Some((_, request)) = arguments.split_once(", ").filter(|_| name == ROUND_TRIP)
                && hex(request).is_some()
            {
                entry.waits_on = Some(Lock::new(request, "net/http.Request", "reply"));
            }
            self.call = Some(Call::Frame(name.into()));
        } else if text.ends_with("stack unavailable") {
            return Some(Step::Withdrawn);
        } else if !text.ends_with("frames elided...") {
            return None;
        }
        Some(Step::Part)
    }

    fn complete(&mut self, dump: &mut Dump, _: &Sink) -> Result {
        // A thread's own stack has no id, and no creator.
        let last = dump.entries.last().and_then(|entry| entry.id);
        dump.is_cut = last.is_some() && last != self.last_whole.take();
        if !std::mem::replace(&mut self.is_deadlocked, std::mem::take(&mut self.next_is_deadlocked)) {
            return Ok(());
        }
        // `GOTRACEBACK=system` adds the runtime's own goroutines.
        let is_the_programs = |entry: &&mut Entry| entry.names().any(|name| !name.starts_with("runtime."));
        for entry in dump.entries.iter_mut().filter(is_the_programs) {
            entry.thread.id = entry.id.unwrap_or(0);
            entry.wants = Some(Lock::unidentified(entry, entry.thread.detail.as_deref().unwrap_or(""), ALL_ASLEEP));
        }
        Ok(())
    }
}

/// A signal adds `PC=0x488c41 m=0 sigcode=0` under the banner, and registers such as `rip    0x488c41` at the end.
fn is_machine_state(text: &str) -> bool {
    // The runtime pads each register's name to seven or eight columns.
    let is_register = text.split_once(" 0x").is_some_and(|(name, value)| {
        matches!(name.len(), 6 | 7)
            && name.trim_end().bytes().all(|byte| byte.is_ascii_alphanumeric())
            && hex(value).is_some()
    });
    is_register || text.starts_with("PC=0x")
}

fn find_start(text: &str) -> Option<usize> {
    if text.ends_with("]:") { text.find("goroutine ") } else { text.strip_suffix(DEADLOCK).map(str::len) }
}

// goroutine 8 gp=0xc000007a40 m=nil [chan receive, 3 minutes]:
fn header(text: &str) -> Option<Entry> {
    let (id, rest) = text.strip_prefix("goroutine ")?.strip_suffix(':')?.split_once(' ')?;
    // Every thread's own stack is goroutine 0.
    let mut entry = Entry::new(format!("goroutine {id}"), Some(id.parse().ok()?).filter(|&id| id != 0));
    let notes = rest.split_once('[')?.1.split(']').next()?;
    // `GODEBUG=tracebacklabels=1` adds the profiler's labels.
    let mut notes = notes.split_once(" labels:{").map_or(notes, |(notes, _)| notes).split(", ");
    let reason = notes.next()?;
    let minutes = notes.find_map(|note| note.split_once(" minutes")?.0.parse::<u32>().ok());
    entry.thread.wait_seconds = minutes.map(|minutes| f64::from(minutes) * 60.0);
    // runnable (scan)    sleep (durable)
    entry.thread.state = match reason.split_once(" (").map_or(reason, |(status, _remark)| status) {
        "running" | "runnable" | "syscall" | "preempted" => ThreadState::Runnable,
        "sleep" => ThreadState::TimedWaiting,
        _ => ThreadState::Waiting,
    };
    entry.thread.detail = Some(reason.into());
    Some(entry)
}

// /src/main.go:22 +0x30 fp=0xc000305f98 sp=0xc000305ed8 pc=0x437d7b
fn location(text: &str) -> Option<&str> {
    let location = [" +0x", " fp=0x", " pc=0x"]
        .iter()
        .find_map(|mark| text.split_once(mark))
        .map_or(text, |(location, _)| location);
    location.rsplit_once(':')?.1.parse::<u32>().ok().map(|_| location)
}

/// From a function's name and its location, on two lines.
pub(super) fn frame(text: &str) -> Frame {
    let (name, location) = text.split_once('\n').unwrap_or((text, ""));
    let (file, line) = file_and_line(location);
    Frame::new(name, file, line, FrameKind::Unmarked)
}

fn is_lock_code(name: &str) -> bool {
    starts_with_any(name, &["runtime.", "sync.", "internal/sync."])
}

pub(super) fn settle(entry: &mut Entry) {
    // The outermost, since an RWMutex has a Mutex inside.
    let locking = entry
        .names()
        .take_while(|name| is_lock_code(name))
        .filter(|name| ends_with_any(name, &["Mutex).Lock", "Mutex).RLock"]))
        .last();
    if let Some(locking) = locking.filter(|_| entry.thread.state != ThreadState::Runnable) {
        let class = if locking.contains("RWMutex") { "sync.RWMutex" } else { "sync.Mutex" };
        let lock = entry.waits_on.take().unwrap_or_else(|| Lock::unidentified(entry, class, "mutex"));
        let kind = entry.wants.as_ref().map_or(lock.kind, |stated| stated.kind);
        entry.wants = Some(Lock { class: class.into(), kind, ..lock });
        entry.thread.state = ThreadState::Blocked;
    }
    // The stack does not show whether a goroutine receives or sends. The main goroutine is nobody's worker.
    let is_receiving = matches!(entry.thread.detail.as_deref(), Some("select" | "chan receive" | "sync.Cond.Wait"));
    let is_the_runtimes = entry.frames.is_empty() && entry.thread.state != ThreadState::Runnable;
    entry.thread.idle = (is_receiving && entry.thread.id != 1) || is_the_runtimes;
}
