//! `py-spy dump`.
//!
//! ```text
//! Process 812: python3 shop.py
//! Python v3.11.7 (/usr/bin/python3.11)
//!
//! Thread 812 (active+gil): "MainThread"
//!     post (shop.py:9)
//!         Arguments:
//!             self: <Ledger at 0x7f4a3b239bd0>
//! ```

use std::sync::LazyLock;

use regex::Regex;
use tepui_schemas::{Frame, FrameKind, ThreadState};

use super::dump::{Entry, Runtime, file_and_line, number};
use super::listing::{Dialect, Listing, Step};
use super::margin::Margin;
use crate::formats::{Format, Shape, ends_with_any, pattern};
use crate::names;
use crate::sink::Sink;

pub(super) const FORMAT: Format = Format {
    name: PySpy::FORMAT,
    shape: Shape::Embedded {
        reader: || Margin::<Listing<PySpy>>::around(|text| text.ends_with(['"', ')']).then(|| text.find("Thread "))?),
    },
};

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
struct PySpy {
    in_variables: bool,
}

impl Dialect for PySpy {
    const FORMAT: &str = "py-spy";
    const RUNTIME: Runtime = Runtime { settle, is_lock_code: |_| false };

    fn read(&mut self, text: &str, thread: Option<&mut Entry>, sink: &mut Sink) -> Option<Step> {
        let process = text.strip_prefix("Process ").or_else(|| text.strip_prefix("Parent Process "));
        if process.and_then(|rest| rest.split_once(": ")).is_some_and(|(id, _)| number(id).is_some()) {
            return Some(Step::Filler);
        }
        if text.starts_with("Python v") && text.ends_with(')') {
            return Some(Step::Banner);
        }
        if let Some(entry) = header(text) {
            self.in_variables = false;
            return Some(Step::Thread(entry.into()));
        }
        let entry = thread?;
        // The values of variables may be secrets, and are never kept.
        let is_variable = self.in_variables && text.split_once(": ").is_some_and(|(name, _)| !name.contains(' '));
        self.in_variables = is_variable || matches!(text, "Arguments:" | "Locals:");
        if !self.in_variables {
            let (name, location) = text.strip_suffix(')')?.rsplit_once(" (")?;
            if name.contains(": ") || !location.contains(['.', '<']) {
                return None;
            }
            entry.frames.push(sink.caches.frame(text, frame));
        }
        Some(Step::Part)
    }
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

/// py-spy's own "idle" means only that the thread is not running.
fn settle(entry: &mut Entry) {
    let is = |frame: &Frame, name: &str, file: &str| {
        frame.name().rsplit('.').next() == Some(name) && frame.file().ends_with(file)
    };
    let frames = entry.frames.iter().filter(|frame| frame.file().ends_with(".py"));
    let awaits_work =
        frames.clone().next().is_some_and(|leaf| AWAITING_WORK.iter().any(|(name, file)| is(leaf, name, file)));
    let takes_from_queue = frames.clone().take(2).any(|frame| is(frame, "get", "queue.py"))
        && frames.filter(|frame| !ends_with_any(frame.file(), &["threading.py", "queue.py"])).count() <= 2;
    entry.thread.idle = entry.thread.state == ThreadState::Waiting && (awaits_work || takes_from_queue);
}
