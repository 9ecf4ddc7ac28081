//! The output of Linux `perf script`: a header line for each sample, then its frames, leaf first.
//!
//! ```text
//! dd 29776 666709.771979:   10101010 cpu-clock:
//!           3d6b4c vfs_read ([kernel.kallsyms])
//!            e5f70 read+0x10 (/lib/x86_64-linux-gnu/libc-2.15.so)
//! ```
//!
//! A sample ends at the next header or at the end of the file. Blank lines are not needed.

mod events;
mod lines;
mod preamble;
#[cfg(test)]
mod tests;

use std::time::Duration;

use foldhash::HashMap;
use tepui_schemas::{Profile, SeriesHandle, SeriesKey};

pub(super) use self::events::EventTypes;
use self::events::{event_name, is_clock};
pub(super) use self::lines::{FrameLine, jit_frames, kind_of_module};
use self::lines::{Header, is_source_line};
pub(super) use self::preamble::EARLIEST_DATE_MICROS;
use self::preamble::Preamble;
use super::minute_offset;
use super::tally::{StackText, Tally, empty_profile};
use crate::error::{Fault, Place, Result};
use crate::formats::{Detection, Format};
use crate::identity::When;
use crate::input::{Text, decode};
use crate::sink::Sink;

pub(super) const FORMAT: Format = Format { name: "perf", detection: Detection::Text { recognises, read } };

/// Bytes of thread and event names whose series is remembered.
const REMEMBERED_BYTES: usize = 1 << 20;

/// Logs have times and colons too, so a header counts in full only with a frame that names its module.
fn recognises(head: &str) -> bool {
    let lines = head.lines().map(|line| line.trim_end().as_bytes());
    let mut lines = lines.filter(|line| !line.is_empty() && !line.starts_with(b"#")).take(400).peekable();
    let mut evidence = 0;
    while let Some(line) = lines.next() {
        let next = lines.peek().copied().unwrap_or_default();
        let Some(header) = Header::parse(line).or_else(|| Header::parse_bare(line)) else { continue };
        let below = FrameLine::parse(next).filter(|_| Header::parse(next).is_none());
        let names_event = !header.event.is_empty() && !header.thread.is_empty() && !header.thread.ends_with(b":");
        evidence += match FrameLine::parse(header.rest).or(below) {
            Some(frame) if matches!(frame.module, [b'/' | b'[' | b'.', ..]) => 2,
            // A BPF program is its own module, and pasting turns tabs into spaces.
            Some(frame)
                if next.starts_with(b"\t") || (names_event && !frame.module.is_empty() && header.period.is_some()) =>
            {
                1 + i32::from(names_event)
            }
            _ => i32::from(names_event && header.micros.is_some() && header.period.is_some()),
        };
    }
    evidence >= 2 || has_only_frames(head)
}

/// As `-F ip,sym,dso` prints. Only then do blank lines part the samples.
fn has_only_frames(head: &str) -> bool {
    let is_frame = |line: &str| line.starts_with('\t') && FrameLine::parse(line.as_bytes()).is_some();
    let lines = || head.lines().map(str::trim_end).filter(|line| !line.is_empty()).take(400);
    lines().next().is_some_and(|first| first.ends_with(')')) && lines().all(is_frame)
}

fn read(text: &mut Text, sink: &mut Sink) -> Result {
    let mut script = Script { has_only_frames: has_only_frames(text.head()), ..Script::default() };
    let mut last_number = 0;
    while let Some((number, line)) = text.next_bytes(sink)? {
        last_number = number;
        script.take(number, line, sink)?;
    }
    if script.ends_mid_frame {
        sink.warn_of_cut(format_args!("line {last_number} is cut short, so the last sample lacks its callers"), "");
    }
    script.settle_bare_header(sink);
    script.end_sample(sink);
    script.emit(sink)?;
    if sink.is_empty() { Err(Fault::Unrecognised) } else { Ok(()) }
}

#[derive(Default)]
struct Script {
    preamble: Preamble,
    tally: Tally,
    event_types: EventTypes,
    /// By event, thread, offset and whether there is a period.
    series: HashMap<Vec<u8>, SeriesHandle>,
    series_bytes: usize,
    series_key: Vec<u8>,
    /// The times of the profile's first sample and of its latest.
    span: Option<(i64, i64)>,
    /// Where the profile starts in wall-clock time, if each sample can be dated.
    start_micros: Option<i64>,

    /// The series and weight of the sample being read.
    sample: Option<(SeriesHandle, f64)>,
    stack: StackText,
    /// The stack is the frame on the header's line, which a call graph would repeat.
    stack_is_from_header: bool,
    /// A line that starts a sample if a frame follows it.
    bare_header: Option<(u64, Vec<u8>)>,
    has_full_headers: bool,
    has_only_frames: bool,
    has_modules: bool,
    ends_mid_frame: bool,
}

impl Script {
    fn take(&mut self, number: u64, line: &[u8], sink: &mut Sink) -> Result {
        let Some(&first) = line.first() else {
            if self.has_only_frames {
                self.end_sample(sink);
            }
            return Ok(());
        };
        if self.has_only_frames && self.sample.is_none() {
            self.start_sample(&Header::default(), b"", sink)?;
        }
        if first == b'#' && !line.ends_with(b":") {
            self.preamble.read(&decode(line));
            return Ok(());
        }
        // `dd 29776 cycles:` is also a frame at address dd, so headers come first unless perf's own tab rules them out.
        if first != b'\t'
            && let Some(header) = Header::parse(line)
        {
            self.settle_bare_header(sink);
            self.has_full_headers = true;
            return self.start_sample(&header, line, sink);
        }
        let is_indented = first.is_ascii_whitespace();
        match FrameLine::parse(line).filter(|frame| is_indented || !frame.module.is_empty()) {
            Some(frame) => {
                if let Some((_, line)) = self.bare_header.take()
                    && let Some(header) = Header::parse_bare(&line)
                {
                    self.start_sample(&header, &line, sink)?;
                }
                self.add_frame(number, &frame, sink);
            }
            None if self.sample.is_some() && is_source_line(line) => {}
            None if !self.has_full_headers && Header::parse_bare(line).is_some() => {
                self.settle_bare_header(sink);
                self.bare_header = Some((number, line.to_vec()));
            }
            None => sink.skip(Place::Line(number)),
        }
        Ok(())
    }

    fn settle_bare_header(&mut self, sink: &mut Sink) {
        if let Some((number, _)) = self.bare_header.take() {
            sink.skip(Place::Line(number));
        }
    }

    fn add_frame(&mut self, number: u64, frame: &FrameLine, sink: &mut Sink) {
        if self.sample.is_none() {
            return sink.skip(Place::Line(number));
        }
        if std::mem::take(&mut self.stack_is_from_header) {
            self.stack.clear();
        }
        self.ends_mid_frame = self.has_modules && frame.module.is_empty();
        self.has_modules |= !matches!(frame.module, b"" | b"inlined");
        frame.push_onto(&mut self.stack);
    }

    fn start_sample(&mut self, header: &Header, line: &[u8], sink: &mut Sink) -> Result {
        self.end_sample(sink);
        if !header.is_sample() {
            return Ok(());
        }
        if self.tally.is_full() {
            self.emit(sink)?;
        }
        self.tally.identify_by(line);
        let offset_micros = header.micros.map_or(0, |micros| self.offset(micros));
        self.sample = Some((self.series(header, offset_micros, sink), header.period.unwrap_or(1) as f64));
        // A tracepoint's fields can start with a number too.
        let is_tracepoint = || event_name(&decode(header.event)).contains(':');
        let frame = FrameLine::parse(header.rest).filter(|frame| !frame.module.is_empty() || !is_tracepoint());
        self.stack_is_from_header = frame.is_some();
        frame.inspect(|frame| frame.push_onto(&mut self.stack));
        Ok(())
    }

    fn end_sample(&mut self, sink: &mut Sink) {
        if let Some((series, value)) = self.sample.take() {
            self.tally.add(series, &mut self.stack, (value, Some(1)), sink.caches);
        }
    }

    fn offset(&mut self, micros: i64) -> i64 {
        if self.span.is_none() {
            self.start_micros = match self.preamble.date(micros) {
                When::Absolute(time) => Some(time.micros()),
                When::Local(time) if self.preamble.dates_each_sample(micros) => Some(time.and_utc().timestamp_micros()),
                _ => None,
            };
        }
        let (first, latest) = self.span.get_or_insert((micros, micros));
        *latest = micros.max(*latest);
        self.start_micros.map_or(0, |start| minute_offset(start, micros - *first))
    }

    fn series(&mut self, header: &Header, offset_micros: i64, sink: &Sink) -> SeriesHandle {
        self.series_key.clear();
        for part in
            [&offset_micros.to_le_bytes(), &[header.period.is_some().into()][..], header.event, b" ", header.thread]
        {
            self.series_key.extend_from_slice(part);
        }
        if let Some(&series) = self.series.get(&self.series_key) {
            return series;
        }
        let mut key = self.measure(&decode(header.event), header.period.is_some(), sink);
        key.thread = decode(header.thread).into_owned();
        let series = self.tally.series(key, offset_micros);
        self.series_bytes += self.series_key.len();
        if self.series_bytes > REMEMBERED_BYTES {
            self.series.clear();
            self.series_bytes = 0;
        }
        self.series.insert(self.series_key.clone(), series);
        series
    }

    fn measure(&mut self, event: &str, has_period: bool, sink: &Sink) -> SeriesKey {
        let period_nanos = self.preamble.clock_period_nanos.filter(|_| is_clock(event_name(event)) && !has_period);
        SeriesKey { period_nanos, ..self.event_types.key(event, has_period, sink) }
    }

    fn emit(&mut self, sink: &mut Sink) -> Result {
        self.series.clear();
        let span = self.span.take();
        let duration = span.map(|(first, latest)| Duration::from_micros(latest.abs_diff(first)));
        let when = self.preamble.date(span.map_or(0, |(first, _)| first));
        self.tally.emit(Profile { duration, ..empty_profile(FORMAT.name) }, when, sink)
    }
}
