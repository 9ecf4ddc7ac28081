//! Model to protobuf: each string, frame and stack is written once.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::{Frame, Labels, Profile, Sample, Series, Stack, Thread, wire};

#[derive(Default)]
struct Tables<'a> {
    record: wire::Record,
    strings: HashMap<&'a str, u32>,
    frames: HashMap<&'a Frame, u32>,
    stacks: HashMap<&'a Stack, u32>,
}

impl<'a> Tables<'a> {
    fn string(&mut self, text: &'a str) -> u32 {
        *self.strings.entry(text).or_insert_with(|| push(&mut self.record.strings, text.into()))
    }

    fn frame(&mut self, frame: &'a Frame) -> u32 {
        if let Some(&number) = self.frames.get(frame) {
            return number;
        }
        let (name, file) = (self.string(frame.name()), self.string(frame.file()));
        let written = wire::Frame { name, file, line: frame.line(), kind: frame.kind().to_string() };
        *self.frames.entry(frame).or_insert(push(&mut self.record.frames, written))
    }

    /// Once sorted, a stack has only a few frames that the one before it lacks.
    fn add_stacks(&mut self, mut stacks: Vec<&'a Stack>) {
        self.stacks.reserve(stacks.len());
        stacks.retain(|stack| self.stacks.insert(stack, 0).is_none());
        stacks.sort_unstable_by(|a, b| a.cmp_by_frames(b));
        self.strings.reserve(stacks.len());
        self.frames.reserve(stacks.len());
        let mut previous = None;
        for stack in stacks {
            let shared = previous.replace(stack).map_or(0, |previous| stack.shared_with(previous));
            let frames = stack.frames()[shared..].iter().map(|frame| self.frame(frame)).collect();
            self.stacks.insert(stack, push(&mut self.record.stacks, wire::Stack { frames, shared: shared as u32 }));
        }
    }

    /// The wire holds counts for all of a series or for none, so counted and uncounted samples go apart.
    fn add_series(&mut self, series: &'a Series) {
        let (counted, uncounted): (Vec<&Sample>, _) = series.samples.iter().partition(|sample| sample.count.is_some());
        let key = &series.key;
        for samples in [counted, uncounted].into_iter().filter(|samples| !samples.is_empty()) {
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
                stacks: samples.iter().map(|sample| self.stacks[&sample.stack]).collect(),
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
            stack: self.stacks[&thread.stack],
        };
        self.record.threads.push(written);
    }
}

fn push<Entry>(table: &mut Vec<Entry>, entry: Entry) -> u32 {
    table.push(entry);
    (table.len() - 1) as u32
}

fn label_map(labels: &Labels) -> BTreeMap<String, String> {
    labels.iter().map(|(name, value)| (name.into(), value.into())).collect()
}

pub(super) fn to_wire(profile: &Profile) -> wire::Record {
    let mut tables = Tables::default();
    let sampled = profile.series.iter().flat_map(|series| &series.samples).map(|sample| &sample.stack);
    tables.add_stacks(sampled.chain(profile.threads.iter().map(|thread| &thread.stack)).collect());
    profile.series.iter().for_each(|series| tables.add_series(series));
    profile.threads.iter().for_each(|thread| tables.add_thread(thread));
    wire::Record {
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
    }
}
