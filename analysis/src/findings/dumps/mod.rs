//! The findings that thread dumps give.

mod contention;
mod deadlock;
mod doubts;
mod evidence;
mod go_runs;
mod process;
mod summary;
mod suspects;
#[cfg(test)]
mod tests;

use tepui_schemas::{Key, Selector};

pub use self::evidence::DumpEvidence;
use self::process::Process;
pub use self::summary::{AlikeTrees, LockSummary};
use super::Finding;
use crate::app_frames::OwnCode;

/// One service's dumps, by process.
struct Dumps<'a> {
    service: &'a str,
    /// Picks these dumps, for a finding's SQL.
    selector: &'a Selector,
    processes: Vec<Process<'a>>,
}

/// Judges one service's dumps, which may come in any order. They are judged whole, whichever threads `selector` names.
pub fn judge(
    service: &str,
    selector: &Selector,
    dumps: &[DumpEvidence],
    own_code: &mut OwnCode,
) -> (Vec<Finding>, LockSummary) {
    let selector = &selector.clone().without(|key| !matches!(key, Key::Label(_)));
    let dumps = Dumps { service, selector, processes: process::processes(dumps) };
    let analyses = [deadlock::findings, contention::findings];
    let mut findings = Vec::new();
    for analysis in analyses {
        findings.extend(analysis(&dumps, own_code));
    }
    (findings, LockSummary::of(&dumps))
}

/// For a service whose dumps were stored only as counts of stacks, as Go's grouped ones are.
pub fn without_threads(service: &str) -> Vec<Finding> {
    let text = "These dumps count stacks without listing threads, so they cannot show who waits for whom.";
    let advice = "For Go, capture /debug/pprof/goroutine?debug=2.";
    super::EvidenceKind::Dumps.kinds().map(|kind| Finding::undecided(kind, service, text.into(), advice)).collect()
}
