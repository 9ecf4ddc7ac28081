use crate::Refusal;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot open the store {location}: {cause}")]
    Open { location: String, cause: String },
    /// The store could not be reached, or refused. Trying again may help.
    #[error("cannot {action} {path} in the store: {cause}")]
    Access { action: &'static str, path: String, cause: String },
    #[error("{path} in the store is damaged: {cause}")]
    Damaged { path: String, cause: String },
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
    pub(crate) fn damaged(path: &str, cause: impl ToString) -> Self {
        Self::Damaged { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn encode(cause: impl ToString) -> Self {
        Self::Encode(cause.to_string())
    }
}
