//! The two kinds of line in `perf script` output. Columns come and go with `-F` and with the version.

use tepui_schemas::{Frame, FrameKind};

use crate::formats::profiles::symbols;
use crate::formats::profiles::tally::{StackText, whole_number};
use crate::input::decode;

/// The line that starts a sample.
///
/// ```text
/// cart worker 2  5219/5220 [001]  1282.665366:   20000000 cpu-clock:u:
/// node 31912 cycles:
///      false 39654 19115.489719:          1 cycles:      7fa68b1f2d84 _dl_start+0x4 (/usr/lib/ld-2.31.so)
/// ```
#[derive(Debug, Default, PartialEq)]
pub(super) struct Header<'a> {
    pub(super) thread: &'a [u8],
    pub(super) micros: Option<i64>,
    pub(super) period: Option<u64>,
    pub(super) event: &'a [u8],
    /// A tracepoint's fields, or the only frame.
    pub(super) rest: &'a [u8],
}

/// A thread's name has 15 bytes at most, so what follows it comes soon.
const WORDS_BEFORE_TIME: usize = 12;
/// A period is printed right-aligned in ten columns, after a space. A process id gets five, or seven.
const PERIOD_COLUMNS: usize = 11;

impl<'a> Header<'a> {
    pub(super) fn parse(line: &'a [u8]) -> Option<Self> {
        let mut rest = line;
        for _ in 0..WORDS_BEFORE_TIME {
            let before = &line[..line.len() - rest.len()];
            let (word, after) = first_word(rest);
            rest = after;
            let Some(name) = word.strip_suffix(b":") else { continue };
            if let Some(micros) = micros(name) {
                return Some(Self::after_time(before, micros, rest));
            }
            if is_event(name) && is_place(last_word(before).1) {
                return Some(Self::without_time(before, name, rest));
            }
        }
        None
    }

    /// A header of only a name and a process id. So much else looks like one that only a frame after it is proof.
    pub(super) fn parse_bare(line: &'a [u8]) -> Option<Self> {
        (line.len() < 64 && is_place(last_word(line).1)).then(|| Self::without_time(line, b"", b""))
    }

    fn after_time(before: &'a [u8], micros: i64, mut rest: &'a [u8]) -> Self {
        let mut header = Self { thread: thread(before), micros: Some(micros), ..Self::default() };
        let (word, after) = first_word(rest);
        let next = first_word(after).0;
        // With no event column, a number is either a period or an address that happens to have no letters.
        if next.is_empty() || next.ends_with(b":") || rest.len() - after.len() <= PERIOD_COLUMNS {
            header.period = whole_number(word);
            rest = if header.period.is_some() { after } else { rest };
        }
        let (word, after) = first_word(rest);
        if let Some(event) = word.strip_suffix(b":") {
            (header.event, rest) = (event, after);
        }
        Self { rest, ..header }
    }

    fn without_time(before: &'a [u8], event: &'a [u8], rest: &'a [u8]) -> Self {
        let (earlier, word) = last_word(before);
        let period = whole_number(word).filter(|_| before.len() - earlier.len() >= PERIOD_COLUMNS);
        Self { thread: thread(if period.is_some() { earlier } else { before }), micros: None, period, event, rest }
    }

    /// `--show-task-events` and its like print records that are not samples.
    pub(super) fn is_sample(&self) -> bool {
        !self.event.starts_with(b"PERF_RECORD_") && !first_word(self.rest).0.starts_with(b"PERF_RECORD_")
    }
}

/// The name in front of the process id and the CPU.
fn thread(mut columns: &[u8]) -> &[u8] {
    // `-F +misc` adds a word such as K, for kernel mode.
    let (earlier, word) = last_word(columns);
    if word.len() < 4 && word.iter().all(|letter| b"KUHGgMESp".contains(letter)) && is_place(last_word(earlier).1) {
        columns = earlier;
    }
    for is_column in [is_cpu, is_process] {
        let (earlier, word) = last_word(columns);
        columns = if is_column(word) { earlier } else { columns };
    }
    columns.trim_ascii()
}

fn is_place(word: &[u8]) -> bool {
    is_cpu(word) || is_process(word)
}

// [001]
fn is_cpu(word: &[u8]) -> bool {
    matches!(word, [b'[', number @ .., b']'] if whole_number(number).is_some() || number == b"-01")
}

// 5219    5219/5220    -1
fn is_process(word: &[u8]) -> bool {
    word.splitn(2, |&byte| byte == b'/').all(|id| id == b"-1" || whole_number(id).is_some())
}

// cpu-clock:uhH    sched:sched_switch    cpu/event=0x3c,umask=0x0/
fn is_event(name: &[u8]) -> bool {
    name.first().is_some_and(u8::is_ascii_alphabetic)
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_:/.=,".contains(byte))
}

// 1282.665366    1282,665366123
pub(super) fn micros(seconds: &[u8]) -> Option<i64> {
    let (whole, fraction) = seconds.split_at(seconds.iter().position(|byte| b".,".contains(byte))?);
    let fraction = Some(&fraction[1..]).filter(|digits| (3..=9).contains(&digits.len()))?;
    let nanos = whole_number(fraction)? * 10_u64.pow(9 - fraction.len() as u32);
    i64::try_from(whole_number(whole)?.checked_mul(1_000_000)?.checked_add(nanos / 1_000)?).ok()
}

fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()))
}

/// What comes before it, and the word.
fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_end();
    let (before, word) = text.split_at(text.iter().rposition(u8::is_ascii_whitespace).map_or(0, |space| space + 1));
    (before.trim_ascii_end(), word)
}

/// A line of a call graph.
///
/// ```text
///     ffffffff816c9a6a vfs_read+0xa ([kernel.kallsyms])
///         7f89cc467bf0 Ljava/io/PrintStream;::println->Ljava/io/PrintStream;::print (/tmp/perf-10487.map)
/// ```
pub(in crate::formats::profiles) struct FrameLine<'a> {
    address: &'a [u8],
    symbol: &'a [u8],
    pub(in crate::formats::profiles) module: &'a [u8],
}

impl<'a> FrameLine<'a> {
    pub(in crate::formats::profiles) fn parse(line: &'a [u8]) -> Option<Self> {
        let line = line.trim_ascii_start();
        let (address, rest) = line.split_at(line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count());
        if !(1..=16).contains(&address.len()) || rest.first().is_some_and(|byte| !byte.is_ascii_whitespace()) {
            return None;
        }
        let (symbol, module) = split_module(rest);
        Some(Self { address, symbol: symbol.trim_ascii(), module })
    }

    pub(in crate::formats::profiles) fn push_onto(&self, stack: &mut StackText) {
        let kind = self.kind();
        let mut symbol = self.symbol;
        while kind == FrameKind::Jit
            && let Some((callers, inlined)) = split_inlined(symbol)
        {
            stack.push(inlined, b"", FrameKind::Inlined);
            symbol = callers;
        }
        // The module matters only to a frame with no symbol, and paths are most of the text.
        let has_symbol = symbol.first().is_some_and(|first| !b"[0".contains(first));
        stack.push(symbol, if has_symbol { b"" } else { self.module }, kind);
    }

    fn kind(&self) -> FrameKind {
        let is_kernel_address = self.address.len() == 16 && self.address.starts_with(b"ffff");
        match self.module {
            b"inlined" => FrameKind::Inlined,
            b"[unknown]" | b"[vsyscall]" => FrameKind::Unmarked,
            _ if is_kernel_address => FrameKind::Kernel,
            module => kind_of_module(module),
        }
    }
}

pub(in crate::formats::profiles) fn kind_of_module(path: &[u8]) -> FrameKind {
    match memchr::memrchr(b'/', path).map_or(path, |slash| &path[slash + 1..]) {
        file if file.starts_with(b"[kernel") || file.starts_with(b"vmlinux") || file.ends_with(b".ko") => {
            FrameKind::Kernel
        }
        file if file.ends_with(b".map") || file.starts_with(b"jitted-") => FrameKind::Jit,
        _ => FrameKind::Unmarked,
    }
}

/// A JVM's map may list the methods that were inlined into a frame, callers first. This parts the last from the rest.
fn split_inlined(symbol: &[u8]) -> Option<(&[u8], &[u8])> {
    let arrow = symbol.starts_with(b"L").then(|| memchr::memmem::rfind(symbol, b"->"))??;
    Some((&symbol[..arrow], &symbol[arrow + 2..]))
}

/// The frames, outermost first, of a symbol in a perf map. It is empty for code that the map lacks.
pub(in crate::formats::profiles) fn jit_frames(symbol: &str) -> Vec<Frame> {
    let (mut symbol, mut frames) = (symbol.as_bytes(), Vec::new());
    while let Some((callers, inlined)) = split_inlined(symbol) {
        frames.push(symbols::frame(&decode(inlined), "", FrameKind::Inlined));
        symbol = callers;
    }
    frames.push(symbols::frame(&decode(symbol), "perf.map", FrameKind::Jit));
    frames.reverse();
    frames
}

/// Both a symbol and a path may hold parentheses: `run(int) (/opt/app (deleted))`.
fn split_module(text: &[u8]) -> (&[u8], &[u8]) {
    let mut depth = 0;
    if text.ends_with(b")") {
        for at in memchr::memchr2_iter(b'(', b')', text).rev() {
            depth += if text[at] == b')' { 1 } else { -1 };
            if depth == 0 && text[..at].ends_with(b" ") {
                return (&text[..at], &text[at + 1..text.len() - 1]);
            } else if depth == 0 {
                break;
            }
        }
    }
    (text, b"")
}

/// What `-F +srcline` prints under a frame: `cart.cpp:12`, `??:0`, `libc.so.6[2724a]`.
pub(super) fn is_source_line(line: &[u8]) -> bool {
    let (word, after) = first_word(line);
    let line_number = word.rsplit(|&byte| byte == b':').next().filter(|number| number.len() < word.len());
    line.starts_with(b" ")
        && matches!(after, b"" | b" (inlined)")
        && (word.ends_with(b"]") || line_number.is_some_and(|number| whole_number(number).is_some()))
}
