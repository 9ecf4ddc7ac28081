//! Costs that jump between runs of the same code.
//!
//! A JIT compiler decides anew in each process what to inline, so a function may be cheap in some runs and dear in the
//! others. With few runs, the dear ones can all fall on one side, and then look like a steady change. A jump that falls
//! any other way shows within a side. So the jumps that are seen there tell how many to expect between the sides.
//!
//! Most jumps only move cost between neighbours, and the totals around them stay level. A change that those totals have
//! too is held only against jumps that they have too.

use foldhash::HashSet;
use statrs::function::factorial::ln_binomial;

use super::calls::{Calls, StackNumber, largest, union};
use super::noise::Noise;
use super::table::CostTable;
use super::{BASE, HEAD};
use crate::median::median;

/// An edit anywhere can change what a JIT inlines elsewhere, in every run alike. So where costs jump, a change below this
/// share of the service is believed only if the totals around it have it too.
pub(super) const LEAST_UNCONFIRMED: f64 = 0.005;
/// Ordinary noise does not take one unit this many deviations from the others.
const LEAST_JUMP: f64 = 5.5;
/// Jumps are a JIT's if there are this many, in this part of the units.
const FEWEST_JUMPS: usize = 8;
const LEAST_JUMPING_PART: f64 = 0.15;
/// Jumps are few, so those of this part of a change's size count as its like.
const COMPARABLE_PART: f64 = 0.7;
/// A total has a change if it moved by this part of it.
const KEPT_PART: f64 = 0.5;
/// A total with more of the service is level by definition, since costs are scaled by load.
pub(super) const MOST_TELLING_SHARE: f64 = 0.5;
/// The p-value at which a total is believed to have a change.
const IN_TOTAL: f64 = 0.01;

struct Jump {
    /// In deviations of one unit.
    size: f64,
    is_in_totals: bool,
    /// Each unit that is far from its side's usual cost, as its side and its place there.
    units: Vec<(usize, usize)>,
}

/// The jumps seen in one family of tests.
#[derive(Default)]
pub(super) struct Jumps(Vec<Jump>);

/// The totals of the function that owns most of `stacks`, and of its caller.
fn totals_around(table: &CostTable, calls: &Calls, stacks: &[StackNumber]) -> Vec<Vec<StackNumber>> {
    let heaviest = largest(stacks, |&&stack| table.sums(&[stack]).iter().sum());
    let chain = heaviest.map_or(&[][..], |&stack| &calls.chain(stack)[1..]);
    let totals = chain.iter().rev().map(|&function| union(calls.holding(function), stacks));
    let mut totals: Vec<_> = totals.filter(|total| total.len() > stacks.len()).take(2).collect();
    totals.retain(|total| table.pooled(total).cost[BASE] <= MOST_TELLING_SHARE);
    totals
}

/// Whether the totals around `stacks` evidently have their change too.
pub(super) fn is_in_totals(table: &CostTable, calls: &Calls, noise: &Noise, stacks: &[StackNumber]) -> bool {
    let change = table.pooled(stacks).excess();
    let has_change = |total: &Vec<StackNumber>| {
        table.pooled(total).excess() / change >= KEPT_PART && noise.test(table, total).p <= IN_TOTAL
    };
    totals_around(table, calls, stacks).iter().all(has_change)
}

/// The cost of `stacks` in each unit of `side`, and the median of those.
fn costs(table: &CostTable, values: &[f64], side: usize) -> (Vec<f64>, f64) {
    let costs: Vec<f64> = table.side(side).map(|(at, column)| values[at] / column.scale).collect();
    let usual = median(costs.iter().copied()).unwrap_or(0.0);
    (costs, usual)
}

impl Jumps {
    pub(super) fn observe(&mut self, table: &CostTable, calls: &Calls, noise: &Noise, stacks: &[StackNumber]) {
        let reading = table.read(stacks);
        let mut jumps = Vec::new();
        for side in [BASE, HEAD] {
            let (costs, usual) = costs(table, &reading.values, side);
            for (unit, (cost, (_, column))) in costs.into_iter().zip(table.side(side)).enumerate() {
                let size = noise.deviations([usual, cost], reading.quantum, column.scale);
                jumps.extend((size >= LEAST_JUMP).then_some((size, side, unit, cost - usual)));
            }
        }
        let units = jumps.iter().map(|&(_, side, unit, _)| (side, unit)).collect();
        let Some((size, side, unit, jump)) = largest(jumps, |jump| jump.0) else { return };
        let has_jump = |total: &Vec<StackNumber>| {
            let (costs, usual) = costs(table, &table.read(total).values, side);
            (costs[unit] - usual) / jump >= KEPT_PART
        };
        self.0.push(Jump { size, units, is_in_totals: totals_around(table, calls, stacks).iter().all(has_jump) });
    }

    /// Whether the jumps of all `families` are a JIT's. One odd host shows in many tests too, but a JIT leaves its mark on
    /// many units.
    pub(super) fn are_common(families: &[Self], table: &CostTable) -> bool {
        let all = || families.iter().flat_map(|jumps| &jumps.0);
        let units: HashSet<_> = all().flat_map(|jump| &jump.units).collect();
        all().count() >= FEWEST_JUMPS && units.len() as f64 >= LEAST_JUMPING_PART * table.columns.len() as f64
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many jumps fall exactly between the sides, for each that is seen within one.
    pub(super) fn odds(table: &CostTable) -> f64 {
        let [base, head] = table.units().map(|units| units as u64);
        // Any number of dear units is taken to be as likely as another. Two choices of them are the sides.
        2.0 / (base + head - 1) as f64 / ln_binomial(base + head, base).exp()
    }

    /// How many jumps like the change of `stacks` would be expected to fall exactly between the sides.
    pub(super) fn expected_like(&self, table: &CostTable, calls: &Calls, noise: &Noise, stacks: &[StackNumber]) -> f64 {
        let pooled = table.pooled(stacks);
        let size = noise.deviations(pooled.cost, pooled.quantum, table.mean_scale());
        let like: Vec<_> = self.0.iter().filter(|jump| jump.size >= COMPARABLE_PART * size).collect();
        let is_in_totals = !like.is_empty() && is_in_totals(table, calls, noise, stacks);
        like.iter().filter(|jump| jump.is_in_totals || !is_in_totals).count() as f64 * Self::odds(table)
    }

    /// The size, in deviations of one unit, below which a true change is more than `rate` likely to be taken for a jump.
    pub(super) fn hidden_below(&self, table: &CostTable, rate: f64) -> f64 {
        let mut sizes: Vec<f64> = self.0.iter().filter(|jump| jump.is_in_totals).map(|jump| jump.size).collect();
        sizes.sort_by(|a, b| b.total_cmp(a));
        sizes.get((rate / Self::odds(table)) as usize).map_or(0.0, |size| size / COMPARABLE_PART)
    }
}
