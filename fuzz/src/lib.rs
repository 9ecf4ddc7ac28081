//! What every reader must keep to on any input: no panic, no overflow, and dumps that agree with themselves.

use std::collections::HashSet;
use std::ops::ControlFlow;

use tepui_ingest::{HeapDumps, Limits, Options, Reader};
use tepui_schemas::{Profile, Timestamp};

pub const LIMITS: Limits = Limits { line_bytes: 64 << 10, expanded_bytes: 4 << 20, document_bytes: 4 << 20 };

/// Reads `bytes` as the format called `name`. `place` tells apart formats that share a name.
pub fn read_as(name: &str, place: usize, bytes: &[u8]) {
    read(Reader::for_format(name, place).expect("the target names a format"), bytes);
}

pub fn read(mut reader: Reader, bytes: &[u8]) {
    // With a stated time, a date that is out of range does not keep a profile from being checked.
    let options = Options {
        limits: LIMITS,
        time: Some(Timestamp::from_seconds(1_000_000_000)),
        heap_dumps: HeapDumps::SummaryAndThreads,
        heap_memory_bytes: Some(64 << 20),
        ..Options::default()
    };
    let _refusal_is_fine = reader.read_stream("input", bytes, &options, &mut |profile| {
        check(&profile);
        ControlFlow::Continue(())
    });
}

fn check(profile: &Profile) {
    let ids: HashSet<_> = profile.threads.iter().map(|thread| thread.id).collect();
    assert_eq!(ids.len(), profile.threads.len(), "thread ids are unique in a dump");
    for wait in &profile.lock_waits {
        assert!(wait.waiter_id.is_none_or(|id| ids.is_empty() || ids.contains(&id)), "a waiter is one of the threads");
    }
}
