//! Java thread dumps as text, from the JVM or from a tool, wherever they stand in a file.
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

use super::banner::{self, Banner, Kind};
use super::frame_lines::{FrameLines, plain_frame};
use super::header::{self, Header, Layout};
use super::report::Report;
use super::runtime::{JAVA, find_initialisers};
use super::thread::OpenThread;
use crate::error::{Place, Result};
use crate::formats::dumps::dates::{self, RecentDate};
use crate::formats::dumps::dump::{Dump, Entry};
use crate::formats::dumps::margin::Margin;
use crate::formats::{Detection, Format, LineReader, starts_with_any};
use crate::identity::When;
use crate::input::{Line, Text};
use crate::sink::Sink;

pub(crate) const FORMAT: Format = Format {
    name: "hotspot",
    detection: Detection::Embedded { reader: || Margin::<JavaReader>::around(banner::find_start) },
};

/// A JVM has one thread of each of these names.
const ONLY_ONE: &[&str] = &["main", "Reference Handler", "Finalizer", "AWT-EventQueue-0"];

/// What the JVM lists first: the oldest thread since JDK 9, and before that the newest, which took the dump.
const FIRST_THREADS: &[&str] = &["main", "Reference Handler", "Attach Listener", "DestroyJavaVM"];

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
    // Flight Recorder's sampler, which has no name and no frames in JDK 17.
    "os_prio=",
];

#[derive(Default)]
struct JavaReader {
    dump: Dump,
    date: RecentDate,
    progress: Progress,
    /// The thread whose lines are being read.
    open: Option<OpenThread>,
    /// A line that opened a quote and did not close it, which a name with a line break in it does.
    broken_name: Option<(u64, String)>,
    frame_lines: FrameLines,
}

/// What has been seen of the present dump.
#[derive(Default)]
struct Progress {
    banner: Option<u64>,
    kind: Option<Kind>,
    /// The JVM printed this dump itself, so it has a last line.
    has_an_end: bool,
    ended: bool,
    has_thread_numbers: bool,
    /// It has one of the threads that every JVM has, so it is not a few threads that were picked out.
    has_standard_thread: bool,
    report: Report,
}

impl Progress {
    /// For threads with no banner above them. The JVM's own listing is whole only from its first thread to its last line.
    fn is_excerpt(&self, entries: &[Entry]) -> bool {
        let has_start = entries.first().is_some_and(|first| FIRST_THREADS.contains(&first.thread.name.as_str()));
        !self.has_standard_thread || (self.has_an_end && !(has_start && self.ended))
    }
}

impl LineReader for JavaReader {
    fn take(&mut self, line: &Line, sink: &mut Sink) -> Result<bool> {
        let text = line.text.trim_start_matches(|c: char| c.is_whitespace());
        if let Some(open) = &mut self.open
            && let Some((frame, source)) = plain_frame(text, sink.caches)
        {
            open.add_frame(frame);
            return self.dump.took_hashed(line.text.len(), source, sink);
        }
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
            || self.take_report(text, line, sink)?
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

    fn take_following(&mut self, text: &mut Text, sink: &mut Sink) -> Result {
        let Some(open) = &mut self.open else { return Ok(()) };
        while let Some(line) = self.frame_lines.next(text, sink.caches) {
            open.add_frame(line.frame.clone());
            self.dump.took_hashed(line.length, line.source, sink)?;
        }
        Ok(())
    }

    fn finish(&mut self, sink: &mut Sink) -> Result {
        let format = self.complete(sink);
        self.dump.emit(format, &JAVA, sink)
    }
}

/// The dump that a JVM has just printed, for the caller to add to.
pub(super) fn read_one(text: &mut Text, sink: &mut Sink) -> Result<Dump> {
    let mut reader = JavaReader::default();
    while let Some(line) = text.next_line(sink)? {
        if !reader.take(&line, sink)? && !line.text.is_empty() {
            sink.skip(line.place());
        }
    }
    reader.complete(sink);
    Ok(reader.dump)
}

impl JavaReader {
    /// Ends the present dump, and returns its format.
    fn complete(&mut self, sink: &mut Sink) -> &'static str {
        self.close_thread(sink);
        let progress = std::mem::take(&mut self.progress);
        if let Some(banner) = progress.banner.filter(|_| progress.has_an_end && !progress.ended) {
            self.dump.is_cut = true;
            sink.warn_of_cut(format_args!("the dump at line {banner} is cut short"), "read the threads before the cut");
        }
        if progress.banner.is_some() {
            find_initialisers(&mut self.dump.entries);
        } else if progress.kind.is_none() {
            self.dump.is_cut = progress.is_excerpt(&self.dump.entries);
        }
        progress.report.add_to(&mut self.dump);
        match progress.kind {
            Some(Kind::JRockit) => "jrockit",
            Some(Kind::HotThreads) => "hot-threads",
            _ => FORMAT.name,
        }
    }

    fn take_banner(&mut self, text: &str, line: &Line, sink: &mut Sink) -> Result<bool> {
        let Some(Banner { kind, instance }) = banner::parse(text) else { return Ok(false) };
        self.finish(sink)?;
        let before = self.date.take(line);
        self.dump = Dump::at(dates::iso(text).filter(|_| kind == Kind::Android).unwrap_or(before));
        self.dump.instance = instance.map(Into::into);
        self.progress = Progress {
            banner: Some(line.number),
            kind: Some(kind),
            has_an_end: kind == Kind::JRockit,
            // jhsdb prints no last line.
            ended: kind == Kind::Debugger,
            ..Progress::default()
        };
        Ok(true)
    }

    fn take_report(&mut self, text: &str, line: &Line, sink: &mut Sink) -> Result<bool> {
        let is_in_dump = self.progress.banner.is_some()
            || self.open.is_some()
            || !self.dump.entries.is_empty()
            || self.progress.report.has_begun();
        // A report that was pasted without its dump is a dump of its own.
        if Report::is_heading(text) && (!is_in_dump || self.progress.report.has_ended()) {
            self.finish(sink)?;
            self.dump = Dump::at(self.date.take(line));
        } else if !self.progress.report.has_begun() && Report::is_inside(text) {
            let before = self.broken_name.take().map(|(_, text)| text);
            self.progress.report.resume(&before.unwrap_or_default());
        } else if !is_in_dump {
            return Ok(false);
        }
        let taken = self.progress.report.take(text, sink);
        if taken {
            self.close_thread(sink);
        }
        Ok(taken)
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
        if self.dump.has(&entry) || self.starts_again(&entry) {
            if self.progress.banner.is_some() && !self.progress.ended {
                // A tool's own list of deadlocked threads, after all the threads.
                return Ok(false);
            }
            self.finish(sink)?;
            self.progress.has_thread_numbers = layout == Layout::HotSpot && entry.id != entry.thread.native_id;
        }
        if self.progress.banner.is_none() && self.dump.entries.is_empty() && !self.progress.report.has_begun() {
            self.dump = Dump::at(self.date.take(line));
        }
        match layout {
            Layout::JRockit | Layout::Braces => self.progress.kind = Some(Kind::JRockit),
            Layout::HotThreads => self.progress.kind = Some(Kind::HotThreads),
            _ => {}
        }
        self.progress.has_standard_thread |= ONLY_ONE.contains(&entry.thread.name.as_str());
        self.progress.has_an_end |= layout == Layout::HotSpot && entry.thread.native_id.is_some();
        self.progress.ended |= entry.thread.name == "VM Thread";
        self.open = Some(OpenThread::new(entry, layout, line.number));
        Ok(true)
    }

    /// Where a tool prints neither a banner nor ids, the next dump starts when the first thread comes again.
    fn starts_again(&self, entry: &Entry) -> bool {
        entry.id.is_none()
            && self.progress.banner.is_none()
            && self.progress.has_standard_thread
            && self.dump.entries.first().is_some_and(|first| first.thread.name == entry.thread.name)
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
            self.broken_name.as_mut().filter(|(first, name)| line.number.abs_diff(*first) < 8 && name.len() < 4096)?;
        if line.number != *first {
            name.extend(["\n", text]);
        }
        header::parse(name).filter(|header| header.layout == Layout::HotSpot).inspect(|_| self.broken_name = None)
    }

    fn take_filler(&mut self, text: &str) -> bool {
        let progress = &mut self.progress;
        if progress.banner.is_none() && self.open.is_none() {
            return false;
        }
        let is_jrockit = progress.kind == Some(Kind::JRockit);
        let is_rule = text.len() > 8 && text.bytes().all(|byte| byte == b'=');
        if starts_with_any(text, &["JNI global ref", "<EndOfDump>", "===== END OF THREAD DUMP", "----- end "])
            || (is_rule && is_jrockit)
        {
            progress.ended = true;
            progress.report.leave();
            if let Some(open) = &mut self.open {
                open.may_be_over = true;
            }
            return true;
        }
        let is_before_threads = self.open.is_none() && self.dump.entries.is_empty();
        let date = || dates::ctime(text).or_else(|| dates::iso(text.strip_prefix("Hot threads at ")?));
        if is_before_threads && let Some(when) = date() {
            self.dump.when = when;
            return true;
        }
        // Android describes the process and its heap first. The stacks of a native process are not read.
        let is_android_summary =
            progress.kind == Some(Kind::Android) && !progress.ended && !text.starts_with(['"', '#']);
        if is_before_threads && (is_android_summary || text.ends_with(" active threads")) {
            return true;
        }
        starts_with_any(text, FILLER)
            || (text == "Heap" && progress.ended)
            || (text == "}" && (is_before_threads || is_jrockit))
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
        let Some(open) = self.open.take() else { return };
        let line = open.line;
        match open.close() {
            Some(entry) => self.dump.push(entry),
            None => sink.skip(Place::Line(line)),
        }
    }
}
