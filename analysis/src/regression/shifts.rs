//! Tells cost that only moved, or only followed the traffic, from cost that was added.

use foldhash::HashSet;

use super::calls::{FunctionNumber, Groups, StackNumber, below, group, joined, largest, union, within, without};
use super::extent::Extent;
use super::jumps::MOST_TELLING_SHARE;
use super::lens::{EVIDENT, Lens, PLAUSIBLE};
use super::libraries::called_by;
use super::noise::deviance;
use super::{BASE, HEAD};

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
/// A neighbour that fell by more than this many times a rise has a change of its own.
const MOST_TRADED: f64 = 1.5;
/// A dispatcher calls at least this many functions, each with this much of the service. Ordinary code seldom spreads its
/// cost so widely.
const FEWEST_ENDPOINTS: usize = 6;
const LEAST_ENDPOINT_SHARE: f64 = 0.01;
/// An entry point has this much of the cost of its branch under the dispatcher. The rest may be filters and wrappers.
const ENTRY_POINT_PART: f64 = 0.7;
/// More traffic raises every call under an entry point, and a regression raises one or two. So this many must follow.
const FEWEST_PROPORTIONAL_CALLS: usize = 3;
/// One function below the entry point that has more of the change than this may just loop more.
const MOST_IN_ONE_FUNCTION: f64 = 0.9;
/// A call counts in that vote if following would move it by two standard deviations.
const MEASURABLE_DEVIANCE: f64 = 4.0;

/// The other end of a move.
pub(super) struct Counterpart {
    pub function: FunctionNumber,
    pub stacks: Vec<StackNumber>,
    /// Those of `stacks` in which no function that both sides have is called.
    pub own_work: Vec<StackNumber>,
}

impl Lens<'_, '_> {
    /// Whether `stacks` evidently fell by `least` or more.
    fn fell(&self, stacks: &[StackNumber], least: f64) -> bool {
        -self.rise(stacks) >= least && self.reversed().rose(stacks, EVIDENT)
    }

    /// The spliced call that a one-sided function sits in: its caller, and its callee if it has one.
    fn slot(&self, stack: StackNumber, function: FunctionNumber) -> (FunctionNumber, Option<FunctionNumber>) {
        let frames = self.calls.frames.of(stack);
        let is_shared =
            |&frame: &FunctionNumber| self.calls.frames.can_own(frame) && self.calls.only_in(frame).is_none();
        let caller = frames.iter().copied().take_while(|&frame| frame != function).filter(is_shared).last();
        (caller.unwrap_or(self.calls.root()), below(frames, function).iter().copied().find(is_shared))
    }

    /// The function that calls a spliced one most.
    pub(super) fn caller_of_spliced(&self, stacks: &[StackNumber], function: FunctionNumber) -> FunctionNumber {
        let stacks = within(stacks, self.calls.holding(function));
        self.foremost(group(&stacks, |stack| [self.slot(stack, function).0])).map_or(self.calls.root(), |it| it.0)
    }

    /// What a new function took over from, or what took over from a vanished one.
    pub(super) fn replaced(&self, function: FunctionNumber) -> Option<Counterpart> {
        let (calls, own) = (self.calls, self.calls.holding(function));
        let slots: HashSet<_> = own.iter().map(|&stack| self.slot(stack, function)).collect();
        let callers: HashSet<FunctionNumber> = slots.iter().map(|(caller, _)| *caller).collect();
        // All of a file's closures may have one name, so only the work under the functions that they are written in is near.
        let named: HashSet<_> = callers.iter().map(|&caller| self.named_for(caller, own)).collect();
        let nearby: Vec<_> = named.iter().flat_map(|&caller| calls.holding(caller)).copied().collect();
        let fills_slot = |&stack: &StackNumber| {
            let chain = calls.chain(stack);
            (0..chain.len()).any(|at| slots.contains(&(chain[at], chain.get(at + 1).copied())))
        };
        let others: Vec<_> = without(&union(&nearby, &[]), own).into_iter().filter(fills_slot).collect();
        let size = self.rise(own);

        // A rename: a function that only the other side has sat under the same callers.
        let only_in = |side: usize| {
            group(&others, |stack| {
                let callers = &callers;
                let is_beside = move |&frame: &FunctionNumber| {
                    calls.frames.can_own(frame)
                        && calls.only_in(frame) == Some(side)
                        && callers.contains(&self.slot(stack, frame).0)
                };
                calls.frames.of(stack).iter().copied().filter(is_beside)
            })
        };
        let twins = only_in(1 - self.later());
        let renamed = |function, stacks: &[StackNumber]| {
            let stacks = union(stacks, calls.holding(function));
            let own_work = stacks.iter().copied().filter(|&it| calls.owner(it) != calls.true_owner(it)).collect();
            Counterpart { function, stacks, own_work }
        };
        // Several functions may have been renamed at once, or merged into one, or a wrapper removed beside them.
        let all = joined(&twins);
        let least_likeness = self.likeness(own, &all).max(RENAMED_PART);
        let likest = largest(twins.iter().map(|(twin, stacks)| (*twin, self.likeness(own, stacks))), |it| it.1);
        if let Some((twin, _)) = likest.filter(|(_, likeness)| *likeness >= least_likeness) {
            return Some(renamed(twin, &[]));
        }
        let is_renamed = -self.rise(&all) >= RENAMED_PART * size || self.fell(&all, EVIDENT_RENAMED_PART * size);
        let from_all = self.reversed().foremost(twins).filter(|_| is_renamed).map(|(twin, _)| renamed(twin, &all));
        // An inlining or a wrapper: the callers did this work themselves, with the same callees. Part of a caller's
        // noise may look the same, so a smaller opposite change must be evident.
        let its_calls: HashSet<_> = own.iter().map(|&stack| self.call_of(stack)).collect();
        let same: Vec<_> = others.iter().copied().filter(|&stack| its_calls.contains(&self.call_of(stack))).collect();
        let gave_way = |stacks: &Vec<StackNumber>| {
            let covers =
                (self.rise(stacks) + size).abs() <= INLINING_TOLERANCE * size && self.test(stacks).p <= PLAUSIBLE;
            covers || self.fell(stacks, INLINING_TOLERANCE * size)
        };
        let of_other_renames = union(&all, &joined(&only_in(self.later())));
        let places = [&same, &others].map(|stacks| without(stacks, &of_other_renames));
        let Some(stacks) = largest(places.into_iter().filter(gave_way), |it| self.reversed().fit(it)) else {
            return from_all;
        };
        let own_work = stacks.iter().copied().filter(|&stack| callers.contains(&calls.owner(stack))).collect();
        Some(Counterpart { function: self.caller_of_spliced(own, function), stacks, own_work })
    }

    /// How much of the larger of two functions' costs is spent in the same calls by both, from 0 to 1.
    fn likeness(&self, risen: &[StackNumber], fallen: &[StackNumber]) -> f64 {
        let in_both = self.overlap(risen, |part| self.rise(part), fallen, |part| -self.rise(part));
        in_both / self.rise(risen).max(-self.rise(fallen))
    }

    /// A new function's stacks, with the parts of its caller's work that changed with it. A JIT credits some of an inlined
    /// function's work to its caller's own code, so a rise there counts too.
    pub(super) fn with_displaced(&self, Extent { function, stacks }: &Extent) -> Vec<StackNumber> {
        let rest = without(self.calls.owned_by(*function), stacks);
        let parts = self.calls.parts(&rest, *function).into_iter().filter(|_| *function != self.calls.root());
        let fallen = parts.filter(|(_, part)| self.fell(part, 0.0) && -self.rise(part) < self.rise(stacks));
        let net = fallen.fold(stacks.clone(), |all, (_, part)| union(&all, &part));
        let credited = without(&self.calls.ending_in(self.named_for(*function, stacks)), stacks);
        let is_credited = self.rose(&credited, PLAUSIBLE) && self.rise(&credited) < self.rise(stacks);
        if is_credited && *function != self.calls.root() { union(&net, &credited) } else { net }
    }

    /// The neighbours that fell as the function rose: its callees and its callers' own code, as when a compiler inlines at
    /// some sites. A JIT's profile also mixes up the callees of one caller, so `with_siblings` counts those too.
    pub(super) fn traded(&self, Extent { function, stacks }: &Extent, with_siblings: bool) -> Option<Counterpart> {
        let (calls, size) = (self.calls, self.rise(stacks));
        let mut neighbours = calls.parts(&without(calls.holding(*function), stacks), *function);
        let callers = group(stacks, |stack| calls.above(stack, *function).iter().skip(1).last().copied());
        for (caller, under) in callers {
            let others = without(&without(calls.holding(caller), stacks), calls.holding(*function));
            let with_siblings = with_siblings
                && self.before(calls.holding(caller)) <= MOST_TELLING_SHARE
                && !self.is_dispatcher(caller);
            // A caller can only have traded what the function changed by under it.
            let could_trade = |(callee, part): &(FunctionNumber, Vec<StackNumber>)| {
                (with_siblings || *callee == caller) && self.rise(&under) >= -0.5 * self.rise(part)
            };
            neighbours.extend(calls.parts(&others, caller).into_iter().filter(could_trade));
        }
        self.gave_up(neighbours, size)
    }

    /// The same callers' other calls into a library that fell as `stacks` rose, as when an upgrade puts work off until its
    /// result is asked for.
    pub(super) fn traded_within_library(&self, stacks: &[StackNumber]) -> Option<Counterpart> {
        let (calls, library) = (self.calls, self.library_of(stacks)?);
        let callers: HashSet<_> = stacks.iter().map(|&stack| calls.owner(stack)).collect();
        let is_beside =
            |&stack: &StackNumber| callers.contains(&calls.owner(stack)) && called_by(calls, stack) == Some(library);
        let beside: Vec<_> = without(calls.all(), stacks).into_iter().filter(is_beside).collect();
        self.gave_up(group(&beside, |stack| calls.tail(stack).first().copied()), self.rise(stacks))
    }

    /// Those of the `neighbours` that fell in trade for a rise of `size`.
    fn gave_up(&self, mut neighbours: Groups, size: f64) -> Option<Counterpart> {
        neighbours.retain(|(_, part)| {
            self.fell(part, (LEAST_TRADED_PART * size).max(LEAST_TRADED * self.before(part)))
                && -self.rise(part) <= MOST_TRADED * size
        });
        let stacks = joined(&neighbours);
        let (function, _) = self.reversed().foremost(neighbours)?;
        Some(Counterpart { function, own_work: stacks.clone(), stacks })
    }

    /// One of a service's many entry points, if the change is that entry point's, in proportion with all that it calls.
    pub(super) fn as_traffic(&self, Extent { function, stacks }: &Extent) -> Option<FunctionNumber> {
        let all = self.calls.holding(*function);
        if *function == self.calls.root() || self.before(&within(stacks, all)) < ENTRY_POINT_PART * self.before(all) {
            return None;
        }
        let is_one_of_many = |entry: &FunctionNumber| self.before(self.calls.holding(*entry)) <= MOST_TELLING_SHARE;
        let entry = self.entry_point_of(*function).filter(is_one_of_many)?;
        let whole = self.table.pooled(all);
        let (mut clear, mut following) = (0, 0);
        for (_, stacks) in self.by_call(self.calls.holding(entry)) {
            let call = self.table.pooled(&stacks);
            let mut if_proportional = call;
            if_proportional.cost[HEAD] = call.cost[BASE] * whole.cost[HEAD] / whole.cost[BASE];
            if deviance(self.table, if_proportional) >= MEASURABLE_DEVIANCE {
                clear += 1;
                following += usize::from((0.4..2.5).contains(&(call.excess() / if_proportional.excess())));
            }
        }
        // A call follows if it moved by about its due, and four in five must.
        let is_proportional = following >= FEWEST_PROPORTIONAL_CALLS && following * 10 >= clear * 8;

        let largest_owner = self.foremost(self.by_owner(all)).map_or(0.0, |(_, it)| self.rise(&it));
        (is_proportional && (entry == *function || largest_owner <= MOST_IN_ONE_FUNCTION * self.rise(all)))
            .then_some(entry)
    }

    pub(super) fn is_dispatcher(&self, function: FunctionNumber) -> bool {
        let callee = |stack| below(self.calls.chain(stack), function).first().copied();
        let is_endpoint =
            |(_, stacks): &&(_, Vec<StackNumber>)| self.table.pooled(stacks).cost[BASE] >= LEAST_ENDPOINT_SHARE;
        group(self.calls.holding(function), callee).iter().filter(is_endpoint).count() >= FEWEST_ENDPOINTS
    }

    /// The dispatcher's callee that `function` is, or does most of the work of.
    fn entry_point_of(&self, function: FunctionNumber) -> Option<FunctionNumber> {
        let stacks = self.calls.holding(function);
        let cost = |stacks: &[StackNumber]| self.table.pooled(stacks).cost[BASE];
        let heaviest = largest(stacks.iter().copied(), |&stack| cost(&[stack]))?;
        let dispatcher = self.calls.above(heaviest, function).iter().position(|&caller| self.is_dispatcher(caller))?;
        let entry = *self.calls.chain(heaviest).get(dispatcher + 1)?;
        (cost(stacks) >= ENTRY_POINT_PART * cost(self.calls.holding(entry))).then_some(entry)
    }
}
