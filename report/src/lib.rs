//! Pictures, exports, reports and their delivery.

pub mod memory;
pub mod rows;
pub mod scheduled;
