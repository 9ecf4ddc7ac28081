//! Reduces a heap dump to a summary of what retains what.
//!
//! A reader ([`hprof`], [`v8`]) takes the dump in one pass, so that it may come from a pipe or a decompressor, and leaves
//! a [`graph`]: sizes and references in flat arrays. Everything after that is the same for every runtime. [`dominators`]
//! finds which object alone keeps each other one alive, [`routes`] the shortest way to each from a root, and [`merged`]
//! adds up the dominator tree by class and field. Nothing recurses, since a linked list makes the graph as deep as it is
//! large.

mod budget;
mod classes;
mod dominators;
mod error;
mod graph;
mod hprof;
mod merged;
mod names;
mod routes;
mod spares;
mod summary;
mod v8;
mod waste;

use std::io::Read;

use tepui_schemas::Timestamp;
use tepui_schemas::heap::{HPROF_FORMAT, HeapSummary, V8_FORMAT};

pub use crate::budget::available_memory;
pub use crate::error::Error;
pub use crate::hprof::{JavaFrame, JavaThread, ParkedOn};
pub use crate::summary::Paths;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Hprof,
    V8,
}

impl Format {
    /// From the first bytes of a file.
    pub fn of(head: &[u8]) -> Option<Self> {
        if head.starts_with(b"JAVA PROFILE 1.0.") {
            Some(Self::Hprof)
        } else {
            v8::recognises(head).then_some(Self::V8)
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Hprof => HPROF_FORMAT,
            Self::V8 => V8_FORMAT,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// A dump that would need more is refused.
    pub memory_bytes: u64,
    /// The size of the stream, if it is known. A refusal can then say what is needed without reading on.
    pub stream_bytes: Option<u64>,
    /// Also read a JVM's threads. Their names are the only content of strings that is ever given out.
    pub threads: bool,
    /// Spells a JVM's name for a class, such as `[Ljava/lang/String;`, as the summary should.
    pub java_class: fn(&str) -> String,
}

pub struct Dump {
    pub summary: HeapSummary,
    /// Holds the whole graph, so drop it once it has served.
    pub paths: Paths,
    pub facts: Facts,
}

/// What a dump says beside its objects.
#[derive(Debug, Default)]
pub struct Facts {
    pub time: Option<Timestamp>,
    /// The byte at which a dump that is not whole ends.
    pub cut_at: Option<u64>,
    pub threads: Vec<JavaThread>,
    pub warnings: Vec<String>,
}

pub fn read(format: Format, stream: &mut dyn Read, options: &Options) -> Result<Dump, Error> {
    let (graph, facts) = match format {
        Format::Hprof => hprof::read(stream, options)?,
        Format::V8 => (v8::read(stream, options)?, Facts::default()),
    };
    let (summary, paths) = summary::of(graph);
    Ok(Dump { summary, paths, facts })
}
