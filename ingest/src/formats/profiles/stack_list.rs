//! Lists of stacks with a line for each frame, leaf first. In async-profiler's text a stack's weight comes before it.
//! In DTrace's aggregations other keys do, and the count comes last:
//!
//! ```text
//!   mysqld
//!               genunix`read+0x1b
//!
//!               libc.so.1`__read+0xa
//!               mysqld`main+0x40
//!                12
//! ```

use tepui_schemas::{FrameKind, SeriesKey};

use super::asprof::{self, Amount, Row, Unlisted};
use super::tally::{StackText, Tally, empty_profile, unnamed_count, whole_number};
use super::{NO_STACK, TRUNCATED, symbols};
use crate::error::{Fault, Place, Result};
use crate::formats::{Detection, Format};
use crate::identity::When;
use crate::input::{Line, Text};
use crate::sink::Sink;

pub(super) const DTRACE: Format =
    Format { name: "dtrace", detection: Detection::Text { recognises, read: |text, sink| read("dtrace", text, sink) } };
pub(super) const ASYNC_PROFILER: Format = Format {
    name: "asprof",
    detection: Detection::Text { recognises: asprof::recognises, read: |text, sink| read("asprof", text, sink) },
};

const KERNEL_MODULES: [&str; 5] = ["unix", "genunix", "kernel", "mach_kernel", "vmlinux"];

/// A frame with a module, and later a count straight after some frame.
fn recognises(head: &str) -> bool {
    let mut has_module = false;
    let mut lines = head.lines().map(str::trim).filter(|line| !line.is_empty()).take(2_000);
    let mut previous = "";
    lines.any(|line| {
        has_module |= split_module(line).is_some();
        let follows_frame = split_module(previous).is_some() || previous.starts_with("0x");
        previous = line;
        has_module && follows_frame && whole_number(line.as_bytes()).is_some()
    })
}

// libc.so.1`__read+0xa
fn split_module(frame: &str) -> Option<(&str, &str)> {
    let (module, symbol) = frame.split_once('`')?;
    let is_module = !module.is_empty() && module.chars().all(|c| c.is_alphanumeric() || "._-+".contains(c));
    (is_module && !symbol.is_empty() && !symbol.contains('`')).then_some((module, symbol))
}

// CPU     ID                    FUNCTION:NAME
//   0  64091                        :tick-60s
fn is_probe_line(line: &str) -> bool {
    let mut words = line.split_whitespace();
    line.ends_with("FUNCTION:NAME")
        || (words.by_ref().take(2).all(|word| whole_number(word.as_bytes()).is_some())
            && words.next().is_some_and(|probe| probe.contains(':')))
}

fn read(format: &'static str, text: &mut Text, sink: &mut Sink) -> Result {
    let mut list = StackList { format, timed_type: asprof::timed_type(text.head()), ..StackList::default() };
    while let Some(line) = text.next_line(sink)? {
        let content = line.text.trim_start();
        match (format == ASYNC_PROFILER.name).then(|| Row::parse(content)) {
            _ if content.is_empty() || is_probe_line(content) => {}
            Some(Some(row)) => list.take_row(row, line.place(), sink)?,
            Some(None) => sink.skip(line.place()),
            None => list.take_line(&line, sink)?,
        }
    }
    if let Some(start) = list.start {
        sink.skip(start);
        sink.warn_of_cut(format_args!("{start}: the stack that starts here is cut short and has no count"), "");
    }
    list.end_profile(sink)?;
    if sink.is_empty() { Err(Fault::Unrecognised) } else { Ok(()) }
}

#[derive(Default)]
struct StackList {
    format: &'static str,
    tally: Tally,
    stack: StackText,

    // For weights that follow their stacks:
    start: Option<Place>,
    /// A first line with no module is a key, such as `execname`, if the next is indented further. Otherwise it is a
    /// frame that a helper named, as `jstack()` does.
    undecided: Option<(usize, String)>,
    thread: String,
    has_margin: bool,

    // For weights that come first:
    timed_type: &'static str,
    key: SeriesKey,
    /// The weight of the stack that is being read.
    heading: Option<Amount>,
    unlisted: Unlisted,
}

impl StackList {
    /// Gives the frames so far their weight.
    fn add(&mut self, key: SeriesKey, (value, samples): Amount, sink: &mut Sink) -> Result {
        self.tally.identify_by(format!("{} {value}", key.thread).as_bytes());
        let series = self.tally.series(key, 0);
        self.tally.add(series, &mut self.stack, (value as f64, samples.try_into().ok()), sink.caches);
        if self.tally.is_full() { self.tally.emit(empty_profile(self.format), When::Absent, sink) } else { Ok(()) }
    }

    fn end_stack(&mut self, sink: &mut Sink) -> Result {
        let Some(amount) = self.heading.take() else { return Ok(()) };
        if self.stack.is_empty() {
            self.unlisted.note_listed(NO_STACK, amount);
        }
        self.add(self.key.clone(), amount, sink)
    }

    fn end_profile(&mut self, sink: &mut Sink) -> Result {
        self.end_stack(sink)?;
        if let Some(amount) = std::mem::take(&mut self.unlisted).rest() {
            self.push_marked(TRUNCATED);
            self.add(self.key.clone(), amount, sink)?;
        }
        self.tally.emit(empty_profile(self.format), When::Absent, sink)
    }

    fn push_marked(&mut self, frame: &str) {
        let (name, kind) = symbols::without_kind(frame);
        self.stack.push(name.as_bytes(), b"", kind);
    }

    fn take_row(&mut self, row: Row, place: Place, sink: &mut Sink) -> Result {
        if !matches!(row, Row::Frame(_)) {
            self.end_stack(sink)?;
        }
        match (row, self.heading) {
            (Row::Frame(name), Some(amount)) => {
                if self.stack.is_empty() {
                    self.unlisted.note_listed(name, amount);
                }
                self.push_marked(name);
            }
            (Row::Heading(unit, amount), _) => {
                self.key = asprof::series_key(unit, self.timed_type, sink.sample_type());
                self.heading = Some(amount);
            }
            (Row::TableHeading(unit), _) => self.key = asprof::series_key(unit, self.timed_type, sink.sample_type()),
            (Row::Leaf(name, amount), _) if !self.key.unit.is_empty() => {
                if let Some(amount) = self.unlisted.of_leaf(name, amount) {
                    [name, TRUNCATED].into_iter().for_each(|frame| self.push_marked(frame));
                    self.add(self.key.clone(), amount, sink)?;
                }
            }
            (Row::Frame(_) | Row::Leaf(..), _) => sink.skip(place),
            (Row::Total(samples), _) => self.unlisted.total_samples = samples,
            (Row::Title, _) => self.end_profile(sink)?,
            (Row::Filler, _) => {}
        }
        Ok(())
    }

    fn take_line(&mut self, line: &Line, sink: &mut Sink) -> Result {
        let content = line.text.trim_start();
        let indent = line.text.len() - content.len();
        let frame = split_module(content).or_else(|| content.starts_with("0x").then_some(("", content)));
        let count = whole_number(content.as_bytes());
        if indent == 0 && frame.is_none() && count.is_none() && (self.has_margin || self.start.is_none()) {
            sink.skip(line.place());
            return Ok(());
        }
        self.has_margin |= indent > 0;
        match self.undecided.take() {
            Some((key_indent, key)) if key_indent < indent && count.is_none() => self.thread = key,
            Some((_, name)) => self.stack.push(name.as_bytes(), b"", FrameKind::Unmarked),
            None => {}
        }
        match (count, frame) {
            (Some(count), _) if self.start.is_some() || indent > 2 => {
                let key = SeriesKey { thread: std::mem::take(&mut self.thread), ..unnamed_count(sink) };
                self.start = None;
                return self.add(key, (count, count), sink);
            }
            (_, Some((module, symbol))) => {
                let is_kernel = KERNEL_MODULES.contains(&module) || module.starts_with("kernel.");
                let kind = if is_kernel { FrameKind::Kernel } else { FrameKind::Unmarked };
                self.stack.push(symbol.as_bytes(), module.as_bytes(), kind);
            }
            _ if self.start.is_none() => {
                self.undecided = Some((indent, content.split("  ").next().unwrap_or(content).into()));
            }
            _ => self.stack.push(content.as_bytes(), b"", FrameKind::Unmarked),
        }
        self.start.get_or_insert(line.place());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::formats::profiles::testing::{fixture, rows, survives_damage, total};
    use crate::testing::read;

    const OUTPUT: &str = "dtrace: description 'profile-97 ' matched 2 probes
CPU     ID                    FUNCTION:NAME
  0  64091                        :tick-60s

  shop                                                812
              genunix`read+0x1b

              libc.so.1`0x7fff0a
              shop`shop::Cart::add(int, char const*)+0x40
               12

              com/shop/Cart.add
              libjvm.so`JavaCalls::call+0x6ae
                3

                2
";

    #[test]
    fn keys_kernel_stacks_and_user_stacks_make_one_sample() {
        let (profiles, outcome) = read(OUTPUT);
        let expected = [
            "cpu samples [shop] shop::Cart::add;[libc.so.1];read 12 x12",
            "cpu samples [] JavaCalls::call;com.shop.Cart.add 3 x3",
            "cpu samples [] [no stack] 2 x2",
        ];
        assert_eq!(rows(&profiles), expected);
        assert_eq!((outcome.skipped_lines, outcome.warnings.len()), (1, 0));
        assert_eq!(rows(&read(OUTPUT.replace("\n\n", "\n").replace('\n', "\r\n")).0), expected);
    }

    #[test]
    fn async_profilers_table_completes_the_stacks_that_it_lists() {
        let text = String::from_utf8(fixture("async-profiler.txt")).unwrap();
        let (profiles, outcome) = read(&text);
        let all = rows(&profiles);
        assert_eq!(all[0], "cpu nanoseconds [] Workload.main;Workload.spin 720000000 x72");
        assert_eq!(all[3], "cpu nanoseconds [] [truncated];Workload.spin 10000000 x1");
        assert_eq!(total(&profiles, "cpu", ""), (810e6, 81));
        assert_eq!((outcome.skipped_lines, outcome.warnings.len()), (0, 0));

        let (stacks, table) = text.split_at(text.find("    ns  percent").unwrap());
        for part in [stacks, table] {
            assert_eq!(total(&read(part).0, "cpu", ""), (810e6, 81));
        }
        assert_eq!(rows(&read(format!("Profiling for 1 seconds\nDone\n{text}{text}")).0), [&all[..], &all].concat());
        survives_damage(text.as_bytes(), 100);
    }

    #[test]
    fn async_profilers_event_is_known_from_its_text() {
        let first = |total: u32, unit: &str, leaf: &str| {
            let stack = format!("--- 900 {unit} (100.00%), 9 samples\n  [ 0] {leaf}\n  [ 1] a.B.run_[j]\n");
            rows(&read(format!("--- Execution profile ---\nTotal samples : {total}\n\n{stack}")).0).join("|")
        };
        assert_eq!(first(9, "bytes", "long[]"), "alloc bytes [] a.B.run;long[] 900 x9");
        assert_eq!(first(9, "ns", "a.Ledger"), "lock nanoseconds [] a.B.run;a.Ledger 900 x9");
        assert_eq!(first(2, "ns", "futex_[k]"), "wall nanoseconds [] a.B.run;futex 900 x9");
    }

    #[test]
    fn a_stack_with_no_count_is_left_out_with_a_warning() {
        let (profiles, outcome) = read(OUTPUT.split("                3").next().unwrap());
        assert_eq!(rows(&profiles).len(), 1);
        assert!(outcome.warnings[0].contains("line 12"), "{outcome:?}");
    }
}
