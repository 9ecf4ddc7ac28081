//! HotSpot and JRockit dumps as text, wherever they stand in a file.
//!
//! ```text
//! 2026-01-05 00:05:00
//! Full thread dump OpenJDK 64-Bit Server VM (17.0.15+6 mixed mode, sharing):
//!
//! "credit" #13 prio=5 os_prio=0 tid=0x00007f8c nid=0x385c waiting for monitor entry  [0x00007f8c89efe000]
//!    java.lang.Thread.State: BLOCKED (on object monitor)
//!     at com.shop.Ledger.credit(Ledger.java:27)
//!     - waiting to lock <0x000000069ec1b500> (a com.shop.Account)
//! ```
//!
//! Blank lines and indentation carry no meaning here, because pasting changes both.

use std::sync::LazyLock;

use regex::Regex;
use tepui_schemas::ThreadState;

use super::header::{self, Header, Layout};
use super::report::Report;
use super::runtime::{CLASS_INIT, JAVA};
use super::syntax;
use crate::error::{Place, Result};
use crate::formats::dumps::dates::{self, RecentDate};
use crate::formats::dumps::dump::{Dump, Entry, number};
use crate::formats::dumps::locks::{Hold, Lock};
use crate::formats::dumps::margin::Margin;
use crate::formats::{Format, LineReader, Shape, pattern, starts_with_any};
use crate::identity::When;
use crate::input::Line;
use crate::names;
use crate::sink::Sink;

pub(crate) const FORMAT: Format =
    Format { name: "hotspot", shape: Shape::Embedded { reader: || Margin::<JavaReader>::around(find_start) } };

const HOTSPOT_BANNER: &str = "Full thread dump";
const JROCKIT_BANNER: &str = "===== FULL THREAD DUMP";

/// Lines of a dump that tell us nothing.
const FILLER: &[&str] = &[
    "Threads class SMR info",
    "_java_thread_list",
    "_to_delete_list",
    "JDK version:",
    "No compile task",
    "Compiling:",
    "JavaThread state:",
    "Carrying virtual thread",
    "- None",
    "- eliminated",
    "- waiting on <no object",
    "- waiting to re-lock in wait() <no object",
    "No Java stack trace available",
    "BEA JRockit",
    "Oracle JRockit",
];

fn find_start(text: &str) -> Option<usize> {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!(
            r#"{HOTSPOT_BANNER}|{JROCKIT_BANNER}|".*" (?:#\d+ |daemon |prio=\d|os_prio=\d|[Ii]d=\d|- Thread t@)|#\d+ ".*"(?: [A-Z_]+ [0-9]| virtual|$)"#
        ))
    });
    // Tagged lines are a javacore's.
    START.find(text).map(|found| found.start()).filter(|&start| !super::javacore::is_tag(text[..start].trim()))
}

#[derive(Default)]
struct JavaReader {
    dump: Dump,
    date: RecentDate,
    progress: Progress,
    /// The thread whose lines are being read.
    open: Option<OpenThread>,
    /// A line that opened a quote and did not close it, which a name with a line break in it does.
    broken_name: Option<(u64, String)>,
}

/// What has been seen of the present dump.
#[derive(Default)]
struct Progress {
    banner: Option<u64>,
    is_jrockit: bool,
    /// The JVM printed this dump itself, so it has a last line.
    has_an_end: bool,
    ended: bool,
    has_thread_numbers: bool,
    report: Report,
}

struct OpenThread {
    entry: Entry,
    layout: Layout,
    line: u64,
    /// The locks that follow are `java.util.concurrent` locks, which belong to no frame.
    in_synchronizers: bool,
    /// A blank line has come after its frames.
    may_be_over: bool,
    /// The carrier's frames, while those of the virtual thread on top of it are read.
    carrier: Option<Entry>,
}

impl LineReader for JavaReader {
    fn take(&mut self, line: &Line, sink: &mut Sink) -> Result<bool> {
        let text = line.text.trim_start_matches(|c: char| c.is_whitespace());
        if self.date.notice(line) {
            return Ok(true);
        }
        if text.is_empty() {
            if let Some(open) = &mut self.open {
                open.may_be_over = !open.entry.frames.is_empty();
            }
            return Ok(false);
        }
        let taken = self.open.as_mut().is_some_and(|open| open.take(text, sink))
            || self.take_banner(text, line, sink)?
            || self.take_report(text, sink)
            || self.take_header(text, line, sink)?
            || self.take_filler(text);
        if taken {
            return self.dump.took(line, sink);
        }
        // The frames of an exception that is logged next must not be added to the last thread.
        let is_exception = || ["Exception", "Error", "Throwable", "Caused by"].iter().any(|word| text.contains(word));
        if self.open.as_ref().is_some_and(|open| open.may_be_over || is_exception()) {
            self.close_thread(sink);
        }
        Ok(self.is_preamble(text, line))
    }

    fn finish(&mut self, sink: &mut Sink) -> Result {
        self.close_thread(sink);
        let mut progress = std::mem::take(&mut self.progress);
        if let Some(banner) = progress.banner.filter(|_| progress.has_an_end && !progress.ended) {
            sink.warn(format_args!("the dump at line {banner} is cut short; read the threads before the cut"));
        }
        self.dump.statements = progress.report.take_statements();
        self.dump.emit(if progress.is_jrockit { "jrockit" } else { FORMAT.name }, &JAVA, sink)
    }
}

impl JavaReader {
    fn take_banner(&mut self, text: &str, line: &Line, sink: &mut Sink) -> Result<bool> {
        let is_jrockit = text.starts_with(JROCKIT_BANNER);
        // jhsdb prints no last line.
        let is_debugger = text.starts_with("Attaching to process ID");
        if !is_jrockit && !is_debugger && !starts_with_any(text, &[HOTSPOT_BANNER, "Full Java thread dump"]) {
            return Ok(false);
        }
        self.finish(sink)?;
        self.dump = Dump::at(self.date.take(line));
        self.progress = Progress {
            banner: Some(line.number),
            is_jrockit,
            has_an_end: is_jrockit,
            ended: is_debugger,
            ..Progress::default()
        };
        Ok(true)
    }

    fn take_report(&mut self, text: &str, sink: &mut Sink) -> bool {
        let is_in_dump = self.progress.banner.is_some() || self.open.is_some() || !self.dump.entries.is_empty();
        let taken = is_in_dump && self.progress.report.take(text);
        if taken {
            self.close_thread(sink);
        }
        taken
    }

    fn take_header(&mut self, text: &str, line: &Line, sink: &mut Sink) -> Result<bool> {
        let Some(Header { mut entry, layout, address }) = self.parse_header(text, line) else { return Ok(false) };
        self.close_thread(sink);
        self.progress.report.leave();
        if layout == Layout::HotSpot {
            // Before JDK 8 no thread has a number. Since then only the JVM's own lack one, and come last.
            self.progress.has_thread_numbers |= entry.id.is_some();
            let native = entry.thread.native_id.filter(|_| !self.progress.has_thread_numbers);
            entry.id = entry.id.or(native).or(address);
        }
        if self.dump.has(&entry) {
            if self.progress.banner.is_some() && !self.progress.ended {
                // A tool's own list of deadlocked threads, after all the threads.
                return Ok(false);
            }
            self.finish(sink)?;
            self.progress.has_thread_numbers = layout == Layout::HotSpot && entry.id != entry.thread.native_id;
        }
        if self.progress.banner.is_none() && self.dump.entries.is_empty() {
            self.dump = Dump::at(self.date.take(line));
        }
        self.progress.is_jrockit |= matches!(layout, Layout::JRockit | Layout::Braces);
        self.progress.has_an_end |= layout == Layout::HotSpot && entry.thread.native_id.is_some();
        self.progress.ended |= entry.thread.name == "VM Thread";
        self.open = Some(OpenThread {
            entry,
            layout,
            line: line.number,
            in_synchronizers: false,
            may_be_over: false,
            carrier: None,
        });
        Ok(true)
    }

    fn parse_header(&mut self, text: &str, line: &Line) -> Option<Header> {
        if let Some(header) = header::parse(text) {
            self.broken_name = None;
            return Some(header);
        }
        if text.starts_with('"') && text.len() < 1024 {
            self.broken_name = Some((line.number, text.into()));
            return None;
        }
        let (first, name) =
            self.broken_name.as_mut().filter(|(first, name)| line.number - first < 8 && name.len() < 4096)?;
        if line.number > *first {
            name.extend(["\n", text]);
        }
        header::parse(name).filter(|header| header.layout == Layout::HotSpot).inspect(|_| self.broken_name = None)
    }

    fn take_filler(&mut self, text: &str) -> bool {
        let progress = &mut self.progress;
        if progress.banner.is_none() && self.open.is_none() {
            return false;
        }
        let is_rule = text.len() > 8 && text.bytes().all(|byte| byte == b'=');
        if starts_with_any(text, &["JNI global ref", "<EndOfDump>", "===== END OF THREAD DUMP"])
            || (is_rule && progress.is_jrockit)
        {
            progress.ended = true;
            progress.report.leave();
            if let Some(open) = &mut self.open {
                open.may_be_over = true;
            }
            return true;
        }
        let is_before_threads = self.open.is_none() && self.dump.entries.is_empty();
        if is_before_threads && let Some(when) = dates::ctime(text) {
            self.dump.when = when;
            return true;
        }
        starts_with_any(text, FILLER)
            || (text == "Heap" && progress.ended)
            || (text == "}" && (is_before_threads || progress.is_jrockit))
            || (is_before_threads
                && starts_with_any(
                    text,
                    &["0x", "Debugger attached", "Server compiler", "Client compiler", "JVM version is"],
                ))
    }

    /// The process id that `jcmd` prints first, and the version after the date of `Thread.dump_to_file`.
    fn is_preamble(&self, text: &str, line: &Line) -> bool {
        let is_number = |text: &str| text.parse::<u32>().is_ok();
        text.strip_suffix(':').is_some_and(is_number)
            || (line.number == 1 && is_number(text))
            || (line.number == 3 && matches!(self.date.before(line), Some(When::Absolute(_))) && !text.contains(' '))
    }

    fn close_thread(&mut self, sink: &mut Sink) {
        let Some(OpenThread { mut entry, layout, line, carrier, .. }) = self.open.take() else { return };
        if let Some(carrier) = carrier {
            let above = entry.frames.len();
            entry.frames.extend(carrier.frames);
            entry.holds.extend(
                carrier.holds.into_iter().map(|hold| Hold { depth: hold.depth.map(|depth| depth + above), ..hold }),
            );
        }
        if layout == Layout::NameOnly && entry.frames.is_empty() && entry.thread.state == ThreadState::Unknown {
            sink.skip(Place::Line(line));
        } else {
            self.dump.push(entry);
        }
    }
}

impl OpenThread {
    fn take(&mut self, text: &str, sink: &mut Sink) -> bool {
        if let Some(frame) = self.frame_in(text) {
            self.entry.frames.push(sink.caches.frame(frame, syntax::frame));
            self.may_be_over = false;
            return true;
        }
        if let Some(rest) = text.strip_prefix("java.lang.Thread.State:") {
            let (word, detail) = rest.trim().split_once(" (").unwrap_or((rest.trim(), ""));
            let thread = &mut self.entry.thread;
            thread.state = syntax::state(word).unwrap_or(thread.state);
            thread.detail = (!detail.is_empty()).then(|| detail.trim_end_matches(')').into());
        } else if starts_with_any(
            text,
            &["Locked ownable synchronizers", "Locked synchronizers", "Number of locked synchronizers"],
        ) {
            self.in_synchronizers = true;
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
        } else {
            return text == "...";
        }
        true
    }

    fn frame_in<'a>(&self, text: &'a str) -> Option<&'a str> {
        let is_call = |text: &&str| text.contains('(') && text.contains(')');
        let is_bare_call = |text: &&str| {
            text.ends_with([')', ']'])
                && text.split_once('(').is_some_and(|(name, _)| name.contains('.') && !name.contains(' '))
        };
        let after_at =
            text.strip_prefix("at").filter(|rest| rest.starts_with(char::is_whitespace)).map(str::trim_start);
        after_at.filter(is_call).or_else(|| text.strip_prefix("- ").filter(|rest| rest.contains(" @bci="))).or_else(
            || {
                Some(text)
                    .filter(|_| matches!(self.layout, Layout::Braces | Layout::DumpToFile | Layout::Tool))
                    .filter(is_bare_call)
            },
        )
    }

    /// `text` is without its dashes.
    fn take_lock(&mut self, text: &str) -> bool {
        let entry = &mut self.entry;
        let after = |starts: &[&str]| starts.iter().find_map(|start| text.strip_prefix(start));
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
        } else {
            return text.eq_ignore_ascii_case("end of trace") || text.eq_ignore_ascii_case("end of stack trace");
        }
        if let Some((_, owner)) = text.split_once(" owned by ").or_else(|| text.split_once(", owner ")) {
            entry.owner = Some(syntax::owner(owner));
        }
        true
    }
}

/// Whether any of these is contention depends on the thread's state and on what the object is.
const WAITS: &[&str] = &[
    "waiting on",
    "waiting to re-lock in wait()",
    "parking to wait for",
    "Parking to wait for:",
    "Waiting for notification on:",
    "Lock released while waiting:",
];
