//! Exactly once under faults.
