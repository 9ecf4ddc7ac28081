//! Findings for someone who was just woken: the worst first, a sentence each, what to do, then what could not be judged.

use std::collections::BTreeMap;

use tepui_analysis::findings::{EvidenceKind, Finding, Kind, Status, Urgency};
use tepui_analysis::numbers::{listed, minute};
use tepui_schemas::units::span;

use crate::rows::visible;

/// What to capture for the kinds about which there is no row at all.
const MISSING: [(EvidenceKind, &str); 3] = [
    (
        EvidenceKind::Dumps,
        "Threads: only dumps can rule their faults out. Capture a few, with `jcmd PID Thread.print -l` or Go's `goroutine?debug=2`.",
    ),
    (EvidenceKind::Memory, "Memory: no collections from a GC log or JFR, no heap profiles and no .NET counters."),
    (EvidenceKind::Profiles, "Regressions: no earlier release to compare with. Give --base and --head, or --last."),
];

/// Files that were given no labels belong to the service `default`, which is not worth saying.
pub fn is_chosen(service: &str) -> bool {
    !matches!(service, "" | "default")
}

/// `Deadlock in checkout`
pub fn title(kind: Kind, service: &str) -> String {
    let (first, rest) = kind.noun().split_at(1);
    format!("{}{rest}{}", first.to_uppercase(), in_service(service))
}

fn in_service(service: &str) -> String {
    if is_chosen(service) { format!(" in {service}") } else { String::new() }
}

/// `since 2026-01-05 10:30 UTC, for 12 min`, or when it ended.
pub fn when(finding: &Finding) -> Option<String> {
    let (first, last) = finding.first_time.zip(finding.last_time)?;
    let seconds = first.seconds_until(last);
    Some(match (finding.ongoing, seconds >= 1.0) {
        (true, true) => format!("since {}, for {}", minute(first), span(seconds)),
        (true, false) => format!("seen {}", minute(last)),
        (false, true) => format!("last seen {}, after {}", minute(last), span(seconds)),
        (false, false) => format!("last seen {}", minute(last)),
    })
}

/// One finding, safe for a terminal.
pub fn paragraph(finding: &Finding) -> String {
    let advice = finding.advice.as_deref().map(|advice| format!("  To do: {advice}"));
    let lines = match finding.status {
        Status::Found => {
            let badge = match finding.urgency {
                Some(Urgency::Page) => "PAGE",
                Some(Urgency::Ticket) => "TICKET",
                None => "ENDED",
            };
            let release = finding.release.as_ref().map(|release| format!("release {release}"));
            let about = [Some(title(finding.kind, &finding.service)), release, when(finding)];
            let heading = format!("{badge}  {}", about.into_iter().flatten().collect::<Vec<_>>().join(", "));
            [Some(heading), Some(format!("  {}", finding.text)), advice]
        }
        Status::Undecided => {
            [Some(format!("Undecided{}: {}", in_service(&finding.service), finding.text)), advice, None]
        }
        Status::Clear => [Some(format!("Clear{}: {}", in_service(&finding.service), finding.text)), None, None],
    };
    lines.into_iter().flatten().map(|line| visible(&line).into_owned()).collect::<Vec<_>>().join("\n")
}

/// The text of `tepui diagnose`. `findings` come worst first.
pub fn text(findings: &[Finding]) -> String {
    let of = |status: Status| findings.iter().filter(move |finding| finding.status == status);
    let mut paragraphs: Vec<String> = of(Status::Found).map(paragraph).collect();
    if paragraphs.is_empty() {
        paragraphs.push(
            match (of(Status::Clear).next(), of(Status::Undecided).next()) {
                (Some(_), None) => "Nothing was found in what could be judged.",
                (Some(_), Some(_)) => "Nothing was found, but some of it could not be judged.",
                (None, _) => "Nothing here could be judged.",
            }
            .into(),
        );
    }
    // One gap in the evidence leaves several kinds undecided, and is told once.
    let mut first_kinds = BTreeMap::new();
    for finding in of(Status::Undecided) {
        if *first_kinds.entry((&finding.service, &finding.advice)).or_insert(finding.kind) == finding.kind {
            paragraphs.push(paragraph(finding));
        }
    }
    paragraphs.extend(cleared(of(Status::Clear).collect()));
    paragraphs.extend(not_looked_at(findings));
    paragraphs.join("\n\n") + "\n"
}

/// A line for each kind. It names the services if there are several.
fn cleared(findings: Vec<&Finding>) -> Option<String> {
    let mut lines = vec!["Clear".to_owned()];
    for &kind in Kind::ALL.iter().filter(|kind| !kind.is_incident()) {
        match findings.iter().filter(|finding| finding.kind == kind).collect::<Vec<_>>()[..] {
            [] => {}
            [only] if !is_chosen(&only.service) => lines.push(format!("  {}", only.text)),
            [only] => lines.push(format!("  {}: {}", only.service, only.text)),
            ref several => {
                let services: Vec<&str> = several.iter().map(|finding| finding.service.as_str()).collect();
                lines.push(format!("  No {} in {}.", kind.noun(), listed(&services, "or")));
            }
        }
    }
    lines.extend(cleared_incidents(&findings));
    (lines.len() > 1).then(|| lines.iter().map(|line| visible(line)).collect::<Vec<_>>().join("\n"))
}

/// One line for the services in which the same kinds are clear.
fn cleared_incidents(findings: &[&Finding]) -> Vec<String> {
    let mut kinds: BTreeMap<&str, Vec<Kind>> = BTreeMap::new();
    for finding in findings.iter().filter(|finding| finding.kind.is_incident()) {
        kinds.entry(&finding.service).or_default().push(finding.kind);
    }
    let mut services: BTreeMap<Vec<Kind>, Vec<&str>> = BTreeMap::new();
    for (service, kinds) in kinds {
        services.entry(kinds).or_default().extend(Some(service).filter(|service| is_chosen(service)));
    }
    let line = |(kinds, services): (Vec<Kind>, Vec<&str>)| {
        let mut nouns: Vec<&str> = kinds.iter().map(|kind| kind.noun()).collect();
        let last = nouns.pop().unwrap_or_default();
        let all = if nouns.is_empty() { last.into() } else { format!("{} or {last}", nouns.join(", ")) };
        let place = if services.is_empty() { String::new() } else { format!(" in {}", listed(&services, "or")) };
        format!("  No {all}{place}.")
    };
    services.into_iter().map(line).collect()
}

fn not_looked_at(findings: &[Finding]) -> Option<String> {
    if findings.iter().any(tepui_analysis::findings::presence::is_no_data) {
        return None;
    }
    let has_no_row = |evidence| findings.iter().all(|finding| finding.kind.evidence() != Some(evidence));
    let lines: Vec<String> =
        MISSING.iter().filter(|(it, _)| has_no_row(*it)).map(|(_, text)| format!("  {text}")).collect();
    (!lines.is_empty()).then(|| format!("Not looked at\n{}", lines.join("\n")))
}

#[cfg(test)]
mod tests {
    use tepui_analysis::findings::worst_first;
    use tepui_schemas::Timestamp;

    use super::*;

    #[test]
    fn the_worst_comes_first_and_what_could_not_be_judged_follows() {
        let (start, end) = (Timestamp::from_seconds(1_767_614_400), Timestamp::from_seconds(1_767_615_120));
        let found =
            |kind, urgency, text: &str| Finding::found(kind, urgency, "shop", "", text.into()).during(start, end);
        let mut findings = vec![
            Finding::clear(Kind::Deadlock, "cart", "No deadlock in 3 dumps.".into()),
            Finding::undecided(Kind::Leak, "cart", "A leak cannot be judged.".into(), "Record for longer."),
            found(Kind::Deadlock, Urgency::Page, "2 threads were deadlocked.").closed_unless(false),
            found(Kind::Contention, Urgency::Ticket, "7 threads wait for \u{1b}[2JLedger.").advising("Shorten it."),
            found(Kind::Leak, Urgency::Page, "The heap leaks 1.0 MiB/s."),
        ];
        worst_first(&mut findings);
        insta::assert_snapshot!(text(&findings));
    }
}
