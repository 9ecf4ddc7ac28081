//! Runs the steps in order and words the outcome.

use std::collections::BTreeMap;

use super::blame::BlameSearch;
use super::blamed::Blamed;
use super::calls::{Calls, FunctionNumber, StackNumber, union, without};
use super::candidates::{NEGLIGIBLE_DEVIANCE, Screen};
use super::frames::Frames;
use super::lens::Lens;
use super::noise::{Noise, deviance};
use super::notes::{BLIND_SHARE, doubt, doubt_of_traffic, notes};
use super::recurrence::{self, Footprint};
use super::table::CostTable;
use super::{
    BASE, Cause, Comparison, ComparisonOptions, Confidence, CostChange, Details, EvidenceUnit, HEAD, Part, Verdict,
    outliers, scale, service,
};
use crate::discoveries::significant;
use crate::stacks::MissingSymbols;

/// Sensitivity is also quoted for a function of this share, as one that people would call hot.
const EXAMPLE_SHARE: f64 = 0.01;
/// A profiler credits some of a change to other stacks, and some of their cost to the change's, alike in every run. More runs
/// do not show that, so an interval allows for these parts of the change. They are what the lab's programs need.
const MISPLACED_BEYOND: f64 = 0.2;
const MISPLACED_BEYOND_BY_A_JIT: f64 = 0.3;
const MISPLACED_INTO: f64 = 0.1;
/// A change this large may have passed in part for load, so the sides are compared again with the load read from the rest.
const LOAD_LIKE_CHANGE: f64 = 0.1;
/// The false discovery rate for colouring a picture, where a mistake wakes nobody.
const PICTURE_RATE: f64 = 0.05;

pub struct ComparisonOutcome {
    /// Regressions first, and the largest first within a verdict.
    pub findings: Vec<CostChange>,
    pub confidence: Confidence,
    /// `None` where there was nothing to learn the noise from.
    model: Option<(CostTable, Noise)>,
    /// By stack: 1 if a finding blames it for a rise, -1 for a fall.
    blamed: Vec<f64>,
}

pub fn judge(input: &Comparison, options: &ComparisonOptions) -> ComparisonOutcome {
    let first = judge_once(input, options, &[]);
    let is_load_like = |it: &CostChange| {
        matches!(it.verdict, Verdict::Regression | Verdict::Improvement)
            && it.cause != Cause::Service
            && it.change.abs() >= LOAD_LIKE_CHANGE
    };
    if !first.findings.iter().any(is_load_like) {
        return first;
    }
    let changed = Vec::from_iter((0..).zip(&first.blamed).filter(|(_, sign)| **sign != 0.0).map(|(stack, _)| stack));
    // Its table is as large as the next one.
    drop(first);
    judge_once(input, options, &changed)
}

/// The load is read from all stacks but the `changed`.
fn judge_once(input: &Comparison, options: &ComparisonOptions, changed: &[StackNumber]) -> ComparisonOutcome {
    let mut table = CostTable::new(input);
    let mut confidence = Confidence {
        evidence: table.evidence,
        units: table.units(),
        hosts: table.hosts,
        observations: table.observations(),
        too_little_data: true,
        smallest_change: None,
        smallest_relative_change: None,
        load_ratio: None,
        notes: Vec::new(),
    };
    let mut blamed_stacks = vec![0.0; input.stacks.len()];
    if let Some(empty) = confidence.units.iter().position(|&units| units == 0) {
        confidence.notes.push(format!("Too little data: the {} has no samples.", ["base", "head"][empty]));
        return ComparisonOutcome { findings: Vec::new(), confidence, model: None, blamed: blamed_stacks };
    }

    let calls = Calls::new(Frames::new(input, &table.weights()), &table.seen());
    let references = scale::references(&table, &calls, &without(calls.all(), changed));
    scale::rescale(&mut table, &references);
    let noise = Noise::learn(&table, &references);
    let outliers = outliers::set_aside(&mut table, &calls, &noise);
    scale::normalise(&mut table, &calls);

    let knows_traffic = options.traffic.is_some() || service::ran_side_by_side(input, &table);
    let (screen, candidates) = Screen::new(&table, &calls, &noise, options.false_discovery_rate);
    let (mut findings, mut on_background, mut told) = (Vec::new(), Vec::new(), Vec::new());
    if table.evidence != EvidenceUnit::None {
        let cores = cores_in_use(input, &table, |_| true);
        let search = BlameSearch {
            table: &mut table,
            calls: &calls,
            noise: &noise,
            screen: &screen,
            may_be_traffic: !knows_traffic,
            blamed: Vec::new(),
        };
        let mut all_blamed = search.run(candidates, options.false_discovery_rate);
        for sign in [1.0, -1.0] {
            let lens = Lens { table: &table, calls: &calls, noise: &noise, sign };
            on_background.extend(lens.account_for_collector(&screen, &mut all_blamed));
            on_background.extend(lens.note_on_compiler(&screen));
        }
        for blamed in all_blamed {
            for &stack in blamed.stacks.iter().filter(|_| blamed.verdict != Verdict::CostShift) {
                blamed_stacks[stack as usize] = blamed.change.signum();
            }
            // Without a wrapper's stacks, what it calls would seem to have risen.
            if blamed.cause != Cause::Moved || calls.only_in(blamed.function).is_none() {
                told = union(&told, &blamed.stacks);
            }
            findings.push(describe(&blamed, &table, &calls, cores, screen.is_restless()));
        }
        findings.extend(service::judge(input, &table, options).map(|finding| CostChange {
            cores: cores.map(|cores| cores * finding.change / (1.0 + finding.change)),
            ..finding
        }));
        findings.extend(outliers.into_iter().map(|(finding, columns)| {
            let cores = cores_in_use(input, &table, |column| columns.contains(&column));
            CostChange { cores: cores.map(|cores| cores * finding.change), ..finding }
        }));
    }
    keep_in_order(&mut findings, options);

    let quantum = table.pooled(calls.all()).quantum;

    confidence.smallest_change =
        screen.smallest_rise(&table, &noise, 0.0, quantum).map(|rise| rise.max(options.min_change));
    confidence.smallest_relative_change =
        screen.smallest_rise(&table, &noise, EXAMPLE_SHARE, quantum).map(|rise| rise / EXAMPLE_SHARE);
    confidence.load_ratio = service::load_ratio(&table);
    confidence.too_little_data = table.evidence == EvidenceUnit::None || is_blind(&confidence, &findings, options);
    let lens = Lens { table: &table, calls: &calls, noise: &noise, sign: 1.0 };
    let is_clear = !confidence.too_little_data && findings.iter().all(|finding| finding.verdict != Verdict::Regression);
    let doubt = is_clear.then(|| doubt(lens, &told, options)).flatten();
    confidence.notes = [notes(&confidence, knows_traffic), on_background].concat();
    if findings.iter().any(|finding| finding.cause == Cause::Service) {
        confidence.notes.extend(service::note_on_traffic(&table, options));
    }
    confidence.too_little_data |= doubt.is_some();
    confidence.notes.extend(doubt);
    let model = (table.evidence != EvidenceUnit::None).then_some((table, noise));
    ComparisonOutcome { findings, confidence, model, blamed: blamed_stacks }
}

fn keep_in_order(findings: &mut Vec<CostChange>, options: &ComparisonOptions) {
    findings.retain(|it| it.change.abs() >= options.min_change && it.q_value <= options.false_discovery_rate);
    findings.sort_by(|a, b| a.verdict.cmp(&b.verdict).then(b.change.abs().total_cmp(&a.change.abs())));
}

/// Whether there is no regression, and a large one could have been missed.
fn is_blind(confidence: &Confidence, findings: &[CostChange], options: &ComparisonOptions) -> bool {
    confidence.smallest_change.is_none_or(|share| share > BLIND_SHARE.max(options.min_change))
        && findings.iter().all(|finding| finding.verdict != Verdict::Regression)
}

impl ComparisonOutcome {
    /// Without the program's names, finding nothing proves nothing. With them on one side only, no function compares.
    pub fn allow_for(&mut self, missing: &MissingSymbols) {
        self.findings.retain(|finding| !missing.is_one_sided || finding.cause == Cause::Service);
        self.confidence.too_little_data |= self.findings.iter().all(|finding| finding.verdict != Verdict::Regression);
        self.confidence.notes.insert(0, missing.note.clone());
    }

    /// Takes off what the same hours show on the [`earlier_days`](super::earlier_days). In `earlier`, each unit is one of
    /// those days, and its host is the day's `days_back`.
    pub fn discount_what_recurs(&mut self, earlier: &Comparison, options: &ComparisonOptions) {
        recurrence::discount(&mut self.findings, earlier);
        keep_in_order(&mut self.findings, options);
        self.confidence.too_little_data |= is_blind(&self.confidence, &self.findings, options);
    }

    /// A large rise that was taken for traffic is not clear. This comes last, since a rise that recurs is explained.
    pub fn doubt_traffic(&mut self, options: &ComparisonOptions) {
        if self.findings.iter().all(|finding| finding.verdict != Verdict::Regression)
            && let Some(doubt) = doubt_of_traffic(&self.findings, options)
        {
            self.confidence.too_little_data = true;
            self.confidence.notes.push(doubt);
        }
    }

    /// For each set of stacks, such as those through one node of a flame graph, whether its change is within noise.
    /// `None` when the data cannot tell what noise is.
    pub fn within_noise<'s>(&self, sets: impl IntoIterator<Item = &'s [u32]>) -> Option<Vec<bool>> {
        let (table, noise) = self.model.as_ref()?;
        let p_value = |stacks: &[u32]| {
            let pooled = table.pooled(stacks);
            if deviance(table, pooled) < NEGLIGIBLE_DEVIANCE {
                return 1.0;
            }
            let sign = pooled.excess().signum();
            let blamed: Vec<u32> =
                stacks.iter().copied().filter(|&stack| self.blamed[stack as usize] == sign).collect();
            // A node that owes half of its change to a finding is coloured with it, however many nodes are tested.
            let is_a_finding = table.pooled(&blamed).excess() / pooled.excess() >= 0.5;
            let p = noise.test(table, stacks).p;
            if is_a_finding && p <= PICTURE_RATE { 0.0 } else { p }
        };
        let p_values: Vec<f64> = sets.into_iter().map(p_value).collect();
        let mut sorted = p_values.clone();
        sorted.sort_by(f64::total_cmp);
        let tests = sorted.len() as f64;
        let cutoff = PICTURE_RATE * significant(sorted.iter().map(|p| p * tests), PICTURE_RATE) as f64 / tests;
        Some(p_values.iter().map(|&p| p > cutoff).collect())
    }
}

/// The cores that the chosen head units would keep busy with the base's code.
fn cores_in_use(input: &Comparison, table: &CostTable, chosen: impl Fn(usize) -> bool) -> Option<f64> {
    let mut by_host: BTreeMap<(&str, usize), (f64, f64)> = BTreeMap::new();
    for (at, column) in table.side(HEAD).filter(|(at, _)| chosen(*at)) {
        // The windows of a host follow each other, while its processes may run together.
        let process = if table.evidence == EvidenceUnit::Processes { at } else { 0 };
        let (value, seconds) = by_host.entry((&column.host, process)).or_default();
        *value += column.scale;
        *seconds += column.seconds?;
    }
    let running_share = |host: &str| {
        input.head.running_share.get(host).copied().filter(|_| table.evidence == EvidenceUnit::Processes).unwrap_or(1.0)
    };
    let value_per_second: f64 =
        by_host.iter().map(|((host, _), (value, seconds))| running_share(host) * value / seconds).sum();
    Some(value_per_second * input.meaning.cpu_nanos_per_value? / 1e9)
}

fn describe(blamed: &Blamed, table: &CostTable, calls: &Calls, cores: Option<f64>, is_restless: bool) -> CostChange {
    let (sums, totals) = (table.sums(&blamed.stacks), table.sums(calls.all()));
    let beyond = if is_restless { MISPLACED_BEYOND_BY_A_JIT } else { MISPLACED_BEYOND };
    let misplaced = if blamed.change > 0.0 { [MISPLACED_INTO, beyond] } else { [beyond, MISPLACED_INTO] };
    let margins = [0, 1].map(|end| blamed.margins[end].hypot(misplaced[end] * blamed.change));
    let parts = |parts: &[(FunctionNumber, f64)]| {
        parts.iter().map(|&(function, change)| Part { name: calls.name(function).into(), change }).collect()
    };
    CostChange {
        name: calls.name(blamed.function).into(),
        verdict: blamed.verdict,
        cause: blamed.cause,
        base_share: sums[BASE] / totals[BASE],
        head_share: sums[HEAD] / totals[HEAD],
        change: blamed.change,
        change_low: blamed.change - margins[0],
        change_high: blamed.change + margins[1],
        q_value: blamed.q_value,
        path: calls.path(blamed.example, blamed.function),
        cores: cores.map(|cores| cores * blamed.change),
        related: blamed.related.map(|function| calls.name(function).into()),
        details: Details {
            library: blamed.library.map(String::from),
            beneath: parts(&blamed.beneath),
            callers: if blamed.cause == Cause::Library { parts(&blamed.callers) } else { Vec::new() },
            recurrence: None,
            footprint: Footprint::new(calls, blamed.function, &blamed.stacks),
        },
    }
}
