//! Each fault: how it is done, and the proof that it happened. Every one leaves all processes running.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::thread;

use rand::Rng;
use rand::seq::IndexedRandom;
use tepui_log::{KafkaConfig, Key, Record, open_embedded, open_kafka};
use tepui_schemas::Labels;
use tepui_store::{Proposal, Store};
use tokio::runtime::Runtime;

use super::kafka::TOPIC;
use super::node::{SIGABRT, Variables};
use super::on_kafka::{self, Departure};
use super::rig::{COMMITS, Rig, Role};
use crate::support::eventually;

const COMMITS_PER_CHECKPOINT: u64 = 50;
const COMMITS_PER_EPOCH: u64 = 500;
/// Two minutes, two hours and 40 days.
const CLOCK_JUMP_SECONDS: [i64; 3] = [120, 7_200, 3_456_000];

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    Kill(Role),
    Terminate(Role),
    /// The aggregator's process aborts at this failpoint, which has this chance at each pass.
    Crash(&'static str, f64),
    /// `tepui compact` aborts at this failpoint, beside the running servers.
    CompactorCrash(&'static str),
    /// The aggregator's process must go on committing while this failpoint fires.
    Flaky(&'static str, f64),
    FlakyReads,
    /// The clock of a process jumps in this direction, and later jumps back.
    ClockJump(Role, i64),
    RivalCompactors,
    Duplicates,
    Poison,
    TornTail,
    BrokerRestart,
    BrokerStall,
    LeaderChange(Departure),
    Rebalance,
    Eviction,
    RecreatedTopic,
    AddedPartitions,
}

pub(super) const ANYWHERE: &[(Fault, u32)] = &[
    (Fault::Kill(Role::Aggregate), 16),
    (Fault::Terminate(Role::Aggregate), 4),
    (Fault::Crash("crash.store.file_written", 0.1), 6),
    (Fault::Crash("crash.commit.before", 0.5), 6),
    (Fault::Crash("crash.commit.after", 0.5), 6),
    (Fault::Crash("crash.aggregate.committed", 0.5), 6),
    (Fault::Crash("crash.aggregate.acknowledged", 0.5), 6),
    (Fault::CompactorCrash("crash.commit.before"), 2),
    (Fault::CompactorCrash("crash.commit.after"), 2),
    (Fault::CompactorCrash("crash.upkeep.purged"), 1),
    (Fault::CompactorCrash("crash.upkeep.fenced"), 1),
    (Fault::Flaky("store.get.error", 0.015), 2),
    (Fault::Flaky("store.put.error", 0.03), 3),
    (Fault::Flaky("store.put.false_error", 0.03), 4),
    (Fault::Flaky("store.put.false_exists", 0.5), 4),
    (Fault::FlakyReads, 1),
    (Fault::ClockJump(Role::Aggregate, 1), 3),
    (Fault::ClockJump(Role::Aggregate, -1), 3),
    (Fault::ClockJump(Role::Compact, 1), 1),
    (Fault::ClockJump(Role::Compact, -1), 1),
    (Fault::RivalCompactors, 2),
    (Fault::Duplicates, 8),
    (Fault::Poison, 4),
];

pub(super) const EMBEDDED: &[(Fault, u32)] = &[
    (Fault::Crash("crash.log.torn", 0.2), 10),
    (Fault::Crash("crash.log.synced", 0.2), 10),
    (Fault::Crash("crash.log.rolled", 1.0), 4),
    (Fault::Crash("crash.log.trimmed", 1.0), 4),
    (Fault::Crash("crash.store.drafted", 0.1), 6),
    (Fault::Crash("crash.commit.checkpointed", 1.0), 2),
    (Fault::CompactorCrash("crash.upkeep.retired"), 0),
    (Fault::Flaky("store.full", 0.03), 4),
    (Fault::Flaky("log.full", 0.4), 4),
    (Fault::TornTail, 10),
];

pub(super) const CLUSTER: &[(Fault, u32)] = &[
    (Fault::Kill(Role::Ingest), 16),
    (Fault::Kill(Role::Compact), 6),
    (Fault::Kill(Role::Query), 3),
    (Fault::Terminate(Role::Ingest), 4),
    (Fault::ClockJump(Role::Ingest, 1), 2),
    (Fault::ClockJump(Role::Ingest, -1), 2),
    (Fault::BrokerRestart, 1),
    (Fault::BrokerStall, 1),
    (Fault::LeaderChange(Departure::Killed), 1),
    (Fault::LeaderChange(Departure::Stopped), 1),
    (Fault::LeaderChange(Departure::Frozen), 2),
    (Fault::Rebalance, 4),
    (Fault::Eviction, 3),
    (Fault::RecreatedTopic, 2),
    (Fault::AddedPartitions, 2),
];

impl Fault {
    pub(super) fn inflict(self, rig: &mut Rig) {
        match self {
            Self::Kill(role) | Self::Terminate(role) => {
                rig.load.await_acknowledgements(rig.random.random_range(1..6));
                let node = rig.node(role);
                if matches!(self, Self::Kill(_)) {
                    node.kill()
                } else {
                    node.stop()
                }
                node.revive();
            }
            Self::Crash(failpoint, chance) => crash(rig, failpoint, chance),
            Self::CompactorCrash(failpoint) => crash_compactor(rig, failpoint),
            Self::Flaky(failpoint, chance) => flaky(rig, failpoint, chance),
            Self::FlakyReads => flaky_reads(rig),
            Self::Duplicates => duplicates(rig),
            Self::Poison => poison(rig),
            Self::TornTail => torn_tail(rig),
            Self::ClockJump(role, direction) => clock_jump(rig, role, direction),
            Self::RivalCompactors => rival_compactors(rig),
            Self::BrokerRestart => on_kafka::broker_restart(rig),
            Self::BrokerStall => on_kafka::broker_stall(rig),
            Self::LeaderChange(departure) => on_kafka::leader_change(rig, departure),
            Self::Rebalance => on_kafka::rebalance(rig),
            Self::Eviction => on_kafka::eviction(rig),
            Self::RecreatedTopic => on_kafka::recreated_topic(rig),
            Self::AddedPartitions => on_kafka::added_partitions(rig),
        }
    }
}

/// Brings a checkpoint or a clean-up near, with commits that change nothing. `goal` is given the present version.
fn age_store(rig: &Rig, goal: impl Fn(u64) -> u64) {
    Runtime::new().unwrap().block_on(async {
        let store = Store::open(&rig.embedded_store().display().to_string()).await.unwrap();
        let mut snapshot = store.snapshot().await.unwrap();
        let goal = goal(snapshot.version());
        while snapshot.version() < goal {
            snapshot = store.commit(&snapshot, &Proposal::default()).await.unwrap();
        }
    });
}

fn crash(rig: &mut Rig, failpoint: &str, chance: f64) {
    let (index, armed) = (rig.pick(Role::Aggregate), rig.failpoint(failpoint, chance));
    if failpoint == "crash.commit.checkpointed" {
        rig.nodes[index].kill();
        age_store(rig, |version| (version + 1).next_multiple_of(COMMITS_PER_CHECKPOINT) - 1);
    }
    rig.nodes[index].restart(&armed);
    // A small log is rolled and trimmed only when the aggregator has caught up with it.
    let needs_lulls = ["crash.log.rolled", "crash.log.trimmed"].contains(&failpoint);
    let mut polls = 0;
    let ending = eventually(|| {
        polls += 1;
        rig.load.set_held(needs_lulls && polls % 20 > 3);
        rig.nodes[index].ending().ok_or(format!("{failpoint} has not fired"))
    });
    rig.load.resume();
    let node = &mut rig.nodes[index];
    assert!(ending.signal() == Some(SIGABRT) && node.firings(failpoint) > 0, "{ending}: {}", node.log());
    node.revive();
}

fn crash_compactor(rig: &mut Rig, failpoint: &str) {
    let compact = |rig: &mut Rig, failpoint| {
        let armed = rig.failpoint(failpoint, 1.0);
        rig.run(&["compact", "--grace", "0s"], &armed)
    };
    eventually(|| {
        rig.load.await_acknowledgements(4);
        // Clean-up comes after merging, which goes on for as long as writers feed it.
        rig.load.set_held(failpoint.starts_with("crash.upkeep"));
        match failpoint {
            // Leaves the orphans that a sweep needs.
            "crash.upkeep.fenced" => drop(compact(rig, "crash.commit.before")),
            "crash.upkeep.retired" => {
                age_store(rig, |version| (version + 1).next_multiple_of(COMMITS_PER_EPOCH).max(2 * COMMITS_PER_EPOCH));
            }
            _ => {}
        }
        let ran = compact(rig, failpoint);
        rig.load.resume();
        if ran.status == -1 && ran.stderr.contains(&format!("failpoint fired: {failpoint}")) {
            Ok(())
        } else {
            Err(ran)
        }
    });
}

/// Starts a node with a failpoint. One that cannot open its store ends with an error, and is started again.
fn arm(rig: &mut Rig, index: usize, failpoint: &str, chance: f64) {
    eventually(|| {
        let armed = rig.failpoint(failpoint, chance);
        let node = &mut rig.nodes[index];
        node.restart(&armed);
        let ending = eventually(|| node.ending().map_or_else(|| node.address.url().map(|_| None), |end| Ok(Some(end))));
        ending.map_or(Ok(()), |ending| {
            assert!(ending.code() == Some(1) && node.firings(failpoint) > 0, "{ending}: {}", node.log());
            Err(node.log())
        })
    });
}

fn flaky(rig: &mut Rig, failpoint: &str, chance: f64) {
    let index = rig.pick(Role::Aggregate);
    arm(rig, index, failpoint, chance);
    if failpoint == "log.full" {
        rig.load.await_refusal(503);
    }
    let node = &mut rig.nodes[index];
    eventually(|| if node.firings(failpoint) >= 2 { Ok(()) } else { Err(format!("{failpoint} has not fired twice")) });
    node.await_metric(COMMITS, node.metric(COMMITS) + 2);
    node.kill();
    node.revive();
}

/// A query over a failing store gives an error or the whole answer.
fn flaky_reads(rig: &mut Rig) {
    let (acknowledged, index) = (rig.settle(), rig.pick(Role::Query));
    arm(rig, index, "store.get.error", 0.02);
    eventually(|| match rig.stored() {
        Ok(stored) => {
            assert_eq!(stored, acknowledged);
            Err("no query has failed")
        }
        Err(error) => error.contains("injected fault").then_some(()).ok_or("a query failed for another reason"),
    });
    rig.nodes[index].revive();
    rig.load.resume();
}

fn clock_jump(rig: &mut Rig, role: Role, direction: i64) {
    let (index, seconds) = (rig.pick(role), direction * CLOCK_JUMP_SECONDS.choose(&mut rig.random).unwrap());
    let (node, notice) = (&rig.nodes[index], format!("clock {seconds:+}\n"));
    let before = node.firings(&notice);
    let wrong_clock = node.set_clock_error(seconds);
    eventually(|| if node.firings(&notice) > before { Ok(()) } else { Err("the process has not read its clock") });
    // A server sweeps orphans only hourly, and the sweep is what leaves a wrong time in the store.
    if matches!(role, Role::Compact) {
        compact_together(rig, 1, &wrong_clock);
    }
    rig.load.await_acknowledgements(4);
    rig.await_commits(2);
    node.set_clock_error(0);
    eventually(|| node.log().rsplit(&notice).next().unwrap().contains("clock +0").then_some(()).ok_or("still wrong"));
}

/// Runs that many of `tepui compact` at once, and returns what they said. Each must succeed.
fn compact_together(rig: &Rig, count: usize, variables: &Variables) -> String {
    let said = thread::scope(|scope| {
        let compact = || rig.run(&["compact", "--grace", "20s"], variables).ok().stderr;
        let running: Vec<_> = (0..count).map(|_| scope.spawn(compact)).collect();
        // They merge for as long as writers feed them.
        rig.load.await_acknowledgements(4);
        rig.load.set_held(true);
        running.into_iter().map(|compactor| compactor.join().unwrap()).collect()
    });
    rig.load.resume();
    said
}

fn rival_compactors(rig: &Rig) {
    eventually(|| {
        rig.await_commits(3);
        let said = compact_together(rig, 3, &Variables::new());
        if said.matches("blocks: 0 merged").count() < 3 { Ok(()) } else { Err(said) }
    });
}

/// Three copies at once, and a fourth when those are acknowledged.
fn duplicates(rig: &mut Rig) {
    let seen = || rig.metric(Role::Aggregate, "tepui_duplicate_profiles_total");
    let (before, uploader) = (seen(), &rig.load.uploader);
    let upload = uploader.issue();
    thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| uploader.send(&upload)))));
    uploader.send(&upload);
    uploader.enter(&upload);
    eventually(|| if seen() > before { Ok(()) } else { Err("no duplicate was counted") });
}

fn poison(rig: &mut Rig) {
    let noise: Vec<u8> = (0..rig.random.random_range(1..300)).map(|_| rig.random.random()).collect();
    let header: &[u8] = if rig.random.random() { b"TPUI\x01" } else { b"junk" };
    let key = Key::of(&Labels::from_iter([("host", rig.poison_records.to_string().as_str())]));
    let record = Record { key, bytes: [header, &noise].concat().into() };
    let log = if let Some(kafka) = &rig.kafka {
        let options = vec![("message.timeout.ms".into(), "120000".into())];
        open_kafka(KafkaConfig { options, ..KafkaConfig::new(kafka.address(), TOPIC) })
    } else {
        rig.nodes[0].kill();
        open_embedded(rig.embedded_store().join("log"))
    };
    Runtime::new().unwrap().block_on(async move { log.unwrap().append(vec![record]).await.unwrap() });
    if rig.kafka.is_none() {
        rig.nodes[0].revive();
    }
    rig.poison_records += 1;
    rig.await_rejects();
}

fn torn_tail(rig: &mut Rig) {
    rig.load.await_acknowledgements(2);
    rig.nodes[0].kill();
    let files = fs::read_dir(rig.embedded_store().join("log")).unwrap().map(|file| file.unwrap().path());
    let last = files.filter(|path| path.extension().is_some_and(|ending| ending == "log")).max().unwrap();
    let length = rig.random.random_range(1..200);
    let tail: Vec<u8> = match rig.random.random_range(0..3) {
        0 => vec![0; length],
        1 => b"TPLR".iter().copied().chain((0..length).map(|_| rig.random.random())).collect(),
        _ => (0..length).map(|_| rig.random.random()).collect(),
    };
    OpenOptions::new().append(true).open(last).unwrap().write_all(&tail).unwrap();
    rig.nodes[0].revive();
    assert!(rig.nodes[0].log().contains("cutting off a torn write"), "{}", rig.nodes[0].log());
}
