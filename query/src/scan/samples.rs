//! Widens a block's narrow samples into the `samples` table, building only the columns asked for.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use foldhash::HashMap;
use futures::{StreamExt, stream};
use tepui_schemas::columns::{map_array, names_array, text_array, time_array};
use tepui_schemas::{Frame, Key, Stack, stack_id};
use tepui_store::{BlockMeta, SampleFile, SampleRow, Store, StoredSeries};

use super::exec::{Batches, Scan};
use crate::{AppFrames, QueryError};
use tepui_analysis::app_frames::OwnCode;

/// Bounds a batch that spells out its stacks.
const MAX_BATCH_NAME_BYTES: usize = 8 << 20;

pub(super) async fn read(
    store: &Store,
    block: &BlockMeta,
    scan: &Scan,
    schema: SchemaRef,
    app_frames: Arc<AppFrames>,
) -> Result<Batches, QueryError> {
    let is_wanted = |series: &StoredSeries| {
        series.range.overlaps(scan.range) && scan.selector.matches_series(&series.labels, &series.key)
    };
    let wanted: Vec<bool> = store.read_series(block).await?.iter().map(is_wanted).collect();
    if !wanted.contains(&true) {
        return Ok(stream::empty().boxed());
    }
    let file = store.read_samples(block).await?;
    let chunks = file.rows(wanted, scan.range)?;
    let is_kept: Vec<bool> = file.stacks.iter().map(|stack| scan.selector.matches_stack(stack.names())).collect();
    let longest = file.stacks.iter().map(|stack| stack.names().map(|name| name.len() + 4).sum::<usize>());
    let batch_rows = match schema.index_of("stack") {
        Ok(_) => MAX_BATCH_NAME_BYTES.div_ceil(longest.max().unwrap_or(0) + 1),
        Err(_) => usize::MAX,
    };
    let mut widener =
        Widener { file, schema, app_frames, stack_ids: HashMap::default(), app_names: HashMap::default() };
    let pieces = chunks.flat_map(move |chunk| match chunk {
        Ok(mut rows) => {
            rows.retain(|row| is_kept[row.stack as usize]);
            rows.chunks(batch_rows).map(|piece| Ok(piece.to_vec())).collect()
        }
        Err(error) => vec![Err(error)],
    });
    Ok(stream::iter(pieces.map(move |rows| Ok(widener.batch(&rows?)?))).boxed())
}

struct Widener {
    file: SampleFile,
    schema: SchemaRef,
    app_frames: Arc<AppFrames>,
    stack_ids: HashMap<u32, Arc<str>>,
    /// By service, then by stack.
    app_names: HashMap<String, (OwnCode, HashMap<u32, Option<Frame>>)>,
}

impl Widener {
    fn batch(&mut self, rows: &[SampleRow]) -> Result<RecordBatch, ArrowError> {
        let schema = self.schema.clone();
        let columns = schema.fields().iter().map(|field| self.column(field.name(), rows)).collect::<Result<_, _>>()?;
        RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows.len())))
    }

    fn column(&mut self, name: &str, rows: &[SampleRow]) -> Result<ArrayRef, ArrowError> {
        let series_of = |row: &SampleRow| &self.file.series[row.series as usize];
        let stack_of = |row: &SampleRow| -> &Stack { &self.file.stacks[row.stack as usize] };
        let each = rows.iter();
        Ok(match name {
            "time" => time_array(each.map(|row| row.time)),
            "labels" => map_array(each.map(series_of).map(|series| {
                let own = series.key.labels.others().filter(|(name, _)| series.labels.get(name).is_empty());
                series.labels.others().chain(own)
            }))?,
            "stack" => names_array(each.map(|row| stack_of(row).names())),
            "stack_id" => text_array(each.map(|row| {
                self.stack_ids.entry(row.stack).or_insert_with(|| stack_id(stack_of(row).names()).into()).clone()
            })),
            "leaf" => Arc::new(each.map(|row| stack_of(row).names().next_back()).collect::<StringArray>()),
            "app_frame" => {
                let mut frames = Vec::with_capacity(rows.len());
                for run in rows.chunk_by(|a, b| a.series == b.series) {
                    let service = series_of(&run[0]).labels.service();
                    let fresh = || (self.app_frames.of(service), HashMap::default());
                    let (own_code, known) = self.app_names.entry(service.into()).or_insert_with(fresh);
                    let mut find = |row| own_code.innermost(stack_of(row)).cloned();
                    frames.extend(run.iter().map(|row| known.entry(row.stack).or_insert_with(|| find(row)).clone()));
                }
                Arc::new(frames.iter().map(|frame| frame.as_ref().map(Frame::name)).collect::<StringArray>())
            }
            "value" => Arc::new(Float64Array::from_iter_values(each.map(|row| row.value))),
            "count" => Arc::new(each.map(|row| row.count).collect::<Int64Array>()),
            "idle" => Arc::new(BooleanArray::from(each.map(|row| series_of(row).key.idle).collect::<Vec<_>>())),
            "temporality" => text_array(each.map(|row| series_of(row).key.temporality.as_str())),
            _ => {
                let key = Key::parse(name);
                text_array(each.map(series_of).map(|series| key.value_in(&series.labels, &series.key).unwrap_or("")))
            }
        })
    }
}
