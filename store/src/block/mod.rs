//! A block: an immutable, self-contained set of Parquet files, one for each table that it has rows in.

mod builder;
mod dictionary;
mod meta;
pub(crate) mod parquet;
mod releases;
mod sample_file;
mod sample_rows;
mod series;

pub use builder::{BlockBuilder, WINDOW};
pub(crate) use dictionary::decode_stacks;
pub use meta::{BlockId, BlockMeta, FileMeta, ServiceSpan};
pub(crate) use meta::{checksum, file_path};
pub use releases::{HostId, ReleaseSpan};
pub use sample_file::{SampleFile, SampleRow};
pub use series::StoredSeries;
pub(crate) use series::decode_series;
