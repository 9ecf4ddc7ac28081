//! What async-profiler's text has around its stacks, which [`super::stack_list`] reads.
//!
//! ```text
//! --- Execution profile ---
//! Total samples       : 100
//!
//! --- 700000000 ns (70.00%), 70 samples
//!   [ 0] com.shop.Cart.add
//!   [ 1] com.shop.Shop.main
//!
//!           ns  percent  samples  top
//!   ----------  -------  -------  ---
//!    700000000   70.00%       70  com.shop.Cart.add
//! ```
//!
//! Only the heaviest stacks are listed, 200 by default. The table of leaves and the total give the weight of the rest.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;
use tepui_schemas::SeriesKey;

use super::tally::whole_number;
use crate::formats::{pattern, starts_with_any};

const TITLE: &str = "--- Execution profile ---";
/// Leaves whose listed weight is remembered. The table's rows for any others are not used.
const LEAVES: usize = 1 << 16;

/// A value, and the number of samples that make it up.
pub(super) type Amount = (u64, u64);

pub(super) enum Row<'a> {
    /// The samples that were taken.
    Total(u64),
    /// Its stack follows.
    Heading(&'a str, Amount),
    Frame(&'a str),
    TableHeading(&'a str),
    Leaf(&'a str, Amount),
    Title,
    Filler,
}

impl<'a> Row<'a> {
    /// `text` is trimmed.
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        static HEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"^-+ (\d+) (\w+) \([0-9.,]+%\), (\d+) samples?$"));
        static LEAF: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(\d+)\s+[0-9.,]+%\s+(\d+)\s+(.+)$"));
        // GC_active           : 1 (0.57%)
        static STATISTIC: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\w ]+:\s+(?:\d+ \()?[0-9.,]+%\)?$"));
        let number = |digits: &str| whole_number(digits.trim().as_bytes());
        if let Some((depth, name)) = text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            return number(depth).map(|_| Self::Frame(name.trim_start()));
        }
        if let Some((_, [value, unit, samples])) = HEADING.captures(text).map(|parts| parts.extract()) {
            return Some(Self::Heading(unit, (number(value)?, number(samples)?)));
        }
        if let Some((_, [value, samples, name])) = LEAF.captures(text).map(|parts| parts.extract()) {
            return Some(Self::Leaf(name, (number(value)?, number(samples)?)));
        }
        let mut words = text.split_whitespace();
        match (text.strip_prefix("Total samples"), words.next()) {
            (Some(rest), _) => number(rest.trim_start().strip_prefix(':')?).map(Self::Total),
            (_, Some(unit)) if words.eq(["percent", "samples", "top"]) => Some(Self::TableHeading(unit)),
            _ if text == TITLE => Some(Self::Title),
            _ => (STATISTIC.is_match(text)
                || starts_with_any(text, &["----------", "Profiling ", "Started [", "Done"]))
            .then_some(Self::Filler),
        }
    }
}

fn rows(head: &str) -> impl Iterator<Item = Row<'_>> {
    head.lines().filter_map(|line| Row::parse(line.trim()))
}

pub(super) fn recognises(head: &str) -> bool {
    head.contains(" sample") && rows(head).any(|row| matches!(row, Row::Heading(..) | Row::TableHeading(_)))
}

/// The text does not name its event, but a file's head tells these three apart.
pub(super) fn timed_type(head: &str) -> &'static str {
    let (mut total, mut listed, mut leaves, mut classes, mut is_leaf) = (None, 0_u64, 0, 0, false);
    for row in rows(head) {
        match row {
            Row::Total(_) if total.is_some() => break,
            Row::Total(samples) => total = Some(samples),
            Row::Heading(_, (_, samples)) => (listed, is_leaf) = (listed.saturating_add(samples), true),
            Row::Frame(name) if std::mem::take(&mut is_leaf) => {
                let class = name.rsplit_once('.').filter(|(_, class)| class.starts_with(char::is_uppercase));
                (leaves, classes) = (leaves + 1, classes + usize::from(class.is_some()));
            }
            _ => {}
        }
    }
    match total {
        // The wall-clock sampler counts a sleeping thread's samples without taking them.
        Some(total) if listed > total => "wall",
        // A wait's leaf is the class of its lock.
        _ if leaves > 0 && classes == leaves => "lock",
        _ => "cpu",
    }
}

/// The series of values in async-profiler's `unit`.
pub(super) fn series_key(unit: &str, timed_type: &str, stated_type: Option<&str>) -> SeriesKey {
    let (sample_type, unit) = match unit {
        "ns" => (timed_type, "nanoseconds"),
        "bytes" => ("alloc", "bytes"),
        "calls" => ("calls", "count"),
        _ => ("cpu", "count"),
    };
    SeriesKey::new(stated_type.unwrap_or(sample_type), unit)
}

/// What the listed stacks of one profile leave out.
#[derive(Default)]
pub(super) struct Unlisted {
    pub(super) total_samples: u64,
    by_leaf: HashMap<String, Amount>,
    all: Amount,
}

impl Unlisted {
    pub(super) fn note_listed(&mut self, leaf: &str, amount: Amount) {
        add(&mut self.all, amount);
        if self.by_leaf.len() < LEAVES {
            add(self.by_leaf.entry(leaf.into()).or_default(), amount);
        }
    }

    /// The part of a row of the table that is in no listed stack.
    pub(super) fn of_leaf(&mut self, leaf: &str, (value, samples): Amount) -> Option<Amount> {
        let listed = self.by_leaf.get(leaf).copied().unwrap_or_default();
        let rest = (value.saturating_sub(listed.0), samples.saturating_sub(listed.1));
        // A row whose name is cut short matches no listed stack, and claims more samples than are left.
        let left = self.total_samples.checked_sub(self.all.1).filter(|_| !self.by_leaf.is_empty()).unwrap_or(u64::MAX);
        ((1..=left).contains(&rest.1) && self.by_leaf.len() < LEAVES)
            .then_some(rest)
            .inspect(|&rest| add(&mut self.all, rest))
    }

    /// The samples that are in neither the stacks nor the table, each worth as much as the mean of the others.
    pub(super) fn rest(self) -> Option<Amount> {
        let samples = self.total_samples.checked_sub(self.all.1).filter(|&samples| samples > 0)?;
        Some((self.all.0.checked_div(self.all.1)?.saturating_mul(samples), samples))
    }
}

fn add(sum: &mut Amount, (value, samples): Amount) {
    *sum = (sum.0.saturating_add(value), sum.1.saturating_add(samples));
}
