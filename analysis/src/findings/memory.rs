//! `leak` and `memory_limit`, from each process's assessment.

use std::collections::BTreeMap;

use tepui_schemas::Selector;
use tepui_schemas::rows::literal;
use tepui_schemas::units::{bytes, span};

use super::lives::{Life, have_ended};
use super::row::Place;
use super::{Finding, Kind, Urgency, pauses};
use crate::memory::{Area, Assessment, MemoryVerdict, leak_rate};
use crate::numbers::listed;

/// The same hour that makes a leak a page.
const SOON_SECONDS: f64 = 3600.0;

/// A process, and whether the fault goes on in it.
type Affected<'a> = (&'a Assessment, bool);

/// `assessments` are of the one service that `selector` picks, the most urgent first.
pub fn judge(service: &str, selector: &Selector, assessments: &[Assessment]) -> Vec<Finding> {
    fn life(of: &Assessment) -> Life<'_> {
        Life { labels: &of.labels, first: of.first_seen, last: of.last_seen, sightings: of.judgement.used.floors.len() }
    }
    // The agent reads every JVM's size. Without a GC log that can show a fault, but leaves no question open.
    let has_a_say =
        |of: &&Assessment| of.run.collections.is_some() || of.run.footprint.is_none() || of.urgency().is_some();
    let assessments: Vec<&Assessment> = assessments.iter().filter(has_a_say).collect();
    let ended = have_ended(&assessments.iter().map(|of| life(of)).collect::<Vec<_>>());
    let all: Vec<(&Assessment, bool)> = assessments.into_iter().zip(ended).collect();
    let running: Vec<&Assessment> = all.iter().filter(|(_, has_ended)| !has_ended).map(|(of, _)| *of).collect();
    // A restart does not mend a leak. It goes on while its release runs, unless the processes that run it now are clear.
    let goes_on = |of: &Assessment, has_ended: bool| {
        let is_in_doubt =
            |heir: &&Assessment| matches!(heir.judgement.verdict, MemoryVerdict::Leak | MemoryVerdict::Inconclusive);
        !has_ended
            || running.iter().filter(|heir| heir.labels.get("release") == of.labels.get("release")).any(is_in_doubt)
    };

    let mut causes: BTreeMap<(Kind, Area, Option<&str>), Vec<Affected>> = BTreeMap::new();
    for &(of, has_ended) in &all {
        if of.judgement.is_leak() {
            let cause = (Kind::Leak, of.judgement.area, of.growing_class());
            causes.entry(cause).or_default().push((of, goes_on(of, has_ended)));
        } else if let Some(shortage) = of.shortage.as_ref().filter(|_| has_ended || !pauses::thrashes(of)) {
            causes.entry((Kind::MemoryLimit, shortage.area, None)).or_default().push((of, !has_ended));
        }
    }
    let mut findings: Vec<Finding> =
        causes.iter().map(|((kind, ..), processes)| found(*kind, service, processes)).collect();
    findings.extend(not_found(service, &running, &findings));
    let evidence = format!("SELECT * FROM memory({})", literal(selector));
    findings
        .into_iter()
        .map(|finding| finding.shown_by(&evidence))
        .chain(pauses::judge(service, selector, &all))
        .collect()
}

fn not_found(service: &str, running: &[&Assessment], found: &[Finding]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let (unjudged, judged): (Vec<&Assessment>, Vec<&Assessment>) =
        running.iter().partition(|of| of.judgement.verdict == MemoryVerdict::Inconclusive);
    if let Some(first) = unjudged.first() {
        let advice = first.missing().map_or("Record for longer.".into(), |missing| capture(&missing));
        let about = |kind, what: &str| {
            let text = format!("{what} cannot be judged{}. {}", place(&unjudged).in_words(), first.judgement.reason);
            spanning(Finding::undecided(kind, service, text, &advice), &unjudged)
        };
        findings.push(about(Kind::Leak, "A memory leak"));
        findings.extend(
            unjudged.iter().any(|of| of.shortage.is_none()).then(|| about(Kind::MemoryLimit, "The room in the heap")),
        );
    }
    let may_be_clear = |kind| !judged.is_empty() && !found.iter().chain(&findings).any(|finding| finding.kind == kind);
    let (has_no_leak, has_room) = (may_be_clear(Kind::Leak), may_be_clear(Kind::MemoryLimit));
    let within = processes(judged.len());
    if has_no_leak {
        let seen = Area::ALL.iter().filter(|area| judged.iter().all(|of| of.examined.contains(area)));
        let text =
            format!("There is no leak in {} of {within}.", listed(&Vec::from_iter(seen.map(|area| area.noun())), "or"));
        findings.push(spanning(Finding::clear(Kind::Leak, service, text), &judged));
    }
    // A leak that is about to fill its heap is one finding, but the heap must not be called roomy beside it.
    let is_tight = |of: &&Assessment| of.is_running_out() || of.seconds_to_limit().is_some_and(|it| it < SOON_SECONDS);
    if has_room && !running.iter().any(is_tight) {
        let text = format!("No heap is near its limit, in {within}.");
        findings.push(spanning(Finding::clear(Kind::MemoryLimit, service, text), &judged));
    }
    findings
}

pub(super) fn processes(count: usize) -> String {
    if count == 1 { "1 process".into() } else { format!("{count} processes") }
}

/// A leak has filled what it grows in, so the collector's troubles follow from it.
pub(super) fn is_explained_by_a_leak(of: &Assessment) -> bool {
    let is_that_run = std::ptr::eq(of.paused_run(), &of.run);
    of.judgement.is_leak()
        && is_that_run
        && (of.shortage.is_some() || of.run.has_run_out() || (of.is_running_out() && pauses::thrashes(of)))
}

/// `missing` is a noun phrase that starts with a capital.
fn capture(missing: &str) -> String {
    let (first, rest) = missing.split_at_checked(1).unwrap_or_default();
    format!("Capture {}{rest}", first.to_lowercase())
}

pub(super) fn place(processes: &[&Assessment]) -> Place {
    processes.iter().map(|of| &of.labels).collect()
}

pub(super) fn spanning(finding: Finding, processes: &[&Assessment]) -> Finding {
    let first_time = processes.iter().map(|of| of.run.first).min();
    Finding { first_time, last_time: processes.iter().map(|of| of.run.last).max(), ..finding.on(&place(processes)) }
}

fn found(kind: Kind, service: &str, processes: &[Affected]) -> Finding {
    let ongoing = processes.iter().any(|(_, goes_on)| *goes_on);
    let current: Vec<&Assessment> =
        processes.iter().filter(|(_, goes_on)| *goes_on == ongoing).map(|(of, _)| *of).collect();
    let worst = current.iter().copied().find(|of| of.is_running_out()).unwrap_or(current[0]);
    let hosts = place(&current).in_words();
    let urgency = if worst.is_running_out() { Urgency::Page } else { Urgency::Ticket };
    let slope = worst.judgement.line.map(|line| line.slope).filter(|_| kind == Kind::Leak);
    let (name, (text, advice)) = match &worst.shortage {
        Some(shortage) if kind == Kind::MemoryLimit => {
            let text = format!("{}{hosts}.", shortage.text.trim_end_matches('.'));
            let (name, advice) = match shortage.area {
                Area::Metaspace => ("metaspace", "Raise -XX:MaxMetaspaceSize, or load fewer classes."),
                _ => ("heap", "Raise the limit, or make the process keep less. `tepui memory` sizes the heap."),
            };
            (name, (text, advice.into()))
        }
        _ => (worst.growing_class().unwrap_or(worst.judgement.area.as_str()), describe_leak(worst, &hosts, ongoing)),
    };
    let has = |symptom| current.iter().any(|of| is_explained_by_a_leak(of) && pauses::fault(symptom, of).is_some());
    let finding = Finding::found(kind, urgency, service, name, text).advising(advice).closed_unless(ongoing);
    let finding = spanning(finding, &current).explaining([Kind::GcThrash, Kind::LongPauses].map(|it| (it, has(it))));
    Finding { size: slope, scope: finding.release.clone().unwrap_or_default(), ..finding }
}

fn describe_leak(of: &Assessment, hosts: &str, ongoing: bool) -> (String, String) {
    let judgement = &of.judgement;
    let class = of.growing_class().map(|class| format!(", as {class} grows")).unwrap_or_default();
    let (what, is_ahead) =
        (if of.has_a_stated_limit() { "limit" } else { "present size" }, ongoing && of.is_latest(&of.run));
    let end = match of.seconds_to_limit().zip(of.limit_bytes()).filter(|_| is_ahead && of.shortage.is_none()) {
        Some((..1.0, limit)) => format!(", and has reached its {what} of {}", bytes(limit)),
        Some((seconds, limit)) => format!(", and reaches its {what} of {} in {}", bytes(limit), span(seconds)),
        None => String::new(),
    };
    let rate = leak_rate(judgement.line.map_or(0.0, |line| line.slope));
    let subject = match judgement.area {
        Area::Heap => "The heap",
        Area::Metaspace => "The metaspace",
        Area::Native => "Native memory",
    };
    let (verb, about) = (if ongoing { "leaks" } else { "leaked" }, if judgement.is_loose() { "about " } else { "" });
    let mut sentences = vec![format!("{subject} {verb} {about}{rate}{hosts}{class}{end}.")];
    sentences.extend(judgement.detail.clone());
    sentences.extend(of.shortage.as_ref().filter(|_| ongoing).map(|shortage| shortage.text.clone()));
    let thrash = pauses::fault(Kind::GcThrash, of).filter(|_| is_explained_by_a_leak(of));
    sentences.extend(thrash.map(|thrash| thrash.headline + "."));
    let restart = if ongoing && of.is_running_out() { "Restart the process to gain time. " } else { "" };
    let next = match (of.growing_class(), of.missing()) {
        (Some(class), _) => format!("Find what keeps {class} alive."),
        (None, Some(missing)) => capture(&missing),
        (None, None) => "`tepui heap` shows what a heap dump keeps, and through which fields.".into(),
    };
    (sentences.join(" "), format!("{restart}{next}"))
}
