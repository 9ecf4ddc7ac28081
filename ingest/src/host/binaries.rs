//! Finds the binary that a recording has mapped, and its debug file.

use std::fs::{self, File, Metadata};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tepui_schemas::Timestamp;
use tepui_symbols::{Binary, Names, Site};

use super::{Absence, HostFiles, RecordedHost, by_build_id, is_plain_file, modified};

/// The path that perf gives the library which the kernel maps into every process.
pub(crate) const VDSO: &str = "[vdso]";
const DEBUG_FILES: &str = "usr/lib/debug";
/// Each keeps up to three files open.
const CACHED_BINARIES: usize = 64;
/// Of their files. What has been read of a binary's symbols stays in memory with it.
const CACHED_BYTES: u64 = 128 << 20;
/// An mtime is taken from a clock that moves in ticks, and an archive keeps it only to the second.
const MTIME_PRECISION: Duration = Duration::from_secs(1);

/// A binary of this host that had samples.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostBinary {
    pub build_id: String,
    /// Where it was found, which may be under `/proc` or in perf's cache.
    pub path: PathBuf,
    pub debug_path: Option<PathBuf>,
}

/// What the kernel said of a file when it was mapped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FileMark {
    BuildId(String),
    /// The generation tells a new file from a deleted one that had the same number. It is 0 if unknown.
    Inode {
        number: u64,
        generation: u64,
    },
    None,
}

impl FileMark {
    pub(crate) fn inode(&self) -> Option<u64> {
        if let Self::Inode { number, .. } = self { Some(*number) } else { None }
    }
}

pub(crate) struct WantedBinary<'a> {
    pub(crate) path: &'a str,
    pub(crate) build_id: Option<&'a str>,
    pub(crate) mark: &'a FileMark,
    /// Of processes that mapped it.
    pub(crate) pids: [i32; 2],
    /// A file that was changed after this is not the one.
    pub(crate) mapped_by: Timestamp,
    pub(crate) host: RecordedHost<'a>,
}

impl WantedBinary<'_> {
    /// For a recording with no build id.
    fn is_unchanged(&self, file: &File, about: &Metadata) -> bool {
        let is_same_inode = match *self.mark {
            FileMark::Inode { number, generation: 0 } => about.ino() == number,
            FileMark::Inode { number, generation } => {
                about.ino() == number && inode_generation(file).is_none_or(|own| own == generation as u32)
            }
            _ => self.host.is_this() == Some(true),
        };
        is_same_inode && self.host.is_this() != Some(false) && modified(about) <= self.mapped_by.plus(MTIME_PRECISION)
    }

    /// Perf keeps the first 20 bytes of an id.
    fn has_build_id(&self, found: &str) -> bool {
        self.build_id.is_some_and(|recorded| recorded == found.get(..40).unwrap_or(found))
    }
}

/// The path, the inode, the size and the mtime.
type Stamp = (PathBuf, u64, u64, Timestamp);

pub(crate) struct LocalBinary {
    pub(crate) binary: Binary,
    /// The binary's, then its debug file's. The vDSO has none.
    stamps: Vec<Stamp>,
    names: Mutex<Option<Result<Names, Absence>>>,
}

impl LocalBinary {
    /// Those at each of `offsets`, outermost first.
    pub(crate) fn sites(&self, offsets: impl Iterator<Item = u64>) -> Result<Vec<Vec<Site>>, Absence> {
        self.with_names(|names| offsets.map(|offset| names.sites(offset).map_err(unreadable)).collect())
    }

    /// They are read at the first call.
    pub(super) fn with_names<T>(&self, ask: impl FnOnce(&Names) -> Result<T, Absence>) -> Result<T, Absence> {
        let mut names = self.names.lock().unwrap_or_else(PoisonError::into_inner);
        // Only the parts with samples are parsed, which takes under half of what all would.
        let is_too_large = |free| self.binary.memory_for_names() / 2 > free;
        if names.is_none() && tepui_heap::available_memory().is_some_and(is_too_large) {
            return Err(unreadable("its symbols are too large for the memory that is free; use tepui symbols add"));
        }
        ask(names.get_or_insert_with(|| self.binary.names().map_err(unreadable)).as_ref().map_err(Clone::clone)?)
    }

    pub(crate) fn listed(&self) -> Option<HostBinary> {
        let mut paths = self.stamps.iter().map(|(path, ..)| path.clone());
        Some(HostBinary { build_id: self.binary.build_id().into(), path: paths.next()?, debug_path: paths.next() })
    }

    fn bytes(&self) -> u64 {
        self.stamps.iter().map(|&(_, _, bytes, _)| bytes).sum()
    }
}

fn unreadable(error: impl ToString) -> Absence {
    Absence::Unreadable(error.to_string())
}

impl HostFiles {
    pub(crate) fn binary(&self, wanted: &WantedBinary) -> Result<Arc<LocalBinary>, Absence> {
        let own_vdso = (wanted.path == VDSO).then(own_vdso).flatten().filter(|own| match wanted.build_id {
            Some(_) => wanted.has_build_id(own.build_id()),
            None => wanted.host.has_this_kernel() == Some(true),
        });
        if let Some(binary) = own_vdso {
            return Ok(Arc::new(LocalBinary { binary, stamps: Vec::new(), names: Mutex::default() }));
        }
        let mut first_absence = None;
        for (root, path) in self.places(wanted).into_iter().filter(|(_, path)| is_plain_file(path)) {
            let may_be_wanted =
                |file: &File, about: &Metadata| wanted.build_id.is_some() || wanted.is_unchanged(file, about);
            let absence = match open(&path, may_be_wanted) {
                Ok((binary, stamp)) if wanted.build_id.is_none() || wanted.has_build_id(binary.build_id()) => {
                    let debug_file = self.debug_file(&binary, &root, recorded_path(wanted));
                    return Ok(self.cached(binary, stamp, debug_file));
                }
                Ok(_) => Absence::OtherBuild,
                Err(absence) => absence,
            };
            // What a process runs now says nothing about the library that is wanted.
            first_absence = first_absence.or(Some(absence).filter(|_| !path.ends_with("exe")));
        }
        Err(first_absence.unwrap_or(Absence::NoFile))
    }

    /// Whether the recording's host is this one, and the file at `path` was last written between those dates.
    pub(crate) fn changed_between(&self, path: &str, from: Timestamp, to: Timestamp, host: RecordedHost) -> bool {
        let is_between = |about: Metadata| (from.plus(MTIME_PRECISION)..=to).contains(&modified(&about));
        path.starts_with('/') && fs::metadata(path).is_ok_and(is_between) && host.is_this() == Some(true)
    }

    /// Where it may be, each with the root of the file system that its debug file may be in.
    fn places(&self, wanted: &WantedBinary) -> Vec<(PathBuf, PathBuf)> {
        let (own_root, mut places) = (PathBuf::from("/"), Vec::new());
        if let Some(path) = recorded_path(wanted) {
            places.push((own_root.clone(), own_root.join(path)));
            for pid in wanted.pids.into_iter().filter(|_| wanted.host.is_this() != Some(false)) {
                // A process may be in a container, or run a program that has since been deleted.
                let root = PathBuf::from(format!("/proc/{pid}/root"));
                places.push((root.clone(), root.join(path)));
                if wanted.build_id.is_some() || wanted.mark.inode().is_some() {
                    places.push((root.clone(), root.with_file_name("exe")));
                }
            }
        }
        let copies = ["elf", "vdso"].into_iter().filter_map(|name| self.in_perf_cache(wanted.build_id, name));
        let linked = wanted.build_id.and_then(|id| by_build_id(&own_root.join(DEBUG_FILES), id));
        let given = wanted.build_id.and_then(|id| self.0.given.get(id)).cloned();
        places.extend(given.into_iter().chain(copies).chain(linked).map(|path| (own_root.clone(), path)));
        places
    }

    /// Looks where GDB does, and in perf's cache. `path` is the binary's, from `root`.
    fn debug_file(&self, binary: &Binary, root: &Path, path: Option<&Path>) -> Option<(Binary, Stamp)> {
        if binary.has_lines() || !binary.states_build_id() {
            return None;
        }
        let by_id =
            |root: &Path| Some(by_build_id(&root.join(DEBUG_FILES), binary.build_id())?.with_extension("debug"));
        let mut places = Vec::from_iter(by_id(root).into_iter().chain(by_id(Path::new("/"))));
        places.extend(self.in_perf_cache(Some(binary.build_id()), "debug"));
        if let Some((link, folder)) = binary.debug_link().zip(path.and_then(Path::parent)) {
            let folders = [root.join(folder), root.join(folder).join(".debug"), root.join(DEBUG_FILES).join(folder)];
            places.extend(folders.map(|folder| folder.join(&link)));
        }
        let found = places.iter().filter(|path| is_plain_file(path)).filter_map(|path| open(path, |_, _| true).ok());
        // A link may have the binary's own name.
        found.filter(|(it, _)| it.is_debug_file() || it.has_lines()).find(|(it, _)| it.build_id() == binary.build_id())
    }

    fn cached(&self, binary: Binary, stamp: Stamp, debug_file: Option<(Binary, Stamp)>) -> Arc<LocalBinary> {
        let (binary, stamps) = match debug_file {
            Some((debug_file, debug_stamp)) => (binary.with_debug_file(debug_file), vec![stamp, debug_stamp]),
            None => (binary, vec![stamp]),
        };
        let mut cache = self.0.binaries.lock().unwrap_or_else(PoisonError::into_inner);
        let known = cache.iter().position(|it| it.stamps == stamps && it.binary.build_id() == binary.build_id());
        let local = known.and_then(|position| cache.remove(position)).unwrap_or_else(|| {
            Arc::new(LocalBinary { binary: binary.with_local_supplement(), stamps, names: Mutex::default() })
        });
        if local.bytes() <= CACHED_BYTES {
            cache.push_front(local.clone());
        }
        while cache.len() > CACHED_BINARIES || cache.iter().map(|it| it.bytes()).sum::<u64>() > CACHED_BYTES {
            cache.pop_back();
        }
        local
    }
}

/// From the root. `None` for what is not a file, such as `[vdso]`.
fn recorded_path<'a>(wanted: &WantedBinary<'a>) -> Option<&'a Path> {
    Path::new(wanted.path.trim_end_matches(" (deleted)")).strip_prefix("/").ok()
}

fn open(path: &Path, may_be_wanted: impl Fn(&File, &Metadata) -> bool) -> Result<(Binary, Stamp), Absence> {
    let failed = |cause: &dyn std::fmt::Display| unreadable(format_args!("{}: {cause}", path.display()));
    let file = File::open(path).map_err(|error| failed(&error))?;
    let about = file.metadata().map_err(|error| failed(&error))?;
    if !may_be_wanted(&file, &about) {
        return Err(Absence::Unverified);
    }
    let binary = Binary::of_file(path, file).map_err(|fault| failed(&fault))?;
    Ok((binary, (path.into(), about.ino(), about.len(), modified(&about))))
}

// 7ffd3c5f2000-7ffd3c5f4000 r-xp 00000000 00:00 0    [vdso]
fn own_vdso() -> Option<Binary> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let (start, end) = maps.lines().find(|line| line.ends_with(VDSO))?.split(' ').next()?.split_once('-')?;
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    let (mut image, mut copy) = (vec![0; end.checked_sub(start)? as usize], tempfile::tempfile().ok()?);
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, start).ok()?;
    copy.write_all(&image).ok()?;
    Binary::of_file(Path::new(VDSO), copy).ok()
}

/// `None` where the file system does not tell.
#[allow(unsafe_code)]
fn inode_generation(file: &File) -> Option<u32> {
    #[cfg(target_os = "linux")]
    {
        let mut generation: libc::c_long = 0;
        // SAFETY: the descriptor is open, and the call writes at most one `long` through the pointer.
        if unsafe { libc::ioctl(std::os::fd::AsRawFd::as_raw_fd(file), libc::FS_IOC_GETVERSION, &raw mut generation) }
            == 0
        {
            return Some(generation as u32);
        }
    }
    None
}
