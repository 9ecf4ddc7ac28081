//! `contention`: many threads queue for one lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::certainty::{Certainty, is_long_stalled};
use super::holders::past_the_lock;
use super::scene::{Holdup, Scene};
use super::story::{Holders, Plot};
use crate::activity::{Peer, Wait, owner};
use crate::app_frames::OwnCode;
use crate::findings::Kind;
use crate::locks::{TreeRoot, TreeThread, WaitTree};

/// A healthy, busy service shows one or two waiters now and then. Five at once are a queue.
pub(super) const FEWEST_WAITERS: usize = 5;
const WAITERS_WORTH_A_LOOK: usize = 3;

/// A holdup for each queue and each deadlock. Deadlocks are reported elsewhere, and only explain other waits here.
pub(super) fn holdups(scene: &Scene) -> Vec<Holdup> {
    let mut all = Vec::new();
    if scene.dump.trees.is_empty() {
        return all;
    }
    let positions: HashMap<i64, usize> = scene.busy.iter().map(|busy| busy.thread.id).zip(0..).collect();
    let listed =
        |members: &[TreeThread]| Vec::from_iter(members.iter().filter_map(|it| positions.get(&it.id?).copied()));
    // Where a dump does not say which lock a thread wants, those that want one in the same class are taken to share it.
    let mut unidentified: BTreeMap<String, (&WaitTree, Vec<usize>)> = BTreeMap::new();
    for tree in &scene.dump.trees {
        let waiter = first_waiter(tree);
        if tree.root.is_deadlock() {
            let deadlock = Holdup::new(Kind::Deadlock, "", listed(&tree.threads), Plot::Unreported);
            all.push(Holdup { certainty: Certainty::Sure, ..deadlock });
        } else if tree.waiting() == 1 && waiter.has_unknown_lock() {
            let queue = unidentified.entry(lock_name(waiter, scene.own_code)).or_insert((tree, Vec::new()));
            queue.1.extend(listed(&tree.threads));
        } else {
            let (holder, waiters) = tree.threads.split_at(usize::from(tree.root == TreeRoot::Holder));
            all.push(queue(scene, tree, tree.waiting(), listed(waiters), listed(holder)));
        }
    }
    let of_unidentified = |(tree, waiters): (_, Vec<usize>)| queue(scene, tree, waiters.len(), waiters, Vec::new());
    all.extend(unidentified.into_values().map(of_unidentified));
    all
}

fn queue(scene: &Scene, tree: &WaitTree, threads: usize, waiters: Vec<usize>, named: Vec<usize>) -> Holdup {
    let waiter = first_waiter(tree);
    let is_guess = tree.root == TreeRoot::NoOwner;
    let blockers =
        if is_guess && scene.is_worth_tracing(threads) { past_the_lock(scene, &waiters, true) } else { named };
    // A holder that has got past the waiters took the lock where they ask for it.
    let is_under = |site: &&str| scene.all(&blockers).any(|busy| busy.thread.stack.names().any(|name| name == *site));
    let passed = waiter.waiter_site.as_deref().filter(|_| is_guess).filter(is_under);
    let taken_in = waiter.holder_site.as_deref().or(passed).map(Arc::from);
    let holder = scene.describe(&blockers, is_guess).or_else(|| {
        let name = scene.dump.thread(tree.threads[0].id).map(|thread| thread.name).or(tree.threads[0].name.as_deref());
        let thread = name.filter(|_| !is_guess)?.into();
        Some(Holders { count: 1, there: 1, site: None, wait: Wait::Unknown, thread, is_guess })
    });
    let is_idle = !is_guess && scene.dump.thread(tree.threads[0].id).is_some_and(|thread| thread.idle);
    let is_for_a_class = waiter.awaits_a_class()
        || waiter
            .waiter_site
            .as_deref()
            .is_some_and(|site| site.contains("ClassLoader") && site.contains(".loadClass"));
    // A library's function is worth naming only when none of the user's can be.
    let has_site = holder.as_ref().is_some_and(|holder| holder.site.is_some());
    let taken_in = taken_in.filter(|name: &Arc<str>| !has_site || scene.own_code.has_name(name));
    let plot = Plot::Queue { holder, taken_in, is_idle };
    let mut queue =
        Holdup { threads, blockers, ..Holdup::new(Kind::Contention, lock_name(waiter, scene.own_code), waiters, plot) };
    let hangs = scene.all(&queue.blockers).any(|busy| busy.is_held() && is_long_stalled(busy));
    queue.is_warm_up = (is_for_a_class && !hangs) || scene.are_loading(&queue.blockers);
    queue.site = site(scene, &queue).or_else(|| waiter.waiter_site.as_deref().map(Arc::from));
    weighed(scene, queue)
}

/// For waiters whose lock no dump shows, behind the one thread that has got past them.
pub(super) fn inferred_queue(scene: &Scene, name: String, waiters: Vec<usize>, blockers: Vec<usize>) -> Holdup {
    let plot = Plot::Queue { holder: scene.describe(&blockers, true), taken_in: None, is_idle: false };
    let queue = Holdup {
        is_warm_up: scene.are_loading(&blockers),
        blockers,
        ..Holdup::new(Kind::Contention, name, waiters, plot)
    };
    weighed(scene, Holdup { site: site(scene, &queue), ..queue })
}

/// The function that took the lock is the one to shorten, unless its time goes to a call that leaves the process. Of a
/// holder that is only inferred, where it is now is the surer fact.
fn site(scene: &Scene, queue: &Holdup) -> Option<Arc<str>> {
    let Plot::Queue { holder, taken_in, .. } = &queue.plot else { return None };
    let is_in_a_call = holder.as_ref().is_some_and(|it| matches!(it.wait, Wait::Outside(peer) if peer != Peer::Disk));
    let is_guess = holder.as_ref().is_some_and(|it| it.is_guess);
    let taken_in_own_code = taken_in.clone().filter(|name| scene.own_code.has_name(name));
    let held_in = holder.as_ref().and_then(|holder| holder.site.clone());
    let first = if is_in_a_call || is_guess { held_in.or(taken_in_own_code) } else { taken_in_own_code.or(held_in) };
    first.or_else(|| taken_in.clone()).or_else(|| scene.sites(&queue.waiters).into_iter().next())
}

/// A convoy's threads do move, one at a time, so its length is evidence enough.
fn weighed(scene: &Scene, queue: Holdup) -> Holdup {
    let stalled = scene.all(&queue.waiters).filter(|busy| is_long_stalled(busy)).count();
    if scene
        .all(&queue.waiters)
        .any(|busy| busy.activity.is_background() && busy.activity.site.is_some() && busy.activity.wait == Wait::Lock)
    {
        return queue;
    }
    let certainty = match queue.threads {
        _ if stalled >= FEWEST_WAITERS || (stalled >= 3 && scene.pool_filled_by(&queue.waiters).is_some()) => {
            Certainty::Sure
        }
        FEWEST_WAITERS.. => Certainty::Likely,
        _ => Certainty::Passing,
    };
    Holdup { certainty, is_worth_a_look: queue.threads >= WAITERS_WORTH_A_LOOK, ..queue }
}

/// A thread that waits for the lock at the root which holds up most threads.
fn first_waiter(tree: &WaitTree) -> &TreeThread {
    if tree.root != TreeRoot::Holder {
        return &tree.threads[0];
    }
    let mut held_up: BTreeMap<Option<&str>, (usize, &TreeThread)> = BTreeMap::new();
    for waiter in tree.threads.iter().filter(|thread| thread.holder == Some(0)) {
        held_up.entry(waiter.lock_id.as_deref()).or_insert((0, waiter)).0 += 1 + waiter.behind;
    }
    held_up.into_values().max_by_key(|(count, _)| *count).map_or(&tree.threads[0], |(_, waiter)| waiter)
}

/// A lock's address means nothing outside its dump, so its class names it. A library's class, such as
/// `java.lang.Object`, is that of many locks, so the class that uses it is added.
fn lock_name(waiter: &TreeThread, own_code: &OwnCode) -> String {
    match (waiter.known_class(), waiter.waiter_site.as_deref().map(owner)) {
        (Some(class), Some(user)) if !own_code.has_class(class) && class != user => format!("{class} of {user}"),
        (Some(class), _) => class.into(),
        (None, Some(user)) => format!("a lock of {user}"),
        (None, None) => "a lock".into(),
    }
}
