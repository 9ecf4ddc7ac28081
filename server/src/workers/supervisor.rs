//! Holds the workers together to a limit on resident memory, and reaps those that end.

use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use std::{fs, io, thread};

use tokio_util::sync::CancellationToken;

/// Faster than several cores can touch new pages. It sets how soon the limit could be reached, and so how long the
/// supervisor may sleep.
const FASTEST_GROWTH_BYTES_PER_SECOND: f64 = 20e9;
const SHORTEST_SLEEP: Duration = Duration::from_millis(5);
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

pub(super) struct WorkerProcess {
    id: u32,
    child: Mutex<Child>,
    killed: AtomicBool,
    status: OnceLock<ExitStatus>,
    reaped: CancellationToken,
}

impl WorkerProcess {
    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn kill(&self) {
        self.killed.store(true, Ordering::Relaxed);
        if let Err(error) = self.child().kill() {
            tracing::warn!(%error, "could not end a query worker");
        }
    }

    pub(super) fn is_killed(&self) -> bool {
        self.killed.load(Ordering::Relaxed)
    }

    /// Waits for the process to end. `None` if the system would not say how.
    pub(super) async fn ended(&self) -> Option<ExitStatus> {
        self.reaped.cancelled().await;
        self.status.get().copied()
    }

    /// Whether it has ended.
    fn reap(&self) -> bool {
        match self.child().try_wait() {
            Ok(None) => return false,
            Ok(Some(status)) => {
                if !self.is_killed() {
                    tracing::warn!(%status, "a query worker ended, and another will take its place");
                }
                self.status.get_or_init(|| status);
            }
            Err(error) => tracing::warn!(%error, "lost track of a query worker"),
        }
        self.reaped.cancel();
        true
    }

    /// The program's own file is left out, since the kernel can drop those pages.
    fn memory_bytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id)).unwrap_or_default();
        // RssAnon:	   10240 kB
        let kibibytes = |line: &str| {
            let size = line.strip_prefix("RssAnon:").or_else(|| line.strip_prefix("VmSwap:"))?;
            size.split_whitespace().next()?.parse::<u64>().ok()
        };
        status.lines().filter_map(kibibytes).sum::<u64>() << 10
    }
}

pub(super) struct Supervisor {
    limit_bytes: u64,
    processes: Mutex<Vec<Arc<WorkerProcess>>>,
    kills: AtomicU64,
}

impl Supervisor {
    /// It has a thread of its own, so that a busy server cannot make it late. The thread ends when it is dropped.
    pub(super) fn start(limit_bytes: u64) -> io::Result<Arc<Self>> {
        let supervisor = Arc::new(Self { limit_bytes, processes: Mutex::default(), kills: AtomicU64::new(0) });
        let watched = Arc::downgrade(&supervisor);
        thread::Builder::new().name("supervisor".into()).spawn(move || {
            while let Some(sleep) = watched.upgrade().map(|supervisor| supervisor.check()) {
                thread::sleep(sleep);
            }
        })?;
        Ok(supervisor)
    }

    fn processes(&self) -> MutexGuard<'_, Vec<Arc<WorkerProcess>>> {
        self.processes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn watch(&self, child: Child) -> Arc<WorkerProcess> {
        let process = Arc::new(WorkerProcess {
            id: child.id(),
            child: Mutex::new(child),
            killed: AtomicBool::new(false),
            status: OnceLock::new(),
            reaped: CancellationToken::new(),
        });
        self.processes().push(process.clone());
        process
    }

    pub(super) fn kills(&self) -> u64 {
        self.kills.load(Ordering::Relaxed)
    }

    /// Ends the largest worker if they are over the limit. Returns how long the next check can wait.
    fn check(&self) -> Duration {
        let mut processes = self.processes();
        processes.retain(|process| !process.reap());
        let living = processes.iter().filter(|process| !process.is_killed());
        let sizes: Vec<(u64, &Arc<WorkerProcess>)> = living.map(|process| (process.memory_bytes(), process)).collect();
        let total_bytes: u64 = sizes.iter().map(|(bytes, _)| bytes).sum();
        if total_bytes > self.limit_bytes
            && let Some((bytes, largest)) = sizes.iter().max_by_key(|(bytes, _)| bytes)
        {
            self.kills.fetch_add(1, Ordering::Relaxed);
            largest.kill();
            tracing::warn!(bytes, "a query worker passed the limit on memory, and was ended");
        }
        let room = self.limit_bytes.saturating_sub(total_bytes) as f64;
        Duration::from_secs_f64(room / FASTEST_GROWTH_BYTES_PER_SECOND).clamp(SHORTEST_SLEEP, LONGEST_SLEEP)
    }
}
