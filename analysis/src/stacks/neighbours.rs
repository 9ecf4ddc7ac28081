//! The direct callers and callees of one function.

use std::collections::{BTreeMap, BTreeSet};

use super::rows::{NeighbourRow, Relation};
use super::top::share;
use super::weights::Weights;

/// The heaviest first. A sample counts once for each neighbour, however often recursion repeats the call.
pub fn neighbours(weights: &Weights<1>, function: &str) -> Vec<NeighbourRow> {
    let [side] = &weights.sides;
    let mut sums: BTreeMap<(Relation, &str), f64> = BTreeMap::new();
    let mut total = 0.0;
    for weight in side.weights() {
        let names: Vec<&str> = weights.stacks[weight.stack as usize].names().collect();
        let mut seen = BTreeSet::new();
        for position in (0..names.len()).filter(|&position| names[position] == function) {
            if position > 0 {
                seen.insert((Relation::Caller, names[position - 1]));
            }
            seen.insert(match names.get(position + 1) {
                Some(&callee) => (Relation::Callee, callee),
                None => (Relation::Own, function),
            });
        }
        if !seen.is_empty() {
            total += weight.value;
        }
        for neighbour in seen {
            *sums.entry(neighbour).or_default() += weight.value;
        }
    }
    let row = |((relation, name), value): ((Relation, &str), f64)| NeighbourRow {
        relation,
        name: name.into(),
        value,
        share: share(value, total),
        unit: side.unit.clone(),
    };
    let mut rows: Vec<NeighbourRow> = sums.into_iter().map(row).collect();
    rows.sort_by(|a, b| b.value.total_cmp(&a.value));
    rows
}
