//! Reads a JVM's whole memory each round, beside its container's limit, as [`process_memory`] rows.
//!
//! The kernel's figures need nothing of the JVM, so they go on while it is frozen or cannot be attached to.
//!
//! [`process_memory`]: tepui_schemas::process_memory

mod cgroup;
mod jvm;
mod resident;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tepui_ingest::Options;
use tepui_schemas::process_memory::{PROVIDER, UPTIME};
use tepui_schemas::{CounterReading, Profile, ProfileId, Timestamp};
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use self::jvm::Questioner;
use self::resident::Pacer;
use crate::attach::Attachment;
use crate::{Spool, next_round};

const FORMAT: &str = "process-memory";
const SOURCE: &str = "agent";

/// The names and values of one round.
#[derive(Debug, Default)]
struct Readings(Vec<(String, f64)>);

impl Readings {
    /// What is not known is left out.
    fn add(&mut self, name: &str, bytes: Option<u64>) {
        self.0.extend(bytes.map(|bytes| (name.into(), bytes as f64)));
    }

    fn into_profile(self, options: &Options) -> Profile {
        let mut labels = options.labels.clone();
        if labels.service().is_empty() {
            labels.set("service", "default");
        }
        let row = |(name, value)| CounterReading {
            name,
            value,
            provider: PROVIDER.into(),
            source: SOURCE.into(),
            event_id: rand::random::<i64>() | 1,
            offset_micros: 0,
        };
        let (id, counters) = (ProfileId(rand::random()), self.0.into_iter().map(row).collect());
        Profile { id, labels, time: Timestamp::now(), format: FORMAT.into(), counters, ..Profile::default() }
    }
}

/// Returns once the JVM has ended.
pub(crate) async fn follow(jvm: Arc<Attachment>, options: Options, interval: Duration, spool: Spool) {
    let (mut questioner, pacer) = (Questioner::new(jvm.clone()), Arc::new(Pacer::default()));
    loop {
        let (started, mut readings) = (Instant::now(), Readings::default());
        questioner.ask(&mut readings).await;
        let (attachment, heap, pacer) = (jvm.clone(), questioner.heap(), pacer.clone());
        let from_kernel = move || {
            let process = &attachment.process;
            readings.0.push((UPTIME.into(), process.age_seconds()?));
            resident::read(process, heap, &pacer, &mut readings)?;
            cgroup::read(process, &mut readings);
            io::Result::Ok(readings)
        };
        let stored = async {
            let profile = spawn_blocking(from_kernel).await??.into_profile(&options);
            spool.put(vec![profile]).await.map_err(io::Error::other)
        };
        match stored.await {
            Ok(()) => {}
            Err(_) if jvm.process.has_ended() => return,
            Err(cause) => tracing::warn!(pid = jvm.process.pid, %cause, "no readings of memory"),
        }
        next_round(started, interval).await;
    }
}
