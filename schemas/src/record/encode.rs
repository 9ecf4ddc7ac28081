//! Model to protobuf: each string, frame and stack is written once.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashMapExt};

use super::size;
use crate::stack::{FrameKey, StackKey};
use crate::{Frame, Labels, Profile, Sample, Series, Stack, Thread, wire};

/// Tables are made large enough at once, up to a point: large profiles repeat their stacks.
const MAX_RESERVED_ROWS: usize = 8_192;
const USUAL_STACKS_PER_ROW: usize = 8;

struct Tables<'a> {
    record: wire::Record,
    strings: HashMap<&'a str, u32>,
    frames: HashMap<FrameKey, u32>,
    stacks: HashMap<StackKey, u32>,
    frames_in_rows: usize,
}

impl<'a> Tables<'a> {
    fn for_rows(rows: usize) -> Self {
        let rows = rows.min(MAX_RESERVED_ROWS);
        let mut stacks = HashMap::with_capacity(rows * USUAL_STACKS_PER_ROW);
        stacks.insert(StackKey::EMPTY, 0);
        let (strings, frames) = (HashMap::with_capacity(rows), HashMap::with_capacity(rows));
        Self { record: wire::Record::default(), strings, frames, stacks, frames_in_rows: 0 }
    }

    fn string(&mut self, text: &'a str) -> u32 {
        *self.strings.entry(text).or_insert_with(|| {
            self.record.text.push_str(text);
            self.record.string_lengths.push(text.len() as u32);
            self.record.string_lengths.len() as u32 - 1
        })
    }

    fn frame(&mut self, frame: &'a Frame) -> u32 {
        let next = self.frames.len() as u32;
        let number = *self.frames.entry(frame.key()).or_insert(next);
        if number == next {
            let [name, file, kind] = [frame.name(), frame.file(), frame.kind().as_str()].map(|text| self.string(text));
            self.record.frame_names.push(name);
            self.record.frame_files.push(file);
            self.record.frame_lines.push(frame.line());
            self.record.frame_kinds.push(kind);
        }
        number
    }

    /// Works from the leaf, so the frames that a stack shares with an earlier one are never looked at.
    fn stack(&mut self, stack: &'a Stack) -> u32 {
        let frames = stack.frames();
        self.frames_in_rows += frames.len();
        let (mut key, mut depth) = (stack.key(), frames.len());
        let mut number = loop {
            if let Some(&known) = self.stacks.get(&key) {
                break known;
            }
            depth -= 1;
            key = key.without_leaf(frames[depth].key());
        };
        for frame in &frames[depth..] {
            let (leaf, next) = (self.frame(frame), self.record.stack_leaves.len() as u32 + 1);
            self.record.stack_callers.push(next - number);
            self.record.stack_leaves.push(leaf);
            (key, number) = (key.with_leaf(frame.key()), next);
            self.stacks.insert(key, number);
        }
        number
    }

    /// The wire holds counts for all of a series or for none, so counted and uncounted samples go apart.
    fn add_series(&mut self, series: &'a Series) {
        let (counted, uncounted): (Vec<&Sample>, _) = series.samples.iter().partition(|sample| sample.count.is_some());
        let key = &series.key;
        for samples in [counted, uncounted].into_iter().filter(|samples| !samples.is_empty()) {
            let mut previous = 0;
            let steps = samples.iter().map(|sample| {
                let stack = self.stack(&sample.stack).cast_signed();
                stack.wrapping_sub(std::mem::replace(&mut previous, stack))
            });
            let written = wire::Series {
                r#type: key.sample_type.clone(),
                unit: key.unit.clone(),
                temporality: key.temporality.to_string(),
                period_nanos: key.period_nanos,
                thread: key.thread.clone(),
                state: key.state.to_string(),
                idle: key.idle,
                labels: label_map(&key.labels),
                offset_micros: series.offset_micros,
                stack_steps: steps.collect(),
                values: samples.iter().map(|sample| sample.value).collect(),
                counts: samples.iter().filter_map(|sample| sample.count).collect(),
            };
            self.record.series.push(written);
        }
    }

    fn add_thread(&mut self, thread: &'a Thread) {
        let written = wire::Thread {
            id: thread.id,
            native_id: thread.native_id,
            name: thread.name.clone(),
            state: thread.state.to_string(),
            detail: thread.detail.clone(),
            daemon: thread.daemon,
            idle: thread.idle,
            cpu_seconds: thread.cpu_seconds,
            elapsed_seconds: thread.elapsed_seconds,
            wait_seconds: thread.wait_seconds,
            stack: self.stack(&thread.stack),
        };
        self.record.threads.push(written);
    }
}

fn label_map(labels: &Labels) -> BTreeMap<String, String> {
    labels.iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// The record, and what its tables and rows add to its [`size`].
pub(super) fn to_wire(profile: &Profile) -> (wire::Record, usize) {
    let mut tables = Tables::for_rows(profile.rows());
    profile.series.iter().for_each(|series| tables.add_series(series));
    profile.threads.iter().for_each(|thread| tables.add_thread(thread));
    let added_bytes = size::of_tables(&tables.record) + tables.frames_in_rows;
    let record = wire::Record {
        id: profile.id.0.to_be_bytes().to_vec(),
        part: profile.part.number,
        parts: profile.part.of,
        labels: label_map(&profile.labels),
        time_micros: profile.time.micros(),
        time_floats: profile.time_floats,
        duration_micros: profile.duration.map(|span| u64::try_from(span.as_micros()).unwrap_or(u64::MAX)),
        format: profile.format.clone(),
        skipped_lines: profile.skipped_lines,
        folded_series: profile.folded_series,
        lock_waits: profile.lock_waits.clone(),
        gc_events: profile.gc_events.clone(),
        heap_classes: profile.heap_classes.clone(),
        counters: profile.counters.clone(),
        ..tables.record
    };
    (record, added_bytes)
}
