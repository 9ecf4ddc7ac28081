//! Adds up lock waits by class and by the site that held the lock. A lock's id means something only
//! inside its own dump, so it is used only to count the waiters on one lock at one moment.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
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

/// Takes dumps and profiles in any order.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(GroupKey, Group)>", into = "Vec<(GroupKey, Group)>")]
pub struct Contention {
    groups: HashMap<GroupKey, Group>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct GroupKey {
    seen_from: SeenFrom,
    lock_class: String,
    holder_site: Option<String>,
    /// Set only for profiles that name no holder, where the waiter's site is all there is to go on.
    waiter_site: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Group {
    waits: i64,
    wait_seconds: Option<f64>,
    by_waiter_site: HashMap<String, i64>,
    max_waiters: Option<i64>,
    dumps: i64,
    hosts: HashSet<String>,
}

impl Group {
    fn add_host(&mut self, host: &str) {
        if !self.hosts.contains(host) {
            self.hosts.insert(host.into());
        }
    }

    fn add_waits(&mut self, waits: i64, seconds: Option<f64>) {
        self.waits = self.waits.saturating_add(waits);
        if let Some(seconds) = seconds {
            *self.wait_seconds.get_or_insert(0.0) += seconds;
        }
    }

    fn add_site(&mut self, waiter_site: &str, waits: i64) {
        match self.by_waiter_site.get_mut(waiter_site) {
            Some(count) => *count = count.saturating_add(waits),
            None => drop(self.by_waiter_site.insert(waiter_site.into(), waits)),
        }
    }
}

/// JSON has no maps with such keys.
impl From<Contention> for Vec<(GroupKey, Group)> {
    fn from(contention: Contention) -> Self {
        contention.groups.into_iter().collect()
    }
}

impl From<Vec<(GroupKey, Group)>> for Contention {
    fn from(groups: Vec<(GroupKey, Group)>) -> Self {
        Self { groups: groups.into_iter().collect() }
    }
}

impl Contention {
    /// Takes all the waits of one dump.
    pub fn add_dump(&mut self, host: &str, mut waits: Vec<LockWait>) {
        waits.sort_by(|a, b| {
            (&a.lock_class, &a.holder_site, &a.lock_id).cmp(&(&b.lock_class, &b.holder_site, &b.lock_id))
        });
        for alike in waits.chunk_by(|a, b| (&a.lock_class, &a.holder_site) == (&b.lock_class, &b.holder_site)) {
            let (lock_class, holder_site) = (alike[0].lock_class.clone(), alike[0].holder_site.clone());
            let key = GroupKey { seen_from: SeenFrom::Dump, lock_class, holder_site, waiter_site: None };
            let group = self.groups.entry(key).or_default();
            let most = alike.chunk_by(|a, b| a.lock_id == b.lock_id).map(|of_one_lock| of_one_lock.len() as i64).max();
            (group.dumps, group.max_waiters) = (group.dumps + 1, group.max_waiters.max(most));
            group.add_host(host);
            group.add_waits(alike.len() as i64, None);
            alike.iter().filter_map(|wait| wait.waiter_site.as_deref()).for_each(|site| group.add_site(site, 1));
        }
    }

    pub fn add_profiled(&mut self, waits: ProfiledWaits) {
        let key = GroupKey {
            seen_from: waits.seen_from,
            lock_class: waits.lock_class.into(),
            holder_site: waits.holder_site.map(String::from),
            waiter_site: waits.waiter_site.filter(|_| waits.holder_site.is_none()).map(String::from),
        };
        let group = self.groups.entry(key).or_default();
        group.add_host(waits.host);
        group.add_waits(waits.waits, waits.wait_seconds);
        if let Some(site) = waits.waiter_site {
            group.add_site(site, waits.waits);
        }
    }

    /// Adds the waits of other dumps and profiles.
    pub fn merge(&mut self, other: Self) {
        for (key, more) in other.groups {
            let group = self.groups.entry(key).or_default();
            (group.dumps, group.max_waiters) = (group.dumps + more.dumps, group.max_waiters.max(more.max_waiters));
            group.hosts.extend(more.hosts);
            group.add_waits(more.waits, more.wait_seconds);
            more.by_waiter_site.iter().for_each(|(site, waits)| group.add_site(site, *waits));
        }
    }

    /// Its memory is in proportion to this.
    pub fn names_kept(&self) -> usize {
        self.groups.values().map(|group| 2 + group.hosts.len() + group.by_waiter_site.len()).sum()
    }

    /// Most waits first.
    pub fn finish(self) -> Vec<ContentionRow> {
        let mut rows: Vec<_> = self.groups.into_iter().map(|(key, group)| row(key, group)).collect();
        rows.sort_by(|a, b| {
            let longer = b.wait_seconds.unwrap_or(0.0).total_cmp(&a.wait_seconds.unwrap_or(0.0));
            b.waits.cmp(&a.waits).then(longer).then_with(|| tie_break(a).cmp(&tie_break(b)))
        });
        rows
    }
}

fn row(key: GroupKey, group: Group) -> ContentionRow {
    let commonest = group.by_waiter_site.into_iter().map(|(site, waits)| (Reverse(waits), site)).min();
    ContentionRow {
        lock_class: key.lock_class,
        holder_site: key.holder_site,
        waiter_site: commonest.map(|(_, site)| site),
        waits: group.waits,
        max_waiters: group.max_waiters,
        dumps: group.dumps,
        hosts: group.hosts.len() as i64,
        seen_from: key.seen_from,
        wait_seconds: group.wait_seconds,
    }
}

fn tie_break(row: &ContentionRow) -> impl Ord {
    (row.seen_from, &row.lock_class, &row.holder_site, &row.waiter_site)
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
        let audit = |lock| wait(lock, Some("post"), "audit");
        contention.add_dump("a", vec![audit("0x1"), audit("0x2"), wait("0x3", None, "read"), audit("0x1")]);
        let mut elsewhere = Contention::default();
        elsewhere.add_dump("b", vec![wait("0x1", Some("post"), "post")]);
        contention.merge(elsewhere);
        let rows = contention.finish();
        let top = &rows[0];
        assert_eq!((top.holder_site.as_deref(), top.waiter_site.as_deref()), (Some("post"), Some("audit")));
        assert_eq!((top.waits, top.max_waiters, top.dumps, top.hosts), (4, Some(2), 2, 2));
        assert_eq!((rows.len(), &rows[1].holder_site, rows[1].waits), (2, &None, 1));
    }

    #[test]
    fn profiles_keep_rows_of_their_own() {
        let mut contention = Contention::default();
        contention.add_dump("a", vec![wait("0x1", None, "post")]);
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
