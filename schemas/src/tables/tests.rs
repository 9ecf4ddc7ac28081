use super::*;
use crate::{GcEvent, LockWait, Thread, Timestamp};

fn dump() -> Profile {
    let wait =
        LockWait { waiter_id: Some(7), holder: Some("ship".into()), lock_id: "0x1".into(), ..LockWait::default() };
    Profile { threads: vec![Thread::default(); 2], lock_waits: vec![wait], ..Profile::default() }
}

fn batch(table: Table, profile: &Profile) -> RecordBatch {
    table.rows_of(&[profile]).unwrap().unwrap()
}

#[test]
fn rows_are_read_back_as_they_were_written() {
    let dump = dump();
    assert_eq!(lock_waits::decode(&batch(Table::LockWaits, &dump)).unwrap(), dump.lock_waits);
}

#[test]
fn a_projection_has_the_common_columns_and_those_asked_for() {
    use lock_waits::{HOLDER, LOCK_ID, WAITER_ID};
    let projection = Projection::new(Table::LockWaits, &[&LOCK_ID]).with(&[&LOCK_ID, &WAITER_ID]);
    let names: Vec<&str> = projection.schema.fields().iter().map(|field| field.name().as_str()).collect();
    assert_eq!(names, ["time", "service", "release", "host", "instance", "labels", "lock_id", "waiter_id"]);

    let whole = batch(Table::LockWaits, &dump());
    let positions: Vec<usize> = names.iter().map(|name| whole.schema().index_of(name).unwrap()).collect();
    let part = whole.project(&positions).unwrap();
    assert_eq!(lock_waits::decode(&part).unwrap(), [LockWait { holder: None, ..dump().lock_waits.remove(0) }]);
    assert!(HOLDER.of(&part).is_err());
}

#[test]
fn a_run_of_rows_ends_where_any_label_changes() {
    let processes = [("aa", ""), ("aa", ""), ("ab", ""), ("ab", "x"), ("ab", "x"), ("ab", "y"), ("aa", "y")];
    let profiles = processes
        .map(|(host, zone)| Profile { labels: [("host", host), ("zone", zone)].into_iter().collect(), ..dump() });
    let rows = Table::LockWaits.rows_of(&profiles.each_ref()).unwrap().unwrap();
    let runs = |rows: &RecordBatch| columns::LabelColumns::of(rows).unwrap().runs();
    assert_eq!(runs(&rows), [0..2, 2..3, 3..5, 5..6, 6..7]);
    assert_eq!(runs(&rows.slice(1, 2)), [0..1, 1..2]);
    assert!(runs(&rows.slice(3, 0)).is_empty());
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
