//! `flame` and `diff_flame`: the call tree, one row per node, in pre-order.

use std::sync::Arc;

use tepui_schemas::Selector;

use super::breakdown::By;
use super::top::unit_of;
use super::{Arguments, Columns, Function};
use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use crate::weights::Grouping;
use tepui_analysis::stacks::{TreeNode, tree};

struct Row<const SIDES: usize> {
    number: usize,
    node: TreeNode<SIDES>,
    name: Arc<str>,
    unit: Arc<str>,
}

fn shape<const SIDES: usize>() -> Columns<Row<SIDES>> {
    Columns::<Row<SIDES>>::new()
        .integer("node", |row| Some(row.number as i64))
        .integer("parent", |row| row.node.parent.map(|parent| parent as i64))
        .integer("depth", |row| Some(row.node.depth as i64))
        .text("name", |row| Some(&row.name))
}

pub(super) fn all() -> Vec<Function> {
    let flame_columns = shape::<1>()
        .double("self", |row| Some(row.node.own[0]))
        .double("total", |row| Some(row.node.total[0]))
        .text("unit", |row| Some(&row.unit));
    let diff_columns = shape::<2>()
        .double("base_self", |row| Some(row.node.own[0]))
        .double("head_self", |row| Some(row.node.own[1]))
        .double("base_total", |row| Some(row.node.total[0]))
        .double("head_total", |row| Some(row.node.total[1]))
        .text("unit", |row| Some(&row.unit));
    vec![
        Function::new("flame(selector)", flame_columns, |context, arguments| async move {
            rows(&context, [&context.widen_to_window(arguments.selector(0)?).await?]).await
        }),
        Function::new("diff_flame(base, head)", diff_columns, diff_flame),
    ]
}

async fn diff_flame(context: Arc<QueryContext>, arguments: Arguments) -> Result<Vec<Row<2>>, QueryError> {
    rows(&context, [&arguments.selector(0)?, &arguments.selector(1)?]).await
}

async fn rows<const SIDES: usize>(
    context: &QueryContext,
    selectors: [&Selector; SIDES],
) -> Result<Vec<Row<SIDES>>, QueryError> {
    let weights = context.weights(selectors, &Grouping::default()).await?;
    let app_frames = context.app_frames.clone();
    let rows: Vec<Row<SIDES>> = compute(move || {
        let breakdown = By::Function.apply(&weights, &app_frames);
        let nodes = tree(&breakdown.named, breakdown.weights.each_ref().map(Vec::as_slice));
        let names: Vec<Arc<str>> = breakdown.named.names.into_iter().map(Arc::from).collect();
        let unit = unit_of(&weights.sides);
        let row = |(number, node): (usize, TreeNode<SIDES>)| {
            let name = node.name.map_or_else(|| "all".into(), |name| names[name as usize].clone());
            Row { number, node, name, unit: unit.clone() }
        };
        nodes.into_iter().enumerate().map(row).collect()
    })
    .await?;
    context.reserve(size_of_val(rows.as_slice()))?;
    Ok(rows)
}
