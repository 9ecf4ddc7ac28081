//! Names the function behind the change in some stacks, and finds the rest of what it cost.

use std::collections::BTreeMap;

use super::contrast::Contrast;
use super::table::{StackHistory, StackSet, union, without};

/// One function is the cause if it holds this share of the change.
const MOST_OF_IT: f64 = 0.75;
/// A caller is blamed for its callee if the rest of it changed by this share too. Less is a change of its own.
const BROAD: f64 = 0.25;

#[derive(Clone, Debug)]
pub(super) struct Blamed {
    pub function: u32,
    pub stacks: StackSet,
}

pub(super) struct Blame<'a> {
    pub contrast: &'a Contrast<'a>,
    pub is_trunk: &'a [bool],
    /// Stacks whose change at this time is already explained, and those with the stacks of changes at any time.
    pub taken: &'a [u32],
    pub changed: &'a [u32],
    /// Whether the series of some stacks shows the same event, and not just something between the same two sides.
    pub shows_event: &'a dyn Fn(&[u32]) -> bool,
}

/// The functions that `pick` finds on `stacks`, each with its share of their change, the largest first.
pub(super) fn shares<Functions: IntoIterator<Item = u32>>(
    contrast: &Contrast,
    stacks: &[u32],
    pick: impl Fn(&StackHistory) -> Functions,
) -> Vec<(u32, f64)> {
    let (mut rises, whole) = (BTreeMap::<u32, (f64, Option<u32>)>::new(), contrast.of(stacks).rise());
    for &number in stacks {
        for function in pick(&contrast.table.stacks[number as usize]) {
            let (rise, last) = rises.entry(function).or_default();
            if last.replace(number) != Some(number) {
                *rise += contrast.of_stack(number).rise();
            }
        }
    }
    let mut shares: Vec<(u32, f64)> = rises.into_iter().map(|(function, (rise, _))| (function, rise / whole)).collect();
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    shares
}

/// The frames of the stack through `function` that changed most, down to that function.
pub(super) fn path<'a>(contrast: &Contrast<'a>, blamed: &Blamed) -> &'a [u32] {
    let direction = contrast.of(&blamed.stacks).rise().signum();
    let mut by_path: BTreeMap<&[u32], f64> = BTreeMap::new();
    for &number in &blamed.stacks {
        let frames = &contrast.table.stacks[number as usize].frames;
        if let Some(at) = frames.iter().rposition(|&function| function == blamed.function) {
            *by_path.entry(&frames[..=at]).or_default() += direction * contrast.of_stack(number).rise();
        }
    }
    by_path.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(&[], |(path, _)| path)
}

/// The nearest own function above the last call of `function`.
pub(super) fn caller_of(function: u32, frames: &[u32], is_own: &[bool]) -> Option<u32> {
    let above = &frames[..frames.iter().rposition(|&it| it == function)?];
    above.iter().copied().rfind(|&it| is_own[it as usize] && it != function)
}

impl Blame<'_> {
    /// `found_in` is the function of the part whose `stacks` showed the change.
    pub(super) fn of(&self, found_in: u32, stacks: StackSet) -> Blamed {
        let table = self.contrast.table;
        let owner = shares(self.contrast, &stacks, StackHistory::owner).into_iter().next();
        let owner = owner.filter(|(_, share)| *share >= MOST_OF_IT).map(|(owner, _)| owner);
        let mut blamed = match owner {
            // What the trunk calls directly is its framework, and no doing of its own.
            Some(owner) if table.is_own[found_in as usize] || !self.is_trunk[owner as usize] => {
                Blamed { function: owner, stacks }
            }
            _ if table.is_own[found_in as usize] => Blamed { function: self.deepest(found_in, &stacks), stacks },
            _ => return self.widened(Blamed { function: found_in, stacks }),
        };
        if blamed.function != found_in && table.is_own[found_in as usize] {
            let beside = without(&blamed.stacks, &self.through(blamed.function));
            if self.changed_too(&blamed.stacks, &beside) {
                blamed.function = found_in;
            }
        }
        blamed = self.widened(blamed);
        while let Some(caller) = self.changed_caller(&blamed) {
            blamed = caller;
        }
        blamed
    }

    /// The deepest own function that nearly all of the change goes through. A chain of callers has the same stacks.
    fn deepest(&self, found_in: u32, stacks: &StackSet) -> u32 {
        let table = self.contrast.table;
        let mut holders = shares(self.contrast, stacks, |stack| stack.own_frames().to_vec());
        holders.retain(|&(function, share)| table.is_own[function as usize] && share >= 0.95);
        let direction = self.contrast.of(stacks).rise().signum();
        let rise = |stack: &&u32| direction * self.contrast.of_stack(**stack).rise();
        let Some(&heaviest) = stacks.iter().max_by(|a, b| rise(a).total_cmp(&rise(b))) else { return found_in };
        let frames = table.stacks[heaviest as usize].own_frames().iter().copied();
        frames.rev().find(|function| holders.iter().any(|(holder, _)| holder == function)).unwrap_or(found_in)
    }

    pub(super) fn through(&self, function: u32) -> StackSet {
        without(&self.contrast.table.stacks_where(|stack| stack.frames.contains(&function)), self.taken)
    }

    fn changed_too(&self, stacks: &[u32], others: &[u32]) -> bool {
        let direction = self.contrast.of(stacks).rise().signum();
        self.contrast.of(others).score(0.0) * direction >= 3.0 && (self.shows_event)(others)
    }

    /// Adds the library code that the function calls, and then all that it calls, as far as that changed too. What is
    /// small beside the change is added unseen, since it brings little noise and may hold a part of the cost.
    fn widened(&self, mut blamed: Blamed) -> Blamed {
        let table = self.contrast.table;
        let all = self.through(blamed.function);
        let is_owned = |stack: &StackHistory| {
            stack.owner() == Some(blamed.function) || stack.library_frames().contains(&blamed.function)
        };
        let owned: StackSet = all.iter().copied().filter(|&stack| is_owned(&table.stacks[stack as usize])).collect();
        let more = without(&owned, &blamed.stacks);
        let is_small = self.contrast.of(&more).size() < self.contrast.of(&blamed.stacks).rise().abs() / 4.0;
        if is_small || self.changed_too(&blamed.stacks, &more) {
            blamed.stacks = union(&blamed.stacks, &more);
        }
        let more = without(&all, &blamed.stacks);
        if table.is_own[blamed.function as usize] && self.changed_too(&blamed.stacks, &more) {
            blamed.stacks = union(&blamed.stacks, &more);
        }
        blamed
    }

    /// A function that begins to call two helpers has changed once, and the helpers have not.
    fn changed_caller(&self, blamed: &Blamed) -> Option<Blamed> {
        let table = self.contrast.table;
        let callers = shares(self.contrast, &blamed.stacks, |it| caller_of(blamed.function, &it.frames, &table.is_own));
        let &(caller, _) =
            callers.first().filter(|(caller, share)| *share >= MOST_OF_IT && !self.is_trunk[*caller as usize])?;
        let more = without(&self.through(caller), &blamed.stacks);
        let (own, rest) = (self.contrast.of(&blamed.stacks), self.contrast.of(&more));
        if rest.rise().abs() < BROAD * rest.size() || !self.changed_too(&blamed.stacks, &more) {
            return None;
        }
        // If all of that is in one other function that was there before, two things changed at once.
        let other = shares(self.contrast, &more, StackHistory::owner).into_iter().next();
        let is_apart =
            other.is_some_and(|(other, share)| other != caller && share >= MOST_OF_IT && !own.came_or_went());
        (!is_apart).then(|| Blamed { function: caller, stacks: union(&blamed.stacks, &more) })
    }
}
