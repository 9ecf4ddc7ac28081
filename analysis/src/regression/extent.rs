//! Finds how far one change reaches, from the stacks in which it shows best.
//!
//! Say that `render` now calls `price` twice. Every function under `price` is dearer, and the one with the most samples
//! shows it best. The search climbs from there to `price`, since all of it rose in proportion, and on to `render`, since
//! `price` is level under its other callers.

use foldhash::HashSet;

use super::calls::{FunctionNumber, StackNumber, below, group, largest, union, within, without};
use super::lens::{EVIDENT, EXPLAINING_PART, Lens, PLAUSIBLE};

/// Stacks follow a change if they grew at least this part as fast. The change was picked as the clearest, so it is high.
pub(super) const FOLLOWING_GROWTH: f64 = 0.4;
/// They stayed level if they grew at most this part as fast.
const LEVEL_GROWTH: f64 = 0.2;
/// Stacks with less than this part of the changed ones' cost are too few to say either.
const SLIGHT_PART: f64 = 0.15;
/// A caller takes a change's name only if its other work adds this much. Profilers misplace a few samples.
const LEAST_CALLERS_PART: f64 = 0.05;
/// The p-value at which a caller's other work is believed to follow.
const FOLLOWS: f64 = 0.01;
/// All of a function's cost is counted unless that makes the size this many times less certain.
const MOST_BLUR: f64 = 1.5;

/// A change, and the function that it is laid on.
#[derive(Clone)]
pub(super) struct Extent {
    pub function: FunctionNumber,
    pub stacks: Vec<StackNumber>,
}

impl Lens<'_, '_> {
    /// The deepest function under a wide change that explains most of it, and leaves little over.
    pub(super) fn descend(&self, wide: Extent) -> Extent {
        let Extent { function, stacks } = &wide;
        let least_fit = EXPLAINING_PART * self.fit(stacks);
        let by_owner = self.by_owner(stacks);
        let by_callee = group(stacks, |stack| below(self.calls.chain(stack), *function).iter().copied());
        for mut groups in [by_owner, by_callee] {
            let is_nearly_all = |part: &[StackNumber]| self.rise(part) >= (1.0 - SLIGHT_PART) * self.rise(stacks);
            let leaves_some = |part: &[StackNumber]| self.rose(&without(stacks, part), EVIDENT);
            groups.retain(|(_, part)| self.fit(part) >= least_fit && (is_nearly_all(part) || !leaves_some(part)));
            if let Some((function, part)) = self.deepest(groups, stacks, EXPLAINING_PART) {
                return Extent { function, stacks: if leaves_some(&part) { stacks.clone() } else { part } };
            }
        }
        wide
    }

    /// Moves a change up to the caller that it starts in. A caller whose other work is too unsure to tell is passed over.
    pub(super) fn climb(&self, start: Extent) -> Extent {
        if start.function == self.calls.root() {
            return start;
        }
        let mut extent = self.sole_caller(&start).unwrap_or(start);
        let example = self.example(&extent.stacks);
        let callers = self.calls.above(example, extent.function).iter().skip(1).copied();
        for caller in callers.chain([extent.function]).rev().collect::<Vec<_>>() {
            let all = self.calls.holding(caller);
            let (inside, rest) = (within(all, &extent.stacks), without(all, &extent.stacks));
            if self.rise(&inside) < EXPLAINING_PART * self.rise(&extent.stacks) {
                continue;
            }
            if self.follows(&rest, &inside) {
                extent.stacks = union(all, &extent.stacks);
                if self.rise(&without(all, self.calls.holding(extent.function)))
                    >= LEAST_CALLERS_PART * self.rise(&inside)
                {
                    extent.function = caller;
                    extent = self.sole_caller(&extent).unwrap_or(extent);
                }
            } else if !self.is_slight(&rest, &inside) && self.is_level(&rest, self.growth(&inside)) {
                break;
            }
        }
        extent
    }

    fn is_slight(&self, others: &[StackNumber], changed: &[StackNumber]) -> bool {
        self.before(others) <= SLIGHT_PART * self.before(changed)
    }

    /// Whether most of `others` rose much as `changed` did.
    fn follows(&self, others: &[StackNumber], changed: &[StackNumber]) -> bool {
        let parts = self.by_call(others);
        self.typical_growth(&parts) >= FOLLOWING_GROWTH * self.growth(changed) && self.rose(others, FOLLOWS)
    }

    /// Shared code that rose as a whole under one caller, and not under the others, is being used more by that caller.
    fn sole_caller(&self, Extent { function, stacks }: &Extent) -> Option<Extent> {
        let calls = self.calls;
        let everywhere = union(stacks, &self.same_code(stacks));
        let calls_above = |stack| {
            let chain = calls.chain(stack);
            let end = chain.iter().position(|frame| frame == function).map_or(0, |at| at + 1);
            chain[..end].windows(2).skip(1).map(|call| (call[0], call[1]))
        };
        let confine = |((caller, callee), part): ((FunctionNumber, FunctionNumber), Vec<StackNumber>)| {
            let elsewhere = within(&without(&everywhere, &part), calls.holding(callee));
            let is_confined = !self.is_slight(&elsewhere, &part)
                && self.is_level(&elsewhere, self.growth(&part))
                && self.is_more_of(&part, &elsewhere);
            let makes_call = |stack: &StackNumber| calls.chain(*stack).windows(2).any(|call| call == [caller, callee]);
            let whole: Vec<_> =
                calls.holding(callee).iter().copied().filter(|it| is_confined && makes_call(it)).collect();
            let rest = without(&whole, &part);
            let is_whole = self.after(&rest) <= SLIGHT_PART * self.after(&part)
                || self.follows(&rest, &part)
                || (self.before(&whole) <= SLIGHT_PART * self.after(&whole));
            (is_confined && is_whole && !self.is_dispatcher(caller))
                .then_some(Extent { function: caller, stacks: whole })
        };
        let least = EXPLAINING_PART * self.rise(stacks);
        let explaining = group(&everywhere, calls_above).into_iter().filter(|(_, part)| self.rise(part) >= least);
        let confined: Vec<_> = explaining.filter_map(confine).collect();
        let best_fit = confined.iter().map(|it| self.fit(&it.stacks)).fold(0.0, f64::max);
        // Of calls that fit about as well, the one nearest the change.
        let depth = |it: &Extent| calls.above(self.example(&it.stacks), it.function).len() as f64;
        largest(confined.into_iter().filter(|it| self.fit(&it.stacks) >= 0.9 * best_fit), depth)
    }

    /// Whether the rise of `stacks` is spread over calls much as the cost of `usual` is.
    fn is_more_of(&self, stacks: &[StackNumber], usual: &[StackNumber]) -> bool {
        let (rise, cost) = (self.rise(stacks), self.before(usual));
        self.overlap(stacks, |part| self.rise(part) / rise, usual, |part| self.before(part) / cost) >= 0.5
    }

    /// The stacks, under any caller, that have the owner and the call into a library of one of `stacks`.
    fn same_code(&self, stacks: &[StackNumber]) -> Vec<StackNumber> {
        let code = |stack| self.call_of(stack);
        let wanted: HashSet<_> = stacks.iter().map(|&stack| code(stack)).collect();
        self.calls.all().iter().copied().filter(|&stack| wanted.contains(&code(stack))).collect()
    }

    /// Whether `stacks` evidently fell short of `growth`.
    pub(super) fn is_level(&self, stacks: &[StackNumber], growth: f64) -> bool {
        let due = growth.min(1.0) * self.before(stacks);
        self.growth(stacks) <= LEVEL_GROWTH * growth && due - self.rise(stacks) > 1.5 * self.test(stacks).margin()
    }

    /// The function's own work includes that of its spliced callees, and one of those may be what changed.
    pub(super) fn true_owner_of(&self, Extent { function, stacks }: &Extent) -> FunctionNumber {
        let owned = within(stacks, self.calls.owned_by(*function));
        let owners = group(&owned, |stack| [self.calls.true_owner(stack)]);
        let (own, spliced): (Vec<_>, Vec<_>) = owners.into_iter().partition(|(owner, _)| owner == function);
        let in_spliced = self.rise(&owned) - own.first().map_or(0.0, |(_, own)| self.rise(own));
        self.foremost(spliced).filter(|_| in_spliced > 0.5 * self.rise(stacks)).map_or(*function, |(owner, _)| owner)
    }

    /// A JIT credits some of an inlined function's work to its caller. So where costs jump, the caller's own code is
    /// counted too, if the two together show the change more clearly.
    pub(super) fn with_inlined(&self, extent: Extent) -> Extent {
        let Extent { function, stacks } = &extent;
        let callers = group(stacks, |stack| self.calls.above(stack, *function).iter().skip(1).last().copied());
        let Some((caller, _)) = self.foremost(callers) else { return extent };
        let both = union(stacks, &self.calls.ending_in(caller));
        let is_clearer = self.rise(&both) > self.rise(stacks) && self.test(&both).p < self.test(stacks).p;
        if is_clearer { Extent { stacks: both, ..extent } } else { extent }
    }

    /// Adds the function's other work to a change, so that its size is the net one. A large part that shows no change is
    /// left out, since its noise would drown the size.
    pub(super) fn widen(&self, Extent { function, stacks }: &Extent) -> Vec<StackNumber> {
        let rest = without(self.calls.owned_by(*function), stacks);
        let whole = union(stacks, &rest);
        if self.test(&whole).margin() <= MOST_BLUR * self.test(stacks).margin() {
            return whole;
        }
        let (size, mut taken) = (self.rise(stacks), stacks.clone());
        for (_, part) in self.calls.parts(&rest, *function) {
            if self.before(&part).max(self.after(&part)) <= size || self.test(&part).p <= FOLLOWS {
                taken = union(&taken, &part);
            }
        }
        if self.test(&without(&whole, &taken)).p <= PLAUSIBLE { whole } else { taken }
    }
}
