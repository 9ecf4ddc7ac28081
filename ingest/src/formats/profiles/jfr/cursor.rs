//! Reads JFR's integers and strings. No length in the file is trusted beyond the bytes that remain.

/// Why part of a chunk could not be read, and at which of the chunk's bytes.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("{cause}")]
pub(super) struct Damage {
    pub(super) position: usize,
    pub(super) cause: &'static str,
}

pub(super) type Result<T> = std::result::Result<T, Damage>;

/// Longer names are cut, which keeps them within a label's limit.
pub(super) const STRING_CHARS: usize = 1_000;

pub(super) enum Text {
    Inline(String),
    /// A key in the pool of `java.lang.String`.
    Pooled(i64),
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    bytes: &'a [u8],
    pub(super) position: usize,
    /// Whether integers wider than a byte are varints, as every current writer makes them.
    compressed: bool,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(bytes: &'a [u8], compressed: bool) -> Self {
        Self { bytes, position: 0, compressed }
    }

    pub(super) fn at(self, position: usize) -> Self {
        Self { position, ..self }
    }

    pub(super) fn remaining(&self) -> usize {
        self.bytes.len().saturating_sub(self.position)
    }

    pub(super) fn damage(&self, cause: &'static str) -> Damage {
        Damage { position: self.position, cause }
    }

    /// Steps over one event. Returns its type's id, and a cursor that sees only its fields.
    #[inline]
    pub(super) fn event(&mut self) -> Result<(i64, Self)> {
        let mut event = *self;
        let size = usize::try_from(event.integer(4)?).unwrap_or(0);
        if size <= event.position - self.position {
            return Err(self.damage("an event has no size"));
        }
        self.take(size)?;
        event.bytes = &self.bytes[..self.position];
        Ok((event.long()?, event))
    }

    pub(super) fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let rest = self.bytes.get(self.position..).unwrap_or_default();
        let taken = rest.get(..length).ok_or_else(|| self.damage("the data ends early"))?;
        self.position += length;
        Ok(taken)
    }

    pub(super) fn byte(&mut self) -> Result<u8> {
        let byte = *self.bytes.get(self.position).ok_or_else(|| self.damage("the data ends early"))?;
        self.position += 1;
        Ok(byte)
    }

    /// An integer that Java holds in `width` bytes.
    #[inline]
    pub(super) fn integer(&mut self, width: usize) -> Result<i64> {
        if !self.compressed {
            return Ok(self.take(width)?.iter().fold(0, |value, &byte| value << 8 | i64::from(byte)));
        }
        // Seven bits a byte, lowest first, except that the ninth byte gives all eight.
        let mut value = 0;
        for shift in (0..56).step_by(7) {
            let byte = self.byte()?;
            value |= i64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Ok(value | i64::from(self.byte()?) << 56)
    }

    /// Steps over `count` varints at once, and returns their bytes as one number. `None`, with nothing read, unless
    /// they are short and 16 bytes are left.
    #[inline]
    pub(super) fn short_varints(&mut self, count: usize) -> Option<u128> {
        const HIGH_BITS: u128 = u128::from_le_bytes([0x80; 16]);
        let word = u128::from_le_bytes(*self.bytes.get(self.position..)?.first_chunk().filter(|_| self.compressed)?);
        let ends = (1..count).fold(!word & HIGH_BITS, |ends, _| ends & ends.wrapping_sub(1));
        let own = word & (ends ^ ends.checked_sub(1)?);
        // After eight bytes with their high bit set, the ninth ends a varint whatever it is.
        if [8, 16, 32].iter().fold(own & HIGH_BITS, |run, shift| run & (run >> shift)) != 0 {
            return None;
        }
        self.position += ends.trailing_zeros() as usize / 8 + 1;
        Some(own)
    }

    /// Steps over `count` varints, eight bytes at a time. Only for a chunk that has them.
    pub(super) fn skip_varints(&mut self, mut count: usize) -> Result<()> {
        const HIGH_BITS: u64 = u64::from_le_bytes([0x80; 8]);
        while count > 0 {
            // The bytes of the varint under way that lie before `position`.
            let mut begun = 0;
            while count > 8
                && let Some(word) = self.bytes.get(self.position..).and_then(<[u8]>::first_chunk)
                && let ends = !u64::from_le_bytes(*word) & HIGH_BITS
                && begun + ends.trailing_zeros() / 8 < 8
            {
                // Sums the bytes, since the baseline x86-64 has no instruction that counts bits.
                count -= ((ends >> 7).wrapping_mul(HIGH_BITS >> 7) >> 56) as usize;
                begun = ends.leading_zeros() / 8;
                self.position += 8;
            }
            self.position -= begun as usize;
            self.long()?;
            count -= 1;
        }
        Ok(())
    }

    pub(super) fn has_varints(&self) -> bool {
        self.compressed
    }

    #[inline]
    pub(super) fn long(&mut self) -> Result<i64> {
        self.integer(8)
    }

    /// A number of things that each take at least a byte.
    pub(super) fn count(&mut self) -> Result<usize> {
        let count = usize::try_from(self.integer(4)?).ok().filter(|&count| count <= self.remaining());
        count.ok_or_else(|| self.damage("a length is larger than the data"))
    }

    pub(super) fn string(&mut self) -> Result<Text> {
        self.string_up_to(STRING_CHARS)
    }

    pub(super) fn skip_string(&mut self) -> Result<()> {
        self.string_up_to(0).map(drop)
    }

    pub(super) fn string_up_to(&mut self, keep: usize) -> Result<Text> {
        let text = match self.byte()? {
            0 | 1 => String::new(),
            2 => return Ok(Text::Pooled(self.long()?)),
            3 => String::from_utf8_lossy(self.counted_bytes(keep)?).into_owned(),
            4 => {
                let mut units = Vec::new();
                for index in 0..self.count()? {
                    let unit = self.integer(2)? as u16;
                    if index < keep {
                        units.push(unit);
                    }
                }
                String::from_utf16_lossy(&units)
            }
            5 => self.counted_bytes(keep)?.iter().copied().map(char::from).collect(),
            _ => return Err(self.damage("a string has an unknown encoding")),
        };
        Ok(Text::Inline(text))
    }

    fn counted_bytes(&mut self, keep: usize) -> Result<&'a [u8]> {
        let length = self.count()?;
        Ok(&self.take(length)?[..length.min(keep)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ninth_byte_of_a_varint_gives_eight_bits() {
        assert_eq!(Cursor::new(&[0xff; 9], true).long(), Ok(-1));
        assert_eq!(Cursor::new(&[0xac, 0x02], true).long(), Ok(300));
        assert_eq!(Cursor::new(&[0, 0, 1, 44], false).integer(4), Ok(300));
    }

    #[test]
    fn varints_are_stepped_over_at_once_only_where_that_ends_in_the_same_place() {
        for first in 0..10 {
            for second in 0..10 {
                let bytes = [&vec![0x81; first][..], &[1], &vec![0x82; second], &[2], &[3; 16]].concat();
                let (mut at_once, mut one_by_one) = (Cursor::new(&bytes, true), Cursor::new(&bytes, true));
                let raw = at_once.short_varints(2);
                assert_eq!(raw.is_some(), first < 8 && second < 8, "{first} {second}");
                if let Some(raw) = raw {
                    one_by_one.long().and_then(|_| one_by_one.long()).unwrap();
                    assert!(raw.to_le_bytes().starts_with(&bytes[..one_by_one.position]) && raw.count_ones() > 1);
                    assert_eq!(raw.checked_shr(8 * one_by_one.position as u32).unwrap_or(0), 0);
                }
                assert_eq!(at_once.position, one_by_one.position);
            }
        }
    }

    #[test]
    fn skipping_many_varints_ends_where_reading_them_does() {
        let lengths = (0..200_usize).map(|number| number * number % 11);
        let bytes: Vec<u8> = lengths.flat_map(|length| [vec![0x81; length], vec![1]].concat()).collect();
        let mut one_by_one = Cursor::new(&bytes, true);
        for count in 1..=200 {
            let mut at_once = Cursor::new(&bytes, true);
            at_once.skip_varints(count).and(one_by_one.long()).unwrap();
            assert_eq!(at_once.position, one_by_one.position, "{count}");
        }
        assert!(Cursor::new(&bytes, true).skip_varints(bytes.len()).is_err());
    }

    #[test]
    fn every_string_encoding_gives_the_same_text() {
        for bytes in [&[3, 2, 0xc3, 0xa9][..], &[4, 1, 0xe9, 0x01], &[5, 1, 0xe9]] {
            assert!(matches!(Cursor::new(bytes, true).string(), Ok(Text::Inline(text)) if text == "é"));
        }
    }

    #[test]
    fn a_length_past_the_end_is_refused_before_anything_is_allocated() {
        let error = Cursor::new(&[4, 0xff, 0xff, 0xff, 0xff, 0x07], true).string().err().unwrap();
        assert_eq!(error.cause, "a length is larger than the data");
    }
}
