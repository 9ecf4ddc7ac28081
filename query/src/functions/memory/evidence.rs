//! The fold that assesses each process from its rows in `gc_events`, `counters` and `heap_classes`.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tepui_analysis::memory::{
    Assessment, Collection, Container, EventView, Evidence, Histogram, ProcessReading, Reading, assess,
};
use tepui_schemas::columns::TIME;
use tepui_schemas::tables::{AnyColumn, Projection, counters, gc_events, heap_classes};
use tepui_schemas::{Labels, Selector, Table, Timestamp, process_memory};

use crate::error::compute;
use crate::scan::{Fold, ProcessRows, Reader, optional};
use crate::{AppFrames, QueryError};

/// What a row takes while its process is assessed.
const BYTES_PER_DECODED_ROW: usize = 400;

type Decode = for<'a> fn(&'a RecordBatch, &mut Evidence<'a>) -> Result<(), ArrowError>;

/// Each table, the columns that are read of it, and what decodes them.
const INPUTS: [(Table, &[&dyn AnyColumn], Decode); 3] = [
    (Table::GcEvents, COLLECTION_COLUMNS, collections),
    (Table::Counters, &[&counters::NAME, &counters::PROVIDER, &counters::SOURCE, &counters::VALUE], readings),
    (Table::HeapClasses, CLASS_COLUMNS, classes),
];

#[derive(Serialize, Deserialize)]
pub(in crate::functions) struct Assess {
    pub(super) container: Container,
    pub(super) app_frames: Arc<AppFrames>,
}

impl Fold for Assess {
    const NAME: &str = "memory";
    type Part = Vec<Assessment>;

    fn tables(_: &Selector) -> &'static [Table] {
        &[Table::GcEvents, Table::Counters, Table::HeapClasses]
    }

    async fn run(self, reader: Reader) -> Result<Vec<Assessment>, QueryError> {
        let (mut all, job) = (Vec::new(), Arc::new(self));
        let (results, working) =
            (reader.node.reservation("verdicts on memory"), reader.node.reservation("one process"));
        let mut passes = reader.by_process(INPUTS.map(|(table, own, _)| Projection::only(table, own).coded()).into());
        while let Some(pass) = passes.try_next().await? {
            let rows = |process: &ProcessRows| process.values().flatten().flatten().map(RecordBatch::num_rows).sum();
            working.try_resize(BYTES_PER_DECODED_ROW * pass.processes.iter().map(rows).max().unwrap_or(0))?;
            let job = job.clone();
            let assess_all = move || {
                let whole_pass = pass;
                whole_pass.processes.iter().map(|rows| job.assess(rows)).collect::<Result<Vec<_>, _>>()
            };
            for assessment in compute(assess_all).await??.into_iter().flatten() {
                results.try_grow(assessment.bytes())?;
                all.push(assessment);
            }
        }
        Ok(all)
    }
}

impl Assess {
    fn assess(&self, process: &ProcessRows) -> Result<Vec<Assessment>, ArrowError> {
        let mut all: BTreeMap<Labels, Evidence> = BTreeMap::new();
        for (labels, tables) in process {
            let evidence = all.entry(labels.clone()).or_default();
            for ((.., decode), batches) in INPUTS.iter().zip(tables) {
                batches.iter().try_for_each(|batch| decode(batch, evidence))?;
            }
        }
        Ok(assess(all, self.container, |labels, class| self.app_frames.of(labels.service()).has_class(class)))
    }
}

fn times(batch: &RecordBatch) -> Result<impl Iterator<Item = (usize, Timestamp)>, ArrowError> {
    Ok(TIME.of(batch)?.values().iter().map(|&micros| Timestamp::from_micros(micros)).enumerate())
}

const COLLECTION_COLUMNS: &[&dyn AnyColumn] = {
    use gc_events::*;
    &[
        &UPTIME,
        &COLLECTOR,
        &SCOPE,
        &CAUSE,
        &PAUSE_SECONDS,
        &BEFORE_BYTES,
        &AFTER_BYTES,
        &CAPACITY_BYTES,
        &LIMIT_BYTES,
        &LIVE_BYTES,
        &ALLOCATED_BYTES,
        &DURATION_SECONDS,
        &GC_ID,
        &SOURCE,
        &METASPACE_BYTES,
        &METASPACE_LIMIT_BYTES,
        &OLD_BYTES,
        &OLD_CAPACITY_BYTES,
        &FAILURE,
    ]
};

fn collections<'a>(batch: &'a RecordBatch, evidence: &mut Evidence<'a>) -> Result<(), ArrowError> {
    use gc_events::*;
    let (collectors, scopes, causes) = (COLLECTOR.coded(batch)?, SCOPE.coded(batch)?, CAUSE.coded(batch)?);
    let (uptimes, pauses, durations) = (UPTIME.of(batch)?, PAUSE_SECONDS.of(batch)?, DURATION_SECONDS.of(batch)?);
    let (before, after, capacities) = (BEFORE_BYTES.of(batch)?, AFTER_BYTES.of(batch)?, CAPACITY_BYTES.of(batch)?);
    let (limits, live, allocated) = (LIMIT_BYTES.of(batch)?, LIVE_BYTES.of(batch)?, ALLOCATED_BYTES.of(batch)?);
    let (numbers, sources) = (GC_ID.of(batch)?, SOURCE.coded(batch)?);
    let (metaspace, metaspace_limits) = (METASPACE_BYTES.of(batch)?, METASPACE_LIMIT_BYTES.of(batch)?);
    let (old, old_capacities, failures) = (OLD_BYTES.of(batch)?, OLD_CAPACITY_BYTES.of(batch)?, FAILURE.coded(batch)?);
    evidence.collections.extend(times(batch)?.map(|(row, time)| {
        let seconds = |column| optional(column, row).filter(|value: &f64| value.is_finite());
        let event = EventView {
            uptime: seconds(uptimes),
            collector: collectors.get(row).unwrap_or_default(),
            scope: scopes.get(row).unwrap_or_default(),
            cause: causes.get(row),
            pause_seconds: seconds(pauses),
            before_bytes: optional(before, row),
            after_bytes: optional(after, row),
            capacity_bytes: optional(capacities, row),
            limit_bytes: optional(limits, row),
            live_bytes: optional(live, row),
            allocated_bytes: optional(allocated, row),
            duration_seconds: seconds(durations),
            gc_id: optional(numbers, row),
            source: sources.get(row).unwrap_or_default(),
            metaspace_bytes: optional(metaspace, row),
            metaspace_limit_bytes: optional(metaspace_limits, row),
            old_bytes: optional(old, row),
            old_capacity_bytes: optional(old_capacities, row),
            failure: failures.get(row),
        };
        Collection { time, event }
    }));
    Ok(())
}

fn readings<'a>(batch: &'a RecordBatch, evidence: &mut Evidence<'a>) -> Result<(), ArrowError> {
    use counters::*;
    let (names, providers, sources) = (NAME.coded(batch)?, PROVIDER.coded(batch)?, SOURCE.coded(batch)?);
    let values = VALUE.of(batch)?;
    for (row, time) in times(batch)? {
        let (name, value) = (names.get(row).unwrap_or_default(), values.value(row));
        match providers.get(row) {
            Some(process_memory::PROVIDER) => evidence.process_readings.push(ProcessReading { time, name, value }),
            _ => evidence.readings.push(Reading::new(time, sources.get(row).unwrap_or_default(), name, value)),
        }
    }
    Ok(())
}

const CLASS_COLUMNS: &[&dyn AnyColumn] = {
    use heap_classes::*;
    &[&SNAPSHOT_ID, &SOURCE, &CLASS, &INSTANCES, &BYTES, &RETAINED_BYTES]
};

fn classes(batch: &RecordBatch, evidence: &mut Evidence) -> Result<(), ArrowError> {
    use heap_classes::*;
    let (snapshots, sources, names) = (SNAPSHOT_ID.coded(batch)?, SOURCE.coded(batch)?, CLASS.coded(batch)?);
    let (instances, bytes, retained) = (INSTANCES.of(batch)?, BYTES.of(batch)?, RETAINED_BYTES.of(batch)?);
    for (row, time) in times(batch)? {
        let [snapshot, source, name] = [snapshots, sources, names].map(|column| column.get(row).unwrap_or_default());
        let fresh = || Histogram { time, source: source.into(), ..Histogram::default() };
        let histogram = evidence.histograms.entry(snapshot.into()).or_insert_with(fresh);
        histogram.is_of_a_dump |= optional(retained, row).is_some();
        // A class has a row for each of its loaders.
        let class = histogram.classes.entry(name.into()).or_default();
        *class = (class.0 + instances.value(row) as f64, class.1 + bytes.value(row) as f64);
    }
    Ok(())
}
