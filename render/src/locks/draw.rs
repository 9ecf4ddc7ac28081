//! Draws one wait tree with box characters, within a budget of lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use tepui_analysis::locks::{TreeRoot, TreeThread, WaitTree};

use super::{name, some_of};
use crate::rows::counted;

const MOST_ON_CYCLE: usize = 8;
/// For the trees. This also bounds the recursion that draws them, since each level adds a line.
const MOST_LINES: usize = 16;

pub(super) fn tree(tree: &WaitTree) -> String {
    let mut sketch =
        Sketch { threads: &tree.threads, waiters: tree.waiters(), lines: Vec::new(), limit: MOST_LINES, shown: 0 };
    let roots: Vec<usize> = (0..tree.roots).collect();
    match tree.root {
        TreeRoot::Cycle => sketch.cycle(tree.roots),
        TreeRoot::Holder => sketch.holder("", 0),
        TreeRoot::Stated => {
            sketch.lines.push("  The runtime says that none of these can go on".into());
            sketch.waiters("  ", &roots);
        }
        TreeRoot::NoOwner => {
            sketch.lines.push(format!("  No visible owner holds {}", wanted(&tree.threads[0])));
            sketch.waiters("  ", &roots);
        }
    }
    if sketch.shown < tree.waiting() {
        let rest = counted(tree.waiting() - sketch.shown, "more thread");
        sketch.lines.push(format!("  Left out: {rest}. `--view chains` lists them."));
    }
    sketch.lines.join("\n")
}

struct Sketch<'a> {
    threads: &'a [TreeThread],
    waiters: Vec<Vec<usize>>,
    lines: Vec<String>,
    limit: usize,
    /// Waiting threads that have been drawn or counted.
    shown: usize,
}

impl<'a> Sketch<'a> {
    fn cycle(&mut self, length: usize) {
        for (place, member) in self.threads[..length].iter().take(MOST_ON_CYCLE).enumerate() {
            let edge = if place == 0 { "┌─▶" } else { "│  " };
            self.lines.push(format!("  {edge} {}{}", thread(member), doing("waits", member)));
            self.lines.push(format!("  │     for {}{} by", wanted(member), taken(member).unwrap_or(", held".into())));
        }
        if length > MOST_ON_CYCLE {
            self.lines
                .push(format!("  │   … {}, the last waiting for", counted(length - MOST_ON_CYCLE, "more thread")));
        }
        self.shown = length;
        self.lines.push(format!("  └── {}", thread(&self.threads[0])));
        self.limit += self.lines.len();
        for at in 0..length {
            if self.threads[at].behind > 0 {
                self.holder("Stuck behind ", at);
            }
        }
    }

    fn holder(&mut self, lead_in: &str, at: usize) {
        if self.lines.len() + 3 <= self.limit {
            self.lines.push(format!("  {lead_in}{}", thread(&self.threads[at])));
            self.locks("  ", at);
        }
    }

    /// The locks of `holder` that others want, each with its waiters.
    fn locks(&mut self, indent: &str, holder: usize) {
        let groups = self.grouped(&self.waiters[holder], |member, _| (&member.lock_class, &member.lock_id));
        for (place, group) in groups.iter().enumerate() {
            let member = &self.threads[group[0]];
            let text = format!("holds {}{}", wanted(member), taken(member).unwrap_or_default());
            let Some(deeper) = self.branch(indent, place + 1 == groups.len(), 2, &text) else { return };
            self.waiters(&deeper, group);
        }
    }

    /// Waiters at one site share a line, unless others wait for them in turn.
    fn waiters(&mut self, indent: &str, waiters: &[usize]) {
        let threads = self.threads;
        let groups = self.grouped(waiters, |member, at| (&member.waiter_site, (member.behind > 0).then_some(at)));
        for (place, group) in groups.iter().enumerate() {
            let member = &threads[group[0]];
            let together = || counted(group.len(), "thread") + &doing("wait", member);
            let text = match group.len() {
                1 => thread(member) + &doing("waits", member),
                _ if member.name.is_none() && member.id.is_none() => together(),
                _ => format!("{}: {}", together(), some_of(group.iter().map(|&at| thread(&threads[at])))),
            };
            let Some(deeper) = self.branch(indent, place + 1 == groups.len(), 1, &text) else { return };
            self.shown += group.len();
            self.locks(&deeper, group[0]);
        }
    }

    /// The group that holds up most threads comes first.
    fn grouped<Key: Ord>(&self, members: &[usize], key: impl Fn(&'a TreeThread, usize) -> Key) -> Vec<Vec<usize>> {
        let mut groups: BTreeMap<Key, Vec<usize>> = BTreeMap::new();
        for &at in members {
            groups.entry(key(&self.threads[at], at)).or_default().push(at);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_cached_key(|group| Reverse(group.iter().map(|&at| 1 + self.threads[at].behind).sum::<usize>()));
        groups
    }

    /// Adds a line if `needed` lines still fit, and returns the indent of what hangs from it.
    fn branch(&mut self, indent: &str, last: bool, needed: usize, text: &str) -> Option<String> {
        if self.lines.len() + needed > self.limit {
            return None;
        }
        let (twig, trunk) = if last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        self.lines.push(format!("{indent}{twig}{text}"));
        Some(format!("{indent}{trunk}"))
    }
}

fn thread(member: &TreeThread) -> String {
    match (member.name.as_deref().filter(|name| !name.is_empty()).map(name), member.id) {
        (Some(name), Some(id)) => format!("\"{name}\" #{id}"),
        (Some(name), None) => format!("\"{name}\""),
        (None, Some(id)) => format!("thread #{id}"),
        (None, None) => "an unnamed thread".into(),
    }
}

fn doing(verb: &str, member: &TreeThread) -> String {
    member.waiter_site.as_deref().map_or_else(|| format!(" {verb}"), |site| format!(" {verb} in {}", name(site)))
}

pub(super) fn lock(class: &str) -> String {
    if ["", "unknown"].contains(&class) { "a lock".into() } else { name(class) }
}

fn wanted(member: &TreeThread) -> String {
    lock(member.lock_class.as_deref().unwrap_or_default())
}

fn taken(member: &TreeThread) -> Option<String> {
    member.holder_site.as_deref().map(|site| format!(", taken in {}", name(site)))
}
