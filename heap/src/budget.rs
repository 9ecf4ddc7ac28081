//! How much memory an analysis needs, and how much there is.

use std::fs::read_to_string;
use std::path::Path;

use crate::error::{Error, Result};

/// At the peak, which is while dominators are found.
const OBJECT_BYTES: u64 = 36;
const SLOT_BYTES: u64 = 8;
const MOST_OBJECTS: u64 = 2_000_000_000;
/// Objects and slots together, which are counted in 32 bits.
const MOST_ENTRIES: u64 = 4_000_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    pub(crate) objects: u64,
    pub(crate) slots: u64,
    /// Names, and whatever else a reader holds.
    pub(crate) other_bytes: u64,
}

impl Load {
    fn bytes(self) -> u64 {
        let graph = self.objects.saturating_mul(OBJECT_BYTES).saturating_add(self.slots.saturating_mul(SLOT_BYTES));
        graph.saturating_add(self.other_bytes)
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            objects: self.objects + other.objects,
            slots: self.slots + other.slots,
            other_bytes: self.other_bytes + other.other_bytes,
        }
    }

    /// `scale` is how much larger the whole dump is than the part that this load comes from.
    pub(crate) fn check(self, limit: u64, scale: f64) -> Result {
        let needed = (self.bytes() as f64 * scale) as u64;
        if self.objects > MOST_OBJECTS || self.objects.saturating_add(self.slots) > MOST_ENTRIES {
            Err(Error::TooMany { needed })
        } else if self.bytes() > limit {
            Err(Error::Memory { needed, limit })
        } else {
            Ok(())
        }
    }
}

/// What this process could take now: the least of what the host has free and what each of its cgroups allows. `None`
/// where the system does not say.
pub fn available_memory() -> Option<u64> {
    let host = read_to_string("/proc/meminfo").ok().and_then(|text| figure(&text, "MemAvailable:"));
    let memberships = read_to_string("/proc/self/cgroup").unwrap_or_default();
    host.map(|kibibytes| kibibytes << 10)
        .into_iter()
        .chain(room_in_cgroups(Path::new("/sys/fs/cgroup"), &memberships))
        .min()
}

fn figure(table: &str, name: &str) -> Option<u64> {
    table.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// Cached files are given back under pressure, so only anonymous memory counts as used.
fn room_in_cgroups(mount: &Path, memberships: &str) -> Option<u64> {
    let mut rooms = Vec::new();
    for line in memberships.lines() {
        let (top, limit_file, used_name, own) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", own] => (mount.to_owned(), "memory.max", "anon ", own),
            [_, "memory", own] => (mount.join("memory"), "memory.limit_in_bytes", "total_rss ", own),
            _ => continue,
        };
        for group in Path::new(own.trim_start_matches('/')).ancestors() {
            let read = |file| read_to_string(top.join(group).join(file)).unwrap_or_default();
            let used = figure(&read("memory.stat"), used_name).unwrap_or(0);
            rooms.extend(figure(&read(limit_file), "").map(|limit| limit.saturating_sub(used)));
        }
    }
    rooms.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_above_the_process_decides() {
        let mount = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(mount.path().join("pod/agent")).unwrap();
        for (file, text) in
            [("pod/agent/memory.max", "max\n"), ("pod/memory.max", "1000\n"), ("pod/memory.stat", "file 9\nanon 300\n")]
        {
            std::fs::write(mount.path().join(file), text).unwrap();
        }
        assert_eq!(room_in_cgroups(mount.path(), "0::/pod/agent\n"), Some(700));
        assert_eq!(room_in_cgroups(mount.path(), "0::/other\n"), None);
    }
}
