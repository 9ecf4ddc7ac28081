//! Big-endian values from a stream, through a buffer that is lent out and never copied from.

use std::io::{self, ErrorKind, Read};

use crate::error::Error;

/// Small enough to stay in the processor's cache between being filled and being read.
pub(super) const PIECE_BYTES: usize = 256 << 10;

/// Why reading ends early.
pub(super) enum Stop {
    /// The stream ended inside a record. What came before is still good.
    Cut,
    Failed(Box<Error>),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Error::Io(error).into()
    }
}

pub(super) type Step<T = ()> = Result<T, Stop>;

/// A number of 1, 2, 4 or 8 bytes.
#[inline]
pub(super) fn number(bytes: &[u8]) -> u64 {
    if let Ok(long) = bytes.try_into() {
        u64::from_be_bytes(long)
    } else if let Ok(int) = bytes.try_into() {
        u32::from_be_bytes(int).into()
    } else {
        bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
    }
}

pub(super) struct Input<'a> {
    stream: &'a mut dyn Read,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// The bytes of the stream before the buffer's first.
    passed: u64,
    pub(super) id_bytes: usize,
}

impl<'a> Input<'a> {
    pub(super) fn new(stream: &'a mut dyn Read) -> Self {
        Self { stream, buffer: vec![0; PIECE_BYTES], start: 0, end: 0, passed: 0, id_bytes: 8 }
    }

    pub(super) fn offset(&self) -> u64 {
        self.passed + self.start as u64
    }

    /// How much of the stream has been read, used or not.
    pub(super) fn received(&self) -> u64 {
        self.passed + self.end as u64
    }

    pub(super) fn malformed(&self, cause: impl Into<String>) -> Stop {
        Error::malformed(self.offset(), cause).into()
    }

    #[cold]
    fn fill(&mut self, count: usize) -> Step {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.passed, self.end, self.start) = (self.offset(), self.end - self.start, 0);
        while self.end < count {
            if self.end == self.buffer.len() {
                self.buffer.resize(self.end * 2, 0);
            }
            match self.stream.read(&mut self.buffer[self.end..]) {
                Ok(0) => return Err(Stop::Cut),
                Ok(read) => self.end += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// The caller bounds `count`.
    #[inline]
    pub(super) fn take(&mut self, count: usize) -> Step<&[u8]> {
        if self.end - self.start < count {
            self.fill(count)?;
        }
        self.start += count;
        Ok(&self.buffer[self.start - count..self.start])
    }

    /// The next byte, which stays unread. `None` at the end of the stream.
    pub(super) fn peek(&mut self) -> Step<Option<u8>> {
        let byte = match self.take(1) {
            Err(Stop::Cut) => return Ok(None),
            byte => byte?[0],
        };
        self.start -= 1;
        Ok(Some(byte))
    }

    pub(super) fn skip(&mut self, mut count: u64) -> Step {
        while count > 0 {
            count -= self.take(count.min(PIECE_BYTES as u64) as usize)?.len() as u64;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn u8(&mut self) -> Step<u8> {
        Ok(self.take(1)?[0])
    }

    pub(super) fn u16(&mut self) -> Step<u16> {
        Ok(number(self.take(2)?) as u16)
    }

    #[inline]
    pub(super) fn u32(&mut self) -> Step<u32> {
        Ok(number(self.take(4)?) as u32)
    }

    #[inline]
    pub(super) fn id(&mut self) -> Step<u64> {
        Ok(number(self.take(self.id_bytes)?))
    }
}
