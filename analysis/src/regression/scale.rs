//! Finds each unit's load from the functions that did not change.
//!
//! Dividing by a unit's total would let one function's growth shrink all the others.

use super::calls::Calls;
use super::table::{Reading, Table};
use super::{BASE, HEAD};

/// Observations per unit from which a function's ratio says something about the load.
const WELL_MEASURED: f64 = 5.0;
const MOST_WITNESSES: usize = 1000;
/// Beyond this many observations per unit, a function is no better a witness of the load.
const SATURATION: f64 = 100.0;

pub(super) fn median(values: Vec<f64>) -> f64 {
    crate::median::median(values).unwrap_or(0.0)
}

/// The own cost of the best measured functions that both sides have.
pub(super) fn witnesses(table: &Table, calls: &Calls) -> Vec<Reading> {
    let units = table.units();
    let observed = |function| {
        let stacks = calls.ending_in(function);
        let (sums, quantum) = (table.sums(stacks), table.pooled(stacks).quantum);
        let per_unit = (sums[BASE] + sums[HEAD]) / quantum / (units[BASE] + units[HEAD]) as f64;
        (per_unit >= WELL_MEASURED && sums[BASE].min(sums[HEAD]) > 0.0).then_some((per_unit, stacks))
    };
    let mut best: Vec<_> = calls.functions().filter_map(observed).collect();
    best.sort_by(|a, b| b.0.total_cmp(&a.0));
    best.iter().take(MOST_WITNESSES).map(|(_, stacks)| table.read(stacks)).collect()
}

/// Sets every unit's scale. With fewer than three witnesses, none can outvote another, and totals stay.
pub(super) fn rescale(table: &mut Table, witnesses: &[Reading]) {
    if witnesses.len() < 3 {
        return;
    }
    let side_sum = |reading: &Reading, side| table.side(side).map(|(at, _)| reading.values[at]).sum::<f64>();
    let log_ratios: Vec<f64> = witnesses.iter().map(|it| (side_sum(it, HEAD) / side_sum(it, BASE)).ln()).collect();
    let centre = median(log_ratios.clone());
    let spread = 1.4826 * median(log_ratios.iter().map(|ratio| (ratio - centre).abs()).collect());
    let steady = witnesses.iter().zip(&log_ratios).filter(|(_, ratio)| (*ratio - centre).abs() <= 2.5 * spread + 1e-9);
    let steady: Vec<(&Reading, f64)> = steady
        .map(|(reading, _)| (reading, reading.values.iter().sum::<f64>() / reading.values.len() as f64))
        .collect();
    let load = |at: usize| {
        let typical = median(steady.iter().map(|(reading, mean)| reading.values[at] / mean).collect());
        let (mut sum, mut weights) = (0.0, 0.0);
        for (reading, mean) in &steady {
            let grain = reading.quantum / mean;
            let weight = 1.0 / (grain + 1.0 / SATURATION);
            // The cap keeps one runaway function on one host from passing for load.
            sum += weight * (reading.values[at] / mean).min(2.0 * typical + 6.0 * grain);
            weights += weight;
        }
        sum / weights
    };
    let loads: Vec<f64> = (0..table.columns.len()).map(load).collect();
    let per_load = median(table.columns.iter().zip(&loads).map(|(column, load)| column.scale / load).collect());
    let or_total = |(at, load): (usize, &f64)| {
        Some(load * per_load).filter(|scale| scale.is_normal()).unwrap_or(table.columns[at].scale)
    };
    let scales: Vec<f64> = loads.iter().enumerate().map(or_total).collect();
    table.set_scales(&scales);
}

/// Makes the base's scales add up to its total, so that costs are shares of the base.
pub(super) fn normalise(table: &mut Table, calls: &Calls) {
    let factor = table.sums(calls.holding(calls.root()))[BASE] / table.exposure[BASE];
    let scales: Vec<f64> = table.columns.iter().map(|column| column.scale * factor).collect();
    table.set_scales(&scales);
}
