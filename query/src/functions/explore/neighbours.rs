//! `neighbours`: the direct callers and callees of one function.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use crate::functions::{Arguments, Columns, Function};
use crate::weights::{Grouping, Weights};

struct Row {
    relation: &'static str,
    name: String,
    value: f64,
    /// Of the function's total.
    share: f64,
    unit: String,
}

pub(super) fn function() -> Function {
    let columns = Columns::<Row>::new()
        .text("relation", |row| Some(row.relation))
        .text("name", |row| Some(&row.name))
        .double("value", |row| Some(row.value))
        .double("share", |row| Some(row.share))
        .text("unit", |row| Some(&row.unit));
    Function::new("neighbours(selector, function)", columns, neighbours)
}

async fn neighbours(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<Row>, QueryError> {
    let function = arguments.text(1)?.ok_or_else(|| arguments.misuse("the function cannot be NULL"))?.to_owned();
    let selector = context.widen_to_window(arguments.selector(0)?).await?;
    let weights = context.weights([&selector], &Grouping::default()).await?;
    compute(move || rows(&weights, &function)).await
}

/// A sample counts once for each neighbour, however often recursion repeats the call.
fn rows(weights: &Weights<1>, function: &str) -> Vec<Row> {
    let [side] = &weights.sides;
    let mut sums: BTreeMap<(&'static str, &str), f64> = BTreeMap::new();
    let mut total = 0.0;
    for weight in side.groups.iter().flat_map(|group| &group.weights) {
        let names: Vec<&str> = weights.stacks[weight.stack as usize].names().collect();
        let mut seen = BTreeSet::new();
        for position in (0..names.len()).filter(|&position| names[position] == function) {
            seen.extend(names[..position].last().map(|&caller| ("caller", caller)));
            seen.insert(names.get(position + 1).map_or(("self", names[position]), |&callee| ("callee", callee)));
        }
        total += if seen.is_empty() { 0.0 } else { weight.value };
        seen.into_iter().for_each(|neighbour| *sums.entry(neighbour).or_default() += weight.value);
    }
    let row = |((relation, name), value): ((_, &str), f64)| Row {
        relation,
        name: name.into(),
        value,
        share: if total == 0.0 { 0.0 } else { value / total },
        unit: side.unit().into(),
    };
    let mut rows: Vec<Row> = sums.into_iter().map(row).collect();
    rows.sort_by(|a, b| b.value.total_cmp(&a.value));
    rows
}
