//! Fetches one of a Go program's profiles on an interval.

use std::sync::Arc;
use std::time::Duration;

use tepui_schemas::{Profile, Timestamp, record};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use super::deltas::{is_cumulative, since};
use super::{Network, Spool, SpoolError, Target, next_round, parse};

const EXTRA_TIME: Duration = Duration::from_secs(20);
/// Go's name for the CPU profile, which is the one that samples for as long as it is asked to.
const CPU: &str = "profile";

pub(super) async fn run(target: Target, base: String, name: String, spool: Spool, network: Arc<dyn Network>) {
    let seconds = if name == CPU { target.interval.as_secs().max(1) } else { 0 };
    let query = if name == CPU { format!("?seconds={seconds}") } else { String::new() };
    let url = format!("{}/{name}{query}", base.trim_end_matches('/'));
    let (limit, subject) = (Duration::from_secs(seconds) + EXTRA_TIME, format!("{url} {:?}", target.options().labels));
    loop {
        let (started, time) = (Instant::now(), Timestamp::now());
        let round = async {
            let body =
                timeout(limit, network.fetch(&url)).await.map_err(|_| format!("no answer within {limit:?}"))??;
            let profiles = parse(name.clone(), body, time, target.options()).await?;
            let (spool, subject) = (spool.clone(), subject.clone());
            let stored =
                spawn_blocking(move || profiles.into_iter().try_for_each(|profile| store(&spool, &subject, profile)));
            stored.await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
        };
        match round.await {
            // The CPU profile took the whole interval, and any pause would go unsampled.
            Ok(()) if name == CPU && started.elapsed().as_secs() >= seconds => continue,
            Ok(()) => {}
            Err(cause) => {
                tracing::warn!(profile = %name, labels = ?target.labels, %cause, "nothing was scraped this time")
            }
        }
        next_round(started, target.interval).await;
    }
}

fn load_baseline(spool: &Spool, subject: &str) -> Option<Profile> {
    let note = spool.load_note(subject);
    let (mut rest, mut whole) = (note.as_slice(), None::<Profile>);
    while let Some((length, tail)) = rest.split_first_chunk() {
        let (bytes, tail) = tail.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        let part = record::decode(bytes).ok()?;
        match &mut whole {
            Some(whole) => whole.series.extend(part.series),
            None => whole = Some(part),
        }
        rest = tail;
    }
    whole
}

/// The baseline moves only once its delta is in the spool, so a full spool or a restart of the agent loses no growth.
fn store(spool: &Spool, subject: &str, mut profile: Profile) -> Result<(), SpoolError> {
    let baseline = load_baseline(spool, subject);
    let is_reading = profile.series.is_empty() || profile.series.iter().any(is_cumulative);
    if !is_reading {
        return spool.put_blocking(&profile);
    }
    let parts = record::encode(&profile)?;
    let note: Vec<u8> = parts.iter().flat_map(|part| [&(part.len() as u32).to_be_bytes()[..], part].concat()).collect();
    match baseline {
        Some(baseline) => profile = since(&baseline, &profile),
        // What the process counted before the agent first saw it belongs to no known time.
        None => profile.series.retain(|series| !is_cumulative(series)),
    }
    if !profile.series.is_empty() {
        spool.put_blocking(&profile)?;
    }
    spool.save_note(subject, &note)
}
