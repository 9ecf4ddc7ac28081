//! Joins a JVM's deadlock report to the dump's threads, so that the cycle it states is never lost.
//!
//! The report names threads, and names are not always enough. The threads may be missing, when only the report was
//! pasted. They may have no names, as from `jstack -F`. And several may share one.

use foldhash::HashMap;
use tepui_schemas::ThreadState;

use crate::formats::dumps::dump::{Dump, Entry};
use crate::formats::dumps::locks::{Hold, Statement};

/// One deadlock, as the report gives it.
#[derive(Default)]
pub(super) struct Cycle {
    /// Each owner is the next waiter, and the last owner is an earlier one.
    pub(super) statements: Vec<Statement>,
    /// The report's copies of the waiters, in the same order, if it has any.
    pub(super) stacks: Vec<Entry>,
}

pub(super) fn join(cycles: Vec<Cycle>, dump: &mut Dump) {
    if cycles.is_empty() {
        return;
    }
    let mut threads = Threads::of(dump, &cycles);
    for Cycle { statements, stacks } in cycles {
        if statements.is_empty() {
            let missing = stacks.into_iter().filter(|stack| !threads.by_name.contains_key(&stack.thread.name));
            missing.for_each(|stack| dump.push(stack));
            continue;
        }
        let mut stacks = stacks.into_iter().peekable();
        let mut waiters = Vec::new();
        for statement in &statements {
            let stack = stacks.next_if(|stack| Some(&stack.thread.name) == statement.waiter.name.as_ref());
            waiters.push(threads.find_or_add(statement, stack, dump));
        }
        // Going backwards, the first waiter of each name is what remains.
        let named = statements.iter().zip(&waiters).rev().map(|(said, &waiter)| (&said.waiter.name, waiter));
        let first_named: HashMap<_, _> = named.collect();
        for (place, statement) in statements.iter().enumerate() {
            let is_next = statements.get(place + 1).is_some_and(|next| next.waiter.name == statement.owner.name);
            let owner = if is_next { waiters.get(place + 1) } else { first_named.get(&statement.owner.name) };
            if let Some(&Some(owner)) = owner {
                dump.entries[owner].holds.push(Hold { lock: statement.lock.clone(), depth: None });
            }
        }
        dump.statements.extend(statements);
    }
}

/// Positions among the dump's entries.
struct Threads {
    by_name: HashMap<String, Vec<usize>>,
    /// Those that are not yet matched, by name and by the lock that they wait for.
    by_wait: HashMap<(String, u64), Vec<usize>>,
    /// Nameless threads that are not running, by the class of their innermost frame.
    nameless: HashMap<String, Vec<usize>>,
    /// Nameless threads, by the name that the report gives to the owner of a lock that they hold.
    owners: HashMap<String, usize>,
    /// How many of the report's threads wait for an object of each class.
    wanted: HashMap<String, usize>,
}

impl Threads {
    fn of(dump: &Dump, cycles: &[Cycle]) -> Self {
        let (by_name, by_wait, nameless, owners, wanted) = Default::default();
        let mut threads = Self { by_name, by_wait, nameless, owners, wanted };
        let mut held = HashMap::default();
        for (position, entry) in dump.entries.iter().enumerate() {
            let name = &entry.thread.name;
            threads.by_name.entry(name.clone()).or_default().push(position);
            if let Some(lock) = entry.wants.as_ref().or(entry.waits_on.as_ref()) {
                threads.by_wait.entry((name.clone(), lock.key)).or_default().push(position);
            }
            if entry.id.is_none_or(|id| name.strip_prefix("Thread ") != Some(&id.to_string())) {
                continue;
            }
            held.extend(entry.holds.iter().map(|hold| (hold.lock.key, position)));
            let leaf = entry.names().next().filter(|_| entry.thread.state != ThreadState::Runnable);
            if let Some((class, _)) = leaf.and_then(|leaf| leaf.rsplit_once('.')) {
                threads.nameless.entry(class.into()).or_default().push(position);
            }
        }
        for statement in cycles.iter().flat_map(|cycle| &cycle.statements) {
            *threads.wanted.entry(statement.lock.class.clone()).or_default() += 1;
            threads.owners.extend(statement.owner.name.clone().zip(held.get(&statement.lock.key).copied()));
        }
        threads
    }

    /// `None` if it is one of several that cannot be told apart.
    fn find_or_add(&mut self, statement: &Statement, stack: Option<Entry>, dump: &mut Dump) -> Option<usize> {
        let (name, lock) = (statement.waiter.name.as_ref()?, &statement.lock);
        if let Some(position) = self.by_wait.get_mut(&(name.clone(), lock.key)).and_then(Vec::pop) {
            return Some(position);
        }
        if let Some(namesakes) = self.by_name.get(name) {
            return (namesakes.len() == 1).then(|| namesakes[0]);
        }
        // A thread that waits to enter a synchronized method is in a method of the lock's class.
        let in_method = match self.nameless.get(&lock.class).map(Vec::as_slice) {
            Some(&[only]) if self.wanted.get(&lock.class) == Some(&1) => Some(only),
            _ => None,
        };
        let is_unclaimed = |&position: &usize| dump.entries[position].wants.is_none();
        let position = self.owners.remove(name).or(in_method.filter(is_unclaimed)).unwrap_or_else(|| {
            dump.push(stack.unwrap_or_default());
            dump.entries.len() - 1
        });
        let entry = &mut dump.entries[position];
        entry.thread.name.clone_from(name);
        entry.thread.state = if lock.kind == "monitor" { ThreadState::Blocked } else { ThreadState::Waiting };
        entry.wants = Some(lock.clone());
        Some(position)
    }
}
