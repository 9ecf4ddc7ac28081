//! What the log says of a spell of pauses, and what follows from that.

use tepui_schemas::GcEvent;
use tepui_schemas::units::{byte_rate, bytes};

use super::super::fullness;
use super::super::run::Run;
use super::{Cause, Spell};

impl Cause {
    /// `full (Allocation Failure)`
    pub(crate) fn in_words(&self) -> String {
        let failure = self.failure.as_ref().map(|failure| failure.replace('_', " "));
        let why: Vec<&str> = [self.cause.as_deref(), failure.as_deref()].into_iter().flatten().collect();
        if why.is_empty() { self.scope.clone() } else { format!("{} ({})", self.scope, why.join(", ")) }
    }
}

impl Spell {
    /// `Most of that is in full collections (Ergonomics).`
    pub(crate) fn blame(&self) -> String {
        let what = match self.cause.scope.as_str() {
            "stall" => return "Most of that is in threads that wait for the collector to free memory.".into(),
            scope @ ("young" | "mixed" | "full") => format!("{scope} collections"),
            "remark" => "remarks".into(),
            _ => "the pauses of concurrent cycles".into(),
        };
        format!("Most of that is in {what}{}.", &self.cause.in_words()[self.cause.scope.len()..])
    }

    pub(crate) fn advice(&self, run: &Run) -> String {
        let cause = self.cause.cause.as_deref().unwrap_or_default();
        let allocating =
            run.alloc_bytes_per_s.map_or("allocates".into(), |rate| format!("allocates {}", byte_rate(rate)));
        let live = run.thorough.first().and_then(|floors| floors.floors.last());
        let live = live.map_or("everything".into(), |floor| format!("the {}", bytes(floor.bytes)));
        let was_full = run.stuck.is_some_and(|stuck| stuck.until >= self.from) || fullness::now(run).is_some();
        match (self.cause.scope.as_str(), self.failure.as_deref(), run.collector.as_str()) {
            _ if cause.starts_with("System") || cause.contains("xplicit") => {
                "Find what calls System.gc(). Direct buffers at their limit do, and so does RMI. With G1, \
                 -XX:+ExplicitGCInvokesConcurrent makes such calls cheap."
                    .into()
            }
            _ if was_full => "Raise -Xmx, or make the process keep less. `tepui heap` shows what fills a heap dump.".into(),
            _ if cause.starts_with("Metadata") => {
                "The metaspace starts these collections. Raise -XX:MetaspaceSize and any -XX:MaxMetaspaceSize.".into()
            }
            _ if cause.contains("Humongous") => {
                "Objects of half a region or more start these collections. Make smaller ones, or raise -XX:G1HeapRegionSize.".into()
            }
            (_, Some(GcEvent::EVACUATION_FAILURE), _) => {
                "G1 had no free region to copy into. Raise -Xmx or -XX:G1ReservePercent.".into()
            }
            (_, Some(GcEvent::CONCURRENT_MODE_FAILURE | GcEvent::PROMOTION_FAILED), "cms") => {
                "The old generation filled before CMS had swept it. Lower -XX:CMSInitiatingOccupancyFraction, or move to G1.".into()
            }
            ("stall", ..) | (_, Some(GcEvent::DEGENERATED), _) | ("full", _, "shenandoah") => format!(
                "The process {allocating}, faster than the collector frees it. Raise -Xmx or -XX:ConcGCThreads, or allocate less."
            ),
            ("full", _, "g1") => "G1's marking came too late to free the heap. Raise -Xmx, or lower -XX:InitiatingHeapOccupancyPercent.".into(),
            ("full", _, "serial") => format!(
                "Serial stops the application to go through {live} that is live, on one core. A JVM with under 2 CPUs or \
                 2 GiB picks it by itself. Use -XX:+UseG1GC or -XX:+UseZGC."
            ),
            ("full", _, "parallel") => format!(
                "Parallel stops the application to go through {live} that is live. Use -XX:+UseG1GC or -XX:+UseZGC, or keep less."
            ),
            ("full", ..) => format!("A full collection goes through {live} that is live. Keep less, or use a concurrent collector."),
            ("young" | "mixed", ..) if self.stopped_seconds < 0.5 * self.count as f64 => format!(
                "The process {allocating}. Enlarge the young generation, or allocate less: `tepui memory` lists the stacks \
                 of an allocation profile."
            ),
            ("young" | "mixed", ..) => {
                "Such a collection is slow when much survives it, or when the process is swapped out or throttled. Check \
                 the CPU limit and swap, then shrink the young generation."
                    .into()
            }
            _ => "Such a pause is slow when there are many references or classes to clear, or the process is throttled. \
                  -Xlog:gc+phases=debug shows its parts."
                .into(),
        }
    }
}
