//! `top` and `diff`: self and total weight by name, and how their shares changed.

use super::breakdown::{Breakdown, By};
use super::rows::{DiffRow, TopRow};
use super::weights::{Weights, add};
use crate::app_frames::AppFrames;

#[derive(Clone, Copy)]
struct Totals<const SIDES: usize> {
    own: [f64; SIDES],
    total: [f64; SIDES],
}

/// In order of name. A recursive frame counts once per sample, so no total exceeds the whole.
fn totals<const SIDES: usize>(breakdown: Breakdown<SIDES>) -> impl Iterator<Item = (String, Totals<SIDES>)> {
    let Breakdown { named, values } = breakdown;
    let mut totals = vec![Totals { own: [0.0; SIDES], total: [0.0; SIDES] }; named.names.len()];
    let mut last_counted_in = vec![usize::MAX; named.names.len()];
    for (position, (stack, value)) in named.stacks.iter().zip(values).enumerate() {
        for &name in stack {
            if std::mem::replace(&mut last_counted_in[name as usize], position) != position {
                add(&mut totals[name as usize].total, value);
            }
        }
        if let Some(&leaf) = stack.last() {
            add(&mut totals[leaf as usize].own, value);
        }
    }
    named.names.into_iter().zip(totals)
}

/// Zero where the whole is zero.
pub fn share(part: f64, whole: f64) -> f64 {
    if whole == 0.0 { 0.0 } else { part / whole }
}

/// The most self weight first.
pub fn top(weights: &Weights<1>, by: &By, app_frames: &AppFrames) -> Vec<TopRow> {
    let (whole, unit) = (weights.sides[0].total(), weights.unit());
    let row = |(name, Totals { own: [own], total: [total] })| TopRow {
        name,
        own,
        total,
        self_share: Some(share(own, whole)),
        total_share: Some(share(total, whole)),
        unit: unit.clone(),
    };
    let mut rows: Vec<TopRow> = totals(by.apply(weights, app_frames)).map(row).collect();
    rows.sort_by(|a, b| b.own.total_cmp(&a.own).then(b.total.total_cmp(&a.total)));
    rows
}

/// The largest change in the share of self weight first, whether up or down.
pub fn diff(weights: &Weights<2>, by: &By, app_frames: &AppFrames) -> Vec<DiffRow> {
    let ([base_whole, head_whole], unit) = (weights.sides.each_ref().map(|side| side.total()), weights.unit());
    let change = |[base, head]: [f64; 2]| share(head, head_whole) - share(base, base_whole);
    let row = |(name, Totals { own, total }): (String, Totals<2>)| DiffRow {
        name,
        base_self: own[0],
        head_self: own[1],
        base_total: total[0],
        head_total: total[1],
        self_change: change(own),
        total_change: change(total),
        unit: unit.clone(),
    };
    let mut rows: Vec<DiffRow> = totals(by.apply(weights, app_frames)).map(row).collect();
    let larger_first = |a: f64, b: f64| b.abs().total_cmp(&a.abs());
    rows.sort_by(|a, b| larger_first(a.self_change, b.self_change).then(larger_first(a.total_change, b.total_change)));
    rows
}
