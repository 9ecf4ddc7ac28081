//! Places collections in time, and cuts them into profiles of a bounded size.
//!
//! A log of uptimes alone is dated from its end, which is not known until the last line. Its profiles wait in a
//! temporary file, so that memory stays bounded.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::time::Duration;

use prost::Message;
use tepui_schemas::{GcEvent, Profile, Timestamp};

use super::NAME;
use super::collection::Collection;
use crate::error::Result;
use crate::formats::memory::ROWS_PER_PROFILE;
use crate::identity::{Fingerprint, When};
use crate::sink::Sink;

/// Records are stamped when they start or when they end, so uptime can step back this far in one process.
const REORDERING_SECONDS: f64 = 120.0;

/// Until a profile is made of them, `offset_micros` counts from 1970, or from the log's first undated event.
#[derive(Message)]
struct Events {
    #[prost(message, repeated, tag = "1")]
    events: Vec<GcEvent>,
}

#[derive(Default)]
pub(super) struct Timeline {
    dated: Vec<GcEvent>,
    /// The dates in `dated` have no zone.
    is_local: bool,
    undated: Vec<GcEvent>,
    /// Full profiles of undated events, and the length of each.
    spilled: Option<(File, Vec<usize>)>,
    /// The last event that had a date, and its uptime.
    last_dated: Option<(Timestamp, Option<f64>)>,
    /// The latest uptime among undated events, and its place on their clock.
    latest_undated: Option<(f64, i64)>,
    /// The last stamp, and how many events have shared it.
    tied: Option<(i64, i64)>,
    events: u64,
}

fn micros(seconds: f64) -> i64 {
    (seconds * 1e6).round() as i64
}

fn span(micros: i64) -> Duration {
    Duration::from_micros(micros.max(0).unsigned_abs())
}

impl Timeline {
    pub(super) fn add(&mut self, collection: Collection, sink: &mut Sink) -> Result {
        let Collection { date, is_local, mut event, .. } = collection;
        if is_local != self.is_local {
            self.emit_dated(sink)?;
            self.is_local = is_local;
        }
        event.source = sink.name().into();
        self.events += 1;
        if let Some(date) = date {
            self.last_dated = Some((date, event.uptime));
        }
        let date = date.or_else(|| self.lost_date(event.uptime));
        let stamp = date.map_or_else(|| self.undated_clock(event.uptime), Timestamp::micros);
        // A microsecond apart, so that ordering by time keeps the order of the log.
        let earlier = self.tied.filter(|(last, _)| *last == stamp).map_or(0, |(_, count)| count);
        self.tied = Some((stamp, earlier + 1));
        event.offset_micros = stamp.saturating_add(earlier);

        let pending = if date.is_some() { &mut self.dated } else { &mut self.undated };
        pending.push(event);
        match (pending.len() >= ROWS_PER_PROFILE, date) {
            (false, _) => Ok(()),
            (true, Some(_)) => self.emit_dated(sink),
            (true, None) => Ok(self.spill()?),
        }
    }

    /// The date of a record whose own was torn off by another thread's output.
    fn lost_date(&self, uptime: Option<f64>) -> Option<Timestamp> {
        let (date, dated_uptime) = self.last_dated?;
        let since = uptime.zip(dated_uptime).map_or(0.0, |(now, then)| now - then);
        (since > -1.0).then(|| date.plus_micros(micros(since)))
    }

    /// A process that restarts is taken to do so at once, since the log does not say.
    fn undated_clock(&mut self, uptime: Option<f64>) -> i64 {
        let (latest, clock) = self.latest_undated.unwrap_or((uptime.unwrap_or(0.0), 0));
        let Some(uptime) = uptime else { return clock };
        let restarted = latest - uptime > REORDERING_SECONDS.min(latest / 2.0);
        let now = clock.saturating_add(micros(if restarted { uptime } else { uptime - latest }));
        if restarted || uptime >= latest {
            self.latest_undated = Some((uptime, now));
        }
        now
    }

    fn spill(&mut self) -> io::Result<()> {
        let bytes = Events { events: std::mem::take(&mut self.undated) }.encode_to_vec();
        let (file, lengths) = match &mut self.spilled {
            Some(spilled) => spilled,
            none => none.insert((tempfile::tempfile()?, Vec::new())),
        };
        lengths.push(bytes.len());
        file.write_all(&bytes)
    }

    fn emit_dated(&mut self, sink: &mut Sink) -> Result {
        let is_local = self.is_local;
        let when = |start| {
            let start = Timestamp::from_micros(start);
            let local = start.to_datetime().filter(|_| is_local);
            local.map_or(When::Absolute(start), |time| When::Local(time.naive_utc()))
        };
        emit(std::mem::take(&mut self.dated), when, sink)
    }

    /// `is_a_log` makes a log with no collection yet an empty profile, and not a file of unknown format.
    pub(super) fn finish(&mut self, is_a_log: bool, sink: &mut Sink) -> Result {
        if self.events == 0 && is_a_log {
            sink.warn("the GC log has no collection yet");
            let empty = Profile { format: NAME.into(), ..Profile::default() };
            return sink.emit(empty, When::Absent, Fingerprint::of(NAME));
        }
        let end = self.latest_undated.map_or(0, |(_, clock)| clock);
        let when = |start: i64| When::Relative { since_start: span(start), until_end: span(end.saturating_sub(start)) };
        if let Some((mut file, lengths)) = self.spilled.take() {
            file.rewind()?;
            let mut file = BufReader::new(file);
            for length in lengths {
                let mut bytes = vec![0; length];
                file.read_exact(&mut bytes)?;
                emit(Events::decode(bytes.as_slice()).map_err(io::Error::other)?.events, when, sink)?;
            }
        }
        emit(std::mem::take(&mut self.undated), when, sink)?;
        self.emit_dated(sink)
    }
}

fn emit(mut gc_events: Vec<GcEvent>, when: impl Fn(i64) -> When, sink: &mut Sink) -> Result {
    let Some(start) = gc_events.first().map(|event| event.offset_micros) else { return Ok(()) };
    let (mut source, mut length) = (Fingerprint::default(), 0);
    for event in &mut gc_events {
        event.offset_micros = event.offset_micros.saturating_sub(start);
        length = length.max(event.offset_micros);
        source.add(event.event_id.to_le_bytes());
    }
    let profile = Profile { format: NAME.into(), duration: Some(span(length)), gc_events, ..Profile::default() };
    sink.emit(profile, when(start), source)
}
