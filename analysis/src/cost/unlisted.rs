//! Which profiles hold a clock's samples, among those that do not list their measures.
//!
//! The first release stored when each profile was taken and for how long, and in which windows each type has samples. A
//! process's profiles are sorted into *tracks*, each of which could be the work of one profiler: one format, one length,
//! and never two at once. The clock's track is the one that has a profile when the clock has samples, and not otherwise.

use std::collections::{BTreeMap, BTreeSet};

use super::presence::{ALIKE, is_alike, is_spread};
use super::spans::Span;
use super::{Options, ProfileTimes};

/// More profilers than this in one process cannot be told apart.
const MOST_TRACKS: usize = 64;
/// The share of windows that may disagree, since profiles get lost.
const STRAY: f64 = 0.1;

/// When a process has samples that add up over time, as opposed to gauges.
#[derive(Clone, Debug, Default)]
pub struct SampledWindows {
    pub seconds_each: f64,
    /// By measure, the starts of its windows in seconds since 1970.
    pub starts: BTreeMap<String, BTreeSet<i64>>,
}

impl SampledWindows {
    /// Those of `starts` in which `profile` may have samples.
    fn of<'a>(&self, starts: &'a BTreeSet<i64>, profile: &ProfileTimes) -> impl Iterator<Item = i64> + use<'a> {
        let (start, end) = span(profile);
        let last = if is_spread(&profile.format) { end } else { start };
        let first = ((start / self.seconds_each).floor() * self.seconds_each) as i64;
        starts.range(first..=first.max(last as i64)).copied()
    }
}

/// The profiles could be the clock's in several ways, which give different lengths of time.
#[derive(Debug)]
pub(super) struct Undecided;

fn span(profile: &ProfileTimes) -> Span {
    (profile.start, profile.start + length(profile))
}

fn length(profile: &ProfileTimes) -> f64 {
    profile.seconds.unwrap_or(0.0)
}

/// `profiles` are in order of time.
fn tracks<'a>(profiles: &[&'a ProfileTimes]) -> Result<Vec<Vec<&'a ProfileTimes>>, Undecided> {
    let mut tracks: Vec<Vec<&ProfileTimes>> = Vec::new();
    for &profile in profiles {
        let may_follow = |last: &&ProfileTimes| {
            // The chunks of one recording have any length.
            let is_like = is_spread(&profile.format) || is_alike(length(profile), length(last));
            last.format == profile.format && is_like && span(last).1 - profile.start <= ALIKE * length(profile)
        };
        let open =
            tracks.iter().enumerate().filter_map(|(at, track)| Some((at, track.last().copied().filter(may_follow)?)));
        match open.min_by(|a, b| span(b.1).1.total_cmp(&span(a.1).1)) {
            Some((at, _)) => tracks[at].push(profile),
            None if tracks.len() == MOST_TRACKS => return Err(Undecided),
            None => tracks.push(vec![profile]),
        }
    }
    Ok(tracks)
}

/// By window, the tracks that have profiles there, each with its seconds.
type Rivals = BTreeMap<i64, BTreeMap<usize, f64>>;

fn rivals(tracks: &[Vec<&ProfileTimes>], windows: &SampledWindows, starts: &BTreeSet<i64>) -> Rivals {
    let mut rivals = Rivals::new();
    for (number, track) in tracks.iter().enumerate() {
        for profile in track {
            let (start, end) = span(profile);
            for window in windows.of(starts, profile) {
                let inside = end.min(window as f64 + windows.seconds_each) - start.max(window as f64);
                let seconds = if is_spread(&profile.format) { inside } else { end - start };
                *rivals.entry(window).or_default().entry(number).or_default() += seconds;
            }
        }
    }
    rivals
}

/// Those of `profiles` in which the clock that is called `measure` ran. They state their lengths, and are in order.
pub(super) fn holders<'a>(
    profiles: &[&'a ProfileTimes],
    windows: &SampledWindows,
    measure: &str,
    options: &Options,
) -> Result<Vec<&'a ProfileTimes>, Undecided> {
    let others = windows.starts.iter().filter(|(other, _)| *other != measure);
    let others: BTreeSet<i64> = others.flat_map(|(_, starts)| starts).copied().collect();
    let Some(own) = windows.starts.get(measure).filter(|_| !others.is_empty()) else { return Ok(profiles.to_vec()) };
    let tracks = tracks(profiles)?;
    let (at_own, at_others) = (rivals(&tracks, windows, own), rivals(&tracks, windows, &others));

    // A track scores 1 for often being the only one that could hold the samples, and up to 1 for always having some.
    let score = |(number, track): (usize, &Vec<&ProfileTimes>)| {
        let present = || at_own.values().filter(|rivals| rivals.contains_key(&number));
        let is_proved = present().filter(|rivals| rivals.len() == 1).count() as f64 > STRAY * present().count() as f64;
        let with_samples = track.iter().filter(|profile| windows.of(own, profile).next().is_some()).count();
        f64::from(is_proved) + with_samples as f64 / track.len() as f64
    };
    let scores: Vec<f64> = tracks.iter().enumerate().map(score).collect();
    let is_asked =
        |number: usize| options.duration.is_some_and(|it| is_alike(length(tracks[number][0]), it.as_secs_f64()));

    let (mut winners, mut doubtful) = (BTreeMap::new(), 0);
    for (&window, rivals) in &at_own {
        let best = rivals.keys().map(|&number| scores[number]).fold(0.0, f64::max);
        let mut close = rivals.iter().map(|(&number, &seconds)| (number, seconds)).collect::<Vec<_>>();
        close.retain(|&(number, _)| scores[number] >= best - STRAY);
        if close.iter().any(|&(number, _)| is_asked(number)) {
            close.retain(|&(number, _)| is_asked(number));
        }
        let (winner, seconds) = close[0];
        // Profilers that take turns within a window look like one, unless it runs all of the time.
        let (first, is_shared) = (tracks[winner][0], rivals.len() == 1 && others.contains(&window));
        let may_take_turns = is_shared
            && !is_spread(&first.format)
            && seconds > 1.5 * length(first)
            && seconds < (1.0 - ALIKE) * windows.seconds_each;
        doubtful += usize::from(may_take_turns || !close.iter().all(|&(_, other)| is_alike(other, seconds)));
        winners.insert(window, winner);
    }
    // The first and the last window may be cut short.
    let edges = at_own.len().saturating_sub(1).min(2) as f64;
    if doubtful as f64 > (STRAY * at_own.len() as f64).max(edges.min(at_own.len() as f64 / 3.0)) {
        return Err(Undecided);
    }

    let mut holders = Vec::new();
    for (number, track) in tracks.iter().enumerate() {
        let contested = at_own.values().filter(|rivals| rivals.contains_key(&number)).count();
        let is_the_clocks = 2 * winners.values().filter(|winner| **winner == number).count() > contested;
        holders.extend(track.iter().filter(|profile| {
            if windows.of(own, profile).next().is_some() {
                return windows.of(own, profile).any(|window| winners[&window] == number);
            }
            // It found nothing, unless it alone could hold the samples of another type. A JFR chunk holds every type.
            let is_another_types = windows.of(&others, profile).any(|window| at_others[&window].len() == 1);
            is_the_clocks && (&*profile.format == "jfr" || !is_another_types)
        }));
    }
    Ok(holders)
}
