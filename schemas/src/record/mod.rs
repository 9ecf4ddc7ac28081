//! A profile as bytes in the log: `TPUI`, a version byte, then `proto/record.proto` under zstd.

mod decode;
mod encode;
mod split;
#[cfg(test)]
mod tests;

use std::io::Read;

use prost::Message;

use crate::{Part, Profile, StackCache, limits, wire};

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
    #[error("one stack or thread takes {bytes} bytes, over the limit of {limit} for a log record")]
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
    let written = encode::to_wire(profile);
    let body = written.encode_to_vec();
    let bytes = expanded_bytes(&body, &written);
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
    decode_with(record, &mut StackCache::default())
}

/// As [`decode`], for one who reads many records.
pub fn decode_with(record: &[u8], cache: &mut StackCache) -> Result<Profile, RecordError> {
    let Some((&version, compressed)) = record.strip_prefix(MAGIC).and_then(<[u8]>::split_first) else {
        return Err(damaged("it does not start with TPUI and a version"));
    };
    if version > VERSION {
        return Err(RecordError::Newer { found: version });
    }
    let limit = limits::RECORD_EXPANDED_BYTES;
    let mut body = Vec::new();
    let expander = zstd::Decoder::with_buffer(compressed).map_err(damaged)?;
    expander.take(limit as u64 + 1).read_to_end(&mut body).map_err(damaged)?;
    let written = (body.len() <= limit).then(|| wire::Record::decode(body.as_slice())).transpose().map_err(damaged)?;
    match written.filter(|written| expanded_bytes(&body, written) <= limit) {
        Some(written) => decode::from_wire(written, cache),
        None => Err(damaged(format!("it expands past the limit of {limit} bytes"))),
    }
}

/// Each shared frame counts as a byte, or a small record could fill memory with deep stacks.
fn expanded_bytes(body: &[u8], written: &wire::Record) -> usize {
    written.stacks.iter().fold(body.len(), |sum, stack| sum.saturating_add(stack.shared as usize))
}

fn damaged(cause: impl ToString) -> RecordError {
    RecordError::Damaged(cause.to_string())
}
