//! The numbers in a GC log, with a decimal point or a decimal comma.

use chrono::DateTime;
use tepui_schemas::Timestamp;

/// `20M->9M(160M)`, `33.6M(256.0M)->13.9M(256.0M)` or `104M(10%)->88M(9%)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Change {
    pub(super) before: i64,
    pub(super) after: i64,
    pub(super) capacity: Option<i64>,
    /// Where it starts in its line.
    pub(super) start: usize,
    pub(super) end: usize,
}

impl Change {
    /// The change whose `->` is at `arrow`. `None` also when the line was cut short inside it.
    pub(super) fn around(line: &str, arrow: usize) -> Option<Self> {
        let mut left = &line[..arrow];
        if left.ends_with(')') {
            left = &left[..left.len() - left.bytes().rev().take(24).position(|byte| byte == b'(')? - 1];
        }
        let number = left.strip_suffix(['B', 'K', 'M', 'G', 'T'])?;
        let start = number.len() - trailing_number(number).len();
        let (before, _) = size(&line[start..])?;
        let (after, rest) = size(&line[arrow + 2..])?;
        let inside = rest.strip_prefix('(')?;
        let close = inside.bytes().take(24).position(|byte| byte == b')')?;
        let capacity = size(&inside[..close]).map(|(bytes, _)| bytes);
        Some(Self { before, after, capacity, start, end: line.len() - inside.len() + close + 1 })
    }
}

fn in_number(letter: char) -> bool {
    matches!(letter, '0'..='9' | '.' | ',')
}

/// The digits that end `text`, with any decimal mark among them.
pub(super) fn trailing_number(text: &str) -> &str {
    text[text.trim_end_matches(in_number).len()..].trim_start_matches(['.', ','])
}

/// Longer than any real figure, and short enough that no sum of them overflows.
const MAX_DIGITS: usize = 24;

pub(super) fn decimal(text: &str) -> Option<f64> {
    if text.len() > MAX_DIGITS || !text.chars().all(in_number) {
        return None;
    }
    if text.contains(',') { text.replace(',', ".").parse().ok() } else { text.parse().ok() }
}

/// The number that starts `text`, and what follows it.
pub(super) fn leading_decimal(text: &str) -> Option<(f64, &str)> {
    let rest = text.trim_start_matches(in_number);
    Some((decimal(&text[..text.len() - rest.len()])?, rest))
}

/// The bytes in the `13.9M` that starts `text`, and what follows it.
pub(super) fn size(text: &str) -> Option<(i64, &str)> {
    let (number, rest) = leading_decimal(text)?;
    let power = "BKMGT".find(rest.chars().next()?)?;
    Some(((number * 1024_f64.powi(power as i32)).round() as i64, &rest[1..]))
}

/// The bytes in `2016-04-14T22:30:09.108+0200`.
pub(super) const DATE_LENGTH: usize = 28;

pub(super) fn date(text: &str) -> Option<Timestamp> {
    let text = text.replace(',', ".");
    let date = DateTime::parse_from_str(&text, "%Y-%m-%dT%H:%M:%S%.f%#z").ok()?;
    Some(date.into())
}

/// The groups in `Pause Young (Normal) (System.gc())`, each without its outer brackets.
pub(super) fn groups(title: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut start) = (0_usize, 0);
    title.bytes().enumerate().filter_map(move |(index, byte)| {
        match byte {
            b'(' if depth == 0 => (depth, start) = (1, index + 1),
            b'(' => depth += 1,
            b')' if depth > 0 => {
                depth -= 1;
                return (depth == 0).then(|| &title[start..index]);
            }
            _ => {}
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(line: &str) -> Option<(i64, i64, Option<i64>)> {
        Change::around(line, line.find("->").unwrap()).map(|change| (change.before, change.after, change.capacity))
    }

    #[test]
    fn every_spelling_of_a_change_is_read() {
        assert_eq!(change("x 2K->1K(4K), 0.1 secs"), Some((2048, 1024, Some(4096))));
        assert_eq!(change("Heap: 1,5K(8,0K)->0,0B(4,0K)]"), Some((1536, 0, Some(4096))));
        assert_eq!(change("(Warmup) 1M(10%)->2M(20%)"), Some((1 << 20, 2 << 20, None)));
    }

    #[test]
    fn counts_and_cut_lines_are_not_changes() {
        assert_eq!(change("Eden regions: 20->0(17)"), None);
        assert_eq!(change("20M->9M(16"), None);
        assert_eq!(change("é->9M(16M)"), None);
    }
}
