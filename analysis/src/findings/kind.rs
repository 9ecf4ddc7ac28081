//! The kinds of finding, and the evidence that each is judged from.

use std::str::FromStr;

use tepui_schemas::words;

words! {
    /// Among findings of one urgency, these are listed in this order.
    Kind {
        Deadlock = "deadlock",
        /// A pool's tasks wait for tasks that are queued in the same pool.
        PoolStarvation = "pool_starvation",
        ResourcePoolExhausted = "resource_pool_exhausted",
        PinnedCarriers = "pinned_carriers",
        ExternalWait = "external_wait",
        PoolSaturated = "pool_saturated",
        Regression = "regression",
        /// A function's cost rose at some time in the history, with or without a release.
        Change = "change",
        Leak = "leak",
        /// A process is near its limit without leaking.
        MemoryLimit = "memory_limit",
/// Collections take much of the time.
GcThrash = "gc_thrash",
LongPauses = "long_pauses",
        Contention = "contention",
        ThreadLeak = "thread_leak",
        FinalizerBlocked = "finalizer_blocked",
        DeepStack = "deep_stack",
        CpuSpin = "cpu_spin",
        /// A user's SQL check returned rows.
        Check = "check",
        /// An analysis or a query failed, so findings may be missing.
        Error = "error",
        Silent = "silent",
        OutlierHost = "outlier_host",
    }
}

/// What an analysis reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EvidenceKind {
    Dumps,
    Memory,
    Profiles,
    /// Profiles over days.
    History,
    /// Whether data arrives at all.
    Presence,
}

impl EvidenceKind {
    pub fn kinds(self) -> impl Iterator<Item = Kind> {
        Kind::ALL.iter().copied().filter(move |kind| kind.evidence() == Some(self))
    }
}

impl Kind {
    /// What one finding of this kind is called in a sentence, and what it is judged from.
    fn describe(self) -> (&'static str, Option<EvidenceKind>) {
        match self {
            Self::Deadlock => ("deadlock", Some(EvidenceKind::Dumps)),
            Self::PoolStarvation => ("starved pool", Some(EvidenceKind::Dumps)),
            Self::ResourcePoolExhausted => ("exhausted pool", Some(EvidenceKind::Dumps)),
            Self::PinnedCarriers => ("pinned carrier", Some(EvidenceKind::Dumps)),
            Self::ExternalWait => ("slow outside call", Some(EvidenceKind::Dumps)),
            Self::PoolSaturated => ("saturated pool", Some(EvidenceKind::Dumps)),
            Self::ThreadLeak => ("thread leak", Some(EvidenceKind::Dumps)),
            Self::FinalizerBlocked => ("blocked finalizer", Some(EvidenceKind::Dumps)),
            Self::DeepStack => ("runaway recursion", Some(EvidenceKind::Dumps)),
            Self::CpuSpin => ("spinning thread", Some(EvidenceKind::Dumps)),
            Self::Regression => ("regression", Some(EvidenceKind::Profiles)),
            Self::Change => ("change", Some(EvidenceKind::History)),
            Self::Leak => ("leak", Some(EvidenceKind::Memory)),
            Self::MemoryLimit => ("memory warning", Some(EvidenceKind::Memory)),
            Self::GcThrash => ("thrashing collector", Some(EvidenceKind::Memory)),
            Self::LongPauses => ("long pause", Some(EvidenceKind::Memory)),
            Self::Contention => ("lock queue", Some(EvidenceKind::Dumps)),
            Self::Check => ("failed check", None),
            Self::Error => ("query error", None),
            Self::Silent => ("silent service", Some(EvidenceKind::Presence)),
            Self::OutlierHost => ("outlier host", Some(EvidenceKind::Profiles)),
        }
    }

    pub fn noun(self) -> &'static str {
        self.describe().0
    }

    pub fn with_article(self) -> String {
        format!("{} {}", if self.noun().starts_with(['e', 'o']) { "an" } else { "a" }, self.noun())
    }

    /// Whether it is one of the kinds that name what holds threads up, apart from locks. They are ruled out together.
    pub fn is_incident(self) -> bool {
        self.evidence() == Some(EvidenceKind::Dumps) && !matches!(self, Self::Deadlock | Self::Contention)
    }

    pub fn evidence(self) -> Option<EvidenceKind> {
        self.describe().1
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let known: Vec<&str> = Self::ALL.iter().map(|kind| kind.as_str()).collect();
        Self::parse(word).ok_or_else(|| format!("{word:?} is not a kind of finding; use {}", known.join(", ")))
    }
}
