//! Lists a JVM's virtual threads, which its ordinary dump leaves out, at a bounded cost to it and to the agent.
//!
//! Nothing says how many there are before the JVM has listed them all, and it cannot be stopped halfway. So the agent
//! keeps only the start of a long list, frees the rest as it is written, and asks less often the longer the lists are.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tepui_schemas::{DumpFacts, Profile, units};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use crate::attach::Attachment;
use crate::handover::Handover;

/// About 5,000 threads of 100 frames. Reading a list takes about three times its size in memory.
const LIST_BYTES: u64 = 64 << 20;
/// What a JVM is asked to write on average, once it has written [`FREE_BYTES`].
const BYTES_PER_SECOND: u64 = 1 << 20;
const FREE_BYTES: u64 = 128 << 20;
/// The JVM answers nothing else while it lists, so giving up sooner would gain nothing.
const LIST_TIMEOUT: Duration = Duration::from_secs(300);
const SIZE_POLL: Duration = Duration::from_millis(100);
/// From this release on, a JVM with virtual threads always has a helper thread that shows it.
const FIRST_WITH_LASTING_HELPER: u32 = 24;
const FIRST_WITH_VIRTUAL_THREADS: u32 = 19;
/// The JVM loads it when it makes its first virtual thread.
const TELLING_CLASS: &str = "java.lang.VirtualThread$VThreadContinuation";
/// Looking for a class stops the JVM for some milliseconds.
const BETWEEN_PROBES: Duration = Duration::from_secs(20);

/// What is known of one JVM's virtual threads.
pub(crate) struct VirtualThreads {
    are_used: bool,
    next_probe: Instant,
    /// When the lists so far would have been written at [`BYTES_PER_SECOND`].
    paid_off: Instant,
}

/// The 21 of `Full thread dump OpenJDK 64-Bit Server VM (21.0.10+7 mixed mode, sharing):`. JDK 8 says 25 there, which
/// is its HotSpot's version.
fn release_in(printed: &[u8]) -> Option<u32> {
    let head = String::from_utf8_lossy(&printed[..printed.len().min(512)]);
    let (_, version) = head.split_once(" VM (")?;
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

impl VirtualThreads {
    pub(crate) fn new() -> Self {
        Self { are_used: false, next_probe: Instant::now(), paid_off: Instant::now() }
    }

    /// Whether a list should go with `dump`, which was read from `printed`.
    pub(crate) async fn are_wanted(&mut self, jvm: &Arc<Attachment>, printed: &[u8], dump: &Profile) -> bool {
        self.are_used = self.are_used || DumpFacts::of(&dump.threads, 0).uses_virtual_threads;
        let may_hide_them = release_in(printed)
            .is_some_and(|release| (FIRST_WITH_VIRTUAL_THREADS..FIRST_WITH_LASTING_HELPER).contains(&release));
        if !self.are_used && may_hide_them && self.next_probe <= Instant::now() {
            self.next_probe = Instant::now() + BETWEEN_PROBES;
            let classes = jvm.command(&format!("VM.class_hierarchy {TELLING_CLASS}")).await;
            self.are_used = classes.is_ok_and(|classes| classes.contains(TELLING_CLASS));
        }
        self.are_used && !self.is_in_debt()
    }

    fn is_in_debt(&self) -> bool {
        self.paid_off > Instant::now() + time_to_write(FREE_BYTES)
    }

    fn charge(&mut self, bytes: u64) {
        self.paid_off = self.paid_off.max(Instant::now()) + time_to_write(bytes);
    }

    /// The JSON of `Thread.dump_to_file`, or its first [`LIST_BYTES`].
    pub(crate) async fn list(&mut self, jvm: &Arc<Attachment>) -> io::Result<Vec<u8>> {
        let mut size = 0;
        let listed = fetch(jvm, &mut size).await;
        self.charge(size);
        if self.is_in_debt() {
            let (pid, size) = (jvm.process.pid, units::bytes(size as f64));
            tracing::warn!(pid, %size, "its list of virtual threads is long, so the next dumps will go without one");
        }
        listed
    }
}

/// The JVM chooses the size, so it is bounded, at a day.
fn time_to_write(bytes: u64) -> Duration {
    Duration::from_millis((bytes / (BYTES_PER_SECOND / 1000)).min(86_400_000))
}

/// `size` is how much the JVM wrote, also after a failure.
async fn fetch(jvm: &Arc<Attachment>, size: &mut u64) -> io::Result<Vec<u8>> {
    // The JVM empties the file as it opens it.
    const UNOPENED_BYTES: u64 = 1;
    let attachment = jvm.clone();
    let (handover, file) = spawn_blocking(move || Handover::create(&attachment.process)).await??;
    file.set_len(UNOPENED_BYTES)?;
    let command = format!("Thread.dump_to_file -overwrite -format=json {}", handover.path());
    let has_opened = || file.metadata().is_ok_and(|about| about.len() != UNOPENED_BYTES);
    let mut answer = pin!(handover.during(jvm.command_within(&command, LIST_TIMEOUT), has_opened));
    let mut start = None;
    loop {
        let answered = timeout(SIZE_POLL, &mut answer).await;
        *size = file.metadata()?.len().max(*size);
        if *size > LIST_BYTES {
            if start.is_none() {
                start = Some(read_start(&file, LIST_BYTES).await?);
            }
            file.set_len(0)?;
        }
        let Ok(answer) = answered else { continue };
        return match (answer?, start) {
            (answer, _) if !answer.starts_with("Created") => Err(io::Error::other(format!("it said {answer:?}"))),
            (_, Some(start)) => Ok(start),
            (_, None) => read_start(&file, *size).await,
        };
    }
}

async fn read_start(file: &File, length: u64) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (file.try_clone()?, vec![0; length as usize]);
    spawn_blocking(move || file.read_exact_at(&mut bytes, 0).map(|()| bytes)).await?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_of_modest_lists_is_allowed_and_a_huge_one_is_followed_by_a_pause() {
        let mut threads = VirtualThreads::new();
        (0..6).for_each(|_| threads.charge(10 << 20));
        assert!(!threads.is_in_debt());
        threads.charge(u64::MAX);
        assert!(threads.is_in_debt());
    }
}
