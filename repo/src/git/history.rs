//! The commits that one release has and the other lacks, and the files that each changed.

use foldhash::HashMap;
use tepui_schemas::Timestamp;

use super::{ObjectId, Repo};
use crate::error::{RepoError, Result};

/// Several releases of the Linux kernel apart.
const MOST_COMMITS: usize = 50_000;
const MOST_COMMIT_BYTES: u64 = 1 << 20;
const MOST_SUBJECT_BYTES: usize = 300;

/// One file of a commit. `None` is a file that is not there.
#[derive(Debug)]
pub(crate) struct Change {
    pub(crate) path: String,
    /// One for each parent. A merge has a change only where it differs from all of them.
    pub(crate) before: Vec<Option<ObjectId>>,
    pub(crate) after: Option<ObjectId>,
}

#[derive(Debug)]
pub(crate) struct Commit {
    pub(crate) id: ObjectId,
    /// The base has it and the head lacks it. Its changes are turned round, since the head in effect undoes it.
    pub(crate) is_dropped: bool,
    pub(crate) changes: Vec<Change>,
}

#[derive(Debug, Default)]
pub(crate) struct History {
    /// The newest first. Those that changed nothing in the folder are left out.
    pub(crate) commits: Vec<Commit>,
    pub(crate) count: usize,
    pub(crate) notes: Vec<String>,
    /// Some commits between the releases may be missing.
    pub(crate) is_cut: bool,
    by_path: HashMap<String, Vec<(usize, usize)>>,
}

impl History {
    /// Each change of a file, with the position of its commit.
    pub(crate) fn of_file(&self, path: &str) -> impl Iterator<Item = (usize, &Change)> {
        let places = self.by_path.get(path).into_iter().flatten();
        places.map(|&(commit, change)| (commit, &self.commits[commit].changes[change]))
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        self.by_path.keys().map(String::as_str)
    }
}

pub(crate) struct Authorship {
    pub(crate) subject: String,
    pub(crate) author: String,
    pub(crate) date: Timestamp,
}

impl Repo {
    pub(crate) fn history(&self, base: &ObjectId, head: &ObjectId) -> Result<History> {
        let (range, limit) = (format!("{}...{}", base.as_str(), head.as_str()), format!("-n{}", MOST_COMMITS + 1));
        // >5b1f… 77aa…: the side that has the commit, its id and its parents
        let listed = self.git.text(&["rev-list", "--left-right", "--topo-order", "--parents", &limit, &range, "--"])?;
        let mut listed: Vec<&str> = listed.lines().collect();
        if listed.len() > MOST_COMMITS {
            return Err(RepoError::TooLarge(format!("the releases are more than {MOST_COMMITS} commits apart")));
        }
        let is_cut = self.is_shallow && listed.iter().any(|line| !line.contains(' '));
        let mut history = History { is_cut, ..History::default() };
        let dropped = listed.iter().filter(|line| line.starts_with('<')).count();
        if is_cut {
            // What looks dropped may be an ancestor of the head, beyond the cut.
            listed.retain(|line| line.starts_with('>'));
            let note =
                "The clone is shallow and lacks commits between the releases; `git fetch --unshallow` gets them.";
            history.notes.push(note.into());
        } else if dropped > 0 {
            history.notes.push(format!(
                "The base is not an ancestor of the head, which lacks {dropped} of its commits. Those are ranked too."
            ));
        }
        history.count = listed.len();
        let sides: HashMap<&str, bool> =
            listed.iter().filter_map(|line| Some((line.get(1..)?.split(' ').next()?, line.starts_with('<')))).collect();
        let ids: String =
            listed.iter().filter_map(|line| line.get(1..)?.split(' ').next()).flat_map(|id| [id, "\n"]).collect();
        let arguments =
            ["diff-tree", "--stdin", "-r", "-c", "--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff"];
        let output = self.run_in_folder(&arguments, ids.as_bytes())?;
        let output = String::from_utf8_lossy(&output);
        let mut fields = output.split('\0');
        while let Some(field) = fields.next() {
            if let Some(id) = ObjectId::parse(field) {
                history.commits.push(Commit { id, is_dropped: sides.get(field) == Some(&true), changes: Vec::new() });
            } else if field.starts_with(':')
                && let Some(path) = fields.next().and_then(|path| path.strip_prefix(&self.prefix))
                && let Some(at) = history.commits.len().checked_sub(1)
                && let Some(change) = change(field, path, history.commits[at].is_dropped)
            {
                history.by_path.entry(path.into()).or_default().push((at, history.commits[at].changes.len()));
                history.commits[at].changes.push(change);
            }
        }
        Ok(history)
    }

    // author A. Name <a@example.com> 1767225600 +0100
    pub(crate) fn authorship(&mut self, commit: &ObjectId) -> Result<Authorship> {
        let text = self.read(commit, MOST_COMMIT_BYTES)?.unwrap_or_default();
        let (headers, message) = text.split_once("\n\n").unwrap_or((&text, ""));
        let author = headers.lines().find_map(|line| line.strip_prefix("author ")).unwrap_or_default();
        let seconds = author.rsplit(' ').nth(1).and_then(|seconds| seconds.parse::<u32>().ok());
        let cut = |text: &str| text[..text.floor_char_boundary(MOST_SUBJECT_BYTES)].trim().to_owned();
        Ok(Authorship {
            subject: cut(message.trim_start().lines().next().unwrap_or_default()),
            author: cut(author.split('<').next().unwrap_or_default()),
            date: Timestamp::from_seconds(seconds.unwrap_or(0).into()),
        })
    }
}

// :100644 100644 5b1f… 77aa… M, with one more colon, mode and id for each further parent
fn change(field: &str, path: &str, is_dropped: bool) -> Option<Change> {
    let words: Vec<&str> = field.trim_start_matches(':').split(' ').collect();
    let (modes, ids) = words.split_at(words.len() / 2);
    let mut before: Vec<_> = modes.iter().zip(ids).map(|(mode, id)| ObjectId::of_file(mode, id)).collect();
    let mut after = before.pop()?;
    if is_dropped {
        let [only] = &mut before[..] else { return None };
        std::mem::swap(only, &mut after);
    }
    Some(Change { path: path.into(), before, after })
}
