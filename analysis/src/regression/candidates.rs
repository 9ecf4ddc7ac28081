//! The sets of stacks that are tested for a change, and which of them are significant.
//!
//! Benjamini and Hochberg's procedure controls the false discovery rate over all the tests. Each [`Scope`] is a family
//! with a share of that rate, so that thousands of library functions take no power from the service's own.
//! A further share is divided among the own functions by their cost, since the dear ones matter most.

use foldhash::HashSet;

use super::calls::{Calls, FunctionNumber, StackNumber, group};
use super::jumps::{Jumps, LEAST_UNCONFIRMED};
use super::lens::Lens;
use super::libraries::called_by;
use super::noise::{ChangeTest, Noise, deviance};
use super::table::CostTable;
use super::{BASE, HEAD, load_trend};
use crate::discoveries::significant;

/// Fewer observations cannot be significant, so they do not count as a test either.
const FEWEST_OBSERVATIONS: f64 = 12.0;
/// Smaller relative changes are within what scaling by load can get wrong.
const LEAST_RELATIVE_CHANGE: f64 = 0.02;
/// Below this deviance, which is two standard deviations, sampling alone explains a change.
pub(super) const NEGLIGIBLE_DEVIANCE: f64 = 4.0;
/// The share of the false discovery rate that goes by cost. A dear function's share often follows the load, so it is given
/// only where that trend can be learnt.
const BUDGET_BY_COST: f64 = 0.2;
/// An edit elsewhere can slow a function by a tenth, through the caches. That share goes only to changes well beyond this.
const BEYOND_SIDE_EFFECTS: f64 = 0.15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    /// An own function's own code.
    Own,
    /// That with the library code that it calls.
    WithLibraries,
    /// One of its calls into a library.
    LibraryCall,
    /// A library function or a whole library, under all callers.
    Library,
    /// A library function's own code, under all callers.
    LibraryCode,
    /// An own function with all that it calls.
    WithCallees,
    /// One of its calls to an own function that has other callers too.
    SharedCall,
}

impl Scope {
    const ALL: [Self; 7] = [
        Self::Own,
        Self::WithLibraries,
        Self::LibraryCall,
        Self::Library,
        Self::LibraryCode,
        Self::WithCallees,
        Self::SharedCall,
    ];

    /// Its share of the false discovery rate that does not go by cost.
    pub(super) fn budget(self) -> f64 {
        match self {
            Self::Own => 0.6,
            Self::WithLibraries | Self::LibraryCall => 0.11,
            Self::WithCallees => 0.09,
            Self::Library | Self::LibraryCode | Self::SharedCall => 0.03,
        }
    }

    /// Whether the stacks reach into other own functions, which may explain the change better.
    pub(super) fn is_wide(self) -> bool {
        matches!(self, Self::WithCallees | Self::SharedCall)
    }
}

#[derive(Clone)]
pub(super) struct Candidate {
    /// The root for a library's scopes.
    pub function: FunctionNumber,
    pub scope: Scope,
    pub stacks: Vec<StackNumber>,
    /// 1 for a rise and -1 for a fall.
    pub sign: f64,
    /// The p-value times the number of tests, each family weighted by its budget.
    pub weighted_p: f64,
}

/// Judges sets of stacks as strictly as the number of tests demands.
pub(super) struct Screen {
    /// What a p-value is multiplied by, for each [`Scope`].
    penalties: [f64; 7],
    budget_by_cost: f64,
    jumps: [Jumps; 7],
    /// The false discovery rate.
    rate: f64,
    /// The largest weighted p-value that Benjamini-Hochberg accepts.
    cutoff: f64,
}

fn is_testable(table: &CostTable, stacks: &[StackNumber]) -> bool {
    table.sums(stacks).iter().sum::<f64>() / table.pooled(stacks).quantum >= FEWEST_OBSERVATIONS
}

/// A set that has the same stacks as a narrower one of the same function is left out.
fn each_test(table: &CostTable, calls: &Calls, mut visit: impl FnMut(FunctionNumber, Scope, &[StackNumber])) {
    let mut offer = |function, scope, stacks: &[StackNumber], is_distinct: bool| {
        if is_distinct && is_testable(table, stacks) {
            visit(function, scope, stacks);
        }
    };
    for function in calls.owners() {
        let (own, owned, all) = (calls.ending_in(function), calls.owned_by(function), calls.holding(function));
        offer(function, Scope::Own, &own, true);
        offer(function, Scope::WithLibraries, owned, owned.len() > own.len());
        offer(function, Scope::WithCallees, all, all.len() > owned.len());
        if calls.only_in(function).is_some() || function > calls.root() {
            continue;
        }
        for (callee, stacks) in calls.parts(all, function).into_iter().filter(|(callee, _)| *callee != function) {
            match calls.frames.can_own(callee) {
                true => offer(function, Scope::SharedCall, &stacks, stacks.len() < calls.holding(callee).len()),
                false => offer(function, Scope::LibraryCall, &stacks, stacks.len() < owned.len()),
            }
        }
    }
    let mut distinct = HashSet::default();
    for function in calls.functions().filter(|&function| !calls.frames.can_own(function)) {
        let (code, all) = (calls.ending_in(function), calls.holding(function));
        offer(calls.root(), Scope::LibraryCode, &code, true);
        offer(calls.root(), Scope::Library, all, all.len() > code.len() && distinct.insert(all));
    }
    for (_, stacks) in group(calls.all(), |stack| called_by(calls, stack)) {
        offer(calls.root(), Scope::Library, &stacks, true);
    }
}

impl Screen {
    /// Also gives the significant candidates.
    pub(super) fn new(table: &CostTable, calls: &Calls, noise: &Noise, rate: f64) -> (Self, Vec<Candidate>) {
        let (mut counts, mut jumps) = ([0.0_f64; 7], Scope::ALL.map(|_| Jumps::default()));
        let mut changed = Vec::new();
        each_test(table, calls, |function, scope, stacks| {
            counts[scope as usize] += 1.0;
            jumps[scope as usize].observe(table, calls, noise, stacks);
            // A trend with the load can hide most of a change from the pooled counts.
            if deviance(table, table.pooled(stacks)) >= NEGLIGIBLE_DEVIANCE
                || load_trend::can_show_in(table, &table.read(stacks))
            {
                changed.push((function, scope, stacks.to_vec()));
            }
        });
        if !Jumps::are_common(&jumps, table) {
            jumps = Default::default();
        }
        let budget_by_cost = if load_trend::can_be_learnt(table) { BUDGET_BY_COST } else { 0.0 };
        let penalties = Scope::ALL.map(|it| counts[it as usize].max(1.0) / (it.budget() * (1.0 - budget_by_cost)));
        let mut screen = Self { penalties, budget_by_cost, jumps, rate, cutoff: 0.0 };
        let test = |(function, scope, stacks): (FunctionNumber, Scope, Vec<StackNumber>)| {
            let sign = table.pooled(&stacks).excess().signum();
            let weighted_p = screen.weigh(Lens { table, calls, noise, sign }, scope, &stacks)?;
            Some(Candidate { function, scope, stacks, sign, weighted_p })
        };
        let mut candidates: Vec<_> = changed.into_iter().filter_map(test).collect();
        candidates.sort_by(|a, b| a.weighted_p.total_cmp(&b.weighted_p));
        let accepted = significant(candidates.iter().map(|it| it.weighted_p), rate);
        screen.cutoff = rate * accepted as f64;
        candidates.truncate(accepted);
        (screen, candidates)
    }

    /// The share of the false discovery rate that one test has.
    fn budget(&self, calls: &Calls, scope: Scope, stacks: &[StackNumber], test: &ChangeTest) -> f64 {
        let is_one_function = stacks.first().is_some_and(|&stack| calls.owned_by(calls.owner(stack)) == stacks);
        let is_marked = test.change().abs() >= BEYOND_SIDE_EFFECTS * test.cost[BASE].min(test.cost[HEAD]);
        let cost = if is_one_function && is_marked { (test.cost[BASE] + test.cost[HEAD]) / 2.0 } else { 0.0 };
        1.0 / self.penalties[scope as usize] + self.budget_by_cost * cost.min(1.0)
    }

    /// The weighted p-value of a rise that is large enough to matter, and is no mere jump.
    fn weigh(&self, lens: Lens, scope: Scope, stacks: &[StackNumber]) -> Option<f64> {
        let test = lens.test(stacks);
        let (rise, weighted_p) = (lens.sign * test.change(), test.p / self.budget(lens.calls, scope, stacks, &test));
        let by_jump = || self.jumps[scope as usize].expected_like(lens.table, lens.calls, lens.noise, stacks);
        (rise > 0.0 && rise >= LEAST_RELATIVE_CHANGE * test.cost[BASE] && by_jump() <= self.rate).then_some(weighted_p)
    }

    /// The weighted p-value, if what is left unexplained of `stacks` rose significantly.
    pub(super) fn passes(&self, lens: Lens, scope: Scope, stacks: &[StackNumber]) -> Option<f64> {
        self.weigh(lens, scope, stacks).filter(|weighted_p| *weighted_p <= self.cutoff)
    }

    /// The least rise that would be reported in a function that costs `base`, or in a new one, if nothing else is.
    pub(super) fn smallest_rise(&self, table: &CostTable, noise: &Noise, base: f64, quantum: f64) -> Option<f64> {
        // A new function is spliced out, and so is tested only with its callees.
        let scope = if base > 0.0 { Scope::Own } else { Scope::WithCallees } as usize;
        let (p, deviations) = (self.rate / self.penalties[scope], self.jumps[scope].hidden_below(table, self.rate));
        let least = if self.is_restless() { LEAST_UNCONFIRMED } else { 0.0 };
        noise.smallest_rise(table, base, quantum, p, deviations).map(|rise| rise.max(least))
    }

    /// Whether costs jump, and the units are so few that a JIT may have inlined alike in all of one side's by chance.
    pub(super) fn may_align(&self, table: &CostTable) -> bool {
        self.is_restless() && Jumps::odds(table) > self.rate / 10.0
    }

    /// Whether costs jump between units that run the same code.
    pub(super) fn is_restless(&self) -> bool {
        self.jumps.iter().any(|jumps| !jumps.is_empty())
    }
}
