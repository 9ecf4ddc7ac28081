//! `allocations` and `memory_releases`: where bytes are born, and how fast in each release.

use std::collections::BTreeMap;
use std::sync::Arc;

use tepui_schemas::{Key, Matcher};

use super::assessments;
use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use crate::functions::{Arguments, Columns, Function};
use crate::weights::Grouping;
use tepui_analysis::memory::{Container, Release, by_release, typical_allocation};

struct Allocation {
    service: String,
    app_frame: Option<String>,
    stack: Vec<String>,
    bytes: f64,
    share: f64,
    bytes_per_s: Option<f64>,
}

pub(super) fn all() -> Vec<Function> {
    let allocation_columns = Columns::<Allocation>::new()
        .text("service", |row| Some(&row.service))
        .text("app_frame", |row| row.app_frame.as_deref())
        .names("stack", |row| row.stack.iter().map(String::as_str).collect())
        .double("bytes", |row| Some(row.bytes))
        .double("share", |row| Some(row.share))
        .double("bytes_per_s", |row| row.bytes_per_s);
    let release_columns = Columns::<Release>::new()
        .text("service", |row| Some(&row.service))
        .text("release", |row| Some(&row.release))
        .text("previous", |row| row.previous.as_deref())
        .integer("processes", |row| Some(row.processes as i64))
        .double("alloc_bytes_per_s", |row| row.alloc_bytes_per_s)
        .double("previous_alloc_bytes_per_s", |row| row.previous_alloc_bytes_per_s)
        .double("alloc_change", |row| Some(row.alloc_bytes_per_s? / row.previous_alloc_bytes_per_s? - 1.0))
        .double("floor_bytes", |row| row.floor_bytes)
        .integer("leaks", |row| Some(row.leaks as i64));
    vec![
        Function::new("allocations(selector)", allocation_columns, allocations),
        Function::new("memory_releases(selector)", release_columns, releases),
    ]
}

async fn releases(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<Release>, QueryError> {
    Ok(by_release(&assessments(&context, &arguments.selector(0)?, Container::default()).await?))
}

/// Samples are weighted by the bytes that they stand for, never counted. A recording can still miss bytes, so a
/// stack's rate is its share of the rate that the collector measured.
async fn allocations(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<Allocation>, QueryError> {
    let selector = arguments.selector(0)?.without(|key| matches!(key, Key::Type | Key::Unit));
    let sampled = selector.clone().with(Matcher::equal(Key::Type, "alloc")).with(Matcher::equal(Key::Unit, "bytes"));
    let weights = context.weights([&sampled], &Grouping::by([Key::Label("service".into())])).await?;
    if weights.sides[0].groups.is_empty() {
        return Ok(Vec::new());
    }
    context.note("allocation samples show where objects are born, not which of them survive");
    // The collector's rate is that of the whole process, so a part of its samples has no share of it.
    let is_whole = ![Key::Thread, Key::State, Key::Idle, Key::Stack].iter().any(|key| selector.mentions(key));
    let processes = if is_whole { assessments(&context, &selector, Container::default()).await? } else { Vec::new() };
    let app_frames = context.app_frames.clone();
    compute(move || {
        let mut rows = Vec::new();
        for group in &weights.sides[0].groups {
            let (service, total) = (&group.values[0], group.total());
            let rate = typical_allocation(processes.iter().filter(|process| process.labels.service() == service));
            let mut own_code = app_frames.of(service);
            let mut by_names: BTreeMap<Vec<&str>, (f64, Option<&str>)> = BTreeMap::new();
            for weight in &group.weights {
                let stack = &weights.stacks[weight.stack as usize];
                let app_frame = own_code.innermost(stack).map(|frame| frame.name());
                by_names.entry(stack.names().collect()).or_insert((0.0, app_frame)).0 += weight.value;
            }
            rows.extend(by_names.into_iter().filter(|(_, (bytes, _))| *bytes > 0.0).map(
                |(names, (bytes, app_frame))| Allocation {
                    service: service.clone(),
                    app_frame: app_frame.map(str::to_owned),
                    stack: names.into_iter().map(str::to_owned).collect(),
                    bytes,
                    share: bytes / total,
                    bytes_per_s: rate.map(|rate| rate * bytes / total),
                },
            ));
        }
        rows.sort_by(|a, b| b.bytes.total_cmp(&a.bytes));
        rows
    })
    .await
}
