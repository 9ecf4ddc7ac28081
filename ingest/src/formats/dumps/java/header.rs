//! The line that starts a thread. Its fields are read one by one, since each is optional and JVMs keep adding more.
//!
//! ```text
//! "main" #1 [812] daemon prio=5 cpu=108.49ms elapsed=17.27s tid=0x00007fce nid=812 runnable  [0x00007000]
//! "main" prio=5 Id=1 BLOCKED on a.Cart@33c7353a owned by "other" Id=12                     ThreadMXBean
//! "main" - Thread t@1                                                                      VisualVM, Actuator
//! #1 "main" RUNNABLE 2026-01-05T00:05:00.1Z                                                Thread.dump_to_file
//! Thread 812: (state = IN_NATIVE)                                                          jstack -F
//! Thread 1 (main):                                                                         Hadoop
//! "main" prio=5 tid=1 Blocked                                                              Android
//! 96.0% (480ms out of 500ms) cpu usage by thread 'main'                                    Elasticsearch
//! "main" id=1 idx=0x4 tid=812 prio=5 alive, in native, waiting, daemon                     JRockit
//! "main" prio=5 id=0x80 tid=0xf7c active, daemon
//! "main"  id: 0x0x00000180  prio: 8  WAITING, DAEMON, GCABLE
//! Thread-1 "main" <alive, in native, waiting, priority=5, DAEMON> {
//! ```

use tepui_schemas::ThreadState;

use super::runtime::IN_OBJECT_WAIT;
use super::syntax;
use crate::formats::dumps::dump::{Entry, decimal, number};
use crate::formats::starts_with_any;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Layout {
    /// Printed by the JVM itself.
    HotSpot,
    /// Printed by a tool.
    #[default]
    Tool,
    /// Frames may have no `at`.
    DumpToFile,
    JRockit,
    /// WebLogic's way to print JRockit's threads. Frames have no `at`.
    Braces,
    /// A quoted name alone, which is a thread only if a state or a frame follows.
    NameOnly,
    /// The same holds for this, since a native debugger's headers look alike.
    Hadoop,
    /// Several stacks may follow, each with the number of snapshots that share it.
    HotThreads,
}

pub(super) struct Header {
    pub(super) entry: Entry,
    pub(super) layout: Layout,
    /// The address of the JVM's record of the thread, where it has no number.
    pub(super) address: Option<i64>,
}

const OWNED_BY: &str = " owned by \"";

pub(super) fn parse(text: &str) -> Option<Header> {
    if let Some(rest) = text.strip_prefix("Thread ") {
        return debugger_header(rest).or_else(|| hadoop_header(rest));
    }
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return hot_header(text);
    }
    let (lead, rest) = text.split_at(if starts_with_any(text, &["#", "Thread-"]) { text.find(" \"")? + 1 } else { 0 });
    let (rest, owner) = match rest.contains(OWNED_BY).then(|| rest.rfind(OWNED_BY)).flatten() {
        Some(at) if !rest[at..].contains(" tid=") => (&rest[..at], Some(syntax::owner(&rest[at + 10..]))),
        _ => (rest, None),
    };
    let (name, fields) = syntax::quoted(rest)?;
    // A crash log lists threads too, with no stacks.
    if (!fields.is_empty() && !fields.starts_with([' ', '\t'])) || fields.contains(" [_thread_") {
        return None;
    }
    let mut entry = Entry { owner, ..Entry::new(name, None) };
    let (fields, mut address) = (fields.trim(), None);
    let mut layout = if !lead.is_empty() {
        entry.id = Some(number(lead.trim_start_matches("Thread-").trim_start_matches('#').trim_end())?);
        if lead.starts_with('#') { Layout::DumpToFile } else { fields.starts_with('<').then_some(Layout::Braces)? }
    } else if fields.contains("nid=")
        || fields.contains("os_prio=")
        || fields.contains("prio=") && fields.contains("tid=0x") && !fields.contains(" id=")
    {
        Layout::HotSpot
    } else if fields.contains("idx=0x") || fields.contains("id=0x") || fields.starts_with("id: 0x") {
        Layout::JRockit
    } else if fields.is_empty() {
        Layout::NameOnly
    } else {
        Layout::Tool
    };
    match layout {
        Layout::JRockit | Layout::Braces => read_jrockit(fields, &mut entry),
        _ => address = read_fields(fields, layout, &mut entry),
    }
    let is_unnumbered = layout == Layout::Tool && entry.id.is_none();
    if is_unnumbered && fields.contains("prio=") {
        // Android numbers its threads with `tid`. IntelliJ's debugger can leave it out.
        entry.id = address;
        read_android_state(fields, &mut entry.thread);
        entry.thread.daemon.get_or_insert(false);
        layout = if entry.id.is_some() { Layout::Tool } else { Layout::NameOnly };
    }
    // Prose can start with a quoted word too.
    let is_thread = layout != Layout::Tool || entry.id.is_some() || entry.thread.state != ThreadState::Unknown;
    is_thread.then_some(Header { entry, layout, address })
}

/// Its `BLOCKED` only means that the thread is outside Java code, so it is not our state.
fn debugger_header(rest: &str) -> Option<Header> {
    let (id, state) = rest.split_once(": (state = ")?;
    let mut entry = Entry::new(format!("Thread {id}"), Some(id.trim_start_matches("t@").parse().ok()?));
    entry.thread.native_id = entry.id;
    entry.thread.detail = Some(state.trim_end_matches(')').into());
    if state.starts_with("IN_") {
        entry.thread.state = ThreadState::Runnable;
    }
    Some(Header { entry, layout: Layout::Tool, address: None })
}

fn hadoop_header(rest: &str) -> Option<Header> {
    let (id, name) = rest.strip_suffix("):")?.split_once(" (")?;
    let system_id = ["Thread ", "LWP ", "process "].iter().find_map(|start| name.strip_prefix(start));
    if system_id.is_some_and(|id| id.starts_with(|c: char| c.is_ascii_digit())) {
        return None;
    }
    Some(Header { entry: Entry::new(name, Some(id.parse().ok()?)), layout: Layout::Hadoop, address: None })
}

/// It says what share of a short time the thread spent in one state. That is its state if it is most of the time.
fn hot_header(text: &str) -> Option<Header> {
    let (usage, name) = text.strip_suffix('\'')?.split_once(" by thread '")?;
    let kind = usage.rsplit(' ').nth(1)?;
    let percent = decimal(usage.split_once('%')?.0);
    let mut entry = Entry::new(name, None);
    entry.thread.detail = Some(usage.into());
    entry.thread.state = match kind {
        _ if percent.is_none_or(|percent| percent < 50.0) => ThreadState::Unknown,
        "cpu" => ThreadState::Runnable,
        "wait" => ThreadState::Waiting,
        "block" => ThreadState::Blocked,
        _ => ThreadState::Unknown,
    };
    Some(Header { entry, layout: Layout::HotThreads, address: None })
}

/// The word after `tid`, which Dalvik wrote in capitals.
fn read_android_state(fields: &str, thread: &mut tepui_schemas::Thread) {
    let Some(word) = fields.split_whitespace().skip_while(|word| !word.starts_with("tid=")).nth(1) else { return };
    thread.state = match word {
        // A suspended thread was running when the runtime stopped it.
        "Runnable" | "Native" | "NATIVE" | "Suspended" | "SUSPENDED" => ThreadState::Runnable,
        "Blocked" | "MONITOR" => ThreadState::Blocked,
        "TimedWaiting" | "Sleeping" | "TIMED_WAIT" => ThreadState::TimedWaiting,
        "WAIT" | "VMWAIT" => ThreadState::Waiting,
        _ if word.starts_with("Waiting") => ThreadState::Waiting,
        _ => return,
    };
    thread.detail = Some(word.into());
}

/// Returns the `tid` address.
fn read_fields(fields: &str, layout: Layout, entry: &mut Entry) -> Option<i64> {
    let (thread, mut address) = (&mut entry.thread, None);
    if layout == Layout::HotSpot {
        thread.daemon = (fields.starts_with("prio=") || fields.contains(" prio=")).then_some(false);
        read_description(fields, thread);
    }
    let mut words = fields.split_whitespace();
    while let Some(word) = words.next() {
        match key_and_value(word) {
            ("Id" | "id" | "ID", id) => entry.id = number(id.trim_end_matches(',')),
            // IntelliJ writes 0 for both, in every thread.
            ("tid", id) => address = number(id).filter(|&id| id != 0),
            ("nid", id) => thread.native_id = number(id).filter(|&id| id != 0).or(thread.native_id),
            ("cpu", time) => thread.cpu_seconds = seconds(time),
            ("elapsed", time) => thread.elapsed_seconds = seconds(time),
            ("lock", lock) => entry.waits_on = syntax::lock(lock),
            ("", "daemon") => thread.daemon = Some(true),
            ("", "virtual") => thread.detail = Some(super::runtime::VIRTUAL.into()),
            ("", "on") if layout == Layout::Tool => entry.waits_on = words.clone().next().and_then(syntax::lock),
            ("" | "state", word) => {
                if let Some(id) = word.strip_prefix('#').or_else(|| word.strip_prefix("t@")) {
                    entry.id = id.parse().ok();
                } else if let Some(id) = word.strip_prefix('[').and_then(|id| id.strip_suffix(']')?.parse().ok()) {
                    thread.native_id = Some(id);
                } else if let Some(state) = syntax::state(word) {
                    thread.state = state;
                }
            }
            _ => {}
        }
    }
    address
}

/// A word with no `=` has an empty key. Words are too short for `split_once`, which calls `memchr`, to pay.
fn key_and_value(word: &str) -> (&str, &str) {
    word.bytes().position(|byte| byte == b'=').map_or(("", word), |at| (&word[..at], &word[at + 1..]))
}

/// JDK 5 has no line for the state, and the JVM's own threads never have one.
fn read_description(fields: &str, thread: &mut tepui_schemas::Thread) {
    let descriptions = [
        ("waiting for monitor entry", ThreadState::Blocked),
        (IN_OBJECT_WAIT, ThreadState::Waiting),
        ("waiting on condition", ThreadState::Waiting),
        ("waiting on monitor", ThreadState::Waiting),
        ("sleeping", ThreadState::TimedWaiting),
        ("runnable", ThreadState::Runnable),
    ];
    if let Some((words, state)) = descriptions.into_iter().find(|(words, _)| fields.contains(words)) {
        (thread.detail, thread.state) = (Some(words.into()), state);
    }
}

fn seconds(time: &str) -> Option<f64> {
    match time.strip_suffix("ms") {
        Some(milliseconds) => Some(decimal(milliseconds)? / 1000.0),
        None => decimal(time.strip_suffix('s')?),
    }
}

/// A thread that is `active` or `alive` may yet turn out, from its lock lines, to be blocked.
fn read_jrockit(fields: &str, entry: &mut Entry) {
    let fields = fields.to_ascii_lowercase().replace("id: 0x", "id=");
    let thread = &mut entry.thread;
    (thread.state, thread.daemon) = (ThreadState::Runnable, Some(false));
    for word in fields.split([' ', ',', '<', '>']) {
        match key_and_value(word) {
            ("id", id) => entry.id = number(id),
            ("tid", id) => thread.native_id = number(id),
            ("", "daemon") => thread.daemon = Some(true),
            ("", "blocked" | "waiting" | "parked" | "sleeping") => {
                thread.detail = Some(word.into());
                thread.state = match word {
                    "blocked" => ThreadState::Blocked,
                    "sleeping" => ThreadState::TimedWaiting,
                    _ => ThreadState::Waiting,
                };
            }
            _ => {}
        }
    }
}
