//! Widens a block's narrow samples into the `samples` table, building only the columns asked for.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use tepui_schemas::columns::{map_array, names_array, text_array, time_array};
use tepui_schemas::tables::SampleColumn;
use tepui_schemas::{Frame, Key, Selector, Stack, stack_id};
use tepui_store::{BlockMeta, Grain, SampleFile, SampleRow, StoredSeries};

use super::exec::{BatchStream, Scan};
use crate::context::NodeResources;
use crate::{AppFrames, QueryError};
use tepui_analysis::app_frames::OwnCode;
use tepui_analysis::idle::{self, IdleStacks};

/// Bounds a batch that spells out its stacks.
const MAX_BATCH_NAME_BYTES: usize = 8 << 20;

pub(super) async fn read(
    node: &NodeResources,
    block: &BlockMeta,
    scan: &Scan,
    schema: SchemaRef,
    app_frames: Arc<AppFrames>,
) -> Result<BatchStream, QueryError> {
    let has_column = |column: SampleColumn| schema.index_of(column.as_str()).is_ok();
    let grain = if has_column(SampleColumn::Labels) { Grain::LabelledRows } else { Grain::Rows };
    let parts = node.select_samples(block, &scan.selector, scan.range, grain).await?;
    let is_kept = parts.stacks.iter().map(|stack| scan.selector.matches_stack(stack.names())).collect();
    let longest = parts.stacks.iter().map(|stack| stack.names().map(|name| name.len() + 4).sum::<usize>());
    let batch_rows = match has_column(SampleColumn::Stack) {
        true => MAX_BATCH_NAME_BYTES.div_ceil(longest.max().unwrap_or(0) + 1),
        false => usize::MAX,
    };
    let mut picker = Picker { selector: scan.selector.clone(), is_kept, idle_stacks: IdleStacks::default() };
    let (stack_ids, app_names, idle_stacks) = Default::default();
    let mut widener = Widener { schema, app_frames, idle_stacks, stack_ids, app_names };
    let (selector, range) = (scan.selector.clone(), scan.range);
    let chunks = stream::iter(parts).map(move |file| {
        let file = file?;
        let is_wanted = |series: &StoredSeries| {
            series.range.overlaps(range)
                && selector.matches_series(&series.labels, &series.key)
                && (idle::depends_on_stack(&series.key.sample_type) || selector.matches_idle(series.key.idle))
        };
        let chunks = file.rows(file.series.iter().map(is_wanted).collect(), range)?;
        Ok::<_, QueryError>(stream::iter(chunks).map(move |rows| Ok::<_, QueryError>((file.clone(), rows?))))
    });
    let pieces = chunks.try_flatten().map_ok(move |(file, mut rows)| {
        picker.retain(&file, &mut rows);
        let pieces = rows.chunks(batch_rows).map(|piece| Ok::<_, QueryError>((file.clone(), piece.to_vec())));
        stream::iter(pieces.collect::<Vec<_>>())
    });
    let widen = move |piece: Result<(SampleFile, Vec<SampleRow>), QueryError>| {
        let (file, rows) = piece?;
        Ok(widener.batch(&file, &rows)?)
    };
    Ok(pieces.try_flatten().map(widen).boxed())
}

/// Applies the matchers that depend on a row's stack.
struct Picker {
    selector: Selector,
    /// By stack.
    is_kept: Vec<bool>,
    idle_stacks: IdleStacks,
}

impl Picker {
    fn retain(&mut self, file: &SampleFile, rows: &mut Vec<SampleRow>) {
        rows.retain(|row| self.is_kept[row.stack as usize]);
        if self.selector.mentions(&Key::Idle) {
            rows.retain(|row| {
                let (key, stack) = (&file.series[row.series as usize].key, &file.stacks[row.stack as usize]);
                self.selector.matches_idle(self.idle_stacks.is_idle(key, stack))
            });
        }
    }
}

struct Widener {
    schema: SchemaRef,
    app_frames: Arc<AppFrames>,
    idle_stacks: IdleStacks,
    stack_ids: HashMap<u32, Arc<str>>,
    /// By service, then by stack.
    app_names: HashMap<String, (OwnCode, HashMap<u32, Option<Frame>>)>,
}

impl Widener {
    fn batch(&mut self, file: &SampleFile, rows: &[SampleRow]) -> Result<RecordBatch, ArrowError> {
        let schema = self.schema.clone();
        let columns =
            schema.fields().iter().map(|field| self.column(field.name(), file, rows)).collect::<Result<_, _>>()?;
        RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows.len())))
    }

    fn column(&mut self, name: &str, file: &SampleFile, rows: &[SampleRow]) -> Result<ArrayRef, ArrowError> {
        let series_of = |row: &SampleRow| &file.series[row.series as usize];
        let stack_of = |row: &SampleRow| -> &Stack { &file.stacks[row.stack as usize] };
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
