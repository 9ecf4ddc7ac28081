//! Tells when a consumer of jobs or messages has stopped for good.
//!
//! It keeps no request waiting, and waiting for a job can look like a hang. So it must have stood still for minutes, and
//! an earlier dump must show it otherwise.

use super::roster::Busy;
use super::scene::{Holdup, Scene};
use crate::activity::Wait;

const HUNG_SECONDS: f64 = 300.0;

/// Whether hung threads among `held_up` fill a pool.
pub(super) fn fill_a_pool(scene: &Scene, held_up: &[usize]) -> bool {
    let is_hung = |busy: &Busy| busy.frozen_seconds >= HUNG_SECONDS && scene.pools[busy.pool].has_been_idle;
    scene.pool_filled_by(&Vec::from_iter(held_up.iter().copied().filter(|&at| is_hung(&scene.busy[at])))).is_some()
}

/// Where each job has a thread of its own, a limit stands for the pool. This is a thread that has waited at that limit
/// for as long as most of the jobs have hung.
pub(super) fn waiter_at_limit<'a>(scene: &Scene<'a>, holdup: &Holdup) -> Option<&'a Busy<'a>> {
    let is_at_limit = |busy: &Busy| {
        matches!(busy.activity.wait, Wait::Room | Wait::Loan(_))
            && busy.seconds >= HUNG_SECONDS
            && busy.dumps < scene.dumps
    };
    let jobs = if holdup.blockers.is_empty() { &holdup.waiters } else { &holdup.blockers };
    let hung = scene.all(jobs).filter(|job| job.frozen_seconds >= HUNG_SECONDS && job.dumps < scene.dumps);
    let hung = Vec::from_iter(hung.filter(|job| job.activity.is_virtual || job.goroutine.is_some()));
    if 2 * hung.len() <= jobs.len() {
        return None;
    }
    // Only Go says which thread started which.
    let starter = hung[0].goroutine.map(|goroutine| goroutine.creator_id);
    let starters = scene.busy.iter().filter(|busy| starter.is_none_or(|id| id == Some(busy.thread.id)));
    let queued = scene.all(&holdup.waiters).filter(|_| !holdup.blockers.is_empty());
    queued.chain(starters).find(|busy| is_at_limit(busy) && busy.activity.site.is_some())
}
