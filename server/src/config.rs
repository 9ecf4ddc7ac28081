//! What a server is started with. The command line fills it in, and owns the defaults.

use std::convert::Infallible;
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tepui_aggregate::CompactorConfig;
use tepui_analysis::app_frames::AppFrames;
use tepui_log::KafkaConfig;
use tepui_report::Schedule;
use url::Url;

pub struct Config {
    pub roles: Vec<Role>,
    /// A folder, or `s3://bucket/prefix`.
    pub store: String,
    pub listen: SocketAddr,
    /// For Flight SQL, and for OpenTelemetry over gRPC.
    pub grpc_listen: Option<SocketAddr>,
    /// The length of the windows that samples are merged into.
    pub window: Duration,
    /// Without it, the server uses the embedded log.
    pub kafka: Option<KafkaConfig>,
    /// The folder of the embedded log. By default it is `log` in the store's folder.
    pub wal: Option<PathBuf>,
    /// The least time between an aggregator's commits. The default depends on the log and the store.
    pub flush_interval: Option<Duration>,
    pub access: AccessConfig,
    /// For every listener.
    pub tls: Option<TlsFiles>,
    pub upload_limits: UploadLimits,
    pub query_limits: tepui_query::Limits,
    /// The query nodes that share large queries, this one included.
    pub query_peers: Vec<Url>,
    /// A query gets one more node for each this many bytes of Parquet that it reads.
    pub bytes_per_peer: u64,
    pub upkeep: CompactorConfig,
    pub app_frames: AppFrames,
    /// The query and report roles both list them. Only the report role runs them.
    pub schedules: Vec<Schedule>,
    /// How query workers log. With `None` they are silent.
    pub worker_logging: Option<LogSettings>,
}

impl Config {
    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Ingest,
    Aggregate,
    Query,
    Compact,
    Report,
}

#[derive(Clone, Debug)]
pub struct AccessConfig {
    pub ingest_tokens: Vec<Token>,
    pub read_tokens: Vec<Token>,
    /// Query nodes use the first to call each other.
    pub admin_tokens: Vec<Token>,
    /// Lets a server with no tokens listen on any address, and answer to any host name.
    pub allow_anonymous: bool,
}

/// Both are PEM files.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    pub certificate_chain: PathBuf,
    pub key: PathBuf,
}

/// The most that one upload may take.
#[derive(Clone, Copy, Debug)]
pub struct UploadLimits {
    /// In bytes, as sent.
    pub max_body: u64,
    /// In bytes, once decompressed.
    pub max_expanded: u64,
}

/// How a process writes its own log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogSettings {
    pub level: String,
    pub is_json: bool,
}

/// A secret, which never prints.
#[derive(Clone)]
pub struct Token(pub String);

impl FromStr for Token {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.trim().into()))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(hidden)")
    }
}
