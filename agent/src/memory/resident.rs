//! How much of a JVM is in memory or swap, and how much of that is its heap.
//!
//! The heap's pages are counted in `pagemap`. Reading `smaps` would keep the JVM from mapping memory for as long as the
//! kernel walks the whole heap, and could not tell the heap from a neighbour that the kernel has merged with it.
//!
//! ZGC's heap is a file in memory. The container pays for all of the file, touched or not, and only once, while the
//! kernel's figures for the process count a page for each of up to three addresses at which it was touched.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tepui_schemas::process_memory::{HEAP_COMMITTED, HEAP_RESIDENT, RESIDENT};

use super::Readings;
use crate::process::Process;

const ZGC_HEAP: &str = "/memfd:java_heap (deleted)";
const SHARED_MEMORY: [&str; 4] = ["/memfd:", "/SYSV", "/dev/zero", "/dev/shm/"];
/// A heap of this size is counted every round. A larger one then waits a second for each [`WALKED_PER_SECOND`] more.
const ALWAYS_WALKED: u64 = 1 << 30;
const WALKED_PER_SECOND: u64 = 128 << 20;
/// If the process changes by more while its heap is counted, the difference of the two figures would mislead.
const STEADY_WITHIN: u64 = 8 << 20;

/// When the heap's pages may next be counted.
#[derive(Default)]
pub(super) struct Pacer(Mutex<Option<Instant>>);

impl Pacer {
    fn allows(&self, bytes: u64, now: Instant) -> bool {
        let mut next = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_due = next.is_none_or(|next| next <= now);
        if is_due {
            *next = Some(now + Duration::from_secs(bytes.saturating_sub(ALWAYS_WALKED) / WALKED_PER_SECOND));
        }
        is_due
    }
}

struct Mapping<'a> {
    addresses: Range<u64>,
    path: &'a str,
}

// f0000000-f5580000 rw-p 00000000 00:00 0
// 40000000000-40008000000 rw-s 00000000 00:01 164116                       /memfd:java_heap (deleted)
fn writable(maps: &str) -> impl Iterator<Item = Mapping<'_>> {
    maps.lines().filter_map(|line| {
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        fields.next().filter(|access| access.starts_with("rw"))?;
        let addresses = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        Some(Mapping { addresses, path: fields.nth(3).unwrap_or("").trim_start() })
    })
}

#[allow(unsafe_code)]
fn page_bytes() -> u64 {
    // SAFETY: sysconf takes an integer and touches none of our memory.
    u64::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096)
}

/// The bytes of `mappings` that are in memory or in swap.
fn touched<'a>(process: &Process, mappings: impl Iterator<Item = &'a Mapping<'a>>) -> io::Result<u64> {
    const PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
    const ENTRY_BYTES: usize = 8;
    const PAGES_AT_ONCE: usize = 8192;
    let (pagemap, page_bytes) = (File::open(process.path("pagemap"))?, page_bytes());
    let (mut buffer, mut pages) = (vec![0; PAGES_AT_ONCE * ENTRY_BYTES], 0);
    for Mapping { addresses, .. } in mappings {
        let end = addresses.end / page_bytes;
        for first in (addresses.start / page_bytes..end).step_by(PAGES_AT_ONCE) {
            let entries = &mut buffer[..PAGES_AT_ONCE.min((end - first) as usize) * ENTRY_BYTES];
            pagemap.read_exact_at(entries, first * ENTRY_BYTES as u64)?;
            let entries = entries.as_chunks().0.iter().map(|entry| u64::from_ne_bytes(*entry));
            pages += entries.filter(|entry| entry & PRESENT_OR_SWAPPED != 0).count() as u64;
        }
    }
    Ok(pages * page_bytes)
}

/// Private and shared bytes. Linux gives them from 4.5 on.
fn totals(process: &Process) -> io::Result<Option<(u64, u64)>> {
    let status = process.status()?;
    let private = status.bytes("RssAnon").map(|bytes| bytes + status.bytes("VmSwap").unwrap_or(0));
    Ok(private.zip(status.bytes("RssShmem")))
}

/// `heap` is the addresses that are reserved for it, if they are known.
pub(super) fn read(process: &Process, heap: Option<Range<u64>>, pacer: &Pacer, into: &mut Readings) -> io::Result<()> {
    let maps = process.read("maps")?;
    let Some((private, shared)) = totals(process)? else { return Ok(()) };
    if maps.contains(ZGC_HEAP) {
        // Without the file's size no figure would be right.
        let Some((file, _)) = process.open_files().find(|(_, target)| target.as_os_str() == ZGC_HEAP) else {
            return Ok(());
        };
        let heap = fs::metadata(file)?.blocks() * 512;
        let is_other = |path: &str| path != ZGC_HEAP && SHARED_MEMORY.iter().any(|start| path.starts_with(start));
        let others: Vec<_> = writable(&maps).filter(|mapping| is_other(mapping.path)).collect();
        let others = if others.is_empty() { 0 } else { touched(process, others.iter())? };
        into.add(RESIDENT, Some(private + heap + others));
        into.add(HEAP_RESIDENT, Some(heap));
        into.add(HEAP_COMMITTED, Some(heap));
        return Ok(());
    }
    into.add(RESIDENT, Some(private + shared));
    let Some(heap) = heap else { return Ok(()) };
    let within = |Mapping { addresses, path }| Mapping {
        addresses: addresses.start.max(heap.start)..addresses.end.min(heap.end),
        path,
    };
    let parts: Vec<_> = writable(&maps).map(within).filter(|part| !part.addresses.is_empty()).collect();
    let committed = parts.iter().map(|part| part.addresses.end - part.addresses.start).sum();
    into.add(HEAP_COMMITTED, Some(committed));
    // Explicit huge pages and mapped files are not in `resident`, so they are not in its heap's part either.
    let anonymous = parts.iter().filter(|part| !part.path.starts_with('/'));
    if pacer.allows(committed, Instant::now())
        && let Ok(bytes) = touched(process, anonymous)
        && totals(process)?.is_some_and(|(after, _)| after.abs_diff(private) <= STEADY_WITHIN)
    {
        into.add(HEAP_RESIDENT, Some(bytes.min(private)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_heap_is_counted_less_often() {
        let start = Instant::now();
        let counted = |gibibytes: u64| {
            let pacer = Pacer::default();
            (0..20).filter(|round| pacer.allows(gibibytes << 30, start + Duration::from_secs(30 * round))).count()
        };
        assert_eq!([1, 4, 32].map(counted), [20, 20, 3]);
    }
}
