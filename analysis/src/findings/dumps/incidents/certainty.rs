//! Tells a crowd of threads that is held up from one that is passing through.
//!
//! Sixteen threads that each make fifty quick calls a second are in those calls in every dump, just as sixteen are
//! whose calls hang. The count cannot tell them apart. What can is whether the same calls last from one dump to the
//! next, how little CPU the threads use meanwhile, and how the place looked while it was known to be quick.

use super::roster::{Busy, Progress};
use super::scene::{Holdup, Scene};
use crate::median::median;

/// One dump that shows a wait this long needs no other.
const LONG_STALL_SECONDS: f64 = 1.9;
/// A thread that has used CPU within so short a gap has waited for less than the gap.
const BURST_GAP_SECONDS: f64 = 1.5;
/// A request takes about a millisecond of CPU, so a thread that uses less of a core than this spends a third of a
/// second or more on each.
const SLOW_PACE: f64 = 0.003;
/// A new thread's first request may take this much CPU.
const WARM_CPU_SECONDS: f64 = 0.01;
/// Against the same place when it was quick, a crowd stands out when it is this many times as large, or as slow.
const LARGER: f64 = 4.0;
const SLOWER: f64 = 6.0;
/// Where there is no clock, a thread that is in one place in this many dumps in a row is taken not to have left it.
const UNCHANGED_DUMPS: usize = 5;
/// A lock's holder that is in one place in this many dumps in a row has kept it, since other threads would take turns.
const STILL_DUMPS: usize = 3;
/// A crowd of this size is not called well unless something shows that its waits are short.
const MANY_UNCLEAR: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Certainty {
    /// The threads are few, or are seen to move on.
    Passing,
    /// It may be a fault. That is believed if it lasts.
    Faint,
    /// It is a fault unless other dumps say otherwise.
    Likely,
    Sure,
}

/// How a place looks when nothing is wrong.
#[derive(Clone, Copy, Debug)]
pub(super) struct Usual {
    pub(super) threads: f64,
    pub(super) pace: Option<f64>,
}

impl Usual {
    pub(super) fn is_slow(self) -> bool {
        self.pace.is_some_and(|pace| pace < SLOW_PACE)
    }
}

/// How many threads make a crowd: when they are shown to be held up, and when nothing but their number shows it.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) fewest: usize,
    pub(super) many: usize,
}

impl Sizes {
    /// A small pool is out of action once its workers wait, however few they are.
    const OF_A_WHOLE_POOL: Self = Self { fewest: 2, many: 4 };
    const OF_EVENT_LOOPS: Self = Self { fewest: 1, many: 4 };
}

pub(super) fn pace<'a>(crowd: impl Iterator<Item = &'a Busy<'a>>) -> Option<f64> {
    median(crowd.filter(|busy| busy.progress == Progress::Working).filter_map(|busy| busy.pace))
}

/// It waits, and is seen to get on with its work between waits that are short.
pub(super) fn has_short_waits(busy: &Busy) -> bool {
    busy.is_held() && busy.is_moving() && busy.pace.is_none_or(|pace| pace >= SLOW_PACE)
}

pub(super) fn is_long_stalled(busy: &Busy) -> bool {
    busy.progress == Progress::Stalled && busy.seconds >= LONG_STALL_SECONDS
}

pub(super) fn has_stayed_put(busy: &Busy) -> bool {
    busy.is_held() && busy.dumps_on_line >= STILL_DUMPS
}

/// With no dump to compare, a thread's whole life says how it has fared. A pile-up brings in threads that were idle or
/// are new, and these have had little to do.
fn has_always_been_quick(busy: &Busy) -> bool {
    let life = busy.thread.cpu_seconds.zip(busy.thread.elapsed_seconds).filter(|_| busy.progress == Progress::Unknown);
    life.is_some_and(|(cpu, age)| cpu >= SLOW_PACE * age && cpu >= WARM_CPU_SECONDS)
}

impl Scene<'_> {
    fn is_in_a_burst(&self) -> bool {
        self.gap.is_some_and(|gap| gap <= BURST_GAP_SECONDS)
    }
}

impl Holdup {
    /// For what looks the same when all is well. It is never believed, and is told as undecided if it is at least
    /// `worth_telling`.
    pub(super) fn left_open(self, worth_telling: Certainty) -> Self {
        Self { is_unclear: self.certainty >= worth_telling, certainty: Certainty::Passing, ..self }
    }

    /// Sets its certainty from its waiters' progress.
    pub(super) fn weighed(self, scene: &Scene, sizes: Sizes) -> Self {
        let sizes = match () {
            () if scene.all(&self.waiters).any(|busy| busy.activity.is_event_loop) => Sizes::OF_EVENT_LOOPS,
            () if scene.pool_filled_by(&self.waiters).is_some() => Sizes::OF_A_WHOLE_POOL,
            () => sizes,
        };
        let usual = scene.usual(&self.cause);
        let is_crowd = self.waiters.len() >= sizes.fewest;
        let is_unusual = usual.is_none_or(|usual| self.waiters.len() as f64 > 2.0 * usual.threads);
        let certainty = if is_crowd { weigh(scene, &self.waiters, sizes, usual) } else { Certainty::Passing };
        // Threads that have all come since a dump some seconds ago may each have waited for some seconds.
        let have_no_clock =
            2 * scene.all(&self.waiters).filter(|it| it.progress != Progress::Working).count() > self.threads;
        let is_unclear =
            self.threads >= sizes.many.max(MANY_UNCLEAR) && is_unusual && have_no_clock && !scene.is_in_a_burst();
        // Workers that take turns at a slow call are caught there again by chance, though not all of them.
        let again = scene.all(&self.waiters).filter(|it| it.progress == Progress::Unchanged).count();
        let certainty =
            if is_unclear && 3 * again > self.threads { certainty.max(Certainty::Faint) } else { certainty };
        Self { certainty, is_unclear, is_worth_a_look: is_crowd && is_unusual, ..self }
    }
}

fn weigh(scene: &Scene, crowd: &[usize], Sizes { fewest, many }: Sizes, usual: Option<Usual>) -> Certainty {
    let (size, count) = (crowd.len(), |test: &dyn Fn(&Busy) -> bool| scene.all(crowd).filter(|it| test(it)).count());
    let slow_pace = match usual.and_then(|usual| usual.pace) {
        Some(pace) => SLOW_PACE.min(pace / SLOWER),
        None if scene.is_in_a_burst() => 0.0,
        None => SLOW_PACE,
    };
    let is_slow = |busy: &Busy| match busy.progress {
        Progress::Stalled => true,
        Progress::Working => busy.pace.is_some_and(|pace| pace < slow_pace),
        _ => false,
    };
    let slow = count(&is_slow);
    let quick = count(&|busy| busy.progress == Progress::Working && !is_slow(busy));
    let nearly_all = |some: usize| 10 * some >= 9 * size;
    let has_grown = usual.is_some_and(|usual| size >= many && size as f64 >= LARGER * usual.threads.max(1.0));
    let is_usual = usual.is_some_and(|usual| size as f64 <= 2.0 * usual.threads);
    if count(&is_long_stalled) >= fewest {
        Certainty::Sure
    } else if (slow >= fewest && 4 * slow >= size)
        || (has_grown && 2 * quick < size && count(&|busy| busy.progress == Progress::Arrived) < size)
        || nearly_all(count(&|busy| busy.progress == Progress::Unchanged && busy.dumps >= UNCHANGED_DUMPS))
    {
        Certainty::Likely
    } else if is_usual || 4 * count(&|busy| is_slow(busy) || !busy.is_moving()) < 3 * size {
        Certainty::Passing
    } else if size >= many && 4 * count(&has_always_been_quick) < 3 * size {
        Certainty::Likely
    } else {
        Certainty::Faint
    }
}
