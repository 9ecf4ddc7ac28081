//! Finds a sampled function among a commit's files.
//!
//! The frame's file, or its class, suggests files by name. Failing that, the files that have its name are searched.
//! Where several define it, as in a repository of many services, the best agreement with the profile wins.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use tepui_analysis::stacks::LineRow;

use crate::code::Code;
use crate::error::Result;
use crate::git::{ObjectId, Repo, Tree};
use crate::profile::{Profile, Sampled};
use crate::shared_ending;
use crate::syntax::{Definition, Form, Language, Parsed, Symbol};

/// Of the files that are read to find one function.
const MOST_CANDIDATES: usize = 200;
const MOST_DEFINITIONS: usize = 20;

/// A function at the head, and at the base if it is there.
#[derive(Debug)]
pub(crate) struct Located {
    pub(crate) path: String,
    pub(crate) head: Code,
    pub(crate) base: Option<Code>,
}

impl Located {
    pub(crate) fn find(
        repo: &mut Repo,
        function: &Sampled,
        at_head: &mut Finder,
        at_base: Option<&mut Finder>,
        notes: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        let Some((path, head)) = at_head.find(repo, function, &function.head, notes)? else { return Ok(None) };
        let Some(at_base) = at_base else { return Ok(Some(Self { path, head, base: None })) };
        let mut base = at_base.select(repo, &path, &head)?;
        if base.is_none() && !function.base.is_empty() {
            base = at_base.find(repo, function, &function.base, &mut Vec::new())?.map(|(_, code)| code);
        }
        Ok(Some(Self { path, head, base }))
    }
}

/// One commit's files.
pub(crate) struct Finder {
    commit: ObjectId,
    pub(crate) tree: Tree,
    service: String,
    /// Source files, by their name without its ending.
    by_stem: HashMap<String, Vec<String>>,
    changed: BTreeSet<String>,
    /// All that may be searched for, so that the commit is searched once.
    words: BTreeSet<String>,
    by_word: Option<HashMap<String, Vec<String>>>,
}

pub(crate) fn without_ending(path: &str) -> &str {
    path.rsplit_once('.').map_or(path, |(stem, _)| stem)
}

pub(crate) fn last_part(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// With its last slash.
pub(crate) fn folder(path: &str) -> &str {
    &path[..path.len() - last_part(path).len()]
}

pub(crate) fn is_test(path: &str) -> bool {
    path.split(['/', '_', '.']).any(|part| ["test", "tests", "testdata", "spec", "examples", "mock"].contains(&part))
}

impl Finder {
    pub(crate) fn new(repo: &Repo, commit: &ObjectId, service: &str, profile: &Profile) -> Result<Self> {
        let (tree, mut by_stem) = (repo.tree(commit)?, HashMap::<_, Vec<_>>::default());
        for path in tree.keys().filter(|path| Language::of_file(path).is_some()) {
            by_stem.entry(without_ending(last_part(path)).to_owned()).or_default().push(path.clone());
        }
        let searched = profile.followed().into_iter().filter(|it| it.is_app()).chain([&profile.function]);
        let words = searched.flat_map(Sampled::readings).map(|symbol| symbol.word);
        let is_word =
            |word: &String| (1..200).contains(&word.len()) && word.chars().all(|it| it.is_alphanumeric() || it == '_');
        let (commit, service, words) = (commit.clone(), service.into(), words.filter(is_word).collect());
        Ok(Self { commit, tree, service, by_stem, changed: BTreeSet::new(), words, by_word: None })
    }

    /// Of two files that fit equally, the one that changed is the likelier cause.
    pub(crate) fn prefer_changes_from(&mut self, base: Option<&Self>) {
        let changed = self.tree.iter().filter(|(path, id)| base.is_some_and(|base| base.tree.get(*path) != Some(id)));
        self.changed = changed.map(|(path, _)| path.clone()).collect();
    }

    pub(crate) fn changed(&self) -> impl Iterator<Item = &String> {
        self.changed.iter()
    }

    /// The source files with the same name, whatever their ending.
    pub(crate) fn namesakes(&self, path: &str) -> impl Iterator<Item = &String> {
        self.by_stem.get(without_ending(last_part(path))).into_iter().flatten()
    }

    pub(crate) fn parse(&self, repo: &mut Repo, path: &str) -> Result<Option<Rc<Parsed>>> {
        self.tree.get(path).map_or(Ok(None), |id| repo.parse(path, id))
    }

    /// This commit's version of `code`, if it is in the same file.
    pub(crate) fn select(&self, repo: &mut Repo, path: &str, code: &Code) -> Result<Option<Code>> {
        Ok(self.parse(repo, path)?.and_then(|file| Code::select(&file, &code.keys())))
    }

    fn find(
        &mut self,
        repo: &mut Repo,
        function: &Sampled,
        rows: &[&LineRow],
        notes: &mut Vec<String>,
    ) -> Result<Option<(String, Code)>> {
        let (readings, file) = (function.readings(), function.source_file());
        for searches in [false, true] {
            let mut found = Vec::new();
            for symbol in &readings {
                let wanted = file.map_or(symbol.path.as_str(), without_ending);
                let paths = match searches {
                    false if file.is_some() || symbol.languages.contains(&Language::Java) => {
                        self.by_stem.get(last_part(wanted))
                    }
                    // A bundler or a compiler may have renamed the file, but a library's file is no reason to search.
                    true if self.words.contains(&symbol.word) && (file.is_none() || function.is_app()) => {
                        self.files_with(repo, &symbol.word)?
                    }
                    _ => None,
                };
                let mut paths = paths.cloned().unwrap_or_default();
                paths.retain(|path| Language::of_file(path).is_some_and(|it| symbol.languages.contains(&it)));
                paths.sort_by_key(|path| !agreement(path, wanted));
                for path in
                    paths.into_iter().take(MOST_CANDIDATES).filter(|path| may_hold(path, function, symbol, wanted))
                {
                    let Some(parsed) = self.parse(repo, &path)? else { continue };
                    // Go names an inlined closure after the package that it was inlined into.
                    let is_named = file.is_some() && parsed.language == Language::Go && function.name.contains(".func");
                    if !is_named && symbol.package.as_ref().is_some_and(|package| *package != parsed.package()) {
                        continue;
                    }
                    let Some((code, fit)) = definitions(&parsed, function, symbol, rows, !searches) else { continue };
                    let has_lines = rows.iter().filter_map(|row| row.line).filter(|&line| code.has_line(line)).count();
                    let is_of_service = path.split('/').any(|part| part.eq_ignore_ascii_case(&self.service));
                    let evidence = (agreement(&path, wanted), fit, has_lines, is_of_service, !is_test(&path));
                    found.push((evidence, self.changed.contains(&path), path, code));
                }
            }
            found.sort_by(|a, b| (a.0, a.1, &b.2).cmp(&(b.0, b.1, &a.2)));
            let Some((evidence, _, path, code)) = found.pop() else { continue };
            if let Some((_, _, rival, _)) = found.iter().rfind(|it| it.0 == evidence && it.2 != path) {
                notes.push(format!(
                    "{} fits {rival} as well as {path}. Give --repo the service's own folder to settle it.",
                    function.name
                ));
            }
            return Ok(Some((path, code)));
        }
        Ok(None)
    }

    fn files_with(&mut self, repo: &Repo, word: &str) -> Result<Option<&Vec<String>>> {
        if self.by_word.is_none() {
            self.by_word = Some(repo.files_with(&self.commit, &Vec::from_iter(self.words.iter().map(String::as_str)))?);
        }
        Ok(self.by_word.as_ref().and_then(|by_word| by_word.get(word)))
    }
}

/// `wanted` may end in `/*`, for any file of a folder.
fn agreement(path: &str, wanted: &str) -> usize {
    match wanted.strip_suffix('*') {
        Some(wanted) => shared_ending(folder(path), wanted),
        None => shared_ending(without_ending(path).trim_end_matches("/mod"), wanted.trim_end_matches("/mod")),
    }
}

/// A library's `json/decoder.py` is not the service's `decoder.py`, though it may be its `vendor/json/decoder.py`.
fn may_hold(path: &str, function: &Sampled, symbol: &Symbol, wanted: &str) -> bool {
    let is_whole = path.contains('/') && agreement(path, wanted) > path.matches('/').count();
    let is_vendored = path.split('/').any(|part| ["vendor", "third_party", "node_modules"].contains(&part));
    let is_go_package = wanted.ends_with('*') && symbol.package.is_none();
    match function.is_app() || function.head.is_empty() || symbol.languages.contains(&Language::Java) {
        true => !is_go_package || !path.contains('/') || agreement(path, wanted) > 1,
        false => is_whole || (is_vendored && agreement(path, wanted) > 1),
    }
}

/// The function's definitions in one file, and whether they have its owner's name. The samples' lines choose among
/// overloads, and they alone place code that has no name.
fn definitions(
    file: &Rc<Parsed>,
    function: &Sampled,
    symbol: &Symbol,
    rows: &[&LineRow],
    is_named_file: bool,
) -> Option<(Code, bool)> {
    let lines: Vec<u32> = rows.iter().filter_map(|row| row.line).collect();
    let holds = |definition: &Definition, line: &u32| file.lines(&definition.tokens).contains(line);
    let named: Vec<_> = file.definitions.iter().filter_map(|it| Some((symbol.fit(it)?, it))).collect();
    let mut picked: Vec<&Definition> =
        named.iter().map(|(_, it)| *it).filter(|it| lines.iter().any(|line| holds(it, line))).collect();
    let is_generated =
        symbol.names.is_empty() || ["<", "lambda", ".func", "{", "$"].iter().any(|it| function.name.contains(it));
    if is_named_file && (is_generated || named.is_empty()) {
        for line in &lines {
            let around = file.definitions.iter().filter(|it| holds(it, line));
            let innermost = around.min_by_key(|it| (it.form == Form::Statement, it.tokens.len()));
            let has_name = |it: &&Definition| it.tokens.clone().any(|at| file.text(at) == symbol.word);
            if !picked.iter().any(|it| holds(it, line)) && picked.len() < MOST_DEFINITIONS {
                picked.extend(innermost.filter(|it| is_generated || has_name(it)));
            }
        }
    }
    if picked.is_empty() {
        let best = named.iter().map(|(fit, _)| *fit).max();
        picked = named.iter().filter(|(fit, _)| Some(*fit) == best).map(|(_, it)| *it).collect();
    }
    let has_owner = picked.iter().any(|it| symbol.owners.last().is_some_and(|owner| it.owners.contains(owner)));
    Code::new(file, picked.into_iter().take(MOST_DEFINITIONS)).map(|code| (code, has_owner))
}
