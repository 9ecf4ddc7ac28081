//! The querier's messages. A request lists every field that is known, since any other refuses it. Times are in milliseconds since 1970.

use prost::Message;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use tepui_ingest::receivers::{Encoding, LabelPair, json, unknown_field};

use crate::error::ApiError;

macro_rules! messages {
    ($(struct $name:ident { $($(#[$attribute:meta])+ $field:ident: $kind:ty,)* })*) => {$(
        #[derive(Clone, PartialEq, Message, Deserialize, Serialize)]
        #[serde(default, deny_unknown_fields, rename_all(serialize = "camelCase"))]
        pub(super) struct $name { $($(#[$attribute])+ pub(super) $field: $kind,)* }
    )*};
}

messages! {
    struct TypesRequest {
        #[prost(int64, tag = "1")] #[serde(deserialize_with = "json::integer")] start: i64,
        #[prost(int64, tag = "2")] #[serde(deserialize_with = "json::integer")] end: i64,
    }
    struct Types {
        #[prost(message, repeated, tag = "1")] profile_types: Vec<ProfileType>,
    }
    struct ProfileType {
        #[prost(string, tag = "1")] #[serde(rename = "ID")] id: String,
        #[prost(string, tag = "2")] name: String,
        #[prost(string, tag = "4")] sample_type: String,
        #[prost(string, tag = "5")] sample_unit: String,
        #[prost(string, tag = "6")] period_type: String,
        #[prost(string, tag = "7")] period_unit: String,
    }
    struct NamesRequest {
        #[prost(string, repeated, tag = "1")] matchers: Vec<String>,
        #[prost(int64, tag = "2")] #[serde(deserialize_with = "json::integer")] start: i64,
        #[prost(int64, tag = "3")] #[serde(deserialize_with = "json::integer")] end: i64,
    }
    struct ValuesRequest {
        #[prost(string, tag = "1")] name: String,
        #[prost(string, repeated, tag = "2")] matchers: Vec<String>,
        #[prost(int64, tag = "3")] #[serde(deserialize_with = "json::integer")] start: i64,
        #[prost(int64, tag = "4")] #[serde(deserialize_with = "json::integer")] end: i64,
    }
    struct Names {
        #[prost(string, repeated, tag = "1")] names: Vec<String>,
    }
    struct SetsRequest {
        #[prost(string, repeated, tag = "1")] matchers: Vec<String>,
        #[prost(string, repeated, tag = "2")] #[serde(alias = "labelNames")] label_names: Vec<String>,
        #[prost(int64, tag = "3")] #[serde(deserialize_with = "json::integer")] start: i64,
        #[prost(int64, tag = "4")] #[serde(deserialize_with = "json::integer")] end: i64,
    }
    struct Sets {
        #[prost(message, repeated, tag = "2")] labels_set: Vec<LabelSet>,
    }
    struct LabelSet {
        #[prost(message, repeated, tag = "1")] labels: Vec<LabelPair>,
    }
    struct TimelinesRequest {
        #[prost(string, tag = "1")] #[serde(alias = "profileTypeID", alias = "profile_typeID")] profile_type: String,
        #[prost(string, tag = "2")] #[serde(alias = "labelSelector")] label_selector: String,
        #[prost(int64, tag = "3")] #[serde(deserialize_with = "json::integer")] start: i64,
        #[prost(int64, tag = "4")] #[serde(deserialize_with = "json::integer")] end: i64,
        #[prost(string, repeated, tag = "5")] #[serde(alias = "groupBy")] group_by: Vec<String>,
        /// In seconds.
        #[prost(double, tag = "6")] step: f64,
        /// 0 adds, and 1 averages.
        #[prost(int32, tag = "7")] #[serde(deserialize_with = "enumeration")] aggregation: i32,
        #[prost(bytes, tag = "8")] #[serde(alias = "stackTraceSelector", deserialize_with = "presence")] stack_trace_selector: Vec<u8>,
        #[prost(int64, tag = "9")] #[serde(deserialize_with = "json::integer")] limit: i64,
        /// Asks for exemplars beside the points. There are none, and the points are the same.
        #[prost(int32, tag = "10")] #[serde(alias = "exemplarType", deserialize_with = "enumeration")] exemplar_type: i32,
    }
    struct Timelines {
        #[prost(message, repeated, tag = "1")] series: Vec<Timeline>,
    }
    struct Timeline {
        #[prost(message, repeated, tag = "1")] labels: Vec<LabelPair>,
        #[prost(message, repeated, tag = "2")] points: Vec<Point>,
    }
    struct Point {
        #[prost(double, tag = "1")] value: f64,
        #[prost(int64, tag = "2")] #[serde(serialize_with = "json::quoted")] timestamp: i64,
    }
    struct FlameRequest {
        #[prost(string, tag = "1")] #[serde(alias = "profileTypeID", alias = "profile_typeID")] profile_type: String,
        #[prost(string, tag = "2")] #[serde(alias = "labelSelector")] label_selector: String,
        #[prost(int64, tag = "3")] #[serde(deserialize_with = "json::integer")] start: i64,
        #[prost(int64, tag = "4")] #[serde(deserialize_with = "json::integer")] end: i64,
        #[prost(int64, tag = "5")] #[serde(alias = "maxNodes", deserialize_with = "json::integer")] max_nodes: i64,
        /// 0 and 1 are a flame graph.
        #[prost(int32, tag = "6")] #[serde(deserialize_with = "enumeration")] format: i32,
        #[prost(bytes, tag = "7")] #[serde(alias = "stackTraceSelector", deserialize_with = "presence")] stack_trace_selector: Vec<u8>,
        #[prost(string, repeated, tag = "8")] #[serde(alias = "profileIdSelector")] profile_id_selector: Vec<String>,
        #[prost(bytes, tag = "9")] #[serde(rename = "async", deserialize_with = "presence")] later: Vec<u8>,
        #[prost(string, repeated, tag = "10")] #[serde(alias = "traceIdSelector")] trace_id_selector: Vec<String>,
        #[prost(string, repeated, tag = "11")] #[serde(alias = "spanSelector")] span_selector: Vec<String>,
    }
    struct SpanFlameRequest {
        #[prost(string, tag = "1")] #[serde(alias = "profileTypeID", alias = "profile_typeID")] profile_type: String,
        #[prost(string, tag = "2")] #[serde(alias = "labelSelector")] label_selector: String,
        #[prost(string, repeated, tag = "3")] #[serde(alias = "spanSelector")] span_selector: Vec<String>,
        #[prost(int64, tag = "4")] #[serde(deserialize_with = "json::integer")] start: i64,
        #[prost(int64, tag = "5")] #[serde(deserialize_with = "json::integer")] end: i64,
        #[prost(int64, tag = "6")] #[serde(alias = "maxNodes", deserialize_with = "json::integer")] max_nodes: i64,
        #[prost(int32, tag = "7")] #[serde(deserialize_with = "enumeration")] format: i32,
    }
    struct Flame {
        #[prost(message, optional, tag = "1")] flamegraph: Option<FlameGraph>,
    }
    struct FlameGraph {
        #[prost(string, repeated, tag = "1")] names: Vec<String>,
        #[prost(message, repeated, tag = "2")] levels: Vec<Level>,
        #[prost(int64, tag = "3")] #[serde(serialize_with = "json::quoted")] total: i64,
        #[prost(int64, tag = "4")] #[serde(serialize_with = "json::quoted")] max_self: i64,
    }
    struct Level {
        /// For each node: the gap from the one before, its total, its self, and the index of its name.
        #[prost(int64, repeated, tag = "1")] #[serde(serialize_with = "json::each_quoted")] values: Vec<i64>,
    }
}

/// Refuses a request that sets a field that is not known.
pub(super) fn decode<Request>(encoding: Encoding, body: &[u8]) -> Result<Request, ApiError>
where
    Request: Message + Default + PartialEq + DeserializeOwned,
{
    let refuse = |cause: &dyn std::fmt::Display| ApiError::invalid(format!("the request cannot be served: {cause}"));
    match encoding {
        Encoding::Binary => match unknown_field::<Request>(body) {
            Some(number) => Err(refuse(&format!("its field {number} is not known, and may be a filter"))),
            None => Ok(encoding.decode(body)?),
        },
        Encoding::Json => {
            let mut fields: serde_json::Map<_, _> = serde_json::from_slice(body).map_err(|cause| refuse(&cause))?;
            fields.retain(|_, value| is_set(value));
            serde_json::from_value(fields.into()).map_err(|cause| refuse(&cause))
        }
    }
}

/// Some clients write out the fields that protobuf would leave out.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(value) => *value,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty() && text != "ASYNC_QUERY_TYPE_DISABLED",
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => fields.values().any(is_set),
    }
}

/// A name that is served reads as 0, and any other as a number that is not.
fn enumeration<'de, From: Deserializer<'de>>(from: From) -> Result<i32, From::Error> {
    let value = Value::deserialize(from)?;
    let is_served = |name: &str| ["_UNSPECIFIED", "_FLAMEGRAPH", "_SUM"].iter().any(|ending| name.ends_with(ending));
    let number = value.as_i64().and_then(|number| i32::try_from(number).ok());
    Ok(number.or_else(|| value.as_str().is_some_and(is_served).then_some(0)).unwrap_or(i32::MAX))
}

/// For a message that is refused unless it is empty.
fn presence<'de, From: Deserializer<'de>>(from: From) -> Result<Vec<u8>, From::Error> {
    Ok(vec![0; usize::from(is_set(&Value::deserialize(from)?))])
}
