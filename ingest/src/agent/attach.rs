//! HotSpot's attach mechanism on Linux, which is what `jstack` uses, without starting a JVM for each dump.
//!
//! The JVM listens on `/tmp/.java_pidPID` once it has been sent SIGQUIT while `.attach_pidPID` exists.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::Duration;

use tokio::fs;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::MAX_CAPTURE_BYTES;

const LISTEN_POLL: Duration = Duration::from_millis(50);

#[allow(unsafe_code)]
pub(super) fn send_signal(pid: i32, signal: i32) -> io::Result<()> {
    // SAFETY: kill takes two integers and touches none of our memory.
    if unsafe { libc::kill(pid, signal) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn status_field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?.split_whitespace().next_back()
}

/// SIGQUIT kills a JVM that does not catch it: one that is still starting, or that runs with `-Xrs`.
fn catches_quit(status: &str) -> bool {
    let caught = status_field(status, "SigCgt").and_then(|mask| u64::from_str_radix(mask, 16).ok());
    caught.is_some_and(|mask| mask & (1 << (libc::SIGQUIT - 1)) != 0)
}

/// Removes the file that asks the JVM to listen, even if the wait is abandoned.
struct Trigger(PathBuf);

impl Drop for Trigger {
    fn drop(&mut self) {
        // The JVM and its /tmp may be gone by now.
        let _ = std::fs::remove_file(&self.0);
    }
}

async fn connect(pid: i32) -> io::Result<UnixStream> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).await?;
    // In a container the JVM has another id, and its own /tmp.
    let own_pid = status_field(&status, "NSpid").map_or_else(|| pid.to_string(), String::from);
    let temporary = PathBuf::from(format!("/proc/{pid}/root/tmp"));
    let socket = temporary.join(format!(".java_pid{own_pid}"));
    if let Ok(stream) = UnixStream::connect(&socket).await {
        return Ok(stream);
    }
    if !catches_quit(&status) {
        return Err(io::Error::other("it does not catch SIGQUIT, so it is still starting or runs with -Xrs"));
    }
    let trigger = Trigger(temporary.join(format!(".attach_pid{own_pid}")));
    // Never opening a file that exists keeps a link that the target planted from being followed.
    match fs::File::create_new(&trigger.0).await {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
        _ => send_signal(pid, libc::SIGQUIT)?,
    }
    loop {
        tokio::time::sleep(LISTEN_POLL).await;
        match UnixStream::connect(&socket).await {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {}
            settled => return settled,
        }
    }
}

/// The text of `jstack`, or of `jstack -l`. It never returns for a JVM that is frozen, so give it a time limit.
pub(super) async fn thread_dump(pid: i32, synchronizers: bool) -> io::Result<Vec<u8>> {
    let mut stream = connect(pid).await?;
    if stream.peer_cred()?.pid() != Some(pid) {
        return Err(io::Error::other("its attach socket belongs to another process"));
    }
    // The protocol's version, the command, and always three arguments.
    stream.write_all(format!("1\0threaddump\0{}\0\0\0", if synchronizers { "-l" } else { "" }).as_bytes()).await?;
    let mut reply = Vec::new();
    stream.take(MAX_CAPTURE_BYTES as u64 + 1).read_to_end(&mut reply).await?;
    match reply.strip_prefix(b"0\n") {
        Some(_) if reply.len() > MAX_CAPTURE_BYTES => {
            Err(io::Error::other(format!("its dump is over {MAX_CAPTURE_BYTES} bytes")))
        }
        Some(dump) => Ok(dump.to_vec()),
        None => {
            Err(io::Error::other(format!("it refused: {:?}", String::from_utf8_lossy(&reply[..reply.len().min(200)]))))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn status_gives_the_innermost_id_and_whether_quit_is_safe() {
        assert_eq!(status_field("NStgid:\t9\nNSpid:\t4211\t7\n", "NSpid"), Some("7"));
        assert!(catches_quit("SigCgt:\t2000000181005ccf\n"));
        assert!(!catches_quit("SigCgt:\t2000000181001cc8\n") && !catches_quit(""));
    }
}
