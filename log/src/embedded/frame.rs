//! The bytes of a segment: a run of frames, each a 32-byte header and a payload.
//!
//! A frame is a record or a seal. A seal is written after each `fsync`, so whatever comes before
//! one was durable: a flaw there is damage, while a flaw after the last seal is a torn write.

use std::ops::Range;

use tepui_schemas::Timestamp;

pub(super) const HEADER_BYTES: usize = 32;
const RECORD: &[u8; 4] = b"TPLR";
const SEAL: &[u8; 4] = b"TPLS";

/// Seeds header checksums with the log's secret, so that no payload can pass for a frame.
#[derive(Clone, Copy)]
pub(super) struct Framing {
    salt: u32,
}

pub(super) struct Frame {
    /// For a seal, the offset of the record that follows it.
    pub offset: i64,
    pub appended: Timestamp,
    pub is_seal: bool,
    /// Where the payload lies in the segment. The next frame starts at its end.
    pub payload: Range<usize>,
    pub intact: bool,
}

impl Frame {
    pub(super) fn next_offset(&self) -> i64 {
        self.offset + i64::from(!self.is_seal)
    }

    pub(super) fn start(&self) -> usize {
        self.payload.start - HEADER_BYTES
    }
}

impl Framing {
    pub(super) fn new(identity: &str) -> Self {
        Self { salt: crc32fast::hash(identity.as_bytes()) }
    }

    pub(super) fn push_record(self, out: &mut Vec<u8>, offset: i64, appended: Timestamp, payload: &[u8]) {
        self.push(out, RECORD, offset, appended, payload);
    }

    pub(super) fn seal(self, next_offset: i64) -> Vec<u8> {
        let mut out = Vec::new();
        self.push(&mut out, SEAL, next_offset, Timestamp::default(), &[]);
        out
    }

    fn push(self, out: &mut Vec<u8>, kind: &[u8; 4], offset: i64, appended: Timestamp, payload: &[u8]) {
        let start = out.len();
        out.extend(kind);
        out.extend((payload.len() as u32).to_le_bytes());
        out.extend(offset.to_le_bytes());
        out.extend(appended.micros().to_le_bytes());
        out.extend(crc32fast::hash(payload).to_le_bytes());
        out.extend(self.checksum(&out[start..]).to_le_bytes());
        out.extend(payload);
    }

    fn checksum(self, header: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.salt);
        hasher.update(header);
        hasher.finalize()
    }

    /// The first frame at or after `from` whose header is sound and whose payload is all there.
    pub(super) fn find(self, segment: &[u8], from: usize) -> Option<Frame> {
        (from..segment.len()).find_map(|start| self.read(segment, start))
    }

    fn read(self, segment: &[u8], start: usize) -> Option<Frame> {
        let header: &[u8; HEADER_BYTES] = segment.get(start..)?.first_chunk()?;
        let word = |at: usize| header[at..].first_chunk().copied().map(u32::from_le_bytes);
        let long = |at: usize| header[at..].first_chunk().copied().map(i64::from_le_bytes);
        let is_seal = header.starts_with(SEAL);
        if !(is_seal || header.starts_with(RECORD)) || word(28)? != self.checksum(&header[..28]) {
            return None;
        }
        let payload = start + HEADER_BYTES..start + HEADER_BYTES + word(4)? as usize;
        let intact = crc32fast::hash(segment.get(payload.clone())?) == word(24)?;
        Some(Frame { offset: long(8)?, appended: Timestamp::from_micros(long(16)?), is_seal, payload, intact })
    }

    /// How much of the last segment to keep after a crash, and the offset that comes next: all up
    /// to the last seal, damaged or not, and then the unbroken run of whole records.
    pub(super) fn recover(self, segment: &[u8], first_offset: i64) -> (usize, i64) {
        let (mut kept, mut next_offset) = (0, first_offset);
        let mut position = 0;
        while let Some(frame) = self.find(segment, position) {
            position = frame.payload.end;
            if frame.is_seal || (frame.intact && frame.start() == kept) {
                (kept, next_offset) = (position, frame.next_offset());
            }
        }
        (kept, next_offset)
    }
}
