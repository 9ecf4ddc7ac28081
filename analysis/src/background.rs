//! The runtime's background work, which no own function asks for.
//!
//! Code that allocates more makes the collector work more, and that is part of its cost, not a second finding. A new
//! release starts in new processes, so more compiling is no finding at all.

use crate::names::starts_with_any;

/// The one function that stands for the hundreds of a collector.
pub(crate) const COLLECTION: &str = "(garbage collection)";
/// Changes in code can be the cause of up to this many times their own cost in the collector.
const MOST_INDUCED: f64 = 3.0;
/// A collector's cost follows the machine's idle cores and the heap's size, so a smaller change is no finding of its own.
pub(crate) const LEAST_COLLECTOR_GROWTH: f64 = 0.4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Background {
    Collector,
    Compiler,
}

impl Background {
    /// The work that a function of this name does, with all that it calls.
    pub(crate) fn of(name: &str) -> Option<Self> {
        #[rustfmt::skip]
        const COLLECTOR: &[&str] = &[
            "WorkerThread::run", "GangWorker::", "GCTaskThread::", "ConcurrentGCThread::run", "VM_G1", "VM_GenCollect",
            "VM_ParallelGC", "VM_ParallelCollect", "VM_SerialCollect", "VM_CollectForMetadata", "G1ParScan", "GC_active",
            "runtime.gcBgMarkWorker", "runtime.gcAssistAlloc", "runtime.gcDrain", "runtime.bgsweep", "runtime.bgscavenge",
            "runtime.deductSweepCredit", "runtime.gcStart", "runtime.wbBufFlush", "runtime._GC", "(garbage collector)",
            "v8::internal::Heap::CollectGarbage", "gc_collect_main", "WKS::gc_heap::garbage_collect", "SVR::gc_heap::gc_thread",
        ];
        const COMPILER: &[&str] = &["CompileBroker::", "C2Compiler::", "Compile::", "Compilation::"];
        let lists = [(Self::Collector, COLLECTOR), (Self::Compiler, COMPILER)];
        lists.into_iter().find(|(_, starts)| starts_with_any(name, starts)).map(|(work, _)| work)
    }
}

/// Whether changes in code, of the same direction and time, can account for the collector's.
pub(crate) fn is_induced(collector: f64, causes: impl IntoIterator<Item = f64>) -> bool {
    collector.abs() <= MOST_INDUCED * causes.into_iter().map(f64::abs).sum::<f64>()
}
