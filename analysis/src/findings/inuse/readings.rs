//! Keeps a bounded summary of each process's in-use profiles, and finds where the process restarted.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tepui_schemas::{Labels, NATIVE_MEMORY, SeriesKey, Stack, Timestamp};

use crate::app_frames::OwnCode;

/// Of each profile. A site that is not among them holds under 3% of the heap.
const MOST_SITES: usize = 32;
/// With more than this, a process's profiles are thinned to [`READINGS_PER_DOUBLING`] each time that their age doubles.
/// The latest run then keeps its detail, however short it is beside the range.
const MOST_READINGS: usize = 192;
const READINGS_PER_DOUBLING: i64 = 8;
/// Go's profile is that of its last collection, and it forces one after two minutes.
const LONGEST_STALE_SECONDS: f64 = 125.0;
/// A heap that falls below this share of the profile before may be a new process's.
const SUDDEN_FALL: f64 = 0.7;

/// What a profile covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Coverage {
    /// The whole heap, as Go's does.
    Heap,
    /// The bytes allocated on the heap since a recording began. Older ones may leak unseen.
    RecordedHeap,
    /// The same, as a number of samples.
    RecordedObjects,
    /// The same, outside the heap.
    RecordedNative,
}

impl Coverage {
    /// Of a series of the type `inuse`. Only JFR's survivors have a class.
    pub fn of(key: &SeriesKey) -> Self {
        match (key.unit.as_str(), key.labels.get("class")) {
            _ if key.labels.get(NATIVE_MEMORY.0) == NATIVE_MEMORY.1 => Self::RecordedNative,
            ("bytes", "") => Self::Heap,
            ("bytes", _) => Self::RecordedHeap,
            _ => Self::RecordedObjects,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Process {
    pub labels: Labels,
    pub coverage: Coverage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(u32);

/// The function that allocations are charged to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Site {
    pub(super) name: String,
    pub(super) is_own: bool,
}

/// One profile, or the part of it that one block has.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub in_use: HashMap<SiteId, f64>,
    /// Since the process started, if the profile says.
    pub allocated: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Reading {
    pub(super) time: Timestamp,
    pub(super) total: f64,
    allocated: Option<f64>,
    /// The largest first.
    pub(super) sites: Vec<(SiteId, f32)>,
}

impl Reading {
    fn add(&mut self, Snapshot { mut in_use, allocated }: Snapshot) {
        self.total += in_use.values().map(|bytes| bytes.round()).sum::<f64>();
        self.allocated = allocated.map(|bytes| bytes + self.allocated.unwrap_or(0.0)).or(self.allocated);
        for &(site, bytes) in &self.sites {
            *in_use.entry(site).or_default() += f64::from(bytes);
        }
        self.sites = in_use.into_iter().map(|(site, bytes)| (site, bytes as f32)).collect();
        self.sites.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        self.sites.truncate(MOST_SITES);
        self.sites.shrink_to_fit();
    }

    /// A site that was cut off is given the most that it can have had, so that its rise is never overstated.
    pub(super) fn bytes_of(&self, site: SiteId) -> f64 {
        let kept = self.sites.iter().find(|(other, _)| *other == site).or(self.sites.get(MOST_SITES - 1));
        kept.map_or(0.0, |(_, bytes)| f64::from(*bytes))
    }

    /// Whether no collection need have run since `earlier`.
    fn repeats(&self, earlier: &Self) -> bool {
        (self.allocated, &self.sites) == (earlier.allocated, &earlier.sites)
            && earlier.time.seconds_until(self.time) < LONGEST_STALE_SECONDS
    }
}

/// One service's profiles, which may be added in any order.
#[derive(Default)]
pub struct Readings {
    sites: Vec<Site>,
    ids: HashMap<Site, SiteId>,
    pub(super) processes: BTreeMap<Process, Vec<Reading>>,
}

impl Readings {
    /// The user's function nearest the leaf, or else the function that called the allocator.
    pub fn site_of(&mut self, stack: &Stack, own_code: &mut OwnCode) -> SiteId {
        // Every allocation of a class goes through its constructor, so the caller says more.
        let frames = own_code.frames(stack);
        let own =
            frames.iter().rfind(|frame| !frame.name().ends_with(".<init>")).or(frames.last()).map(|frame| frame.name());
        let caller = || stack.names().rfind(|name| !name.starts_with("runtime.") && !name.contains("alloc"));
        let name = own.or_else(caller).or_else(|| stack.names().next_back()).unwrap_or_default();
        *self.ids.entry(Site { name: name.into(), is_own: own.is_some() }).or_insert_with_key(|site| {
            self.sites.push(site.clone());
            SiteId(self.sites.len() as u32 - 1)
        })
    }

    pub(super) fn site(&self, id: SiteId) -> &Site {
        &self.sites[id.0 as usize]
    }

    pub fn add(&mut self, process: &Process, time: Timestamp, snapshot: Snapshot) {
        let readings = self.processes.entry(process.clone()).or_default();
        let position = readings.binary_search_by_key(&time, |reading| reading.time).unwrap_or_else(|position| {
            readings.insert(position, Reading { time, ..Reading::default() });
            position
        });
        readings[position].add(snapshot);
        if readings.len() > MOST_READINGS {
            let newest = readings[readings.len() - 1].time.micros();
            readings.dedup_by_key(|reading| {
                let time = reading.time.micros();
                let power = (newest.saturating_sub(time) / READINGS_PER_DOUBLING).max(1).ilog2();
                (power, time >> power)
            });
        }
    }

    /// At most what it takes in memory.
    pub fn bytes(&self) -> usize {
        let readings: usize = self.processes.values().map(Vec::len).sum();
        readings * (2 * size_of::<Reading>() + MOST_SITES * size_of::<(SiteId, f32)>()) + self.sites.len() * 256
    }
}

/// The profiles from one start of a process to the next, without those that repeat the one before.
pub(super) struct Run<'a> {
    pub(super) readings: Vec<&'a Reading>,
    pub(super) last_seen: Timestamp,
    /// It begins at a fall that may as well have been the process letting go of its memory.
    pub(super) is_start_in_doubt: bool,
}

/// Oldest first.
pub(super) fn runs(readings: &[Reading]) -> Vec<Run<'_>> {
    let mut runs: Vec<Run> = Vec::new();
    for reading in readings.iter().filter(|reading| !reading.sites.is_empty()) {
        let restarted = runs.last().map_or(Some(true), |run| has_restarted(&run.readings, reading));
        match runs.last_mut().filter(|_| restarted == Some(false)) {
            Some(run) => {
                run.last_seen = reading.time;
                if !run.readings.last().is_some_and(|earlier| reading.repeats(earlier)) {
                    run.readings.push(reading);
                }
            }
            None => runs.push(Run {
                readings: vec![reading],
                last_seen: reading.time,
                is_start_in_doubt: restarted.is_none(),
            }),
        }
    }
    runs
}

/// Agents send what was allocated as differences, which hide a restart. But the objects that a process keeps for good
/// were sampled once, so their sites read the same in every profile, to the byte. A new process draws them anew.
fn has_restarted(run: &[&Reading], next: &Reading) -> Option<bool> {
    let last = run.last()?;
    if let Some((before, after)) = last.allocated.zip(next.allocated) {
        return Some(after < 0.99 * before);
    }
    if next.total >= SUDDEN_FALL * last.total {
        return Some(false);
    }
    let later_half = &run[(run.len() - 1) / 2..];
    let is_fixed = |entry: &&(SiteId, f32)| {
        let explains_fall = f64::from(entry.1) - next.bytes_of(entry.0) > (last.total - next.total) / 2.0;
        later_half.len() > 1 && !explains_fall && later_half.iter().all(|reading| reading.sites.contains(entry))
    };
    let fixed: Vec<_> = last.sites.iter().filter(is_fixed).collect();
    let changed = fixed.iter().filter(|entry| !next.sites.contains(entry)).count();
    (!fixed.is_empty()).then_some(3 * changed >= fixed.len())
}
