//! Reads a block's samples with the true values of those many-valued labels that a question uses.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use foldhash::HashMap;
use tepui_schemas::columns::map_pairs;
use tepui_schemas::tables::labelled_samples::{COUNT, OTHER_LABELS, SERIES, SPAN_ID, STACK, TIME, TRACE_ID, VALUE};
use tepui_schemas::tables::{AnyColumn, StoredColumn, label_hashes};
use tepui_schemas::{Key, Matcher, Selector, Stack, Table, TimeRange, Timestamp};

use super::many_valued::{hash, slot};
use super::sample_file::Rows;
use super::{RowGroups, SampleFile, SampleRow, StoredSeries};
use crate::{BlockMeta, Store, StoreError};

/// What a reader tells apart, besides the labels that its selector names. Any other many-valued label reads as
/// [`MANY`](super::MANY).
#[derive(Clone, Copy, Debug)]
pub enum Grain<'a> {
    /// It only adds rows up, by these keys.
    Sums(&'a [Key]),
    /// Every stored row.
    Rows,
    /// Every stored row, with all its labels.
    LabelledRows,
}

impl BlockMeta {
    /// Those of its many-valued labels that the question needs the values of.
    pub fn many_valued_in(&self, selector: &Selector, grain: Grain) -> Vec<String> {
        let is_used = |name: &&String| {
            let key = Key::Label(name.to_string());
            selector.mentions(&key)
                || match grain {
                    Grain::Sums(keys) => keys.contains(&key),
                    Grain::Rows => false,
                    Grain::LabelledRows => true,
                }
        };
        self.many_valued.iter().filter(is_used).cloned().collect()
    }

    fn has_many_valued(&self, series: &StoredSeries) -> bool {
        series.key.labels.iter().any(|(name, _)| self.many_valued.iter().any(|many| many == name))
    }
}

/// Files that have each selected row once between them, and some others. They share their stacks, but each has its own
/// series. Taking the next one takes CPU, so keep that off an async worker.
#[derive(Debug, Default)]
pub struct SampleParts {
    pub stacks: Arc<[Stack]>,
    plain: Option<SampleFile>,
    labelled: Option<LabelledFile>,
}

impl SampleParts {
    /// The same rows, with `stacks` in the place of the stored ones, one for one.
    pub fn with_stacks(self, stacks: Arc<[Stack]>) -> Self {
        let plain = self.plain.map(|file| SampleFile { stacks: stacks.clone(), ..file });
        Self { stacks, plain, labelled: self.labelled }
    }

    pub fn is_empty(&self) -> bool {
        self.plain.is_none() && self.labelled.as_ref().is_none_or(|file| file.groups.len() == 0)
    }
}

impl Iterator for SampleParts {
    type Item = Result<SampleFile, StoreError>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(plain) = self.plain.take() {
            return Some(Ok(plain));
        }
        let file = self.labelled.as_mut()?;
        let group = file.groups.next()?;
        let batch = file.file.whole(group);
        Some(batch.and_then(|batch| file.part(&batch, &self.stacks).map_err(|cause| file.file.damaged(cause))))
    }
}

impl Store {
    /// The samples of a block that has [`Table::Samples`]. A file with nothing for `selector` is not fetched.
    pub async fn select_samples(
        &self,
        block: &BlockMeta,
        selector: &Selector,
        range: TimeRange,
        grain: Grain<'_>,
    ) -> Result<SampleParts, StoreError> {
        let used = block.many_valued_in(selector, grain);
        let is_used = |key: &Key| matches!(key, Key::Label(name) if used.contains(name));
        let matchers: Vec<Matcher> = selector.matchers().iter().filter(|it| is_used(it.key())).cloned().collect();
        let (series, absent) = tokio::try_join!(self.read_series(block), self.absent_labels(block, &matchers))?;
        let only_sums = used.is_empty() && matches!(grain, Grain::Sums(_));
        let plain_series =
            if only_sums { series.len() } else { series.partition_point(|it| !block.has_many_valued(it)) };
        let is_picked = |it: &StoredSeries, selector: &Selector| {
            it.range.overlaps(range) && selector.matches_series(&it.labels, &it.key)
        };
        let on_others = selector.clone().without(is_used);
        // A profile's own label wins over its samples', and is in no hash.
        let may_have = |it: &StoredSeries| absent.iter().all(|name| !it.labels.get(name).is_empty());

        let plain = async {
            if !series[..plain_series].iter().any(|it| is_picked(it, selector)) {
                return Ok(None);
            }
            Ok(Some(self.read_samples(block).await?.of_first_series(plain_series)))
        };
        let labelled = async {
            let is_wanted = series[plain_series..].iter().any(|it| is_picked(it, &on_others) && may_have(it));
            if !is_wanted || !block.files.contains_key(&Table::LabelledSamples) {
                return Ok::<_, StoreError>(None);
            }
            let read = tokio::try_join!(self.read_file(block, Table::LabelledSamples), self.read_stacks(block))?;
            Ok(Some(read))
        };
        let (plain, labelled) = tokio::try_join!(plain, labelled)?;
        let Some((bytes, stacks)) = labelled else {
            let stacks = plain.as_ref().map(|file| file.stacks.clone()).unwrap_or_default();
            return Ok(SampleParts { stacks, plain, labelled: None });
        };
        let file = RowGroups::open(block.path(Table::LabelledSamples), bytes, columns_for(&used))?;
        let has_own_trace = series[plain_series..].iter().any(|it| !it.labels.get(TRACE_ID.name()).is_empty());
        let on_trace = matchers.iter().filter(|it| label_of(it) == TRACE_ID.name() && !has_own_trace);
        let mut groups = file.matching(&Selector::default(), range);
        for traces in on_trace.filter_map(wanted_values) {
            groups.retain(|&group| traces.iter().any(|trace| file.may_have_text(group, TRACE_ID.name(), trace)));
        }
        let labelled = Some(LabelledFile { file, groups: groups.into_iter(), series, used, matchers });
        Ok(SampleParts { stacks, plain, labelled })
    }

    /// The labels for which a matcher wants only values that no sample of the block has.
    async fn absent_labels<'a>(&self, block: &BlockMeta, matchers: &'a [Matcher]) -> Result<Vec<&'a str>, StoreError> {
        let look_ups: Vec<_> = matchers.iter().filter_map(|it| Some((label_of(it), wanted_values(it)?))).collect();
        let Some(meta) = block.files.get(&Table::LabelHashes).filter(|_| !look_ups.is_empty()) else {
            return Ok(Vec::new());
        };
        let (table, column) = (Table::LabelHashes, label_hashes::HASH);
        let file = RowGroups::open(block.path(table), self.read_file(block, table).await?, table.stored_schema())?;
        let mut absent = Vec::new();
        for (name, values) in look_ups {
            let slots: Vec<i64> = values.iter().map(|value| slot(hash(name, value), meta.rows)).collect();
            let mut is_there = false;
            for group in file.with_any_number(column.name(), &slots) {
                let batch = file.whole(group)?;
                let stored = column.of(&batch).map_err(|cause| file.damaged(cause))?.values();
                is_there |= slots.iter().any(|slot| stored.binary_search(slot).is_ok());
            }
            absent.extend((!is_there).then_some(name));
        }
        Ok(absent)
    }
}

fn label_of(matcher: &Matcher) -> &str {
    if let Key::Label(name) = matcher.key() { name } else { "" }
}

/// All that it matches, unless that is unknown or includes a missing label.
fn wanted_values(matcher: &Matcher) -> Option<Vec<&str>> {
    matcher.choices().filter(|values| !values.contains(&""))
}

fn id_column(name: &str) -> Option<StoredColumn<Option<String>>> {
    [TRACE_ID, SPAN_ID].into_iter().find(|column| column.name() == name)
}

fn columns_for(labels: &[String]) -> Arc<Schema> {
    let is_unused = |name: &str| match id_column(name) {
        Some(_) => !labels.iter().any(|label| label == name),
        None => name == OTHER_LABELS.name() && labels.iter().all(|label| id_column(label).is_some()),
    };
    let all = Table::LabelledSamples.stored_schema();
    Arc::new(Schema::new(all.fields().iter().filter(|field| !is_unused(field.name())).cloned().collect::<Vec<_>>()))
}

#[derive(Debug)]
struct LabelledFile {
    file: RowGroups,
    groups: std::vec::IntoIter<usize>,
    series: Arc<[StoredSeries]>,
    used: Vec<String>,
    /// On labels in `used`.
    matchers: Vec<Matcher>,
}

type ValueOfRow<'a> = Box<dyn Fn(usize) -> &'a str + 'a>;

fn values_of<'a>(name: &'a str, batch: &'a RecordBatch) -> Result<ValueOfRow<'a>, ArrowError> {
    if let Some(column) = id_column(name) {
        let ids = column.of(batch)?;
        return Ok(Box::new(move |row| if ids.is_valid(row) { ids.value(row) } else { "" }));
    }
    let others = OTHER_LABELS.of(batch)?;
    Ok(Box::new(move |row| map_pairs(others, row).find(|(own, _)| *own == name).map_or("", |(_, value)| value)))
}

impl LabelledFile {
    /// The rows that the matchers pass, with a series for each of their combinations of series and used labels.
    fn part(&self, batch: &RecordBatch, stacks: &Arc<[Stack]>) -> Result<SampleFile, ArrowError> {
        let (numbers, times, stack_numbers) = (SERIES.of(batch)?, TIME.of(batch)?, STACK.of(batch)?);
        let (values, counts) = (VALUE.of(batch)?, COUNT.of(batch)?);
        let shown: Vec<_> = self.used.iter().map(|name| values_of(name, batch)).collect::<Result<_, _>>()?;
        let tested: Vec<_> = self.matchers.iter().map(|it| values_of(label_of(it), batch)).collect::<Result<_, _>>()?;
        let (mut series, mut rows) = (Vec::<StoredSeries>::new(), Vec::new());
        let mut known: HashMap<(i32, Vec<&str>), u32> = HashMap::default();
        for row in 0..batch.num_rows() {
            let (number, stack) = (numbers.value(row), stack_numbers.value(row) as u32);
            let Some(summed) = self.series.get(number as usize).filter(|_| (stack as usize) < stacks.len()) else {
                return Err(ArrowError::ParseError(format!("the block has no series {number} or no stack {stack}")));
            };
            let passes = |(matcher, value_of): (&Matcher, &ValueOfRow)| match summed.labels.get(label_of(matcher)) {
                "" => matcher.matches(value_of(row)),
                of_profile => matcher.matches(of_profile),
            };
            if !self.matchers.iter().zip(&tested).all(passes) {
                continue;
            }
            let time = Timestamp::from_micros(times.value(row));
            let own_values = shown.iter().map(|value_of| value_of(row)).collect();
            let own = *known.entry((number, own_values)).or_insert_with_key(|(_, own_values)| {
                let mut own = StoredSeries { range: TimeRange::at(time), ..summed.clone() };
                self.used.iter().zip(own_values).for_each(|(name, value)| own.key.labels.set(name, *value));
                series.push(own);
                series.len() as u32 - 1
            });
            let range = &mut series[own as usize].range;
            *range = range.span(TimeRange::at(time));
            let count = counts.is_valid(row).then(|| counts.value(row));
            rows.push(SampleRow { series: own, time, stack, value: values.value(row), count });
        }
        rows.sort_by_key(|row| (row.series, row.time));
        Ok(SampleFile { series: series.into(), stacks: stacks.clone(), rows: Rows::Decoded(rows.into()) })
    }
}
