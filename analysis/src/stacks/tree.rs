//! The call tree behind every flame graph and export.
//!
//! It is held flat and in pre-order: a node comes before its children, and a subtree is a run of nodes. So a walk is a
//! loop, forwards to go down the tree and backwards to add it up, and a deep recursion in the profiled program cannot
//! overflow our own stack.

use std::sync::Arc;

use foldhash::HashMap;

use super::named::NamedStacks;
use super::weights::add;

const ROOT_NAME: &str = "all";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TreeNode<const SIDES: usize> {
    /// The root is node 0, and is its own parent.
    pub parent: usize,
    pub depth: usize,
    /// Indexes [`CallTree::names`].
    pub name: usize,
    pub own: [f64; SIDES],
    pub total: [f64; SIDES],
    /// A comparison has no change to show here.
    pub within_noise: bool,
}

impl<const SIDES: usize> TreeNode<SIDES> {
    fn weightless(parent: usize, depth: usize, name: usize) -> Self {
        Self { parent, depth, name, own: [0.0; SIDES], total: [0.0; SIDES], within_noise: false }
    }

    /// `None` for the root.
    pub fn caller(&self) -> Option<usize> {
        (self.depth > 0).then_some(self.parent)
    }
}

/// It always has a root.
#[derive(Clone, Debug, PartialEq)]
pub struct CallTree<const SIDES: usize> {
    pub names: Vec<Arc<str>>,
    pub nodes: Vec<TreeNode<SIDES>>,
}

/// A node as a row of `flame` or one of its kin lists it.
#[derive(Clone, Copy, Debug)]
pub struct ListedNode<'a, const SIDES: usize> {
    pub number: usize,
    pub parent: Option<usize>,
    pub name: &'a Arc<str>,
    pub own: [f64; SIDES],
    pub total: [f64; SIDES],
    pub within_noise: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("row {row} of the call tree does not follow its parent; order the rows by `node`")]
pub struct OutOfOrder {
    pub row: usize,
}

impl<const SIDES: usize> CallTree<SIDES> {
    /// `values` has the weights of each of the stacks. Siblings are in order of name.
    pub fn new(named: NamedStacks, values: &[[f64; SIDES]]) -> Self {
        let NamedStacks { names, stacks } = named;
        let mut order: Vec<usize> = (0..stacks.len()).collect();
        order.sort_by_key(|&position| &stacks[position]);

        let mut nodes = vec![TreeNode::weightless(0, 0, names.len())];
        // The nodes of the previous stack, from the root down.
        let mut path = vec![0];
        for position in order {
            let stack = &stacks[position];
            let pairs = stack.iter().zip(&path[1..]);
            let shared = pairs.take_while(|&(&name, &node)| nodes[node].name == name as usize).count();
            path.truncate(shared + 1);
            for &name in &stack[shared..] {
                nodes.push(TreeNode::weightless(path[path.len() - 1], path.len(), name as usize));
                path.push(nodes.len() - 1);
            }
            add(&mut nodes[path[stack.len()]].own, values[position]);
        }
        for number in (0..nodes.len()).rev() {
            let node = &mut nodes[number];
            add(&mut node.total, node.own);
            if let (Some(parent), total) = (node.caller(), node.total) {
                add(&mut nodes[parent].total, total);
            }
        }
        Self { names: names.into_iter().map(Arc::from).chain([ROOT_NAME.into()]).collect(), nodes }
    }

    /// Reads back a tree that was listed in pre-order. Names are numbered as they first appear.
    pub fn from_listed<'a>(listed: impl IntoIterator<Item = ListedNode<'a, SIDES>>) -> Result<Self, OutOfOrder> {
        let mut tree = Self { names: Vec::new(), nodes: Vec::new() };
        let mut name_numbers: HashMap<&str, usize> = HashMap::default();
        // From the root to the previous node: each one's listed number, and its place in `nodes`.
        let mut path: Vec<(usize, usize)> = Vec::new();
        for (place, ListedNode { number, parent, name, own, total, within_noise }) in listed.into_iter().enumerate() {
            while path.pop_if(|(above, _)| Some(*above) != parent).is_some() {}
            if path.is_empty() && (place > 0 || parent.is_some()) {
                return Err(OutOfOrder { row: place + 1 });
            }
            let name_number = *name_numbers.entry(name).or_insert(tree.names.len());
            if name_number == tree.names.len() {
                tree.names.push(name.clone());
            }
            let parent = path.last().map_or(0, |&(_, parent)| parent);
            tree.nodes.push(TreeNode { parent, depth: path.len(), name: name_number, own, total, within_noise });
            path.push((number, place));
        }
        Ok(if tree.nodes.is_empty() { Self::new(NamedStacks::default(), &[]) } else { tree })
    }

    pub fn name(&self, node: &TreeNode<SIDES>) -> &Arc<str> {
        &self.names[node.name]
    }

    /// Whether it holds no stack.
    pub fn is_empty(&self) -> bool {
        self.nodes.len() == 1
    }

    /// The nodes that SQL lists, with their numbers. A tree that holds no stack lists none.
    pub fn listed(&self) -> impl Iterator<Item = (usize, &TreeNode<SIDES>)> {
        self.nodes.iter().enumerate().skip(usize::from(self.is_empty()))
    }

    /// Calls `visit` with the names, outermost first and without the root, of each stack that has a value of its own.
    pub fn each_stack<Error>(
        &self,
        mut visit: impl FnMut(&[usize], [f64; SIDES]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut stack = Vec::new();
        for node in &self.nodes {
            if node.depth > 0 {
                stack.truncate(node.depth - 1);
                stack.push(node.name);
            }
            if node.own != [0.0; SIDES] {
                visit(&stack, node.own)?;
            }
        }
        Ok(())
    }
}
