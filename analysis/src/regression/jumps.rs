//! Costs that jump between runs of the same code.
//!
//! A JIT compiler decides anew in each process what to inline, so a function may be cheap in some runs and dear in the
//! others. With few runs, the dear ones can all fall on one side, and then look like a steady change. A jump that falls
//! any other way shows within a side. So the jumps that are seen there tell how many to expect between the sides.

use statrs::function::factorial::ln_binomial;

use super::calls::StackNumber;
use super::noise::Noise;
use super::table::CostTable;
use super::{BASE, HEAD};
use crate::median::median;

/// Ordinary noise does not take one unit this many deviations from the others.
const LEAST_JUMP: f64 = 5.0;
/// Jumps are few, so those of this part of a change's size count as its like.
const COMPARABLE_PART: f64 = 0.6;

/// The jumps seen in one family of tests, each in deviations of one unit.
#[derive(Default)]
pub(super) struct Jumps(Vec<f64>);

impl Jumps {
    pub(super) fn observe(&mut self, table: &CostTable, noise: &Noise, stacks: &[StackNumber]) {
        let reading = table.read(stacks);
        let widest = |side| {
            let costs = || table.side(side).map(|(at, column)| (reading.values[at] / column.scale, column.scale));
            let usual = median(costs().map(|(cost, _)| cost)).unwrap_or(0.0);
            let distance = |(cost, scale)| noise.deviations([usual, cost], reading.quantum, scale);
            costs().map(distance).fold(0.0, f64::max)
        };
        self.0.extend(Some(widest(BASE).max(widest(HEAD))).filter(|jump| *jump >= LEAST_JUMP));
    }

    pub(super) fn are_seen(&self) -> bool {
        !self.0.is_empty()
    }

    /// How many jumps as large as the change of `stacks` would be expected to fall exactly between the sides.
    pub(super) fn expected_like(&self, table: &CostTable, noise: &Noise, stacks: &[StackNumber]) -> f64 {
        let (pooled, [base, head]) = (table.pooled(stacks), table.units());
        let units = base + head;
        let scale = (table.exposure[BASE] + table.exposure[HEAD]) / units as f64;
        let size = noise.deviations(pooled.cost, pooled.quantum, scale);
        let seen = self.0.iter().filter(|&&jump| jump >= COMPARABLE_PART * size).count();
        // Any number of dear units is taken to be as likely as another. Two choices of them are the sides.
        let odds = 2.0 / (units - 1) as f64 / ln_binomial(units as u64, base as u64).exp();
        seen as f64 * odds
    }
}
