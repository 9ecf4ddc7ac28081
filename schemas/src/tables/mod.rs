//! The tables of a block. Each has one spec, which is a module here: its columns, and how rows are written and read.
//!
//! Samples are stored as narrow tables that SQL shows as one. Dumps are stored as three tables that are written
//! together. Every other table is flat: it is stored as SQL shows it, and starts with the same columns for time and labels.
//!
//! To add a flat table, declare it with `flat_table!` and add a line to `tables!` below. Blocks, upkeep, SQL, Flight
//! SQL and the export all take their lists of tables from [`Table::ALL`].

mod column;
pub mod columns;
mod dump_tables;
mod flat;
mod intake;
mod memory;
mod narrow;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

pub use self::column::{AnyColumn, CodedTexts, ColumnType, StoredColumn};
pub use self::dump_tables::{dumps, lock_waits, threads};
use self::flat::ProfileRows;
pub use self::flat::Projection;
pub use self::intake::{profiles, records, rejects};
pub use self::memory::{counters, gc_events, heap_classes};
pub use self::narrow::{SampleColumn, frames, label_hashes, labelled_samples, samples, series, stacks};
use crate::{Profile, TimeRange};

/// Each line gives a variant of [`Table`] and the module of its spec, whose name is the table's.
macro_rules! tables {
    ($($variant:ident => $module:ident,)+) => {
        /// Commits list a block's files in this order, by these names.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Table {
            $($variant,)+
        }

        impl Table {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($module),)+
                }
            }

            fn spec(self) -> TableSpec {
                match self {
                    $(Self::$variant => $module::SPEC,)+
                }
            }
        }
    };
}

tables! {
    Samples => samples,
    Series => series,
    Stacks => stacks,
    Frames => frames,
    Records => records,
    Profiles => profiles,
    Threads => threads,
    LockWaits => lock_waits,
    GcEvents => gc_events,
    HeapClasses => heap_classes,
    Counters => counters,
    Rejects => rejects,
    Dumps => dumps,
    LabelledSamples => labelled_samples,
    LabelHashes => label_hashes,
}

/// What a table is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableRole {
    /// One of the tables that store `samples`.
    Narrow,
    /// A flat table that only the store reads.
    Internal,
    /// A flat table about what was sent.
    Intake,
    /// A table of what was observed in a process.
    Evidence,
}

/// What code that handles every table alike needs to know of one.
#[derive(Clone, Copy)]
struct TableSpec {
    role: TableRole,
    fields: fn() -> Vec<Field>,
    /// `None` if the table's rows are not taken straight from profiles.
    source: Option<&'static dyn ProfileRows>,
}

impl Table {
    /// These are written together, and `threads` can be read only with `dumps`.
    pub const OF_DUMPS: [Self; 3] = [Self::Dumps, Self::Threads, Self::LockWaits];

    pub fn role(self) -> TableRole {
        self.spec().role
    }

    pub fn with_role(role: TableRole) -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(move |table| table.role() == role)
    }

    /// The tables whose rows stand alone, and so can be copied from block to block as they are.
    pub fn flat() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|table| table.role() != TableRole::Narrow && !Self::OF_DUMPS.contains(table))
    }

    /// The tables that users can query.
    pub fn in_sql() -> impl Iterator<Item = Self> {
        let is_shown = |table: &Self| matches!(table.role(), TableRole::Intake | TableRole::Evidence);
        [Self::Samples].into_iter().chain(Self::ALL.iter().copied().filter(is_shown))
    }

    /// The schema of this table's Parquet files.
    pub fn stored_schema(self) -> SchemaRef {
        Arc::new(Schema::new((self.spec().fields)()))
    }

    /// The schema that SQL shows.
    pub fn sql_schema(self) -> SchemaRef {
        match self {
            Self::Samples => Arc::new(Schema::new(SampleColumn::fields())),
            Self::Threads => Arc::new(Schema::new(threads::sql_fields())),
            Self::Dumps => Arc::new(Schema::new(dumps::sql_fields())),
            _ => self.stored_schema(),
        }
    }

    /// Set for a table that may hold one event several times, because a growing log was sent again. Rows with the same
    /// labels and the same value in this column are copies.
    pub fn event_id(self) -> Option<StoredColumn<Option<i64>>> {
        self.spec().source?.event_id()
    }

    /// The rows that `profiles` add to this table, if it is flat and there are any.
    pub fn rows_of(self, profiles: &[&Profile]) -> Result<Option<RecordBatch>, ArrowError> {
        self.spec().source.map_or(Ok(None), |source| source.batch(profiles))
    }

    /// How many rows `profile` adds to this table, if it is flat.
    pub(crate) fn count_in(self, profile: &Profile) -> usize {
        self.spec().source.map_or(0, |source| source.count(profile))
    }

    /// The smallest range that holds the time of `profile` and those of the rows that it adds to this flat table.
    pub(crate) fn range_in(self, profile: &Profile) -> TimeRange {
        self.spec().source.map_or(TimeRange::at(profile.time), |source| source.range(profile))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
