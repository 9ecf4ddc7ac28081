//! Finds the local JVMs that match, and takes their thread dumps: on an interval, and in a burst on blocking.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::time::Duration;

use regex::Regex;
use tepui_schemas::Timestamp;
use tokio::task::{AbortHandle, JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep, timeout};

use super::{Spool, Target, attach, next_round, parse};
use crate::Options;

const MAX_JVMS: usize = 256;
const SEARCH_INTERVAL: Duration = Duration::from_secs(10);
const DUMP_TIMEOUT: Duration = Duration::from_secs(20);
/// A JVM that cannot be attached to prints a dump on its own output at each try, so try rarely.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const BURST_WAITERS: usize = 3;
const BURST_DUMPS: usize = 5;
const BURST_GAP: Duration = Duration::from_secs(1);
const BETWEEN_BURSTS: Duration = Duration::from_secs(300);

/// OpenJ9 has a `libjvm.so` too, but answers SIGQUIT by writing a javacore.
fn is_hotspot(pid: i32) -> bool {
    let Ok(maps) = File::open(format!("/proc/{pid}/maps")) else { return false };
    let mut has_jvm = false;
    for line in BufReader::new(maps).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        if line.contains("/libj9") {
            return false;
        }
        has_jvm |= line.contains("/libjvm.so");
    }
    has_jvm
}

/// The ids of matching JVMs. Those in `known` were found to be HotSpot before.
fn find(pattern: &Regex, known: &[i32]) -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
    let is_wanted = |&pid: &i32| {
        let words = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let line = String::from_utf8_lossy(&words).replace('\0', " ");
        pattern.is_match(&line)
            && !line.contains("-XX:+DisableAttachMechanism")
            && (known.contains(&pid) || is_hotspot(pid))
    };
    pids.filter(is_wanted).collect()
}

pub(super) async fn run(target: Target, pattern: Regex, synchronizers: bool, spool: Spool) {
    let (mut tasks, mut followed) = (JoinSet::new(), BTreeMap::<i32, AbortHandle>::new());
    let mut has_searched = false;
    loop {
        let (wanted, known) = (pattern.clone(), followed.keys().copied().collect::<Vec<_>>());
        let found = spawn_blocking(move || find(&wanted, &known)).await.unwrap_or_default();
        if found.is_empty() && (!has_searched || !followed.is_empty()) {
            tracing::warn!(%pattern, "no HotSpot JVM that this user may attach to matches; still looking");
        }
        if found.len() > MAX_JVMS {
            tracing::warn!(%pattern, found = found.len(), "only the first {MAX_JVMS} JVMs are followed");
        }
        followed
            .extract_if(.., |pid, task| !found.contains(pid) || task.is_finished())
            .for_each(|(_, task)| task.abort());
        while tasks.try_join_next().is_some() {}
        for pid in found.into_iter().take(MAX_JVMS) {
            followed.entry(pid).or_insert_with(|| {
                tracing::info!(pid, %pattern, "following a JVM");
                let mut options = target.options();
                if options.labels.get("instance").is_empty() {
                    options.labels.set("instance", pid.to_string());
                }
                tasks.spawn(Jvm { pid, synchronizers, options, spool: spool.clone() }.follow(target.interval))
            });
        }
        has_searched = true;
        sleep(SEARCH_INTERVAL.min(target.interval)).await;
    }
}

struct Jvm {
    pid: i32,
    synchronizers: bool,
    options: Options,
    spool: Spool,
}

impl Jvm {
    async fn follow(self, interval: Duration) {
        let (mut pause, mut last_burst) = (interval, None::<Instant>);
        loop {
            let started = Instant::now();
            let mut taken = self.dump("").await;
            if taken.as_ref().is_ok_and(|&waiters| waiters >= BURST_WAITERS)
                && last_burst.is_none_or(|at| at.elapsed() > BETWEEN_BURSTS)
            {
                last_burst = Some(started);
                taken = self.burst().await;
            }
            pause = match taken {
                Ok(_) => interval,
                Err(cause) => {
                    tracing::warn!(pid = self.pid, %cause, "no thread dump");
                    (pause * 2).min(LONGEST_PAUSE.max(interval))
                }
            };
            next_round(started, pause).await;
        }
    }

    async fn burst(&self) -> Result<usize, String> {
        let mut waiters = 0;
        for _ in 0..BURST_DUMPS {
            sleep(BURST_GAP).await;
            waiters = self.dump("burst").await?;
        }
        Ok(waiters)
    }

    /// Returns how many threads were waiting for locks. Bursts are labelled, since they over-represent bad moments.
    async fn dump(&self, trigger: &str) -> Result<usize, String> {
        // The id may have passed to another program since the last search, and that one must not be signalled.
        let pid = self.pid;
        if !spawn_blocking(move || is_hotspot(pid)).await.unwrap_or(false) {
            return Err("it has ended".into());
        }
        let time = Timestamp::now();
        let text = timeout(DUMP_TIMEOUT, attach::thread_dump(pid, self.synchronizers)).await;
        let text = text
            .map_err(|_| format!("it did not answer within {DUMP_TIMEOUT:?}"))?
            .map_err(|error| error.to_string())?;
        let mut options = self.options.clone();
        options.labels.set("trigger", trigger);
        let dumps = parse(format!("JVM {pid}"), text, time, options).await?;
        let waiters = dumps.iter().map(|dump| dump.lock_waits.len()).sum();
        if let Err(cause) = self.spool.put(dumps).await {
            tracing::error!(pid, %cause, "a thread dump is lost");
        }
        Ok(waiters)
    }
}
