//! The results of the memory analysis, as SQL shows them. `docs/memory.md` describes each column for users.

use tepui_schemas::{Timestamp, row};

use super::assess::Assessment;
use super::judge::MemoryVerdict;
use super::run::{Area, FloorScope};
use super::trend::Floor;
use crate::findings::Urgency;

/// Rows of `memory_classes` for one process.
const LISTED_CLASSES: usize = 20;

row! {
    /// A row of `memory`: the verdict on one process.
    pub struct MemoryRow {
        pub service: String,
        pub host: String,
        pub instance: String,
        pub verdict: MemoryVerdict,
        pub floor_scope: Option<FloorScope>,
        pub floor_bytes: Option<f64>,
        pub slope_bytes_per_s: Option<f64>,
        pub alloc_bytes_per_s: Option<f64>,
        pub seconds_to_limit: Option<f64>,
        pub growing_class: Option<String>,
        pub urgency: Option<Urgency>,
        pub reason: String,
        /// The evidence that would settle the verdict, or name the class.
        pub missing: Option<String>,
        pub notes: Vec<String>,
        /// Unique among the rows of one answer. The floors and classes refer to it.
        pub process: String,
        pub release: String,
        pub source: String,
        pub collector: String,
        pub first_time: Timestamp,
        pub last_time: Timestamp,
        pub restarts: usize,
        pub floors: usize,
        pub slope_low: Option<f64>,
        pub slope_high: Option<f64>,
        pub limit_bytes: Option<f64>,
        pub collections: Option<i64>,
        pub induced_collections: Option<i64>,
        pub gc_time_share: Option<f64>,
        pub max_pause_seconds: Option<f64>,
        pub gen0_collections: Option<i64>,
        pub gen1_collections: Option<i64>,
        pub gen2_collections: Option<i64>,
        pub large_object_bytes: Option<f64>,
        pub pinned_object_bytes: Option<f64>,
        pub free_share: Option<f64>,
        pub large_object_churn: Option<bool>,
        pub fragmented: Option<bool>,
        pub container_bytes: Option<f64>,
        pub footprint_bytes: Option<f64>,
        pub outside_heap_bytes: Option<f64>,
        pub largest_heap_bytes: Option<f64>,
 /// What the floor, the slope and the limit are of.
 pub area: Area,
    }
}

impl MemoryRow {
    pub fn of(assessment: &Assessment) -> Self {
        let Assessment { labels, run, judgement, container, .. } = assessment;
        let clr = run.clr.as_ref();
        let [gen0_collections, gen1_collections, gen2_collections] = clr.map(|clr| clr.collections).unwrap_or_default();
        let (slope_low, slope_high) = judgement.rates().unzip();
        Self {
            service: labels.service().into(),
            host: labels.get("host").into(),
            instance: labels.get("instance").into(),
            verdict: judgement.verdict,
            floor_scope: judgement.floor_bytes().map(|_| judgement.used.scope),
            floor_bytes: judgement.floor_bytes(),
            slope_bytes_per_s: judgement.line.map(|line| line.slope),
            alloc_bytes_per_s: run.alloc_bytes_per_s,
            seconds_to_limit: assessment.seconds_to_limit(),
            growing_class: assessment.growing_class().map(String::from),
            urgency: assessment.urgency(),
            reason: assessment.reason(),
            missing: assessment.missing(),
            notes: assessment.notes(),
            process: assessment.process.clone(),
            release: labels.get("release").into(),
            source: run.source.clone(),
            collector: run.collector.clone(),
            first_time: run.first,
            last_time: run.last,
            restarts: assessment.restarts,
            floors: judgement.used.floors.len(),
            slope_low,
            slope_high,
            limit_bytes: assessment.limit_bytes(),
            collections: run.collections,
            induced_collections: run.induced.as_ref().map(|(count, _)| *count),
            gc_time_share: run.gc_time_share,
            max_pause_seconds: run.max_pause_seconds,
            gen0_collections,
            gen1_collections,
            gen2_collections,
            large_object_bytes: clr.and_then(|clr| clr.large_object_bytes),
            pinned_object_bytes: clr.and_then(|clr| clr.pinned_object_bytes),
            free_share: clr.and_then(|clr| clr.free_share),
            large_object_churn: clr.map(|clr| clr.large_object_churn),
            fragmented: clr.map(|clr| clr.fragmented),
            container_bytes: container.limit_bytes,
            footprint_bytes: container.footprint_bytes,
            outside_heap_bytes: container.outside_heap(run),
            largest_heap_bytes: container.largest_heap(run),
            area: judgement.area,
        }
    }
}

row! {
    /// A row of `memory_floors`: the heap in use after one collection.
    pub struct MemoryFloorRow {
        pub process: String,
        pub service: String,
        pub host: String,
        pub instance: String,
        pub time: Timestamp,
        /// Since the first evidence of the run.
        pub seconds: f64,
        pub scope: FloorScope,
        pub bytes: f64,
        /// The verdict rests on it.
        pub used: bool,
        pub trend_bytes: Option<f64>,
    }
}

impl MemoryFloorRow {
    /// Every floor that was used, and an even sample of those of other scopes, in order of time.
    pub fn all_of(assessment: &Assessment) -> Vec<Self> {
        let Assessment { labels, run, judgement, .. } = assessment;
        // The agent may have read the process before its first collection.
        let origin = judgement.used.floors.first().map_or(0.0, |floor| floor.seconds.min(0.0));
        let row = |floor: &Floor, scope| Self {
            process: assessment.process.clone(),
            service: labels.service().into(),
            host: labels.get("host").into(),
            instance: labels.get("instance").into(),
            time: run.time_at(floor.seconds),
            seconds: floor.seconds - origin,
            scope,
            bytes: floor.bytes,
            used: false,
            trend_bytes: None,
        };
        let mut rows = Vec::new();
        for floor in &judgement.used.floors {
            let line = judgement.line.filter(|line| (line.from..=line.to).contains(&floor.seconds));
            let trend_bytes = line.map(|line| line.at(floor.seconds));
            rows.push(Self { used: true, trend_bytes, ..row(floor, judgement.used.scope) });
        }
        let of_the_heap = run.thorough.iter().chain([&run.partial]).filter(|_| judgement.area == Area::Heap);
        for other in of_the_heap.filter(|other| other.scope != judgement.used.scope) {
            rows.extend(other.floors.iter().map(|floor| row(floor, other.scope)));
        }
        rows.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        rows
    }
}

row! {
    /// A row of `memory_classes`: a class that grew from the first histogram to the last.
    pub struct MemoryClassRow {
        pub process: String,
        pub service: String,
        pub host: String,
        pub instance: String,
        pub class: String,
        pub application: bool,
        pub instances: f64,
        pub bytes: f64,
        pub instances_gained: f64,
        pub bytes_gained: f64,
    }
}

impl MemoryClassRow {
    /// The classes that gained most, and the one that the verdict names wherever it ranks.
    pub fn all_of(assessment: &Assessment) -> Vec<Self> {
        let named = assessment.growing_class();
        let mut rows = Vec::new();
        for (rank, growth) in assessment.grown.iter().enumerate() {
            if rank < LISTED_CLASSES || Some(growth.class.as_str()) == named {
                rows.push(Self {
                    process: assessment.process.clone(),
                    service: assessment.labels.service().into(),
                    host: assessment.labels.get("host").into(),
                    instance: assessment.labels.get("instance").into(),
                    class: growth.class.clone(),
                    application: growth.is_application,
                    instances: growth.instances,
                    bytes: growth.bytes,
                    instances_gained: growth.instances_gained,
                    bytes_gained: growth.bytes_gained,
                });
            }
        }
        rows
    }
}
