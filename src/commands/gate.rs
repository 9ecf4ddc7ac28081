//! What the commands that judge have in common: asking for the findings, and the exit status of `--fail-on`.

use anyhow::Context;
use tepui_analysis::findings::{self, Diagnosis, DiagnosisRow, FailOn, Finding, Gate, Kind, Options, presence};
use tepui_query::literal;
use tepui_schemas::Selector;

use crate::exit::{Status, usage};
use crate::output::note;
use crate::source::Source;

pub(crate) async fn diagnosis(source: &Source, selector: &Selector, options: &Options) -> anyhow::Result<Diagnosis> {
    let sql = format!("SELECT * FROM diagnosis({}, {})", literal(selector), literal(options));
    let row: Option<DiagnosisRow> = source.rows(&sql).await?.pop();
    Ok(row.context("diagnosis() gave no row")?.diagnosis.0)
}

/// The part of `fail_on` that a command which judges only `kinds` can heed. Every command reads the same variable and
/// the same key of the configuration file, so the rest is passed over, unless nothing is left.
pub(crate) fn within(fail_on: &[FailOn], kinds: &[Kind]) -> anyhow::Result<Vec<FailOn>> {
    let heeded: Vec<FailOn> =
        fail_on.iter().copied().filter(|on| kinds.iter().any(|&kind| on.concerns(kind))).collect();
    if heeded.is_empty() && !fail_on.is_empty() {
        let listed_kinds = Vec::from_iter(kinds.iter().map(|kind| kind.as_str())).join(", ");
        return Err(usage(format!("this command finds only {listed_kinds}; `tepui diagnose` finds the rest")));
    }
    Ok(heeded)
}

/// Says why, unless the gate passes or fails outright.
pub(crate) fn status(findings: &[Finding], fail_on: &[FailOn]) -> Status {
    match findings::gate(findings, fail_on) {
        Gate::Pass => Status::Done,
        Gate::Fail => Status::Finding,
        Gate::Incomplete => {
            for finding in findings.iter().filter(|finding| finding.kind == Kind::Error) {
                note(format!("error: findings may be missing. {}", finding.text));
            }
            Status::Error
        }
        Gate::Undecided => {
            let advice = findings.iter().find(|it| presence::is_no_data(it)).and_then(|it| it.advice.as_deref());
            note(format!("There was too little data to judge. {}", advice.unwrap_or_default()).trim_end());
            Status::TooLittleData
        }
    }
}
