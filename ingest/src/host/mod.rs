//! The files of this host that name a recording's addresses: binaries, the kernel's symbols and perf maps.
//!
//! A wrong name is worse than none, so each is used only if it can be shown to be the one that was recorded.

mod binaries;
mod kernel;
mod perf_map;
mod preload;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use tepui_schemas::Timestamp;

pub use self::binaries::HostBinary;
pub(crate) use self::binaries::{FileMark, LocalBinary, VDSO, WantedBinary};
pub(crate) use self::kernel::{KERNEL, KernelLayout};
pub(crate) use self::perf_map::JitProcess;
pub(crate) use self::preload::{Preloader, Symbols};

/// Permission to open the files that a recording names. Never give it for an upload, which could name any.
///
/// Its clones share a cache of the latest binaries, so keep one for a series of recordings.
#[derive(Clone)]
pub struct HostFiles(Arc<Shared>);

struct Shared {
    /// Where perf keeps a copy of each binary that it has sampled.
    perf_cache: Option<PathBuf>,
    /// Binaries that the user gave, by build id.
    given: BTreeMap<String, PathBuf>,
    /// The latest first.
    binaries: Mutex<VecDeque<Arc<LocalBinary>>>,
    kernel: Mutex<Option<(Instant, Arc<kernel::Listing>)>>,
}

impl Default for HostFiles {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for HostFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostFiles").finish_non_exhaustive()
    }
}

impl HostFiles {
    pub fn new() -> Self {
        Self::with_binaries(BTreeMap::new())
    }

    /// Also looks in `given`, by build id, for a recording that is read away from its host.
    pub fn with_binaries(given: BTreeMap<String, PathBuf>) -> Self {
        Self::with_home(std::env::home_dir().as_deref(), given)
    }

    pub(crate) fn with_home(home: Option<&Path>, given: BTreeMap<String, PathBuf>) -> Self {
        let perf_cache = home.map(|home| home.join(".debug"));
        Self(Arc::new(Shared { perf_cache, given, binaries: Mutex::default(), kernel: Mutex::default() }))
    }

    /// When this host started.
    pub(crate) fn boot(&self) -> Option<Timestamp> {
        let seconds = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
        Some(Timestamp::now().minus(Duration::try_from_secs_f64(seconds).ok()?))
    }

    // ~/.debug/.build-id/3f/9a61c2/elf
    fn in_perf_cache(&self, build_id: Option<&str>, name: &str) -> Option<PathBuf> {
        Some(by_build_id(self.0.perf_cache.as_ref()?, build_id?)?.join(name))
    }
}

/// `None` for an id that is not GNU's.
fn by_build_id(folder: &Path, build_id: &str) -> Option<PathBuf> {
    let (first, rest) = build_id.split_at_checked(2).filter(|_| build_id.bytes().all(|it| it.is_ascii_hexdigit()))?;
    Some(folder.join(".build-id").join(first).join(rest))
}

/// What a recording says of the host that made it. One that perf did not finish says nothing.
#[derive(Clone, Copy)]
pub(crate) struct RecordedHost<'a> {
    pub(crate) name: Option<&'a str>,
    pub(crate) kernel_release: Option<&'a str>,
}

impl RecordedHost<'_> {
    fn is_this(self) -> Option<bool> {
        self.name.map(|name| is_setting("hostname", name))
    }

    fn has_this_kernel(self) -> Option<bool> {
        Some(self.is_this()? && is_setting("osrelease", self.kernel_release?))
    }
}

fn is_setting(setting: &str, value: &str) -> bool {
    fs::read_to_string(Path::new("/proc/sys/kernel").join(setting)).is_ok_and(|own| own.trim_end() == value)
}

/// Why some code has no names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum Absence {
    #[error(
        "this host has no such file; read the recording where it was made, or use tepui symbols add if it has build ids"
    )]
    NoFile,
    #[error("the file here is another build; use tepui symbols add with the one that was recorded")]
    OtherBuild,
    #[error(
        "the recording has no sure build id for it, and the file here may not be the one that ran; record with \
         --buildid-mmap"
    )]
    Unverified,
    #[error("{0}")]
    Unreadable(String),
    #[error("the recording is from another kernel or another boot; read it where it was made, before a restart")]
    OtherKernel,
    #[error("its addresses are hidden; record and read as root, or lower kernel.kptr_restrict")]
    KernelHidden,
    #[error("its perf map is on the host that made the recording; read the recording there")]
    OtherHost,
    #[error(
        "it has no perf map; give node --perf-basic-prof, or java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
    )]
    NoPerfMap,
    #[error("its perf map was not written while it ran, so it is another process's")]
    OtherPerfMap,
}

/// Opening a pipe or a device could wait for ever, and so could reading a file of `/proc`, which has no size.
fn is_plain_file(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|about| about.is_file() && about.len() > 0)
}

fn modified(about: &Metadata) -> Timestamp {
    about.modified().map_or_else(|_| Timestamp::now(), |time| DateTime::<Utc>::from(time).into())
}
