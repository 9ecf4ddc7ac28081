//! `regression` and `outlier_host`, from the comparison of a service's two sides.

use serde::{Deserialize, Serialize};

use super::{Finding, Kind, Urgency};
use crate::app_frames::OwnCode;
use crate::numbers::{signed, small_percent};
use crate::regression::{
    Cause, EvidenceUnit, NOT_CLEAR, Overall, Pair, RegressionFlameRow, RegressionRow, SummaryRow, Verdict,
};
use crate::stacks::asks_for_symbols;

/// With fewer, there are no peers for one host to differ from.
const FEWEST_HOSTS: usize = 2;

/// One type of sample, compared once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compared {
    /// Of `regressions` and the functions beside it, as SQL.
    pub arguments: String,
    pub summary: SummaryRow,
    pub rows: Vec<RegressionRow>,
    /// Empty unless it was asked for and there is a regression.
    pub flame: Vec<RegressionFlameRow>,
}

pub fn type_in_words(sample_type: &str) -> &str {
    match sample_type {
        "cpu" => "CPU",
        "wall" => "wall time",
        "threads" => "dumped threads",
        "alloc" => "allocation",
        "inuse" => "memory in use",
        "retained" => "retained memory",
        "lock" => "lock waits",
        other => other,
    }
}

/// The first comparison is of the main type, which alone decides whether the service had enough data. The others are
/// often sparse, and would leave every service undecided.
pub fn judge(pair: &Pair, comparisons: &[Compared], own_code: &OwnCode) -> Vec<Finding> {
    let mut findings = Vec::new();
    for compared in comparisons {
        findings.extend(compared.rows.iter().filter_map(|row| found(pair, compared, row, own_code)));
    }
    let Some(main) = comparisons.first() else { return findings };
    let what = type_in_words(main.summary.sample_type.as_deref().unwrap_or("samples"));
    let has_peers = main.summary.evidence == EvidenceUnit::Hosts && main.summary.head_hosts >= FEWEST_HOSTS;
    for kind in [Kind::Regression, Kind::OutlierHost] {
        let finding = match (kind, main.summary.verdict) {
            (Kind::OutlierHost, _) if !has_peers => continue,
            (_, Overall::TooLittleData) => {
                let mut text = format!("There is too little data to judge {what} in {}.", pair.subject);
                let mut notes = main.summary.notes.clone();
                for suspicion in notes.extract_if(.., |note| note.starts_with(NOT_CLEAR)) {
                    text = format!("{text} {}", &suspicion[NOT_CLEAR.len()..]);
                }
                let for_symbols = notes.iter().find(|note| asks_for_symbols(note)).cloned();
                let advice =
                    for_symbols.unwrap_or_else(|| format!("Profile more hosts, or for longer. {}", notes.join(" ")));
                Finding::undecided(kind, &pair.service, text, advice.trim_end())
            }
            _ if findings.iter().any(|finding| finding.kind == kind) => continue,
            (Kind::Regression, _) => {
                let least = main.summary.smallest_change.map(|new| {
                    let rise = main.summary.smallest_relative_change.map(|it| {
                        format!(", or a rise of {:.0}% in a function that has 1% of the total", (100.0 * it).max(1.0))
                    });
                    format!(
                        " One would show from {} in a new function{}.",
                        small_percent(new),
                        rise.unwrap_or_default()
                    )
                });
                let recurs = main.rows.iter().find(|row| row.verdict == Verdict::Recurring && row.change > 0.0);
                let recurs = recurs.map(|row| format!(" The rise in {} recurs at these hours.", row.name));
                let text = format!(
                    "No regression in {what}: {}.{}{}",
                    pair.subject,
                    least.unwrap_or_default(),
                    recurs.unwrap_or_default()
                );
                Finding::clear(kind, &pair.service, text)
            }
            _ => Finding::clear(kind, &pair.service, format!("No host stands out from its peers in {what}.")),
        };
        findings.push(of_head(pair, finding).shown_by(format!("SELECT * FROM regression_summary({})", main.arguments)));
    }
    findings
}

fn of_head(pair: &Pair, finding: Finding) -> Finding {
    let release = Some(pair.release.clone()).filter(|release| !release.is_empty());
    Finding { release, ..finding.during(pair.first_seen, pair.last_seen) }
}

fn found(pair: &Pair, compared: &Compared, row: &RegressionRow, own_code: &OwnCode) -> Option<Finding> {
    let sample_type = compared.summary.sample_type.as_deref().unwrap_or_default();
    let (name, what) = (&row.name, type_in_words(sample_type));
    let payers = row.callers.iter().rev().map(|caller| &caller.name);
    let site =
        row.path.iter().chain(payers).rfind(|function| own_code.has_name(function) && row.cause != Cause::Collector);
    let caller = site.filter(|site| *site != name).map(|site| format!(", under {site},")).unwrap_or_default();
    let (kind, scope, text, advice) = match row.verdict {
        Verdict::Regression => {
            let cores = row.cores.map(|cores| format!(" ({} cores)", signed(cores))).unwrap_or_default();
            let caller = match &row.library {
                Some(library) if row.callers.len() > 1 && site == Some(name) => {
                    format!(", with the other callers of {library},")
                }
                _ => caller,
            };
            let verb = if pair.is_rolled_back { "added" } else { "adds" };
            let text =
                format!("{name}{caller} {verb} {} to {what}{cores}: {}.", small_percent(row.change), pair.subject);
            let next = if pair.is_rolled_back {
                "The release was rolled back."
            } else {
                "Roll back, or review what changed there."
            };
            (Kind::Regression, pair.release.as_str(), text, format!("{} {next}", row.explanation))
        }
        Verdict::OutlierHost => {
            let (hosts, there, elsewhere) =
                (row.related.as_deref()?, small_percent(row.head_share), small_percent(row.base_share));
            let text = format!("{name}{caller} has {there} of {what} on {hosts}, and {elsewhere} elsewhere.");
            (Kind::OutlierHost, hosts, text, "See what differs there: traffic, data, settings or hardware.".into())
        }
        Verdict::Improvement | Verdict::CostShift | Verdict::Recurring => return None,
    };
    let finding = Finding::found(kind, Urgency::Ticket, &pair.service, name, text)
        .advising(advice)
        .shown_by(format!("SELECT * FROM regressions({})", compared.arguments))
        .closed_unless(!pair.is_rolled_back);
    let hosts: Vec<String> = match kind {
        Kind::OutlierHost => scope.split(", ").map(String::from).collect(),
        _ => Vec::new(),
    };
    Some(Finding {
        site: site.cloned(),
        scope: format!("{sample_type} {scope}"),
        size: Some(row.change),
        host: hosts.first().filter(|_| hosts.len() == 1).cloned(),
        hosts,
        ..of_head(pair, finding)
    })
}
