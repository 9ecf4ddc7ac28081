//! The data as a sparse table of stacks by units of evidence.

use std::collections::BTreeMap;

use super::calls::StackNumber;
use super::{BASE, Comparison, EvidenceUnit, HEAD, ProcessWindow, StackCost};

/// With fewer hosts than this on both sides together, time gives a better idea of the noise.
pub const AMPLE_UNITS: usize = 6;
/// Two means leave two degrees of freedom from this many units, the least from which noise is estimated.
const FEWEST_UNITS: usize = 4;
/// Neighbouring windows resemble each other, so a long series is cut into this many stretches.
const MAX_STRETCHES: usize = 12;

/// One unit of evidence.
pub(super) struct UnitColumn {
    pub side: usize,
    pub host: String,
    /// The total that this unit would have, had it run the base's code.
    pub scale: f64,
    /// Averaged over its processes, which run at the same time.
    pub seconds: Option<f64>,
    pub windows: usize,
    /// The mean value of one observation.
    pub price: f64,
}

/// One stack.
#[derive(Default)]
struct StackRow {
    cells: Vec<(u32, f64)>,
    /// The value of one observation.
    quantum: f64,
    sums: [f64; 2],
    /// Below 1 once a finding has accounted for part of a side.
    unexplained: [f64; 2],
}

pub(super) struct CostTable {
    pub evidence: EvidenceUnit,
    pub columns: Vec<UnitColumn>,
    pub hosts: [usize; 2],
    /// The sum of each side's scales.
    pub exposure: [f64; 2],
    rows: Vec<StackRow>,
}

/// The cost of some stacks in each unit.
pub(super) struct UnitCosts {
    pub values: Vec<f64>,
    pub quantum: f64,
}

/// The cost of some stacks on each side, as a share of the base's total.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PooledCost {
    pub cost: [f64; 2],
    pub quantum: f64,
}

impl PooledCost {
    pub(super) fn excess(self) -> f64 {
        self.cost[HEAD] - self.cost[BASE]
    }
}

type Groups<'a> = [Vec<Vec<&'a ProcessWindow>>; 2];

impl CostTable {
    pub(super) fn new(input: &Comparison) -> Self {
        let usable = |cell: &&StackCost| {
            cell.value.is_normal() && cell.value > 0.0 && (cell.stack as usize) < input.stacks.len()
        };
        let units = [&input.base, &input.head].map(|side| {
            side.units.iter().filter(|unit| unit.cells.iter().any(|cell| usable(&cell))).collect::<Vec<_>>()
        });
        let (evidence, groups) = choose_evidence(&units, input.meaning.snapshots);
        let mut rows: Vec<StackRow> =
            input.stacks.iter().map(|_| StackRow { unexplained: [1.0; 2], ..StackRow::default() }).collect();
        let mut estimates = vec![QuantumEstimate::default(); rows.len()];
        let mut columns = Vec::new();
        let least = units.iter().flatten().flat_map(|unit| &unit.cells).filter(usable).map(|cell| cell.value);
        let fallback = least.fold(f64::MAX, f64::min);
        for (side, members) in [BASE, HEAD].into_iter().flat_map(|side| groups[side].iter().map(move |g| (side, g))) {
            let column = columns.len() as u32;
            let (mut scale, mut observations) = (0.0, 0.0);
            for cell in members.iter().flat_map(|unit| &unit.cells).filter(usable) {
                let row = &mut rows[cell.stack as usize];
                match row.cells.last_mut() {
                    Some((last, value)) if *last == column => *value += cell.value,
                    _ => row.cells.push((column, cell.value)),
                }
                row.sums[side] += cell.value;
                scale += cell.value;
                let each = cell.count.filter(|count| *count > 0.0).map_or(fallback, |count| cell.value / count);
                observations += cell.value / each;
                let together = input.meaning.snapshots && evidence != EvidenceUnit::Hosts;
                estimates[cell.stack as usize].add(side, cell.value, if together { cell.value } else { each });
            }
            let (host, price) = (members[0].host.clone(), scale / observations);
            columns.push(UnitColumn { side, host, scale, seconds: seconds_of(members), windows: members.len(), price });
        }
        let windows = units.each_ref().map(Vec::len);
        let rare: Vec<_> = estimates.iter().filter(|estimate| estimate.is_rare(windows)).collect();
        let are_scaled = 2 * rare.iter().filter(|estimate| estimate.was_seen_once).count() < rare.len();
        for (row, estimate) in rows.iter_mut().zip(&estimates) {
            row.quantum = estimate.quantum(row.sums[BASE] + row.sums[HEAD], are_scaled && estimate.is_rare(windows));
        }
        let hosts = units.each_ref().map(|units| by(units, |unit| &unit.host).len());
        let mut table = Self { evidence, columns, hosts, exposure: [0.0; 2], rows };
        table.set_scales(&table.columns.iter().map(|column| column.scale).collect::<Vec<_>>());
        table
    }

    pub(super) fn set_scales(&mut self, scales: &[f64]) {
        self.exposure = [0.0; 2];
        for (column, &scale) in self.columns.iter_mut().zip(scales) {
            column.scale = scale;
            self.exposure[column.side] += scale;
        }
    }

    pub(super) fn seen(&self) -> Vec<[bool; 2]> {
        self.rows.iter().map(|row| row.sums.map(|sum| sum > 0.0)).collect()
    }

    /// By stack, the sum over both sides.
    pub(super) fn weights(&self) -> Vec<f64> {
        self.rows.iter().map(|row| row.sums[BASE] + row.sums[HEAD]).collect()
    }

    pub(super) fn mean_scale(&self) -> f64 {
        (self.exposure[BASE] + self.exposure[HEAD]) / self.columns.len() as f64
    }

    pub(super) fn units(&self) -> [usize; 2] {
        [BASE, HEAD].map(|side| self.side(side).count())
    }

    /// The units of one side, each with its place in a [`UnitCosts`].
    pub(super) fn side(&self, side: usize) -> impl Iterator<Item = (usize, &UnitColumn)> {
        self.columns.iter().enumerate().filter(move |(_, column)| column.side == side)
    }

    pub(super) fn observations(&self) -> [f64; 2] {
        let seen = || self.rows.iter().filter(|row| row.quantum > 0.0);
        [BASE, HEAD].map(|side| seen().fold(0.0, |sum, row| sum + row.sums[side] / row.quantum))
    }

    /// Each side's raw sum, whatever has been explained.
    pub(super) fn sums(&self, stacks: &[StackNumber]) -> [f64; 2] {
        [BASE, HEAD].map(|side| stacks.iter().map(|&stack| self.rows[stack as usize].sums[side]).sum())
    }

    pub(super) fn pooled(&self, stacks: &[StackNumber]) -> PooledCost {
        let (mut sums, mut weighted) = ([0.0; 2], 0.0);
        for row in stacks.iter().map(|&stack| &self.rows[stack as usize]) {
            for side in [BASE, HEAD] {
                let value = row.sums[side] * row.unexplained[side];
                sums[side] += value;
                weighted += value * row.quantum;
            }
        }
        let quantum = if weighted > 0.0 { weighted / (sums[BASE] + sums[HEAD]) } else { 1.0 };
        PooledCost { cost: [BASE, HEAD].map(|side| sums[side] / self.exposure[side]), quantum }
    }

    pub(super) fn cell(&self, stack: StackNumber, column: usize) -> f64 {
        let cells = &self.rows[stack as usize].cells;
        cells.binary_search_by_key(&column, |(at, _)| *at as usize).map_or(0.0, |at| cells[at].1)
    }

    pub(super) fn read(&self, stacks: &[StackNumber]) -> UnitCosts {
        let mut values = vec![0.0; self.columns.len()];
        for row in stacks.iter().map(|&stack| &self.rows[stack as usize]) {
            for &(column, value) in &row.cells {
                values[column as usize] += value * row.unexplained[self.columns[column as usize].side];
            }
        }
        UnitCosts { values, quantum: self.pooled(stacks).quantum }
    }

    /// Shrinks the dearer side of `stacks` to match the other, so that no second finding reports the same change.
    pub(super) fn explain(&mut self, stacks: &[StackNumber]) {
        let cost = self.pooled(stacks).cost;
        let dearer = usize::from(cost[HEAD] > cost[BASE]);
        for &stack in stacks.iter().filter(|_| cost[dearer] > 0.0) {
            self.rows[stack as usize].unexplained[dearer] *= cost[1 - dearer] / cost[dearer];
        }
    }

    /// Takes `stacks` out of both sides, for a finding with nothing beneath it left to find.
    pub(super) fn remove(&mut self, stacks: &[StackNumber]) {
        for &stack in stacks {
            self.rows[stack as usize].unexplained = [0.0; 2];
        }
    }

    pub(super) fn is_unexplained(&self, stack: StackNumber) -> bool {
        self.rows[stack as usize].unexplained != [0.0; 2]
    }

    pub(super) fn forget_explanations(&mut self) {
        for row in &mut self.rows {
            row.unexplained = [1.0; 2];
        }
    }

    /// Multiplies one unit's cost in `stacks` by `factor`.
    pub(super) fn damp(&mut self, stacks: &[StackNumber], column: usize, factor: f64) {
        for &stack in stacks {
            let row = &mut self.rows[stack as usize];
            if let Some((_, value)) = row.cells.iter_mut().find(|(at, _)| *at as usize == column) {
                let sum = &mut row.sums[self.columns[column].side];
                *sum = (*sum - *value * (1.0 - factor)).max(0.0);
                *value *= factor;
            }
        }
    }
}

/// Works out the value of one observation of a stack.
#[derive(Clone, Default)]
struct QuantumEstimate {
    weighted: f64,
    least: Option<f64>,
    appearances: [usize; 2],
    was_seen_once: bool,
}

impl QuantumEstimate {
    fn add(&mut self, side: usize, value: f64, each: f64) {
        self.weighted += value * each;
        self.least = Some(self.least.map_or(value, |least| least.min(value)));
        self.appearances[side] += 1;
        self.was_seen_once |= value < 1.5 * each;
    }

    /// Whether the stack is missing from a quarter or more of each side's windows.
    fn is_rare(&self, windows: [usize; 2]) -> bool {
        self.least.is_some() && [BASE, HEAD].iter().all(|&side| self.appearances[side] * 4 <= windows[side] * 3)
    }

    /// Some profilers scale their counts up, so that one observation claims to be many. Most rare stacks then never have a
    /// count of one. They are really seen about once at a time, so their least value is one observation.
    fn quantum(&self, sum: f64, least_is_one: bool) -> f64 {
        self.least.map_or(0.0, |least| (self.weighted / sum).max(if least_is_one { least } else { 0.0 }))
    }
}

fn by<'a, Key: Ord>(
    units: &[&'a ProcessWindow],
    key: impl Fn(&'a ProcessWindow) -> Key,
) -> Vec<Vec<&'a ProcessWindow>> {
    let mut groups: BTreeMap<Key, Vec<&ProcessWindow>> = BTreeMap::new();
    for &unit in units {
        groups.entry(key(unit)).or_default().push(unit);
    }
    groups.into_values().collect()
}

fn seconds_of(members: &[&ProcessWindow]) -> Option<f64> {
    let sum: f64 = members.iter().map(|unit| unit.seconds.filter(|seconds| *seconds > 0.0)).sum::<Option<f64>>()?;
    let at_once = by(members, |unit| unit.time).iter().map(Vec::len).max().unwrap_or(1);
    Some(sum / at_once as f64)
}

fn stretches<'a>(units: &[&'a ProcessWindow]) -> Vec<Vec<&'a ProcessWindow>> {
    let hosts = by(units, |unit| &unit.host);
    let cut = |host: &Vec<&'a ProcessWindow>| {
        let windows = by(host, |unit| unit.time);
        let count = windows.len().min(MAX_STRETCHES);
        (0..count).map(move |n| windows[n * windows.len() / count..(n + 1) * windows.len() / count].concat())
    };
    hosts.iter().flat_map(cut).collect()
}

fn choose_evidence<'a>(units: &[Vec<&'a ProcessWindow>; 2], snapshots: bool) -> (EvidenceUnit, Groups<'a>) {
    let hosts: Groups = units.each_ref().map(|units| by(units, |unit| &unit.host));
    let processes: Groups = units.each_ref().map(|units| by(units, |unit| (&unit.host, &unit.instance)));
    let times: Groups = units.each_ref().map(|units| stretches(units));
    // Best first, each with the units that it needs on each side and in all.
    let choices = [
        (EvidenceUnit::Hosts, &hosts, 1, AMPLE_UNITS),
        (EvidenceUnit::Processes, &processes, 1, AMPLE_UNITS),
        (if snapshots { EvidenceUnit::Dumps } else { EvidenceUnit::Windows }, &times, 2, AMPLE_UNITS),
        (EvidenceUnit::Hosts, &hosts, 1, FEWEST_UNITS),
        (EvidenceUnit::Processes, &processes, 1, FEWEST_UNITS),
    ];
    let enough = choices
        .into_iter()
        .find(|(_, [base, head], each, both)| base.len().min(head.len()) >= *each && base.len() + head.len() >= *both);
    enough.map_or((EvidenceUnit::None, times.clone()), |(evidence, groups, ..)| (evidence, groups.clone()))
}
