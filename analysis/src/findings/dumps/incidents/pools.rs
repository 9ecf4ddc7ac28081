//! `pool_starvation` and `pool_saturated`: a pool of threads has no worker to spare.

use std::collections::BTreeMap;

use tepui_schemas::Frame;

use super::super::evidence::DumpEvidence;
use super::certainty::{Certainty, has_short_waits, has_stayed_put, is_long_stalled};
use super::holders::is_standing_still;
use super::names::{fleet_name, is_nameless};
use super::roster::{Busy, Progress, Roster};
use super::scene::{Holdup, Scene};
use super::story::Plot;
use crate::activity::{Role, Runtime, Wait};
use crate::findings::Kind;
use crate::idle::java::is_listening;
use crate::names::ends_with_any;

/// A smaller pool is often all busy, so it counts only if other threads are seen to wait for it.
const FEWEST_WORKERS: usize = 4;
/// One dump is believed of a pool of this size.
const MANY_WORKERS: usize = 8;
/// Jetty's selectors and acceptors are among its workers, and never take a task.
const MOST_LISTENERS: usize = 16;
const AWAITING_A_PROMISE: [&str; 2] = ["CompletableFuture.get", "CompletableFuture.join"];
/// Parts of the names of the functions in which asynchronous clients await all their replies.
const CLIENT_LOOPS: [&str; 4] = ["SelectorManager", "IOReactor", "EventLoop", "IoHandler"];

/// For each pool in which no worker is free, its workers.
pub(super) fn full_pools(dump: &DumpEvidence, roster: &Roster, busy: &[Busy]) -> BTreeMap<usize, Vec<usize>> {
    let mut full: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    if dump.is_cut {
        return full;
    }
    for (at, worker) in busy.iter().enumerate() {
        let (pool, activity) = (&roster.pools[worker.pool], worker.activity);
        // Threads that are made for one request each are never idle, and are no pool.
        let is_hand_made = activity.role == Role::Other && (pool.has_been_idle || dump.runtime == Runtime::Go);
        // A task that looks like an endless loop is known to end, if its pool has been idle.
        let is_working = !activity.is_background() || (pool.has_been_idle && activity.wait == Wait::Sleep);
        let is_nearly_full = pool.size - pool.busy <= MOST_LISTENERS.min(pool.busy / 2);
        if is_nearly_full && is_working && (activity.is_worker || is_hand_made) && !activity.is_carrier {
            full.entry(worker.pool).or_default().push(at);
        }
    }
    full.retain(|&number, workers| {
        let pool = &roster.pools[number];
        let others =
            || dump.view.threads.all().iter().zip(roster.pool_numbers()).filter(|(it, of)| *of == number && it.idle);
        let is_growing = pool.newcomers > 0 && roster.dumps > 1;
        // Unrelated threads share a name such as `Thread-*`.
        let first = busy[workers[0]].activity;
        let is_alike = |at: &usize| {
            first.is_worker
                || busy[*at].activity.entry.as_ref().map(Frame::name) == first.entry.as_ref().map(Frame::name)
        };
        workers.len() == pool.busy
            && workers.iter().all(is_alike)
            && !is_growing
            && (pool.busy == pool.size || others().all(|(thread, _)| is_listening(thread.stack)))
    });
    full
}

/// It waits for work that it has handed to some other thread.
pub(super) fn awaits_a_task(busy: &Busy, runtime: Runtime) -> bool {
    let is_on_a_channel = match &busy.activity.wait {
        Wait::Unknown => true,
        Wait::Loan(lender) => lender.name.starts_with("the channel"),
        _ => false,
    };
    busy.is_held()
        && (matches!(busy.activity.wait, Wait::Future | Wait::Others | Wait::Room)
            || (runtime == Runtime::Go && is_on_a_channel))
}

/// As [`awaits_a_task`], without the goroutines that wait on a channel for as long as they live.
pub(super) fn is_a_client(busy: &Busy, runtime: Runtime) -> bool {
    let may_be_for_life = runtime == Runtime::Go && busy.activity.role != Role::Request;
    awaits_a_task(busy, runtime) && busy.activity.site.is_some() && !may_be_for_life
}

/// Some busy threads, counted by pool.
struct Tally(Vec<usize>, usize);

impl Tally {
    fn of(scene: &Scene, is_counted: impl Fn(&Busy) -> bool) -> Self {
        let mut by_pool = vec![0; scene.pools.len()];
        scene.busy.iter().filter(|busy| is_counted(busy)).for_each(|busy| by_pool[busy.pool] += 1);
        let all = by_pool.iter().sum();
        Self(by_pool, all)
    }

    fn outside(&self, pool: usize) -> usize {
        self.1 - self.0[pool]
    }
}

/// `is_explained` marks the threads that some other holdup accounts for.
pub(super) fn holdups(scene: &Scene, is_explained: &[bool]) -> Vec<Holdup> {
    let runtime = scene.dump.runtime;
    let is_producer = |busy: &Busy| busy.activity.wait == Wait::Room && busy.activity.site.is_some();
    let producers = Tally::of(scene, is_producer);
    let clients =
        Tally::of(scene, |busy| is_producer(busy) || (busy.activity.role != Role::Main && is_a_client(busy, runtime)));
    // A task can be waited for because it is slow, or because it is queued behind others in a full pool.
    let is_at_work = |busy: &Busy| {
        let is_a_worker =
            busy.activity.role == Role::Task || (runtime == Runtime::Go && busy.activity.role == Role::Other);
        is_a_worker && busy.activity.site.is_some() && !busy.activity.is_background() && !awaits_a_task(busy, runtime)
    };
    let slow = Tally::of(scene, |busy| is_at_work(busy) && (is_standing_still(busy) || scene.gap.is_none()));
    let backed_up = Tally::of(scene, |busy| {
        is_at_work(busy) && scene.full_pools.contains_key(&busy.pool) && !has_short_waits(busy)
    });
    let consumers = Tally::of(scene, is_standing_still);

    let mut all = Vec::new();
    for (&number, workers) in &scene.full_pools {
        let (pool, clients) = (&scene.pools[number], clients.outside(number));
        let most = |test: &dyn Fn(usize) -> bool| 2 * workers.iter().filter(|&&at| test(at)).count() > workers.len();
        let is_sure = scene.is_surely_a_pool(number) || scene.all(workers).all(starts_its_own_kind);
        let may_be_a_pool = is_sure || (clients >= FEWEST_WORKERS && !pool.has_grown);
        if !may_be_a_pool || most(&|at| is_explained[at]) {
            continue;
        }
        let serves = scene.all(workers).any(|it| it.activity.role == Role::Request);
        let (kind, certainty, doubt) = if !serves && scene.all(workers).all(|it| awaits_a_task(it, runtime)) {
            let are_producers = scene.all(workers).any(|it| it.activity.wait == Wait::Room && it.goroutine.is_none());
            let may_wait_for_others = 2 * slow.outside(number) > workers.len()
                || backed_up.outside(number) > 0
                || (are_producers && consumers.outside(number) > 0);
            let certainty = starvation(scene, workers);
            (Kind::PoolStarvation, certainty, may_wait_for_others.then_some(certainty == Certainty::Sure))
        } else if most(&|at| awaits_a_task(&scene.busy[at], runtime)) {
            continue;
        } else {
            // Loops that make quick calls keep a pool busy for ever, and a pool that grows has as many workers as callers.
            // Only a pool that had workers to spare, and did not grow when they ran out, is known to be at its limit.
            let is_at_its_limit = pool.has_been_idle && !pool.has_grown;
            let are_quick = !is_at_its_limit && most(&|at| has_short_waits(&scene.busy[at]));
            // A dump does not show a pool's queue, only those who wait for it. With no more of them than workers, each
            // may have a worker. With none, the sleepers may be loops that poll.
            let has_a_queue = serves || clients > workers.len() || producers.outside(number) > 0;
            let may_be_loops = !is_at_its_limit && most(&|at| scene.busy[at].activity.wait == Wait::Sleep);
            let may_keep_up = clients > 0 && most(&|at| scene.busy[at].is_held() && scene.busy[at].is_moving());
            let certainty = saturation(scene, workers, clients > 0 || serves);
            let is_open = !has_a_queue && (may_be_loops || may_keep_up);
            let doubt = if are_quick { Some(serves) } else { is_open.then_some(certainty > Certainty::Passing) };
            (Kind::PoolSaturated, certainty, doubt)
        };
        let (certainty, is_unclear) = match doubt {
            Some(is_worth_telling) => (Certainty::Passing, is_worth_telling),
            None if !is_sure && scene.gap.is_none() => (certainty.min(Certainty::Faint), false),
            None => (certainty, false),
        };
        let Some(doing) = scene.describe(workers, false) else { continue };
        let (site, is_warm_up) = (doing.site.clone(), scene.are_loading(workers));
        let plot = match kind {
            Kind::PoolStarvation => Plot::Starved { doing, may_await_replies: may_await_replies(scene, workers) },
            _ => Plot::Full { doing },
        };
        let holdup = Holdup::new(kind, fleet_name(&pool.name), workers.clone(), plot);
        all.push(Holdup { certainty, site, is_warm_up, is_unclear, ..holdup });
    }
    all
}

/// Without names, all executors' workers pass for one pool. Those that await tasks may be the whole of a smaller one.
pub(super) fn among_the_nameless(scene: &Scene) -> Option<Holdup> {
    let workers = scene.those(|busy| {
        (busy.activity.role, &busy.activity.wait) == (Role::Task, &Wait::Future)
            && is_nameless(busy.thread, scene.dump.runtime)
            && !scene.full_pools.contains_key(&busy.pool)
            && (has_stayed_put(busy) || scene.gap.is_none())
    });
    let doing = scene.describe(&workers, false)?;
    let (name, site) = (scene.pools[scene.busy[workers[0]].pool].name.clone(), doing.site.clone());
    let plot = Plot::Starved { doing, may_await_replies: false };
    Some(Holdup { site, is_unclear: true, ..Holdup::new(Kind::PoolStarvation, name, workers, plot) })
}

/// Anything can complete a `CompletableFuture`, while a `FutureTask` is surely some pool's task.
fn may_await_replies(scene: &Scene, workers: &[usize]) -> bool {
    let awaits_a_promise = |busy: &Busy| busy.thread.stack.names().any(|name| ends_with_any(name, &AWAITING_A_PROMISE));
    scene.all(workers).all(awaits_a_promise) && scene.has_a_frame_with(&CLIENT_LOOPS)
}

/// It waits in the very function that started it, as one does that asks its own bounded group for another goroutine.
fn starts_its_own_kind(busy: &Busy) -> bool {
    let leaf = busy.thread.stack.names().next_back();
    busy.activity.wait == Wait::Room && busy.goroutine.is_some_and(|goroutine| goroutine.creator == leaf)
}

/// Every worker waits for a task. If no other thread is running those tasks, they are in this pool's own queue.
pub(super) fn starvation(scene: &Scene, workers: &[usize]) -> Certainty {
    let is_alone = workers.len() == 1;
    let all = |test: &dyn Fn(&Busy) -> bool| scene.all(workers).all(test);
    match () {
        () if is_alone && !all(&|it| it.activity.wait == Wait::Future) => Certainty::Passing,
        () if !all(&|it| it.progress != Progress::Working) => Certainty::Passing,
        // The last few workers may only just have joined the others.
        () if 4 * scene.all(workers).filter(|it| it.is_moving()).count() > workers.len() => Certainty::Passing,
        () if all(&|it| is_long_stalled(it) && it.dumps > 2) => Certainty::Sure,
        () if is_alone && scene.gap.is_none() => Certainty::Faint,
        () => Certainty::Likely,
    }
}

fn saturation(scene: &Scene, workers: &[usize], is_wanted: bool) -> Certainty {
    let fewest = if is_wanted { 2 } else { FEWEST_WORKERS };
    let are_stuck = scene.all(workers).all(|it| is_long_stalled(it) && it.dumps > 2);
    match workers.len() {
        size if size < fewest || scene.sites(workers).is_empty() => Certainty::Passing,
        _ if are_stuck => Certainty::Sure,
        size if scene.gap.is_none() && (size < MANY_WORKERS || !is_wanted) => Certainty::Faint,
        size if size < FEWEST_WORKERS => Certainty::Faint,
        _ => Certainty::Likely,
    }
}
