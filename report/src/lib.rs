//! Pictures, exports, reports and their delivery.

pub mod export;
pub mod flame;
pub mod locks;
pub mod memory;
pub mod rows;
pub mod scheduled;
