//! What a schedule remembers between runs. Saving it is what makes a run count as done.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::model::{Finding, Kind, Report};

/// A finding at the edge of significance comes and goes. It is news again only after this many runs without it.
const RUNS_TO_FORGET: u32 = 3;
const MOST_KNOWN: usize = 5000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    /// Every cron run up to this time is done. It starts as the time the schedule was first seen.
    pub done_until: Option<DateTime<Utc>>,
    /// By service, the newest release that has had its report.
    pub judged: BTreeMap<String, String>,
    pub runs: u64,
    pub last_poll: Option<DateTime<Utc>>,
    pub last_report: Option<String>,
    pub last_error: Option<String>,
    /// Nothing is tried before this, after an error.
    pub paused_until: Option<DateTime<Utc>>,
    pub outbox: Vec<Unsent>,
    known: Vec<Known>,
}

/// A run with a delivery still pending.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Unsent {
    pub id: String,
    pub next_try: DateTime<Utc>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Known {
    finding: Finding,
    runs_without: u32,
}

impl State {
    /// Marks the findings that earlier runs had, and remembers the rest.
    pub(super) fn recognise(&mut self, report: &mut Report) {
        let is_complete = report.findings.iter().all(|finding| finding.kind != Kind::Error);
        let processes = report.sections.iter().filter_map(|section| section.details.as_ref()?["processes"].as_array());
        let measured: Vec<&str> = processes.flatten().filter_map(|process| process["service"].as_str()).collect();
        for Known { finding, runs_without } in &mut self.known {
            let was_looked_for = matches!(finding.kind, Kind::Check | Kind::Error | Kind::Silent)
                || (matches!(finding.kind, Kind::Leak | Kind::MemoryLimit) && measured.contains(&&*finding.service))
                || report.services.iter().any(|service| service.name == finding.service);
            *runs_without += u32::from(was_looked_for && is_complete);
        }
        for finding in &mut report.findings {
            let earlier = self.known.iter().position(|known| known.finding.is_same(finding));
            finding.is_new = earlier.map(|at| self.known.remove(at)).is_none();
            self.known.push(Known { finding: Finding { text: String::new(), ..finding.clone() }, runs_without: 0 });
        }
        self.known.retain(|known| known.runs_without < RUNS_TO_FORGET);
        self.known.drain(..self.known.len().saturating_sub(MOST_KNOWN));
    }

    /// For findings whose announcement reached nobody.
    pub(super) fn forget(&mut self, findings: &[Finding]) {
        self.known.retain(|known| !findings.iter().any(|finding| finding.is_new && finding.is_same(&known.finding)));
    }
}
