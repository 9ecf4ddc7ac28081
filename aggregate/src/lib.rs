//! Consumes the log into blocks, and keeps the store compact.
