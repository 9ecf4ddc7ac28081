//! Locks, torn writes, damage, trimming and back-pressure.

use std::fs;
use std::path::{Path, PathBuf};

use tepui_log::{EmbeddedConfig, LogError, open_embedded, open_embedded_with};

use super::*;

fn segments(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).expect("list").map(|file| file.expect("list").path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "log")).collect()
}

/// Makes one append for each text, and returns the only segment with its bytes.
async fn written(folder: &Path, texts: &[&str]) -> (PathBuf, Vec<u8>) {
    let log = open_embedded(folder).expect("open");
    for text in texts {
        log.append(records("a", &[text])).await.expect("append");
    }
    let segment = segments(folder).remove(0);
    let bytes = fs::read(&segment).expect("read");
    (segment, bytes)
}

async fn reopen_and_append(folder: &Path) -> Vec<Entry> {
    let log = open_embedded(folder).expect("reopen");
    log.append(records("a", &["after"])).await.expect("append");
    let (mut reader, _) = reader_at(&*log, 0).await;
    read(&mut *reader, 1).await
}

#[tokio::test]
async fn a_folder_has_one_owner() {
    let folder = tempfile::tempdir().unwrap();
    let _owner = open_embedded(&folder).unwrap();
    assert!(matches!(open_embedded(&folder), Err(LogError::Locked(_))));
}

#[tokio::test]
async fn a_write_torn_at_any_byte_costs_only_itself() {
    let folder = tempfile::tempdir().unwrap();
    let (_, first) = written(folder.path(), &["one"]).await;
    let (segment, both) = written(folder.path(), &["two"]).await;
    let seal = both.len() - 32;
    for length in first.len()..both.len() {
        fs::write(&segment, [&both[..length], &[0; 40]].concat()).unwrap();
        let expected: &[&str] = if length < seal { &["one", "after"] } else { &["one", "two", "after"] };
        assert_eq!(texts(&reopen_and_append(folder.path()).await), expected, "torn at {length}");
    }
}

#[tokio::test]
async fn damage_at_any_byte_is_reported_and_spares_the_rest() {
    let folder = tempfile::tempdir().unwrap();
    let sent = ["one", "two", "end", "after"];
    let (segment, bytes) = written(folder.path(), &sent[..3]).await;
    let (record, seal) = (32 + 3, 32);
    for position in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[position] ^= 0x40;
        fs::write(&segment, damaged).unwrap();
        let entries = reopen_and_append(folder.path()).await;
        assert_eq!(entries.len(), 4, "byte {position}");
        for (index, entry) in entries.iter().enumerate() {
            let hit = position / (record + seal) == index && position % (record + seal) < record;
            assert_eq!((entry.offset, entry.damage.is_some()), (index as i64, hit), "byte {position}");
            assert!(hit || entry.bytes == sent[index], "byte {position}");
        }
    }
}

#[tokio::test]
async fn a_full_log_refuses_until_it_is_trimmed() {
    let folder = tempfile::tempdir().unwrap();
    let config = EmbeddedConfig { segment_bytes: 200, max_untrimmed_bytes: 1_000 };
    let log = open_embedded_with(&folder, config).unwrap();
    log.append(vec![record("a", [7; 100]); 10]).await.unwrap();
    assert!(matches!(log.append(records("a", &["more"])).await, Err(LogError::Behind(_))));
    assert!(log.ready().await.unwrap_err().is_retryable());

    let (mut reader, _) = reader_at(&*log, 0).await;
    assert_eq!(read(&mut *reader, 10).await.len(), 10);
    reader.committed([(0, 5)].into()).await.unwrap();
    assert_eq!(segments(folder.path()).len(), 3);
    reader.committed([(0, 10)].into()).await.unwrap();
    assert_eq!(fs::read(&segments(folder.path())[0]).unwrap(), b"");
    drop((reader, log));

    let log = open_embedded(&folder).unwrap();
    log.append(records("a", &["more"])).await.unwrap();
    let (mut reader, _) = reader_at(&*log, 3).await;
    assert!(matches!(event(&mut *reader).await, Event::OutOfRange { wanted: 3, resumed: 10, .. }));
    assert_eq!(read(&mut *reader, 1).await[0].offset, 10);
}

#[tokio::test]
async fn a_folder_without_its_segments_is_a_new_log() {
    let folder = tempfile::tempdir().unwrap();
    let identity = async || reader_at(&*open_embedded(&folder).unwrap(), 0).await.1;
    let old = identity().await;
    fs::remove_file(&segments(folder.path())[0]).unwrap();
    assert_ne!(identity().await, old);
}
