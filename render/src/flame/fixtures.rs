//! Call trees for tests, built by way of the rows that a query would give.

use tepui_analysis::stacks::{FlameRow, Group, SideWeights, Weight, Weights, diff_flame, flame};
use tepui_schemas::Stack;

use super::FlameTree;

pub(crate) const HOSTILE: &str = "</script><img src=x onerror=alert(1)>]]>&amp;\"';\0\n\u{1b}\u{202e}\u{ffff}线程";

/// Names in a stack are separated by `|`.
pub(crate) fn plain(stacks: &[(&str, f64)]) -> FlameTree {
    FlameTree::of_flame(&flame(&weights(stacks.iter().map(|&(stack, value)| (stack, [value]))))).unwrap()
}

pub(crate) fn differential(stacks: &[(&str, f64, f64)]) -> FlameTree {
    FlameTree::of_diff(&diff_flame(&weights(stacks.iter().map(|&(stack, base, head)| (stack, [base, head]))))).unwrap()
}

fn weights<'a, const SIDES: usize>(stacks: impl Iterator<Item = (&'a str, [f64; SIDES])>) -> Weights<SIDES> {
    let (stacks, values): (Vec<_>, Vec<_>) =
        stacks.map(|(stack, value)| (Stack::from_names(stack.split_terminator('|')), value)).unzip();
    let side = |side: usize| {
        let weights = (0..).zip(&values).map(|(stack, value)| Weight { stack, value: value[side], count: None });
        let group = Group { values: Vec::new(), time: None, weights: weights.collect() };
        SideWeights { groups: vec![group], ..SideWeights::default() }
    };
    Weights { stacks, sides: std::array::from_fn(side) }
}

pub(crate) fn row(node: usize, parent: Option<usize>, name: &str, own: f64, total: f64) -> FlameRow {
    FlameRow { node, parent, depth: 0, name: name.into(), own, total, unit: "samples".into() }
}

/// 100,000 nodes: a recursion 65,000 deep, then leaves beside it. Every node but the root has a value of 1.
pub(crate) fn huge() -> FlameTree {
    let node = |node: usize| match node {
        0 => row(0, None, "all", 0.0, 99_999.0),
        1..=65_000 => row(node, Some(node - 1), "again", 1.0, (65_001 - node) as f64),
        _ => row(node, Some(0), &format!("leaf{node}"), 1.0, 1.0),
    };
    FlameTree::of_flame(&(0..100_000).map(node).collect::<Vec<_>>()).unwrap()
}
