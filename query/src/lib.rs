//! SQL tables, table functions and the analyses behind them.
