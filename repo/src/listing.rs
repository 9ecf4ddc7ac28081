//! A function's lines with their samples. With two sides they are merged, as in a diff.

use std::collections::BTreeMap;

use similar::{DiffOp, DiffTag};
use tepui_analysis::source::{LineChange, SourceLine};
use tepui_analysis::stacks::LineRow;

use crate::code::{Code, diff};
use crate::heat::Lines;
use crate::locate::Located;
use crate::profile::{Profile, Sampled};
use crate::syntax::Language;

pub(crate) const NO_LINES: &str = "The profile has no line numbers.";
const MOST_LINES: usize = 2_000;
const MOST_LINE_BYTES: usize = 400;

/// One side's figures. `None` if they cannot be put on lines.
struct Figures<'a>(Option<BTreeMap<u32, Vec<&'a LineRow>>>);

impl<'a> Figures<'a> {
    fn new(rows: &[&'a LineRow], are_usable: bool) -> Self {
        let mut by_line = BTreeMap::<_, Vec<_>>::new();
        for &row in rows {
            by_line.entry(row.line.unwrap_or(0)).or_default().push(row);
        }
        Self(are_usable.then_some(by_line))
    }

    /// A line's own share, its total share and its callee. Each line's are given once.
    fn take(&mut self, line: Option<u32>) -> (Option<f64>, Option<f64>, Option<String>) {
        let (Some(by_line), Some(line)) = (&mut self.0, line) else { return (None, None, None) };
        let rows = by_line.remove(&line).unwrap_or_default();
        let own = rows.iter().fold(0.0, |sum, row| sum + row.self_share);
        // A closure on the line is part of the total of the call that it is given to.
        let total = rows.iter().fold(own, |most, row| row.total_share.max(most));
        (Some(own), Some(total), rows.iter().find_map(|row| row.callee.clone()))
    }

    fn lines_left(&self) -> Vec<u32> {
        self.0.iter().flat_map(|by_line| by_line.keys().copied()).collect()
    }
}

struct Listing<'a> {
    figures: [Figures<'a>; 2],
    lines: Vec<SourceLine>,
}

impl Listing<'_> {
    fn push(&mut self, [base_line, line]: [Option<u32>; 2], change: LineChange, text: &str) {
        let (base_self_share, base_total_share, base_callee) = self.figures[0].take(base_line);
        let (self_share, total_share, callee) = self.figures[1].take(line);
        let cut = text.floor_char_boundary(MOST_LINE_BYTES);
        self.lines.push(SourceLine {
            base_line: base_line.filter(|line| *line > 0),
            line: line.filter(|line| *line > 0),
            change,
            text: format!("{}{}", &text[..cut], if cut < text.len() { "…" } else { "" }),
            base_self_share,
            base_total_share,
            self_share,
            total_share,
            callee: callee.or(base_callee),
        });
    }

    /// Adds the samples that are on none of the lines so far.
    fn finish(mut self) -> Vec<SourceLine> {
        let [base, head] = self.figures.each_ref().map(Figures::lines_left);
        let base = base.into_iter().map(|line| [Some(line), None]);
        for lines in head.into_iter().map(|line| [None, Some(line)]).chain(base).take(MOST_LINES) {
            self.push(lines, LineChange::Unplaced, "");
        }
        self.lines
    }
}

pub(crate) fn without_source(function: &Sampled) -> Vec<SourceLine> {
    let figures =
        [&function.base, &function.head].map(|rows| Figures::new(rows, rows.iter().any(|row| row.line.is_some())));
    Listing { figures, lines: Vec::new() }.finish()
}

fn numbered(code: &Code) -> Vec<(u32, &str)> {
    (1..)
        .zip(code.file.source.lines())
        .filter(|(line, _)| code.has_line(*line))
        .map(|(line, text)| (line, text.trim_end()))
        .collect()
}

/// Lines without their layout. Python's keep the depth of their indentation.
fn compared(lines: &[(u32, &str)], language: Language) -> Vec<(usize, String)> {
    let margin = |text: &str| if language == Language::Python { text.len() - text.trim_start().len() } else { 0 };
    let mut open = Vec::new();
    let mut compared = Vec::new();
    for (_, text) in lines {
        if !text.is_empty() {
            open.retain(|&outer| outer < margin(text));
            open.push(margin(text));
        }
        compared.push((open.len(), text.split_whitespace().collect()));
    }
    compared
}

pub(crate) fn of(profile: &Profile, located: &Located, has_base: bool, notes: &mut Vec<String>) -> Vec<SourceLine> {
    let function = &profile.function;
    let head_lines = Lines::of(&function.head, &located.head);
    let base_lines = located.base.as_ref().map(|base| Lines::of(&function.base, base));
    notes.extend(match head_lines {
        _ if function.head.is_empty() => Some("The head has no samples of it.".into()),
        Lines::Exact => None,
        Lines::OwnOnly => {
            Some("V8 gives lines only for a function's own code. Its callees count on its first line.".into())
        }
        Lines::Absent => Some(NO_LINES.into()),
        Lines::Starts => Some("The profile has only the line that each function starts at.".into()),
        Lines::Astray => Some(astray("head", located)),
    });
    notes.extend((base_lines == Some(Lines::Astray) && head_lines != Lines::Astray).then(|| astray("base", located)));
    let is_within =
        |row: &LineRow, code: Option<&Code>| code.zip(row.line).is_some_and(|(code, line)| code.has_line(line));
    let (mut base_rows, mut head_rows) = (function.base.clone(), function.head.clone());
    for closure in profile.neighbours() {
        base_rows.extend(closure.base.iter().filter(|row| is_within(row, located.base.as_ref())));
        head_rows.extend(closure.head.iter().filter(|row| is_within(row, Some(&located.head))));
    }
    let figures = [
        Figures::new(&base_rows, base_lines.is_some_and(Lines::are_usable)),
        Figures::new(&head_rows, head_lines.are_usable()),
    ];
    let mut listing = Listing { figures, lines: Vec::new() };
    let (mut head, mut base) = (numbered(&located.head), located.base.as_ref().map(numbered).unwrap_or_default());
    if head.len().max(base.len()) > MOST_LINES {
        notes.push(format!("Only the first {MOST_LINES} lines are shown."));
        head.truncate(MOST_LINES);
        base.truncate(MOST_LINES);
    }
    let language = located.head.file.language;
    let (old_lines, new_lines) = (compared(&base, language), compared(&head, language));
    for (tag, old, new) in diff(&old_lines, &new_lines).iter().map(DiffOp::as_tag_tuple) {
        let (old, new) = (&base[old], &head[new]);
        for (line, text) in old.iter().filter(|_| tag != DiffTag::Equal) {
            listing.push([Some(*line), None], LineChange::Removed, text);
        }
        for (at, (line, text)) in new.iter().enumerate() {
            let base_line = old.get(at).filter(|_| tag == DiffTag::Equal).map(|(line, _)| *line);
            let change = if has_base && base_line.is_none() { LineChange::Added } else { LineChange::Same };
            listing.push([base_line, Some(*line)], change, text);
        }
    }
    listing.finish()
}

fn astray(side: &str, located: &Located) -> String {
    format!(
        "The {side}'s samples are on lines outside the function, so they are not shown: what ran was generated from {}, \
         or built from another commit.",
        located.path
    )
}
