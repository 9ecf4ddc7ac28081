//! What Linux `perf record` writes, to a file or a pipe. It gives the same series and names as its `perf script` text.
//!
//! A recording has addresses, and says which file each process had mapped where. The steps from there are:
//!
//! 1. [`container`] and [`framing`] find the records, and [`record`] reads them and puts them in order.
//! 2. [`processes`] follows the mappings, by which [`chain`] and [`unwind`] turn a sample into locations in files.
//! 3. [`counts`] adds up equal stacks, and [`naming`] names each location once when a profile is complete.
//!
//! Memory grows with the recording's processes and binaries, and not with its samples.

mod chain;
mod clock;
mod container;
mod counts;
mod facts;
mod fields;
mod framing;
mod gaps;
mod naming;
mod processes;
mod record;
mod replay;
mod sample;
#[cfg(test)]
mod tests;
mod unwind;

use std::io::{self, BufRead, Read};
use std::ops::RangeInclusive;

use linux_perf_event_reader::RecordType;

use self::clock::Clock;
use self::container::{Container, MAGIC, PIPE_HEADER_BYTES, Seekable};
use self::facts::Facts;
use self::framing::{End, RawRecord, each_record};
use self::record::{END_OF_ROUND, Record, Sorter};
use self::replay::Replay;
use crate::error::{Fault, Result};
use crate::formats::{Detection, Format};
use crate::input::Bytes;
use crate::sink::Sink;

pub(super) const FORMAT: Format =
    Format { name: "perf", detection: Detection::Binary { recognises: |head| head.starts_with(MAGIC), read } };

/// A longer recording that has to be copied goes to a temporary file.
const COPY_IN_MEMORY_BYTES: usize = 8 << 20;

/// A file's build ids come after its samples, and its mtime dates the last of them. So only a pipe is read in one pass.
fn read(bytes: &mut Bytes, sink: &mut Sink) -> Result {
    if let Some(mut file) = sink.file {
        return read_file(&mut file, sink);
    }
    if container::is_pipe(bytes.head()?) && sink.modified().is_none() {
        bytes.consume(PIPE_HEADER_BYTES as usize);
        return read_records(bytes, PIPE_HEADER_BYTES, Facts::default(), Clock::new(None, sink), sink);
    }
    let (mut copy, limit) = (tempfile::spooled_tempfile(COPY_IN_MEMORY_BYTES), sink.limits().expanded_bytes);
    if io::copy(&mut bytes.take(limit.saturating_add(1)), &mut copy)? > limit {
        return Err(Fault::size_limit("the size of a perf recording that is not a plain file", limit));
    }
    read_file(&mut copy, sink)
}

fn read_file(file: &mut dyn Seekable, sink: &mut Sink) -> Result {
    let (mut container, facts) = Container::open(file, sink)?;
    let whole = times(&mut container, facts.clone(), sink)?;
    let (records, offset) = container.records()?;
    read_records(records, offset, facts, Clock::new(whole, sink), sink)
}

/// From the first record to the last. Perf notes those of the samples, but not always, and a program may rest at the end.
fn times(container: &mut Container, mut facts: Facts, sink: &Sink) -> Result<Option<RangeInclusive<u64>>> {
    let (records, offset) = container.records()?;
    let (mut first, mut last) = (u64::MAX, 0);
    each_record(records, offset, sink.limits().expanded_bytes, &mut |raw| {
        facts.add_record(raw)?;
        if let Some((_, Some(time))) = facts.event_and_time(raw) {
            (first, last) = (first.min(time), last.max(time));
        }
        Ok(())
    })?;
    Ok((first <= last).then_some(first..=last))
}

fn read_records(records: impl Read, offset: u64, mut facts: Facts, clock: Clock, sink: &mut Sink) -> Result {
    let (mut sorter, mut replay) = (Sorter::default(), Replay::new(clock, sink));
    let end = each_record(records, offset, sink.limits().expanded_bytes, &mut |raw| {
        if raw.kind == END_OF_ROUND {
            sorter.end_round();
        } else if RecordType(raw.kind).is_user_type() {
            if !facts.add_record(raw)? {
                sink.skip(raw.place);
            }
        } else {
            match parse(raw, &facts) {
                Some((Some(time), record)) => sorter.push(time, record),
                Some((None, record)) => replay.take(None, record, &facts, sink)?,
                None => sink.skip(raw.place),
            }
        }
        while let Some((time, record)) = sorter.next() {
            replay.take(Some(time), record, &facts, sink)?;
        }
        Ok(())
    })?;
    sorter.end();
    while let Some((time, record)) = sorter.next() {
        replay.take(Some(time), record, &facts, sink)?;
    }

    let fault = match end {
        End::Whole => None,
        End::Cut(place) => Some(Fault::malformed(place, "the perf recording ends inside a record")),
        End::Damaged(place) => Some(Fault::malformed(place, "a record is damaged, and those after it cannot be found")),
    };
    match fault {
        Some(fault) if !replay.has_samples() => return Err(fault),
        Some(fault) => sink.warn_of_cut(fault, "read what came before"),
        None if !replay.has_samples() => sink.warn("the perf recording has no samples"),
        None => {}
    }
    replay.finish(&facts, sink)
}

fn parse(raw: &RawRecord, facts: &Facts) -> Option<(Option<u64>, Record)> {
    let (event, time) = facts.event_and_time(raw)?;
    Some((time, Record::parse(raw, event, facts)?))
}
