//! The rows of `contention` as ranked lists, one for each kind of evidence.

use tepui_analysis::locks::{ContentionRow, SeenFrom};
use tepui_schemas::units::span;

use super::draw::lock;
use super::name;
use crate::rows::{counted, number, percent};

const MOST_ROWS: usize = 8;

const HEADINGS: [(SeenFrom, &str); 3] = [
    (SeenFrom::Dump, "Contention in dumps, by where the holder took the lock"),
    (SeenFrom::Holder, "Contention in profiles, by the holder's site"),
    (SeenFrom::Waiter, "Contention in profiles, seen from the waiter's side"),
];

pub(super) fn sections(contention: &[ContentionRow]) -> Vec<String> {
    let mut sections = Vec::new();
    for (seen_from, heading) in HEADINGS {
        let rows = ranked(contention, seen_from);
        let whole = total(&rows);
        let mut lines = vec![heading.to_owned()];
        lines.extend(rows.iter().take(MOST_ROWS).map(|row| entry(row, whole)));
        if let Some(rest) = rows.get(MOST_ROWS..).filter(|rest| !rest.is_empty()) {
            let (share, rest) = (share(total(rest), whole), counted(rest.len(), "more site"));
            lines.push(format!("  Left out: {rest}, with {share} between them. `--view contention` lists them."));
        }
        sections.extend((!rows.is_empty()).then(|| lines.join("\n")));
    }
    sections
}

/// The site to look at first, if the dumps name one.
pub(super) fn culprit(contention: &[ContentionRow]) -> Option<String> {
    let rows = ranked(contention, SeenFrom::Dump);
    let first = rows.first()?;
    let (share, site) = (share(weight(first), total(&rows)), name(first.holder_site.as_deref()?));
    Some(format!("{share} of all the waiting is behind {site}, which holds {}.", lock(&first.lock_class)))
}

fn ranked(contention: &[ContentionRow], seen_from: SeenFrom) -> Vec<&ContentionRow> {
    let mut rows: Vec<_> = contention.iter().filter(|row| row.seen_from == seen_from).collect();
    rows.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    rows
}

/// Time lost where the source measures it, and otherwise the number of waits.
fn weight(row: &ContentionRow) -> f64 {
    row.wait_seconds.unwrap_or(row.waits as f64)
}

fn total(rows: &[&ContentionRow]) -> f64 {
    rows.iter().map(|row| weight(row)).sum()
}

fn share(part: f64, whole: f64) -> String {
    percent(if whole > 0.0 { part / whole } else { 0.0 })
}

fn entry(row: &ContentionRow, whole: f64) -> String {
    let several = |count: i64, noun: &str| (count > 1).then(|| counted(count as usize, noun));
    let mostly = if row.waits == 1 { "" } else { "most often " };
    let facts = [
        row.wait_seconds.map(span),
        (row.waits > 0).then(|| counted(row.waits as usize, "wait")),
        row.max_waiters.filter(|&most| most > 1).map(|most| format!("up to {} at once", number(most as f64))),
        several(row.dumps, "dump"),
        several(row.hosts, "host"),
        row.waiter_site.as_deref().map(|site| format!("{mostly}waiting in {}", name(site))),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    let cause = match &row.holder_site {
        Some(site) => format!("{} holds {}", name(site), lock(&row.lock_class)),
        None => format!("{}, with no site for its holder", lock(&row.lock_class)),
    };
    format!("  {:>7}  {cause}\n           {}", share(weight(row), whole), facts.join(", "))
}
