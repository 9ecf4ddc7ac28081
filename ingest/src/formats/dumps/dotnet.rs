//! .NET threads, from `dotnet-stack report` and from SOS's `clrstack -all`, and their monitors, from `syncblk`.
//!
//! ```text
//! Thread (0x151c):
//!   [Native Frames]
//!   Shop!Shop.Ledger.Post(int)
//!
//! OS Thread Id: 0x151c (3)
//!         Child SP               IP Call Site
//! 00007F2AE37B57D0 00007f305abc6360 [HelperMethodFrame_1OBJ: 00007f2ae37b57d0] System.Threading.Monitor.Enter(System.Object)
//! 00007F2AE37B5920 00007F2FE392B31F Shop.Ledger.Post(Int32) [/src/Ledger.cs @ 36]
//!
//! Index         SyncBlock MonitorHeld Recursion Owning Thread Info          SyncBlock Owner
//!    41 000000000143D038            7         1 00007F2B542D28C0 151c  20   00007f2e90080fb8 Shop.Ledger
//! ```

use tepui_schemas::LockWait;

use super::dump::{Dump, Entry, ROW_BYTES, Runtime, hex, number};
use super::listing::{Dialect, Listing, Step};
use super::locks::{Lock, Owner};
use super::margin::Margin;
use crate::error::Result;
use crate::formats::{Detection, Format, clr, starts_with_any};
use crate::sink::Sink;

pub(super) const FORMAT: Format = Format {
    name: DotNet::FORMAT,
    detection: Detection::Embedded { reader: || Margin::<Listing<DotNet>>::around(find_start) },
};

const FILLER: &[&str] =
    &["[Native Frames]", "CPU_TIME", "UNMANAGED_CODE_TIME", "Child SP ", "Unable to walk the managed stack"];

fn find_start(text: &str) -> Option<usize> {
    text.contains("0x").then(|| text.find("OS Thread Id: ").or_else(|| text.find("Thread (0x")))?
}

#[derive(Default)]
struct DotNet {
    /// The present dump's table of monitors, once its header has been read.
    monitors: Option<Vec<Monitor>>,
    in_table: bool,
    /// The header of the next dump's table has ended the present dump.
    table_follows: bool,
}

struct Monitor {
    lock: Lock,
    /// The system's id of the thread.
    owner: Option<i64>,
    waiters: usize,
}

impl Dialect for DotNet {
    const FORMAT: &str = "dotnet";
    const RUNTIME: Runtime = Runtime { settle, is_lock_code: clr::is_lock_code };

    fn read(&mut self, text: &str, thread: Option<&mut Entry>, sink: &mut Sink) -> Option<Step> {
        if text.starts_with("Index ") && text.contains("MonitorHeld") {
            (self.in_table, self.table_follows) = (true, self.monitors.is_some());
            self.monitors.get_or_insert_default();
            return Some(if self.table_follows { Step::Banner } else { Step::Part });
        }
        if let Some(entry) = header(text) {
            self.in_table = false;
            return Some(Step::Thread(entry.into()));
        }
        if self.in_table {
            if let Some(monitor) = monitor(text) {
                self.monitors.get_or_insert_default().push(monitor);
                return Some(Step::Part);
            }
            self.in_table = !text.starts_with("Free ");
            let is_total = starts_with_any(text, &["---", "Total ", "CCW ", "RCW ", "ComClassFactory ", "Free "]);
            return is_total.then_some(Step::Filler);
        }
        let entry = thread?;
        if !starts_with_any(text, FILLER) {
            let call = call(text)?;
            entry.frames.extend((!call.is_empty()).then(|| sink.caches.frame(call, clr::frame)));
        }
        Some(Step::Part)
    }

    /// The table counts each monitor's waiters without naming them. A thread that is entering a monitor is named
    /// as a waiter when it can only be waiting for one: the only contended monitor that it does not own.
    fn complete(&mut self, dump: &mut Dump, sink: &Sink) -> Result {
        let next = std::mem::take(&mut self.table_follows).then(Vec::new);
        let Some(mut monitors) = std::mem::replace(&mut self.monitors, next) else { return Ok(()) };
        monitors.retain(|monitor| monitor.waiters > 0);
        // With more, no thread but one that owns nearly all of them has a single candidate.
        let can_name = monitors.len() <= 16;
        for entry in dump.entries.iter_mut().filter(|entry| clr::is_entering(entry.names())) {
            entry.is_counted = !monitors.is_empty();
            let mut candidates = monitors.iter_mut().filter(|monitor| monitor.owner != entry.id);
            if can_name
                && let (Some(monitor), None) = (candidates.next(), candidates.next())
                && monitor.waiters > 0
            {
                monitor.waiters -= 1;
                entry.wants = Some(monitor.lock.clone());
                entry.owner = monitor.owner.map(|id| Owner { id: Some(id), name: Some(thread_name(id)) });
            }
        }
        for Monitor { lock, owner, waiters } in monitors {
            dump.reserve(waiters.saturating_mul(ROW_BYTES + lock.class.len()), sink)?;
            let wait = LockWait {
                holder: owner.map(thread_name),
                holder_id: owner,
                lock_id: lock.id,
                lock_class: lock.class,
                lock_kind: lock.kind.into(),
                ..LockWait::default()
            };
            dump.waits.extend(std::iter::repeat_n(wait, waiters));
        }
        Ok(())
    }
}

fn thread_name(id: i64) -> String {
    format!("Thread {id:#x}")
}

fn header(text: &str) -> Option<Entry> {
    let rest = text
        .strip_prefix("OS Thread Id: ")
        .or_else(|| text.strip_prefix("Thread (").filter(|rest| rest.starts_with("0x")))?;
    let id = number(rest.split([' ', ')']).next()?)?;
    let mut entry = Entry::new(thread_name(id), Some(id));
    entry.thread.native_id = Some(id);
    Some(entry)
}

/// The owner adds 1 to `MonitorHeld`, and each waiter 2.
fn monitor(text: &str) -> Option<Monitor> {
    let words: Vec<_> = text.split_whitespace().collect();
    let [index, _, held, _, _, owner, rest @ ..] = &words[..] else { return None };
    index.parse::<u32>().ok()?;
    let object = rest.iter().position(|word| word.len() >= 8 && hex(word).is_some())?;
    Some(Monitor {
        lock: Lock::new(rest[object], rest[object + 1..].join(" "), "monitor"),
        owner: hex(owner).and_then(|id| id.try_into().ok()).filter(|&id| id != 0),
        waiters: held.parse::<usize>().ok()? / 2,
    })
}

/// The call in a frame's line. It is empty for the runtime's own markers, such as `[GCFrame: …]`.
fn call(text: &str) -> Option<&str> {
    fn after_address(text: &str) -> Option<&str> {
        let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
        (word.len() >= 8 && hex(word).is_some()).then(|| rest.trim_start())
    }
    match after_address(text).and_then(after_address) {
        Some(call) if call.starts_with('[') => Some(call.split_once(']')?.1.trim_start()),
        Some(call) => Some(call),
        None => text
            .split_once('!')
            .filter(|(module, call)| !module.contains(' ') && !call.is_empty() && !call.starts_with(' '))
            .map(|(_, call)| call),
    }
}

/// Neither tool prints a state.
fn settle(entry: &mut Entry) {
    entry.thread.state = clr::state(entry.names());
    // The runtime's own threads have no managed frames.
    entry.thread.idle = entry.frames.is_empty();
}
