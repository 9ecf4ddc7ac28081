//! What a profiler's figure leaves out, or counts beyond CPU time.

use std::fmt;

use super::ProfileTimes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Caveat {
    /// The profiler counts a thread whenever it could run. Its samples have no trace of whether it did.
    WallClock,
    /// As that, for a format that does not say which profiler wrote it.
    MaybeWallClock,
    OneThread,
    /// The first release stored the JDK's samples at their period, as it did async-profiler's.
    MaybeJdkSampler,
}

impl Caveat {
    pub(super) fn of(profile: &ProfileTimes, has_period: bool) -> &'static [Self] {
        match (&*profile.format, profile.measures.is_some()) {
            ("speedscope", _) => &[Self::WallClock],
            ("folded", _) => &[Self::MaybeWallClock],
            ("cpuprofile", true) => &[Self::OneThread],
            // The first release weighed each sample by the time until the next.
            ("cpuprofile", false) => &[Self::WallClock, Self::OneThread],
            ("jfr", false) if has_period => &[Self::MaybeJdkSampler],
            _ => &[],
        }
    }

    /// Whether it is known to hold, so that a row can say so.
    pub(super) fn is_certain(self) -> bool {
        self != Self::MaybeWallClock
    }

    pub(super) fn note(self) -> &'static str {
        match self {
            Self::WallClock => {
                "cores are an upper bound, since the profiler counts a thread that waits for a core as running; on a \
                 busy or throttled host, measure with perf or another profiler of CPU time"
            }
            Self::MaybeWallClock => {
                "cores are an upper bound if the folded stacks are from py-spy or another profiler that counts a \
                 thread which waits for a core"
            }
            Self::OneThread => {
                "V8's profile covers the thread that runs JavaScript, and not the collector's helpers, the thread \
                 pool or the profiler's own cost; perf sees the whole process"
            }
            Self::MaybeJdkSampler => {
                "the first release stored JFR samples without their CPU time; cores are a lower bound if the JDK took \
                 them, and right if async-profiler did"
            }
        }
    }
}

/// For a row.
impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::WallClock | Self::MaybeWallClock => "at most: includes waiting for a core",
            Self::OneThread => "JavaScript's thread only",
            Self::MaybeJdkSampler => "at least, if the JDK took the samples",
        })
    }
}
