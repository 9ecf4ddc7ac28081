//! A sample's record. Its event's attributes say which fields it has, and `perf_event_open(2)` their order.
//!
//! `linux_perf_event_reader` reads the other records. Its reader of samples drops the counters and the branches, and
//! misplaces all that follows the counters.

use linux_perf_event_reader::{BranchSampleFormat, CpuMode, SampleFormat, SamplingPolicy};

use super::facts::Event;
use super::fields::{Fields, words};

pub(super) struct Sample {
    pub(super) event: usize,
    pub(super) mode: CpuMode,
    pub(super) address: Option<u64>,
    pub(super) pid: i32,
    pub(super) tid: i32,
    pub(super) period: u64,
    /// With `:S`, the id and the running total of each event in the group. These take the place of `period`.
    pub(super) counters: Vec<(u64, u64)>,
    /// Addresses, leaf first, and marks that say whose the following ones are.
    pub(super) chain: Vec<u64>,
    /// With `--call-graph lbr`, the calls that have not returned, latest first.
    pub(super) calls: Vec<u64>,
    /// With `--call-graph dwarf`, unless the thread is the kernel's own.
    pub(super) user: Option<UserState>,
}

/// A thread's registers outside the kernel, and a copy of the top of its stack.
pub(super) struct UserState {
    pub(super) is_64_bit: bool,
    /// A bit for each register that is in `registers`.
    pub(super) register_mask: u64,
    pub(super) registers: Vec<u64>,
    /// From the stack pointer upwards.
    pub(super) stack: Vec<u8>,
}

impl UserState {
    pub(super) fn register(&self, number: u32) -> Option<u64> {
        let position = (self.register_mask & ((1 << number) - 1)).count_ones();
        self.registers.get(position as usize).copied().filter(|_| self.register_mask >> number & 1 == 1)
    }
}

impl Sample {
    pub(super) fn parse(body: &[u8], misc: u16, position: usize, event: &Event) -> Option<Self> {
        let (mut fields, attributes) = (Fields(body), &event.attributes);
        let has = |field| attributes.sample_format.contains(field);
        fields.u64_if(has(SampleFormat::IDENTIFIER))?;
        let address = fields.u64_if(has(SampleFormat::IP))?;
        let ids = fields.u64_if(has(SampleFormat::TID))?.unwrap_or(u64::MAX);
        for unused in
            [SampleFormat::TIME, SampleFormat::ADDR, SampleFormat::ID, SampleFormat::STREAM_ID, SampleFormat::CPU]
        {
            fields.u64_if(has(unused))?;
        }
        let period = fields.u64_if(has(SampleFormat::PERIOD))?.unwrap_or(match attributes.sampling_policy {
            SamplingPolicy::Period(period) => period.get(),
            _ => 1,
        });
        let counters = if has(SampleFormat::READ) { counters(&mut fields, event.read_format)? } else { Vec::new() };
        let depth = fields.u64_if(has(SampleFormat::CALLCHAIN))?.unwrap_or(0);
        let chain = fields.words(depth)?.collect();
        if has(SampleFormat::RAW) {
            let size = fields.u32()?;
            fields.bytes(size.into())?;
        }
        let mut calls = Vec::new();
        if let Some(count) = fields.u64_if(has(SampleFormat::BRANCH_STACK))? {
            fields.u64_if(attributes.branch_sample_format.contains(BranchSampleFormat::HW_INDEX))?;
            // Each has its source, its target and its flags.
            let branches = fields.words(count.checked_mul(3)?)?;
            if attributes.branch_sample_format.contains(BranchSampleFormat::CALL_STACK) {
                calls.extend(branches.step_by(3));
            }
        }
        let has_user_state = has(SampleFormat::REGS_USER | SampleFormat::STACK_USER);
        let user = if has_user_state { user_state(&mut fields, attributes.sample_regs_user)? } else { None };
        let (mode, pid, tid) = (CpuMode::from_misc(misc), ids as i32, (ids >> 32) as i32);
        Some(Self { event: position, mode, address, pid, tid, period, counters, chain, calls, user })
    }

    /// Roughly the memory that it points to.
    pub(super) fn bytes(&self) -> usize {
        let user = self.user.as_ref().map_or(0, |user| user.stack.len() + 8 * user.registers.len());
        user + 8 * (2 * self.counters.len() + self.chain.len() + self.calls.len())
    }
}

fn counters(fields: &mut Fields, read_format: u64) -> Option<Vec<(u64, u64)>> {
    let [has_enabled, has_running, has_id, is_group, has_lost] = [0, 1, 2, 3, 4].map(|bit| read_format >> bit & 1 == 1);
    let count_or_total = fields.u64()?;
    fields.u64_if(has_enabled)?;
    fields.u64_if(has_running)?;
    let mut counters = Vec::new();
    for _ in 0..if is_group { count_or_total } else { 1 } {
        let total = fields.u64_if(is_group)?.unwrap_or(count_or_total);
        counters.extend(fields.u64_if(has_id)?.map(|id| (id, total)));
        fields.u64_if(has_lost)?;
    }
    Some(counters)
}

fn user_state(fields: &mut Fields, register_mask: u64) -> Option<Option<UserState>> {
    const NO_REGISTERS: u64 = 0;
    const OF_64_BITS: u64 = 2;
    let abi = fields.u64()?;
    if abi == NO_REGISTERS {
        return Some(None);
    }
    let registers = words(fields.bytes(8 * u64::from(register_mask.count_ones()))?).collect();
    let room = fields.u64()?;
    let (stack, used) = (fields.bytes(room)?, fields.u64_if(room > 0)?.unwrap_or(0));
    let stack = stack.get(..usize::try_from(used).ok()?)?.to_vec();
    Some(Some(UserState { is_64_bit: abi == OF_64_BITS, register_mask, registers, stack }))
}
