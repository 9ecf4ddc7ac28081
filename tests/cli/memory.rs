//! `tepui memory`.
