//! Commits and checkpoints on disk: one line of JSON, then one line with its checksum.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::FORMAT_VERSION;
use crate::StoreError;
use crate::block::checksum;

#[derive(Serialize, Deserialize)]
struct Seal {
    xxh3: String,
}

/// The one field that every later version keeps.
#[derive(Deserialize)]
struct Versioned {
    min_reader: u32,
}

pub(super) fn seal(value: &impl Serialize) -> Result<Bytes, StoreError> {
    let mut bytes = serde_json::to_vec(value).map_err(StoreError::encode)?;
    let seal = serde_json::to_string(&Seal { xxh3: checksum(&bytes) }).map_err(StoreError::encode)?;
    bytes.extend(format!("\n{seal}\n").into_bytes());
    Ok(bytes.into())
}

pub(super) fn unseal<Value: DeserializeOwned>(path: &str, bytes: &[u8]) -> Result<Value, StoreError> {
    let damaged = |cause: serde_json::Error| StoreError::damaged(path, cause);
    let (json, seal) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').unwrap_or(bytes.len()));
    if serde_json::from_slice::<Seal>(seal).ok().is_none_or(|seal| seal.xxh3 != checksum(json)) {
        return Err(StoreError::damaged(path, "its checksum is missing or wrong"));
    }
    let needed = serde_json::from_slice::<Versioned>(json).map_err(damaged)?.min_reader;
    if needed > FORMAT_VERSION {
        return Err(StoreError::TooNew { role: "reader", needed, have: FORMAT_VERSION });
    }
    serde_json::from_slice(json).map_err(damaged)
}
