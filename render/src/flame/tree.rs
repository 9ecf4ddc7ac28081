//! A call tree, held flat and in pre-order so that nothing which walks it needs recursion.

use std::ops::AddAssign;

use foldhash::HashMap;

use crate::rows::{Row, Rows};

/// Stands for the frames that [`Tree::trimmed`] removed under one parent.
const SMALLER_FRAMES: &str = "[smaller frames]";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TreeError {
    #[error("row {row} of the call tree has no usable `{column}`")]
    Missing { row: usize, column: &'static str },
    #[error("row {row} of the call tree does not follow its parent; order the rows by `node`")]
    OutOfOrder { row: usize },
}

/// A value on each side of a comparison. A plain tree has the same on both.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Sides {
    pub base: f64,
    pub head: f64,
}

impl Sides {
    pub(crate) fn is_zero(self) -> bool {
        self == Self::default()
    }

    pub(super) fn share_of(self, whole: Self) -> Self {
        let share = |part: f64, whole: f64| if whole == 0.0 { 0.0 } else { part / whole };
        Self { base: share(self.base, whole.base), head: share(self.head, whole.head) }
    }

    pub(super) fn change(self) -> f64 {
        self.head - self.base
    }
}

impl AddAssign for Sides {
    fn add_assign(&mut self, other: Self) {
        self.base += other.base;
        self.head += other.head;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Node {
    /// The root is node 0, and is its own parent.
    pub parent: usize,
    pub depth: usize,
    /// An index into [`Tree::names`].
    pub name: usize,
    pub own: Sides,
    pub total: Sides,
    pub within_noise: bool,
}

/// The answer of `flame` or `diff_flame`. It always has a root.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    pub(crate) names: Vec<String>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) differential: bool,
}

impl Tree {
    /// The rows must be in pre-order. A boolean `within_noise` column greys a frame of a differential picture.
    pub fn from_rows(rows: &Rows) -> Result<Self, TreeError> {
        let mut tree = Self { names: Vec::new(), nodes: Vec::new(), differential: rows.has_column("base_total") };
        let mut numbers: HashMap<&str, usize> = HashMap::default();
        let mut path: Vec<(i64, usize)> = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            let missing = |column| TreeError::Missing { row: index + 1, column };
            let parent_id = row.integer("parent");
            while path.pop_if(|(id, _)| Some(*id) != parent_id).is_some() {}
            if path.is_empty() && (index > 0 || parent_id.is_some()) {
                return Err(TreeError::OutOfOrder { row: index + 1 });
            }
            let name = *numbers.entry(row.text("name").ok_or(missing("name"))?).or_insert_with_key(|name| {
                tree.names.push((*name).to_owned());
                tree.names.len() - 1
            });
            tree.nodes.push(Node {
                parent: path.last().map_or(0, |&(_, parent)| parent),
                depth: path.len(),
                name,
                own: tree.sides(row, ["self", "base_self", "head_self"]).map_err(missing)?,
                total: tree.sides(row, ["total", "base_total", "head_total"]).map_err(missing)?,
                within_noise: row.is_true("within_noise"),
            });
            path.push((row.integer("node").ok_or(missing("node"))?, index));
        }
        if tree.nodes.is_empty() {
            tree.names.push("all".into());
            tree.nodes.push(Node::default());
        }
        Ok(tree)
    }

    fn sides(&self, row: Row, [plain, base, head]: [&'static str; 3]) -> Result<Sides, &'static str> {
        let (base, head) = if self.differential { (base, head) } else { (plain, plain) };
        Ok(Sides { base: row.number(base).ok_or(base)?, head: row.number(head).ok_or(head)? })
    }

    /// Greys the frames of every function for which `is_noise` holds.
    #[cfg(test)]
    pub(crate) fn mark_noise(&mut self, is_noise: impl Fn(&str) -> bool) {
        let by_name: Vec<bool> = self.names.iter().map(|name| is_noise(name)).collect();
        for node in &mut self.nodes[1..] {
            node.within_noise = by_name[node.name];
        }
    }

    pub(crate) fn whole(&self) -> Sides {
        self.nodes[0].total
    }

    /// The room that each node takes by itself: its two shares added. So a vanished stack is as easy
    /// to see as a new one. A negative value takes none.
    pub(super) fn own_widths(&self) -> Vec<f64> {
        let positive = |node: &Node| Sides { base: node.own.base.max(0.0), head: node.own.head.max(0.0) };
        let mut whole = Sides::default();
        self.nodes.iter().for_each(|node| whole += positive(node));
        self.nodes.iter().map(|node| positive(node).share_of(whole)).map(|share| share.base + share.head).collect()
    }

    /// The room that each node takes with everything it calls.
    pub(super) fn total_widths(&self) -> Vec<f64> {
        let mut widths = self.own_widths();
        for index in (1..widths.len()).rev() {
            widths[self.nodes[index].parent] += widths[index];
        }
        widths
    }

    /// Keeps the `limit` widest nodes, with their values untouched. What each loses becomes one last child.
    pub(super) fn trimmed(&self, limit: usize) -> Self {
        let widths = self.total_widths();
        // Ties go to the earlier node, so no child is kept without its parent.
        let mut ranked: Vec<usize> = (0..self.nodes.len()).collect();
        ranked.sort_by(|&a, &b| widths[b].total_cmp(&widths[a]));
        let mut kept = vec![false; self.nodes.len()];
        ranked.iter().take(limit.max(1)).for_each(|&index| kept[index] = true);

        let mut tree = Self { names: vec![SMALLER_FRAMES.into()], nodes: Vec::new(), differential: self.differential };
        let mut names = vec![None; self.names.len()];
        // Each open node's new index, and what it has lost so far.
        let mut path: Vec<(usize, Sides)> = Vec::new();
        for (node, kept) in self.nodes.iter().zip(kept) {
            tree.close_down_to(node.depth, &mut path);
            if kept {
                let name = *names[node.name].get_or_insert_with(|| {
                    tree.names.push(self.names[node.name].clone());
                    tree.names.len() - 1
                });
                tree.nodes.push(Node { parent: path.last().map_or(0, |&(parent, _)| parent), name, ..*node });
                path.push((tree.nodes.len() - 1, Sides::default()));
            } else if let Some((_, lost)) = path.last_mut() {
                *lost += node.own;
            }
        }
        tree.close_down_to(0, &mut path);
        tree
    }

    fn close_down_to(&mut self, depth: usize, path: &mut Vec<(usize, Sides)>) {
        for (parent, lost) in path.drain(depth.min(path.len())..).rev().filter(|(_, lost)| !lost.is_zero()) {
            let depth = self.nodes[parent].depth + 1;
            self.nodes.push(Node { parent, depth, name: 0, own: lost, total: lost, within_noise: true });
        }
    }

    /// Calls `visit` with the names, root first and without `all`, of each stack that has a value of its own.
    pub(crate) fn each_stack<E>(&self, mut visit: impl FnMut(&[usize], Sides) -> Result<(), E>) -> Result<(), E> {
        let mut stack = Vec::new();
        for node in &self.nodes {
            if node.depth > 0 {
                stack.truncate(node.depth - 1);
                stack.push(node.name);
            }
            if !node.own.is_zero() {
                visit(&stack, node.own)?;
            }
        }
        Ok(())
    }
}
