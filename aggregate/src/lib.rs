//! Consumes the log into blocks, and keeps the store compact.

mod batch;
mod direct;

pub use batch::Flushed;
pub use direct::DirectWriter;
