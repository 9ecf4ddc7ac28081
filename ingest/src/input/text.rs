//! Lines of a text file, whatever their encoding, their ends and their wrapping.

use std::io::BufRead;

use super::bytes::{Bytes, Piece, too_large_to_hold};
use super::{decode, prefix};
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
}

pub(crate) struct Text<'a, 'stream> {
    bytes: &'a mut Bytes<'stream>,
    head: String,
    terminator: u8,
    /// Most lines of the head have a prefix or a wrapping.
    is_wrapped: bool,
    /// The head has no wrapping, colours or no-break spaces, so lines can be given out as they are.
    is_clean: bool,
    line_limit: usize,
    number: u64,
    first_too_long: Option<u64>,
    /// The present line. A container's record can hold several, of which `held[..taken]` have been given out.
    held: String,
    taken: usize,
}

impl<'a, 'stream> Text<'a, 'stream> {
    pub(crate) fn new(bytes: &'a mut Bytes<'stream>, line_limit: usize) -> Result<Self> {
        if bytes.head()?.starts_with(BYTE_ORDER_MARK) {
            bytes.consume(BYTE_ORDER_MARK.len());
        }
        let head = bytes.head()?;
        let terminator = if !head.contains(&b'\n') && head.contains(&b'\r') { b'\r' } else { b'\n' };
        let head = encoding_rs::UTF_8.decode_without_bom_handling(head).0;
        let is_plain = memchr::memchr(0x1b, head.as_bytes()).is_none()
            && memchr::memmem::find(head.as_bytes(), "\u{a0}".as_bytes()).is_none();
        let (head, is_wrapped) = unwrap_head(&head, terminator.into(), is_plain);
        Ok(Self {
            bytes,
            head,
            terminator,
            is_wrapped,
            is_clean: is_plain && !is_wrapped,
            line_limit,
            number: 0,
            first_too_long: None,
            held: String::new(),
            taken: 0,
        })
    }

    /// The first 64 KiB, without prefixes. Its last line may be cut.
    pub(crate) fn head(&self) -> &str {
        &self.head
    }

    pub(crate) fn next_line(&mut self, sink: &mut Sink) -> Result<Option<Line<'_>>> {
        if self.taken >= self.held.len() && !self.hold_next_record(sink)? {
            return Ok(None);
        }
        let rest = &self.held[self.taken..];
        let line = rest.split_once('\n').map_or(rest, |(line, _)| line);
        self.taken += line.len() + 1;
        let line = line.trim_start_matches(['\0', '\u{feff}']);
        let (prefix, text) = line.split_at(prefix::prefix_length(line));
        Ok(Some(Line { number: self.number, prefix, text: text.trim_end() }))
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
            let all = self.bytes.read_all(limit)?;
            return Ok(String::from_utf8(all).unwrap_or_else(|other| decode(other.as_bytes()).into_owned()));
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
        Some(Fault::limit(format!("the length in bytes of line {number}"), self.line_limit as u64))
    }

    fn hold_next_record(&mut self, sink: &mut Sink) -> Result<bool> {
        self.held.clear();
        self.taken = 0;
        while let Some(range) = self.next_range(sink)? {
            let record = prefix::unwrap(decode(self.bytes.piece(range)));
            self.held.push_str(&record.text);
            if !record.continues || self.held.len() > self.line_limit {
                return Ok(true);
            }
        }
        Ok(!self.held.is_empty())
    }

    fn next_range(&mut self, sink: &mut Sink) -> Result<Option<std::ops::Range<usize>>> {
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

/// The head with plain line ends and, if most of its first lines are wrapped, without the wrapping.
fn unwrap_head(head: &str, terminator: char, is_plain: bool) -> (String, bool) {
    fn bare(line: &str) -> String {
        let text = prefix::unwrap(line.into()).text;
        text[prefix::prefix_length(&text)..].into()
    }
    let sample: Vec<_> = head.split(terminator).filter(|line| !line.trim().is_empty()).take(9).collect();
    if sample.iter().filter(|line| bare(line).len() < line.len()).count() * 2 > sample.len() {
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
