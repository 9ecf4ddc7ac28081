//! What precedes a record's compressed body: `TPUI`, a version byte, the length of the tenant's name in one byte, the
//! name, and the low 32 bits of the name's XXH3-128, little-endian. Version 1 ends after its version byte.
//!
//! The tenant is outside the compression and has a check of its own, so that a record whose body is damaged still has
//! an owner, and a flipped bit cannot give it to another.

use twox_hash::XxHash3_128;

use super::{RecordError, VERSION, damaged};
use crate::Tenant;

const MAGIC: &[u8] = b"TPUI";
/// Keeps the damaged bytes whose owner cannot be told.
const NOBODY: &str = "_unknown";

fn check(name: &[u8]) -> [u8; 4] {
    (XxHash3_128::oneshot(name) as u32).to_le_bytes()
}

pub(super) fn write(tenant: &Tenant) -> Vec<u8> {
    let name = tenant.as_str().as_bytes();
    [MAGIC, &[VERSION, name.len() as u8], name, &check(name)].concat()
}

/// The version that a record states, if it starts like one.
pub fn version(record: &[u8]) -> Option<u8> {
    record.strip_prefix(MAGIC)?.first().copied()
}

/// The tenant and the compressed body.
pub(super) fn read(record: &[u8]) -> Result<(Tenant, &[u8]), RecordError> {
    let version = version(record).ok_or_else(|| damaged("it does not start with TPUI and a version"))?;
    let rest = &record[MAGIC.len() + 1..];
    match version {
        ..=1 => Ok((Tenant::default(), rest)),
        VERSION => named_tenant(rest).ok_or_else(|| damaged("its tenant's name fails its check")),
        found => Err(RecordError::Newer { found }),
    }
}

fn named_tenant(bytes: &[u8]) -> Option<(Tenant, &[u8])> {
    let (&length, rest) = bytes.split_first()?;
    let (name, rest) = rest.split_at_checked(length.into())?;
    let body = rest.strip_prefix(&check(name))?;
    Some((str::from_utf8(name).ok()?.parse().ok()?, body))
}

/// The tenant who may see what is left of a damaged record. A damaged log can hand over several records run together,
/// so every header in `bytes` counts. Bytes with no header are `default`'s. If the headers disagree, or one cannot be
/// read, they are `_unknown`'s.
pub fn owner(bytes: &[u8]) -> Tenant {
    let starts = (0..bytes.len()).filter(|&start| bytes[start..].starts_with(MAGIC));
    let mut tenants = starts.map(|start| read(&bytes[start..]).ok().map(|(tenant, _)| tenant));
    let Some(first) = tenants.next() else { return Tenant::default() };
    let agreed = tenants.all(|other| other == first).then_some(first).flatten();
    agreed.or_else(|| NOBODY.parse().ok()).unwrap_or_default()
}
