//! The threads of a dump. Their stacks are records of their own. The rest is in the heap, in each `java.lang.Thread`.
//!
//! A name's letters may pass long before the thread that shows them to be wanted. So, only when threads are asked for,
//! every short array of letters is set aside until the end: in memory at first, then in a file that has no name.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::sync::Arc;

use foldhash::HashMap;
use tempfile::SpooledTempFile;
use tepui_schemas::ThreadState;

use super::addresses::Index;
use super::build::target;
use super::classes::{Probe, STRING, Symbols};
use super::input::{Input, Step};
use crate::graph::{Graph, Object};

const NAMES_IN_MEMORY_BYTES: usize = 16 << 20;
/// Frames of all threads together. Many threads may share one trace, so the file's size does not bound them.
const MOST_FRAMES: usize = 1 << 22;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JavaThread {
    /// As a thread dump's `#12`.
    pub id: Option<i64>,
    pub name: String,
    pub state: ThreadState,
    pub is_daemon: Option<bool>,
    pub is_virtual: bool,
    /// Innermost first.
    pub frames: Vec<Arc<JavaFrame>>,
    pub parked_on: Option<ParkedOn>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JavaFrame {
    /// With its class.
    pub method: String,
    pub file: String,
    /// 0 if it is not known.
    pub line: u32,
}

/// A lock of `java.util.concurrent`, or a condition. The dump does not show who has or wants a monitor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParkedOn {
    /// Means something only inside its own dump.
    pub id: u32,
    pub class: String,
    pub owner_id: Option<i64>,
}

struct FrameRecord {
    method: u64,
    file: u64,
    class_serial: u32,
    line: i32,
}

#[derive(Default)]
pub(super) struct Threads {
    class_symbols: HashMap<u32, u64>,
    frames: HashMap<u64, FrameRecord>,
    traces: HashMap<u32, Vec<u64>>,
    /// The address and the trace of each, by serial number.
    threads: HashMap<u32, (u64, u32)>,
    names: Option<BufWriter<SpooledTempFile>>,
    bytes: u64,
}

impl Threads {
    pub(super) fn new(keeps_names: bool) -> Self {
        Self {
            names: keeps_names.then(|| BufWriter::new(SpooledTempFile::new(NAMES_IN_MEMORY_BYTES))),
            ..Self::default()
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes + 64 * (self.frames.len() + self.traces.len() + self.threads.len()) as u64
    }

    pub(super) fn add_class(&mut self, serial: u32, name: u64) {
        self.class_symbols.insert(serial, name);
    }

    pub(super) fn add_thread(&mut self, address: u64, serial: u32, trace: u32) {
        self.threads.insert(serial, (address, trace));
    }

    pub(super) fn read_frame(&mut self, input: &mut Input) -> Step {
        let (id, method, _signature, file) = (input.id()?, input.id()?, input.id()?, input.id()?);
        self.frames.insert(id, FrameRecord { method, file, class_serial: input.u32()?, line: input.u32()? as i32 });
        Ok(())
    }

    pub(super) fn read_trace(&mut self, input: &mut Input, record_bytes: u64) -> Step {
        let (serial, _thread, count) = (input.u32()?, input.u32()?, input.u32()?);
        if u64::from(count) * input.id_bytes as u64 > record_bytes {
            return Err(input.malformed(format!("a stack of {count} frames runs past the end of its record")));
        }
        let frames: Vec<u64> = (0..count).take(MOST_FRAMES).map(|_| input.id()).collect::<Step<_>>()?;
        self.bytes += 8 * frames.len() as u64;
        self.traces.insert(serial, frames);
        Ok(())
    }

    #[inline]
    pub(super) fn offer_name(&mut self, array: Object, content: &[u8]) -> io::Result<()> {
        let (Some(names), Ok(length)) = (&mut self.names, u8::try_from(content.len())) else { return Ok(()) };
        names.write_all(&array.to_le_bytes())?;
        names.write_all(&[length])?;
        names.write_all(content)
    }

    pub(super) fn stop_keeping_names(&mut self) {
        self.names = None;
    }

    fn frame(&self, symbols: &Symbols, java_class: fn(&str) -> String, id: u64) -> Option<JavaFrame> {
        let record = self.frames.get(&id)?;
        let class = java_class(&symbols.text(*self.class_symbols.get(&record.class_serial)?));
        let file = symbols.text(record.file);
        Some(JavaFrame {
            method: format!("{class}.{}", symbols.text(record.method)),
            file: if record.file == 0 || file == "Unknown Source" { String::new() } else { file.into() },
            line: record.line.max(0) as u32,
        })
    }

    /// The method in one frame of one thread.
    pub(super) fn method(
        &self,
        symbols: &Symbols,
        java_class: fn(&str) -> String,
        thread: u32,
        frame: u32,
    ) -> Option<String> {
        let id = self.traces.get(&self.threads.get(&thread)?.1)?.get(frame as usize)?;
        Some(self.frame(symbols, java_class, *id)?.method)
    }

    /// Fills in the content of each array that is a key of `wanted`.
    fn recall(&mut self, wanted: &mut HashMap<Object, Vec<u8>>) -> io::Result<()> {
        let Some(names) = self.names.take() else { return Ok(()) };
        let mut file = names.into_inner()?;
        file.rewind()?;
        let (mut file, mut head, mut content) = (BufReader::new(file), [0; 5], [0; u8::MAX as usize]);
        while !file.fill_buf()?.is_empty() {
            file.read_exact(&mut head)?;
            let [array @ .., length] = head;
            file.read_exact(&mut content[..length.into()])?;
            if let Some(place) = wanted.get_mut(&Object::from_le_bytes(array)) {
                *place = content[..length.into()].into();
            }
        }
        Ok(())
    }

    pub(super) fn finish(
        mut self,
        graph: &Graph,
        index: &Index,
        symbols: &Symbols,
        probed: &[(Object, Probe, u64)],
        java_class: fn(&str) -> String,
    ) -> io::Result<Vec<JavaThread>> {
        let heap = Heap { graph, probed };
        let listed = self.threads.iter().filter_map(|(&serial, &(at, trace))| Some((serial, index.find(at)?, trace)));
        let mut listed: Vec<_> = listed.collect();
        listed.sort_unstable();
        let mut letters = listed.iter().filter_map(|it| Some((heap.name_parts(it.1)?.1, Vec::new()))).collect();
        self.recall(&mut letters)?;

        let (mut threads, mut known, mut room) = (Vec::new(), HashMap::default(), MOST_FRAMES);
        for (serial, thread, trace) in listed {
            let ids = self.traces.get(&trace).into_iter().flatten().take(room);
            let frame =
                |&id| known.entry(id).or_insert_with(|| self.frame(symbols, java_class, id).map(Into::into)).clone();
            let frames: Vec<_> = ids.filter_map(frame).collect();
            room -= frames.len();
            let name = heap.name(thread, &letters).filter(|name| !name.is_empty());
            threads.push(heap.thread(
                thread,
                name.unwrap_or_else(|| format!("#{}", heap.id(thread).unwrap_or(serial.into()))),
                frames,
            ));
        }
        Ok(threads)
    }
}

struct Heap<'a> {
    graph: &'a Graph,
    probed: &'a [(Object, Probe, u64)],
}

impl Heap<'_> {
    fn value(&self, object: Object, wanted: Probe) -> u64 {
        let own = self.probed[self.probed.partition_point(|it| it.0 < object)..].iter().take_while(|it| it.0 == object);
        own.filter(|it| it.1 == wanted).map(|it| it.2).next().unwrap_or(0)
    }

    fn class(&self, object: Object) -> &str {
        self.graph.names.text(self.graph.class(object))
    }

    /// The name's string and its array. Early JDK 8 has the array alone.
    fn name_parts(&self, thread: Object) -> Option<(Object, Object)> {
        let name = target(self.graph, thread, "java.lang.Thread.name")?;
        let is_string = self.class(name) == STRING;
        Some((name, if is_string { target(self.graph, name, "java.lang.String.value")? } else { name }))
    }

    fn name(&self, thread: Object, letters: &HashMap<Object, Vec<u8>>) -> Option<String> {
        let (string, array) = self.name_parts(thread)?;
        let bytes = letters.get(&array)?;
        // A `char[]` is in the dump's byte order. Wide letters in a `byte[]` are in the machine's.
        let unit: fn([u8; 2]) -> u16 = match self.value(string, Probe::Coder) {
            _ if self.class(array) != "byte[]" => u16::from_be_bytes,
            0 => return Some(bytes.iter().copied().map(char::from).collect()),
            _ => u16::from_le_bytes,
        };
        Some(String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()))
    }

    fn id(&self, thread: Object) -> Option<i64> {
        Some(self.value(thread, Probe::ThreadId) as i64).filter(|&id| id > 0)
    }

    fn thread(&self, thread: Object, name: String, frames: Vec<Arc<JavaFrame>>) -> JavaThread {
        const OWNER: &str = "java.util.concurrent.locks.AbstractOwnableSynchronizer.exclusiveOwnerThread";
        let holder = target(self.graph, thread, "java.lang.Thread.holder").unwrap_or(thread);
        let is_virtual = self.class(thread) == "java.lang.VirtualThread";
        let parked_on = target(self.graph, thread, "java.lang.Thread.parkBlocker").map(|blocker| ParkedOn {
            id: blocker,
            class: self.class(blocker).into(),
            owner_id: target(self.graph, blocker, OWNER).and_then(|owner| self.id(owner)),
        });
        let is_in =
            |method| frames.iter().any(|frame| frame.method.strip_prefix("java.lang.VirtualThread.") == Some(method));
        // The bits of JVMTI's thread state. A virtual thread has a state of its own, whose numbers change between JDKs.
        let state = match self.value(holder, Probe::ThreadStatus) {
            status if status & 0x400 != 0 => ThreadState::Blocked,
            status if status & 0x20 != 0 => ThreadState::TimedWaiting,
            status if status & 0x10 != 0 => ThreadState::Waiting,
            status if status & 0x4 != 0 => ThreadState::Runnable,
            _ if is_in("parkNanos") => ThreadState::TimedWaiting,
            _ if is_in("park") || parked_on.is_some() => ThreadState::Waiting,
            _ => ThreadState::Unknown,
        };
        let is_daemon = (!is_virtual).then(|| self.value(holder, Probe::Daemon) != 0);
        JavaThread { id: self.id(thread), name, state, is_daemon, is_virtual, frames, parked_on }
    }
}
