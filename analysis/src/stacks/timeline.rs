//! Weight in buckets of time. The weights must have been grouped by the same `step`.

use std::time::Duration;

use super::rows::{FunctionTimelineRow, TimelineRow};
use super::weights::{Group, Weights};

/// In order of time. Each row is named after its group's first value, if it has one.
pub fn timeline(weights: &Weights<1>, step: Duration) -> Vec<TimelineRow> {
    let [side] = &weights.sides;
    let row = |group: &Group| {
        Some(TimelineRow {
            time: group.time?,
            name: group.values.first().cloned(),
            value: group.total(),
            unit: side.unit.clone(),
            step_seconds: step.as_secs_f64(),
        })
    };
    let mut rows: Vec<TimelineRow> = side.groups.iter().filter_map(row).collect();
    rows.sort_by_key(|row| row.time);
    rows
}

pub fn function_timeline(weights: &Weights<1>, function: &str, step: Duration) -> Vec<FunctionTimelineRow> {
    let is_leaf: Vec<bool> = weights.stacks.iter().map(|stack| stack.names().next_back() == Some(function)).collect();
    let is_on: Vec<bool> = weights.stacks.iter().map(|stack| stack.names().any(|name| name == function)).collect();
    let [side] = &weights.sides;
    let row = |group: &Group| {
        let sum_where = |holds: &[bool]| {
            let picked = group.weights.iter().filter(|weight| holds[weight.stack as usize]);
            picked.fold(0.0, |sum, weight| sum + weight.value)
        };
        let (own, total, whole) = (sum_where(&is_leaf), sum_where(&is_on), group.total());
        let share = |part: f64| (whole != 0.0).then(|| part / whole);
        Some(FunctionTimelineRow {
            time: group.time?,
            own,
            total,
            self_share: share(own),
            total_share: share(total),
            unit: side.unit.clone(),
            step_seconds: step.as_secs_f64(),
        })
    };
    side.groups.iter().filter_map(row).collect()
}
