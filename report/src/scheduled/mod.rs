//! Reports on a schedule, and their delivery.
