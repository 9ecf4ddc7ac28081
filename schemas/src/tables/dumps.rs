//! The tables that thread dumps fill.

use super::flat::Flat;
use crate::{LockWait, Thread};

pub(super) fn threads() -> Flat<Thread> {
    Flat::new(|profile| &profile.threads)
        .profile_id("dump_id")
        .integer("thread_id", |thread| Some(thread.id))
        .text("name", |thread| Some(&thread.name))
        .text("state", |thread| Some(thread.state.as_str()))
        .boolean("daemon", |thread| thread.daemon)
        .boolean("idle", |thread| Some(thread.idle))
        .double("cpu_seconds", |thread| thread.cpu_seconds)
        .stack("stack", |thread| &thread.stack)
        .integer("depth", |thread| Some(thread.stack.frames().len() as i64))
        .integer("native_id", |thread| thread.native_id)
        .text("detail", |thread| thread.detail.as_deref())
        .double("elapsed_seconds", |thread| thread.elapsed_seconds)
        .double("wait_seconds", |thread| thread.wait_seconds)
}

pub(super) fn lock_waits() -> Flat<LockWait> {
    Flat::new(|profile| &profile.lock_waits)
        .profile_id("dump_id")
        .text("waiter", |wait| wait.waiter.as_deref())
        .integer("waiter_id", |wait| wait.waiter_id)
        .text("waiter_site", |wait| wait.waiter_site.as_deref())
        .text("holder", |wait| wait.holder.as_deref())
        .integer("holder_id", |wait| wait.holder_id)
        .text("holder_site", |wait| wait.holder_site.as_deref())
        .text("lock_id", |wait| Some(&wait.lock_id))
        .text("lock_class", |wait| Some(&wait.lock_class))
        .text("lock_kind", |wait| Some(&wait.lock_kind))
}
