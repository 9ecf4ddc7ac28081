//! Cuts a call tree down to its widest nodes. The values of the nodes that remain stay exact.
//!
//! A node's width is its share of each side, added up. So a stack that vanished between two releases is as wide as a
//! new one of the same share, and more traffic on one side changes nothing. Negative values take no room, which
//! ensures that no node is wider than its parent.

use super::top::share;
use super::tree::{CallTree, TreeNode};
use super::weights::add;

/// A node that pruning kept, and the subtrees directly below it that it did not.
#[derive(Clone, Copy, Debug)]
pub(super) struct KeptNode<const SIDES: usize> {
    pub(super) number: usize,
    pub(super) hidden_nodes: usize,
    hidden_weight: [f64; SIDES],
}

impl<const SIDES: usize> CallTree<SIDES> {
    fn positive_own(&self) -> Vec<[f64; SIDES]> {
        self.nodes.iter().map(|node| node.own.map(|value| value.max(0.0))).collect()
    }

    /// The room that each node takes by itself.
    pub fn own_widths(&self) -> Vec<f64> {
        let (values, mut whole) = (self.positive_own(), [0.0; SIDES]);
        for &value in &values {
            add(&mut whole, value);
        }
        widths(&values, whole)
    }

    /// The room that each node takes with everything that it calls.
    pub fn total_widths(&self) -> Vec<f64> {
        let mut values = self.positive_own();
        for (number, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let value = values[number];
            add(&mut values[node.parent], value);
        }
        widths(&values, values[0])
    }

    /// Keeps the root, as much of `path` as exists below it, and the `limit` widest nodes below that. In pre-order.
    pub(super) fn prune(&self, path: &[String], limit: usize) -> Vec<KeptNode<SIDES>> {
        let nodes = &self.nodes;
        let mut sizes = vec![1; nodes.len()];
        for (number, node) in nodes.iter().enumerate().skip(1).rev() {
            sizes[node.parent] += sizes[number];
        }
        let below = |number: usize| number + 1..number + sizes[number];
        let children = |parent: usize| {
            let siblings = std::iter::successors(Some(parent + 1), |&child| Some(child + sizes.get(child)?));
            siblings.take_while(move |child| below(parent).contains(child))
        };

        let (mut is_kept, mut focus) = (vec![false; nodes.len()], 0);
        is_kept[0] = true;
        for wanted in path {
            let Some(next) = children(focus).find(|&child| **self.name(&nodes[child]) == **wanted) else { break };
            (is_kept[next], focus) = (true, next);
        }

        let mut widest: Vec<usize> = below(focus).collect();
        if widest.len() > limit {
            let widths = self.total_widths();
            // A tie goes to the earlier node, so no child is kept without its parent.
            widest.select_nth_unstable_by(limit, |&a, &b| widths[b].total_cmp(&widths[a]).then(a.cmp(&b)));
            widest.truncate(limit);
        }
        for number in widest {
            is_kept[number] = true;
        }

        let mut kept_nodes = Vec::new();
        for number in (0..nodes.len()).filter(|&number| is_kept[number]) {
            let mut kept = KeptNode { number, hidden_nodes: 0, hidden_weight: [0.0; SIDES] };
            for child in children(number).filter(|&child| !is_kept[child]) {
                kept.hidden_nodes += sizes[child];
                add(&mut kept.hidden_weight, nodes[child].total);
            }
            kept_nodes.push(kept);
        }
        kept_nodes
    }

    /// The tree of the `limit` widest nodes, counting the root. The children that a node loses are merged into one
    /// last child called `rest`, so each total is still the sum of its parts.
    pub fn trimmed(&self, limit: usize, rest: &str) -> Self {
        let mut tree = Self { names: vec![rest.into()], nodes: Vec::new() };
        let mut name_numbers = vec![None; self.names.len()];
        // From the root to the previous node: each one's number in the new tree, and the weight that it lost.
        let mut path: Vec<(usize, [f64; SIDES])> = Vec::new();
        for kept in self.prune(&[], limit.saturating_sub(1)) {
            let node = &self.nodes[kept.number];
            tree.add_rests(path.drain(node.depth.min(path.len())..));
            let name = *name_numbers[node.name].get_or_insert(tree.names.len());
            if name == tree.names.len() {
                tree.names.push(self.name(node).clone());
            }
            let parent = path.last().map_or(0, |&(parent, _)| parent);
            tree.nodes.push(TreeNode { parent, depth: path.len(), name, ..*node });
            path.push((tree.nodes.len() - 1, kept.hidden_weight));
        }
        tree.add_rests(path.into_iter());
        tree
    }

    /// `finished` are nodes whose other children have all been added, outermost first.
    fn add_rests(&mut self, finished: impl DoubleEndedIterator<Item = (usize, [f64; SIDES])>) {
        for (parent, lost) in finished.rev().filter(|(_, lost)| *lost != [0.0; SIDES]) {
            let depth = self.nodes[parent].depth + 1;
            self.nodes.push(TreeNode { parent, depth, name: 0, own: lost, total: lost, within_noise: true });
        }
    }
}

fn widths<const SIDES: usize>(values: &[[f64; SIDES]], whole: [f64; SIDES]) -> Vec<f64> {
    values.iter().map(|value| value.iter().zip(whole).map(|(&part, whole)| share(part, whole)).sum()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use tepui_schemas::Stack;

    use super::*;
    use crate::stacks::NamedStacks;

    fn tree<const SIDES: usize>(stacks: &[(&str, [f64; SIDES])]) -> CallTree<SIDES> {
        let (stacks, values): (Vec<_>, Vec<_>) =
            stacks.iter().map(|&(names, value)| (Stack::from_names(names.split_terminator(';')), value)).unzip();
        CallTree::new(NamedStacks::of_functions(&stacks), &values)
    }

    fn names<const SIDES: usize>(tree: &CallTree<SIDES>) -> Vec<&str> {
        tree.nodes.iter().map(|node| &**tree.name(node)).collect()
    }

    #[test]
    fn a_stack_that_vanished_is_kept_however_much_traffic_grew() {
        let tree = tree(&[("gone", [9.0, 0.0]), ("same", [1.0, 100.0]), ("new", [0.0, 900.0])]);
        assert_eq!(names(&tree.trimmed(3, "rest")), ["all", "gone", "new", "rest"]);
    }

    #[test]
    fn a_negative_sibling_does_not_hide_the_widest_stack() {
        let tree = tree(&[("a;grew", [9.0]), ("a;fell", [-9.0]), ("b", [1.0])]);
        assert_eq!(names(&tree.trimmed(3, "rest")), ["all", "a", "grew", "rest", "rest"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, ..ProptestConfig::default() })]

        #[test]
        fn pruning_accounts_for_every_node_and_all_weight(
            stacks in prop::collection::vec(("([a-c];){0,4}", -3..9_i8), 1..20),
            limit in 0..12_usize,
        ) {
            let stacks: Vec<_> = stacks.iter().map(|(stack, value)| (stack.as_str(), [f64::from(*value)])).collect();
            let whole = tree(&stacks);
            let accounted: usize = whole.prune(&["b".into()], limit).iter().map(|kept| 1 + kept.hidden_nodes).sum();
            prop_assert_eq!(accounted, whole.nodes.len());

            let tree = whole.trimmed(limit, "rest");
            let mut totals: Vec<f64> = tree.nodes.iter().map(|node| node.own[0]).collect();
            for (number, node) in tree.nodes.iter().enumerate().skip(1).rev() {
                prop_assert_eq!(node.depth, tree.nodes[node.parent].depth + 1);
                totals[node.parent] += totals[number];
            }
            prop_assert_eq!(totals, tree.nodes.iter().map(|node| node.total[0]).collect::<Vec<_>>());
            let real = tree.nodes.iter().filter(|node| node.name > 0).count();
            prop_assert_eq!(real, limit.clamp(1, whole.nodes.len()));
        }
    }
}
