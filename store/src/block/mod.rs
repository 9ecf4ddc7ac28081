//! A block: an immutable, self-contained set of Parquet files, one for each table that it has rows in.

mod builder;
mod dictionary;
mod dump_file;
mod dump_list;
mod dump_tables;
mod many_valued;
mod meta;
mod old_dumps;
pub(crate) mod parquet;
mod releases;
mod row_groups;
mod sample_file;
mod sample_parts;
mod sample_rows;
mod series;

pub use builder::{BlockBuilder, WINDOW};
pub(crate) use dictionary::decode_stacks;
pub use dump_file::{DumpColumns, DumpFile, DumpRows};
pub use dump_list::{StoredDump, dump_batch};
pub use many_valued::MANY;
pub use meta::{BlockId, BlockMeta, FileMeta, ServiceSpan};
pub(crate) use meta::{ESCAPED, checksum, file_path};
pub use releases::{HostId, ReleaseSpan};
pub use row_groups::RowGroups;
pub use sample_file::{SampleFile, SampleRow};
pub use sample_parts::{Grain, SampleParts};
pub use series::StoredSeries;
pub(crate) use series::decode_series;

/// The rows of one of a block's files.
type TableBatches = (tepui_schemas::Table, Vec<arrow::array::RecordBatch>);
