//! Finds a file's formats from its content, and runs their readers.
//!
//! To add a format, write a module with a [`Format`] and put it in one of the lists.

mod clr;
mod dumps;
mod folded;
pub(crate) mod heap_dump;
mod memory;
pub(crate) mod profiles;
mod unread;

use regex::Regex;

pub(crate) use self::dumps::read_merged;
use crate::error::{Fault, Result};
use crate::input::{Bytes, Line, Text, Utf8Stream};
use crate::sink::Sink;

/// A streamed file whose distinct stacks need more memory than this becomes several profiles.
const PROFILE_BYTES: usize = 8 << 20;

pub(crate) struct Format {
    /// As in the `format` column.
    pub(crate) name: &'static str,
    pub(crate) detection: Detection,
}

type ReadText = fn(&mut Text, &mut Sink) -> Result;

/// How a format is known and read. Binary formats are tried first, then text, then embedded.
pub(crate) enum Detection {
    /// The whole file, known from its first 64 KiB.
    Binary { recognises: fn(&[u8]) -> bool, read: fn(&mut Bytes, &mut Sink) -> Result },
    /// The whole file, known from its first 64 KiB once they are decoded.
    Text { recognises: fn(&str) -> bool, read: ReadText },
    /// Lines that may be anywhere in a file, among noise and other formats.
    Embedded { reader: fn() -> Box<dyn LineReader> },
}

/// Reads an embedded format. One is made for every text file that no other format takes.
pub(crate) trait LineReader {
    /// Says whether the line belongs to this format. A line goes first to the reader that took the last one, then
    /// to the others in the order of the lists until one takes it; if none does, it is counted as skipped. A blank
    /// line with no prefix goes only to the first. Most lines are someone else's, so refuse them cheaply.
    fn take(&mut self, line: &Line, sink: &mut Sink) -> Result<bool>;

    /// Called when it has taken a line. It may take those that follow straight from `text`, if it would have taken them
    /// anyway and none may be a date.
    fn take_following(&mut self, _: &mut Text, _: &mut Sink) -> Result {
        Ok(())
    }

    /// Shows every reader a line that may be only a date, before one of them takes it.
    fn overhear_date(&mut self, _: &Line) {}

    /// The file has ended.
    fn finish(&mut self, sink: &mut Sink) -> Result;
}

pub(crate) fn all() -> impl Iterator<Item = &'static Format> {
    [heap_dump::FORMATS, dumps::FORMATS, profiles::FORMATS, memory::FORMATS, &[folded::FORMAT]].into_iter().flatten()
}

/// Reads unpacked content.
pub(crate) fn read(bytes: &mut Bytes, sink: &mut Sink) -> Result {
    let head = bytes.head()?;
    if head.is_empty() {
        return Err(Fault::Empty);
    }
    unread::refuse(head)?;
    for format in all() {
        if let Detection::Binary { recognises, read } = format.detection
            && recognises(head)
        {
            return read(bytes, sink);
        }
    }
    with_text(bytes, sink, read_text)
}

fn with_text<Read>(
    bytes: &mut Bytes,
    sink: &mut Sink,
    read: impl FnOnce(&mut Text, &mut Sink) -> Result<Read>,
) -> Result<Read> {
    let (cut, mut buffer) = (bytes.cut(), Vec::new());
    let mut stream = Utf8Stream::new(bytes, sink.encoding())?;
    let mut bytes = Bytes::new(&mut stream, &mut buffer, cut);
    unread::refuse_decoded(bytes.head()?)?;
    read(&mut Text::new(&mut bytes, sink.limits().line_bytes)?, sink)
}

fn read_text(text: &mut Text, sink: &mut Sink) -> Result {
    let mut whole = reader_among(all(), text.head());
    let unknown = unread::if_nothing_is_found(text.head());
    if whole.is_none() {
        if let Some(fault) = unread::in_text(text.head()) {
            return Err(fault);
        }
        if text.open_fields() {
            whole = reader_among(dumps::FORMATS.iter(), text.head());
        }
    }
    if let Some(read) = whole {
        read(text, sink)?;
    } else {
        if dumps::runs_backwards(text.head()).map_or_else(|| text.times_fall(), Ok)? {
            text.reverse(sink)?;
        }
        scan(text, all(), sink)?;
    }
    match text.too_long() {
        Some(fault) if sink.is_empty() => return Err(fault),
        Some(fault) => sink.warn(format_args!("{fault}; longer lines were skipped")),
        None if sink.is_empty() && whole.is_none() => return Err(unknown),
        None => {}
    }
    Ok(())
}

/// The reader of the first text format that knows the head.
fn reader_among<'a>(mut formats: impl Iterator<Item = &'a Format>, head: &str) -> Option<ReadText> {
    formats.find_map(|format| match format.detection {
        Detection::Text { recognises, read } if recognises(head) => Some(read),
        _ => None,
    })
}

/// Reads unpacked content as `format`, whatever it looks like.
pub(crate) fn read_as(format: &Format, bytes: &mut Bytes, sink: &mut Sink) -> Result {
    match format.detection {
        Detection::Binary { read, .. } => read(bytes, sink),
        Detection::Text { read, .. } => with_text(bytes, sink, read),
        Detection::Embedded { .. } => with_text(bytes, sink, |text, sink| scan(text, [format].into_iter(), sink)),
    }
}

/// Offers each line to the embedded formats.
fn scan<'a>(text: &mut Text, formats: impl Iterator<Item = &'a Format>, sink: &mut Sink) -> Result {
    let mut readers: Vec<_> = formats
        .filter_map(|format| if let Detection::Embedded { reader } = format.detection { Some(reader()) } else { None })
        .collect();
    let mut last: Option<usize> = None;
    'lines: while let Some(line) = text.next_line(sink)? {
        if may_be_date(line.text_or_prefix()) {
            readers.iter_mut().for_each(|reader| reader.overhear_date(&line));
        }
        if let Some(index) = last
            && readers[index].take(&line, sink)?
        {
            readers[index].take_following(text, sink)?;
            continue;
        }
        if line.text.is_empty() && line.prefix.is_empty() {
            continue;
        }
        for (index, reader) in readers.iter_mut().enumerate() {
            if last != Some(index) && reader.take(&line, sink)? {
                last = Some(index);
                continue 'lines;
            }
        }
        if !line.text.is_empty() {
            sink.skip(line.place());
        }
    }
    readers.iter_mut().try_for_each(|reader| reader.finish(sink))
}

/// As `2026-01-05 00:05:00` or `Mon Jan  5 00:05:00 UTC 2026`, which have their clocks in the same place.
fn may_be_date(text: &str) -> bool {
    matches!(text.as_bytes().get(13..17), Some([b':', _, _, b':'])) && text.len() <= 35
}

#[inline]
fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    after_any(text, starts).is_some()
}

/// What follows the first of `starts` that fits. None may be empty.
#[inline]
fn after_any<'a>(text: &'a str, starts: &[&str]) -> Option<&'a str> {
    // Most differ in their first byte, and comparing more is a call.
    let mut alike = starts.iter().filter(|start| start.as_bytes().first() == text.as_bytes().first());
    alike.find_map(|start| text.strip_prefix(start))
}

fn ends_with_any(text: &str, ends: &[&str]) -> bool {
    ends.iter().any(|end| text.ends_with(end))
}

/// Compiles a regular expression that is part of the program. `\d` and `\w` match only ASCII, which keeps it small.
pub(crate) fn pattern(source: &str) -> Regex {
    let source = source.replace(r"\d", "[0-9]").replace(r"\w", "[0-9A-Za-z_]");
    Regex::new(&source).expect("the tests compile every pattern")
}
