//! The two layouts of a recording. A pipe is a short header and then records. A file is this:
//!
//! ```text
//! header | ids of events | attributes of events | records | places of features | features
//! ```
//!
//! Perf writes the features, and the size of the records, only when it ends in good order.

use std::io::{self, Read, Seek, SeekFrom};

use super::facts::{FACT_BYTES, Facts, USED_FEATURES, too_many_facts};
use super::fields::{Fields, words};
use crate::error::{Fault, Place, Result};
use crate::sink::Sink;

pub(super) const MAGIC: &[u8] = b"PERFILE2";
pub(super) const PIPE_HEADER_BYTES: u64 = 16;
const FILE_HEADER_BYTES: u64 = 104;
/// The offset and the size of a section.
const PLACE_BYTES: u64 = 16;

pub(super) trait Seekable: Read + Seek {}
impl<T: Read + Seek> Seekable for T {}

pub(super) fn is_pipe(head: &[u8]) -> bool {
    words(head).nth(1) == Some(PIPE_HEADER_BYTES)
}

/// A recording that can be read more than once.
pub(super) struct Container<'a> {
    file: &'a mut dyn Seekable,
    file_bytes: u64,
    records: Section,
}

#[derive(Clone, Copy)]
struct Section {
    offset: u64,
    size: u64,
}

impl Section {
    fn parse(fields: &mut Fields) -> Option<Self> {
        Some(Self { offset: fields.u64()?, size: fields.u64()? })
    }
}

struct Header {
    event_bytes: u64,
    events: Section,
    records: Section,
    features: Vec<u64>,
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields(bytes.get(PIPE_HEADER_BYTES as usize..)?);
        let event_bytes = fields.u64().filter(|&bytes| bytes > PLACE_BYTES)?;
        let (events, records) = (Section::parse(&mut fields)?, Section::parse(&mut fields)?);
        let (_unused, bits) = (Section::parse(&mut fields)?, fields.bytes(32)?);
        let features = (0..256).filter(|&bit| bits[bit as usize / 8] >> (bit % 8) & 1 == 1).collect();
        Some(Self { event_bytes, events, records, features })
    }
}

impl<'a> Container<'a> {
    pub(super) fn open(file: &'a mut dyn Seekable, sink: &mut Sink) -> Result<(Self, Facts)> {
        let file_bytes = file.seek(SeekFrom::End(0))?;
        let records = Section { offset: PIPE_HEADER_BYTES, size: u64::MAX };
        let (mut container, mut facts) = (Self { file, file_bytes, records }, Facts::default());
        let head = container.read(Section { offset: 0, size: FILE_HEADER_BYTES.min(file_bytes) })?.unwrap_or_default();
        if is_pipe(&head) {
            return Ok((container, facts));
        }
        let header = Header::parse(&head).ok_or_else(|| damaged(0, "header"))?;
        container.read_events(&header, &mut facts)?;

        let Section { offset, size } = header.records;
        container.records.offset = offset.min(file_bytes);
        let lacking = "read the samples that it has, without the build ids that come last";
        if size == 0 {
            sink.warn_of_cut("perf did not finish this recording, so it was killed or is still running", lacking);
        } else if offset.saturating_add(size) > file_bytes {
            sink.warn_of_cut(format_args!("the recording is cut short at byte {file_bytes}"), lacking);
        } else {
            container.records.size = size;
            if !container.read_features(&header, &mut facts)? {
                let cut =
                    format_args!("the part after the samples, from byte {}, is cut short or damaged", offset + size);
                sink.warn_of_cut(cut, "read all the samples, but build ids and names of events may be missing");
            }
        }
        Ok((container, facts))
    }

    /// From their start, and the offset of that.
    pub(super) fn records(&mut self) -> io::Result<(impl Read, u64)> {
        self.file.seek(SeekFrom::Start(self.records.offset))?;
        Ok((self.file.take(self.records.size), self.records.offset))
    }

    fn read_events(&mut self, header: &Header, facts: &mut Facts) -> Result {
        let mut offset = header.events.offset;
        let events = self.read(header.events)?.filter(|events| !events.is_empty());
        for event in events.ok_or_else(|| damaged(offset, "list of events"))?.chunks(header.event_bytes as usize) {
            let (attributes, ids) = event.split_at(event.len().saturating_sub(PLACE_BYTES as usize));
            let ids = Section::parse(&mut Fields(ids)).map_or(Ok(None), |ids| self.read(ids))?;
            facts.add_event(attributes, Some(&ids.ok_or_else(|| damaged(offset, "event"))?), Place::Byte(offset))?;
            offset += event.len() as u64;
        }
        Ok(())
    }

    /// Says whether all that matter could be read.
    fn read_features(&mut self, header: &Header, facts: &mut Facts) -> Result<bool> {
        let offset = header.records.offset + header.records.size;
        let Some(places) = self.read(Section { offset, size: PLACE_BYTES * header.features.len() as u64 })? else {
            return Ok(false);
        };
        let (mut places, mut is_whole) = (Fields(&places), true);
        for &feature in &header.features {
            if let Some(section) = Section::parse(&mut places).filter(|_| USED_FEATURES.contains(&feature)) {
                is_whole &= self.read(section)?.map_or(Ok(false), |bytes| facts.add_feature(feature, &bytes))?;
            }
        }
        Ok(is_whole)
    }

    /// `None` if the file ends before the section does.
    fn read(&mut self, Section { offset, size }: Section) -> Result<Option<Vec<u8>>> {
        if offset.saturating_add(size) > self.file_bytes {
            return Ok(None);
        }
        if size > FACT_BYTES {
            return Err(too_many_facts());
        }
        let mut bytes = vec![0; size as usize];
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.read_exact(&mut bytes)?;
        Ok(Some(bytes))
    }
}

fn damaged(offset: u64, part: &str) -> Fault {
    Fault::malformed(Place::Byte(offset), format_args!("the perf recording's {part} is cut short or damaged"))
}
