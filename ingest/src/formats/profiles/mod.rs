//! Sampled profiles.

mod asprof;
mod bpftrace;
mod cpuprofile;
mod dotnet_trace;
pub(crate) mod jfr;
mod json;
pub(super) mod located;
mod pace;
mod perf;
mod perf_data;
pub(crate) mod pprof;
mod speedscope;
mod stack_list;
pub(crate) mod symbols;
mod tally;
#[cfg(test)]
mod testing;
pub(crate) mod tree;

use super::Format;

pub(super) const FORMATS: &[Format] = &[
    jfr::FORMAT,
    pprof::FORMAT,
    speedscope::FORMAT,
    cpuprofile::FORMAT,
    perf::FORMAT,
    perf_data::FORMAT,
    bpftrace::FORMAT,
    stack_list::DTRACE,
    stack_list::ASYNC_PROFILER,
];

/// The only frame of a sample that was taken without a stack, so that its weight still shows.
const NO_STACK: &str = "[no stack]";
/// The root of a stack that was deeper than its recorder's limit or ours, and whose true root is not known.
const TRUNCATED: &str = "[truncated]";

/// The offset of the series for a sample taken `offset_micros` into a profile: the start of the sample's
/// wall-clock minute, or 0 in the profile's first minute.
pub(crate) fn minute_offset(start_micros: i64, offset_micros: i64) -> i64 {
    let into_minute = start_micros.saturating_add(offset_micros).rem_euclid(60_000_000);
    offset_micros.saturating_sub(into_minute).max(0)
}
