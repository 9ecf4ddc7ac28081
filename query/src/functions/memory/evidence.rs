//! Reads the rows of `gc_events`, `counters` and `heap_classes` back into each process's evidence.

use std::collections::BTreeMap;

use arrow::array::{Array, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::error::ArrowError;
use tepui_schemas::columns::{LabelColumns, column};
use tepui_schemas::{GcEvent, Labels, Selector, Table, Timestamp};

use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use tepui_analysis::memory::{Collection, Evidence, Histogram, Reading};

type ByLabels = BTreeMap<Labels, Evidence>;
type Decode = fn(&RecordBatch, &mut ByLabels) -> Result<(), ArrowError>;

pub(super) async fn read(context: &QueryContext, selector: &Selector) -> Result<ByLabels, QueryError> {
    // With the bytes that a decoded row takes.
    let tables: [(Table, Decode, usize); 3] =
        [(Table::GcEvents, collections, 400), (Table::Counters, readings, 64), (Table::HeapClasses, classes, 128)];
    let mut all = ByLabels::new();
    for (table, decode, row_bytes) in tables {
        let batches = context.rows(table, selector).await?;
        context.reserve(batches.iter().map(RecordBatch::num_rows).sum::<usize>() * row_bytes)?;
        all = compute(move || batches.iter().try_for_each(|batch| decode(batch, &mut all)).map(|()| all)).await??;
    }
    Ok(all)
}

/// Hands each row over with its time and the evidence of its labels.
fn each_row(
    batch: &RecordBatch,
    all: &mut ByLabels,
    mut take: impl FnMut(usize, Timestamp, &mut Evidence),
) -> Result<(), ArrowError> {
    let (labels, times) = (LabelColumns::of(batch)?, column::<TimestampMicrosecondArray>(batch, "time")?);
    let rows: Vec<usize> = (0..batch.num_rows()).collect();
    for alike in rows.chunk_by(|&a, &b| labels.pairs(a).eq(labels.pairs(b))) {
        let evidence = all.entry(labels.labels(alike[0])).or_default();
        alike.iter().for_each(|&row| take(row, Timestamp::from_micros(times.value(row)), evidence));
    }
    Ok(())
}

fn collections(batch: &RecordBatch, all: &mut ByLabels) -> Result<(), ArrowError> {
    let texts = |name| column::<StringArray>(batch, name);
    let integers =
        |name| column::<Int64Array>(batch, name).map(|all| move |row| all.is_valid(row).then(|| all.value(row)));
    let doubles = |name| {
        let all = column::<Float64Array>(batch, name)?;
        Ok::<_, ArrowError>(move |row| all.is_valid(row).then(|| all.value(row)).filter(|value| value.is_finite()))
    };
    let (collectors, scopes, causes, sources) =
        (texts("collector")?, texts("scope")?, texts("cause")?, texts("source")?);
    let (uptime, pause, duration) = (doubles("uptime")?, doubles("pause_seconds")?, doubles("duration_seconds")?);
    let (before, after, capacity) = (integers("before_bytes")?, integers("after_bytes")?, integers("capacity_bytes")?);
    let (limit, live, allocated) = (integers("limit_bytes")?, integers("live_bytes")?, integers("allocated_bytes")?);
    let gc_id = integers("gc_id")?;
    each_row(batch, all, |row, time, evidence| {
        let event = GcEvent {
            uptime: uptime(row),
            collector: collectors.value(row).into(),
            scope: scopes.value(row).into(),
            cause: causes.is_valid(row).then(|| causes.value(row).into()),
            pause_seconds: pause(row),
            duration_seconds: duration(row),
            before_bytes: before(row),
            after_bytes: after(row),
            capacity_bytes: capacity(row),
            limit_bytes: limit(row),
            live_bytes: live(row),
            allocated_bytes: allocated(row),
            gc_id: gc_id(row),
            source: sources.value(row).into(),
            ..GcEvent::default()
        };
        evidence.collections.push(Collection { time, event });
    })
}

fn readings(batch: &RecordBatch, all: &mut ByLabels) -> Result<(), ArrowError> {
    let (names, sources) = (column::<StringArray>(batch, "name")?, column::<StringArray>(batch, "source")?);
    let values = column::<Float64Array>(batch, "value")?;
    each_row(batch, all, |row, time, evidence| {
        evidence.readings.push(Reading::new(time, sources.value(row), names.value(row), values.value(row)));
    })
}

fn classes(batch: &RecordBatch, all: &mut ByLabels) -> Result<(), ArrowError> {
    let texts = |name| column::<StringArray>(batch, name);
    let (snapshots, names, sources) = (texts("snapshot_id")?, texts("class")?, texts("source")?);
    let (instances, bytes) = (column::<Int64Array>(batch, "instances")?, column::<Int64Array>(batch, "bytes")?);
    each_row(batch, all, |row, time, evidence| {
        let fresh = || Histogram { time, source: sources.value(row).into(), ..Histogram::default() };
        let histogram = evidence.histograms.entry(snapshots.value(row).into()).or_insert_with(fresh);
        // A class has a row for each of its loaders.
        let class = histogram.classes.entry(names.value(row).into()).or_default();
        *class = (class.0 + instances.value(row) as f64, class.1 + bytes.value(row) as f64);
    })
}
