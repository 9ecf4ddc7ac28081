//! Queues for a lock or a limit that no dump shows as one.
//!
//! When threads stand at one line of a function while others are past it, that line lets only so many through. If one is
//! past it, it is a lock, as Python's are, or a cache that loads a value once. If several are, it hands out turns, as a
//! `select` that takes a token does, or a pool built on a condition.

use tepui_schemas::Frame;

use super::holders::{LOCKING_CODE, is_standing_still, past_the_lock};
use super::loans::exhausted;
use super::locks::inferred_queue;
use super::roster::Busy;
use super::scene::{Holdup, Scene};
use crate::activity::{Lender, Role, Runtime, Wait, owner};
use crate::names::starts_with_any;

const FEWEST_WAITERS: usize = 3;

pub(super) fn holdups(scene: &Scene) -> Vec<Holdup> {
    let is_python = scene.dump.runtime == Runtime::Python;
    let at_line = scene.grouped(|busy| {
        let activity = busy.activity;
        let may_be_a_gate = match activity.wait {
            Wait::Unknown if is_python => true,
            Wait::Unknown | Wait::Future => busy.is_held() && matches!(activity.role, Role::Request | Role::Task),
            Wait::Room => busy.goroutine.is_some(),
            Wait::Lock => is_python,
            _ => false,
        };
        let site = activity.site.as_ref().filter(|_| may_be_a_gate)?;
        // Every function that logs waits for the same lock.
        Some(if activity.wait == Wait::Lock { (0, 0) } else { (activity.place, site.line()) })
    });
    at_line
        .into_values()
        .filter(|waiters| waiters.len() >= FEWEST_WAITERS && scene.is_worth_tracing(waiters.len()))
        .filter_map(|waiters| gate(scene, waiters))
        .collect()
}

fn gate(scene: &Scene, waiters: Vec<usize>) -> Option<Holdup> {
    let Busy { activity, thread, .. } = scene.busy[waiters[0]];
    let (site, frames) = (activity.site.as_ref()?, thread.stack.frames());
    if activity.wait == Wait::Lock {
        let is_emitting =
            |frame: &Frame| frame.name().ends_with("emit") && frames.last().is_some_and(|it| it.file() == frame.file());
        let blockers = scene.those(|busy| busy.thread.stack.frames().iter().any(is_emitting));
        return (blockers.len() == 1).then(|| inferred_queue(scene, "the lock of logging".into(), waiters, blockers));
    }
    if scene.dump.runtime == Runtime::Python && frames.last() == Some(site) {
        let blockers = past_the_lock(scene, &waiters, false);
        return (blockers.len() == 1)
            .then(|| inferred_queue(scene, format!("a lock of {}", site.name()), waiters, blockers));
    }
    // A library's function may let the first thread through on an earlier line than it keeps the others at.
    let is_past = |busy: &Busy, gate: &Frame| {
        let is_at = |it: &Frame| {
            it.name() == gate.name() && if gate == site { it.line() > gate.line() } else { it.line() != gate.line() }
        };
        is_standing_still(busy)
            && busy.activity.site_name() != Some(site.name())
            && busy.thread.stack.frames().iter().any(is_at)
    };
    let inner =
        frames.iter().rev().take_while(|frame| *frame != site).filter(|it| !starts_with_any(it.name(), &LOCKING_CODE));
    let candidates = inner.chain(Some(site).filter(|_| activity.wait != Wait::Future));
    let mut passed = candidates.map(|gate| (gate, scene.those(|busy| is_past(busy, gate))));
    let (gate, blockers) = passed.find(|(_, blockers)| !blockers.is_empty())?;
    if blockers.len() == 1 {
        let name = format!("a lock of {}", owner(gate.name()));
        return (gate != site).then(|| inferred_queue(scene, name, waiters, blockers));
    }
    let (name, thing) = (format!("the limit in {}", gate.name()).into(), "a turn".into());
    Some(exhausted(scene, &Lender { name, thing, signs_of_use: Vec::new() }, waiters, blockers, false))
}
