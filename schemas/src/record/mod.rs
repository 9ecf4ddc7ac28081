//! Profiles as bytes in the log: a header that names their tenant, then `proto/record.proto` under zstd.
//!
//! A record stands alone. Its profiles share one table each of strings, frames and stacks, which for the profiles of
//! one service are most of the bytes and most of the work.

mod decode;
mod encode;
pub mod framing;
mod header;
mod pack;
mod size;
mod split;
mod stacks;
#[cfg(test)]
mod tests;

pub use self::decode::Decoder;
pub use self::header::{owner, version};
pub use self::pack::{Packed, Packer};
use crate::{Profile, units};

/// The version that this build writes, and the newest that it reads.
pub const VERSION: u8 = 2;

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    /// The record may be sound. Wait for a newer build; never pass over it.
    #[error("the record has version {found}, but this build reads only up to {VERSION}")]
    Newer { found: u8 },
    #[error("the record is damaged: {0}")]
    Damaged(String),
    #[error(
        "one stack or thread takes {}, over the limit of {} for a log record",
        units::bytes(*.bytes as f64),
        units::bytes(*.limit as f64)
    )]
    TooLarge { bytes: usize, limit: usize },
    #[error("could not compress the record: {0}")]
    Compression(#[source] std::io::Error),
}

/// One record, or several parts that each stand alone when the profile is over [`crate::limits::RECORD_BYTES`].
/// The same profile always splits the same way.
pub fn encode(profile: &Profile) -> Result<Vec<Vec<u8>>, RecordError> {
    let mut packer = Packer::default();
    packer.push(profile)?;
    Ok(packer.finish()?.into_iter().map(|record| record.bytes).collect())
}

/// As [`Decoder::decode`].
pub fn decode(record: &[u8]) -> Result<Vec<Profile>, RecordError> {
    Decoder::default().decode(record)
}

fn word<Word>(text: &str, parse: fn(&str) -> Option<Word>, what: &str) -> Result<Word, RecordError> {
    parse(text).ok_or_else(|| damaged(format!("{text:?} is not a {what}")))
}

fn damaged(cause: impl ToString) -> RecordError {
    RecordError::Damaged(cause.to_string())
}
