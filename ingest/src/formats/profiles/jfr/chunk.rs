//! One chunk of a recording: its clock, its constants and its events.
//!
//! Metadata and constants are found by walking the events and not by the header's offsets, which are wrong in a
//! chunk that was cut short or never finished.

use std::sync::Arc;

use foldhash::HashMap;
use tepui_schemas::Timestamp;

use super::cursor::{Cursor, Damage, Result, STRING_CHARS, Text};
use super::metadata::{Field, Layout, TypeIndex, Types};

pub(super) const MAGIC: &[u8] = b"FLR\0";
pub(super) const HEADER_BYTES: usize = 68;
const METADATA_EVENT: i64 = 0;
const CHECKPOINT_EVENT: i64 = 1;
const LONGEST_UNFINISHED_NANOS: i64 = 24 * 3_600 * 1_000_000_000;

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) major_version: u16,
    /// Header included. Meaningless in a chunk that was never finished.
    pub(super) size: i64,
    pub(super) start_nanos: i64,
    pub(super) duration_nanos: i64,
    start_ticks: i64,
    ticks_per_second: i64,
    /// The JVM was still writing: it died, or the file was copied from its repository.
    pub(super) unfinished: bool,
    compressed: bool,
}

impl Header {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..HEADER_BYTES).filter(|bytes| bytes.starts_with(MAGIC))?;
        let long = |position| Cursor::new(bytes, false).at(position).long().ok();
        Some(Self {
            major_version: u16::from_be_bytes([bytes[4], bytes[5]]),
            size: long(8)?,
            start_nanos: long(32)?,
            duration_nanos: long(40)?,
            start_ticks: long(48)?,
            ticks_per_second: long(56)?.max(1),
            unfinished: bytes[64] != 0,
            compressed: bytes[67] & 1 != 0,
        })
    }

    pub(super) fn start(&self) -> Timestamp {
        Timestamp::from_micros(self.start_nanos / 1_000)
    }

    pub(super) fn nanos(&self, ticks: i64) -> f64 {
        (ticks as f64 * (1e9 / self.ticks_per_second as f64)).round()
    }

    /// Microseconds from the start of the chunk to an instant on its clock. A stray time is moved into the chunk.
    pub(super) fn offset_in_chunk(&self, ticks: i64) -> i64 {
        let length = if self.duration_nanos > 0 { self.duration_nanos } else { LONGEST_UNFINISHED_NANOS };
        (self.nanos(ticks.saturating_sub(self.start_ticks)) as i64).clamp(0, length) / 1_000
    }
}

/// What the start of a finished JFR chunk says, for a caller that picks chunks before it reads them.
#[derive(Clone, Copy, Debug)]
pub struct JfrChunkHead {
    pub start: Timestamp,
    /// Of the whole chunk, in bytes.
    pub size: u64,
}

impl JfrChunkHead {
    pub const BYTES: usize = HEADER_BYTES;

    /// `None` for anything else, such as a chunk that its JVM is still writing.
    pub fn of_finished(bytes: &[u8]) -> Option<Self> {
        let header = Header::parse(bytes).filter(|header| !header.unfinished && header.size > HEADER_BYTES as i64)?;
        Some(Self { start: header.start(), size: header.size.unsigned_abs() })
    }
}

pub(super) struct Chunk<'a> {
    pub(super) header: Header,
    pub(super) types: Arc<Types>,
    /// The first thing that could not be read while looking for metadata and constants.
    pub(super) damage: Option<Damage>,
    start: Cursor<'a>,
    /// Where each constant is, by its type and its key. It is decoded only if an event that we use refers to it.
    constants: Vec<HashMap<i64, usize>>,
    string_type: Option<TypeIndex>,
    occurs: Vec<bool>,
    /// Each event's type, and beside that where it starts, so that a visit steps over no other event.
    event_types: Vec<u16>,
    event_starts: Vec<u32>,
}

impl<'a> Chunk<'a> {
    /// `earlier` stands in for metadata that was cut off: one process keeps its type ids.
    pub(super) fn open(header: Header, bytes: &'a [u8], earlier: Option<Arc<Types>>) -> Result<Self> {
        let start = Cursor::new(bytes, header.compressed).at(HEADER_BYTES);
        let (mut cursor, mut metadata, mut damage) = (start, Vec::new(), None);
        while cursor.remaining() > 0 && damage.is_none() {
            match cursor.event() {
                Ok((METADATA_EVENT, event)) => metadata.push(event),
                Ok(_) => {}
                Err(error) => damage = Some(error),
            }
        }
        // Each metadata event repeats the ones before it, so an earlier one can stand in for one that is damaged.
        let mut readings = metadata.into_iter().rev().map(Types::read);
        let types = match readings.next() {
            Some(latest) => Arc::new(latest.or_else(|damage| readings.flatten().next().ok_or(damage))?),
            None => earlier
                .filter(|_| bytes.len() as i64 != header.size)
                .ok_or_else(|| cursor.damage("it is cut short before the metadata that describes its events"))?,
        };
        let (string_type, occurs) = (types.named("java.lang.String"), vec![false; types.names().count()]);
        let constants = vec![HashMap::default(); occurs.len()];
        let (event_types, event_starts) = Default::default();
        let mut chunk =
            Self { header, types, damage, start, constants, string_type, occurs, event_types, event_starts };
        let mut cursor = start;
        while let (Ok(position), Ok((id, event))) = (u32::try_from(cursor.position), cursor.event()) {
            if id == CHECKPOINT_EVENT {
                let read = chunk.index_constants(event);
                chunk.damage = chunk.damage.or(read.err());
            } else if let Some(TypeIndex(index)) = chunk.types.with_id(id) {
                chunk.occurs[index] = true;
                if id > CHECKPOINT_EVENT {
                    chunk.event_types.push(index as u16);
                    chunk.event_starts.push(position);
                }
            }
        }
        Ok(chunk)
    }

    fn index_constants(&mut self, mut event: Cursor) -> Result<()> {
        for _start_duration_and_link in 0..3 {
            event.long()?;
        }
        let _purpose = event.byte()?;
        for _ in 0..event.count()? {
            let id = event.long()?;
            let of = self.types.with_id(id).ok_or_else(|| event.damage("a constant pool's type is undeclared"))?;
            for _ in 0..event.count()? {
                let (key, position) = (event.long()?, event.position);
                self.types.read_value(of, &mut event, 0)?;
                self.constants[of.0].insert(key, position);
            }
        }
        Ok(())
    }

    pub(super) fn size(&self) -> usize {
        HEADER_BYTES + self.start.remaining()
    }

    /// Other recorders declare only the few types that they write.
    pub(super) fn is_from_jdk(&self) -> bool {
        self.types.named("jdk.GCPhasePause").is_some()
    }

    pub(super) fn has_event(&self, name: &str) -> bool {
        self.types.named(name).is_some_and(|index| self.occurs[index.0])
    }

    /// Decodes each event whose type `select` knows, and returns the damage in those that it cannot.
    pub(super) fn visit<'c, Kind: Copy>(
        &'c self,
        select: impl Fn(&str) -> Option<Kind>,
        mut visit: impl FnMut(Kind, &Object<'c>),
    ) -> Option<(u64, Damage)> {
        let kinds: Vec<_> =
            self.types.names().zip(&self.occurs).map(|(name, occurs)| occurs.then(|| select(name))?).collect();
        kinds.iter().flatten().next()?;
        let mut object = Object::empty(self);
        let mut unread = None;
        for (&of, &start) in self.event_types.iter().zip(&self.event_starts) {
            let Some(kind) = kinds[usize::from(of)] else { continue };
            let event = self.start.at(start as usize).event();
            match event.and_then(|(_, mut event)| object.read(TypeIndex(of.into()), &mut event)) {
                Ok(()) => visit(kind, &object),
                Err(damage) => unread.get_or_insert((0, damage)).0 += 1,
            }
        }
        unread
    }
}

/// An event or a constant, decoded one level deep.
pub(super) struct Object<'c> {
    chunk: &'c Chunk<'c>,
    of: TypeIndex,
    fields: &'c [Field],
    raw: Vec<i64>,
}

impl<'c> Object<'c> {
    fn empty(chunk: &'c Chunk<'c>) -> Self {
        Self { chunk, of: TypeIndex(0), fields: &[], raw: Vec::new() }
    }

    fn read(&mut self, of: TypeIndex, cursor: &mut Cursor) -> Result<()> {
        let types = &*self.chunk.types;
        (self.of, self.fields) = (of, &types[of].fields);
        self.raw.clear();
        for field in self.fields {
            self.raw.push(types.read_field(field, cursor, 0)?);
        }
        Ok(())
    }

    pub(super) fn type_index(&self) -> TypeIndex {
        self.of
    }

    /// The same in every object of its type.
    pub(super) fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| &*field.name == name)
    }

    pub(super) fn at(&self, position: Option<usize>) -> Option<Value<'c>> {
        Some(Value { chunk: self.chunk, field: self.fields.get(position?)?, raw: *self.raw.get(position?)? })
    }

    pub(super) fn get(&self, name: &str) -> Option<Value<'c>> {
        self.at(self.position(name))
    }

    pub(super) fn integer(&self, name: &str) -> Option<i64> {
        self.get(name)?.integer()
    }

    pub(super) fn float(&self, name: &str) -> Option<f64> {
        let mut cursor = self.get(name).filter(|value| !value.field.array)?.cursor(Layout::Float(4))?;
        Some(f32::from_be_bytes(cursor.take(4).ok()?.try_into().ok()?).into())
    }
}

/// Equal keys mean equal values, within one chunk.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ValueKey(TypeIndex, bool, i64);

/// What was made of objects of up to 12 bytes, by their type and those bytes. With so short a key, the frames of a whole
/// chunk stay in the processor's cache.
pub(super) type KnownObjects<Made> = HashMap<TypeIndex, HashMap<(u32, u32, u32), Made>>;

/// One field of an [`Object`].
#[derive(Clone, Copy)]
pub(super) struct Value<'c> {
    chunk: &'c Chunk<'c>,
    field: &'c Field,
    raw: i64,
}

impl<'c> Value<'c> {
    pub(super) fn key(self) -> ValueKey {
        ValueKey(self.field.of, self.field.pooled, self.raw)
    }

    /// Equal for equal values of one field, within one chunk.
    pub(super) fn raw(self) -> i64 {
        self.raw
    }

    pub(super) fn integer(self) -> Option<i64> {
        let is_integer = matches!(self.chunk.types[self.field.of].layout, Layout::Byte | Layout::Integer(_));
        (is_integer && !self.field.pooled && !self.field.array).then_some(self.raw)
    }

    /// Key 0 is how writers say that there is no value.
    pub(super) fn is_null(self) -> bool {
        self.field.pooled && self.raw == 0
    }

    fn cursor(self, layout: Layout) -> Option<Cursor<'c>> {
        if self.chunk.types[self.field.of].layout != layout {
            return None;
        }
        let pooled = self.field.pooled && !self.field.array;
        let position = if pooled { *self.chunk.constants[self.field.of.0].get(&self.raw)? } else { self.raw as usize };
        Some(self.chunk.start.at(position))
    }

    /// Where in the chunk [`Value::object`] is.
    pub(super) fn place_of_object(self) -> Option<usize> {
        self.cursor(Layout::Fields).filter(|_| !self.field.array).map(|cursor| cursor.position)
    }

    pub(super) fn object(self) -> Option<Object<'c>> {
        let (types, mut cursor) = (&self.chunk.types, self.chunk.start.at(self.place_of_object()?));
        let fields = &types[self.field.of].fields[..];
        let mut raw = Vec::with_capacity(fields.len());
        for field in fields {
            // It was stepped over whole when it was found, so a last array, such as a stack's frames, is known to be sound.
            let is_last_array = field.array && raw.len() + 1 == fields.len();
            raw.push(if is_last_array {
                cursor.position as i64
            } else {
                types.read_field(field, &mut cursor, 0).ok()?
            });
        }
        Some(Object { chunk: self.chunk, of: self.field.of, fields, raw })
    }

    /// Adds to `into` what `make` gives for each object in an array. An object of a few small numbers is decoded only if
    /// its bytes are not in `known`.
    pub(super) fn map_each<Made: Copy>(
        self,
        known: &mut KnownObjects<Made>,
        into: &mut Vec<Made>,
        mut make: impl FnMut(&Object<'c>) -> Option<Made>,
    ) -> Option<()> {
        let mut cursor = self.cursor(Layout::Fields).filter(|_| self.field.array && !self.field.pooled)?;
        let (mut object, varints) = (Object::empty(self.chunk), self.chunk.types.varints_in(self.field));
        let known = known.entry(self.field.of).or_default();
        for _ in 0..cursor.count().ok()? {
            let start = cursor.position;
            let key = varints.and_then(|count| cursor.short_varints(count)).filter(|bytes| bytes >> 96 == 0);
            let key = key.map(|bytes| (bytes as u32, (bytes >> 32) as u32, (bytes >> 64) as u32));
            if let Some(&made) = key.and_then(|key| known.get(&key)) {
                into.push(made);
                continue;
            }
            cursor.position = start;
            object.read(self.field.of, &mut cursor).ok()?;
            let made = make(&object);
            known.extend(key.zip(made));
            into.extend(made);
        }
        Some(())
    }

    /// A string, or the string inside a wrapper such as a symbol or a thread state.
    pub(super) fn text(self) -> Option<String> {
        self.string_up_to(STRING_CHARS).or_else(|| {
            let wrapper = self.object()?;
            wrapper.get(&wrapper.fields.first()?.name)?.string_up_to(STRING_CHARS)
        })
    }

    pub(super) fn string_up_to(self, length: usize) -> Option<String> {
        let mut text = self.cursor(Layout::String).filter(|_| !self.field.array)?.string_up_to(length).ok()?;
        if let Text::Pooled(key) = text {
            let position = self.chunk.constants[self.chunk.string_type?.0].get(&key)?;
            text = self.chunk.start.at(*position).string_up_to(length).ok()?;
        }
        match text {
            Text::Inline(text) => Some(text),
            Text::Pooled(_) => None,
        }
    }
}
