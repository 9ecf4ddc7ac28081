//! What the caller says about the files it hands over.

use chrono_tz::Tz;
use tepui_schemas::{Labels, Timestamp};

use crate::{Charset, HostFiles};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// These win over `key=value` folders in the path.
    pub labels: Labels,
    /// The `type` of samples whose format does not state one, such as folded stacks.
    pub sample_type: Option<String>,
    /// The caller will look at this `type` alone, provided that there are such samples. A profile that has some may then
    /// give only the totals of its other types, with no threads or labels and under the stack `[not read]`. It keeps its
    /// id, so it must not go into a store that outlives the question.
    pub asked_type: Option<String>,
    /// The time of each file's first profile. Later ones keep their distance from it.
    pub time: Option<Timestamp>,
    /// When the command that printed the input was started. It dates the profiles that state no time, each of
    /// which is new. Those that state one keep it, so they have the same id whenever they are printed.
    pub started: Option<Timestamp>,
    /// The zone of times that are printed without one. By default, this host's.
    pub timezone: Option<Tz>,
    /// The encoding of text that has no byte-order mark. By default it is guessed.
    pub encoding: Option<Charset>,
    pub heap_dumps: HeapDumps,
    /// A heap dump whose analysis needs more is refused. By default, the memory that is free.
    pub heap_memory_bytes: Option<u64>,
    /// Lets a `perf.data` be named and unwound by this host's files. Without it, frames keep build id and address.
    pub host_files: Option<HostFiles>,
    /// Nothing else is being read, so a reader may use a second thread, and the memory that goes with it.
    pub has_spare_core: bool,
    pub limits: Limits,
}

/// What to make of a heap dump, which holds all of a program's data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HeapDumps {
    /// For whatever stores uploads: a dump is analysed where it lies.
    #[default]
    Refuse,
    Summary,
    /// For profiles that are neither stored nor sent, since a thread's name is the content of a string.
    SummaryAndThreads,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A longer line is skipped, with a warning.
    pub line_bytes: usize,
    /// All that one file may decompress to, the members of an archive included.
    pub expanded_bytes: u64,
    /// The most that is held in memory for a format that cannot be streamed, such as JSON or pprof.
    pub document_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { line_bytes: 16 << 20, expanded_bytes: 32 << 30, document_bytes: 512 << 20 }
    }
}
