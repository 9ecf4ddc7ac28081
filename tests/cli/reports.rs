//! Regressions and reports.
