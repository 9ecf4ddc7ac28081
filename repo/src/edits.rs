//! Follows a function back through the commits, across renames and moves, and says what each did to it.

use std::collections::{BTreeMap, BTreeSet};

use tepui_analysis::source::{Edit, Wrote};

use crate::code::{Alignment, Code, Key};
use crate::error::Result;
use crate::git::{Change, Commit, History, ObjectId, Repo};
use crate::heat::{Edited, Heat};
use crate::locate::{Located, last_part};
use crate::profile::Sampled;
use crate::syntax::{Kind, Language};

/// Of a commit's files that are searched for where a function came from.
const MOST_ORIGINS: usize = 100;
/// Of the names and files that one function has had.
const MOST_PLACES: usize = 32;
/// In tokens.
const LONGEST_LINE: usize = 50;
/// A function that vanished as this one appeared is the same, if they are so alike. With the same name, less will do.
const RENAMED_LIKENESS: f64 = 0.8;
const MOVED_LIKENESS: f64 = 0.5;
/// Adding or removing one of these changes which of the later lines run.
const TURNING_WORDS: [&str; 4] = ["return", "break", "continue", "goto"];

/// The versions of a function before and after one commit.
struct Step {
    /// One for each parent.
    before: Vec<Option<Code>>,
    after: Code,
}

/// One function on both sides, against which each commit's edit is judged.
pub(crate) struct Outcome<'a> {
    pub(crate) located: &'a Located,
    from_base: Alignment,
    pub(crate) heat: Heat,
    calls: &'a [&'a Sampled<'a>],
}

impl<'a> Outcome<'a> {
    /// `calls` are those of its callees that cost more, the greatest rise first.
    pub(crate) fn new(function: Option<&Sampled>, located: &'a Located, calls: &'a [&'a Sampled<'a>]) -> Self {
        let from_base = Alignment::new(located.base.as_ref(), &located.head);
        let heat = function.map(|function| Heat::new(function, located, &from_base, calls)).unwrap_or_default();
        Self { located, from_base, heat, calls }
    }

    /// Each commit that changed the function's code, by its position in the history.
    pub(crate) fn edits(&self, repo: &mut Repo, history: &History) -> Result<BTreeMap<usize, Edit>> {
        let (mut edits, mut places) = (BTreeMap::new(), vec![(self.located.path.clone(), self.located.head.keys())]);
        let mut next = 0;
        while let Some((path, keys)) = places.get(next).filter(|_| next < MOST_PLACES).cloned() {
            next += 1;
            for (commit, change) in history.of_file(&path) {
                let Some(after) = version(repo, &path, change.after.as_ref(), &keys)? else { continue };
                let mut before = Vec::new();
                for (parent, id) in change.before.iter().enumerate() {
                    let mut code = version(repo, &path, id.as_ref(), &keys)?;
                    if code.is_none()
                        && let Some((path, origin)) = origin(repo, &history.commits[commit], change, parent, &after)?
                    {
                        let place = (path, origin.keys());
                        places.extend((!places.contains(&place)).then_some(place));
                        code = Some(origin);
                    }
                    before.push(code);
                }
                if let Some(edit) = self.judge(&Step { before, after }) {
                    edits.entry(commit).or_insert(edit);
                }
            }
        }
        Ok(edits)
    }

    fn judge(&self, Step { before, after }: &Step) -> Option<Edit> {
        if before.iter().flatten().any(|code| code.is_same(after)) {
            return None;
        }
        let (head, first) = (&self.located.head, before.first()?.as_ref());
        let steps: Vec<Alignment> = before.iter().map(|code| Alignment::new(code.as_ref(), after)).collect();
        // A merge answers only for what none of its parents had.
        let inserted: Vec<usize> =
            steps[0].inserted().filter(|&at| steps.iter().all(|it| it.backward[at].is_none())).collect();
        if steps.len() > 1 && inserted.is_empty() {
            return None;
        }
        let to_head = Alignment::new(Some(after), head);
        let written = inserted.iter().filter_map(|&at| to_head.forward[at].ok());
        let written: Vec<usize> = written.filter(|&at| self.from_base.backward[at].is_none()).collect();
        let mut edited = Edited::default();
        let mut lasts = !written.is_empty();
        for &at in &written {
            edited.note(head, at, head.line(at));
        }
        if let (Some(base), Some(first), [step]) = (&self.located.base, first, &steps[..]) {
            let from_base = Alignment::new(Some(base), first);
            for at in step.removed().filter_map(|at| from_base.backward[at]) {
                let Err(place) = self.from_base.forward[at] else { continue };
                lasts = true;
                // What was removed from the end of a line belongs to that line, and not to the next.
                let mut earlier = (0..at).rev().take(LONGEST_LINE).take_while(|&it| base.line(it) == base.line(at));
                if earlier.any(|it| self.from_base.forward[it].is_ok()) {
                    edited.note(base, at, head.line(place - 1));
                } else if is_turning(base, at) {
                    edited.turns.insert(head.line(place));
                }
            }
        }
        let words: BTreeSet<&str> = written.iter().map(|&at| head.text(at)).collect();
        let is_added = |word: &String| {
            words.contains(&**word)
                && after.lines_with(word).count() > first.map_or(0, |it| it.lines_with(word).count())
        };
        let blame = self.heat.blame(head, &edited);
        Some(Edit {
            is_addition: first.is_none(),
            only_renames: first.is_some_and(|first| first.is_renamed_in(after)),
            wrote: wrote(head, &written),
            lasts,
            heat: blame.map(|blame| blame.heat),
            line: blame.map(|blame| blame.line),
            is_direct: blame.is_some_and(|blame| blame.is_direct),
            added_call: self.calls.iter().find(|call| call.words().iter().any(is_added)).map(|call| call.name.into()),
        })
    }
}

fn wrote(code: &Code, written: &[usize]) -> Wrote {
    let kind = |at: usize| code.file.kind(code.tokens[at]);
    let is_call = |at: usize| kind(at) == Some(Kind::Word) && code.text(at + 1) == "(";
    let is_work =
        |&at: &usize| is_call(at) || kind(at) == Some(Kind::Number) || ["for", "while"].contains(&code.text(at));
    if written.iter().any(is_work) {
        Wrote::Work
    } else if !written.is_empty() && written.iter().all(|&at| kind(at) == Some(Kind::Text)) {
        Wrote::Strings
    } else {
        Wrote::Other
    }
}

fn is_turning(code: &Code, at: usize) -> bool {
    let is_annotation = code.text(at.wrapping_sub(1)) == "@"
        && !["Override", "SuppressWarnings", "Deprecated"].contains(&code.text(at));
    is_annotation || TURNING_WORDS.contains(&code.text(at))
}

impl Edited {
    /// The token of `code` at `at` was written or removed, at `line` of the head.
    fn note(&mut self, code: &Code, at: usize, line: u32) {
        // Python's braces are its indentation, which is no matter of style.
        let is_style = code.file.kind(code.tokens[at]) == Some(Kind::Mark) && "{}();".contains(code.text(at));
        if !is_style && !["final", "const", "let", "var"].contains(&code.text(at)) {
            self.lines.insert(line);
        }
        // A new `return` can only spare the lines after it.
        if is_turning(code, at) && code.text(at) != "return" {
            self.turns.insert(line);
        }
    }
}

fn version(repo: &mut Repo, path: &str, id: Option<&ObjectId>, keys: &[Key]) -> Result<Option<Code>> {
    let Some(id) = id else { return Ok(None) };
    Ok(repo.parse(path, id)?.and_then(|file| Code::select(&file, keys)))
}

/// What became `after` in this commit: the most alike of the definitions that it removed, from any file.
fn origin(
    repo: &mut Repo,
    commit: &Commit,
    change: &Change,
    parent: usize,
    after: &Code,
) -> Result<Option<(String, Code)>> {
    let family =
        |path: &str| Language::of_file(path).map(|it| if it == Language::Kotlin { Language::Java } else { it });
    let old = |other: &Change| other.before.get(parent).cloned().flatten();
    let mut others: Vec<&Change> =
        commit.changes.iter().filter(|it| old(it).is_some() && family(&it.path) == family(&change.path)).collect();
    others.sort_by_key(|it| {
        (old(it) != change.after, last_part(&it.path) != last_part(&change.path), it.after.is_some())
    });
    let (wanted, mut best) = (&after.definitions[0], None);
    for other in others.into_iter().take(MOST_ORIGINS) {
        let Some(before) = old(other).map_or(Ok(None), |id| repo.parse(&other.path, &id))? else { continue };
        let left = other.after.as_ref().map_or(Ok(None), |id| repo.parse(&other.path, id))?;
        let left: BTreeSet<_> = left.iter().flat_map(|it| &it.definitions).map(|it| (&it.name, &it.owners)).collect();
        let vanished =
            || before.definitions.iter().filter(|it| it.form == wanted.form && !left.contains(&(&it.name, &it.owners)));
        let overloads = vanished()
            .filter(|it| after.definitions.iter().any(|own| own.name == it.name && own.parameters == it.parameters));
        let together = Code::new(&before, overloads).filter(|_| after.definitions.len() > 1);
        for code in together.into_iter().chain(vanished().filter_map(|it| Code::new(&before, [it]))) {
            let least = if code.definitions[0].name == wanted.name { MOVED_LIKENESS } else { RENAMED_LIKENESS };
            let margin = code.likeness(after) - least;
            if code.is_same(after) {
                return Ok(Some((other.path.clone(), code)));
            } else if margin >= best.as_ref().map_or(0.0, |(margin, _, _)| *margin) {
                best = Some((margin, other.path.clone(), code));
            }
        }
    }
    Ok(best.map(|(_, path, code)| (path, code)))
}
