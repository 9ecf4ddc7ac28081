//! Tells text from binary, and turns other encodings into UTF-8.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use encoding_rs::{Decoder, SHIFT_JIS, UTF_16BE, UTF_16LE, WINDOWS_1252};

pub(crate) enum Encoding {
    /// UTF-8, or another encoding that agrees with it on ASCII. See [`decode`].
    Narrow,
    Wide(&'static encoding_rs::Encoding),
    Binary,
}

impl Encoding {
    pub(crate) fn of(head: &[u8]) -> Self {
        if let Some((encoding, 2)) = encoding_rs::Encoding::for_bom(head) {
            return Self::Wide(encoding);
        }
        let sample = &head[..head.len().min(4096)];
        let is_text = |byte: u8| !byte.is_ascii_control() || byte.is_ascii_whitespace() || byte == 0x1b;
        let is_mostly_ascii_at = |low: usize| {
            let pairs = sample.as_chunks::<2>().0;
            pairs.iter().filter(|pair| pair[1 - low] == 0 && is_text(pair[low])).count() * 2 > pairs.len()
        };
        // A log that was truncated under its writer starts with a run of zeros.
        let written = &sample[sample.iter().take_while(|&&byte| byte == 0).count()..];
        if is_mostly_ascii_at(0) {
            Self::Wide(UTF_16LE)
        } else if is_mostly_ascii_at(1) {
            Self::Wide(UTF_16BE)
        } else if written.iter().filter(|&&byte| !is_text(byte)).count() > 8 + written.len() / 16 {
            Self::Binary
        } else {
            Self::Narrow
        }
    }
}

/// UTF-8 is borrowed. Other bytes are Shift-JIS if they read as Japanese, and otherwise Latin-1. Each line is
/// judged alone, since several programs may have written to one log.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let japanese = SHIFT_JIS.decode_without_bom_handling_and_without_replacement(bytes).filter(|text| {
        // An accented letter and the one after it can pass for one kanji, but rarely for two, and never for kana.
        let is_kanji = |c: char| ('\u{4e00}'..='\u{9fff}').contains(&c);
        text.contains(|c| ('\u{3040}'..='\u{30ff}').contains(&c))
            || text.chars().zip(text.chars().skip(1)).any(|(a, b)| is_kanji(a) && is_kanji(b))
    });
    japanese.unwrap_or_else(|| WINDOWS_1252.decode_without_bom_handling(bytes).0)
}

/// Reads UTF-16 as UTF-8.
pub(crate) struct Utf8Reader<R> {
    wide: R,
    decoder: Decoder,
    decoded: io::Cursor<String>,
}

impl<R: BufRead> Utf8Reader<R> {
    pub(crate) fn new(wide: R, encoding: &'static encoding_rs::Encoding) -> Self {
        Self { wide, decoder: encoding.new_decoder(), decoded: io::Cursor::new(String::with_capacity(64 << 10)) }
    }
}

impl<R: BufRead> Read for Utf8Reader<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() {
            let wide = self.wide.fill_buf()?;
            if wide.is_empty() {
                return Ok(0);
            }
            self.decoded.set_position(0);
            self.decoded.get_mut().clear();
            let (_, count, _) = self.decoder.decode_to_string(wide, self.decoded.get_mut(), false);
            self.wide.consume(count);
        }
        self.decoded.read(into)
    }
}
