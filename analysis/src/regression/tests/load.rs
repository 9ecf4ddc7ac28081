//! Costs that do not grow in step with the load.

use super::programs::{compare_runs, sampled_runs};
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

/// Hosts that differ twofold in speed, with one loop that their speed leaves alone.
fn with_one_loop(seed: u64, traffic: f64, rounds: f64) -> Comparison {
    sampled_runs(seed, 8, |_, side, run| {
        let rest = 20.0 * ((2.0 + 0.3 * run as f64) * [1.0, traffic][side] - 1.0);
        let requests = (0..40).map(|n| (format!("shop.Page{}.serve;shop.Step{n}.run", n % 10), rest));
        requests.chain([("shop.Login.stretch".into(), 120.0 * [1.0, traffic * rounds][side])]).collect()
    })
}

const SLOWER_LOOP: [(&str, Verdict, Cause); 1] = [("shop.Login.stretch", Verdict::Regression, Cause::OwnCode)];

#[test]
fn a_lone_loop_is_not_blamed_for_traffic_and_cannot_explain_its_own_rise_away() {
    let judged = |seed, traffic, rounds| judge(&with_one_loop(seed, traffic, rounds), &ComparisonOptions::default());
    assert!((1..=20).all(|seed| judged(seed, 1.15, 1.0).findings.is_empty()));
    let found = (1..=20).filter(|&seed| summary(&judged(seed, 1.0, 1.2)) == SLOWER_LOOP).count();
    assert!(found >= 18, "{found}");
}

#[test]
fn a_slower_loop_is_often_found_though_slower_hosts_keep_its_share_level() {
    let expected = [("shop.Loop0.run", Verdict::Regression, Cause::OwnCode)];
    let found = (1..=40).filter(|&seed| summary(&with_tight_loops(seed, 1.0, 1.15, 1.16)) == expected).count();
    assert!(found >= 15, "{found}");
}

#[test]
fn samples_that_all_stand_for_more_time_do_not_swell_a_loops_rise() {
    let rise = |price: f64| {
        let mut input = with_one_loop(1, 1.0, 1.4);
        input.head.units.iter_mut().flat_map(|unit| &mut unit.cells).for_each(|cell| cell.value *= price);
        let outcome = judge(&input, &ComparisonOptions::default());
        assert_eq!(summary(&outcome), SLOWER_LOOP, "{price}");
        outcome.findings[0].change
    };
    assert!((rise(1.12) / rise(1.0) - 1.0).abs() < 0.1, "{} {}", rise(1.12), rise(1.0));
}
