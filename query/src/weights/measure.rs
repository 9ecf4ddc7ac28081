//! Picks the one type and unit that an answer is in.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tepui_schemas::{Key, Labels, Matcher, Selector, Table, Temporality, WALL_SAMPLER};

use super::Grouping;
use super::tally::{self, TallyJob, is_filter};
use crate::QueryError;
use crate::context::QueryContext;
use crate::series::visit_series;

/// Breaks a tie between types that equally many profiles have.
const PREFERRED: [&str; 4] = ["wall", "threads", "inuse", "alloc"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Measure {
    pub(crate) sample_type: String,
    pub(crate) unit: String,
    /// The sampling period, if all the series state the same one.
    pub(crate) period_nanos: Option<u64>,
    /// Some series is of deltas, whose samples carry the time of their window and not their own.
    pub(crate) has_windows: bool,
}

impl Measure {
    pub(super) fn narrow(&self, selector: &Selector) -> Selector {
        selector.clone().with(Matcher::equal(Key::Type, &self.sample_type)).with(Matcher::equal(Key::Unit, &self.unit))
    }
}

type TypeAndUnit = (String, String);

#[derive(Debug)]
struct Candidate {
    period_nanos: Option<u64>,
    /// False while only the series' first and last times are known, and both are outside the range.
    has_rows: bool,
    has_windows: bool,
    profiles: usize,
    /// All of it is a part of some `wall` profile.
    is_from_wall: bool,
}

type Candidates = BTreeMap<TypeAndUnit, Candidate>;

async fn candidates(
    context: &QueryContext,
    selector: &Selector,
    grouping: &Grouping,
) -> Result<Candidates, QueryError> {
    let range = selector.time_range(context.now);
    let blocks = context.sample_blocks(selector, range, &grouping.detail()).await?;
    let mut found = Candidates::new();
    // Every type has busy samples, so `idle=false` is not worth the reading of samples that it would take here.
    let selector = selector.clone().without(|key| *key == Key::Idle && selector.matches_idle(false));
    visit_series(context, &selector, &blocks, |series| {
        let (key, period_nanos) = (&series.key, series.key.period_nanos);
        let fresh = Candidate { period_nanos, has_rows: false, has_windows: false, profiles: 0, is_from_wall: true };
        let candidate = found.entry((key.sample_type.clone(), key.unit.clone())).or_insert(fresh);
        candidate.period_nanos = candidate.period_nanos.filter(|_| candidate.period_nanos == period_nanos);
        candidate.is_from_wall &=
            [&key.labels, &series.labels].iter().any(|it| it.get(WALL_SAMPLER.0) == WALL_SAMPLER.1);
        candidate.has_windows |= key.temporality == Temporality::Delta;
        candidate.has_rows |= range.contains(series.range.from) || range.contains(series.range.to.plus_micros(-1));
    })
    .await?;
    Ok(found)
}

/// Reads the samples themselves, to count the windows that each process has of each type and unit.
async fn count_profiles(context: &QueryContext, selector: &Selector, found: &mut Candidates) -> Result<(), QueryError> {
    let process = Labels::COLUMNS.map(|name| Key::Label(name.into()));
    let keys = [Key::Type, Key::Unit].into_iter().chain(process).collect();
    let grouping = Grouping { keys, step: Some(Duration::from_micros(1)), totals_only: true };
    let range = selector.time_range(context.now);
    let blocks = context.blocks_for(Table::Samples, selector, range).await?;
    let job = TallyJob { selector: selector.clone().without(is_filter), range, grouping };
    for cell in tally::run(context, job, blocks).await?.cells.keys() {
        if let Some(candidate) = found.get_mut(&(cell.values[0].clone(), cell.values[1].clone())) {
            candidate.profiles += 1;
        }
    }
    found.retain(|_, candidate| candidate.profiles > 0);
    Ok(())
}

fn is_clear(found: &Candidates) -> bool {
    let cpu: Vec<&Candidate> = found.iter().filter(|((name, _), _)| name == "cpu").map(|(_, each)| each).collect();
    found.len() <= 1 || matches!(cpu[..], [only] if only.has_rows && !only.is_from_wall)
}

fn best<'a>(among: impl Iterator<Item = &'a TypeAndUnit>, sides: &[Candidates]) -> Option<&'a TypeAndUnit> {
    among.min_by_key(|&kind| {
        let profiles: usize = sides.iter().filter_map(|side| side.get(kind)).map(|each| each.profiles).sum();
        let rank = PREFERRED.iter().position(|name| *name == kind.0).unwrap_or(PREFERRED.len());
        // Whoever recorded wall-clock time asks about all of it.
        let is_from_wall = sides.iter().filter_map(|side| side.get(kind)).all(|each| each.is_from_wall);
        (kind.0 != "cpu" || is_from_wall, Reverse(profiles), rank, kind)
    })
}

fn describe<'a>(kinds: impl IntoIterator<Item = &'a TypeAndUnit>) -> String {
    kinds.into_iter().map(|(name, unit)| format!("{name} ({unit})")).collect::<Vec<_>>().join(", ")
}

pub(super) async fn choose<const SIDES: usize>(
    context: &QueryContext,
    selectors: [&Selector; SIDES],
    grouping: &Grouping,
) -> Result<[Option<Measure>; SIDES], QueryError> {
    let mut sides = Vec::with_capacity(SIDES);
    for selector in selectors {
        // Filters on state are left out, so that one which matches nothing can say what it set aside.
        let mut found = candidates(context, selector, grouping).await?;
        if found.is_empty() {
            found = candidates(context, &selector.clone().without(is_filter), grouping).await?;
        }
        if !is_clear(&found) {
            count_profiles(context, selector, &mut found).await?;
        }
        sides.push(found);
    }
    let all: BTreeSet<&TypeAndUnit> = sides.iter().flat_map(Candidates::keys).collect();
    let is_common = |kind: &&TypeAndUnit| sides.iter().all(|side| side.is_empty() || side.contains_key(*kind));
    let common = best(all.iter().copied().filter(is_common), &sides);
    let chosen = |side: &'_ Candidates| {
        common.or_else(|| best(all.iter().copied().filter(|kind| side.contains_key(*kind)), &sides))
    };

    match common {
        Some(kind) if all.len() > 1 => context.note(format!(
            "showing {}; select by type= or unit= for {}",
            describe([kind]),
            describe(all.iter().copied().filter(|other| *other != kind))
        )),
        None if all.len() > 1 => context.note(format!(
            "the sides have no type and unit in common, so only their shares compare: {}",
            describe(sides.iter().filter_map(chosen))
        )),
        _ => {}
    }
    Ok(std::array::from_fn(|side| {
        let ((sample_type, unit), candidate) = sides[side].get_key_value(chosen(&sides[side])?)?;
        let Candidate { period_nanos, has_windows, .. } = *candidate;
        Some(Measure { sample_type: sample_type.clone(), unit: unit.clone(), period_nanos, has_windows })
    }))
}
