//! From a stream of bytes to lines of text, in bounded memory.

mod bytes;
mod charset;
mod fields;
mod order;
mod packing;
mod prefix;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use bytes::Bytes;
pub use charset::Charset;
pub(crate) use charset::{Utf8Stream, decode};
pub(crate) use order::line_number;
pub(crate) use packing::{Archive, Expansion, Packing, Transport};
pub(crate) use text::{Line, Text};
