//! The memory that a process's cgroup uses and may use, under cgroup v1 or v2.
//!
//! The kernel words a process's cgroup, and the root of every mount, relative to the reader's cgroup namespace. So the two
//! can be compared wherever the agent runs. On the host its own mount shows every ancestor. In another container than the
//! process's, only the process's mount shows the cgroup, and its ancestors are hidden.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;

use tepui_schemas::process_memory::{CGROUP_LIMIT, CGROUP_USED};

use super::Readings;
use crate::process::{Folder, Process};

/// Version 1 spells "no limit" as a number near 2^63.
const NO_LIMIT: u64 = 1 << 60;
const FILE_BYTES: u64 = 64 << 10;

/// The names that one version of cgroups uses.
struct Version {
    file_system: &'static str,
    usage: &'static str,
    limit: &'static str,
    /// In `memory.stat`. Shared memory is in none of these, since it cannot be dropped.
    reclaimable: &'static [&'static str],
}

const V1: Version = Version {
    file_system: "cgroup",
    usage: "memory.usage_in_bytes",
    limit: "memory.limit_in_bytes",
    reclaimable: &["total_inactive_file", "total_active_file"],
};
const V2: Version = Version {
    file_system: "cgroup2",
    usage: "memory.current",
    limit: "memory.max",
    reclaimable: &["inactive_file", "active_file", "slab_reclaimable"],
};

#[derive(Debug, PartialEq, Eq)]
struct Usage {
    used: u64,
    limit: Option<u64>,
}

// 4:memory:/docker/3f2a        0::/system.slice/shop.service
fn membership(cgroups: &str) -> Option<(&'static Version, &str)> {
    let mut lines = cgroups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let first = lines.clone().find(|(controllers, _)| has_memory(controllers)).map(|(_, path)| (&V1, path));
    first.or_else(|| lines.find(|(controllers, _)| controllers.is_empty()).map(|(_, path)| (&V2, path)))
}

fn has_memory(list: &str) -> bool {
    list.split(',').any(|name| name == "memory")
}

/// Where a mount that holds the cgroup at `path` is, and the folders from there down to the cgroup.
// 40 36 0:36 /docker/3f2a /sys/fs/cgroup/memory rw,relatime shared:9 - cgroup cgroup rw,memory
fn locate<'a>(mounts: &str, version: &Version, path: &'a str) -> Option<(String, Vec<&'a str>)> {
    let unescaped = |field: &str| field.replace(r"\040", " ").replace(r"\134", r"\");
    let holding = mounts.lines().filter_map(|line| {
        let (place, kind) = line.split_once(" - ")?;
        let (mut place, mut kind) = (place.split(' ').skip(3), kind.split(' '));
        kind.next().filter(|name| *name == version.file_system)?;
        kind.nth(1).filter(|options| version.file_system == V2.file_system || has_memory(options))?;
        let below = path.strip_prefix(unescaped(place.next()?).trim_end_matches('/'))?;
        let steps: Vec<_> = below.split('/').filter(|step| !step.is_empty()).collect();
        let is_inside = (below.is_empty() || below.starts_with('/')) && !steps.contains(&"..");
        is_inside.then_some((unescaped(place.next()?), steps))
    });
    holding.max_by_key(|(_, steps)| steps.len())
}

/// The process may have mounted anything there, so no link is followed and no pipe is waited for.
fn text(folder: &Folder, name: &str) -> Option<String> {
    let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(folder.path(name));
    io::read_to_string(file.ok()?.take(FILE_BYTES)).ok()
}

fn number(folder: &Folder, name: &str) -> Option<u64> {
    text(folder, name)?.trim().parse().ok()
}

fn statistic(statistics: &str, name: &str) -> Option<u64> {
    statistics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

/// Of the cgroup with the tightest limit, since all that is under it counts against that limit.
fn usage(mount: Folder, steps: &[&str], version: &Version) -> Option<Usage> {
    let mut levels = vec![mount];
    for step in steps {
        levels.push(levels.last()?.child(step).ok()?);
    }
    // Under version 2, a cgroup has these files only if its parent hands the controller down.
    levels.retain(|level| number(level, version.usage).is_some());
    let own = levels.last()?;
    let limit_of = |level: &Folder| number(level, version.limit);
    // Version 1 gives the limit of hidden ancestors too.
    let inherited = statistic(&text(own, "memory.stat")?, "hierarchical_memory_limit");
    let limit = inherited.or_else(|| levels.iter().filter_map(limit_of).min()).filter(|limit| *limit < NO_LIMIT);
    let level = match limit {
        Some(_) => levels.iter().find(|level| limit_of(level) == limit).or(levels.first())?,
        None => own,
    };
    let statistics = text(level, "memory.stat")?;
    let reclaimable = version.reclaimable.iter().filter_map(|name| statistic(&statistics, name));
    Some(Usage { used: reclaimable.fold(number(level, version.usage)?, u64::saturating_sub), limit })
}

fn usage_of(process: &Process) -> Option<Usage> {
    let cgroups = process.read("cgroup").ok()?;
    let (version, path) = membership(&cgroups)?;
    let through_ours = || {
        let (mount, steps) = locate(&fs::read_to_string("/proc/self/mountinfo").ok()?, version, path)?;
        usage(Folder::open(mount).ok()?, &steps, version)
    };
    let through_its_own = || {
        let (mount, steps) = locate(&process.read("mountinfo").ok()?, version, path)?;
        usage(process.folder(&mount).ok()?, &steps, version)
    };
    through_ours().or_else(through_its_own)
}

/// Adds nothing if the cgroup cannot be reached.
pub(super) fn read(process: &Process, into: &mut Readings) {
    if let Some(Usage { used, limit }) = usage_of(process) {
        into.add(CGROUP_USED, Some(used));
        into.add(CGROUP_LIMIT, limit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNLIMITED: &str = "9223372036854771712";

    /// Lays out a mount whose root is `root`. Each level is its folder, usage, limit and statistics.
    fn read_from(cgroups: &str, root: &str, levels: &[(&str, u64, &str, &str)]) -> Option<(u64, Option<u64>)> {
        let (mount, (version, path)) = (tempfile::tempdir().unwrap(), membership(cgroups)?);
        for (folder, used, limit, statistics) in levels {
            let folder = mount.path().join(folder);
            fs::create_dir_all(folder.join("plain")).unwrap();
            fs::write(folder.join(version.usage), format!("{used}\n")).unwrap();
            fs::write(folder.join(version.limit), format!("{limit}\n")).unwrap();
            fs::write(folder.join("memory.stat"), statistics).unwrap();
        }
        let place = mount.path().display();
        let mounts = format!(
            "37 36 0:33 / /cpu rw - cgroup cgroup rw,cpu
40 36 0:36 {root} {place} rw shared:9 - cgroup cgroup rw,memory
46 36 0:42 {root} {place} rw - cgroup2 cgroup2 rw"
        );
        let (mount, steps) = locate(&mounts, version, path)?;
        usage(Folder::open(mount).unwrap(), &steps, version).map(|usage| (usage.used, usage.limit))
    }

    #[test]
    fn version_2_gives_the_tightest_ancestor_less_its_file_cache() {
        let cache = "file 90\nshmem 30\ninactive_file 40\nactive_file 20\nslab_reclaimable 5\n";
        let tree = |pod, own| [("pod", 700, pod, cache), ("pod/app", 400, own, cache)];
        assert_eq!(read_from("0::/pod/app", "/", &tree("800", "900")), Some((635, Some(800))));
        assert_eq!(read_from("0::/pod/app", "/", &tree("800", "500")), Some((335, Some(500))));
        assert_eq!(read_from("0::/pod/app", "/", &tree("max", "max")), Some((335, None)));
        assert_eq!(read_from("0::/pod/app/plain", "/", &tree("max", "500")), Some((335, Some(500))));
        assert_eq!(read_from("0::/", "/", &tree("800", "500")), None);
    }

    #[test]
    fn version_1_wins_on_a_host_with_both_and_knows_the_limit_of_a_hidden_ancestor() {
        let cgroups = "5:cpu:/\n4:memory:/pod/app\n0::/";
        let statistics =
            |limit| format!("inactive_file 1\nhierarchical_memory_limit {limit}\ntotal_inactive_file 50\n");
        let (limited, free) = (statistics("800"), statistics(UNLIMITED));
        let host = [("pod", 700, "800", &*limited), ("pod/app", 400, UNLIMITED, &limited)];
        assert_eq!(read_from(cgroups, "/", &host), Some((650, Some(800))));
        assert_eq!(read_from(cgroups, "/pod/app", &[("", 400, UNLIMITED, &limited)]), Some((350, Some(800))));
        assert_eq!(read_from(cgroups, "/pod/app", &[("", 400, UNLIMITED, &free)]), Some((350, None)));
    }

    #[test]
    fn a_container_is_found_only_through_a_mount_that_holds_it() {
        let container = [("", 400, "500", "")];
        assert_eq!(read_from("0::/", "/", &container), Some((400, Some(500))));
        assert_eq!(read_from("0::/../../pod/app", "/../../pod/app", &container), Some((400, Some(500))));
        assert_eq!(read_from(r"0::/a\x2db.scope", r"/a\134x2db.scope", &container), Some((400, Some(500))));
        assert_eq!(read_from("0::/../../pod/app", "/", &container), None);
        assert_eq!(read_from("0::/podplain", "/pod", &container), None);
    }
}
