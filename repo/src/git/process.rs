//! Runs `git` so that it only reads objects.
//!
//! Only plumbing is run, which starts no hook, pager, textconv or external diff, whatever the repository's settings
//! say. Every protocol is forbidden, so a partial clone cannot fetch. Each process is killed at the deadline.

use std::ffi::OsStr;
use std::io::{BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::error::{RepoError, Result};

/// Of one command. The list of a tree with a million files is about this long.
const MOST_OUTPUT_BYTES: u64 = 128 << 20;
const MOST_MESSAGE_BYTES: u64 = 2_000;
const SETTINGS: [&str; 5] = [
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "protocol.allow=never",
    "submodule.recurse=false",
    "core.attributesFile=/dev/null",
];
const VARIABLES: [(&str, &str); 7] = [
    // Git before 2.45 may not know the first, and then the second stops the fetch.
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", ""),
    ("GIT_LITERAL_PATHSPECS", "1"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("LC_ALL", "C"),
];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline {
    start: Instant,
    limit: Duration,
}

impl Deadline {
    pub(crate) fn after(limit: Duration) -> Self {
        Self { start: Instant::now(), limit }
    }

    pub(crate) fn left(self) -> Duration {
        self.limit.saturating_sub(self.start.elapsed())
    }

    pub(crate) fn check(self) -> Result<()> {
        if self.left().is_zero() { Err(RepoError::TooSlow(self.limit)) } else { Ok(()) }
    }
}

pub(super) struct Git {
    folder: PathBuf,
    is_git_folder: bool,
    pub(super) deadline: Deadline,
}

/// A process that is killed when this is dropped.
pub(super) struct Running {
    pub(super) input: Option<ChildStdin>,
    pub(super) output: BufReader<ChildStdout>,
    /// A message asks the watcher to wait for the exit. Without one, hanging up kills the process.
    finished: mpsc::Sender<()>,
    watcher: JoinHandle<(Option<i32>, String)>,
}

impl Git {
    /// Finds the repository that `folder` is in, as a user's `git` would.
    pub(super) fn around(folder: &Path, deadline: Deadline) -> Self {
        Self { folder: folder.into(), is_git_folder: false, deadline }
    }

    /// Knows no work tree, so no file outside the repository's own folder is read.
    pub(super) fn at(git_folder: &Path, deadline: Deadline) -> Self {
        Self { folder: git_folder.into(), is_git_folder: true, deadline }
    }

    fn command(&self) -> Command {
        let mut command = Command::new("git");
        // A hook that runs Tepui has GIT_DIR set to another repository. GIT_CONFIG_* may name safe directories.
        for (name, _) in std::env::vars_os() {
            if name.to_str().is_some_and(|name| name.starts_with("GIT_") && !name.starts_with("GIT_CONFIG_")) {
                command.env_remove(name);
            }
        }
        command.envs(VARIABLES).args([OsStr::new("--no-pager"), OsStr::new("-C"), self.folder.as_os_str()]);
        command.args(self.is_git_folder.then_some("--git-dir=."));
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command
    }

    pub(super) fn start(&self, arguments: &[&str]) -> Result<Running> {
        self.deadline.check()?;
        let mut command = self.command();
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| RepoError::NoGit(cause.to_string()))?;
        let (input, Some(output), Some(mut errors)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(RepoError::NoGit("it has no output".into()));
        };
        let message = thread::spawn(move || {
            let mut message = Vec::new();
            let _ = errors.by_ref().take(MOST_MESSAGE_BYTES).read_to_end(&mut message);
            let _ = std::io::copy(&mut errors, &mut std::io::sink());
            String::from_utf8_lossy(&message).trim().replace("fatal: ", "").replace('\n', " ")
        });
        let ((finished, told), deadline) = (mpsc::channel(), self.deadline);
        let watcher = thread::spawn(move || {
            if let Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) = told.recv_timeout(deadline.left())
            {
                let _ = child.kill();
            }
            (child.wait().ok().and_then(|status| status.code()), message.join().unwrap_or_default())
        });
        Ok(Running { input, output: BufReader::new(output), finished, watcher })
    }

    /// The output of a command. Status 1 with no message is git's way to say that it found nothing.
    pub(super) fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let Running { input: pipe, output, finished, watcher } = self.start(arguments)?;
        let (mut bytes, mut output) = (Vec::new(), output.take(MOST_OUTPUT_BYTES));
        thread::scope(|scope| {
            scope.spawn(|| pipe.map(|mut pipe| pipe.write_all(input)));
            if output.read_to_end(&mut bytes).is_ok() && output.limit() > 0 {
                let _ = finished.send(());
            }
            drop(finished);
        });
        match watcher.join().unwrap_or_default() {
            (Some(0), _) => Ok(bytes),
            (Some(1), message) if message.is_empty() => Ok(bytes),
            _ if output.limit() == 0 => Err(RepoError::TooLarge(format!(
                "git {} gave more than {} MiB; give --repo the folder of the service within the repository",
                arguments[0],
                MOST_OUTPUT_BYTES >> 20
            ))),
            (_, message) => Err(self.failure(message)),
        }
    }

    pub(super) fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments, &[])?).into_owned())
    }

    /// Why a process stopped answering.
    pub(super) fn ended(&self, Running { finished, watcher, .. }: Running) -> RepoError {
        drop(finished);
        self.failure(watcher.join().unwrap_or_default().1)
    }

    fn failure(&self, message: String) -> RepoError {
        let is_partial = message.contains("promisor") || message.contains("lazy fetching");
        self.deadline.check().err().unwrap_or(if is_partial { RepoError::Partial } else { RepoError::Git(message) })
    }
}
