//! Several records in one run of bytes: each after its length, as 32 bits, big-endian.

use super::{RecordError, damaged};

pub fn join(records: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut joined = Vec::new();
    for record in records {
        joined.extend((record.as_ref().len() as u32).to_be_bytes());
        joined.extend_from_slice(record.as_ref());
    }
    joined
}

/// Ends after the first error.
pub fn split(mut joined: &[u8]) -> impl Iterator<Item = Result<&[u8], RecordError>> {
    std::iter::from_fn(move || {
        let all = Some(std::mem::take(&mut joined)).filter(|all| !all.is_empty())?;
        let parts = all
            .split_first_chunk()
            .and_then(|(length, rest)| rest.split_at_checked(u32::from_be_bytes(*length) as usize));
        let Some((record, rest)) = parts else { return Some(Err(damaged("it is cut short"))) };
        joined = rest;
        Some(Ok(record))
    })
}
