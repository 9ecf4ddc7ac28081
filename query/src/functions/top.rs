//! `top` and `diff`: the widest plateaus, and how they changed. Also `measure`, which says what they would be in.

use std::sync::Arc;

use tepui_analysis::stacks::{self, By, DiffRow, MeasureRow, TopRow, Weights};
use tepui_schemas::{Key, Selector};

use super::{Arguments, Function};
use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use crate::weights::{Grouping, Measure};

pub(super) fn all() -> Vec<Function> {
    vec![
        Function::new("top(selector [, by])", top),
        Function::new("diff(base, head [, by])", diff),
        Function::new("measure(selector)", measure),
    ]
}

/// Grouped as `by` needs them.
async fn weights<const SIDES: usize>(
    context: &QueryContext,
    selectors: [&Selector; SIDES],
    by: &By,
) -> Result<Weights<SIDES>, QueryError> {
    let grouping = match by {
        By::App => Grouping::by([Key::Label("service".into())]),
        By::Key(key) => Grouping { totals_only: true, ..Grouping::by([key.clone()]) },
        By::Function | By::Line | By::Stack => Grouping::default(),
    };
    let weights = context.weights(selectors, &grouping).await?;
    if let By::Key(key) = by {
        let mut groups = weights.sides.iter().flat_map(|side| &side.groups).peekable();
        if groups.peek().is_some() && groups.all(|group| group.values[0].is_empty()) {
            context.note(format!(
                "none of these samples has a {key}; break down by function, app, line, stack, thread or a label"
            ));
        }
    }
    Ok(weights)
}

async fn top(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<TopRow>, QueryError> {
    let selector = context.widen_to_window(arguments.selector(0)?).await?;
    let by = By::parse(arguments.text(1)?);
    let weights = weights(&context, [&selector], &by).await?;
    let app_frames = context.app_frames.clone();
    compute(move || stacks::top(&weights, &by, &app_frames)).await
}

async fn diff(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<DiffRow>, QueryError> {
    let (base, head) = (arguments.selector(0)?, arguments.selector(1)?);
    let by = By::parse(arguments.text(2)?);
    let weights = weights(&context, [&base, &head], &by).await?;
    let app_frames = context.app_frames.clone();
    compute(move || stacks::diff(&weights, &by, &app_frames)).await
}

async fn measure(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<MeasureRow>, QueryError> {
    let selector = context.widen_to_window(arguments.selector(0)?).await?;
    let [measure] = context.measures([&selector], &Grouping::default()).await?;
    let row = |Measure { sample_type, unit, period_nanos, .. }| MeasureRow {
        sample_type,
        unit,
        period_nanos: period_nanos.and_then(|nanos| nanos.try_into().ok()),
    };
    Ok(measure.into_iter().map(row).collect())
}
