//! Draws one knot with box characters, within a budget of lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::knots::{Dump, Knot, Shape};
use super::{name, some_of};
use crate::rows::{Row, counted};

const MOST_ON_CYCLE: usize = 8;
/// For the trees. This also bounds the recursion that draws them, since each level adds a line.
const MOST_LINES: usize = 16;

pub(super) fn knot(dump: &Dump, knot: &Knot) -> String {
    let mut sketch = Sketch { dump, lines: Vec::new(), limit: MOST_LINES, shown: 0 };
    match knot.shape {
        Shape::Cycle => sketch.cycle(&knot.roots),
        Shape::Held => sketch.holder("", knot.roots[0]),
        Shape::Ownerless => {
            sketch.lines.push(format!("  No visible owner holds {}", lock(dump.threads[knot.roots[0]])));
            sketch.waiters("  ", &knot.roots);
        }
    }
    if sketch.shown < knot.waiting {
        let rest = counted(knot.waiting - sketch.shown, "more thread");
        sketch.lines.push(format!("  Left out: {rest}. `--view chains` lists them."));
    }
    sketch.lines.join("\n")
}

struct Sketch<'a> {
    dump: &'a Dump<'a>,
    lines: Vec<String>,
    limit: usize,
    /// Waiting threads that have been drawn or counted.
    shown: usize,
}

impl Sketch<'_> {
    fn cycle(&mut self, cycle: &[usize]) {
        for (place, &at) in cycle.iter().take(MOST_ON_CYCLE).enumerate() {
            let row = self.dump.threads[at];
            self.lines.push(format!(
                "  {} {}{}",
                if place == 0 { "┌─▶" } else { "│  " },
                thread(row),
                doing("waits", row)
            ));
            self.lines.push(format!("  │     for {}{} by", lock(row), taken(row).unwrap_or(", held".into())));
            self.shown += 1;
        }
        if cycle.len() > MOST_ON_CYCLE {
            self.lines
                .push(format!("  │   … {}, the last waiting for", counted(cycle.len() - MOST_ON_CYCLE, "more thread")));
            self.shown = cycle.len();
        }
        self.lines.push(format!("  └── {}", thread(self.dump.threads[cycle[0]])));
        self.limit += self.lines.len();
        for &at in cycle.iter().filter(|&&at| self.dump.behind[at] > 0) {
            self.holder("Stuck behind ", at);
        }
    }

    fn holder(&mut self, lead_in: &str, at: usize) {
        if self.lines.len() + 3 <= self.limit {
            self.lines.push(format!("  {lead_in}{}", thread(self.dump.threads[at])));
            self.locks("  ", at);
        }
    }

    /// The locks of `holder` that others want, each with its waiters.
    fn locks(&mut self, indent: &str, holder: usize) {
        let by_lock = |row: Row<'_>, _| ["lock_class", "lock_id"].map(|column| row.text(column).map(str::to_owned));
        let groups = self.grouped(&self.dump.waiters[holder], by_lock);
        for (place, group) in groups.iter().enumerate() {
            let row = self.dump.threads[group[0]];
            let text = format!("holds {}{}", lock(row), taken(row).unwrap_or_default());
            let Some(deeper) = self.branch(indent, place + 1 == groups.len(), 2, &text) else { return };
            self.waiters(&deeper, group);
        }
    }

    /// Waiters at one site share a line, unless others wait for them in turn.
    fn waiters(&mut self, indent: &str, waiters: &[usize]) {
        let dump = self.dump;
        let by_site =
            |row: Row<'_>, at| (row.text("waiter_site").map(str::to_owned), (dump.behind[at] > 0).then_some(at));
        let groups = self.grouped(waiters, by_site);
        for (place, group) in groups.iter().enumerate() {
            let row = dump.threads[group[0]];
            let together = || counted(group.len(), "thread") + &doing("wait", row);
            let text = match group.len() {
                1 => thread(row) + &doing("waits", row),
                _ if row.text("thread").is_none() && row.integer("thread_id").is_none() => together(),
                _ => format!("{}: {}", together(), some_of(group.iter().map(|&at| thread(dump.threads[at])))),
            };
            let Some(deeper) = self.branch(indent, place + 1 == groups.len(), 1, &text) else { return };
            self.shown += group.len();
            self.locks(&deeper, group[0]);
        }
    }

    /// The group that holds up most threads comes first.
    fn grouped<Key: Ord>(&self, threads: &[usize], key: impl Fn(Row, usize) -> Key) -> Vec<Vec<usize>> {
        let mut groups: BTreeMap<Key, Vec<usize>> = BTreeMap::new();
        threads.iter().for_each(|&at| groups.entry(key(self.dump.threads[at], at)).or_default().push(at));
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_cached_key(|group| Reverse(group.iter().map(|&at| 1 + self.dump.behind[at]).sum::<usize>()));
        groups
    }

    /// Adds a line if `needed` lines still fit, and returns the indent of what hangs from it.
    fn branch(&mut self, indent: &str, last: bool, needed: usize, text: &str) -> Option<String> {
        let (twig, trunk) = if last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        (self.lines.len() + needed <= self.limit).then(|| {
            self.lines.push(format!("{indent}{twig}{text}"));
            format!("{indent}{trunk}")
        })
    }
}

fn thread(row: Row) -> String {
    match (row.text("thread").filter(|name| !name.is_empty()).map(name), row.integer("thread_id")) {
        (Some(name), Some(id)) => format!("\"{name}\" #{id}"),
        (Some(name), None) => format!("\"{name}\""),
        (None, Some(id)) => format!("thread #{id}"),
        (None, None) => "an unnamed thread".into(),
    }
}

fn doing(verb: &str, row: Row) -> String {
    row.text("waiter_site").map_or_else(|| format!(" {verb}"), |site| format!(" {verb} in {}", name(site)))
}

pub(super) fn lock(row: Row) -> String {
    row.text("lock_class").filter(|class| !class.is_empty()).map_or("a lock".into(), name)
}

fn taken(row: Row) -> Option<String> {
    row.text("holder_site").map(|site| format!(", taken in {}", name(site)))
}
