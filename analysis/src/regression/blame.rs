//! Turns significant changes into findings that each name one function.
//!
//! A slow function also makes all its callers slow, so most significant changes are the same change seen again. Every
//! function is tested in each [`CostScope`], with Benjamini and Hochberg's control of the false discovery rate. The significant
//! change that fits the counts best is reported first, and is then removed from the data. Its callers are reported only
//! if they stay significant without it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::calls::{Calls, FunctionNumber, StackNumber, below, group, largest, union};
use super::noise::{ChangeTest, Noise, deviance};
use super::shifts::{EVIDENT, Shifts};
use super::table::{CostTable, PooledCost};
use super::{BASE, Cause, ComparisonOptions, HEAD, Verdict};

/// The part of the false discovery rate spent on own costs, where most regressions show. The other scopes halve the rest.
pub(super) const OWN_BUDGET: f64 = 0.75;
/// Fewer observations cannot be significant, so they do not count as a test either.
const FEWEST_OBSERVATIONS: f64 = 12.0;
/// Smaller relative changes are within what scaling by load can get wrong.
const LEAST_RELATIVE_CHANGE: f64 = 0.02;
/// A function explains a change when it accounts for this much of it: well over half, so that no sibling can as well.
const EXPLAINING_PART: f64 = 0.7;
/// Below this deviance, which is two standard deviations, sampling alone explains a change.
pub(super) const NEGLIGIBLE_DEVIANCE: f64 = 4.0;
/// A library function has in effect one caller if the others have no more than this part of its cost.
const OTHER_CALLERS_PART: f64 = 0.05;
/// Otherwise its change is one caller's doing if it grew at most this part as fast under the others, and the difference is
/// five standard deviations. The bar is high because the caller was picked as the one that changed most.
const OTHER_CALLERS_GROWTH: f64 = 0.2;
const CONFINED_DEVIANCE: f64 = 25.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum CostScope {
    Own,
    /// With the library code that it calls, directly or through other library code.
    WithLibraries,
    WithCallees,
}

#[derive(Clone, Copy)]
struct Candidate {
    function: FunctionNumber,
    scope: CostScope,
    /// 1 for a rise and -1 for a fall.
    sign: f64,
    /// The p-value times the number of tests, each family weighted by its budget.
    weighted_p: f64,
}

pub(super) struct Blamed {
    pub function: FunctionNumber,
    pub verdict: Verdict,
    pub cause: Cause,
    pub related: Option<FunctionNumber>,
    pub stacks: Vec<StackNumber>,
    /// The stack that changed most.
    pub example: StackNumber,
    pub change: f64,
    pub margin: f64,
    /// Until [`BlameSearch::run`] returns, this is not yet divided by the finding's rank.
    pub q_value: f64,
}

pub(super) struct BlameSearch<'a> {
    table: &'a mut CostTable,
    calls: &'a Calls<'a>,
    noise: &'a Noise,
    options: &'a ComparisonOptions,
    /// What a p-value is multiplied by, for each [`CostScope`].
    penalty: [f64; 3],
    /// The largest weighted p-value that Benjamini-Hochberg accepts.
    cutoff: f64,
    blamed: Vec<Blamed>,
}

fn is_testable(table: &CostTable, stacks: &[StackNumber]) -> bool {
    table.sums(stacks).iter().sum::<f64>() / table.pooled(stacks).quantum >= FEWEST_OBSERVATIONS
}

pub(super) fn own_tests(table: &CostTable, calls: &Calls) -> usize {
    calls.functions().filter(|&function| is_testable(table, calls.ending_in(function))).count().max(1)
}

impl<'a> BlameSearch<'a> {
    pub(super) fn new(
        table: &'a mut CostTable,
        calls: &'a Calls<'a>,
        noise: &'a Noise,
        options: &'a ComparisonOptions,
    ) -> Self {
        Self { table, calls, noise, options, penalty: [1.0; 3], cutoff: 0.0, blamed: Vec::new() }
    }

    pub(super) fn run(mut self) -> Vec<Blamed> {
        let (one_sided, shared): (Vec<_>, Vec<_>) =
            self.candidates().into_iter().partition(|candidate| self.calls.only_in(candidate.function).is_some());
        self.settle_one_sided(one_sided);
        // Deviances only shrink as changes are explained, so a stale one is a bound and is refreshed when it surfaces.
        let key = |inquiry: &Self, at: usize| {
            let candidate: &Candidate = &shared[at];
            (inquiry.fit(inquiry.stacks(candidate.function, candidate.scope), candidate.sign).to_bits(), Reverse(at))
        };
        let mut queue: BinaryHeap<_> = (0..shared.len()).map(|at| key(&self, at)).collect();
        while let Some(stale @ (_, Reverse(at))) = queue.pop() {
            let fresh = key(&self, at);
            if fresh < stale {
                queue.push(fresh);
            } else if let Some(candidate) = self.confirm(shared[at]) {
                self.settle(candidate);
            }
        }
        self.table.forget_explanations();
        keep_discoveries(self.blamed, self.options.false_discovery_rate)
    }

    fn stacks(&self, function: FunctionNumber, scope: CostScope) -> &'a [StackNumber] {
        match scope {
            CostScope::Own => self.calls.ending_in(function),
            CostScope::WithLibraries => self.calls.with_libraries(function),
            CostScope::WithCallees => self.calls.holding(function),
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

    fn test(&self, function: FunctionNumber, scope: CostScope) -> Option<Candidate> {
        let stacks = self.stacks(function, scope);
        if deviance(self.table, self.table.pooled(stacks)) < NEGLIGIBLE_DEVIANCE {
            return None;
        }
        let test = self.noise.test(self.table, stacks);
        let weighted_p = test.p * self.penalty[scope as usize];
        let matters = test.change().abs() >= LEAST_RELATIVE_CHANGE * test.cost[BASE];
        matters.then_some(Candidate { function, scope, sign: test.change().signum(), weighted_p })
    }

    fn candidates(&mut self) -> Vec<Candidate> {
        let mut tests = Vec::new();
        for function in self.calls.functions() {
            let mut narrower = 0;
            for scope in [CostScope::Own, CostScope::WithLibraries, CostScope::WithCallees] {
                let stacks = self.stacks(function, scope);
                if stacks.len() > narrower && is_testable(self.table, stacks) {
                    tests.push((function, scope));
                }
                narrower = narrower.max(stacks.len());
            }
        }
        let family = |scope| tests.iter().filter(|(_, its)| *its == scope).count() as f64;
        let rest = (1.0 - OWN_BUDGET) / 2.0;
        self.penalty = [
            family(CostScope::Own) / OWN_BUDGET,
            family(CostScope::WithLibraries) / rest,
            family(CostScope::WithCallees) / rest,
        ];
        let mut candidates: Vec<_> = tests.iter().filter_map(|&(function, scope)| self.test(function, scope)).collect();
        candidates.sort_by(|a, b| a.weighted_p.total_cmp(&b.weighted_p));
        let bound = |rank: usize| self.options.false_discovery_rate * rank as f64;
        let accepted =
            (1..=candidates.len()).rfind(|&rank| candidates[rank - 1].weighted_p <= bound(rank)).unwrap_or(0);
        self.cutoff = bound(accepted);
        candidates.truncate(accepted);
        candidates
    }

    /// The candidate again, if it is still significant on what is left unexplained.
    fn confirm(&self, candidate: Candidate) -> Option<Candidate> {
        let again = self.test(candidate.function, candidate.scope)?;
        let holds =
            again.sign == candidate.sign && again.weighted_p <= self.cutoff && !self.is_under_blamed_caller(candidate);
        holds.then_some(Candidate { weighted_p: again.weighted_p.max(candidate.weighted_p), ..candidate })
    }

    /// Whether most of this change lies under callers that are already blamed for their callees. Explaining a caller scales
    /// all its stacks by one factor, so a callee that changed more than the others keeps some of its change.
    fn is_under_blamed_caller(&self, Candidate { function, scope, sign, .. }: Candidate) -> bool {
        if scope == CostScope::Own && !self.calls.is_library(function) {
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

    /// Reports new functions, then vanished ones. Cost that only moved is not removed from the data, so that a net rise is
    /// still found later.
    fn settle_one_sided(&mut self, mut candidates: Vec<Candidate>) {
        let size = |candidate: &Candidate| self.table.pooled(self.calls.holding(candidate.function)).excess().abs();
        candidates.sort_by(|a, b| b.sign.total_cmp(&a.sign).then(size(b).total_cmp(&size(a))));
        let mut moved: Vec<StackNumber> = Vec::new();
        for candidate in candidates {
            let Some(candidate) = self.confirm(candidate) else { continue };
            let all = self.calls.holding(candidate.function);
            let rest: Vec<_> = all.iter().copied().filter(|stack| moved.binary_search(stack).is_err()).collect();
            if self.excess(&rest, candidate.sign) < (1.0 - EXPLAINING_PART) * self.excess(all, candidate.sign) {
                continue;
            }
            let function =
                self.deepest_one_sided(candidate.function, all, candidate.sign).unwrap_or(candidate.function);
            let stacks = self.calls.holding(function);
            match self.shifts().replaced(function, candidate.sign) {
                Some(other) => {
                    moved = union(&union(&moved, stacks), &other.stacks);
                    self.record(Candidate { function, ..candidate }, Cause::Moved, Some(other.function), stacks);
                }
                None => {
                    let cause = if candidate.sign > 0.0 { Cause::New } else { Cause::Gone };
                    self.record(Candidate { function, ..candidate }, cause, None, stacks);
                    self.table.explain(stacks);
                }
            }
        }
    }

    /// The deepest new (or vanished) function below `function` that holds most of that side's cost in `stacks`.
    fn deepest_one_sided(&self, function: FunctionNumber, stacks: &[StackNumber], sign: f64) -> Option<FunctionNumber> {
        let side = if sign > 0.0 { HEAD } else { BASE };
        let is_one_sided = |frame: &FunctionNumber| self.calls.only_in(*frame) == Some(side);
        let callees = |stack| below(self.calls.original(stack), function).iter().copied().filter(is_one_sided);
        let cost = |stacks: &[StackNumber]| self.table.pooled(stacks).cost[side];
        let least = EXPLAINING_PART * cost(stacks);
        let holders = group(stacks, callees).into_iter().filter(|(_, stacks)| cost(stacks) >= least);
        largest(holders, |(callee, stacks)| self.depth(*callee, stacks, sign)).map(|(callee, _)| callee)
    }

    /// How deep `function` lies in the stack that changed most.
    fn depth(&self, function: FunctionNumber, stacks: &[StackNumber], sign: f64) -> f64 {
        let frames = self.calls.original(self.example(stacks, sign));
        frames.iter().rposition(|&frame| frame == function).map_or(-1.0, |position| position as f64)
    }

    fn example(&self, stacks: &[StackNumber], sign: f64) -> StackNumber {
        largest(stacks.iter().copied(), |&stack| self.excess(&[stack], sign)).unwrap_or(0)
    }

    fn settle(&mut self, candidate: Candidate) {
        let may_be_traffic = candidate.scope == CostScope::WithCallees && self.options.traffic.is_none();
        if may_be_traffic && self.shifts().is_traffic(candidate.function) {
            let stacks = self.calls.holding(candidate.function);
            self.record(self.descend(candidate), Cause::Traffic, None, stacks);
            self.table.explain(stacks);
            return;
        }
        let candidate = self.descend(candidate);
        let Candidate { function, scope, sign, .. } = candidate;
        let stacks = self.stacks(function, scope);
        if let Some(other) = self.shifts().traded(function, stacks, sign) {
            self.record(candidate, Cause::Moved, Some(other.function), stacks);
            self.table.explain(stacks);
            self.table.explain(&other.stacks);
        } else if let Some((caller, part)) = self.sole_caller(function, stacks, sign) {
            self.record(Candidate { function: caller, ..candidate }, Cause::Callees, Some(function), &part);
            self.table.remove(&part);
        } else if scope == CostScope::Own {
            let function = self.true_leaf(function, stacks, sign);
            self.record(Candidate { function, ..candidate }, Cause::OwnCode, None, stacks);
            self.table.remove(stacks);
        } else {
            let leaves = group(stacks, |stack| Some(self.calls.leaf(stack)).filter(|&leaf| leaf != function));
            let leaf = largest(leaves, |(_, stacks)| self.excess(stacks, sign)).map(|(leaf, _)| leaf);
            let function = self.deepest_one_sided(function, stacks, sign).unwrap_or(function);
            self.record(Candidate { function, ..candidate }, Cause::Callees, leaf, stacks);
            if scope == CostScope::WithLibraries {
                self.table.remove(stacks);
            } else {
                self.table.explain(stacks);
            }
        }
    }

    /// The deepest function under the candidate that explains most of what it does, and leaves nothing evident over.
    fn descend(&self, candidate: Candidate) -> Candidate {
        let Candidate { function, sign, .. } = candidate;
        let stacks = self.stacks(function, candidate.scope);
        let (least_excess, least_fit) =
            (EXPLAINING_PART * self.excess(stacks, sign), EXPLAINING_PART * self.fit(stacks, sign));
        let leaves_little = |part: &[StackNumber]| {
            let rest: Vec<_> = stacks.iter().copied().filter(|stack| part.binary_search(stack).is_err()).collect();
            self.excess(&rest, sign) <= 0.0 || self.noise.test(self.table, &rest).p > EVIDENT
        };
        for scope in [CostScope::Own, CostScope::WithLibraries, CostScope::WithCallees]
            .into_iter()
            .filter(|it| *it <= candidate.scope)
        {
            let groups = match scope {
                CostScope::Own => group(stacks, |stack| [self.calls.leaf(stack)]),
                CostScope::WithLibraries => group(stacks, |stack| [self.calls.app_frame(stack)]),
                CostScope::WithCallees => {
                    group(stacks, |stack| below(self.calls.spliced(stack), function).iter().copied())
                }
            };
            let explaining = groups.into_iter().filter(|(callee, part)| {
                self.excess(part, sign) >= least_excess
                    && self.fit(self.stacks(*callee, scope), sign) >= least_fit
                    && leaves_little(part)
            });
            if let Some((function, _)) = largest(explaining, |(callee, part)| self.depth(*callee, part, sign)) {
                return Candidate { function, scope, ..candidate };
            }
        }
        candidate
    }

    /// Library code that changed under one caller is being used differently by that caller.
    fn sole_caller(
        &self,
        function: FunctionNumber,
        stacks: &[StackNumber],
        sign: f64,
    ) -> Option<(FunctionNumber, Vec<StackNumber>)> {
        if !self.calls.is_library(function) {
            return None;
        }
        let whole = self.table.pooled(stacks);
        let cheaper = if sign > 0.0 { BASE } else { HEAD };
        let growth = |pooled: PooledCost| sign * pooled.excess() / pooled.cost[cheaper];
        let confines = |(_, part): &(FunctionNumber, Vec<StackNumber>)| {
            let part = self.table.pooled(part);
            let rest =
                PooledCost { cost: [BASE, HEAD].map(|side| (whole.cost[side] - part.cost[side]).max(0.0)), ..whole };
            let gain = deviance(self.table, part) + deviance(self.table, rest) - deviance(self.table, whole);
            let is_only_caller = rest.cost[cheaper] <= OTHER_CALLERS_PART * whole.cost[cheaper];
            part.excess() / whole.excess() >= EXPLAINING_PART
                && (is_only_caller
                    || (growth(rest) <= OTHER_CALLERS_GROWTH * growth(part) && gain >= CONFINED_DEVIANCE))
        };
        let caller =
            |stack| self.calls.above(stack, function).iter().skip(1).copied().rfind(|&it| !self.calls.is_library(it));
        group(stacks, caller).into_iter().find(confines)
    }

    /// The own cost of `function` includes its spliced callees: a renamed one may be what changed.
    fn true_leaf(&self, function: FunctionNumber, stacks: &[StackNumber], sign: f64) -> FunctionNumber {
        let leaves = group(stacks, |stack| self.calls.original(stack).last().copied());
        let own = leaves.iter().find(|(leaf, _)| *leaf == function).map_or(0.0, |(_, own)| self.excess(own, sign));
        if own >= 0.5 * self.excess(stacks, sign) {
            return function;
        }
        largest(leaves, |(_, stacks)| self.excess(stacks, sign)).map_or(function, |(leaf, _)| leaf)
    }

    fn record(&mut self, candidate: Candidate, cause: Cause, related: Option<FunctionNumber>, stacks: &[StackNumber]) {
        let Candidate { function, sign, weighted_p, .. } = candidate;
        let verdict = match cause {
            Cause::Moved | Cause::Traffic => Verdict::CostShift,
            _ if sign > 0.0 => Verdict::Regression,
            _ => Verdict::Improvement,
        };
        let test: ChangeTest = self.noise.test(self.table, stacks);
        let holds = |stack: &StackNumber| self.calls.holding(function).binary_search(stack).is_ok();
        let example = self.example(&stacks.iter().copied().filter(holds).collect::<Vec<_>>(), sign);
        if let Some(earlier) = self.blamed.iter_mut().find(|it| it.function == function && it.verdict == verdict) {
            earlier.stacks = union(&earlier.stacks, stacks);
            earlier.change += test.change();
            earlier.margin += test.margin();
            earlier.q_value = earlier.q_value.min(weighted_p);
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
            q_value: weighted_p,
        });
    }
}

/// Benjamini-Hochberg again, over findings alone. In the first pass one true change counts once for each of its callers,
/// which loosens the cutoff for everything else.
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
