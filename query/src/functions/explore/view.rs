//! `flame_view` and `diff_flame_view`: the part of a call tree that is worth drawing. Nodes are left out, but
//! the figures of those that remain are exact.

use std::sync::Arc;

use serde::Deserialize;
use tepui_schemas::Selector;

use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use crate::functions::breakdown::{Breakdown, By};
use crate::functions::top::unit_of;
use crate::functions::{Arguments, Columns, Function};
use crate::weights::Grouping;
use tepui_analysis::stacks::{TreeNode, tree};

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    /// Names from below the root down to the node whose subtree is wanted.
    path: Vec<String>,
    /// The most nodes to give from below that one.
    nodes: usize,
    /// Go from callee to caller.
    inverted: bool,
    /// Start each stack at this function, and leave out those without it.
    function: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self { path: Vec::new(), nodes: 20_000, inverted: false, function: None }
    }
}

struct Row<const SIDES: usize> {
    /// In the whole tree.
    number: usize,
    node: TreeNode<SIDES>,
    name: Arc<str>,
    unit: Arc<str>,
    /// The nodes of the subtrees that would hang directly from this one, but were left out.
    hidden: usize,
}

fn columns<const SIDES: usize>(amounts: fn(Columns<Row<SIDES>>) -> Columns<Row<SIDES>>) -> Columns<Row<SIDES>> {
    let shape = Columns::<Row<SIDES>>::new()
        .integer("node", |row| Some(row.number as i64))
        .integer("depth", |row| Some(row.node.depth as i64))
        .text("name", |row| Some(&row.name));
    amounts(shape).integer("hidden", |row| Some(row.hidden as i64)).text("unit", |row| Some(&row.unit))
}

pub(super) fn all() -> Vec<Function> {
    let single = columns::<1>(|shape| {
        shape.double("self", |row| Some(row.node.own[0])).double("total", |row| Some(row.node.total[0]))
    });
    let paired = columns::<2>(|shape| {
        shape
            .double("base_self", |row| Some(row.node.own[0]))
            .double("head_self", |row| Some(row.node.own[1]))
            .double("base_total", |row| Some(row.node.total[0]))
            .double("head_total", |row| Some(row.node.total[1]))
    });
    vec![
        Function::new("flame_view(selector [, options])", single, |context, arguments| async move {
            rows(&context, [&context.widen_to_window(arguments.selector(0)?).await?], &arguments).await
        }),
        Function::new("diff_flame_view(base, head [, options])", paired, |context, arguments| async move {
            rows(&context, [&arguments.selector(0)?, &arguments.selector(1)?], &arguments).await
        }),
    ]
}

async fn rows<const SIDES: usize>(
    context: &QueryContext,
    selectors: [&Selector; SIDES],
    arguments: &Arguments,
) -> Result<Vec<Row<SIDES>>, QueryError> {
    let options: Options = serde_json::from_str(arguments.text(SIDES)?.unwrap_or("{}"))
        .map_err(|cause| arguments.misuse(format!("the options are not the JSON expected: {cause}")))?;
    let weights = context.weights(selectors, &Grouping::default()).await?;
    let app_frames = context.app_frames.clone();
    let rows: Vec<Row<SIDES>> = compute(move || {
        let mut breakdown = By::Function.apply(&weights, &app_frames);
        orient(&mut breakdown, &options);
        let nodes = tree(&breakdown.named, breakdown.weights.each_ref().map(Vec::as_slice));
        let names: Vec<Arc<str>> = breakdown.named.names.into_iter().map(Arc::from).collect();
        let (unit, all) = (unit_of(&weights.sides), Arc::<str>::from("all"));
        let name = |number: usize| nodes[number].name.map_or(&all, |name| &names[name as usize]);
        let row = |(number, hidden): (usize, usize)| Row {
            number,
            node: nodes[number],
            name: name(number).clone(),
            unit: unit.clone(),
            hidden,
        };
        prune(&nodes, &options, |number, wanted| &**name(number) == wanted).into_iter().map(row).collect()
    })
    .await?;
    context.reserve(size_of_val(rows.as_slice()))?;
    Ok(rows)
}

/// With recursion, callees start at the outermost call and callers at the innermost, so a sample counts once.
fn orient<const SIDES: usize>(breakdown: &mut Breakdown<SIDES>, options: &Options) {
    let Breakdown { named, weights } = breakdown;
    if options.inverted {
        named.stacks.iter_mut().for_each(|stack| stack.reverse());
    }
    let Some(function) = &options.function else { return };
    let wanted = named.names.binary_search(function).ok().map(|number| number as u32);
    for stack in &mut named.stacks {
        let start = stack.iter().position(|&name| Some(name) == wanted).unwrap_or(stack.len());
        stack.drain(..start);
    }
    for side in weights {
        *side = side.iter().zip(&named.stacks).filter(|(_, stack)| !stack.is_empty()).map(|(&it, _)| it).collect();
    }
    named.stacks.retain(|stack| !stack.is_empty());
}

/// The nodes to keep, in pre-order, each with how many it hides: as much of the path as exists, and the widest below it.
fn prune<const SIDES: usize>(
    nodes: &[TreeNode<SIDES>],
    options: &Options,
    is_named: impl Fn(usize, &str) -> bool,
) -> Vec<(usize, usize)> {
    let Some(root) = nodes.first() else { return Vec::new() };
    let mut sizes = vec![1; nodes.len()];
    for (number, node) in nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent {
            sizes[parent] += sizes[number];
        }
    }
    let below = |number: usize| number + 1..number + sizes[number];

    let (mut kept, mut focus) = (vec![false; nodes.len()], 0);
    kept[0] = true;
    for wanted in &options.path {
        let is_next = |&number: &usize| nodes[number].parent == Some(focus) && is_named(number, wanted);
        let Some(next) = below(focus).find(is_next) else { break };
        (kept[next], focus) = (true, next);
    }

    // No node is wider than its parent, and the sort is stable, so a parent is always kept before its children.
    let width = |number: usize| -> f64 {
        nodes[number].total.iter().zip(root.total).filter(|(_, whole)| *whole > 0.0).map(|(it, whole)| it / whole).sum()
    };
    let mut widest: Vec<(f64, usize)> = below(focus).map(|number| (width(number), number)).collect();
    widest.sort_by(|a, b| b.0.total_cmp(&a.0));
    widest.into_iter().take(options.nodes).for_each(|(_, number)| kept[number] = true);

    let mut hidden = vec![0; nodes.len()];
    for (number, node) in nodes.iter().enumerate() {
        let Some(parent) = node.parent else { continue };
        // Negative weights can make a child the wider one.
        kept[number] &= kept[parent];
        hidden[parent] += if kept[number] { 0 } else { sizes[number] };
    }
    hidden.into_iter().enumerate().filter(|&(number, _)| kept[number]).collect()
}
