//! Python's threads, from `py-spy dump` or from the interpreter's own `faulthandler`.
//!
//! ```text
//! Process 812: python3 shop.py
//! Python v3.11.7 (/usr/bin/python3.11)
//!
//! Thread 812 (active+gil): "MainThread"
//!     post (shop.py:9)
//!         Arguments:
//!             self: <Ledger at 0x7f4a3b239bd0>
//!
//! Thread 0x00007fdff9ea36c0 [MainThread] (most recent call first):
//!   File "shop.py", line 9 in post
//! ```

use std::sync::LazyLock;

use regex::Regex;
use tepui_schemas::{Frame, FrameKind, ThreadState};

use super::dump::{Dump, Entry, Runtime, file_and_line, number};
use super::listing::{Dialect, Listing, Step};
use super::margin::Margin;
use crate::formats::{Detection, Format, ends_with_any, pattern, starts_with_any};
use crate::names;
use crate::sink::Sink;

pub(super) const FORMAT: Format = Format {
    name: Python::FORMAT,
    detection: Detection::Embedded { reader: || Margin::<Listing<Python>>::around(find_start) },
};

const FAULTHANDLER_HEADER: &str = " (most recent call first):";

/// Functions, and the ends of their files' paths, that are the leaf of a thread with nothing to do.
const AWAITING_WORK: &[(&str, &str)] = &[
    ("_worker", "thread.py"),
    ("select", "selectors.py"),
    ("accept", "socket.py"),
    ("_shutdown", "threading.py"),
    ("wait", "sync.py"),
    ("sleep", "arbiter.py"),
];

#[derive(Default)]
struct Python {
    in_variables: bool,
}

impl Dialect for Python {
    const FORMAT: &str = "py-spy";
    const RUNTIME: Runtime = Runtime { settle, is_lock_code: |_| false };

    fn read(&mut self, text: &str, thread: Option<&mut Entry>, sink: &mut Sink) -> Option<Step> {
        let process = text.strip_prefix("Process ").or_else(|| text.strip_prefix("Parent Process "));
        if process.and_then(|rest| rest.split_once(": ")).is_some_and(|(id, _)| number(id).is_some()) {
            return Some(Step::Filler);
        }
        if (text.starts_with("Python v") && text.ends_with(')'))
            || (text.starts_with("Timeout (") && text.ends_with(")!"))
            || starts_with_any(text, &["Fatal Python error: ", "Windows fatal exception: "])
        {
            return Some(Step::Banner);
        }
        if let Some(entry) = header(text).or_else(|| faulthandler_header(text)) {
            self.in_variables = false;
            return Some(Step::Thread(entry.into()));
        }
        let entry = thread?;
        if entry.thread.state == ThreadState::Unknown {
            return read_faulthandler_line(text, entry, sink);
        }
        // The values of variables may be secrets, and are never kept.
        let is_variable = self.in_variables && text.split_once(": ").is_some_and(|(name, _)| !name.contains(' '));
        self.in_variables = is_variable || matches!(text, "Arguments:" | "Locals:");
        if !self.in_variables {
            let (name, location) = text.strip_suffix(')')?.rsplit_once(" (")?;
            if name.contains(": ") || !(location.contains(['.', '<']) || file_and_line(location).1 > 0) {
                return None;
            }
            entry.frames.push(sink.caches.frame(text, frame));
        }
        Some(Step::Part)
    }

    /// Only py-spy says whether a thread is running.
    fn format_of(dump: &Dump) -> &'static str {
        let has_states = dump.entries.iter().any(|entry| entry.thread.state != ThreadState::Unknown);
        if has_states { Self::FORMAT } else { "faulthandler" }
    }
}

fn find_start(text: &str) -> Option<usize> {
    if text.ends_with(FAULTHANDLER_HEADER) {
        return ["Current thread 0x", "Thread 0x", "Stack ("].iter().find_map(|start| text.find(start));
    }
    text.ends_with(['"', ')']).then(|| text.find("Thread "))?
}

/// Threads have had their names here since Python 3.14.
fn faulthandler_header(text: &str) -> Option<Entry> {
    let text = text.strip_suffix(FAULTHANDLER_HEADER)?;
    if text == "Stack" {
        return Some(Entry::new("Current thread", Some(0)));
    }
    let rest = text.strip_prefix("Thread ").or_else(|| text.strip_prefix("Current thread "))?;
    let (id, name) = rest.split_once(' ').unwrap_or((rest, ""));
    let name = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
    Some(Entry::new(name.map_or_else(|| format!("Thread {id}"), Into::into), number(id)))
}

fn read_faulthandler_line(text: &str, entry: &mut Entry, sink: &mut Sink) -> Option<Step> {
    if !matches!(text, "Garbage-collecting" | "<no Python frame>" | "...") {
        faulthandler_call(text)?;
        entry.frames.push(sink.caches.frame(text, |text| {
            let (name, file, line) = faulthandler_call(text).unwrap_or_default();
            Frame::new(&names::any(name), file, line, FrameKind::Unmarked)
        }));
    }
    Some(Step::Part)
}

/// The function, its file and its line. An exception's traceback has a comma before `in`, and is not read.
fn faulthandler_call(text: &str) -> Option<(&str, &str, u32)> {
    let (file, rest) = text.strip_prefix("File \"")?.rsplit_once("\", line ")?;
    let (line, name) = rest.split_once(" in ").filter(|(line, _)| !line.ends_with(','))?;
    Some((name, file, line.parse().unwrap_or(0)))
}

fn header(text: &str) -> Option<Entry> {
    static HEADER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^Thread (\w+) \((active|idle)(\+gil)?\)(?:: "(.*)")?$"#));
    let parts = HEADER.captures(text.starts_with("Thread ").then_some(text)?)?;
    let name = parts.get(4).map_or_else(|| format!("Thread {}", &parts[1]), |name| name.as_str().into());
    let mut entry = Entry::new(name, number(&parts[1]));
    // Where py-spy cannot find the system's id, it prints the interpreter's, in hex.
    entry.thread.native_id = parts[1].parse().ok();
    entry.thread.state = if &parts[2] == "active" { ThreadState::Runnable } else { ThreadState::Waiting };
    entry.thread.detail = parts.get(3).map(|_| "holding the GIL".into());
    Some(entry)
}

// post (shop.py:9)
fn frame(text: &str) -> Frame {
    let (name, location) = text.trim_end_matches(')').rsplit_once(" (").unwrap_or((text, ""));
    let (file, line) = file_and_line(location);
    Frame::new(&names::any(name), file, line, FrameKind::Unmarked)
}

/// Hints that a thread is idle by its frames' files, which `threads` does not store. py-spy's own "idle" means only
/// that the thread is not running.
fn settle(entry: &mut Entry) {
    let is = |frame: &Frame, name: &str, file: &str| {
        frame.name().rsplit('.').next() == Some(name) && frame.file().ends_with(file)
    };
    let frames = entry.frames.iter().filter(|frame| frame.file().ends_with(".py"));
    let awaits_work =
        frames.clone().next().is_some_and(|leaf| AWAITING_WORK.iter().any(|(name, file)| is(leaf, name, file)));
    let takes_from_queue = frames.clone().take(2).any(|frame| is(frame, "get", "queue.py"))
        && frames.filter(|frame| !ends_with_any(frame.file(), &["threading.py", "queue.py"])).count() <= 2;
    entry.thread.idle = entry.thread.state != ThreadState::Runnable && (awaits_work || takes_from_queue);
}
