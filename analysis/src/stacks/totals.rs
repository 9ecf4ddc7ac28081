//! Self and total weight by name.

use super::NamedStacks;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub own: f64,
    pub total: f64,
}

/// By name, given a weight for each stack. A recursive frame counts once per sample, so no total exceeds the whole.
pub fn totals(named: &NamedStacks, weights: &[f64]) -> Vec<Totals> {
    let mut totals = vec![Totals::default(); named.names.len()];
    let mut last_counted_in = vec![usize::MAX; named.names.len()];
    for (position, (stack, &weight)) in named.stacks.iter().zip(weights).enumerate() {
        for &name in stack {
            if std::mem::replace(&mut last_counted_in[name as usize], position) != position {
                totals[name as usize].total += weight;
            }
        }
        if let Some(&leaf) = stack.last() {
            totals[leaf as usize].own += weight;
        }
    }
    totals
}
