//! A history as counts of samples by stack and bucket, and the parts that those stacks form.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use tepui_schemas::Frame;

use super::History;
use super::renames::renames;
use crate::app_frames::OwnCode;
use crate::background::{Background, COLLECTION};
pub(super) use crate::stacks::sets::{holds, union, without};
use crate::stacks::{OwnedStacks, Weight};

/// No change can be shown in fewer samples than this, over the whole history.
const FEWEST_SAMPLES: f64 = 24.0;
/// Only the heaviest parts are tested. The rest are too small to matter in a program that has so many.
const MOST_PARTS: usize = 20_000;

/// Numbers of stacks, in order.
pub(super) type StackSet = Vec<u32>;

pub(super) struct StackHistory {
    /// Function numbers, root first.
    pub frames: Vec<u32>,
    /// The frames up to and with the innermost one of the service's own. The rest are library code.
    pub own_depth: usize,
    /// Each bucket that has samples, with how many.
    pub cells: Vec<(u32, f32)>,
    pub total: f64,
    /// The variance of a count of 1. It is above 1 where each sample weighs more than most, as large allocations do.
    pub grain: f64,
    /// The numbers of the parts that hold it.
    pub parts: Vec<u32>,
}

impl StackHistory {
    pub(super) fn owner(&self) -> Option<u32> {
        self.own_frames().last().copied()
    }

    pub(super) fn own_frames(&self) -> &[u32] {
        &self.frames[..self.own_depth]
    }

    pub(super) fn library_frames(&self) -> &[u32] {
        &self.frames[self.own_depth..]
    }

    fn absorb(&mut self, other: &Self) {
        self.grain = (self.grain * self.total + other.grain * other.total) / (self.total + other.total);
        self.total += other.total;
        let mut cells = BTreeMap::new();
        for &(bucket, samples) in self.cells.iter().chain(&other.cells) {
            *cells.entry(bucket).or_default() += samples;
        }
        self.cells = cells.into_iter().collect();
    }
}

/// Which of a function's stacks a part holds. Equal parts are kept under the first scope that they have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Scope {
    Leaf,
    /// An own function with the library code that it calls.
    Owned,
    /// An own function with all that it calls.
    Total,
    /// A library function with the library code that it calls.
    Library,
}

pub(super) struct Part {
    pub scope: Scope,
    pub function: u32,
    pub stacks: StackSet,
}

pub(super) struct Table {
    /// By function number.
    pub functions: Vec<Frame>,
    pub is_own: Vec<bool>,
    /// Each function that was renamed, and the one that has its samples here.
    pub renames: BTreeMap<u32, u32>,
    /// The start of each bucket that has samples.
    pub times: Vec<i64>,
    pub step: i64,
    /// The samples in each bucket.
    pub totals: Vec<f64>,
    pub stacks: Vec<StackHistory>,
    pub parts: Vec<Part>,
}

fn is_usable(weight: &&Weight) -> bool {
    weight.value > 0.0 && weight.value.is_finite()
}

/// Turns values into something like counts of samples, whose noise is known.
fn value_per_sample(history: &History) -> f64 {
    let weights = || history.weights.sides[0].groups.iter().flat_map(|group| &group.weights).filter(is_usable);
    let (mut values, mut counts) = (0.0, 0.0);
    for weight in weights() {
        if let Some(count) = weight.count.filter(|count| *count > 0) {
            values += weight.value;
            counts += count as f64;
        }
    }
    // Where nothing says, the lightest cells are taken to be single samples.
    let lightest = || {
        let mut all: Vec<f64> = weights().map(|weight| weight.value).collect();
        let rank = all.len().checked_sub(1)? / 20;
        Some(*all.select_nth_unstable_by(rank, f64::total_cmp).1)
    };
    (counts > 0.0).then(|| values / counts).or(history.value_per_sample).or_else(lightest).unwrap_or(1.0)
}

impl Table {
    pub(super) fn new(history: &History, own_code: &mut OwnCode) -> Self {
        let owned = OwnedStacks::new(&history.weights.stacks, own_code);
        let (functions, is_own) = owned.functions.into_iter().unzip();
        let step = history.step.as_secs().max(1) as i64;
        let (renames, times, totals, stacks, parts) = Default::default();
        let mut table = Self { functions, is_own, renames, times, step, totals, stacks, parts };
        let numbers = table.add_stacks(owned.stacks);
        table.add_samples(history, &numbers);
        table.join_renamed();
        table.add_parts();
        table
    }

    /// Merges the stacks that differ only in line numbers. Gives each one's number, unless it is left out.
    /// The compiler's are left out, and the collector's become one, since its work falls on whichever code allocates next.
    fn add_stacks(&mut self, mut named: Vec<Vec<u32>>) -> Vec<Option<usize>> {
        let work: Vec<Option<Background>> = self.functions.iter().map(|it| Background::of(it.name())).collect();
        self.functions.push(Frame::named(COLLECTION));
        self.is_own.push(false);
        let mut order = Vec::with_capacity(named.len());
        for (at, frames) in named.iter_mut().enumerate() {
            match frames[self.own_depth(frames)..].iter().find_map(|&function| work[function as usize]) {
                Some(Background::Compiler) => continue,
                Some(Background::Collector) => *frames = vec![self.collector()],
                None => {}
            }
            order.push(at);
        }
        order.sort_unstable_by_key(|&at| &named[at]);
        let mut numbers = vec![None; named.len()];
        for equal in order.chunk_by(|&a, &b| named[a] == named[b]) {
            equal.iter().for_each(|&at| numbers[at] = Some(self.stacks.len()));
            let frames = named[equal[0]].clone();
            let own_depth = self.own_depth(&frames);
            let (cells, parts) = Default::default();
            self.stacks.push(StackHistory { frames, own_depth, cells, total: 0.0, grain: 0.0, parts });
        }
        numbers
    }

    fn own_depth(&self, frames: &[u32]) -> usize {
        frames.iter().rposition(|&function| self.is_own[function as usize]).map_or(0, |at| at + 1)
    }

    /// The function that stands for all of the collector's work.
    pub(super) fn collector(&self) -> u32 {
        self.functions.len() as u32 - 1
    }

    fn add_samples(&mut self, history: &History, numbers: &[Option<usize>]) {
        let value_per_sample = value_per_sample(history);
        let mut by_time: BTreeMap<i64, Vec<&[Weight]>> = BTreeMap::new();
        for group in &history.weights.sides[0].groups {
            if let Some(time) = group.time {
                by_time.entry(time.micros().div_euclid(1_000_000)).or_default().push(&group.weights);
            }
        }
        for (time, groups) in by_time {
            let (bucket, mut total) = (self.times.len() as u32, 0.0);
            for weight in groups.into_iter().flatten().filter(is_usable) {
                let Some(number) = numbers.get(weight.stack as usize).copied().flatten() else { continue };
                let (stack, samples) = (&mut self.stacks[number], weight.value / value_per_sample);
                match stack.cells.last_mut() {
                    Some((last, sum)) if *last == bucket => *sum += samples as f32,
                    _ => stack.cells.push((bucket, samples as f32)),
                }
                let each = weight.count.filter(|count| *count > 0).map_or(1.0, |count| samples / count as f64);
                stack.grain += samples * each;
                stack.total += samples;
                total += samples;
            }
            if total > 0.0 {
                self.times.push(time);
                self.totals.push(total);
            }
        }
        self.stacks.retain(|stack| stack.total > 0.0);
        self.stacks.iter_mut().for_each(|stack| stack.grain /= stack.total);
    }

    fn join_renamed(&mut self) {
        self.renames = renames(self);
        if self.renames.is_empty() {
            return;
        }
        for function in self.stacks.iter_mut().flat_map(|stack| &mut stack.frames) {
            *function = self.renames.get(function).copied().unwrap_or(*function);
        }
        self.stacks.sort_by(|a, b| a.frames.cmp(&b.frames));
        self.stacks.dedup_by(|later, kept| {
            let is_same = later.frames == kept.frames;
            if is_same {
                kept.absorb(later);
            }
            is_same
        });
    }

    fn add_parts(&mut self) {
        let mut all: HashMap<(Scope, u32), StackSet> = HashMap::default();
        for (number, stack) in (0..).zip(&self.stacks) {
            let own = stack.own_frames().iter().filter(|&&function| self.is_own[function as usize]);
            let keys = (own.map(|&function| (Scope::Total, function)))
                .chain(stack.library_frames().iter().map(|&function| (Scope::Library, function)))
                .chain(stack.owner().map(|function| (Scope::Owned, function)))
                .chain(stack.frames.last().map(|&function| (Scope::Leaf, function)));
            for key in keys {
                let stacks = all.entry(key).or_default();
                if stacks.last() != Some(&number) {
                    stacks.push(number);
                }
            }
        }
        let mut all: Vec<_> = all.into_iter().map(|(key, stacks)| (self.samples_in(&stacks), key, stacks)).collect();
        all.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let mut seen: HashSet<&StackSet> = HashSet::default();
        for (samples, (scope, function), stacks) in &all {
            if samples / self.grain_of(stacks) >= FEWEST_SAMPLES && seen.len() < MOST_PARTS && seen.insert(stacks) {
                stacks.iter().for_each(|&stack| self.stacks[stack as usize].parts.push(self.parts.len() as u32));
                self.parts.push(Part { scope: *scope, function: *function, stacks: stacks.clone() });
            }
        }
    }

    pub(super) fn each<'a>(&'a self, stacks: &'a [u32]) -> impl Iterator<Item = &'a StackHistory> {
        stacks.iter().map(|&stack| &self.stacks[stack as usize])
    }

    pub(super) fn samples_in(&self, stacks: &[u32]) -> f64 {
        self.each(stacks).map(|stack| stack.total).sum()
    }

    pub(super) fn grain_of(&self, stacks: &[u32]) -> f64 {
        self.each(stacks).map(|stack| stack.total * stack.grain).sum::<f64>() / self.samples_in(stacks)
    }

    /// The samples of some stacks in each bucket.
    pub(super) fn counts(&self, stacks: &[u32]) -> Vec<f64> {
        let mut counts = vec![0.0; self.times.len()];
        for &(bucket, samples) in self.each(stacks).flat_map(|stack| &stack.cells) {
            counts[bucket as usize] += f64::from(samples);
        }
        counts
    }

    pub(super) fn stacks_where(&self, is_wanted: impl Fn(&StackHistory) -> bool) -> StackSet {
        (0..).zip(&self.stacks).filter(|(_, stack)| is_wanted(stack)).map(|(number, _)| number).collect()
    }

    pub(super) fn name(&self, function: u32) -> &str {
        self.functions[function as usize].name()
    }

    /// From the start of the first bucket to the end of the last.
    pub(super) fn length(&self) -> i64 {
        self.times.first().zip(self.times.last()).map_or(0, |(first, last)| last - first + self.step)
    }
}
