//! Every acknowledged profile counts once, whatever breaks.
//!
//! Real processes take uploads while one fault after another is done to them. A fault counts only once there is
//! proof that it happened. Each kind comes once, and `TEPUI_FAULTS=N` adds more until a test has had N, and starts
//! with an upgrade from the last release.
//! `TEPUI_FAULT_SEED` fixes the order, the uploads and the failpoints' draws, but not the processes' timing.

mod drain;
mod kafka;
mod kinds;
mod load;
mod losses;
mod node;
mod on_kafka;
mod rig;
mod upgrade;
mod uploads;

use std::collections::BTreeMap;
use std::env;
use std::path::Path;
use std::time::Instant;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use self::kinds::Fault;
use self::rig::Rig;

const FAULTS_BETWEEN_CHECKS: usize = 20;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// `kinds` pairs each fault with how often it comes in a long run. Slow ones are rare.
fn plan(kinds: &[(Fault, u32)], count: usize, random: &mut impl Rng) -> Vec<Fault> {
    let mut plan: Vec<Fault> = kinds.iter().map(|(fault, _)| *fault).collect();
    while plan.len() < count {
        plan.push(kinds.choose_weighted(random, |(_, weight)| *weight).unwrap().0);
    }
    plan.shuffle(random);
    plan
}

fn endure(name: &str, start: fn(u64, Option<&Path>) -> Rig, kinds: &[(Fault, u32)]) {
    let (seed, count) = (setting("TEPUI_FAULT_SEED", 1), setting("TEPUI_FAULTS", 0) as usize);
    let plan = plan(kinds, count, &mut StdRng::seed_from_u64(seed));
    println!("{name}: TEPUI_FAULT_SEED={seed} TEPUI_FAULTS={}", plan.len());
    let release = if count > 0 { upgrade::release() } else { None };
    let mut rig = start(seed, release.as_deref());
    if let Some(release) = &release {
        upgrade::perform(&mut rig, release);
        println!("{name}: upgraded from {}", release.display());
    }
    let mut tally = BTreeMap::<String, u32>::new();
    for (number, fault) in (1..).zip(&plan) {
        let started = Instant::now();
        fault.inflict(&mut rig);
        rig.expect_all_alive();
        if number % FAULTS_BETWEEN_CHECKS == 0 {
            rig.settle();
            rig.load.resume();
        }
        println!("{name}: {number} {fault:?}, {:.1?}", started.elapsed());
        *tally.entry(format!("{fault:?}")).or_default() += 1;
    }
    let outcome = rig.finish();
    println!("{name}: seed {seed}, {} faults, {outcome}, none lost and none doubled: {tally:#?}", plan.len());
}

#[test]
fn acknowledged_profiles_count_once_on_the_embedded_log() {
    endure("embedded", Rig::embedded, &[kinds::ANYWHERE, kinds::EMBEDDED].concat());
}

#[test]
fn acknowledged_profiles_count_once_on_kafka_and_s3() {
    endure("kafka", |seed, release| Rig::cluster(seed, release, 3), &[kinds::ANYWHERE, kinds::CLUSTER].concat());
}
