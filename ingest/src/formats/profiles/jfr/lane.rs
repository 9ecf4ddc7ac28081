//! Holds one chunk at a time, and does the work on it that needs no other chunk. Two lanes can therefore run side by side.

use std::io::Read;
use std::sync::Arc;

use super::chunk::{Chunk, HEADER_BYTES, Header};
use super::constants::{Constants, ReadStacks};
use super::cursor::Damage;
use super::known::KnownStacks;
use super::metadata::Types;
use super::samples::Event;
use crate::error::{Fault, Place, Result};
use crate::identity::Fingerprint;
use crate::input::Bytes;

#[derive(Default)]
pub(super) struct Lane {
    bytes: Vec<u8>,
    known: KnownStacks,
}

pub(super) struct Opened<'a> {
    pub(super) chunk: Chunk<'a>,
    pub(super) source: Fingerprint,
    pub(super) known: &'a mut KnownStacks,
    pub(super) stacks: ReadStacks,
}

impl Lane {
    /// Takes the chunk that starts at byte `start`, or as much of it as there is.
    pub(super) fn fill(&mut self, input: &mut Bytes, start: u64, limit: usize) -> Result<Option<Header>> {
        let (place, bytes) = (Place::Byte(start), &mut self.bytes);
        bytes.clear();
        if input.take(HEADER_BYTES as u64).read_to_end(bytes)? == 0 {
            return Ok(None);
        }
        if bytes.starts_with(b"FLR\0\0\0") {
            let advice = "record again with JDK 8u262 or later, or with async-profiler";
            return Err(Fault::Unsupported { what: "a recording in the JFR format of Oracle JDK 7 and 8", advice });
        }
        let header = Header::parse(bytes).ok_or_else(|| Fault::malformed(place, "there is no whole chunk header"))?;
        if header.major_version > 2 {
            return Err(Fault::malformed(place, format_args!("JFR version {} is unknown", header.major_version)));
        }
        // Until its first flush, a chunk's size is that of its header, or less.
        let size = usize::try_from(header.size).ok().filter(|&size| size > HEADER_BYTES).unwrap_or(usize::MAX);
        input.take((size - HEADER_BYTES).min(limit) as u64).read_to_end(bytes)?;
        if bytes.len() > limit {
            return Err(Fault::size_limit("the size of a JFR chunk", limit as u64));
        }
        Ok(Some(header))
    }

    pub(super) fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// `earlier` is as for [`Chunk::open`].
    pub(super) fn open(
        &mut self,
        header: Header,
        earlier: Option<Arc<Types>>,
    ) -> std::result::Result<Opened<'_>, Damage> {
        let chunk = Chunk::open(header, &self.bytes, earlier)?;
        let stacks = ReadStacks::none_of(&chunk);
        Ok(Opened { chunk, source: Fingerprint::of(&self.bytes), known: &mut self.known, stacks })
    }
}

impl Opened<'_> {
    /// Reads ahead the stacks that its samples are sure to need. Damage is left for the reading of the samples to find.
    pub(super) fn with_stacks(mut self, asked_type: Option<&str>) -> Self {
        let mut traces = Vec::new();
        self.chunk.visit(
            |name| Event::named(name, &self.chunk).filter(|event| event.may_be_of(asked_type)),
            |_, fields| traces.extend(fields.get("stackTrace")),
        );
        let mut constants = Constants::new(&self.chunk, self.known, self.stacks);
        constants.read_stacks(traces.into_iter());
        self.stacks = constants.into_stacks();
        self
    }
}
