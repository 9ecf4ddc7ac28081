//! Gathers what each commit did to the function, to those around it, to what it names and to its libraries.

use std::collections::{BTreeMap, BTreeSet};

use tepui_analysis::source::{Edit, RankedCommit, Suspicion, Touch};

use crate::code::Code;
use crate::edits::Outcome;
use crate::error::Result;
use crate::git::{History, Repo};
use crate::heat::Edited;
use crate::libraries;
use crate::locate::{Finder, Located, folder, is_test, last_part, without_ending};
use crate::profile::{Profile, Sampled};
use crate::syntax::{Form, Language};

/// What a callee or a caller names is of interest only where this much of its rise is.
const LEAST_HEAT: f64 = 0.1;
const MOST_LISTED: usize = 50;
/// Of the changed files that are searched for what a function names, and of what is followed in them.
const MOST_USED: usize = 50;

struct Search<'a> {
    repo: &'a mut Repo,
    history: &'a History,
    profile: &'a Profile<'a>,
    at_base: &'a mut Finder,
    at_head: &'a mut Finder,
    /// Each with the position of its commit, and its file.
    touches: Vec<(usize, String, Touch)>,
    /// The file and first token of each definition that was followed.
    followed: BTreeSet<(String, usize)>,
    /// The callees that some commit added a call of.
    added_calls: BTreeSet<String>,
}

/// The likeliest first.
pub(crate) fn rank(
    repo: &mut Repo,
    history: &History,
    profile: &Profile,
    located: Option<&Located>,
    [at_base, at_head]: [&mut Finder; 2],
) -> Result<Vec<RankedCommit>> {
    let (touches, followed, added_calls) = Default::default();
    let mut search = Search { repo, history, profile, at_base, at_head, touches, followed, added_calls };
    let (blamed, mut around) = (located, Vec::new());
    for other in profile.followed() {
        let found = Located::find(search.repo, other, search.at_head, Some(search.at_base), &mut Vec::new())?;
        around.extend(found.map(|found| (other, found)));
    }
    let all =
        || located.map(|it| (&profile.function, it)).into_iter().chain(around.iter().map(|(other, it)| (*other, it)));
    for (function, located) in all() {
        search.follow(function, located, blamed)?;
    }
    for (function, located) in all().filter(|(function, _)| function.distance() >= -1) {
        search.follow_what_it_names(function, located)?;
    }
    let home = all().next().map(|(_, located)| located.path.as_str());
    let Search { repo, at_base, at_head, mut touches, added_calls, .. } = search;
    touches.extend(libraries::touches(repo, history, profile, [at_base, at_head], home, &added_calls)?);

    let mut by_commit: BTreeMap<usize, Vec<(Suspicion, String)>> = BTreeMap::new();
    for (commit, file, touch) in touches {
        by_commit.entry(commit).or_default().push((touch.suspicion(), file));
    }
    let mut ranked = Vec::new();
    for (commit, mut all) in by_commit {
        all.sort_by(|a, b| b.0.score.total_cmp(&a.0.score));
        let (first, file) = all.remove(0);
        ranked.push((&history.commits[commit], first.with(all.into_iter().map(|(other, _)| other)), file));
    }
    ranked.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
    let mut commits = Vec::new();
    for (commit, Suspicion { score, touched, reason }, file) in ranked.into_iter().take(MOST_LISTED) {
        let about = repo.authorship(&commit.id)?;
        commits.push(RankedCommit {
            hash: commit.id.as_str().into(),
            subject: about.subject,
            author: about.author,
            date: about.date,
            score: (score * 100.0).round() / 100.0,
            touched,
            reason: if commit.is_dropped {
                format!("The head lacks this commit. Its absence: {reason}")
            } else {
                reason
            },
            file,
        });
    }
    Ok(commits)
}

impl Search<'_> {
    fn follow(&mut self, function: &Sampled, located: &Located, blamed: Option<&Located>) -> Result<()> {
        let calls = self.profile.risen_calls(function);
        let (name, distance) = (function.name.to_owned(), function.distance());
        let is_closure = blamed.is_some_and(|it| it.path == located.path && it.head.has_line(located.head.line(0)));
        self.followed.extend(located.head.definitions.iter().map(|it| (located.path.clone(), it.tokens.start)));
        for (commit, edit) in Outcome::new(Some(function), located, &calls).edits(self.repo, self.history)? {
            self.added_calls.extend(edit.added_call.clone().filter(|_| edit.lasts));
            let touch = match distance {
                1.. if is_closure => {
                    Touch::Function(Edit { heat: edit.heat.map(|heat| heat * self.profile.part(function)), ..edit })
                }
                0 => Touch::Function(edit),
                1.. => Touch::Callee {
                    name: name.clone(),
                    part: self.profile.part(function),
                    is_new: function.base.is_empty(),
                    edit,
                },
                _ => Touch::Caller { name: name.clone(), distance: distance.unsigned_abs() as usize, edit },
            };
            self.touches.push((commit, located.path.clone(), touch));
        }
        Ok(())
    }

    /// Constants, fields, and functions that a compiler inlined, which are on no stack.
    fn follow_what_it_names(&mut self, function: &Sampled, located: &Located) -> Result<()> {
        let (head, calls) = (&located.head, self.profile.risen_calls(function));
        let outcome = Outcome::new(Some(function), located, &calls);
        let words: BTreeSet<&str> = (0..head.tokens.len()).map(|at| head.text(at)).collect();
        let sampled: BTreeSet<String> =
            self.profile.others.iter().filter(|it| it.is_app()).chain([function]).flat_map(Sampled::words).collect();
        // An import or an include names another file.
        let is_apart = |character: char| !character.is_alphanumeric();
        let mentioned: BTreeSet<&str> = head.file.source.split(is_apart).collect();
        let is_near = |path: &&String| {
            let shares_names = head.file.language == Language::Go || head.file.language == Language::Kotlin;
            Language::of_file(path) == Some(head.file.language)
                && (**path == located.path || !is_test(path))
                && (**path == located.path
                    || (shares_names && folder(path) == folder(&located.path))
                    || without_ending(last_part(path)).split(is_apart).all(|word| mentioned.contains(word))
                    || (head.file.language == Language::Go
                        && words.contains(last_part(folder(path).trim_end_matches('/')))))
        };
        let mut paths: Vec<String> = self.at_head.changed().filter(is_near).cloned().collect();
        // Of files with one name, as each service's `config.py`, only the nearest is meant.
        let nearness = |path: &str| path.split('/').zip(located.path.split('/')).take_while(|(a, b)| a == b).count();
        paths.retain(|path| self.at_head.namesakes(path).all(|other| nearness(other) <= nearness(path)));
        paths.sort_by_key(|path| !nearness(path));
        let mut left = MOST_USED;
        for path in paths.into_iter().take(MOST_USED) {
            let Some(file) = self.at_head.parse(self.repo, &path)? else { continue };
            for definition in file.definitions.iter().filter(|it| !it.is_local && words.contains(&*it.name)) {
                // A function with samples of its own has shown whether it costs more, and so have a caller's others.
                let is_sampled = sampled.contains(&definition.name) || function.distance() < 0;
                let is_known = definition.form == Form::Function && is_sampled;
                if is_known || left == 0 || self.followed.contains(&(path.clone(), definition.tokens.start)) {
                    continue;
                }
                let Some(code) = Code::new(&file, [definition]) else { continue };
                let base = self.at_base.select(self.repo, &path, &code)?;
                if base.as_ref().is_some_and(|base| base.is_same(&code)) {
                    continue;
                }
                left -= 1;
                let edited = Edited { lines: head.lines_with(&definition.name).collect(), ..Edited::default() };
                let heat = outcome.heat.blame(head, &edited).map(|blame| blame.heat);
                if function.distance() != 0 && heat.is_some_and(|heat| heat < LEAST_HEAT) {
                    continue;
                }
                let used = Located { path: path.clone(), head: code, base };
                for (commit, edit) in Outcome::new(None, &used, &[]).edits(self.repo, self.history)? {
                    let (name, user) =
                        (definition.name.clone(), (function.distance() != 0).then(|| function.name.into()));
                    let part = if user.is_some() { self.profile.part(function) } else { 1.0 };
                    self.touches.push((commit, path.clone(), Touch::Used { name, user, part, heat, edit }));
                }
            }
        }
        Ok(())
    }
}
