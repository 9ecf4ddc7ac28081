//! Turns significant changes into findings that each name one function.
//!
//! Every function is tested in each [`Scope`]. The significant
//! change that fits the counts best is taken first and then removed from the data. Its ancestors
//! are reported only if they stay significant without it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::calls::{Calls, Function, StackNumber, below, group, largest, union};
use super::noise::{Noise, Test, deviance};
use super::shifts::{EVIDENT, Shifts};
use super::table::{Pooled, Table};
use super::{BASE, Cause, HEAD, Options, Verdict};

/// The part of the false discovery rate spent on own costs. The other scopes halve the rest.
pub(super) const OWN_BUDGET: f64 = 0.75;
/// Fewer observations cannot be significant, so they do not count as a test either.
const FEWEST_OBSERVATIONS: f64 = 12.0;
/// Smaller relative changes are within what scaling by load can get wrong.
const LEAST_RELATIVE_CHANGE: f64 = 0.02;
/// A function explains a change when it accounts for this much of it.
const MOST: f64 = 0.7;
/// Below this deviance, sampling alone explains a change.
pub(super) const NEGLIGIBLE_DEVIANCE: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    Own,
    /// With the library code that it calls, directly or through other library code.
    WithLibraries,
    WithCallees,
}

#[derive(Clone, Copy)]
struct Suspect {
    function: Function,
    scope: Scope,
    /// 1 for a rise and -1 for a fall.
    sign: f64,
    /// The p-value times the number of tests, each family weighted by its budget.
    surprise: f64,
}

pub(super) struct Blamed {
    pub function: Function,
    pub verdict: Verdict,
    pub cause: Cause,
    pub related: Option<Function>,
    pub stacks: Vec<StackNumber>,
    /// The stack that changed most.
    pub example: StackNumber,
    pub change: f64,
    pub margin: f64,
    /// Until [`Inquiry::run`] returns, this is not yet divided by the finding's rank.
    pub q_value: f64,
}

pub(super) struct Inquiry<'a> {
    table: &'a mut Table,
    calls: &'a Calls<'a>,
    noise: &'a Noise,
    options: &'a Options,
    /// What a p-value is multiplied by, for each [`Scope`].
    penalty: [f64; 3],
    /// The largest surprise that Benjamini-Hochberg accepts.
    cutoff: f64,
    blamed: Vec<Blamed>,
}

fn is_testable(table: &Table, stacks: &[StackNumber]) -> bool {
    table.sums(stacks).iter().sum::<f64>() / table.pooled(stacks).quantum >= FEWEST_OBSERVATIONS
}

pub(super) fn own_tests(table: &Table, calls: &Calls) -> usize {
    calls.functions().filter(|&function| is_testable(table, calls.ending_in(function))).count().max(1)
}

impl<'a> Inquiry<'a> {
    pub(super) fn new(table: &'a mut Table, calls: &'a Calls<'a>, noise: &'a Noise, options: &'a Options) -> Self {
        Self { table, calls, noise, options, penalty: [1.0; 3], cutoff: 0.0, blamed: Vec::new() }
    }

    pub(super) fn run(mut self) -> Vec<Blamed> {
        let (one_sided, shared): (Vec<_>, Vec<_>) =
            self.suspects().into_iter().partition(|suspect| self.calls.only_in(suspect.function).is_some());
        self.settle_one_sided(one_sided);
        // Deviances only shrink as changes are explained, so a stale one is a bound and is refreshed when it surfaces.
        let key = |inquiry: &Self, at: usize| {
            let suspect: &Suspect = &shared[at];
            (inquiry.fit(inquiry.stacks(suspect.function, suspect.scope), suspect.sign).to_bits(), Reverse(at))
        };
        let mut queue: BinaryHeap<_> = (0..shared.len()).map(|at| key(&self, at)).collect();
        while let Some(stale @ (_, Reverse(at))) = queue.pop() {
            let fresh = key(&self, at);
            if fresh < stale {
                queue.push(fresh);
            } else if let Some(suspect) = self.confirm(shared[at]) {
                self.settle(suspect);
            }
        }
        self.table.forget_explanations();
        keep_discoveries(self.blamed, self.options.false_discovery_rate)
    }

    fn stacks(&self, function: Function, scope: Scope) -> &'a [StackNumber] {
        match scope {
            Scope::Own => self.calls.ending_in(function),
            Scope::WithLibraries => self.calls.answering_for(function),
            Scope::WithCallees => self.calls.holding(function),
        }
    }

    fn excess(&self, stacks: &[StackNumber], sign: f64) -> f64 {
        sign * self.table.pooled(stacks).excess()
    }

    /// How much of the data a change of `stacks` in this direction would explain.
    fn fit(&self, stacks: &[StackNumber], sign: f64) -> f64 {
        let pooled = self.table.pooled(stacks);
        if sign * pooled.excess() > 0.0 { deviance(self.table, pooled) } else { 0.0 }
    }

    fn test(&self, function: Function, scope: Scope) -> Option<Suspect> {
        let stacks = self.stacks(function, scope);
        if deviance(self.table, self.table.pooled(stacks)) < NEGLIGIBLE_DEVIANCE {
            return None;
        }
        let test = self.noise.test(self.table, stacks);
        let surprise = test.p * self.penalty[scope as usize];
        let matters = test.change().abs() >= LEAST_RELATIVE_CHANGE * test.cost[BASE];
        matters.then_some(Suspect { function, scope, sign: test.change().signum(), surprise })
    }

    fn suspects(&mut self) -> Vec<Suspect> {
        let mut tests = Vec::new();
        for function in self.calls.functions() {
            let mut narrower = 0;
            for scope in [Scope::Own, Scope::WithLibraries, Scope::WithCallees] {
                let stacks = self.stacks(function, scope);
                if stacks.len() > narrower && is_testable(self.table, stacks) {
                    tests.push((function, scope));
                }
                narrower = narrower.max(stacks.len());
            }
        }
        let family = |scope| tests.iter().filter(|(_, its)| *its == scope).count() as f64;
        let rest = (1.0 - OWN_BUDGET) / 2.0;
        self.penalty =
            [family(Scope::Own) / OWN_BUDGET, family(Scope::WithLibraries) / rest, family(Scope::WithCallees) / rest];
        let mut suspects: Vec<_> = tests.iter().filter_map(|&(function, scope)| self.test(function, scope)).collect();
        suspects.sort_by(|a, b| a.surprise.total_cmp(&b.surprise));
        let bound = |rank: usize| self.options.false_discovery_rate * rank as f64;
        let accepted = (1..=suspects.len()).rfind(|&rank| suspects[rank - 1].surprise <= bound(rank)).unwrap_or(0);
        self.cutoff = bound(accepted);
        suspects.truncate(accepted);
        suspects
    }

    /// The suspect again, if it is still significant on what is left unexplained.
    fn confirm(&self, suspect: Suspect) -> Option<Suspect> {
        let again = self.test(suspect.function, suspect.scope)?;
        let holds = again.sign == suspect.sign && again.surprise <= self.cutoff && !self.is_echo(suspect);
        holds.then_some(Suspect { surprise: again.surprise.max(suspect.surprise), ..suspect })
    }

    /// An uneven change under a blamed caller is only partly evened out. What is left of it belongs to that caller.
    fn is_echo(&self, Suspect { function, scope, sign, .. }: Suspect) -> bool {
        if scope == Scope::Own && !self.calls.is_library(function) {
            return false;
        }
        let stacks = self.stacks(function, scope);
        let callers: Vec<_> =
            self.blamed.iter().filter(|it| it.cause == Cause::Callees && it.change * sign > 0.0).collect();
        let is_free = |stack: &StackNumber| callers.iter().all(|caller| caller.stacks.binary_search(stack).is_err());
        let free: Vec<_> = stacks.iter().copied().filter(is_free).collect();
        self.excess(&free, sign) < 0.5 * self.excess(stacks, sign)
    }

    fn shifts(&self) -> Shifts<'_> {
        Shifts { table: self.table, calls: self.calls, noise: self.noise }
    }

    /// New functions, then vanished ones. A move stays in the data, where any net rise is found later.
    fn settle_one_sided(&mut self, mut suspects: Vec<Suspect>) {
        let size = |suspect: &Suspect| self.table.pooled(self.calls.holding(suspect.function)).excess().abs();
        suspects.sort_by(|a, b| b.sign.total_cmp(&a.sign).then(size(b).total_cmp(&size(a))));
        let mut moved: Vec<StackNumber> = Vec::new();
        for suspect in suspects {
            let Some(suspect) = self.confirm(suspect) else { continue };
            let all = self.calls.holding(suspect.function);
            let rest: Vec<_> = all.iter().copied().filter(|stack| moved.binary_search(stack).is_err()).collect();
            if self.excess(&rest, suspect.sign) < (1.0 - MOST) * self.excess(all, suspect.sign) {
                continue;
            }
            let function = self.deepest_one_sided(suspect.function, all, suspect.sign).unwrap_or(suspect.function);
            let stacks = self.calls.holding(function);
            match self.shifts().replaced(function, suspect.sign) {
                Some(other) => {
                    moved = union(&union(&moved, stacks), &other.stacks);
                    self.record(Suspect { function, ..suspect }, Cause::Moved, Some(other.function), stacks);
                }
                None => {
                    let cause = if suspect.sign > 0.0 { Cause::New } else { Cause::Gone };
                    self.record(Suspect { function, ..suspect }, cause, None, stacks);
                    self.table.explain(stacks);
                }
            }
        }
    }

    /// The deepest new (or vanished) function below `function` that holds most of that side's cost in `stacks`.
    fn deepest_one_sided(&self, function: Function, stacks: &[StackNumber], sign: f64) -> Option<Function> {
        let side = if sign > 0.0 { HEAD } else { BASE };
        let is_one_sided = |frame: &Function| self.calls.only_in(*frame) == Some(side);
        let callees = |stack| below(self.calls.original(stack), function).iter().copied().filter(is_one_sided);
        let cost = |stacks: &[StackNumber]| self.table.pooled(stacks).cost[side];
        let least = MOST * cost(stacks);
        let holders = group(stacks, callees).into_iter().filter(|(_, stacks)| cost(stacks) >= least);
        largest(holders, |(callee, stacks)| self.depth(*callee, stacks, sign)).map(|(callee, _)| callee)
    }

    /// How deep `function` lies in the stack that changed most.
    fn depth(&self, function: Function, stacks: &[StackNumber], sign: f64) -> f64 {
        let frames = self.calls.original(self.example(stacks, sign));
        frames.iter().rposition(|&frame| frame == function).map_or(-1.0, |position| position as f64)
    }

    fn example(&self, stacks: &[StackNumber], sign: f64) -> StackNumber {
        largest(stacks.iter().copied(), |&stack| self.excess(&[stack], sign)).unwrap_or(0)
    }

    fn settle(&mut self, suspect: Suspect) {
        let may_be_traffic = suspect.scope == Scope::WithCallees && self.options.traffic.is_none();
        if may_be_traffic && self.shifts().is_traffic(suspect.function) {
            let stacks = self.calls.holding(suspect.function);
            self.record(self.descend(suspect), Cause::Traffic, None, stacks);
            self.table.explain(stacks);
            return;
        }
        let suspect = self.descend(suspect);
        let Suspect { function, scope, sign, .. } = suspect;
        let stacks = self.stacks(function, scope);
        if let Some(other) = self.shifts().traded(function, stacks, sign) {
            self.record(suspect, Cause::Moved, Some(other.function), stacks);
            self.table.explain(stacks);
            self.table.explain(&other.stacks);
        } else if let Some((caller, part)) = self.sole_caller(function, stacks, sign) {
            self.record(Suspect { function: caller, ..suspect }, Cause::Callees, Some(function), &part);
            self.table.remove(&part);
        } else if scope == Scope::Own {
            let function = self.true_leaf(function, stacks, sign);
            self.record(Suspect { function, ..suspect }, Cause::OwnCode, None, stacks);
            self.table.remove(stacks);
        } else {
            let leaves = group(stacks, |stack| Some(self.calls.leaf(stack)).filter(|&leaf| leaf != function));
            let leaf = largest(leaves, |(_, stacks)| self.excess(stacks, sign)).map(|(leaf, _)| leaf);
            let function = self.deepest_one_sided(function, stacks, sign).unwrap_or(function);
            self.record(Suspect { function, ..suspect }, Cause::Callees, leaf, stacks);
            if scope == Scope::WithLibraries {
                self.table.remove(stacks);
            } else {
                self.table.explain(stacks);
            }
        }
    }

    /// The deepest function under the suspect that explains most of what it does, and leaves nothing evident over.
    fn descend(&self, suspect: Suspect) -> Suspect {
        let Suspect { function, sign, .. } = suspect;
        let stacks = self.stacks(function, suspect.scope);
        let (least_excess, least_fit) = (MOST * self.excess(stacks, sign), MOST * self.fit(stacks, sign));
        let leaves_little = |part: &[StackNumber]| {
            let rest: Vec<_> = stacks.iter().copied().filter(|stack| part.binary_search(stack).is_err()).collect();
            self.excess(&rest, sign) <= 0.0 || self.noise.test(self.table, &rest).p > EVIDENT
        };
        for scope in
            [Scope::Own, Scope::WithLibraries, Scope::WithCallees].into_iter().filter(|it| *it <= suspect.scope)
        {
            let groups = match scope {
                Scope::Own => group(stacks, |stack| [self.calls.leaf(stack)]),
                Scope::WithLibraries => group(stacks, |stack| [self.calls.app_frame(stack)]),
                Scope::WithCallees => group(stacks, |stack| below(self.calls.spliced(stack), function).iter().copied()),
            };
            let explaining = groups.into_iter().filter(|(callee, part)| {
                self.excess(part, sign) >= least_excess
                    && self.fit(self.stacks(*callee, scope), sign) >= least_fit
                    && leaves_little(part)
            });
            if let Some((function, _)) = largest(explaining, |(callee, part)| self.depth(*callee, part, sign)) {
                return Suspect { function, scope, ..suspect };
            }
        }
        suspect
    }

    /// Library code that changed under one caller is being used differently by that caller.
    fn sole_caller(
        &self,
        function: Function,
        stacks: &[StackNumber],
        sign: f64,
    ) -> Option<(Function, Vec<StackNumber>)> {
        if !self.calls.is_library(function) {
            return None;
        }
        let whole = self.table.pooled(stacks);
        let cheaper = if sign > 0.0 { BASE } else { HEAD };
        let growth = |pooled: Pooled| sign * pooled.excess() / pooled.cost[cheaper];
        let confines = |(_, part): &(Function, Vec<StackNumber>)| {
            let part = self.table.pooled(part);
            let rest = Pooled { cost: [BASE, HEAD].map(|side| (whole.cost[side] - part.cost[side]).max(0.0)), ..whole };
            let gain = deviance(self.table, part) + deviance(self.table, rest) - deviance(self.table, whole);
            let is_only_caller = rest.cost[cheaper] <= 0.05 * whole.cost[cheaper];
            part.excess() / whole.excess() >= MOST
                && (is_only_caller || (growth(rest) <= 0.2 * growth(part) && gain >= 25.0))
        };
        let caller =
            |stack| self.calls.above(stack, function).iter().skip(1).copied().rfind(|&it| !self.calls.is_library(it));
        group(stacks, caller).into_iter().find(confines)
    }

    /// The own cost of `function` includes its spliced callees: a renamed one may be what changed.
    fn true_leaf(&self, function: Function, stacks: &[StackNumber], sign: f64) -> Function {
        let leaves = group(stacks, |stack| self.calls.original(stack).last().copied());
        let own = leaves.iter().find(|(leaf, _)| *leaf == function).map_or(0.0, |(_, own)| self.excess(own, sign));
        if own >= 0.5 * self.excess(stacks, sign) {
            return function;
        }
        largest(leaves, |(_, stacks)| self.excess(stacks, sign)).map_or(function, |(leaf, _)| leaf)
    }

    fn record(&mut self, suspect: Suspect, cause: Cause, related: Option<Function>, stacks: &[StackNumber]) {
        let Suspect { function, sign, surprise, .. } = suspect;
        let verdict = match cause {
            Cause::Moved | Cause::Traffic => Verdict::CostShift,
            _ if sign > 0.0 => Verdict::Regression,
            _ => Verdict::Improvement,
        };
        let test: Test = self.noise.test(self.table, stacks);
        let holds = |stack: &StackNumber| self.calls.holding(function).binary_search(stack).is_ok();
        let example = self.example(&stacks.iter().copied().filter(holds).collect::<Vec<_>>(), sign);
        if let Some(earlier) = self.blamed.iter_mut().find(|it| it.function == function && it.verdict == verdict) {
            earlier.stacks = union(&earlier.stacks, stacks);
            earlier.change += test.change();
            earlier.margin += test.margin();
            earlier.q_value = earlier.q_value.min(surprise);
            return;
        }
        let (stacks, change, margin) = (stacks.to_vec(), test.change(), test.margin());
        self.blamed.push(Blamed {
            function,
            verdict,
            cause,
            related,
            stacks,
            example,
            change,
            margin,
            q_value: surprise,
        });
    }
}

/// Benjamini-Hochberg again, over findings alone: the ancestors of one true finding must not vouch for a false one.
fn keep_discoveries(mut blamed: Vec<Blamed>, rate: f64) -> Vec<Blamed> {
    blamed.sort_by(|a, b| a.q_value.total_cmp(&b.q_value));
    let mut least = 1.0_f64;
    for (at, finding) in blamed.iter_mut().enumerate().rev() {
        least = least.min(finding.q_value / (at + 1) as f64);
        finding.q_value = least;
    }
    blamed.retain(|finding| finding.q_value <= rate);
    blamed
}
