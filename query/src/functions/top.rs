//! `top` and `diff`: the widest plateaus, and how they changed. Also `measure`, which says what they would be in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tepui_analysis::stacks::{self, By, DiffRow, MeasureRow, TopRow, Weights};
use tepui_schemas::tables::Projection;
use tepui_schemas::tables::profiles::{FORMAT, MEASURES};
use tepui_schemas::{Key, Matcher, Selector, SeriesKey, Table, Unit};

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
    let measures = match by {
        By::Key(_) => context.comparable_measures(selectors, &grouping).await?,
        _ => context.converted_measures(selectors, &grouping).await?,
    };
    let is_asked_for = selectors.iter().any(|selector| selector.mentions(&Key::Unit));
    if !matches!(by, By::Key(_)) && !is_asked_for && measures.iter().flatten().any(|measure| measure.mixes_rates) {
        context.note(
            "the samples of several services are added up, though they state no period and their rates may differ",
        );
    }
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
    for unit in measure.other_units.iter().chain(measure.is_untimed_part.then_some(&measure.unit)) {
        let of_type = selector.clone().with(Matcher::equal(Key::Type, &measure.sample_type));
        let grouping = Grouping { totals_only: true, ..Grouping::by([key.clone()]) };
        let (_, groups) = context.groups_by_period(&of_type.with(Matcher::equal(Key::Unit, unit)), &grouping).await?;
        let mut totals: BTreeMap<(&str, &str), f64> = BTreeMap::new();
        for (nanos, group) in groups.iter().filter(|(nanos, _)| !measure.covers(unit, *nanos)) {
            let period = nanos.filter(|_| Unit::parse(unit).is_some_and(Unit::is_count));
            let (unit, each) = period.map_or((unit.as_str(), 1.0), |nanos| (Unit::Nanoseconds.as_str(), nanos as f64));
            *totals.entry((&group.values[0], unit)).or_default() += group.total() * each;
        }
        rows.extend(totals.into_iter().map(|((name, unit), total)| TopRow {
            name: name.into(),
            own: total,
            total,
            self_share: None,
            total_share: None,
            unit: unit.into(),
        }));
    }
    if !rows.is_empty() {
        context
            .note(format!("rows that cannot be converted to {} keep their own unit, and have no share", measure.unit));
    }
    Ok(rows)
}

/// Whether the counts of `measure` are from several services or formats, and so perhaps taken at different rates.
async fn mixes_rates(
    context: &QueryContext,
    selector: &Selector,
    key: &Key,
    measure: &Measure,
) -> Result<bool, QueryError> {
    if !measure.lacks_period() || measure.mixes_rates {
        return Ok(measure.mixes_rates);
    }
    // Rollups have no profiles, and are not worth giving up for this.
    let (range, detail) = (selector.time_range(context.now), Grouping::by([key.clone()]).detail());
    let mut blocks = context.sample_blocks(selector, range, &detail).await?;
    blocks.retain(|block| block.files.contains_key(&Table::Profiles));
    let (wanted, mut formats) = (SeriesKey::new(&measure.sample_type, &measure.unit).measure(), BTreeSet::new());
    let take = |batch| {
        for (format, measures) in FORMAT.of(&batch)?.iter().zip(MEASURES.of(&batch)?.iter()) {
            let holds_it = measures.is_some_and(|all| all.split(' ').any(|it| it == wanted));
            formats.extend(format.filter(|format| holds_it && !formats.contains(*format)).map(String::from));
        }
        Ok(())
    };
    let of_processes = selector.clone().without(|key| !matches!(key, Key::Label(_)));
    context
        .each_batch_in(&blocks, Projection::new(Table::Profiles, &[&FORMAT, &MEASURES]), &of_processes, take)
        .await?;
    Ok(formats.len() > 1)
}

async fn top(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<TopRow>, QueryError> {
    let selector = context.widen_to_window(arguments.selector(0)?).await?;
    let by = By::parse(arguments.text(1)?);
    let (weights, [measure]) = weights(&context, [&selector], &by).await?;
    let (mut others, mut has_shares) = (Vec::new(), true);
    if let (By::Key(key), Some(measure)) = (&by, measure) {
        others = unconverted(&context, &selector, key, &measure).await?;
        has_shares = selector.mentions(&Key::Unit) || !mixes_rates(&context, &selector, key, &measure).await?;
    }
    if !has_shares {
        context.note(
            "these samples state no period and may be taken at different rates, so they have no shares; if the rates are \
             equal, select unit=samples",
        );
    }
    let app_frames = context.app_frames.clone();
    compute(move || {
        let mut rows = stacks::top(&weights, &by, &app_frames);
        rows.iter_mut().filter(|_| !has_shares).for_each(|row| (row.self_share, row.total_share) = (None, None));
        rows.extend(others);
        rows
    })
    .await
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
