//! Why a dump could not be analysed. No message quotes the dump's content.

use std::io;

use tepui_schemas::units::bytes;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("byte {offset}: {cause}")]
    Malformed { offset: u64, cause: String },
    #[error("line {line}: {cause}")]
    BadLine { line: u64, cause: &'static str },
    #[error(
        "analysing this heap dump needs about {} of memory, and the limit is {}; run tepui heap where that much is \
         free, or raise its --max-memory",
        bytes(*.needed as f64),
        bytes(*.limit as f64)
    )]
    Memory { needed: u64, limit: u64 },
    #[error(
        "this heap dump is over the limit of 2 billion objects, or 4 billion objects and references; it would need \
         about {} of memory",
        bytes(*.needed as f64)
    )]
    TooMany { needed: u64 },
}

impl Error {
    pub(crate) fn malformed(offset: u64, cause: impl Into<String>) -> Self {
        Self::Malformed { offset, cause: cause.into() }
    }
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;
