//! Reads an embedded log a segment at a time. Every offset is delivered, damaged or not.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tepui_schemas::Timestamp;

use super::frame::Framing;
use super::segments::segment_path;
use super::{LogHandle, Request, writer_stopped};
use crate::{Entry, Event, LogError, Positions, Reader, Result, blocking};

const PARTITION: i32 = 0;

pub(super) struct EmbeddedReader {
    log: Arc<LogHandle>,
    announced: bool,
    /// `None` while paused.
    next_offset: Option<i64>,
    /// The segment last read, and the byte in it where `next_offset` starts.
    bookmark: Option<(i64, u64)>,
}

impl EmbeddedReader {
    pub(super) fn new(log: Arc<LogHandle>) -> Self {
        Self { log, announced: false, next_offset: None, bookmark: None }
    }

    async fn read(&mut self, wanted: i64) -> Result<Event> {
        let extent = self.log.extent.borrow().clone();
        let segment = extent.segments.range(..=wanted).next_back().filter(|_| wanted < extent.next_offset);
        let Some((&first, &length)) = segment else {
            let resumed = extent.first_offset();
            (self.next_offset, self.bookmark) = (Some(resumed), None);
            return Ok(Event::OutOfRange { partition: PARTITION, wanted, resumed });
        };
        let end = extent.segments.range(first + 1..).next().map_or(extent.next_offset, |(&next, _)| next);
        let from = self.bookmark.filter(|&(segment, _)| segment == first).map_or(0, |(_, byte)| byte);
        let (path, framing) = (segment_path(&self.log.folder, first), self.log.framing);
        let entries = blocking(move || {
            let bytes = read_range(&path, from..length).map_err(|cause| LogError::io(&path, &cause))?;
            Ok(entries(framing, &bytes, wanted..end, &path))
        })
        .await?;
        (self.next_offset, self.bookmark) = (Some(end), Some((first, length)));
        Ok(Event::Entries(entries))
    }
}

fn read_range(path: &Path, range: Range<u64>) -> io::Result<Bytes> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(range.start))?;
    let mut bytes = Vec::new();
    file.take(range.end - range.start).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

/// One entry for each of `offsets`. Bytes that no frame claims go to the first record they hide.
fn entries(framing: Framing, bytes: &Bytes, offsets: Range<i64>, path: &Path) -> Vec<Entry> {
    let entry = |offset, appended, range: Range<usize>, intact: bool| Entry {
        partition: PARTITION,
        offset,
        appended,
        bytes: bytes.slice(range),
        damage: (!intact).then(|| format!("the record fails its checksum in {}", path.display())),
        fingerprint: None,
    };
    let (mut entries, mut position, mut wanted) = (Vec::new(), 0, offsets.start);
    loop {
        let frame = framing.find(bytes, position);
        let (found, start) = frame.as_ref().map_or((offsets.end, bytes.len()), |frame| (frame.offset, frame.start()));
        while wanted < found.min(offsets.end) {
            entries.push(entry(wanted, Timestamp::now(), position..start, false));
            (position, wanted) = (start, wanted + 1);
        }
        let Some(frame) = frame.filter(|_| wanted < offsets.end) else { return entries };
        position = frame.payload.end;
        if !frame.is_seal && frame.offset == wanted {
            entries.push(entry(wanted, frame.appended, frame.payload, frame.intact));
            wanted += 1;
        }
    }
}

#[async_trait]
impl Reader for EmbeddedReader {
    async fn poll(&mut self, wait: Duration) -> Result<Event> {
        if !std::mem::replace(&mut self.announced, true) {
            return Ok(Event::Assigned { log: self.log.id.clone(), partitions: vec![PARTITION] });
        }
        let (mut extent, wanted) = (self.log.extent.clone(), self.next_offset);
        let grown = async {
            extent.wait_for(|extent| wanted.is_some_and(|wanted| wanted != extent.next_offset)).await.map(drop)
        };
        match (tokio::time::timeout(wait, grown).await, wanted) {
            (Ok(Ok(())), Some(wanted)) => self.read(wanted).await,
            (Ok(Err(_)), _) => Err(writer_stopped()),
            _ => Ok(Event::Entries(Vec::new())),
        }
    }

    async fn seek(&mut self, positions: Positions) -> Result<()> {
        (self.next_offset, self.bookmark) = (positions.get(&PARTITION).copied(), None);
        Ok(())
    }

    async fn ends(&mut self) -> Result<Positions> {
        Ok([(PARTITION, self.log.extent.borrow().next_offset)].into())
    }

    async fn committed(&mut self, positions: Positions) -> Result<()> {
        match positions.get(&PARTITION) {
            Some(&offset) => self.log.request(Request::Trim(offset)).await,
            None => Ok(()),
        }
    }

    async fn close(self: Box<Self>) {}
}
