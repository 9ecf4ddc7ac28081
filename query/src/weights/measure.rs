//! Picks the one type and unit that an answer is in.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tepui_analysis::cost::CPU_TYPES;
use tepui_schemas::{Key, Labels, Matcher, Selector, Table, Temporality, Unit, WALL_SAMPLER};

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
    /// It stands for every unit of its type that can be turned into time.
    pub(crate) is_converted: bool,
    /// It is only the counts that have no period, of a unit that also has counts with one.
    pub(crate) is_untimed_part: bool,
    /// It is counts of several services, taken by a clock whose period none of them states.
    pub(crate) mixes_rates: bool,
    /// The other units of its type, which it leaves out.
    pub(crate) other_units: Vec<String>,
}

/// Whether units of one type are turned into time where they differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Units {
    AsStored,
    Converted,
    /// As that, and time is chosen over counts that mix rates, however many profiles have those.
    Comparable,
}

/// The types whose samples are taken by a clock, so that a count means nothing without its period.
fn is_timed(sample_type: &str) -> bool {
    CPU_TYPES.contains(&sample_type) || sample_type == "wall"
}

impl Measure {
    /// Whether it is a count of a clock's ticks, whose period is unknown.
    pub(crate) fn lacks_period(&self) -> bool {
        is_timed(&self.sample_type) && Unit::parse(&self.unit) == Some(Unit::Samples) && self.period_nanos.is_none()
    }

    /// Whether it takes in values of its type that have this unit, each of which stands for `nanos`.
    pub(crate) fn covers(&self, unit: &str, nanos: Option<u64>) -> bool {
        if self.is_converted {
            nanos.is_some()
        } else {
            unit == self.unit && !(self.is_untimed_part && nanos.is_some())
        }
    }

    pub(super) fn narrow(&self, selector: &Selector) -> Selector {
        let of_type = selector.clone().with(Matcher::equal(Key::Type, &self.sample_type));
        if self.is_converted { of_type } else { of_type.with(Matcher::equal(Key::Unit, &self.unit)) }
    }
}

type TypeAndUnit = (String, String);

#[derive(Clone, Debug, Default)]
struct Candidate {
    period_nanos: Option<u64>,
    /// What a value stands for in its series, each with the windows that have such values, if those were counted.
    scales: BTreeMap<Option<u64>, usize>,
    is_converted: bool,
    is_untimed_part: bool,
    /// The services that have counts of a clock with no period, and those that have values which stand for a time.
    untimed_services: BTreeSet<String>,
    timed_services: BTreeSet<String>,
    /// False while only the series' first and last times are known, and both are outside the range.
    has_rows: bool,
    has_windows: bool,
    /// All of it is a part of some `wall` profile.
    is_from_wall: bool,
}

impl Candidate {
    /// Whether it adds one service's counts of unknown period to another's of a known one. Within a service, that is one
    /// profiler which began to state its period.
    fn mixes_known_and_unknown(&self) -> bool {
        let services = self.untimed_services.union(&self.timed_services).count();
        !self.untimed_services.is_empty() && !self.timed_services.is_empty() && services > 1
    }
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
        let fresh = Candidate { period_nanos, is_from_wall: true, ..Candidate::default() };
        let candidate = found.entry((key.sample_type.clone(), key.unit.clone())).or_insert(fresh);
        candidate.period_nanos = candidate.period_nanos.filter(|_| candidate.period_nanos == period_nanos);
        candidate.scales.insert(key.nanos_per_value(), 0);
        let (service, is_count) = (series.labels.service(), Unit::parse(&key.unit) == Some(Unit::Samples));
        let services = match key.nanos_per_value() {
            Some(_) => &mut candidate.timed_services,
            None => &mut candidate.untimed_services,
        };
        if is_count && is_timed(&key.sample_type) && !services.contains(service) {
            services.insert(service.into());
        }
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
            *candidate.scales.entry(cell.nanos_per_value).or_default() += 1;
        }
    }
    found.retain(|_, candidate| {
        candidate.scales.retain(|_, profiles| *profiles > 0);
        !candidate.scales.is_empty()
    });
    Ok(())
}

/// Where the values of a type stand for different times, on one side or between them, makes one candidate of them all.
fn merge_times(sides: &mut [Candidates]) {
    let mut scales: BTreeMap<String, BTreeSet<u64>> = BTreeMap::new();
    for ((sample_type, _), candidate) in sides.iter().flatten() {
        scales.entry(sample_type.clone()).or_default().extend(candidate.scales.keys().flatten());
    }
    let mixed = sides.iter().flatten().filter(|(_, candidate)| candidate.mixes_known_and_unknown());
    let mixed: BTreeSet<String> = mixed.map(|((sample_type, _), _)| sample_type.clone()).collect();
    for side in sides {
        for ((sample_type, unit), mut candidate) in std::mem::take(side) {
            let differ = scales[&sample_type].len() > 1 || mixed.contains(&sample_type);
            if differ && candidate.scales.keys().any(Option::is_some) {
                let without_time = candidate.scales.remove_entry(&None);
                let fresh = Candidate { is_converted: true, is_from_wall: true, ..Candidate::default() };
                let time = side.entry((sample_type.clone(), Unit::Nanoseconds.as_str().into())).or_insert(fresh);
                *time.scales.entry(Some(1)).or_default() += candidate.scales.values().sum::<usize>();
                time.has_windows |= candidate.has_windows;
                time.is_from_wall &= candidate.is_from_wall;
                (candidate.scales, candidate.is_untimed_part) = (without_time.into_iter().collect(), true);
            }
            if !candidate.scales.is_empty() {
                side.insert((sample_type, unit), candidate);
            }
        }
    }
}

fn is_clear(found: &Candidates) -> bool {
    let cpu: Vec<&Candidate> = found.iter().filter(|((name, _), _)| name == "cpu").map(|(_, each)| each).collect();
    let has_one = found.len() <= 1 || matches!(cpu[..], [only] if only.has_rows && !only.is_from_wall);
    has_one && !found.values().any(Candidate::mixes_known_and_unknown)
}

/// Whether `kind` is counts that mix rates, of a type of which the side also has times.
fn yields_to_time(kind: &TypeAndUnit, side: &Candidates) -> bool {
    let has_time = |(other, it): (&TypeAndUnit, &Candidate)| other.0 == kind.0 && !it.scales.contains_key(&None);
    side.get(kind).is_some_and(|it| it.untimed_services.len() > 1) && side.iter().any(has_time)
}

fn best<'a>(among: impl Iterator<Item = &'a TypeAndUnit>, sides: &[Candidates]) -> Option<&'a TypeAndUnit> {
    among.min_by_key(|&kind| {
        let profiles: usize =
            sides.iter().filter_map(|side| side.get(kind)).flat_map(|each| each.scales.values()).sum();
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
    units: Units,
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
    let stored = sides.clone();
    if units != Units::AsStored && !selectors.iter().any(|selector| selector.mentions(&Key::Unit)) {
        merge_times(&mut sides);
    }
    let all: BTreeSet<&TypeAndUnit> = sides.iter().flat_map(Candidates::keys).collect();
    let is_common = |kind: &&TypeAndUnit| sides.iter().all(|side| side.is_empty() || side.contains_key(*kind));
    let yields =
        |kind: &&TypeAndUnit| units == Units::Comparable && sides.iter().any(|side| yields_to_time(kind, side));
    let common = best(all.iter().copied().filter(|kind| is_common(kind) && !yields(kind)), &sides);
    let chosen = |side: &'_ Candidates| {
        common.or_else(|| best(all.iter().copied().filter(|kind| side.contains_key(*kind)), &sides))
    };

    if sides.iter().any(|side| chosen(side).and_then(|kind| side.get(kind)).is_some_and(|each| each.is_converted)) {
        context.note("units or sampling periods differ, so samples are converted to time");
    }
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
        let Candidate { period_nanos, has_windows, is_converted, is_untimed_part, .. } = *candidate;
        let mixes_rates = candidate.untimed_services.len() > 1;
        let kinds = if is_converted { &sides[side] } else { &stored[side] };
        let others = kinds.keys().filter(|other| other.0 == *sample_type && other.1 != *unit);
        let other_units = others.map(|(_, unit)| unit.clone()).collect();
        let (sample_type, unit) = (sample_type.clone(), unit.clone());
        Some(Measure {
            sample_type,
            unit,
            period_nanos,
            has_windows,
            is_converted,
            is_untimed_part,
            mixes_rates,
            other_units,
        })
    }))
}
