//! Follows one cause through one process's dumps, and decides when to believe it and when it is over.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tepui_schemas::{ProfileId, Timestamp};

use super::super::history::History;
use super::certainty::{Certainty, Usual};
use super::scene::Cause;
use super::story::Story;
use crate::findings::Kind;

/// A cause is believed once it is likely in so many of the last so many dumps,
const LIKELY_AMONG: [(u32, u32); 2] = [(3, 4), (6, 16)];
/// or at least faint in this many in a row.
const FAINT_IN_A_ROW: usize = 5;
/// Loading code holds threads up for less than this.
const WARM_UP_SECONDS: f64 = 10.0;
/// Clients that began together finish together, so one dump can catch a slow call's whole crowd just arrived.
const GRACE_SECONDS: f64 = 10.0;
/// Slow calls that began together also end together, so a dump may see them all move on. A slow crowd is therefore
/// not usual if it stalls before this many dumps have seen it move on.
const DUMPS_ON_TRIAL: usize = 4;
/// A cause that is back within this has not been over.
const SAME_INCIDENT_SECONDS: f64 = 600.0;
/// The site that a finding names is the one that has held up most threads, with older dumps counting for less.
const HALF_LIFE_SECONDS: f64 = 300.0;
const MOST_TELLINGS: usize = 16;

/// A cause in one dump.
pub(super) struct Sign {
    pub(super) certainty: Certainty,
    pub(super) is_warm_up: bool,
    pub(super) crowd: Usual,
    pub(super) explains: Vec<Cause>,
    /// `None` for what is shown to be only passing.
    pub(super) story: Option<Story>,
}

/// The largest recent sighting with one site.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Telling {
    pub(super) weight: f64,
    pub(super) dump_id: ProfileId,
    pub(super) time: Timestamp,
    pub(super) story: Story,
}

/// A stretch of time for which a cause was seen.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Spell {
    pub(super) first: Timestamp,
    pub(super) last: Timestamp,
    pub(super) is_open: bool,
    pub(super) is_believed: bool,
    pub(super) tellings: Vec<Telling>,
    pub(super) explains: BTreeSet<Cause>,
    /// Of this spell and all others of its cause. It is empty until the last dump is in.
    pub(super) history: History,
}

#[derive(Default)]
pub(super) struct Record {
    pub(super) usual: Option<Usual>,
    /// How many dumps that was learnt from.
    usual_dumps: usize,
    last_stall: Option<Timestamp>,
    /// Since it was last absent.
    current: Option<Spell>,
    /// The last that was believed and is over.
    earlier: Option<Spell>,
    /// The last that was not believed, while nothing has shown it to have been harmless.
    glimpse: Option<Spell>,
    /// The last dump, if it could not tell whether a crowd was held up.
    unclear: Option<Spell>,
    history: History,
    /// A bit for each of the last dumps, the newest lowest.
    likely: u16,
    likely_dumps: usize,
    faint_in_a_row: usize,
    passing_in_a_row: usize,
}

impl Record {
    pub(super) fn bytes(&self) -> usize {
        let spells = [&self.current, &self.earlier, &self.glimpse, &self.unclear].into_iter().flatten();
        size_of::<Self>() + self.history.bytes() + spells.map(|spell| 1024 * spell.tellings.len()).sum::<usize>()
    }

    /// `dumps` is how many the process has had.
    pub(super) fn is_worth_keeping(&self, dumps: usize) -> bool {
        let is_recent = self.current.is_some() || self.unclear.is_some() || self.likely > 0;
        is_recent || self.usual.is_some() || self.earlier.is_some() || 2 * self.likely_dumps >= dumps
    }

    pub(super) fn see(&mut self, sign: Sign, dump_id: ProfileId, time: Timestamp) {
        self.unclear = None;
        let story = match sign.story {
            Some(story) if sign.certainty > Certainty::Passing => story,
            unclear => {
                self.see_passing(sign.crowd, time, unclear.is_none());
                if let Some(story) = unclear {
                    self.unclear.insert(Spell::starting(time)).add(story, dump_id, time);
                }
                return;
            }
        };
        if sign.certainty >= Certainty::Likely && story.stalled_seconds.is_some() {
            self.see_stall(time);
        }
        self.history.add(time, story.threads + story.behind);
        let spell = self.current.get_or_insert_with(|| Spell::starting(time));
        spell.add(story, dump_id, time);
        spell.explains.extend(sign.explains);
        self.passing_in_a_row = 0;
        if sign.is_warm_up && spell.first.seconds_until(time) < WARM_UP_SECONDS {
            return;
        }
        let is_likely = sign.certainty >= Certainty::Likely;
        self.likely = self.likely << 1 | u16::from(is_likely);
        self.likely_dumps += usize::from(is_likely);
        self.faint_in_a_row += 1;
        let is_back = self.earlier.as_ref().is_some_and(|it| it.last.seconds_until(time) <= SAME_INCIDENT_SECONDS);
        spell.is_believed |= sign.certainty == Certainty::Sure
            || (is_likely && is_back)
            || self.faint_in_a_row >= FAINT_IN_A_ROW
            || LIKELY_AMONG.iter().any(|(some, all)| (u32::from(self.likely) % (1 << all)).count_ones() >= *some);
        if spell.is_believed
            && let Some(earlier) = self.earlier.take().filter(|_| is_back)
        {
            spell.continues(earlier);
        }
    }

    fn see_stall(&mut self, time: Timestamp) {
        self.last_stall = Some(time);
        if self.usual_dumps < DUMPS_ON_TRIAL && self.usual.is_some_and(Usual::is_slow) {
            (self.usual, self.usual_dumps) = (None, 0);
        }
    }

    /// Threads are at the place, and are not shown to be held up there.
    fn see_passing(&mut self, crowd: Usual, time: Timestamp, is_shown_quick: bool) {
        let is_in_grace = |spell: &Spell| {
            spell.is_believed
                && spell.last.seconds_until(time) <= GRACE_SECONDS
                && spell.tellings.iter().any(|it| 2.0 * crowd.threads > it.story.threads as f64)
        };
        if self.current.as_ref().is_some_and(is_in_grace) {
            return;
        }
        let in_a_row = self.passing_in_a_row + 1;
        let was_as_large =
            |spell: &Spell| spell.tellings.iter().all(|it| 2.0 * crowd.threads > it.story.threads as f64);
        let (is_the_same_crowd, likely) = (self.current.as_ref().is_some_and(was_as_large), self.likely);
        self.miss();
        self.passing_in_a_row = in_a_row;
        if is_the_same_crowd {
            // One such dump takes nothing from those before it, if more like them follow.
            (self.likely, self.likely_dumps) = (likely, if is_shown_quick { 0 } else { self.likely_dumps / 2 });
        }
        let has_just_stalled = self.last_stall.is_some_and(|stall| stall.seconds_until(time) <= GRACE_SECONDS);
        let is_between_stalls = has_just_stalled && crowd.is_slow() && self.usual.is_none();
        // The first sight of a pile-up also passes, since its threads have just arrived.
        if is_shown_quick && !is_between_stalls && (in_a_row >= 2 || crowd.threads <= 2.0) {
            let before = self.usual.unwrap_or(crowd);
            let towards = |before: f64, now: f64| before + (now - before) / 4.0;
            let pace = before.pace.zip(crowd.pace).map(|(before, now)| towards(before, now));
            let threads = towards(before.threads, crowd.threads);
            self.usual = Some(Usual { threads, pace: pace.or(before.pace).or(crowd.pace) });
            self.usual_dumps += 1;
        }
    }

    /// A dump that could have shown the cause does not.
    pub(super) fn miss(&mut self) {
        (self.likely, self.faint_in_a_row, self.passing_in_a_row) = (self.likely << 1, 0, 0);
        self.unclear = None;
        if let Some(spell) = self.current.take() {
            let kept = if spell.is_believed { &mut self.earlier } else { &mut self.glimpse };
            *kept = Some(Spell { is_open: false, ..spell });
        }
    }

    /// What is known of the cause after a process's last dump: a spell that is believed, or else one that is still open.
    ///
    /// Someone who takes one or two dumps of an outage gets no third. So a cause that is likely in half of all the dumps
    /// is believed too.
    pub(super) fn finish(self, kind: Kind, dumps: usize) -> Option<Spell> {
        let is_in_half = 2 * self.likely_dumps >= dumps;
        // Every JVM's threads queue for classes as it starts, and that leaves no doubt.
        let has_counted = self.faint_in_a_row > 0 || kind != Kind::Contention;
        let spell = match (self.current, self.earlier, self.glimpse) {
            (Some(spell), ..) if spell.is_believed || is_in_half => Some(Spell { is_believed: true, ..spell }),
            (_, Some(earlier), _) => Some(earlier),
            (None, None, Some(glimpse)) if is_in_half => Some(Spell { is_believed: true, ..glimpse }),
            (current, ..) => current.filter(|_| has_counted).or(self.unclear),
        };
        spell.map(|spell| Spell { history: self.history, ..spell })
    }
}

impl Spell {
    pub(super) fn starting(time: Timestamp) -> Self {
        let (tellings, explains, history) = Default::default();
        Self { first: time, last: time, is_open: true, is_believed: false, tellings, explains, history }
    }

    pub(super) fn add(&mut self, story: Story, dump_id: ProfileId, time: Timestamp) {
        let fading = 0.5_f64.powf(self.last.seconds_until(time) / HALF_LIFE_SECONDS);
        self.tellings.iter_mut().for_each(|telling| telling.weight *= fading);
        (self.first, self.last) = (self.first.min(time.plus_micros((-1e6 * story.seconds_before()) as i64)), time);
        self.tell(Telling { weight: story.threads as f64, dump_id, time, story });
    }

    fn tell(&mut self, new: Telling) {
        let Some(known) = self.tellings.iter_mut().find(|known| known.story.site == new.story.site) else {
            self.tellings.sort_by(|a, b| b.weight.total_cmp(&a.weight));
            self.tellings.truncate(MOST_TELLINGS - 1);
            return self.tellings.push(new);
        };
        let weight = known.weight + new.weight;
        // A crowd's size wavers, and the later dump knows better how long it has waited.
        let is_as_large = 5 * new.story.threads >= 4 * known.story.threads;
        if new.time >= known.time && (is_as_large || known.time.seconds_until(new.time) > SAME_INCIDENT_SECONDS) {
            *known = new;
        }
        known.weight = weight;
    }

    fn continues(&mut self, earlier: Self) {
        self.first = earlier.first;
        self.explains.extend(earlier.explains);
        earlier.tellings.into_iter().for_each(|telling| self.tell(telling));
    }
}
