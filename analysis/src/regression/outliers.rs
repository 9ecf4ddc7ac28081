//! Finds hosts that spend far more in a function than their peers, and takes that out of the comparison.
//!
//! A JIT may credit one process's work to other functions than its peers' work. So a host stands out only if the
//! function's callers are dearer on it too.

use super::blamed::INLINED_LEVELS;
use super::calls::{Calls, FunctionNumber, StackNumber, group, largest, union};
use super::frames::MadeUp;
use super::jumps::MOST_TELLING_SHARE;
use super::libraries::called_by;
use super::noise::{Noise, t_quantile, t_tail};
use super::table::{CostTable, UnitColumn, UnitCosts};
use super::{BASE, Cause, CostChange, Details, EvidenceUnit, HEAD, Verdict};
use crate::median::median;

/// An outlier costs this many times what the dearest ordinary host does. Hardware and the mix of requests make less.
const GAP: f64 = 3.0;
/// The difference is also this much of the host's usual total. Less is not worth a look at the host.
const LEAST_EXCESS: f64 = 0.02;
/// Every function is tried on every host, so a difference must be one that chance gives about once in a million tries.
const LEAST_DEVIATIONS: f64 = 6.0;
/// Noise in real hosts has heavy tails, so deviations are read from a t distribution.
const TAIL_FREEDOM: f64 = 30.0;

/// The function's total stands out by this many deviations. It and the nearest callers each keep this part of the excess.
const LEAST_TOTAL_DEVIATIONS: f64 = 3.5;
const LEAST_KEPT_PART: f64 = 0.5;

struct Outlier {
    column: usize,
    cost: f64,
    usual: f64,
    deviations: f64,
}

/// Reports the head's outliers, but not a host that stood out in the base too.
pub(super) fn set_aside(table: &mut CostTable, calls: &Calls, noise: &Noise) -> Vec<(CostChange, Vec<usize>)> {
    if table.evidence != EvidenceUnit::Hosts {
        return Vec::new();
    }
    let least_scale = table.columns.iter().map(|column| column.scale).fold(f64::MAX, f64::min);
    let mut findings = Vec::new();
    for (function, stacks) in suspects(calls) {
        if table.sums(&stacks).iter().sum::<f64>() < LEAST_EXCESS * least_scale {
            continue;
        }
        let reading = table.read(&stacks);
        let [base, head] = [BASE, HEAD].map(|side| {
            let mut outliers = among(table, &reading, noise, side);
            outliers.retain(|outlier| does_more_work(table, calls, noise, (function, &stacks), outlier));
            outliers
        });
        // A function that is as dear on some of the base's hosts, and cheap on others, varies by its nature.
        let is_fresh = |outlier: &&Outlier| {
            let is_as_dear = |(at, host): &(usize, &UnitColumn)| GAP * reading.values[*at] / host.scale >= outlier.cost;
            [0, table.units()[BASE]].contains(&table.side(BASE).filter(is_as_dear).count())
        };
        let fresh: Vec<&Outlier> = head.iter().filter(is_fresh).collect();
        if let Some(found) = describe(table, calls, noise, (function, &stacks), &fresh) {
            add(&mut findings, found);
        }
        for outlier in base.iter().chain(&head) {
            table.damp(&stacks, outlier.column, outlier.usual / outlier.cost);
        }
    }
    findings
}

/// What stands out on the same hosts along one call path is one finding, on the function that has most of it.
fn add(findings: &mut Vec<(CostChange, Vec<usize>)>, (mut found, columns): (CostChange, Vec<usize>)) {
    let is_same = |(it, _): &&mut (CostChange, Vec<usize>)| {
        it.related == found.related && (it.path.contains(&found.name) || found.path.contains(&it.name))
    };
    let Some((kept, _)) = findings.iter_mut().find(is_same) else { return findings.push((found, columns)) };
    if found.change > kept.change {
        std::mem::swap(kept, &mut found);
    }
    let margin = (kept.change_high - kept.change).hypot(found.change_high - found.change);
    (kept.change, kept.base_share) = (kept.change + found.change, (kept.base_share + found.base_share).min(1.0));
    (kept.change_low, kept.change_high) = (kept.change - margin, kept.change + margin);
    kept.head_share = ((kept.base_share + kept.change) / (1.0 + kept.change)).min(1.0);
    kept.q_value = kept.q_value.min(found.q_value);
}

/// Narrowest first: each own function's code, that with its libraries, and all that it calls. Stacks with no owner go by
/// their library. A process that has just started compiles more, which is no fault.
fn suspects(calls: &Calls) -> Vec<(FunctionNumber, Vec<StackNumber>)> {
    let owners = || calls.owners().filter(|&function| function != calls.frames.made_up(MadeUp::Compiler));
    let mut with_callees: Vec<_> = owners().map(|function| (function, calls.holding(function).to_vec())).collect();
    with_callees.sort_by_key(|(_, stacks)| stacks.len());
    let ownerless = group(calls.owned_by(calls.root()), |stack| [called_by(calls, stack)]);
    (owners().map(|function| (function, calls.ending_in(function))))
        .chain(owners().map(|function| (function, calls.owned_by(function).to_vec())))
        .chain(with_callees)
        .chain(ownerless.into_iter().map(|(_, stacks)| (calls.root(), stacks)))
        .collect()
}

type Suspect<'s> = (FunctionNumber, &'s [StackNumber]);

/// The stack in which the outlier spends most.
fn heaviest(table: &CostTable, stacks: &[StackNumber], outlier: &Outlier) -> Option<StackNumber> {
    largest(stacks.iter().copied(), |&stack| table.cell(stack, outlier.column))
}

/// Whether the function's total and its callers' have most of the excess over the typical peer.
fn does_more_work(
    table: &CostTable,
    calls: &Calls,
    noise: &Noise,
    (function, stacks): Suspect,
    outlier: &Outlier,
) -> bool {
    let Some(example) = heaviest(table, stacks, outlier) else { return false };
    let callers = calls.above(example, function).iter().rev().take(INLINED_LEVELS).copied();
    let has_excess = |holder: FunctionNumber| {
        let reading = table.read(&union(calls.holding(holder), stacks));
        let cost = |at: usize| reading.values[at] / table.columns[at].scale;
        let peers = table.side(table.columns[outlier.column].side).filter(|(at, _)| *at != outlier.column);
        let usual = median(peers.map(|(at, _)| cost(at))).unwrap_or(0.0);
        let deviations =
            noise.deviations([usual, cost(outlier.column)], reading.quantum, table.columns[outlier.column].scale);
        let stands_out = holder != function || deviations >= LEAST_TOTAL_DEVIATIONS;
        usual > MOST_TELLING_SHARE
            || (stands_out && cost(outlier.column) - usual >= LEAST_KEPT_PART * (outlier.cost - outlier.usual))
    };
    callers.chain([function]).all(has_excess)
}

/// At most a fifth of a side's hosts can be outliers: more are a pattern.
fn among(table: &CostTable, reading: &UnitCosts, noise: &Noise, side: usize) -> Vec<Outlier> {
    let costs_of = |side| table.side(side).map(|(at, column)| (at, reading.values[at] / column.scale));
    let mut costs: Vec<(usize, f64)> = costs_of(side).collect();
    costs.sort_by(|a, b| b.1.total_cmp(&a.1));
    let most = (costs.len() / 5).max(1).min(costs.len() - 1);
    // Of two hosts, the dear one is the odd one only if the other side agrees with the cheap one.
    let other_side =
        if costs.len() == 2 { median(costs_of(1 - side).map(|(_, cost)| cost)).unwrap_or(0.0) } else { 0.0 };
    let split = |count: usize| {
        let ordinary = costs[count].1.max(other_side);
        let usual = median(costs[count..].iter().map(|(_, cost)| *cost)).unwrap_or(0.0);
        let outlier = |&(column, cost): &(usize, f64)| {
            let variance = noise.root_variance(cost, reading.quantum, table.columns[column].scale);
            let deviations = (cost.sqrt() - ordinary.sqrt()) / variance.sqrt();
            let stands_out = cost > GAP * ordinary && cost - ordinary > LEAST_EXCESS && deviations > LEAST_DEVIATIONS;
            stands_out.then_some(Outlier { column, cost, usual, deviations })
        };
        costs[..count].iter().map(outlier).collect::<Option<Vec<_>>>()
    };
    (1..=most).rev().find_map(split).unwrap_or_default()
}

fn describe(
    table: &CostTable,
    calls: &Calls,
    noise: &Noise,
    (function, stacks): Suspect,
    outliers: &[&Outlier],
) -> Option<(CostChange, Vec<usize>)> {
    let worst = outliers.first()?;
    let stack = heaviest(table, stacks, worst)?;
    // A function that only the sick host runs was spliced out.
    let leaf = match calls.true_owner(stack) {
        owner if owner == calls.root() => *calls.tail(stack).last()?,
        owner if calls.owner(stack) == function => owner,
        _ => function,
    };
    let change = worst.cost - worst.usual;
    let variance = noise.root_variance(worst.cost, table.pooled(stacks).quantum, table.columns[worst.column].scale);
    let margin = t_quantile(TAIL_FREEDOM) * 2.0 * (worst.cost * variance).sqrt();
    let hosts: Vec<&str> = outliers.iter().map(|outlier| table.columns[outlier.column].host.as_str()).collect();
    let finding = CostChange {
        name: calls.name(leaf).into(),
        verdict: Verdict::OutlierHost,
        cause: Cause::Host,
        base_share: worst.usual.min(1.0),
        head_share: (worst.cost / (1.0 + change)).min(1.0),
        change,
        change_low: change - margin,
        change_high: change + margin,
        // No more than 1 / LEAST_EXCESS functions on each host are large enough to be looked at.
        q_value: (t_tail(worst.deviations, TAIL_FREEDOM) * table.hosts[HEAD] as f64 / LEAST_EXCESS).min(1.0),
        path: calls.path(stack, leaf),
        cores: None,
        related: Some(hosts.join(", ")),
        details: Details::default(),
    };
    Some((finding, vec![worst.column]))
}
