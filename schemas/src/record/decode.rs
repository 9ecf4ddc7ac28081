//! Protobuf to model. Every index and word is checked, since anyone can write to a topic.

use std::time::Duration;

use super::{RecordError, damaged};
use crate::{
    Frame, FrameKind, Part, Profile, ProfileId, Sample, Series, SeriesKey, Stack, StackCache, Temporality, Thread,
    ThreadState, Timestamp, limits, wire,
};

pub(super) fn from_wire(record: wire::Record, cache: &mut StackCache) -> Result<Profile, RecordError> {
    let id = record.id.as_slice().try_into().map_err(|_| damaged("its id is not 16 bytes"))?;
    if record.part >= record.parts {
        return Err(damaged(format!("it is part {} of {}", record.part, record.parts)));
    }
    let stacks = stacks(&record, cache)?;
    Ok(Profile {
        id: ProfileId(u128::from_be_bytes(id)),
        part: Part { number: record.part, of: record.parts },
        labels: record.labels.into_iter().collect(),
        time: Timestamp::from_micros(record.time_micros),
        time_floats: record.time_floats,
        duration: record.duration_micros.map(Duration::from_micros),
        format: record.format,
        skipped_lines: record.skipped_lines,
        folded_series: record.folded_series,
        series: record.series.into_iter().map(|each| series(each, &stacks)).collect::<Result<_, _>>()?,
        threads: record.threads.into_iter().map(|each| thread(each, &stacks)).collect::<Result<_, _>>()?,
        lock_waits: record.lock_waits,
        gc_events: record.gc_events,
        heap_classes: record.heap_classes,
        counters: record.counters,
    })
}

fn entry<'a, Entry>(table: &'a [Entry], number: u32, what: &str) -> Result<&'a Entry, RecordError> {
    table.get(number as usize).ok_or_else(|| damaged(format!("it uses {what} {number} but has only {}", table.len())))
}

fn word<Word>(text: &str, parse: fn(&str) -> Option<Word>, what: &str) -> Result<Word, RecordError> {
    parse(text).ok_or_else(|| damaged(format!("{text:?} is not a {what}")))
}

fn stacks(record: &wire::Record, cache: &mut StackCache) -> Result<Vec<Stack>, RecordError> {
    let mut frames = Vec::with_capacity(record.frames.len());
    let mut text_bytes = 0;
    for frame in &record.frames {
        let name = entry(&record.strings, frame.name, "string")?;
        let file = entry(&record.strings, frame.file, "string")?;
        // Each frame copies its strings, so a small record could otherwise fill memory.
        text_bytes += name.len() + file.len();
        if text_bytes > limits::DUMP_NAME_BYTES {
            return Err(damaged(format!("its frames expand past {} bytes", limits::DUMP_NAME_BYTES)));
        }
        frames.push(Frame::new(name, file, frame.line, word(&frame.kind, FrameKind::parse, "kind of frame")?));
    }
    let mut path = Vec::new();
    let stack = |stack: &wire::Stack| {
        if stack.shared as usize > path.len() {
            return Err(damaged(format!("a stack shares {} frames with one that has {}", stack.shared, path.len())));
        }
        path.truncate(stack.shared as usize);
        for &number in &stack.frames {
            path.push(entry(&frames, number, "frame")?);
        }
        Ok(cache.stack(&path))
    };
    record.stacks.iter().map(stack).collect()
}

fn series(series: wire::Series, stacks: &[Stack]) -> Result<Series, RecordError> {
    let rows = series.stacks.len();
    if series.values.len() != rows || ![0, rows].contains(&series.counts.len()) {
        return Err(damaged("a series has unequal numbers of stacks, values and counts"));
    }
    let sample = |row: usize| {
        let stack = entry(stacks, series.stacks[row], "stack")?.clone();
        Ok(Sample { stack, value: series.values[row], count: series.counts.get(row).copied() })
    };
    let samples = (0..rows).map(sample).collect::<Result<_, RecordError>>()?;
    let key = SeriesKey {
        sample_type: series.r#type,
        unit: series.unit,
        temporality: word(&series.temporality, Temporality::parse, "temporality")?,
        period_nanos: series.period_nanos,
        thread: series.thread,
        state: word(&series.state, ThreadState::parse, "thread state")?,
        idle: series.idle,
        labels: series.labels.into_iter().collect(),
    };
    Ok(Series { key, offset_micros: series.offset_micros, samples })
}

fn thread(thread: wire::Thread, stacks: &[Stack]) -> Result<Thread, RecordError> {
    Ok(Thread {
        id: thread.id,
        native_id: thread.native_id,
        name: thread.name,
        state: word(&thread.state, ThreadState::parse, "thread state")?,
        detail: thread.detail,
        daemon: thread.daemon,
        idle: thread.idle,
        cpu_seconds: thread.cpu_seconds,
        elapsed_seconds: thread.elapsed_seconds,
        wait_seconds: thread.wait_seconds,
        stack: entry(stacks, thread.stack, "stack")?.clone(),
    })
}
