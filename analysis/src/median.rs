//! The middle of some numbers, and their spread around it.

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    let count = Some(values.len()).filter(|count| *count > 0)?;
    let (below, &mut upper, _) = values.select_nth_unstable_by(count / 2, f64::total_cmp);
    let lower = below.iter().copied().max_by(f64::total_cmp).filter(|_| count.is_multiple_of(2));
    Some((upper + lower.unwrap_or(upper)) / 2.0)
}

/// The standard deviation, estimated from the distances of values to their centre in a way that a few wild ones do not move.
pub(crate) fn robust_deviation(distances: impl IntoIterator<Item = f64>) -> Option<f64> {
    /// For normal noise, the standard deviation is this many times the median distance: 1 / Φ⁻¹(0.75).
    const NORMAL_RATIO: f64 = 1.4826;
    Some(NORMAL_RATIO * median(distances)?)
}
