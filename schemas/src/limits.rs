//! Bounds on one profile. They are far above real use, and exist so that no input can exhaust memory.

/// Frames in one stack.
pub const STACK_DEPTH: usize = 65_536;
/// Labels on one profile, and again on one series.
pub const LABELS: usize = 64;
/// Bytes in a label's name.
pub const LABEL_NAME_BYTES: usize = 256;
/// Bytes in a label's value.
pub const LABEL_VALUE_BYTES: usize = 4_096;
/// Bytes in a service's name.
pub const SERVICE_BYTES: usize = 256;
/// Distinct thread names and per-sample label sets in one profile. Later ones fold together.
pub const SERIES: usize = 4_096;
/// Bytes of frame names over all the threads of one dump.
pub const DUMP_NAME_BYTES: usize = 512 << 20;
/// The size of one sample's value: the largest that the store's 64-bit integers hold with room to add.
pub const SAMPLE_VALUE: f64 = 4.0e18;
/// Bytes in one log record, which leaves room for headers under Kafka's default of 1,000,000.
pub const RECORD_BYTES: usize = 900_000;
/// Bytes in one log record after decompression, with allowances for what decoding adds.
pub const RECORD_EXPANDED_BYTES: usize = 32 << 20;
