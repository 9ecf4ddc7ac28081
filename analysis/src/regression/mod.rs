//! Decides what got more expensive between two sets of profiles. Nothing here does I/O.
//!
//! The two sides are the *base* and the *head*. Each is cut into *units of evidence*: independent observations of the
//! service, such as its hosts. A change counts only if it is larger than units of one side differ from each other.
//!
//! [`judge`] works in these steps, one module each:
//!
//! 1. `table` groups the data into units: hosts where there are enough, or else processes or stretches of time.
//! 2. `frames` gives each stack to the own function nearest its leaf. `calls` leaves out the functions that only one side
//!    has, so that renames and inlining cancel.
//! 3. `scale` finds each unit's load, so that more traffic changes nothing.
//! 4. `noise` learns how much units differ, and tests any set of stacks against that, less its `load_trend`.
//! 5. `outliers` sets aside a function's cost on a host that disagrees with its peers.
//! 6. `candidates` finds the sets of stacks that changed, and `jumps` vetoes those that a JIT may have moved.
//! 7. `blame` explains them one at a time. It asks `extent` how far a change reaches, `libraries` whether a library is its
//!    cause, and `shifts` whether its cost only moved. `background` adds what it costs the collector.
//! 8. `service` looks at the load itself, where the traffic is known.
//!
//! Afterwards, `recurrence` takes off what the same hours show on earlier days.
//!
//! Some constants come from the statistics, and say so. The rest are judgements. `tepui calibrate` measures how often
//! the whole is right on made-up fleets, and the lab on real programs, so run both before and after changing one.

mod background;
mod blame;
mod blamed;
pub mod calibration;
mod calls;
mod candidates;
mod closures;
mod extent;
mod frames;
mod input;
mod judge;
mod jumps;
mod lens;
mod libraries;
mod load_trend;
mod noise;
mod notes;
mod outcome;
mod outliers;
mod plan;
mod recurrence;
mod rows;
mod scale;
mod service;
mod shifts;
mod table;
#[cfg(test)]
mod tests;

pub use input::{Comparison, ComparisonOptions, ComparisonSide, Library, ProcessWindow, StackCost, ValueMeaning};
pub use judge::{ComparisonOutcome, judge};
pub(crate) use notes::NOT_CLEAR;
use outcome::WHOLE_SERVICE;
pub use outcome::{Cause, Confidence, CostChange, Details, EvidenceUnit, Part, Recurrence, Verdict};
pub use plan::{Pair, Plan, ROLLED_BACK_AFTER_SECONDS, arguments, last_of, of_service};
pub use recurrence::{EarlierDay, earlier_days};
pub use rows::{Overall, RegressionFlameRow, RegressionRow, ReleaseRow, SummaryRow};
pub use table::AMPLE_UNITS;

/// Indexes of the two sides in every `[T; 2]` here.
const BASE: usize = 0;
const HEAD: usize = 1;
