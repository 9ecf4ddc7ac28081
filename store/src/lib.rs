//! Parquet blocks and the commit log that says which are live.
