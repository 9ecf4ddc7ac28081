//! Decodes pprof's messages. The outer one is walked field by field, so that a cut file keeps what came before the cut,
//! strings are not copied, and samples are decoded one at a time. Samples and locations are most of a file, and prost
//! would allocate for each, so those are walked by hand too.

use std::ops::Range;

use prost::Message;
use tepui_schemas::pprof::{Function, Label, Line, Location, Mapping, Profile, Sample, ValueType};

use super::table::Table;

/// Replaces `sample`, and reuses its memory.
pub(super) fn read_sample(sample: &mut Sample, mut bytes: &[u8]) -> Option<()> {
    let Sample { locations, values, labels } = sample;
    locations.clear();
    values.clear();
    labels.clear();
    while !bytes.is_empty() {
        match next_field(&mut bytes)? {
            Field::Number(Sample::LOCATIONS, id) => locations.push(id),
            Field::Bytes(Sample::LOCATIONS, ids) => each_number(ids, |id| locations.push(id))?,
            Field::Number(Sample::VALUES, value) => values.push(value as i64),
            Field::Bytes(Sample::VALUES, packed) => each_number(packed, |value| values.push(value as i64))?,
            Field::Bytes(Sample::LABELS, label) => labels.push(Label::decode(label).ok()?),
            _ => {}
        }
    }
    Some(())
}

/// A [`Location`] whose lines lie in the document's one list.
pub(super) struct LocationEntry {
    pub(super) mapping: u64,
    pub(super) address: u64,
    /// In [`Document::lines`]. Each but the last was inlined into the next.
    pub(super) lines: Range<usize>,
}

/// Longer strings are cut, since each use of one is a copy.
const STRING_BYTES: usize = 4_096;

#[derive(Default)]
pub(super) struct Document<'a> {
    bytes: &'a [u8],
    pub(super) sample_types: Vec<ValueType>,
    pub(super) mappings: Table<Mapping>,
    pub(super) locations: Table<LocationEntry>,
    pub(super) lines: Vec<Line>,
    pub(super) functions: Table<Function>,
    pub(super) strings: Vec<&'a [u8]>,
    pub(super) time_nanos: i64,
    pub(super) duration_nanos: i64,
    pub(super) period_type: ValueType,
    pub(super) period: i64,
    pub(super) default_sample_type: i64,
    /// The byte at which the file is cut or damaged.
    pub(super) stopped_at: Option<usize>,
}

impl<'a> Document<'a> {
    pub(super) fn decode(bytes: &'a [u8]) -> Self {
        let mut document = Self { bytes, ..Self::default() };
        let mut rest = bytes;
        while !rest.is_empty() {
            let position = bytes.len() - rest.len();
            if next_field(&mut rest).and_then(|field| document.add(field)).is_none() {
                document.bytes = &bytes[..position];
                document.stopped_at = Some(position);
                break;
            }
        }
        document
    }

    fn add(&mut self, field: Field<'a>) -> Option<()> {
        match field {
            Field::Bytes(Profile::SAMPLE_TYPES, bytes) => self.sample_types.push(ValueType::decode(bytes).ok()?),
            Field::Bytes(Profile::MAPPINGS, bytes) => {
                Mapping::decode(bytes).map(|it| self.mappings.insert(it.id, it)).ok()?
            }
            Field::Bytes(Profile::LOCATIONS, bytes) => self.add_location(bytes)?,
            Field::Bytes(Profile::FUNCTIONS, bytes) => {
                Function::decode(bytes).map(|it| self.functions.insert(it.id, it)).ok()?
            }
            Field::Bytes(Profile::STRINGS, bytes) => self.strings.push(&bytes[..bytes.len().min(STRING_BYTES)]),
            Field::Number(Profile::TIME_NANOS, number) => self.time_nanos = number as i64,
            Field::Number(Profile::DURATION_NANOS, number) => self.duration_nanos = number as i64,
            Field::Bytes(Profile::PERIOD_TYPE, bytes) => self.period_type = ValueType::decode(bytes).ok()?,
            Field::Number(Profile::PERIOD, number) => self.period = number as i64,
            Field::Number(Profile::DEFAULT_SAMPLE_TYPE, number) => self.default_sample_type = number as i64,
            _ => {}
        }
        Some(())
    }

    fn add_location(&mut self, mut bytes: &[u8]) -> Option<()> {
        let (mut id, mut mapping, mut address, first_line) = (0, 0, 0, self.lines.len());
        while !bytes.is_empty() {
            match next_field(&mut bytes)? {
                Field::Number(Location::ID, number) => id = number,
                Field::Number(Location::MAPPING, number) => mapping = number,
                Field::Number(Location::ADDRESS, number) => address = number,
                Field::Bytes(Location::LINES, line) => self.lines.push(Line::decode(line).ok()?),
                _ => {}
            }
        }
        self.locations.insert(id, LocationEntry { mapping, address, lines: first_line..self.lines.len() });
        Some(())
    }

    pub(super) fn has_string(&self, index: i64) -> bool {
        (index as usize) < self.strings.len()
    }

    /// Empty if the table has no such entry.
    pub(super) fn string(&self, index: i64) -> std::borrow::Cow<'a, str> {
        let bytes = self.strings.get(index as usize).copied().unwrap_or_default();
        // Checking is several times quicker than the lossy conversion.
        str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
    }

    /// Each encoded sample, and the byte at which it starts.
    pub(super) fn samples(&self) -> impl Iterator<Item = (usize, &'a [u8])> {
        let (length, mut rest) = (self.bytes.len(), self.bytes);
        std::iter::from_fn(move || Some((next_field(&mut rest)?, length - rest.len()))).filter_map(
            |field| match field {
                (Field::Bytes(Profile::SAMPLES, bytes), end) => Some((end - bytes.len(), bytes)),
                _ => None,
            },
        )
    }
}

/// With its number in the message.
#[derive(Clone, Copy)]
enum Field<'a> {
    Number(u64, u64),
    Bytes(u64, &'a [u8]),
    /// `profile.proto` has none, but a writer may add fields of its own.
    Fixed,
}

#[inline(always)]
fn next_number(rest: &mut &[u8]) -> Option<u64> {
    let (number, after) = match **rest {
        [low @ ..0x80, ref after @ ..] => (u64::from(low), after),
        [low, high @ ..0x80, ref after @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, after),
        _ => {
            let mut after = *rest;
            (prost::encoding::decode_varint(&mut after).ok()?, after)
        }
    };
    *rest = after;
    Some(number)
}

fn each_number(mut packed: &[u8], mut take: impl FnMut(u64)) -> Option<()> {
    while !packed.is_empty() {
        take(next_number(&mut packed)?);
    }
    Some(())
}

fn next_field<'a>(rest: &mut &'a [u8]) -> Option<Field<'a>> {
    let key = next_number(rest)?;
    match key & 7 {
        0 => Some(Field::Number(key >> 3, next_number(rest)?)),
        1 => rest.split_off(..8).map(|_| Field::Fixed),
        2 => {
            let length = usize::try_from(next_number(rest)?).ok()?;
            Some(Field::Bytes(key >> 3, rest.split_off(..length)?))
        }
        5 => rest.split_off(..4).map(|_| Field::Fixed),
        _ => None,
    }
}

/// Protobuf has no magic number. This asks that the first fields have the numbers and shapes of a profile's, and
/// that two of them are messages, which text does not manage.
pub(super) fn starts_like_a_profile(mut head: &[u8]) -> bool {
    let is_message = |mut bytes: &[u8], last_number| {
        let is_known = |field| matches!(field, Field::Number(number, _) | Field::Bytes(number, _) if (1..=last_number).contains(&number));
        let has_fields = !bytes.is_empty();
        while !bytes.is_empty() {
            next_field(&mut bytes).filter(|field| is_known(*field))?;
        }
        Some(has_fields)
    };
    let mut messages = 0;
    let mut strings = 0;
    while let Some(field) = next_field(&mut head) {
        let checked = match field {
            Field::Bytes(Profile::SAMPLE_TYPES | Profile::PERIOD_TYPE, bytes) => {
                ValueType::decode(bytes).ok().and(is_message(bytes, 3))
            }
            Field::Bytes(Profile::SAMPLES, bytes) => {
                read_sample(&mut Sample::default(), bytes).and(is_message(bytes, 3))
            }
            Field::Bytes(Profile::MAPPINGS | Profile::LOCATIONS | Profile::FUNCTIONS, bytes) => is_message(bytes, 10),
            // The table's first string is always empty.
            Field::Bytes(Profile::STRINGS, bytes) => {
                strings += 1;
                (strings > 1 || bytes.is_empty()).then_some(strings == 1 || strings == 64)
            }
            Field::Number(Profile::DROP_FRAMES..=Profile::DURATION_NANOS | Profile::PERIOD..=Profile::DOC_URL, _)
            | Field::Bytes(Profile::COMMENTS, _) => Some(false),
            _ => None,
        };
        match checked {
            Some(is_evidence) => messages += usize::from(is_evidence),
            None => return false,
        }
        if messages == 8 {
            break;
        }
    }
    messages >= 2
}
