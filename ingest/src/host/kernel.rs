//! Names addresses in the kernel. It is loaded elsewhere at each boot, and each of its modules at each load.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::{Absence, FileMark, HostFiles, RecordedHost, is_plain_file};

/// The path that perf gives the kernel.
pub(crate) const KERNEL: &str = "[kernel.kallsyms]";
/// The kernel takes some tens of milliseconds to list its symbols, and only those of modules change.
const LISTING_LIFETIME: Duration = Duration::from_secs(60);
/// Symbols by which perf says where the kernel starts and ends.
const LANDMARKS: [&str; 5] = ["_text", "_stext", "_etext", "_edata", "_end"];
/// The letters of functions: global, local, then weak.
const BINDINGS: [&str; 4] = ["T", "t", "W", "w"];

/// Where a recording says that the kernel and its modules were.
#[derive(Default)]
pub(crate) struct KernelLayout {
    core: Option<Core>,
    /// By their starts, with their ends and names.
    modules: BTreeMap<u64, (u64, String)>,
}

struct Core {
    landmark: String,
    landmark_address: u64,
    end: u64,
    mark: FileMark,
}

impl KernelLayout {
    // [kernel.kallsyms]_text    /lib/modules/6.1.0/kernel/fs/xfs/xfs.ko.xz    [xfs]
    pub(crate) fn add(&mut self, path: &str, addresses: Range<u64>, file_offset: u64, mark: FileMark) {
        if let Some(landmark) = path.strip_prefix(KERNEL) {
            self.core =
                Some(Core { landmark: landmark.into(), landmark_address: file_offset, end: addresses.end, mark });
        } else {
            let name = path.rsplit('/').next().and_then(|file| file.split(".ko").next()).unwrap_or(path);
            self.modules.insert(addresses.start, (addresses.end, name.trim_matches(['[', ']']).replace('-', "_")));
        }
    }
}

/// The functions in the text of `/proc/kallsyms`.
#[derive(Default)]
pub(super) struct Listing {
    /// In order. Each has its address, its place in [`BINDINGS`], and the place of its name in `names`.
    functions: Vec<(u64, usize, Range<usize>)>,
    names: String,
    /// From the first function that is not a module's to the last.
    core: Range<u64>,
    landmarks: HashMap<&'static str, u64>,
}

impl Listing {
    // ffffffff816c9a60 T vfs_read
    // ffffffffc0a01000 t xfs_trim_extents	[xfs]
    fn parse(text: &str) -> Self {
        let mut listing = Self { core: Range { start: u64::MAX, end: 0 }, ..Self::default() };
        for line in text.lines() {
            let mut words = line.split_ascii_whitespace();
            let (Some(address), Some(kind), Some(name)) = (words.next(), words.next(), words.next()) else { continue };
            // A user who may not see addresses gets zeros.
            let Ok(address @ 1..) = u64::from_str_radix(address, 16) else { continue };
            listing.landmarks.extend(LANDMARKS.into_iter().find(|&landmark| landmark == name).map(|it| (it, address)));
            let Some(binding) = BINDINGS.iter().position(|&function| function == kind) else { continue };
            if words.next().is_none() {
                listing.core = listing.core.start.min(address)..listing.core.end.max(address);
            }
            listing.functions.push((address, binding, listing.names.len()..listing.names.len() + name.len()));
            listing.names.push_str(name);
        }
        listing.functions.sort_by_key(|&(address, ..)| address);
        listing
    }

    fn read(path: &Path) -> Self {
        Self::parse(&fs::read_to_string(path).unwrap_or_default())
    }

    /// `code` is that of the core or of a module, and holds the address.
    fn function(&self, address: u64, code: &Range<u64>) -> Option<&str> {
        let earlier = &self.functions[..self.functions.partition_point(|&(start, ..)| start <= address)];
        let start = earlier.last().map(|&(start, ..)| start).filter(|start| code.contains(start))?;
        let aliases = earlier[earlier.partition_point(|&(other, ..)| other < start)..].iter();
        // Perf takes the global name, then that with the fewest underscores in front, then the longest.
        let underscores = |name: &str| name.len() - name.trim_start_matches('_').len();
        let aliases = aliases.map(|(_, binding, name)| (binding, &self.names[name.clone()]));
        aliases.min_by_key(|&(binding, name)| (binding, underscores(name), Reverse(name.len()))).map(|(_, name)| name)
    }
}

/// The symbols of a recording's kernel.
pub(crate) struct KernelSymbols {
    listing: Arc<Listing>,
    /// From the recording's addresses to the listing's.
    shift: u64,
    /// Those that are still where they were.
    modules: Vec<Range<u64>>,
}

impl KernelSymbols {
    pub(crate) fn symbol(&self, address: u64) -> Option<&str> {
        let address = address.wrapping_add(self.shift);
        let code = [&self.listing.core].into_iter().chain(&self.modules).find(|code| code.contains(&address))?;
        self.listing.function(address, code)
    }
}

impl HostFiles {
    /// `listed_id` is the build id that the recording lists for [`KERNEL`].
    pub(crate) fn kernel(
        &self,
        layout: &KernelLayout,
        listed_id: Option<&str>,
        host: RecordedHost,
    ) -> Result<KernelSymbols, Absence> {
        let core = layout.core.as_ref().filter(|core| core.landmark_address > 0).ok_or(Absence::KernelHidden)?;
        let build_id = if let FileMark::BuildId(id) = &core.mark { Some(id.as_str()) } else { listed_id };
        self.running_kernel(core, layout, build_id, host).or_else(|absence| {
            // Perf keeps a copy of the listing under the build id. Its modules are those of whichever boot that was.
            let path = self.in_perf_cache(build_id, "kallsyms").filter(|path| is_plain_file(path));
            let listing = path.map(|path| Listing::read(&path)).unwrap_or_default();
            let shift = listing.landmarks.get(&*core.landmark).ok_or(absence)?.wrapping_sub(core.landmark_address);
            Ok(KernelSymbols { listing: Arc::new(listing), shift, modules: Vec::new() })
        })
    }

    fn running_kernel(
        &self,
        core: &Core,
        layout: &KernelLayout,
        build_id: Option<&str>,
        host: RecordedHost,
    ) -> Result<KernelSymbols, Absence> {
        let is_same_build = match build_id.zip(running_build_id()) {
            Some((recorded, running)) => Some(recorded == running),
            None => host.has_this_kernel(),
        };
        if is_same_build == Some(false) {
            return Err(Absence::OtherKernel);
        }
        let listing = self.running_listing();
        let landmark = *listing.landmarks.get(&*core.landmark).ok_or(Absence::KernelHidden)?;
        let has_same_size = || listing.landmarks.values().any(|&address| address == core.end);
        if landmark != core.landmark_address || !is_same_build.unwrap_or_else(has_same_size) {
            return Err(Absence::OtherKernel);
        }
        let loaded = fs::read_to_string("/proc/modules").unwrap_or_default();
        Ok(KernelSymbols { listing, shift: 0, modules: unmoved_modules(layout, &loaded) })
    }

    pub(super) fn running_listing(&self) -> Arc<Listing> {
        let mut kept = self.0.kernel.lock().unwrap_or_else(PoisonError::into_inner);
        kept.take_if(|(read, _)| read.elapsed() > LISTING_LIFETIME);
        kept.get_or_insert_with(|| (Instant::now(), Arc::new(Listing::read(Path::new("/proc/kallsyms"))))).1.clone()
    }
}

// xfs 2027520 1 - Live 0xffffffffc0a00000
fn unmoved_modules(layout: &KernelLayout, loaded: &str) -> Vec<Range<u64>> {
    let unmoved = |line: &str| {
        let mut words = line.split(' ');
        let (name, start) = (words.next()?, words.nth(4)?.strip_prefix("0x")?);
        let (&start, (end, recorded)) = layout.modules.get_key_value(&u64::from_str_radix(start, 16).ok()?)?;
        (recorded == name).then_some(start..*end)
    };
    loaded.lines().filter_map(unmoved).collect()
}

fn running_build_id() -> Option<String> {
    // The end of the header of an ELF note of the type NT_GNU_BUILD_ID. Its size comes just before.
    const NOTE: &[u8] = b"\x03\0\0\0GNU\0";
    let notes = fs::read("/sys/kernel/notes").ok()?;
    let (before, note) = notes.split_at(memchr::memmem::find(&notes, NOTE)?);
    note[NOTE.len()..].get(..u32::from_le_bytes(*before.last_chunk()?) as usize).map(hex::encode)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_is_named_only_while_it_is_where_it_was() {
        let listing = "1000 T _text\n1000 T start\n1100 t __alias\n1100 T vfs_read\n1200 T _etext\n1300 D data\n\
                       5000 t trim\t[xfs]\n6000 t mount\t[fuse]\n7010 t send\t[nf_nat]\n";
        let mut layout = KernelLayout::default();
        layout.add("/lib/modules/6.1.0/xfs.ko.xz", 0x5000..0x5800, 0, FileMark::None);
        layout.add("[ext4]", 0x6000..0x6800, 0, FileMark::None);
        layout.add("/lib/modules/6.1.0/nf-nat.ko", 0x7000..0x7800, 0, FileMark::None);
        let loaded = "xfs 1 1 - Live 0x5000\nfuse 1 1 - Live 0x6000\nnf_nat 1 0 a,b, Live 0x7000 (E)\n";
        let modules = unmoved_modules(&layout, loaded);
        let kernel = KernelSymbols { listing: Arc::new(Listing::parse(listing)), shift: 0, modules };
        let names = [0xfff, 0x1001, 0x1150, 0x1350, 0x5004, 0x6004, 0x7004, 0x7014].map(|at| kernel.symbol(at));
        assert_eq!(names, [None, Some("start"), Some("vfs_read"), None, Some("trim"), None, None, Some("send")]);
    }
}
