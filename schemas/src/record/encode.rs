//! Model to protobuf: each string, frame and stack is written once.

use std::collections::BTreeMap;
use std::mem::take;

use foldhash::HashMap;
use prost::Message;
use twox_hash::XxHash3_128;

use super::size;
use crate::stack::{FrameKey, StackKey};
use crate::{Frame, HeldLock, Labels, Profile, Sample, Series, Stack, Thread, Timestamp, wire};

/// Tables are made large enough at once, up to a point: large profiles repeat their stacks.
const MAX_RESERVED_ROWS: usize = 8_192;
const USUAL_STACKS_PER_ROW: usize = 8;

/// The numbers of the strings, frames and stacks in one record's body.
#[derive(Default)]
pub(super) struct Tables {
    /// By their hashes, so that the profiles need not outlive the record.
    strings: HashMap<u128, u32>,
    frames: HashMap<FrameKey, u32>,
    stacks: HashMap<StackKey, u32>,
    /// What the profile under way adds to the tables.
    added: wire::Record,
    added_text: String,
    frames_in_rows: usize,
}

impl Tables {
    /// Writes the profile at the end of `body`. Returns what its tables and rows add to the [`size`] of those bytes.
    pub(super) fn append(&mut self, profile: &Profile, body: &mut Vec<u8>) -> usize {
        if self.stacks.is_empty() {
            let rows = profile.rows().min(MAX_RESERVED_ROWS);
            self.strings.reserve(rows);
            self.frames.reserve(rows);
            self.stacks.reserve(rows * USUAL_STACKS_PER_ROW);
            self.stacks.insert(StackKey::EMPTY, 0);
        }
        let written = self.profile(profile).encode_to_vec();
        let mut added = take(&mut self.added);
        let added_bytes = size::of_tables(&added) + size::of_fields(&written) + take(&mut self.frames_in_rows);
        (added.text, added.profiles) = (vec![take(&mut self.added_text)], vec![written]);
        body.extend(added.encode_to_vec());
        added_bytes
    }

    fn profile(&mut self, profile: &Profile) -> wire::Profile {
        let mut series = Vec::with_capacity(profile.series.len());
        profile.series.iter().for_each(|each| self.add_series(each, &mut series));
        wire::Profile {
            id: profile.id.0.to_be_bytes().to_vec(),
            part: profile.part.number,
            parts: profile.part.of,
            labels: label_map(&profile.labels),
            time_micros: profile.time.micros(),
            time_floats: profile.time_floats,
            anchor_micros: profile.anchor.map(Timestamp::micros),
            duration_micros: profile.duration.map(|span| u64::try_from(span.as_micros()).unwrap_or(u64::MAX)),
            format: profile.format.clone(),
            skipped_lines: profile.skipped_lines,
            folded_series: profile.folded_series,
            series,
            threads: profile.threads.iter().map(|thread| self.thread(thread)).collect(),
            held_locks: held_locks(&profile.threads),
            lock_waits: profile.lock_waits.clone(),
            gc_events: profile.gc_events.clone(),
            heap_classes: profile.heap_classes.clone(),
            counters: profile.counters.clone(),
        }
    }

    fn string(&mut self, text: &str) -> u32 {
        let next = self.strings.len() as u32;
        *self.strings.entry(XxHash3_128::oneshot(text.as_bytes())).or_insert_with(|| {
            self.added_text.push_str(text);
            self.added.string_lengths.push(text.len() as u32);
            next
        })
    }

    fn frame(&mut self, frame: &Frame) -> u32 {
        let next = self.frames.len() as u32;
        let number = *self.frames.entry(frame.key()).or_insert(next);
        if number != next {
            return number;
        }
        let parts = frame.parts();
        let [name, file, kind] = [parts.name, parts.file, parts.kind.as_str()].map(|text| self.string(text));
        self.added.frame_names.push(name);
        self.added.frame_files.push(file);
        self.added.frame_lines.push(parts.line);
        self.added.frame_kinds.push(kind);
        self.added.frame_start_lines.push(parts.start_line);
        if !parts.build_id.is_empty() {
            let build_id = self.string(parts.build_id);
            self.added.native_frames.push(number);
            self.added.native_build_ids.push(build_id);
            self.added.native_addresses.push(parts.address);
        }
        number
    }

    /// Works from the leaf, so the frames that a stack shares with an earlier one are never looked at.
    fn stack(&mut self, stack: &Stack) -> u32 {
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
            let (leaf, next) = (self.frame(frame), self.stacks.len() as u32);
            self.added.stack_callers.push(next - number);
            self.added.stack_leaves.push(leaf);
            (key, number) = (key.with_leaf(frame.key()), next);
            self.stacks.insert(key, number);
        }
        number
    }

    /// The wire holds counts for all of a series or for none, so counted and uncounted samples go apart.
    fn add_series(&mut self, series: &Series, all: &mut Vec<wire::Series>) {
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
            all.push(written);
        }
    }

    fn thread(&mut self, thread: &Thread) -> wire::Thread {
        wire::Thread {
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
            creator: thread.creator.clone(),
            creator_id: thread.creator_id,
            is_virtual: thread.is_virtual,
            awaited_id: thread.awaited_id.clone(),
            awaited_class: thread.awaited_class.clone(),
        }
    }
}

fn held_locks(threads: &[Thread]) -> Vec<wire::HeldLock> {
    let of_each = (0..).zip(threads).flat_map(|(thread, holder)| {
        let locks = holder.held_locks.iter().cloned();
        locks.map(move |HeldLock { id, class, frame }| wire::HeldLock { thread, id, class, frame })
    });
    of_each.collect()
}

fn label_map(labels: &Labels) -> BTreeMap<String, String> {
    labels.iter().map(|(name, value)| (name.into(), value.into())).collect()
}
