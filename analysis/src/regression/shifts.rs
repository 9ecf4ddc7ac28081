//! Tells cost that only moved, or only followed the traffic, from cost that was added.

use foldhash::HashSet;

use super::calls::{Calls, FunctionNumber, StackNumber, below, group, largest, union};
use super::noise::{Noise, deviance};
use super::table::CostTable;
use super::{BASE, HEAD};

/// The p-value at which a change next to a finding is believed: three standard deviations. Such a change is looked for in
/// few places, so it needs no correction for many tests.
pub(super) const EVIDENT: f64 = 0.003;
/// An opposite change of just the expected size is believed at this weaker p-value.
const PLAUSIBLE: f64 = 0.05;
/// It is a rename if the vanished functions had this much of the new one's cost, or the smaller part and evidently so.
/// Renamed code often changes too, and the net rise is still found afterwards.
const RENAMED_PART: f64 = 0.5;
const EVIDENT_RENAMED_PART: f64 = 0.1;
/// Inlining changes what code costs, so the callers' change need match only to within this part.
const INLINING_TOLERANCE: f64 = 0.3;
/// The other end of a trade changes by this much of itself, and by this much of the change that it explains. A hot
/// neighbour's drift is then not taken for one.
const LEAST_TRADED: f64 = 0.15;
const LEAST_TRADED_PART: f64 = 0.05;
/// A trade leaves at most this part of the change over, or the smaller part if the remainder is an evident change the same
/// way. More would hide a regression.
const MOST_LEFT_OVER: f64 = 0.5;
const MOST_EVIDENT_LEFT_OVER: f64 = 0.1;
/// A dispatcher calls at least this many functions, each with this much of the service. Ordinary code seldom spreads its
/// cost so widely.
const FEWEST_ENDPOINTS: usize = 6;
const LEAST_ENDPOINT_SHARE: f64 = 0.01;
/// An entry point has this much of the cost of its branch under the dispatcher. The rest may be filters and wrappers.
const ENTRY_POINT_PART: f64 = 0.7;
/// More traffic raises every leaf under an entry point, and a regression raises a few. So this many leaves must follow.
const FEWEST_PROPORTIONAL_LEAVES: usize = 5;
/// A leaf counts in that vote if following would move it by three standard deviations.
const MEASURABLE_DEVIANCE: f64 = 9.0;

/// The other end of a move.
pub(super) struct Counterpart {
    pub function: FunctionNumber,
    pub stacks: Vec<StackNumber>,
}

pub(super) struct Shifts<'a> {
    pub table: &'a CostTable,
    pub calls: &'a Calls<'a>,
    pub noise: &'a Noise,
}

impl Shifts<'_> {
    /// How far `stacks` moved against `sign`, if they evidently did by `least` or more.
    fn opposite(&self, stacks: &[StackNumber], sign: f64, least: f64) -> Option<f64> {
        let amount = -sign * self.table.pooled(stacks).excess();
        (amount >= least && self.noise.test(self.table, stacks).p <= EVIDENT).then_some(amount)
    }

    /// The spliced call that a one-sided function sits in: its caller, and its callee if it has one.
    fn slot(&self, stack: StackNumber, function: FunctionNumber) -> (FunctionNumber, Option<FunctionNumber>) {
        let frames = self.calls.original(stack);
        let is_shared = |frame: &FunctionNumber| *frame < self.calls.root() && self.calls.only_in(*frame).is_none();
        let caller = frames.iter().copied().take_while(|&frame| frame != function).filter(is_shared).last();
        (caller.unwrap_or(self.calls.root()), below(frames, function).iter().copied().find(is_shared))
    }

    /// What a new function took over from, or what took over from a vanished one.
    pub(super) fn replaced(&self, function: FunctionNumber, sign: f64) -> Option<Counterpart> {
        let own = self.calls.holding(function);
        let slots: HashSet<_> = own.iter().map(|&stack| self.slot(stack, function)).collect();
        let callers: HashSet<FunctionNumber> = slots.iter().map(|(caller, _)| *caller).collect();
        let nearby: Vec<_> = callers.iter().flat_map(|&caller| self.calls.holding(caller)).copied().collect();
        let fills_slot = |stack: &StackNumber| {
            let frames = self.calls.spliced(*stack);
            own.binary_search(stack).is_err()
                && (0..frames.len()).any(|at| slots.contains(&(frames[at], frames.get(at + 1).copied())))
        };
        let others: Vec<_> = union(&nearby, &[]).into_iter().filter(fills_slot).collect();
        let size = sign * self.table.pooled(own).excess();
        let amount = |stacks: &[StackNumber]| -sign * self.table.pooled(stacks).excess();

        // A rename: a function that only the other side has sat under the same callers.
        let other_side = Some(if sign > 0.0 { BASE } else { HEAD });
        let twins = group(&others, |stack| {
            let callers = &callers;
            let is_twin = move |&frame: &FunctionNumber| {
                self.calls.only_in(frame) == other_side && callers.contains(&self.slot(stack, frame).0)
            };
            self.calls.original(stack).iter().copied().filter(is_twin)
        });
        let renamed = union(&twins.iter().flat_map(|(_, stacks)| stacks).copied().collect::<Vec<_>>(), &[]);
        if amount(&renamed) >= RENAMED_PART * size
            || self.opposite(&renamed, sign, EVIDENT_RENAMED_PART * size).is_some()
        {
            let (twin, _) = largest(twins, |(_, stacks)| amount(stacks))?;
            return Some(Counterpart { function: twin, stacks: union(&renamed, self.calls.holding(twin)) });
        }
        // An inlining or a wrapper: the callers did this work themselves. Part of a caller's noise may look the same,
        // so a smaller opposite change must be evident.
        let covers = (amount(&others) - size).abs() <= INLINING_TOLERANCE * size
            && self.noise.test(self.table, &others).p <= PLAUSIBLE;
        if !covers {
            self.opposite(&others, sign, INLINING_TOLERANCE * size)?;
        }
        let by_caller = group(own, |stack| [self.slot(stack, function).0]);
        let (caller, _) = largest(by_caller, |(_, stacks)| -amount(stacks))?;
        Some(Counterpart { function: caller, stacks: others })
    }

    /// A direct caller or callee that changed the other way by as much, as when a compiler inlines at some sites.
    pub(super) fn traded(&self, function: FunctionNumber, stacks: &[StackNumber], sign: f64) -> Option<Counterpart> {
        let size = sign * self.table.pooled(stacks).excess();
        let outside = |stack: &StackNumber| stacks.binary_search(stack).is_err();
        let calling: Vec<_> = self.calls.holding(function).iter().copied().filter(outside).collect();
        let callees = group(&calling, |stack| match self.calls.spliced(stack) {
            [.., caller, leaf] if *caller == function => Some(*leaf),
            _ => None,
        });
        let callers = group(stacks, |stack| self.calls.above(stack, function).last().copied());
        // A caller can only have traded what `function` changed by under it.
        let callers = callers.into_iter().filter_map(|(caller, under)| {
            let own: Vec<_> = self.calls.ending_in(caller).iter().copied().filter(outside).collect();
            (sign * self.table.pooled(&under).excess() >= -0.5 * sign * self.table.pooled(&own).excess())
                .then_some((caller, own))
        });
        let opposed = |(other, stacks): (FunctionNumber, Vec<StackNumber>)| {
            let cost = self.table.pooled(&stacks).cost;
            Some((
                self.opposite(
                    &stacks,
                    sign,
                    (LEAST_TRADED_PART * size).max(LEAST_TRADED * cost[BASE].max(cost[HEAD])),
                )?,
                other,
                stacks,
            ))
        };
        let opposed: Vec<_> = callees.into_iter().chain(callers).filter_map(opposed).collect();
        let others = opposed.iter().fold(Vec::new(), |all, (_, _, stacks)| union(&all, stacks));
        let (_, other, _) = largest(opposed, |(amount, ..)| *amount)?;
        let net = self.noise.test(self.table, &union(stacks, &others));
        let cancels = net.change().abs() <= MOST_LEFT_OVER * size
            && (net.p > EVIDENT || sign * net.change() <= MOST_EVIDENT_LEFT_OVER * size);
        cancels.then_some(Counterpart { function: other, stacks: others })
    }

    /// Whether `function` is one of a service's many entry points, and changed in proportion with all that it calls.
    pub(super) fn is_traffic(&self, function: FunctionNumber) -> bool {
        let stacks = self.calls.holding(function);
        let whole = self.table.pooled(stacks);
        let ratio = whole.cost[HEAD] / whole.cost[BASE];
        let leaves = group(stacks, |stack| [self.calls.leaf(stack)]);
        let (mut clear, mut following) = (0, 0);
        for (_, stacks) in leaves {
            let leaf = self.table.pooled(&stacks);
            let mut if_proportional = leaf;
            if_proportional.cost[HEAD] = leaf.cost[BASE] * ratio;
            if deviance(self.table, if_proportional) >= MEASURABLE_DEVIANCE {
                clear += 1;
                following += usize::from((0.5..2.0).contains(&(leaf.excess() / if_proportional.excess())));
            }
        }
        // A leaf follows if it moved by half to twice its due, and four in five must.
        following >= FEWEST_PROPORTIONAL_LEAVES && following * 10 >= clear * 8 && self.is_entry_point(function)
    }

    fn is_entry_point(&self, function: FunctionNumber) -> bool {
        let stacks = self.calls.holding(function);
        let cost = |stacks: &[StackNumber]| self.table.pooled(stacks).cost[BASE];
        let Some(heaviest) = largest(stacks.iter().copied(), |&stack| cost(&[stack])) else { return false };
        let frames = self.calls.spliced(heaviest);
        let hands_out_work = |&caller: &FunctionNumber| {
            let callee = |stack| below(self.calls.spliced(stack), caller).first().copied();
            let callees = group(self.calls.holding(caller), callee);
            callees.iter().filter(|(_, stacks)| cost(stacks) >= LEAST_ENDPOINT_SHARE).count() >= FEWEST_ENDPOINTS
        };
        let dispatcher = self.calls.above(heaviest, function).iter().position(hands_out_work);
        dispatcher.is_some_and(|at| cost(stacks) >= ENTRY_POINT_PART * cost(self.calls.holding(frames[at + 1])))
    }
}
