//! The maps that bpftrace prints, where a key holds stacks, leaf first, and the value is a number.
//!
//! ```text
//! @[
//!     vfs_read+142
//!     entry_SYSCALL_64_after_hwframe+61
//! ,
//!     read+17
//!     main+40
//! , dd]: 3
//! ```

use tepui_schemas::{FrameKind, SeriesKey};

use super::perf::FrameLine;
use super::symbols::without_offset;
use super::tally::{StackText, Tally, empty_profile, unnamed_count, weight, whole_number};
use crate::error::{Fault, Place, Result};
use crate::formats::{Detection, Format};
use crate::identity::When;
use crate::input::Text;
use crate::sink::Sink;

pub(super) const FORMAT: Format = Format { name: "bpftrace", detection: Detection::Text { recognises, read } };

/// The text of one entry. bpftrace stops at 127 frames unless told otherwise.
const ENTRY_BYTES: usize = 4 << 20;
/// How the outermost frames of kernel stacks begin, on x86 and ARM.
const KERNEL_ROOTS: [&str; 9] = [
    "entry_SYS",
    "ret_from_",
    "asm_",
    "secondary_startup",
    "common_startup",
    "__secondary_switched",
    "el0",
    "el1",
    "page_fault",
];

fn recognises(head: &str) -> bool {
    let mut is_open = false;
    head.lines().map(str::trim).any(|line| {
        is_open |= opening(line).is_some() && !line.contains("]: ");
        is_open && line.starts_with([']', ',']) && closing(line).is_some()
    })
}

/// The map's name, and the keys before the first stack.
fn opening(line: &str) -> Option<(&str, &str)> {
    let (name, keys) = line.strip_prefix('@')?.split_once('[')?;
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_').then_some((name, keys))
}

/// The keys after the last stack, and the value.
fn closing(line: &str) -> Option<(&str, u64)> {
    let (keys, value) = line.rsplit_once("]:")?;
    Some((keys, whole_number(value.trim().as_bytes())?))
}

fn read(text: &mut Text, sink: &mut Sink) -> Result {
    let mut tally = Tally::default();
    let mut open: Option<Entry> = None;
    while let Some(line) = text.next_line(sink)? {
        let mut rest = line.text.trim_start();
        if let Some((map, keys)) = opening(rest) {
            if let Some(unfinished) = open.replace(Entry::new(map, line.number)) {
                sink.skip(unfinished.start);
            }
            rest = keys;
        } else if rest.is_empty() || (rest.starts_with("Attach") && rest.contains(" probe")) {
            continue;
        } else if !rest.starts_with([',', ']']) {
            match &mut open {
                Some(entry) if entry.bytes < ENTRY_BYTES => entry.add_frame(rest),
                _ => sink.skip(line.place()),
            }
            continue;
        }
        let Some(entry) = open.as_mut().filter(|entry| entry.bytes < ENTRY_BYTES) else {
            sink.skip(line.place());
            continue;
        };
        let end = closing(rest);
        entry.add_keys(end.map_or(rest, |(keys, _)| keys));
        if let Some((_, value)) = end {
            tally.identify_by(format!("{} {} {value}", entry.map, entry.thread).as_bytes());
            entry.add_to(&mut tally, value, sink);
            open = None;
        }
        if tally.is_full() {
            tally.emit(empty_profile(FORMAT.name), When::Absent, sink)?;
        }
    }
    if let Some(unfinished) = open {
        sink.skip(unfinished.start);
        sink.warn_of_cut(
            format_args!("{}: the stack that starts here is cut short and has no count", unfinished.start),
            "",
        );
    }
    tally.emit(empty_profile(FORMAT.name), When::Absent, sink)?;
    if sink.is_empty() { Err(Fault::Unrecognised) } else { Ok(()) }
}

struct Entry {
    start: Place,
    map: String,
    /// The first key that is neither a stack nor a number, which is nearly always `comm`.
    thread: String,
    /// Each with a line for each frame.
    stacks: Vec<String>,
    bytes: usize,
}

impl Entry {
    fn new(map: &str, line: u64) -> Self {
        Self { start: Place::Line(line), map: map.into(), thread: String::new(), stacks: Vec::new(), bytes: 0 }
    }

    fn add_keys(&mut self, keys: &str) {
        let is_name = |key: &&str| !key.is_empty() && key.parse::<i64>().is_err();
        if self.thread.is_empty() {
            self.thread = keys.split(',').map(str::trim).find(is_name).unwrap_or_default().into();
        }
        self.stacks.push(String::new());
        self.bytes += size_of::<String>();
    }

    fn add_frame(&mut self, frame: &str) {
        if let Some(stack) = self.stacks.last_mut() {
            stack.extend([frame, "\n"]);
            self.bytes += frame.len() + 1;
        }
    }

    fn add_to(&self, tally: &mut Tally, value: u64, sink: &mut Sink) {
        let is_sample_count =
            matches!(self.map.as_str(), "" | "cpu" | "samples" | "stack" | "stacks" | "kstack" | "ustack");
        // A map with no stack in its key is some other statistic.
        if self.stacks.len() < 2 && !is_sample_count {
            return sink.skip(self.start);
        }
        let mut text = StackText::default();
        // The kernel's frames are nearer the leaf, whichever key comes first.
        for wanted in [FrameKind::Kernel, FrameKind::Unmarked] {
            for line in self.stacks.iter().filter(|stack| kind(stack) == wanted).flat_map(|stack| stack.lines()) {
                match with_address(line) {
                    Some(frame) => frame.push_onto(&mut text),
                    None => text.push(line.as_bytes(), b"", wanted),
                }
            }
        }
        let mut key = match is_sample_count {
            true => unnamed_count(sink),
            false => SeriesKey::new(sink.sample_type().unwrap_or(&self.map), unit(&self.map)),
        };
        key.thread.clone_from(&self.thread);
        let weight = weight(&key, value);
        let series = tally.series(key, 0);
        tally.add(series, &mut text, weight, sink.caches);
    }
}

/// A frame as `ustack(perf)` prints it. `add x` could be a function's name, so the address must be a long one.
fn with_address(line: &str) -> Option<FrameLine<'_>> {
    FrameLine::parse(line.as_bytes()).filter(|_| line.find(' ').is_some_and(|length| length >= 6))
}

fn kind(stack: &str) -> FrameKind {
    let root = stack.lines().next_back().unwrap_or_default();
    let is_kernel =
        root.starts_with("ffff") || KERNEL_ROOTS.iter().any(|start| without_offset(root).starts_with(start));
    if is_kernel { FrameKind::Kernel } else { FrameKind::Unmarked }
}

/// By the convention of bpftrace's own tools, a map's name ends in its unit.
fn unit(map: &str) -> &'static str {
    match map.rsplit('_').next() {
        Some("ns" | "nsecs") => "nanoseconds",
        Some("us" | "usecs") => "microseconds",
        Some("ms" | "msecs") => "milliseconds",
        Some("bytes") => "bytes",
        _ => "count",
    }
}

#[cfg(test)]
mod tests {
    use crate::formats::profiles::testing::{fixture, rows};
    use crate::testing::read;

    const KERNEL: &str = "    vfs_read+142\n    entry_SYSCALL_64_after_hwframe+61\n";
    const USER: &str = "    read+17\n    _ZN4shop3runEv+40\n";

    #[test]
    fn a_real_capture_names_its_functions_as_perf_does() {
        let (profiles, outcome) = read(fixture("cpp.bpftrace.txt"));
        let stack = "__libc_start_call_main;main;shop::Cart<unsigned int>::total";
        assert_eq!(rows(&profiles), [format!("cpu samples [cart worker 2] {stack} 2 x2")]);
        assert_eq!(outcome.skipped_lines, 0);
    }

    #[test]
    fn kernel_frames_go_above_user_frames_in_either_order_of_keys() {
        let text = format!(
            "Attaching 1 probe...\n\n@[\n{KERNEL}, \n{USER}, dd]: 3\n@[dd, 812, \n{USER}, \n{KERNEL}]: 4\n@[]: 2\n"
        );
        let (profiles, outcome) = read(text);
        let stack = "shop::run;read;entry_SYSCALL_64_after_hwframe;vfs_read";
        assert_eq!(
            rows(&profiles),
            [format!("cpu samples [dd] {stack} 7 x7"), "cpu samples [] [no stack] 2 x2".into()]
        );
        assert_eq!(outcome.skipped_lines, 0);
    }

    #[test]
    fn a_named_map_is_its_own_type_and_other_maps_are_counted_as_skipped() {
        let (profiles, outcome) = read("@wait_ns[\n\t7f00aa00 read+17 (/lib/libc.so)\n]: 900\n@start[812]: 5\n");
        assert_eq!(rows(&profiles), ["wait_ns nanoseconds [] read 900"]);
        assert_eq!(outcome.first_skipped.unwrap(), "input: line 4");
    }

    #[test]
    fn a_cut_entry_is_left_out_with_a_warning() {
        let (profiles, outcome) = read(format!("@[\n{USER}]: 1\n@[\n{USER}"));
        assert_eq!(rows(&profiles), ["cpu samples [] shop::run;read 1 x1"]);
        assert!(outcome.warnings[0].contains("line 5"), "{outcome:?}");
    }
}
