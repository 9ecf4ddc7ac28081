//! Turns significant changes into findings: one for each change, on the own function nearest its cause.
//!
//! A slow function also makes its callers slow, and shows in many library functions, so most significant changes are the
//! same change seen again. The one that fits the counts best is followed to its whole [`Extent`], reported, and removed
//! from the data. The others are reported only if they stay significant without it. Rises go first, so that each takes
//! with it the falls that it caused.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::blamed::{Blamed, keep_discoveries, without_side_effects};
use super::calls::{Calls, FunctionNumber, StackNumber, below, group, union, within, without};
use super::candidates::{Candidate, Scope, Screen};
use super::extent::Extent;
use super::jumps::{LEAST_UNCONFIRMED, is_in_totals};
use super::lens::{EVIDENT, EXPLAINING_PART, Lens, PLAUSIBLE};
use super::noise::Noise;
use super::notes::BLIND_SHARE;
use super::shifts::Counterpart;
use super::table::CostTable;
use super::{Cause, Verdict};

/// A change in a library is named after the caller that pays most, if it pays this much. Otherwise no caller is near it.
const LEAST_PAYING_PART: f64 = 0.2;
/// Small falls get this part of the false discovery rate. Rises pass in part for load, which makes all else look a little
/// cheaper, and nobody is harmed by a doubtful improvement that goes untold.
const SMALL_FALLS_BUDGET: f64 = 0.1;
/// Chance and side effects give many more rises below this share of the service than above it.
const SLIGHT_RISE: f64 = 0.005;

pub(super) struct BlameSearch<'t, 'a> {
    pub table: &'t mut CostTable,
    pub calls: &'a Calls<'a>,
    pub noise: &'a Noise,
    pub screen: &'t Screen,
    /// Whether one entry point may have got more of the requests.
    pub may_be_traffic: bool,
    pub blamed: Vec<Blamed<'a>>,
}

impl<'a> BlameSearch<'_, 'a> {
    pub(super) fn run(mut self, mut candidates: Vec<Candidate>, rate: f64) -> Vec<Blamed<'a>> {
        candidates.retain(|candidate| candidate.function <= self.calls.root());
        let mut moved = Vec::new();
        for sign in [1.0, -1.0] {
            let (mut one_sided, shared): (Vec<_>, Vec<_>) = (candidates.iter().filter(|it| it.sign == sign))
                .partition(|candidate| self.calls.only_in(candidate.function).is_some());
            one_sided.sort_by(|a, b| self.lens(sign).rise(&b.stacks).total_cmp(&self.lens(sign).rise(&a.stacks)));
            for candidate in one_sided {
                self.settle_one_sided(candidate, &mut moved);
            }
            let (wide, narrow): (Vec<_>, Vec<_>) = shared.into_iter().partition(|candidate| candidate.scope.is_wide());
            self.settle_best_first(&narrow);
            self.settle_best_first(&wide);
        }
        self.table.forget_explanations();
        self.take_strongest_evidence(&candidates);
        let is_rename = |it: &Blamed| {
            [Some(it.function), it.related].iter().all(|end| end.is_some_and(|end| self.calls.only_in(end).is_some()))
        };
        if self.screen.may_align(self.table) {
            self.blamed.retain(|it| it.cause != Cause::Moved || is_rename(it));
        }
        // Each kind has its own rate, or a few clear regressions would let in a doubtful improvement or a slight rise.
        let (large, others): (Vec<_>, Vec<_>) = self.blamed.into_iter().partition(|it| it.change >= SLIGHT_RISE);
        let (slight, falls) = others.into_iter().partition(|it| it.change > 0.0);
        let mut discoveries: Vec<_> =
            [large, slight, falls].into_iter().flat_map(|it| keep_discoveries(it, rate)).collect();
        discoveries.retain(|it| !(-BLIND_SHARE..0.0).contains(&it.change) || it.q_value <= SMALL_FALLS_BUDGET * rate);
        without_side_effects(discoveries, self.calls, self.screen.is_restless())
    }

    /// The candidate that fits the counts best need not be the one that the units agree on best.
    fn take_strongest_evidence(&mut self, candidates: &[Candidate]) {
        for blamed in &mut self.blamed {
            let lens = Lens { table: self.table, calls: self.calls, noise: self.noise, sign: blamed.change.signum() };
            let shows_it = |it: &&Candidate| {
                (it.function, it.sign) == (blamed.function, lens.sign)
                    && lens.rise(&within(&it.stacks, &blamed.stacks)) >= EXPLAINING_PART * lens.rise(&it.stacks)
            };
            blamed.q_value = candidates.iter().filter(shows_it).map(|it| it.weighted_p).fold(blamed.q_value, f64::min);
        }
    }

    fn lens(&self, sign: f64) -> Lens<'_, 'a> {
        Lens { table: self.table, calls: self.calls, noise: self.noise, sign }
    }

    /// The candidate's weighted p-value, if it is still significant on what is left unexplained.
    fn confirm(&self, candidate: &Candidate) -> Option<f64> {
        let again = self.screen.passes(self.lens(candidate.sign), candidate.scope, &candidate.stacks)?;
        Some(again.max(candidate.weighted_p))
    }

    /// Whether a change is more than an edit elsewhere could have caused in these stacks, by moving code or a JIT's credit.
    fn is_credible(&self, lens: Lens, stacks: &[StackNumber]) -> bool {
        lens.rise(stacks) >= LEAST_UNCONFIRMED
            || match self.screen.is_restless() {
                true => is_in_totals(lens.table, lens.calls, lens.noise, stacks),
                false => !lens.may_be_layout(stacks),
            }
    }

    /// Whether a fair part of the candidate's change lies outside `stacks`.
    fn is_beside(&self, candidate: &Candidate, stacks: &[StackNumber]) -> bool {
        let lens = self.lens(candidate.sign);
        lens.rise(&without(&candidate.stacks, stacks)) >= (1.0 - EXPLAINING_PART) * lens.rise(&candidate.stacks)
    }

    fn settle_best_first(&mut self, candidates: &[&Candidate]) {
        // Fits only shrink as changes are explained, so a stale one is a bound and is refreshed when it surfaces.
        let key = |search: &Self, at: usize| {
            (search.lens(candidates[at].sign).fit(&candidates[at].stacks).to_bits(), Reverse(at))
        };
        let mut queue: BinaryHeap<_> = (0..candidates.len()).map(|at| key(self, at)).collect();
        let mut dismissed = Vec::new();
        while let Some(stale @ (_, Reverse(at))) = queue.pop() {
            let fresh = key(self, at);
            if fresh < stale {
                queue.push(fresh);
            } else if let Some(weighted_p) =
                self.confirm(candidates[at]).filter(|_| self.is_beside(candidates[at], &dismissed))
            {
                dismissed = union(&dismissed, &self.settle(candidates[at], weighted_p).unwrap_or_default());
                // Several callers may each have begun to use one library function.
                queue.extend(Some(key(self, at)).filter(|after| *after < fresh));
            }
        }
    }

    /// Reports a new function, or a vanished one. `moved` gathers the stacks whose cost only changed its name. They stay
    /// in the data, so that a change below a renamed function is still found.
    fn settle_one_sided(&mut self, candidate: &Candidate, moved: &mut Vec<StackNumber>) {
        let Some(weighted_p) = self.confirm(candidate) else { return };
        let (lens, calls, all) = (self.lens(candidate.sign), self.calls, &candidate.stacks);
        if !self.is_beside(candidate, moved) {
            return;
        }
        let is_one_sided = |&frame: &FunctionNumber| calls.frames.can_own(frame) && calls.only_in(frame).is_some();
        let callees = |stack| below(calls.frames.of(stack), candidate.function).iter().copied().filter(is_one_sided);
        let function = lens.deepest(group(all, callees), all, EXPLAINING_PART).map_or(candidate.function, |it| it.0);
        let stacks = union(all, calls.holding(function));
        let is_own_work = |stack: &StackNumber| calls.true_owner(*stack) == function;
        match lens.replaced(function) {
            Some(other) => {
                let net = union(&stacks.iter().copied().filter(is_own_work).collect::<Vec<_>>(), &other.own_work);
                *moved = union(&union(moved, &stacks), &other.stacks);
                match self.screen.passes(lens, Scope::WithLibraries, &net) {
                    Some(weighted_p) => self.report(candidate.sign, function, None, &net, weighted_p),
                    None => self.record_move(candidate.sign, function, &other, &stacks, weighted_p),
                }
            }
            None => {
                let caller = lens.caller_of_spliced(&stacks, function);
                let net = lens.with_displaced(&Extent { function: caller, stacks });
                let cause = if candidate.sign > 0.0 { Cause::New } else { Cause::Gone };
                if self.is_credible(lens, &net) {
                    self.report(candidate.sign, function, Some(cause), &net, weighted_p);
                }
            }
        }
    }

    /// Gives back the stacks of a change that comes to nothing within its call.
    fn settle(&mut self, candidate: &Candidate, weighted_p: f64) -> Option<Vec<StackNumber>> {
        let (lens, sign, is_restless) = (self.lens(candidate.sign), candidate.sign, self.screen.is_restless());
        let found = Extent { function: candidate.function, stacks: candidate.stacks.clone() };
        let start = match candidate.scope {
            Scope::Library | Scope::LibraryCode => lens.main_owner(&found.stacks).unwrap_or(found),
            Scope::WithCallees | Scope::SharedCall => lens.descend(found),
            Scope::Own | Scope::WithLibraries | Scope::LibraryCall => found,
        };
        let extent = lens.climb(start);
        if let Some(entry) = lens.as_traffic(&extent).filter(|_| self.may_be_traffic) {
            let stacks = self.calls.holding(entry);
            self.record(sign, entry, Cause::Traffic, stacks, weighted_p);
            self.table.explain(stacks);
            return None;
        }
        // An upgrade moves much cost within a call, and a doubtful improvement is better left untold.
        let believed_at = if sign > 0.0 { PLAUSIBLE } else { EVIDENT };
        let is_left = |net: &[StackNumber]| {
            let is_most = lens.rise(net) > 0.5 * lens.rise(&extent.stacks) && lens.rose(net, believed_at);
            (is_most || self.screen.passes(lens, Scope::WithLibraries, net).is_some()) && self.is_credible(lens, net)
        };
        let in_library = lens.across_callers(&extent);
        let stacks = lens.with_stirred_calls(in_library.as_ref().unwrap_or(&extent.stacks), is_restless);
        let mut widened = Extent { stacks, ..extent };
        if in_library.is_none() {
            widened.stacks = lens.widen(&widened);
            widened = if is_restless { lens.with_inlined(widened) } else { widened };
        }
        let within_library = in_library.as_ref().and_then(|_| lens.traded_within_library(&widened.stacks));
        let traded = within_library.or_else(|| lens.traded(&widened, is_restless));
        let net = traded.as_ref().map_or(widened.stacks.clone(), |other| union(&widened.stacks, &other.stacks));
        if is_left(&net) {
            match in_library {
                Some(_) => self.settle_library(sign, &net, weighted_p),
                None => self.report(sign, lens.true_owner_of(&widened), None, &net, weighted_p),
            }
            return None;
        }
        // Cost that only moved within a library tells its callers nothing.
        let is_told = in_library.is_none() && (!is_restless || lens.rise(&widened.stacks) >= LEAST_UNCONFIRMED);
        let Some(other) = traded.filter(|_| is_told) else {
            return Some(in_library.unwrap_or(extent.stacks));
        };
        self.record_move(sign, widened.function, &other, &widened.stacks, weighted_p);
        self.table.remove(&net);
        None
    }

    fn settle_library(&mut self, sign: f64, stacks: &[StackNumber], weighted_p: f64) {
        let lens = self.lens(sign);
        let pays_enough = |(_, part): &(FunctionNumber, f64)| sign * part >= LEAST_PAYING_PART * lens.rise(stacks);
        let payer = lens.payers(stacks).into_iter().next().filter(pays_enough).map(|(function, _)| function);
        let example = lens.example(stacks);
        let function = payer.or_else(|| lens.hot_spot(stacks)).or_else(|| self.calls.tail(example).last().copied());
        let function = function.unwrap_or_else(|| self.calls.true_owner(example));
        self.report(sign, function, Some(Cause::Library), stacks, weighted_p);
    }

    /// Records a change, and takes it out of the data. Without a `cause`, it is the function's own code or its callees.
    fn report(&mut self, sign: f64, function: FunctionNumber, cause: Option<Cause>, stacks: &[StackNumber], p: f64) {
        let lens = self.lens(sign);
        let is_own_code = |&stack: &StackNumber| {
            self.calls.tail(stack).is_empty() && {
                let owner = self.calls.true_owner(stack);
                owner == function || self.calls.only_in(owner) == Some(1 - lens.later())
            }
        };
        let own: Vec<_> = stacks.iter().copied().filter(is_own_code).collect();
        let usual = if lens.rise(&own) >= 0.5 * lens.rise(stacks) { Cause::OwnCode } else { Cause::Callees };
        let named = lens.named_for(function, stacks);
        let is_callee = named != function && cause != Some(Cause::Library);
        self.record(sign, named, if is_callee { Cause::Callees } else { cause.unwrap_or(usual) }, stacks, p);
        self.table.remove(stacks);
    }

    fn record_move(
        &mut self,
        sign: f64,
        function: FunctionNumber,
        other: &Counterpart,
        stacks: &[StackNumber],
        p: f64,
    ) {
        if let Some(blamed) = self.record(sign, function, Cause::Moved, stacks, p) {
            blamed.related = Some(other.function);
        }
    }

    fn record(
        &mut self,
        sign: f64,
        function: FunctionNumber,
        cause: Cause,
        stacks: &[StackNumber],
        weighted_p: f64,
    ) -> Option<&mut Blamed<'a>> {
        let lens = self.lens(sign);
        let verdict = match cause {
            Cause::Moved | Cause::Traffic => Verdict::CostShift,
            _ if sign > 0.0 => Verdict::Regression,
            _ => Verdict::Improvement,
        };
        let stacks: Vec<_> = stacks.iter().copied().filter(|&stack| self.table.is_unexplained(stack)).collect();
        let test = Some(lens.test(&stacks)).filter(|test| sign * test.change() > 0.0)?;
        let has_details = verdict != Verdict::CostShift && cause != Cause::OwnCode;
        let beneath = if has_details { lens.beneath(function, &stacks) } else { Vec::new() };
        let found = Blamed {
            function,
            verdict,
            cause,
            related: beneath
                .first()
                .map(|(callee, _)| *callee)
                .filter(|_| matches!(cause, Cause::Callees | Cause::Library)),
            library: lens.library_of(&stacks).filter(|_| has_details),
            beneath,
            is_old_use: lens.is_old_use(&stacks),
            callers: lens.payers(&stacks),
            example: lens.example(&within(&stacks, self.calls.holding(function))),
            stacks,
            change: test.change(),
            margins: [test.margin(); 2],
            q_value: weighted_p,
        };
        match self.blamed.iter_mut().find(|earlier| earlier.is_same_change(&found)) {
            Some(earlier) => {
                earlier.cause = if found.cause == Cause::Library { found.cause } else { earlier.cause };
                earlier.absorb(found);
            }
            None => self.blamed.push(found),
        }
        self.blamed.iter_mut().rfind(|it| it.function == function && it.verdict == verdict)
    }
}
