//! Reads a dump behind a prefix that the input layer does not know, such as an application's own log format.
//!
//! When the line that starts a dump is found in the middle of a line, what stands before it is taken for a
//! prefix, and removed from later lines that start with the same shape.

use crate::error::Result;
use crate::formats::LineReader;
use crate::input::{Line, Text, line_number};
use crate::sink::Sink;

const LONGEST_PREFIX: usize = 400;

pub(super) struct Margin<R> {
    reader: R,
    /// Where in the line a dump or a thread seems to start.
    find_start: fn(&str) -> Option<usize>,
    example: String,
}

impl<R: LineReader + Default + 'static> Margin<R> {
    pub(super) fn around(find_start: fn(&str) -> Option<usize>) -> Box<dyn LineReader> {
        Box::new(Self { reader: R::default(), find_start, example: String::new() })
    }
}

impl<R: LineReader> LineReader for Margin<R> {
    fn take(&mut self, line: &Line, sink: &mut Sink) -> Result<bool> {
        let from = |start: usize| {
            let (prefix, text) = line.text.split_at(start);
            Line { prefix: if prefix.is_empty() { line.prefix } else { prefix }, text, ..*line }
        };
        let known = if self.example.is_empty() { 0 } else { like(&self.example, line.text).unwrap_or(0) };
        let is_blank_behind_prefix = known > 0 && known == line.text.len();
        if self.reader.take(&from(known), sink)? || is_blank_behind_prefix {
            return Ok(true);
        }
        let start = (self.find_start)(line.text).filter(|&start| start != known && start <= LONGEST_PREFIX);
        let Some(start) = start else { return Ok(false) };
        let taken = self.reader.take(&from(start), sink)?;
        if taken {
            self.example = line.text[..start].trim_end().into();
        }
        Ok(taken)
    }

    fn take_following(&mut self, text: &mut Text, sink: &mut Sink) -> Result {
        if self.example.is_empty() { self.reader.take_following(text, sink) } else { Ok(()) }
    }

    fn finish(&mut self, sink: &mut Sink) -> Result {
        self.reader.finish(sink)
    }
}

/// The length of the start of `text` that differs from `example` only in its words, numbers and padding.
fn like(example: &str, text: &str) -> Option<usize> {
    fn runs(text: &str) -> impl Iterator<Item = &[u8]> {
        text.as_bytes().chunk_by(|a, b| (is_word(*a) && is_word(*b)) || (*a == b' ' && *b == b' '))
    }
    fn is_word(byte: u8) -> bool {
        byte.is_ascii_alphanumeric() || !byte.is_ascii()
    }
    // A line's number is padded to the left, and `grep -n` follows it with either of two signs.
    if line_number(example).is_some_and(|(_, length)| length == example.len()) {
        return line_number(text).map(|(_, length)| length);
    }
    // Bare words have no shape to go by.
    if example.bytes().all(|byte| is_word(byte) || byte == b' ') {
        return text.starts_with(example).then_some(example.len());
    }
    let mut found = runs(text);
    runs(example).try_fold(0, |length, wanted| {
        let run = found.next()?;
        (run[0] == wanted[0] || (is_word(run[0]) && is_word(wanted[0]))).then_some(length + run.len())
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::read;

    #[test]
    fn a_prefix_alone_is_a_blank_line_and_is_not_reported() {
        let dump =
            ["Full thread dump", "", "\"main\" #1 prio=5 tid=0x1 nid=0x2 runnable", "\tat a.B.c(B.java:1)", "", "Done"];
        let (profiles, outcome) = read(dump.map(|line| format!("[info] {line}\n")).concat());
        assert_eq!((profiles[0].threads.len(), outcome.skipped_lines), (1, 1));
    }
}
