//! Widens a block's narrow samples into the `samples` table, building only the columns asked for.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use foldhash::HashMap;
use futures::{StreamExt, stream};
use tepui_schemas::columns::{map_array, names_array, text_array, time_array};
use tepui_schemas::tables::SampleColumn;
use tepui_schemas::{Frame, Key, Stack, stack_id};
use tepui_store::{BlockMeta, SampleFile, SampleRow, Store, StoredSeries};

use super::exec::{BatchStream, Scan};
use crate::{AppFrames, QueryError};
use tepui_analysis::app_frames::OwnCode;
use tepui_analysis::idle::{self, IdleStacks};

/// Bounds a batch that spells out its stacks.
const MAX_BATCH_NAME_BYTES: usize = 8 << 20;

pub(super) async fn read(
    store: &Store,
    block: &BlockMeta,
    scan: &Scan,
    schema: SchemaRef,
    app_frames: Arc<AppFrames>,
) -> Result<BatchStream, QueryError> {
    let is_wanted = |series: &StoredSeries| {
        series.range.overlaps(scan.range)
            && scan.selector.matches_series(&series.labels, &series.key)
            && (idle::depends_on_stack(&series.key.sample_type) || scan.selector.matches_idle(series.key.idle))
    };
    let wanted: Vec<bool> = store.read_series(block).await?.iter().map(is_wanted).collect();
    if !wanted.contains(&true) {
        return Ok(stream::empty().boxed());
    }
    let file = store.read_samples(block).await?;
    let chunks = file.rows(wanted, scan.range)?;
    let is_kept: Vec<bool> = file.stacks.iter().map(|stack| scan.selector.matches_stack(stack.names())).collect();
    let longest = file.stacks.iter().map(|stack| stack.names().map(|name| name.len() + 4).sum::<usize>());
    let batch_rows = match schema.index_of(SampleColumn::Stack.as_str()) {
        Ok(_) => MAX_BATCH_NAME_BYTES.div_ceil(longest.max().unwrap_or(0) + 1),
        Err(_) => usize::MAX,
    };
    let (selector, mut idle_stacks) = (scan.selector.clone(), IdleStacks::default());
    let (series, stacks, asks_idle) = (file.series.clone(), file.stacks.clone(), selector.mentions(&Key::Idle));
    let mut widener = Widener {
        file,
        schema,
        idle_stacks: IdleStacks::default(),
        app_frames,
        stack_ids: HashMap::default(),
        app_names: HashMap::default(),
    };
    let pieces = chunks.flat_map(move |chunk| match chunk {
        Ok(mut rows) => {
            rows.retain(|row| is_kept[row.stack as usize]);
            if asks_idle {
                rows.retain(|row| {
                    let (key, stack) = (&series[row.series as usize].key, &stacks[row.stack as usize]);
                    selector.matches_idle(idle_stacks.is_idle(key, stack))
                });
            }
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
    idle_stacks: IdleStacks,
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
        let unknown = || ArrowError::SchemaError(format!("samples has no column {name}"));
        Ok(match SampleColumn::parse(name).ok_or_else(unknown)? {
            SampleColumn::Time => time_array(each.map(|row| row.time)),
            SampleColumn::Labels => map_array(each.map(series_of).map(|series| {
                let own = series.key.labels.others().filter(|(name, _)| series.labels.get(name).is_empty());
                series.labels.others().chain(own)
            }))?,
            SampleColumn::Stack => names_array(each.map(|row| stack_of(row).names())),
            SampleColumn::StackId => text_array(each.map(|row| {
                self.stack_ids.entry(row.stack).or_insert_with(|| stack_id(stack_of(row).names()).into()).clone()
            })),
            SampleColumn::Leaf => Arc::new(each.map(|row| stack_of(row).names().next_back()).collect::<StringArray>()),
            SampleColumn::AppFrame => {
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
            SampleColumn::Value => Arc::new(Float64Array::from_iter_values(each.map(|row| row.value))),
            SampleColumn::Count => Arc::new(each.map(|row| row.count).collect::<Int64Array>()),
            SampleColumn::Idle => {
                let answers = each.map(|row| self.idle_stacks.is_idle(&series_of(row).key, stack_of(row)));
                Arc::new(BooleanArray::from(answers.collect::<Vec<_>>()))
            }
            SampleColumn::Temporality => text_array(each.map(|row| series_of(row).key.temporality.as_str())),
            SampleColumn::Service
            | SampleColumn::Release
            | SampleColumn::Host
            | SampleColumn::Instance
            | SampleColumn::Type
            | SampleColumn::Unit
            | SampleColumn::Thread
            | SampleColumn::State => {
                let key = Key::parse(name);
                text_array(each.map(series_of).map(|series| key.value_in(&series.labels, &series.key).unwrap_or("")))
            }
        })
    }
}
