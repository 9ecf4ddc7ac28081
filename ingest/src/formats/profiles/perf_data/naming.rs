//! Names locations by the files of this host, if the caller allows that. Otherwise they keep build id and offset.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use tepui_schemas::{Frame, FrameKind};

use super::clock::Clock;
use super::facts::Facts;
use super::gaps::Gaps;
use super::processes::{Location, MappedFile, Processes};
use crate::formats::profiles::{TRUNCATED, perf, symbols};
use crate::host::{
    Absence, FileMark, HostFiles, JitProcess, LocalBinary, Preloader, RecordedHost, Symbols, WantedBinary,
};
use crate::sink::Sink;

/// Each keeps files open until the recording ends. Later ones are looked for again for each profile.
const HELD_BINARIES: usize = 100;

/// All that is known of a recording so far.
#[derive(Clone, Copy)]
pub(super) struct Recorded<'a> {
    pub(super) facts: &'a Facts,
    pub(super) processes: &'a Processes,
    pub(super) clock: &'a Clock,
}

impl<'a> Recorded<'a> {
    fn host(self) -> RecordedHost<'a> {
        RecordedHost { name: self.facts.host_name.as_deref(), kernel_release: self.facts.kernel_release.as_deref() }
    }

    /// Perf lists the build ids that it finds under each path when it ends. So a listed one says nothing of a file
    /// that shared its path with another, or that was replaced while perf ran.
    fn build_id(self, file: &'a MappedFile, host: Option<&HostFiles>) -> Option<&'a str> {
        let was_replaced = |host: &HostFiles| {
            let mapped = self.clock.no_later_than(file.first_mapped);
            host.changed_between(&file.path, mapped, self.clock.end_of_file(), self.host())
        };
        match (&file.mark, self.facts.build_ids(&file.path)) {
            (FileMark::BuildId(id), _) => Some(id),
            (_, [id]) if !file.shares_path && !host.is_some_and(was_replaced) => Some(id),
            _ => None,
        }
    }
}

pub(super) struct Namer {
    host: Option<HostFiles>,
    /// By the file's position, and by whether it was known to share its path.
    binaries: HashMap<(u32, bool), Result<Arc<LocalBinary>, Absence>>,
    preloader: Option<Preloader>,
    has_seen_kernel: bool,
}

impl Namer {
    pub(super) fn new(host: Option<HostFiles>) -> Self {
        Self { preloader: host.clone().map(Preloader::new), host, binaries: HashMap::default(), has_seen_kernel: false }
    }

    /// Call as locations are first seen. A binary in a container can be found only while its process runs.
    pub(super) fn prepare(&mut self, locations: &[Location], recorded: Recorded) {
        for location in locations {
            match *location {
                Location::File(file, _) if self.binaries.len() < HELD_BINARIES => drop(self.binary(file, recorded)),
                Location::Kernel(_) if !self.has_seen_kernel => {
                    self.has_seen_kernel = true;
                    self.preload(Symbols::OfKernel);
                }
                _ => {}
            }
        }
    }

    fn preload(&self, symbols: Symbols) {
        if let Some(preloader) = &self.preloader {
            preloader.load(symbols);
        }
    }

    /// The binary at a position in [`Processes::files`]. `None` if host files are not allowed.
    pub(super) fn binary(&mut self, position: u32, recorded: Recorded) -> Option<Result<Arc<LocalBinary>, Absence>> {
        let (host, file) = (self.host.as_ref()?, &recorded.processes.files[position as usize]);
        if let Some(known) = self.binaries.get(&(position, file.shares_path)) {
            return Some(known.clone());
        }
        let found = host.binary(&WantedBinary {
            path: &file.path,
            build_id: recorded.build_id(file, Some(host)),
            mark: &file.mark,
            pids: file.pids,
            mapped_by: recorded.clock.no_later_than(file.first_mapped),
            host: recorded.host(),
        });
        if self.binaries.len() < HELD_BINARIES {
            self.binaries.insert((position, file.shares_path), found.clone());
            if let Ok(binary) = &found {
                self.preload(Symbols::OfBinary(binary.clone()));
            }
        }
        Some(found)
    }

    /// The frames of each location, outermost first.
    pub(super) fn name(
        &mut self,
        locations: &[Location],
        recorded: Recorded,
        gaps: &mut Gaps,
        sink: &mut Sink,
    ) -> Vec<Vec<Frame>> {
        let mut frames = vec![Vec::new(); locations.len()];
        // Each has addresses, and their positions in `frames`.
        let (mut files, mut jits, mut kernel) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (position, &location) in locations.iter().enumerate() {
            match location {
                Location::File(file, offset) => files.entry(file).or_default().push((offset, position)),
                Location::Jit(jit, address) => jits.entry(jit).or_default().push((address, position)),
                Location::Kernel(address) => kernel.push((address, position)),
                Location::Unknown => frames[position].push(symbols::frame("", "", FrameKind::Unmarked)),
                Location::Truncated => frames[position].push(Frame::named(TRUNCATED)),
            }
        }
        for (file, offsets) in files {
            self.name_in_file(file, &offsets, &mut frames, recorded, gaps, sink);
        }
        for (jit, mut addresses) in jits {
            addresses.sort_unstable();
            self.name_in_jit(jit, &addresses, &mut frames, recorded, gaps);
        }
        if !kernel.is_empty() {
            self.name_in_kernel(&kernel, &mut frames, recorded, gaps);
        }
        frames
    }

    fn name_in_file(
        &mut self,
        position: u32,
        offsets: &[(u64, usize)],
        frames: &mut [Vec<Frame>],
        recorded: Recorded,
        gaps: &mut Gaps,
        sink: &mut Sink,
    ) {
        let file = &recorded.processes.files[position as usize];
        let binary = gaps.unless_absent(&file.path, self.binary(position, recorded));
        let sites = binary.as_ref().map(|binary| binary.sites(offsets.iter().map(|&(offset, _)| offset)));
        let mut sites = gaps.unless_absent(&file.path, sites).unwrap_or_default().into_iter();
        let build_id = binary
            .as_ref()
            .map(|local| local.binary.build_id())
            .or_else(|| recorded.build_id(file, self.host.as_ref()))
            .unwrap_or("");
        let kind = perf::kind_of_module(file.path.as_bytes());
        for &(offset, position) in offsets {
            let unnamed = symbols::unnamed_frame(&file.path, kind, build_id, offset);
            let sites = sites.next().unwrap_or_default();
            frames[position] = match sites.last() {
                // `perf inject --jit` makes a binary of each method.
                Some(site) if kind == FrameKind::Jit => vec![symbols::frame(&site.name, "", kind)],
                _ => tepui_symbols::frames(&sites, &unnamed),
            };
        }
        if let Some(listed) = binary.as_ref().and_then(|binary| binary.listed()).filter(|_| kind != FrameKind::Jit) {
            sink.add_binary(listed);
        }
    }

    fn name_in_jit(
        &self,
        position: u32,
        addresses: &[(u64, usize)],
        frames: &mut [Vec<Frame>],
        recorded: Recorded,
        gaps: &mut Gaps,
    ) {
        let (jit, clock) = (&recorded.processes.jits[position as usize], recorded.clock);
        let found = self.host.as_ref().map(|host| {
            let process = JitProcess {
                pid: jit.pid,
                started_after: jit.started.zip(host.boot()).map(|(time, boot)| clock.no_earlier_than(time, boot)),
                seen_by: clock.no_later_than(jit.first_mapped),
                ended_by: jit.ended.map(|time| clock.no_later_than(Some(time))),
                host: recorded.host(),
            };
            host.jit_symbols(&process, &Vec::from_iter(addresses.iter().map(|&(address, _)| address)))
        });
        let mut found = gaps.unless_absent(&format!("process {}", jit.pid), found).unwrap_or_default().into_iter();
        let mut last = (None, perf::jit_frames(""));
        for &(_, position) in addresses {
            let symbol = found.next().flatten();
            if symbol != last.0 {
                last = (symbol.clone(), perf::jit_frames(symbol.as_deref().unwrap_or("")));
            }
            frames[position].clone_from(&last.1);
        }
    }

    fn name_in_kernel(
        &self,
        addresses: &[(u64, usize)],
        frames: &mut [Vec<Frame>],
        recorded: Recorded,
        gaps: &mut Gaps,
    ) {
        let (layout, listed_id) = (&recorded.processes.kernel, recorded.facts.build_ids(crate::host::KERNEL).first());
        let found = self.host.as_ref().map(|host| host.kernel(layout, listed_id.map(String::as_str), recorded.host()));
        let kernel = gaps.unless_absent("the kernel", found);
        for &(address, position) in addresses {
            let symbol = recorded.processes.kernel_symbol(address).or_else(|| kernel.as_ref()?.symbol(address));
            frames[position].push(match symbol {
                Some(symbol) => symbols::frame(symbol, "", FrameKind::Kernel),
                None => symbols::frame("", crate::host::KERNEL, FrameKind::Kernel),
            });
        }
    }
}
