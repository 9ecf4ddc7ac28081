//! Lines of a text file, whatever their ends, their wrapping and their order.

use std::io::BufRead;
use std::ops::Range;

use super::bytes::{Bytes, Piece, too_large_to_hold};
use super::fields::{self, Opened};
use super::{decode, order, prefix};
use crate::error::{Fault, Place, Result};
use crate::sink::Sink;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy, Debug)]
pub(crate) struct Line<'a> {
    /// From 1.
    pub(crate) number: u64,
    /// What a logger or container put in front, such as a timestamp.
    pub(crate) prefix: &'a str,
    /// Without the prefix and trailing white space. Indentation is kept.
    pub(crate) text: &'a str,
}

impl Line<'_> {
    pub(crate) fn place(&self) -> Place {
        Place::Line(self.number)
    }

    /// A line that is only a date is all prefix.
    pub(crate) fn text_or_prefix(&self) -> &str {
        if self.text.is_empty() { self.prefix.trim_end() } else { self.text }
    }
}

/// A line of the file, unwrapped. It can hold several.
#[derive(Default)]
struct Record {
    number: u64,
    text: String,
    /// From a field of a structured log. It stands in for a prefix.
    date: String,
}

pub(crate) struct Text<'a, 'stream> {
    bytes: &'a mut Bytes<'stream>,
    head: String,
    terminator: u8,
    /// Most lines of the head have a prefix or a wrapping.
    is_wrapped: bool,
    /// The head has no wrapping, colours or no-break spaces, so lines can be given out as they are.
    is_clean: bool,
    is_numbered: bool,
    opens_fields: bool,
    /// The records that are yet to be given out, if the newest came first.
    reversed: Option<Vec<Record>>,
    line_limit: usize,
    number: u64,
    first_too_long: Option<u64>,
    /// The present record, of which `text[..taken]` has been given out.
    held: Record,
    taken: usize,
}

impl<'a, 'stream> Text<'a, 'stream> {
    /// `bytes` are UTF-8.
    pub(crate) fn new(bytes: &'a mut Bytes<'stream>, line_limit: usize) -> Result<Self> {
        let head = bytes.head()?;
        let terminator = if !head.contains(&b'\n') && head.contains(&b'\r') { b'\r' } else { b'\n' };
        let head = decode(head);
        let is_plain = memchr::memchr(0x1b, head.as_bytes()).is_none()
            && memchr::memmem::find(head.as_bytes(), "\u{a0}".as_bytes()).is_none();
        let is_numbered = order::is_numbered(head.split(char::from(terminator)));
        let (head, is_wrapped) = unwrap_head(&head, terminator.into(), is_plain, is_numbered);
        Ok(Self {
            bytes,
            head,
            terminator,
            is_wrapped,
            is_clean: is_plain && !is_wrapped,
            is_numbered,
            opens_fields: false,
            reversed: None,
            line_limit,
            number: 0,
            first_too_long: None,
            held: Record::default(),
            taken: 0,
        })
    }

    /// The first 64 KiB, without prefixes. Its last line may be cut.
    pub(crate) fn head(&self) -> &str {
        &self.head
    }

    /// From now on, a record of a structured log gives the text in its fields. Says whether the head has changed.
    /// A document in JSON is not such a log, so this is only for text that no format takes as it is.
    pub(crate) fn open_fields(&mut self) -> bool {
        self.opens_fields = true;
        let (mut head, mut has_changed) = (String::new(), false);
        for line in self.head.lines() {
            let opened = fields::open(line);
            has_changed |= opened.is_some();
            head.extend([opened.as_ref().map_or(line, |opened| &opened.text), "\n"]);
        }
        if has_changed {
            (self.head, self.is_wrapped, self.is_clean) = (head, true, false);
        }
        has_changed
    }

    /// Whether the times on the first lines run backwards. Ask before any line is read.
    pub(crate) fn times_fall(&mut self) -> Result<bool> {
        Ok(order::times_fall(decode(self.bytes.head()?).split(char::from(self.terminator))))
    }

    /// From now on, records are given from the last to the first. This holds all of them in memory.
    pub(crate) fn reverse(&mut self, sink: &mut Sink) -> Result {
        let (mut records, mut bytes, limit) = (Vec::new(), 0, sink.limits().document_bytes);
        while let Some(first) = self.next_range(sink)? {
            self.hold_record(Some(first), sink)?;
            bytes += size_of::<Record>() + self.held.text.len() + self.held.date.len();
            if bytes > limit {
                return Err(Fault::size_limit("the size of a log whose newest line is first", limit as u64));
            }
            records.push(std::mem::take(&mut self.held));
        }
        (self.reversed, self.is_wrapped, self.is_clean) = (Some(records), true, false);
        Ok(())
    }

    pub(crate) fn next_line(&mut self, sink: &mut Sink) -> Result<Option<Line<'_>>> {
        if self.taken >= self.held.text.len() {
            let first = if self.reversed.is_none() { self.next_range(sink)? } else { None };
            if let Some(range) = first.clone().filter(|range| self.is_bare(self.bytes.piece(range.clone()))) {
                let text = str::from_utf8(self.bytes.piece(range));
                let text = text.map_err(|error| Fault::malformed(Place::Line(self.number), error))?;
                return Ok(Some(Line { number: self.number, prefix: "", text: text.trim_end() }));
            }
            if !self.hold_record(first, sink)? {
                return Ok(None);
            }
        }
        let rest = &self.held.text[self.taken..];
        let line = &rest[..memchr::memchr(b'\n', rest.as_bytes()).unwrap_or(rest.len())];
        self.taken += line.len() + 1;
        let line = line.trim_start_matches(['\0', '\u{feff}']);
        let (prefix, text) = line.split_at(prefix::prefix_length(line));
        let prefix = if prefix.is_empty() { &self.held.date } else { prefix };
        Ok(Some(Line { number: self.held.number, prefix, text: text.trim_end() }))
    }

    /// Whether the line is sure to need no unwrapping, as nearly all those of a dump. No prefix or field is indented or
    /// quoted, and every escape has one of these bytes, with 0xc2 for a no-break space.
    fn is_bare(&self, line: &[u8]) -> bool {
        let is_harmless = |at: usize| line[at] == b'#' && !line[at..].starts_with(b"#01");
        matches!(line, [] | [b' ' | b'\t' | b'"', ..])
            && !self.is_numbered
            && memchr::memchr3_iter(b'#', 0x1b, 0xc2, line).all(is_harmless)
            && memchr::memchr2(b'\\', b'\n', line).is_none()
    }

    /// Some of the bytes that follow the last line, for a reader that knows lines by sight. It is empty while other lines
    /// are held, which must come first.
    #[inline]
    pub(crate) fn ahead(&self) -> &[u8] {
        if self.taken < self.held.text.len() || self.reversed.is_some() { &[] } else { self.bytes.unread() }
    }

    /// The first line of [`Text::ahead`], with its end.
    pub(crate) fn whole_line_ahead(&self) -> Option<&[u8]> {
        memchr::memchr(self.terminator, self.ahead()).map(|end| &self.ahead()[..=end])
    }

    /// `whole_line` as text, if [`Text::next_line`] would only trim its end, wherever in the file it stood.
    pub(crate) fn as_bare<'line>(&self, whole_line: &'line [u8]) -> Option<&'line str> {
        let (_, line) = whole_line.split_last()?;
        str::from_utf8(whole_line).ok().filter(|_| line.len() <= self.line_limit && self.is_bare(line))
    }

    /// Steps over the first line of [`Text::ahead`], which has this length with its end.
    #[inline]
    pub(crate) fn pass_line(&mut self, length: usize) {
        self.bytes.consume(length);
        self.number += 1;
    }

    /// A line and its number. In a clean file it is neither copied nor checked, so any part that is
    /// kept must go through [`decode`].
    pub(crate) fn next_bytes(&mut self, sink: &mut Sink) -> Result<Option<(u64, &[u8])>> {
        if !self.is_clean {
            return Ok(self.next_line(sink)?.map(|line| (line.number, line.text.as_bytes())));
        }
        Ok(self.next_range(sink)?.map(|range| {
            let line = self.bytes.piece(range).trim_ascii_end();
            (self.number, line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line))
        }))
    }

    /// All that is left, for a format that cannot be streamed.
    pub(crate) fn read_all(&mut self, sink: &mut Sink) -> Result<String> {
        let limit = sink.limits().document_bytes;
        if !self.is_wrapped {
            let all = String::from_utf8(self.bytes.read_all(limit)?);
            return all.map_err(|error| Fault::malformed(Place::Byte(error.utf8_error().valid_up_to() as u64), error));
        }
        let mut all = String::new();
        while let Some(line) = self.next_line(sink)? {
            all.extend([line.text, "\n"]);
            if all.len() > limit {
                return Err(too_large_to_hold(limit));
            }
        }
        Ok(all)
    }

    /// Why a line was skipped for its length, if one was.
    pub(crate) fn too_long(&self) -> Option<Fault> {
        let number = self.first_too_long?;
        Some(Fault::size_limit(format!("the length of line {number}"), self.line_limit as u64))
    }

    /// Holds the record that starts with the line at `next`, or else the next of the reversed ones.
    fn hold_record(&mut self, mut next: Option<Range<usize>>, sink: &mut Sink) -> Result<bool> {
        self.taken = 0;
        self.held.text.clear();
        self.held.date.clear();
        if let Some(records) = &mut self.reversed {
            return Ok(records.pop().map(|record| self.held = record).is_some());
        }
        let (found, mut opened) = (next.is_some(), None);
        while let Some(range) = next {
            let line = decode(self.bytes.piece(range));
            let line = without_number(&line, self.is_numbered);
            let record = prefix::unwrap(line.into());
            // A JSON record's message can be a remark, with the dump in another field.
            if self.opens_fields && line.starts_with('{') && !record.continues && !record.text.contains('\n') {
                opened = fields::open_long_values(line);
            }
            self.held.text.push_str(&record.text);
            let continues = record.continues && self.held.text.len() <= self.line_limit;
            next = if continues { self.next_range(sink)? } else { None };
        }
        self.held.number = self.number;
        if self.opens_fields && opened.is_none() && !self.held.text.contains('\n') {
            opened = fields::open(&self.held.text);
        }
        if let Some(Opened { text, date }) = opened {
            (self.held.text, self.held.date) = (text, date);
        }
        Ok(found)
    }

    fn next_range(&mut self, sink: &mut Sink) -> Result<Option<Range<usize>>> {
        while let Some(piece) = self.bytes.next_piece(self.terminator, self.line_limit)? {
            self.number += 1;
            if let Piece::Whole(range) = piece {
                return Ok(Some(range));
            }
            self.first_too_long.get_or_insert(self.number);
            sink.skip(Place::Line(self.number));
        }
        Ok(None)
    }
}

fn without_number(line: &str, is_numbered: bool) -> &str {
    let number = if is_numbered { order::line_number(line) } else { None };
    &line[number.map_or(0, |(_, length)| length)..]
}

/// The head with plain line ends and, if most of its first lines are wrapped, without the wrapping.
fn unwrap_head(head: &str, terminator: char, is_plain: bool, is_numbered: bool) -> (String, bool) {
    let bare = |line: &str| -> String {
        let text = prefix::unwrap(without_number(line, is_numbered).into()).text;
        text[prefix::prefix_length(&text)..].into()
    };
    let sample: Vec<_> = head.split(terminator).filter(|line| !line.trim().is_empty()).take(9).collect();
    if is_numbered || sample.iter().filter(|line| bare(line).len() < line.len()).count() * 2 > sample.len() {
        return (head.split(terminator).map(|line| bare(line) + "\n").collect(), true);
    }
    if !is_plain {
        return (
            head.split(terminator).map(|line| prefix::unwrap(line.into()).text.into_owned() + "\n").collect(),
            false,
        );
    }
    (if terminator == '\n' { head.into() } else { head.replace(terminator, "\n") }, false)
}
