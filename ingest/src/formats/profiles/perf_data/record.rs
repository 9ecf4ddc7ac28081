//! The records that say what ran where, and their order.

use std::collections::VecDeque;

use byteorder::LittleEndian;
use linux_perf_event_reader::constants::{PERF_RECORD_MISC_FORK_EXEC, PERF_RECORD_MISC_MMAP_BUILD_ID};
use linux_perf_event_reader::{
    CommOrExecRecord, CpuMode, ForkOrExitRecord, Mmap2FileId, Mmap2Record, MmapRecord, RawData, RecordType,
};

use super::facts::Facts;
use super::fields::{Fields, build_id, text};
use super::framing::RawRecord;
use super::sample::Sample;
use crate::host::FileMark;

/// Perf has read the buffer of every processor once more.
pub(super) const END_OF_ROUND: u32 = 68;
/// Two rounds of 128 processors, with perf's usual buffers all full. Past this, the older half is taken as in order.
const WAITING_BYTES: usize = 128 << 20;
/// The kernel's limit for a thread's name is 15.
const THREAD_NAME_BYTES: usize = 64;

pub(super) enum Record {
    Sample(Sample),
    /// Code was mapped into memory.
    Map(Map),
    Name {
        pid: i32,
        tid: i32,
        name: String,
        is_exec: bool,
    },
    /// `is_new` is false for a thread that ran already when perf started.
    Fork {
        ids: ForkOrExitRecord,
        is_new: bool,
    },
    Exit(ForkOrExitRecord),
    /// Code that the kernel generated, such as a BPF program.
    KernelSymbol {
        address: u64,
        length: u32,
        name: String,
    },
    /// Records of any kind, for which the kernel's buffer had no room.
    LostRecords(u64),
    LostSamples(u64),
    /// The kernel stopped sampling for the rest of a tick.
    Throttle,
    Unused,
}

pub(super) struct Map {
    pub(super) pid: i32,
    pub(super) is_kernel: bool,
    pub(super) address: u64,
    pub(super) length: u64,
    pub(super) file_offset: u64,
    pub(super) path: String,
    pub(super) mark: FileMark,
}

impl Record {
    /// `None` if it is damaged.
    pub(super) fn parse(raw: &RawRecord, event: usize, facts: &Facts) -> Option<Self> {
        let (body, mut fields) = (RawData::Single(raw.body), Fields(raw.body));
        Some(match RecordType(raw.kind) {
            RecordType::SAMPLE => Self::Sample(Sample::parse(raw.body, raw.misc, event, &facts.events[event])?),
            RecordType::MMAP | RecordType::MMAP2 => map(raw)?,
            RecordType::COMM => {
                let record = CommOrExecRecord::parse::<LittleEndian>(body, raw.misc).ok()?;
                let name = text(&record.name.as_slice()[..record.name.len().min(THREAD_NAME_BYTES)]);
                Self::Name { pid: record.pid, tid: record.tid, name: name.trim().into(), is_exec: record.is_execve }
            }
            RecordType::FORK => {
                let ids = ForkOrExitRecord::parse::<LittleEndian>(body).ok()?;
                Self::Fork { ids, is_new: raw.misc & PERF_RECORD_MISC_FORK_EXEC == 0 }
            }
            RecordType::EXIT => Self::Exit(ForkOrExitRecord::parse::<LittleEndian>(body).ok()?),
            RecordType::KSYMBOL => {
                let (address, length, _type_and_flags) = (fields.u64()?, fields.u32()?, fields.u32()?);
                Self::KernelSymbol { address, length, name: text(fields.0) }
            }
            RecordType::LOST => Self::LostRecords(fields.words(2)?.last()?),
            RecordType::LOST_SAMPLES => {
                const DROPPED_BY_FILTER: u16 = 1 << 15;
                if raw.misc & DROPPED_BY_FILTER == 0 { Self::LostSamples(fields.u64()?) } else { Self::Unused }
            }
            RecordType::THROTTLE => Self::Throttle,
            _ => Self::Unused,
        })
    }

    fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Sample(sample) => sample.bytes(),
                Self::Map(Map { path: text, .. }) | Self::KernelSymbol { name: text, .. } => text.len(),
                _ => 0,
            }
    }
}

fn map(raw: &RawRecord) -> Option<Record> {
    const EXECUTABLE: u32 = 4;
    /// Where the length of a build id is. The library asserts that it is at most 20.
    const BUILD_ID_LENGTH: usize = 32;
    let body = RawData::Single(raw.body);
    let (record, mark) = if RecordType(raw.kind) == RecordType::MMAP {
        (MmapRecord::parse::<LittleEndian>(body, raw.misc).ok()?, FileMark::None)
    } else {
        if raw.misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0 && *raw.body.get(BUILD_ID_LENGTH)? > 20 {
            return None;
        }
        let Mmap2Record { pid, tid, address, length, page_offset, file_id, protection, cpu_mode, path, .. } =
            Mmap2Record::parse::<LittleEndian>(body, raw.misc).ok()?;
        let mark = match file_id {
            Mmap2FileId::BuildId(id) => build_id(&id).map_or(FileMark::None, FileMark::BuildId),
            Mmap2FileId::InodeAndVersion(file) if file.inode == 0 => FileMark::None,
            Mmap2FileId::InodeAndVersion(file) => {
                FileMark::Inode { number: file.inode, generation: file.inode_generation }
            }
        };
        let is_executable = protection & EXECUTABLE != 0;
        (MmapRecord { pid, tid, address, length, page_offset, is_executable, cpu_mode, path }, mark)
    };
    let MmapRecord { pid, address, length, page_offset: file_offset, .. } = record;
    let is_kernel = record.cpu_mode == CpuMode::Kernel;
    // A JIT makes its code writable for a moment while other threads have calls in it, so data replaces no code.
    if !(is_kernel || (record.cpu_mode == CpuMode::User && record.is_executable)) {
        return Some(Record::Unused);
    }
    Some(Record::Map(Map { pid, is_kernel, address, length, file_offset, path: text(&record.path.as_slice()), mark }))
}

/// Puts records in the order of their times.
///
/// Perf copies each processor's buffer in turn, so a sample can come before the record of the library that it is in.
/// Whatever comes after the end of a round is later than all that came before the end of the round before it.
#[derive(Default)]
pub(super) struct Sorter {
    waiting: VecDeque<(u64, Box<Record>)>,
    waiting_bytes: usize,
    latest: u64,
    latest_of_last_round: u64,
    /// How many at the front of `waiting` are in their final order.
    ready: usize,
}

impl Sorter {
    pub(super) fn push(&mut self, time: u64, record: Record) {
        self.latest = self.latest.max(time);
        self.waiting_bytes += record.bytes();
        self.waiting.push_back((time, Box::new(record)));
        if self.waiting_bytes > WAITING_BYTES {
            self.sort();
            self.ready = self.waiting.len().div_ceil(2);
        }
    }

    pub(super) fn end_round(&mut self) {
        let settled = std::mem::replace(&mut self.latest_of_last_round, self.latest);
        self.sort();
        self.ready = self.waiting.partition_point(|&(time, _)| time <= settled);
    }

    pub(super) fn end(&mut self) {
        self.sort();
        self.ready = self.waiting.len();
    }

    pub(super) fn next(&mut self) -> Option<(u64, Record)> {
        self.ready = self.ready.checked_sub(1)?;
        let (time, record) = self.waiting.pop_front()?;
        self.waiting_bytes -= record.bytes();
        Some((time, *record))
    }

    fn sort(&mut self) {
        self.waiting.make_contiguous().sort_by_key(|&(time, _)| time);
    }
}
