//! Cuts a profile into parts with near-equal numbers of rows.

use std::ops::Range;

use crate::{Part, Profile, Series};

/// Hands out each list's share of a range that runs over all the lists in turn.
struct Share {
    rows: Range<usize>,
    passed: usize,
}

impl Share {
    fn of<Row: Clone>(&mut self, list: &[Row]) -> Vec<Row> {
        let within = |row: usize| row.saturating_sub(self.passed).min(list.len());
        let share = list[within(self.rows.start)..within(self.rows.end)].to_vec();
        self.passed += list.len();
        share
    }
}

pub(super) fn part(whole: &Profile, part: Part) -> Profile {
    let rows = whole.rows();
    let edge = |number: u32| (rows as u128 * u128::from(number) / u128::from(part.of)) as usize;
    let mut share = Share { rows: edge(part.number)..edge(part.number + 1), passed: 0 };
    let series = whole.series.iter().filter_map(|series| {
        let samples = share.of(&series.samples);
        (!samples.is_empty()).then(|| Series { key: series.key.clone(), offset_micros: series.offset_micros, samples })
    });
    Profile {
        tenant: whole.tenant.clone(),
        part,
        labels: whole.labels.clone(),
        format: whole.format.clone(),
        series: series.collect(),
        threads: share.of(&whole.threads),
        lock_waits: share.of(&whole.lock_waits),
        gc_events: share.of(&whole.gc_events),
        heap_classes: share.of(&whole.heap_classes),
        counters: share.of(&whole.counters),
        ..*whole
    }
}
