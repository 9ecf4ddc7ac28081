//! From a stream of bytes to lines of text, in bounded memory.

mod bytes;
mod encoding;
mod packing;
mod prefix;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use bytes::Bytes;
pub(crate) use encoding::{Encoding, Utf8Reader, decode};
pub(crate) use packing::{Archive, Expansion, Packing, Transport};
pub(crate) use text::{Line, Text};
