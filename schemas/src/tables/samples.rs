//! `samples` as SQL shows it, and the four narrow tables that store it. `docs/storage.md` gives
//! the meaning of each stored column.

use arrow::datatypes::DataType::{self, Boolean, Float64, Int32, Int64, Utf8};
use arrow::datatypes::Field;

use super::columns;

fn required(name: &str, kind: DataType) -> Field {
    Field::new(name, kind, false)
}

fn optional(name: &str, kind: DataType) -> Field {
    Field::new(name, kind, true)
}

pub(super) fn sql_samples() -> Vec<Field> {
    let own = vec![
        required("type", Utf8),
        required("unit", Utf8),
        required("thread", Utf8),
        required("state", Utf8),
        required("stack_id", Utf8),
        required("stack", columns::names_type()),
        optional("leaf", Utf8),
        optional("app_frame", Utf8),
        required("value", Float64),
        optional("count", Int64),
        required("idle", Boolean),
        required("temporality", Utf8),
    ];
    [columns::common_fields(), own].concat()
}

pub(super) fn stored_samples() -> Vec<Field> {
    vec![
        required("series", Int32),
        required("time", columns::time_type()),
        required("stack", Int32),
        required("value", Int64),
        optional("fraction", Float64),
        optional("count", Int64),
    ]
}

pub(super) fn series() -> Vec<Field> {
    let own = vec![
        required("type", Utf8),
        required("unit", Utf8),
        required("temporality", Utf8),
        optional("period_nanos", Int64),
        required("thread", Utf8),
        required("state", Utf8),
        required("idle", Boolean),
        required("sample_labels", columns::map_type()),
        required("scale", Int64),
        required("count_is_value", Boolean),
        required("first_time", columns::time_type()),
        required("last_time", columns::time_type()),
    ];
    [vec![required("series", Int32)], columns::label_fields(), own].concat()
}

pub(super) fn stacks() -> Vec<Field> {
    vec![required("stack", Int32), required("frames", DataType::new_list(Int32, false))]
}

pub(super) fn frames() -> Vec<Field> {
    vec![
        required("frame", Int32),
        required("name", Utf8),
        required("file", Utf8),
        required("line", Int64),
        required("kind", Utf8),
    ]
}
