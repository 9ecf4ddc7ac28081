//! Who calls whom, once the functions that only one side has are spliced out.
//!
//! To splice a function out is to drop its frames from every stack. Its cost then falls to its nearest caller that both sides have. So a rename, an
//! inlining or a new wrapper leaves the spliced stacks as they were.

use foldhash::HashMap;

use super::{BASE, Comparison, HEAD, WHOLE_SERVICE};

pub(super) type FunctionNumber = u32;
pub(super) type StackNumber = u32;

pub(super) struct Calls<'a> {
    input: &'a Comparison,
    /// Each starts with [`Self::root`], so none is empty.
    spliced: Vec<Vec<FunctionNumber>>,
    only_in: Vec<Option<usize>>,
    /// By function, in stack order.
    ending_in: Vec<Vec<StackNumber>>,
    /// By function, in stack order: the stacks in which only library code follows it.
    with_libraries: Vec<Vec<StackNumber>>,
    /// By function, in stack order. This one also covers spliced functions.
    holding: Vec<Vec<StackNumber>>,
}

impl<'a> Calls<'a> {
    /// `seen` says, by stack, which sides have it.
    pub(super) fn new(input: &'a Comparison, seen: &[[bool; 2]]) -> Self {
        let root = input.names.len();
        let mut sides = vec![[false; 2]; root + 1];
        let mut holding = vec![Vec::new(); root + 1];
        let named =
            |stack: &'a Vec<FunctionNumber>| stack.iter().copied().filter(move |&function| (function as usize) < root);
        for ((number, stack), seen) in (0..).zip(&input.stacks).zip(seen).filter(|(_, seen)| seen.contains(&true)) {
            for function in named(stack).map(|function| function as usize).chain([root]) {
                sides[function] = [sides[function][BASE] || seen[BASE], sides[function][HEAD] || seen[HEAD]];
                if holding[function].last() != Some(&number) {
                    holding[function].push(number);
                }
            }
        }
        let only_in: Vec<_> = sides.iter().map(|&[base, head]| (base != head).then_some(usize::from(head))).collect();
        let shared = |function: &FunctionNumber| only_in[*function as usize].is_none();
        let splice = |stack| [root as FunctionNumber].into_iter().chain(named(stack).filter(shared)).collect();
        let spliced: Vec<Vec<FunctionNumber>> = input.stacks.iter().map(splice).collect();
        let mut ending_in = vec![Vec::new(); root + 1];
        for &number in &holding[root] {
            let stack = &spliced[number as usize];
            ending_in[stack[stack.len() - 1] as usize].push(number);
        }
        let mut calls = Self { input, spliced, only_in, ending_in, with_libraries: Vec::new(), holding };
        let mut with_libraries = vec![Vec::new(); root + 1];
        for &number in &calls.holding[root] {
            with_libraries[calls.app_frame(number) as usize].push(number);
        }
        calls.with_libraries = with_libraries;
        calls
    }

    /// A made-up caller of every stack.
    pub(super) fn root(&self) -> FunctionNumber {
        self.input.names.len() as FunctionNumber
    }

    pub(super) fn functions(&self) -> impl Iterator<Item = FunctionNumber> + use<> {
        0..=self.root()
    }

    pub(super) fn name(&self, function: FunctionNumber) -> &'a str {
        self.input.names.get(function as usize).map_or(WHOLE_SERVICE, String::as_str)
    }

    pub(super) fn only_in(&self, function: FunctionNumber) -> Option<usize> {
        self.only_in.get(function as usize).copied().flatten()
    }

    pub(super) fn ending_in(&self, function: FunctionNumber) -> &[StackNumber] {
        &self.ending_in[function as usize]
    }

    pub(super) fn with_libraries(&self, function: FunctionNumber) -> &[StackNumber] {
        &self.with_libraries[function as usize]
    }

    pub(super) fn is_library(&self, function: FunctionNumber) -> bool {
        function < self.root() && self.input.is_library.get(function as usize) == Some(&true)
    }

    /// The deepest function that is not library code; the leaf if all are.
    pub(super) fn app_frame(&self, stack: StackNumber) -> FunctionNumber {
        self.spliced(stack)[1..].iter().copied().rfind(|&frame| !self.is_library(frame)).unwrap_or(self.leaf(stack))
    }

    pub(super) fn holding(&self, function: FunctionNumber) -> &[StackNumber] {
        self.holding.get(function as usize).map_or(&[], Vec::as_slice)
    }

    pub(super) fn spliced(&self, stack: StackNumber) -> &[FunctionNumber] {
        &self.spliced[stack as usize]
    }

    pub(super) fn original(&self, stack: StackNumber) -> &'a [FunctionNumber] {
        &self.input.stacks[stack as usize]
    }

    pub(super) fn leaf(&self, stack: StackNumber) -> FunctionNumber {
        self.spliced(stack).last().copied().unwrap_or(self.root())
    }

    /// The spliced callers of the deepest call of `function`, root first.
    pub(super) fn above(&self, stack: StackNumber, function: FunctionNumber) -> &[FunctionNumber] {
        let frames = self.spliced(stack);
        &frames[..frames.iter().rposition(|&frame| frame == function).unwrap_or(0)]
    }

    /// The names from the root to the deepest call of `function`.
    pub(super) fn path(&self, stack: StackNumber, function: FunctionNumber) -> Vec<String> {
        let frames = self.original(stack);
        let end = frames.iter().rposition(|&frame| frame == function).map_or(0, |position| position + 1);
        frames[..end].iter().map(|&frame| self.name(frame).to_owned()).collect()
    }
}

/// What follows the first call of `function`; all of `frames` if there is none.
pub(super) fn below(frames: &[FunctionNumber], function: FunctionNumber) -> &[FunctionNumber] {
    &frames[frames.iter().position(|&frame| frame == function).map_or(0, |position| position + 1)..]
}

/// Sorts `stacks` under every key that `keys` gives them, once each. The answer is in key order.
pub(super) fn group<Keys: IntoIterator<Item = FunctionNumber>>(
    stacks: &[StackNumber],
    keys: impl Fn(StackNumber) -> Keys,
) -> Vec<(FunctionNumber, Vec<StackNumber>)> {
    let mut groups: HashMap<FunctionNumber, Vec<StackNumber>> = HashMap::default();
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

/// The stacks of either list, in order and once each.
pub(super) fn union(first: &[StackNumber], second: &[StackNumber]) -> Vec<StackNumber> {
    let mut all = [first, second].concat();
    all.sort_unstable();
    all.dedup();
    all
}

pub(super) fn largest<T>(items: impl IntoIterator<Item = T>, size: impl Fn(&T) -> f64) -> Option<T> {
    items.into_iter().map(|item| (size(&item), item)).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, item)| item)
}
