//! The JVM's own report of deadlocks and lock chains. It repeats threads, so its own count only where the dump
//! lacks them.
//!
//! ```text
//! Found one Java-level deadlock:
//! "debit":
//!   waiting for ownable synchronizer 0x000000069ec1bf80, (a java.util.concurrent.locks.ReentrantLock$NonfairSync),
//!   which is held by "credit"
//! "credit":
//!   waiting to lock monitor 0x00007f8c240015a0 (object 0x000000069ec1b500, a com.shop.Account),
//!
//! Circular (deadlocked) lock chains
//! Chain 2:
//! "debit" id=10 idx=0x14 tid=5628 waiting for com/shop/Account@0x0095C8D0 held by:
//! "credit" id=11 idx=0x16 tid=5632 in chain 1
//! ```

use std::sync::LazyLock;

use regex::Regex;

use super::deadlock::{self, Cycle};
use super::header::Layout;
use super::syntax;
use super::thread::OpenThread;
use crate::formats::dumps::dump::{Dump, Entry, number};
use crate::formats::dumps::locks::{Lock, Owner, Statement};
use crate::formats::{pattern, starts_with_any};
use crate::names;
use crate::sink::Sink;

const STACKS_HEADING: &str = "Java stack information";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Section {
    #[default]
    Outside,
    Deadlock,
    /// The stacks of a deadlock's threads.
    Stacks,
    Chains,
}

#[derive(Default)]
pub(super) struct Report {
    section: Section,
    waiter: Owner,
    /// The waiter's lock, until its owner is named.
    lock: Option<Lock>,
    /// The stack that is being read.
    open: Option<OpenThread>,
    cycles: Vec<Cycle>,
    chains: Vec<Statement>,
    /// The count of deadlocks has been read, which is the last line.
    has_ended: bool,
}

impl Report {
    /// Whether a deadlock's description starts with this line.
    pub(super) fn is_heading(text: &str) -> bool {
        starts_with_any(text, &["Found one Java-level deadlock", "FOUND A JAVA LEVEL DEADLOCK"])
    }

    /// Whether only a report has such a line, so that it shows one whose heading was not pasted.
    pub(super) fn is_inside(text: &str) -> bool {
        starts_with_any(
            text,
            &[STACKS_HEADING, "waiting to lock monitor 0x", "waiting to lock Monitor@", "waiting for ownable "],
        )
    }

    /// Starts a deadlock with no heading. `before` is the line before, which may name the first waiter.
    pub(super) fn resume(&mut self, before: &str) {
        self.cycles.push(Cycle::default());
        self.section = Section::Deadlock;
        self.waiter = syntax::quoted(before).map(|(name, _)| Owner::named(name)).unwrap_or_default();
    }

    pub(super) fn has_begun(&self) -> bool {
        !self.cycles.is_empty()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Says whether the line is part of a report.
    pub(super) fn take(&mut self, text: &str, sink: &mut Sink) -> bool {
        if Self::is_heading(text) || text.starts_with("Deadlock Detection:") {
            self.close_stack();
            self.cycles.push(Cycle::default());
            self.section = Section::Deadlock;
        } else if text.ends_with(" lock chains") && starts_with_any(text, &["Circular", "Blocked", "Open"]) {
            self.section = Section::Chains;
        } else {
            let is_rule = text.bytes().all(|byte| byte == b'=');
            return match self.section {
                Section::Outside => false,
                Section::Deadlock | Section::Stacks => is_rule || self.take_deadlock(text, sink),
                Section::Chains => is_rule || text.starts_with("Chain ") || self.take_link(text).is_some(),
            };
        }
        true
    }

    pub(super) fn leave(&mut self) {
        self.close_stack();
        self.section = Section::Outside;
    }

    pub(super) fn add_to(mut self, dump: &mut Dump) {
        self.close_stack();
        dump.statements = self.chains;
        deadlock::join(self.cycles, dump);
    }

    fn take_deadlock(&mut self, text: &str, sink: &mut Sink) -> bool {
        if let Some((name, ":")) = syntax::quoted(text) {
            (self.waiter, self.lock) = (Owner::named(name), None);
            self.close_stack();
            if self.section == Section::Stacks {
                self.open = Some(OpenThread::new(Entry::new(name, None), Layout::HotSpot, 0));
            }
        } else if text.starts_with(STACKS_HEADING) {
            self.section = Section::Stacks;
        } else if starts_with_any(text, &["Found ", "No deadlocks found"]) {
            self.has_ended = text.contains("deadlock");
            self.leave();
        } else if text.starts_with("waiting ") || text.contains("which is held by ") {
            // Mail and tickets can join the two lines.
            let (lock, owner) = text.split_once("which is held by ").map_or((text, None), |(a, b)| (a, Some(b)));
            self.lock = wanted(lock).or(self.lock.take());
            if let Some(owner) = owner {
                self.owned_by(syntax::quoted(owner).map(|(name, _)| Owner::named(name)).unwrap_or_default());
            }
        } else if !starts_with_any(text, &["at ", "- "]) {
            return false;
        } else if let Some(open) = &mut self.open {
            open.take(text, sink);
        }
        true
    }

    fn close_stack(&mut self) {
        if let (Some(open), Some(cycle)) = (self.open.take(), self.cycles.last_mut()) {
            cycle.stacks.extend(open.close());
        }
    }

    fn take_link(&mut self, text: &str) -> Option<()> {
        let (name, rest) = syntax::quoted(text)?;
        let id = rest.trim_start().strip_prefix("id=").or_else(|| rest.trim_start().strip_prefix("(id: "));
        let thread = Owner { id: id.and_then(|id| number(id.split([' ', ')']).next()?)), ..Owner::named(name) };
        self.owned_by(thread.clone());
        self.waiter = thread;
        self.lock = rest.split_once(" waiting for ").and_then(|(_, lock)| syntax::lock(lock));
        Some(())
    }

    fn owned_by(&mut self, owner: Owner) {
        let Some(lock) = self.lock.take() else { return };
        let statement = Statement { waiter: std::mem::take(&mut self.waiter), lock, owner };
        match self.cycles.last_mut().filter(|_| self.section != Section::Chains) {
            Some(cycle) => cycle.statements.push(statement),
            None => self.chains.push(statement),
        }
    }
}

/// The object's address comes last. An agent's raw monitor has no object.
fn wanted(text: &str) -> Option<Lock> {
    static LOCK: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^waiting (to lock|for ownable) .*(0x\w+)(?:, \(?a ([^)]*)\))?"));
    let parts = LOCK.captures(text)?;
    let kind = if &parts[1] == "to lock" { "monitor" } else { "synchronizer" };
    Some(Lock::new(&parts[2], names::java_class(parts.get(3).map_or("unknown", |class| class.as_str())), kind))
}
