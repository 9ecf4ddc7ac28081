//! What a recording says about itself: its events, its host, its clock and the build ids of its binaries.
//!
//! A file has these in sections before and after its records. A pipe has them as its first records.

use std::time::Duration;

use byteorder::LittleEndian;
use foldhash::HashMap;
use linux_perf_event_reader::{
    Endianness, PerfEventAttr, RawData, RecordParseInfo, RecordType, get_record_id, get_record_timestamp,
};

use super::fields::{Fields, build_id, text, words};
use super::framing::RawRecord;
use crate::error::{Fault, Place, Result};

/// All of the facts together. Every tracepoint on a thousand processors has 20 MB of ids.
pub(super) const FACT_BYTES: u64 = 64 << 20;
/// Containers may have different files under one path. More than these are taken as not recorded.
const BUILDS_OF_ONE_PATH: usize = 256;

/// A longer `sleep` stands for "until perf is stopped".
const LONGEST_PLAN: Duration = Duration::from_secs(3_600);

const ATTRIBUTES_RECORD: u32 = 64;
const BUILD_ID_RECORD: u32 = 67;
const EVENT_UPDATE_RECORD: u32 = 78;
const FEATURE_RECORD: u32 = 80;

const BUILD_IDS: u64 = 2;
const HOST_NAME: u64 = 3;
const KERNEL_RELEASE: u64 = 4;
const ARCHITECTURE: u64 = 6;
const COMMAND_LINE: u64 = 11;
const EVENT_NAMES: u64 = 12;
const DIRECTORY: u64 = 24;
const CLOCK: u64 = 29;
pub(super) const USED_FEATURES: [u64; 8] =
    [BUILD_IDS, HOST_NAME, KERNEL_RELEASE, ARCHITECTURE, COMMAND_LINE, EVENT_NAMES, DIRECTORY, CLOCK];

#[rustfmt::skip]
const HARDWARE_EVENTS: [&str; 10] = [
    "cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses", "bus-cycles",
    "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles",
];
#[rustfmt::skip]
const SOFTWARE_EVENTS: [&str; 12] = [
    "cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations", "minor-faults", "major-faults",
    "alignment-faults", "emulation-faults", "dummy", "bpf-output", "cgroup-switches",
];

#[derive(Clone)]
pub(super) struct Event {
    pub(super) name: String,
    pub(super) attributes: PerfEventAttr,
    pub(super) layout: RecordParseInfo,
    /// All of its bits. `attributes` has only the older ones.
    pub(super) read_format: u64,
}

impl Event {
    fn parse(bytes: &[u8]) -> Option<(Self, u64)> {
        let (attributes, size) = PerfEventAttr::parse::<_, LittleEndian>(bytes).ok()?;
        let mut fields = Fields(bytes);
        let (kind, _size, config) = (fields.u32()?, fields.u32()?, fields.u64()?);
        let read_format = fields.words(3)?.last()?;
        // A perf that is killed never writes the names.
        let name = match kind {
            0 => HARDWARE_EVENTS.get(usize::from(config as u8)),
            1 => SOFTWARE_EVENTS.get(config as usize),
            _ => None,
        };
        let name = name.map_or_else(|| format!("event-{kind}-{config:#x}"), |&name| name.into());
        let layout = RecordParseInfo::new(&attributes, Endianness::LittleEndian);
        Some((Self { name, attributes, layout, read_format }, size))
    }
}

#[derive(Clone, Default)]
pub(super) struct Facts {
    pub(super) events: Vec<Event>,
    pub(super) host_name: Option<String>,
    pub(super) kernel_release: Option<String>,
    pub(super) architecture: Option<String>,
    /// From the records' clock to UTC, with `perf record -k`.
    pub(super) clock_offset_nanos: Option<i64>,
    /// How long perf was told to record, by a command line that ends in `sleep 30`.
    pub(super) planned_length: Option<Duration>,
    /// An event has an id for each processor or thread.
    events_by_id: HashMap<u64, usize>,
    build_ids_by_path: HashMap<String, Vec<String>>,
    held_bytes: u64,
}

impl Facts {
    pub(super) fn add_event(&mut self, attributes: &[u8], ids: Option<&[u8]>, place: Place) -> Result {
        let damaged = || Fault::malformed(place, "the description of an event is damaged");
        let (event, size) = Event::parse(attributes).ok_or_else(damaged)?;
        let ids = ids.or_else(|| attributes.get(size as usize..)).ok_or_else(damaged)?;
        self.hold(size_of::<Event>() + ids.len())?;
        self.events_by_id.extend(words(ids).map(|id| (id, self.events.len())));
        self.events.push(event);
        Ok(())
    }

    /// Says whether the feature could be read.
    pub(super) fn add_feature(&mut self, feature: u64, bytes: &[u8]) -> Result<bool> {
        self.hold(bytes.len())?;
        if feature == DIRECTORY && Fields(bytes).u64().is_some_and(|version| version > 0) {
            let advice = "record without --threads, or convert it: perf script --header -i FOLDER > app.perf";
            return Err(Fault::Unsupported { what: "a perf recording that is spread over a folder", advice });
        }
        Ok(self.read_feature(feature, Fields(bytes)).is_some())
    }

    /// Takes a record of a pipe that states a fact, and passes over any other. Says `false` of a damaged one.
    pub(super) fn add_record(&mut self, record: &RawRecord) -> Result<bool> {
        let mut fields = Fields(record.body);
        match record.kind {
            ATTRIBUTES_RECORD => self.add_event(record.body, None, record.place).map(|()| true),
            FEATURE_RECORD => fields.u64().map_or(Ok(false), |feature| self.add_feature(feature, fields.0)),
            BUILD_ID_RECORD => self.hold(record.body.len()).map(|()| self.read_build_id(record.misc, fields).is_some()),
            EVENT_UPDATE_RECORD => self.hold(record.body.len()).map(|()| self.read_update(fields).is_some()),
            _ => Ok(true),
        }
    }

    pub(super) fn event_with_id(&self, id: u64) -> Option<usize> {
        self.events_by_id.get(&id).copied()
    }

    /// The event whose layout a record of the kernel's has, and the record's time if it has one.
    pub(super) fn event_and_time(&self, record: &RawRecord) -> Option<(usize, Option<u64>)> {
        let (kind, body) = (RecordType(record.kind), RawData::Single(record.body));
        // Perf gives all events their ids in the same place, and gives the records that it makes up the id 0.
        let event = match get_record_id::<LittleEndian>(kind, body, &self.events.first()?.layout.id_parse_info) {
            Some(id) if id != 0 && self.events.len() > 1 => {
                self.event_with_id(id).or((kind != RecordType::SAMPLE).then_some(0))?
            }
            _ => 0,
        };
        let time = get_record_timestamp::<LittleEndian>(kind, body, &self.events[event].layout);
        Some((event, time.filter(|&time| time != 0 && i64::try_from(time).is_ok())))
    }

    /// The builds that perf found under a path.
    pub(super) fn build_ids(&self, path: &str) -> &[String] {
        self.build_ids_by_path.get(path).map_or(&[], Vec::as_slice)
    }

    fn hold(&mut self, bytes: usize) -> Result {
        self.held_bytes += bytes as u64;
        if self.held_bytes > FACT_BYTES { Err(too_many_facts()) } else { Ok(()) }
    }

    fn read_feature(&mut self, feature: u64, mut fields: Fields) -> Option<()> {
        match feature {
            HOST_NAME => self.host_name = Some(fields.counted_text()?),
            KERNEL_RELEASE => self.kernel_release = Some(fields.counted_text()?),
            ARCHITECTURE => self.architecture = Some(fields.counted_text()?),
            COMMAND_LINE => {
                let words: Vec<String> = (0..fields.u32()?).map(|_| fields.counted_text()).collect::<Option<_>>()?;
                self.planned_length = planned_length(&words);
            }
            BUILD_IDS => {
                while !fields.0.is_empty() {
                    let (_kind, misc, size) = (fields.u32()?, fields.u16()?, fields.u16()?);
                    self.read_build_id(misc, Fields(fields.bytes(size.checked_sub(8)?.into())?))?;
                }
            }
            EVENT_NAMES => {
                let (count, attribute_bytes) = (fields.u32()?, fields.u32()?);
                for position in 0..count as usize {
                    fields.bytes(attribute_bytes.into())?;
                    let (id_count, name) = (fields.u32()?, fields.counted_text()?);
                    let event = fields.words(id_count.into())?.next().and_then(|id| self.event_with_id(id));
                    self.rename(event.unwrap_or(position), name)?;
                }
            }
            CLOCK => {
                let (_version_and_clock, wall, own) = (fields.u64()?, fields.u64()?, fields.u64()?);
                self.clock_offset_nanos = Some(wall.checked_signed_diff(own)?);
            }
            _ => {}
        }
        Some(())
    }

    fn read_build_id(&mut self, misc: u16, mut fields: Fields) -> Option<()> {
        const STATES_LENGTH: u16 = 1 << 15;
        let (_pid, padded) = (fields.u32()?, fields.bytes(24)?);
        let length = if misc & STATES_LENGTH != 0 {
            usize::from(padded[20]).min(20)
        } else {
            20 - 4 * padded[..20].rchunks(4).take_while(|word| word == &[0; 4]).count()
        };
        if let Some(id) = build_id(&padded[..length]) {
            let known = self.build_ids_by_path.entry(text(fields.0)).or_default();
            if known.len() < BUILDS_OF_ONE_PATH && !known.contains(&id) {
                known.push(id);
            }
        }
        Some(())
    }

    fn read_update(&mut self, mut fields: Fields) -> Option<()> {
        const NAME: u64 = 2;
        match (fields.u64()?, self.event_with_id(fields.u64()?)) {
            (NAME, Some(event)) => self.rename(event, text(fields.0)),
            _ => Some(()),
        }
    }

    fn rename(&mut self, event: usize, name: String) -> Option<()> {
        const NAME_BYTES: usize = 1 << 10;
        self.events.get_mut(event)?.name = Some(name).filter(|name| (1..=NAME_BYTES).contains(&name.len()))?;
        Some(())
    }
}

/// Each file of `--switch-output` has the command line of the whole run.
fn planned_length(words: &[String]) -> Option<Duration> {
    let [before @ .., program, seconds] = words else { return None };
    let is_whole_run = before.iter().all(|word| !word.starts_with("--switch-output"));
    let seconds = seconds.trim_end_matches('s').parse().ok().filter(|_| program.rsplit('/').next() == Some("sleep"))?;
    Duration::try_from_secs_f64(seconds).ok().filter(|&length| is_whole_run && length <= LONGEST_PLAN)
}

pub(super) fn too_many_facts() -> Fault {
    Fault::size_limit("the size of the recording's headers", FACT_BYTES)
}
