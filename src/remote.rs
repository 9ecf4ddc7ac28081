//! Where `ingest` and `agent` send their records: a server, or Kafka.

use std::sync::Arc;

use tepui_log::{Log, LogError, Record, open_kafka};
use tepui_schemas::{ErrorKind, Tenant};
use tepui_server::Token;
use url::Url;

use crate::client::{Client, Failure};
use crate::commands::options::{self, KafkaArgs};
use crate::commands::tenants::TenantArg;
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
    pub(crate) tenant: TenantArg,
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
        match (&self.server, self.kafka.config()) {
            (Some(_), Some(_)) => Err(usage("give only one of --server and --kafka")),
            (Some(url), None) => Ok(Some(Remote::Server(Client::new(url.clone(), self.token.clone())?))),
            (None, kafka) => Ok(kafka.map(open_kafka).transpose()?.map(Remote::Kafka)),
        }
    }
}

impl Remote {
    /// Returns once the records are durable. Sending them again is always safe.
    ///
    /// `tenant` is the one in the records. With `None` they have `default`, and a server gives them to the token's tenant.
    pub(crate) async fn send(&self, tenant: Option<&Tenant>, records: &[Record]) -> Result<(), Failure> {
        match self {
            Self::Server(client) => client.for_tenant(tenant).send_records(records).await,
            Self::Kafka(log) => log.append(records.to_vec()).await.map_err(|error| {
                let kind = match error {
                    LogError::Refused(_) => Some(ErrorKind::TooLarge),
                    _ => error.is_retryable().then_some(ErrorKind::Unavailable),
                };
                Failure::new(kind, error.to_string())
            }),
        }
    }
}
