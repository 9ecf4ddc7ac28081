use super::*;
use crate::{GcEvent, LockWait, Stack, Thread, ThreadState, Timestamp};

fn dump() -> Profile {
    let busy = Thread {
        id: 7,
        native_id: Some(70),
        name: "pay".into(),
        state: ThreadState::Blocked,
        detail: Some("parking".into()),
        daemon: Some(false),
        idle: true,
        cpu_seconds: Some(1.5),
        elapsed_seconds: Some(2.5),
        wait_seconds: Some(60.0),
        stack: Stack::from_names(["main", "pay"]),
        ..Thread::default()
    };
    let wait =
        LockWait { waiter_id: Some(7), holder: Some("ship".into()), lock_id: "0x1".into(), ..LockWait::default() };
    Profile { threads: vec![busy, Thread::default()], lock_waits: vec![wait], ..Profile::default() }
}

fn batch(table: Table, profile: &Profile) -> RecordBatch {
    table.rows_of(&[profile]).unwrap().unwrap()
}

#[test]
fn rows_are_read_back_as_they_were_written() {
    let dump = dump();
    assert_eq!(threads::decoder().decode(&batch(Table::Threads, &dump)).unwrap(), dump.threads);
    assert_eq!(lock_waits::decoder().decode(&batch(Table::LockWaits, &dump)).unwrap(), dump.lock_waits);
}

#[test]
fn a_projection_has_the_common_columns_and_those_asked_for() {
    let projection = Projection::new(Table::Threads, &[&threads::NAME]).with(&[&threads::NAME, &threads::THREAD_ID]);
    let names: Vec<&str> = projection.schema.fields().iter().map(|field| field.name().as_str()).collect();
    assert_eq!(names, ["time", "service", "release", "host", "instance", "labels", "name", "thread_id"]);

    let whole = batch(Table::Threads, &dump());
    let positions: Vec<usize> = names.iter().map(|name| whole.schema().index_of(name).unwrap()).collect();
    let part = whole.project(&positions).unwrap();
    assert_eq!(threads::decoder().decode(&part).unwrap()[0], Thread { id: 7, name: "pay".into(), ..Thread::default() });
    assert!(threads::STACK.of(&part).is_err());
}

#[test]
fn rows_with_their_own_times_widen_their_profile() {
    let event = |offset_micros, event_id| GcEvent { offset_micros, event_id, ..GcEvent::default() };
    let log = Profile { gc_events: vec![event(5, 0), event(9, 3)], ..dump() };
    assert_eq!((log.rows(), log.time_range().to), (5, Timestamp::from_micros(10)));
    let rows = batch(Table::GcEvents, &log);
    assert_eq!(columns::TIME.of(&rows).unwrap().values(), &[5, 9]);
    assert_eq!(Vec::from_iter(Table::GcEvents.event_id().unwrap().of(&rows).unwrap()), [None, Some(3)]);
}

#[test]
fn a_table_has_one_name_in_commits_and_in_paths() {
    for table in Table::ALL {
        assert_eq!(serde_json::to_value(table).unwrap(), table.name());
    }
}
