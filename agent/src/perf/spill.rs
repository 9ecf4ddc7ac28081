//! Holds a command's recording on disk until the command ends.
//!
//! With DWARF call graphs each sample has 8 KiB of stack, which is too much for memory. To read it as it comes would
//! stall perf whenever a binary is being loaded, and perf would then lose samples.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use tepui_schemas::units;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::{MAGIC, Recordings, Search};
use crate::process::free_bytes;

const MOST_BYTES: u64 = 8 << 30;
const BUFFER_BYTES: usize = 1 << 20;
/// The waits between looks at the recorded processes grow while the command runs the same ones. So a script of short
/// programs is watched closely, and a long recording costs little.
const FIRST_WAIT: Duration = Duration::from_millis(20);
const WAIT_GROWTH: f64 = 1.2;
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// A file with no name in the spool's folder. `/tmp` may be memory.
pub(crate) struct Spill {
    file: File,
    limit: u64,
}

impl Spill {
    /// For output whose [`MAGIC`] has been read.
    pub(crate) fn create(recordings: &Recordings) -> io::Result<Self> {
        let mut file = tempfile::tempfile_in(recordings.spool.folder())?;
        file.set_permissions(Permissions::from_mode(0o600))?;
        file.write_all(&MAGIC)?;
        Ok(Self { limit: MOST_BYTES.min(free_bytes(&file)? / 2), file })
    }

    /// Takes the rest of the output of the process `command`. After an error, the spill still has what came before.
    pub(crate) async fn fill(&self, pipe: impl AsyncRead + Unpin, command: i32, of: &Recordings) -> io::Result<()> {
        let copy = async {
            let mut file = tokio::fs::File::from_std(self.file.try_clone()?);
            let mut pipe = BufReader::with_capacity(BUFFER_BYTES, pipe.take(self.limit));
            let copied = tokio::io::copy_buf(&mut pipe, &mut file).await?;
            file.flush().await?;
            if copied < self.limit {
                return Ok(());
            }
            let limit = units::bytes(self.limit as f64);
            Err(io::Error::other(format!("the recording reached the limit of {limit}; give perf a lower -F, or -z")))
        };
        tokio::select! {
            copied = copy => copied,
            failed = self.follow_processes(command, of) => failed,
        }
    }

    async fn follow_processes(&self, command: i32, recordings: &Recordings) -> io::Result<()> {
        let (mut search, mut wait, mut before) = (Search::default(), FIRST_WAIT, Vec::new());
        loop {
            sleep(wait).await;
            let (recordings, file) = (recordings.clone(), self.file.try_clone()?);
            let look = move || {
                let running = recordings.sightings().look_at_descendants(command);
                recordings.look_at_new_processes(&mut search, &file);
                (running, search)
            };
            let running;
            (running, search) = spawn_blocking(look).await?;
            wait = if running == before { LONGEST_WAIT.min(wait.mul_f64(WAIT_GROWTH)) } else { FIRST_WAIT };
            before = running;
        }
    }

    /// To be read from its start.
    pub(crate) fn into_file(self) -> io::Result<File> {
        // A write that was abandoned may still be under way, and would move a shared position.
        File::open(format!("/proc/self/fd/{}", self.file.as_raw_fd()))
    }
}
