//! `pinned_carriers`: virtual threads wait without leaving their carriers, so the others have none to run on.

use tepui_schemas::ThreadState;
use tepui_schemas::dump_facts::MOUNTED;

use super::certainty::{Certainty, is_long_stalled};
use super::roster::{Busy, Progress};
use super::scene::{Holdup, Scene};
use super::story::Plot;
use crate::activity::Wait;
use crate::findings::Kind;

/// A carrier that uses less of a core than this has spent its time waiting.
const WAITING_PACE: f64 = 0.05;

pub(super) fn holdup(scene: &Scene) -> Option<Holdup> {
    let carrying = scene.those(|busy| busy.activity.is_carrier);
    let carriers = scene.pools[scene.busy[*carrying.first()?].pool].size;
    let is_waiting = |busy: &Busy| busy.activity.is_pinned || busy.activity.wait != Wait::Nothing;
    let is_mounted =
        |busy: &Busy| busy.activity.is_virtual && (busy.thread.detail == Some(MOUNTED) || busy.activity.is_pinned);
    // A thread that waits for a class which another is initialising is pinned too, and reads as runnable.
    let has_initialiser = scene.busy.iter().any(|busy| busy.activity.is_pinned && busy.activity.is_loading);
    let awaits_class =
        |busy: &Busy| has_initialiser && busy.activity.is_virtual && busy.thread.state == ThreadState::Runnable;
    let mut pinned = scene.those(|busy| {
        (is_mounted(busy) && is_waiting(busy)) || (awaits_class(busy) && busy.progress == Progress::Stalled)
    });
    let seem_idle = scene.all(&carrying).filter(|it| it.pace.is_some_and(|pace| pace < WAITING_PACE)).count();
    if pinned.is_empty() {
        // Only the carriers are listed: JDK 25 prints their threads' frames under them, and JDK 21 prints nothing.
        let is_stuck = |busy: &Busy| is_waiting(busy) || busy.progress == Progress::Stalled;
        pinned = carrying.iter().copied().filter(|&at| is_stuck(&scene.busy[at])).collect();
    }
    let doing = scene.describe(&pinned, false)?;
    let are_all_pinned = pinned.len() >= carriers;
    let is_stated = scene.all(&pinned).all(|it| it.activity.is_pinned || it.progress == Progress::Stalled);
    let certainty = match () {
        () if 2 * pinned.len() < carriers || (!is_stated && 2 * seem_idle < carriers) => Certainty::Passing,
        () if are_all_pinned && scene.all(&pinned).all(is_long_stalled) => Certainty::Sure,
        () if are_all_pinned => Certainty::Likely,
        () => Certainty::Faint,
    };
    // Whatever the other virtual threads waited for may long have come. They cannot go on without a carrier.
    let is_behind =
        |busy: &Busy| are_all_pinned && busy.activity.is_virtual && !is_mounted(busy) && !busy.activity.is_background();
    let (site, is_warm_up) = (doing.site.clone(), scene.are_loading(&pinned));
    let holdup = Holdup::new(Kind::PinnedCarriers, "carriers", pinned, Plot::Pinned { carriers, doing });
    Some(Holdup { certainty, site, is_warm_up, behind: scene.those(is_behind), ..holdup })
}
