//! Reads the fields of a record from front to back. Each is `None` if the record ends before it does.

pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    pub(super) fn bytes(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    pub(super) fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub(super) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub(super) fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// A field that is there only if `is_present`.
    pub(super) fn u64_if(&mut self, is_present: bool) -> Option<Option<u64>> {
        if is_present { self.u64().map(Some) } else { Some(None) }
    }

    pub(super) fn words(&mut self, count: u64) -> Option<impl ExactSizeIterator<Item = u64> + use<'a>> {
        self.bytes(count.checked_mul(8)?).map(words)
    }

    /// A length, and then that many bytes of text and padding.
    pub(super) fn counted_text(&mut self) -> Option<String> {
        let length = self.u32()?;
        self.bytes(length.into()).map(text)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N as u64)?.try_into().ok()
    }
}

pub(super) fn words(bytes: &[u8]) -> impl ExactSizeIterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

/// Up to the first zero byte.
pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]).into_owned()
}

/// In lowercase hex. `None` for the zeros that stand for a file which has none.
pub(super) fn build_id(bytes: &[u8]) -> Option<String> {
    bytes.iter().any(|&byte| byte != 0).then(|| hex::encode(bytes))
}
