//! The last release's processes are replaced by today's under load, in the order that `docs/operations.md` gives.

use std::env;
use std::path::{Path, PathBuf};

use rand::Rng;

use super::node::Variables;
use super::rig::{COMMITS, Rig, Role};
use crate::support::eventually;

const FAILURES: &str = "tepui_aggregator_failures_total";

/// The binary that `scripts/build-released` built. It needs the git history, which not every copy of the source has.
pub(super) fn release() -> Option<PathBuf> {
    let binary = env::var_os("TEPUI_TEST_RELEASED").map(PathBuf::from);
    if binary.is_none() {
        crate::support::skip("the upgrade needs TEPUI_TEST_RELEASED, which `make test` sets");
    }
    binary
}

/// As often by SIGKILL as by SIGTERM, so that some old processes leave work half done.
fn replace(rig: &mut Rig, index: usize) {
    rig.load.await_acknowledgements(8);
    let node = &mut rig.nodes[index];
    if rig.random.random() {
        node.kill()
    } else {
        node.stop()
    }
    node.release = None;
    node.revive();
}

fn replace_all(rig: &mut Rig, role: Role) {
    rig.places(role).for_each(|index| replace(rig, index));
}

fn expect_exact_totals(rig: &mut Rig) {
    rig.settle();
    rig.load.resume();
    rig.expect_all_alive();
}

/// Today's compactors, and `tepui compact` too, must commit nothing that would stop the old aggregators.
fn expect_store_left_alone(rig: &mut Rig, release: &Path) {
    let failures = rig.metric(Role::Aggregate, FAILURES);
    rig.await_commits(10);
    for index in rig.places(Role::Compact) {
        rig.nodes[index].await_metric("tepui_live_blocks", 1);
    }
    let said = rig.run(&["compact", "--grace", "0s"], &Variables::new()).stderr;
    rig.await_commits(4);
    assert_eq!(rig.metric(Role::Compact, "tepui_merged_blocks_total"), 0, "{said}");
    assert_eq!(rig.metric(Role::Aggregate, FAILURES), failures, "{said}");
    rig.run_release(release, &["verify"]).ok();
}

fn upgrade_cluster(rig: &mut Rig, release: &Path) {
    replace_all(rig, Role::Query);
    expect_exact_totals(rig);
    replace_all(rig, Role::Compact);
    expect_store_left_alone(rig, release);
    expect_exact_totals(rig);
    let mut aggregators = rig.places(Role::Aggregate);
    replace(rig, aggregators.next().unwrap());
    // The other old one meets the new one's first commit, and must exit and skip nothing.
    for index in aggregators {
        let node = &mut rig.nodes[index];
        let ending = eventually(|| node.ending().ok_or("the old aggregator still runs"));
        assert!(ending.code() == Some(1) && node.log().contains("upgrade tepui"), "{}", node.log());
        node.release = None;
        node.revive();
        node.await_metric(COMMITS, 2);
    }
    expect_exact_totals(rig);
    replace_all(rig, Role::Ingest);
}

/// Leaves every process on today's build, and a second tenant uploading.
pub(super) fn perform(rig: &mut Rig, release: &Path) {
    // The old store gets merged blocks and rollups, as well as fresh flushes.
    rig.load.await_acknowledgements(40);
    rig.await_commits(2);
    rig.load.quiesce();
    rig.run_release(release, &["compact"]).ok();
    let early = rig.load.uploader.issue_dump();
    rig.load.uploader.send(&early);
    rig.load.uploader.enter(&early);
    rig.load.resume();

    if rig.kafka.is_some() {
        upgrade_cluster(rig, release)
    } else {
        replace(rig, 0)
    }

    // A client whose answer was lost may send again what the old processes stored.
    rig.load.uploader.send(&early);
    rig.load.add_tenant();
    rig.load.await_acknowledgements(12);
    expect_exact_totals(rig);
    let refused = rig.run_release(release, &["top"]);
    assert!(refused.status == 1 && refused.stderr.contains("upgrade tepui"), "{refused:?}");
}

fn upgrades(start: impl FnOnce(&Path) -> Rig) {
    let Some(release) = release() else { return };
    let mut rig = start(&release);
    perform(&mut rig, &release);
    println!("{}", rig.finish());
}

#[test]
fn a_running_cluster_is_upgraded_and_each_profile_counts_once() {
    upgrades(|release| Rig::cluster(1, Some(release), 1));
}

#[test]
fn a_single_process_is_upgraded_and_each_profile_counts_once() {
    upgrades(|release| Rig::embedded(1, Some(release)));
}
