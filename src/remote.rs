//! Where `ingest` and `agent` send their records: a server, or Kafka.

use std::sync::Arc;
use std::time::Duration;

use tepui_log::{Log, LogError, Record};
use url::Url;

use crate::client::{Client, Failure, Token};
use crate::commands::options::{self, KafkaArgs};
use crate::exit::usage;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct RemoteArgs {
    /// Send to a server
    #[arg(long, value_name = "URL", value_parser = options::web_address)]
    server: Option<Url>,
    /// The server's ingest token
    #[arg(long)]
    token: Option<Token>,
    #[command(flatten)]
    kafka: KafkaArgs,
}

/// Somewhere that takes log records.
pub(crate) enum Remote {
    Server(Client),
    Kafka(Arc<dyn Log>),
}

impl RemoteArgs {
    pub(crate) fn open(&self) -> anyhow::Result<Option<Remote>> {
        match (&self.server, self.kafka.open()?) {
            (Some(_), Some(_)) => Err(usage("give only one of --server and --kafka")),
            (Some(url), None) => Ok(Some(Remote::Server(Client::new(url.clone(), self.token.clone())?))),
            (None, log) => Ok(log.map(Remote::Kafka)),
        }
    }
}

impl Remote {
    /// Returns once the records are durable. Sending them again is always safe.
    pub(crate) async fn send(&self, records: &[Record]) -> Result<(), Failure> {
        match self {
            Self::Server(client) => client.send_records(records).await,
            Self::Kafka(log) => log.append(records.to_vec()).await.map_err(|error| Failure {
                text: error.to_string(),
                retry_after: error.is_retryable().then_some(Duration::ZERO),
                blames_content: matches!(error, LogError::Refused(_)),
            }),
        }
    }
}
