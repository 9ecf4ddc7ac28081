//! Puts into words why a deadlock cannot be ruled out, and what would settle it.

use std::collections::BTreeSet;

use tepui_schemas::rows::literal;
use tepui_schemas::units::span;

use super::process::{LastDump, Process};
use super::suspects::{Doubt, Suspect};
use crate::findings::row::Place;
use crate::findings::{Finding, Kind};
use crate::numbers::{counted, listed};

/// For a dump that is blind: what it leaves out, and what to capture.
pub(super) fn of_blind_dump(doubt: Doubt, dump: &LastDump) -> (&'static str, &'static str) {
    match (doubt, dump.format.as_str()) {
        (Doubt::VirtualThreads, _) => (
            "This JVM uses virtual threads, and its dumps leave them out",
            "Capture `jcmd PID Thread.dump_to_file -format=json FILE`, which shows their locks from JDK 25.",
        ),
        _ if dump.is_cut => ("The dump is cut short or is an excerpt", "Capture a whole dump, straight into a file."),
        (_, "py-spy" | "faulthandler") => (
            "Python's dumps do not say which threads wait for a lock",
            "Look at the threads that stay in one place over several dumps, which `tepui threads` lists.",
        ),
        (_, "hprof") => ("A heap dump does not show who holds a monitor", "Capture `jcmd PID Thread.print -l`."),
        (_, "gdb") => (
            "gdb's backtraces do not say who holds a lock",
            "Take several a few seconds apart. `tepui threads` then lists the threads that never move.",
        ),
        _ => ("This form of dump does not show which threads wait for locks", "Capture `jcmd PID Thread.print -l`."),
    }
}

/// One row for all the processes that have this doubt, told from the one with most suspects.
pub(super) fn undecided(service: &str, doubt: Doubt, processes: &[(&Process, Vec<&Suspect>)]) -> Option<Finding> {
    let place: Place = processes.iter().map(|(process, _)| &process.labels).collect();
    let (process, suspects) = processes.iter().max_by_key(|(_, suspects)| suspects.len())?;
    let dump = &process.last;
    let sites = Vec::from_iter(suspects.iter().filter_map(|suspect| suspect.site.as_deref()).collect::<BTreeSet<_>>());
    let class = suspects.iter().find_map(|it| it.lock_class.as_deref());
    let (what, advice) = match doubt {
        Doubt::NoLocks | Doubt::VirtualThreads => {
            let (what, advice) = of_blind_dump(doubt, dump);
            (what.to_owned(), advice.to_owned())
        }
        _ => (describe(doubt, suspects, &sites, class.unwrap_or("a lock"), dump), advise(doubt, suspects, dump)),
    };
    let text = format!("{what}, so a deadlock cannot be ruled out{}.", place.in_words());
    let finding = Finding::undecided(Kind::Deadlock, service, text, advice)
        .shown_by(format!("SELECT name, state, stack FROM threads WHERE dump_id = {}", literal(dump.id)))
        .during(suspects.iter().map(|suspect| suspect.since).min().unwrap_or(process.first.time), dump.time)
        .on(&place);
    Some(Finding { name: class.map(String::from), site: sites.first().map(|site| (*site).into()), ..finding })
}

fn describe(doubt: Doubt, suspects: &[&Suspect], sites: &[&str], lock: &str, dump: &LastDump) -> String {
    let at = if sites.is_empty() { String::new() } else { format!(" in {}", listed(sites, "and")) };
    let threads = counted(suspects.len(), if dump.is_go { "goroutine" } else { "thread" });
    let waiting = format!("{threads} {}{at}", if suspects.len() == 1 { "waits" } else { "wait" });
    match doubt {
        Doubt::NoOwner if dump.is_go => format!("{waiting} for {lock}, whose owner Go does not show"),
        Doubt::NoOwner => format!("{waiting} for {lock}, which has no visible owner"),
        Doubt::Initialiser => format!("{threads}{at} may be waiting for a class that another thread is initialising"),
        Doubt::HolderWaits if suspects.iter().any(|it| it.is_joining) => {
            format!("The holder of {lock}{at} waits in Thread.join for a thread that the dump does not name")
        }
        Doubt::HolderWaits => {
            format!("The holder of {lock}{at} waits, with no timeout, for something that has no owner")
        }
        Doubt::HolderStays => format!("The holder of {lock} stays{at} while others wait for it"),
        Doubt::UnownedWaits => format!("{waiting} for other threads, and the dump does not say for which"),
        Doubt::Channels => format!("{waiting} for other goroutines, and Go does not say for which"),
        Doubt::UnnamedWaiters | Doubt::NoLocks | Doubt::VirtualThreads => {
            format!("The dump does not show what the holder of {lock} is waiting for")
        }
    }
}

fn advise(doubt: Doubt, suspects: &[&Suspect], dump: &LastDump) -> String {
    let next = match suspects.iter().max_by_key(|suspect| suspect.dumps).filter(|suspect| suspect.dumps > 1) {
        Some(stayed) if stayed.have_others_left => {
            "Others have left that place, so it may only be slow. Take dumps further apart.".into()
        }
        Some(stayed) => format!(
            "Some are there in each of {} dumps over {}. If they are stuck there, treat it as a deadlock.",
            stayed.dumps,
            span(stayed.since.seconds_until(dump.time))
        ),
        None => "Take another dump in a few seconds, to see whether it has moved on.".into(),
    };
    match doubt {
        Doubt::NoOwner if !dump.is_go => {
            format!(
                "{next} A dump names such an owner only with `jstack -l`. It never names a reader, or a thread that has ended."
            )
        }
        Doubt::UnnamedWaiters => {
            "Capture a whole dump with every thread's stack. For .NET, put `clrstack -all` and `syncblk` in one file."
                .into()
        }
        _ => next,
    }
}
