//! Flight Recorder's diagnostic commands, and what their answers mean.

use std::fs::FileTimes;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::task::spawn_blocking;

use super::settings;
use crate::attach::Attachment;
use crate::handover::Handover;

/// The default of 64 frames loses the root of nearly every stack in a Spring service.
const STACK_DEPTH: u32 = 512;
/// What one recording may keep on the JVM's disk.
pub(super) const RECORDING_BYTES: u64 = 64 << 20;
/// A thread that a JVM has from the first use of Flight Recorder on, as the kernel cuts its name.
const RECORDER_THREAD: &str = "JFR Recorder Th";

/// A JVM whose Flight Recorder is ready.
pub(super) struct Recorder {
    jvm: Arc<Attachment>,
    release: u32,
}

/// The rest of the line of `answer` that starts with `name`.
fn value<'a>(answer: &'a str, name: &str) -> Option<&'a str> {
    answer.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}

fn refusal(answer: &str) -> io::Error {
    io::Error::other(format!("it said {:?}", answer.chars().take(300).collect::<String>()))
}

impl Recorder {
    /// The depth of stacks is fixed by the first use of Flight Recorder, even by `JFR.check`, so this comes first.
    pub(super) async fn prepare(jvm: &Arc<Attachment>) -> io::Result<Self> {
        // JDK 17.0.15        JDK 8.0_472
        let version = jvm.command("VM.version").await?;
        let release = value(&version, "JDK ").and_then(|number| number.split(['.', '-', '+']).next()?.parse().ok());
        let release = release.ok_or_else(|| refusal(&version))?;
        let lacking = |cause| io::Error::other(format!("it has no Flight Recorder that can be used: {cause}"));
        let options = jvm.command("JFR.configure").await.map_err(lacking)?;
        let depth = value(&options, "Stack depth:").and_then(|depth| depth.parse::<u32>().ok());
        let depth = depth.ok_or_else(|| lacking(refusal(&options)))?;
        if depth < STACK_DEPTH {
            if jvm.process.thread_names()?.iter().any(|name| name == RECORDER_THREAD) {
                let advice = format!("start it with -XX:FlightRecorderOptions=stackdepth={STACK_DEPTH}");
                tracing::warn!(pid = jvm.process.pid, depth, %advice, "Flight Recorder was in use, so stacks stay short");
            } else {
                jvm.command(&format!("JFR.configure stackdepth={STACK_DEPTH}")).await?;
            }
        }
        Ok(Self { jvm: jvm.clone(), release })
    }

    /// The names of the recordings that start with `prefix`.
    pub(super) async fn recordings(&self, prefix: &str) -> io::Result<Vec<String>> {
        // Recording 2: name=app duration=90s maxsize=64.0MB (running)
        let answer = self.jvm.command("JFR.check").await?;
        let names = answer.split_whitespace().filter_map(|word| word.strip_prefix("name="));
        Ok(names.map(|name| name.trim_matches('"')).filter(|name| name.starts_with(prefix)).map(String::from).collect())
    }

    /// The JVM ends the recording after `lifetime`. It frees one only once it has written it somewhere, hence `/dev/null`.
    pub(super) async fn start(&self, name: &str, lifetime: Duration) -> io::Result<()> {
        let (jvm, jfc) = (self.jvm.clone(), settings::jfc(self.release));
        let written = spawn_blocking(move || {
            let (handover, mut file) = Handover::create(&jvm.process)?;
            file.write_all(jfc.as_bytes())?;
            // Reading moves a time of access that is this old, unless the file system keeps none.
            jvm.process.ids()?.act(|| file.set_times(FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH)))?;
            io::Result::Ok((handover, file))
        });
        let (handover, file) = written.await??;
        let (settings, seconds) = (handover.path(), lifetime.as_secs());
        let line = format!(
            "JFR.start name={name} settings={settings} duration={seconds}s maxsize={RECORDING_BYTES} filename=/dev/null"
        );
        let has_read =
            || file.metadata().and_then(|about| about.accessed()).is_ok_and(|at| at > SystemTime::UNIX_EPOCH);
        let answer = handover.during(self.jvm.command(&line), has_read).await?;
        if answer.contains("Started recording") { Ok(()) } else { Err(refusal(&answer)) }
    }

    pub(super) async fn stop(&self, name: &str) {
        if let Err(cause) = self.jvm.command(&format!("JFR.stop name={name}")).await {
            tracing::debug!(pid = self.jvm.process.pid, %cause, "a recording is left to end by itself");
        }
    }

    /// The folder that has the chunks, as the JVM names it.
    pub(super) async fn repository(&self) -> io::Result<String> {
        let options = self.jvm.command("JFR.configure").await?;
        value(&options, "Repository path:").map(String::from).ok_or_else(|| refusal(&options))
    }
}
