//! Costs that do not grow in step with a unit's load.
//!
//! A timer costs the same on a busy host as on a quiet one, and a tight loop slows less than other code when neighbours
//! fill the caches. The share of such a function follows the load, which looks like noise within a side and like a change
//! between sides. Where the units show that trend clearly, it is taken out: an analysis of covariance.
//!
//! Sides whose loads differ by more than chance may differ for another reason than their units do, such as traffic where
//! the units differ in speed. The trend may then explain a change away, but never makes one.

use super::table::{CostTable, UnitCosts};
use super::{BASE, HEAD};

/// A slope from fewer units is mostly chance.
const FEWEST_UNITS: usize = 10;
/// With fewer observations in some unit, sampling hides the trend.
const FEWEST_OBSERVATIONS: f64 = 30.0;
/// The slope is believed at this many standard errors.
const LEAST_DEVIATIONS: f64 = 3.0;
/// Chance sets the sides' loads up to this many standard errors apart.
const CHANCE_DEVIATIONS: f64 = 2.0;

/// Moves each unit's cost to the mean load. The answer is what the variance of the sides' difference is multiplied by, since
/// the slope is only an estimate.
pub(super) fn take_out(table: &CostTable, reading: &mut UnitCosts) -> f64 {
    let units = table.columns.len();
    if units < FEWEST_UNITS || reading.values.iter().any(|value| *value < FEWEST_OBSERVATIONS * reading.quantum) {
        return 1.0;
    }
    let (mut xx, mut xy, mut yy, mut spread) = (0.0, 0.0, 0.0, 0.0);
    let (mut loads, mut shares) = ([0.0; 2], [0.0; 2]);
    for side in [BASE, HEAD] {
        let points: Vec<_> =
            table.side(side).map(|(at, unit)| (unit.scale.ln(), (reading.values[at] / unit.scale).ln())).collect();
        let count = points.len() as f64;
        let (load, share) = points.iter().fold((0.0, 0.0), |sum, (x, y)| (sum.0 + x / count, sum.1 + y / count));
        for (x, y) in points.iter().map(|(x, y)| (x - load, y - share)) {
            (xx, xy, yy) = (xx + x * x, xy + x * y, yy + y * y);
        }
        (loads[side], shares[side]) = (load, share);
        spread += 1.0 / count;
    }
    let explained = xy * xy / xx;
    let is_clear = explained * (units - 3) as f64 > LEAST_DEVIATIONS.powi(2) * (yy - explained);
    if !is_clear {
        return 1.0;
    }
    // A cost does not fall as the load rises, so its share falls no faster than that.
    let slope = (xy / xx).clamp(-1.0, 1.0);
    let (more_load, more_share) = (loads[HEAD] - loads[BASE], shares[HEAD] - shares[BASE]);
    let is_chance = more_load.powi(2) <= CHANCE_DEVIATIONS.powi(2) * spread * xx / (units - 2) as f64;
    let due = slope * more_load;
    let due = if is_chance { due } else { due.max(more_share.min(0.0)).min(more_share.max(0.0)) };
    for (side, part) in [(BASE, -0.5), (HEAD, 0.5)] {
        for (at, unit) in table.side(side) {
            reading.values[at] *= (-slope * (unit.scale.ln() - loads[side]) - part * due).exp();
        }
    }
    1.0 + (due / slope).powi(2) / xx / spread
}
