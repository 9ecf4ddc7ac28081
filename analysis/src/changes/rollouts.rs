//! When each release took over, from its share of the samples.

use std::collections::BTreeMap;

use super::History;
use super::events::Event;
use super::table::Table;

/// A rollout runs from this share of the release's highest share up to its complement.
const EDGE: f64 = 0.1;

/// A release's rise: a deploy, a canary, or a return to it.
#[derive(Clone, Debug)]
pub(super) struct Rollout {
    pub release: String,
    /// The first bucket of the rise, and the one that completes it.
    pub start: i64,
    pub end: i64,
    gain: f64,
}

pub(super) fn rollouts(history: &History, table: &Table) -> Vec<Rollout> {
    let mut by_release: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
    let mut totals = vec![0.0; table.times.len()];
    for group in &history.weights.sides[0].groups {
        let bucket = group.time.and_then(|time| table.times.binary_search(&time.micros().div_euclid(1_000_000)).ok());
        let (Some(bucket), Some(release)) = (bucket, group.values.first()) else { continue };
        by_release.entry(release).or_insert_with(|| vec![0.0; totals.len()])[bucket] += group.total();
        totals[bucket] += group.total();
    }
    let mut all = Vec::new();
    for (release, amounts) in by_release.into_iter().filter(|(release, _)| !release.is_empty()) {
        let shares: Vec<f64> = amounts.iter().zip(&totals).map(|(amount, total)| amount / total).collect();
        let highest = shares.iter().copied().fold(0.0, f64::max);
        let mut add = |start: usize, end: usize, gain: f64| {
            all.push(Rollout { release: release.into(), start: table.times[start], end: table.times[end], gain });
        };
        // A small canary is a rise too, long before the rest.
        if let Some(first) = shares.iter().position(|share| *share > 0.0).filter(|first| *first > 0) {
            add(first, first, shares[first] / 2.0);
        }
        let mut last_low = None;
        for (bucket, &share) in shares.iter().enumerate() {
            if share <= EDGE * highest {
                last_low = Some(bucket);
            } else if let Some(low) = last_low.take_if(|_| share >= (1.0 - EDGE) * highest) {
                let is_rising = |at: &usize| shares[*at] > 0.0 && shares[*at] < (1.0 - EDGE) * shares[at + 1];
                add((1..=low).rev().take_while(is_rising).last().unwrap_or(low + 1), bucket, highest);
            }
        }
    }
    all
}

/// The rollout that the event began in. Of several, the nearest, and then the largest.
pub(super) fn coinciding<'a>(rollouts: &'a [Rollout], event: &Event) -> Option<&'a Rollout> {
    // A slow rise shows only some time after its start.
    let slack = event.slack.max((event.settled - event.start) / 8);
    let distance = |it: &Rollout| (it.start - event.start).max(event.start - it.end).max(0);
    let near = rollouts.iter().filter(|rollout| distance(rollout) <= slack);
    near.min_by(|a, b| distance(a).cmp(&distance(b)).then(b.gain.total_cmp(&a.gain)))
}
