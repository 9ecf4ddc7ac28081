//! One version of a function's code, how it is told in other versions of its file, and how two versions differ.

use std::hash::BuildHasher;
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use foldhash::fast::FixedState;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline};

use crate::syntax::{Definition, Form, Kind, Language, Parsed};

/// After this, a diff settles for a longer answer.
const DIFF_TIME: Duration = Duration::from_millis(500);

/// Picks a definition out of any version of its file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Key {
    form: Form,
    name: String,
    owners: Vec<String>,
    parameters: String,
    /// The parameters of its namesakes. When its own change, it is the most alike that is none of these.
    overloads: Vec<String>,
}

impl Key {
    fn is_namesake(&self, other: &Definition) -> bool {
        (self.form, &self.name, &self.owners) == (other.form, &other.name, &other.owners)
    }
}

/// One definition, or several where the profile cannot tell overloads apart.
#[derive(Clone, Debug)]
pub(crate) struct Code {
    pub(crate) file: Rc<Parsed>,
    /// In the order of the file. None is within another.
    pub(crate) definitions: Vec<Definition>,
    /// The positions in the file of the tokens that count. A formatter may add or remove the others.
    pub(crate) tokens: Vec<usize>,
    hashes: Vec<u64>,
}

impl Code {
    /// `None` if there are no definitions.
    pub(crate) fn new<'a>(file: &Rc<Parsed>, definitions: impl IntoIterator<Item = &'a Definition>) -> Option<Self> {
        let mut definitions: Vec<Definition> = definitions.into_iter().cloned().collect();
        definitions.sort_by_key(|it| (it.tokens.start, !it.tokens.end));
        definitions.dedup_by(|inner, outer| inner.tokens.start < outer.tokens.end);
        let counts = |&at: &usize| match file.text(at) {
            ";" => matches!(file.language, Language::Java | Language::C | Language::Rust),
            "," => !matches!(file.text(at + 1), ")" | "]" | "}"),
            _ => true,
        };
        let tokens: Vec<usize> = definitions.iter().flat_map(|it| it.tokens.clone()).filter(counts).collect();
        let hash = |&at: &usize| {
            let is_text = file.kind(at) == Some(Kind::Text);
            let text = if is_text { file.text(at).trim_matches(['"', '\'']) } else { file.text(at) };
            // Changing a file's line ends changes no string.
            text.split('\r').fold(u64::from(is_text), |hash, part| FixedState::default().hash_one((hash, part)))
        };
        let hashes = tokens.iter().map(hash).collect();
        (!definitions.is_empty()).then(|| Self { file: file.clone(), definitions, tokens, hashes })
    }

    pub(crate) fn select(file: &Rc<Parsed>, keys: &[Key]) -> Option<Self> {
        let mut picked = Vec::new();
        for key in keys {
            let namesakes = || file.definitions.iter().filter(|it| key.is_namesake(it));
            let count = picked.len();
            picked.extend(namesakes().filter(|it| it.parameters == key.parameters));
            let shared = |it: &&Definition| {
                it.parameters.bytes().zip(key.parameters.bytes()).take_while(|(a, b)| a == b).count()
            };
            let changed = namesakes().filter(|it| !key.overloads.contains(&it.parameters)).max_by_key(shared);
            picked.extend(changed.filter(|_| picked.len() == count));
        }
        Self::new(file, picked)
    }

    pub(crate) fn keys(&self) -> Vec<Key> {
        let key = |definition: &Definition| {
            let Definition { form, name, owners, parameters, .. } = definition.clone();
            let key = Key { form, name, owners, parameters, overloads: Vec::new() };
            let others =
                self.file.definitions.iter().filter(|it| key.is_namesake(it) && it.parameters != key.parameters);
            Key { overloads: others.map(|it| it.parameters.clone()).collect(), ..key }
        };
        self.definitions.iter().map(key).collect()
    }

    /// These take a position within [`Code::tokens`].
    pub(crate) fn text(&self, at: usize) -> &str {
        self.tokens.get(at).map_or("", |&token| self.file.text(token))
    }

    pub(crate) fn line(&self, at: usize) -> u32 {
        self.tokens.get(at).or(self.tokens.last()).map_or(0, |&token| self.file.line(token))
    }

    pub(crate) fn line_ranges(&self) -> impl Iterator<Item = RangeInclusive<u32>> {
        self.definitions.iter().map(|it| self.file.lines(&it.tokens))
    }

    pub(crate) fn has_line(&self, line: u32) -> bool {
        self.line_ranges().any(|range| range.contains(&line))
    }

    pub(crate) fn lines_with<'a>(&'a self, word: &'a str) -> impl Iterator<Item = u32> + 'a {
        self.tokens.iter().filter(move |&&at| self.file.text(at) == word).map(|&at| self.file.line(at))
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.hashes == other.hashes
    }

    /// The part of both's tokens that they have in common, in any order.
    pub(crate) fn likeness(&self, other: &Self) -> f64 {
        let mut counts: HashMap<u64, usize> = HashMap::default();
        for &hash in &self.hashes {
            *counts.entry(hash).or_default() += 1;
        }
        let mut shared = 0;
        for hash in &other.hashes {
            if let Some(count @ 1..) = counts.get_mut(hash) {
                (*count, shared) = (*count - 1, shared + 2);
            }
        }
        f64::from(shared) / (self.hashes.len() + other.hashes.len()).max(1) as f64
    }

    /// Whether `after` differs only in what it calls itself, its parameters or its variables.
    pub(crate) fn is_renamed_in(&self, after: &Self) -> bool {
        if self.hashes.len() != after.hashes.len() {
            return false;
        }
        let mut names: HashMap<&str, (&str, usize)> = HashMap::default();
        for at in (0..self.hashes.len()).filter(|&at| self.hashes[at] != after.hashes[at]) {
            let (old, new) = (self.text(at), after.text(at));
            let is_own_name = self.definitions.iter().any(|it| it.name == old);
            let is_variable = self.file.is_word(self.tokens[at])
                && !old.starts_with(char::is_uppercase)
                && !["true", "false", "int", "long", "float", "double"].contains(&old)
                && self.text(at + 1) != "("
                && self.text(at.wrapping_sub(1)) != ".";
            let (first_new, uses) = names.entry(old).or_insert((new, usize::from(is_own_name)));
            *uses += 1;
            if !(is_own_name || is_variable) || *first_new != new || !after.file.is_word(after.tokens[at]) {
                return false;
            }
        }
        // A variable is declared and then used. A word that stands once names something outside.
        names.values().all(|&(new, uses)| uses > 1 && self.lines_with(new).next().is_none())
    }

    fn rows(&self) -> Vec<Range<usize>> {
        let (mut rows, mut start) = (Vec::new(), 0);
        for row in self.tokens.chunk_by(|&a, &b| self.file.line(a) == self.file.line(b)) {
            rows.push(start..start + row.len());
            start += row.len();
        }
        rows
    }
}

pub(crate) fn diff<Item: Ord + std::hash::Hash>(old: &[Item], new: &[Item]) -> Vec<DiffOp> {
    capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + DIFF_TIME))
}

/// Which tokens of an old version are which of a new one.
#[derive(Debug)]
pub(crate) struct Alignment {
    /// For each old token: its new position, or else the position that it was removed at.
    pub(crate) forward: Vec<Result<usize, usize>>,
    /// For each new token, its old position.
    pub(crate) backward: Vec<Option<usize>>,
}

impl Alignment {
    /// Whole lines are matched first. Tokens alone would let a new line borrow the first tokens of the next.
    pub(crate) fn new(old: Option<&Code>, new: &Code) -> Self {
        let mut aligned = Self { forward: Vec::new(), backward: vec![None; new.hashes.len()] };
        let Some(old) = old else { return aligned };
        let (old_rows, new_rows) = (old.rows(), new.rows());
        let old_lines: Vec<&[u64]> = old_rows.iter().map(|row| &old.hashes[row.clone()]).collect();
        let new_lines: Vec<&[u64]> = new_rows.iter().map(|row| &new.hashes[row.clone()]).collect();
        let mut new_start = 0;
        for (_, from, to) in diff(&old_lines, &new_lines).iter().map(DiffOp::as_tag_tuple) {
            let length = |rows: &[Range<usize>]| rows.iter().map(Range::len).sum::<usize>();
            let old_start = aligned.forward.len();
            let from = &old.hashes[old_start..][..length(&old_rows[from])];
            let to = &new.hashes[new_start..][..length(&new_rows[to])];
            for (tag, from, to) in diff(from, to).iter().map(DiffOp::as_tag_tuple) {
                for step in 0..from.len() {
                    if tag == DiffTag::Equal {
                        aligned.backward[new_start + step] = Some(aligned.forward.len());
                    }
                    aligned.forward.push(if tag == DiffTag::Equal { Ok(new_start + step) } else { Err(new_start) });
                }
                new_start += to.len();
            }
        }
        aligned
    }

    pub(crate) fn inserted(&self) -> impl Iterator<Item = usize> {
        self.backward.iter().enumerate().filter(|(_, old)| old.is_none()).map(|(at, _)| at)
    }

    pub(crate) fn removed(&self) -> impl Iterator<Item = usize> {
        self.forward.iter().enumerate().filter(|(_, new)| new.is_err()).map(|(at, _)| at)
    }
}
