//! Sets of stacks, each as a list of their numbers in order.

pub(crate) fn holds(set: &[u32], stack: u32) -> bool {
    set.binary_search(&stack).is_ok()
}

/// The lists may be in any order, and have a stack twice.
pub(crate) fn union(first: &[u32], second: &[u32]) -> Vec<u32> {
    let mut all = [first, second].concat();
    all.sort();
    all.dedup();
    all
}

pub(crate) fn without(set: &[u32], others: &[u32]) -> Vec<u32> {
    set.iter().copied().filter(|&stack| !holds(others, stack)).collect()
}

pub(crate) fn within(set: &[u32], others: &[u32]) -> Vec<u32> {
    set.iter().copied().filter(|&stack| holds(others, stack)).collect()
}
