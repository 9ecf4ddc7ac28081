//! Protobuf passes over a field that it does not know. In a question, that field may be a filter, and the answer
//! would then be to a wider question.

use prost::Message;
use prost::encoding::{DecodeContext, decode_key, skip_field};

/// The number of the first field of `message` that is set to something, and that `Known` does not have.
pub fn unknown_field<Known: Message + Default + PartialEq>(mut message: &[u8]) -> Option<u32> {
    while !message.is_empty() {
        let start = message;
        let (number, kind) = decode_key(&mut message).ok()?;
        let after_key = message;
        skip_field(kind, number, &mut message, DecodeContext::default()).ok()?;
        let is_set = after_key[..after_key.len() - message.len()].iter().any(|byte| byte & 0x7f != 0);
        if is_set && Known::decode(&start[..start.len() - message.len()]).ok()? == Known::default() {
            return Some(number);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::receivers::LabelPair;

    #[test]
    fn only_a_field_that_is_both_unknown_and_set_is_named() {
        assert_eq!(unknown_field::<LabelPair>(b"\x0a\x01a\x12\x00\x18\x00\x22\x00"), None);
        assert_eq!(unknown_field::<LabelPair>(b"\x0a\x01a\x22\x01b"), Some(4));
        assert_eq!(unknown_field::<LabelPair>(b"\x18\x80\x01"), Some(3));
    }
}
