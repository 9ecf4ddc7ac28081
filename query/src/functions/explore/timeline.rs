//! `timeline` and `function_timeline`: weight in buckets of time.

use std::sync::Arc;
use std::time::Duration;

use tepui_analysis::stacks::{self, FunctionTimelineRow, TimelineRow};
use tepui_schemas::{Key, Selector, TimeRange};
use tepui_store::Detail;

use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use crate::functions::{Arguments, Function};
use crate::series::visit_series;
use crate::weights::Grouping;

/// About as many bars as a chart can show.
const MAX_BUCKETS: u64 = 240;
const DAY: u64 = 86_400;
/// None is shorter than the usual window. From an hour up, each is a multiple of a rollup's step.
const STEPS: [u64; 10] = [60, 120, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, DAY];
const LONGEST_STEP: f64 = 3660.0 * DAY as f64;

pub(super) fn all() -> Vec<Function> {
    vec![
        Function::new("timeline(selector [, by [, step_seconds]])", timeline),
        Function::new("function_timeline(selector, function [, step_seconds])", function_timeline),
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
    let blocks = context.sample_blocks(selector, range, &hourly).await?;
    let mut span: Option<TimeRange> = None;
    visit_series(context, selector, &blocks, |series| {
        span = Some(span.map_or(series.range, |span| span.span(series.range)));
    })
    .await?;
    let micros = span.map(|span| span.intersect(range)).map_or(0, |span| span.to.micros().abs_diff(span.from.micros()));
    let least = micros / 1_000_000 / MAX_BUCKETS;
    Ok(Duration::from_secs(STEPS.into_iter().find(|&step| step >= least).unwrap_or(least.next_multiple_of(DAY))))
}

async fn timeline(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<TimelineRow>, QueryError> {
    let selector = context.widen_to_window(arguments.selector(0)?).await?;
    let keys: Vec<Key> = arguments.text(1)?.map(Key::parse).into_iter().collect();
    if keys.contains(&Key::Stack) {
        return Err(arguments.misuse("it cannot break down by stack; see function_timeline"));
    }
    let step = step(&context, &arguments, &selector).await?;
    let weights =
        context.converted_weights([&selector], &Grouping { keys, step: Some(step), totals_only: true }).await?;
    Ok(stacks::timeline(&weights, step))
}

async fn function_timeline(
    context: Arc<QueryContext>,
    arguments: Arguments,
) -> Result<Vec<FunctionTimelineRow>, QueryError> {
    let selector = context.widen_to_window(arguments.selector(0)?).await?;
    let function = super::function_name(&arguments)?;
    let step = step(&context, &arguments, &selector).await?;
    let weights = context.converted_weights([&selector], &Grouping { step: Some(step), ..Grouping::default() }).await?;
    compute(move || stacks::function_timeline(&weights, &function, step)).await
}
