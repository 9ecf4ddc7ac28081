//! What the first lines of a file show about the order of all: that they are numbered, or that the newest is first.

use std::sync::LazyLock;

use regex::Regex;

use crate::formats::pattern;

/// The number that `cat -n`, `grep -n`, an editor or a CI log puts before a line, and its length with its separator.
pub(crate) fn line_number(line: &str) -> Option<(u64, usize)> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ *(\d+)(?: *[|│] ?|[:→-]|[.)]?(?:[ \t]|\r?$))"));
    let parts = NUMBER.captures(line)?;
    Some((parts[1].parse().ok()?, parts[0].len()))
}

pub(super) fn is_numbered<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    // A class histogram numbers its own rows.
    let is_table_row = |rest: &str| rest.split_whitespace().take(2).filter_map(|n| n.parse::<u64>().ok()).count() == 2;
    let number = |line: &str| line_number(line).filter(|&(_, length)| !is_table_row(&line[length..]));
    let sample: Vec<_> = lines.filter(|line| !line.trim().is_empty()).take(12).map(number).collect();
    let steps = sample.windows(2).filter_map(|pair| pair[1]?.0.checked_sub(pair[0]?.0));
    let counted = steps.filter(|step| (1..=3).contains(step)).count();
    counted >= 2 && counted * 3 >= sample.len() * 2
}

/// Nearly every line has a time, and the times fall. Two streams in one log can be a little out of step.
pub(super) fn times_fall<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    static TIME: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d[.,\d]*"));
    let lines: Vec<_> = lines.filter(|line| !line.trim().is_empty()).take(200).collect();
    let times: Vec<_> = lines.iter().filter_map(|line| Some(TIME.find(line)?.as_str())).collect();
    let falls = times.windows(2).filter(|pair| pair[1] < pair[0]).count();
    let rises = times.windows(2).filter(|pair| pair[1] > pair[0]).count();
    times.len() * 10 >= lines.len() * 9 && falls > 1 + 4 * rises
}
