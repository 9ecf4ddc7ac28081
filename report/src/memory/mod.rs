//! The text and charts of `tepui memory`.
