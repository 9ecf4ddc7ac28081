//! `leak` and `memory_limit`, from each process's assessment.

use std::collections::BTreeMap;

use tepui_schemas::units::{bytes, span};

use super::lives::{Life, have_ended};
use super::row::Place;
use super::{Finding, Kind, Urgency};
use crate::memory::{Assessment, MemoryVerdict};

/// The same hour that makes a leak a page.
const SOON_SECONDS: f64 = 3600.0;

/// A process, and whether the fault goes on in it.
type Affected<'a> = (&'a Assessment, bool);

/// `assessments` are of one service, the most urgent first. `evidence` is the SQL that shows them.
pub fn judge(service: &str, assessments: &[Assessment], evidence: &str) -> Vec<Finding> {
    fn life(of: &Assessment) -> Life<'_> {
        Life { labels: &of.labels, first: of.first_seen, last: of.last_seen, sightings: of.judgement.used.floors.len() }
    }
    let ended = have_ended(&assessments.iter().map(life).collect::<Vec<_>>());
    let running: Vec<&Assessment> =
        assessments.iter().zip(&ended).filter(|(_, ended)| !**ended).map(|(of, _)| of).collect();
    // A restart does not mend a leak. It goes on while its release runs, unless the processes that run it now are clear.
    let goes_on = |of: &Assessment, has_ended: bool| {
        let is_in_doubt =
            |heir: &&Assessment| matches!(heir.judgement.verdict, MemoryVerdict::Leak | MemoryVerdict::Inconclusive);
        !has_ended
            || running.iter().filter(|heir| heir.labels.get("release") == of.labels.get("release")).any(is_in_doubt)
    };

    let mut causes: BTreeMap<(Kind, Option<&str>), Vec<Affected>> = BTreeMap::new();
    for (of, &has_ended) in assessments.iter().zip(&ended) {
        if of.judgement.verdict == MemoryVerdict::Leak {
            causes.entry((Kind::Leak, of.growing_class())).or_default().push((of, goes_on(of, has_ended)));
        } else if of.page.is_some() {
            causes.entry((Kind::MemoryLimit, None)).or_default().push((of, !has_ended));
        }
    }
    let mut findings: Vec<Finding> =
        causes.iter().map(|((kind, _), processes)| found(*kind, service, processes)).collect();

    let (unjudged, judged): (Vec<&Assessment>, Vec<&Assessment>) =
        running.iter().partition(|of| of.judgement.verdict == MemoryVerdict::Inconclusive);
    if let Some(first) = unjudged.first() {
        let advice = first.missing().map_or("Record for longer.".into(), |missing| capture(&missing));
        let about = |kind, what: &str| {
            let text = format!("{what} cannot be judged{}. {}", place(&unjudged).in_words(), first.judgement.reason);
            spanning(Finding::undecided(kind, service, text, &advice), &unjudged)
        };
        findings.push(about(Kind::Leak, "A leak"));
        findings.extend(
            unjudged.iter().any(|of| of.page.is_none()).then(|| about(Kind::MemoryLimit, "The room in the heap")),
        );
    }
    let has_row = |findings: &[Finding], kind| findings.iter().any(|finding| finding.kind == kind);
    let processes = if judged.len() == 1 { "1 process".into() } else { format!("{} processes", judged.len()) };
    if !judged.is_empty() && !has_row(&findings, Kind::Leak) {
        findings.push(spanning(Finding::clear(Kind::Leak, service, format!("No leak in {processes}.")), &judged));
    }
    if !judged.is_empty() && !has_row(&findings, Kind::MemoryLimit) && !judged.iter().any(|of| is_running_out(of)) {
        let text = format!("No heap is near its limit, in {processes}.");
        findings.push(spanning(Finding::clear(Kind::MemoryLimit, service, text), &judged));
    }
    findings.into_iter().map(|finding| finding.shown_by(evidence)).collect()
}

/// A leak that is about to fill its heap is one finding, but the heap must not be called roomy beside it.
fn is_running_out(of: &Assessment) -> bool {
    of.page.is_some() || of.seconds_to_limit().is_some_and(|seconds| seconds < SOON_SECONDS)
}

/// `missing` is a noun phrase that starts with a capital.
fn capture(missing: &str) -> String {
    let (first, rest) = missing.split_at_checked(1).unwrap_or_default();
    format!("Capture {}{rest}", first.to_lowercase())
}

fn place(processes: &[&Assessment]) -> Place {
    processes.iter().map(|of| &of.labels).collect()
}

fn spanning(finding: Finding, processes: &[&Assessment]) -> Finding {
    let first_time = processes.iter().map(|of| of.run.first).min();
    Finding { first_time, last_time: processes.iter().map(|of| of.run.last).max(), ..finding.on(&place(processes)) }
}

fn found(kind: Kind, service: &str, processes: &[Affected]) -> Finding {
    let ongoing = processes.iter().any(|(_, goes_on)| *goes_on);
    let current: Vec<&Assessment> =
        processes.iter().filter(|(_, goes_on)| *goes_on == ongoing).map(|(of, _)| *of).collect();
    let (worst, hosts) = (current[0], place(&current).in_words());
    let urgency = if worst.page.is_some() { Urgency::Page } else { Urgency::Ticket };
    let slope = worst.judgement.line.map(|line| line.slope).filter(|_| kind == Kind::Leak);
    let (text, advice) = match (slope, &worst.page) {
        (Some(slope), _) => describe_leak(worst, slope, &hosts, ongoing),
        (None, page) => (
            format!("{}{hosts}.", page.as_deref().unwrap_or("The heap is near its limit").trim_end_matches('.')),
            "Raise the limit, or make the process keep less. `tepui memory` sizes the heap.".into(),
        ),
    };
    let name = worst.growing_class().filter(|_| kind == Kind::Leak).unwrap_or("heap");
    let finding = Finding::found(kind, urgency, service, name, text).advising(advice).closed_unless(ongoing);
    let finding = spanning(finding, &current);
    Finding { size: slope, scope: finding.release.clone().unwrap_or_default(), ..finding }
}

fn describe_leak(of: &Assessment, bytes_per_second: f64, hosts: &str, ongoing: bool) -> (String, String) {
    let class = of.growing_class().map(|class| format!(", as {class} grows")).unwrap_or_default();
    let end = match of.seconds_to_limit().zip(of.limit_bytes()).filter(|_| ongoing) {
        Some((..1.0, limit)) => format!(", and has reached its limit of {}", bytes(limit)),
        Some((seconds, limit)) => format!(", and reaches {} in {}", bytes(limit), span(seconds)),
        None => String::new(),
    };
    let rate = if bytes_per_second < 1024.0 {
        format!("{} an hour", bytes(3600.0 * bytes_per_second))
    } else {
        format!("{}/s", bytes(bytes_per_second))
    };
    let text = format!("The heap {} {rate}{hosts}{class}{end}.", if ongoing { "leaks" } else { "leaked" });
    let restart = if ongoing && of.page.is_some() { "Restart the process to gain time. " } else { "" };
    let next = match (of.growing_class(), of.missing()) {
        (Some(class), _) => format!("Find what keeps {class} alive."),
        (None, Some(missing)) => capture(&missing),
        (None, None) => "Take a heap dump to see what grows.".into(),
    };
    (text, format!("{restart}{next}"))
}
