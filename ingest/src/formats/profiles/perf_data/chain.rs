//! A sample's frames, from the addresses that the kernel collected.

use linux_perf_event_reader::CpuMode;
use linux_perf_event_reader::constants::{PERF_CONTEXT_KERNEL, PERF_CONTEXT_MAX, PERF_CONTEXT_USER};

use super::facts::Event;
use super::processes::{AddressSpace, Location};
use super::sample::Sample;
use super::unwind::Cut;

const USER_DEFERRED: u64 = -640_i64 as u64;
/// The default of `kernel.perf_event_max_stack`.
const USUAL_DEPTH_LIMIT: usize = 127;

/// Appends them, leaf first. A caller's address is the one before its return address, so that it lies in the call.
///
/// Frames outside the kernel are left to the unwinder, if the sample has a copy of the stack.
pub(super) fn locate(
    sample: &Sample,
    event: &Event,
    space: &AddressSpace,
    frames: &mut Vec<Location>,
) -> Result<(), Cut> {
    let locate = |mode, address| match mode {
        CpuMode::Kernel => Location::Kernel(address),
        CpuMode::User => space.locate(address),
        _ => Location::Unknown,
    };
    let is_unwound = sample.user.is_some();
    // With no call graph, or one of only the other side, the chain lacks the sample's own address.
    let own_mark = if sample.mode == CpuMode::Kernel { PERF_CONTEXT_KERNEL } else { PERF_CONTEXT_USER };
    let has_leaf = match sample.chain[..] {
        [mark, first, ..] if mark >= PERF_CONTEXT_MAX => mark == own_mark && first < PERF_CONTEXT_MAX,
        [first, ..] => first < PERF_CONTEXT_MAX,
        [] => false,
    };
    if !(has_leaf || (is_unwound && sample.mode == CpuMode::User)) {
        frames.extend(sample.address.map(|address| locate(sample.mode, address)));
    }

    let (mut mode, mut is_caller, mut depth) = (sample.mode, false, 0);
    for &entry in &sample.chain {
        if entry >= PERF_CONTEXT_MAX {
            (mode, is_caller) = match entry {
                PERF_CONTEXT_KERNEL => (CpuMode::Kernel, false),
                PERF_CONTEXT_USER => (CpuMode::User, false),
                USER_DEFERRED => return Err(Cut::Deferred),
                _ => (CpuMode::Unknown, false),
            };
        } else if !(is_unwound && mode == CpuMode::User) {
            frames.push(locate(mode, entry.wrapping_sub(is_caller.into())));
            (is_caller, depth) = (true, depth + 1);
        }
    }
    if !is_unwound && !sample.chain.contains(&PERF_CONTEXT_USER) {
        frames.extend(sample.calls.iter().map(|&call| space.locate(call)));
    }
    let limit = Some(usize::from(event.attributes.sample_max_stack)).filter(|&limit| limit > 0);
    if depth == limit.unwrap_or(USUAL_DEPTH_LIMIT) { Err(Cut::DepthLimit) } else { Ok(()) }
}
