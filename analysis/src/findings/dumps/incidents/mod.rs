//! Names the incident in a process's dumps: what the threads wait for, who holds it, and why.
//!
//! Each dump goes through the same steps:
//!
//! 1. The [`roster`] says of each busy thread what it is doing, and whether it has moved since the last dump.
//! 2. Each detector groups threads into holdups, and says how [certain](certainty) each is.
//! 3. The [`chain`] merges symptoms into their causes.
//! 4. A [`record`] for each cause decides over several dumps whether to believe it.
//!
//! After the last dump, [`verdicts`] joins the processes of a service, and [`story`] finds the words.

mod advice;
mod calls;
mod certainty;
mod chain;
mod gates;
mod growth;
mod hangs;
mod holders;
mod loans;
mod locks;
mod lone;
mod names;
mod pinning;
mod pools;
mod record;
mod roster;
mod scene;
mod spin;
mod steps;
mod story;
mod streams;
#[cfg(test)]
mod tests;
mod verdicts;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::certainty::{Certainty, Usual, has_stayed_put, pace};
use self::record::{Record, Sign, Spell};
use self::roster::{Busy, Progress, Roster};
use self::scene::{Cause, Holdup, Scene};
pub use self::steps::IncidentStep;
use self::story::{Plot, Story};
pub(super) use self::verdicts::{seen, unseen};
use super::evidence::{DumpEvidence, KnownStacks, Sight};
use crate::activity::{Purpose, Role, Runtime};
use crate::findings::Kind;
use crate::median::median;

/// What is kept of one process's incidents.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Incidents {
    spells: Vec<(Cause, Spell)>,
    /// Of the dumps that list every thread.
    whole_dumps: usize,
    runtime: Runtime,
    uses_virtual_threads: bool,
    has_cpu_times: bool,
}

impl Incidents {
    /// The kinds of incident that follow from the process's deadlocks.
    pub(super) fn symptoms_of_deadlocks(&self) -> impl Iterator<Item = String> {
        let spells = self.spells.iter().filter(|(cause, _)| cause.kind == Kind::Deadlock);
        spells.flat_map(|(_, spell)| &spell.tellings).flat_map(|telling| telling.story.symptoms(Kind::Deadlock))
    }
}

/// Takes one process's dumps, oldest first.
#[derive(Default)]
pub(super) struct IncidentFold {
    roster: Roster,
    borrowers: loans::Borrowers,
    spins: spin::Spins,
    growth: growth::Growth,
    records: BTreeMap<Cause, Record>,
    seen: Incidents,
    /// The causes of the last dump that more dumps, taken at once, would settle.
    forming: Vec<(Cause, Certainty)>,
}

impl IncidentFold {
    pub(super) fn add(&mut self, dump: &DumpEvidence, stacks: &mut KnownStacks) {
        stacks.forget_if_full();
        let (busy, own_code) = self.roster.call(dump, stacks);
        let (pools, gap, records) = (&self.roster.pools, self.roster.gap, &self.records);
        let full_pools = pools::full_pools(dump, &self.roster, &busy);
        let scene = Scene { dump, busy: &busy, pools, full_pools, gap, dumps: self.roster.dumps, records, own_code };

        // Those that say most about a thread come first.
        let mut holdups = Vec::new();
        if busy.iter().any(|it| it.activity.recursion.is_some() || it.activity.is_finalizing) {
            holdups.extend(lone::holdups(&scene));
        }
        if dump.view.facts.uses_virtual_threads {
            holdups.extend(pinning::holdup(&scene));
        }
        holdups.extend(locks::holdups(&scene));
        let are_some_held = dump.runtime == Runtime::Python || busy.iter().any(Busy::is_held);
        if are_some_held {
            holdups.extend(gates::holdups(&scene));
            holdups.extend(self.borrowers.holdups(&scene));
            holdups.extend(streams::starved_pools(&scene));
            holdups.extend(calls::holdups(&scene));
            calls::behind_a_full_queue(&scene, &mut holdups);
        }
        if !scene.full_pools.is_empty() {
            holdups.extend(pools::holdups(&scene, &chain::explained(&scene, &holdups)));
        }
        holdups.extend(self.spins.holdups(&scene));
        chain::follow(&scene, &mut holdups);
        if are_some_held {
            chain::add_those_awaiting_tasks(&scene, &mut holdups);
            holdups.extend(calls::unexplained(&scene, &chain::explained(&scene, &holdups)));
        }
        holdups.extend(calls::named_like_long_polls(&scene));
        if dump.runtime == Runtime::Python {
            holdups.extend(pools::among_the_nameless(&scene));
        }

        let is_shown = |it: &&Holdup| it.certainty > Certainty::Passing && !matches!(it.plot, Plot::Unreported);
        let is_pile_up =
            |it: &&Holdup| it.certainty >= Certainty::Likely && (is_shown(it) || it.cause.kind == Kind::Deadlock);
        let piled_up = holdups.iter().filter(is_pile_up).map(|it| it.threads + it.behind.len()).sum();
        let is_forming = |it: &&Holdup| {
            !it.is_warm_up && it.threads > 0 && (it.is_worth_a_look || it.certainty > Certainty::Passing)
        };
        self.forming = holdups.iter().filter(is_forming).map(|it| (it.cause.clone(), it.certainty)).collect();
        let signs = signs(&scene, holdups);
        self.seen.has_cpu_times |= busy.first().is_none_or(|it| it.thread.cpu_seconds.is_some());
        self.note(dump, signs);
        if dump.lists_every_thread() || dump.sight() == Sight::PlatformThreads {
            self.growth.add(dump, &self.roster, stacks, piled_up);
        }
    }

    fn note(&mut self, dump: &DumpEvidence, signs: Vec<(Cause, Sign)>) {
        let is_whole = dump.lists_every_thread();
        self.seen.whole_dumps += usize::from(is_whole);
        self.seen.runtime = dump.runtime;
        self.seen.uses_virtual_threads |= dump.view.facts.uses_virtual_threads;
        for (cause, record) in
            self.records.iter_mut().filter(|(cause, _)| signs.binary_search_by(|(seen, _)| seen.cmp(cause)).is_err())
        {
            let shows_its_locks = dump.sight() > Sight::NoLocks || (is_whole && dump.runtime == Runtime::Python);
            let could_show = match cause.kind {
                Kind::Contention => shows_its_locks,
                _ => is_whole || (dump.sight() == Sight::PlatformThreads && self.seen.whole_dumps == 0),
            };
            if could_show {
                record.miss();
            }
        }
        self.records.retain(|_, record| record.is_worth_keeping(self.roster.dumps));
        for (cause, sign) in signs {
            let is_judged_by_its_past = matches!(cause.kind, Kind::ExternalWait | Kind::ResourcePoolExhausted);
            if sign.story.is_some() || is_judged_by_its_past || self.records.contains_key(&cause) {
                self.records.entry(cause).or_default().see(sign, dump.view.id, dump.view.time);
            }
        }
    }

    /// A key for each cause that is forming in the last dump.
    pub(super) fn forming(&self) -> Vec<String> {
        self.forming.iter().map(forming_key).collect()
    }

    pub(super) fn bytes(&self) -> usize {
        let records: usize = self.records.values().map(Record::bytes).sum();
        records + self.roster.bytes() + self.borrowers.bytes() + self.spins.bytes() + self.growth.bytes()
    }

    pub(super) fn finish(self) -> Incidents {
        let dumps = self.roster.dumps;
        let spells = self
            .records
            .into_iter()
            .filter_map(|(cause, record)| record.finish(cause.kind, dumps).map(|spell| (cause, spell)));
        Incidents { spells: spells.chain(self.growth.finish()).collect(), ..self.seen }
    }
}

/// A look at a harmless crowd must not use up the look that the same place needs once it is in trouble.
fn forming_key((cause, certainty): &(Cause, Certainty)) -> String {
    format!("{} {}{}", cause.kind, cause.name, if *certainty >= Certainty::Likely { "" } else { "?" })
}

/// The strongest holdup of each cause, in order of cause.
fn signs(scene: &Scene, mut holdups: Vec<Holdup>) -> Vec<(Cause, Sign)> {
    holdups.retain(|holdup| !matches!(holdup.plot, Plot::Unreported) || holdup.cause.kind == Kind::Deadlock);
    holdups.sort_unstable_by(|a, b| (&a.cause, b.certainty, b.threads).cmp(&(&b.cause, a.certainty, a.threads)));
    holdups.dedup_by(|weaker, stronger| weaker.cause == stronger.cause);
    let sign = |holdup: Holdup| {
        let crowd = Usual { threads: holdup.threads as f64, pace: pace(scene.all(&holdup.waiters)) };
        let story = (holdup.certainty > Certainty::Passing || holdup.is_unclear).then(|| story(scene, &holdup));
        let Holdup { cause, certainty, is_warm_up, explains, .. } = holdup;
        (cause, Sign { certainty, is_warm_up, crowd, explains, story })
    };
    holdups.into_iter().map(sign).collect()
}

fn story(scene: &Scene, holdup: &Holdup) -> Story {
    let held_up = [&holdup.waiters[..], &holdup.blockers, &holdup.behind].concat();
    let stalled = || scene.all(&holdup.waiters).filter(|busy| busy.progress == Progress::Stalled);
    let at_limit = hangs::waiter_at_limit(scene, holdup);
    Story {
        waiter_sites: scene.sites(&holdup.waiters),
        askers: scene.askers(&holdup.waiters),
        are_blockers_still: !holdup.blockers.is_empty() && scene.all(&holdup.blockers).all(has_stayed_put),
        steps: steps::steps(scene, holdup).into(),
        symptoms: holdup.symptoms.clone(),
        behind: holdup.behind.len(),
        requests: scene.all(&held_up).filter(|busy| busy.activity.role == Role::Request).count(),
        stalled_seconds: median(stalled().map(|busy| busy.seconds)),
        have_stirred: 2 * stalled().filter(|busy| busy.frozen_seconds < busy.seconds).count() > stalled().count(),
        is_on_event_loops: scene.all(&holdup.waiters).any(|busy| busy.activity.is_event_loop),
        is_named_like_a_long_poll: scene.all(&holdup.waiters).any(|busy| busy.activity.purpose == Purpose::Either),
        full_pool: scene.pool_filled_by(&held_up),
        is_hung: at_limit.is_some() || hangs::fill_a_pool(scene, &held_up),
        limit_site: at_limit.and_then(|busy| busy.activity.site_name()).map(Into::into),
        ..Story::new(holdup.plot.clone(), holdup.site.clone(), holdup.threads, scene.dump.runtime)
    }
}
