//! For how long one clock of one process was read, and in which time the process is taken to have run.
//!
//! The two differ for a profiler that runs part of the time. Ten seconds of each minute stand for the whole minute, but
//! the hours between two runs of a job stand for nothing.

use std::collections::BTreeMap;

use super::spans::{Span, Spans};
use super::unlisted::{Undecided, holders};
use super::{CPU_TYPES, Options, Process, ProfileTimes};
use crate::median::median;

/// Fewer profiles show no schedule, and are single captures.
const FEWEST_ON_A_SCHEDULE: usize = 3;
/// A pause is bridged up to this many usual ones, which allows for a profile or two that were lost.
const USUAL_PAUSES_BRIDGED: f64 = 4.0;
/// Profiles that are further apart than this are separate runs, however regular.
const LONGEST_PAUSE: f64 = 2.0 * 3_600.0;
/// Lengths and intervals that differ by less than this share are alike.
pub(super) const ALIKE: f64 = 0.25;

/// Formats that can hold CPU samples, for profiles that do not say what they hold.
#[rustfmt::skip]
const CPU_FORMATS: [&str; 10] = [
    "jfr", "pprof", "otlp", "perf", "cpuprofile", "speedscope", "folded", "async-profiler", "bpftrace", "dtrace",
];
/// These store each sample under its own minute, so a range can cut through a profile.
const SPREAD_FORMATS: [&str; 3] = ["jfr", "perf", "otlp"];
/// These have no time of their own, so two that overlap may only have been copied together.
const UNDATED_FORMATS: [&str; 5] = ["cpuprofile", "speedscope", "async-profiler", "bpftrace", "dtrace"];

#[derive(Clone, Debug, Default)]
pub(super) struct Presence {
    pub(super) running: Spans,
    pub(super) profiled_seconds: f64,
    /// From the start of one profile to that of the next, if they are on a schedule.
    pub(super) cadence: Option<f64>,
    /// Its profiles state no length, and each is taken to last until the next.
    pub(super) is_guessed: bool,
    /// Its profiles overlap as one process's cannot, so several share its labels.
    pub(super) is_shared: bool,
}

impl Presence {
    /// Of the clock that its `profiles` call `measure`, within `range`. `None` if nothing says how long it was read.
    pub(super) fn of(
        process: &Process,
        profiles: &[&ProfileTimes],
        measure: &str,
        range: Span,
        options: &Options,
    ) -> Option<Self> {
        let stated = |profile: &ProfileTimes| profile.seconds.or(options.duration.map(|span| span.as_secs_f64()));
        let is_guessed = profiles.iter().any(|profile| stated(profile).is_none());
        let guess = median(profiles.iter().filter_map(|it| stated(it))).or_else(|| {
            let intervals = intervals(profiles.iter().map(|profile| profile.start));
            usual(&intervals).filter(|&usual| usual <= LONGEST_PAUSE && is_regular(&intervals, usual))
        });
        let mut by_format: BTreeMap<&str, Vec<Span>> = BTreeMap::new();
        for profile in profiles {
            let span = (profile.start, profile.start + stated(profile).or(guess)?);
            by_format.entry(&profile.format).or_default().push(span);
        }

        let (mut presence, mut running) = (Self { is_guessed, ..Self::default() }, Vec::new());
        for (format, mut spans) in by_format {
            spans.extend(idle_spans(process, measure, format, &spans));
            spans.sort_by(|a, b| a.0.total_cmp(&b.0));
            let schedule = Schedule::of(&spans, format);
            let is_spread = is_spread(format);
            spans.retain(|&(start, end)| start < range.1 && if is_spread { end > range.0 } else { start >= range.0 });
            if is_spread {
                spans.iter_mut().for_each(|span| *span = (span.0.max(range.0), span.1.min(range.1)));
            }
            let read: Spans = spans.iter().copied().collect();
            let added: f64 = spans.iter().map(|(start, end)| end - start).sum();
            // Profiles with no time of their own have no length either, unless they come from a client.
            let is_undated = UNDATED_FORMATS.contains(&format) || profiles.iter().all(|it| it.seconds.is_none());
            presence.is_shared |= !is_undated && added > read.seconds() * (1.0 + ALIKE);
            presence.profiled_seconds += if is_undated { added } else { read.seconds() };
            presence.cadence = presence.cadence.or(schedule.map(|schedule| schedule.cadence));
            running.extend(schedule.map_or_else(|| read.iter().collect(), |schedule| schedule.bridge(&read)));
        }
        presence.running = running.into_iter().collect();
        (presence.profiled_seconds > 0.0).then_some(presence)
    }
}

fn lists(profile: &ProfileTimes, is_wanted: impl FnMut(&str) -> bool) -> bool {
    profile.measures.as_deref().is_some_and(|measures| measures.split(' ').any(is_wanted))
}

fn has_cpu(profile: &ProfileTimes) -> bool {
    lists(profile, |measure| measure.split(':').next().is_some_and(|name| CPU_TYPES.contains(&name)))
}

pub(super) fn is_spread(format: &str) -> bool {
    SPREAD_FORMATS.contains(&format)
}

/// Among the profiles that do not say what they hold, a heap profile has no length and a CPU profile nearly always has one.
pub(super) fn is_unlisted(profile: &ProfileTimes) -> bool {
    profile.measures.is_none() && profile.seconds.is_some() && CPU_FORMATS.contains(&&*profile.format)
}

/// The profiles of the clock that they call `measure`, in order of time.
pub(super) fn profiles_with<'a>(
    process: &'a Process,
    measure: &str,
    options: &Options,
) -> Result<Vec<&'a ProfileTimes>, Undecided> {
    let by_start = |a: &&ProfileTimes, b: &&ProfileTimes| a.start.total_cmp(&b.start);
    let mut unlisted: Vec<_> = process.profiles.iter().filter(|profile| is_unlisted(profile)).collect();
    unlisted.sort_by(by_start);
    let mut found = holders(&unlisted, &process.windows, measure, options)?;
    found.extend(process.profiles.iter().filter(|profile| lists(profile, |it| it == measure)));
    if found.is_empty() {
        // A profile that came in parts lists only what its first part has.
        let possible = process.profiles.iter().filter(|profile| CPU_FORMATS.contains(&&*profile.format));
        found.extend(possible.filter(|profile| !has_cpu(profile) && !is_unlisted(profile)));
    }
    found.sort_by(by_start);
    Ok(found)
}

/// The profiles in which the clock ran and found nothing. An empty profile does not say what it would have held, so it
/// counts only if it has the length of the `busy` ones and stands where one of those is missing.
fn idle_spans(process: &Process, measure: &str, format: &str, busy: &[Span]) -> Vec<Span> {
    let Some(length) = median(busy.iter().map(|(start, end)| end - start)) else {
        return Vec::new();
    };
    let of_format = || process.profiles.iter().filter(|profile| &*profile.format == format);
    // One chunk of a recording holds every type.
    let is_idle = |it: &&ProfileTimes| it.measures.as_deref().is_some_and(|all| all.is_empty() || format == "jfr");
    let has_others = of_format().any(|it| it.measures.is_some() && !is_idle(&it) && !lists(it, |it| it == measure));
    let cadence = usual(&intervals(busy.iter().map(|span| span.0))).unwrap_or(f64::INFINITY);
    let least_apart = (1.0 - ALIKE) * if has_others { cadence } else { length };

    let candidates = of_format().filter(is_idle).filter(|profile| !has_cpu(profile));
    let mut idle: Vec<Span> = candidates
        .filter_map(|profile| {
            Some((profile.start, profile.start + profile.seconds.filter(|&it| is_alike(it, length))?))
        })
        .filter(|&(start, _)| {
            let next = busy.partition_point(|span| span.0 <= start - least_apart);
            busy.get(next).is_none_or(|span| span.0 >= start + least_apart)
        })
        .collect();
    idle.sort_by(|a, b| a.0.total_cmp(&b.0));
    idle.dedup_by(|later, kept| later.0 - kept.0 < least_apart);
    idle
}

#[derive(Clone, Copy)]
struct Schedule {
    cadence: f64,
    /// The usual time from the end of one profile to the start of the next.
    pause: f64,
}

impl Schedule {
    /// `spans` are in order of their starts.
    fn of(spans: &[Span], format: &str) -> Option<Self> {
        let intervals = intervals(spans.iter().map(|span| span.0));
        let interval = usual(&intervals)?;
        let length = median(spans.iter().map(|(start, end)| end - start))?;
        let pause = median(spans.windows(2).map(|pair| (pair[1].0 - pair[0].1).max(0.0)))?;
        // A profiler that never stops may send nothing while it finds nothing. Its profiles then start at whole
        // multiples of their length, but at no steady interval.
        let is_on_grid = intervals.iter().all(|interval| (interval / length - (interval / length).round()).abs() < 0.1);
        let never_stops = format == "otlp" || (is_on_grid && !is_regular(&intervals, interval));
        Some(match never_stops || pause > LONGEST_PAUSE {
            true => Self { cadence: length, pause: 0.0 },
            false => Self { cadence: length + pause, pause },
        })
    }

    fn bridge(self, read: &Spans) -> Vec<Span> {
        let longest = (USUAL_PAUSES_BRIDGED * self.pause).min(LONGEST_PAUSE);
        let next_starts = read.iter().skip(1).map(|span| span.0).chain([f64::INFINITY]);
        let bridged =
            |((start, end), next): (Span, f64)| (start, if next - end <= longest { next } else { end + self.pause });
        read.iter().zip(next_starts).map(bridged).collect()
    }
}

/// Between starts that are in order. Those within a second of each other are parts or copies of one profile.
fn intervals(starts: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    starts.clone().zip(starts.skip(1)).map(|(start, next)| next - start).filter(|interval| *interval >= 0.9).collect()
}

fn usual(intervals: &[f64]) -> Option<f64> {
    median(intervals.iter().copied()).filter(|_| intervals.len() + 1 >= FEWEST_ON_A_SCHEDULE)
}

pub(super) fn is_alike(value: f64, usual: f64) -> bool {
    (value - usual).abs() <= ALIKE * usual
}

fn is_regular(intervals: &[f64], usual: f64) -> bool {
    3 * intervals.iter().filter(|&&interval| is_alike(interval, usual)).count() >= 2 * intervals.len()
}
