//! Composing, scheduling and delivering reports.

pub mod memory;
pub mod scheduled;
