//! A local process, held by its folder in `/proc`. Once it has ended, every read and signal fails, even if its id
//! has passed to another.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use tepui_schemas::Timestamp;

/// A folder that stays the same one whatever happens to its path.
pub(crate) struct Folder(File);

impl Folder {
    pub(crate) fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        // The dot makes anything but a folder an error. Opening a pipe would wait for ever.
        File::open(path.as_ref().join(".")).map(Self)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.0.as_raw_fd()).into()
    }

    /// A folder in this one. A link is refused.
    pub(crate) fn child(&self, name: &str) -> io::Result<Self> {
        File::options().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(self.path(name)).map(Self)
    }

    /// Fails if another holds the lock. It is held until the folder is dropped.
    pub(crate) fn lock(&self) -> io::Result<()> {
        Ok(self.0.try_lock()?)
    }
}

/// An effective user and group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ids {
    pub(crate) user: u32,
    pub(crate) group: u32,
}

/// The text of `/proc/PID/status`.
pub(crate) struct ProcStatus(String);

impl ProcStatus {
    fn words(&self, name: &str) -> impl DoubleEndedIterator<Item = &str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or("").split_whitespace()
    }

    /// In a container a process has another id.
    pub(crate) fn own_pid(&self) -> Option<&str> {
        self.words("NSpid").next_back().or_else(|| self.words("Pid").next())
    }

    pub(crate) fn ids(&self) -> Option<Ids> {
        let effective = |name| self.words(name).nth(1)?.parse().ok();
        Some(Ids { user: effective("Uid")?, group: effective("Gid")? })
    }

    pub(crate) fn catches_quit(&self) -> bool {
        let caught = self.words("SigCgt").next().and_then(|mask| u64::from_str_radix(mask, 16).ok());
        caught.is_some_and(|mask| mask & (1 << (libc::SIGQUIT - 1)) != 0)
    }

    /// A size such as `RssAnon`.
    pub(crate) fn bytes(&self, name: &str) -> Option<u64> {
        self.words(name).next()?.parse::<u64>().ok()?.checked_mul(1024)
    }

    pub(crate) fn is_stopped(&self) -> bool {
        matches!(self.words("State").next(), Some("T" | "t"))
    }
}

pub(crate) struct Process {
    pub(crate) pid: i32,
    folder: Folder,
}

impl Process {
    pub(crate) fn open(pid: i32) -> io::Result<Self> {
        Ok(Self { pid, folder: Folder::open(format!("/proc/{pid}"))? })
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::open(entry.file_name().to_str()?.parse().ok()?).ok())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path(name)
    }

    pub(crate) fn read(&self, name: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.path(name))?).into())
    }

    /// The folder that the process calls `path`. Links are followed as the process would, so none leads out of its root.
    pub(crate) fn folder(&self, path: &str) -> io::Result<Folder> {
        const MOST_LINKS: usize = 16;
        let steps = |path: &str| path.rsplit('/').map(String::from).collect::<Vec<_>>();
        let (mut ahead, mut links) = (steps(path), 0);
        let (root, mut below) = (Folder::open(self.path("root"))?, Vec::<Folder>::new());
        while let Some(name) = ahead.pop() {
            let here = below.last().unwrap_or(&root);
            match name.as_str() {
                "" | "." => {}
                ".." => drop(below.pop()),
                _ => match fs::read_link(here.path(&name)) {
                    Ok(link) if links < MOST_LINKS => {
                        links += 1;
                        if link.is_absolute() {
                            below.clear();
                        }
                        ahead.extend(steps(&link.to_string_lossy()));
                    }
                    _ => below.push(here.child(&name)?),
                },
            }
        }
        Ok(below.pop().unwrap_or(root))
    }

    pub(crate) fn status(&self) -> io::Result<ProcStatus> {
        self.read("status").map(ProcStatus)
    }

    pub(crate) fn ids(&self) -> io::Result<Ids> {
        Ok(self.status()?.ids().ok_or(io::ErrorKind::InvalidData)?)
    }

    /// Also if its parent has yet to wait for it.
    pub(crate) fn has_ended(&self) -> bool {
        match self.status() {
            Ok(status) => status.words("State").next() == Some("Z"),
            Err(error) => error.kind() == io::ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH),
        }
    }

    /// In hundredths of a second since the host started.
    fn start_ticks(&self) -> io::Result<u64> {
        const START_AFTER_NAME: usize = 19;
        let stat = self.read("stat")?;
        let started = stat.rsplit_once(')').and_then(|(_, rest)| rest.split_whitespace().nth(START_AFTER_NAME));
        Ok(started.and_then(|ticks| ticks.parse().ok()).ok_or(io::ErrorKind::InvalidData)?)
    }

    pub(crate) fn age_seconds(&self) -> io::Result<f64> {
        let uptime = fs::read_to_string("/proc/uptime")?;
        let uptime = uptime.split(' ').next().and_then(|seconds| seconds.parse::<f64>().ok());
        Ok(uptime.ok_or(io::ErrorKind::InvalidData)? - self.start_ticks()? as f64 / 100.0)
    }

    pub(crate) fn started(&self) -> io::Result<Timestamp> {
        Ok(Timestamp::now().plus_micros((self.age_seconds()? * -1e6) as i64))
    }

    /// Its id, when it started, and in which boot. No other process on this host ever has the same.
    pub(crate) fn identity(&self) -> io::Result<String> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Ok(format!("{} {} {}", self.pid, self.start_ticks()?, boot.trim()))
    }

    /// The link for each open file, and what it says.
    pub(crate) fn open_files(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        let links = fs::read_dir(self.path("fd")).into_iter().flatten().flatten().map(|entry| entry.path());
        links.filter_map(|link| fs::read_link(&link).ok().map(|target| (link, target)))
    }

    /// Those of `files` that it has open for writing, under whatever name.
    pub(crate) fn written_among<'a>(&self, files: &'a [PathBuf]) -> Vec<&'a PathBuf> {
        const OWNER_WRITES: u32 = 0o200;
        let inode = |path: &Path| fs::metadata(path).ok().map(|about| (about.dev(), about.ino()));
        // A link's own mode says how the file was opened.
        let is_written = |link: &Path| fs::symlink_metadata(link).is_ok_and(|about| about.mode() & OWNER_WRITES != 0);
        let written = self.open_files().filter(|(link, target)| target.is_absolute() && is_written(link));
        let written: Vec<_> = written.filter_map(|(link, _)| inode(&link)).collect();
        files.iter().filter(|file| inode(file).is_some_and(|inode| written.contains(&inode))).collect()
    }

    pub(crate) fn is_running(identity: &str) -> bool {
        let pid = identity.split(' ').next().and_then(|pid| pid.parse().ok());
        pid.and_then(|pid| Self::open(pid).ok()?.identity().ok()).is_some_and(|now| now == identity)
    }

    /// The kernel cuts each to 15 bytes.
    pub(crate) fn thread_names(&self) -> io::Result<Vec<String>> {
        let names = fs::read_dir(self.path("task"))?.flatten().map(|task| fs::read(task.path().join("comm")));
        Ok(names.flatten().map(|name| String::from_utf8_lossy(&name).trim_end().into()).collect())
    }

    #[allow(unsafe_code)]
    pub(crate) fn send_quit(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        {
            let (folder, no_details) = (self.folder.0.as_raw_fd(), std::ptr::null::<libc::siginfo_t>());
            // SAFETY: the descriptor is open, and the only pointer is null, which the call allows.
            if unsafe { libc::syscall(libc::SYS_pidfd_send_signal, folder, libc::SIGQUIT, no_details, 0) } == 0 {
                return Ok(());
            }
        }
        // Before Linux 5.1 there is only the id. Reading shows that it is still this process's.
        self.status()?;
        send_signal(self.pid, libc::SIGQUIT)
    }
}

#[allow(unsafe_code)]
pub(crate) fn send_signal(pid: i32, signal: i32) -> io::Result<()> {
    // SAFETY: kill takes two integers and touches none of our memory.
    if unsafe { libc::kill(pid, signal) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// The room that users other than root have left on the file's disk.
#[allow(unsafe_code, clippy::useless_conversion)]
pub(crate) fn free_bytes(file: &File) -> io::Result<u64> {
    let mut about = std::mem::MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: the descriptor is open, and `about` is read only after the call has filled it.
    let about = unsafe { (libc::fstatvfs(file.as_raw_fd(), about.as_mut_ptr()) == 0).then(|| about.assume_init()) };
    let about = about.ok_or_else(io::Error::last_os_error)?;
    Ok(u64::from(about.f_bavail).saturating_mul(about.f_frsize.into()))
}

impl Ids {
    /// Those of the calling thread.
    #[allow(unsafe_code)]
    pub(crate) fn own() -> Self {
        // SAFETY: neither call takes anything, or can fail.
        unsafe { Self { user: libc::geteuid(), group: libc::getegid() } }
    }

    /// Runs `work` on a thread of its own, which has these ids and ends with it.
    pub(crate) fn act<Output: Send>(self, work: impl FnOnce() -> io::Result<Output> + Send) -> io::Result<Output> {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || self.assume().and_then(|()| work()))?;
            thread.join().map_err(|_| io::Error::other("the thread that had another's ids failed"))?
        })
    }

    /// The C library's calls would change every thread. The real user stays ours, so the other cannot signal us.
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    fn assume(self) -> io::Result<()> {
        const KEEP: libc::c_long = -1;
        if Self::own() == self {
            return Ok(());
        }
        // Root's further groups are not the other's. A user namespace may forbid this, and then has none that matter.
        // SAFETY: the list is empty, so the pointer is not read.
        unsafe { libc::syscall(libc::SYS_setgroups, 0, std::ptr::null::<libc::gid_t>()) };
        for (call, id) in [(libc::SYS_setresgid, self.group), (libc::SYS_setresuid, self.user)] {
            // SAFETY: both calls take three integers and touch none of our memory.
            if unsafe { libc::syscall(call, KEEP, id as libc::c_long, KEEP) } != 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    }

    #[cfg(not(target_os = "linux"))]
    fn assume(self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn status_gives_the_innermost_id_the_effective_ids_and_whether_quit_is_caught() {
        let status = ProcStatus("Pid:\t4211\nUid:\t1\t2\t3\t4\nGid:\t5\t6\t7\t8\nNSpid:\t4211\t7\n".into());
        assert_eq!((status.own_pid(), status.ids()), (Some("7"), Some(Ids { user: 2, group: 6 })));
        assert!(ProcStatus("SigCgt:\t2000000181005ccf\n".into()).catches_quit());
        assert!(!ProcStatus("SigCgt:\t2000000181001cc8\n".into()).catches_quit() && !status.catches_quit());
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_process_that_has_ended_is_neither_read_nor_signalled() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let process = Process::open(child.id() as i32).unwrap();
        let identity = process.identity().unwrap();
        assert!(Process::is_running(&identity));
        assert!(!Process::is_running(&identity.replacen(' ', " 1", 1)), "the same id, started at another time");
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(process.status().is_err() && process.send_quit().is_err() && !Process::is_running(&identity));
    }
}
