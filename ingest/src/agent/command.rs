//! Runs a program on an interval, and reads what it prints.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tepui_schemas::Timestamp;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::time::{Instant, timeout};

use super::process::send_signal;
use super::{MAX_CAPTURE_BYTES, Spool, Target, next_round, parse};

/// A command may sample for its whole interval, and then has this long to print.
const EXTRA_TIME: Duration = Duration::from_secs(30);
const QUOTED_ERROR_BYTES: usize = 500;

/// Ends a command that is abandoned, with everything that it started.
struct Group(Option<i32>);

impl Drop for Group {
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
        return Err(io::Error::other(format!("it printed more than {MAX_CAPTURE_BYTES} bytes")));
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
    let mut group = Group(child.id().map(u32::cast_signed));
    let (output, errors) = tokio::try_join!(read_output(child.stdout.take()), read_errors(child.stderr.take()))?;
    let status = child.wait().await?;
    // Once it has been waited for, its id may be given to another process.
    group.0 = None;
    if status.success() { Ok(output) } else { Err(io::Error::other(format!("it ended with {status}: {errors:?}"))) }
}

pub(super) async fn run(target: Target, words: Vec<String>, spool: Spool) {
    let (name, limit) = (words.join(" "), target.interval + EXTRA_TIME);
    loop {
        let (started, time) = (Instant::now(), Timestamp::now());
        let round = async {
            let output = timeout(limit, capture(&words)).await.map_err(|_| format!("it was killed after {limit:?}"))?;
            let profiles =
                parse(name.clone(), output.map_err(|error| error.to_string())?, time, target.options()).await?;
            spool.put(profiles).await.map_err(|error| error.to_string())
        };
        if let Err(cause) = round.await {
            tracing::warn!(command = %name, %cause, "nothing was collected this time");
        }
        next_round(started, target.interval).await;
    }
}
