//! A finding while it is being worked out, and how several become one.

use super::calls::{Calls, FunctionNumber, StackNumber, union};
use super::closures::is_closure;
use super::libraries::called_by;
use super::{Cause, Verdict};
use crate::discoveries::q_values;

/// A change of at most this part of its caller's or its callee's is that one's side effect.
const SIDE_EFFECT_PART: f64 = 0.15;
/// As [`SIDE_EFFECT_PART`], for the direct caller under a JIT, which compiles the edit and its neighbours as one.
const INLINED_EFFECT_PART: f64 = 0.5;
/// As [`SIDE_EFFECT_PART`], for a change that is further from its cause.
const DISTANT_EFFECT_PART: f64 = 0.05;
/// A JIT compiles a few levels of calls as one.
pub(super) const INLINED_LEVELS: usize = 3;

pub(super) struct Blamed<'a> {
    pub function: FunctionNumber,
    pub verdict: Verdict,
    pub cause: Cause,
    pub related: Option<FunctionNumber>,
    pub library: Option<&'a str>,
    pub beneath: Vec<(FunctionNumber, f64)>,
    /// The own functions that pay for it.
    pub callers: Vec<(FunctionNumber, f64)>,
    /// Whether it lies in calls that were already made into a library.
    pub is_old_use: bool,
    pub stacks: Vec<StackNumber>,
    /// The stack that changed most.
    pub example: StackNumber,
    pub change: f64,
    /// How far the 95% interval reaches below `change`, and above.
    pub margins: [f64; 2],
    /// Until [`keep_discoveries`], this is not yet divided by the finding's rank.
    pub q_value: f64,
}

impl Blamed<'_> {
    pub(super) fn is_same_change(&self, other: &Self) -> bool {
        let both = [self, other];
        let is_one_library = self.library == other.library
            && both.iter().any(|it| it.cause == Cause::Library)
            && both.iter().all(|it| it.cause == Cause::Library || it.is_old_use);
        self.verdict == other.verdict && (self.function == other.function || is_one_library)
    }

    /// Whether it is a small part of `cause` that shows elsewhere: in another call of the same slower library, or in the
    /// runtime's own threads, which schedule and sweep more for a program that allocates more. Stacks that a profiler
    /// could not walk to their root are part of the library's calls too, whether they rose or fell.
    fn is_distant_effect_of(&self, cause: &Self, calls: &Calls) -> bool {
        let library = called_by(calls, self.example);
        let is_runtimes_own =
            library.is_none() && self.cause == Cause::Library && calls.owner(self.example) == calls.root();
        let is_same_library = library.is_some() && cause.cause == Cause::Library && cause.library == library;
        let is_within = |part: f64| self.change.abs() <= part * cause.change.abs();
        let has_lost_its_callers = is_same_library && calls.owner(self.example) == calls.root();
        (has_lost_its_callers && is_within(INLINED_EFFECT_PART))
            || (self.verdict == cause.verdict && is_within(DISTANT_EFFECT_PART) && (is_runtimes_own || is_same_library))
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.stacks = union(&self.stacks, &other.stacks);
        self.change += other.change;
        self.margins = [0, 1].map(|end| self.margins[end].hypot(other.margins[end]));
        self.q_value = self.q_value.min(other.q_value);
        for (listed, more) in [(&mut self.beneath, other.beneath), (&mut self.callers, other.callers)] {
            for (function, change) in more {
                match listed.iter_mut().find(|(it, _)| *it == function) {
                    Some((_, sum)) => *sum += change,
                    None => listed.push((function, change)),
                }
            }
        }
    }
}

/// An edit changes what a compiler inlines around it. So cost that moved next to a change is not listed, and a small change
/// next to a large one is added to it.
pub(super) fn without_side_effects<'a>(mut all: Vec<Blamed<'a>>, calls: &Calls, is_restless: bool) -> Vec<Blamed<'a>> {
    all.sort_by(|a, b| {
        (a.verdict == Verdict::CostShift)
            .cmp(&(b.verdict == Verdict::CostShift))
            .then(b.change.abs().total_cmp(&a.change.abs()))
    });
    let callers = |it: &Blamed| -> Vec<FunctionNumber> {
        let above = calls.frames.of(it.example).iter().copied().take_while(|&frame| frame != it.function);
        above.filter(|&frame| calls.frames.can_own(frame) && !is_closure(calls.name(frame))).collect()
    };
    let reach = if is_restless { INLINED_LEVELS } else { 1 };
    let is_under = |it: &Blamed, other: &Blamed, levels| {
        callers(it).iter().rev().take(levels).any(|&caller| caller == other.function)
    };
    all.retain(|it| it.cause != Cause::Moved || !is_closure(calls.name(it.function)));
    let mut kept: Vec<Blamed> = Vec::new();
    for finding in all {
        let is_next_to = |cause: &&mut Blamed| {
            let is_its_call = is_under(cause, &finding, reach) || is_under(&finding, cause, reach);
            let is_compiled_with_it = is_restless && finding.cause == Cause::Callees && is_under(cause, &finding, 1);
            let part = if is_compiled_with_it { INLINED_EFFECT_PART } else { SIDE_EFFECT_PART };
            // A function cannot come or go without an edit of its caller.
            let is_edit =
                |it: &Blamed, other: &Blamed| matches!(it.cause, Cause::New | Cause::Gone) && is_under(it, other, 1);
            cause.verdict != Verdict::CostShift
                && match finding.cause {
                    _ if finding.is_distant_effect_of(cause, calls) => true,
                    Cause::Moved => [Some(finding.function), finding.related].contains(&Some(cause.function)),
                    Cause::OwnCode | Cause::Callees | Cause::New | Cause::Gone => {
                        (is_its_call
                            && finding.change.abs() <= part * cause.change.abs()
                            && finding.cause != Cause::New)
                            || (finding.verdict == cause.verdict
                                && (is_edit(&finding, cause) || is_edit(cause, &finding)))
                    }
                    _ => false,
                }
        };
        match kept.iter_mut().find(is_next_to) {
            Some(_) if finding.cause == Cause::Moved => {}
            Some(cause) => cause.absorb(Blamed { beneath: Vec::new(), callers: Vec::new(), ..finding }),
            None => kept.push(finding),
        }
    }
    kept
}

/// Benjamini-Hochberg again, over findings alone. In the first pass one true change counts once for each of its callers,
/// which loosens the cutoff for everything else.
pub(super) fn keep_discoveries(mut blamed: Vec<Blamed>, rate: f64) -> Vec<Blamed> {
    blamed.sort_by(|a, b| a.q_value.total_cmp(&b.q_value));
    let adjusted = q_values(blamed.iter().map(|finding| finding.q_value));
    blamed.iter_mut().zip(adjusted).for_each(|(finding, q_value)| finding.q_value = q_value);
    blamed.retain(|finding| finding.q_value <= rate);
    blamed
}
