//! Infers who has what other threads wait for, where the dump does not say.

use super::roster::{Busy, Progress};
use super::scene::{Scene, by_count};
use crate::activity::{Peer, Role, Wait, owner};
use crate::names::starts_with_any;

/// A thread that uses this share of a core is computing, and not just passing through.
const COMPUTING_PACE: f64 = 0.1;
/// Frames under the function that asks for a lock.
pub(super) const LOCKING_CODE: [&str; 7] =
    ["java.util.concurrent.", "java.lang.", "jdk.", "sun.misc.", "runtime.", "sync.", "internal/"];

/// The threads that have got past the place where `waiters` wait, and so must have what they wait for: those further on
/// in the same function. With `or_nearby`, if there are none, the one thread in another function of the same class,
/// or else the one thread whose work is taking its time.
pub(super) fn past_the_lock(scene: &Scene, waiters: &[usize], or_nearby: bool) -> Vec<usize> {
    let asking = scene.all(waiters).filter_map(|busy| {
        let mut frames = busy.thread.stack.frames().iter();
        frames.rfind(|frame| !starts_with_any(frame.name(), &LOCKING_CODE))
    });
    let Some(&((function, file, line), _)) = by_count(asking.map(|it| (it.name(), it.file(), it.line()))).first()
    else {
        return Vec::new();
    };
    let mut is_waiter = vec![false; scene.busy.len()];
    waiters.iter().for_each(|&at| is_waiter[at] = true);
    let others =
        |is_past: &dyn Fn(&Busy) -> bool| Vec::from_iter(scene.those(is_past).into_iter().filter(|&at| !is_waiter[at]));
    let further_on = others(&|busy| {
        busy.thread.stack.frames().iter().any(|it| it.name() == function && it.file() == file && it.line() > line)
    });
    if !further_on.is_empty() || !or_nearby {
        return further_on;
    }
    let class = owner(function);
    let nearby = others(&|busy| {
        busy.activity.wait != Wait::Lock
            && !busy.activity.is_background()
            && class != "main"
            && busy.thread.stack.names().any(|it| it != function && owner(it) == class)
    });
    let slow = others(&|busy| busy.activity.wait != Wait::Lock && is_standing_still(busy));
    [nearby, slow].into_iter().find(|candidates| candidates.len() == 1).unwrap_or_default()
}

/// Some piece of the user's work that is taking its time.
pub(super) fn is_standing_still(busy: &Busy) -> bool {
    let activity = busy.activity;
    let is_work = match activity.role {
        Role::Request | Role::Task => true,
        Role::Main => false,
        Role::Other => matches!(activity.wait, Wait::Outside(_)) || activity.entry != activity.site,
    };
    let is_slow = match (&activity.wait, busy.progress) {
        (Wait::Nothing, progress) => progress != Progress::Arrived && busy.pace.is_some_and(|it| it >= COMPUTING_PACE),
        (_, Progress::Arrived) => false,
        (Wait::Outside(Peer::Caller) | Wait::Future | Wait::Others | Wait::Room, _) => false,
        (_, _) => busy.pace.is_none_or(|pace| pace < COMPUTING_PACE / 10.0),
    };
    activity.site.is_some() && !activity.is_background() && is_work && is_slow
}
