//! Remembers why the last connection or login failed. A call itself only learns that it timed out.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::KafkaConfig;
use crate::lock;

/// librdkafka repeats an unchanged error only twice a minute.
const RELEVANT_FOR: Duration = Duration::from_secs(60);
/// A token endpoint's refusal may be a whole web page.
const MAX_REASON_CHARS: usize = 600;

#[derive(Clone)]
pub(super) struct LastError {
    last: Arc<Mutex<Option<(Instant, String)>>>,
    /// librdkafka quotes a token endpoint's answer, which may quote the secret that it was sent.
    client_secret: Option<Arc<str>>,
}

impl LastError {
    pub(super) fn new(config: &KafkaConfig) -> Self {
        let names = ["sasl.oauthbearer.client.secret", "sasl.oauthbearer.client.credentials.client.secret"];
        let client_secret = config.option(&names).filter(|secret| !secret.is_empty()).map(Arc::from);
        Self { last: Arc::default(), client_secret }
    }

    pub(super) fn recent(&self) -> Option<String> {
        lock(&self.last).clone().filter(|(when, _)| when.elapsed() < RELEVANT_FOR).map(|(_, reason)| reason)
    }

    fn without_secret(&self, text: &str) -> String {
        self.client_secret.as_deref().map_or_else(|| text.into(), |secret| text.replace(secret, "[secret]"))
    }

    fn remember(&self, reason: &str) {
        let line = self.without_secret(reason).split_whitespace().collect::<Vec<_>>().join(" ");
        *lock(&self.last) = Some((Instant::now(), line.chars().take(MAX_REASON_CHARS).collect()));
    }
}

impl ClientContext for LastError {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "librdkafka: {}", self.without_secret(message));
        // A token endpoint's refusal is reported as an error only once, but is logged at each try.
        if facility == "OIDC" && matches!(level, RDKafkaLogLevel::Error) {
            self.remember(message);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            tracing::debug!("librdkafka: {}", self.without_secret(reason));
            self.remember(reason);
        }
    }
}
