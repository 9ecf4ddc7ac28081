//! Decides what got more expensive between two sets of profiles. Nothing here does I/O.
//!
//! [`judge`] works in these steps, one module each:
//!
//! 1. `calls` splices out functions that only one side has, so renames and inlining cancel.
//! 2. `table` groups the data into units of evidence: hosts, where there are enough.
//! 3. `scale` finds each unit's load, so more traffic changes nothing.
//! 4. `noise` learns how much units differ, and tests any set of stacks against that.
//! 5. `outliers` sets aside a function's cost on a host that disagrees with its peers.
//! 6. `blame` explains the significant changes one at a time; `shifts` tells moved cost from new.
//! 7. `service` looks at the load itself, where the traffic is known.

mod blame;
pub mod calibration;
mod calls;
mod input;
mod judge;
mod noise;
mod outcome;
mod outliers;
mod plan;
mod rows;
mod scale;
mod service;
mod shifts;
mod table;
#[cfg(test)]
mod tests;

pub use input::{Cell, Comparison, Measure, Options, Side, Unit};
pub use judge::{Judgement, judge};
pub use outcome::{Cause, Context, Evidence, Finding, Verdict, WHOLE_SERVICE};
pub use plan::{Pair, Plan, arguments, last_of, of_service};
pub use rows::{Overall, RegressionFlameRow, RegressionRow, ReleaseRow, SummaryRow};
pub use table::AMPLE_UNITS;

/// Indexes of the two sides in every `[T; 2]` here.
const BASE: usize = 0;
const HEAD: usize = 1;
