//! Java Flight Recorder files, from the JDK and from async-profiler.
//!
//! A recording is a run of chunks, each with its own types, constants and clock. Each chunk becomes one profile,
//! and one more for each thread dump in it. One chunk is in memory at a time, or two with a spare core. Two dumps of one
//! recording share their finished chunks, so those count once.
//!
//! Only the fields that a profile needs are decoded. Environment variables, system properties and command lines
//! are stepped over.

mod allocations;
mod chunk;
mod collections;
mod constants;
mod contexts;
mod cpu_time;
mod cursor;
mod known;
mod lane;
mod metadata;
mod rows;
mod samples;
mod settings;
mod survivors;
#[cfg(test)]
mod tests;
mod thread_dumps;

use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tepui_schemas::{Profile, Timestamp};

use self::allocations::Allocations;
pub use self::chunk::JfrChunkHead;
use self::chunk::MAGIC;
use self::collections::Collections;
use self::constants::Constants;
pub(crate) use self::contexts::Contexts;
use self::cpu_time::{Prices, apply_price};
use self::cursor::Damage;
use self::lane::{Lane, Opened};
use self::metadata::Types;
use self::samples::{Event, Samples, Weights};
use self::settings::Settings;
use self::survivors::Survivors;
use self::thread_dumps::ThreadDump;
use crate::error::{Fault, Place, Result};
use crate::formats::{Detection, Format};
use crate::identity::{Fingerprint, When};
use crate::input::Bytes;
use crate::sink::Sink;

pub(super) const FORMAT: Format =
    Format { name: "jfr", detection: Detection::Binary { recognises: |head| head.starts_with(MAGIC), read } };

const LARGEST_GAP_NANOS: u64 = 100_000_000;
/// A chunk shorter than this may fall between two readings of the CPU load.
const SHORT_CHUNK_NANOS: i64 = 3_000_000_000;
/// How many such chunks may wait for a later one to say what their samples are worth.
const UNPRICED_CHUNKS: usize = 8;

fn read(input: &mut Bytes, sink: &mut Sink) -> Result {
    read_in_contexts(input, &Contexts::default(), None, sink)
}

/// `default_interval` is async-profiler's, in nanoseconds, for a file that does not state it.
pub(crate) fn read_in_contexts(
    input: &mut Bytes,
    contexts: &Contexts,
    default_interval: Option<u64>,
    sink: &mut Sink,
) -> Result {
    let mut recording = Recording { default_interval, ..Recording::default() };
    match recording.read_chunks(input, contexts, sink)? {
        None => {}
        Some(fault @ Fault::Malformed { .. }) => {
            sink.skip(Place::Byte(recording.chunk_end));
            recording.first_fault.get_or_insert(fault);
        }
        Some(fault) => return recording.release(sink).and(Err(fault)),
    }
    recording.release(sink)?;
    match recording.first_fault {
        Some(fault) if sink.is_empty() => return Err(fault),
        Some(fault) => sink.warn(format_args!("{fault}; the other chunks were read")),
        None if !recording.has_rows => sink.warn("the recording has no samples, waits or collections"),
        None => {}
    }
    Ok(())
}

/// What carries over from one chunk to the next.
#[derive(Default)]
struct Recording {
    chunk_start: u64,
    chunk_end: u64,
    end_nanos: i64,
    types: Option<Arc<Types>>,
    first_fault: Option<Fault>,
    settings: Settings,
    default_interval: Option<u64>,
    collections: Collections,
    allocations: Allocations,
    survivors: Survivors,
    /// The latest CPU time of one execution sample, in nanoseconds.
    price: Option<f64>,
    waiting: Vec<ReadChunk>,
    has_rows: bool,
}

/// A chunk that has been read and not yet handed over.
struct ReadChunk {
    profile: Profile,
    start: Timestamp,
    source: Fingerprint,
    dumps: Vec<ThreadDump>,
}

impl Recording {
    /// Returns the fault that made the input end early, if one did. With a spare core, the stacks of every second chunk
    /// are read there, while this thread reads the chunk before it.
    fn read_chunks(&mut self, input: &mut Bytes, contexts: &Contexts, sink: &mut Sink) -> Result<Option<Fault>> {
        let (mut own, mut spare) = (Lane::default(), Lane::default());
        let (limit, asked_type) = (sink.limits().document_bytes, sink.asked_type());
        loop {
            let header = match own.fill(input, self.chunk_end, limit) {
                Ok(Some(header)) => header,
                end => return Ok(end.err()),
            };
            let size = own.size();
            let opened = own.open(header, self.types.clone());
            if !sink.options().has_spare_core {
                self.take_chunk(opened, size, contexts, sink)?;
                continue;
            }
            let next_header = match spare.fill(input, self.chunk_end + size, limit) {
                Ok(Some(header)) => header,
                end => return self.take_chunk(opened, size, contexts, sink).map(|()| end.err()),
            };
            let types = opened.as_ref().map_or(self.types.clone(), |opened| Some(opened.chunk.types.clone()));
            let (next_size, spare) = (spare.size(), &mut spare);
            let open_next = move || spare.open(next_header, types).map(|next| next.with_stacks(asked_type));
            let next = thread::scope(|scope| {
                let helper = thread::Builder::new().spawn_scoped(scope, open_next)?;
                self.take_chunk(opened, size, contexts, sink)?;
                Ok::<_, Fault>(helper.join().unwrap_or_else(|panic| resume_unwind(panic)))
            })?;
            self.take_chunk(next, next_size, contexts, sink)?;
        }
    }

    fn take_chunk(
        &mut self,
        opened: cursor::Result<Opened>,
        size: u64,
        contexts: &Contexts,
        sink: &mut Sink,
    ) -> Result {
        (self.chunk_start, self.chunk_end) = (self.chunk_end, self.chunk_end + size);
        match opened {
            Ok(opened) => self.read_chunk(opened, contexts, sink)?,
            Err(damage) => {
                sink.skip(Place::Byte(self.chunk_start));
                self.first_fault = self.first_fault.take().or(Some(self.fault(damage)));
            }
        }
        Ok(())
    }

    fn read_chunk(&mut self, opened: Opened, contexts: &Contexts, sink: &mut Sink) -> Result {
        let Opened { ref chunk, source, known, stacks } = opened;
        let header = chunk.header;
        self.types = Some(chunk.types.clone());
        // `cat` can join the recordings of different processes. Within one, each chunk starts as the last ends.
        if header.start_nanos.abs_diff(self.end_nanos) > LARGEST_GAP_NANOS {
            self.release(sink)?;
            (self.settings, self.collections, self.allocations, self.survivors, self.price) = Default::default();
        }
        self.end_nanos = header.start_nanos.saturating_add(header.duration_nanos);
        let is_whole = chunk.size() as i64 == header.size;
        if !is_whole {
            sink.warn_of_cut(
                format_args!("the recording is cut short at byte {}", self.chunk_end),
                "read what came before",
            );
        } else if let Some(damage) = chunk.damage {
            sink.skip(self.place(damage));
            sink.warn(format_args!("{}; read what came before it in that chunk", self.fault(damage)));
        } else if header.unfinished {
            sink.warn("the JVM had not finished this recording; read up to its last flush");
        }

        let mut constants = Constants::new(chunk, known, stacks);
        let mut damaged = Vec::from_iter(self.settings.update(chunk, &mut constants, self.default_interval));
        let mut profile = Profile { format: FORMAT.name.into(), ..Profile::default() };
        profile.duration = u64::try_from(header.duration_nanos).ok().filter(|&n| n > 0).map(Duration::from_nanos);
        damaged.extend(self.collections.read(chunk, &mut constants, &mut profile.gc_events));
        for collection in &mut profile.gc_events {
            collection.source = sink.name().into();
        }
        damaged.extend(self.survivors.read(chunk, &self.settings, &mut constants, &mut profile, sink));
        let prices = Prices::of(chunk, self.settings.jdk_period());
        let allocations = self.allocations.weigh(chunk, &mut constants).into_iter();
        let weights = Weights { prices: prices.as_ref(), allocations };
        let mut samples = Samples::new(chunk, &self.settings, contexts, constants, weights);
        if let Some(asked_type) = sink.asked_type() {
            samples.narrow_to(asked_type, chunk);
        }
        damaged.extend(chunk.visit(|name| Event::named(name, chunk), |event, fields| samples.add(event, fields)));
        samples.finish(&mut profile, sink)?;
        let mut dumps = Vec::new();
        damaged.extend(thread_dumps::find(chunk, &mut dumps));

        for (events, damage) in damaged {
            (0..events).for_each(|_| sink.skip(self.place(damage)));
        }
        self.has_rows |= profile.rows() > 0 || !dumps.is_empty();

        // One recording has one unit, so a chunk with no reading of the CPU load borrows from its neighbour.
        if let Some(prices) = &prices {
            self.waiting.iter_mut().for_each(|earlier| apply_price(&mut earlier.profile, prices.at(0)));
            self.price = Some(prices.at(i64::MAX));
        } else if let Some(price) = self.price.filter(|_| chunk.is_from_jdk()) {
            apply_price(&mut profile, price);
        }
        self.waiting.push(ReadChunk { profile, start: header.start(), source, dumps });
        let may_wait = chunk.is_from_jdk() && header.duration_nanos < SHORT_CHUNK_NANOS;
        if self.price.is_none() && may_wait && self.waiting.len() <= UNPRICED_CHUNKS {
            Ok(())
        } else {
            self.release(sink)
        }
    }

    fn release(&mut self, sink: &mut Sink) -> Result {
        for ReadChunk { profile, start, source, dumps } in std::mem::take(&mut self.waiting) {
            sink.emit(profile, When::Absolute(start), source)?;
            dumps.into_iter().try_for_each(|dump| dump.emit(sink))?;
        }
        Ok(())
    }

    fn place(&self, damage: Damage) -> Place {
        Place::Byte(self.chunk_start + damage.position as u64)
    }

    fn fault(&self, damage: Damage) -> Fault {
        Fault::malformed(self.place(damage), format_args!("a JFR chunk cannot be read: {damage}"))
    }
}
