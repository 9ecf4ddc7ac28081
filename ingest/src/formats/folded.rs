//! Folded stacks: a line for each stack, root first, then its weight.
//!
//! ```text
//! # interval: 100
//! main;parse;read_[k] 31
//! main;<impl Default for [T; _]>::default 1.5
//! main;render 274 415
//! ```
//!
//! This is the hot path. A stack that was seen before costs one hash of its line and no work for each frame.

use foldhash::HashMap;
use tepui_schemas::{Footprint, Frame, Profile, Sample, Series, SeriesKey, Stack, limits};

use super::profiles::{located, symbols};
use super::{Detection, Format, PROFILE_BYTES};
use crate::caches::Caches;
use crate::error::{Fault, Place, Result};
use crate::identity::{Fingerprint, When};
use crate::input::{Text, decode};
use crate::names;
use crate::sink::Sink;

pub(super) const FORMAT: Format = Format { name: "folded", detection: Detection::Text { recognises, read } };

/// While a profile's stacks would take less than this even if they shared no frame, they are not worth measuring.
const UNMEASURED_BYTES: usize = 20 << 20;
/// Beside its name.
const BYTES_PER_FRAME: usize = 112;
/// How far past `; ` to look for the `]` that would put it inside a name.
const LOOK_AHEAD: usize = 64;
/// Every real profile has some stack that was seen fewer times than this. Without one, the weights are sums of
/// nanoseconds, cycles or bytes, and say nothing of how many samples there were.
const RAREST_COUNT: f64 = 100_000.0;

/// The lines that the format and the number of weights are judged from. The last may be cut, so it counts only
/// if it looks whole.
fn first_lines(head: &str) -> Vec<&[u8]> {
    let lines = head.lines().map(|line| line.trim_end().as_bytes());
    let mut lines: Vec<_> = lines.filter(|line| !is_comment(line)).take(200).collect();
    if !head.ends_with('\n') && lines.len() > 1 {
        lines.pop_if(|line| split_weight(line).is_none());
    }
    lines
}

fn recognises(head: &str) -> bool {
    let lines = first_lines(head);
    let stacks: Vec<_> = lines.iter().filter_map(|line| Some(split_weight(line)?.0)).collect();
    let is_nested =
        |stack: &[u8]| memchr::memchr_iter(b';', stack).any(|at| stack.get(at + 1).is_some_and(|&next| next != b' '));
    let nested = stacks.iter().filter(|stack| is_nested(stack)).count();
    // Prose and tables can end in numbers too, so stacks of one frame must be single words.
    let words = stacks.iter().filter(|stack| !is_nested(stack) && !stack.contains(&b' ')).count();
    let is_one_long_stack =
        lines.len() == 1 && head.len() > 60_000 && !head.starts_with(['{', '[']) && head.matches(';').count() > 200;
    (nested > 0 && (nested + words) * 3 >= lines.len() && stacks.len() * 2 >= lines.len().saturating_sub(3))
        || (words > 0 && words == lines.len())
        || is_one_long_stack
}

fn read(text: &mut Text, sink: &mut Sink) -> Result {
    let has_two_weights = has_two_weights(text.head());
    let measure = measure(text.head(), sink.sample_type());
    let mut part = Part::default();
    let mut splitter = Splitter::default();
    let mut first_too_deep = None;
    while let Some((number, line)) = text.next_bytes(sink)? {
        if is_comment(line) {
            continue;
        }
        let parsed = split_weight(line).and_then(|(stack, last)| match has_two_weights {
            true => split_weight(stack).map(|(stack, first)| (stack, [first, last])),
            false => Some((stack, [last, 0.0])),
        });
        let added = parsed.and_then(|(stack, weights)| {
            let key = Fingerprint::of(stack);
            let made = sink.caches.known_stack(key).or_else(|| splitter.stack(key, stack, sink.caches))?;
            part.add(made, stack.len(), weights);
            part.source.append(key);
            part.source.add(&line[stack.len()..]);
            Some(())
        });
        if added.is_none() {
            first_too_deep = first_too_deep.or(parsed.map(|_| number));
            sink.skip(Place::Line(number));
        }
        if part.footprint.bytes() > PROFILE_BYTES {
            std::mem::take(&mut part).emit(&measure, has_two_weights, sink)?;
        }
    }
    part.emit(&measure, has_two_weights, sink)?;
    let Some(number) = first_too_deep else { return Ok(()) };
    let fault = Fault::limit(format!("the number of frames in line {number}"), limits::STACK_DEPTH as u64);
    if sink.is_empty() {
        return Err(fault);
    }
    sink.warn(format_args!("{fault}; deeper stacks were skipped"));
    Ok(())
}

/// Only Austin says what its weights are, in comments such as `# mode: wall`.
fn measure(head: &str, stated_type: Option<&str>) -> SeriesKey {
    let comment = |name| head.lines().take(8).find_map(|line| Some(line.strip_prefix(name)?.trim()));
    let (sample_type, unit) = match comment("# austin:").and_then(|_| comment("# mode:")) {
        Some(clock @ ("wall" | "cpu")) => (clock, "microseconds"),
        Some("memory") => ("alloc", "bytes"),
        _ => ("cpu", "samples"),
    };
    SeriesKey::new(stated_type.unwrap_or(sample_type), unit)
}

/// A frame's name can end in a number, so nearly every line must agree.
fn has_two_weights(head: &str) -> bool {
    let stacks: Vec<_> = first_lines(head).into_iter().filter_map(split_weight).collect();
    stacks.iter().filter(|(stack, _)| split_weight(stack).is_some()).count() * 10 > stacks.len() * 8
}

fn is_comment(line: &[u8]) -> bool {
    matches!(line, [] | [b'#'] | [b'#' | b'/', b' ' | b'#' | b'/', ..]) || (line[0] == b'#' && !line.contains(&b';'))
}

fn split_weight(line: &[u8]) -> Option<(&[u8], f64)> {
    let gap = memchr::memrchr2(b' ', b'\t', line)?;
    let stack = line[..gap].trim_ascii_end();
    (!stack.is_empty()).then_some((stack, parse_weight(&line[gap + 1..])?))
}

// 31    31.23    31,23    1,234,567    1e6
fn parse_weight(word: &[u8]) -> Option<f64> {
    if (1..16).contains(&word.len()) && word.iter().all(u8::is_ascii_digit) {
        return Some(word.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0')) as f64);
    }
    let word = str::from_utf8(word).ok()?;
    let groups_thousands = word.contains('.') || word.matches(',').count() > 1;
    let weight: f64 = word.replace(',', if groups_thousands { "" } else { "." }).parse().ok()?;
    (0.0..=limits::SAMPLE_VALUE).contains(&weight).then_some(weight)
}

/// Makes the stacks of new lines. Neighbours mostly start alike, so it keeps the frames of the last.
#[derive(Default)]
struct Splitter {
    text: String,
    frames: Vec<Frame>,
    /// Where in `text` each frame's name ends.
    ends: Vec<usize>,
}

impl Splitter {
    /// `None` if it is too deep.
    fn stack(&mut self, key: Fingerprint, text: &[u8], caches: &mut Caches) -> Option<Stack> {
        let text = decode(text);
        let (last, this) = (self.text.as_bytes().as_chunks::<16>().0, text.as_bytes().as_chunks::<16>().0);
        let alike = 16 * last.iter().zip(this).take_while(|(last, this)| last == this).count();
        let kept = self.ends.partition_point(|end| end + 2 + LOOK_AHEAD <= alike);
        self.frames.truncate(kept);
        self.ends.truncate(kept);
        let start = self.ends.last().map_or(0, |end| end + 1);
        for (name, end) in frame_names(&text[start..]).take(limits::STACK_DEPTH + 1 - kept) {
            self.frames.push(caches.frame(name, frame));
            self.ends.push(start + end);
        }
        text.as_ref().clone_into(&mut self.text);
        (self.frames.len() <= limits::STACK_DEPTH).then(|| caches.keep_stack(key, Stack::new(self.frames.clone())))
    }
}

/// Each name and its end. A `;` can be inside one, as in Rust's `[T; 4]` and in perf's `Lcom/shop/Cart;::add`.
fn frame_names(stack: &str) -> impl Iterator<Item = (&str, usize)> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b';', stack.as_bytes()).chain([stack.len()]);
    let names = ends.filter_map(move |end| {
        let is_inside = match stack.as_bytes().get(end + 1..) {
            Some([b':', b':' | b'.', ..]) => stack[start..].starts_with('L'),
            Some([b' ', after @ ..]) => after.iter().take(LOOK_AHEAD).find(|byte| b"[];".contains(byte)) == Some(&b']'),
            _ => false,
        };
        (!is_inside).then(|| (&stack[std::mem::replace(&mut start, end + 1)..end], end))
    });
    names.filter(|(name, _)| !name.is_empty())
}

fn frame(text: &str) -> Frame {
    let (name, kind) = symbols::without_kind(text.trim());
    located::frame(name, kind).unwrap_or_else(|| Frame::new(&names::any(name), "", 0, kind))
}

/// The lines that make one profile. Where it ends depends on the file alone, never on what is cached.
#[derive(Default)]
struct Part {
    stacks: Vec<(Stack, [f64; 2])>,
    positions: HashMap<Stack, usize>,
    unshared_bytes: usize,
    /// Of the first `measured` stacks.
    footprint: Footprint,
    measured: usize,
    source: Fingerprint,
}

impl Part {
    fn add(&mut self, stack: Stack, text_bytes: usize, weights: [f64; 2]) {
        let position = *self.positions.entry(stack).or_insert_with_key(|stack| {
            self.unshared_bytes += stack.bytes() + text_bytes + stack.frames().len() * BYTES_PER_FRAME;
            self.stacks.push((stack.clone(), [0.0; 2]));
            self.stacks.len() - 1
        });
        let sums = &mut self.stacks[position].1;
        *sums = [sums[0] + weights[0], sums[1] + weights[1]];
        if self.unshared_bytes > UNMEASURED_BYTES {
            self.stacks[self.measured..].iter().for_each(|(stack, _)| self.footprint.add(stack));
            self.measured = self.stacks.len();
        }
    }

    fn emit(self, measure: &SeriesKey, has_two_weights: bool, sink: &mut Sink) -> Result {
        if self.stacks.is_empty() {
            return Ok(());
        }
        let sides: &[&str] = if has_two_weights { &["base", "head"] } else { &[""] };
        let mut weights = self.stacks.iter().flat_map(|(_, sums)| sums);
        let are_counts = measure.unit == "samples" && weights.any(|&sum| sum > 0.0 && sum < RAREST_COUNT);
        let series = sides.iter().enumerate().map(|(column, side)| {
            let mut key = measure.clone();
            key.labels.set("side", *side);
            let samples = self.stacks.iter().filter(|(_, sums)| sums[column] > 0.0).map(|(stack, sums)| {
                let value = sums[column];
                Sample {
                    stack: stack.clone(),
                    value,
                    count: (are_counts && value.fract() == 0.0).then_some(value as i64),
                }
            });
            Series { key, offset_micros: 0, samples: samples.collect() }
        });
        let series = series.filter(|series| !series.samples.is_empty()).collect();
        sink.emit(Profile { format: FORMAT.name.into(), series, ..Profile::default() }, When::Absent, self.source)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{folded, read};

    #[test]
    fn equal_stacks_add_up_and_odd_lines_are_counted() {
        let (profiles, outcome) = read("# interval: 100\na;b 1\nno weight\n\na;b 2\r\na;c d 1,5\na NaN");
        assert_eq!(folded(&profiles[0]), ["a;b 3", "a;c d 1.5"]);
        assert_eq!(profiles[0].series[0].samples.iter().map(|s| s.count).collect::<Vec<_>>(), [Some(3), None]);
        assert_eq!((outcome.skipped_lines, outcome.first_skipped.as_deref()), (2, Some("input: line 3")));
    }

    #[test]
    fn a_semicolon_inside_a_name_does_not_split_it() {
        let (profiles, _) = read("main;<[T; _] as Default>::default;Lcom/shop/Cart;::add_[j];read_[k] 1\n");
        let stack = format!("{:?}", profiles[0].series[0].samples[0].stack);
        assert_eq!(stack, "[main, <[T; _] as Default>::default, com.shop.Cart.add[jit], read[kernel]]");
    }

    #[test]
    fn a_line_reads_the_same_whatever_comes_before_it() {
        for length in 0..100 {
            let trunk = format!("main;{};é;[T; {}", "r".repeat(100), "n".repeat(length));
            let lines = [";x 1\n", "];x 1\n", " 1\n", "é;;y 1\n"].map(|end| format!("{trunk}{end}"));
            let stacks = |text: &String| read(text).0[0].series[0].samples.clone();
            assert_eq!(stacks(&lines.concat()), lines.iter().flat_map(stacks).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_stack_that_is_too_deep_names_the_limit() {
        let deep = "a;".repeat(70_000) + "b 1\n";
        assert!(read(format!("a;b 1\n{deep}")).1.warnings[0].contains("line 2 is over the limit of 65536"));
        assert!(crate::testing::read_with(deep, &crate::Options::default()).1.unwrap_err().is_limit());
    }

    #[test]
    fn a_file_of_few_stacks_with_long_names_becomes_several_profiles() {
        let lines = (0..50).map(|number| format!("main;f{number}{} 1\n", "n".repeat(500_000)));
        let (profiles, _) = read(["a;b 1\n".repeat(20), lines.collect()].concat());
        assert_eq!((profiles.len(), profiles.iter().map(|profile| profile.rows()).sum()), (2, 51));
    }

    #[test]
    fn a_function_is_one_name_on_all_its_lines() {
        let (profiles, _) =
            read("<module> (busy.py:16);score (busy.py:5) 38\n<module> (busy.py:16);score (busy.py:7) 2\n");
        assert_eq!(folded(&profiles[0]), ["<module>;score 38", "<module>;score 2"]);
        assert_eq!(format!("{:?}", profiles[0].series[0].samples[1].stack), "[<module>(busy.py:16), score(busy.py:7)]");
    }

    #[test]
    fn amounts_of_time_are_not_counts_of_samples() {
        let first = |text| {
            let series = read(text).0.remove(0).series.remove(0);
            (series.key.sample_type, series.key.unit, series.samples[0].count)
        };
        let austin = "# austin: 3.3.0\n# interval: 100\n# mode: wall\n\nP1;T1;a.py:main:3 105\n";
        assert_eq!(first(austin), ("wall".into(), "microseconds".into(), None));
        assert_eq!(first("a;b 700000000\na;c 10000000\n").2, None);
        assert_eq!(first("a;b 700000000\na;c 3\n").2, Some(700_000_000));
    }

    #[test]
    fn two_weights_are_two_sides() {
        let (profiles, _) = read("a;b 31 56\na 0 2\n");
        let sides: Vec<_> = profiles[0].series.iter().map(|series| series.key.labels.get("side")).collect();
        assert_eq!(sides, ["base", "head"]);
        assert_eq!(folded(&profiles[0]), ["a;b 31", "a;b 56", "a 2"]);
        assert_eq!(folded(&read("a;worker 1 5\na;b 2\n").0[0]), ["a;worker 1 5", "a;b 2"]);
    }
}
