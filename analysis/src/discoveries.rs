//! Benjamini and Hochberg's procedure, which bounds the share of false alarms among many tests.
//!
//! Both functions take *weighted* p-values, the smallest first. Each is multiplied by the number of tests, so tests that
//! are plainly not significant need not be listed.

/// How many of the first are significant at this false discovery rate.
pub(crate) fn significant(weighted: impl IntoIterator<Item = f64>, rate: f64) -> usize {
    (1..).zip(weighted).filter(|&(rank, p)| p <= rate * rank as f64).last().map_or(0, |(rank, _)| rank)
}

/// For each, the lowest false discovery rate at which it is significant.
pub(crate) fn q_values(weighted: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let (mut values, mut least) = (Vec::from_iter(weighted), 1.0_f64);
    for (at, value) in values.iter_mut().enumerate().rev() {
        least = least.min(*value / (at + 1) as f64);
        *value = least;
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_test_carries_the_ones_before_it() {
        let weighted = [0.125, 0.375, 0.375, 8.0];
        assert_eq!(q_values(weighted), [0.125, 0.125, 0.125, 1.0]);
        assert_eq!([0.1, 0.125, 1.0].map(|rate| significant(weighted, rate)), [0, 3, 3]);
    }
}
