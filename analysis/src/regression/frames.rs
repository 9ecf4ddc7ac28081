//! Decides whose each stack is.
//!
//! A stack belongs to its *owner*: the innermost function of the service's own code. The library frames below the owner
//! are the stack's *tail*, and their cost is the owner's doing. Two sorts of stack are mended first:
//!
//! - The runtime's background work gets a made-up owner, so that hundreds of a collector's functions are one cost.
//! - A stack that the profiler cut off above its tail gets its owner back, where the whole stacks leave no doubt.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::calls::{FunctionNumber, largest};
use super::{Comparison, Library, WHOLE_SERVICE};
use crate::background::{Background, COLLECTION};
use crate::names::without_type_arguments;

/// What profilers put in place of the frames that they could not walk.
const MISSING_FRAMES: [&str; 3] = ["[truncated]", "[unknown]", "unknown"];
/// A cut stack goes to the owner that has this much of the cost of its outermost call in whole stacks.
const UNDOUBTED_PART: f64 = 0.8;
/// Cut stacks of one call start at many depths, so those that start this near to a call say nothing of its owner.
const CUT_WELL_ABOVE: usize = 32;
/// With less of the cost in own code, the service is an application from others, such as a broker. Its libraries then
/// stand in for own code.
const LEAST_OWNED: f64 = 0.02;
/// Classes that the JVM or a framework makes up around the service's own. They have no source to change.
const GENERATED: [&str; 5] = ["$$Lambda", "$$SpringCGLIB$$", "$$EnhancerBy", "$$FastClassBy", "$HibernateProxy"];

/// The made-up functions. They are numbered after the real ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MadeUp {
    /// The caller of every stack.
    Root,
    Collector,
    Compiler,
}

impl MadeUp {
    const ALL: [Self; 3] = [Self::Root, Self::Collector, Self::Compiler];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Root => WHOLE_SERVICE,
            Self::Collector => COLLECTION,
            Self::Compiler => "(JIT compilation)",
        }
    }

    fn of(name: &str) -> Option<Self> {
        Background::of(name).map(|work| match work {
            Background::Collector => Self::Collector,
            Background::Compiler => Self::Compiler,
        })
    }
}

pub(super) struct Frames<'a> {
    input: &'a Comparison,
    /// By stack, root first. Each frame is a function that has a name.
    stacks: Vec<Cow<'a, [FunctionNumber]>>,
    /// By function.
    can_own: Vec<bool>,
    /// The stacks whose own functions were taken from another stack, which may be of the other side.
    mended: HashSet<u32>,
}

impl<'a> Frames<'a> {
    /// `weights` are by stack, in any one unit.
    pub(super) fn new(input: &'a Comparison, weights: &[f64]) -> Self {
        let is_named = |frame: &FunctionNumber| (*frame as usize) < input.names.len();
        let named = |stack: &'a Vec<FunctionNumber>| match stack.iter().all(is_named) {
            true => Cow::from(stack),
            false => stack.iter().copied().filter(is_named).collect(),
        };
        let mut frames = Self {
            input,
            stacks: input.stacks.iter().map(named).collect(),
            can_own: Vec::new(),
            mended: HashSet::default(),
        };
        frames.choose_owners(|library| library.is_none());
        let has_owner = |(stack, _): &(&Cow<[FunctionNumber]>, &f64)| frames.tail_start(stack) > 0;
        let owned: f64 = frames.stacks.iter().zip(weights).filter(has_owner).map(|(_, weight)| weight).sum();
        if owned < LEAST_OWNED * weights.iter().sum::<f64>() {
            frames.choose_owners(|library| library.is_none_or(|library| !library.is_runtime));
        }
        frames.merge_instantiations();
        frames.gather_background_work();
        frames.mend_cut_stacks(weights);
        frames
    }

    fn choose_owners(&mut self, can_own: impl Fn(Option<&Library>) -> bool) {
        let judge = |(function, name): (FunctionNumber, &String)| {
            can_own(self.library(function))
                && !MISSING_FRAMES.contains(&name.as_str())
                && !GENERATED.iter().any(|mark| name.contains(mark))
        };
        self.can_own = (0..).zip(&self.input.names).map(judge).chain(MadeUp::ALL.map(|_| true)).collect();
    }

    /// A library's template is named after the types that it is used with, so it would seem new whenever one is renamed.
    fn merge_instantiations(&mut self) {
        let (mut first_of, mut merged) = (HashMap::default(), HashMap::default());
        for (function, name) in
            (0..).zip(&self.input.names).filter(|(it, name)| name.contains('<') && !self.can_own(*it))
        {
            let first: FunctionNumber = *first_of.entry(without_type_arguments(name)).or_insert(function);
            merged.extend((first != function).then_some((function, first)));
        }
        for stack in self.stacks.iter_mut().filter(|stack| stack.iter().any(|frame| merged.contains_key(frame))) {
            *stack = stack.iter().map(|frame| *merged.get(frame).unwrap_or(frame)).collect();
        }
    }

    /// The collector's work falls on whichever code allocates next, so its callers are dropped.
    fn gather_background_work(&mut self) {
        let work: Vec<Option<MadeUp>> = self.input.names.iter().map(|name| MadeUp::of(name)).collect();
        for at in 0..self.stacks.len() {
            let stack = &self.stacks[at];
            let tail = &stack[self.tail_start(stack)..];
            if let Some(work) = tail.iter().find_map(|&frame| work[frame as usize]) {
                self.stacks[at] = vec![self.made_up(work)].into();
            }
        }
    }

    fn mend_cut_stacks(&mut self, weights: &[f64]) {
        let marks =
            |stack: &[FunctionNumber]| stack.iter().take_while(|&&it| MISSING_FRAMES.contains(&self.name(it))).count();
        let outermost_call = |stack: &[FunctionNumber]| {
            stack[marks(stack)..].first_chunk().copied().filter(|_| self.tail_start(stack) == 0)
        };
        // For each such call and each owner that makes it: the cost, and the frames above the call in one stack.
        type Owners<'s> = HashMap<Option<FunctionNumber>, (f64, &'s [FunctionNumber])>;
        let mut calls: HashMap<[FunctionNumber; 2], Owners> =
            self.stacks.iter().filter_map(|stack| Some((outermost_call(stack)?, Owners::default()))).collect();
        for (stack, weight) in self.stacks.iter().zip(weights) {
            let start = self.tail_start(stack);
            let owner = start.checked_sub(1).map(|at| stack[at]);
            let start = if owner.is_some() {
                start
            } else if marks(stack) == 0 {
                1
            } else {
                CUT_WELL_ABOVE
            };
            for (at, call) in stack.windows(2).enumerate().skip(start) {
                if let Some(owners) = calls.get_mut(call) {
                    owners.entry(owner).or_insert((0.0, &stack[..at])).0 += weight;
                }
            }
        }
        let mend = |(at, stack): (usize, &Cow<[FunctionNumber]>)| {
            let owners = calls.get(&outermost_call(stack)?)?;
            let (owner, (cost, above)) = largest(owners, |(_, (cost, _))| *cost)?;
            let is_undoubted = *cost >= UNDOUBTED_PART * owners.values().map(|(cost, _)| cost).sum::<f64>();
            (owner.is_some() && is_undoubted).then(|| (at, [above, &stack[marks(stack)..]].concat()))
        };
        for (at, mended) in self.stacks.iter().enumerate().filter_map(mend).collect::<Vec<_>>() {
            self.stacks[at] = mended.into();
            self.mended.insert(at as u32);
        }
    }

    /// Whether the profile itself shows `function` in the stack.
    pub(super) fn shows(&self, stack: u32, function: FunctionNumber) -> bool {
        !self.can_own(function) || !self.mended.contains(&stack)
    }

    pub(super) fn functions(&self) -> usize {
        self.can_own.len()
    }

    pub(super) fn made_up(&self, which: MadeUp) -> FunctionNumber {
        (self.input.names.len() + which as usize) as FunctionNumber
    }

    pub(super) fn name(&self, function: FunctionNumber) -> &'a str {
        let names = &self.input.names;
        names.get(function as usize).map_or_else(|| MadeUp::ALL[function as usize - names.len()].name(), String::as_str)
    }

    pub(super) fn library(&self, function: FunctionNumber) -> Option<&'a Library> {
        let is_real = (function as usize) < self.input.names.len();
        self.input.libraries.get(function as usize).filter(|_| is_real)?.as_ref()
    }

    pub(super) fn can_own(&self, function: FunctionNumber) -> bool {
        self.can_own[function as usize]
    }

    pub(super) fn of(&self, stack: u32) -> &[FunctionNumber] {
        &self.stacks[stack as usize]
    }

    /// 0 for a stack that has no owner.
    pub(super) fn tail_start(&self, stack: &[FunctionNumber]) -> usize {
        stack.iter().rposition(|&frame| self.can_own(frame)).map_or(0, |at| at + 1)
    }
}
