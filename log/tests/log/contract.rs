//! What every log promises. Each check runs on the embedded log and on a real broker.

use std::sync::Arc;

use tepui_log::LogError;
use tepui_schemas::limits;

use super::*;

macro_rules! on_both_logs {
    ($($check:ident),* $(,)?) => {$(
        mod $check {
            #[tokio::test]
            async fn embedded() {
                let folder = tempfile::tempdir().unwrap();
                super::$check(&|| tepui_log::open_embedded(&folder).unwrap()).await;
            }

            #[tokio::test]
            async fn kafka() {
                let config = crate::kafka::new_topic(3);
                super::$check(&|| tepui_log::open_kafka(config.clone()).unwrap()).await;
            }
        }
    )*};
}

on_both_logs!(
    concurrent_appends_keep_each_host_in_order,
    records_and_identity_outlive_the_process,
    seeking_replays_and_pauses,
    an_offset_past_the_end_is_reported,
    the_largest_record_fits_and_a_larger_is_refused,
);

type Open<'a> = &'a dyn Fn() -> Arc<dyn Log>;

async fn concurrent_appends_keep_each_host_in_order(open: Open<'_>) {
    let log = open();
    log.ready().await.expect("ready");
    let sent = |host| (0..10).map(move |number| format!("{host} {number}"));
    let hosts = ["a", "b", "c", "d", "e", "f"];
    futures::future::join_all(hosts.map(async |host| {
        for text in sent(host) {
            log.append(vec![record(host, text)]).await.expect("append");
        }
    }))
    .await;
    let (mut reader, _) = reader_at(&*log, 0).await;
    let all = texts(&read(&mut *reader, 60).await);
    for host in hosts {
        assert!(all.iter().filter(|text| text.starts_with(host)).cloned().eq(sent(host)), "{all:?}");
    }
    assert_eq!(reader.ends().await.expect("ends").values().sum::<i64>(), 60);
}

async fn records_and_identity_outlive_the_process(open: Open<'_>) {
    let log = open();
    log.append(records("a", &["one", ""])).await.expect("append");
    let (reader, first) = reader_at(&*log, 0).await;
    reader.close().await;
    drop(log);

    let log = open();
    log.append(records("a", &["three"])).await.expect("append");
    let (mut reader, second) = reader_at(&*log, 0).await;
    assert_eq!(first, second);
    assert_eq!(texts(&read(&mut *reader, 3).await), ["one", "", "three"]);
}

async fn seeking_replays_and_pauses(open: Open<'_>) {
    let log = open();
    log.append(records("a", &["0", "1", "2"])).await.expect("append");
    let (mut reader, _) = reader_at(&*log, 0).await;
    let partition = read(&mut *reader, 3).await[0].partition;

    reader.seek(Positions::new()).await.expect("pause");
    log.append(records("a", &["3"])).await.expect("append");
    let paused = reader.poll(Duration::from_millis(500)).await.expect("poll");
    assert!(matches!(&paused, Event::Entries(entries) if entries.is_empty()), "{paused:?}");

    reader.seek([(partition, 1)].into()).await.expect("seek");
    assert_eq!(texts(&read(&mut *reader, 3).await), ["1", "2", "3"]);
}

async fn an_offset_past_the_end_is_reported(open: Open<'_>) {
    let log = open();
    log.append(records("a", &["only"])).await.expect("append");
    let (mut reader, _) = reader_at(&*log, 0).await;
    let partition = read(&mut *reader, 1).await[0].partition;
    reader.seek([(partition, 7)].into()).await.expect("seek");
    let event = event(&mut *reader).await;
    assert!(matches!(event, Event::OutOfRange { wanted: 7, resumed: 0, .. }), "{event:?}");
    assert_eq!(texts(&read(&mut *reader, 1).await), ["only"]);
}

async fn the_largest_record_fits_and_a_larger_is_refused(open: Open<'_>) {
    let log = open();
    let refusal = log.append(vec![record("a", vec![1; 2_000_000])]).await.expect_err("too large");
    assert!(matches!(refusal, LogError::Refused(_)) && !refusal.is_retryable(), "{refusal}");
    log.append(vec![record("a", vec![1; limits::RECORD_BYTES]); 6]).await.expect("append");
    let (mut reader, _) = reader_at(&*log, 0).await;
    assert!(read(&mut *reader, 6).await.iter().all(|entry| entry.bytes.len() == limits::RECORD_BYTES));
}
