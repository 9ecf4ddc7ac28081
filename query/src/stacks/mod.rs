//! Kernels over stacks of integers: totals by name, and the call tree.

mod named;
mod totals;
mod tree;

pub(crate) use named::{NamedStacks, Naming};
pub(crate) use totals::totals;
pub(crate) use tree::{TreeNode, tree};
