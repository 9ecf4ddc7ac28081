//! Who calls whom in the service's own code, once the functions that only one side has are spliced out.
//!
//! A stack's *chain* is its own functions, root first. To splice a function out is to drop it from every chain. Its cost
//! then falls to its nearest caller that both sides have. So a rename, an inlining or a new wrapper leaves the chains as
//! they were.

use foldhash::HashMap;

use super::frames::{Frames, MadeUp};
use super::{BASE, HEAD};
pub(super) use crate::stacks::sets::{union, within, without};

pub(super) type FunctionNumber = u32;
pub(super) type StackNumber = u32;

/// Every list of stacks here, and every one that is made from them, is in order and has no stack twice.
pub(super) struct Calls<'a> {
    pub frames: Frames<'a>,
    /// Each starts with [`Self::root`], so none is empty.
    chains: Vec<Vec<FunctionNumber>>,
    tail_starts: Vec<usize>,
    only_in: Vec<Option<usize>>,
    /// By function: the stacks whose chain ends in it.
    owned_by: Vec<Vec<StackNumber>>,
    /// By function: the stacks that hold an own function, spliced or not, or that hold a library function in their tail.
    holding: Vec<Vec<StackNumber>>,
}

impl<'a> Calls<'a> {
    /// `seen` says, by stack, which sides have it.
    pub(super) fn new(frames: Frames<'a>, seen: &[[bool; 2]]) -> Self {
        let root = frames.made_up(MadeUp::Root);
        let tail_starts: Vec<_> = (0..seen.len() as u32).map(|stack| frames.tail_start(frames.of(stack))).collect();
        let mut sides = vec![[false; 2]; frames.functions()];
        let mut holding = vec![Vec::new(); frames.functions()];
        for (stack, seen) in (0..).zip(seen).filter(|(_, seen)| seen.contains(&true)) {
            let (above, tail) = frames.of(stack).split_at(tail_starts[stack as usize]);
            for &function in above.iter().filter(|&&it| frames.can_own(it)).chain(tail).chain([&root]) {
                let (seen, function) = (seen.map(|seen| seen && frames.shows(stack, function)), function as usize);
                sides[function] = [sides[function][BASE] || seen[BASE], sides[function][HEAD] || seen[HEAD]];
                if holding[function].last() != Some(&stack) {
                    holding[function].push(stack);
                }
            }
        }
        let only_in: Vec<_> = sides.iter().map(|&[base, head]| (base != head).then_some(usize::from(head))).collect();
        let stays = |&function: &FunctionNumber| {
            frames.can_own(function) && (only_in[function as usize].is_none() || function > root)
        };
        let chain = |stack| [root].into_iter().chain(frames.of(stack).iter().copied().filter(stays)).collect();
        let chains: Vec<Vec<FunctionNumber>> = (0..seen.len() as u32).map(chain).collect();
        let mut owned_by = vec![Vec::new(); frames.functions()];
        for &stack in &holding[root as usize] {
            let chain = &chains[stack as usize];
            owned_by[chain[chain.len() - 1] as usize].push(stack);
        }
        Self { frames, chains, tail_starts, only_in, owned_by, holding }
    }

    pub(super) fn root(&self) -> FunctionNumber {
        self.frames.made_up(MadeUp::Root)
    }

    pub(super) fn all(&self) -> &[StackNumber] {
        self.holding(self.root())
    }

    /// The own functions and the made-up ones, but not the root.
    pub(super) fn owners(&self) -> impl Iterator<Item = FunctionNumber> {
        self.functions().filter(|&function| self.frames.can_own(function) && function != self.root())
    }

    pub(super) fn functions(&self) -> impl Iterator<Item = FunctionNumber> + use<> {
        0..self.frames.functions() as FunctionNumber
    }

    pub(super) fn name(&self, function: FunctionNumber) -> &'a str {
        self.frames.name(function)
    }

    /// The side that alone has `function`, which was then spliced out if it is an own one.
    pub(super) fn only_in(&self, function: FunctionNumber) -> Option<usize> {
        self.only_in[function as usize].filter(|_| function < self.root())
    }

    pub(super) fn owned_by(&self, function: FunctionNumber) -> &[StackNumber] {
        &self.owned_by[function as usize]
    }

    /// The stacks in which `function`'s own code runs. An own function's includes that of its spliced callees.
    pub(super) fn ending_in(&self, function: FunctionNumber) -> Vec<StackNumber> {
        let (stacks, leaf) = match self.frames.can_own(function) {
            true => (self.owned_by(function), None),
            false => (self.holding(function), Some(&function)),
        };
        stacks.iter().copied().filter(|&stack| self.tail(stack).last() == leaf).collect()
    }

    pub(super) fn holding(&self, function: FunctionNumber) -> &[StackNumber] {
        &self.holding[function as usize]
    }

    pub(super) fn chain(&self, stack: StackNumber) -> &[FunctionNumber] {
        &self.chains[stack as usize]
    }

    /// The root for a stack that has no owner.
    pub(super) fn owner(&self, stack: StackNumber) -> FunctionNumber {
        self.chain(stack).last().copied().unwrap_or(self.root())
    }

    /// The owner, had nothing been spliced out.
    pub(super) fn true_owner(&self, stack: StackNumber) -> FunctionNumber {
        self.tail_starts[stack as usize].checked_sub(1).map_or(self.root(), |at| self.frames.of(stack)[at])
    }

    pub(super) fn tail(&self, stack: StackNumber) -> &[FunctionNumber] {
        &self.frames.of(stack)[self.tail_starts[stack as usize]..]
    }

    /// What the deepest call of `function` calls: the next function of the chain, or else the first of the tail, or else
    /// `function` itself.
    pub(super) fn callee(&self, stack: StackNumber, function: FunctionNumber) -> FunctionNumber {
        let chain = self.chain(stack);
        let next = chain.iter().rposition(|&frame| frame == function).and_then(|at| chain.get(at + 1));
        next.or(self.tail(stack).first()).copied().unwrap_or(function)
    }

    /// `stacks`, which hold `function`, by its [callee](Self::callee).
    pub(super) fn parts(&self, stacks: &[StackNumber], function: FunctionNumber) -> Groups {
        group(stacks, |stack| [self.callee(stack, function)])
    }

    /// The chain above the first call of `function`, root first.
    pub(super) fn above(&self, stack: StackNumber, function: FunctionNumber) -> &[FunctionNumber] {
        let chain = self.chain(stack);
        &chain[..chain.iter().position(|&frame| frame == function).unwrap_or(chain.len())]
    }

    /// The names from the root to the deepest call of `function`.
    pub(super) fn path(&self, stack: StackNumber, function: FunctionNumber) -> Vec<String> {
        let frames = self.frames.of(stack);
        let end = frames.iter().rposition(|&frame| frame == function).map_or(0, |position| position + 1);
        frames[..end].iter().map(|&frame| self.name(frame).to_owned()).collect()
    }
}

/// What follows the first call of `function`; all of `frames` if there is none.
pub(super) fn below(frames: &[FunctionNumber], function: FunctionNumber) -> &[FunctionNumber] {
    &frames[frames.iter().position(|&frame| frame == function).map_or(0, |position| position + 1)..]
}

pub(super) type Groups<Key = FunctionNumber> = Vec<(Key, Vec<StackNumber>)>;

/// Sorts `stacks` under every key that `keys` gives them, once each. The answer is in key order.
pub(super) fn group<Key: Copy + Ord + std::hash::Hash, Keys: IntoIterator<Item = Key>>(
    stacks: &[StackNumber],
    keys: impl Fn(StackNumber) -> Keys,
) -> Groups<Key> {
    let mut groups: HashMap<Key, Vec<StackNumber>> = HashMap::default();
    for &stack in stacks {
        for key in keys(stack) {
            let members = groups.entry(key).or_default();
            if members.last() != Some(&stack) {
                members.push(stack);
            }
        }
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_unstable_by_key(|(key, _)| *key);
    groups
}

/// The stacks of all the groups.
pub(super) fn joined<Key>(groups: &Groups<Key>) -> Vec<StackNumber> {
    union(&groups.iter().flat_map(|(_, stacks)| stacks).copied().collect::<Vec<_>>(), &[])
}

pub(super) fn largest<T>(items: impl IntoIterator<Item = T>, size: impl Fn(&T) -> f64) -> Option<T> {
    items.into_iter().map(|item| (size(&item), item)).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, item)| item)
}
