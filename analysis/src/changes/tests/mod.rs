//! Each scenario plants one truth. The tests run it on one seed, and `score` on many.

mod generator;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tepui_schemas::{Selector, TimeRange};

use self::generator::{LIBRARIES, Service, add, at_hour, function, path_to};
use super::ChangeKind::{Drift, Step, Transient};
use super::{ChangeKind, ChangeOptions, ChangeRow, judge};
use crate::app_frames::AppFrames;
use crate::background::COLLECTION;
use crate::findings::changes::Question;
use crate::findings::{self, Status};

/// A name, a kind, an hour and a size.
type Planted = (String, ChangeKind, f64, f64);
type Scenario = fn(u64) -> (Service, Vec<Planted>);

fn from(start: f64, added: f64) -> impl Fn(f64) -> f64 {
    move |hour| if hour >= start { added } else { 0.0 }
}

fn step_in(service: Service, name: String, hour: f64, added: f64) -> (Service, Vec<Planted>) {
    (service.slowing(&name, from(hour, added)), vec![(name, Step, hour, added)])
}

fn is_match(row: &ChangeRow, (name, kind, hour, _): &Planted) -> bool {
    let hours_off = at_hour(*hour).seconds_until(row.time).abs() / 3_600.0;
    let is_named = row.name == *name || (LIBRARIES[2..].contains(&&**name) && LIBRARIES[2..].contains(&&*row.name));
    is_named && row.kind == *kind && hours_off <= if *kind == Drift { 48.0 } else { 3.0 }
}

fn restarting(seed: u64, every: f64) -> Service {
    let mut service = Service::new(seed);
    (service.hosts, service.restarts) = (1, Some((every, 0.9)));
    service
}

/// Function 6 of endpoint 1 costs more for nine hours. As that ends, the names that have `old` in them get a `V2`.
fn rise_until_rename(seed: u64, old: &'static str) -> (Service, Vec<Planted>) {
    let renamed = move |stack: &str| stack.replace(old, &format!("{old}V2"));
    let service = Service::new(seed).slowing(&function(1, 6), |hour| from(101.0, 0.02)(hour) - from(110.0, 0.02)(hour));
    let rename = move |hour, program: &mut generator::Program| {
        program.iter_mut().filter(|_| hour > 110.0).for_each(|(stack, _)| *stack = renamed(stack));
    };
    (service.with(rename), vec![(renamed(&function(1, 6)), Transient, 101.0, 0.02)])
}

/// A collector with several threads has 5% of the service, and `added(hour)` more.
fn collecting(added: impl Fn(f64) -> f64) -> impl Fn(f64, &mut generator::Program) {
    move |hour, program| {
        let stacks = ["WorkerThread::run;G1ParScanThreadState::trim_queue", "ConcurrentGCThread::run;G1CMTask::drain"];
        program.extend(stacks.map(|stack| (format!("thread_native_entry;{stack}"), (0.05 + added(hour)) / 2.0)));
    }
}

macro_rules! scenarios {
    ($($name:ident: $scenario:expr,)+) => {
        const SCENARIOS: &[(&str, Scenario)] = &[$((stringify!($name), $scenario)),+];
        $(#[test]
        fn $name() {
            check($scenario);
        })+
    };
}

fn check(scenario: Scenario) {
    let (service, planted) = scenario(1);
    let rows = service.judged().changes;
    assert_eq!(rows.len(), planted.len(), "{rows:#?}");
    for truth in &planted {
        let row = rows.iter().find(|row| is_match(row, truth)).unwrap_or_else(|| panic!("{truth:?} in {rows:#?}"));
        assert!((row.change / truth.3 - 1.0).abs() < 0.25 && row.confirmed, "{row:#?}");
    }
}

scenarios! {
    cycles_jobs_and_new_hosts_are_no_change: |seed| (Service::new(seed), vec![]),
    a_lasting_change_of_load_and_mix_is_no_change: |seed| {
        let shifted = |hour, program: &mut _| add(program, from(190.0, 0.3)(hour), |stack| stack.contains("api2."));
        (Service::new(seed).with(shifted), vec![])
    },
    nor_is_it_with_three_kinds_of_request: |seed| {
        let mut service = Service::new(seed);
        service.endpoints = 3;
        (service.with(|hour, program| add(program, from(190.0, 0.3)(hour), |stack| stack.contains("api2."))), vec![])
    },
    a_rename_hides_no_rise_of_its_neighbour_on_the_next_day: |seed| {
        let small = |hour, program: &mut generator::Program| {
            program.retain(|(stack, _)| stack.matches("Work.step").count() < 2);
            for (stack, _) in program.iter_mut().filter(|_| hour > 202.0) {
                *stack = stack.replace("api0.Work.step1", "api0.Work.next");
            }
        };
        let added = |hour| if (219.0..229.0).contains(&hour) { 0.02 } else { 0.0 };
        let service = Service::new(seed).with(small).slowing(&function(0, 0), added);
        // Two thirds of the program are left out, so the rise is three times the share.
        (service, vec![(function(0, 0), Transient, 219.0, 0.06)])
    },
    a_rise_that_ends_as_its_caller_is_renamed_is_a_transient: |seed| rise_until_rename(seed, "api1.Work.step1"),
    as_is_one_that_ends_as_its_neighbour_is: |seed| rise_until_rename(seed, "api1.Work.step7"),
    or_as_its_whole_class_is: |seed| rise_until_rename(seed, "api1.Work"),
    a_rename_is_no_change: |seed| {
        let rename = |hour, program: &mut generator::Program| {
            for (stack, _) in program.iter_mut().filter(|_| hour > 150.0) {
                *stack = stack.replace("api1.Work.step1", "api1.Work.next").replace("api3.Controller", "api3.Resource");
            }
        };
        (Service::new(seed).with(rename), vec![])
    },
    one_restart_that_inlines_otherwise_is_no_change: |seed| (restarting(seed, 200.0), vec![]),
    nor_are_many: |seed| (restarting(seed, 40.0), vec![]),
    a_job_whose_start_wanders_is_no_change: |seed| {
        let job = |hour: f64, program: &mut generator::Program| {
            let start = 10.0 + (hour / 24.0).floor() * 7.0 % 4.0;
            program.extend((start..start + 4.0).contains(&(hour % 24.0)).then(|| ("com.shop.Backup.run".into(), 0.05)));
        };
        (Service::new(seed).with(job), vec![])
    },
    a_job_with_a_period_of_its_own_is_no_change: |seed| {
        let jobs = |hour: f64, program: &mut generator::Program| {
            program.extend((hour % 60.0 < 4.0).then(|| ("com.shop.Timer.run;com.shop.Compact.run".into(), 0.05)));
        };
        let cold = |hour: f64| if (hour + 20.0) % 77.5 < 6.0 { 0.02 } else { 0.0 };
        (Service::new(seed).with(jobs).slowing(&function(2, 4), cold), vec![])
    },
    three_rises_at_no_steady_period_are_three_rows: |seed| {
        let starts = [70.0, 130.0, 260.0];
        let added = move |hour| starts.iter().map(|it| from(*it, 0.02)(hour) - from(it + 6.0, 0.02)(hour)).sum();
        let planted = starts.map(|hour| (function(2, 4), Transient, hour, 0.02));
        (Service::new(seed).slowing(&function(2, 4), added), planted.into())
    },
    a_step_shows_beneath_a_periodic_job: |seed| {
        let cold = |hour: f64| if hour % 60.0 < 4.0 { 0.02 } else { 0.0 };
        step_in(Service::new(seed).slowing(&function(2, 8), cold), function(2, 8), 200.0, 0.01)
    },
    a_step_of_a_twentieth_of_a_percent_has_its_time: |seed| step_in(Service::new(seed), function(3, 8), 200.0, 0.0005),
    a_large_step_is_one_row: |seed| step_in(Service::new(seed), function(5, 4), 130.0, 0.3),
    a_step_of_a_few_hours_ago_shows: |seed| step_in(Service::new(seed), function(2, 5), 331.0, 0.02),
    a_step_shows_between_restarts: |seed| step_in(restarting(seed, 100.0), function(2, 4), 150.0, 0.02),
    a_step_shows_at_a_restart: |seed| step_in(restarting(seed, 200.0), function(2, 4), 200.0, 0.03),
    a_step_shows_across_gaps: |seed| {
        let mut service = Service::new(seed);
        service.has_data = |hour| !(70.0..110.0).contains(&hour) && hour % 7.0 > 1.0;
        step_in(service, function(1, 6), 206.0, 0.01)
    },
    a_step_shows_in_three_months: |seed| {
        let mut service = Service::new(seed);
        service.hours = 2_200.0;
        step_in(service, function(1, 6), 1_500.0, 0.01)
    },
    a_fall_is_a_row: |seed| {
        let extra = |hour, program: &mut generator::Program| {
            program.push((format!("{};{}", path_to(0, 4), LIBRARIES[1]), 0.02 + from(170.0, -0.02)(hour)));
        };
        (Service::new(seed).with(extra), vec![(function(0, 4), Step, 170.0, -0.02)])
    },
    a_drift_is_one_row: |seed| {
        let service = Service::new(seed).slowing(&function(4, 8), |hour| 0.01 * ((hour - 100.0) / 236.0).max(0.0));
        (service, vec![(function(4, 8), Drift, 100.0, 0.01)])
    },
    a_rise_that_went_away_and_a_later_step_are_two_rows: |seed| {
        let added = |hour| from(80.0, 0.02)(hour) - from(88.0, 0.02)(hour) + from(270.0, 0.01)(hour);
        let name = function(2, 7);
        (Service::new(seed).slowing(&name, added), vec![(name.clone(), Transient, 80.0, 0.02), (name, Step, 270.0, 0.01)])
    },
    two_functions_that_change_at_once_are_two_rows: |seed| {
        let (service, first) = step_in(Service::new(seed), function(2, 3), 180.0, 0.02);
        let (service, second) = step_in(service, function(2, 8), 180.0, 0.003);
        (service, [first, second].concat())
    },
    new_library_calls_are_blamed_on_their_caller_with_the_whole_cost: |seed| {
        let calls = |hour, program: &mut generator::Program| {
            for (callee, share) in [("java.util.regex.Pattern.compile", 0.015), (LIBRARIES[0], 0.004), (LIBRARIES[1], 0.006)] {
                program.push((format!("{};java.lang.String.matches;{callee}", path_to(3, 5)), from(220.0, share)(hour)));
            }
        };
        (Service::new(seed).with(calls), vec![(function(3, 5), Step, 220.0, 0.025)])
    },
    two_new_helpers_are_blamed_on_their_caller: |seed| {
        let calls = |hour, program: &mut generator::Program| {
            for helper in ["com.shop.Audit.log", "com.shop.Crypto.sign"] {
                program.push((format!("{};{helper}", path_to(3, 5)), from(220.0, 0.01)(hour)));
            }
        };
        (Service::new(seed).with(calls), vec![(function(3, 5), Step, 220.0, 0.02)])
    },
    the_collectors_work_is_part_of_the_change_that_caused_it: |seed| {
        let service = Service::new(seed).with(collecting(from(200.0, 0.04))).slowing(&function(2, 4), from(200.0, 0.02));
        (service, vec![(function(2, 4), Step, 200.0, 0.06)])
    },
    a_collector_that_works_far_more_by_itself_is_one_row: |seed| {
        (Service::new(seed).with(collecting(from(200.0, 0.06))), vec![(COLLECTION.into(), Step, 200.0, 0.06)])
    },
    a_little_more_collecting_and_any_compiling_are_no_change: |seed| {
        let compiling = |hour, program: &mut generator::Program| {
            program.push(("[unknown];C2Compiler::compile_method;Compile::Optimize".into(), from(150.0, 0.05)(hour)));
        };
        (Service::new(seed).with(collecting(from(200.0, 0.01))).with(compiling), vec![])
    },
    a_library_that_got_slower_under_many_callers_is_one_row: |seed| {
        let slower = |hour, program: &mut _| add(program, from(160.0, 0.12)(hour), |stack| stack.contains("jackson"));
        (Service::new(seed).with(slower), vec![(LIBRARIES[2].into(), Step, 160.0, 0.12)])
    },
}

#[test]
fn a_rolling_deploy_is_a_step_with_its_release() {
    let rollouts: [fn(f64) -> f64; 2] =
        [|it| ((it - 200.0) / 3.0).clamp(0.0, 1.0), |it| ((it - 200.0) / 20.0).clamp(0.0, 1.0)];
    for rollout in rollouts {
        let mut service = Service::new(1).slowing(&function(1, 8), move |hour| 0.01 * rollout(hour));
        service.rollout = rollout;
        let rows = service.slowing(&function(2, 8), from(260.0, 0.003)).judged().changes;
        assert_eq!(rows.iter().map(|row| row.release.as_deref()).collect::<Vec<_>>(), [Some("2"), None], "{rows:#?}");
        assert!(is_match(&rows[0], &(function(1, 8), Step, 200.0, 0.01)), "{rows:#?}");
        assert!(rows[0].path.join(";") == path_to(1, 8));
    }
}

#[test]
fn only_changes_in_the_range_are_listed() {
    let mut service =
        Service::new(1).slowing(&function(1, 8), from(200.0, 0.01)).slowing(&function(2, 8), from(320.0, 0.01));
    service.asked = TimeRange { from: at_hour(312.0), ..TimeRange::ALL };
    assert_eq!(service.judged().changes.iter().map(|row| &*row.name).collect::<Vec<_>>(), [function(2, 8)]);
}

#[test]
fn a_short_or_thin_history_is_never_clear() {
    let of = |hours, samples| {
        let mut service = Service::new(1);
        (service.hours, service.samples) = (hours, samples);
        service
    };
    for (hours, samples) in [(0.0, 60_000.0), (0.1, 60_000.0), (6.0, 60_000.0), (30.0, 60_000.0), (336.0, 20.0)] {
        let summary = of(hours, samples).judged();
        assert!(summary.status == Status::Undecided && summary.doubt.is_some(), "{summary:#?}");
    }
    assert_eq!(of(54.0, 60_000.0).judged().status, Status::Clear);
    // The Wednesday job has run once, and the step has no other day to be held against.
    for service in [of(120.0, 60_000.0), of(0.9, 600_000.0).slowing(&function(1, 8), from(0.5, 0.02))] {
        let summary = service.judged();
        assert!(
            matches!(&summary.changes[..], [row] if !row.confirmed && row.explanation.contains("too short")),
            "{summary:#?}"
        );
        assert_eq!(summary.status, Status::Undecided);
    }
}

#[test]
fn weights_without_counts_and_useless_weights_change_nothing() {
    let mut history = Service::new(1).slowing(&function(1, 8), from(200.0, 0.01)).history();
    for (at, weight) in history.weights.sides[0].groups.iter_mut().flat_map(|group| &mut group.weights).enumerate() {
        let useless = [f64::NAN, f64::INFINITY, -1.0].get(at % 5_000).copied();
        (weight.value, weight.count) = (useless.unwrap_or(weight.value * 1e7), None);
    }
    let rows = judge(&history, &mut AppFrames::default().of("shop"), &ChangeOptions::default()).changes;
    assert!(matches!(&rows[..], [row] if is_match(row, &(function(1, 8), Step, 200.0, 0.01))), "{rows:#?}");
}

#[test]
fn any_jumble_of_levels_and_gaps_gives_finite_rows() {
    for seed in 0..60 {
        let mut rng = SmallRng::seed_from_u64(seed);
        let mut service = Service::new(seed);
        (service.endpoints, service.hours) = (1, rng.random_range(1.0..120.0));
        let mut history = service.history();
        let (kept, jumpiness) = (rng.random_range(1..20), rng.random_range(0.0..0.2));
        let mut levels = vec![1.0; history.weights.stacks.len()];
        history.weights.sides[0].groups.retain_mut(|group| {
            group.weights.retain(|weight| weight.stack < kept);
            for weight in &mut group.weights {
                if rng.random_bool(jumpiness) {
                    levels[weight.stack as usize] = [0.0, 1e-9, 0.5, 1.0, 3.0, 1e12][rng.random_range(0..6)];
                }
                weight.value *= levels[weight.stack as usize];
            }
            rng.random_bool(0.9)
        });
        for row in judge(&history, &mut AppFrames::default().of("shop"), &ChangeOptions::default()).changes {
            assert!(row.change_low.is_finite() && row.change_low <= row.change_high, "seed {seed}: {row:#?}");
        }
    }
}

#[test]
fn a_frequent_report_tells_recent_steps_and_lasting_drifts_under_one_name() {
    let service = Service::new(1)
        .slowing(&function(1, 8), from(200.0, 0.01))
        .slowing(&function(2, 8), from(320.0, 0.01))
        .slowing(&function(3, 8), |hour| from(250.0, 0.02)(hour) - from(260.0, 0.02)(hour))
        .slowing(&function(4, 8), |hour| 0.02 * (hour / 236.0 - 0.4).max(0.0));
    let (summary, selector) = (service.judged(), Selector::default());
    let told = |from| {
        let question =
            Question { selector: &selector, asked: TimeRange { from, ..TimeRange::ALL }, options: Default::default() };
        let mut findings = Vec::new();
        findings::changes::add(&mut findings, &question, &summary, &AppFrames::default().of("shop"));
        let mut told: Vec<_> = findings.into_iter().map(|it| (it.name.unwrap(), it.scope, it.ongoing)).collect();
        told.sort();
        told
    };
    let of = |endpoint| (function(endpoint, 8), "cpu".to_owned(), endpoint != 3);
    assert_eq!(told(at_hour(335.0)), [2, 4].map(of));
    assert_eq!(told(at_hour(0.0)), [1, 2, 3, 4].map(of));
}

#[test]
fn cores_are_those_of_the_service_before_the_change() {
    let mut summary = Service::new(1).slowing(&function(1, 8), from(200.0, 0.25)).judged();
    summary.set_cores(50.0);
    assert!((summary.changes[0].cores.unwrap() - 10.0).abs() < 1.0, "{summary:#?}");
}

#[test]
fn options_survive_their_own_text_and_a_wrong_one_is_named() {
    assert_eq!("min_change=0.001,fdr=0.05".parse::<ChangeOptions>().unwrap().to_string(), "min_change=0.001,fdr=0.05");
    assert!("traffic=1".parse::<ChangeOptions>().unwrap_err().contains("use min_change or fdr"));
}

/// `FIRST_SEED=100 cargo test --release -p tepui-analysis changes::tests::score -- --ignored --nocapture`
#[test]
#[ignore = "a measurement, which takes a minute"]
fn score() {
    let setting = |name, default: u64| std::env::var(name).map_or(default, |number| number.parse().unwrap());
    let (first, seeds) = (setting("FIRST_SEED", 100), setting("SEEDS", 20));
    let (mut intervals, mut held) = (0, 0);
    for (name, scenario) in SCENARIOS {
        let (mut all_found, mut with_others) = (0, 0);
        for seed in first..first + seeds {
            let (service, planted) = scenario(seed);
            let rows = service.judged().changes;
            let found: Vec<_> =
                planted.iter().filter_map(|it| Some((rows.iter().find(|row| is_match(row, it))?, it.3))).collect();
            all_found += usize::from(found.len() == planted.len());
            with_others += usize::from(rows.len() > found.len());
            intervals += found.len();
            held += found.iter().filter(|(row, size)| (row.change_low..=row.change_high).contains(size)).count();
        }
        println!("{name}: all found in {all_found} of {seeds}, other rows in {with_others}");
    }
    println!("{held} of {intervals} intervals hold the planted size");
}
