//! One dump from the two that a JVM with virtual threads gives, taken a moment apart.
//!
//! `Thread.print` has the platform threads, with CPU times and native ids, and names a lock by its address.
//! `Thread.dump_to_file` has every thread, and from JDK 25 names a lock by its identity hash. A platform thread that
//! stands in the same place in both shows which address goes with which hash. That is how a virtual thread's wait
//! finds a platform thread as its holder, and the other way round.

use foldhash::{HashMap, HashSet};
use tepui_schemas::ThreadState;
use tepui_schemas::dump_facts::{MERGED_FORMAT, MOUNTED, PINNED_PARK, VIRTUAL_ROOT};

use super::json::{self, Found};
use super::runtime::{JAVA, VIRTUAL};
use super::text;
use crate::error::{Fault, Result};
use crate::formats::dumps::dump::Entry;
use crate::formats::dumps::locks::Lock;
use crate::formats::{starts_with_any, with_text};
use crate::input::Bytes;
use crate::sink::Sink;

/// How the innermost frame of a virtual thread that has left its carrier starts.
const YIELDS: &[&str] = &["java.lang.VirtualThread.park", "java.lang.VirtualThread.tryYield", "jdk.internal.vm.Cont"];

/// `printed` is from `Thread.print`, and `listed` from `Thread.dump_to_file -format=json`. Either may be cut short.
pub(crate) fn read(printed: &mut Bytes, listed: &str, sink: &mut Sink) -> Result {
    let mut dump = with_text(printed, sink, text::read_one)?;
    let mut others = Vec::new();
    let problem = json::scan(listed, sink, &mut |found, sink| {
        if let Found::Thread(entry, source) = found {
            dump.add_source(source);
            dump.reserve(entry.frames.len() * size_of::<usize>(), sink)?;
            others.push(*entry);
        }
        Ok(())
    })?;
    if dump.entries.is_empty() || others.is_empty() {
        return Err(problem.unwrap_or(Fault::Unrecognised));
    }
    dump.is_cut |= problem.is_some() || !json::is_whole(listed);

    let platform: HashMap<i64, &Entry> = dump.entries.iter().filter_map(|entry| Some((entry.id?, entry))).collect();
    let carried: HashSet<i64> = dump.entries.iter().filter_map(|entry| entry.carries).collect();
    let (mut addresses, mut virtual_threads) = (Addresses::default(), Vec::new());
    for entry in others {
        match entry.id.and_then(|id| platform.get(&id)) {
            Some(printed) => addresses.learn(printed, &entry),
            None if is_virtual(&entry) => virtual_threads.push(entry),
            None => {}
        }
    }
    let ids: HashSet<i64> = virtual_threads.iter().filter_map(|entry| entry.id).collect();
    for carrier in dump.entries.iter_mut().filter(|entry| entry.carries.is_some_and(|id| ids.contains(&id))) {
        hand_over(carrier);
    }
    for mut entry in virtual_threads {
        addresses.apply(&mut entry);
        entry.thread.is_virtual = Some(true);
        entry.thread.detail = Some(if is_mounted(&entry, &carried) { MOUNTED } else { VIRTUAL }.into());
        dump.push(entry);
        dump.reserve(0, sink)?;
    }
    dump.emit(MERGED_FORMAT, &JAVA, sink)
}

fn is_virtual(entry: &Entry) -> bool {
    entry.thread.detail.as_deref() == Some(VIRTUAL) || entry.names().last() == Some(VIRTUAL_ROOT)
}

/// Where the list gives states, it gives carriers too. Otherwise `carried`, which is a moment older, has to do.
fn is_mounted(entry: &Entry, carried: &HashSet<i64>) -> bool {
    if entry.thread.state != ThreadState::Unknown {
        return entry.has_carrier;
    }
    let has_yielded = entry.names().next().is_none_or(|leaf| starts_with_any(leaf, YIELDS));
    entry.names().any(|name| name == PINNED_PARK) || (!has_yielded && entry.id.is_some_and(|id| carried.contains(&id)))
}

/// JDK 25 prints a mounted thread's frames and locks as its carrier's. They must count once, for the virtual thread.
fn hand_over(carrier: &mut Entry) {
    match (&carrier.thread.detail, carrier.carries) {
        (None, Some(id)) => carrier.thread.detail = Some(format!("carrying virtual thread #{id}")),
        _ => (carrier.wants, carrier.waits_on, carrier.holds, carrier.is_echo) = (None, None, Vec::new(), true),
    }
}

/// Each lock as `Thread.print` names it, by the key of its identity hash. `None` where the threads disagree.
#[derive(Default)]
struct Addresses(HashMap<u64, Option<Lock>>);

impl Addresses {
    /// `printed` and `listed` are one thread. Only `printed` has the JVM's hidden frames, such as those of lambdas.
    fn learn(&mut self, printed: &Entry, listed: &Entry) {
        let mut frames = printed.frames.iter();
        let has_stayed =
            listed.frames.iter().all(|it| frames.any(|seen| (seen.name(), seen.line()) == (it.name(), it.line())));
        if !has_stayed || printed.thread.state != listed.thread.state {
            return;
        }
        let awaited = printed.wants.as_ref().or(printed.waits_on.as_ref()).zip(listed.waits_on.as_ref());
        let monitors = printed.holds.iter().filter(|hold| hold.depth.is_some());
        let holds_as_many = monitors.clone().count() == listed.holds.len();
        let held = monitors.zip(&listed.holds).filter(|_| holds_as_many).map(|(one, other)| (&one.lock, &other.lock));
        for (address, hash) in awaited.into_iter().chain(held).filter(|(one, other)| is_same_class(one, other)) {
            let known = self.0.entry(hash.key).or_insert_with(|| Some(address.clone()));
            known.take_if(|known| known.key != address.key);
        }
    }

    fn apply(&self, entry: &mut Entry) {
        for lock in entry.waits_on.iter_mut().chain(entry.holds.iter_mut().map(|hold| &mut hold.lock)) {
            if let Some(Some(address)) = self.0.get(&lock.key) {
                lock.clone_from(address);
            }
        }
    }
}

/// `Thread.print` says `java.lang.Class for a.B` of the monitor of a static method.
fn is_same_class(printed: &Lock, listed: &Lock) -> bool {
    printed.class.split(' ').next() == Some(&listed.class)
}
