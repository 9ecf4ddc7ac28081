use crate::Refusal;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot open the store {location}: {cause}")]
    Open { location: String, cause: String },
    /// The store could not be reached, or refused. Trying again may help.
    #[error("cannot {action} {path} in the store: {cause}")]
    Access { action: &'static str, path: String, cause: String },
    #[error("cannot write {path} in the store: the disk is full")]
    Full { path: String },
    #[error("{path} in the store is damaged: {cause}")]
    Damaged { path: String, cause: String },
    /// The snapshot is older than the grace period. Take a new one.
    #[error("{path} was replaced while it was being read; try again, or give upkeep a longer grace period")]
    Removed { path: String },
    #[error(
        "the store overwrote an object on a put-if-absent, so commits could be lost; use one that honours If-None-Match"
    )]
    NoPutIfAbsent,
    #[error("the store needs a {role} of format version {needed}, but this build has version {have}; upgrade tepui")]
    TooNew { role: &'static str, needed: u32, have: u32 },
    /// Nothing was committed. Reload and rebuild; never propose the same again.
    #[error("the commit was refused: {0}")]
    Refused(#[from] Refusal),
    /// Nothing was committed.
    #[error("other writers took the next commit {attempts} times in a row")]
    Contended { attempts: u32 },
    /// The commit may yet appear, so its blocks must stay. Reload before going on.
    #[error("could not learn whether commit {version} was written: {cause}")]
    Unsettled { version: u64, cause: String },
    #[error("cannot encode a block: {0}")]
    Encode(String),
    #[error("a store task ended early: {0}")]
    Task(#[from] tokio::task::JoinError),
}

impl StoreError {
    /// Nothing is wrong but the order of events: start again from a new snapshot.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Contended { .. } | Self::Removed { .. })
    }

    /// The kind of failure, in words that name no path or server, for callers who have no token.
    pub fn summary(&self) -> &'static str {
        match self {
            Self::Full { .. } => "the store's disk is full",
            Self::Open { .. } | Self::Access { .. } | Self::Unsettled { .. } => "requests to the store fail",
            Self::Damaged { .. } => "a file in the store is damaged",
            Self::NoPutIfAbsent => "the store ignores put-if-absent",
            Self::TooNew { .. } => "the store needs a newer build",
            Self::Removed { .. } | Self::Refused(_) | Self::Contended { .. } => "commits conflict with other writers",
            Self::Encode(_) | Self::Task(_) => "a block cannot be built",
        }
    }

    pub(crate) fn damaged(path: &str, cause: impl ToString) -> Self {
        Self::Damaged { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn encode(cause: impl ToString) -> Self {
        Self::Encode(cause.to_string())
    }
}
