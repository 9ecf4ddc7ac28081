//! From a history to its rows, and to what can be said of the history as a whole.

use tepui_schemas::Timestamp;
use tepui_schemas::units::span;

use super::events::FEWEST_BUCKETS;
use super::rollouts::{Rollout, coinciding, rollouts};
use super::search::{Change, Search, Size};
use super::table::Table;
use super::{ChangeKind, ChangeOptions, ChangeRow, ChangeSummaryRow, DAY, History};
use crate::app_frames::{OwnCode, library_of};
use crate::background::{LEAST_COLLECTOR_GROWTH, is_induced};
use crate::discoveries::q_values;
use crate::findings::Status;
use crate::numbers::{counted, listed, small_percent};
use crate::stacks::missing_symbols_in_history;

/// With fewer buckets, their noise is unknown.
const FEWEST_TO_JUDGE: usize = 8;
/// Finding nothing says nothing until each time of day has been seen twice.
pub(crate) const SHORTEST_CLEAR: i64 = 2 * DAY;
/// Nor does it if a new function of this share could have been missed.
const LARGEST_MISSED: f64 = 0.05;
/// A new function shows once it has about this many samples.
const SAMPLES_TO_SHOW: f64 = 60.0;

/// A change with those that are the same cause.
struct Cause {
    change: Change,
    size: Size,
    /// The other functions of the same library, or the collector.
    also: Vec<String>,
}

pub fn judge(history: &History, own_code: &mut OwnCode, options: &ChangeOptions) -> ChangeSummaryRow {
    let table = Table::new(history, own_code);
    let (mut changes, mut is_cut_short) = (Vec::new(), false);
    if table.times.len() >= FEWEST_TO_JUDGE {
        let search = Search::run(&table, options.false_discovery_rate);
        is_cut_short = search.is_cut_short();
        changes = rows(history, &table, causes(&table, search.finish()));
    }
    changes.retain(|row| {
        let is_asked = row.time.plus(history.step) > history.asked.from && row.time < history.asked.to;
        is_asked && row.q_value <= options.false_discovery_rate && row.change.abs() >= options.min_change
    });
    changes.sort_by(|a, b| b.change.total_cmp(&a.change));

    let daily_samples = table.totals.iter().sum::<f64>() * DAY as f64 / table.length().max(2 * DAY) as f64;
    let smallest_change =
        (table.times.len() >= FEWEST_TO_JUDGE).then(|| (SAMPLES_TO_SHOW / daily_samples).max(options.min_change));
    let doubt = missing_symbols_in_history(&history.weights.stacks, &history.weights.sides[0])
        .or_else(|| doubt(history, &table, SAMPLES_TO_SHOW / daily_samples, is_cut_short));
    let rises = || changes.iter().filter(|row| row.change > 0.0);
    let status = match (rises().any(|row| row.confirmed), rises().next().is_some() || doubt.is_some()) {
        (true, _) => Status::Found,
        (false, true) => Status::Undecided,
        (false, false) => Status::Clear,
    };
    ChangeSummaryRow {
        service: history.service.clone(),
        sample_type: history.sample_type.clone(),
        status,
        first_time: table.times.first().map(|time| Timestamp::from_seconds(*time)),
        last_time: table.times.last().map(|time| Timestamp::from_seconds(time + table.step)),
        step_seconds: table.step as f64,
        smallest_change,
        doubt,
        changes,
    }
}

fn doubt(history: &History, table: &Table, smallest_change: f64, is_cut_short: bool) -> Option<String> {
    let is_asked = |time: &&i64| Timestamp::from_seconds(**time + table.step) > history.asked.from;
    let (length, step) = (span(table.length() as f64), span(table.step as f64));
    Some(if table.times.len() < FEWEST_TO_JUDGE {
        let buckets = counted(table.times.len(), "bucket");
        format!("The history has samples in {buckets} of {step}, and at least {FEWEST_TO_JUDGE} are needed.")
    } else if table.length() < SHORTEST_CLEAR {
        format!("A history of {length} is too short to tell a change from the daily cycle, which takes 2 days.")
    } else if table.times.iter().filter(is_asked).count() < FEWEST_BUCKETS {
        format!("A change must last for {FEWEST_BUCKETS} buckets of {step}, and the range has samples in fewer.")
    } else if smallest_change > LARGEST_MISSED {
        format!(
            "There are so few samples that a change of {} could be missed.",
            small_percent(smallest_change.min(1.0))
        )
    } else if is_cut_short {
        "So much changes in this history that only its largest changes were judged.".into()
    } else {
        return None;
    })
}

impl Cause {
    fn is_at_once_with(&self, change: &Change, size: &Size) -> bool {
        let event = &self.change.event;
        event.coincides(&change.event) && event.kind == change.event.kind && self.size.change * size.change > 0.0
    }

    fn absorb(&mut self, table: &Table, change: &Change, size: &Size) {
        self.size.base += size.base;
        self.size.change += size.change;
        self.size.margin = self.size.margin.hypot(size.margin);
        self.also.extend((change.function != self.change.function).then(|| table.name(change.function).into()));
    }
}

/// Joins the changes that come at one time from one cause: a library's functions, and the collector's work for what the
/// service's code began to do.
fn causes(table: &Table, mut changes: Vec<(Change, Size)>) -> Vec<Cause> {
    changes.sort_by(|a, b| b.1.change.abs().total_cmp(&a.1.change.abs()));
    let (of_collector, of_code): (Vec<_>, Vec<_>) =
        changes.into_iter().partition(|(change, _)| change.function == table.collector());
    let library =
        |function: u32| (!table.is_own[function as usize]).then(|| library_of(&table.functions[function as usize]));
    let mut causes: Vec<Cause> = Vec::new();
    for (change, size) in of_code {
        let is_same = |cause: &&mut Cause| {
            let first = &cause.change;
            let is_one_library = library(first.function).is_some_and(|name| {
                [Some(change.function), change.callee]
                    .into_iter()
                    .flatten()
                    .any(|it| library(it).as_ref() == Some(&name))
            });
            cause.is_at_once_with(&change, &size)
                && (is_one_library || first.function == change.function)
                && !first.overlaps(&change)
        };
        match causes.iter_mut().find(is_same) {
            Some(cause) => cause.absorb(table, &change, &size),
            None => causes.push(Cause { change, size, also: Vec::new() }),
        }
    }
    for (change, size) in of_collector {
        let mut at_once: Vec<&mut Cause> = causes.iter_mut().filter(|it| it.is_at_once_with(&change, &size)).collect();
        let is_explained = is_induced(size.change, at_once.iter().map(|cause| cause.size.change));
        match at_once.first_mut().filter(|_| is_explained) {
            Some(largest) => largest.absorb(table, &change, &size),
            None if size.change.abs() < LEAST_COLLECTOR_GROWTH * size.base => {}
            None => causes.push(Cause { change, size, also: Vec::new() }),
        }
    }
    causes
}

fn rows(history: &History, table: &Table, mut causes: Vec<Cause>) -> Vec<ChangeRow> {
    let rollouts = rollouts(history, table);
    causes.sort_by(|a, b| a.size.p_value.total_cmp(&b.size.p_value));
    // Each part is one test.
    let q_values = q_values(causes.iter().map(|cause| cause.size.p_value * table.parts.len() as f64));
    let rows = causes.iter().zip(q_values);
    rows.map(|(cause, q_value)| row(history, table, cause, coinciding(&rollouts, &cause.change.event), q_value))
        .collect()
}

fn row(history: &History, table: &Table, cause: &Cause, rollout: Option<&Rollout>, q_value: f64) -> ChangeRow {
    let (Change { event, .. }, size) = (&cause.change, &cause.size);
    let (mut kind, mut start, mut end) = (event.kind, event.start, event.end);
    if let Some(rollout) = rollout.filter(|rollout| rollout.end > rollout.start) {
        if kind == ChangeKind::Drift && event.settled - rollout.end <= (event.settled - event.start) / 3 {
            (kind, end) = (ChangeKind::Step, None);
        }
        // A rolling deploy shows once enough hosts have it. One that took days began with a canary, and says no more.
        if start - rollout.start <= DAY / 2 {
            start = start.min(rollout.start);
        }
    }
    ChangeRow {
        name: table.name(cause.change.function).into(),
        kind,
        time: Timestamp::from_seconds(start),
        change: size.change,
        change_low: size.change - size.margin,
        change_high: size.change + size.margin,
        q_value,
        release: rollout.map(|rollout| rollout.release.clone()),
        path: cause.change.path.iter().map(|&function| table.name(function).into()).collect(),
        service: history.service.clone(),
        sample_type: history.sample_type.clone(),
        end_time: end.map(Timestamp::from_seconds),
        base_share: size.base,
        cores: None,
        confirmed: event.unchecked.is_none(),
        explanation: explanation(table, cause),
    }
}

fn explanation(table: &Table, Cause { change, size, also }: &Cause) -> String {
    let way = if size.change > 0.0 { "more" } else { "less" };
    let is_library = !table.is_own[change.function as usize];
    let mut sentences = vec![match change.callee.map(|callee| table.name(callee)) {
        _ if change.function == table.collector() => format!("It costs {way}, and no change in code explains that."),
        _ if size.base < size.change / 50.0 => "It is new.".into(),
        _ if size.base + size.change < size.base / 50.0 => "It is gone.".into(),
        _ if is_library && change.callers > 1 => format!("It costs {way} under {}.", counted(change.callers, "caller")),
        Some(callee) => format!("What it calls costs {way}, above all {callee}."),
        None => format!("Its own code costs {way}."),
    }];
    sentences.extend(
        change.counterpart.map(|other| format!("That is net of the opposite change in {}.", table.name(other))),
    );
    let former = table.renames.iter().filter(|(_, new)| **new == change.function).map(|(old, _)| table.name(*old));
    let former: Vec<String> = former.map(String::from).collect();
    sentences.extend((!former.is_empty()).then(|| format!("It took the place of {}.", listed(&former, "and"))));
    sentences.extend((!also.is_empty()).then(|| format!("That includes {}.", listed(also, "and"))));
    sentences.extend(change.event.unchecked.map(|period| {
        let cycle = if period == DAY { "day" } else { "week" };
        format!("The history is too short to show whether this comes every {cycle}.")
    }));
    sentences.join(" ")
}
