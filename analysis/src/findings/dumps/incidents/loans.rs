//! `resource_pool_exhausted`: threads wait for a connection, a permit or a pooled object.
//!
//! No dump says who holds such a thing, so the holders are inferred. A thread surely has one if it is in the pool's own
//! library or in a transaction, or is further on in a function that is known to borrow. Failing that, it is probably
//! whichever work is standing still. If there is no such work either, nothing will ever be given back.

use std::sync::Arc;

use foldhash::HashMap;

use super::calls::call;
use super::certainty::{Certainty, Sizes};
use super::holders::is_standing_still;
use super::roster::Busy;
use super::scene::{Holdup, Scene};
use super::story::Plot;
use crate::activity::{Lender, Peer, Role, Runtime, Wait};
use crate::findings::Kind;

const SIZES: Sizes = Sizes { fewest: 3, many: 10 };
/// So many wait only for a pool that is far too small, however quickly each gets its turn.
const LONG_QUEUE: usize = 20;
/// With no holder in sight, fewer waiters show a leak than would show that a pool is busy.
const FEWEST_FOR_A_LEAK: usize = 5;

/// For each lender, the functions that were seen to borrow from it, each with the first line at which it does.
#[derive(Default)]
pub(super) struct Borrowers(HashMap<Arc<str>, HashMap<Box<str>, u32>>);

impl Borrowers {
    pub(super) fn bytes(&self) -> usize {
        self.0.values().map(|functions| 128 * functions.len()).sum()
    }

    pub(super) fn holdups(&mut self, scene: &Scene) -> Vec<Holdup> {
        let mut all = Vec::new();
        let by_lender = scene.grouped(|busy| match &busy.activity.wait {
            Wait::Loan(lender) if busy.is_held() => Some(&lender.name),
            _ => None,
        });
        for (name, waiters) in by_lender {
            let Wait::Loan(lender) = &scene.busy[waiters[0]].activity.wait else { continue };
            if let Some(peer) = dialling(scene, waiters.len()) {
                let site = scene.sites(&waiters).into_iter().next().unwrap_or_else(|| name.clone());
                all.push(Holdup { plot: Plot::Call { wait: Wait::Outside(peer) }, ..call(scene, &site, waiters) });
                continue;
            }
            let borrowers = self.0.entry(name.clone()).or_default();
            for site in scene.all(&waiters).filter_map(|busy| busy.activity.site.as_ref()) {
                match borrowers.get_mut(site.name()) {
                    Some(line) => *line = site.line().min(*line),
                    None => drop(borrowers.insert(site.name().into(), site.line())),
                }
            }
            let (blockers, is_guess) = holders(scene, lender, &waiters, borrowers);
            let queue = exhausted(scene, lender, waiters, blockers, is_guess);
            // A channel that no one is seen to have got past may as well be a queue of jobs.
            let is_channel = scene.dump.runtime == Runtime::Go && name.starts_with("the channel");
            all.extend((!(is_channel && is_guess && !scene.full_pools.is_empty())).then_some(queue));
        }
        all
    }
}

/// Go's HTTP client waits in one place for a free connection and for a new one, which a goroutine of its own dials.
fn dialling(scene: &Scene, waiters: usize) -> Option<Peer> {
    let threads = scene.dump.is_go.then(|| scene.dump.view.threads.all())?.iter();
    let count = |function: &str| threads.clone().filter(|it| it.stack.names().any(|name| name == function)).count();
    let dialling = count("net/http.(*Transport).dialConn");
    let is_for_names = || 2 * count("net.(*Resolver).lookupIPAddr") > dialling;
    (2 * dialling > waiters).then(|| if is_for_names() { Peer::Dns } else { Peer::Socket })
}

pub(super) fn exhausted(
    scene: &Scene,
    lender: &Lender,
    waiters: Vec<usize>,
    blockers: Vec<usize>,
    is_guess: bool,
) -> Holdup {
    let holders = scene.describe(&blockers, is_guess);
    let site = holders.as_ref().and_then(|it| it.site.clone()).or_else(|| scene.sites(&waiters).into_iter().next());
    let plot = Plot::Exhausted { thing: lender.thing.clone(), holders };
    let queue = Holdup::new(Kind::ResourcePoolExhausted, lender.name.clone(), waiters, plot);
    let mut queue = Holdup { site, is_warm_up: scene.are_loading(&blockers), blockers, ..queue }.weighed(scene, SIZES);
    // Goroutines that take their jobs from a pool look just like these, when there are no jobs.
    let may_await_work =
        |busy: &Busy| busy.goroutine.is_some() && busy.activity.role == Role::Other && lender.signs_of_use.is_empty();
    if queue.blockers.is_empty() && scene.all(&queue.waiters).all(may_await_work) {
        return queue.left_open(Certainty::Faint);
    }
    let is_leak =
        queue.blockers.is_empty() && queue.threads >= FEWEST_FOR_A_LEAK && queue.certainty == Certainty::Faint;
    // Unlike a call, a loan should not be waited for at all, so a long queue need not be shown to be slow.
    if is_leak || queue.is_unclear || (queue.threads >= LONG_QUEUE && queue.threads >= 3 * queue.blockers.len()) {
        queue.certainty = queue.certainty.max(Certainty::Likely);
    }
    queue
}

/// The holders, and whether they are only a guess.
fn holders(
    scene: &Scene,
    lender: &Lender,
    waiters: &[usize],
    borrowers: &HashMap<Box<str>, u32>,
) -> (Vec<usize>, bool) {
    if waiters.len() < 2 {
        return (Vec::new(), false);
    }
    let is_waiter = |busy: &Busy| matches!(&busy.activity.wait, Wait::Loan(other) if other.name == lender.name);
    let has_borrowed = |busy: &Busy, lines_on: u32| {
        let mut frames = busy.thread.stack.frames().iter();
        frames
            .any(|frame| borrowers.get(frame.name()).is_some_and(|line| frame.line() >= line.saturating_add(lines_on)))
    };
    // The pool's own threads only count while they open a connection.
    let is_at_work = |busy: &Busy| match busy.activity.site {
        Some(_) => true,
        None => busy.activity.role == Role::Request || matches!(busy.activity.wait, Wait::Outside(_) | Wait::Nothing),
    };
    let sure = scene.those(|busy| {
        !is_waiter(busy) && is_at_work(busy) && (has_borrowed(busy, 0) || lender.is_used_in(busy.thread.stack))
    });
    let possible = scene.those(|busy| !is_waiter(busy) && is_standing_still(busy));
    let lasting = scene.all(&sure).filter(|busy| is_standing_still(busy)).count();
    if lasting >= 2 || (!sure.is_empty() && possible.len() <= sure.len()) {
        return (sure, false);
    }
    let nested = scene.those(|busy| is_waiter(busy) && has_borrowed(busy, 1));
    if possible.is_empty() && !nested.is_empty() { (nested, false) } else { (possible, true) }
}
