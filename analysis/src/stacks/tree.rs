//! The call tree of weighted stacks.

use super::NamedStacks;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TreeNode<const SIDES: usize> {
    /// The root has no parent and no name.
    pub parent: Option<usize>,
    pub name: Option<u32>,
    pub depth: usize,
    pub own: [f64; SIDES],
    pub total: [f64; SIDES],
}

/// The nodes in pre-order, siblings by name, given each side's weight for each stack. Empty if there are no stacks.
pub fn tree<const SIDES: usize>(named: &NamedStacks, weights: [&[f64]; SIDES]) -> Vec<TreeNode<SIDES>> {
    let mut order: Vec<usize> = (0..named.stacks.len()).collect();
    order.sort_by_key(|&position| &named.stacks[position]);

    let root = TreeNode { parent: None, name: None, depth: 0, own: [0.0; SIDES], total: [0.0; SIDES] };
    let mut nodes = if order.is_empty() { Vec::new() } else { vec![root] };
    // The nodes of the previous stack, from the root down.
    let mut path = vec![0];
    for position in order {
        let stack = &named.stacks[position];
        let shared = stack.iter().zip(&path[1..]).take_while(|&(&name, &node)| nodes[node].name == Some(name)).count();
        path.truncate(shared + 1);
        for &name in &stack[shared..] {
            nodes.push(TreeNode { parent: path.last().copied(), name: Some(name), depth: path.len(), ..root });
            path.push(nodes.len() - 1);
        }
        let leaf = &mut nodes[path[stack.len()]];
        for (own, side) in leaf.own.iter_mut().zip(weights) {
            *own += side[position];
        }
    }
    // Children come after their parent, so going backwards each node is complete before it is added to that.
    for position in (0..nodes.len()).rev() {
        for side in 0..SIDES {
            nodes[position].total[side] += nodes[position].own[side];
            if let Some(parent) = nodes[position].parent {
                nodes[parent].total[side] += nodes[position].total[side];
            }
        }
    }
    nodes
}
