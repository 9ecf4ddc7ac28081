//! How much units differ when nothing changed, and whether a difference between sides exceeds that.
//!
//! A unit with scale `s` measures a cost `m` with variance `k·m·(quantum/s + dispersion·m)`, where `quantum` is the
//! value of one observation. The first term is sampling noise, and the second is how much units really differ.
//! `dispersion` is common to all functions. `k` is each function's own. A few units estimate it poorly, so it is drawn
//! towards the value that the reference functions have in common, the more so the more alike those are.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::function::erf::erfc;
use statrs::function::gamma::digamma;

use super::calls::StackNumber;
use super::load_trend::Gap;
use super::table::{CostTable, PooledCost, UnitCosts};
use super::{BASE, EvidenceUnit, HEAD};
use crate::median::median;

/// How much two runs of the same code are taken to differ in a function's cost, when only time is replicated. Windows of
/// one run share its machine and its compiled code, so their scatter cannot show this.
pub(super) const ASSUMED_HOST_SPREAD: f64 = 0.1;
/// Units are taken to differ by at least 2% and at most 200%. A dispersion is the square of that.
const LEAST_DISPERSION: f64 = 0.0004;
const MOST_DISPERSION: f64 = 4.0;
/// With too few references to learn from, units are taken to differ by 10%.
const DEFAULT_DISPERSION: f64 = 0.01;
/// Fewer references than this say too little about the other functions.
const FEWEST_REFERENCES: usize = 5;
/// The dispersion is learnt from the hottest quarter of the references, where sampling noise hides it least. Their median
/// gains little from more than this many.
const MOST_HOTTEST: usize = 100;
/// One reference's scatter is held within these before its logarithm is taken, so that an extreme one cannot dominate.
const LEAST_SCATTER: f64 = 0.01;
const MOST_SCATTER: f64 = 20.0;
/// Bounds on how many degrees of freedom the common scatter counts for. However alike the references look, a function's
/// own scatter must still matter, so it also counts for no more than a few times that function's own degrees.
const LEAST_PRIOR_FREEDOM: f64 = 2.0;
const MOST_PRIOR_FREEDOM: f64 = 100.0;
const MOST_PRIOR_RATIO: f64 = 5.0;
/// A function this many times noisier than expected is judged by its own scatter alone.
const UNLIKE_THE_OTHERS: f64 = 4.0;
/// A scatter from few units is itself uncertain, so it must also exceed the expected one by a residual of four deviations.
const UNLIKE_MARGIN: f64 = 16.0;
/// The assumed spread has no sampling error, so it adds degrees of freedom. It is only an assumption, so it adds them only
/// up to here, where t still has heavier tails than the normal distribution.
const MOST_ASSUMED_FREEDOM: f64 = 30.0;
/// Units differ by factors. Where those are large, square roots cannot tell a tenfold rise from noise, however large it is. So
/// a cost that changed this many times is also tested by its logarithm.
const MANYFOLD: f64 = 3.0;
/// This many observations are added before a logarithm is taken, so that a few stray ones make no large ratio.
const PADDING: f64 = 8.0;
/// The standard deviation of a cost's logarithm that no function exceeds unless it jumps: a factor of two.
const WIDEST_LOG_SPREAD: f64 = 0.7;
/// Enough to narrow the widest range searched, nine powers of ten, to about one part in a million.
const BISECTIONS: usize = 24;

pub(super) struct Noise {
    dispersion: f64,
    common: Scatter,
    gap: Gap,
}

/// The factor `k`, and the degrees of freedom behind it.
#[derive(Clone, Copy, Debug)]
struct Scatter {
    factor: f64,
    freedom: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ChangeTest {
    pub cost: [f64; 2],
    /// Two-sided.
    pub p: f64,
    /// Half the width of the change's 95% interval is this error times a quantile of t.
    error: f64,
    freedom: f64,
}

impl ChangeTest {
    pub(super) fn change(&self) -> f64 {
        self.cost[HEAD] - self.cost[BASE]
    }

    pub(super) fn margin(&self) -> f64 {
        self.error * t_quantile(self.freedom)
    }
}

pub(super) fn t_tail(t: f64, freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).ok().filter(|_| !t.is_nan()).map_or(1.0, |law| 2.0 * law.cdf(-t.abs()))
}

/// The half-width of a 95% interval, in standard errors.
pub(super) fn t_quantile(freedom: f64) -> f64 {
    // The quantile falls from 12.7 with one degree of freedom to 1.96 with many.
    least_where(1.9, 13.0, |t| t_tail(t, freedom) <= 0.05).unwrap_or(13.0)
}

/// Bisects on a log scale for the point from which `holds` is true.
fn least_where(mut low: f64, mut high: f64, holds: impl Fn(f64) -> bool) -> Option<f64> {
    if !holds(high) {
        return None;
    }
    for _ in 0..BISECTIONS {
        let middle = (low * high).sqrt();
        if holds(middle) { high = middle } else { low = middle }
    }
    Some(high)
}

/// How badly "no change" fits the pooled counts: a likelihood ratio, corrected for continuity.
pub(super) fn deviance(table: &CostTable, pooled: PooledCost) -> f64 {
    let counts = [BASE, HEAD].map(|side| pooled.cost[side] * table.exposure[side] / pooled.quantum);
    let all = counts[BASE] + counts[HEAD];
    let expected = table.exposure.map(|exposure| all * exposure / (table.exposure[BASE] + table.exposure[HEAD]));
    let term = |side: usize| {
        let count = counts[side] - (counts[side] - expected[side]).clamp(-0.5, 0.5);
        if count > 0.0 { 2.0 * count * (count / expected[side]).ln() } else { 0.0 }
    };
    (term(BASE) + term(HEAD)).max(0.0)
}

/// One side's mean cost, its squared residuals in units of the model's variance, and their degrees of freedom.
fn fit(table: &CostTable, reading: &UnitCosts, dispersion: f64, side: usize) -> (f64, f64, f64) {
    let overall = reading.values.iter().sum::<f64>() / (table.exposure[BASE] + table.exposure[HEAD]);
    let (mut sum, mut weights, mut units) = (0.0, 0.0, 0.0);
    for (at, column) in table.side(side) {
        let weight = 1.0 / (reading.quantum / column.scale + dispersion * overall);
        sum += weight * reading.values[at] / column.scale;
        weights += weight;
        units += 1.0;
    }
    if sum <= 0.0 {
        return (0.0, 0.0, 0.0);
    }
    let mean = sum / weights;
    let squares = table.side(side).map(|(at, column)| {
        (reading.values[at] / column.scale - mean).powi(2)
            / (mean * (reading.quantum / column.scale + dispersion * mean))
    });
    (mean, squares.sum(), units - 1.0)
}

/// The chance of a gap as wide as that between the dearer side's cheapest unit and the other's dearest, if units differ as
/// much as they ever do. Three units say so little of their spread that a t-test doubts even a rise from nothing to a fifth.
fn p_of_gap(table: &CostTable, reading: &UnitCosts, cost: [f64; 2]) -> f64 {
    let dearer = usize::from(cost[HEAD] > cost[BASE]);
    let padding = PADDING * reading.quantum / table.mean_scale();
    let costs = |side| table.side(side).map(|(at, column)| reading.values[at] / column.scale + padding);
    let gap = costs(dearer).fold(f64::MAX, f64::min) / costs(1 - dearer).fold(0.0, f64::max);
    if gap < MANYFOLD || gap.is_nan() {
        return 1.0;
    }
    let runs = if table.evidence == EvidenceUnit::Processes { table.units() } else { table.hosts };
    let spread = WIDEST_LOG_SPREAD * (1.0 / runs[BASE] as f64 + 1.0 / runs[HEAD] as f64).sqrt();
    erfc(gap.ln() / spread / std::f64::consts::SQRT_2)
}

impl Noise {
    pub(super) fn learn(table: &CostTable, references: &[UnitCosts]) -> Self {
        let (freedom, gap) = (table.columns.len() as f64 - 2.0, Gap::shown_by(table, references));
        if references.len() < FEWEST_REFERENCES || freedom < 1.0 {
            return Self {
                dispersion: DEFAULT_DISPERSION,
                common: Scatter { factor: 1.0, freedom: LEAST_PRIOR_FREEDOM },
                gap,
            };
        }
        let scatter = |reading: &UnitCosts, dispersion| {
            (fit(table, reading, dispersion, BASE).1 + fit(table, reading, dispersion, HEAD).1) / freedom
        };
        // The dispersion is the one at which the hottest functions scatter as a chi-squared should.
        let hottest = &references[..(references.len() / 4).clamp(FEWEST_REFERENCES, MOST_HOTTEST)];
        // Wilson and Hilferty's median of a chi-squared, divided by its degrees of freedom.
        let expected = (1.0 - 2.0 / (9.0 * freedom)).powi(3);
        let fits = |dispersion| median(hottest.iter().map(|it| scatter(it, dispersion))).unwrap_or(0.0) <= expected;
        let dispersion = least_where(LEAST_DISPERSION, MOST_DISPERSION, fits).unwrap_or(MOST_DISPERSION);

        // Smyth's moment estimate (2004): log scatters vary by trigamma(freedom/2) + trigamma(prior freedom/2).
        let logs: Vec<f64> = references
            .iter()
            .map(|reading| scatter(reading, dispersion).clamp(LEAST_SCATTER, MOST_SCATTER).ln())
            .collect();
        let mean = logs.iter().sum::<f64>() / logs.len() as f64;
        let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (logs.len() - 1) as f64;
        // The first terms of its asymptotic series.
        let trigamma = |x: f64| 1.0 / x + 0.5 / (x * x) + 1.0 / (6.0 * x.powi(3));
        let beyond_chance = variance - trigamma(freedom / 2.0);
        let most = (MOST_PRIOR_RATIO * freedom)
            .min(references.len() as f64 / 2.0)
            .clamp(LEAST_PRIOR_FREEDOM, MOST_PRIOR_FREEDOM);
        let prior =
            least_where(LEAST_PRIOR_FREEDOM, most, |prior| trigamma(prior / 2.0) <= beyond_chance).unwrap_or(most);
        let bias = |freedom: f64| digamma(freedom / 2.0) - (freedom / 2.0).ln();
        let factor = (mean - bias(freedom) + bias(prior)).exp().max(1.0);
        Self { dispersion, common: Scatter { factor, freedom: prior }, gap }
    }

    /// The usual variance of the square root of one unit's cost.
    pub(super) fn root_variance(&self, cost: f64, quantum: f64, scale: f64) -> f64 {
        self.common.factor * (quantum / scale + self.dispersion * cost) / 4.0
    }

    /// How far apart two costs are, in the usual deviations of one unit.
    pub(super) fn deviations(&self, costs: [f64; 2], quantum: f64, scale: f64) -> f64 {
        let variance = self.root_variance((costs[0] + costs[1]) / 2.0, quantum, scale);
        (costs[0].sqrt() - costs[1].sqrt()).abs() / variance.sqrt()
    }

    pub(super) fn test(&self, table: &CostTable, stacks: &[StackNumber]) -> ChangeTest {
        let mut reading = table.read(stacks);
        let doubt = self.gap.take_out(table, &mut reading);
        let fits = [BASE, HEAD].map(|side| fit(table, &reading, self.dispersion, side));
        let (squares, freedom) = (fits[BASE].1 + fits[HEAD].1, fits[BASE].2 + fits[HEAD].2);
        let own_if_unlike = |squares: f64, freedom: f64, usual: Scatter| {
            let is_unlike =
                freedom > 0.0 && squares / usual.factor > (UNLIKE_THE_OTHERS * freedom).max(freedom + UNLIKE_MARGIN);
            is_unlike.then(|| Scatter { factor: squares / freedom, freedom })
        };
        let both = own_if_unlike(squares, freedom, self.common).unwrap_or(Scatter {
            factor: (squares + self.common.factor * self.common.freedom) / (freedom + self.common.freedom),
            freedom: freedom + self.common.freedom,
        });
        let scatters = fits.map(|(_, squares, freedom)| own_if_unlike(squares, freedom, both).unwrap_or(both));
        let scatters = scatters.map(|scatter| Scatter { factor: scatter.factor * doubt, ..scatter });
        let test = self.compare(table, PooledCost { cost: fits.map(|fit| fit.0), quantum: reading.quantum }, scatters);
        ChangeTest { p: test.p.min(p_of_gap(table, &reading, test.cost)), ..test }
    }

    /// A t-test on the square roots of the two costs, or on their logarithms, and never surer than the counts allow.
    fn compare(&self, table: &CostTable, pooled: PooledCost, scatters: [Scatter; 2]) -> ChangeTest {
        let PooledCost { cost, quantum } = pooled;
        let replicates_hosts = matches!(table.evidence, EvidenceUnit::Hosts | EvidenceUnit::Processes);
        // Variances of a side's mean, divided by the mean.
        let measured = |side: usize, cost: f64| {
            let weights = table.side(side).map(|(_, column)| 1.0 / (quantum / column.scale + self.dispersion * cost));
            scatters[side].factor / weights.sum::<f64>()
        };
        let assumed = |side: usize, cost: f64| {
            if replicates_hosts { 0.0 } else { ASSUMED_HOST_SPREAD.powi(2) * cost / table.hosts[side] as f64 }
        };
        let if_unchanged = (cost[BASE] * table.exposure[BASE] + cost[HEAD] * table.exposure[HEAD])
            / (table.exposure[BASE] + table.exposure[HEAD]);
        let (mut seen, mut all, mut of_change) = (0.0, 0.0, 0.0);
        for side in [BASE, HEAD] {
            let larger_cost = cost[side].max(if_unchanged);
            seen += measured(side, larger_cost);
            all += measured(side, larger_cost) + assumed(side, larger_cost);
            of_change += cost[side] * (measured(side, cost[side]) + assumed(side, cost[side]));
        }
        let freedom = scatters[BASE].freedom.min(scatters[HEAD].freedom);
        let freedom = (freedom * (all / seen).powi(2)).min(freedom.max(MOST_ASSUMED_FREEDOM));
        let of_roots = 2.0 * (cost[HEAD].sqrt() - cost[BASE].sqrt()).abs() / all.sqrt();

        let padded = [BASE, HEAD].map(|side| cost[side] + PADDING * quantum / table.exposure[side]);
        let log_variance = |side: usize| (measured(side, padded[side]) + assumed(side, padded[side])) / padded[side];
        let log_ratio = (padded[HEAD] / padded[BASE]).ln().abs();
        let of_logs = log_ratio / (log_variance(BASE) + log_variance(HEAD)).sqrt();
        let t = if log_ratio >= MANYFOLD.ln() { of_roots.max(of_logs) } else { of_roots };
        let p = t_tail(t, freedom).max(erfc((deviance(table, pooled) / 2.0).sqrt()));
        ChangeTest { cost, p, error: of_change.sqrt(), freedom }
    }

    /// The least rise that would reach `p`, and `deviations` of one unit, in a function of ordinary noise that costs `base`.
    pub(super) fn smallest_rise(
        &self,
        table: &CostTable,
        base: f64,
        quantum: f64,
        p: f64,
        deviations: f64,
    ) -> Option<f64> {
        let freedom = match table.evidence {
            EvidenceUnit::None => f64::from(u16::MAX),
            _ => self.common.freedom + table.columns.len() as f64 - 2.0,
        };
        let scatters = [Scatter { freedom, ..self.common }; 2];
        least_where(1e-9, 1.0, |rise| {
            self.compare(table, PooledCost { cost: [base, base + rise], quantum }, scatters).p <= p
                && self.deviations([base, base + rise], quantum, table.mean_scale()) >= deviations
        })
    }
}
