//! Makes a report by running SQL and nothing else, so that files, a store and a server all serve.
//!
//! A query that fails costs its own section, and becomes a finding: a report never says all clear unseen.

mod ask;
mod checks;
mod comparisons;
mod locks;
mod memory;
mod plan;

use std::time::Duration;

use chrono::{DateTime, Utc};
use tepui_query::regression::Options;
use tepui_query::{QueryError, Sql};
use tepui_schemas::Selector;

pub use self::comparisons::{arguments, describe_findings};
pub(super) use self::plan::due_releases;
pub use self::plan::{Pair, pairs};
use super::model::{Finding, Kind, Report, Section, Service};

/// What to report on. Relative times count back from the report's time.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub title: String,
    pub selector: Selector,
    /// By default each service's newest release is compared with the one before.
    pub base: Option<Selector>,
    pub head: Option<Selector>,
    /// How far back to look. With it, a service that has one release is compared with the window before.
    pub window: Option<Duration>,
    pub silent_after: Option<Duration>,
    pub options: Options,
    pub checks: Vec<Check>,
}

/// A query whose rows are what is wrong.
#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub sql: String,
}

/// The report so far.
struct Draft<'a> {
    sql: &'a dyn Sql,
    request: &'a Request,
    report: Report,
}

pub async fn compose(sql: &dyn Sql, request: &Request, time: DateTime<Utc>) -> Result<Report, QueryError> {
    let plan = plan::Plan::make(sql, request, time).await?;
    let report = Report {
        title: request.title.clone(),
        time,
        selector: plan.selector.to_string(),
        findings: Vec::new(),
        judged: Vec::new(),
        undecided: Vec::new(),
        most_waiters: 0,
        services: Vec::new(),
        sections: Vec::new(),
    };
    let mut draft = Draft { sql, request, report };
    for pair in &plan.pairs {
        draft.service(&pair.service).subject = pair.subject.clone();
        draft.comparisons(pair).await;
        draft.locks(pair).await;
    }
    draft.memory(&plan.head).await;
    draft.silence(&plan);
    draft.checks(&plan.head).await;

    let mut report = draft.report;
    report.findings.sort_by_key(|finding| finding.kind);
    report.judged.sort_unstable();
    report.judged.dedup();
    let urgency =
        |service: &Service| report.findings.iter().position(|it| it.service == service.name).unwrap_or(usize::MAX);
    report.services.sort_by_key(urgency);
    report.services.iter_mut().for_each(|service| service.sections.sort_by_key(|section| !section.is_alarming));
    Ok(report)
}

impl Draft<'_> {
    fn service(&mut self, name: &str) -> &mut Service {
        let services = &mut self.report.services;
        let at = services.iter().position(|service| service.name == name).unwrap_or(services.len());
        if at == services.len() {
            services.push(Service { name: name.into(), subject: String::new(), sections: Vec::new() });
        }
        &mut services[at]
    }

    /// Files a section under its service, or under the whole report if that is empty.
    fn add(&mut self, service: &str, mut section: Section, outcome: Result<Vec<Finding>, QueryError>) {
        let findings = outcome.unwrap_or_else(|error| {
            section.summary = format!("The query failed: {error}");
            vec![Finding::new(Kind::Error, service, &section.title, format!("{}: {error}", section.title))]
        });
        section.is_alarming = !findings.is_empty();
        self.report.findings.extend(findings);
        if service.is_empty() { &mut self.report.sections } else { &mut self.service(service).sections }.push(section);
    }
}
