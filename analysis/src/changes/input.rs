//! What [`judge`](super::judge) is given.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use tepui_schemas::TimeRange;

use super::{DAY, HOUR};
use crate::regression::ComparisonOptions;
use crate::stacks::Weights;

/// How much history is read before the range that was asked about. It holds each hour of the week twice.
pub const BASELINE: Duration = Duration::from_secs(14 * DAY as u64);
/// Less than this is a capture and no history, so `findings` has no row about it.
pub const SHORTEST_HISTORY: Duration = Duration::from_secs(2 * HOUR as u64);

/// Each divides a day. From an hour up, each is a multiple of a rollup's step.
const SHORT_STEPS: [i64; 6] = [60, 120, 300, 600, 900, 1_800];
const LONG_STEPS: [i64; 6] = [HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY];
/// Steps under an hour cannot use rollups, so they end at three days. Hours last for two months.
const MOST_SHORT_STEPS: i64 = 144;
const MOST_LONG_STEPS: i64 = 1_500;

/// The length of a bucket, for a history of this length.
pub fn step_for(history: TimeRange) -> Duration {
    let length = history.from.seconds_until(history.to) as i64;
    let short = SHORT_STEPS.into_iter().find(|step| length <= step * MOST_SHORT_STEPS);
    let long = LONG_STEPS.into_iter().find(|step| length <= step * MOST_LONG_STEPS);
    Duration::from_secs(short.or(long).unwrap_or(DAY) as u64)
}

/// One service's samples of one type.
#[derive(Clone, Debug)]
pub struct History {
    pub service: String,
    pub sample_type: String,
    /// Grouped by release and by `step`.
    pub weights: Weights<1>,
    pub step: Duration,
    /// Only changes whose time is in this are listed.
    pub asked: TimeRange,
    /// What one sample weighs, for weights that come without a count.
    pub value_per_sample: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ChangeOptions {
    pub false_discovery_rate: f64,
    /// Changes below this share of the service are left out, however certain.
    pub min_change: f64,
}

impl From<ComparisonOptions> for ChangeOptions {
    fn from(options: ComparisonOptions) -> Self {
        Self { false_discovery_rate: options.false_discovery_rate, min_change: options.min_change }
    }
}

impl Default for ChangeOptions {
    fn default() -> Self {
        ComparisonOptions::default().into()
    }
}

/// `min_change=0.001,fdr=0.05`
impl FromStr for ChangeOptions {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut names = text.split(',').filter_map(|setting| setting.split('=').next()).map(str::trim);
        match names.find(|name| !["", "min_change", "fdr"].contains(name)) {
            Some(name) => Err(format!("{name:?} is not an option; use min_change or fdr")),
            None => text.parse::<ComparisonOptions>().map(Self::from),
        }
    }
}

/// Text that parses back to the same options. The defaults are empty.
impl fmt::Display for ChangeOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { false_discovery_rate, min_change } = *self;
        ComparisonOptions { false_discovery_rate, min_change, ..Default::default() }.fmt(f)
    }
}
