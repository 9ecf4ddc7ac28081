//! Takes one process's dumps: on an interval, and in a burst when a finding is forming.
//!
//! One dump seldom proves a finding, since any thread may wait for a moment. A burst shows within seconds whether the
//! same threads still wait, where the next rounds would take minutes.

use std::time::Duration;

use tepui_analysis::findings::dumps::Forming;
use tepui_schemas::Profile;
use tokio::time::{Instant, sleep};

use crate::bursts::Allowance;
use crate::{Spool, next_round};

const BURST_DUMPS: usize = 5;
const BURST_GAP: Duration = Duration::from_secs(1);

pub(crate) trait DumpSource: Send {
    /// While there is no dump, the pause between tries doubles up to this, or stays at the interval.
    const LONGEST_PAUSE: Duration;

    /// `trigger` is the value for the label of that name.
    fn take(&mut self, trigger: &str) -> impl Future<Output = Result<Vec<Profile>, String>> + Send;
}

struct Dumper<Source> {
    source: Source,
    name: String,
    spool: Spool,
    forming: Forming,
    allowance: Allowance,
}

/// `name` is for the log.
pub(crate) async fn follow<Source: DumpSource>(source: Source, name: String, interval: Duration, spool: Spool) {
    let mut dumper = Dumper { source, name, spool, forming: Forming::default(), allowance: Allowance::default() };
    let mut pause = interval;
    loop {
        let started = Instant::now();
        pause = match dumper.round().await {
            Ok(()) => interval,
            Err(cause) => {
                tracing::warn!(of = %dumper.name, %cause, "no thread dump");
                // What answers next may be another process.
                dumper.forming = Forming::default();
                (2 * pause).min(Source::LONGEST_PAUSE).max(interval)
            }
        };
        next_round(started, pause).await;
    }
}

impl<Source: DumpSource> Dumper<Source> {
    /// Bursts are labelled, since they over-represent bad moments.
    async fn round(&mut self) -> Result<(), String> {
        let causes = self.dump("").await?;
        if self.allowance.spend(causes, Instant::now()) {
            for _ in 0..BURST_DUMPS {
                sleep(BURST_GAP).await;
                self.dump("burst").await?;
            }
        }
        Ok(())
    }

    /// Returns the causes that are forming.
    async fn dump(&mut self, trigger: &str) -> Result<Vec<String>, String> {
        let (dumps, mut causes) = (self.source.take(trigger).await?, Vec::new());
        for dump in &dumps {
            causes.extend(self.forming.add(dump));
        }
        if let Err(cause) = self.spool.put(dumps).await {
            tracing::error!(of = %self.name, %cause, "a thread dump is lost");
        }
        Ok(causes)
    }
}
