//! Fills records with as many profiles as fit, and splits a profile that fits in none.

use super::encode::Tables;
use super::size::{self, MAX_PROFILES};
use super::{RecordError, header, split};
use crate::{Labels, Part, Profile, Tenant, limits};

const COMPRESSION_LEVEL: i32 = 1;
/// For a part of a profile that is a little too large when it is encoded again. It cannot be split further, since
/// parts of two different splits count as copies of each other.
const TIGHT_COMPRESSION_LEVEL: i32 = 9;

/// A finished record.
#[derive(Clone, Debug)]
pub struct Packed {
    /// Those of its first profile.
    pub labels: Labels,
    pub bytes: Vec<u8>,
}

/// The record that is being filled.
#[derive(Default)]
struct Draft {
    tenant: Tenant,
    labels: Labels,
    tables: Tables,
    body: Vec<u8>,
    /// What the body counts for against [`limits::RECORD_EXPANDED_BYTES`].
    expanded_bytes: usize,
    profiles: usize,
}

impl Draft {
    fn of(profile: &Profile) -> Self {
        let mut draft = Self::default();
        draft.add(profile);
        draft
    }

    fn add(&mut self, profile: &Profile) {
        if self.profiles == 0 {
            (self.tenant, self.labels) = (profile.tenant.clone(), profile.labels.clone());
        }
        let start = self.body.len();
        self.expanded_bytes += self.tables.append(profile, &mut self.body) + size::of_body(&self.body[start..]);
        self.profiles += 1;
    }

    fn seal(&self, level: i32, limit: usize) -> Result<Packed, RecordError> {
        if self.expanded_bytes > limits::RECORD_EXPANDED_BYTES {
            return Err(RecordError::TooLarge { bytes: self.expanded_bytes, limit: limits::RECORD_EXPANDED_BYTES });
        }
        let mut bytes = header::write(&self.tenant);
        bytes.extend(zstd::bulk::compress(&self.body, level).map_err(RecordError::Compression)?);
        if bytes.len() > limit {
            return Err(RecordError::TooLarge { bytes: bytes.len(), limit });
        }
        Ok(Packed { labels: self.labels.clone(), bytes })
    }
}

/// Encodes each profile as it comes, and so holds only bytes. A record has the profiles of one tenant.
pub struct Packer {
    limit: usize,
    draft: Draft,
    sealed: Vec<Packed>,
    sealed_bytes: usize,
}

impl Default for Packer {
    fn default() -> Self {
        Self::within(limits::RECORD_BYTES)
    }
}

impl Packer {
    pub(super) fn within(limit: usize) -> Self {
        Self { limit, draft: Draft::default(), sealed: Vec::new(), sealed_bytes: 0 }
    }

    /// After [`RecordError::TooLarge`], nothing of this profile is kept, and all of the earlier ones.
    pub fn push(&mut self, profile: &Profile) -> Result<(), RecordError> {
        if profile.tenant != self.draft.tenant || self.draft.profiles == MAX_PROFILES {
            self.seal()?;
        }
        let before = (self.draft.body.len(), self.draft.expanded_bytes, self.draft.profiles);
        self.draft.add(profile);
        // So far the draft is sure to fit, even if it does not compress at all.
        if self.draft.body.len() < self.limit / 4 * 3 && self.draft.expanded_bytes < limits::RECORD_EXPANDED_BYTES / 2 {
            return Ok(());
        }
        match self.seal() {
            Err(error @ RecordError::TooLarge { .. }) => {
                self.draft.body.truncate(before.0);
                (_, self.draft.expanded_bytes, self.draft.profiles) = before;
                let was_alone = self.draft.profiles == 0;
                self.seal()?;
                if was_alone { self.push_large(profile, error) } else { self.push(profile) }
            }
            sealed => sealed,
        }
    }

    /// Takes a profile for which a record of its own gave `error`.
    fn push_large(&mut self, profile: &Profile, mut error: RecordError) -> Result<(), RecordError> {
        if profile.part.of > 1 {
            self.keep(Draft::of(profile).seal(TIGHT_COMPRESSION_LEVEL, self.limit)?);
            return Ok(());
        }
        let (rows, mut of) = (profile.rows(), 1);
        while matches!(error, RecordError::TooLarge { .. }) && (of as usize) < rows && of < u32::MAX / 2 {
            of *= 2;
            let parts = (0..of).map(|number| Draft::of(&split::part(profile, Part { number, of })));
            match parts.map(|draft| draft.seal(COMPRESSION_LEVEL, self.limit)).collect::<Result<Vec<_>, _>>() {
                Ok(records) => {
                    records.into_iter().for_each(|record| self.keep(record));
                    return Ok(());
                }
                Err(cause) => error = cause,
            }
        }
        Err(error)
    }

    fn seal(&mut self) -> Result<(), RecordError> {
        if self.draft.profiles > 0 {
            self.keep(self.draft.seal(COMPRESSION_LEVEL, self.limit)?);
        }
        self.draft = Draft::default();
        Ok(())
    }

    fn keep(&mut self, record: Packed) {
        self.sealed_bytes += record.bytes.len();
        self.sealed.push(record);
    }

    /// The size of the records that are full and not yet taken.
    pub fn full_bytes(&self) -> usize {
        self.sealed_bytes
    }

    pub fn take_full(&mut self) -> Vec<Packed> {
        self.sealed_bytes = 0;
        std::mem::take(&mut self.sealed)
    }

    /// Every record that was not taken, the last one too.
    pub fn finish(mut self) -> Result<Vec<Packed>, RecordError> {
        self.seal()?;
        Ok(self.sealed)
    }
}
