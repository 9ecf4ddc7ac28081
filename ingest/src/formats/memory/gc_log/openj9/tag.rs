//! XML tags, line by line.

use std::borrow::Cow;

use chrono::NaiveDateTime;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use tepui_schemas::Timestamp;

use super::super::figures;

/// A tag that an editor or a web page has wrapped is put together again, up to this length.
const MAX_TAG_BYTES: usize = 2_048;

pub(super) enum Tag<'a> {
    Opening(BytesStart<'a>),
    Closing(&'a [u8]),
}

impl Tag<'_> {
    pub(super) fn name(&self) -> &[u8] {
        match self {
            Self::Opening(start) => start.name().into_inner(),
            Self::Closing(name) => name,
        }
    }

    pub(super) fn is_closing(&self) -> bool {
        matches!(self, Self::Closing(_))
    }

    /// No attribute that is read holds an entity.
    pub(super) fn text(&self, attribute: &str) -> Option<Cow<'_, str>> {
        let Self::Opening(start) = self else { return None };
        match start.try_get_attribute(attribute).ok()??.value {
            Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
            Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::Owned),
        }
    }

    pub(super) fn is(&self, attribute: &str, value: &str) -> bool {
        self.text(attribute).is_some_and(|text| text == value)
    }

    /// Decimal, or hexadecimal after `0x`. Never negative.
    pub(super) fn integer(&self, attribute: &str) -> Option<i64> {
        let text = self.text(attribute)?;
        let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| i64::from_str_radix(hex, 16));
        number.ok().filter(|number| *number >= 0)
    }

    /// From an attribute in milliseconds.
    pub(super) fn seconds(&self, attribute: &str) -> Option<f64> {
        Some(figures::decimal(&self.text(attribute)?)? / 1e3)
    }

    /// The JVM's wall clock, as if its zone were UTC.
    pub(super) fn time(&self) -> Option<Timestamp> {
        let text = self.text("timestamp")?;
        Some(NaiveDateTime::parse_and_remainder(&text, "%Y-%m-%dT%H:%M:%S%.f").ok()?.0.and_utc().into())
    }
}

#[derive(Default)]
pub(super) struct Tags {
    /// The start of a tag that its line did not close.
    unfinished: String,
}

impl Tags {
    pub(super) fn is_unfinished(&self) -> bool {
        !self.unfinished.is_empty()
    }

    pub(super) fn is_continued_by(&self, line: &str) -> bool {
        self.is_unfinished() && (line.contains('"') || line.ends_with('>'))
    }

    /// Visits the tags that `line` completes, and returns how many could not be read.
    pub(super) fn read(&mut self, line: &str, mut visit: impl FnMut(&Tag)) -> u64 {
        let start = std::mem::take(&mut self.unfinished);
        let text = if start.is_empty() { Cow::Borrowed(line) } else { Cow::Owned(format!("{start} {line}")) };
        // No value holds a `<`. Cutting there keeps a tag that a dying JVM left open from swallowing the next.
        let mut starts = memchr::memchr_iter(b'<', text.as_bytes()).peekable();
        let mut broken = 0;
        while let Some(from) = starts.next() {
            let piece = &text[from..starts.peek().copied().unwrap_or(text.len())];
            let mut reader = Reader::from_str(piece);
            reader.config_mut().allow_unmatched_ends = true;
            match reader.read_event() {
                Ok(Event::Start(start) | Event::Empty(start)) => visit(&Tag::Opening(start)),
                Ok(Event::End(end)) => visit(&Tag::Closing(end.name().into_inner())),
                Ok(_) => {}
                Err(_) if starts.peek().is_none() && piece.len() < MAX_TAG_BYTES => self.unfinished = piece.into(),
                Err(_) => broken += 1,
            }
        }
        broken
    }
}
