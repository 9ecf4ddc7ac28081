//! The fields of OpenTelemetry's profile messages that are used, as numbered since protocol 1.10.

use foldhash::HashSet;
use prost::Message;
use serde::Deserialize;

use crate::receivers::json;

macro_rules! messages {
    ($(struct $name:ident { $($(#[$attribute:meta])+ $field:ident: $kind:ty,)* })*) => {$(
        #[derive(Clone, PartialEq, Message, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct $name { $($(#[$attribute])+ pub(super) $field: $kind,)* }
    )*};
}

messages! {
    struct Request {
        #[prost(message, repeated, tag = "1")] resource_profiles: Vec<ResourceProfiles>,
        #[prost(message, optional, tag = "2")] dictionary: Option<Dictionary>,
    }
    struct Dictionary {
        #[prost(message, repeated, tag = "1")] mapping_table: Vec<Mapping>,
        #[prost(message, repeated, tag = "2")] location_table: Vec<Location>,
        #[prost(message, repeated, tag = "3")] function_table: Vec<Function>,
        #[prost(message, repeated, tag = "4")] link_table: Vec<Link>,
        #[prost(string, repeated, tag = "5")] string_table: Vec<String>,
        #[prost(message, repeated, tag = "6")] attribute_table: Vec<Attribute>,
        #[prost(message, repeated, tag = "7")] stack_table: Vec<Stack>,
    }
    struct ResourceProfiles {
        #[prost(message, optional, tag = "1")] resource: Option<Resource>,
        #[prost(message, repeated, tag = "2")] scope_profiles: Vec<ScopeProfiles>,
    }
    struct Resource {
        #[prost(message, repeated, tag = "1")] attributes: Vec<KeyValue>,
    }
    struct KeyValue {
        #[prost(string, tag = "1")] key: String,
        #[prost(message, optional, tag = "2")] value: Option<AnyValue>,
        #[prost(int32, tag = "3")] key_strindex: i32,
    }
    struct AnyValue {
        #[prost(string, optional, tag = "1")] string_value: Option<String>,
        #[prost(bool, optional, tag = "2")] bool_value: Option<bool>,
        #[prost(int64, optional, tag = "3")] #[serde(deserialize_with = "json::some_integer")] int_value: Option<i64>,
        #[prost(double, optional, tag = "4")] double_value: Option<f64>,
        #[prost(message, optional, tag = "5")] array_value: Option<ArrayValue>,
        #[prost(bytes, tag = "7")] #[serde(deserialize_with = "json::base64")] bytes_value: Vec<u8>,
        #[prost(int32, optional, tag = "8")] string_value_strindex: Option<i32>,
    }
    struct ArrayValue {
        #[prost(message, repeated, tag = "1")] values: Vec<AnyValue>,
    }
    struct ScopeProfiles {
        #[prost(message, repeated, tag = "2")] profiles: Vec<Profile>,
    }
    struct Profile {
        #[prost(message, optional, tag = "1")] sample_type: Option<ValueType>,
        #[prost(message, repeated, tag = "2")] samples: Vec<Sample>,
        #[prost(fixed64, tag = "3")] #[serde(deserialize_with = "json::integer")] time_unix_nano: u64,
        #[prost(uint64, tag = "4")] #[serde(deserialize_with = "json::integer")] duration_nano: u64,
        #[prost(message, optional, tag = "5")] period_type: Option<ValueType>,
        #[prost(int64, tag = "6")] #[serde(deserialize_with = "json::integer")] period: i64,
        #[prost(int32, repeated, tag = "11")] attribute_indices: Vec<i32>,
    }
    struct ValueType {
        #[prost(int32, tag = "1")] type_strindex: i32,
        #[prost(int32, tag = "2")] unit_strindex: i32,
    }
    struct Sample {
        #[prost(int32, tag = "1")] stack_index: i32,
        #[prost(int32, repeated, tag = "2")] attribute_indices: Vec<i32>,
        #[prost(int32, tag = "3")] link_index: i32,
        #[prost(int64, repeated, tag = "4")] #[serde(deserialize_with = "json::integers")] values: Vec<i64>,
        #[prost(fixed64, repeated, tag = "5")] #[serde(deserialize_with = "json::integers")] timestamps_unix_nano: Vec<u64>,
    }
    struct Link {
        #[prost(bytes, tag = "1")] #[serde(deserialize_with = "json::hex")] trace_id: Vec<u8>,
        #[prost(bytes, tag = "2")] #[serde(deserialize_with = "json::hex")] span_id: Vec<u8>,
    }
    struct Mapping {
        #[prost(uint64, tag = "1")] #[serde(deserialize_with = "json::integer")] memory_start: u64,
        #[prost(uint64, tag = "3")] #[serde(deserialize_with = "json::integer")] file_offset: u64,
        #[prost(int32, tag = "4")] filename_strindex: i32,
        #[prost(int32, repeated, tag = "5")] attribute_indices: Vec<i32>,
    }
    struct Stack {
        /// Leaf first.
        #[prost(int32, repeated, tag = "1")] location_indices: Vec<i32>,
    }
    struct Location {
        #[prost(int32, tag = "1")] mapping_index: i32,
        #[prost(uint64, tag = "2")] #[serde(deserialize_with = "json::integer")] address: u64,
        /// Each but the last was inlined into the next.
        #[prost(message, repeated, tag = "3")] lines: Vec<Line>,
        #[prost(int32, repeated, tag = "4")] attribute_indices: Vec<i32>,
    }
    struct Line {
        #[prost(int32, tag = "1")] function_index: i32,
        #[prost(int64, tag = "2")] #[serde(deserialize_with = "json::integer")] line: i64,
    }
    struct Function {
        #[prost(int32, tag = "1")] name_strindex: i32,
        #[prost(int32, tag = "2")] system_name_strindex: i32,
        #[prost(int32, tag = "3")] filename_strindex: i32,
        #[prost(int64, tag = "4")] #[serde(deserialize_with = "json::integer")] start_line: i64,
    }
    struct Attribute {
        #[prost(int32, tag = "1")] key_strindex: i32,
        #[prost(message, optional, tag = "2")] value: Option<AnyValue>,
    }
}

impl Dictionary {
    /// What a profile's id is made from. It leaves out addresses and start lines, as ids that are already stored do.
    pub(super) fn identity(&self) -> Vec<u8> {
        let mut bare = self.clone();
        for mapping in &mut bare.mapping_table {
            *mapping = Mapping { filename_strindex: mapping.filename_strindex, ..Mapping::default() };
        }
        bare.location_table.iter_mut().for_each(|location| location.address = 0);
        bare.function_table.iter_mut().for_each(|function| function.start_line = 0);
        bare.encode_to_vec()
    }
}

/// Whether the request is an older sender's, whose links would decode as values: both are a sample's field 4.
///
/// A link is always a lone number, and a value may be. They are told apart by what they refer to. Every one of an
/// older sender's is in the table of links, and is the only mention of its entry.
pub(super) fn has_old_links(bytes: &[u8], request: &Request) -> bool {
    const PATH_TO_VALUES: [u32; 5] = [1, 2, 2, 2, 4];
    let links = request.dictionary.as_ref().map_or(0, |dictionary| dictionary.link_table.len()) as i64;
    let scopes = request.resource_profiles.iter().flat_map(|resource| &resource.scope_profiles);
    let samples = scopes.flat_map(|scope| &scope.profiles).flat_map(|profile| &profile.samples);
    let mentioned: HashSet<i64> = samples.clone().map(|sample| sample.link_index.into()).collect();
    samples.clone().all(|sample| sample.values.len() <= 1 && sample.values.iter().all(|link| (0..links).contains(link)))
        && samples.flat_map(|sample| &sample.values).any(|link| *link != 0 && !mentioned.contains(link))
        && ends_in_number(bytes, &PATH_TO_VALUES).unwrap_or(false)
}

fn ends_in_number(mut message: &[u8], path: &[u32]) -> Option<bool> {
    use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
    let (&wanted, deeper) = path.split_first()?;
    while !message.is_empty() {
        match decode_key(&mut message).ok()? {
            (tag, WireType::Varint) if tag == wanted && deeper.is_empty() => return Some(true),
            (tag, WireType::LengthDelimited) if tag == wanted && !deeper.is_empty() => {
                let length = usize::try_from(decode_varint(&mut message).ok()?).ok()?;
                if ends_in_number(message.split_off(..length)?, deeper)? {
                    return Some(true);
                }
            }
            (tag, kind) => skip_field(kind, tag, &mut message, DecodeContext::default()).ok()?,
        }
    }
    Some(false)
}
