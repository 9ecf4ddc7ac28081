//! The readings of a whole process's memory, as rows of the `counters` table.
//!
//! They have the labels of the process's dumps and collections. The readings of one round share one time, and a name is
//! left out of a round in which its value is not known. Values are bytes unless said otherwise.

/// The `provider` of every such row.
pub const PROVIDER: &str = "process";

/// Seconds since the process started.
pub const UPTIME: &str = "uptime";
/// What counts against a container: anonymous and shared memory, and swap. Clean pages of files are left out.
pub const RESIDENT: &str = "resident";
/// The part of [`RESIDENT`] that is in the Java heap's mapping. It grows as committed heap is first touched.
pub const HEAP_RESIDENT: &str = "heap_resident";
pub const HEAP_COMMITTED: &str = "heap_committed";
/// The working set of a cgroup: its usage less the file cache that can be reclaimed. The cgroup is the one that sets
/// [`CGROUP_LIMIT`], or the process's own if none does.
pub const CGROUP_USED: &str = "cgroup_used";
/// The tightest limit of the process's cgroup and its ancestors. Absent if none has one.
pub const CGROUP_LIMIT: &str = "cgroup_limit";
/// What is used of the metaspace, class space included.
pub const METASPACE: &str = "metaspace";
/// Absent unless `-XX:MaxMetaspaceSize` is set.
pub const METASPACE_LIMIT: &str = "metaspace_limit";
/// The most that direct buffers may take. Native Memory Tracking counts them as `Other`, or as `Internal` on JDK 8.
pub const DIRECT_LIMIT: &str = "direct_limit";
/// Before a category of Native Memory Tracking as the JVM spells it, as in `native:Arena Chunk`. The value is the
/// category's committed bytes. The Java heap has [`HEAP_COMMITTED`] instead.
pub const NATIVE_PREFIX: &str = "native:";
