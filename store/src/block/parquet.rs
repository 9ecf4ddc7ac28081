//! Arrow batches to Parquet bytes, and back.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use tepui_schemas::tables::{AnyColumn, Table, frames, label_hashes, samples, series, stacks};

use super::row_groups;

const ROW_GROUP_ROWS: usize = 256 * 1024;
const COMPRESSION_LEVEL: i32 = 3;
const LEAST_COMPRESSED_BYTES: usize = 1_024;

pub(crate) type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>;

/// The column that is sorted, or sorted in long runs.
fn delta_packed(table: Table) -> Option<&'static str> {
    match table {
        Table::Samples => Some(samples::STACK.name()),
        Table::Stacks => Some(stacks::STACK.name()),
        Table::Series => Some(series::SERIES.name()),
        Table::Frames => Some(frames::FRAME.name()),
        Table::LabelHashes => Some(label_hashes::HASH.name()),
        _ => None,
    }
}

/// Setting up zstd for a column takes far longer than reading or writing a short one, above all in a virtual machine.
fn has_little_to_compress(batches: &[RecordBatch], name: &str) -> bool {
    let filled = batches.iter().filter_map(|batch| batch.column_by_name(name)).filter(|it| it.null_count() < it.len());
    let bytes = filled.map(|column| column.to_data().get_slice_memory_size().unwrap_or(usize::MAX));
    bytes.fold(0, usize::saturating_add) < LEAST_COMPRESSED_BYTES
}

pub(super) fn encode(table: Table, batches: &[RecordBatch]) -> Result<Bytes, ParquetError> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(COMPRESSION_LEVEL)?))
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_data_page_row_count_limit(ROW_GROUP_ROWS)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    let is_grouped = row_groups::is_grouped_by_builder(table);
    if is_grouped {
        properties = properties.set_max_row_group_row_count(None);
    }
    if let Some(column) = delta_packed(table) {
        properties = properties
            .set_column_dictionary_enabled(column.into(), false)
            .set_column_encoding(column.into(), Encoding::DELTA_BINARY_PACKED);
    }
    for leaf in ArrowSchemaConverter::new().convert(&table.stored_schema())?.columns() {
        if has_little_to_compress(batches, &leaf.path().parts()[0]) {
            properties = properties.set_column_compression(leaf.path().clone(), Compression::UNCOMPRESSED);
        }
    }
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), table.stored_schema(), options)?;
    for batch in batches {
        writer.write(batch)?;
        if is_grouped {
            writer.flush()?;
        }
    }
    Ok(writer.into_inner()?.into())
}

/// Reads the columns of `schema` from the row groups that `keep` picks. A column that the file
/// lacks, because an earlier version wrote it, is all nulls.
pub(crate) fn decode(
    file: Bytes,
    schema: SchemaRef,
    batch_rows: usize,
    keep: impl Fn(&RowGroupMetaData) -> bool,
) -> Result<Batches, ArrowError> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(file)?;
    let wanted = schema.fields().iter().filter_map(|field| builder.schema().index_of(field.name()).ok());
    let columns = ProjectionMask::roots(builder.parquet_schema(), wanted);
    let groups = builder.metadata().row_groups().iter().enumerate();
    let groups = groups.filter(|(_, group)| keep(group)).map(|(number, _)| number).collect();
    let reader = builder.with_projection(columns).with_row_groups(groups).with_batch_size(batch_rows).build()?;
    Ok(Box::new(reader.map(move |batch| conform(&batch?, &schema))))
}

pub(super) fn conform(batch: &RecordBatch, schema: &Arc<Schema>) -> Result<RecordBatch, ArrowError> {
    let column = |field: &FieldRef| match batch.column_by_name(field.name()) {
        Some(stored) => cast(stored, field.data_type()),
        None => Ok(new_null_array(field.data_type(), batch.num_rows())),
    };
    let columns = schema.fields().iter().map(column).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), columns, &options)
}
