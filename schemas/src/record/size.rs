//! What counts against [`limits::RECORD_EXPANDED_BYTES`], or a small record could fill memory once decoded:
//! its body, its tables, and a byte for each frame of each row.

use prost::encoding::{DecodeContext, decode_key, skip_field};

use super::{RecordError, damaged};
use crate::{limits, units, wire};

const BYTES_PER_FIELD: usize = 32;
const BYTES_PER_TABLE_ENTRY: usize = 8;

/// Each takes far more memory than its few bytes.
pub(super) const MAX_PROFILES: usize = 512;

pub(super) fn of_body(body: &[u8]) -> usize {
    body.len() + of_fields(body)
}

/// What a message's fields take beyond their bytes. Needs no decoding. Damage ends the count, as it would end the
/// decoding.
pub(super) fn of_fields(message: &[u8]) -> usize {
    let mut rest = message;
    let fields = std::iter::from_fn(|| {
        let (number, shape) = (!rest.is_empty()).then(|| decode_key(&mut rest))?.ok()?;
        skip_field(shape, number, &mut rest, DecodeContext::default()).ok()
    });
    BYTES_PER_FIELD * fields.count()
}

pub(super) fn of_tables(record: &wire::Record) -> usize {
    BYTES_PER_TABLE_ENTRY * (record.string_lengths.len() + record.frame_names.len() + record.stack_leaves.len())
}

/// The size of what has been decoded of one record.
#[derive(Debug, Default)]
pub(super) struct Size(usize);

impl Size {
    pub(super) fn grow(&mut self, bytes: usize) -> Result<(), RecordError> {
        self.0 = self.0.saturating_add(bytes);
        if self.0 > limits::RECORD_EXPANDED_BYTES {
            return Err(damaged(format!(
                "it expands past the limit of {}",
                units::bytes(limits::RECORD_EXPANDED_BYTES as f64)
            )));
        }
        Ok(())
    }
}
