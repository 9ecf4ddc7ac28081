//! HotSpot's attach mechanism on Linux, which is what `jstack` uses, without starting a JVM for each dump.
//!
//! The JVM listens on `/tmp/.java_pidPID` once it has been sent SIGQUIT while `.attach_pidPID` exists. That file must
//! be its own user's, and so must each connection. A signal that does not make it listen makes it print a dump, so no
//! second one is sent until the first has worked.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use tepui_schemas::units;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::hotspot::{self, Maps};
use crate::process::{Folder, Ids, Process};
use crate::{MAX_CAPTURE_BYTES, Spool};

/// A JVM has 10 seconds to start listening once it is signalled.
const UNTIL_LISTENING: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(50)).with_max_times(200);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
const UNANSWERED_NOTE: &str = "JVMs that were signalled and have not listened";

/// The identities of the JVMs that were signalled and have not listened since. They are kept in the spool, so that
/// a restart of the agent does not signal them again.
struct SignalledJvms<'a> {
    spool: &'a Spool,
    /// Two targets may match one JVM.
    _turn: MutexGuard<'static, ()>,
}

impl<'a> SignalledJvms<'a> {
    fn lock(spool: &'a Spool) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        Self { spool, _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner) }
    }

    /// Returns whether that changed anything.
    fn set(&self, identity: &str, is_unanswered: bool) -> io::Result<bool> {
        let note = self.spool.load_note(UNANSWERED_NOTE);
        let note = String::from_utf8_lossy(&note);
        if note.lines().any(|line| line == identity) == is_unanswered {
            return Ok(false);
        }
        let others = note.lines().filter(|line| *line != identity && Process::is_running(line));
        let all: Vec<_> = others.chain(is_unanswered.then_some(identity)).collect();
        self.spool.save_note(UNANSWERED_NOTE, all.join("\n").as_bytes()).map_err(io::Error::other)?;
        Ok(true)
    }
}

/// A JVM's own `/tmp`, and the ids to use there.
struct AttachFolder {
    folder: Folder,
    own_pid: String,
    ids: Ids,
}

impl AttachFolder {
    fn of(process: &Process) -> io::Result<Self> {
        let status = process.status()?;
        let (own_pid, mut ids) = status.own_pid().zip(status.ids()).ok_or(ErrorKind::InvalidData)?;
        if let Err(cause) = ids.act(|| Ok(())) {
            let root = Ids { user: 0, group: 0 };
            if root.act(|| Ok(())).is_err() || !Maps::of(process)?.admits_root() {
                return Err(io::Error::other(format!(
                    "it runs as user {} and group {}, and taking those needs CAP_SETUID and CAP_SETGID: {cause}",
                    ids.user, ids.group
                )));
            }
            ids = root;
        }
        Ok(Self { folder: process.folder("/tmp")?, own_pid: own_pid.into(), ids })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path(&format!("{name}{}", self.own_pid))
    }

    /// `None` if nothing listens.
    fn connect(&self) -> io::Result<Option<UnixStream>> {
        let (socket, runtime) = (self.path(".java_pid"), Handle::current());
        // The standard library's connect would wait for as long as a frozen JVM's queue is full.
        match self.ids.act(|| runtime.block_on(UnixStream::connect(socket))) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => Ok(None),
            settled => settled.map(Some),
        }
    }
}

/// The file that asks a JVM to listen. It is removed when dropped.
struct Trigger(Arc<AttachFolder>);

impl Trigger {
    /// One that is there already is taken over.
    fn create(folder: &Arc<AttachFolder>) -> io::Result<Self> {
        let path = folder.path(".attach_pid");
        match fs::symlink_metadata(&path) {
            Ok(found) if found.is_file() && found.uid() == folder.ids.user => return Ok(Self(folder.clone())),
            Ok(_) => fs::remove_file(&path)?,
            Err(_) => {}
        }
        // Never opening a file that exists keeps a link that the target planted from being followed.
        let created = folder.ids.act(|| File::create_new(&path));
        created.map_err(|cause| io::Error::new(cause.kind(), format!("its /tmp cannot be written: {cause}")))?;
        Ok(Self(folder.clone()))
    }
}

impl Drop for Trigger {
    fn drop(&mut self) {
        // The JVM and its /tmp may be gone by now. Only its owner is sure to be allowed to remove it.
        let _ = self.0.ids.act(|| fs::remove_file(self.0.path(".attach_pid")));
    }
}

pub(crate) struct Attachment {
    pub(crate) process: Process,
    spool: Spool,
    /// Stays until the JVM listens, since one that is paused takes its signal late.
    trigger: Mutex<Option<Trigger>>,
    /// Dumps and profiles take turns at connecting.
    turn: tokio::sync::Mutex<()>,
}

impl Attachment {
    pub(crate) fn new(process: Process, spool: Spool) -> Arc<Self> {
        Arc::new(Self { process, spool, trigger: Mutex::default(), turn: tokio::sync::Mutex::default() })
    }

    /// Connects if the JVM listens, and otherwise asks it to, if that is safe and has not been done.
    fn connect_or_signal(&self) -> io::Result<Option<UnixStream>> {
        let (folder, identity) = (Arc::new(AttachFolder::of(&self.process)?), self.process.identity()?);
        let mut trigger = self.trigger.try_lock().map_err(|_| io::Error::other("the last try has not ended"))?;
        if let Some(stream) = folder.connect()? {
            *trigger = None;
            SignalledJvms::lock(&self.spool).set(&identity, false)?;
            return Ok(Some(stream));
        }
        if trigger.is_some() {
            return Ok(None);
        }
        hotspot::check(&self.process)?;
        let signalled = SignalledJvms::lock(&self.spool);
        // Another target may have got it to listen meanwhile.
        if let Some(stream) = folder.connect()? {
            return Ok(Some(stream));
        }
        *trigger = Some(Trigger::create(&folder)?);
        let sent = signalled.set(&identity, true).and_then(|is_first| {
            if is_first && let Err(cause) = self.process.send_quit() {
                signalled.set(&identity, false)?;
                return Err(cause);
            }
            Ok(None)
        });
        if sent.is_err() {
            *trigger = None;
        }
        sent
    }

    async fn connect(self: &Arc<Self>) -> io::Result<UnixStream> {
        let _turn = self.turn.lock().await;
        let connect = || async {
            let attachment = self.clone();
            spawn_blocking(move || attachment.connect_or_signal()).await??.ok_or_else(|| {
                let cause = "it was asked to listen and does not, so it will not be signalled again";
                io::Error::new(ErrorKind::NotConnected, cause)
            })
        };
        connect.retry(UNTIL_LISTENING).when(|error| error.kind() == ErrorKind::NotConnected).await
    }

    /// The text of `jstack`, or of `jstack -l`.
    pub(crate) async fn thread_dump(self: &Arc<Self>, synchronizers: bool) -> io::Result<Vec<u8>> {
        self.ask("threaddump", if synchronizers { "-l" } else { "" }, ANSWER_TIMEOUT).await
    }

    /// What `jcmd` would print. Many commands report a failure only in that text. `line` has at most 1,024 bytes.
    pub(crate) async fn command(self: &Arc<Self>, line: &str) -> io::Result<String> {
        self.command_within(line, ANSWER_TIMEOUT).await
    }

    pub(crate) async fn command_within(self: &Arc<Self>, line: &str, limit: Duration) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.ask("jcmd", line, limit).await?).trim().into())
    }

    /// A JVM that is frozen never answers, hence the limit.
    async fn ask(self: &Arc<Self>, operation: &str, argument: &str, limit: Duration) -> io::Result<Vec<u8>> {
        let late = |_| io::Error::new(ErrorKind::TimedOut, format!("it did not answer within {limit:?}"));
        timeout(limit, self.exchange(operation, argument)).await.map_err(late)?
    }

    async fn exchange(self: &Arc<Self>, operation: &str, argument: &str) -> io::Result<Vec<u8>> {
        let mut stream = self.connect().await?;
        if stream.peer_cred()?.pid() != Some(self.process.pid) {
            return Err(io::Error::other("its attach socket belongs to another process"));
        }
        // The protocol's version, the command, and always three arguments.
        let request = format!("1\0{operation}\0{argument}\0\0\0");
        stream.write_all(request.as_bytes()).await?;
        let mut reply = Vec::new();
        stream.take(MAX_CAPTURE_BYTES as u64 + 1).read_to_end(&mut reply).await?;
        match reply.strip_prefix(b"0\n") {
            Some(_) if reply.len() > MAX_CAPTURE_BYTES => {
                Err(io::Error::other(format!("its answer is over {}", units::bytes(MAX_CAPTURE_BYTES as f64))))
            }
            Some(answer) => Ok(answer.to_vec()),
            None => {
                let start = String::from_utf8_lossy(&reply[..reply.len().min(200)]);
                Err(io::Error::other(format!("it refused: {start:?}")))
            }
        }
    }
}
