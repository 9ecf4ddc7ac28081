//! `memory`, and the floors and classes behind its verdicts.

mod allocations;
mod evidence;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tepui_schemas::Selector;

use super::{Arguments, Columns, Function};
use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use tepui_analysis::memory::units::parse_size;
use tepui_analysis::memory::{Assessment, Container, Growth, LIMIT_LABEL, PlottedFloor, assess};

/// Rows of `memory_classes` for one process.
const CLASSES: usize = 20;

/// An assessment, with its sentences written out.
struct Verdict {
    of: Assessment,
    reason: String,
    missing: Option<String>,
    notes: Vec<String>,
}

type Detail<Row> = (Arc<Assessment>, Row);

pub(super) fn all() -> Vec<Function> {
    let floor_columns = detail_columns::<PlottedFloor>()
        .time("time", |(of, row)| Some(of.run.first.plus_micros((row.floor.seconds * 1e6) as i64)))
        .double("seconds", |(_, row)| Some(row.floor.seconds))
        .text("scope", |(_, row)| Some(row.scope))
        .double("bytes", |(_, row)| Some(row.floor.bytes))
        .boolean("used", |(_, row)| Some(row.used))
        .double("trend_bytes", |(_, row)| row.trend_bytes);
    let class_columns = detail_columns::<Growth>()
        .text("class", |(_, row)| Some(&row.class))
        .boolean("application", |(_, row)| Some(row.is_application))
        .double("instances", |(_, row)| Some(row.instances))
        .double("bytes", |(_, row)| Some(row.bytes))
        .double("instances_gained", |(_, row)| Some(row.instances_gained))
        .double("bytes_gained", |(_, row)| Some(row.bytes_gained));
    let mut functions = vec![
        Function::new("memory(selector [, container_limit [, footprint]])", verdict_columns(), memory),
        Function::new("memory_floors(selector [, container_limit [, footprint]])", floor_columns, floors),
        Function::new("memory_classes(selector)", class_columns, classes),
    ];
    functions.extend(allocations::all());
    functions
}

fn detail_columns<Row: 'static>() -> Columns<Detail<Row>> {
    let columns = Columns::<Detail<Row>>::new().text("process", |(of, _)| Some(&of.process));
    let label = |columns: Columns<Detail<Row>>, name| columns.text(name, move |(of, _)| Some(of.labels.get(name)));
    ["service", "host", "instance"].into_iter().fold(columns, label)
}

fn verdict_columns() -> Columns<Verdict> {
    let label = |columns: Columns<Verdict>, name| columns.text(name, move |row| Some(row.of.labels.get(name)));
    ["service", "host", "instance"]
        .into_iter()
        .fold(Columns::new(), label)
        .text("verdict", |row| Some(row.of.judgement.verdict.name()))
        .text("floor_scope", |row| row.of.judgement.floor_bytes().map(|_| row.of.judgement.used.scope))
        .double("floor_bytes", |row| row.of.judgement.floor_bytes())
        .double("slope_bytes_per_s", |row| Some(row.of.judgement.line?.slope))
        .double("alloc_bytes_per_s", |row| row.of.run.alloc_bytes_per_s)
        .double("seconds_to_limit", |row| row.of.seconds_to_limit())
        .text("growing_class", |row| row.of.growing_class())
        .text("urgency", |row| row.of.urgency())
        .text("reason", |row| Some(&row.reason))
        .text("missing", |row| row.missing.as_deref())
        .names("notes", |row| row.notes.iter().map(String::as_str).collect())
        .text("process", |row| Some(&row.of.process))
        .text("release", |row| Some(row.of.labels.get("release")))
        .text("source", |row| Some(&row.of.run.source))
        .text("collector", |row| Some(&row.of.run.collector))
        .time("first_time", |row| Some(row.of.run.first))
        .time("last_time", |row| Some(row.of.run.last))
        .integer("restarts", |row| Some(row.of.restarts as i64))
        .integer("floors", |row| Some(row.of.judgement.used.floors.len() as i64))
        .double("slope_low", |row| Some(row.of.judgement.line?.bounds().0))
        .double("slope_high", |row| Some(row.of.judgement.line?.bounds().1))
        .double("limit_bytes", |row| row.of.limit_bytes())
        .integer("collections", |row| row.of.run.collections)
        .integer("induced_collections", |row| Some(row.of.run.induced.as_ref()?.0))
        .double("gc_time_share", |row| row.of.run.gc_time_share)
        .double("max_pause_seconds", |row| row.of.run.max_pause_seconds)
        .integer("gen0_collections", |row| row.of.run.clr.as_ref()?.collections[0])
        .integer("gen1_collections", |row| row.of.run.clr.as_ref()?.collections[1])
        .integer("gen2_collections", |row| row.of.run.clr.as_ref()?.collections[2])
        .double("large_object_bytes", |row| row.of.run.clr.as_ref()?.large_object_bytes)
        .double("pinned_object_bytes", |row| row.of.run.clr.as_ref()?.pinned_object_bytes)
        .double("free_share", |row| row.of.run.clr.as_ref()?.free_share)
        .boolean("large_object_churn", |row| Some(row.of.run.clr.as_ref()?.large_object_churn))
        .boolean("fragmented", |row| Some(row.of.run.clr.as_ref()?.fragmented))
        .double("container_bytes", |row| row.of.container.limit_bytes)
        .double("footprint_bytes", |row| row.of.container.footprint_bytes)
        .double("outside_heap_bytes", |row| row.of.outside_heap_bytes())
        .double("largest_heap_bytes", |row| row.of.largest_heap_bytes())
}

pub(super) async fn assessments(
    context: &QueryContext,
    selector: &Selector,
    container: Container,
) -> Result<Vec<Assessment>, QueryError> {
    let evidence = evidence::read(context, selector).await?;
    if evidence.is_empty() {
        let outcome = if selector.is_empty() { "are here".into() } else { format!("match {{{selector}}}") };
        context.note(format!("no GC logs, class histograms or .NET counters {outcome}"));
    }
    let limits = evidence.keys().map(|labels| labels.get(LIMIT_LABEL)).filter(|limit| !limit.is_empty());
    for error in limits.filter_map(|limit| parse_size(limit).err()) {
        context.note(format!("the label {LIMIT_LABEL} was not used: {error}"));
    }
    let app_frames = context.app_frames.clone();
    compute(move || assess(evidence, container, |labels, class| app_frames.of(labels.service()).has_name(class))).await
}

/// Sizes are bytes, or text such as `'2GiB'`.
async fn assess_call(context: &QueryContext, arguments: &Arguments) -> Result<Vec<Assessment>, QueryError> {
    let size = |position| {
        let text = match arguments.text(position) {
            Ok(text) => text.map(str::to_owned),
            Err(_) => arguments.number(position)?.map(|bytes| bytes.to_string()),
        };
        text.map(|text| parse_size(&text).map_err(|error| arguments.misuse(error))).transpose()
    };
    assessments(context, &arguments.selector(0)?, Container { limit_bytes: size(1)?, footprint_bytes: size(2)? }).await
}

async fn memory(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<Verdict>, QueryError> {
    let verdict = |of: Assessment| Verdict { reason: of.reason(), missing: of.missing(), notes: of.notes(), of };
    Ok(assess_call(&context, &arguments).await?.into_iter().map(verdict).collect())
}

fn details<Row>(assessments: Vec<Assessment>, rows: impl Fn(&Assessment) -> Vec<Row>) -> Vec<Detail<Row>> {
    let of_one = |of: Arc<Assessment>| rows(&of).into_iter().map(move |row| (of.clone(), row));
    assessments.into_iter().map(Arc::new).flat_map(of_one).collect()
}

async fn floors(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<Detail<PlottedFloor>>, QueryError> {
    Ok(details(assess_call(&context, &arguments).await?, Assessment::plotted_floors))
}

async fn classes(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<Detail<Growth>>, QueryError> {
    let largest = |of: &Assessment| {
        let is_shown =
            |(rank, growth): &(usize, &Growth)| *rank < CLASSES || Some(growth.class.as_str()) == of.growing_class();
        of.grown.iter().enumerate().filter(is_shown).map(|(_, growth)| growth.clone()).collect()
    };
    Ok(details(assess_call(&context, &arguments).await?, largest))
}
