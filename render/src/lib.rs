//! Turns typed results into text, tables, pictures and exports. Nothing here judges, or runs a query.

pub mod changes;
pub mod cost;
pub mod export;
pub mod findings;
pub mod flame;
pub mod heap;
pub mod locks;
pub mod memory;
pub mod regressions;
pub mod rows;
pub mod source;
pub mod threads;
