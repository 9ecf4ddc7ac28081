//! What the recorder says that its execution samples measure, and how often it took them.

use super::chunk::Chunk;
use super::constants::Constants;
use super::cursor::Damage;

const JDK_DEFAULT_PERIOD_NANOS: u64 = 20_000_000;
const ASYNC_DEFAULT_CPU_NANOS: u64 = 10_000_000;
const DEFAULT_ALLOC_BYTES: i64 = 512 << 10;

/// The latest value of each setting that matters. A change in the middle of a chunk holds for all of it.
#[derive(Default)]
pub(super) struct Settings {
    /// The JDK's period, which is not the time that a sample stands for.
    jdk_period: Option<u64>,
    /// The rest are async-profiler's. An interval of 0 means its default.
    event: String,
    interval: Option<u64>,
    wall_interval: Option<u64>,
    major_version: u32,
    /// What the sender of the file says that the default is.
    default_interval: Option<u64>,
    /// The bytes allocated between two of async-profiler's samples, on the heap and outside it, or 0.
    pub(super) alloc_interval: i64,
    pub(super) malloc_interval: i64,
}

impl Settings {
    pub(super) fn update(
        &mut self,
        chunk: &Chunk,
        constants: &mut Constants,
        default_interval: Option<u64>,
    ) -> Option<(u64, Damage)> {
        self.default_interval = default_interval.filter(|_| !chunk.is_from_jdk());
        let is_setting = |name: &str| (name == "jdk.ActiveSetting").then_some(());
        chunk.visit(is_setting, |(), setting| {
            let of = setting.integer("id").and_then(|id| chunk.types.with_id(id));
            let name = constants.text(setting.get("name"));
            let mut value = || constants.text(setting.get("value"));
            match (of.map_or("", |of| &chunk.types[of].name), &*name) {
                ("jdk.ExecutionSample", "period") => self.jdk_period = nanos(&value()),
                ("jdk.ExecutionSample", "interval") => self.interval = value().parse().ok(),
                ("jdk.ExecutionSample", "wall") => self.wall_interval = value().parse().ok(),
                ("jdk.ObjectAllocationInNewTLAB", "alloc") => {
                    self.alloc_interval =
                        value().parse().ok().filter(|&bytes| bytes > 0).unwrap_or(DEFAULT_ALLOC_BYTES);
                }
                ("profiler.Malloc", "nativemem") => self.malloc_interval = value().parse().unwrap_or(0).max(0),
                ("jdk.ActiveRecording", "event") => self.event = value().to_string(),
                ("jdk.ActiveRecording", "version") => {
                    self.major_version = value().split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0);
                }
                _ => {}
            }
        })
    }

    /// The type and period of a `jdk.ExecutionSample` that was taken in `state`.
    pub(super) fn execution_sample(&self, state: &str) -> (&str, Option<u64>) {
        // With both samplers on, async-profiler 3 and later leave the state out of CPU samples.
        let is_from_wall_sampler = match state {
            "STATE_SLEEPING" => true,
            "STATE_RUNNABLE" => self.major_version >= 3 || self.event.is_empty(),
            _ => false,
        };
        match self.event.as_str() {
            "wall" => ("wall", self.wall_period()),
            _ if is_from_wall_sampler && self.wall_interval.is_some() => ("wall", self.wall_period()),
            "" | "cpu" | "cpu-clock" | "itimer" | "ctimer" => {
                ("cpu", self.or_default(self.interval).or(self.interval.map(|_| ASYNC_DEFAULT_CPU_NANOS)))
            }
            "cycles" => ("cpu", None),
            other => (other, None),
        }
    }

    pub(super) fn wall_period(&self) -> Option<u64> {
        self.or_default(self.wall_interval.or(self.interval))
    }

    fn or_default(&self, interval: Option<u64>) -> Option<u64> {
        interval.filter(|&interval| interval > 0).or(self.default_interval)
    }

    /// No CPU sampler ran beside the wall-clock one.
    pub(super) fn samples_only_wall(&self) -> bool {
        self.event == "wall"
    }

    pub(super) fn jdk_period(&self) -> u64 {
        self.jdk_period.unwrap_or(JDK_DEFAULT_PERIOD_NANOS)
    }
}

// 20 ms    20000000 ns    everyChunk
fn nanos(period: &str) -> Option<u64> {
    let (number, unit) = period.split_at(period.find(|c: char| !c.is_ascii_digit())?);
    let scale = match unit.trim() {
        "ns" => 1,
        "us" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(scale).filter(|&period| period > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_execution_sample_is_whatever_async_profiler_was_told_to_sample() {
        let settings = |event: &str, wall_interval| Settings {
            event: event.into(),
            interval: Some(7),
            wall_interval,
            major_version: 3,
            ..Settings::default()
        };
        assert_eq!(settings("wall", None).execution_sample("STATE_RUNNABLE"), ("wall", Some(7)));
        assert_eq!(settings("cpu", None).execution_sample("STATE_RUNNABLE"), ("cpu", Some(7)));
        assert_eq!(settings("cpu", Some(50)).execution_sample("STATE_DEFAULT"), ("cpu", Some(7)));
        assert_eq!(settings("cpu", Some(50)).execution_sample("STATE_RUNNABLE"), ("wall", Some(50)));
        assert_eq!(settings("cache-misses", None).execution_sample("STATE_DEFAULT"), ("cache-misses", None));
        assert_eq!(Settings::default().execution_sample("STATE_RUNNABLE"), ("cpu", None));
    }
}
