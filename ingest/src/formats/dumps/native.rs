//! Backtraces of native threads, from gdb's `thread apply all bt`, `pstack` and `eu-stack`.
//!
//! ```text
//! Thread 4 (Thread 0x7f290aede6c0 (LWP 14861) "shop"):
//! #0  futex_wait (private=0, futex_word=0x5653ddcac060 <ledger>) at ../sysdeps/nptl/futex-internal.h:146
//! #1  0x00007f290bf70482 in pthread_mutex_lock () from /lib64/libpthread.so.0
//! #2  <signal handler called>
//!
//! TID 14861:
//! #0  0x00007f290bf70482 pthread_mutex_lock
//! ```

use std::sync::LazyLock;

use regex::Regex;
use tepui_schemas::{Frame, FrameKind, ThreadState};

use super::dump::{Dump, Entry, Runtime, file_and_line};
use super::listing::{Dialect, Listing, Step};
use super::locks::Lock;
use super::margin::Margin;
use crate::error::Result;
use crate::formats::{Detection, Format, pattern, starts_with_any};
use crate::names;
use crate::sink::Sink;

pub(super) const FORMAT: Format = Format {
    name: Gdb::FORMAT,
    detection: Detection::Embedded {
        reader: || Margin::<Listing<Gdb>>::around(|text| text.ends_with("):").then(|| text.find("Thread "))?),
    },
};

const CHATTER: &[&str] = &[
    "[New LWP ",
    "[New Thread ",
    "[Thread debugging ",
    "Using host libthread_db",
    "[Inferior ",
    "No symbol table info",
    "No locals.",
    "Backtrace stopped:",
];

#[derive(Default)]
struct Gdb;

impl Dialect for Gdb {
    const FORMAT: &str = "gdb";
    const RUNTIME: Runtime = Runtime { settle, is_lock_code };

    fn read(&mut self, text: &str, thread: Option<&mut Entry>, sink: &mut Sink) -> Option<Step> {
        if let Some(entry) = header(text) {
            return Some(Step::Thread(entry.into()));
        }
        let Some(numbered) = text.strip_prefix('#') else {
            return starts_with_any(text, CHATTER).then_some(Step::Filler);
        };
        let (depth, rest) = numbered.split_once(' ')?;
        let (depth, rest) = (depth.parse::<u32>().ok()?, rest.trim_start());
        let addressed =
            rest.strip_prefix("0x").map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_hexdigit()).trim_start());
        let call = addressed.map_or(rest, |call| call.strip_prefix("in ").unwrap_or(call));
        match thread.filter(|entry| depth > 0 || entry.frames.is_empty()) {
            Some(entry) => {
                add_frame(entry, call, sink);
                Some(Step::Part)
            }
            // pstack prints no header for a process of one thread.
            None if depth == 0 && addressed.is_some() && call.contains(" (") => {
                let mut entry = Entry::new("main", Some(0));
                add_frame(&mut entry, call, sink);
                Some(Step::Thread(entry.into()))
            }
            None => None,
        }
    }

    /// gdb prints the top of the current thread when it opens a core, and again among all the threads.
    fn complete(&mut self, dump: &mut Dump, _: &Sink) -> Result {
        if dump.entries.len() > 1 {
            dump.entries.retain(|entry| entry.id != Some(0));
        }
        Ok(())
    }
}

fn header(text: &str) -> Option<Entry> {
    static HEADER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"^(?:Thread (\d+) \((?:Thread [0-9a-fx.]+ ?)?(?:\(?(?:LWP|process) (\d+)\)?)?(?: "(.*)")?\)|TID (\d+)):$"#,
        )
    });
    let parts = HEADER.captures(text.ends_with(':').then_some(text)?)?;
    let number = |group| parts.get(group)?.as_str().parse::<i64>().ok();
    let native_id = number(2).or(number(4));
    let id = native_id.or(number(1))?;
    let mut entry =
        Entry::new(parts.get(3).map_or_else(|| format!("Thread {id}"), |name| name.as_str().into()), Some(id));
    entry.thread.native_id = native_id;
    Some(entry)
}

fn add_frame(entry: &mut Entry, call: &str, sink: &mut Sink) {
    static LOCK: LazyLock<Regex> = LazyLock::new(|| pattern(r"[(= ](?:mutex|futex|rwlock)(?:@entry)?=(0x\w+)"));
    // A template's arguments can hold parentheses of their own.
    let mut angles = 0;
    let arguments = call.char_indices().find(|&(at, c)| {
        angles += i32::from(c == '<') - i32::from(c == '>');
        angles <= 0 && call[at..].starts_with(" (") && !call[at..].starts_with(" (anonymous namespace)")
    });
    let (name, rest) = call.split_at(arguments.map(|(at, _)| at).or_else(|| call.find(" (")).unwrap_or(call.len()));
    if entry.waits_on.is_none() && is_lock_code(name) {
        entry.waits_on = LOCK.captures(rest).map(|parts| Lock::new(&parts[1], "", "mutex"));
    }
    let location = rest.rsplit_once(") at ").map_or("", |(_, location)| location);
    entry.frames.push(sink.caches.frame(&format!("{name}\n{location}"), frame));
}

/// From a function's name and its location, on two lines.
fn frame(text: &str) -> Frame {
    let (name, location) = text.split_once('\n').unwrap_or((text, ""));
    let (file, line) = file_and_line(location);
    let name = if name == "??" { "" } else { name.split_once('@').map_or(name, |(name, _version)| name) };
    Frame::new(&names::any(name), file, line, FrameKind::Unmarked)
}

/// A C library's function without the marks of its internal aliases.
fn plain(name: &str) -> &str {
    name.trim_start_matches("__GI_").trim_start_matches("__libc_").trim_start_matches('_')
}

fn is_lock_code(name: &str) -> bool {
    let parts = [
        "futex_",
        "lll_",
        "L_lock_",
        "pthread_",
        "gthread_",
        "kernel_vsyscall",
        "syscall",
        "internal_syscall",
        "std::",
        "[unknown]",
    ];
    starts_with_any(plain(name), &parts)
}

/// A backtrace states nothing but frames, so the state is read from the innermost.
fn settle(entry: &mut Entry) {
    let innermost = |starts: &[&str]| entry.names().take(8).any(|name| starts_with_any(plain(name), starts));
    let class = [
        ("pthread_mutex_lock", "pthread_mutex_t"),
        ("pthread_rwlock_wrlock", "pthread_rwlock_t"),
        ("pthread_rwlock_rdlock", "pthread_rwlock_t"),
    ]
    .into_iter()
    .find(|(function, _)| {
        entry.names().take_while(|name| is_lock_code(name)).any(|name| plain(name).starts_with(function))
    });
    let is_selecting = entry.names().take(8).any(|name| {
        matches!(
            plain(name),
            "epoll_wait" | "epoll_pwait" | "accept" | "accept4" | "sigwait" | "sigwaitinfo" | "sigtimedwait"
        )
    });
    let awaits_signal = innermost(&["pthread_cond_", "sem_wait", "new_sem_wait"]);
    entry.thread.state = if class.is_some() {
        ThreadState::Blocked
    } else if innermost(&["nanosleep", "clock_nanosleep"]) {
        ThreadState::TimedWaiting
    } else if is_selecting || awaits_signal || innermost(&["futex_", "pthread_join", "pthread_clockjoin"]) {
        ThreadState::Waiting
    } else {
        ThreadState::Unknown
    };
    if let Some((_, class)) = class {
        let lock = entry.waits_on.take().unwrap_or_else(|| Lock::unidentified(entry, class, "mutex"));
        entry.wants = Some(Lock { class: class.into(), ..lock });
    }
}
