//! Parquet blocks, and the commit log that says which of them are live.
//!
//! A writer fills a [`BlockBuilder`], uploads it with [`Store::write_block`] and proposes it with
//! [`Store::commit`]. A reader pins a [`Snapshot`] and reads only the files that its catalogue lists.

mod age;
mod aws_profile;
mod block;
mod bucket;
mod cache;
mod catalogue;
mod claims;
mod commit;
mod dedup;
mod error;
mod export;
mod garbage;
mod named;
mod objects;
mod read;
mod rollup;
mod store;
mod symbols;
mod tenant;
#[cfg(test)]
mod tests;
mod verify;

pub use age::has_waited;
pub use block::{BlockBuilder, BlockId, BlockMeta, FileMeta, SampleFile, SampleRow, ServiceSpan, StoredSeries, WINDOW};
pub use block::{DumpColumns, DumpFile, DumpRows, RowGroups, StoredDump, dump_batch};
pub use block::{Grain, HostId, MANY, ReleaseSpan, SampleParts};
pub use cache::SizedCache;
pub use catalogue::{Folder, Hint, Place, Section};
pub use commit::{FORMAT_VERSION, LastRecord, LogPartition, OffsetRange, Proposal, Refusal, Snapshot};
pub use dedup::RecordKey;
pub use error::StoreError;
pub use rollup::{Detail, Rollup, Step};
pub use store::Store;
pub use symbols::{StoredSymbols, plain_build_id};
pub use tenant::{MAX_TENANTS, overflow_tenant};
pub use verify::{Damage, Verified};
