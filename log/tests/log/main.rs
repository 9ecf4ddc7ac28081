//! The log's contract on both back ends, and the faults that belong to each.

mod contract;
mod embedded;
mod kafka;

use std::time::{Duration, Instant};

use tepui_log::{Entry, Event, Key, Log, LogId, Positions, Reader, Record};
use tepui_schemas::Labels;

const PATIENCE: Duration = Duration::from_secs(60);

fn record(host: &str, bytes: impl Into<Vec<u8>>) -> Record {
    let labels = Labels::from_iter([("service", "shop"), ("host", host)]);
    Record { key: Key::of(&labels), bytes: bytes.into().into() }
}

fn records(host: &str, texts: &[&str]) -> Vec<Record> {
    texts.iter().map(|text| record(host, *text)).collect()
}

fn texts(entries: &[Entry]) -> Vec<String> {
    entries.iter().map(|entry| String::from_utf8_lossy(&entry.bytes).into_owned()).collect()
}

/// The next event that says something.
async fn event(reader: &mut dyn Reader) -> Event {
    let start = Instant::now();
    loop {
        assert!(start.elapsed() < PATIENCE, "the reader stayed silent");
        match reader.poll(Duration::from_millis(50)).await.expect("poll") {
            Event::Entries(entries) if entries.is_empty() => {}
            Event::Assigned { partitions, .. } if partitions.is_empty() => {}
            event => return event,
        }
    }
}

async fn assignment(reader: &mut dyn Reader) -> (LogId, Vec<i32>) {
    match event(reader).await {
        Event::Assigned { log, partitions } => (log, partitions),
        other => panic!("expected an assignment, got {other:?}"),
    }
}

fn all_at(partitions: &[i32], offset: i64) -> Positions {
    partitions.iter().map(|&partition| (partition, offset)).collect()
}

async fn reader_at(log: &dyn Log, offset: i64) -> (Box<dyn Reader>, LogId) {
    let mut reader = log.reader().await.expect("join");
    let (id, partitions) = assignment(&mut *reader).await;
    reader.seek(all_at(&partitions, offset)).await.expect("seek");
    (reader, id)
}

async fn read(reader: &mut dyn Reader, count: usize) -> Vec<Entry> {
    let mut all = Vec::new();
    while all.len() < count {
        match event(reader).await {
            Event::Entries(entries) => all.extend(entries),
            other => panic!("expected entries, got {other:?}"),
        }
    }
    all
}
