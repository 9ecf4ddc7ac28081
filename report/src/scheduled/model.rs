//! A report as data. Its JSON form is these structures as they stand.

use std::str::FromStr;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What a report can find, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Deadlock,
    Regression,
    Leak,
    /// A process is near its limit without leaking.
    MemoryLimit,
    /// A user's SQL check returned rows.
    Check,
    /// A query failed, so a part of the report is missing.
    Error,
    Silent,
    OutlierHost,
}

impl Kind {
    pub const ALL: [Self; 8] = [
        Self::Deadlock,
        Self::Regression,
        Self::Leak,
        Self::MemoryLimit,
        Self::Check,
        Self::Error,
        Self::Silent,
        Self::OutlierHost,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deadlock => "deadlock",
            Self::Regression => "regression",
            Self::Leak => "leak",
            Self::MemoryLimit => "memory_limit",
            Self::Check => "check",
            Self::Error => "error",
            Self::Silent => "silent",
            Self::OutlierHost => "outlier_host",
        }
    }

    /// What one finding of this kind is called in a sentence.
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::MemoryLimit => "memory warning",
            Self::Check => "failed check",
            Self::Error => "query error",
            Self::Silent => "silent service",
            Self::OutlierHost => "outlier host",
            other => other.as_str(),
        }
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|kind| kind.as_str() == word);
        known
            .ok_or_else(|| format!("{word:?} is not a kind of finding; use {}", Self::ALL.map(Self::as_str).join(", ")))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// Empty for a finding about the report as a whole.
    pub service: String,
    /// The function, lock, host or check.
    pub name: String,
    pub text: String,
    /// What else sets it apart from a finding of the same name, such as the release.
    pub scope: String,
    /// False once an earlier run of the same schedule has announced it.
    pub is_new: bool,
}

impl Finding {
    pub(super) fn new(kind: Kind, service: &str, name: &str, text: String) -> Self {
        Self { kind, service: service.into(), name: name.into(), text, scope: String::new(), is_new: true }
    }

    /// `Regression in checkout (known)`
    pub fn label(&self) -> String {
        let noun = self.kind.noun();
        let place = if self.service.is_empty() { String::new() } else { format!(" in {}", self.service) };
        format!("{}{}{place}{}", noun[..1].to_uppercase(), &noun[1..], if self.is_new { "" } else { " (known)" })
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        (self.kind, &self.service, &self.name, &self.scope) == (other.kind, &other.service, &other.name, &other.scope)
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Section {
    pub title: String,
    /// The answer in words.
    pub summary: String,
    pub notes: Vec<String>,
    /// The first rows of the answer, exactly.
    pub rows: Vec<Map<String, Value>>,
    pub sql: Vec<String>,
    /// Whether it holds a finding.
    pub is_alarming: bool,
    #[serde(skip)]
    pub table: Table,
    /// Text whose layout matters.
    #[serde(skip)]
    pub drawing: Option<String>,
    /// Markup that is already escaped.
    #[serde(skip)]
    pub picture: Option<String>,
    /// The body as HTML and as Markdown, for a section with a layout of its own,
    #[serde(skip)]
    pub laid_out: Option<(String, String)>,
    /// and as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<Value>,
}

/// Rows as people read them.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Table {
    pub headings: Vec<Heading>,
    pub rows: Vec<TableRow>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Heading {
    pub text: String,
    pub is_number: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct TableRow {
    pub cells: Vec<String>,
    /// A sentence under the row.
    pub remark: String,
    /// A call path, root first.
    pub path: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Service {
    pub name: String,
    /// What was compared, in words.
    pub subject: String,
    pub sections: Vec<Section>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub title: String,
    pub time: DateTime<Utc>,
    pub selector: String,
    /// The most urgent first.
    pub findings: Vec<Finding>,
    /// The kinds of finding that the data was enough to look for.
    pub judged: Vec<Kind>,
    /// Services whose comparison had too little data.
    pub undecided: Vec<String>,
    /// The most threads that waited for one lock in one dump.
    pub most_waiters: i64,
    /// Those with findings first.
    pub services: Vec<Service>,
    /// Those that belong to no one service.
    pub sections: Vec<Section>,
}

/// What a release pipeline should do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Pass,
    Fail,
    /// A query failed, so a finding may have been missed.
    Incomplete,
    TooLittleData,
}

impl Report {
    /// The kind of the most urgent finding, else `too_little_data` or `clear`.
    pub fn verdict(&self) -> &'static str {
        match self.findings.first() {
            Some(finding) => finding.kind.as_str(),
            None if self.judged.is_empty() || !self.undecided.is_empty() => "too_little_data",
            None => "clear",
        }
    }

    pub fn headline(&self) -> String {
        let count = |kind: Kind| {
            let count = self.findings.iter().filter(|finding| finding.kind == kind).count();
            (count > 0).then(|| tepui_render::rows::counted(count, kind.noun()))
        };
        let found: Vec<String> = Kind::ALL.into_iter().filter_map(count).collect();
        if found.is_empty() {
            return match self.most_waiters {
                ..=1 => self.all_clear(),
                waiters => format!("{}; up to {waiters} threads wait for one lock", self.all_clear()),
            };
        }
        let mut services: Vec<&str> = self.findings.iter().map(|it| it.service.as_str()).collect();
        services.sort_unstable();
        services.dedup();
        let place = match services[..] {
            [one] if one != "default" && !one.is_empty() => format!(" in {one}"),
            [first, _, ..] if !first.is_empty() => format!(" in {} services", services.len()),
            _ => String::new(),
        };
        let new = self.findings.iter().filter(|finding| finding.is_new).count();
        let news = match new {
            0 => ", nothing new".into(),
            new if new < self.findings.len() => format!(", {new} new"),
            _ => String::new(),
        };
        format!("{}{place}{news}", listed(&found, "and"))
    }

    /// Names only what was looked for.
    fn all_clear(&self) -> String {
        let absent: Vec<String> = self.judged.iter().map(|kind| format!("{}s", kind.noun())).collect();
        let undecided = match &self.undecided[..] {
            [] => None,
            [one] => Some(one.clone()),
            many => Some(format!("{} services", many.len())),
        };
        match (absent.is_empty(), undecided) {
            (true, _) if self.services.is_empty() && self.sections.is_empty() => "No data".into(),
            (true, _) => "Too little data to judge".into(),
            (false, None) => format!("No {}", listed(&absent, "or")),
            (false, Some(place)) => format!("No {}, but too little data to judge {place}", listed(&absent, "or")),
        }
    }

    pub fn gate(&self, fail_on: &[Kind]) -> Gate {
        let has = |kind: &Kind| self.findings.iter().any(|finding| finding.kind == *kind);
        let is_undecided = fail_on.contains(&Kind::Regression) && !self.undecided.is_empty();
        let judged_none = !fail_on.is_empty() && !fail_on.iter().any(|kind| self.could_find(*kind));
        if fail_on.iter().any(has) {
            Gate::Fail
        } else if has(&Kind::Error) {
            Gate::Incomplete
        } else if is_undecided || judged_none || (self.services.is_empty() && self.judged.is_empty()) {
            Gate::TooLittleData
        } else {
            Gate::Pass
        }
    }

    fn could_find(&self, kind: Kind) -> bool {
        match kind {
            Kind::OutlierHost => self.judged.contains(&Kind::Regression),
            Kind::MemoryLimit => self.judged.contains(&Kind::Leak),
            Kind::Error => true,
            kind => self.judged.contains(&kind),
        }
    }
}

/// `a, b and c`.
fn listed(items: &[String], word: &str) -> String {
    match items {
        [first @ .., last] if !first.is_empty() => format!("{} {word} {last}", first.join(", ")),
        _ => items.concat(),
    }
}
