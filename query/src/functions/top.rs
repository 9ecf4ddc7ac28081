//! `top` and `diff`: the widest plateaus, and how they changed. Also `measure`, which says what they would be in.

use std::sync::Arc;

use tepui_schemas::Selector;

use super::breakdown::By;
use super::{Arguments, Columns, Function};
use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use crate::weights::{Grouping, Measure, Side};
use tepui_analysis::stacks::totals;

struct Row<const SIDES: usize> {
    name: String,
    own: [f64; SIDES],
    total: [f64; SIDES],
    whole: [f64; SIDES],
    unit: Arc<str>,
}

/// A side with no weight has no share in anything.
fn share(part: f64, whole: f64) -> f64 {
    if whole == 0.0 { 0.0 } else { part / whole }
}

impl<const SIDES: usize> Row<SIDES> {
    fn self_share(&self, side: usize) -> f64 {
        share(self.own[side], self.whole[side])
    }

    fn total_share(&self, side: usize) -> f64 {
        share(self.total[side], self.whole[side])
    }
}

impl Row<2> {
    fn self_change(&self) -> f64 {
        self.self_share(1) - self.self_share(0)
    }

    fn total_change(&self) -> f64 {
        self.total_share(1) - self.total_share(0)
    }
}

pub(super) fn all() -> Vec<Function> {
    let top_columns = Columns::<Row<1>>::new()
        .text("name", |row| Some(&row.name))
        .double("self", |row| Some(row.own[0]))
        .double("total", |row| Some(row.total[0]))
        .double("self_share", |row| Some(row.self_share(0)))
        .double("total_share", |row| Some(row.total_share(0)))
        .text("unit", |row| Some(&row.unit));
    let diff_columns = Columns::<Row<2>>::new()
        .text("name", |row| Some(&row.name))
        .double("base_self", |row| Some(row.own[0]))
        .double("head_self", |row| Some(row.own[1]))
        .double("base_total", |row| Some(row.total[0]))
        .double("head_total", |row| Some(row.total[1]))
        .double("self_change", |row| Some(row.self_change()))
        .double("total_change", |row| Some(row.total_change()))
        .text("unit", |row| Some(&row.unit));
    let measure_columns = Columns::<Measure>::new()
        .text("type", |measure| Some(&measure.sample_type))
        .text("unit", |measure| Some(&measure.unit))
        .integer("period_nanos", |measure| measure.period_nanos?.try_into().ok());
    vec![
        Function::new("top(selector [, by])", top_columns, top),
        Function::new("diff(base, head [, by])", diff_columns, diff),
        Function::new("measure(selector)", measure_columns, measure),
    ]
}

/// The unit of the last side that has one.
pub(super) fn unit_of(sides: &[Side]) -> Arc<str> {
    sides.iter().map(Side::unit).rfind(|unit| !unit.is_empty()).unwrap_or("").into()
}

/// One row for each name, in order of name.
async fn rows<const SIDES: usize>(
    context: &QueryContext,
    selectors: [&Selector; SIDES],
    by: By,
) -> Result<Vec<Row<SIDES>>, QueryError> {
    let weights = context.weights(selectors, &by.grouping()).await?;
    if let By::Key(key) = &by {
        let mut groups = weights.sides.iter().flat_map(|side| &side.groups).peekable();
        if groups.peek().is_some() && groups.all(|group| group.values[0].is_empty()) {
            context.note(format!(
                "none of these samples has a {key}; break down by function, app, line, stack, thread or a label"
            ));
        }
    }
    let app_frames = context.app_frames.clone();
    compute(move || {
        let breakdown = by.apply(&weights, &app_frames);
        let sides = breakdown.weights.each_ref().map(|values| totals(&breakdown.named, values));
        let (whole, unit) = (weights.sides.each_ref().map(Side::total), unit_of(&weights.sides));
        let row = |(number, name): (usize, String)| {
            let (own, total) =
                (sides.each_ref().map(|side| side[number].own), sides.each_ref().map(|side| side[number].total));
            Row { name, own, total, whole, unit: unit.clone() }
        };
        breakdown.named.names.into_iter().enumerate().map(row).collect()
    })
    .await
}

async fn top(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<Row<1>>, QueryError> {
    let selector = context.widen_to_window(arguments.selector(0)?).await?;
    let mut rows = rows(&context, [&selector], By::parse(arguments.text(1)?)).await?;
    rows.sort_by(|a, b| b.own[0].total_cmp(&a.own[0]).then(b.total[0].total_cmp(&a.total[0])));
    Ok(rows)
}

async fn diff(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<Row<2>>, QueryError> {
    let (base, head) = (arguments.selector(0)?, arguments.selector(1)?);
    let mut rows = rows(&context, [&base, &head], By::parse(arguments.text(2)?)).await?;
    let size = |row: &Row<2>| (row.self_change().abs(), row.total_change().abs());
    rows.sort_by(|a, b| size(b).0.total_cmp(&size(a).0).then(size(b).1.total_cmp(&size(a).1)));
    Ok(rows)
}

async fn measure(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<Measure>, QueryError> {
    let selector = context.widen_to_window(arguments.selector(0)?).await?;
    let [measure] = context.measures([&selector], &Grouping::default()).await?;
    Ok(measure.into_iter().collect())
}
