//! What can be said of a dump without going through its threads again. These are counts and marks, never verdicts, so
//! they can be stored.

use crate::{Thread, ThreadState};

/// The JDK starts these threads only once the program has used a virtual thread.
pub const VIRTUAL_THREAD_HELPERS: [&str; 2] = ["VirtualThread-unparker", "VirtualThread-unblocker"];
/// On the stack of a thread that carries a virtual thread.
pub const CARRIER_FRAME: &str = "jdk.internal.vm.Continuation.run";
/// The outermost frame of a virtual thread. JDK 21 has no other mark of one.
pub const VIRTUAL_ROOT: &str = "java.lang.VirtualThread.run";
/// Where a virtual thread parks when it cannot leave its carrier.
pub const PINNED_PARK: &str = "java.lang.VirtualThread.parkOnCarrierThread";
/// The `detail` of a virtual thread that is on a carrier.
pub const MOUNTED: &str = "mounted";
/// The format of the agent's dump of a JVM's platform threads and its virtual ones.
pub const MERGED_FORMAT: &str = "hotspot+virtual";
/// Every JVM has this thread from start to end, so its native id tells one JVM from another.
pub const LIFELONG_THREAD: &str = "Reference Handler";

/// Of a dump, or of one part of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DumpFacts {
    /// In the order of [`ThreadState::ALL`].
    pub threads_by_state: [usize; ThreadState::ALL.len()],
    pub lock_waits: usize,
    /// How many of the listed threads are virtual.
    pub virtual_threads: usize,
    /// The JVM has used virtual threads, whether or not the dump lists them.
    pub uses_virtual_threads: bool,
    /// Some thread has a native id or a daemon flag. `Thread.dump_to_file`, the one form that lists virtual threads,
    /// gives neither.
    pub has_platform_details: bool,
    /// The native id of the [`LIFELONG_THREAD`].
    pub process_mark: Option<i64>,
}

impl DumpFacts {
    pub fn of(threads: &[Thread], lock_waits: usize) -> Self {
        let mut facts = Self { lock_waits, ..Self::default() };
        for thread in threads {
            facts.threads_by_state[thread.state as usize] += 1;
            facts.virtual_threads += usize::from(thread.is_virtual == Some(true));
            facts.uses_virtual_threads |= VIRTUAL_THREAD_HELPERS.contains(&thread.name.as_str())
                || thread.stack.names().any(|name| name == CARRIER_FRAME);
            facts.has_platform_details |= thread.native_id.is_some() || thread.daemon.is_some();
            if thread.name == LIFELONG_THREAD {
                facts.process_mark = thread.native_id;
            }
        }
        facts
    }

    pub fn threads(&self) -> usize {
        self.threads_by_state.iter().sum()
    }

    pub fn threads_in(&self, state: ThreadState) -> usize {
        self.threads_by_state[state as usize]
    }

    /// Adds those of another part of the same dump.
    pub fn add(&mut self, part: &Self) {
        for (sum, count) in self.threads_by_state.iter_mut().zip(part.threads_by_state) {
            *sum += count;
        }
        self.lock_waits += part.lock_waits;
        self.virtual_threads += part.virtual_threads;
        self.uses_virtual_threads |= part.uses_virtual_threads;
        self.has_platform_details |= part.has_platform_details;
        self.process_mark = part.process_mark.or(self.process_mark);
    }
}
