//! Consumes the log into blocks, and keeps the store compact.

mod aggregator;
mod batch;
mod direct;
mod metric;
mod overflow;
mod stall;
mod upkeep;

pub use aggregator::{Aggregator, AggregatorConfig, AggregatorError, AggregatorStats};
pub use batch::Flushed;
pub use direct::DirectWriter;
pub use metric::Metric;
pub use stall::{Stall, StallDetector};
pub use upkeep::{Compactor, CompactorConfig, CompactorStats, DeleteMode, Deleted, IdleRule, Retention, delete};
