//! What the clients upload, and what it adds up to.
//!
//! Weights are large and random, so that a loss and a doubling cannot cancel out.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat, Utc};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

pub(super) const DEFAULT_TENANT: &str = "default";
pub(super) const OTHER_TENANT: &str = "other";
pub(super) const TENANT_HEADER: &str = "X-Scope-OrgID";
/// Both tenants use these names.
const SERVICES: [&str; 3] = ["cart", "checkout", "search"];
/// 2026-01-05T23:00:00Z, so that even a short run crosses midnight.
const FIRST_TIME: i64 = 1_767_654_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Total {
    pub(super) profiles: u64,
    /// Of all samples. A thread in a dump is a sample of weight 1.
    pub(super) weight: u64,
    /// A thread's mark is the digits of its name and then of its stack, read as one number.
    pub(super) marks: u64,
    pub(super) waits: u64,
}

impl Total {
    pub(super) fn exceeds(&self, most: &Self) -> bool {
        self.profiles > most.profiles || self.weight > most.weight || self.marks > most.marks || self.waits > most.waits
    }
}

/// By tenant and service.
pub(super) type Totals = BTreeMap<(&'static str, String), Total>;

pub(super) fn add(totals: &mut Totals, upload: &Upload) {
    let total = totals.entry((upload.tenant, upload.labels[0].1.clone())).or_default();
    total.profiles += upload.total.profiles;
    total.weight += upload.total.weight;
    total.marks += upload.total.marks;
    total.waits += upload.total.waits;
}

#[derive(Clone, Debug)]
pub(super) struct Upload {
    pub(super) tenant: &'static str,
    pub(super) labels: Vec<(&'static str, String)>,
    pub(super) body: String,
    pub(super) total: Total,
}

impl Upload {
    /// One in four is a thread dump, and one in ten is late.
    pub(super) fn numbered(seed: u64, number: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed.rotate_left(32) ^ number);
        let late = if random.random_bool(0.1) { random.random_range(0..20_000) } else { 0 };
        let time = DateTime::from_timestamp(FIRST_TIME + number as i64 * 30 - late, 0).unwrap();
        let mut labels = vec![
            ("service", SERVICES[random.random_range(0..SERVICES.len())].into()),
            ("host", format!("host-{}", random.random_range(0..100))),
        ];
        // A dump's own time has no zone, so the search for its duplicates cannot go by that time alone.
        let (body, total) = if number % 4 == 1 {
            dump(time, &mut random)
        } else {
            labels.push(("time", time.to_rfc3339_opts(SecondsFormat::Secs, true)));
            folded(number, &mut random)
        };
        Self { tenant: DEFAULT_TENANT, labels, body, total }
    }
}

fn folded(number: u64, random: &mut impl Rng) -> (String, Total) {
    let weights: [u64; 2] = [(); 2].map(|()| random.random_range(1..1_000_000));
    let body = format!("main;serve;step{} {}\nmain;collect {}\n", number % 50, weights[0], weights[1]);
    (body, Total { profiles: 1, weight: weights.iter().sum(), ..Total::default() })
}

/// The first thread holds a lock, and the others wait for it.
fn dump(time: DateTime<Utc>, random: &mut impl Rng) -> (String, Total) {
    let threads = random.random_range(1..5);
    let mut body = format!("{}\nFull thread dump OpenJDK 64-Bit Server VM (17 mixed mode):\n\n", time.format("%F %T"));
    let mut marks = 0;
    for id in 1..=threads {
        let (name, step): (u64, u64) = (random.random_range(1..1_000_000), random.random_range(10..60));
        let (state, lock) =
            if id == 1 { ("RUNNABLE", "locked") } else { ("BLOCKED (on object monitor)", "waiting to lock") };
        body += &format!(
            "\"worker-{name}\" #{id} prio=5 os_prio=0 tid={id:#018x} nid={id:#x} runnable\n   \
             java.lang.Thread.State: {state}\n\tat com.shop.Cart.step{step}(Cart.java:10)\n\
             \t- {lock} <0x00000000f0000001> (a com.shop.Cart)\n\tat com.shop.Server.run(Server.java:20)\n\n"
        );
        marks += name * 100 + step;
    }
    (body, Total { profiles: 1, weight: threads, marks, waits: threads - 1 })
}
