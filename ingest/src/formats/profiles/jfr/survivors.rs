//! What was allocated during a recording and not freed, as `inuse` gauges at the end of a chunk.

use foldhash::HashMap;
use tepui_schemas::{NATIVE_MEMORY, Profile, SampleMerger, SeriesKey, Stack, Temporality};

use super::chunk::{Chunk, Object};
use super::constants::Constants;
use super::cursor::Damage;
use super::settings::Settings;
use crate::sink::Sink;

/// Blocks of native memory that are followed at once. They take about 200 MB.
const MAX_BLOCKS: usize = 7_000_000;
/// async-profiler looks once a second whether a collection has run, and dates it then.
const COLLECTION_LAG_NANOS: f64 = 1e9;

#[derive(Clone, Copy, PartialEq)]
enum Event {
    LiveObject,
    OldObject,
    Collection,
    Malloc,
    Free,
}

fn event_named(name: &str) -> Option<Event> {
    Some(match name {
        "profiler.LiveObject" => Event::LiveObject,
        "jdk.OldObjectSample" => Event::OldObject,
        "jdk.GCHeapSummary" => Event::Collection,
        "profiler.Malloc" => Event::Malloc,
        "profiler.Free" => Event::Free,
        _ => return None,
    })
}

#[derive(Default)]
pub(super) struct Survivors {
    /// In ticks.
    last_collection: Option<i64>,
    native: NativeHeap,
}

impl Survivors {
    pub(super) fn read(
        &mut self,
        chunk: &Chunk,
        settings: &Settings,
        constants: &mut Constants,
        profile: &mut Profile,
        sink: &mut Sink,
    ) -> Option<(u64, Damage)> {
        // A recording with `nofree` says nothing of what stayed.
        self.native.has_frees |= chunk.has_event("profiler.Free");
        let follows_blocks = self.native.has_frees && !self.native.is_abandoned;
        let is_wanted = |event: &Event| match event {
            Event::Malloc | Event::Free => follows_blocks,
            Event::Collection => !chunk.is_from_jdk(),
            Event::LiveObject | Event::OldObject => true,
        };
        let (mut objects, mut calls) = (Vec::new(), Vec::new());
        let damaged = chunk.visit(
            |name| event_named(name).filter(is_wanted),
            |event, fields| {
                let number = |name| fields.integer(name).unwrap_or(0);
                let (time, address) = (number("startTime"), number("address"));
                match event {
                    Event::Collection => self.last_collection = self.last_collection.max(Some(time)),
                    Event::Free => calls.push(Call { time, address, block: None }),
                    Event::Malloc => {
                        let stack = self.native.number_of(constants.stack(fields.get("stackTrace")));
                        let bytes = number("size").max(settings.malloc_interval) as f32;
                        calls.push(Call { time, address, block: Some(Block { stack, bytes }) });
                    }
                    Event::LiveObject | Event::OldObject => objects.push(survivor(event, fields, settings, constants)),
                }
            },
        );
        self.drop_uncollected(chunk, &mut objects, sink);

        let (mut merger, end) = (SampleMerger::default(), chunk.header.duration_nanos.max(0) / 1_000);
        for Survivor { key, stack, value, .. } in objects {
            let series = merger.series(key, end);
            merger.add(series, &stack, value, Some(1));
        }
        self.native.apply(calls, sink);
        let series = merger.series(SeriesKey { labels: [NATIVE_MEMORY].into_iter().collect(), ..gauge("bytes") }, end);
        for (stack, bytes, blocks) in self.native.by_stack.iter().filter(|(.., blocks)| *blocks > 0) {
            merger.add(series, stack, bytes.max(0.0), Some(*blocks));
        }
        merger.finish_into(profile);
        damaged
    }

    /// An object that no collection has looked at is listed as live even if it is garbage, and most are. The JDK leaves
    /// those out itself. async-profiler before 3.0 does not say when collections ran.
    fn drop_uncollected(&self, chunk: &Chunk, objects: &mut Vec<Survivor>, sink: &mut Sink) {
        if objects.is_empty() || chunk.is_from_jdk() || chunk.types.named("jdk.GCHeapSummary").is_none() {
            return;
        }
        let Some(collection) = self.last_collection else {
            sink.warn(
                "no collection ran during the recording, so its live objects may all be garbage and were left out",
            );
            return objects.clear();
        };
        objects.retain(|object| chunk.header.nanos(collection.saturating_sub(object.born)) >= COLLECTION_LAG_NANOS);
    }
}

fn gauge(unit: &str) -> SeriesKey {
    SeriesKey { temporality: Temporality::Gauge, ..SeriesKey::new("inuse", unit) }
}

struct Survivor {
    key: SeriesKey,
    stack: Stack,
    value: f64,
    /// In ticks.
    born: i64,
}

/// Both recorders sample by bytes allocated, so a small object stands for many others. async-profiler states its
/// interval. The JDK thins its samples as it goes, and what one stands for is unknown.
fn survivor(event: Event, fields: &Object, settings: &Settings, constants: &mut Constants) -> Survivor {
    let (mut key, class, value) = if event == Event::LiveObject {
        let bytes = fields.integer("allocationSize").unwrap_or(0).max(settings.alloc_interval);
        (gauge("bytes"), fields.get("objectClass"), bytes as f64)
    } else {
        (gauge("samples"), fields.get("object").and_then(|object| object.object()?.get("type")), 1.0)
    };
    let class = constants.class(class);
    key.labels.set("class", if class.is_empty() { "unknown" } else { &*class });
    key.thread = constants.thread(fields.get("eventThread")).to_string();
    let born = fields.integer("allocationTime").unwrap_or(0);
    Survivor { key, stack: constants.stack(fields.get("stackTrace")), value, born }
}

#[derive(Clone, Copy)]
struct Block {
    stack: u32,
    bytes: f32,
}

/// A `malloc`, or without a block a `free`.
struct Call {
    time: i64,
    address: i64,
    block: Option<Block>,
}

#[derive(Default)]
struct NativeHeap {
    has_frees: bool,
    is_abandoned: bool,
    /// By address.
    blocks: HashMap<i64, Block>,
    numbers: HashMap<Stack, u32>,
    /// The bytes and the blocks that each stack has in use.
    by_stack: Vec<(Stack, f64, i64)>,
}

impl NativeHeap {
    fn number_of(&mut self, stack: Stack) -> u32 {
        *self.numbers.entry(stack).or_insert_with_key(|stack| {
            self.by_stack.push((stack.clone(), 0.0, 0));
            self.by_stack.len() as u32 - 1
        })
    }

    fn apply(&mut self, mut calls: Vec<Call>, sink: &mut Sink) {
        // Threads write to buffers of their own, so the file is not in order. A `realloc` frees first.
        calls.sort_by_key(|call| (call.time, call.block.is_some()));
        for Call { address, block, .. } in calls {
            // An address that is handed out again was freed, whether or not that was recorded.
            let freed = match block {
                Some(block) => self.blocks.insert(address, block),
                None => self.blocks.remove(&address),
            };
            for (block, sign) in [(block, 1), (freed, -1)] {
                let Some(Block { stack, bytes }) = block else { continue };
                let (_, total, blocks) = &mut self.by_stack[stack as usize];
                *total += sign as f64 * f64::from(bytes);
                *blocks += sign;
            }
            if self.blocks.len() > MAX_BLOCKS {
                sink.warn(format_args!(
                    "over {MAX_BLOCKS} blocks of native memory are in use, so inuse ends here; record with --nativemem 1m"
                ));
                *self = Self { is_abandoned: true, ..Self::default() };
                return;
            }
        }
    }
}
