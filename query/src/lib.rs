//! SQL over a store: the tables, the table functions, and the analyses behind them.
//!
//! [`Engine`] pins a snapshot for each query and plans it with DataFusion. Tables are scanned
//! block by block. Table functions add up integers with our own kernels and look names up last.

mod answer;
mod app_frames;
mod cluster;
mod context;
mod engine;
mod error;
mod functions;
mod guard;
mod locks;
mod median;
mod memory;
pub mod regression;
mod scan;
mod series;
mod stacks;
#[cfg(test)]
mod testing;
mod weights;

pub use answer::{Answer, Sql, literal};
pub use app_frames::{AppFrames, Prefixes};
pub use cluster::Peers;
pub use engine::Slice;
pub use engine::{Batches, Engine, EngineConfig, Limits};
pub use error::QueryError;
pub use functions::wait_types;
pub use memory::units;
