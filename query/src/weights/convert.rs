//! Adds up samples of one type whose units differ, by turning them into time.
//!
//! One process may be measured in two units at once, as by JFR and async-profiler. Adding those would count its time
//! twice, so the shorter of the two is left out.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use tepui_analysis::numbers::counted;
use tepui_schemas::{Key, Labels, Selector, Table, Temporality, TimeRange};

use super::tally::{Tally, TallyKey, ValueAndCount};
use crate::QueryError;
use crate::context::QueryContext;
use crate::series::visit_series;

impl Tally {
    /// Merges the cells that differ only in what their values stand for. `rekey` may change a cell's key, and gives what
    /// its values are multiplied by, or `None` to drop it.
    pub(super) fn rescale(&mut self, rekey: impl Fn(&mut TallyKey) -> Option<f64>) {
        for (mut cell, mut amounts) in std::mem::take(&mut self.cells) {
            let Some(factor) = rekey(&mut cell) else { continue };
            cell.nanos_per_value = None;
            amounts.values_mut().for_each(|amount| amount.value *= factor);
            let sums: &mut HashMap<u32, ValueAndCount> = self.cells.entry(cell).or_default();
            if sums.is_empty() {
                *sums = amounts;
            } else {
                amounts.into_iter().for_each(|(stack, amount)| *sums.entry(stack).or_default() += amount);
            }
        }
    }
}

/// The series that measure what another unit already does.
#[derive(Debug, Default)]
pub(super) struct Repeats {
    /// What tells them from the rest. Empty if there are none.
    pub(super) keys: Vec<Key>,
    values: BTreeSet<Vec<String>>,
}

impl Repeats {
    pub(super) async fn find(context: &QueryContext, selector: &Selector) -> Result<Self, QueryError> {
        let range = selector.time_range(context.now);
        // Rollups do not tell one process from another.
        let blocks = context.blocks_for(Table::Samples, selector, range).await?;
        let mut processes: BTreeMap<Labels, BTreeMap<String, TimeRange>> = BTreeMap::new();
        visit_series(context, &selector.clone().without(|key| *key == Key::Idle), &blocks, |series| {
            if series.key.nanos_per_value().is_some() && series.key.temporality == Temporality::Delta {
                let units = processes.entry(series.labels.clone()).or_default();
                let seen = units.entry(series.key.unit.clone()).or_insert(series.range);
                *seen = seen.span(series.range);
            }
        })
        .await?;

        let length = |range: TimeRange| range.from.seconds_until(range.to);
        let mut repeats = Vec::new();
        for (labels, units) in &processes {
            let Some((kept, longest)) = units.iter().min_by(|a, b| length(*b.1).total_cmp(&length(*a.1))) else {
                continue;
            };
            let is_repeat = |&(unit, range): &(&String, &TimeRange)| {
                unit != kept && range.overlaps(*longest) && 2.0 * length(range.intersect(*longest)) > length(*range)
            };
            repeats.extend(units.iter().filter(is_repeat).map(|(unit, _)| (labels, unit)));
        }
        let Some((labels, unit)) = repeats.first() else { return Ok(Self::default()) };
        context.note(format!(
            "the time of {} was measured twice, as in {}, and counts once; select unit={unit} for what is left out",
            counted(repeats.len(), "profiled instance"),
            labels.service()
        ));
        let is_affected: BTreeSet<&str> = repeats.iter().map(|(labels, _)| labels.service()).collect();
        let affected = processes.keys().filter(|labels| is_affected.contains(labels.service()));
        let names: BTreeSet<&str> = affected.flat_map(|labels| labels.iter().map(|(name, _)| name)).collect();
        let values = repeats.iter().map(|(labels, unit)| {
            names.iter().map(|name| labels.get(name)).chain([unit.as_str()]).map(String::from).collect()
        });
        let keys = names.iter().map(|&name| Key::Label(name.into())).chain([Key::Unit]).collect();
        Ok(Self { keys, values: values.collect() })
    }

    /// For a tally that was grouped by [`Self::keys`] last: turns it into nanoseconds, without the repeats, what has no
    /// time, and those keys.
    pub(super) fn convert(&self, tally: &mut Tally) {
        tally.set_aside = tally.set_aside_nanos;
        tally.rescale(|cell| {
            let own = cell.values.split_off(cell.values.len().saturating_sub(self.keys.len()));
            cell.nanos_per_value.filter(|_| !self.values.contains(&own)).map(|nanos| nanos as f64)
        });
    }
}
