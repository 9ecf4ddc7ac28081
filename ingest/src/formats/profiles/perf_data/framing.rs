//! Parts a stream into records, and unpacks those of `perf record -z`.

use std::io::{self, BufRead, BufReader, Read};

use zstd::stream::raw::{Decoder, Operation};

use super::fields::Fields;
use crate::error::{Fault, Place, Result};

const HEADER_BYTES: usize = 8;
const BUFFER_BYTES: usize = 256 << 10;

const TRACING_DATA: u32 = 66;
const HARDWARE_TRACE: u32 = 71;
const COMPRESSED: u32 = 81;
/// Since perf 6.16. It states the size of its content, which is padded.
const COMPRESSED_AND_PADDED: u32 = 83;

pub(super) struct RawRecord<'a> {
    pub(super) kind: u32,
    pub(super) misc: u16,
    pub(super) body: &'a [u8],
    /// Of the record, or of the compressed one that it ends in.
    pub(super) place: Place,
}

/// Why there are no more records.
pub(super) enum End {
    Whole,
    Cut(Place),
    /// Nothing marks where a record starts, so the rest cannot be found.
    Damaged(Place),
}

type Visit<'a> = &'a mut dyn FnMut(&RawRecord) -> Result;

/// `offset` is where the stream starts in its file. `expanded_limit` is [`crate::Limits::expanded_bytes`].
pub(super) fn each_record(stream: impl Read, mut offset: u64, expanded_limit: u64, visit: Visit) -> Result<End> {
    let mut stream = BufReader::with_capacity(BUFFER_BYTES, stream);
    let (mut buffer, mut unpacker) = (vec![0; u16::MAX.into()], None);
    while !stream.fill_buf()?.is_empty() {
        let (place, mut header) = (Place::Byte(offset), [0; HEADER_BYTES]);
        if !fill(&mut stream, &mut header)? {
            return Ok(End::Cut(place));
        }
        let Some((kind, misc, body_bytes)) = parse_header(header) else { return Ok(End::Damaged(place)) };
        // Most records lie whole in the stream's buffer, and are not copied.
        let in_place = if stream.buffer().len() >= body_bytes { body_bytes } else { 0 };
        if !fill(&mut stream, &mut buffer[..body_bytes - in_place])? {
            return Ok(End::Cut(place));
        }
        let body = if in_place > 0 { &stream.buffer()[..body_bytes] } else { &buffer[..body_bytes] };
        let (mut fields, mut trailing_bytes) = (Fields(body), 0);
        match kind {
            COMPRESSED | COMPRESSED_AND_PADDED => {
                let packed = if kind == COMPRESSED { Some(body) } else { fields.u64().and_then(|n| fields.bytes(n)) };
                let unpacker = match &mut unpacker {
                    Some(unpacker) => unpacker,
                    none => none.insert(Unpacker::new(expanded_limit)?),
                };
                if !packed.map_or(Ok(false), |packed| unpacker.unpack(packed, place, visit))? {
                    return Ok(End::Damaged(place));
                }
            }
            // These are followed by data that their size does not count.
            TRACING_DATA => trailing_bytes = fields.u32().map_or(0, u64::from),
            HARDWARE_TRACE => trailing_bytes = fields.u64().unwrap_or(0),
            _ => visit(&RawRecord { kind, misc, body, place })?,
        }
        stream.consume(in_place);
        if trailing_bytes > 0 && io::copy(&mut stream.by_ref().take(trailing_bytes), &mut io::sink())? < trailing_bytes
        {
            return Ok(End::Cut(place));
        }
        offset += (HEADER_BYTES + body_bytes) as u64 + trailing_bytes;
    }
    Ok(if unpacker.is_some_and(|unpacker| unpacker.filled > 0) { End::Cut(Place::Byte(offset)) } else { End::Whole })
}

/// The kind, the flags and the size of the body.
fn parse_header(header: [u8; HEADER_BYTES]) -> Option<(u32, u16, usize)> {
    let mut fields = Fields(&header);
    let kind = fields.u32().filter(|kind| (1..256).contains(kind))?;
    Some((kind, fields.u16()?, usize::from(fields.u16()?).checked_sub(HEADER_BYTES)?))
}

/// Says whether there was enough.
fn fill(stream: &mut impl Read, buffer: &mut [u8]) -> io::Result<bool> {
    match stream.read_exact(buffer) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        other => other.map(|()| true),
    }
}

/// All compressed records are one zstd stream, and a record inside it may start in one and end in the next.
struct Unpacker {
    decoder: Decoder<'static>,
    buffer: Vec<u8>,
    filled: usize,
    expanded_bytes: u64,
    expanded_limit: u64,
}

impl Unpacker {
    fn new(expanded_limit: u64) -> io::Result<Self> {
        Ok(Self {
            decoder: Decoder::new()?,
            buffer: vec![0; BUFFER_BYTES],
            filled: 0,
            expanded_bytes: 0,
            expanded_limit,
        })
    }

    /// Says `false` of damage.
    fn unpack(&mut self, mut packed: &[u8], place: Place, visit: Visit) -> Result<bool> {
        loop {
            let Ok(step) = self.decoder.run_on_buffers(packed, &mut self.buffer[self.filled..]) else {
                return Ok(false);
            };
            packed = &packed[step.bytes_read..];
            self.filled += step.bytes_written;
            self.expanded_bytes += step.bytes_written as u64;
            if self.expanded_bytes > self.expanded_limit {
                return Err(Fault::size_limit("the expanded size", self.expanded_limit));
            }
            let has_more = !packed.is_empty() || self.filled == self.buffer.len();

            let mut unread = &self.buffer[..self.filled];
            while let Some((&header, rest)) = unread.split_first_chunk() {
                let Some((kind, misc, body_bytes)) = parse_header(header) else { return Ok(false) };
                let Some((body, rest)) = rest.split_at_checked(body_bytes) else { break };
                visit(&RawRecord { kind, misc, body, place })?;
                unread = rest;
            }
            let unread = self.filled - unread.len()..self.filled;
            self.filled = unread.len();
            self.buffer.copy_within(unread, 0);
            if !has_more {
                return Ok(true);
            }
        }
    }
}
