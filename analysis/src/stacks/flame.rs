//! The call tree as rows: whole, or only the part that is worth drawing.

use serde::Deserialize;

use super::named::NamedStacks;
use super::prune::KeptNode;
use super::rows::{DiffFlameRow, DiffFlameViewRow, FlameRow, FlameViewRow};
use super::tree::{CallTree, TreeNode};
use super::weights::Weights;

/// The options of `flame_view` and `diff_flame_view`.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ViewOptions {
    /// Names from below the root down to the node whose subtree is wanted.
    path: Vec<String>,
    /// The most nodes to give from below that one.
    nodes: usize,
    /// Go from callee to caller.
    inverted: bool,
    /// Start each stack at this function, and leave out those without it.
    function: Option<String>,
}

impl Default for ViewOptions {
    fn default() -> Self {
        Self { path: Vec::new(), nodes: 20_000, inverted: false, function: None }
    }
}

/// The whole tree of functions, callers first.
pub fn call_tree<const SIDES: usize>(weights: &Weights<SIDES>) -> CallTree<SIDES> {
    CallTree::new(NamedStacks::of_functions(&weights.stacks), &weights.by_stack())
}

pub fn flame(weights: &Weights<1>) -> Vec<FlameRow> {
    let (tree, unit) = (call_tree(weights), weights.unit());
    let row = |(number, node): (usize, &TreeNode<1>)| FlameRow {
        node: number,
        parent: node.caller(),
        depth: node.depth,
        name: tree.name(node).clone(),
        own: node.own[0],
        total: node.total[0],
        unit: unit.clone(),
    };
    tree.listed().map(row).collect()
}

pub fn diff_flame(weights: &Weights<2>) -> Vec<DiffFlameRow> {
    let (tree, unit) = (call_tree(weights), weights.unit());
    let row = |(number, node): (usize, &TreeNode<2>)| DiffFlameRow {
        node: number,
        parent: node.caller(),
        depth: node.depth,
        name: tree.name(node).clone(),
        base_self: node.own[0],
        head_self: node.own[1],
        base_total: node.total[0],
        head_total: node.total[1],
        unit: unit.clone(),
    };
    tree.listed().map(row).collect()
}

pub fn flame_view(weights: &Weights<1>, options: &ViewOptions) -> Vec<FlameViewRow> {
    let ((tree, kept), unit) = (view(weights, options), weights.unit());
    let row = |kept: KeptNode<1>| {
        let node = &tree.nodes[kept.number];
        FlameViewRow {
            node: kept.number,
            depth: node.depth,
            name: tree.name(node).clone(),
            own: node.own[0],
            total: node.total[0],
            hidden: kept.hidden_nodes,
            unit: unit.clone(),
        }
    };
    kept.into_iter().map(row).collect()
}

pub fn diff_flame_view(weights: &Weights<2>, options: &ViewOptions) -> Vec<DiffFlameViewRow> {
    let ((tree, kept), unit) = (view(weights, options), weights.unit());
    let row = |kept: KeptNode<2>| {
        let node = &tree.nodes[kept.number];
        DiffFlameViewRow {
            node: kept.number,
            depth: node.depth,
            name: tree.name(node).clone(),
            base_self: node.own[0],
            head_self: node.own[1],
            base_total: node.total[0],
            head_total: node.total[1],
            hidden: kept.hidden_nodes,
            unit: unit.clone(),
        }
    };
    kept.into_iter().map(row).collect()
}

fn view<const SIDES: usize>(
    weights: &Weights<SIDES>,
    options: &ViewOptions,
) -> (CallTree<SIDES>, Vec<KeptNode<SIDES>>) {
    let (mut named, mut values) = (NamedStacks::of_functions(&weights.stacks), weights.by_stack());
    if options.inverted {
        for stack in &mut named.stacks {
            stack.reverse();
        }
    }
    if let Some(function) = &options.function {
        start_at(function, &mut named, &mut values);
    }
    let tree = CallTree::new(named, &values);
    let kept = if tree.is_empty() { Vec::new() } else { tree.prune(&options.path, options.nodes) };
    (tree, kept)
}

/// Cuts each stack at the first call of `function` in it, so a recursive sample counts once. Stacks without it go.
fn start_at<Value>(function: &String, named: &mut NamedStacks, values: &mut Vec<Value>) {
    let wanted = named.names.binary_search(function).ok();
    for (mut stack, value) in std::mem::take(&mut named.stacks).into_iter().zip(std::mem::take(values)) {
        if let Some(start) = stack.iter().position(|&name| Some(name as usize) == wanted) {
            stack.drain(..start);
            named.stacks.push(stack);
            values.push(value);
        }
    }
}
