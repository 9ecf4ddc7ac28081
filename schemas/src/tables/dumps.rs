//! The tables that thread dumps fill.

use super::flat::flat_table;
use crate::{LockWait, Stack, Thread, ThreadState};

flat_table! {
    /// A row for each thread in a dump.
    pub mod threads {
        role: Evidence,
        rows: Thread = |profile| &profile.threads,
        columns {
            DUMP_ID "dump_id": String = |profile, _| profile.id.to_string(),
            THREAD_ID "thread_id": i64 => id,
            NAME "name": String => name,
            STATE "state": ThreadState => state,
            DAEMON "daemon": Option<bool> => daemon,
            /// Stored as the source's hint. A query replaces it with the answer.
            IDLE "idle": bool => idle,
            CPU_SECONDS "cpu_seconds": Option<f64> => cpu_seconds,
            STACK "stack": Stack => stack,
            DEPTH "depth": i64 = |_, thread| thread.stack.frames().len() as i64,
            NATIVE_ID "native_id": Option<i64> => native_id,
            DETAIL "detail": Option<String> => detail,
            ELAPSED_SECONDS "elapsed_seconds": Option<f64> => elapsed_seconds,
            WAIT_SECONDS "wait_seconds": Option<f64> => wait_seconds,
        }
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
