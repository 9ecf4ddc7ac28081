//! Faults that a test can switch on in a real process. A release build has none.
//!
//! `TEPUI_FAILPOINTS=crash.commit.after:0.05,store.*:0.1` gives each point its chance of firing;
//! a final `*` matches any ending. `TEPUI_FAILPOINT_SEED` fixes which passes through a point fire.
//! `TEPUI_TEST_CLOCK_FILE` names a file with the seconds by which the clock is wrong, which may change at any time.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};

use twox_hash::XxHash3_64;

static PLAN: LazyLock<Option<Mutex<Plan>>> = LazyLock::new(|| {
    let seed = std::env::var("TEPUI_FAILPOINT_SEED").unwrap_or_default();
    std::env::var("TEPUI_FAILPOINTS").ok().map(|chances| Mutex::new(Plan::parse(&chances, &seed)))
});

struct Plan {
    chances: Vec<(String, f64)>,
    seed: String,
    passes: BTreeMap<&'static str, u64>,
}

impl Plan {
    fn parse(chances: &str, seed: &str) -> Self {
        let chance = |entry: &str| {
            let (pattern, chance) = entry.split_once(':').unwrap_or((entry, "1"));
            let chance = chance.parse().inspect_err(|_| eprintln!("TEPUI_FAILPOINTS: {chance:?} is not a number"));
            Some((pattern.into(), chance.ok()?))
        };
        Self { chances: chances.split(',').filter_map(chance).collect(), seed: seed.into(), passes: BTreeMap::new() }
    }

    fn fires(&mut self, name: &'static str) -> bool {
        let names = |pattern: &str| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start));
        let Some((_, chance)) = self.chances.iter().find(|(pattern, _)| names(pattern)) else { return false };
        let pass = self.passes.entry(name).or_default();
        *pass += 1;
        let draw = XxHash3_64::oneshot(format!("{} {name} {pass}", self.seed).as_bytes());
        f64::from(draw as u32) < chance * 2f64.powi(32)
    }
}

/// Whether the fault `name` happens now. Each one that does is announced on standard error.
pub fn fires(name: &'static str) -> bool {
    let fires = cfg!(debug_assertions)
        && PLAN.as_ref().is_some_and(|plan| plan.lock().unwrap_or_else(PoisonError::into_inner).fires(name));
    if fires {
        eprintln!("failpoint fired: {name}");
    }
    fires
}

/// Stands between two durable steps, and ends the process there if it fires.
pub fn crash(name: &'static str) {
    if fires(name) {
        std::process::abort();
    }
}

/// How many seconds the clock is ahead. Each change is announced on standard error.
pub fn clock_error_seconds() -> i64 {
    static FILE: LazyLock<Option<OsString>> = LazyLock::new(|| std::env::var_os("TEPUI_TEST_CLOCK_FILE"));
    static ANNOUNCED: AtomicI64 = AtomicI64::new(0);
    if !cfg!(debug_assertions) {
        return 0;
    }
    let Some(file) = &*FILE else { return 0 };
    let seconds = std::fs::read_to_string(file).ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0);
    if ANNOUNCED.swap(seconds, Ordering::Relaxed) != seconds {
        eprintln!("failpoint fired: clock {seconds:+}");
    }
    seconds
}

#[cfg(test)]
mod tests {
    use super::Plan;

    #[test]
    fn points_fire_by_name_chance_and_seed() {
        let run = |seed, name| {
            let mut plan = Plan::parse("a.never:0,a.*:0.25,b", seed);
            (0..400).filter(|_| plan.fires(name)).collect::<Vec<_>>()
        };
        assert_eq!(["a.never", "b", "bb"].map(|name| run("1", name).len()), [0, 400, 0]);
        assert!((70..130).contains(&run("1", "a.x").len()));
        assert!(run("1", "a.x") == run("1", "a.x") && run("1", "a.x") != run("2", "a.x"));
    }
}
