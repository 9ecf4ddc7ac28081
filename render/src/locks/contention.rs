//! The rows of `contention` as ranked lists, one for each kind of evidence.

use super::draw::lock;
use super::name;
use crate::rows::{Row, Rows, counted, number, percent};

const MOST_ROWS: usize = 8;

const HEADINGS: [(&str, &str); 3] = [
    ("dump", "Contention in dumps, by where the holder took the lock"),
    ("holder", "Contention in profiles, by the holder's site"),
    ("waiter", "Contention in profiles, seen from the waiter's side"),
];

pub(super) fn sections(contention: &Rows) -> impl Iterator<Item = String> {
    HEADINGS.into_iter().filter_map(|(seen_from, heading)| {
        let rows = ranked(contention, seen_from);
        let whole: f64 = rows.iter().map(|&row| weight(row)).sum();
        let mut lines = vec![heading.to_owned()];
        lines.extend(rows.iter().take(MOST_ROWS).map(|&row| entry(row, whole)));
        if let Some(rest) = rows.get(MOST_ROWS..).filter(|rest| !rest.is_empty()) {
            let share = share(rest.iter().map(|&row| weight(row)).sum(), whole);
            let rest = counted(rest.len(), "more site");
            lines.push(format!("  Left out: {rest}, with {share} between them. `--view contention` lists them."));
        }
        (!rows.is_empty()).then(|| lines.join("\n"))
    })
}

/// The site to look at first, if the dumps name one.
pub(super) fn culprit(contention: &Rows) -> Option<String> {
    let rows = ranked(contention, "dump");
    let (&first, whole) = (rows.first()?, rows.iter().map(|&row| weight(row)).sum());
    let site = name(first.text("holder_site")?);
    Some(format!("{} of all the waiting is behind {site}, which holds {}.", share(weight(first), whole), lock(first)))
}

fn ranked<'a>(contention: &'a Rows, seen_from: &str) -> Vec<Row<'a>> {
    let mut rows: Vec<_> =
        contention.iter().filter(|row| row.text("seen_from").unwrap_or("dump") == seen_from).collect();
    rows.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
    rows
}

/// Time lost where the source measures it, and otherwise the number of waits.
fn weight(row: Row) -> f64 {
    row.number("wait_seconds").or(row.number("waits")).unwrap_or(0.0)
}

fn share(part: f64, whole: f64) -> String {
    percent(if whole > 0.0 { part / whole } else { 0.0 })
}

fn entry(row: Row, whole: f64) -> String {
    let count = |column| row.number(column).map(|count| count as usize).filter(|&count| count > 0);
    let mostly = if count("waits") == Some(1) { "" } else { "most often " };
    let facts = [
        row.number("wait_seconds").map(|seconds| format!("{} s", number(seconds))),
        count("waits").map(|waits| counted(waits, "wait")),
        count("max_waiters").filter(|&most| most > 1).map(|most| format!("up to {} at once", number(most as f64))),
        count("dumps").filter(|&dumps| dumps > 1).map(|dumps| counted(dumps, "dump")),
        count("hosts").filter(|&hosts| hosts > 1).map(|hosts| counted(hosts, "host")),
        row.text("waiter_site").map(|site| format!("{mostly}waiting in {}", name(site))),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    let cause = match row.text("holder_site") {
        Some(site) => format!("{} holds {}", name(site), lock(row)),
        None => format!("{}, with no site for its holder", lock(row)),
    };
    format!("  {:>7}  {cause}\n           {}", share(weight(row), whole), facts.join(", "))
}
