//! Names the field that keeps a leak or a full heap alive, from the summaries of heap dumps.
//!
//! A dump shows what is kept, and never that it grows. So it adds to the rows that other evidence gave, and makes none.

use tepui_schemas::Stack;
use tepui_schemas::heap::HeapSummary;

use super::{Finding, Kind, Status};
use crate::app_frames::OwnCode;
use crate::heap::{HeapSuspectRow, stored_summary, suspects};
use crate::stacks::{Group, Weights};

/// One dump cannot tell a leak from a large cache, so a second suspect is named too.
const NAMED: usize = 2;

/// `dumps` are one service's `retained` samples, with a group for each dump, by [`LABELS`](super::recorded::LABELS).
pub fn name_retainers(dumps: &Weights<1>, own_code: &OwnCode, findings: &mut [Finding]) {
    let by_process = Vec::from_iter(dumps.sides[0].groups.chunk_by(|a, b| a.values == b.values));
    for finding in findings.iter_mut().filter(|finding| is_about_the_heap(finding)) {
        let best = by_process.iter().max_by_key(|own| (is_from(&own[0], finding), own[own.len() - 1].time));
        let Some(own) = best.filter(|own| runs_its_release(&own[0], finding)) else {
            continue;
        };
        let mut rows = suspects_of(own, &dumps.stacks, own_code);
        // The histograms' class tells the leak from whatever else is large, and so does the shape of a known mistake.
        let is_leak = finding.kind == Kind::Leak;
        rows.sort_by_key(|row| (finding.name.as_ref() != Some(&row.class), is_leak && row.pattern.is_none()));
        let Some(first) = rows.first() else { continue };
        let whose = if is_from(&own[0], finding) { "its heap dump" } else { "a heap dump of another process" };
        let told = Vec::from_iter(rows.iter().take(NAMED).map(|row| row.text.as_str())).join(" ");
        finding.text += &format!(" From {whose}: {told}");
        if finding.is_found() {
            finding.site = Some(first.field.clone());
            finding.advice = advice(finding, first).or(finding.advice.take());
        }
    }
}

fn is_about_the_heap(finding: &Finding) -> bool {
    let is_outside = matches!(finding.name.as_deref(), Some("metaspace" | "native"));
    match (finding.kind, finding.status) {
        (Kind::Leak, Status::Found | Status::Undecided) | (Kind::MemoryLimit, Status::Found) => !is_outside,
        (Kind::GcThrash, Status::Found) => finding.has_symptom(Kind::MemoryLimit),
        _ => false,
    }
}

/// A dump that was written to a folder often has no `instance`, or no labels at all.
fn is_from(dump: &Group, finding: &Finding) -> bool {
    let [host, instance, _] = &dump.values[..] else { return false };
    let agrees = |ours: &str, theirs: &str| ours.is_empty() || theirs.is_empty() || ours == theirs;
    let mut processes = finding.processes.iter().filter_map(|process| process.rsplit_once('/'));
    let is_there = finding.processes.is_empty() || processes.any(|(on, it)| agrees(host, on) && agrees(instance, it));
    is_there && runs_its_release(dump, finding)
}

fn runs_its_release(dump: &Group, finding: &Finding) -> bool {
    dump.values
        .last()
        .is_some_and(|release| release.is_empty() || finding.release.as_ref().is_none_or(|its| its == release))
}

/// The suspects of what grew between one process's dumps, or else those of its last.
fn suspects_of(own: &[Group], stacks: &[Stack], own_code: &OwnCode) -> Vec<HeapSuspectRow> {
    let summary = |dump: &Group| stored_summary(dump, stacks);
    let Some((last, earlier)) = own.split_last() else { return Vec::new() };
    let smallest =
        earlier.iter().filter(|dump| dump.total() < last.total()).min_by(|a, b| a.total().total_cmp(&b.total()));
    let last = summary(last);
    let since =
        |base: Option<HeapSummary>| suspects(&last, base.as_ref(), |name| own_code.has_class(name), &|_| Vec::new());
    smallest.map(|base| since(Some(summary(base)))).filter(|rows| !rows.is_empty()).unwrap_or_else(|| since(None))
}

fn advice(finding: &Finding, suspect: &HeapSuspectRow) -> Option<String> {
    let restart = if finding.urgency == Some(super::Urgency::Page) { "Restart the process to gain time. " } else { "" };
    let fix =
        suspect.advice.clone().unwrap_or_else(|| format!("Find out why {} keeps them, and bound it.", suspect.field));
    (finding.kind == Kind::Leak).then(|| format!("{restart}{fix}"))
}

#[cfg(test)]
mod tests {
    use tepui_schemas::{Labels, Timestamp};

    use super::*;
    use crate::app_frames::AppFrames;
    use crate::findings::Urgency;
    use crate::stacks::{SideWeights, Weight};

    /// Each dump as its host, its release, and the MiB of sessions beside 60 MiB of prices.
    fn named(dumps: &[(&str, &str, f64)]) -> Finding {
        let stacks =
            ["shop.Prices.ALL;shop.Price", "shop.Sessions.ALL;shop.Session"].map(|it| Stack::from_names(it.split(';')));
        let weight = |stack, mib: f64| Weight { stack, value: mib * 1_048_576.0, count: Some(1000 * mib as i64) };
        let group = |(&(host, release, sessions), second): (&(&str, &str, f64), i64)| Group {
            values: [host, "", release].map(String::from).into(),
            time: Some(Timestamp::from_seconds(second)),
            weights: vec![weight(0, 60.0), weight(1, sessions)],
        };
        let sides = [SideWeights { unit: "bytes".into(), groups: dumps.iter().zip(0..).map(group).collect() }];
        let labels: Labels = [("host", "a"), ("instance", "7"), ("release", "2")].into_iter().collect();
        let leak = Finding::found(Kind::Leak, Urgency::Ticket, "shop", "heap", "It leaks.".into());
        let mut findings = [leak.on(&[&labels].into_iter().collect())];
        name_retainers(&Weights { stacks: stacks.into(), sides }, &AppFrames::default().of("shop"), &mut findings);
        findings[0].clone()
    }

    #[test]
    fn one_dump_names_both_large_fields_and_two_name_the_one_that_grew() {
        let of_one = named(&[("a", "2", 40.0)]);
        assert!(
            of_one.text.contains("`Prices.ALL`") && of_one.text.contains("`Sessions.ALL` keeps 40,000"),
            "{}",
            of_one.text
        );
        let of_two = named(&[("a", "2", 10.0), ("a", "2", 40.0)]);
        assert_eq!((of_two.site.as_deref(), of_two.text.contains("Prices")), (Some("shop.Sessions.ALL"), false));
    }

    #[test]
    fn another_process_speaks_only_for_its_own_release() {
        assert!(named(&[("b", "2", 90.0)]).text.starts_with("It leaks. From a heap dump of another process"));
        assert_eq!(named(&[("a", "1", 90.0)]).text, "It leaks.");
    }
}
