//! Finds a profile's functions in a git repository, and the commits that changed them.
//!
//! [`trace`] takes a function's samples by line, on one side or two. It resolves each side's release to a commit, finds
//! the function there, and lists its lines. With two sides it follows the function, and those around it, through the
//! commits between them, and asks `analysis` what each edit is worth.
//!
//! A profile's names are untrusted. They are only ever compared with what git lists, so nothing is read but the regular
//! files of the repository's commits.

mod code;
mod edits;
mod error;
mod git;
mod heat;
mod libraries;
mod listing;
mod locate;
mod profile;
mod repositories;
mod suspects;
mod syntax;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::Duration;

use regex::Regex;
use tepui_analysis::source::{Trace, short_hash};
use tepui_analysis::stacks::LineRow;

pub use self::error::RepoError;
use self::git::{Deadline, Repo};
use self::locate::{Finder, Located};
use self::profile::Profile;
pub use self::repositories::Repositories;

/// Of all that one question reads from a repository.
const TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct Side {
    /// The label of its samples.
    pub release: Option<String>,
    /// What to look for in the repository, in place of the release.
    pub commit: Option<String>,
    /// The rows of `lines_around`.
    pub lines: Vec<LineRow>,
}

#[derive(Clone, Debug, Default)]
pub struct Question {
    pub function: String,
    pub service: String,
    pub base: Option<Side>,
    pub head: Side,
}

/// Blocks for up to a minute. What cannot be answered is said in [`Trace::error`], and the rest is still given: without
/// source, the samples by line.
pub fn trace(repository: Option<&Path>, question: &Question) -> Trace {
    let mut trace = Trace {
        function: question.function.clone(),
        service: question.service.clone(),
        has_repository: repository.is_some(),
        base_release: question.base.as_ref().and_then(|base| base.release.clone()),
        head_release: question.head.release.clone(),
        ..Trace::default()
    };
    let Some(profile) = Profile::of(question, &mut trace.notes) else {
        trace.error = Some(format!("{} is not in these samples", question.function));
        return trace;
    };
    if let Some(path) = repository {
        trace.error = read(path, question, &profile, &mut trace).err().map(|error| error.to_string());
    }
    if trace.file.is_none() {
        trace.lines = listing::without_source(&profile.function);
        trace.notes.extend(trace.lines.is_empty().then(|| listing::NO_LINES.into()));
    }
    trace
}

fn read(path: &Path, question: &Question, profile: &Profile, trace: &mut Trace) -> error::Result<()> {
    let mut repo = Repo::open(path, Deadline::after(TIME_LIMIT))?;
    let (service, function) = (&question.service, &profile.function);
    let wanted = |side: &Side| side.commit.clone().or(side.release.clone());
    let head_name = wanted(&question.head);
    trace.notes.extend(head_name.is_none().then(|| "The samples have no release.".into()));
    let head = repo.resolve(head_name.as_deref().unwrap_or("HEAD"), service, &mut trace.notes)?;
    trace.head_commit = Some(head.as_str().into());
    // The head's source is worth showing even if the base is unknown.
    let base = question.base.as_ref().and_then(wanted).map(|name| repo.resolve(&name, service, &mut trace.notes));
    let mut at_base = match &base {
        Some(Ok(base)) => Some(Finder::new(&repo, base, service, profile)?),
        _ => None,
    };
    let mut at_head = Finder::new(&repo, &head, service, profile)?;
    at_head.prefer_changes_from(at_base.as_ref());
    let located = Located::find(&mut repo, function, &mut at_head, at_base.as_mut(), &mut trace.notes)?;
    match &located {
        Some(located) => {
            trace.file = Some(located.path.clone());
            trace.lines = listing::of(profile, located, at_base.is_some(), &mut trace.notes);
        }
        None => trace.notes.push(format!(
            "{} is not defined in the repository at {}. It may be a library's, or generated.",
            function.name,
            short_hash(head.as_str())
        )),
    }
    let (Some(base), Some(mut at_base)) = (base.transpose()?, at_base) else {
        let note = "The base has no release, so no commits are searched. Give --base-commit and --head-commit.";
        trace.notes.extend(question.base.is_some().then(|| note.into()));
        return Ok(());
    };
    trace.base_commit = Some(base.as_str().into());
    if base == head {
        trace.notes.push("Both sides are the same commit. Look at settings and data.".into());
        return Ok(());
    }
    trace.notes.extend((function.rise() <= 0.0).then(|| "The function's share did not rise.".into()));
    let history = repo.history(&base, &head)?;
    trace.notes.extend(history.notes.iter().cloned());
    trace.commits = suspects::rank(&mut repo, &history, profile, located.as_ref(), [&mut at_base, &mut at_head])?;
    // "None of them" must not be said of a history with holes.
    trace.commits_searched = Some(history.count).filter(|_| !(history.is_cut && trace.commits.is_empty()));
    Ok(())
}

/// For a pattern that is written in this crate.
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a constant pattern is valid")
}

/// How many folders and names two paths end with in common.
fn shared_ending(a: &str, b: &str) -> usize {
    a.rsplit(['/', '\\']).zip(b.rsplit(['/', '\\'])).take_while(|(a, b)| a == b).count()
}
