//! `external_wait`: many threads are in one call that leaves the process.

use super::certainty::{Certainty, Sizes, pace};
use super::holders::is_standing_still;
use super::roster::Progress;
use super::scene::{Holdup, Scene};
use super::story::Plot;
use crate::activity::{Purpose, Role, Runtime, Wait};
use crate::findings::Kind;

const SIZES: Sizes = Sizes { fewest: 5, many: 10 };
/// A bare task can take a tenth of a millisecond of CPU, so at this share of a core it may take only a third of a second.
const SLOW_TASK_PACE: f64 = 0.0003;

pub(super) fn holdups(scene: &Scene) -> Vec<Holdup> {
    let calls = scene.grouped(|busy| busy.activity.callee().filter(|_| busy.is_held() && !busy.activity.is_carrier));
    calls.into_iter().map(|(name, waiters)| call(scene, name, waiters)).collect()
}

/// Crowds that may be long polls or hung calls. They are told as undecided.
pub(super) fn named_like_long_polls(scene: &Scene) -> Vec<Holdup> {
    let by_site = scene.grouped(|busy| busy.activity.site_name().filter(|_| busy.activity.purpose == Purpose::Either));
    by_site.into_iter().map(|(site, waiters)| call(scene, site, waiters).left_open(Certainty::Likely)).collect()
}

/// Workers wait for room in a queue, so the few threads that are held up in a call are what should be emptying it.
pub(super) fn behind_a_full_queue(scene: &Scene, holdups: &mut [Holdup]) {
    let producers = scene
        .those(|busy| busy.activity.wait == Wait::Room && matches!(busy.activity.role, Role::Request | Role::Task));
    let is_consumer = |it: &&mut Holdup| {
        it.cause.kind == Kind::ExternalWait
            && it.threads < producers.len()
            && scene.all(&it.waiters).all(|busy| is_standing_still(busy) && busy.activity.role != Role::Request)
    };
    if let Some(consumers) = holdups.iter_mut().filter(is_consumer).max_by_key(|it| it.threads) {
        let queue = Holdup::new(Kind::ExternalWait, consumers.cause.name.clone(), producers, Plot::Unreported)
            .weighed(scene, SIZES);
        if queue.certainty > consumers.certainty {
            (consumers.certainty, consumers.behind) = (queue.certainty, queue.waiters);
        }
    }
}

/// Requests that wait for something that no thread in the dump is working on, as those of an asynchronous client do.
pub(super) fn unexplained(scene: &Scene, is_explained: &[bool]) -> Vec<Holdup> {
    let mut by_site = scene.grouped(|busy| {
        let is_unaccounted =
            matches!(busy.activity.wait, Wait::Future | Wait::Others | Wait::Room | Wait::Sleep | Wait::Unknown);
        busy.activity.site_name().filter(|_| is_unaccounted && busy.is_held() && busy.activity.role == Role::Request)
    });
    by_site.values_mut().for_each(|waiters| waiters.retain(|&at| !is_explained[at]));
    let of_site = |(site, waiters): (&str, Vec<usize>)| {
        let wait = &scene.busy[*waiters.first()?].activity.wait;
        let mut call = call(scene, site, waiters);
        // Streams and long polls wait like this when all is well.
        if *wait == Wait::Unknown && scene.dump.runtime == Runtime::Go {
            call = call.left_open(Certainty::Faint);
        } else if call.certainty == Certainty::Likely && scene.gap.is_none() {
            call.certainty = Certainty::Faint;
        }
        Some(call)
    };
    by_site.into_iter().filter_map(of_site).collect()
}

pub(super) fn call(scene: &Scene, name: &str, waiters: Vec<usize>) -> Holdup {
    let plot = Plot::Call { wait: scene.busy[waiters[0]].activity.wait.clone() };
    let (site, is_warm_up) = (scene.sites(&waiters).into_iter().next(), scene.are_loading(&waiters));
    let mut call =
        Holdup { site, is_warm_up, ..Holdup::new(Kind::ExternalWait, name, waiters, plot) }.weighed(scene, SIZES);
    // These runtimes do not say what a thread has done in its life, so one dump of quick calls looks the same. A pool
    // that they fill has no worker left either way.
    let is_one_glance = scene.gap.is_none() && matches!(scene.dump.runtime, Runtime::Go | Runtime::Python);
    if is_one_glance && call.certainty == Certainty::Likely && scene.pool_filled_by(&call.waiters).is_none() {
        call.certainty = Certainty::Faint;
    }
    if call.certainty == Certainty::Likely && may_be_cheap_tasks(scene, &call) {
        return call.left_open(Certainty::Likely);
    }
    call
}

/// Only its pace says that the crowd is slow, and that would also fit quick tasks with no server's code around them.
fn may_be_cheap_tasks(scene: &Scene, call: &Holdup) -> bool {
    let waiters = || scene.all(&call.waiters);
    scene.usual(&call.cause).is_none()
        && waiters().all(|busy| busy.activity.role != Role::Request && busy.progress != Progress::Stalled)
        && pace(waiters()).is_some_and(|pace| pace >= SLOW_TASK_PACE)
}
