//! A buffered stream that can be looked into before it is read.

use std::cell::Cell;
use std::io::{self, BufRead, Read};
use std::ops::Range;

use crate::error::{Fault, Result};

/// How much of a file its format is detected from.
const HEAD_BYTES: usize = 64 << 10;
/// Small enough to stay in the processor's cache between being filled and being read.
const BUFFER_BYTES: usize = 128 << 10;

/// A file's unpacked content.
pub(crate) struct Bytes<'a> {
    stream: &'a mut dyn Read,
    buffer: &'a mut Vec<u8>,
    unread: Range<usize>,
    ended: bool,
    cut: &'a Cell<bool>,
}

pub(super) enum Piece {
    /// Where it is in the buffer, without its terminator.
    Whole(Range<usize>),
    /// Passed over, and not kept.
    TooLong,
}

impl<'a> Bytes<'a> {
    pub(crate) fn new(stream: &'a mut dyn Read, buffer: &'a mut Vec<u8>, cut: &'a Cell<bool>) -> Self {
        buffer.resize(BUFFER_BYTES, 0);
        buffer.shrink_to_fit();
        Self { stream, buffer, unread: 0..0, ended: false, cut }
    }

    /// The next 64 KiB, or all that is left. They stay unread.
    pub(crate) fn head(&mut self) -> io::Result<&[u8]> {
        while self.unread.len() < HEAD_BYTES && self.fill()? {}
        let unread = &self.buffer[self.unread.clone()];
        Ok(&unread[..unread.len().min(HEAD_BYTES)])
    }

    /// All that is left, for a format that cannot be streamed. `limit` is [`crate::Limits::document_bytes`].
    pub(crate) fn read_all(&mut self, limit: usize) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        self.take((limit as u64).saturating_add(1)).read_to_end(&mut all)?;
        if all.len() > limit { Err(too_large_to_hold(limit)) } else { Ok(all) }
    }

    /// Set once a compressed stream or an archive has ended early.
    pub(crate) fn cut(&self) -> &'a Cell<bool> {
        self.cut
    }

    /// The next piece that ends in `terminator`. The last needs none, unless the stream is known to be cut.
    pub(super) fn next_piece(&mut self, terminator: u8, limit: usize) -> io::Result<Option<Piece>> {
        let (mut searched, mut too_long) = (0, false);
        loop {
            let start = self.unread.start;
            if let Some(found) = memchr::memchr(terminator, &self.buffer[start + searched..self.unread.end]) {
                let piece = start..start + searched + found;
                self.unread.start = piece.end + 1;
                return Ok(Some(if too_long || piece.len() > limit { Piece::TooLong } else { Piece::Whole(piece) }));
            }
            if self.unread.len() > limit {
                (self.unread, too_long) = (0..0, true);
            }
            searched = self.unread.len();
            if !self.fill()? {
                let piece = std::mem::take(&mut self.unread);
                let last = (!piece.is_empty() && !self.cut.get()).then_some(Piece::Whole(piece));
                return Ok(if too_long { Some(Piece::TooLong) } else { last });
            }
        }
    }

    /// What has been buffered and not yet read.
    pub(super) fn unread(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    pub(super) fn piece(&self, range: Range<usize>) -> &[u8] {
        &self.buffer[range]
    }

    /// Reads more behind what is unread, and says whether there was any.
    fn fill(&mut self) -> io::Result<bool> {
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if self.unread.end == self.buffer.len() {
            self.buffer.resize(self.buffer.len() * 2, 0);
        }
        while !self.ended {
            match self.stream.read(&mut self.buffer[self.unread.end..]) {
                Ok(0) => self.ended = true,
                Ok(count) => {
                    self.unread.end += count;
                    return Ok(true);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(false)
    }
}

pub(super) fn too_large_to_hold(limit: usize) -> Fault {
    Fault::size_limit("the size of a file that must be read whole", limit as u64)
}

impl Read for Bytes<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() && !self.ended && into.len() >= HEAD_BYTES {
            let count = self.stream.read(into)?;
            self.ended = count == 0;
            return Ok(count);
        }
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Bytes<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty() {
            self.fill()?;
        }
        Ok(&self.buffer[self.unread.clone()])
    }

    fn consume(&mut self, count: usize) {
        self.unread.start = (self.unread.start + count).min(self.unread.end);
    }
}
