//! Kernels over stacks of integers: totals by name, and the call tree.

mod named;
mod rows;
mod totals;
mod tree;

pub use named::{NamedStacks, Naming};
pub use rows::*;
pub use totals::totals;
pub use tree::{TreeNode, tree};
