//! What a JVM's dumps leave unsaid: which waits are contention.

use tepui_schemas::ThreadState;

use crate::formats::dumps::dump::{Entry, Runtime};
use crate::formats::dumps::locks::{Hold, Lock, Owner};
use crate::formats::{ends_with_any, starts_with_any};

pub(super) const JAVA: Runtime = Runtime { settle, is_lock_code };

/// The kind of lock that a thread waits on while another runs a class's static initialiser. Its id is the class.
pub(super) const CLASS_INIT: &str = "class_init";

/// With the state `RUNNABLE`, these words of a header mean that the thread waits for a class to be initialised.
pub(super) const IN_OBJECT_WAIT: &str = "in Object.wait()";

/// The `detail` of a virtual thread.
pub(super) const VIRTUAL: &str = "virtual";

fn is_lock_code(name: &str) -> bool {
    let parts = [
        "java.util.concurrent.",
        "java.lang.Object.",
        "java.lang.VirtualThread.",
        "java.lang.System$",
        "java.lang.Thread.parkFor",
        "jdk.internal.misc.",
        "jdk.internal.vm.",
        "sun.misc.Unsafe.",
        "jrockit.",
        "COM.jrockit.",
    ];
    starts_with_any(name, &parts)
}

fn settle(entry: &mut Entry) {
    if entry.is_echo {
        entry.thread.is_virtual = Some(false);
        return;
    }
    let innermost = || entry.names().take_while(|name| is_lock_code(name));
    let is_parked = innermost().any(|name| name.contains(".park"));
    let is_in_wait = innermost().any(|name| name.starts_with("java.lang.Object.wait"));
    let is_taking_lock = innermost().any(|name| {
        name.starts_with("java.util.concurrent.locks.")
            && ends_with_any(name, &[".lock", "Lock", "Interruptibly"])
            && name.contains("Lock")
    });
    // The oldest JRockit prints neither a lock line nor a state for this.
    if innermost().any(|name| name.ends_with(".monitorEnter")) {
        entry.thread.state = ThreadState::Blocked;
    }
    if is_in_wait && entry.waits_on.is_none() {
        // "waiting on <no object reference available>": nearly always the monitor that was entered last.
        entry.waits_on = entry.holds.iter().find(|hold| hold.depth.is_some()).map(|hold| hold.lock.clone());
    }
    if entry.wants.is_none() {
        entry.wants = match &entry.waits_on {
            _ if awaits_initialiser(entry) => Some(Lock::unidentified(entry, "unknown", CLASS_INIT)),
            Some(lock) if entry.thread.state == ThreadState::Blocked => Some(lock.clone()),
            Some(lock) if is_parked && (entry.owner.is_some() || is_lock_class(&lock.class) || is_taking_lock) => {
                Some(Lock { kind: "synchronizer", ..lock.clone() })
            }
            None if is_parked && is_taking_lock => Some(Lock::unidentified(entry, "unknown", "synchronizer")),
            // HotSpot can print `locked` under the top frame of a thread that is still entering.
            None if entry.thread.state == ThreadState::Blocked => {
                entry.holds.first().filter(|hold| hold.depth == Some(0)).map(|hold| hold.lock.clone())
            }
            _ => None,
        };
    }
    for (depth, frame) in entry.frames.iter().enumerate() {
        if let Some(class) = frame.name().strip_suffix(".<clinit>") {
            entry.holds.push(Hold { lock: Lock::new(class, class, CLASS_INIT), depth: Some(depth) });
        }
    }
    // Only a platform thread has a native id.
    let is_marked_virtual = entry.thread.is_virtual == Some(true) || entry.thread.detail.as_deref() == Some(VIRTUAL);
    entry.thread.is_virtual = (is_marked_virtual || entry.thread.native_id.is_some()).then_some(is_marked_virtual);
    // The JVM's own threads, such as its compilers, have no Java frames.
    entry.thread.idle = entry.frames.is_empty();
}

fn awaits_initialiser(entry: &Entry) -> bool {
    entry.thread.state == ThreadState::Runnable
        && entry.thread.detail.as_deref() == Some(IN_OBJECT_WAIT)
        && entry.wants.is_none()
        && entry.names().next().is_some_and(|leaf| !leaf.starts_with("java.lang.Object.wait"))
}

/// Older JVMs do not say which class a thread waits for. In a whole dump, its initialiser is on some other thread's
/// stack, so the owner is known if only one other thread is in an initialiser.
pub(super) fn find_initialisers(entries: &mut [Entry]) {
    fn classes(entry: &Entry) -> impl Iterator<Item = &str> {
        entry.names().filter_map(|name| name.strip_suffix(".<clinit>"))
    }
    let waiters: Vec<_> = (0..entries.len()).filter(|&at| awaits_initialiser(&entries[at])).collect();
    if waiters.is_empty() {
        return;
    }
    let initialisers: Vec<_> = (0..entries.len()).filter(|&at| classes(&entries[at]).next().is_some()).collect();
    // A thread that has claimed a class and waits for its superclass is an owner with no such frame.
    let may_hide_an_owner = waiters.iter().any(|at| initialisers.binary_search(at).is_err());
    let describe = |&at: &usize| {
        let (entry, classes) = (&entries[at], classes(&entries[at]).collect::<Vec<_>>());
        let lock = if let [class] = classes[..] { Some(Lock::new(class, class, CLASS_INIT)) } else { None };
        (at, lock, Owner { id: entry.id, ..Owner::named(&entry.thread.name) })
    };
    let owners: Vec<_> = initialisers.iter().take(3).map(describe).collect();
    for waiter in waiters {
        let others: Vec<_> = owners.iter().filter(|(at, ..)| *at != waiter).collect();
        if let [(_, lock, owner)] = others[..]
            && !(may_hide_an_owner && initialisers.contains(&waiter))
        {
            (entries[waiter].wants, entries[waiter].owner) = (lock.clone(), Some(owner.clone()));
        }
    }
}

/// Conditions, latches, futures and semaphores park threads too, but nobody holds them.
fn is_lock_class(class: &str) -> bool {
    class
        .strip_prefix("java.util.concurrent.locks.")
        .is_some_and(|name| starts_with_any(name, &["Reentrant", "StampedLock"]))
}
