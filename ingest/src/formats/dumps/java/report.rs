//! The JVM's own report of deadlocks and lock chains. It repeats threads, so it gives only statements about locks.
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

use super::syntax;
use crate::formats::dumps::dump::number;
use crate::formats::dumps::locks::{Lock, Owner, Statement};
use crate::formats::{pattern, starts_with_any};
use crate::names;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Section {
    #[default]
    Outside,
    Deadlock,
    Chains,
}

#[derive(Default)]
pub(super) struct Report {
    section: Section,
    waiter: Owner,
    /// The waiter's lock, until its owner is named.
    lock: Option<Lock>,
    statements: Vec<Statement>,
}

impl Report {
    /// Says whether the line is part of a report.
    pub(super) fn take(&mut self, text: &str) -> bool {
        if starts_with_any(
            text,
            &["Found one Java-level deadlock", "FOUND A JAVA LEVEL DEADLOCK", "Deadlock Detection:"],
        ) {
            self.section = Section::Deadlock;
        } else if text.ends_with(" lock chains") && starts_with_any(text, &["Circular", "Blocked", "Open"]) {
            self.section = Section::Chains;
        } else {
            let is_rule = text.bytes().all(|byte| byte == b'=');
            return match self.section {
                Section::Outside => false,
                Section::Deadlock => is_rule || self.take_deadlock(text),
                Section::Chains => is_rule || text.starts_with("Chain ") || self.take_link(text).is_some(),
            };
        }
        true
    }

    pub(super) fn leave(&mut self) {
        self.section = Section::Outside;
    }

    pub(super) fn take_statements(&mut self) -> Vec<Statement> {
        std::mem::take(&mut self.statements)
    }

    fn take_deadlock(&mut self, text: &str) -> bool {
        static LOCK: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^waiting (to lock|for ownable) .*(0x\w+), \(?a ([^)]*)\)"));
        if let Some((name, ":")) = syntax::quoted(text) {
            (self.waiter, self.lock) = (Owner::named(name), None);
        } else if let Some(parts) = LOCK.captures(text) {
            let kind = if &parts[1] == "to lock" { "monitor" } else { "synchronizer" };
            self.lock = Some(Lock::new(&parts[2], names::java_class(&parts[3]), kind));
        } else if let Some((_, owner)) = text.split_once("which is held by ") {
            self.owned_by(syntax::quoted(owner).map(|(name, _)| Owner::named(name)).unwrap_or_default());
        } else if starts_with_any(text, &["Found ", "No deadlocks found"]) {
            self.leave();
        } else {
            return starts_with_any(text, &["at ", "- ", "waiting ", "Java stack information"]);
        }
        true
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
        if let Some(lock) = self.lock.take() {
            self.statements.push(Statement { waiter: std::mem::take(&mut self.waiter), lock, owner });
        }
    }
}
