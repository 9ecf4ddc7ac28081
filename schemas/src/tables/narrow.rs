//! `samples` as SQL shows it, and the narrow tables that store it. `docs/storage.md` gives the meaning of each
//! stored column. The store encodes these tables itself, since their rows refer to each other by number.

use arrow::datatypes::{DataType, Field};

use super::columns::{self, HOST, INSTANCE, LABELS, RELEASE, SERVICE};
use crate::{Labels, Timestamp};

/// Declares the module that is a narrow table's spec, with a constant for each column. A
/// name alone stands for one of the columns that tables share.
macro_rules! narrow_table {
    (pub mod $module:ident { $($constant:ident $($name:literal: $value:ty)?,)+ }) => {
        pub mod $module {
            #[allow(unused_imports)]
            use super::*;
            use crate::tables::{StoredColumn, TableRole, TableSpec};

            $($(pub const $constant: StoredColumn<$value> = StoredColumn::new($name);)?)+

            pub(in crate::tables) const SPEC: TableSpec =
                TableSpec { role: TableRole::Narrow, fields: || vec![$($constant.field()),+], source: None };
        }
    };
}

narrow_table! {
    pub mod samples {
        SERIES "series": i32,
        TIME "time": Timestamp,
        STACK "stack": i32,
        VALUE "value": i64,
        FRACTION "fraction": Option<f64>,
        COUNT "count": Option<i64>,
    }
}

narrow_table! {
    pub mod series {
        SERIES "series": i32,
        SERVICE,
        RELEASE,
        HOST,
        INSTANCE,
        LABELS,
        TYPE "type": String,
        UNIT "unit": String,
        TEMPORALITY "temporality": String,
        PERIOD_NANOS "period_nanos": Option<i64>,
        THREAD "thread": String,
        STATE "state": String,
        IDLE "idle": bool,
        SAMPLE_LABELS "sample_labels": Labels,
        SCALE "scale": i64,
        COUNT_IS_VALUE "count_is_value": bool,
        FIRST_TIME "first_time": Timestamp,
        LAST_TIME "last_time": Timestamp,
    }
}

narrow_table! {
    pub mod labelled_samples {
        TRACE_ID "trace_id": Option<String>,
        SPAN_ID "span_id": Option<String>,
        OTHER_LABELS "other_labels": Labels,
        SERIES "series": i32,
        TIME "time": Timestamp,
        STACK "stack": i32,
        VALUE "value": f64,
        COUNT "count": Option<i64>,
    }
}

narrow_table! {
    pub mod label_hashes {
        HASH "hash": i64,
    }
}

narrow_table! {
    pub mod stacks {
        STACK "stack": i32,
        FRAMES "frames": Vec<i32>,
    }
}

narrow_table! {
    pub mod frames {
        FRAME "frame": i32,
        NAME "name": String,
        FILE "file": String,
        LINE "line": i64,
        KIND "kind": String,
        START_LINE "start_line": Option<i64>,
        BUILD_ID "build_id": Option<String>,
        ADDRESS "address": Option<i64>,
    }
}

crate::words! {
    /// The columns of `samples` in SQL.
    SampleColumn {
        Time = "time",
        Service = "service",
        Release = "release",
        Host = "host",
        Instance = "instance",
        Labels = "labels",
        Type = "type",
        Unit = "unit",
        Thread = "thread",
        State = "state",
        StackId = "stack_id",
        Stack = "stack",
        Leaf = "leaf",
        AppFrame = "app_frame",
        Value = "value",
        Count = "count",
        Idle = "idle",
        Temporality = "temporality",
    }
}

impl SampleColumn {
    pub(super) fn fields() -> Vec<Field> {
        Self::ALL.iter().map(|column| column.field()).collect()
    }

    fn field(self) -> Field {
        let data_type = match self {
            Self::Time => columns::time_type(),
            Self::Labels => columns::map_type(),
            Self::Stack => columns::names_type(),
            Self::Value => DataType::Float64,
            Self::Count => DataType::Int64,
            Self::Idle => DataType::Boolean,
            _ => DataType::Utf8,
        };
        Field::new(self.as_str(), data_type, matches!(self, Self::Leaf | Self::AppFrame | Self::Count))
    }
}
