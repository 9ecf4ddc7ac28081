mod load;
mod programs;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::calibration::fleet::{self, CallPath, Program};
use super::calibration::{FleetSize, calibrate};
use super::*;

const SMALL: FleetSize = FleetSize { base_hosts: 12, head_hosts: 12, windows: 3, samples: 30_000.0, stacks: 480 };

/// A program, and the copy of it that a test changes.
struct PlantedRelease {
    rng: StdRng,
    old: Program,
    new: Program,
}

impl PlantedRelease {
    fn new() -> Self {
        let mut rng = StdRng::seed_from_u64(7);
        let old = Program::grow(&mut rng, SMALL.stacks);
        Self { rng, new: old.clone(), old }
    }

    fn leaf(&self, share: f64) -> u32 {
        self.old.leaves_near(share)[0]
    }

    fn named(&self, name: &str) -> u32 {
        self.new.names.iter().position(|it| it == name).unwrap() as u32
    }

    fn name(&self, function: u32) -> &str {
        &self.new.names[function as usize]
    }

    /// Gives `caller` a callee in both releases.
    fn add_callee(&mut self, caller: u32, name: &str, share: f64) -> u32 {
        self.old.add(name.into());
        let callee = self.new.add(name.into());
        let mut path = self.old.path_to(caller).unwrap();
        path.frames.push(callee);
        path.share = share;
        self.old.paths.push(path.clone());
        self.new.paths.push(path);
        callee
    }

    fn profile(&mut self, size: FleetSize) -> Comparison {
        fleet::profile(&mut self.rng, size, &self.old, &self.new, None)
    }

    fn judge(&mut self) -> ComparisonOutcome {
        judge(&self.profile(SMALL), &ComparisonOptions::default())
    }
}

fn summary(judgement: &ComparisonOutcome) -> Vec<(&str, Verdict, Cause)> {
    judgement.findings.iter().map(|it| (it.name.as_str(), it.verdict, it.cause)).collect()
}

fn cells(side: &mut ComparisonSide) -> impl Iterator<Item = &mut StackCost> {
    side.units.iter_mut().flat_map(|unit| &mut unit.cells)
}

#[test]
fn more_traffic_is_no_finding_but_is_mentioned() {
    let judgement = PlantedRelease::new().judge();
    assert_eq!(summary(&judgement), []);
    assert_eq!((judgement.confidence.evidence, judgement.confidence.too_little_data), (EvidenceUnit::Hosts, false));
    assert!(
        judgement.confidence.notes.iter().any(|note| note.contains("more of each host")),
        "{:?}",
        judgement.confidence.notes
    );
}

#[test]
fn a_slower_function_is_blamed_once_with_its_size_path_and_cores() {
    let mut release = PlantedRelease::new();
    let slow = release.leaf(0.004);
    release.new.slow_down(0.02, |path| path.ends_in(slow));
    let judgement = release.judge();
    assert_eq!(summary(&judgement), [(release.name(slow), Verdict::Regression, Cause::OwnCode)]);
    let finding = &judgement.findings[0];
    assert!((finding.change_low..finding.change_high).contains(&0.02) && finding.change_low > 0.016, "{finding:?}");
    assert_eq!((finding.path[0].as_str(), finding.path.last()), ("server.Layer0.run", Some(&finding.name)));
    // 12 hosts of 39,000 samples a minute, at 10 ms each, are 78 cores.
    assert!((finding.cores.unwrap() / (78.0 * 0.02) - 1.0).abs() < 0.2, "{finding:?}");
}

#[test]
fn a_faster_function_is_an_improvement() {
    let mut release = PlantedRelease::new();
    let fast = release.leaf(0.01);
    release.new.slow_down(-0.7 * release.old.share(|path| path.ends_in(fast)), |path| path.ends_in(fast));
    assert_eq!(summary(&release.judge()), [(release.name(fast), Verdict::Improvement, Cause::OwnCode)]);
}

#[test]
fn a_caller_is_blamed_for_what_it_adds_to_shared_code() {
    for callees in [1, 3, 40] {
        let mut release = PlantedRelease::new();
        let caller = release.leaf(0.001);
        release.new.call_libraries(&release.old.path_to(caller).unwrap(), callees, 0.02);
        assert_eq!(
            summary(&release.judge()),
            [(release.name(caller), Verdict::Regression, Cause::Callees)],
            "{callees}"
        );
    }
}

#[test]
fn shared_code_that_is_slower_everywhere_is_blamed_itself() {
    let mut release = PlantedRelease::new();
    let library = release.named("lib.Util0.call");
    release.new.slow_down(0.03, |path| path.ends_in(library));
    let judgement = release.judge();
    assert_eq!(summary(&judgement), [("lib.Util0.call", Verdict::Regression, Cause::Library)]);
    assert!((judgement.findings[0].change - 0.03).abs() < 0.005, "{:?}", judgement.findings);
}

#[test]
fn a_new_function_is_a_regression_even_if_it_only_calls_libraries() {
    let mut release = PlantedRelease::new();
    let mut path = release.old.path_to(release.leaf(0.001)).unwrap();
    path.frames.extend([release.new.add("app.Audit.enter".into()), release.new.add("app.Audit.record".into())]);
    release.new.call_libraries(&path, 10, 0.002);
    assert_eq!(summary(&release.judge()), [("app.Audit.record", Verdict::Regression, Cause::New)]);
}

#[test]
fn a_rename_is_a_cost_shift_that_hides_no_regression_below_it() {
    let mut release = PlantedRelease::new();
    let renamed = release.leaf(0.005);
    let slow = release.add_callee(renamed, "app.Inner.run", 0.002);
    release.new.slow_down(0.01, |path| path.ends_in(slow));
    let new_name = release.new.rename(renamed);
    let judgement = release.judge();
    let expected = [
        ("app.Inner.run", Verdict::Regression, Cause::OwnCode),
        (release.name(new_name), Verdict::CostShift, Cause::Moved),
    ];
    assert_eq!(summary(&judgement), expected);
    assert_eq!(judgement.findings[1].related.as_deref(), Some(release.name(renamed)));
}

#[test]
fn a_function_that_is_renamed_and_slower_is_a_regression_by_the_difference() {
    let mut release = PlantedRelease::new();
    let function = release.add_callee(release.leaf(0.001), "app.Inner.run", 0.005);
    release.new.slow_down(0.005, |path| path.ends_in(function));
    release.new.rename(function);
    let finding = &release.judge().findings[0];
    assert_eq!((finding.name.as_str(), finding.verdict), ("app.Inner.runV2", Verdict::Regression));
    assert!((finding.change - 0.005).abs() < 0.001, "{finding:?}");
}

#[test]
fn renaming_a_whole_package_is_only_cost_shifts() {
    let mut release = PlantedRelease::new();
    for function in 0..release.old.names.len() {
        if release.old.names[function].starts_with("app.api0.") {
            release.new.rename(function as u32);
        }
    }
    let judgement = release.judge();
    assert!(matches!(summary(&judgement)[..], [(_, Verdict::CostShift, _)]), "{:?}", summary(&judgement));
}

#[test]
fn inlining_and_its_reverse_are_cost_shifts() {
    for inlined_part in [1.0, 0.8] {
        let mut release = PlantedRelease::new();
        let caller = release.leaf(0.002);
        let callee = release.add_callee(caller, "app.Small.get", 0.01);
        let mut merged: CallPath = release.new.path_to(callee).unwrap();
        release.new.slow_down(-0.01 * inlined_part, |path| path.ends_in(callee));
        merged.frames.pop();
        merged.share *= inlined_part;
        release.new.paths.push(merged);
        let mut input = release.profile(SMALL);
        for _ in 0..2 {
            let judgement = judge(&input, &ComparisonOptions::default());
            let found = summary(&judgement);
            assert!(matches!(found[..], [(_, Verdict::CostShift, Cause::Moved)]), "{inlined_part}: {found:?}");
            std::mem::swap(&mut input.base, &mut input.head);
        }
    }
}

#[test]
fn traffic_to_one_endpoint_is_a_shift_unless_the_work_was_the_same() {
    let mut release = PlantedRelease::new();
    release.new.slow_down(release.old.share(|path| path.endpoint == 2), |path| path.endpoint == 2);
    let input = release.profile(SMALL);
    let handler = "app.api2.Controller.handle";
    let mut unstated = judge(&input, &ComparisonOptions::default());
    unstated.doubt_traffic(&ComparisonOptions::default());
    assert_eq!(summary(&unstated), [(handler, Verdict::CostShift, Cause::Traffic)]);
    assert!(unstated.confidence.too_little_data, "a rise of {} is not clear", unstated.findings[0].change);
    let stated = ComparisonOptions { traffic: Some(fleet::HEAD_LOAD), ..ComparisonOptions::default() };
    assert_eq!(summary(&judge(&input, &stated)), [(handler, Verdict::Regression, Cause::Callees)]);

    let mut canary = input;
    canary.head.span = canary.base.span;
    canary.head.units.iter_mut().for_each(|unit| unit.host.push_str("-canary"));
    let found = judge(&canary, &ComparisonOptions::default());
    assert!(summary(&found).contains(&(handler, Verdict::Regression, Cause::Callees)), "{:?}", found.findings);
}

#[test]
fn one_sick_host_is_an_outlier_even_in_a_canary_of_two() {
    for head_hosts in [12, 2] {
        let mut release = PlantedRelease::new();
        let function = release.leaf(0.001);
        let mut sick = release.new.clone();
        sick.slow_down(0.3, |path| path.ends_in(function));
        let input = fleet::profile(
            &mut release.rng,
            FleetSize { head_hosts, ..SMALL },
            &release.old,
            &release.new,
            Some(&sick),
        );
        let judgement = judge(&input, &ComparisonOptions::default());
        assert_eq!(summary(&judgement), [(release.name(function), Verdict::OutlierHost, Cause::Host)]);
        assert_eq!(judgement.findings[0].related.as_deref(), Some("web-000"));
    }
}

#[test]
fn the_whole_service_is_judged_where_traffic_is_stated_or_shared() {
    let mut release = PlantedRelease::new();
    release.new.slow_down(0.5, |_| true);
    let mut input = release.profile(SMALL);
    let slower = [(WHOLE_SERVICE, Verdict::Regression, Cause::Service)];
    assert_eq!(summary(&judge(&input, &ComparisonOptions::default())), []);
    let judgement =
        judge(&input, &ComparisonOptions { traffic: Some(fleet::HEAD_LOAD), ..ComparisonOptions::default() });
    assert_eq!(summary(&judgement), slower);
    assert!((judgement.findings[0].change_low..judgement.findings[0].change_high).contains(&0.5));
    let mut few = input.clone();
    few.head.units.retain(|unit| unit.host == input.head.units[0].host);
    let per_host = judge(&few, &ComparisonOptions { traffic: Some(1.0), ..ComparisonOptions::default() });
    let has_hint = |it: &ComparisonOutcome| it.confidence.notes.iter().any(|it| it.contains("all hosts together"));
    assert_eq!([&judgement, &per_host].map(has_hint), [false, true]);

    input.head.span = input.base.span;
    for unit in &mut input.head.units {
        unit.host.push_str("-canary");
    }
    assert_eq!(summary(&judge(&input, &ComparisonOptions::default())), slower);
}

#[test]
fn few_hosts_change_the_evidence() {
    let mut release = PlantedRelease::new();
    let slow = release.leaf(0.004);
    release.new.slow_down(0.02, |path| path.ends_in(slow));
    for (base_hosts, windows, evidence) in
        [(12, 3, EvidenceUnit::Hosts), (1, 6, EvidenceUnit::Windows), (1, 1, EvidenceUnit::None)]
    {
        let judgement = judge(
            &release.profile(FleetSize { base_hosts, head_hosts: 1, windows, ..SMALL }),
            &ComparisonOptions::default(),
        );
        let confidence = &judgement.confidence;
        assert_eq!((confidence.evidence, confidence.too_little_data), (evidence, evidence == EvidenceUnit::None));
        assert!(confidence.smallest_change.is_some_and(|share| share < 0.01), "{confidence:?}");
        let expected = [(release.name(slow), Verdict::Regression, Cause::OwnCode)];
        assert_eq!(summary(&judgement), expected[..usize::from(evidence != EvidenceUnit::None)]);
    }
}

#[test]
fn the_unit_of_measure_changes_nothing() {
    let mut release = PlantedRelease::new();
    let slow = release.leaf(0.001);
    release.new.slow_down(0.001, |path| path.ends_in(slow));
    let mut input = release.profile(SMALL);
    let in_samples = judge(&input, &ComparisonOptions::default());
    assert_eq!(in_samples.findings.len(), 1);
    for side in [&mut input.base, &mut input.head] {
        for cell in cells(side) {
            *cell = StackCost { value: cell.value * 524_288.0, count: None, ..*cell };
        }
    }
    let in_bytes = judge(&input, &ComparisonOptions::default());
    assert_eq!(summary(&in_bytes), summary(&in_samples));
    assert!((in_bytes.findings[0].q_value / in_samples.findings[0].q_value - 1.0).abs() < 1e-6);
}

/// One host's dumps: eleven threads wait in function 1 in the first `stuck` of them, and in function 2 in the rest.
fn dumps(count: i64, stuck: i64) -> ComparisonSide {
    let cell = |stack, value| StackCost { stack, value, count: Some(value) };
    let cells = |dump| vec![cell(u32::from(dump >= stuck), 11.0), cell(2, 4.0)];
    ComparisonSide {
        units: (0..count)
            .map(|dump| ProcessWindow { time: Some(dump), cells: cells(dump), ..ProcessWindow::default() })
            .collect(),
        ..ComparisonSide::default()
    }
}

#[test]
fn the_threads_of_one_dump_are_one_observation() {
    let compare = |base, head| {
        let names = ["run", "audit", "post", "idle"].map(String::from).to_vec();
        let meaning = ValueMeaning { snapshots: true, ..ValueMeaning::default() };
        judge(
            &Comparison {
                names,
                libraries: Vec::new(),
                stacks: vec![vec![0, 1], vec![0, 2], vec![0, 3]],
                base,
                head,
                meaning,
            },
            &ComparisonOptions::default(),
        )
    };
    let unlucky = compare(dumps(10, 2), dumps(10, 6));
    assert_eq!((unlucky.confidence.evidence, unlucky.confidence.too_little_data), (EvidenceUnit::Dumps, true));
    assert_eq!(summary(&unlucky), []);
    assert_eq!(summary(&compare(dumps(60, 3), dumps(60, 50)))[0], ("audit", Verdict::Regression, Cause::OwnCode));
}

#[test]
fn a_picture_colours_the_regression_and_greys_the_rest() {
    let mut release = PlantedRelease::new();
    let slow = release.leaf(0.004);
    release.new.slow_down(0.02, |path| path.ends_in(slow));
    let input = release.profile(SMALL);
    let sets: Vec<[u32; 1]> = (0..input.stacks.len() as u32).map(|stack| [stack]).collect();
    let grey = judge(&input, &ComparisonOptions::default()).within_noise(sets.iter().map(|set| &set[..])).unwrap();
    let coloured: Vec<_> =
        input.stacks.iter().zip(grey).filter(|(_, grey)| !grey).map(|(stack, _)| stack.last()).collect();
    assert!(!coloured.is_empty() && coloured.iter().all(|leaf| *leaf == Some(&slow)), "{coloured:?}");
}

#[test]
fn no_input_panics_or_gives_a_number_that_is_not_one() {
    let values = [0.0, -1.0, f64::NAN, f64::INFINITY, 1e-300, 0.5, 1.0, 7.0, 900.0, 1e6, 1e18];
    for seed in 0..1500 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let side = |rng: &mut StdRng| {
            let favourite: Vec<_> = (0..9).map(|_| *values.choose(rng).unwrap()).collect();
            let unit = |rng: &mut StdRng| ProcessWindow {
                host: rng.random_range(0..8).to_string(),
                time: Some(rng.random_range(0..4)),
                seconds: values.choose(rng).copied(),
                cells: (0..9)
                    .map(|stack| StackCost {
                        stack,
                        value: favourite[stack as usize] * rng.random_range(0.9..1.1),
                        count: None,
                    })
                    .collect(),
                ..ProcessWindow::default()
            };
            ComparisonSide {
                units: (0..rng.random_range(0..14)).map(|_| unit(rng)).collect(),
                span: Some((0, 9)),
                ..ComparisonSide::default()
            }
        };
        let stacks = (0..8).map(|_| (0..rng.random_range(0..5)).map(|_| rng.random_range(0..9)).collect()).collect();
        let names = (0..7).map(|number| number.to_string()).collect();
        let input = Comparison {
            names,
            libraries: [Some(true), None, Some(false)]
                .map(|it| it.map(|is_runtime| Library { name: "lib".into(), is_runtime }))
                .into(),
            stacks,
            base: side(rng),
            head: side(rng),
            meaning: ValueMeaning::default(),
        };
        for finding in judge(&input, &ComparisonOptions::default()).findings {
            assert!(finding.change.is_finite() && finding.q_value <= 0.01, "seed {seed}: {finding:?}");
        }
    }
}

#[test]
fn calibration_is_repeatable_and_finds_the_large_rise() {
    let rates = calibrate(SMALL, 2, 1, || ());
    assert_eq!(rates, calibrate(SMALL, 2, 1, || ()));
    let times = |what: &str| rates.iter().find(|rate| rate.what.contains(what)).map(|rate| (rate.times, rate.out_of));
    assert_eq!((times("any finding"), times("+2% ")), (Some((0, 2)), Some((2, 2))));
}

#[test]
fn in_a_program_of_two_functions_the_one_that_costs_what_it_did_is_not_blamed() {
    let side = |encode: f64| {
        let run = |run: u32| {
            let cell = |stack, value: f64| StackCost { stack, value, count: Some(value) };
            let cells = vec![cell(0, encode + f64::from(run) * 30.0), cell(1, 2100.0 - f64::from(run) * 20.0)];
            ProcessWindow { instance: run.to_string(), cells, ..ProcessWindow::default() }
        };
        ComparisonSide { units: (0..3).map(run).collect(), ..ComparisonSide::default() }
    };
    let judged = |base, head| {
        let (names, stacks) = (["main", "encode", "route"].map(String::from).into(), vec![vec![0, 1], vec![0, 2]]);
        let comparison = Comparison { names, stacks, base: side(base), head: side(head), ..Comparison::default() };
        judge(&comparison, &ComparisonOptions::default())
    };
    let slower = judged(1400.0, 4400.0);
    assert_eq!(summary(&slower), [("encode", Verdict::Regression, Cause::OwnCode)]);
    assert!((slower.findings[0].change - 0.85).abs() < 0.05, "{:?}", slower.findings);
    assert_eq!(summary(&judged(4400.0, 1400.0)), [("encode", Verdict::Improvement, Cause::OwnCode)]);
}

/// One host that is always busy, in six windows a side. Its first function has `share` and then grows by `growth`, and
/// `others` split the rest.
fn one_busy_host(seed: u64, share: f64, growth: f64, others: u32) -> ComparisonOutcome {
    let rng = &mut StdRng::seed_from_u64(seed);
    let mut side = |first: f64| {
        let rest = std::iter::repeat_n((1.0 - share) / f64::from(others), others as usize);
        let costs = Vec::from_iter([first].into_iter().chain(rest));
        let mut cell = |(stack, cost): (u32, &f64)| {
            let value = (6000.0 * cost / (first + 1.0 - share) * rng.random_range(0.95..1.05)).round();
            StackCost { stack, value, count: Some(value) }
        };
        let window = |minute| {
            let cells = (0..).zip(&costs).map(&mut cell).collect();
            ProcessWindow { time: Some(minute), seconds: Some(60.0), cells, ..ProcessWindow::default() }
        };
        ComparisonSide { units: (0..6).map(window).collect(), ..ComparisonSide::default() }
    };
    let (base, head) = (side(share), side(share * (1.0 + growth)));
    let names = (0..=others + 1).map(|number| format!("function{number}")).collect();
    let stacks = (0..=others).map(|number| vec![others + 1, number]).collect();
    judge(&Comparison { names, stacks, base, head, ..Comparison::default() }, &ComparisonOptions::default())
}

#[test]
fn one_host_is_never_clear_of_a_hot_function_that_grew_by_half() {
    let is_clear = |outcome: ComparisonOutcome| {
        !outcome.confidence.too_little_data && outcome.findings.iter().all(|it| it.verdict != Verdict::Regression)
    };
    for (seed, others) in (0..).zip([1, 2, 4, 30]) {
        for share in [0.15, 0.4, 0.6, 0.85] {
            assert!(!is_clear(one_busy_host(seed, share, 0.5, others)), "{share} beside {others}");
            assert!(is_clear(one_busy_host(seed, share, 0.0, others)), "{share} beside {others}, unchanged");
        }
    }
}

#[test]
fn a_hot_function_with_many_of_the_references_is_sized_against_the_rest() {
    let rng = &mut StdRng::seed_from_u64(3);
    let mut side = |growth: f64| {
        let mut cell = |stack: u32| {
            let value = (300.0 * if stack < 4 { growth } else { 1.0 } * rng.random_range(0.85..1.15)).round();
            StackCost { stack, value, count: Some(value) }
        };
        let run = |run: u32| {
            let cells = (0..10).map(&mut cell).collect();
            ProcessWindow { instance: run.to_string(), cells, ..ProcessWindow::default() }
        };
        ComparisonSide { units: (0..8).map(run).collect(), ..ComparisonSide::default() }
    };
    let (base, head) = (side(1.0), side(1.5));
    let names = (0..13).map(|number| format!("function{number}")).collect();
    let stacks = (0..10).map(|leaf| vec![11, if leaf < 4 { 10 } else { 12 }, leaf]).collect();
    let input = Comparison { names, stacks, base, head, ..Comparison::default() };
    let outcome = judge(&input, &ComparisonOptions::default());
    assert_eq!(summary(&outcome), [("function10", Verdict::Regression, Cause::Callees)]);
    assert!((outcome.findings[0].change - 0.2).abs() < 0.025, "{:?}", outcome.findings);
}
