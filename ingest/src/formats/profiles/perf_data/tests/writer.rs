//! Writes recordings of `cpu-clock` by hand, for what a real perf does rarely or only on other machines.

use std::ops::Range;

use linux_perf_event_reader::SampleFormat;
pub(super) use linux_perf_event_reader::constants::{PERF_CONTEXT_KERNEL as KERNEL, PERF_CONTEXT_USER as USER};

const AARCH64_REGISTERS: u64 = (1 << 33) - 1;

/// Each process has one thread, and each sample the period 1,000.
pub(super) struct Writer(Vec<u8>);

fn bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn padded(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0; 8][text.len() % 8..]].concat()
}

fn ids(pid: u32) -> u64 {
    u64::from(pid) << 32 | u64::from(pid)
}

impl Writer {
    pub(super) fn new() -> Self {
        Self::with_fields(SampleFormat::empty())
    }

    /// Branches are those of a call stack, and registers those of aarch64.
    pub(super) fn with_fields(more: SampleFormat) -> Self {
        let fields = SampleFormat::IP | SampleFormat::TID | SampleFormat::TIME | SampleFormat::CALLCHAIN | more;
        let (software, size, sample_id_all, call_stack) = (1, 96 << 32, 1 << 18, 1 << 11);
        let attributes =
            [software | size, 0, 1_000, fields.bits(), 0, sample_id_all, 0, 0, 0, call_stack, AARCH64_REGISTERS, 0];
        let mut writer = Self([b"PERFILE2", &bytes(&[16])[..]].concat());
        writer.record(64, 0, &bytes(&attributes));
        writer
    }

    pub(super) fn pipe(&self) -> Vec<u8> {
        self.0.clone()
    }

    pub(super) fn record(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut Self {
        self.0.extend(bytes(&[u64::from(kind) | u64::from(misc) << 32 | (8 + body.len() as u64) << 48]));
        self.0.extend(body);
        self
    }

    pub(super) fn timed(&mut self, kind: u32, misc: u16, body: &[u8], time: u64) -> &mut Self {
        self.record(kind, misc, &[body, &bytes(&[0, time])].concat())
    }

    pub(super) fn end_round(&mut self) -> &mut Self {
        self.record(68, 0, &[])
    }

    pub(super) fn exec(&mut self, pid: u32, time: u64, name: &str) -> &mut Self {
        self.timed(3, 1 << 13, &[bytes(&[ids(pid)]), padded(name)].concat(), time)
    }

    pub(super) fn fork(&mut self, pid: u32, time: u64, parent: u32) -> &mut Self {
        let both = u64::from(parent) << 32 | u64::from(pid);
        self.timed(7, 0, &bytes(&[both, both, time]), time)
    }

    pub(super) fn exit(&mut self, pid: u32, time: u64) -> &mut Self {
        self.timed(4, 0, &bytes(&[ids(pid), ids(pid), time]), time)
    }

    pub(super) fn lose(&mut self, time: u64, count: u64) -> &mut Self {
        self.timed(2, 0, &bytes(&[0, count]), time)
    }

    pub(super) fn kernel_symbol(&mut self, time: u64, addresses: Range<u64>, name: &str) -> &mut Self {
        self.timed(17, 0, &[bytes(&[addresses.start, addresses.end - addresses.start]), padded(name)].concat(), time)
    }

    pub(super) fn map(
        &mut self,
        pid: u32,
        time: u64,
        addresses: Range<u64>,
        offset: u64,
        path: &str,
        build_id: &[u8],
    ) -> &mut Self {
        let mut mark = [&[build_id.len() as u8, 0, 0, 0], build_id].concat();
        mark.resize(24, 0);
        let place = bytes(&[ids(pid), addresses.start, addresses.end - addresses.start, offset]);
        self.timed(10, 2 | 1 << 14, &[place, mark, bytes(&[5]), padded(path)].concat(), time)
    }

    /// `chain` starts with a mark and the sample's address.
    pub(super) fn sample(&mut self, pid: u32, time: u64, chain: &[u64]) -> &mut Self {
        let mode = if chain[0] == KERNEL { 1 } else { 2 };
        self.record(9, mode, &[bytes(&[chain[1], ids(pid), time, chain.len() as u64]), bytes(chain)].concat())
    }

    /// One outside the kernel, with an empty chain and then the words of the writer's other fields.
    pub(super) fn sample_with(&mut self, pid: u32, address: u64, more: &[u64]) -> &mut Self {
        self.record(9, 2, &[bytes(&[address, ids(pid), 1, 0]), bytes(more)].concat())
    }
}
