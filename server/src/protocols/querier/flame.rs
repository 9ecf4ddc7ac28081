//! Lays weighted stacks out as the levels of a flame graph.

use std::collections::HashMap;

use tepui_analysis::stacks::{CallTree, NamedStacks};
use tepui_schemas::Stack;

use super::wire::{FlameGraph, Level};

/// Grafana knows these two names.
const ROOT: &str = "total";
const LEFT_OUT: &str = "other";

/// Keeps the `max_nodes` widest nodes. The children that a node loses become one called `other`.
pub(super) fn lay_out(weights: HashMap<Stack, f64>, max_nodes: usize) -> FlameGraph {
    let (mut stacks, mut values, mut frameless) = (Vec::new(), Vec::new(), 0.0);
    for (stack, value) in weights {
        let value = value.round();
        if value > 0.0 && stack.frames().is_empty() {
            frameless = value;
        } else if value > 0.0 {
            stacks.push(stack);
            values.push([value]);
        }
    }
    let mut tree = CallTree::new(NamedStacks::of_functions(&stacks), &values).trimmed(max_nodes, LEFT_OUT);
    tree.nodes[0].own = [frameless];
    tree.names[tree.nodes[0].name] = ROOT.into();
    levels(&tree)
}

/// A level has four numbers for each node: its gap from the node before, its total, its self, and its name.
fn levels(tree: &CallTree<1>) -> FlameGraph {
    // Totals are added up again as whole numbers, so that children fit their parent even where a double is inexact.
    let own: Vec<i64> = tree.nodes.iter().map(|node| node.own[0] as i64).collect();
    let mut totals = own.clone();
    for (number, node) in tree.nodes.iter().enumerate().skip(1).rev() {
        totals[node.parent] = totals[node.parent].saturating_add(totals[number]);
    }
    let max_self = own.iter().copied().max().unwrap_or(0);
    let mut graph = FlameGraph { total: totals[0], max_self, ..FlameGraph::default() };
    let mut name_numbers = HashMap::new();
    // Where each node's next child starts, and where each level's last node ended.
    let (mut next_starts, mut ends) = (vec![0_i64; own.len()], Vec::new());
    for (number, node) in tree.nodes.iter().enumerate() {
        let start = next_starts[node.parent];
        let end = start.saturating_add(totals[number]);
        next_starts[node.parent] = end;
        next_starts[number] = start.saturating_add(own[number]);
        let name = *name_numbers.entry(tree.name(node)).or_insert(graph.names.len());
        if name == graph.names.len() {
            graph.names.push(tree.name(node).to_string());
        }
        if node.depth == graph.levels.len() {
            graph.levels.push(Level::default());
            ends.push(0);
        }
        graph.levels[node.depth].values.extend([start - ends[node.depth], totals[number], own[number], name as i64]);
        ends[node.depth] = end;
    }
    graph
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(max_nodes: usize) -> Vec<String> {
        let stacks = [("m", 1.0), ("m;a;x", 6.0), ("m;a;y", 1.0), ("m;b", 1.0), ("m;b;x", 2.0)];
        let graph =
            lay_out(stacks.map(|(names, value)| (Stack::from_names(names.split(';')), value)).into(), max_nodes);
        let node = |node: &[i64]| format!("+{} {} {}/{}", node[0], graph.names[node[3] as usize], node[2], node[1]);
        graph.levels.iter().map(|level| level.values.chunks(4).map(node).collect::<Vec<_>>().join(", ")).collect()
    }

    #[test]
    fn gaps_put_each_node_above_its_parent() {
        assert_eq!(drawn(100), ["+0 total 0/11", "+0 m 1/11", "+1 a 0/7, +0 b 1/3", "+1 x 6/6, +0 y 1/1, +1 x 2/2"]);
    }

    #[test]
    fn no_stacks_are_a_root_alone_and_a_sample_with_no_frames_is_the_roots_own() {
        assert_eq!(lay_out(HashMap::new(), 9).levels[0].values, [0, 0, 0, 0]);
        let graph = lay_out([(Stack::default(), 2.0), (Stack::from_names(["m"]), 3.0)].into(), 9);
        assert_eq!([&graph.levels[0].values, &graph.levels[1].values], [&[0, 5, 2, 0], &[2, 3, 3, 1]]);
    }

    #[test]
    fn nodes_past_the_limit_keep_their_weight() {
        assert_eq!(drawn(4), ["+0 total 0/11", "+0 m 1/11", "+1 a 0/7, +0 other 3/3", "+1 x 6/6, +0 other 1/1"]);
    }
}
