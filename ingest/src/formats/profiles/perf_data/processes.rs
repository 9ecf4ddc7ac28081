//! The recorded machine at one moment: its processes, the names of their threads, and what code is where.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use foldhash::HashMap;
use linux_perf_event_reader::ForkOrExitRecord;

use super::record::Map;
use crate::host::{FileMark, KernelLayout, VDSO};

/// With `-a`, a thread is still sampled for a moment after its exit. So this many of the latest to exit are kept.
const KEPT_EXITS: usize = 4_096;
/// Roughly the memory of an entry in any of the tables here, without its text.
const ENTRY_BYTES: usize = 96;
/// The names of memory that no file is behind. A JIT's perf map says what is in it.
const ANONYMOUS: [&str; 8] = ["//anon", "[anon", "[heap]", "[stack", "/dev/zero", "/anon_hugepage", "/SYSV", "/memfd:"];

/// Where a frame is, whichever process it was seen in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Location {
    /// A position in [`Processes::files`], and an offset in that file.
    File(u32, u64),
    /// A position in [`Processes::jits`], and an address.
    Jit(u32, u64),
    Kernel(u64),
    Unknown,
    /// Stands for the callers that could not be found.
    Truncated,
}

pub(super) struct MappedFile {
    pub(super) path: String,
    pub(super) mark: FileMark,
    /// The first process to map it, and the last. Either may still run, and show it under `/proc`.
    pub(super) pids: [i32; 2],
    pub(super) first_mapped: Option<u64>,
    /// Another file had the same path, in a container or before an upgrade.
    pub(super) shares_path: bool,
}

/// A process that has generated code. The times are `None` if they are outside the recording.
pub(super) struct Jit {
    pub(super) pid: i32,
    pub(super) started: Option<u64>,
    pub(super) first_mapped: Option<u64>,
    pub(super) ended: Option<u64>,
}

/// Ranges of addresses that do not overlap, by their starts. Each has its end and the location of its start.
#[derive(Clone, Default)]
pub(super) struct AddressSpace(BTreeMap<u64, (u64, Location)>);

impl AddressSpace {
    pub(super) fn locate(&self, address: u64) -> Location {
        match self.0.range(..=address).next_back() {
            Some((&start, &(end, location))) if address < end => advanced(location, address - start),
            _ => Location::Unknown,
        }
    }

    fn insert(&mut self, start: u64, end: u64, location: Location) {
        while let Some((&old_start, &(old_end, old))) = self.0.range(..end).next_back().filter(|(_, old)| old.0 > start)
        {
            if old_end > end {
                self.0.insert(end, (old_end, advanced(old, end - old_start)));
            }
            if old_start < start {
                self.0.insert(old_start, (start, old));
            } else {
                self.0.remove(&old_start);
            }
        }
        self.0.insert(start, (end, location));
    }
}

fn advanced(location: Location, bytes: u64) -> Location {
    match location {
        Location::File(file, offset) => Location::File(file, offset.wrapping_add(bytes)),
        Location::Jit(jit, address) => Location::Jit(jit, address.wrapping_add(bytes)),
        other => other,
    }
}

#[derive(Default)]
struct Process {
    name: Option<Rc<str>>,
    threads: HashMap<i32, Thread>,
    /// Shared with its parent until one of them maps more.
    space: Rc<AddressSpace>,
    started: Option<u64>,
    jit: Option<u32>,
}

#[derive(Default)]
struct Thread {
    name: Option<Rc<str>>,
    has_exited: bool,
}

#[derive(Default)]
pub(super) struct Processes {
    pub(super) files: Vec<MappedFile>,
    pub(super) jits: Vec<Jit>,
    pub(super) kernel: KernelLayout,
    /// By their starts, with their ends.
    kernel_symbols: BTreeMap<u64, (u64, String)>,
    running: HashMap<i32, Process>,
    file_positions: HashMap<(String, FileMark), u32>,
    first_with_path: HashMap<String, usize>,
    exits: VecDeque<(i32, i32)>,
    no_space: AddressSpace,
    bytes: usize,
}

impl Processes {
    /// Roughly the memory that all this takes.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn space(&self, pid: i32) -> &AddressSpace {
        self.running.get(&pid).map_or(&self.no_space, |process| &process.space)
    }

    /// Those of the process and of the thread, where they are known.
    pub(super) fn names(&self, pid: i32, tid: i32) -> [Option<Rc<str>>; 2] {
        let Some(process) = self.running.get(&pid) else { return [None, None] };
        [process.name.clone(), process.threads.get(&tid).and_then(|thread| thread.name.clone())]
    }

    pub(super) fn kernel_symbol(&self, address: u64) -> Option<&str> {
        let (_, (end, name)) = self.kernel_symbols.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }

    pub(super) fn add_kernel_symbol(&mut self, address: u64, length: u32, name: String) {
        self.bytes += ENTRY_BYTES + name.len();
        self.kernel_symbols.insert(address, (address.saturating_add(length.into()), name));
    }

    pub(super) fn fork(&mut self, ids: &ForkOrExitRecord, is_new: bool, time: Option<u64>) {
        let [_, name] = self.names(ids.ppid, ids.ptid);
        if ids.pid == ids.tid && is_new {
            let space = self.running.get(&ids.ppid).map(|parent| parent.space.clone()).unwrap_or_default();
            self.forget_process(ids.pid);
            let process = self.process(ids.pid);
            (process.name, process.space, process.started) = (name.clone(), space, time);
        }
        let thread = self.thread(ids.pid, ids.tid);
        if is_new || thread.name.is_none() {
            *thread = Thread { name, has_exited: false };
        }
    }

    pub(super) fn name(&mut self, pid: i32, tid: i32, name: &str, is_exec: bool, time: Option<u64>) {
        if is_exec {
            self.forget_process(pid);
            self.process(pid).started = time;
        }
        let name = Some(Rc::from(name));
        if pid == tid {
            self.process(pid).name.clone_from(&name);
        }
        self.thread(pid, tid).name = name;
    }

    pub(super) fn exit(&mut self, ids: &ForkOrExitRecord, time: Option<u64>) {
        self.thread(ids.pid, ids.tid).has_exited = true;
        if let Some(jit) = self.process(ids.pid).jit.filter(|_| ids.pid == ids.tid) {
            self.jits[jit as usize].ended = time;
        }
        self.exits.push_back((ids.pid, ids.tid));
        if self.exits.len() > KEPT_EXITS
            && let Some((pid, tid)) = self.exits.pop_front()
            && let Some(process) = self.running.get_mut(&pid)
            && process.threads.get(&tid).is_some_and(|thread| thread.has_exited)
        {
            process.threads.remove(&tid);
            self.bytes -= ENTRY_BYTES;
            if process.threads.is_empty() {
                self.forget_process(pid);
            }
        }
    }

    pub(super) fn map(&mut self, map: Map, time: Option<u64>) {
        let (pid, start, end) = (map.pid, map.address, map.address.saturating_add(map.length));
        if map.is_kernel {
            self.bytes += ENTRY_BYTES + map.path.len();
            return self.kernel.add(&map.path, start..end, map.file_offset, map.mark);
        }
        if start == end {
            return;
        }
        let location = if ANONYMOUS.iter().any(|name| map.path.starts_with(name)) {
            Location::Jit(self.jit(pid, time), start)
        } else {
            // A 32-bit process has another, under the same name.
            let path = if map.path == VDSO && end <= 1 << 32 { "[vdso32]".into() } else { map.path };
            Location::File(self.file(path, map.mark, pid, time), map.file_offset)
        };
        let space = &mut self.process(pid).space;
        let held_before = if Rc::strong_count(space) == 1 { space.0.len() } else { 0 };
        Rc::make_mut(space).insert(start, end, location);
        let held = space.0.len();
        self.bytes = self.bytes + ENTRY_BYTES * held - ENTRY_BYTES * held_before;
    }

    fn file(&mut self, path: String, mark: FileMark, pid: i32, time: Option<u64>) -> u32 {
        let position = *self.file_positions.entry((path, mark)).or_insert_with_key(|(path, mark)| {
            self.bytes += 3 * (ENTRY_BYTES + path.len());
            let (position, path, mark) = (self.files.len(), path.clone(), mark.clone());
            let first = self.files.get_mut(*self.first_with_path.entry(path.clone()).or_insert(position));
            let shares_path = first.is_some_and(|first| {
                first.shares_path |= first.mark.inode() != mark.inode();
                first.shares_path
            });
            self.files.push(MappedFile { path, mark, pids: [pid; 2], first_mapped: time, shares_path });
            position as u32
        });
        self.files[position as usize].pids[1] = pid;
        position
    }

    fn jit(&mut self, pid: i32, time: Option<u64>) -> u32 {
        let next = self.jits.len() as u32;
        let process = self.process(pid);
        let (jit, started) = (*process.jit.get_or_insert(next), process.started);
        if jit == next {
            self.bytes += ENTRY_BYTES;
            self.jits.push(Jit { pid, started, first_mapped: time, ended: None });
        }
        jit
    }

    fn process(&mut self, pid: i32) -> &mut Process {
        self.running.entry(pid).or_insert_with(|| {
            self.bytes += 2 * ENTRY_BYTES;
            Process::default()
        })
    }

    fn thread(&mut self, pid: i32, tid: i32) -> &mut Thread {
        if !self.process(pid).threads.contains_key(&tid) {
            self.bytes += ENTRY_BYTES;
        }
        self.process(pid).threads.entry(tid).or_default()
    }

    fn forget_process(&mut self, pid: i32) {
        if let Some(process) = self.running.remove(&pid) {
            let ranges = Rc::into_inner(process.space).map_or(0, |space| space.0.len());
            self.bytes -= ENTRY_BYTES * (2 + process.threads.len() + ranges);
        }
    }
}
