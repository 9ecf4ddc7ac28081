//! Reads the rows of `gc_events`, `counters` and `heap_classes` back into each process's evidence.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use tepui_schemas::columns::{LabelColumns, TIME};
use tepui_schemas::tables::{Projection, counters, gc_events, heap_classes};
use tepui_schemas::{Labels, Selector, Table, Timestamp};

use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use tepui_analysis::memory::{Collection, Evidence, Histogram, Reading};

type ByLabels = BTreeMap<Labels, Evidence>;
type Decode = fn(&RecordBatch, &mut ByLabels) -> Result<(), ArrowError>;

pub(super) async fn read(context: &QueryContext, selector: &Selector) -> Result<ByLabels, QueryError> {
    let of_readings = Projection::new(Table::Counters, &[&counters::NAME, &counters::SOURCE, &counters::VALUE]);
    // With the bytes that a decoded row takes.
    let tables: [(Projection, Decode, usize); 3] = [
        (Table::GcEvents.into(), collections, 400),
        (of_readings, readings, 64),
        (Table::HeapClasses.into(), classes, 128),
    ];
    let mut all = ByLabels::new();
    for (projection, decode, row_bytes) in tables {
        let batches = context.events(projection, selector).await?;
        context.reserve(batches.iter().map(RecordBatch::num_rows).sum::<usize>() * row_bytes)?;
        let add = move || {
            for batch in &batches {
                decode(batch, &mut all)?;
            }
            Ok::<_, ArrowError>(all)
        };
        all = compute(add).await??;
    }
    Ok(all)
}

/// Hands each row over with its time and the evidence of its labels.
fn each_row(
    batch: &RecordBatch,
    all: &mut ByLabels,
    mut take: impl FnMut(usize, Timestamp, &mut Evidence),
) -> Result<(), ArrowError> {
    let (labels, times) = (LabelColumns::of(batch)?, TIME.of(batch)?);
    let rows: Vec<usize> = (0..batch.num_rows()).collect();
    for alike in rows.chunk_by(|&a, &b| labels.pairs(a).eq(labels.pairs(b))) {
        let evidence = all.entry(labels.labels(alike[0])).or_default();
        for &row in alike {
            take(row, Timestamp::from_micros(times.value(row)), evidence);
        }
    }
    Ok(())
}

fn collections(batch: &RecordBatch, all: &mut ByLabels) -> Result<(), ArrowError> {
    let mut events = gc_events::decoder().decode(batch)?;
    each_row(batch, all, |row, time, evidence| {
        let mut event = std::mem::take(&mut events[row]);
        for seconds in [&mut event.uptime, &mut event.pause_seconds, &mut event.duration_seconds] {
            *seconds = seconds.filter(|value| value.is_finite());
        }
        evidence.collections.push(Collection { time, event });
    })
}

fn readings(batch: &RecordBatch, all: &mut ByLabels) -> Result<(), ArrowError> {
    let (names, sources) = (counters::NAME.of(batch)?, counters::SOURCE.of(batch)?);
    let values = counters::VALUE.of(batch)?;
    each_row(batch, all, |row, time, evidence| {
        evidence.readings.push(Reading::new(time, sources.value(row), names.value(row), values.value(row)));
    })
}

fn classes(batch: &RecordBatch, all: &mut ByLabels) -> Result<(), ArrowError> {
    let (snapshots, sources) = (heap_classes::SNAPSHOT_ID.of(batch)?, heap_classes::SOURCE.of(batch)?);
    let names = heap_classes::CLASS.of(batch)?;
    let (instances, bytes) = (heap_classes::INSTANCES.of(batch)?, heap_classes::BYTES.of(batch)?);
    each_row(batch, all, |row, time, evidence| {
        let fresh = || Histogram { time, source: sources.value(row).into(), ..Histogram::default() };
        let histogram = evidence.histograms.entry(snapshots.value(row).into()).or_insert_with(fresh);
        // A class has a row for each of its loaders.
        let class = histogram.classes.entry(names.value(row).into()).or_default();
        *class = (class.0 + instances.value(row) as f64, class.1 + bytes.value(row) as f64);
    })
}
