//! Decides what is compared with what, for each service.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use tepui_query::{QueryError, Sql, literal};
use tepui_schemas::{Key, Matcher, Selector, TimeRange, Timestamp};

use super::Request;
use super::ask::{ask, texts, time};
use crate::scheduled::config::ReleaseTrigger;

/// How long before its window a report looks for earlier releases.
const MEMORY: Duration = Duration::from_secs(30 * 86_400);
const MOST_DUE_AT_ONCE: usize = 20;

/// One release of one service.
#[derive(Clone, Debug)]
pub(super) struct Release {
    pub name: String,
    pub first_seen: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
    pub hosts: i64,
    pub types: Vec<String>,
}

/// One service's two sides.
#[derive(Clone, Debug)]
pub struct Pair {
    pub service: String,
    /// `None` when nothing came before the head.
    pub base: Option<Selector>,
    pub head: Selector,
    /// The comparison in words.
    pub subject: String,
    /// The head's release, or empty.
    pub(super) release: String,
    /// The service within [`Plan::head`], whatever the release.
    pub(super) whole: Selector,
    pub(super) types: Vec<String>,
}

pub(super) struct Plan {
    /// The request's selector within its window, with no relative time left.
    pub selector: Selector,
    /// The same, narrowed to the head if the request names one. An old release's faults must not fail a new one.
    pub head: Selector,
    pub pairs: Vec<Pair>,
    /// By service, oldest first. It reaches back before the window.
    pub history: BTreeMap<String, Vec<Release>>,
    pub history_sql: String,
}

fn label(name: &str, value: &str) -> Matcher {
    Matcher::equal(Key::Label(name.into()), value)
}

fn is_release(key: &Key) -> bool {
    matches!(key, Key::Label(name) if name == "release")
}

/// The selector's matchers over another range of time.
fn during(selector: &Selector, range: TimeRange) -> Selector {
    selector.matchers().iter().cloned().fold(Selector::default(), Selector::with).within(range)
}

fn pinned(selector: &Selector, now: Timestamp) -> Selector {
    during(selector, selector.time_range(now))
}

fn ending(to: Timestamp, length: Duration) -> TimeRange {
    // Selectors cannot name a time before the calendar starts.
    TimeRange { from: to.minus(length).max(Timestamp::from_seconds(0)), to }
}

async fn releases(sql: &dyn Sql, selector: &Selector) -> Result<(String, BTreeMap<String, Vec<Release>>), QueryError> {
    let query = format!("SELECT * FROM releases({})", literal(selector));
    let mut history: BTreeMap<String, Vec<Release>> = BTreeMap::new();
    for row in ask(sql, &query).await?.iter() {
        let seen = |column| time(row, column).ok_or_else(|| QueryError::Failed(format!("releases() gave no {column}")));
        history.entry(row.text("service").unwrap_or_default().into()).or_default().push(Release {
            name: row.text("release").unwrap_or_default().into(),
            first_seen: seen("first_seen")?,
            last_seen: seen("last_seen")?,
            hosts: row.integer("hosts").unwrap_or(0),
            types: texts(row, "types"),
        });
    }
    Ok((query, history))
}

/// For each service, the sides that a report on `request` would compare.
pub async fn pairs(sql: &dyn Sql, request: &Request, time: DateTime<Utc>) -> Result<Vec<Pair>, QueryError> {
    Ok(Plan::make(sql, request, time).await?.pairs)
}

impl Plan {
    pub(super) async fn make(sql: &dyn Sql, request: &Request, time: DateTime<Utc>) -> Result<Self, QueryError> {
        let now = Timestamp::from(time);
        let mut range = request.selector.time_range(now);
        if let Some(window) = request.window {
            range = range.intersect(ending(range.to.min(now), window));
        }
        let selector = during(&request.selector, range);
        let head = match &request.head {
            Some(head) if head.time_range(now) != TimeRange::ALL => pinned(&request.selector.clone().and(head), now),
            Some(head) => selector.clone().and(head),
            None => selector.clone(),
        };
        // The earlier release may lie outside the selected releases and times.
        let family = during(&request.selector, TimeRange::ALL).without(is_release);
        let reach = match request.window {
            Some(_) => TimeRange { from: ending(range.from, MEMORY).from, to: range.to },
            None => TimeRange { from: Timestamp::MIN, to: range.to },
        };
        let (history_sql, history) = releases(sql, &family.clone().within(reach)).await?;
        let (_, current) = releases(sql, &head).await?;
        let sides = Sides { request, now, selector: &selector, head: &head, family: &family };
        let pair = |(service, current): (&String, &Vec<Release>)| {
            sides.pair(service, current, history.get(service).map_or(&[], Vec::as_slice))
        };
        let pairs = current.iter().map(pair).collect();
        Ok(Self { selector, head, pairs, history, history_sql })
    }
}

struct Sides<'a> {
    request: &'a Request,
    now: Timestamp,
    selector: &'a Selector,
    head: &'a Selector,
    family: &'a Selector,
}

impl Sides<'_> {
    fn pair(&self, service: &str, current: &[Release], history: &[Release]) -> Pair {
        let of_service = |selector: &Selector| {
            selector.clone().without(|key| *key == Key::Label("service".into())).with(label("service", service))
        };
        let of_release =
            |selector: &Selector, name| of_service(selector).without(is_release).with(label("release", name));
        // A base may be another service, as when a canary has a name of its own.
        let stated = |whole: Selector, base: &Selector| {
            let whole = pinned(&whole, self.now);
            if base.accepts(&Key::Label("service".into()), service) { of_service(&whole) } else { whole }
        };
        let mut types: Vec<String> = current.iter().flat_map(|release| release.types.clone()).collect();
        types.sort();
        types.dedup();
        let mut pair = Pair {
            service: service.into(),
            base: None,
            head: of_service(self.head),
            subject: String::new(),
            release: String::new(),
            whole: of_service(self.head),
            types,
        };
        let is_current = |release: &Release| current.iter().any(|it| it.name == release.name);
        let newest = history.iter().rposition(|release| !release.name.is_empty() && is_current(release));
        if let (Some(base), Some(head)) = (&self.request.base, &self.request.head) {
            pair.subject = format!("{} against {}", words(head), words(base));
            pair.base = Some(stated(self.request.selector.clone().and(base), base));
            pair.release = if let [only] = current { only.name.clone() } else { String::new() };
            return pair;
        }
        if let Some(release) = newest.map(|at| &history[at]) {
            pair.head = of_release(self.head, &release.name);
            pair.release = release.name.clone();
        }
        let head_words =
            if pair.release.is_empty() { "everything".into() } else { format!("release {}", pair.release) };
        let previous = history[..newest.unwrap_or(0)].iter().rfind(|release| !release.name.is_empty());
        if let Some(base) = &self.request.base {
            pair.subject = format!("{head_words} against {}", words(base));
            pair.base = Some(stated(self.request.selector.clone().without(is_release).and(base), base));
        } else if let Some(previous) = previous {
            pair.subject = format!("{head_words} against {}", previous.name);
            pair.base = Some(of_release(self.family, &previous.name).within(last_of(previous, self.request.window)));
        } else if let Some(window) = self.request.window {
            let before = ending(self.selector.time_range(self.now).from, window);
            let length = humantime::format_duration(window);
            pair.subject = format!("the last {length} against the {length} before");
            pair.base =
                history.iter().any(|it| Timestamp::from(it.first_seen) < before.to).then(|| during(&pair.head, before));
        }
        if pair.base.is_none() {
            pair.subject = if pair.release.is_empty() { String::new() } else { head_words };
        }
        pair
    }
}

/// `release 1.4` for `release="1.4"`, and otherwise the selector's own text.
fn words(selector: &Selector) -> String {
    let text = selector.to_string();
    let only_release = text.split(',').next().and_then(|first| first.strip_prefix("release=\"")?.strip_suffix('"'));
    only_release.filter(|_| selector.matchers().len() == 1).map_or(text.clone(), |name| format!("release {name}"))
}

/// The last `window` of a release's life.
fn last_of(release: &Release, window: Option<Duration>) -> TimeRange {
    window.map_or(TimeRange::ALL, |window| {
        ending(Timestamp::from(release.last_seen).plus(Duration::from_secs(60)), window)
    })
}

/// A release that is ready for its report.
pub(crate) struct DueRelease {
    pub service: String,
    pub release: String,
    pub request: Request,
}

/// For each service, the release after the last one `judged`, once it has enough data or a successor.
/// Being due never depends on what was found, so looking again and again raises no false alarms.
pub(crate) async fn due_releases(
    sql: &dyn Sql,
    request: &Request,
    trigger: &ReleaseTrigger,
    judged: &BTreeMap<String, String>,
    time: DateTime<Utc>,
) -> Result<Vec<DueRelease>, QueryError> {
    let selector = pinned(&request.selector, time.into());
    let mut due = Vec::new();
    for (service, mut history) in releases(sql, &selector).await?.1 {
        history.retain(|release| !release.name.is_empty());
        let done = judged.get(&service).and_then(|name| history.iter().position(|release| release.name == *name));
        let at = done.map_or(history.len().saturating_sub(1), |done| done + 1);
        let Some([previous, release, later @ ..]) = at.checked_sub(1).and_then(|before| history.get(before..)) else {
            continue;
        };
        let selector = selector.clone().with(label("service", &service));
        let side = |release: &Release| {
            Selector::default().with(label("release", &release.name)).within(last_of(release, request.window))
        };
        let age = (release.last_seen - release.first_seen).to_std().unwrap_or_default();
        let mut is_due = !later.is_empty() || age >= trigger.max_wait;
        if !is_due && age >= trigger.min_age && release.hosts >= trigger.min_hosts {
            let [base, head] = [previous, release].map(|it| literal(selector.clone().and(&side(it))));
            let summary =
                ask(sql, &format!("SELECT evidence, smallest_change FROM regression_summary({base}, {head})")).await?;
            is_due = summary.iter().any(|row| {
                row.text("evidence") != Some("none")
                    && row.number("smallest_change").is_some_and(|it| it <= trigger.sensitivity)
            });
        }
        if is_due && due.len() < MOST_DUE_AT_ONCE {
            let request = Request {
                title: format!("{}: {service} {}", request.title, release.name),
                selector: selector.within(last_of(release, request.window).span(last_of(previous, request.window))),
                base: Some(side(previous)),
                head: Some(side(release)),
                window: None,
                ..request.clone()
            };
            due.push(DueRelease { service, release: release.name.clone(), request });
        }
    }
    Ok(due)
}
