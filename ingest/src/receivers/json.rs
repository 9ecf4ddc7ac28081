//! Protobuf's JSON mapping, for `#[serde(with)]`: integers may be strings, and bytes are text.

use std::fmt::Display;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

#[derive(Deserialize)]
#[serde(untagged, expecting = "an integer, or one in quotes")]
enum Loose<Integer> {
    Number(Integer),
    Text(String),
}

impl<Integer: FromStr<Err: Display>> Loose<Integer> {
    fn value<Failure: Error>(self) -> Result<Integer, Failure> {
        match self {
            Self::Number(number) => Ok(number),
            Self::Text(text) => text.parse().map_err(Failure::custom),
        }
    }
}

pub fn integer<'de, From: Deserializer<'de>, Integer: Deserialize<'de> + FromStr<Err: Display>>(
    from: From,
) -> Result<Integer, From::Error> {
    Loose::deserialize(from)?.value()
}

pub(super) fn some_integer<'de, From: Deserializer<'de>>(from: From) -> Result<Option<i64>, From::Error> {
    integer(from).map(Some)
}

pub(super) fn integers<'de, From: Deserializer<'de>, Integer: Deserialize<'de> + FromStr<Err: Display>>(
    from: From,
) -> Result<Vec<Integer>, From::Error> {
    Vec::<Loose<Integer>>::deserialize(from)?.into_iter().map(Loose::value).collect()
}

/// Either alphabet, padded or not.
pub(super) fn base64<'de, From: Deserializer<'de>>(from: From) -> Result<Vec<u8>, From::Error> {
    let text = String::deserialize(from)?.replace('-', "+").replace('_', "/");
    STANDARD_NO_PAD.decode(text.trim_end_matches('=')).map_err(Error::custom)
}

/// OpenTelemetry's exception to the mapping, for ids.
pub(super) fn hex<'de, From: Deserializer<'de>>(from: From) -> Result<Vec<u8>, From::Error> {
    let text = String::deserialize(from)?;
    let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    (0..text.len()).step_by(2).map(byte).collect::<Option<_>>().ok_or_else(|| Error::custom("an id must be in hex"))
}

pub fn quoted<To: Serializer>(integer: &i64, to: To) -> Result<To::Ok, To::Error> {
    to.collect_str(integer)
}

pub fn each_quoted<To: Serializer>(integers: &[i64], to: To) -> Result<To::Ok, To::Error> {
    to.collect_seq(integers.iter().map(i64::to_string))
}
