//! A profile as bytes in the log: `TPUI`, a version byte, then `proto/record.proto` under zstd.

mod decode;
mod encode;
pub mod framing;
mod size;
mod split;
mod stacks;
#[cfg(test)]
mod tests;

use prost::Message;

use self::size::Size;
use crate::{Part, Profile, limits, units, wire};

const MAGIC: &[u8] = b"TPUI";
/// The version that this build writes, and the newest that it reads.
pub const VERSION: u8 = 1;
const COMPRESSION_LEVEL: i32 = 1;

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

/// One record, or several parts that each stand alone when the profile is over [`limits::RECORD_BYTES`].
/// The same profile always splits the same way.
pub fn encode(profile: &Profile) -> Result<Vec<Vec<u8>>, RecordError> {
    encode_within(profile, limits::RECORD_BYTES)
}

fn encode_within(profile: &Profile, limit: usize) -> Result<Vec<Vec<u8>>, RecordError> {
    let rows = profile.rows();
    let mut parts = 1;
    loop {
        let records: Result<Vec<_>, _> = match parts {
            1 => encode_one(profile, limit).map(|record| vec![record]),
            _ => {
                (0..parts).map(|number| encode_one(&split::part(profile, Part { number, of: parts }), limit)).collect()
            }
        };
        match records {
            Err(RecordError::TooLarge { .. }) if (parts as usize) < rows && parts < u32::MAX / 2 => parts *= 2,
            settled => return settled,
        }
    }
}

fn encode_one(profile: &Profile, limit: usize) -> Result<Vec<u8>, RecordError> {
    let (written, added_bytes) = encode::to_wire(profile);
    let body = written.encode_to_vec();
    let bytes = size::of_body(&body) + added_bytes;
    if bytes > limits::RECORD_EXPANDED_BYTES {
        return Err(RecordError::TooLarge { bytes, limit: limits::RECORD_EXPANDED_BYTES });
    }
    let compressed = zstd::bulk::compress(&body, COMPRESSION_LEVEL).map_err(RecordError::Compression)?;
    let record = [MAGIC, &[VERSION], &compressed].concat();
    if record.len() > limit {
        return Err(RecordError::TooLarge { bytes: record.len(), limit });
    }
    Ok(record)
}

/// Checks the record's structure. [`Profile::validate`] checks its meaning.
pub fn decode(record: &[u8]) -> Result<Profile, RecordError> {
    Decoder::default().decode(record)
}

/// For one who reads many records: it remembers, within bounds, the stacks that it has made.
#[derive(Debug, Default)]
pub struct Decoder(stacks::Known);

impl Decoder {
    /// As [`decode`].
    pub fn decode(&mut self, record: &[u8]) -> Result<Profile, RecordError> {
        let Some((&version, compressed)) = record.strip_prefix(MAGIC).and_then(<[u8]>::split_first) else {
            return Err(damaged("it does not start with TPUI and a version"));
        };
        if version > VERSION {
            return Err(RecordError::Newer { found: version });
        }
        let stated = zstd::zstd_safe::get_frame_content_size(compressed).ok().flatten();
        let room = stated.unwrap_or(u64::MAX).min(limits::RECORD_EXPANDED_BYTES as u64);
        let body = zstd::bulk::decompress(compressed, room as usize)
            .map_err(|cause| damaged(format!("it does not decompress into {}: {cause}", units::bytes(room as f64))))?;
        let mut size = Size::default();
        size.grow(size::of_body(&body))?;
        let profile = decode::from_wire(wire::Record::decode(body.as_slice()).map_err(damaged)?, &mut self.0, size);
        self.0.forget_if_full();
        profile
    }
}

fn word<Word>(text: &str, parse: fn(&str) -> Option<Word>, what: &str) -> Result<Word, RecordError> {
    parse(text).ok_or_else(|| damaged(format!("{text:?} is not a {what}")))
}

fn damaged(cause: impl ToString) -> RecordError {
    RecordError::Damaged(cause.to_string())
}
