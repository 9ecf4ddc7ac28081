//! Finds the local JVMs that match, and takes their thread dumps: on an interval, and in a burst on blocking.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use regex::Regex;
use tepui_ingest::{Options, Reader};
use tepui_schemas::{Profile, Timestamp};
use tokio::task::{AbortHandle, JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep};

use crate::attach::Attachment;
use crate::handover::Handover;
use crate::hotspot::Maps;
use crate::process::Process;
use crate::virtual_threads::VirtualThreads;
use crate::{Spool, Target, collect, next_round, parse};

const MAX_JVMS: usize = 256;
const SEARCH_INTERVAL: Duration = Duration::from_secs(10);
/// Between tries at a JVM that gives no dump.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const BURST_WAITERS: usize = 3;
const BURST_DUMPS: usize = 5;
const BURST_GAP: Duration = Duration::from_secs(1);
const BETWEEN_BURSTS: Duration = Duration::from_secs(300);

/// The matching processes that have HotSpot mapped, by their identities. Those in `known` were found to before.
fn find(pattern: &Regex, known: &[String]) -> BTreeMap<String, Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
    let wanted = |pid| {
        let process = Process::open(pid).ok()?;
        process.read("cmdline").ok().filter(|words| pattern.is_match(&words.replace('\0', " ")))?;
        let identity = process.identity().ok()?;
        (known.contains(&identity) || Maps::of(&process).ok()?.has_hotspot()).then_some((identity, process))
    };
    pids.filter_map(wanted).take(MAX_JVMS + 1).collect()
}

pub(crate) async fn run(target: Target, pattern: Regex, synchronizers: bool, spool: Spool) {
    let (mut tasks, mut followed) = (JoinSet::new(), BTreeMap::<String, AbortHandle>::new());
    let mut has_searched = false;
    loop {
        let (wanted, known) = (pattern.clone(), followed.keys().cloned().collect::<Vec<_>>());
        let found = spawn_blocking(move || find(&wanted, &known)).await.unwrap_or_default();
        if found.is_empty() && (!has_searched || !followed.is_empty()) {
            tracing::warn!(%pattern, "no HotSpot JVM that this user may attach to matches; still looking");
        }
        if found.len() > MAX_JVMS {
            tracing::warn!(%pattern, "only the first {MAX_JVMS} JVMs are followed");
        }
        for (_, task) in followed.extract_if(.., |identity, task| !found.contains_key(identity) || task.is_finished()) {
            task.abort();
        }
        while tasks.try_join_next().is_some() {}
        for (identity, process) in found.into_iter().take(MAX_JVMS) {
            if followed.contains_key(&identity) {
                continue;
            }
            let (pid, attachment) = (process.pid, Attachment::new(process, spool.clone()));
            tracing::info!(pid, %pattern, "following a JVM");
            let mut options = target.options();
            if options.labels.get("instance").is_empty() {
                options.labels.set("instance", pid.to_string());
            }
            let jvm = Jvm {
                pid,
                attachment,
                synchronizers,
                options,
                spool: spool.clone(),
                virtual_threads: VirtualThreads::new(),
            };
            followed.insert(identity, tasks.spawn(jvm.follow(target.interval)));
        }
        has_searched = true;
        sleep(SEARCH_INTERVAL.min(target.interval)).await;
    }
}

struct Jvm {
    pid: i32,
    attachment: Arc<Attachment>,
    synchronizers: bool,
    options: Options,
    spool: Spool,
    virtual_threads: VirtualThreads,
}

impl Jvm {
    async fn follow(mut self, interval: Duration) {
        let attachment = self.attachment.clone();
        // If its /tmp cannot be reached, the dump will say so.
        let _ = spawn_blocking(move || Handover::sweep(&attachment.process)).await;
        let longest = LONGEST_PAUSE.max(interval);
        let backoff = ExponentialBuilder::new()
            .with_min_delay(longest.min(interval * 2))
            .with_max_delay(longest)
            .without_max_times();
        let (mut pauses, mut last_burst) = (backoff.build(), None::<Instant>);
        loop {
            let started = Instant::now();
            let mut taken = self.dump("").await;
            if taken.as_ref().is_ok_and(|&waiters| waiters >= BURST_WAITERS)
                && last_burst.is_none_or(|at| at.elapsed() > BETWEEN_BURSTS)
            {
                last_burst = Some(started);
                taken = self.burst().await;
            }
            let pause = match taken {
                Ok(_) => {
                    pauses = backoff.build();
                    interval
                }
                Err(cause) => {
                    tracing::warn!(pid = self.pid, %cause, "no thread dump");
                    pauses.next().unwrap_or(longest)
                }
            };
            next_round(started, pause).await;
        }
    }

    async fn burst(&mut self) -> Result<usize, String> {
        let mut waiters = 0;
        for _ in 0..BURST_DUMPS {
            sleep(BURST_GAP).await;
            waiters = self.dump("burst").await?;
        }
        Ok(waiters)
    }

    /// Returns how many threads were waiting for locks. Bursts are labelled, since they over-represent bad moments.
    async fn dump(&mut self, trigger: &str) -> Result<usize, String> {
        let (pid, time) = (self.pid, Timestamp::now());
        let printed = self.attachment.thread_dump(self.synchronizers).await.map_err(|error| error.to_string())?;
        let mut options = self.options.clone();
        options.labels.set("trigger", trigger);
        let mut dumps = parse(format!("JVM {pid}"), printed.clone(), time, options.clone()).await?;
        if let [dump] = &dumps[..]
            && self.virtual_threads.are_wanted(&self.attachment, &printed, dump).await
        {
            match self.with_virtual_threads(printed, Options { time: Some(time), ..options }).await {
                Ok(merged) => dumps = merged,
                Err(cause) => tracing::warn!(pid, %cause, "a thread dump goes without its virtual threads"),
            }
        }
        let waiters = dumps.iter().map(|dump| dump.lock_waits.len()).sum();
        if let Err(cause) = self.spool.put(dumps).await {
            tracing::error!(pid, %cause, "a thread dump is lost");
        }
        Ok(waiters)
    }

    async fn with_virtual_threads(&mut self, printed: Vec<u8>, options: Options) -> Result<Vec<Profile>, String> {
        let listed = self.virtual_threads.list(&self.attachment).await.map_err(|error| error.to_string())?;
        let name = format!("JVM {}", self.pid);
        collect(name, move |keep| Reader::new().read_with_virtual_threads(&printed, &listed, &options, keep)).await
    }
}
