//! `top` and `diff`: the widest plateaus, and how they changed. Also `measure`, which says what they would be in.

use std::collections::BTreeMap;
use std::sync::Arc;

use tepui_analysis::stacks::{self, By, DiffRow, MeasureRow, TopRow, Weights};
use tepui_schemas::{Key, Matcher, Selector};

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
) -> Result<(Weights<SIDES>, [Option<Measure>; SIDES]), QueryError> {
    let grouping = match by {
        By::App | By::Library => Grouping::by([Key::Label("service".into())]),
        By::Key(key) => Grouping { totals_only: true, ..Grouping::by([key.clone()]) },
        By::Function | By::Package | By::Line | By::Stack => Grouping::default(),
    };
    let measures = context.converted_measures(selectors, &grouping).await?;
    let weights = context.weights_in(selectors, &measures, &grouping).await?;
    if let By::Key(key) = by {
        let mut groups = weights.sides.iter().flat_map(|side| &side.groups).peekable();
        if groups.peek().is_some() && groups.all(|group| group.values[0].is_empty()) {
            context.note(format!(
                "none of these samples has a {key}; break down by function, app, package, library, line, stack, thread or a label"
            ));
        }
    }
    Ok((weights, measures))
}

/// Rows for the samples of `measure`'s type that are in none of its shares, each in its own unit.
async fn unconverted(
    context: &QueryContext,
    selector: &Selector,
    key: &Key,
    measure: &Measure,
) -> Result<Vec<TopRow>, QueryError> {
    let mut rows = Vec::new();
    for unit in &measure.other_units {
        let of_type = selector.clone().with(Matcher::equal(Key::Type, &measure.sample_type));
        let grouping = Grouping { totals_only: true, ..Grouping::by([key.clone()]) };
        let (_, groups) = context.groups_by_period(&of_type.with(Matcher::equal(Key::Unit, unit)), &grouping).await?;
        let mut totals: BTreeMap<&str, f64> = BTreeMap::new();
        for (_, group) in groups.iter().filter(|(nanos, _)| nanos.is_none() || !measure.is_converted) {
            *totals.entry(&group.values[0]).or_default() += group.total();
        }
        rows.extend(totals.into_iter().map(|(name, total)| TopRow {
            name: name.into(),
            own: total,
            total,
            self_share: None,
            total_share: None,
            unit: unit.as_str().into(),
        }));
    }
    if !rows.is_empty() {
        context
            .note(format!("rows that cannot be converted to {} keep their own unit, and have no share", measure.unit));
    }
    Ok(rows)
}

async fn top(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<TopRow>, QueryError> {
    let selector = context.widen_to_window(arguments.selector(0)?).await?;
    let by = By::parse(arguments.text(1)?);
    let (weights, [measure]) = weights(&context, [&selector], &by).await?;
    let others = match (&by, measure) {
        (By::Key(key), Some(measure)) => unconverted(&context, &selector, key, &measure).await?,
        _ => Vec::new(),
    };
    let app_frames = context.app_frames.clone();
    compute(move || stacks::top(&weights, &by, &app_frames).into_iter().chain(others).collect()).await
}

async fn diff(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<DiffRow>, QueryError> {
    let (base, head) = (arguments.selector(0)?, arguments.selector(1)?);
    let by = By::parse(arguments.text(2)?);
    let (weights, _) = weights(&context, [&base, &head], &by).await?;
    let app_frames = context.app_frames.clone();
    compute(move || stacks::diff(&weights, &by, &app_frames)).await
}

async fn measure(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<MeasureRow>, QueryError> {
    let selector = context.widen_to_window(arguments.selector(0)?).await?;
    let [measure] = context.converted_measures([&selector], &Grouping::default()).await?;
    let row = |Measure { sample_type, unit, period_nanos, .. }| MeasureRow {
        sample_type,
        unit,
        period_nanos: period_nanos.and_then(|nanos| nanos.try_into().ok()),
    };
    Ok(measure.into_iter().map(row).collect())
}
