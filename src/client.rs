//! Talks to `tepui serve`.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::RETRY_AFTER;
use reqwest::{RequestBuilder, StatusCode};
use serde_json::json;
use tepui_query::{Answer, QueryError, Sql};
use tepui_schemas::Selector;
use url::{Host, Url};

use crate::output::note;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(300);
const QUERY_TIMEOUT: Duration = Duration::from_secs(3600);
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// A secret, which never prints.
#[derive(Clone)]
pub(crate) struct Token(pub(crate) String);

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

#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub(crate) struct Failure {
    pub(crate) text: String,
    /// Set when the same request may work later: the least time to wait.
    pub(crate) retry_after: Option<Duration>,
    /// The fault is in what was sent, and not in the settings or the other side.
    pub(crate) blames_content: bool,
}

/// Calls `attempt` until it works, fails for good, or has been tried again `retries` times.
pub(crate) async fn retrying<Done>(
    retries: u32,
    attempt: impl AsyncFn() -> Result<Done, Failure>,
) -> Result<Done, Failure> {
    for retry in 0..retries {
        match attempt().await {
            Err(Failure { text, retry_after: Some(least), .. }) => {
                let wait = FIRST_WAIT.saturating_mul(1 << retry.min(16)).max(least).min(LONGEST_WAIT);
                note(format!("warning: {text}; trying again in {}", humantime::format_duration(wait)));
                tokio::time::sleep(wait.mul_f64(rand::random_range(1.0..1.2))).await;
            }
            settled => return settled,
        }
    }
    attempt().await
}

#[derive(Clone, Debug)]
pub(crate) struct Client {
    http: reqwest::Client,
    base: Url,
    token: Option<Token>,
    scope: Selector,
}

impl Client {
    pub(crate) fn new(mut base: Url, token: Option<Token>) -> anyhow::Result<Self> {
        anyhow::ensure!(
            ["http", "https"].contains(&base.scheme()),
            "a server's address starts with http:// or https://"
        );
        anyhow::ensure!(base.password().is_none(), "give the token with --token, not in the server's address");
        base.set_path(&format!("{}/", base.path().trim_end_matches('/')));
        let is_local = match base.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            other => other == Some(Host::Domain("localhost")),
        };
        let builder = reqwest::Client::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none())
            // Loading the system's certificates takes longer than a small query.
            .tls_built_in_root_certs(base.scheme() == "https" || !is_local);
        let http = if is_local { builder.no_proxy() } else { builder }.build()?;
        Ok(Self { http, base, token, scope: Selector::default() })
    }

    pub(crate) fn within(&self, selector: &Selector) -> Self {
        Self { scope: self.scope.clone().and(selector), ..self.clone() }
    }

    fn post(&self, path: &str) -> RequestBuilder {
        let request = self.http.post(format!("{}api/v1/{path}", self.base));
        match &self.token {
            Some(Token(token)) => request.bearer_auth(token),
            None => request,
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<bytes::Bytes, Failure> {
        let unreachable = |error: reqwest::Error| {
            let cause = anyhow::Error::from(error).root_cause().to_string();
            let retry_after = (!cause.contains("certificate")).then_some(Duration::ZERO);
            Failure { text: format!("cannot reach {}: {cause}", self.base), retry_after, blames_content: false }
        };
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body = response.bytes().await.map_err(unreachable)?;
        if status.is_success() {
            return Ok(body);
        }
        let said = serde_json::from_slice::<serde_json::Value>(&body).ok();
        let said = said.as_ref().and_then(|said| said["error"].as_str());
        let is_passing = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status)
            || (502..=504).contains(&status.as_u16());
        Err(Failure {
            text: said.map_or_else(|| format!("{} answered {status}", self.base), String::from),
            retry_after: is_passing.then(|| Duration::from_secs(seconds.unwrap_or(0))),
            blames_content: said.is_some()
                && [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE].contains(&status),
        })
    }

    /// Sends encoded log records, and returns once they are durable.
    pub(crate) async fn send_records(&self, records: &[tepui_log::Record]) -> Result<(), Failure> {
        let body = tepui_schemas::record::framing::join(records.iter().map(|record| &record.bytes));
        self.send(self.post("records").timeout(UPLOAD_TIMEOUT).body(body)).await.map(drop)
    }

    /// Sends a file for the server to read, with the query parameters of `/api/v1/ingest`. Returns its number of profiles.
    pub(crate) async fn send_file(&self, parameters: &[(&str, String)], body: Vec<u8>) -> Result<u64, Failure> {
        let reply = self.send(self.post("ingest").timeout(UPLOAD_TIMEOUT).query(parameters).body(body)).await?;
        let profiles =
            serde_json::from_slice::<serde_json::Value>(&reply).ok().and_then(|reply| reply["profiles"].as_u64());
        profiles.ok_or_else(|| Failure {
            text: format!("{} gave no answer that tepui knows", self.base),
            retry_after: None,
            blames_content: false,
        })
    }
}

#[async_trait]
impl Sql for Client {
    async fn query(&self, sql: &str) -> Result<Answer, QueryError> {
        let request = json!({ "sql": sql, "where": self.scope.to_string(), "format": "full" });
        let body =
            self.send(self.post("sql").timeout(QUERY_TIMEOUT).json(&request)).await.map_err(|failure| match failure
                .retry_after
            {
                Some(_) => QueryError::Unavailable(failure.text),
                None => QueryError::Failed(failure.text),
            })?;
        serde_json::from_slice(&body)
            .map_err(|cause| QueryError::Failed(format!("{} gave no answer that tepui knows: {cause}", self.base)))
    }
}
