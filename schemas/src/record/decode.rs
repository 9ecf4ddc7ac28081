//! Protobuf to model. Every index and word is checked, since anyone can write to a topic.

use std::mem::take;
use std::time::Duration;

use super::size::Size;
use super::stacks::{Known, Stacks};
use super::{RecordError, damaged, word};
use crate::{Part, Profile, ProfileId, Sample, Series, SeriesKey, Temporality, Thread, ThreadState, Timestamp, wire};

pub(super) fn from_wire(mut record: wire::Record, known: &mut Known, size: Size) -> Result<Profile, RecordError> {
    let id = record.id.as_slice().try_into().map_err(|_| damaged("its id is not 16 bytes"))?;
    if record.part >= record.parts {
        return Err(damaged(format!("it is part {} of {}", record.part, record.parts)));
    }
    let (all_series, threads) = (take(&mut record.series), take(&mut record.threads));
    let mut stacks = Stacks::of(&record, known, size)?;
    let series = all_series.into_iter().map(|each| series(each, &mut stacks)).collect::<Result<_, _>>()?;
    let threads = threads.into_iter().map(|each| thread(each, &mut stacks)).collect::<Result<_, _>>()?;
    Ok(Profile {
        tenant: Default::default(),
        anchor: None,
        id: ProfileId(u128::from_be_bytes(id)),
        part: Part { number: record.part, of: record.parts },
        labels: record.labels.into_iter().collect(),
        time: Timestamp::from_micros(record.time_micros),
        time_floats: record.time_floats,
        duration: record.duration_micros.map(Duration::from_micros),
        format: record.format,
        skipped_lines: record.skipped_lines,
        folded_series: record.folded_series,
        series,
        threads,
        lock_waits: record.lock_waits,
        gc_events: record.gc_events,
        heap_classes: record.heap_classes,
        counters: record.counters,
    })
}

fn series(series: wire::Series, stacks: &mut Stacks) -> Result<Series, RecordError> {
    let rows = series.stack_steps.len();
    if series.values.len() != rows || ![0, rows].contains(&series.counts.len()) {
        return Err(damaged("a series has unequal numbers of stacks, values and counts"));
    }
    let (mut samples, mut stack) = (Vec::with_capacity(rows), 0_u32);
    for (row, (&step, &value)) in series.stack_steps.iter().zip(&series.values).enumerate() {
        stack = stack.wrapping_add_signed(step);
        samples.push(Sample { stack: stacks.get(stack)?, value, count: series.counts.get(row).copied() });
    }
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

fn thread(thread: wire::Thread, stacks: &mut Stacks) -> Result<Thread, RecordError> {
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
        stack: stacks.get(thread.stack)?,
    })
}
