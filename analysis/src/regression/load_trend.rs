//! Costs that do not grow in step with a unit's load.
//!
//! A timer costs the same on a busy host as on a quiet one, and a tight loop slows less than other code when neighbours
//! fill the caches. The share of such a function follows the load, which looks like noise within a side and like a change
//! between sides. Where the units show that trend clearly, it is taken out: an analysis of covariance. So is a fainter
//! one, if the sides' loads are so close that a wrong slope costs less than the noise that it removes.
//!
//! The sides' loads may differ for another reason than their units' do, such as traffic where the units differ in speed.
//! The functions that follow the trend then show another gap between the sides than the loads do. Any gap between those
//! two may be the true one, so a function gets the one that leaves it the least change.

use super::calls::largest;
use super::table::{CostTable, UnitColumn, UnitCosts};
use super::{BASE, HEAD};

/// A slope from fewer units is mostly chance.
const FEWEST_UNITS: usize = 10;
/// With fewer observations in some unit, sampling hides the trend.
const FEWEST_OBSERVATIONS: f64 = 30.0;
/// The slope is clear at this many standard errors.
const LEAST_DEVIATIONS: f64 = 3.0;
/// A reference that misses a gap by more standard errors has changed, and says no more against that gap.
const CHANGED_DEVIATIONS: f64 = 3.0;
/// The loads' own gap stands unless another fits better by this sum of squared standard errors.
const BETTER_FIT: f64 = 4.0;
/// The gap in the number of samples means nothing if it fits worse by this, as when the sides' periods differ.
const RULED_OUT: f64 = 16.0;
/// Gaps are tried in steps of a tenth of what chance gives, this many to each side.
const GAPS_TRIED: i32 = 40;

/// A line through the logarithms of a cost's share and of the load, within the sides.
struct Trend {
    slope: f64,
    /// The slope in standard errors, squared.
    strength: f64,
    /// Each side's mean.
    loads: [f64; 2],
    more_share: f64,
    /// The variance of `more_share` at equal loads.
    variance: f64,
    /// The square of the gap across which the slope's error doubles that variance.
    leverage: f64,
}

impl Trend {
    /// `None` if the data could not show one.
    fn of(table: &CostTable, reading: &UnitCosts) -> Option<Self> {
        if !can_show_in(table, reading) {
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
        let scatter = (yy - explained).max(0.0) / (table.columns.len() - 3) as f64;
        (explained > 0.0).then(|| Self {
            // A cost does not fall as the load rises, so its share falls no faster than that.
            slope: (xy / xx).clamp(-1.0, 1.0),
            strength: explained / scatter,
            loads,
            more_share: shares[HEAD] - shares[BASE],
            variance: scatter * spread,
            leverage: xx * spread,
        })
    }

    fn is_clear(&self) -> bool {
        self.strength > LEAST_DEVIATIONS.powi(2)
    }

    /// Whether the sides' difference is more exact without the trend. With no gap, this is Akaike's criterion.
    fn pays_across(&self, gap: f64, units: f64) -> bool {
        self.doubt(gap) * (units - 1.0) < units - 3.0 + self.strength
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

/// Whether the units are enough to show a trend in a cost that is well measured.
pub(super) fn can_be_learnt(table: &CostTable) -> bool {
    table.columns.len() >= FEWEST_UNITS
}

/// Whether a trend would show in these costs.
pub(super) fn can_show_in(table: &CostTable, reading: &UnitCosts) -> bool {
    can_be_learnt(table) && reading.values.iter().all(|value| *value >= FEWEST_OBSERVATIONS * reading.quantum)
}

/// The least and the most that the head may have more of whatever makes the units' loads differ, as logarithms.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    least: f64,
    most: f64,
}

impl Gap {
    /// With no trend among the references, the sides may have as much of it.
    pub(super) fn shown_by(table: &CostTable, references: &[UnitCosts]) -> Self {
        let more = |of: fn(&UnitColumn) -> f64| {
            let mean = |side| table.side(side).map(|(_, unit)| of(unit).ln()).sum::<f64>() / table.units()[side] as f64;
            mean(HEAD) - mean(BASE)
        };
        let of_loads = more(|unit| unit.scale);
        let trends: Vec<_> =
            references.iter().filter_map(|reading| Trend::of(table, reading)).filter(Trend::is_clear).collect();
        let Some(any) = trends.first() else { return Self::around(of_loads, [0.0]) };
        let by_chance = (any.leverage / (table.columns.len() - 2) as f64).sqrt();
        let misfit = |gap: f64| (gap / by_chance).powi(2) + trends.iter().map(|trend| trend.misfit(gap)).sum::<f64>();
        let gain = |gap: f64| misfit(of_loads) - misfit(gap);
        // A reference that changed speaks for the gap that hides its change, so the loudest has no say.
        let loudest = |gap| trends.iter().map(|trend| trend.misfit(of_loads) - trend.misfit(gap)).fold(0.0, f64::max);
        let tried = (-GAPS_TRIED..=GAPS_TRIED).map(|step| f64::from(step) * by_chance / 10.0);
        let best = largest(tried, |&gap| gain(gap)).filter(|&gap| gain(gap) - loudest(gap) > BETTER_FIT);
        // Shares that stay level are better put down to traffic than to changes that just make up for slower hosts.
        let level = Some(0.0).filter(|&gap| gain(gap) > BETTER_FIT);
        // JFR's samples share all of a process's time, so a busier compiler raises the load and slows no code.
        let in_samples = Some(more(|unit| unit.scale / unit.price)).filter(|&gap| gain(gap) >= -RULED_OUT);
        Self::around(of_loads, [best, level, in_samples].into_iter().flatten())
    }

    fn around(first: f64, others: impl IntoIterator<Item = f64>) -> Self {
        let widened = |so_far: Self, gap: f64| Self { least: so_far.least.min(gap), most: so_far.most.max(gap) };
        others.into_iter().fold(Self { least: first, most: first }, widened)
    }

    /// Moves each unit's cost to the mean load. The answer is what the variance of the sides' difference is multiplied by.
    pub(super) fn take_out(self, table: &CostTable, reading: &mut UnitCosts) -> f64 {
        let (units, widest) = (table.columns.len() as f64, self.most.max(-self.least));
        let trend = Trend::of(table, reading).filter(|trend| trend.is_clear() || trend.pays_across(widest, units));
        let Some(trend) = trend else { return 1.0 };
        let gap = (trend.more_share / trend.slope).max(self.least).min(self.most);
        for (side, part) in [(BASE, -0.5), (HEAD, 0.5)] {
            for (at, unit) in table.side(side) {
                reading.values[at] *= (-trend.slope * (unit.scale.ln() - trend.loads[side] + part * gap)).exp();
            }
        }
        // The slope has used up one degree of freedom.
        trend.doubt(gap) * (units - 2.0) / (units - 3.0)
    }
}
