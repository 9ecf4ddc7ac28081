//! Where in a function the cost rose, and how much of that an edit of some lines can answer for.

use std::collections::{BTreeMap, BTreeSet};

use tepui_analysis::stacks::LineRow;

use crate::code::{Alignment, Code};
use crate::locate::Located;
use crate::profile::Sampled;
use crate::syntax::{Form, Language};

/// With more of its weight outside the function, a profile is of other source than this.
const MOST_ASTRAY: f64 = 0.2;
/// How much an edited line answers for: the block that it opens, the lines that use what it assigns, and the lines that
/// it can skip or repeat, as an early return or a caching decorator does.
const BLOCK: f64 = 0.8;
const USE: f64 = 0.6;
const FLOW: f64 = 0.5;
const CONTROL_WORDS: [&str; 11] =
    ["for", "while", "do", "loop", "if", "else", "elif", "switch", "match", "when", "synchronized"];

/// What a profile's line numbers say of some source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lines {
    Exact,
    Absent,
    /// Its own code's are exact, and its calls' are the line that it starts at, as in V8's profiles.
    OwnOnly,
    /// Each is the line that the function starts at.
    Starts,
    Astray,
}

impl Lines {
    pub(crate) fn are_usable(self) -> bool {
        matches!(self, Self::Exact | Self::OwnOnly)
    }

    pub(crate) fn of(rows: &[&LineRow], code: &Code) -> Self {
        let file = &code.file;
        // Kotlin numbers the lines of inlined functions past the end of the file.
        let last = if file.language == Language::Kotlin { file.source.lines().count() as u32 } else { u32::MAX };
        let lines: Vec<(u32, f64)> =
            rows.iter().filter_map(|row| Some((row.line.filter(|it| *it <= last)?, row.total))).collect();
        let weight = |is_within| lines.iter().filter(|it| code.has_line(it.0) == is_within).map(|it| it.1).sum::<f64>();
        let is_start = |line: u32| {
            code.definitions.iter().any(|it| {
                let open = it.tokens.clone().find(|&at| file.text(at) == "{").unwrap_or(it.tokens.end);
                let is_header = (file.line(it.tokens.start)..=file.line(open)).contains(&line);
                is_header && it.form == Form::Function && file.lines(&it.tokens).count() > 1
            })
        };
        let mut calls = rows.iter().filter(|row| row.callee.is_some()).peekable();
        let has_calls = file.language == Language::Script && calls.peek().is_some();
        if lines.is_empty() {
            Self::Absent
        } else if weight(false) > MOST_ASTRAY * (weight(false) + weight(true)) {
            Self::Astray
        } else if lines.iter().all(|it| is_start(it.0)) {
            Self::Starts
        } else if has_calls && calls.all(|row| row.name.starts_with('(') || row.line.is_some_and(is_start)) {
            Self::OwnOnly
        } else {
            Self::Exact
        }
    }
}

/// What each line of the head gained, where that is more than nothing.
#[derive(Debug, Default)]
pub(crate) struct Heat(BTreeMap<u32, f64>);

/// The head's lines that an edit wrote, or removed code from.
#[derive(Debug, Default)]
pub(crate) struct Edited {
    pub(crate) lines: BTreeSet<u32>,
    /// Those of them from which on it changed what runs.
    pub(crate) turns: BTreeSet<u32>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Blame {
    pub(crate) heat: f64,
    pub(crate) line: u32,
    /// The cost rose on `line` itself.
    pub(crate) is_direct: bool,
}

impl Heat {
    /// `from_base` aligns the two sides. Without lines in the profile, a rise in one of `calls` is put on the lines that
    /// name it.
    pub(crate) fn new(function: &Sampled, located: &Located, from_base: &Alignment, calls: &[&Sampled]) -> Self {
        let (head, mut rises) = (&located.head, BTreeMap::<u32, f64>::new());
        let base = located.base.as_ref().map(|base| (base, Lines::of(&function.base, base)));
        let lines = Lines::of(&function.head, head);
        let has_lines = lines.are_usable()
            && (function.base.is_empty() || base.is_some_and(|it| it.1.are_usable() || it.1 == Lines::Starts));
        let has_calls = has_lines
            && lines == Lines::Exact
            && base.is_none_or(|it| it.1 == Lines::Exact || function.base.is_empty());
        if has_lines {
            let share = |row: &LineRow| if has_calls { row.total_share } else { row.self_share };
            for (line, row) in function.head.iter().filter_map(|row| Some((row.line?, row))) {
                *rises.entry(line).or_default() += share(row);
            }
            let mut moved = BTreeMap::new();
            for (old, new) in from_base.forward.iter().enumerate() {
                if let (Some((base, _)), Ok(new)) = (base, new) {
                    moved.entry(base.line(old)).or_insert(head.line(*new));
                }
            }
            for (line, row) in function.base.iter().filter_map(|row| Some((moved.get(&row.line?)?, row))) {
                *rises.entry(*line).or_default() -= share(row);
            }
        }
        if !has_calls {
            for call in calls {
                let words = call.words();
                let lines: BTreeSet<u32> = words.iter().flat_map(|word| head.lines_with(word)).collect();
                for line in &lines {
                    *rises.entry(*line).or_default() += call.rise() / lines.len() as f64;
                }
            }
            // Most of the rise may then be on any line.
            if rises.values().filter(|rise| **rise > 0.0).sum::<f64>() < 0.5 * function.rise() {
                rises.clear();
            }
        }
        rises.retain(|line, rise| *rise > 0.0 && head.has_line(*line) && function.rise() > 0.0);
        Self(rises)
    }

    /// `None` if the rise is on no line.
    pub(crate) fn blame(&self, head: &Code, edited: &Edited) -> Option<Blame> {
        let whole: f64 = self.0.values().sum();
        let (reach, mut blame, mut most) = (reach(head, edited), Blame::default(), 0.0);
        for (line, rise) in &self.0 {
            let Some(&(weight, from)) = reach.get(line) else { continue };
            blame.heat += weight * rise / whole;
            if weight * rise > most {
                (most, blame.line, blame.is_direct) = (weight * rise, from, from == *line);
            }
        }
        (whole > 0.0).then_some(blame)
    }
}

/// For each line that the edit bears on: how much, and by which edited line.
fn reach(head: &Code, edited: &Edited) -> BTreeMap<u32, (f64, u32)> {
    let (file, mut reach) = (&head.file, BTreeMap::<u32, (f64, u32)>::new());
    let mut add = |lines: std::ops::RangeInclusive<u32>, weight: f64, from: u32| {
        for line in lines {
            let known = reach.entry(line).or_insert((weight, from));
            *known = if known.0 < weight { (weight, from) } else { *known };
        }
    };
    let rows: Vec<&[usize]> = head.tokens.chunk_by(|&a, &b| file.line(a) == file.line(b)).collect();
    let block_end = |row: &[usize]| {
        let is_control = row.iter().any(|&at| CONTROL_WORDS.contains(&file.text(at)));
        let end = row.iter().map(|&at| file.skip(at)).max().filter(|_| is_control)?;
        // The brace may be on the next line, and a single statement needs none.
        Some(file.line(if file.text(end) == "{" || file.before(end) == ")" { file.skip(end) - 1 } else { end - 1 }))
    };
    let mut assigned: BTreeMap<&str, u32> = BTreeMap::new();
    for row in rows {
        let line = file.line(row[0]);
        if let Some(&from) = row.iter().find_map(|&at| assigned.get(file.text(at))) {
            add(line..=block_end(row).unwrap_or(line), USE, from);
        }
        if edited.lines.contains(&line) {
            add(line..=block_end(row).unwrap_or(line), BLOCK, line);
            add(line..=line, 1.0, line);
            let targets = row.iter().filter(|&&at| file.is_word(at) && matches!(file.text(at + 1), "=" | ":="));
            assigned.extend(targets.take(1).map(|&at| (file.text(at), line)));
        }
    }
    // A profile puts a statement's cost on one of its lines: that of the call which takes a closure, or a chain's last.
    for statement in
        head.tokens.chunk_by(|&a, &b| file.line(a) == file.line(b) || file.text(b) == "." || file.text(a) == ".")
    {
        let calls = statement.iter().filter(|&&at| file.text(at) == "(").map(|&at| file.skip(at) - 1);
        let last = calls.chain(statement.last().copied()).max().unwrap_or(statement[0]);
        if let Some(&from) = edited.lines.range(file.line(statement[0])..=file.line(last)).next() {
            add(file.line(statement[0])..=file.line(statement[statement.len() - 1]), USE, from);
        }
    }
    for range in head.line_ranges() {
        if let Some(&turn) = edited.turns.iter().find(|turn| range.contains(turn)) {
            add(turn..=*range.end(), FLOW, turn);
        }
    }
    reach
}
