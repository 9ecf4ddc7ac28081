//! The tables that say what was taken in, and what was not.

use std::slice;

use super::flat::flat_table;
use crate::Profile;

flat_table! {
    /// The id of each log record in the block, by which a second copy is recognised.
    pub mod records {
        role: Internal,
        rows: Profile = slice::from_ref,
        columns {
            PROFILE_ID "profile_id": String = |profile, _| profile.id.to_string(),
            PART "part": i64 = |profile, _| profile.part.number.into(),
            PARTS "parts": i64 = |profile, _| profile.part.of.into(),
            TIME_FLOATS "time_floats": bool => time_floats,
            ANCHOR_MICROS "anchor_micros": Option<i64> = |profile, _| profile.anchor.map(crate::Timestamp::micros),
        }
    }
}

flat_table! {
    /// A row for each profile. One that came in several parts has the row of its first.
    pub mod profiles {
        role: Intake,
        rows: Profile = |profile| if profile.part.number == 0 { slice::from_ref(profile) } else { &[] },
        columns {
            PROFILE_ID "profile_id": String = |profile, _| profile.id.to_string(),
            FORMAT "format": String => format,
            DURATION "duration": Option<f64> = |profile, _| profile.duration.map(|span| span.as_secs_f64()),
            SKIPPED_LINES "skipped_lines": Option<i64> = |profile, _| profile.skipped_lines.try_into().ok(),
            FOLDED_SERIES "folded_series": Option<i64> = |profile, _| profile.folded_series.try_into().ok(),
            MEASURES "measures": Option<String> = |profile, _| Some(profile.measures()),
        }
    }
}

/// A row for each log record that could not be used. It is the one flat table whose rows are not in a profile.
pub mod rejects {
    use std::sync::Arc;

    use arrow::array::{BinaryArray, RecordBatch};
    use arrow::error::ArrowError;

    use crate::Reject;
    use crate::tables::{StoredColumn, Table, TableRole, TableSpec, columns};

    pub const SOURCE: StoredColumn<Option<String>> = StoredColumn::new("source");
    pub const REASON: StoredColumn<Option<String>> = StoredColumn::new("reason");
    pub const RECORD: StoredColumn<Option<Vec<u8>>> = StoredColumn::new("record");

    pub(in crate::tables) const SPEC: TableSpec = TableSpec {
        role: TableRole::Intake,
        fields: || [columns::common_fields(), vec![SOURCE.field(), REASON.field(), RECORD.field()]].concat(),
        source: None,
    };

    pub fn row(reject: &Reject) -> Result<RecordBatch, ArrowError> {
        let mut arrays = vec![columns::time_array([reject.time])];
        arrays.extend(columns::label_arrays([&reject.labels].into_iter())?);
        arrays.extend([columns::text_array([&reject.source]), columns::text_array([&reject.reason])]);
        arrays.push(Arc::new(BinaryArray::from_iter_values([&reject.bytes])));
        RecordBatch::try_new(Table::Rejects.stored_schema(), arrays)
    }
}
