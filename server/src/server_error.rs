//! Why a server did not start, or stopped. The errors of single requests are in [`crate::error`].

use std::io;
use std::net::SocketAddr;

use tepui_aggregate::AggregatorError;
use tepui_log::LogError;
use tepui_query::QueryError;
use tepui_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    /// The settings contradict each other, or are unsafe.
    #[error("{0}")]
    Config(String),
    #[error("cannot listen on {address}")]
    Listen { address: SocketAddr, source: io::Error },
    /// A certificate or a key cannot be read or used.
    #[error("{0}")]
    Tls(String),
    #[error("cannot open the embedded log")]
    EmbeddedLog(#[source] LogError),
    /// A query worker did not start.
    #[error("{0}")]
    Worker(String),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Aggregator(#[from] AggregatorError),
    #[error(transparent)]
    Query(#[from] QueryError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
}
