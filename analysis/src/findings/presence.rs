//! `silent`: services that have stopped sending, and selectors that match nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tepui_schemas::units::span;
use tepui_schemas::{Key, Selector, Timestamp};

use super::{Finding, Kind, Status, Urgency};
use crate::numbers::{listed, minute};

/// A service silent for longer than this has been retired.
const RETIRED_AFTER: Duration = Duration::from_secs(7 * 86_400);
/// By Jaro-Winkler. One slip in a short word scores about 0.9, and unrelated names stay under 0.7.
const LEAST_LIKENESS: f64 = 0.8;

/// `last_seen` is by service, and `range_end` is that of the question.
///
/// A question with no end may be about an archive, so a service is then found silent only if it stopped before the
/// newest did. Only the clock can clear it.
pub fn silence(
    last_seen: &BTreeMap<String, Timestamp>,
    range_end: Option<Timestamp>,
    now: Timestamp,
    limit: Duration,
) -> Vec<Finding> {
    let Some(end) = range_end.or(last_seen.values().copied().max()) else { return Vec::new() };
    let mut findings = Vec::new();
    for (service, &last) in last_seen {
        let seconds = last.seconds_until(end);
        let age = last.seconds_until(range_end.unwrap_or(now));
        let finding = if age <= limit.as_secs_f64() {
            Finding::clear(Kind::Silent, service, format!("The last samples are from {}.", minute(last)))
        } else if seconds <= limit.as_secs_f64() {
            if age > RETIRED_AFTER.as_secs_f64() {
                continue;
            }
            let text = format!("The newest samples are {} old, so this says nothing about now.", span(age));
            let advice = "If the service should be sending, check its agent. With --last, this counts as silence.";
            Finding::undecided(Kind::Silent, service, text, advice)
        } else if seconds <= RETIRED_AFTER.as_secs_f64() {
            let text = format!("No samples for {}, since {}.", span(seconds), minute(last));
            Finding::found(Kind::Silent, Urgency::Ticket, service, service, text)
                .advising("Check that the service runs, and that its agent can reach the server.")
        } else {
            continue;
        };
        findings.push(finding.during(last, end));
    }
    findings
}

/// The row that stands for a whole question when there is nothing to judge.
pub fn no_data(selector: &Selector, suggestion: Option<String>) -> Finding {
    let text =
        if selector.is_empty() { "There is no data.".into() } else { format!("Nothing matches {{{selector}}}.") };
    let advice = suggestion.unwrap_or_else(|| "Check the selector and its times, and that data arrives.".into());
    Finding::undecided(Kind::Silent, "", text, advice)
}

pub fn is_no_data(finding: &Finding) -> bool {
    (finding.kind, finding.status) == (Kind::Silent, Status::Undecided) && finding.service.is_empty()
}

/// What the user may have meant, given the values that each key of a selector could have had.
pub fn suggest(selector: &Selector, known: &BTreeMap<String, BTreeSet<String>>) -> Option<String> {
    for matcher in selector.matchers().iter().filter(|matcher| !matcher.matches("")) {
        let key = matcher.key().to_string();
        match (known.get(&key), matcher.equals()) {
            (None, _) if matches!(matcher.key(), Key::Label(_)) => {
                if let Some(nearest) = nearest(&key, known.keys()) {
                    return Some(format!("Nothing has the label {key}. Did you mean {nearest}?"));
                }
            }
            (Some(values), Some(value)) if !values.contains(value) => {
                let some: Vec<&str> = values.iter().map(String::as_str).collect();
                return Some(match nearest(value, values) {
                    Some(nearest) => format!("Did you mean {key}={nearest}?"),
                    None => format!("Try another {key}: {}.", listed(&some, "or")),
                });
            }
            _ => {}
        }
    }
    None
}

fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a String>) -> Option<&'a String> {
    let likeness = |word: &'a String| (strsim::jaro_winkler(&typed.to_lowercase(), &word.to_lowercase()), word);
    let best = known.into_iter().map(likeness).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(likeness, _)| *likeness >= LEAST_LIKENESS).map(|(_, word)| word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fleet_that_stopped_as_a_whole_is_never_clear() {
        let hour = |count: i64| Timestamp::from_seconds(3600 * count);
        let last_seen = BTreeMap::from([("first".to_owned(), hour(1)), ("last".to_owned(), hour(2))]);
        let statuses = |range_end, now| {
            Vec::from_iter(silence(&last_seen, range_end, now, Duration::from_secs(900)).iter().map(|it| it.status))
        };
        assert_eq!(statuses(None, hour(2)), [Status::Found, Status::Clear]);
        assert_eq!(statuses(None, hour(5)), [Status::Found, Status::Undecided]);
        assert_eq!(statuses(Some(hour(5)), hour(5)), [Status::Found, Status::Found]);
        assert_eq!(statuses(None, hour(500)), [Status::Found]);
    }

    #[test]
    fn a_mistyped_label_or_value_gets_a_suggestion() {
        let known = BTreeMap::from([("service".to_owned(), ["cart", "checkout"].map(String::from).into())]);
        let suggest = |selector: &str| suggest(&selector.parse().unwrap(), &known);
        assert_eq!(suggest("service=chekout").unwrap(), "Did you mean service=checkout?");
        assert_eq!(suggest("servcie=cart").unwrap(), "Nothing has the label servcie. Did you mean service?");
        assert_eq!(suggest("service=billing").unwrap(), "Try another service: cart or checkout.");
        assert_eq!((suggest("service=cart,zone=a"), suggest("service!=x")), (None, None));
    }
}
