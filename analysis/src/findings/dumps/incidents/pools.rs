//! `pool_starvation` and `pool_saturated`: a pool of threads has no worker to spare.

use std::collections::BTreeMap;

use super::super::evidence::DumpEvidence;
use super::certainty::{Certainty, has_short_waits, is_long_stalled};
use super::roster::{Busy, Progress, Roster};
use super::scene::{Holdup, Scene};
use super::story::Plot;
use crate::activity::{Role, Runtime, Wait};
use crate::findings::Kind;
use crate::idle::java::is_listening;

/// A smaller pool is often all busy, so it counts only if other threads are seen to wait for it.
const FEWEST_WORKERS: usize = 4;
/// One dump is believed of a pool of this size.
const MANY_WORKERS: usize = 8;
/// Jetty's selectors and acceptors are among its workers, and never take a task.
const MOST_LISTENERS: usize = 16;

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
        let is_working = !activity.is_background || (pool.has_been_idle && activity.wait == Wait::Sleep);
        let is_nearly_full = pool.size - pool.busy <= MOST_LISTENERS.min(pool.busy / 2);
        if is_nearly_full && is_working && (activity.is_worker || is_hand_made) && !activity.is_carrier {
            full.entry(worker.pool).or_default().push(at);
        }
    }
    full.retain(|&number, workers| {
        let pool = &roster.pools[number];
        let others = dump.view.threads.iter().zip(roster.pool_numbers()).filter(|(it, of)| *of == number && it.idle);
        let is_growing = pool.newcomers > 0 && roster.dumps > 1;
        workers.len() == pool.busy
            && !is_growing
            && (pool.busy == pool.size || others.into_iter().all(|(thread, _)| is_listening(thread.stack)))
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

/// `is_explained` marks the threads that some other holdup accounts for.
pub(super) fn holdups(scene: &Scene, is_explained: &[bool]) -> Vec<Holdup> {
    let runtime = scene.dump.runtime;
    let mut all = Vec::new();
    for (&number, workers) in &scene.full_pools {
        let pool = &scene.pools[number];
        let is_client = |it: &Busy| it.pool != number && it.activity.role != Role::Main && is_a_client(it, runtime);
        let is_producer = |it: &Busy| it.pool != number && it.activity.wait == Wait::Room && it.activity.site.is_some();
        let clients = scene.those(|it| is_client(it) || is_producer(it)).len();
        let is_wanted = clients > 0;
        let serves = scene.all(workers).any(|it| it.activity.role == Role::Request);
        let waiting = scene.all(workers).filter(|it| awaits_a_task(it, runtime)).count();
        let is_a_known_pool = scene.is_surely_a_pool(number)
            || (clients >= FEWEST_WORKERS && !pool.has_grown)
            || scene.all(workers).all(starts_its_own_kind);
        let (kind, mut certainty) = match () {
            () if !is_a_known_pool || 2 * workers.iter().filter(|&&at| is_explained[at]).count() > workers.len() => {
                continue;
            }
            () if waiting == workers.len() && !serves => (Kind::PoolStarvation, starvation(scene, number, workers)),
            () if 2 * waiting > workers.len() => continue,
            () => (Kind::PoolSaturated, saturation(scene, workers, is_wanted || serves)),
        };
        if scene.gap.is_none() && !scene.is_surely_a_pool(number) && !scene.all(workers).all(starts_its_own_kind) {
            certainty = certainty.min(Certainty::Faint);
        }
        // Loops that make quick calls keep a pool busy for ever, and a pool that grows has as many workers as callers.
        // Only a pool that had workers to spare, and did not grow when they ran out, is known to be at its limit.
        let is_at_its_limit = pool.has_been_idle && !pool.has_grown;
        let is_unclear =
            !is_at_its_limit && 2 * scene.all(workers).filter(|it| has_short_waits(it)).count() > workers.len();
        if is_unclear {
            certainty = Certainty::Passing;
        }
        let Some(doing) = scene.describe(workers, false) else { continue };
        let (site, is_warm_up) = (doing.site.clone(), scene.are_loading(workers));
        let holdup = Holdup::new(kind, pool.name.clone(), workers.clone(), Plot::Full { doing });
        all.push(Holdup { certainty, site, is_warm_up, is_unclear: is_unclear && serves, ..holdup });
    }
    all
}

/// It waits in the very function that started it, as one does that asks its own bounded group for another goroutine.
fn starts_its_own_kind(busy: &Busy) -> bool {
    let leaf = busy.thread.stack.names().next_back();
    busy.activity.wait == Wait::Room && busy.goroutine.is_some_and(|goroutine| goroutine.creator == leaf)
}

/// Every worker waits for a task. If no thread anywhere is running one, those tasks are in this pool's own queue.
fn starvation(scene: &Scene, pool: usize, workers: &[usize]) -> Certainty {
    let runtime = scene.dump.runtime;
    let may_run_their_tasks = |busy: &Busy| {
        let is_a_worker =
            busy.activity.role == Role::Task || (runtime == Runtime::Go && busy.activity.role == Role::Other);
        is_a_worker
            && busy.pool != pool
            && busy.activity.site.is_some()
            && !busy.activity.is_background
            && !awaits_a_task(busy, runtime)
    };
    let is_alone = workers.len() == 1;
    let all = |test: &dyn Fn(&Busy) -> bool| scene.all(workers).all(test);
    match () {
        () if is_alone && !all(&|it| it.activity.wait == Wait::Future) => Certainty::Passing,
        () if scene.busy.iter().any(|it| may_run_their_tasks(it) && it.progress != Progress::Arrived) => {
            Certainty::Passing
        }
        () if !all(&|it| !it.is_moving()) => Certainty::Passing,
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
