//! DTrace's aggregations of stacks: other keys, then frames, leaf first, then the count.
//!
//! ```text
//!   mysqld
//!               genunix`read+0x1b
//!
//!               libc.so.1`__read+0xa
//!               mysqld`main+0x40
//!                12
//! ```

use tepui_schemas::FrameKind;

use super::tally::{StackText, Tally, empty_profile, unnamed_count, weight, whole_number};
use crate::error::{Fault, Result};
use crate::formats::{Format, Shape};
use crate::identity::When;
use crate::input::Text;
use crate::sink::Sink;

pub(super) const FORMAT: Format = Format { name: "dtrace", shape: Shape::Text { recognises, read } };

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

fn read(text: &mut Text, sink: &mut Sink) -> Result {
    let mut tally = Tally::default();
    let mut stack = StackText::default();
    let mut start = None;
    // A first line with no module is a key, such as `execname`, if the next is indented further. Otherwise it is a
    // frame that a helper named, as `jstack()` does.
    let mut undecided: Option<(usize, String)> = None;
    let mut thread = String::new();
    let mut has_margin = false;
    while let Some(line) = text.next_line(sink)? {
        let content = line.text.trim_start();
        let indent = line.text.len() - content.len();
        let frame = split_module(content).or_else(|| content.starts_with("0x").then_some(("", content)));
        let count = whole_number(content.as_bytes());
        if content.is_empty() || is_probe_line(content) {
            continue;
        }
        if indent == 0 && frame.is_none() && count.is_none() && (has_margin || start.is_none()) {
            sink.skip(line.place());
            continue;
        }
        has_margin |= indent > 0;
        match undecided.take() {
            Some((key_indent, key)) if key_indent < indent && count.is_none() => thread = key,
            Some((_, name)) => stack.push(name.as_bytes(), b"", FrameKind::Unmarked),
            None => {}
        }
        match (count, frame) {
            (Some(count), _) if start.is_some() || indent > 2 => {
                let mut key = unnamed_count(sink);
                key.thread = std::mem::take(&mut thread);
                tally.identify_by(format!("{} {count}", key.thread).as_bytes());
                let weight = weight(&key, count);
                let series = tally.series(key, 0);
                tally.add(series, &mut stack, weight, sink.caches);
                start = None;
                if tally.is_full() {
                    tally.emit(empty_profile(FORMAT.name), When::Absent, sink)?;
                }
                continue;
            }
            (_, Some((module, symbol))) => {
                let is_kernel = KERNEL_MODULES.contains(&module) || module.starts_with("kernel.");
                let kind = if is_kernel { FrameKind::Kernel } else { FrameKind::Unmarked };
                stack.push(symbol.as_bytes(), module.as_bytes(), kind);
            }
            _ if start.is_none() => undecided = Some((indent, content.split("  ").next().unwrap_or(content).into())),
            _ => stack.push(content.as_bytes(), b"", FrameKind::Unmarked),
        }
        start.get_or_insert(line.place());
    }
    if let Some(start) = start {
        sink.skip(start);
        sink.warn(format_args!("{start}: the stack that starts here is cut short and has no count"));
    }
    tally.emit(empty_profile(FORMAT.name), When::Absent, sink)?;
    if sink.is_empty() { Err(Fault::Unrecognised) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use crate::formats::profiles::testing::rows;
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
    fn a_stack_with_no_count_is_left_out_with_a_warning() {
        let (profiles, outcome) = read(OUTPUT.split("                3").next().unwrap());
        assert_eq!(rows(&profiles).len(), 1);
        assert!(outcome.warnings[0].contains("line 12"), "{outcome:?}");
    }
}
