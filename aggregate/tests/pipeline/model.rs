//! One question, answered from a store and from a plain list of samples.

use std::collections::BTreeMap;

use tepui_schemas::{Labels, Profile, Sample, Selector, SeriesKey, Table, Temporality, Timestamp};
use tepui_store::{Detail, Snapshot, Store, WINDOW};

use crate::START;

/// Value and count, for each group.
pub(crate) type Answer = BTreeMap<String, (f64, i64)>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Question {
    pub selector: Selector,
    pub detail: Detail,
}

#[derive(Clone)]
struct Row {
    labels: Labels,
    key: SeriesKey,
    time: Timestamp,
    sample: Sample,
}

impl Row {
    fn matches(&self, selector: &Selector) -> bool {
        selector.time_range(START).contains(self.time)
            && selector.matches_series(&self.labels, &self.key)
            && selector.matches_stack(self.sample.stack.names())
    }
}

impl Question {
    fn answer<'a>(&self, rows: impl Iterator<Item = &'a Row>) -> Answer {
        let mut answer = Answer::new();
        for Row { labels, key, time, sample } in rows.filter(|row| row.matches(&self.selector)) {
            let keys: Vec<_> = self.detail.keys.iter().map(|by| by.value_in(labels, key)).collect();
            let bucket = self.detail.step.map(|step| time.floor(step));
            // Readings of a gauge must never be added to each other.
            let reading = (key.temporality != Temporality::Delta).then_some((labels.get("host"), time));
            let stack: Vec<_> = sample.stack.names().collect();
            let group = format!("{} {} {keys:?} {bucket:?} {reading:?} {stack:?}", labels.service(), key.sample_type);
            let (value, count) = answer.entry(group).or_default();
            *value += sample.value;
            *count += sample.count.unwrap_or(0);
        }
        answer
    }

    /// Also says how many rollups the planner picked.
    pub(crate) async fn ask_at(&self, store: &Store, snapshot: &Snapshot) -> (Answer, usize) {
        let range = self.selector.time_range(START);
        let blocks = store.sample_blocks(snapshot, &self.selector, range, &self.detail).await.expect("blocks");
        let mut rows = Vec::new();
        for block in &blocks {
            let file = store.read_samples(block).await.expect("read");
            for row in
                file.rows(vec![true; file.series.len()], range).expect("rows").flat_map(|rows| rows.expect("rows"))
            {
                let series = &file.series[row.series as usize];
                let sample =
                    Sample { stack: file.stacks[row.stack as usize].clone(), value: row.value, count: row.count };
                rows.push(Row { labels: series.labels.clone(), key: series.key.clone(), time: row.time, sample });
            }
        }
        (self.answer(rows.iter()), blocks.iter().filter(|block| block.folder.starts_with("rollups/")).count())
    }
}

#[derive(Clone, Default)]
pub(crate) struct Model {
    rows: Vec<Row>,
}

impl Model {
    pub(crate) fn of(profiles: impl IntoIterator<Item = Profile>) -> Self {
        let mut model = Self::default();
        profiles.into_iter().for_each(|profile| model.add(&profile));
        model
    }

    pub(crate) fn add(&mut self, profile: &Profile) {
        for series in &profile.series {
            let time = profile.time.plus_micros(series.offset_micros);
            let time = if series.key.temporality == Temporality::Delta { time.floor(WINDOW) } else { time };
            let row = |sample| Row { labels: profile.labels.clone(), key: series.key.clone(), time, sample };
            self.rows.extend(series.samples.iter().cloned().map(row));
        }
    }

    pub(crate) fn delete(&mut self, selector: &Selector) {
        self.rows.retain(|row| !row.matches(selector));
    }

    pub(crate) fn answer(&self, question: &Question) -> Answer {
        question.answer(self.rows.iter())
    }

    pub(crate) async fn assert_stored_in(&self, store: &Store) {
        let (question, snapshot) = (Question::default(), store.snapshot().await.expect("snapshot"));
        assert_eq!(question.ask_at(store, &snapshot).await.0, self.answer(&question));
    }
}

pub(crate) async fn rows_in(store: &Store, table: Table) -> u64 {
    crate::live(store).await.iter().filter_map(|block| block.files.get(&table)).map(|file| file.rows).sum()
}
