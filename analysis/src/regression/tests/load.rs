//! Costs that do not grow in step with the load.

use super::programs::compare_runs;
use super::summary;
use crate::regression::*;

#[test]
fn a_timer_that_costs_the_same_under_any_load_has_not_changed() {
    let outcome = compare_runs(1, 10, |_, side, run| {
        let load = (1.0 + 0.1 * run as f64) * [2.0, 1.0][side];
        let requests = (0..40).map(|n| (format!("shop.Page{}.serve;shop.Step{n}.run", n % 10), 20.0 * (load - 0.99)));
        requests.chain([("!java.lang.Thread.run;shop.Timer.tick".into(), 50.0)]).collect()
    });
    assert_eq!(summary(&outcome), []);
}

#[test]
fn a_tight_loop_is_not_blamed_for_traffic_where_the_hosts_differ_in_speed() {
    let outcome = compare_runs(1, 10, |_, side, run| {
        let (slowness, traffic) = (1.0 + 0.05 * run as f64, [1.0, 1.5][side]);
        let rest = 20.0 * (slowness * traffic - 0.99);
        let requests = (0..40).map(|n| (format!("shop.Page{}.serve;shop.Step{n}.run", n % 10), rest));
        requests.chain([("shop.Login.stretch".into(), 80.0 * traffic)]).collect()
    });
    assert_eq!(summary(&outcome), []);
}

/// Hosts that differ twofold in speed. The head has `traffic` times the requests, and its first loop does `rounds` times the work.
fn with_tight_loops(seed: u64, traffic: f64, head_slowness: f64, rounds: f64) -> ComparisonOutcome {
    compare_runs(seed, 8, |_, side, run| {
        let (slowness, traffic) = ((2.0 + 0.3 * run as f64) * [1.0, head_slowness][side], [1.0, traffic][side]);
        let rest = 20.0 * (slowness * traffic - 1.0);
        let requests = (0..40).map(|n| (format!("shop.Page{}.serve;shop.Step{n}.run", n % 10), rest));
        let work = |n| if (side, n) == (HEAD, 0) { rounds } else { 1.0 };
        requests.chain((0..4).map(|n| (format!("shop.Loop{n}.run"), 80.0 * traffic * work(n)))).collect()
    })
}

#[test]
fn tight_loops_tell_more_traffic_from_slower_hosts() {
    for (seed, (traffic, slowness)) in (1..).zip([(1.25, 1.0), (0.8, 1.0), (1.25, 0.8), (1.0, 1.35)]) {
        assert_eq!(summary(&with_tight_loops(seed, traffic, slowness, 1.0)), [], "{traffic}, {slowness}");
    }
    let expected = [("shop.Loop0.run", Verdict::Regression, Cause::OwnCode)];
    assert_eq!(summary(&with_tight_loops(1, 1.0, 1.35, 1.6)), expected);
}
