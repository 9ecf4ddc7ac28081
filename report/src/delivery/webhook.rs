//! Posts a report's summary as JSON: ours, or what Slack's incoming webhooks take.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use reqwest::{Client, StatusCode, Url, redirect};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Failure, Message};
use tepui_render::rows::visible;

/// Slack refuses a header over 150 characters and a section over 3,000.
const SLACK_HEADER: usize = 149;
const SLACK_TEXT: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WebhookFormat {
    #[default]
    Json,
    Slack,
}

#[derive(Clone)]
pub struct Webhook {
    url: Url,
    format: WebhookFormat,
    token: Option<String>,
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe())
    }
}

impl Webhook {
    pub(crate) fn new(url: &str, format: WebhookFormat, token: Option<String>) -> Result<Self, String> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        Ok(Self { url: url.ok_or("a webhook needs a URL that starts with http:// or https://")?, format, token })
    }

    pub(super) fn describe(&self) -> String {
        let kind = if self.format == WebhookFormat::Slack { "Slack webhook" } else { "webhook" };
        format!("{kind} at {}", self.url.origin().ascii_serialization())
    }

    pub(super) async fn send(&self, message: &Message<'_>) -> Result<(), Failure> {
        let body = if self.format == WebhookFormat::Slack { slack(message) } else { generic(message) };
        // A redirect would turn the POST into a GET, which looks like success and delivers nothing.
        let client = Client::builder().redirect(redirect::Policy::none()).build().map_err(unreachable)?;
        let mut request = client.post(self.url.clone()).header("Idempotency-Key", message.key()).json(&body);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let may_pass =
            status.is_server_error() || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Failure {
            cause: format!("it answered {status}"),
            is_final: !may_pass,
            retry_after: seconds.map(Duration::from_secs),
        })
    }
}

fn unreachable(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let deepest = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
    Failure::passing(deepest.map(ToString::to_string).unwrap_or_default())
}

fn generic(Message { tenant, run, link, .. }: &Message) -> Value {
    json!({
        "id": run.id,
        "tenant": tenant,
        "schedule": run.schedule,
        "time": run.time,
        "verdict": run.verdict,
        "headline": run.headline,
        "findings": run.findings,
        "url": link,
    })
}

/// Users' text goes in `plain_text` blocks, where it can neither format nor mention anyone.
fn slack(message: &Message) -> Value {
    let plain = |text: &str, most: usize| {
        let text = visible(text);
        let cut = text.char_indices().nth(most).map_or(text.to_string(), |(end, _)| format!("{}…", &text[..end]));
        json!({"type": "plain_text", "text": cut, "emoji": false})
    };
    let escaped = |text: &str| visible(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let headline = format!("{}: {}", message.sender(), message.run.headline);
    let mut blocks = vec![json!({"type": "header", "text": plain(&headline, SLACK_HEADER)})];
    let section = |(label, text)| json!({"type": "section", "text": plain(&format!("{label}: {text}"), SLACK_TEXT)});
    blocks.extend(message.lines().into_iter().map(section));
    if let Some(link) = &message.link {
        let text = format!("<{}|Open the report>", escaped(link));
        blocks.push(json!({"type": "section", "text": {"type": "mrkdwn", "text": text}}));
    }
    json!({"text": escaped(&headline), "mrkdwn": false, "blocks": blocks})
}
