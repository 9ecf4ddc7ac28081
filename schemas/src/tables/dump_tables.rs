//! The tables that thread dumps fill. The store encodes them together, dump by dump: the rows of `threads` and
//! `lock_waits` are in the order of `dumps`, whose counts say where each dump's rows are. A reader so learns a thread's
//! time and labels once for the whole dump.

use super::flat::flat_table;
use crate::LockWait;

/// A row for each dump. One that came in several parts is stored as a row for each, which SQL shows as one.
pub mod dumps {
    use arrow::datatypes::Field;

    use crate::ThreadState;
    use crate::tables::{StoredColumn, TableRole, TableSpec, columns};

    pub const DUMP_ID: StoredColumn<String> = StoredColumn::new("dump_id");
    pub const FORMAT: StoredColumn<String> = StoredColumn::new("format");
    pub const CUT: StoredColumn<bool> = StoredColumn::new("cut");
    pub const THREADS: StoredColumn<i64> = StoredColumn::new("threads");
    /// In the order of [`ThreadState::ALL`].
    pub const THREADS_BY_STATE: [StoredColumn<i64>; ThreadState::ALL.len()] = [
        StoredColumn::new("runnable_threads"),
        StoredColumn::new("blocked_threads"),
        StoredColumn::new("waiting_threads"),
        StoredColumn::new("timed_waiting_threads"),
        StoredColumn::new("unknown_threads"),
    ];
    pub const LOCK_WAITS: StoredColumn<i64> = StoredColumn::new("lock_waits");
    pub const VIRTUAL_THREADS: StoredColumn<i64> = StoredColumn::new("virtual_threads");
    pub const USES_VIRTUAL_THREADS: StoredColumn<bool> = StoredColumn::new("uses_virtual_threads");
    pub const HAS_PLATFORM_DETAILS: StoredColumn<bool> = StoredColumn::new("has_platform_details");
    pub const PROCESS_MARK: StoredColumn<Option<i64>> = StoredColumn::new("process_mark");
    /// Only stored: the row's number in its block.
    pub const DUMP: StoredColumn<i32> = StoredColumn::new("dump");
    /// Only stored: other rows, in any block, may hold other parts of the dump.
    pub const IN_PARTS: StoredColumn<bool> = StoredColumn::new("in_parts");

    pub(in crate::tables) const SPEC: TableSpec = TableSpec {
        role: TableRole::Evidence,
        fields: || [sql_fields(), vec![DUMP.field(), IN_PARTS.field()]].concat(),
        source: None,
    };

    pub(in crate::tables) fn sql_fields() -> Vec<Field> {
        let mut fields = columns::common_fields();
        fields.extend([DUMP_ID.field(), FORMAT.field(), CUT.field(), THREADS.field()]);
        fields.extend(THREADS_BY_STATE.map(StoredColumn::field));
        fields.extend([LOCK_WAITS.field(), VIRTUAL_THREADS.field(), USES_VIRTUAL_THREADS.field()]);
        fields.extend([HAS_PLATFORM_DETAILS.field(), PROCESS_MARK.field()]);
        fields
    }
}

/// A row for each thread in a dump. It is stored with the numbers of its dump and its stack, which SQL looks up.
pub mod threads {
    use arrow::datatypes::Field;

    pub use super::dumps::{DUMP, DUMP_ID};
    use crate::ThreadState;
    use crate::tables::{StoredColumn, TableRole, TableSpec, columns};

    pub const THREAD_ID: StoredColumn<i64> = StoredColumn::new("thread_id");
    pub const NAME: StoredColumn<String> = StoredColumn::new("name");
    pub const STATE: StoredColumn<ThreadState> = StoredColumn::new("state");
    pub const DAEMON: StoredColumn<Option<bool>> = StoredColumn::new("daemon");
    /// Stored as the source's hint. A query replaces it with the answer.
    pub const IDLE: StoredColumn<bool> = StoredColumn::new("idle");
    pub const CPU_SECONDS: StoredColumn<Option<f64>> = StoredColumn::new("cpu_seconds");
    /// As it is stored: a number in the block's `stacks`.
    pub const STACK: StoredColumn<i32> = StoredColumn::new("stack");
    /// As SQL shows it, and as format version 1 stored it.
    pub const STACK_NAMES: StoredColumn<Vec<String>> = StoredColumn::new("stack");
    /// Only in SQL.
    pub const DEPTH: StoredColumn<i64> = StoredColumn::new("depth");
    pub const NATIVE_ID: StoredColumn<Option<i64>> = StoredColumn::new("native_id");
    pub const DETAIL: StoredColumn<Option<String>> = StoredColumn::new("detail");
    pub const ELAPSED_SECONDS: StoredColumn<Option<f64>> = StoredColumn::new("elapsed_seconds");
    pub const WAIT_SECONDS: StoredColumn<Option<f64>> = StoredColumn::new("wait_seconds");
    pub const CREATOR: StoredColumn<Option<String>> = StoredColumn::new("creator");
    pub const CREATOR_ID: StoredColumn<Option<i64>> = StoredColumn::new("creator_id");
    pub const IS_VIRTUAL: StoredColumn<Option<bool>> = StoredColumn::new("is_virtual");
    pub const AWAITED_ID: StoredColumn<Option<String>> = StoredColumn::new("awaited_id");
    pub const AWAITED_CLASS: StoredColumn<Option<String>> = StoredColumn::new("awaited_class");
    /// These three lists have an entry for each lock that the thread holds, and are NULL if the dump shows none.
    pub const HELD_LOCK_IDS: StoredColumn<Option<Vec<String>>> = StoredColumn::new("held_lock_ids");
    pub const HELD_LOCK_CLASSES: StoredColumn<Option<Vec<String>>> = StoredColumn::new("held_lock_classes");
    pub const HELD_LOCK_FRAMES: StoredColumn<Option<Vec<i32>>> = StoredColumn::new("held_lock_frames");

    pub(in crate::tables) const SPEC: TableSpec =
        TableSpec { role: TableRole::Evidence, fields: || own_fields(DUMP.field(), &[STACK.field()]), source: None };

    pub(in crate::tables) fn sql_fields() -> Vec<Field> {
        let own = own_fields(DUMP_ID.field(), &[STACK_NAMES.field(), DEPTH.field()]);
        columns::common_fields().into_iter().chain(own.into_iter().map(|field| field.with_nullable(true))).collect()
    }

    fn own_fields(dump: Field, stack: &[Field]) -> Vec<Field> {
        let mut fields = vec![dump, THREAD_ID.field(), NAME.field(), STATE.field(), DAEMON.field(), IDLE.field()];
        fields.push(CPU_SECONDS.field());
        fields.extend_from_slice(stack);
        fields.extend([NATIVE_ID.field(), DETAIL.field(), ELAPSED_SECONDS.field(), WAIT_SECONDS.field()]);
        fields.extend([CREATOR.field(), CREATOR_ID.field(), IS_VIRTUAL.field()]);
        fields.extend([AWAITED_ID.field(), AWAITED_CLASS.field()]);
        fields.extend([HELD_LOCK_IDS.field(), HELD_LOCK_CLASSES.field(), HELD_LOCK_FRAMES.field()]);
        fields
    }
}

flat_table! {
    /// A row for each thread in a dump that wants a lock.
    pub mod lock_waits {
        role: Evidence,
        rows: LockWait = |profile| &profile.lock_waits,
        columns {
            DUMP_ID "dump_id": String = |profile, _| profile.id.to_string(),
            WAITER "waiter": Option<String> => waiter,
            WAITER_ID "waiter_id": Option<i64> => waiter_id,
            WAITER_SITE "waiter_site": Option<String> => waiter_site,
            HOLDER "holder": Option<String> => holder,
            HOLDER_ID "holder_id": Option<i64> => holder_id,
            HOLDER_SITE "holder_site": Option<String> => holder_site,
            LOCK_ID "lock_id": String => lock_id,
            LOCK_CLASS "lock_class": String => lock_class,
            LOCK_KIND "lock_kind": String => lock_kind,
        }
    }
}
