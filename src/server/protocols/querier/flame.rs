//! Lays weighted stacks out as the levels of a flame graph.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};

use tepui_schemas::Stack;

use super::wire::{FlameGraph, Level};

/// Grafana knows these two names.
const ROOT: &str = "total";
const LEFT_OUT: &str = "other";

#[derive(Default)]
struct Node<'a> {
    name: &'a str,
    own: i64,
    total: i64,
    children: Vec<usize>,
}

/// Opens the widest node first, and stops at `max_nodes`, so the whole tree is never built. Children that are left
/// out become one called `other`.
fn widest<'a>(stacks: &'a [(Stack, i64)], max_nodes: usize) -> Vec<Node<'a>> {
    let sum = |members: &[usize]| members.iter().fold(0_i64, |sum, &member| sum.saturating_add(stacks[member].1));
    let all: Vec<usize> = (0..stacks.len()).collect();
    let mut nodes: Vec<Node> = Vec::new();
    let mut waiting = BinaryHeap::from([(sum(&all), Reverse(0), ROOT, None::<usize>, all)]);
    while let Some((total, Reverse(depth), name, parent, members)) = waiting.pop().filter(|_| nodes.len() < max_nodes) {
        let mut callees: BTreeMap<Option<&str>, Vec<usize>> = BTreeMap::new();
        for member in members {
            callees.entry(stacks[member].0.frames().get(depth).map(|frame| frame.name())).or_default().push(member);
        }
        let (own, number) = (sum(&callees.remove(&None).unwrap_or_default()), nodes.len());
        nodes.push(Node { name, own, total, children: Vec::new() });
        if let Some(parent) = parent {
            nodes[parent].children.push(number);
        }
        for (name, members) in callees {
            waiting.push((sum(&members), Reverse(depth + 1), name.unwrap_or_default(), Some(number), members));
        }
    }
    for number in 0..nodes.len() {
        let mut children = std::mem::take(&mut nodes[number].children);
        children.sort_by_key(|&child| nodes[child].name);
        let unshown = nodes[number].total - nodes[number].own;
        let rest = children.iter().fold(unshown, |rest, &child| rest.saturating_sub(nodes[child].total));
        if rest > 0 {
            children.push(nodes.len());
            nodes.push(Node { name: LEFT_OUT, own: rest, total: rest, children: Vec::new() });
        }
        nodes[number].children = children;
    }
    nodes
}

/// Weights become whole numbers before they are added, so that children always fit their parent.
pub(super) fn lay_out(weights: HashMap<Stack, f64>, max_nodes: usize) -> FlameGraph {
    let stacks: Vec<_> = weights
        .into_iter()
        .map(|(stack, value)| (stack, value.round() as i64))
        .filter(|(_, value)| *value > 0)
        .collect();
    let nodes = widest(&stacks, max_nodes.max(1));
    let max_self = nodes.iter().map(|node| node.own).max().unwrap_or(0);
    let mut graph = FlameGraph { total: nodes[0].total, max_self, ..FlameGraph::default() };
    let mut numbers = HashMap::new();
    let mut level = vec![(0_i64, &nodes[0])];
    while !level.is_empty() {
        let (mut values, mut next, mut end) = (Vec::new(), Vec::new(), 0);
        for (start, node) in level {
            let name = *numbers.entry(node.name).or_insert_with(|| {
                graph.names.push(node.name.into());
                graph.names.len() as i64 - 1
            });
            values.extend([start - end, node.total, node.own, name]);
            end = start.saturating_add(node.total);
            let mut left = start.saturating_add(node.own);
            for child in node.children.iter().map(|&child| &nodes[child]) {
                next.push((left, child));
                left = left.saturating_add(child.total);
            }
        }
        graph.levels.push(Level { values });
        level = next;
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
    fn nodes_past_the_limit_keep_their_weight() {
        assert_eq!(drawn(4), ["+0 total 0/11", "+0 m 1/11", "+1 a 0/7, +0 other 3/3", "+1 x 6/6, +0 other 1/1"]);
    }
}
