//! Costs that do not grow in step with a unit's load.
//!
//! A timer costs the same on a busy host as on a quiet one, and a tight loop slows less than other code when neighbours
//! fill the caches. The share of such a function follows the load, which looks like noise within a side and like a change
//! between sides. Where the units show that trend clearly, it is taken out: an analysis of covariance.
//!
//! The sides' loads may differ for another reason than their units' do, such as traffic where the units differ in speed.
//! The functions that follow the trend then show another gap between the sides than the loads do. Any gap between those
//! two may be the true one, so a function gets the one that leaves it the least change.

use super::calls::largest;
use super::table::{CostTable, UnitCosts};
use super::{BASE, HEAD};

/// A slope from fewer units is mostly chance.
const FEWEST_UNITS: usize = 10;
/// With fewer observations in some unit, sampling hides the trend.
const FEWEST_OBSERVATIONS: f64 = 30.0;
/// The slope is believed at this many standard errors.
const LEAST_DEVIATIONS: f64 = 3.0;
/// A reference that misses a gap by more standard errors has changed, and says no more against that gap.
const CHANGED_DEVIATIONS: f64 = 3.0;
/// The loads' own gap stands unless another fits better by this sum of squared standard errors.
const BETTER_FIT: f64 = 4.0;
/// Gaps are tried in steps of a tenth of what chance gives, this many to each side.
const GAPS_TRIED: i32 = 40;

/// A line through the logarithms of a cost's share and of the load, within the sides.
struct Trend {
    slope: f64,
    /// Each side's mean.
    loads: [f64; 2],
    more_share: f64,
    /// The variance of `more_share` at equal loads.
    variance: f64,
    /// The square of the gap across which the slope's error doubles that variance.
    leverage: f64,
}

impl Trend {
    /// `None` unless the trend is clear.
    fn of(table: &CostTable, reading: &UnitCosts) -> Option<Self> {
        let units = table.columns.len();
        if units < FEWEST_UNITS || reading.values.iter().any(|value| *value < FEWEST_OBSERVATIONS * reading.quantum) {
            return None;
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
        let scatter = (yy - explained).max(0.0) / (units - 3) as f64;
        (explained > LEAST_DEVIATIONS.powi(2) * scatter).then(|| Self {
            // A cost does not fall as the load rises, so its share falls no faster than that.
            slope: (xy / xx).clamp(-1.0, 1.0),
            loads,
            more_share: shares[HEAD] - shares[BASE],
            variance: scatter * spread,
            leverage: xx * spread,
        })
    }

    fn more_load(&self) -> f64 {
        self.loads[HEAD] - self.loads[BASE]
    }

    /// What the variance of the sides' difference is multiplied by across `gap`, since the slope is only an estimate.
    fn doubt(&self, gap: f64) -> f64 {
        1.0 + gap * gap / self.leverage
    }

    /// In squared standard errors.
    fn misfit(&self, gap: f64) -> f64 {
        let squares = (self.more_share - self.slope * gap).powi(2) / (self.variance * self.doubt(gap));
        squares.min(CHANGED_DEVIATIONS.powi(2))
    }
}

/// How much more the head has of whatever makes the units' loads differ, as a logarithm. `None` if that is the gap between
/// the sides' loads. With no trend among the references, the sides are taken to have as much of it.
pub(super) fn gap_shown_by(table: &CostTable, references: &[UnitCosts]) -> Option<f64> {
    let trends: Vec<_> = references.iter().filter_map(|reading| Trend::of(table, reading)).collect();
    let Some(any) = trends.first() else { return Some(0.0) };
    let by_chance = (any.leverage / (table.columns.len() - 2) as f64).sqrt();
    let misfit = |gap: f64| (gap / by_chance).powi(2) + trends.iter().map(|trend| trend.misfit(gap)).sum::<f64>();
    let gaps = (-GAPS_TRIED..=GAPS_TRIED).map(|step| f64::from(step) * by_chance / 10.0);
    largest(gaps, |&gap| -misfit(gap)).filter(|&best| misfit(any.more_load()) - misfit(best) > BETTER_FIT)
}

/// Moves each unit's cost to the mean load. The answer is what the variance of the sides' difference is multiplied by.
pub(super) fn take_out(table: &CostTable, shown_gap: Option<f64>, reading: &mut UnitCosts) -> f64 {
    let Some(trend) = Trend::of(table, reading) else { return 1.0 };
    let (of_loads, shown) = (trend.more_load(), shown_gap.unwrap_or(trend.more_load()));
    let gap = (trend.more_share / trend.slope).max(of_loads.min(shown)).min(of_loads.max(shown));
    for (side, part) in [(BASE, -0.5), (HEAD, 0.5)] {
        for (at, unit) in table.side(side) {
            reading.values[at] *= (-trend.slope * (unit.scale.ln() - trend.loads[side] + part * gap)).exp();
        }
    }
    trend.doubt(gap)
}
