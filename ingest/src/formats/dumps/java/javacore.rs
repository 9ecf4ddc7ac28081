//! Javacores of OpenJ9 and of IBM's older JVMs. Every line starts with a tag that says what it is.
//!
//! ```text
//! 3LKMONOBJECT       com/shop/Account@0x00000000E06FA928: Flat locked by "debit" (J9VMThread:0x399E100), entry count 1
//! 3LKWAITER                "credit" (J9VMThread:0x3897F00)
//! 3XMTHREADINFO      "credit" J9VMThread:0x3897F00, omrthread_t:0x2AE3F8091B50, state:B, prio=5
//! 3XMJAVALTHREAD            (java/lang/Thread getId:0xE1, isDaemon:true)
//! 3XMTHREADINFO1            (native thread ID:0x72E, native priority:0x5, vmstate:B)
//! 3XMTHREADBLOCK     Blocked on: com/shop/Account@0x00000000E06FA928 Owned by: "debit" (J9VMThread:0x399E100)
//! 4XESTACKTRACE                at com/shop/Ledger.credit(Ledger.java:27(Compiled Code))
//! 5XESTACKTRACE                   (entered lock: com/shop/Ledger@0x00000000E0C67918, entry count: 1)
//! ```

use foldhash::HashMap;
use tepui_schemas::ThreadState;

use super::runtime::JAVA;
use super::syntax;
use crate::error::Result;
use crate::formats::dumps::dates;
use crate::formats::dumps::dump::{Dump, Entry, decimal, number};
use crate::formats::dumps::locks::{Lock, Owner, Statement};
use crate::formats::dumps::margin::Margin;
use crate::formats::{Detection, Format, LineReader};
use crate::identity::When;
use crate::input::Line;
use crate::sink::Sink;

pub(crate) const FORMAT: Format = Format {
    name: "javacore",
    detection: Detection::Embedded { reader: || Margin::<Javacore>::around(|text| text.find("0SECTION ")) },
};

/// Until the end of the dump, the `id` of each [`Owner`] is the address by which other lines refer to the thread.
#[derive(Default)]
struct Javacore {
    dump: Dump,
    start: Option<u64>,
    ended: bool,
    /// The current thread is printed first, and then again among the others.
    in_current_thread: bool,
    /// The last entry is the thread whose lines are being read.
    in_thread: bool,
    positions: HashMap<i64, usize>,
    /// The monitor whose waiters are being listed, and its owner.
    monitor: Option<(Lock, Owner)>,
    /// The last thread in a deadlock report, and its lock.
    deadlocked: (Owner, Option<Lock>),
}

pub(super) fn is_tag(word: &str) -> bool {
    let is_upper = |byte: &u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_';
    matches!(word.as_bytes(), [b'0'..=b'5', b'A'..=b'Z', b'A'..=b'Z', rest @ ..] if rest.len() > 1 && rest.iter().all(is_upper))
}

impl LineReader for Javacore {
    fn take(&mut self, line: &Line, sink: &mut Sink) -> Result<bool> {
        let text = line.text.trim_start();
        let (tag, rest) = text.split_once([' ', '\t']).map_or((text, ""), |(tag, rest)| (tag, rest.trim_start()));
        if tag == "0SECTION" && rest.starts_with("TITLE") {
            self.finish(sink)?;
            self.start = Some(line.number);
        }
        let is_inside = self.start.is_some() || self.in_thread || tag == "3XMTHREADINFO";
        if tag == "NULL" && rest.starts_with("-----") {
            return Ok(true);
        }
        if !is_inside || !(is_tag(tag) || tag == "NULL") {
            return Ok(false);
        }
        match tag {
            "1TIDATETIMEUTC" | "1TIDATETIME" => self.read_date(tag, rest),
            "1XMCURTHDINFO" | "1XMTHDINFO" => {
                (self.in_current_thread, self.in_thread) = (tag == "1XMCURTHDINFO", false)
            }
            "0SECTION" => {
                self.ended |= !self.dump.entries.is_empty();
                (self.in_current_thread, self.in_thread) = (false, false);
            }
            "3XMTHREADINFO" => self.start_thread(rest),
            _ if tag[1..].starts_with("LK") => self.read_monitor(tag, rest),
            _ if tag[1..].starts_with("X") && self.in_thread => self.read_thread(tag, rest, sink),
            // The other sections are most of the file, and are not kept.
            _ => return Ok(true),
        }
        self.dump.took(line, sink)
    }

    fn finish(&mut self, sink: &mut Sink) -> Result {
        let Self { mut dump, start, ended, positions, .. } = std::mem::take(self);
        if let Some(start) = start.filter(|_| !ended) {
            dump.is_cut = true;
            sink.warn_of_cut(
                format_args!("the javacore at line {start} is cut short"),
                "read the threads before the cut",
            );
        }
        let ids: Vec<_> = dump.entries.iter().map(|entry| entry.id).collect();
        let stated = dump.statements.iter_mut().flat_map(|statement| [&mut statement.waiter, &mut statement.owner]);
        for owner in dump.entries.iter_mut().filter_map(|entry| entry.owner.as_mut()).chain(stated) {
            owner.id = owner.id.and_then(|address| ids[*positions.get(&address)?]);
        }
        dump.emit(FORMAT.name, &JAVA, sink)
    }
}

impl Javacore {
    // Date: 2019/11/05 at 22:40:43:409
    fn read_date(&mut self, tag: &str, rest: &str) {
        let Some((date, clock)) = rest.split_once(" at ") else { return };
        let clock = clock.split(' ').next().unwrap_or(clock);
        let clock =
            clock.split_at_checked(8).map_or(clock.into(), |(whole, part)| whole.to_owned() + &part.replace(':', "."));
        let is_utc = tag.ends_with("UTC");
        if is_utc || self.dump.when == When::Absent {
            self.dump.when =
                dates::iso(&format!("{date} {clock}{}", if is_utc { "Z" } else { "" })).unwrap_or_default();
        }
    }

    // "credit" J9VMThread:0x3897F00, omrthread_t:0x2AE3F8091B50, state:B, prio=5
    // "credit" (TID:0x2BDE718, sys_thread_t:0x10DD9048, state:CW, native ID:0xCD0) prio=5
    fn start_thread(&mut self, rest: &str) {
        self.in_thread = false;
        // Threads that are not the JVM's have no name and no Java frames.
        let Some((name, fields)) = syntax::quoted(rest).filter(|_| !self.in_current_thread) else { return };
        let address = field(fields, "J9VMThread:").or_else(|| field(fields, "sys_thread_t:")).and_then(number);
        let mut entry = Entry::new(name, address);
        entry.thread.native_id = field(fields, "native ID:").and_then(number);
        let (state, detail) = match field(fields, " state:") {
            Some("R") => (ThreadState::Runnable, None),
            Some("B" | "MW") => (ThreadState::Blocked, None),
            Some("CW") => (ThreadState::Waiting, Some("condition wait")),
            Some("P") => (ThreadState::Waiting, Some("parked")),
            other => (ThreadState::Unknown, other),
        };
        (entry.thread.state, entry.thread.detail) = (state, detail.map(Into::into));
        self.positions.extend(address.map(|address| (address, self.dump.entries.len())));
        self.dump.push(entry);
        self.in_thread = true;
    }

    fn read_thread(&mut self, tag: &str, rest: &str, sink: &mut Sink) {
        let Some(entry) = self.dump.entries.last_mut() else { return };
        match tag {
            "3XMJAVALTHREAD" => {
                entry.id = field(rest, "getId:").and_then(number).or(entry.id);
                entry.thread.daemon = field(rest, "isDaemon:").and_then(|word| word.parse().ok());
            }
            "3XMTHREADINFO1" => entry.thread.native_id = field(rest, "native thread ID:").and_then(number),
            "3XMCPUTIME" => {
                entry.thread.cpu_seconds =
                    rest.split_once("total: ").and_then(|(_, time)| decimal(time.split(' ').next()?));
            }
            "3XMTHREADBLOCK" => {
                entry.waits_on = rest.split_once(" on: ").and_then(|(_, lock)| syntax::lock(lock));
                entry.owner = rest.split_once("Owned by: ").and_then(|(_, owner)| thread(owner));
            }
            "4XESTACKTRACE" => {
                entry.frames.extend(rest.strip_prefix("at ").map(|text| sink.caches.frame(text, syntax::frame)))
            }
            "5XESTACKTRACE" => {
                if let Some(lock) = rest.strip_prefix("(entered lock: ").and_then(syntax::lock) {
                    entry.hold_in_last_frame(lock);
                }
            }
            _ => {}
        }
    }

    fn read_monitor(&mut self, tag: &str, rest: &str) {
        let named = || thread(&rest[rest.find('"')?..]);
        match tag {
            "3LKMONOBJECT" => self.monitor = syntax::lock(rest).map(|lock| (lock, named().unwrap_or_default())),
            // The JVM's internal monitors, which application code cannot take.
            "2LKREGMON" | "2LKMONINUSE" => self.monitor = None,
            "3LKWAITER" => {
                if let (Some((lock, owner)), Some(waiter)) = (self.monitor.clone(), named()) {
                    self.dump.statements.push(Statement { waiter, lock, owner });
                }
            }
            "4LKDEADLOCKOBJ" => self.deadlocked.1 = syntax::lock(rest),
            "2LKDEADLOCKTHR" => {
                let owner = named().unwrap_or_default();
                if let (waiter, Some(lock)) = std::mem::replace(&mut self.deadlocked, (owner.clone(), None)) {
                    self.dump.statements.push(Statement { waiter, lock, owner });
                }
            }
            _ => {}
        }
    }
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.split_once(name)?.1.split([',', ')', ' ']).next()
}

// "debit" (J9VMThread:0x399E100, java/lang/Thread:0xE06AF)        "debit" (0x25177C8)
fn thread(text: &str) -> Option<Owner> {
    let (name, rest) = syntax::quoted(text)?;
    Some(Owner { id: field(rest, "J9VMThread:").or_else(|| field(rest, "(")).and_then(number), ..Owner::named(name) })
}
