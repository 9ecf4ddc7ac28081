//! The commit that a release's label names. Labels are compared with a list of the references here, and only one that
//! is all hexadecimal digits is ever given to git.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use tepui_analysis::source::short_hash;

use super::{ObjectId, Repo};
use crate::error::{RepoError, Result};
use crate::pattern;

const MOST_NAMED: usize = 5;

struct Reference {
    /// Without `refs/tags/`, `refs/heads/` or `refs/remotes/`.
    name: String,
    is_tag: bool,
    commit: ObjectId,
}

/// `("checkout", "1.4")` for `checkout-v1.4`, `checkout/1.4` and `checkout@1.4`.
fn prefix_and_version(name: &str) -> (&str, &str) {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:(.*?)[-_/@])??[vV]?(\d.*)$"));
    let Some(parts) = PARTS.captures(name) else { return ("", name) };
    let part = |number| parts.get(number).map_or("", |part| part.as_str());
    (part(1), part(2))
}

/// `1.4` for `1.4.0+build7`.
fn bare(version: &str) -> &str {
    version.split('+').next().unwrap_or(version).trim_end_matches(".0")
}

/// The hash in `abc1234`, `1.4+abc1234`, `v1.4-12-gabc1234-dirty`, `sha-abc1234` or a Go pseudo-version. A short word
/// of digits alone is the number of a build.
fn hashes(label: &str) -> impl Iterator<Item = &str> {
    label.rsplit(|character: char| !character.is_ascii_alphanumeric()).filter_map(move |word| {
        let digits = word.strip_prefix('g').unwrap_or(word);
        let least = if digits == label && digits.contains(char::is_alphabetic) { 4 } else { 7 };
        ((least..=64).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(digits)
    })
}

fn only(release: &str, choices: Vec<(String, ObjectId)>) -> Result<Option<ObjectId>> {
    if choices.iter().map(|(_, commit)| commit).collect::<BTreeSet<_>>().len() > 1 {
        let names: Vec<&str> = choices.iter().take(MOST_NAMED).map(|(name, _)| name.as_str()).collect();
        return Err(RepoError::AmbiguousRelease { release: release.into(), choices: names.join(", ") });
    }
    Ok(choices.into_iter().next().map(|(_, commit)| commit))
}

impl Repo {
    /// `notes` learns of a match that is not certain.
    pub(crate) fn resolve(&self, release: &str, service: &str, notes: &mut Vec<String>) -> Result<ObjectId> {
        let references = self.references()?;
        let fitting = |fits: &dyn Fn(&Reference) -> bool| {
            only(
                release,
                references.iter().filter(|it| fits(it)).map(|it| (it.name.clone(), it.commit.clone())).collect(),
            )
        };
        if let Some(commit) = fitting(&|it| it.is_tag && it.name == release)? {
            return Ok(commit);
        }
        for digits in hashes(release) {
            if let Some(commit) = only(release, self.commits_starting(digits)?)? {
                if release.ends_with("dirty") {
                    notes.push(format!("The release {release} was built with changes that are in no commit."));
                }
                return Ok(commit);
            }
        }
        let (prefix, version) = prefix_and_version(release);
        let is_of_service = |prefix: &str| prefix.rsplit('/').next().is_some_and(|it| it.eq_ignore_ascii_case(service));
        let is_plain = |prefix: &str| ["", "release", "releases", "rel", "version"].contains(&prefix);
        let tags = || references.iter().filter(|it| it.is_tag).map(|it| prefix_and_version(&it.name).0);
        // A tag of another service is not this one's release, however well its number fits.
        let has_one_prefix = tags().filter(|prefix| !is_plain(prefix)).collect::<BTreeSet<_>>().len() == 1;
        let is_unspecific = is_plain(prefix) || is_of_service(prefix) || service == "default";
        let prefixes: [&dyn Fn(&str) -> bool; 4] = [
            &|other| !is_plain(prefix) && other == prefix,
            &|other| is_unspecific && is_of_service(other),
            &|other| is_unspecific && is_plain(other),
            &|_| is_plain(prefix) && (has_one_prefix || service == "default"),
        ];
        let names_commit = hashes(release).any(|digits| digits.contains(char::is_alphabetic));
        for fits_prefix in prefixes.into_iter().filter(|_| !names_commit) {
            for form in [|version| version, bare] as [fn(&str) -> &str; 2] {
                let fits = |it: &Reference| {
                    let (other, other_version) = prefix_and_version(&it.name);
                    it.is_tag && fits_prefix(other) && form(other_version) == form(version)
                };
                if let Some(commit) = fitting(&fits)? {
                    return Ok(commit);
                }
            }
        }
        let branch = match release {
            "HEAD" => ObjectId::parse(self.git.text(&["rev-parse", "--quiet", "--verify", "HEAD^{commit}"])?.trim()),
            _ => fitting(&|it| it.name == release)?,
        };
        let commit = branch.ok_or_else(|| self.unknown(release, version, &references))?;
        notes.push(format!("{release} is now at {}, which may not be what ran.", short_hash(commit.as_str())));
        Ok(commit)
    }

    fn unknown(&self, release: &str, version: &str, references: &[Reference]) -> RepoError {
        let tags = || references.iter().filter(|it| it.is_tag).map(|it| it.name.as_str());
        let alike: Vec<&str> = tags().filter(|tag| bare(prefix_and_version(tag).1) == bare(version)).collect();
        let hint = match tags().take(MOST_NAMED).collect::<Vec<_>>() {
            _ if !alike.is_empty() => {
                format!("; these tags are of other services: {}", alike[..alike.len().min(MOST_NAMED)].join(", "))
            }
            _ if self.is_shallow => "; the clone is shallow, so try `git fetch --unshallow --tags`".into(),
            newest if newest.is_empty() => "; it has no tags, so try `git fetch --tags`".into(),
            newest => format!("; its newest tags are {}", newest.join(", ")),
        };
        RepoError::UnknownRelease { release: release.into(), hint }
    }

    /// The newest first. Those of anything but a commit are left out.
    fn references(&self) -> Result<Vec<Reference>> {
        let format = "--format=%(refname) %(objecttype) %(objectname) %(*objecttype) %(*objectname)";
        let listed = self.git.text(&[
            "for-each-ref",
            "--sort=-creatordate",
            format,
            "refs/tags",
            "refs/heads",
            "refs/remotes",
        ])?;
        let reference = |line: &str| {
            let [name, .., "commit", id] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
            let (kind, name) = name.strip_prefix("refs/")?.split_once('/')?;
            Some(Reference { name: name.into(), is_tag: kind == "tags", commit: ObjectId::parse(id)? })
        };
        Ok(listed.lines().filter_map(reference).collect())
    }

    fn commits_starting(&self, digits: &str) -> Result<Vec<(String, ObjectId)>> {
        let objects = self.git.run(&["rev-parse", &format!("--disambiguate={}", digits.to_lowercase())], &[])?;
        let kinds = self.git.run(&["cat-file", "--batch-check=%(objecttype) %(objectname)"], &objects)?;
        let kinds = String::from_utf8_lossy(&kinds);
        let commits = kinds.lines().filter_map(|line| ObjectId::parse(line.strip_prefix("commit ")?));
        Ok(commits.map(|id| (id.as_str()[..12].to_owned(), id)).collect())
    }
}
