//! Tells a library that got slower from a caller that uses it more, and lists the library code beneath a change.

use foldhash::HashSet;

use super::calls::{Calls, FunctionNumber, Groups, StackNumber, group, joined, largest, union, within, without};
use super::extent::{Extent, FOLLOWING_GROWTH};
use super::lens::{EVIDENT, EXPLAINING_PART, Lens, PLAUSIBLE};

/// A call that cost less than this part of its later cost is a new use, which is the caller's doing.
const NEW_USE: f64 = 0.1;
/// Other callers pay for the same change if the same function has this part of their rise, or if most of their
/// use of the library follows it.
const SAME_FUNCTION_PART: f64 = 0.3;
/// The p-value at which one of a library's hundreds of functions is believed to have changed.
const STIRRED: f64 = 1e-4;
/// Each build puts the same code at other addresses, which changes a call's cost by up to this part.
const LAYOUT_PART: f64 = 0.05;
/// Functions and callers with less of a change are not listed with it.
const LEAST_LISTED_PART: f64 = 0.05;
const MOST_LISTED: usize = 5;

/// The outermost library in a stack's tail, apart from the runtime's. A framework's own stacks count for the innermost,
/// since the outermost is only the thread pool.
pub(super) fn called_by<'a>(calls: &Calls<'a>, stack: StackNumber) -> Option<&'a str> {
    let libraries = calls.tail(stack).iter().filter_map(|&frame| calls.frames.library(frame));
    let mut names = libraries.filter(|library| !library.is_runtime).map(|library| library.name.as_str());
    if calls.owner(stack) == calls.root() { names.next_back() } else { names.next() }
}

impl<'a> Lens<'_, 'a> {
    /// The library that has most of the rise of `stacks`. The runtime's counts only where no other does.
    pub(super) fn library_of(&self, stacks: &[StackNumber]) -> Option<&'a str> {
        let runtime = |stack| self.calls.tail(stack).iter().find_map(|&it| self.calls.frames.library(it));
        let groups = [
            group(stacks, |stack| called_by(self.calls, stack)),
            group(stacks, |stack| runtime(stack).filter(|it| it.is_runtime).map(|library| library.name.as_str())),
        ];
        let mut foremost = groups.into_iter().filter_map(|groups| self.foremost(groups));
        foremost.find(|(_, part)| self.rise(part) >= 0.5 * self.rise(stacks)).map(|(name, _)| name)
    }

    /// The deepest library function that has half of the rise of `stacks`.
    pub(super) fn hot_spot(&self, stacks: &[StackNumber]) -> Option<FunctionNumber> {
        self.deepest(self.by_tail(stacks), stacks, 0.5).map(|(function, _)| function)
    }

    fn by_tail(&self, stacks: &[StackNumber]) -> Groups {
        group(stacks, |stack| self.calls.tail(stack).iter().copied())
    }

    /// All the stacks of a change in a library, if `extent` is one caller's part of it. Only calls that were already made
    /// can have got slower, so a new use is left to its caller.
    pub(super) fn across_callers(&self, Extent { function, stacks }: &Extent) -> Option<Vec<StackNumber>> {
        let calls = self.calls;
        let mut old_uses = self.by_call(calls.all());
        old_uses.retain(|((owner, callee), stacks)| {
            callee.is_some() && (*owner == calls.root() || self.before(stacks) >= NEW_USE * self.after(stacks))
        });
        let old_uses = joined(&old_uses);
        let reach = union(stacks, if *function == calls.root() { &[] } else { calls.owned_by(*function) });
        let (here, elsewhere) = (within(&old_uses, &reach), without(&old_uses, &reach));
        if self.rise(&within(&here, stacks)) < EXPLAINING_PART * self.rise(stacks) {
            return (*function == calls.root()).then(|| stacks.clone());
        }
        let shared =
            self.in_whole_library(stacks, &here, &elsewhere).or_else(|| self.in_one_function(stacks, &elsewhere));
        let others_pay =
            |shared: &Vec<StackNumber>| self.rise(&without(shared, &reach)) >= LEAST_LISTED_PART * self.rise(stacks);
        shared
            .filter(others_pay)
            .map(|shared| union(stacks, &shared))
            .or((*function == calls.root()).then(|| stacks.clone()))
    }

    /// Whether a change lies in calls that were already made into a library, other than the runtime's.
    pub(super) fn is_old_use(&self, stacks: &[StackNumber]) -> bool {
        let in_library: Vec<_> = stacks.iter().copied().filter(|&it| called_by(self.calls, it).is_some()).collect();
        let mut uses = self.by_call(&in_library);
        uses.retain(|(_, stacks)| self.before(stacks) >= NEW_USE * self.after(stacks));
        self.rise(&joined(&uses)) >= EXPLAINING_PART * self.rise(stacks)
    }

    fn in_whole_library(
        &self,
        stacks: &[StackNumber],
        here: &[StackNumber],
        elsewhere: &[StackNumber],
    ) -> Option<Vec<StackNumber>> {
        let library = self.library_of(stacks)?;
        let [here, elsewhere] = [here, elsewhere].map(|stacks| {
            stacks.iter().copied().filter(|&stack| called_by(self.calls, stack) == Some(library)).collect::<Vec<_>>()
        });
        let (all, uses) = (union(&here, &elsewhere), self.by_call(&elsewhere));
        let (hot, is_replaced) = (self.calls.holding(self.hot_spot(stacks)?), self.was_replaced(&all));
        let is_shared = self.rise(&here) >= EXPLAINING_PART * self.rise(stacks)
            && self.rose(&elsewhere, if is_replaced { PLAUSIBLE } else { EVIDENT })
            && (is_replaced
                || self.rise(&within(&elsewhere, hot)) >= SAME_FUNCTION_PART * self.rise(&elsewhere)
                || self.typical_growth(&uses) >= FOLLOWING_GROWTH * self.growth(&here) && uses.len() > 1);
        is_shared.then(|| union(&all, &self.slight_uses(library, self.rise(&all))))
    }

    /// The calls that were already made into `library`, and that rose by little beside its `rise`. A cheap call may cost
    /// many times as much after an upgrade, and still be no new use.
    fn slight_uses(&self, library: &str, rise: f64) -> Vec<StackNumber> {
        let is_in_library = |&stack: &StackNumber| called_by(self.calls, stack) == Some(library);
        let mut uses = self.by_call(&Vec::from_iter(self.calls.all().iter().copied().filter(is_in_library)));
        uses.retain(|((_, callee), stacks)| {
            callee.is_some() && self.before(stacks) > 0.0 && self.rise(stacks) < LEAST_LISTED_PART * rise
        });
        joined(&uses)
    }

    /// The runtime is too large to change as a whole, so one of its functions must have risen under most callers.
    fn in_one_function(&self, stacks: &[StackNumber], elsewhere: &[StackNumber]) -> Option<Vec<StackNumber>> {
        let is_hot = |part: &[StackNumber]| self.rise(part) >= 0.5 * self.rise(stacks);
        let hot = self.by_tail(stacks).into_iter().filter(|(_, part)| is_hot(part));
        let sets =
            hot.flat_map(|(function, _)| [self.calls.ending_in(function), self.calls.holding(function).to_vec()]);
        let shared = sets.filter_map(|set| {
            let (here, elsewhere) = (within(stacks, &set), within(&set, elsewhere));
            let uses = self.by_call(&elsewhere);
            let is_shared = is_hot(&here)
                && self.typical_growth(&uses) >= FOLLOWING_GROWTH * self.growth(&here).min(1.0)
                && self.rose(&elsewhere, EVIDENT);
            is_shared.then(|| union(&here, &elsewhere))
        });
        largest(shared, |stacks| self.fit(stacks))
    }

    /// Adds the rest of each call that `stacks` are part of, if costs jump or anything in that rest changed too. Inside a
    /// library, a compiler or an upgrade moves cost between functions, and only the whole call shows what was added.
    pub(super) fn with_stirred_calls(&self, stacks: &[StackNumber], is_restless: bool) -> Vec<StackNumber> {
        let calls = self.calls;
        let call = |stack| match self.call_of(stack) {
            (owner, _) if owner == calls.root() => (owner, None, called_by(calls, stack)),
            (owner, callee) => (owner, callee, None),
        };
        let wanted: HashSet<_> = stacks.iter().map(|&stack| call(stack)).collect();
        let rest: Vec<_> = without(calls.all(), stacks).into_iter().filter(|&it| wanted.contains(&call(it))).collect();
        let least = LEAST_LISTED_PART * self.rise(stacks);
        let has_changed = |part: &[StackNumber]| self.rise(part).abs() >= least && self.test(part).p <= STIRRED;
        let is_gone =
            |&stack: &StackNumber| calls.tail(stack).iter().any(|&it| calls.only_in(it) == Some(1 - self.later()));
        let gone = || rest.iter().copied().filter(is_gone).collect::<Vec<_>>();
        let is_stirred = is_restless
            || -self.rise(&gone()) >= SAME_FUNCTION_PART * self.rise(stacks)
            || self.test(&rest).p <= PLAUSIBLE
            || self.by_tail(&rest).iter().any(|(_, part)| has_changed(part))
            || group(&rest, |stack| calls.tail(stack).last()).iter().any(|(_, part)| has_changed(part));
        if is_stirred { union(stacks, &rest) } else { stacks.to_vec() }
    }

    /// Whether a change lies deep in calls into libraries, and is a slight part of what those calls cost.
    pub(super) fn may_be_layout(&self, stacks: &[StackNumber]) -> bool {
        let calls = self.calls;
        let mut entered: HashSet<_> = stacks.iter().map(|&stack| self.call_of(stack)).collect();
        entered.retain(|(owner, callee)| *owner < calls.root() && callee.is_some());
        let whole: Vec<_> = calls.all().iter().copied().filter(|&it| entered.contains(&self.call_of(it))).collect();
        let inside = within(stacks, &whole);
        self.rise(&inside) >= EXPLAINING_PART * self.rise(stacks)
            && self.rise(&inside) < LAYOUT_PART * self.before(&whole)
            && self.before(&inside) < 0.5 * self.before(&whole)
    }

    /// Whether some of a library's functions are gone and others new, as after an upgrade.
    fn was_replaced(&self, stacks: &[StackNumber]) -> bool {
        let has_own_functions = |lens: Lens| {
            let is_one_sided = |&function: &FunctionNumber| {
                self.calls.only_in(function) == Some(lens.later())
                    && self.calls.frames.library(function).is_some_and(|library| !library.is_runtime)
            };
            // The first frame is the caller's choice.
            let groups = group(stacks, |stack| self.calls.tail(stack).iter().skip(1).copied().filter(is_one_sided));
            lens.foremost(groups).is_some_and(|(_, stacks)| lens.rose(&stacks, STIRRED))
        };
        has_own_functions(*self) && has_own_functions(self.reversed())
    }

    /// The callees of `function` that rose most in `stacks`, and then the library function that most of it comes down to.
    pub(super) fn beneath(&self, function: FunctionNumber, stacks: &[StackNumber]) -> Vec<(FunctionNumber, f64)> {
        let frames = &self.calls.frames;
        let callee = |stack| {
            let next = frames.of(stack).iter().rposition(|&frame| frame == function).map(|at| at + 1);
            let after = next.map_or(self.calls.tail(stack), |next| &frames.of(stack)[next..]);
            let is_real = |frame: &FunctionNumber| frames.can_own(*frame) || frames.library(*frame).is_some();
            after
                .iter()
                .copied()
                .find(is_real)
                .filter(|_| next.is_some() || self.calls.owner(stack) != self.calls.root())
        };
        let mut listed = self.listed(group(stacks, callee), stacks);
        let deepest = self.hot_spot(stacks).filter(|hot| *hot != function && listed.iter().all(|(it, _)| it != hot));
        listed.extend(deepest.map(|hot| (hot, self.sign * self.rise(&within(stacks, self.calls.holding(hot))))));
        listed
    }

    /// The own functions that pay for the change of `stacks`, each with its part.
    pub(super) fn payers(&self, stacks: &[StackNumber]) -> Vec<(FunctionNumber, f64)> {
        let owner = |stack| Some(self.calls.true_owner(stack)).filter(|&owner| owner != self.calls.root());
        self.listed(group(stacks, owner), stacks)
    }

    fn listed(&self, groups: Groups, stacks: &[StackNumber]) -> Vec<(FunctionNumber, f64)> {
        let least = LEAST_LISTED_PART * self.rise(stacks);
        let mut rises: Vec<_> = groups.iter().map(|(function, part)| (*function, self.rise(part))).collect();
        rises.sort_by(|a, b| b.1.total_cmp(&a.1));
        let large = rises.into_iter().take(MOST_LISTED).take_while(|(_, rise)| *rise >= least);
        large.map(|(function, rise)| (function, self.sign * rise)).collect()
    }

    /// The owner that has most of a change in library code, with its part of the stacks.
    pub(super) fn main_owner(&self, stacks: &[StackNumber]) -> Option<Extent> {
        let (function, stacks) = self.foremost(self.by_owner(stacks))?;
        Some(Extent { function, stacks })
    }
}
