//! The text of `tepui locks`: the verdict, then deadlocks, then who holds up whom, then contention. However large
//! the fleet, it stays within a few screens and says what it left out.

mod contention;
mod draw;
mod knots;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use crate::rows::{Rows, counted, number, visible};
use knots::{Dump, Knot, Shape};

const MOST_PICTURES: usize = 5;
const MOST_NAMES: usize = 3;
const LONGEST_NAME: usize = 120;

/// `chains` and `contention` are the rows of the functions of those names. `examined` has a `service` and a count
/// of its `dumps` in each row, since a dump in which nobody waits leaves no trace in the other two.
pub fn text(chains: &Rows, contention: &Rows, examined: &Rows) -> String {
    let dumps = Dump::all(chains);
    let mut dumps_of: BTreeMap<&str, usize> = BTreeMap::new();
    dumps.iter().for_each(|dump| *dumps_of.entry(dump.service).or_default() += 1);
    for row in examined.iter() {
        let count = dumps_of.entry(row.text("service").unwrap_or_default()).or_default();
        *count = (*count).max(row.number("dumps").unwrap_or(0.0) as usize);
    }

    let (deadlocks, queues): (Vec<_>, Vec<_>) =
        pictures(&dumps).into_iter().partition(|p| p.worst.shape == Shape::Cycle);
    let mut paragraphs = vec![verdict(&dumps, dumps_of.values().sum(), contention)];
    for (pictures, word) in [(deadlocks, "Deadlock"), (queues, "Queue")] {
        for (place, picture) in pictures.iter().take(MOST_PICTURES).enumerate() {
            let heading = picture.heading(dumps_of[picture.dump.service]);
            paragraphs.push(format!("{word} {}: {heading}\n{}", place + 1, draw::knot(picture.dump, &picture.worst)));
        }
        if pictures.len() > MOST_PICTURES {
            let rest = counted(pictures.len() - MOST_PICTURES, &format!("smaller {}", word.to_lowercase()));
            paragraphs.push(format!("Left out: {rest}. `--view chains` lists every thread."));
        }
    }
    paragraphs.extend(contention::sections(contention));
    paragraphs.join("\n\n") + "\n"
}

fn verdict(dumps: &[Dump], examined: usize, contention: &Rows) -> String {
    let worst = |count: fn(&Dump) -> usize| {
        let affected: Vec<_> = dumps.iter().filter(|dump| count(dump) > 0).collect();
        let threads = counted(affected.iter().map(|dump| count(dump)).max()?, "thread");
        let services: BTreeSet<_> = affected.iter().map(|dump| dump.service).filter(|name| is_chosen(name)).collect();
        let place = if services.is_empty() {
            String::new()
        } else {
            format!(" in {}", some_of(services.into_iter().map(name)))
        };
        Some(match examined {
            1 => (place, threads),
            _ => (format!("{place}, in {}", out_of(affected.len(), examined)), format!("up to {threads}")),
        })
    };
    let ownerless = dumps.iter().any(Dump::has_ownerless_wait);
    let mut lines = vec![match (worst(|dump| dump.deadlocked()), worst(|dump| dump.waiting())) {
        (Some((place, threads)), _) => format!("DEADLOCK{place}: {threads} stuck for good."),
        (None, Some((place, threads))) => {
            let finding = if ownerless { "No deadlock is visible" } else { "No deadlock" };
            format!("{finding}. Contention{place}: {threads} waiting for a lock.")
        }
        (None, None) if examined > 0 => format!("No thread waits for a lock in {}.", counted(examined, "dump")),
        (None, None) => "There are no thread dumps here, so deadlocks cannot be seen.".into(),
    }];
    // Straight after a deadlock, the busiest site would read as its cause.
    if dumps.iter().all(|dump| dump.deadlocked() == 0) {
        lines.extend(contention::culprit(contention));
    }
    if ownerless {
        lines.push(
            "A lock has no visible owner, so a cycle could run through it. \
             It may be a read lock or in hand-over; `jstack -l` shows more owners."
                .into(),
        );
    }
    lines.join("\n")
}

/// Knots of one service that involve the same locks and sites, whichever threads happen to be in them.
struct Picture<'a> {
    worst: Knot<'a>,
    /// The one that holds `worst`.
    dump: &'a Dump<'a>,
    dumps: BTreeSet<&'a str>,
    hosts: BTreeSet<&'a str>,
    knots: usize,
    waits: usize,
}

/// Most waits first.
fn pictures<'a>(dumps: &'a [Dump<'a>]) -> Vec<Picture<'a>> {
    let mut found: BTreeMap<_, Vec<(&Dump, Knot)>> = BTreeMap::new();
    for dump in dumps {
        for mut knot in dump.knots() {
            found.entry((dump.service, knot.shape, std::mem::take(&mut knot.locks))).or_default().push((dump, knot));
        }
    }
    let merge = |alike: Vec<(&'a Dump, Knot<'a>)>| {
        let dumps = alike.iter().map(|(dump, _)| dump.id).collect();
        let hosts = alike.iter().map(|(dump, _)| dump.host).filter(|host| !host.is_empty()).collect();
        let (knots, waits) = (alike.len(), alike.iter().map(|(_, knot)| knot.waiting).sum());
        let (dump, worst) = alike.into_iter().max_by_key(|(dump, knot)| (knot.waiting, dump.time))?;
        Some(Picture { worst, dump, dumps, hosts, knots, waits })
    };
    let mut pictures: Vec<_> = found.into_values().filter_map(merge).collect();
    pictures.sort_by_key(|picture| std::cmp::Reverse(picture.waits));
    pictures
}

impl Picture<'_> {
    fn heading(&self, examined: usize) -> String {
        let up_to = if self.knots > 1 { "up to " } else { "" };
        let mut heading = format!("{up_to}{}", counted(self.worst.waiting, "thread"));
        if is_chosen(self.dump.service) {
            heading += &format!(" of {}", name(self.dump.service));
        }
        if examined > 1 {
            heading += &format!(", in {}", out_of(self.dumps.len(), examined));
        }
        if self.knots > self.dumps.len() {
            heading += &format!(", {} in all", counted(self.knots, "time"));
        }
        if !self.hosts.is_empty() {
            heading += &format!(", on {}", some_of(self.hosts.iter().map(|host| name(host))));
        }
        if examined > 1 && !self.dump.time.is_empty() {
            let host = if self.hosts.len() > 1 { format!(" on {}", name(self.dump.host)) } else { String::new() };
            heading += &format!("\n  At its worst, {}{host}:", name(self.dump.time));
        }
        heading
    }
}

/// Files that were given no labels belong to the service `default`, which is not worth saying.
fn is_chosen(service: &str) -> bool {
    !matches!(service, "" | "default")
}

fn out_of(some: usize, all: usize) -> String {
    format!("{} of {}", number(some as f64), counted(all, "dump"))
}

fn name(text: &str) -> String {
    match text.char_indices().nth(LONGEST_NAME) {
        Some((cut, _)) => format!("{}…", visible(&text[..cut])),
        None => visible(text).into_owned(),
    }
}

/// `a, b, c and 8 more`.
fn some_of(names: impl ExactSizeIterator<Item = String>) -> String {
    let rest = names.len().saturating_sub(MOST_NAMES);
    let first = names.take(MOST_NAMES).collect::<Vec<_>>().join(", ");
    if rest > 0 { format!("{first} and {} more", number(rest as f64)) } else { first }
}
