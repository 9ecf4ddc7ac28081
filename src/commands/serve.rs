//! `tepui serve`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use super::options::{self, KafkaArgs, UpkeepArgs};
use crate::client::Token;
use crate::config::ConfigFile;
use crate::exit::Status;
use crate::output;
use crate::process::{on_signal, start_logging};
use crate::server::Server;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Role {
    /// Take uploads into the log
    Ingest,
    /// Merge the log into the store
    Aggregate,
    /// Answer SQL, and serve the web UI
    Query,
    /// Merge blocks, roll up and expire
    Compact,
    /// Run scheduled reports
    Report,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A folder, or s3://bucket/prefix
    #[arg(long, default_value = "tepui-data")]
    pub(crate) store: String,
    /// The address for HTTP. Any but loopback needs tokens, or --allow-anonymous
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4040")]
    pub(crate) listen: SocketAddr,
    /// The address for Flight SQL and OpenTelemetry over gRPC [default: none]
    #[arg(long, value_name = "ADDR")]
    pub(crate) grpc_listen: Option<SocketAddr>,
    /// What this process does
    #[arg(long, value_delimiter = ',', default_value = "ingest,aggregate,query,compact,report")]
    pub(crate) role: Vec<Role>,
    /// The length of the windows that samples are merged into
    #[arg(long, value_name = "SPAN", default_value = "1m", value_parser = options::window)]
    pub(crate) window: Duration,
    /// How the server's own log is written to standard error
    #[arg(long, default_value = "text")]
    log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: String,

    /// Without Kafka, the folder of the embedded log [default: STORE/log]
    #[arg(long, value_name = "FOLDER", help_heading = "Log")]
    pub(crate) wal: Option<PathBuf>,
    /// The least time between an aggregator's commits
    #[arg(long, value_name = "SPAN", value_parser = options::span, help_heading = "Log")]
    pub(crate) flush_interval: Option<Duration>,
    #[command(flatten, next_help_heading = "Log")]
    pub(crate) kafka: KafkaArgs,
    #[command(flatten, next_help_heading = "Access")]
    pub(crate) access: AccessArgs,
    #[command(flatten, next_help_heading = "Limits")]
    pub(crate) limits: LimitArgs,
    #[command(flatten, next_help_heading = "Query nodes")]
    pub(crate) cluster: ClusterArgs,
    #[command(flatten, next_help_heading = "Upkeep")]
    pub(crate) upkeep: UpkeepArgs,
}

#[derive(Debug, clap::Args)]
pub(crate) struct AccessArgs {
    /// Lets a client upload; may be repeated, to rotate
    #[arg(long, value_name = "TOKEN")]
    pub(crate) ingest_token: Vec<Token>,
    /// Lets a client query and read metrics
    #[arg(long, value_name = "TOKEN")]
    pub(crate) read_token: Vec<Token>,
    /// Lets a client do anything. Query nodes use the first to call each other
    #[arg(long, value_name = "TOKEN")]
    pub(crate) admin_token: Vec<Token>,
    /// Serve any address and host name with no tokens, as behind a proxy that checks its own
    #[arg(long, conflicts_with_all = ["ingest_token", "read_token", "admin_token"])]
    pub(crate) allow_anonymous: bool,
    /// A PEM certificate chain; turns on TLS for every listener
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub(crate) tls_key: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct LimitArgs {
    /// Of one upload, as sent
    #[arg(long, value_name = "SIZE", default_value = "128MiB", value_parser = options::size)]
    pub(crate) max_body: u64,
    /// Of one upload, once decompressed
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = options::size)]
    pub(crate) max_expanded: u64,
    /// Shared by all running queries
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = options::size)]
    pub(crate) query_memory: u64,
    /// Of one query
    #[arg(long, value_name = "SPAN", default_value = "60s", value_parser = options::span)]
    pub(crate) query_timeout: Duration,
    /// In one answer
    #[arg(long, value_name = "N", default_value_t = 2_000_000)]
    pub(crate) query_rows: usize,
    /// Queries that run at once
    #[arg(long, value_name = "N", default_value_t = 8)]
    pub(crate) query_concurrency: usize,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ClusterArgs {
    /// The query nodes that share large queries, this one included, as http://a:4040,http://b:4040
    #[arg(long, value_name = "URLS", value_delimiter = ',', value_parser = options::web_address)]
    pub(crate) query_peers: Vec<Url>,
    /// A query gets one more node for each this much Parquet that it reads
    #[arg(long, value_name = "SIZE", default_value = "16MiB", value_parser = options::size)]
    pub(crate) bytes_per_peer: u64,
}

impl Args {
    pub(crate) fn has(&self, role: Role) -> bool {
        self.role.contains(&role)
    }
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    start_logging(&args.log_level, args.log_format == LogFormat::Json)?;
    let stop = on_signal()?;
    let server = Server::start(&args, file).await?;
    output::print(&format!("listening on {}", server.url()))?;
    server.run_until(stop).await?;
    Ok(Status::Done)
}
