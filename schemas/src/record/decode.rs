//! Protobuf to model. Every index and word is checked, since anyone can write to a topic.

use std::time::Duration;

use prost::Message;

use super::size::{self, MAX_PROFILES, Size};
use super::stacks::{Known, Stacks};
use super::{RecordError, VERSION, damaged, header, word};
use crate::{
    HeldLock, Part, Profile, ProfileId, Sample, Series, SeriesKey, Temporality, Tenant, Thread, ThreadState, Timestamp,
    limits, units, wire,
};

/// For one who reads many records: it remembers, within bounds, the stacks that it has made.
#[derive(Debug, Default)]
pub struct Decoder(Known);

impl Decoder {
    /// The record's profiles, of which there is at least one. Checks their structure; [`Profile::validate`] checks
    /// their meaning.
    pub fn decode(&mut self, record: &[u8]) -> Result<Vec<Profile>, RecordError> {
        self.decode_each(record)?.into_iter().collect()
    }

    /// As [`Decoder::decode`], but damage that lies within one profile is an error for that one only.
    pub fn decode_each(&mut self, record: &[u8]) -> Result<Vec<Result<Profile, RecordError>>, RecordError> {
        let (tenant, compressed) = header::read(record)?;
        let body = decompress(compressed)?;
        let mut size = Size::default();
        size.grow(size::of_body(&body))?;
        let mut tables = wire::Record::decode(body.as_slice()).map_err(damaged)?;
        let mut written = std::mem::take(&mut tables.profiles);
        if header::version(record) == Some(VERSION) {
            size.grow(written.iter().map(|profile| size::of_fields(profile)).sum())?;
        } else {
            written = vec![body];
        }
        if !(1..=MAX_PROFILES).contains(&written.len()) {
            return Err(damaged(format!("it has {} profiles, not 1 to {MAX_PROFILES}", written.len())));
        }
        let text = tables.text.concat();
        let mut stacks = Stacks::of(&tables, &text, &mut self.0, size)?;
        let profiles = written.iter().map(|bytes| profile(bytes, &tenant, &mut stacks)).collect();
        self.0.forget_if_full();
        Ok(profiles)
    }
}

fn decompress(compressed: &[u8]) -> Result<Vec<u8>, RecordError> {
    let stated = zstd::zstd_safe::get_frame_content_size(compressed).ok().flatten();
    let room = stated.unwrap_or(u64::MAX).min(limits::RECORD_EXPANDED_BYTES as u64);
    zstd::bulk::decompress(compressed, room as usize)
        .map_err(|cause| damaged(format!("it does not decompress into {}: {cause}", units::bytes(room as f64))))
}

fn profile(bytes: &[u8], tenant: &Tenant, stacks: &mut Stacks) -> Result<Profile, RecordError> {
    let record = wire::Profile::decode(bytes).map_err(damaged)?;
    let id = record.id.as_slice().try_into().map_err(|_| damaged("its id is not 16 bytes"))?;
    if record.part >= record.parts {
        return Err(damaged(format!("it is part {} of {}", record.part, record.parts)));
    }
    let series = record.series.into_iter().map(|each| series(each, stacks)).collect::<Result<_, _>>()?;
    let mut threads: Vec<_> = record.threads.into_iter().map(|each| thread(each, stacks)).collect::<Result<_, _>>()?;
    for wire::HeldLock { thread, id, class, frame } in record.held_locks {
        let holder =
            threads.get_mut(thread as usize).ok_or_else(|| damaged("a lock is held by a thread that it lacks"))?;
        holder.held_locks.push(HeldLock { id, class, frame });
    }
    Ok(Profile {
        tenant: tenant.clone(),
        anchor: record.anchor_micros.map(Timestamp::from_micros),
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
        creator: thread.creator,
        creator_id: thread.creator_id,
        is_virtual: thread.is_virtual,
        awaited_id: thread.awaited_id,
        awaited_class: thread.awaited_class,
        held_locks: Vec::new(),
    })
}
