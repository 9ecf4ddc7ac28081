//! Finds the functions that took another's place, so that a stack has one history under both names.
//!
//! A rename ends every stack through the function and begins as many new ones. Whatever else happens in those stacks at
//! that time would be lost in that: a rise that ends then would never be seen to come back.
//!
//! Two stacks are *twins* if they differ only where a function that went stands opposite one that came. A rename that this
//! cannot be sure of is left to `offsets`, as cost that moved.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::DAY;
use super::events::FEWEST_BUCKETS;
use super::table::{StackHistory, Table};

/// A function came or went if it would have had this many samples in the time without it.
const MISSING_SAMPLES: f64 = 12.0;
/// Twins must hold this share of the samples of one of the two functions.
const MOSTLY_TWINS: f64 = 0.5;
/// With no last word or own callee in common, two functions are one only if their costs are within this factor.
const LIKE_COST: f64 = 2.0;
/// More stacks than this that could be each other's twins say nothing.
const MOST_ALIKE: usize = 16;

/// When a function has samples.
#[derive(Clone, Copy, Default)]
struct Life {
    first: usize,
    last: usize,
    samples: f64,
    /// Of the service's samples from `first` to `last`.
    share: f64,
    came: bool,
    went: bool,
}

/// What speaks for one function having become another.
#[derive(Default)]
struct Twins {
    /// In the old function and in the new.
    samples: [f64; 2],
    share_a_callee: bool,
}

fn lives(table: &Table) -> Vec<Life> {
    let mut lives = vec![Life { first: usize::MAX, ..Life::default() }; table.functions.len()];
    let mut counted_in = vec![usize::MAX; lives.len()];
    for (number, stack) in table.stacks.iter().enumerate() {
        let Some((first, last)) = stack.cells.first().zip(stack.cells.last()) else { continue };
        for &function in &stack.frames {
            if std::mem::replace(&mut counted_in[function as usize], number) != number {
                let life = &mut lives[function as usize];
                (life.first, life.last) = (life.first.min(first.0 as usize), life.last.max(last.0 as usize));
                life.samples += stack.total;
            }
        }
    }
    let mut before = vec![0.0];
    table.totals.iter().for_each(|total| before.push(before[before.len() - 1] + total));
    for life in lives.iter_mut().filter(|life| life.samples >= MISSING_SAMPLES) {
        life.share = life.samples / (before[life.last + 1] - before[life.first]);
        life.came = life.share * before[life.first] >= MISSING_SAMPLES;
        life.went = life.share * (before[table.totals.len()] - before[life.last + 1]) >= MISSING_SAMPLES;
    }
    lives
}

/// The time between the end of `old` and the start of `new`, or for which both ran. `None` if `new` does not follow.
fn handover(table: &Table, old: Life, new: Life) -> Option<i64> {
    let follows = old.went && new.came && old.first < new.first && old.last < new.last;
    follows.then(|| (table.times[new.first] - table.times[old.last]).abs())
}

/// The last word of a name, which stays when a class or a package is renamed.
fn last_word(name: &str) -> &str {
    name.rsplit(['.', ':']).next().unwrap_or(name)
}

/// By the old function and the new. With `keeps_word`, those must end in the same word.
fn twins(table: &Table, lives: &[Life], keeps_word: bool) -> BTreeMap<(u32, u32), Twins> {
    let is_lasting = |function: &u32| !lives[*function as usize].came && !lives[*function as usize].went;
    let shape = |function: &u32| match is_lasting(function) {
        true => (Some(*function), ""),
        false => (None, if keeps_word { last_word(table.name(*function)) } else { "" }),
    };
    let mut alike: BTreeMap<Vec<(Option<u32>, &str)>, Vec<&StackHistory>> = BTreeMap::new();
    for stack in table.stacks.iter().filter(|stack| !stack.frames.iter().all(is_lasting)) {
        alike.entry(stack.frames.iter().map(shape).collect()).or_default().push(stack);
    }
    let may_become = |&(old, new): &(u32, u32)| {
        let [old, new] = [old, new].map(|function| function as usize);
        table.is_own[old] == table.is_own[new] && handover(table, lives[old], lives[new]).is_some_and(|it| it <= DAY)
    };
    let mut found: BTreeMap<(u32, u32), Twins> = BTreeMap::new();
    for stacks in alike.values().filter(|stacks| stacks.len() <= MOST_ALIKE) {
        for (old, new) in stacks.iter().flat_map(|old| stacks.iter().map(move |new| (old, new))) {
            let pairs = || old.frames.iter().copied().zip(new.frames.iter().copied()).enumerate();
            if !pairs().all(|(_, pair)| pair.0 == pair.1 || may_become(&pair)) {
                continue;
            }
            let mut seen = HashSet::default();
            for (depth, pair) in pairs().filter(|(_, pair)| pair.0 != pair.1 && seen.insert(*pair)) {
                let twins = found.entry(pair).or_default();
                twins.samples = [twins.samples[0] + old.total, twins.samples[1] + new.total];
                twins.share_a_callee |= depth + 1 < old.own_depth && old.owner() == new.owner();
            }
        }
    }
    found
}

/// The old functions and the new, where no other could be either, leaving out those in the `known` pairs.
fn sure_pairs(table: &Table, lives: &[Life], keeps_word: bool, known: &[(u32, u32)]) -> Vec<(u32, u32)> {
    let (olds, news): (HashSet<u32>, HashSet<u32>) = known.iter().copied().unzip();
    let is_plausible = |((old, new), twins): &((u32, u32), Twins)| {
        let is_free = !olds.contains(old) && !news.contains(new);
        let (old, new) = (lives[*old as usize], lives[*new as usize]);
        let is_prompt = handover(table, old, new).is_some_and(|time| time <= FEWEST_BUCKETS as i64 * table.step);
        let is_like = (1.0 / LIKE_COST..=LIKE_COST).contains(&(new.share / old.share));
        is_free
            && (twins.samples[0] / old.samples).max(twins.samples[1] / new.samples) >= MOSTLY_TWINS
            && (keeps_word || twins.share_a_callee || (is_prompt && is_like))
    };
    let mut pairs = Vec::from_iter(twins(table, lives, keeps_word).into_iter().filter(is_plausible).map(|it| it.0));
    let (mut heirs, mut forerunners) = (HashMap::<u32, usize>::default(), HashMap::<u32, usize>::default());
    for &(old, new) in &pairs {
        *heirs.entry(old).or_default() += 1;
        *forerunners.entry(new).or_default() += 1;
    }
    pairs.retain(|(old, new)| heirs[old] == 1 && forerunners[new] == 1);
    pairs
}

/// For each function that was renamed, its last name.
pub(super) fn renames(table: &Table) -> BTreeMap<u32, u32> {
    let lives = lives(table);
    let mut pairs = sure_pairs(table, &lives, true, &[]);
    pairs.extend(sure_pairs(table, &lives, false, &pairs));
    // The latest first, so that a function which was renamed again has its last name by then.
    pairs.sort_by_key(|&(old, _)| std::cmp::Reverse(lives[old as usize].first));
    let mut names = BTreeMap::new();
    for (old, new) in pairs {
        names.insert(old, names.get(&new).copied().unwrap_or(new));
    }
    names
}
