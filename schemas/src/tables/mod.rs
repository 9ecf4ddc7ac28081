//! The tables of a block, and their Arrow schemas.
//!
//! Samples are stored as four narrow tables that SQL shows as one. Every other table is flat: it
//! is stored just as SQL shows it.

pub mod columns;
mod dumps;
mod flat;
mod intake;
mod memory;
mod samples;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

use self::flat::FlatTable;
use crate::{Profile, Reject};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Table {
    Samples,
    Series,
    Stacks,
    Frames,
    /// The id of each log record in the block, by which a second copy is recognised.
    Records,
    Profiles,
    Threads,
    LockWaits,
    GcEvents,
    HeapClasses,
    Counters,
    Rejects,
}

impl Table {
    pub const FLAT: [Self; 8] = [
        Self::Records,
        Self::Profiles,
        Self::Threads,
        Self::LockWaits,
        Self::GcEvents,
        Self::HeapClasses,
        Self::Counters,
        Self::Rejects,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Samples => "samples",
            Self::Series => "series",
            Self::Stacks => "stacks",
            Self::Frames => "frames",
            Self::Records => "records",
            Self::Profiles => "profiles",
            Self::Threads => "threads",
            Self::LockWaits => "lock_waits",
            Self::GcEvents => "gc_events",
            Self::HeapClasses => "heap_classes",
            Self::Counters => "counters",
            Self::Rejects => "rejects",
        }
    }

    fn flat(self) -> Option<Box<dyn FlatTable>> {
        Some(match self {
            Self::Records => Box::new(intake::records()),
            Self::Profiles => Box::new(intake::profiles()),
            Self::Threads => Box::new(dumps::threads()),
            Self::LockWaits => Box::new(dumps::lock_waits()),
            Self::GcEvents => Box::new(memory::gc_events()),
            Self::HeapClasses => Box::new(memory::heap_classes()),
            Self::Counters => Box::new(memory::counters()),
            Self::Samples | Self::Series | Self::Stacks | Self::Frames | Self::Rejects => return None,
        })
    }

    /// The schema of this table's Parquet files.
    pub fn stored_schema(self) -> SchemaRef {
        Arc::new(Schema::new(match self {
            Self::Samples => samples::stored_samples(),
            Self::Series => samples::series(),
            Self::Stacks => samples::stacks(),
            Self::Frames => samples::frames(),
            Self::Rejects => intake::reject_fields(),
            _ => self.flat().map(|table| table.fields()).unwrap_or_default(),
        }))
    }

    /// The schema that SQL shows.
    pub fn sql_schema(self) -> SchemaRef {
        match self {
            Self::Samples => Arc::new(Schema::new(samples::sql_samples())),
            _ => self.stored_schema(),
        }
    }

    /// The rows that `profiles` add to this table, if it is flat and there are any.
    pub fn rows_of(self, profiles: &[&Profile]) -> Result<Option<RecordBatch>, ArrowError> {
        self.flat().map_or(Ok(None), |table| table.rows_of(profiles))
    }

    /// The row of [`Table::Rejects`] for `reject`.
    pub fn reject_row(reject: &Reject) -> Result<RecordBatch, ArrowError> {
        RecordBatch::try_new(Self::Rejects.stored_schema(), intake::reject_columns(reject)?)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
