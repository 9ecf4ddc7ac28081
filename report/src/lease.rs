//! Lets one server at a time work on a schedule.
//!
//! Leases are numbered, and the highest counts. Whoever writes the next number after it has expired holds
//! the schedule. Servers' clocks must agree to well within [`TERM`].

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::archive::{Archive, StorageError, encode};

pub(super) const TERM: Duration = Duration::from_secs(60);

/// A stored time that is further ahead than it could rightly be, by this much, was written by a clock that was wrong.
/// Waiting for it would stop the schedule for as long as that clock was ahead.
pub(super) const WRONG_CLOCK: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
struct Record {
    holder: String,
    until: DateTime<Utc>,
}

pub(super) struct Lease<'a> {
    archive: &'a Archive,
    folder: String,
    name: String,
    holder: &'a str,
}

impl<'a> Lease<'a> {
    /// `None` while another server holds it. `holder` must differ between servers.
    pub(super) async fn take(
        archive: &'a Archive,
        schedule: &str,
        holder: &'a str,
        now: DateTime<Utc>,
    ) -> Result<Option<Self>, StorageError> {
        let folder = format!("reports/leases/{schedule}");
        let earlier = archive.0.list(&folder).await?;
        let mut number = 0_u64;
        if let Some(highest) = earlier.last() {
            let is_held = |record: Record| now < record.until && record.until <= now + TERM + WRONG_CLOCK;
            if archive.read(highest).await?.is_none_or(is_held) {
                return Ok(None);
            }
            number = highest.rsplit('/').next().and_then(|number| number.parse().ok()).unwrap_or(0) + 1;
        }
        let lease = Self { archive, name: format!("{folder}/{number:020}"), folder, holder };
        let record = encode(&Record { holder: holder.into(), until: now + TERM })?;
        // A slow server can win a number that has been used and deleted, so it looks again.
        if !archive.0.put_if_absent(&lease.name, record).await? || !lease.is_highest().await? {
            return Ok(None);
        }
        for name in earlier {
            archive.0.delete(&name).await?;
        }
        Ok(Some(lease))
    }

    async fn is_highest(&self) -> Result<bool, StorageError> {
        Ok(self.archive.0.list(&self.folder).await?.last() == Some(&self.name))
    }

    /// Fails if another server has taken over.
    pub(super) async fn renew(&self, now: DateTime<Utc>) -> Result<(), StorageError> {
        if !self.is_highest().await? {
            return Err(StorageError("another server has taken over this schedule".into()));
        }
        self.archive.write(&self.name, &Record { holder: self.holder.into(), until: now + TERM }).await
    }

    pub(super) async fn release(self) -> Result<(), StorageError> {
        self.archive.write(&self.name, &Record { holder: self.holder.into(), until: DateTime::UNIX_EPOCH }).await
    }
}
