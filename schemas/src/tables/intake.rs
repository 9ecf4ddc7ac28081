//! The tables that say what was taken in, and what was not.

use std::slice;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray};
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;

use super::columns;
use super::flat::Flat;
use crate::{Profile, Reject};

pub(super) fn records() -> Flat<Profile> {
    Flat::new(slice::from_ref)
        .profile_id("profile_id")
        .integer("part", |profile| Some(profile.part.number.into()))
        .integer("parts", |profile| Some(profile.part.of.into()))
        .boolean("time_floats", |profile| Some(profile.time_floats))
}

/// A profile in several parts has one row, from its first.
pub(super) fn profiles() -> Flat<Profile> {
    Flat::new(|profile| if profile.part.number == 0 { slice::from_ref(profile) } else { &[] })
        .profile_id("profile_id")
        .text("format", |profile| Some(&profile.format))
        .double("duration", |profile| profile.duration.map(|span| span.as_secs_f64()))
        .integer("skipped_lines", |profile| profile.skipped_lines.try_into().ok())
        .integer("folded_series", |profile| profile.folded_series.try_into().ok())
}

pub(super) fn reject_fields() -> Vec<Field> {
    let own = [("source", DataType::Utf8), ("reason", DataType::Utf8), ("record", DataType::Binary)];
    columns::common_fields().into_iter().chain(own.map(|(name, kind)| Field::new(name, kind, true))).collect()
}

pub(super) fn reject_columns(reject: &Reject) -> Result<Vec<ArrayRef>, ArrowError> {
    let mut arrays = vec![columns::time_array([reject.time])];
    arrays.extend(columns::label_arrays([&reject.labels].into_iter())?);
    arrays.extend([columns::text_array([&reject.source]), columns::text_array([&reject.reason])]);
    arrays.push(Arc::new(BinaryArray::from_iter_values([&reject.bytes])));
    Ok(arrays)
}
