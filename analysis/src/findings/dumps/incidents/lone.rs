//! `deep_stack` and `finalizer_blocked`: faults that one thread is enough for.

use super::certainty::{Certainty, has_short_waits, is_long_stalled};
use super::roster::Progress;
use super::scene::{Holdup, Scene};
use super::story::Plot;
use crate::activity::Wait;
use crate::findings::Kind;

pub(super) fn holdups(scene: &Scene) -> Vec<Holdup> {
    let mut all = Vec::new();
    for (function, threads) in scene.grouped(|busy| Some(busy.activity.recursion.as_ref()?.0.name())) {
        let Some(deepest) = scene.all(&threads).max_by_key(|busy| busy.thread.stack.frames().len()) else { continue };
        let (frames, repeats) =
            (deepest.thread.stack.frames().len(), deepest.activity.recursion.as_ref().map_or(0, |it| it.1));
        let site = if scene.own_code.has_name(function) { Some(function) } else { deepest.activity.site_name() };
        let holdup = Holdup::new(Kind::DeepStack, function, threads, Plot::Deep { frames, repeats });
        all.push(Holdup { certainty: Certainty::Sure, site: site.map(Into::into), ..holdup });
    }
    for (name, threads) in scene.grouped(|busy| busy.activity.is_finalizing.then_some(busy.thread.name)) {
        let (finalizer, Some(doing)) = (&scene.busy[threads[0]], scene.describe(&threads, false)) else { continue };
        let certainty = match finalizer.activity.wait {
            Wait::Nothing => Certainty::Faint,
            _ if is_long_stalled(finalizer) => Certainty::Sure,
            _ if finalizer.progress == Progress::Unchanged => Certainty::Likely,
            // Closing a socket or a file is what finalizers are for.
            Wait::Outside(_) if finalizer.pace.is_none() || has_short_waits(finalizer) => Certainty::Faint,
            _ => Certainty::Likely,
        };
        // The outermost of the user's functions says which class's objects are at fault.
        let site = finalizer.activity.entry.as_ref().map(|entry| entry.name().into());
        all.push(Holdup {
            certainty,
            site,
            ..Holdup::new(Kind::FinalizerBlocked, name, threads, Plot::Finalizer { doing })
        });
    }
    all
}
