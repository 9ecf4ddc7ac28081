//! `timeline` and `function_timeline`: weight in buckets of time.

use std::sync::Arc;
use std::time::Duration;

use tepui_schemas::{Key, Selector, TimeRange, Timestamp};
use tepui_store::Detail;

use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use crate::functions::{Arguments, Columns, Function};
use crate::series::visit_series;
use crate::weights::{Group, Grouping};

const MAX_BUCKETS: u64 = 240;
const DAY: u64 = 86_400;
/// None is shorter than the usual window. From an hour up, each is a multiple of a rollup's step.
const STEPS: [u64; 10] = [60, 120, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, DAY];
const LONGEST_STEP: f64 = 3660.0 * DAY as f64;

struct Bucket<Amounts> {
    time: Option<Timestamp>,
    amounts: Amounts,
    unit: Arc<str>,
    step: Duration,
}

struct Slice {
    name: Option<String>,
    value: f64,
}

#[derive(Default)]
struct Presence {
    own: f64,
    total: f64,
    whole: f64,
}

impl Presence {
    fn share(&self, part: f64) -> Option<f64> {
        (self.whole != 0.0).then(|| part / self.whole)
    }
}

fn columns<Amounts: 'static>(
    amounts: fn(Columns<Bucket<Amounts>>) -> Columns<Bucket<Amounts>>,
) -> Columns<Bucket<Amounts>> {
    amounts(Columns::<Bucket<Amounts>>::new().time("time", |row| row.time))
        .text("unit", |row| Some(&row.unit))
        .double("step_seconds", |row| Some(row.step.as_secs_f64()))
}

pub(super) fn all() -> Vec<Function> {
    let slices = columns::<Slice>(|columns| {
        columns.text("name", |row| row.amounts.name.as_deref()).double("value", |row| Some(row.amounts.value))
    });
    let presences = columns::<Presence>(|columns| {
        columns
            .double("self", |row| Some(row.amounts.own))
            .double("total", |row| Some(row.amounts.total))
            .double("self_share", |row| row.amounts.share(row.amounts.own))
            .double("total_share", |row| row.amounts.share(row.amounts.total))
    });
    vec![
        Function::new("timeline(selector [, by [, step_seconds]])", slices, timeline),
        Function::new("function_timeline(selector, function [, step_seconds])", presences, function_timeline),
    ]
}

/// The step that was given, or else a round one that suits the time that has data.
async fn step(context: &QueryContext, arguments: &Arguments, selector: &Selector) -> Result<Duration, QueryError> {
    match arguments.number(2)? {
        Some(seconds) if (1.0..=LONGEST_STEP).contains(&seconds) => return Ok(Duration::from_secs_f64(seconds)),
        Some(_) => return Err(arguments.misuse("the step must be from one second to ten years")),
        None => {}
    }
    let range = selector.time_range(context.now);
    // A daily rollup would make a day of data look like an instant.
    let hourly = Detail { keys: Vec::new(), step: Some(Duration::from_secs(3600)) };
    let blocks = context.snapshot.sample_blocks(selector, range, &hourly);
    let mut span: Option<TimeRange> = None;
    visit_series(context, selector, &blocks, |series| {
        span = Some(span.map_or(series.range, |span| span.span(series.range)));
    })
    .await?;
    let micros = span.map(|span| span.intersect(range)).map_or(0, |span| span.to.micros().abs_diff(span.from.micros()));
    let least = micros / 1_000_000 / MAX_BUCKETS;
    Ok(Duration::from_secs(STEPS.into_iter().find(|&step| step >= least).unwrap_or(least.next_multiple_of(DAY))))
}

async fn timeline(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<Bucket<Slice>>, QueryError> {
    let selector = context.widen_to_window(arguments.selector(0)?).await?;
    let keys: Vec<Key> = arguments.text(1)?.map(Key::parse).into_iter().collect();
    if keys.contains(&Key::Stack) {
        return Err(arguments.misuse("it cannot break down by stack; see function_timeline"));
    }
    let step = step(&context, &arguments, &selector).await?;
    let [side] = context.weights([&selector], &Grouping { keys, step: Some(step), totals_only: true }).await?.sides;
    let unit: Arc<str> = side.unit().into();
    let row = |group: &Group| {
        let amounts = Slice { name: group.values.first().cloned(), value: group.total() };
        Bucket { time: group.time, amounts, unit: unit.clone(), step }
    };
    let mut rows: Vec<_> = side.groups.iter().map(row).collect();
    rows.sort_by_key(|row| row.time);
    Ok(rows)
}

async fn function_timeline(
    context: Arc<QueryContext>,
    arguments: Arguments,
) -> Result<Vec<Bucket<Presence>>, QueryError> {
    let selector = context.widen_to_window(arguments.selector(0)?).await?;
    let function = arguments.text(1)?.ok_or_else(|| arguments.misuse("the function cannot be NULL"))?.to_owned();
    let step = step(&context, &arguments, &selector).await?;
    let weights = context.weights([&selector], &Grouping { step: Some(step), ..Grouping::default() }).await?;
    compute(move || {
        let is_function = |name: &str| name == function;
        let places: Vec<(bool, bool)> = (weights.stacks.iter())
            .map(|stack| (stack.names().next_back().is_some_and(is_function), stack.names().any(is_function)))
            .collect();
        let [side] = &weights.sides;
        let unit: Arc<str> = side.unit().into();
        let row = |group: &Group| {
            let mut amounts = Presence { whole: group.total(), ..Presence::default() };
            for weight in &group.weights {
                let (is_leaf, is_present) = places[weight.stack as usize];
                amounts.own += if is_leaf { weight.value } else { 0.0 };
                amounts.total += if is_present { weight.value } else { 0.0 };
            }
            Bucket { time: group.time, amounts, unit: unit.clone(), step }
        };
        side.groups.iter().map(row).collect()
    })
    .await
}
