//! Finds each unit's load from the functions that did not change.
//!
//! Dividing by a unit's total would let one function's growth shrink all the others. So the load is read from
//! *reference functions*: those that both sides have and that are sampled often. The references whose ratio between the
//! sides is unusual are dropped, and a unit's load is a weighted mean over the rest.

use super::calls::{Calls, StackNumber, group};
use super::table::{CostTable, UnitCosts};
use super::{BASE, HEAD};
use crate::median::{median, robust_deviation};

/// Observations per unit from which a function is a reference. With fewer, sampling alone moves its cost by half.
const WELL_MEASURED: f64 = 5.0;
/// Bounds the work. The best measured are kept, and further ones would carry little weight.
const MOST_REFERENCES: usize = 1000;
/// With fewer references, one that changed cannot be told from the others.
const FEWEST_TO_RESCALE: usize = 3;
/// Two runs of the same code differ by about this share.
const SAME_COST: f64 = 0.1;
/// Beyond this many observations per unit, sampling noise is under 10%. That is about how much hosts really differ, so
/// more observations earn a function no more weight.
const SATURATION: f64 = 100.0;
/// A reference whose ratio is more deviations than this from the typical one has changed. 99% of normal noise is within it.
const STEADY_DEVIATIONS: f64 = 2.5;
/// In one unit a reference counts for at most this many times the typical one, plus a few observations for sampling. This
/// keeps one runaway function on one host from passing for load.
const CAP_RATIO: f64 = 2.0;
const CAP_OBSERVATIONS: f64 = 6.0;

/// The best measured costs that both sides have: each own function's code, and each of its calls into a library.
pub(super) fn references(table: &CostTable, calls: &Calls, among: &[StackNumber]) -> Vec<UnitCosts> {
    let units = table.units();
    let observed = |(_, stacks): (_, Vec<StackNumber>)| {
        let (sums, quantum) = (table.sums(&stacks), table.pooled(&stacks).quantum);
        let per_unit = (sums[BASE] + sums[HEAD]) / quantum / (units[BASE] + units[HEAD]) as f64;
        (per_unit >= WELL_MEASURED && sums[BASE].min(sums[HEAD]) > 0.0).then_some((per_unit, stacks))
    };
    let part = |stack| match calls.owner(stack) {
        owner if owner < calls.root() => Some((owner, calls.tail(stack).first())),
        owner if owner == calls.root() => Some((owner, calls.tail(stack).last())),
        _ => None,
    };
    let mut best: Vec<_> = group(among, part).into_iter().filter_map(observed).collect();
    best.sort_by(|a, b| b.0.total_cmp(&a.0));
    best.iter().take(MOST_REFERENCES).map(|(_, stacks)| table.read(stacks)).collect()
}

/// Of too few references to outvote one another: the one that costs each unit what it did, if the total does not.
///
/// Either the load was the same and the others changed, or the load and this one changed so as to cancel out exactly.
fn lone_steady<'a>(table: &CostTable, references: &'a [UnitCosts]) -> &'a [UnitCosts] {
    let change = |value: &dyn Fn(usize) -> f64| {
        let mean = |side| table.side(side).map(|(at, _)| value(at)).sum::<f64>() / table.units()[side] as f64;
        (mean(HEAD) / mean(BASE)).ln().abs()
    };
    let has_total_moved = change(&|at| table.columns[at].scale) > 2.0 * SAME_COST;
    let steady = references.iter().find(|reference| change(&|at| reference.values[at]) < SAME_COST);
    steady.filter(|_| has_total_moved).map_or(&[], std::slice::from_ref)
}

/// Sets every unit's scale. With no reference to go by, the units' totals stay as their scales.
pub(super) fn rescale(table: &mut CostTable, references: &[UnitCosts]) {
    let references = if references.len() < FEWEST_TO_RESCALE { lone_steady(table, references) } else { references };
    if references.is_empty() {
        return;
    }
    let side_sum = |reading: &UnitCosts, side| table.side(side).map(|(at, _)| reading.values[at]).sum::<f64>();
    let log_ratios: Vec<f64> = references.iter().map(|it| (side_sum(it, HEAD) / side_sum(it, BASE)).ln()).collect();
    let centre = median(log_ratios.iter().copied()).unwrap_or(0.0);
    let spread = robust_deviation(log_ratios.iter().map(|ratio| (ratio - centre).abs())).unwrap_or(0.0);
    let steady = references
        .iter()
        .zip(&log_ratios)
        .filter(|(_, ratio)| (*ratio - centre).abs() <= STEADY_DEVIATIONS * spread + 1e-9);
    let steady: Vec<(&UnitCosts, f64)> = steady
        .map(|(reading, _)| (reading, reading.values.iter().sum::<f64>() / reading.values.len() as f64))
        .collect();
    let load = |at: usize| {
        let typical = median(steady.iter().map(|(reading, mean)| reading.values[at] / mean)).unwrap_or(0.0);
        let (mut sum, mut weights) = (0.0, 0.0);
        for (reading, mean) in &steady {
            let one_observation = reading.quantum / mean;
            let weight = 1.0 / (one_observation + 1.0 / SATURATION);
            sum += weight * (reading.values[at] / mean).min(CAP_RATIO * typical + CAP_OBSERVATIONS * one_observation);
            weights += weight;
        }
        sum / weights
    };
    let loads: Vec<f64> = (0..table.columns.len()).map(load).collect();
    let per_load = median(table.columns.iter().zip(&loads).map(|(column, load)| column.scale / load)).unwrap_or(0.0);
    let or_total = |(at, load): (usize, &f64)| {
        Some(load * per_load).filter(|scale| scale.is_normal()).unwrap_or(table.columns[at].scale)
    };
    let scales: Vec<f64> = loads.iter().enumerate().map(or_total).collect();
    table.set_scales(&scales);
}

/// Makes the base's scales add up to its total, so that costs are shares of the base.
pub(super) fn normalise(table: &mut CostTable, calls: &Calls) {
    let factor = table.sums(calls.all())[BASE] / table.exposure[BASE];
    let scales: Vec<f64> = table.columns.iter().map(|column| column.scale * factor).collect();
    table.set_scales(&scales);
}
