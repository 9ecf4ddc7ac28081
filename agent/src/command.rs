//! Runs a program on an interval, and reads what it prints.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tepui_ingest::Options;
use tepui_schemas::{Profile, Timestamp, units};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::time::{Instant, timeout};

use crate::process::send_signal;
use crate::repeats::{Printed, still_growing};
use crate::spool::{note_of, profile_in};
use crate::{MAX_CAPTURE_BYTES, Spool, Target, cpu_times, next_round, read_capture};

/// A command may sample for its whole interval, and then has this long to print.
const EXTRA_TIME: Duration = Duration::from_secs(30);
/// Time zones differ by multiples of this.
const ZONE_STEP_MICROS: i64 = 15 * 60_000_000;
const WIDEST_ZONE_GAP_MICROS: i64 = 26 * 3_600_000_000;
/// Clocks are printed in whole seconds.
const CLOCK_SLACK_MICROS: i64 = 2_000_000;
const QUOTED_ERROR_BYTES: usize = 500;

/// Ends a command that is abandoned, with everything that it started.
struct ProcessGroup(Option<i32>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            // They may all have ended already.
            let _ = send_signal(-leader, libc::SIGKILL);
        }
    }
}

async fn read_output(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.ok_or(io::ErrorKind::BrokenPipe)?.take(MAX_CAPTURE_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
    if bytes.len() > MAX_CAPTURE_BYTES {
        return Err(io::Error::other(format!("it printed more than {}", units::bytes(MAX_CAPTURE_BYTES as f64))));
    }
    Ok(bytes)
}

async fn read_errors(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let (mut pipe, mut start) = (pipe.ok_or(io::ErrorKind::BrokenPipe)?, Vec::new());
    (&mut pipe).take(QUOTED_ERROR_BYTES as u64).read_to_end(&mut start).await?;
    tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
    Ok(String::from_utf8_lossy(&start).trim().into())
}

async fn capture(words: &[String]) -> io::Result<Vec<u8>> {
    let (program, arguments) = words.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
    let mut command = Command::new(program);
    // The agent's own secrets are no business of the command's.
    command.env_remove("TEPUI_TOKEN").env_remove("TEPUI_KAFKA_OPTION");
    let mut child = command
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()?;
    let mut group = ProcessGroup(child.id().map(u32::cast_signed));
    let (output, errors) = tokio::try_join!(read_output(child.stdout.take()), read_errors(child.stderr.take()))?;
    let status = child.wait().await?;
    // Once it has been waited for, its id may be given to another process.
    group.0 = None;
    if status.success() { Ok(output) } else { Err(io::Error::other(format!("it ended with {status}: {errors:?}"))) }
}

/// Corrects local times that were printed in another zone than this host's, as in a container. The sign of that is
/// a latest time that some zone puts within the command's run, or that is in the future.
fn correct_zone(profiles: &mut [Profile], started: Timestamp, ended: Timestamp) {
    let floating = profiles.iter().filter(|profile| profile.time_floats);
    let Some(latest) = floating.map(|profile| profile.time_range().to.micros()).max() else { return };
    let shift = (ended.micros() + CLOCK_SLACK_MICROS - latest).div_euclid(ZONE_STEP_MICROS) * ZONE_STEP_MICROS;
    let is_in_run = latest + shift >= started.micros() - CLOCK_SLACK_MICROS;
    if shift < 0 || (is_in_run && shift <= WIDEST_ZONE_GAP_MICROS) {
        for profile in profiles.iter_mut().filter(|profile| profile.time_floats) {
            profile.time = profile.time.plus_micros(shift);
        }
    }
}

/// The profiles in what a command has just printed.
async fn read(name: &str, output: Vec<u8>, started: Timestamp, options: Options) -> Result<Vec<Profile>, String> {
    let mut profiles = read_capture(name.into(), output, Options { started: Some(started), ..options }).await?;
    correct_zone(&mut profiles, started, Timestamp::now());
    profiles.iter_mut().for_each(cpu_times::add);
    Ok(profiles)
}

pub(crate) async fn run(target: Target, words: Vec<String>, spool: Spool) {
    let (name, limit) = (words.join(" "), target.interval + EXTRA_TIME);
    let subject = format!("exec {name} {:?}", target.labels);
    let (_, mut printed) = Printed::default().new_in(Vec::from_iter(profile_in(&spool.load_note(&subject))));
    loop {
        let (started, time) = (Instant::now(), Timestamp::now());
        let round = async {
            let output = timeout(limit, capture(&words)).await.map_err(|_| format!("it was killed after {limit:?}"))?;
            let profiles = read(&name, output.map_err(|error| error.to_string())?, time, target.options()).await?;
            let note = still_growing(&profiles).map(note_of).transpose().map_err(|error| error.to_string())?;
            let (new, now_printed) = printed.new_in(profiles);
            if !new.is_empty() {
                spool.put(new).await.map_err(|error| error.to_string())?;
                let subject = subject.clone();
                let save = move |spool: Spool| note.map_or(Ok(()), |note| spool.save_note(&subject, &note));
                if let Err(cause) = spool.off_thread(save).await {
                    tracing::warn!(command = %name, %cause, "a restart now would send the last recording again");
                }
            }
            Ok::<_, String>(now_printed)
        };
        match round.await {
            Ok(now_printed) => printed = now_printed,
            Err(cause) => tracing::warn!(command = %name, %cause, "nothing was collected this time"),
        }
        next_round(started, target.interval).await;
    }
}

#[cfg(test)]
mod tests {
    use chrono::{DateTime, Utc};
    use chrono_tz::Tz;

    use super::*;

    async fn printed(output: impl Into<Vec<u8>>, started: Timestamp) -> Vec<Profile> {
        read("command", output.into(), started, Options { timezone: Some(Tz::UTC), ..Options::default() })
            .await
            .unwrap()
    }

    fn dump(time: Timestamp) -> String {
        let clock = DateTime::<Utc>::from_timestamp_micros(time.micros()).unwrap().format("%F %T");
        format!("{clock}\nFull thread dump OpenJDK:\n\n\"main\" #1 prio=5 runnable\n\tat a.B.c(B.java:1)\n")
    }

    #[tokio::test]
    async fn output_with_a_time_of_its_own_keeps_it_and_its_id() {
        let recording = include_bytes!("../../ingest/fixtures/profiles/jdk17-three-chunks.jfr.gz");
        let log = "[1.000s][info][gc] GC(0) Pause Young (Normal) (G1 Evacuation Pause) 24M->4M(256M) 1.000ms\n";
        let (now, long_ago) = (Timestamp::now(), Timestamp::from_seconds(1_700_000_000));
        for output in [recording.to_vec(), dump(long_ago).into(), log.into()] {
            let (first, again) = (printed(output.clone(), now).await, printed(output, now.plus_micros(1)).await);
            assert_eq!(first[0].id, again[0].id);
        }
        assert!(printed(recording, now).await[0].time.to_string().starts_with("2026-12-25T10:06:55"));
        assert_eq!(printed(dump(long_ago), now).await[0].time, long_ago);
    }

    #[tokio::test]
    async fn output_with_no_time_is_new_and_starts_with_the_command() {
        let started = Timestamp::from_seconds(1_700_000_000);
        let (first, again) = (printed("a;b 1", started).await, printed("a;b 1", started.plus_micros(1)).await);
        assert_eq!(first[0].time, started);
        assert_ne!(first[0].id, again[0].id);
    }

    #[tokio::test]
    async fn a_fresh_dump_from_another_zone_is_dated_now() {
        let now = Timestamp::from_seconds(Timestamp::now().micros() / 1_000_000);
        for minutes in [-480, 0, 345] {
            assert_eq!(printed(dump(now.plus_micros(minutes * 60_000_000)), now).await[0].time, now);
        }
    }
}
