//! The load itself. When every function costs more, profiles alone cannot tell a slowdown from
//! more traffic, so this is judged only where the traffic is stated or shared.

use super::noise::{ASSUMED_HOST_SPREAD, t_quantile, t_tail};
use super::table::{CostTable, UnitColumn};
use super::{
    BASE, Cause, Comparison, ComparisonOptions, CostChange, Details, EvidenceUnit, HEAD, Verdict, WHOLE_SERVICE,
};

/// A load balancer or a stated traffic ratio is rarely more exact than this.
const LEAST_SLOWDOWN: f64 = 0.03;
/// The part of the false discovery rate that this one test may spend.
const BUDGET: f64 = 0.25;
/// Sides ran side by side when each spent this much of its time beside the other. With less, the day's
/// traffic could differ between them.
const LEAST_OVERLAP: f64 = 0.8;

/// The logarithm of each unit's load per second, or per window where durations are unknown.
fn log_rates(table: &CostTable) -> [Vec<f64>; 2] {
    let timed = table.columns.iter().all(|column| column.seconds.is_some());
    let time = |column: &UnitColumn| column.seconds.filter(|_| timed).unwrap_or(column.windows as f64);
    [BASE, HEAD].map(|side| table.side(side).map(|(_, column)| (column.scale / time(column)).ln()).collect())
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub(super) fn load_ratio(table: &CostTable) -> Option<f64> {
    let rates = log_rates(table);
    table.columns.iter().all(|column| column.seconds.is_some()).then(|| (mean(&rates[HEAD]) - mean(&rates[BASE])).exp())
}

/// Different hosts at the same time, as a canary and its peers behind one load balancer are.
pub(super) fn ran_side_by_side(input: &Comparison, table: &CostTable) -> bool {
    let (Some(base), Some(head)) = (input.base.span, input.head.span) else { return false };
    let length = |from: i64, to: i64| to as f64 - from as f64;
    let overlap = length(base.0.max(head.0), base.1.min(head.1));
    let apart = table.side(HEAD).all(|(_, new)| table.side(BASE).all(|(_, old)| old.host != new.host));
    let longest = length(base.0, base.1).max(length(head.0, head.1));
    table.evidence == EvidenceUnit::Hosts && apart && overlap > 0.0 && overlap >= LEAST_OVERLAP * longest
}

/// A stated traffic is easily taken to be for each host, which makes all functions seem to change.
pub(super) fn note_on_traffic(table: &CostTable, options: &ComparisonOptions) -> Option<String> {
    let [base, head] = table.hosts;
    options.traffic.filter(|_| base != head).map(|traffic| {
        let even = head as f64 / base as f64;
        format!("The traffic of {traffic} is for all hosts together. Equal work on each host would be {even:.2}.")
    })
}

pub(super) fn judge(input: &Comparison, table: &CostTable, options: &ComparisonOptions) -> Option<CostChange> {
    let (ratio, basis) = match options.traffic {
        Some(traffic) => (table.exposure[HEAD] / table.exposure[BASE] / traffic, "the same work"),
        None if ran_side_by_side(input, table) => (load_ratio(table)?, "each host than for its peers at the same time"),
        None => return None,
    };
    let rates = log_rates(table);
    let squares = |rates: &Vec<f64>| {
        let centre = mean(rates);
        rates.iter().map(|rate| (rate - centre).powi(2)).sum::<f64>()
    };
    let freedom = table.columns.len() as f64 - 2.0;
    let between_units = rates.iter().map(squares).sum::<f64>() / freedom;
    let observations = table.observations();
    let unseen =
        if matches!(table.evidence, EvidenceUnit::Windows | EvidenceUnit::Dumps) { ASSUMED_HOST_SPREAD } else { 0.0 };
    let variance = |side: usize| {
        (between_units / rates[side].len() as f64).max(1.0 / observations[side])
            + unseen.powi(2) / table.hosts[side] as f64
    };
    let error = (variance(BASE) + variance(HEAD)).sqrt();
    let q_value = t_tail(ratio.ln() / error, freedom) / BUDGET;
    let widening = (t_quantile(freedom) * error).exp();
    let is_finding =
        ratio.is_finite() && q_value <= options.false_discovery_rate && (ratio - 1.0).abs() >= LEAST_SLOWDOWN;
    is_finding.then(|| CostChange {
        name: WHOLE_SERVICE.into(),
        verdict: if ratio > 1.0 { Verdict::Regression } else { Verdict::Improvement },
        cause: Cause::Service,
        base_share: 1.0,
        head_share: 1.0,
        change: ratio - 1.0,
        change_low: ratio / widening - 1.0,
        change_high: ratio * widening - 1.0,
        q_value,
        path: Vec::new(),
        cores: None,
        related: Some(basis.into()),
        details: Details::default(),
    })
}
