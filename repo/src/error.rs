//! Why a repository gave no answer.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RepoError {
    #[error("cannot run git, which reads the repository: {0}")]
    NoGit(String),
    #[error("{path} is not a git repository that can be read: {cause}")]
    NotRepository { path: String, cause: String },
    #[error("no tag or commit of the repository is the release {release:?}{hint}")]
    UnknownRelease { release: String, hint: String },
    #[error("the release {release:?} could be any of {choices}")]
    AmbiguousRelease { release: String, choices: String },
    #[error(
        "the repository is a partial clone that lacks some of these files, and nothing is ever fetched; clone it without --filter"
    )]
    Partial,
    #[error("reading the repository took more than {} s", .0.as_secs())]
    TooSlow(Duration),
    #[error("{0}")]
    TooLarge(String),
    #[error("git failed: {0}")]
    Git(String),
}

pub(crate) type Result<Value> = std::result::Result<Value, RepoError>;
