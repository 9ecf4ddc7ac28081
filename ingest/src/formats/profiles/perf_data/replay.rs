//! Takes a recording's records in order, and hands over its profiles.

use std::rc::Rc;

use foldhash::HashMap;
use linux_perf_event_reader::{AttrFlags, PerfEventType, SamplingPolicy};
use tepui_schemas::{Profile, SeriesKey};

use super::clock::Clock;
use super::counts::{Counts, Origin};
use super::facts::{Event, Facts};
use super::gaps::Gaps;
use super::naming::{Namer, Recorded};
use super::processes::{Location, Processes};
use super::record::Record;
use super::sample::Sample;
use super::unwind::{self, Cut, Unwind};
use super::{FORMAT, chain};
use crate::error::{Fault, Result};
use crate::formats::profiles::perf::EventTypes;
use crate::formats::profiles::tally::empty_profile;
use crate::identity::Fingerprint;
use crate::sink::Sink;

/// Running totals of `:S` events. With inheritance, each thread has its own.
const REMEMBERED_TOTALS: usize = 4 << 20;

pub(super) struct Replay {
    clock: Clock,
    processes: Processes,
    namer: Namer,
    unwinder: Option<Box<dyn Unwind>>,
    event_types: EventTypes,
    totals: HashMap<(u64, Option<i32>), u64>,
    gaps: Gaps,
    counts: Counts,
    /// Of the samples as recorded, so that a profile has the same id with its binaries and without.
    source: Fingerprint,
    frames: Vec<Location>,
}

impl Replay {
    pub(super) fn new(clock: Clock, sink: &Sink) -> Self {
        Self {
            clock,
            processes: Processes::default(),
            namer: Namer::new(sink.options().host_files.clone()),
            unwinder: None,
            event_types: EventTypes::default(),
            totals: HashMap::default(),
            gaps: Gaps::default(),
            counts: Counts::default(),
            source: Fingerprint::default(),
            frames: Vec::new(),
        }
    }

    pub(super) fn has_samples(&self) -> bool {
        self.gaps.samples > 0
    }

    pub(super) fn take(&mut self, time: Option<u64>, record: Record, facts: &Facts, sink: &mut Sink) -> Result {
        if self.counts.is_full() && matches!(record, Record::Sample(_)) {
            self.emit(facts, sink, false)?;
        }
        time.inspect(|&time| self.clock.advance(time, facts, sink));
        match record {
            Record::Sample(sample) => {
                let known = self.counts.locations().len();
                self.add_sample(time, &sample, facts)?;
                let recorded = Recorded { facts, processes: &self.processes, clock: &self.clock };
                self.namer.prepare(&self.counts.locations()[known..], recorded);
            }
            Record::Map(map) => self.processes.map(map, time),
            Record::Name { pid, tid, name, is_exec } => self.processes.name(pid, tid, &name, is_exec, time),
            Record::Fork { ids, is_new } => self.processes.fork(&ids, is_new, time),
            Record::Exit(ids) => self.processes.exit(&ids, time),
            Record::KernelSymbol { address, length, name } => self.processes.add_kernel_symbol(address, length, name),
            Record::LostRecords(count) => self.gaps.lost_records = self.gaps.lost_records.saturating_add(count),
            Record::LostSamples(count) => self.gaps.lost_samples = self.gaps.lost_samples.saturating_add(count),
            Record::Throttle => self.gaps.throttles += 1,
            Record::Unused => {}
        }
        let limit = sink.limits().document_bytes;
        if self.processes.bytes() > limit {
            return Err(Fault::size_limit("the memory for the recording's processes and their mappings", limit as u64));
        }
        Ok(())
    }

    pub(super) fn finish(mut self, facts: &Facts, sink: &mut Sink) -> Result {
        self.emit(facts, sink, true)?;
        self.gaps.warn(&self.processes, sink);
        Ok(())
    }

    fn add_sample(&mut self, time: Option<u64>, sample: &Sample, facts: &Facts) -> Result {
        self.gaps.samples += 1;
        let words = [time.unwrap_or(0), sample.tid as u64, sample.address.unwrap_or(0), sample.period];
        self.source.add(words.map(u64::to_le_bytes).as_flattened());
        self.frames.clear();
        if let Err(cut) = self.locate(sample, facts) {
            if self.frames.is_empty() {
                self.frames.extend(sample.address.map(|address| self.processes.space(sample.pid).locate(address)));
            }
            self.frames.push(Location::Truncated);
            self.gaps.add_cut(cut);
        }

        let [process, thread] = self.processes.names(sample.pid, sample.tid);
        let origin = Origin {
            event: sample.event,
            pid: sample.pid,
            process: process.unwrap_or_else(|| unknown_name(sample.pid)),
            thread: thread.unwrap_or_else(|| unknown_name(sample.tid)),
            offset_micros: self.clock.series_offset_micros(),
        };
        if sample.counters.is_empty() {
            self.counts.add(origin, &self.frames, sample.period);
            return Ok(());
        }
        let is_inherited = facts.events[sample.event].attributes.flags.contains(AttrFlags::INHERIT);
        for &(id, total) in &sample.counters {
            let Some(event) = facts.event_with_id(id) else { continue };
            let before = self.totals.insert((id, is_inherited.then_some(sample.tid)), total).unwrap_or(0);
            if total > before {
                self.counts.add(Origin { event, ..origin.clone() }, &self.frames, total - before);
            }
        }
        if self.totals.len() > REMEMBERED_TOTALS {
            return Err(Fault::limit("the number of counters", REMEMBERED_TOTALS as u64));
        }
        Ok(())
    }

    fn locate(&mut self, sample: &Sample, facts: &Facts) -> std::result::Result<(), Cut> {
        let space = self.processes.space(sample.pid);
        chain::locate(sample, &facts.events[sample.event], space, &mut self.frames)?;
        let Some(user) = &sample.user else { return Ok(()) };
        if self.unwinder.is_none() {
            self.unwinder = unwind::for_processor(facts.architecture.as_deref(), user.register_mask);
        }
        let recorded = Recorded { facts, processes: &self.processes, clock: &self.clock };
        let mut find = |file| self.namer.binary(file, recorded)?.ok();
        self.unwinder.as_mut().ok_or(Cut::OtherProcessor)?.unwind(user, space, &mut find, &mut self.frames)
    }

    fn emit(&mut self, facts: &Facts, sink: &mut Sink, is_last: bool) -> Result {
        let counts = std::mem::take(&mut self.counts);
        if counts.is_empty() {
            return Ok(());
        }
        let recorded = Recorded { facts, processes: &self.processes, clock: &self.clock };
        let frames = self.namer.name(counts.locations(), recorded, &mut self.gaps, sink);
        let (when, duration) = self.clock.end_profile(is_last);
        let mut profile = Profile { duration, ..empty_profile(FORMAT.name) };
        counts.finish_into(&mut profile, &frames, |origin| {
            let event = &facts.events[origin.event];
            SeriesKey {
                thread: origin.thread.to_string(),
                labels: [("process", origin.process.to_string()), ("pid", origin.pid.to_string())]
                    .into_iter()
                    .collect(),
                ..self.event_types.key(&event.name, has_period(event), sink)
            }
        });
        sink.emit(profile, when, std::mem::take(&mut self.source))
    }
}

/// As perf calls it.
fn unknown_name(id: i32) -> Rc<str> {
    if id == 0 { "swapper".into() } else { format!(":{id}").into() }
}

/// `perf script` prints none for a tracepoint. It matters if only some hits are sampled, or each is weighted by a time.
fn has_period(event: &Event) -> bool {
    let takes_every_hit =
        matches!(event.attributes.sampling_policy, SamplingPolicy::Period(period) if period.get() == 1);
    let is_tracepoint = matches!(event.attributes.type_, PerfEventType::Tracepoint(_));
    !(is_tracepoint && takes_every_hit) || event.name.starts_with("sched:sched_stat_")
}
