//! The samples of the function that was asked for, and of those on its stacks.

use std::collections::BTreeMap;

use tepui_analysis::stacks::LineRow;

use crate::syntax::{Language, Symbol};
use crate::{Question, shared_ending};

/// A callee with less than this part of the rise cannot explain it.
const LEAST_PART: f64 = 0.1;
/// A call with this part is worth naming, since what it makes may be paid for on other lines.
const LEAST_CALL_PART: f64 = 0.02;
/// Of callers, and of callees, that are followed through the history.
const MOST_FOLLOWED: usize = 16;

/// One function in one file, on both sides. Several files may have a function of the same name.
#[derive(Debug)]
pub(crate) struct Sampled<'a> {
    pub(crate) name: &'a str,
    pub(crate) file: Option<&'a str>,
    pub(crate) base: Vec<&'a LineRow>,
    pub(crate) head: Vec<&'a LineRow>,
}

impl Sampled<'_> {
    pub(crate) fn rise(&self) -> f64 {
        let share = |rows: &[&LineRow]| rows.iter().map(|row| row.total_share).sum::<f64>();
        share(&self.head) - share(&self.base)
    }

    pub(crate) fn distance(&self) -> i64 {
        self.head.iter().chain(&self.base).map(|row| row.distance).min_by_key(|it| it.abs()).unwrap_or(0)
    }

    pub(crate) fn is_app(&self) -> bool {
        self.head.iter().any(|row| row.is_app)
    }

    /// Its file, if that is source and not a binary.
    pub(crate) fn source_file(&self) -> Option<&str> {
        let file = self.file?.split(['?', '#']).next()?;
        Language::of_file(file).map(|_| file)
    }

    pub(crate) fn readings(&self) -> Vec<Symbol> {
        Symbol::readings(self.name, self.source_file().and_then(Language::of_file))
    }

    /// Whether source calls it by this word.
    pub(crate) fn words(&self) -> Vec<String> {
        self.readings().into_iter().filter_map(|symbol| symbol.names.into_iter().next()).collect()
    }
}

#[derive(Debug)]
pub(crate) struct Profile<'a> {
    pub(crate) function: Sampled<'a>,
    /// Those that the head has, the greatest rise first.
    pub(crate) others: Vec<Sampled<'a>>,
}

impl<'a> Profile<'a> {
    /// `None` if neither side has the function.
    pub(crate) fn of(question: &'a Question, notes: &mut Vec<String>) -> Option<Self> {
        let mut by_name: BTreeMap<&str, Vec<Sampled>> = BTreeMap::new();
        for row in &question.head.lines {
            let (files, file) = (by_name.entry(&row.name).or_default(), row.file.as_deref());
            match files.iter_mut().find(|it| it.file == file) {
                Some(known) => known.head.push(row),
                None => files.push(Sampled { name: &row.name, file, base: Vec::new(), head: vec![row] }),
            }
        }
        for row in question.base.iter().flat_map(|base| &base.lines) {
            // A release may be installed in a folder of its own.
            let (files, file) = (by_name.entry(&row.name).or_default(), row.file.as_deref());
            let likeness = |it: &Sampled| shared_ending(it.file.unwrap_or_default(), file.unwrap_or_default());
            let is_only = files.len() == 1;
            match files.iter_mut().max_by_key(|it| likeness(it)).filter(|it| is_only || likeness(it) > 0) {
                Some(known) => known.base.push(row),
                None => files.push(Sampled { name: &row.name, file, base: vec![row], head: Vec::new() }),
            }
        }
        let mut namesakes = by_name.remove(question.function.as_str())?;
        namesakes.sort_by(|a, b| a.rise().total_cmp(&b.rise()));
        let function = namesakes.pop()?;
        let files: Vec<&str> = namesakes.iter().rev().filter_map(|it| it.file).take(3).collect();
        if !files.is_empty() {
            notes.push(format!("A function of the same name also has samples in {}.", files.join(", ")));
        }
        let mut others: Vec<Sampled> = by_name.into_values().flatten().filter(|it| !it.head.is_empty()).collect();
        others.sort_by(|a, b| b.rise().total_cmp(&a.rise()));
        Some(Self { function, others })
    }

    /// How much of the function's rise `other` has, from 0 to 1.
    pub(crate) fn part(&self, other: &Sampled) -> f64 {
        let rise = self.function.rise();
        if rise > 0.0 { (other.rise() / rise).clamp(0.0, 1.0) } else { 0.0 }
    }

    /// The callees that may be written within the function, as a closure is: those of its file, or else of its class.
    pub(crate) fn neighbours(&self) -> impl Iterator<Item = &Sampled<'a>> {
        let class = self.function.name.rsplit_once('.').map(|(class, _)| class);
        self.others.iter().filter(move |other| {
            let rest = class.and_then(|class| other.name.strip_prefix(class));
            let is_of_class = rest.is_some_and(|rest| rest.starts_with(['.', '$']));
            other.distance() > 0 && other.file == self.function.file && (other.file.is_some() || is_of_class)
        })
    }

    /// Those beneath the function that bear a part of its rise.
    pub(crate) fn risen_callees(&self) -> impl Iterator<Item = &Sampled<'a>> {
        self.others.iter().filter(|it| it.distance() > 0 && self.part(it) >= LEAST_PART)
    }

    /// What `caller` may call itself, and costs more.
    pub(crate) fn risen_calls(&self, caller: &Sampled) -> Vec<&Sampled<'a>> {
        let all = [&self.function].into_iter().chain(&self.others);
        let next = caller.distance() + 1;
        all.filter(|it| it.distance() == next && self.part(it) >= LEAST_CALL_PART).take(4 * MOST_FOLLOWED).collect()
    }

    /// The callees and callers whose history is worth reading.
    pub(crate) fn followed(&self) -> Vec<&Sampled<'a>> {
        let mut callees: Vec<&Sampled> = self.risen_callees().collect();
        let is_on_path =
            |it: &&Sampled| it.distance() < 0 && (self.part(it) >= LEAST_PART || self.function.rise() <= 0.0);
        let mut callers: Vec<&Sampled> = self.others.iter().filter(is_on_path).collect();
        // A library's may be in the repository too, if it is vendored or the service shares its prefix.
        callees.sort_by_key(|it| (!it.is_app(), it.distance()));
        callers.sort_by_key(|it| (!it.is_app(), -it.distance()));
        callees.into_iter().take(MOST_FOLLOWED).chain(callers.into_iter().take(MOST_FOLLOWED)).collect()
    }
}
