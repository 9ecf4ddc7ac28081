//! Adds up lock waits by class and by the site that held the lock. A lock's id means something only
//! inside its own dump, so it is used only to count the waiters on one lock at one moment.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use tepui_schemas::{LockWait, row, words};

words! {
    /// The kind of evidence. Kinds count different things, so they never share a row.
    SeenFrom {
        Dump = "dump",
        /// A profile of the threads that waited, such as JFR's monitor events or Go's block profile.
        Waiter = "waiter",
        /// A profile of the threads that made others wait, such as Go's mutex profile.
        Holder = "holder",
    }
}

/// Waits that a profile recorded.
#[derive(Clone, Copy, Debug)]
pub struct ProfiledWaits<'a> {
    pub seen_from: SeenFrom,
    pub host: &'a str,
    pub lock_class: &'a str,
    pub holder_site: Option<&'a str>,
    pub waiter_site: Option<&'a str>,
    pub waits: i64,
    pub wait_seconds: Option<f64>,
}

row! {
    /// A row of `contention`.
    pub struct ContentionRow {
        pub lock_class: String,
        pub holder_site: Option<String>,
        /// The commonest.
        pub waiter_site: Option<String>,
        pub waits: i64,
        /// The most threads waiting for one lock in one dump. Profiles do not say.
        pub max_waiters: Option<i64>,
        pub dumps: i64,
        pub hosts: i64,
        pub seen_from: SeenFrom,
        /// Dumps do not say.
        pub wait_seconds: Option<f64>,
    }
}

/// Takes waits in any order.
#[derive(Default)]
pub struct Contention {
    groups: HashMap<GroupKey, Group>,
    words: Words,
}

#[derive(PartialEq, Eq, Hash)]
struct GroupKey {
    seen_from: SeenFrom,
    lock_class: Word,
    holder_site: Option<Word>,
    /// Set only for profiles that name no holder, where the waiter's site is all there is to go on.
    waiter_site: Option<Word>,
}

#[derive(Default)]
struct Group {
    waits: i64,
    wait_seconds: Option<f64>,
    by_waiter_site: HashMap<Word, i64>,
    by_dump_and_lock: HashMap<(Word, Word), i64>,
    hosts: HashSet<Word>,
}

impl Group {
    fn add(&mut self, host: Word, waiter_site: Option<Word>, waits: i64) {
        self.waits = self.waits.saturating_add(waits);
        self.hosts.insert(host);
        if let Some(site) = waiter_site {
            let count = self.by_waiter_site.entry(site).or_default();
            *count = count.saturating_add(waits);
        }
    }
}

impl Contention {
    pub fn add_wait(&mut self, host: &str, dump_id: &str, wait: &LockWait) {
        let words = &mut self.words;
        let key = GroupKey {
            seen_from: SeenFrom::Dump,
            lock_class: words.intern(&wait.lock_class),
            holder_site: wait.holder_site.as_deref().map(|site| words.intern(site)),
            waiter_site: None,
        };
        let group = self.groups.entry(key).or_default();
        group.add(words.intern(host), wait.waiter_site.as_deref().map(|site| words.intern(site)), 1);
        *group.by_dump_and_lock.entry((words.intern(dump_id), words.intern(&wait.lock_id))).or_default() += 1;
    }

    pub fn add_profiled(&mut self, waits: ProfiledWaits) {
        let words = &mut self.words;
        let holder_site = waits.holder_site.map(|site| words.intern(site));
        let waiter_site = waits.waiter_site.map(|site| words.intern(site));
        let key = GroupKey {
            seen_from: waits.seen_from,
            lock_class: words.intern(waits.lock_class),
            holder_site,
            waiter_site: waiter_site.filter(|_| holder_site.is_none()),
        };
        let group = self.groups.entry(key).or_default();
        group.add(words.intern(waits.host), waiter_site, waits.waits);
        if let Some(seconds) = waits.wait_seconds {
            *group.wait_seconds.get_or_insert(0.0) += seconds;
        }
    }

    /// Most waits first.
    pub fn finish(self) -> Vec<ContentionRow> {
        let mut rows: Vec<_> = self.groups.iter().map(|(key, group)| self.row(key, group)).collect();
        rows.sort_by(|a, b| {
            let longer = b.wait_seconds.unwrap_or(0.0).total_cmp(&a.wait_seconds.unwrap_or(0.0));
            b.waits.cmp(&a.waits).then(longer).then_with(|| tie_break(a).cmp(&tie_break(b)))
        });
        rows
    }

    fn row(&self, key: &GroupKey, group: &Group) -> ContentionRow {
        let text = |word: Word| self.words.text[word].as_str();
        let commonest = group.by_waiter_site.iter().map(|(&site, &waits)| (Reverse(waits), text(site))).min();
        let dumps: HashSet<Word> = group.by_dump_and_lock.keys().map(|&(dump, _)| dump).collect();
        ContentionRow {
            lock_class: text(key.lock_class).to_owned(),
            holder_site: key.holder_site.map(|site| text(site).to_owned()),
            waiter_site: commonest.map(|(_, site)| site.to_owned()),
            waits: group.waits,
            max_waiters: group.by_dump_and_lock.values().copied().max(),
            dumps: dumps.len() as i64,
            hosts: group.hosts.len() as i64,
            seen_from: key.seen_from,
            wait_seconds: group.wait_seconds,
        }
    }
}

fn tie_break(row: &ContentionRow) -> impl Ord {
    (row.seen_from, &row.lock_class, &row.holder_site, &row.waiter_site)
}

type Word = usize;

#[derive(Default)]
struct Words {
    text: Vec<String>,
    numbers: HashMap<String, Word>,
}

impl Words {
    fn intern(&mut self, text: &str) -> Word {
        if let Some(&word) = self.numbers.get(text) {
            return word;
        }
        self.numbers.insert(text.to_owned(), self.text.len());
        self.text.push(text.to_owned());
        self.text.len() - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(lock_id: &str, holder_site: Option<&str>, waiter_site: &str) -> LockWait {
        LockWait {
            lock_id: lock_id.into(),
            lock_class: "Ledger".into(),
            holder_site: holder_site.map(Into::into),
            waiter_site: Some(waiter_site.into()),
            ..LockWait::default()
        }
    }

    #[test]
    fn waits_are_blamed_on_the_holder_and_lock_ids_stay_inside_their_dump() {
        let mut contention = Contention::default();
        contention.add_wait("a", "1", &wait("0x1", Some("post"), "audit"));
        contention.add_wait("b", "2", &wait("0x1", Some("post"), "post"));
        contention.add_wait("a", "1", &wait("0x1", Some("post"), "audit"));
        contention.add_wait("a", "1", &wait("0x2", Some("post"), "audit"));
        contention.add_wait("a", "1", &wait("0x3", None, "read"));
        let rows = contention.finish();
        let top = &rows[0];
        assert_eq!((top.holder_site.as_deref(), top.waiter_site.as_deref()), (Some("post"), Some("audit")));
        assert_eq!((top.waits, top.max_waiters, top.dumps, top.hosts), (4, Some(2), 2, 2));
        assert_eq!((rows.len(), &rows[1].holder_site, rows[1].waits), (2, &None, 1));
    }

    #[test]
    fn profiles_keep_rows_of_their_own() {
        let mut contention = Contention::default();
        contention.add_wait("a", "1", &wait("0x1", None, "post"));
        for (site, waits) in [("post", 5), ("audit", 2), ("post", 1)] {
            contention.add_profiled(ProfiledWaits {
                seen_from: SeenFrom::Waiter,
                host: "a",
                lock_class: "Ledger",
                holder_site: None,
                waiter_site: Some(site),
                waits,
                wait_seconds: Some(0.5),
            });
        }
        let rows = contention.finish();
        let seen: Vec<_> = rows.iter().map(|row| (row.seen_from.as_str(), row.waits, row.wait_seconds)).collect();
        assert_eq!(seen, [("waiter", 6, Some(1.0)), ("waiter", 2, Some(0.5)), ("dump", 1, None)]);
    }
}
