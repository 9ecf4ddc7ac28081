//! Options and value parsers that several commands share.

use std::time::Duration;

use tepui_aggregate::{CompactorConfig, Retention};
use tepui_log::KafkaConfig;
use tepui_schemas::Labels;
use url::Url;

use crate::config::ConfigFile;
use crate::exit::usage;

/// `key=value`
pub(crate) fn pair(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or_else(|| "write it as KEY=VALUE".into())
}

/// `http://tepui:4040`
pub(crate) fn web_address(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| "write it as http://HOST:PORT or https://HOST:PORT".into())
}

/// `512MiB`, `2GB`
pub(crate) fn size(text: &str) -> Result<u64, String> {
    tepui_schemas::units::parse_size(text).map(|bytes| bytes as u64).map_err(|error| error.to_string())
}

/// `90s`, `15m`, `30d`
pub(crate) fn span(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|error| error.to_string())
}

/// A window must divide an hour, or rollups would cut through it.
pub(crate) fn window(text: &str) -> Result<Duration, String> {
    let window = span(text)?;
    let fits = window.subsec_nanos() == 0 && 3600u64.is_multiple_of(window.as_secs());
    if fits { Ok(window) } else { Err("use whole seconds that divide an hour, such as 10s or 1m".into()) }
}

#[derive(Clone, Default, clap::Args)]
pub(crate) struct KafkaArgs {
    /// Kafka's bootstrap servers, as host:port,host:port
    #[arg(long, value_name = "BROKERS")]
    kafka: Option<String>,
    /// It is created if it is missing
    #[arg(long, value_name = "TOPIC", default_value = "tepui")]
    kafka_topic: String,
    /// A librdkafka setting, such as security.protocol=SASL_SSL; may be repeated
    #[arg(long, value_name = "K=V", value_parser = pair)]
    kafka_option: Vec<(String, String)>,
}

impl KafkaArgs {
    pub(crate) fn config(&self) -> Option<KafkaConfig> {
        let defaults = KafkaConfig::new(self.kafka.as_ref()?, &self.kafka_topic);
        Some(KafkaConfig { options: self.kafka_option.clone(), ..defaults })
    }
}

/// The options may hold a password.
impl std::fmt::Debug for KafkaArgs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("KafkaArgs")
            .field("kafka", &self.kafka)
            .field("topic", &self.kafka_topic)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct UpkeepArgs {
    /// How long removed files stay on disk; keep it longer than any query
    #[arg(long, value_name = "SPAN", default_value = "15m", value_parser = span)]
    grace: Duration,
    /// Remove data older than this, such as 30d [default: keep it]
    #[arg(long, value_name = "SPAN", value_parser = span)]
    retain_age: Option<Duration>,
    /// Remove a tenant's oldest data while it has more than this, such as 500GiB [default: keep it]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    retain_size: Option<u64>,
    /// The memory that compaction may use, such as 1GiB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    compact_memory: Option<u64>,
}

impl UpkeepArgs {
    pub(crate) fn config(&self, file: &ConfigFile) -> anyhow::Result<CompactorConfig> {
        let shared = Retention { max_age: self.retain_age, max_bytes: self.retain_size };
        let defaults = CompactorConfig::default();
        let memory_bytes = self.compact_memory.unwrap_or(defaults.memory_bytes);
        Ok(CompactorConfig {
            grace: self.grace,
            max_age: self.retain_age,
            max_bytes: self.retain_size,
            retention: super::tenants::retention(&shared, file)?,
            memory_bytes,
            ..defaults
        })
    }
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct LabelArgs {
    /// [default: a service=NAME folder in the path, or "default"]
    #[arg(long)]
    service: Option<String>,
    /// The version that was running
    #[arg(long)]
    release: Option<String>,
    /// The machine or pod
    #[arg(long)]
    host: Option<String>,
    /// Which process on the host
    #[arg(long)]
    instance: Option<String>,
    /// Any other label; may be repeated
    #[arg(long, value_name = "K=V", value_parser = pair)]
    label: Vec<(String, String)>,
}

impl LabelArgs {
    pub(crate) fn labels(&self) -> anyhow::Result<Labels> {
        let named = Labels::COLUMNS.into_iter().zip([&self.service, &self.release, &self.host, &self.instance]);
        let named = named.filter_map(|(name, value)| Some((name.to_owned(), value.clone()?)));
        let labels: Labels = self.label.iter().cloned().chain(named).collect();
        labels.validate().map_err(|error| usage(error.to_string()))?;
        Ok(labels)
    }
}
