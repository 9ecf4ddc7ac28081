//! The load that each stack's cost is expected to follow.
//!
//! A service's stacks fall into kinds of request by their *entry point*: the first own function below the trunk that
//! most stacks share. A function is held against the rest of its own kind, so a kind that grows with all that it calls
//! changes nothing. Stacks of no kind are held against the whole service.

use std::collections::BTreeMap;
use std::ops::Range;

use super::series::{Point, Series};
use super::table::{StackSet, Table};
use crate::median::median;

/// A function is of the trunk if it has more than this share of the buckets in which it appears.
const TRUNK_SHARE: f64 = 0.5;
/// This many entry points are taken for kinds of request. Fewer may be the stages of one job,
const MANY_ENTRIES: usize = 6;
/// unless their shares vary from bucket to bucket by this much more than sampling explains.
const VARYING_MIX: f64 = 0.02;
/// An entry point that is mostly one function cannot show whether it ran more often or got slower.
const LARGEST_FUNCTION: f64 = 2.0 / 3.0;
/// Bounds the time to build a series. The lightest beyond it are of no kind.
const MOST_KINDS: usize = 256;
/// How much of a changed stack stays in the load, which then is never 0 where there are samples.
const RESIDUE: f64 = 0.001;
/// Stacks are held against the whole service if the rest of their kind is under this share of them.
const TOO_LITTLE_LEFT: f64 = 0.1;
/// Or under this share, if that rest has fewer than [`STEADY_LOAD`] samples in a bucket, and so is mostly noise.
const TOO_LITTLE_LEFT_IF_THIN: f64 = 0.9;
const STEADY_LOAD: f64 = 200.0;

/// The number of the stacks of no kind.
pub(super) const NO_KIND: usize = 0;

#[derive(Clone)]
pub(super) struct Loads {
    /// By stack.
    pub kinds: Vec<usize>,
    /// By kind and bucket. That of [`NO_KIND`] is the whole service's.
    by_kind: Vec<Vec<f64>>,
    /// By stack: whether it has changed, and so no longer counts as load.
    is_left_out: Vec<bool>,
}

/// By function: whether it is of the trunk.
pub(super) fn trunk(table: &Table) -> Vec<bool> {
    let mut stacks_of: Vec<StackSet> = vec![Vec::new(); table.functions.len()];
    for (number, stack) in (0..).zip(&table.stacks) {
        for &function in stack.own_frames().iter().filter(|&&function| table.is_own[function as usize]) {
            let stacks = &mut stacks_of[function as usize];
            if stacks.last() != Some(&number) {
                stacks.push(number);
            }
        }
    }
    let all: f64 = table.totals.iter().sum();
    let is_trunk = |stacks: &StackSet| {
        let samples = table.samples_in(stacks);
        let while_present = || -> f64 {
            table.counts(stacks).iter().zip(&table.totals).filter(|(count, _)| **count > 0.0).map(|(_, all)| all).sum()
        };
        samples > all / 20.0 && samples > TRUNK_SHARE * while_present()
    };
    stacks_of.iter().map(is_trunk).collect()
}

/// Whether the entry point is there from start to end, and calls several functions. A change may have ended that, or begun it.
fn is_kind(table: &Table, stacks: &[u32], counts: &[f64]) -> bool {
    let is_spread = |buckets: Range<usize>| {
        let largest = samples_by_owner(table, stacks, buckets.clone()).into_values().fold(0.0, f64::max);
        largest <= LARGEST_FUNCTION * counts[buckets].iter().sum::<f64>()
    };
    is_lasting(counts) && ends(counts.len()).into_iter().any(is_spread)
}

fn samples_by_owner(table: &Table, stacks: &[u32], buckets: Range<usize>) -> BTreeMap<Option<u32>, f64> {
    let mut by_owner = BTreeMap::new();
    for stack in table.each(stacks) {
        let cells = stack.cells.iter().filter(|(bucket, _)| buckets.contains(&(*bucket as usize)));
        *by_owner.entry(stack.owner()).or_default() += cells.map(|(_, samples)| f64::from(*samples)).sum::<f64>();
    }
    by_owner
}

/// The first and the last fifth of so many buckets.
fn ends(count: usize) -> [Range<usize>; 2] {
    [0..count.div_ceil(5), count - count.div_ceil(5)..count]
}

fn is_lasting(counts: &[f64]) -> bool {
    ends(counts.len()).into_iter().all(|buckets| counts[buckets].iter().any(|count| *count > 0.0))
}

/// The stacks of each entry point. One that was renamed is known by the function that it spends most in.
fn entries(table: &Table, is_trunk: &[bool]) -> Vec<StackSet> {
    let mut by_entry: BTreeMap<u32, StackSet> = BTreeMap::new();
    for (number, stack) in (0..).zip(&table.stacks) {
        let is_entry = |function: &&u32| table.is_own[**function as usize] && !is_trunk[**function as usize];
        if let Some(&entry) = stack.own_frames().iter().find(is_entry) {
            by_entry.entry(entry).or_default().push(number);
        }
    }
    let mut joined: BTreeMap<(bool, u32), StackSet> = BTreeMap::new();
    for (entry, stacks) in by_entry {
        let callees = samples_by_owner(table, &stacks, 0..table.times.len())
            .into_iter()
            .filter(|(owner, _)| *owner != Some(entry));
        let callee = callees.max_by(|a, b| a.1.total_cmp(&b.1)).and_then(|(owner, _)| owner);
        let key =
            callee.filter(|_| !is_lasting(&table.counts(&stacks))).map_or((true, entry), |callee| (false, callee));
        joined.entry(key).or_default().extend(stacks);
    }
    joined.into_values().collect()
}

fn mix_varies(table: &Table, kinds: &[(StackSet, Vec<f64>)]) -> bool {
    let all: Vec<f64> = (0..table.times.len()).map(|at| kinds.iter().map(|(_, counts)| counts[at]).sum()).collect();
    let noise = kinds.iter().map(|(stacks, counts)| {
        Series::new(points(table, counts, &all), table.grain_of(stacks), table.step).relative_variance().sqrt()
    });
    kinds.len() > 1 && median(noise).is_some_and(|noise| noise > VARYING_MIX)
}

/// One for each bucket in which something is expected. The expected counts add up to the real ones.
fn points(table: &Table, counts: &[f64], load: &[f64]) -> Vec<Point> {
    let scale = counts.iter().sum::<f64>() / load.iter().sum::<f64>();
    let point = |bucket: usize| Point {
        bucket,
        time: table.times[bucket],
        count: counts[bucket],
        expected: load[bucket] * scale,
    };
    (0..counts.len()).map(point).filter(|point| point.expected > 0.0).collect()
}

impl Loads {
    pub(super) fn new(table: &Table, is_trunk: &[bool]) -> Self {
        let mut entries: Vec<(f64, StackSet)> =
            entries(table, is_trunk).into_iter().map(|it| (table.samples_in(&it), it)).collect();
        entries.sort_by(|a, b| b.0.total_cmp(&a.0));
        let with_counts = entries.into_iter().map(|(_, stacks)| {
            let counts = table.counts(&stacks);
            (stacks, counts)
        });
        let mut found: Vec<_> =
            with_counts.filter(|(stacks, counts)| is_kind(table, stacks, counts)).take(MOST_KINDS).collect();
        if found.len() < MANY_ENTRIES && !mix_varies(table, &found) {
            found.clear();
        }
        let (mut kinds, mut by_kind) = (vec![NO_KIND; table.stacks.len()], vec![table.totals.clone()]);
        for (stacks, counts) in found {
            stacks.iter().for_each(|&stack| kinds[stack as usize] = by_kind.len());
            by_kind.push(counts);
        }
        Self { kinds, by_kind, is_left_out: vec![false; table.stacks.len()] }
    }

    pub(super) fn kind_count(&self) -> usize {
        self.by_kind.len()
    }

    pub(super) fn of_service(&self) -> &[f64] {
        &self.by_kind[NO_KIND]
    }

    /// The loads without stacks that changed, whose rise would make all others seem to fall.
    pub(super) fn without(&self, table: &Table, stacks: &[u32]) -> Self {
        let mut loads = self.clone();
        for &number in stacks.iter().filter(|&&stack| !self.is_left_out[stack as usize]) {
            loads.is_left_out[number as usize] = true;
            let kind = Some(self.kinds[number as usize]).filter(|kind| *kind != NO_KIND);
            for kind in kind.into_iter().chain([NO_KIND]) {
                for &(bucket, samples) in &table.stacks[number as usize].cells {
                    loads.by_kind[kind][bucket as usize] -= f64::from(samples) * (1.0 - RESIDUE);
                }
            }
        }
        loads
    }

    /// The cost of some stacks over time, against what their kinds' loads lead one to expect.
    pub(super) fn series(&self, table: &Table, stacks: &[u32]) -> Series {
        let mut samples = vec![0.0; self.by_kind.len()];
        stacks.iter().for_each(|&stack| samples[self.kinds[stack as usize]] += table.stacks[stack as usize].total);
        for kind in 1..samples.len() {
            let left: f64 = self.by_kind[kind].iter().sum();
            let is_thin = left < STEADY_LOAD * table.times.len() as f64;
            if left < samples[kind] * if is_thin { TOO_LITTLE_LEFT_IF_THIN } else { TOO_LITTLE_LEFT } {
                samples[NO_KIND] += std::mem::take(&mut samples[kind]);
            }
        }
        let mut expected = vec![0.0; table.times.len()];
        for (samples, load) in samples.iter().zip(&self.by_kind).filter(|(samples, _)| **samples > 0.0) {
            let share = samples / load.iter().sum::<f64>();
            expected.iter_mut().zip(load).for_each(|(expected, load)| *expected += share * load);
        }
        Series::new(points(table, &table.counts(stacks), &expected), table.grain_of(stacks), table.step)
    }
}
