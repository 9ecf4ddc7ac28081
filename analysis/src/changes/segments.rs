//! Cuts a series where its level changes: binary segmentation, which also tries a stretch in the middle against the rest,
//! since a short rise hardly moves the level of either half.

use std::ops::Range;

use super::series::RunningSums;

/// The gain in fit that pays for one cut, and for the two around a stretch. Pure noise reaches either in about one
/// series of several hundred. What is cut is only a candidate, and is tested later.
const ONE_CUT: f64 = 18.0;
const TWO_CUTS: f64 = 26.0;
/// A series with more is noise.
const MOST_CUTS: usize = 48;

/// The first point of each segment but the first, in order.
pub(super) fn cuts(sums: &RunningSums, count: usize) -> Vec<usize> {
    let mut edges = vec![0, count];
    let mut open = std::collections::VecDeque::new();
    open.push_back(0..count);
    while let Some(range) = open.pop_front().filter(|_| edges.len() < MOST_CUTS) {
        let one = best_cut(sums, range.clone()).map(|(at, gain)| (vec![at], gain - ONE_CUT));
        let two = best_stretch(sums, range.clone()).map(|(it, gain)| (vec![it.start, it.end], gain - TWO_CUTS));
        let best = one.into_iter().chain(two).max_by(|a, b| a.1.total_cmp(&b.1));
        if let Some((found, _)) = best.filter(|(_, profit)| *profit > 0.0) {
            let bounds = [&[range.start][..], &found, &[range.end]].concat();
            open.extend(bounds.windows(2).map(|pair| pair[0]..pair[1]));
            edges.extend(found);
        }
    }
    edges.sort_unstable();
    settle(sums, &mut edges);
    edges[1..edges.len() - 1].to_vec()
}

/// An early cut was placed without knowing the later ones. Moves each to its best place, and drops those left idle.
fn settle(sums: &RunningSums, edges: &mut Vec<usize>) {
    loop {
        let mut weakest = (0, TWO_CUTS / 2.0);
        for at in 1..edges.len() - 1 {
            let Some((cut, gain)) = best_cut(sums, edges[at - 1]..edges[at + 1]) else { continue };
            edges[at] = cut;
            if gain < weakest.1 {
                weakest = (at, gain);
            }
        }
        if weakest.0 == 0 {
            return;
        }
        edges.remove(weakest.0);
    }
}

fn best_cut(sums: &RunningSums, range: Range<usize>) -> Option<(usize, f64)> {
    let fit = |at: usize| (at, sums.over(range.start..at).fit() + sums.over(at..range.end).fit());
    let (at, best) = (range.start + 1..range.end).map(fit).max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some((at, best - sums.over(range).fit()))
}

/// Tries lengths that grow by half, at places a quarter of the length apart. [`settle`] finds the exact ends.
fn best_stretch(sums: &RunningSums, range: Range<usize>) -> Option<(Range<usize>, f64)> {
    let whole = sums.over(range.clone());
    let level = whole.level();
    let (mut best, mut length) = (None::<(Range<usize>, f64)>, 1);
    while length + 2 <= range.len() {
        for start in (range.start + 1..range.end - length).step_by(length.div_ceil(4)) {
            let inside = sums.over(start..start + length);
            let (rest, expected) = (whole.minus(inside), inside.expected * level);
            // Twice Pearson's χ² is never below the gain, and takes no logarithm.
            let bound = 2.0 * (inside.count - expected).powi(2) * whole.expected;
            let to_beat = best.as_ref().map_or(TWO_CUTS, |(_, gain)| *gain);
            if bound > to_beat * expected * rest.expected && inside.gain(rest) > to_beat {
                best = Some((start..start + length, inside.gain(rest)));
            }
        }
        length += length.div_ceil(2);
    }
    best
}
