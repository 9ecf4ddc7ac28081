//! SQL tables, table functions and the analyses behind them.

mod locks;
mod memory;
pub mod regression;
