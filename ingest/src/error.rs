//! Why a file could not be read.

use std::{fmt, io};

use tepui_schemas::InvalidProfile;
use tepui_schemas::Unit;

use crate::Outcome;

/// A file that could not be read, or not all of it.
#[derive(Debug, thiserror::Error)]
#[error("{file}: {fault}")]
pub struct Error {
    /// The file's name, followed by the member's if it is in an archive.
    pub file: String,
    pub fault: Fault,
    /// What was read all the same. Those profiles have been handed over.
    pub outcome: Box<Outcome>,
}

impl Error {
    pub(crate) fn new(file: impl Into<String>, fault: impl Into<Fault>) -> Self {
        Self { file: file.into(), fault: fault.into(), outcome: Box::default() }
    }

    /// The input may be sound, but is too large.
    pub fn is_limit(&self) -> bool {
        self.fault.is_limit()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Io(io::Error),
    #[error("the file is empty")]
    Empty,
    #[error("found no dump, profile or log in a format that Tepui reads")]
    Unrecognised,
    #[error("this is {what}, which Tepui does not read; {advice}")]
    Unsupported { what: &'static str, advice: &'static str },
    #[error("{what} is over the limit of {}", show_limit(*.limit, *.unit))]
    Limit { what: String, limit: u64, unit: Unit },
    #[error("{place}: {cause}")]
    Malformed { place: Place, cause: String },
    #[error(
        "this is a heap dump, which holds all of a program's data and is analysed only where it lies; run tepui heap \
         FILE there, or send its summary with tepui ingest FILE --server URL"
    )]
    RawHeapDump,
    #[error("found no heap dump; give an HPROF file, as from jcmd PID GC.heap_dump FILE, or a V8 heap snapshot")]
    NoHeapDump,
    #[error(transparent)]
    Heap(tepui_heap::Error),
    #[error(transparent)]
    Invalid(#[from] InvalidProfile),
    /// The receiver of the profiles wants no more. This unwinds a format's reader, and never leaves the crate.
    #[error("reading was stopped")]
    Stopped,
}

impl Fault {
    pub(crate) fn is_limit(&self) -> bool {
        matches!(
            self,
            Self::Limit { .. }
                | Self::Heap(tepui_heap::Error::Memory { .. } | tepui_heap::Error::TooMany { .. })
                | Self::Invalid(InvalidProfile::OverLimit { .. } | InvalidProfile::DumpTooLarge)
        )
    }

    pub(crate) fn malformed(place: Place, cause: impl fmt::Display) -> Self {
        Self::Malformed { place, cause: cause.to_string() }
    }

    pub(crate) fn limit(what: impl Into<String>, limit: u64) -> Self {
        Self::Limit { what: what.into(), limit, unit: Unit::Count }
    }

    pub(crate) fn size_limit(what: impl Into<String>, bytes: u64) -> Self {
        Self::Limit { what: what.into(), limit: bytes, unit: Unit::Bytes }
    }
}

fn show_limit(limit: u64, unit: Unit) -> String {
    unit.show(limit as f64).unwrap_or_else(|| limit.to_string())
}

/// Recovers a fault that had to travel through [`io::Read`].
impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Io)
    }
}

/// A position in a file's unpacked content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// From 1.
    Line(u64),
    /// From 0.
    Byte(u64),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Byte(offset) => write!(f, "byte {offset}"),
        }
    }
}

pub(crate) type Result<T = ()> = std::result::Result<T, Fault>;
