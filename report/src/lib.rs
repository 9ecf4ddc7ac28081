//! Pictures, exports, reports and their delivery.
