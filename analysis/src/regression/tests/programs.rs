//! Small programs written out stack by stack, with the shapes that real profiles have.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, Normal, Poisson};
use tepui_schemas::{Frame, FrameKind, Stack};

use super::summary;
use crate::app_frames::AppFrames;
use crate::regression::*;

/// Each stack's frames under the server's own, and its cost in thousandths of the steady work.
type Costs<'a> = &'a [(&'a str, f64)];

const SAMPLES: f64 = 20_000.0;
const SERVER: &str = "java.lang.Thread.run;org.eclipse.jetty.server.Server.handle;shop.Router.route";

/// `costs` gives the stacks of a side's run. One that starts with `!` is not under the server.
pub(super) fn compare_runs(
    seed: u64,
    runs: usize,
    costs: impl FnMut(&mut StdRng, usize, usize) -> Vec<(String, f64)>,
) -> ComparisonOutcome {
    judge(&sampled_runs(seed, runs, costs), &ComparisonOptions::default())
}

pub(super) fn sampled_runs(
    seed: u64,
    runs: usize,
    mut costs: impl FnMut(&mut StdRng, usize, usize) -> Vec<(String, f64)>,
) -> Comparison {
    let (rng, mut stacks) = (&mut StdRng::seed_from_u64(seed), Vec::new());
    let steady = (0..40).map(|n| (format!("shop.Page{}.serve;shop.Step{n}.run", n % 10), 20.0));
    let sides = [BASE, HEAD].map(|side| {
        let mut units = Vec::new();
        for run in 0..runs {
            let mut cells = Vec::new();
            for (frames, cost) in steady.clone().chain(costs(rng, side, run)) {
                let frames = frames.strip_prefix('!').map_or(format!("{SERVER};{frames}"), String::from);
                stacks.push(Stack::from_names(frames.split(';')));
                let mean = SAMPLES * cost / 1000.0 * Normal::new(1.0, 0.04).unwrap().sample(rng);
                let value = Poisson::new(mean).unwrap().sample(rng);
                cells.push(StackCost { stack: stacks.len() as u32 - 1, value, count: Some(value) });
            }
            units.push(ProcessWindow { host: format!("run-{side}-{run}"), cells, ..ProcessWindow::default() });
        }
        ComparisonSide { units, ..ComparisonSide::default() }
    });
    Comparison::new(&stacks, sides, ValueMeaning::default(), AppFrames::default().of("shop"))
}

fn owned(costs: Costs) -> Vec<(String, f64)> {
    costs.iter().map(|&(frames, cost)| (frames.into(), cost)).collect()
}

fn compare(base: Costs, head: Costs) -> ComparisonOutcome {
    compare_runs(1, 6, |_, side, _| owned([base, head][side]))
}

#[track_caller]
fn assert_size(outcome: &ComparisonOutcome, base: Costs, added: f64) {
    let truth = added / (800.0 + base.iter().map(|(_, cost)| cost).sum::<f64>());
    assert!((outcome.findings[0].change / truth - 1.0).abs() < 0.15, "{truth}: {:?}", outcome.findings);
}

fn names(parts: &[Part]) -> Vec<&str> {
    parts.iter().map(|part| part.name.as_str()).collect()
}

#[test]
fn a_new_use_of_a_library_is_one_finding_with_its_net_cost_and_the_library_beneath() {
    let base = [("shop.Form.check;java.util.regex.Matcher.matches", 10.0), ("shop.Form.check", 2.0)];
    let head = [
        ("shop.Form.check;java.lang.String.matches;java.util.regex.Pattern.compile", 30.0),
        ("shop.Form.check;java.lang.String.matches;java.util.regex.Matcher.matches", 10.0),
        ("shop.Form.check", 2.0),
    ];
    let outcome = compare(&base, &head);
    assert_eq!(summary(&outcome), [("shop.Form.check", Verdict::Regression, Cause::Callees)]);
    assert_size(&outcome, &base, 30.0);
    let details = &outcome.findings[0].details;
    assert_eq!(names(&details.beneath), ["java.lang.String.matches", "java.util.regex.Pattern.compile"]);
    assert_eq!(details.library.as_deref(), Some("JDK"));
}

#[test]
fn large_regressions_make_a_slight_one_no_surer() {
    let q_value = |large_ones: usize| {
        let outcome = compare_runs(1, 6, |_, side, _| {
            let slower = |n| if side == HEAD && n < large_ones { 2.0 } else { 1.0 };
            let others = (0..5).map(|n| (format!("shop.Job{n}.run"), 20.0 * slower(n)));
            [("shop.Form.sign".into(), [4.0, 6.5][side])].into_iter().chain(others).collect()
        });
        assert_eq!(outcome.findings.len(), large_ones + 1);
        outcome.findings[large_ones].q_value
    };
    assert!(q_value(5) > q_value(0) / 2.0, "{} {}", q_value(5), q_value(0));
}

#[test]
fn two_functions_that_begin_to_use_one_library_are_two_findings() {
    let base = [("shop.Form.check", 5.0), ("shop.Mail.check", 5.0)];
    let head = [
        base[0],
        base[1],
        ("shop.Form.check;java.lang.String.matches", 20.0),
        ("shop.Mail.check;java.lang.String.matches", 10.0),
    ];
    let expected = ["shop.Form.check", "shop.Mail.check"].map(|name| (name, Verdict::Regression, Cause::Callees));
    assert_eq!(summary(&compare(&base, &head)), expected);
}

#[test]
fn a_slower_library_is_one_finding_over_all_its_callers() {
    let program = |inner: &'static str, slowdown: f64| {
        let callers = [("shop.Feed.read", 30.0), ("shop.Cart.load", 20.0), ("shop.User.load", 10.0)];
        let stacks = callers.into_iter().flat_map(move |(caller, cost)| {
            let entry = format!("{caller};org.jsoup.Jsoup.parse");
            [(format!("{entry};org.jsoup.parser.{inner}"), cost * slowdown), (entry, cost)]
        });
        stacks.collect::<Vec<_>>()
    };
    let sides = [program("Reader.next", 1.0), program("Scanner.next", 2.0)];
    let outcome = compare_runs(1, 6, |_, side, _| sides[side].clone());
    assert_eq!(summary(&outcome), [("shop.Feed.read", Verdict::Regression, Cause::Library)]);
    assert_size(&outcome, &[("", 120.0)], 60.0);
    let details = &outcome.findings[0].details;
    assert_eq!(names(&details.callers), ["shop.Feed.read", "shop.Cart.load", "shop.User.load"]);
    assert_eq!(details.library.as_deref(), Some("org.jsoup"));
}

#[test]
fn an_upgrade_that_only_renames_a_librarys_functions_is_no_finding() {
    let entry = ("shop.Feed.read;org.jsoup.Jsoup.parse", 100.0);
    let base = [entry, ("shop.Feed.read;org.jsoup.Jsoup.parse;org.jsoup.parser.Reader.next", 15.0)];
    let head = [entry, ("shop.Feed.read;org.jsoup.Jsoup.parse;org.jsoup.parser.Scanner.next", 15.0)];
    assert_eq!(summary(&compare(&base, &head)), []);
}

#[test]
fn renames_under_one_caller_are_paired_by_what_they_do_and_hide_no_slowdown() {
    let base = [
        ("shop.Log.batch", 5.0),
        ("shop.Log.batch;shop.Log.distance", 40.0),
        ("shop.Log.batch;shop.Sessions.add;java.util.HashMap.put", 10.0),
        ("shop.Log.batch;shop.Sessions.rank;std::sort<shop.Sessions>", 10.0),
        ("shop.Log.batch;shop.Log.wrapper", 0.5),
        ("shop.Log.batch;shop.Log.wrapper;shop.Log.checksum", 20.0),
    ];
    let head = [
        ("shop.Log.batch", 5.0),
        ("shop.Log.batch;shop.Log.levenshtein", 40.0),
        ("shop.Log.batch;shop.Visits.add;java.util.HashMap.put", 15.0),
        ("shop.Log.batch;shop.Visits.rank;std::sort<shop.Visits>", 10.0),
        ("shop.Log.batch;shop.Log.checksum", 20.0),
    ];
    let outcome = compare(&base, &head);
    let found = outcome.findings.iter().map(|it| (it.name.as_str(), it.verdict, it.related.as_deref().unwrap_or("")));
    let expected = [
        ("shop.Visits.add", Verdict::Regression, "java.util.HashMap.put"),
        ("shop.Log.levenshtein", Verdict::CostShift, "shop.Log.distance"),
        ("shop.Log.wrapper", Verdict::CostShift, "shop.Log.batch"),
        ("shop.Visits.rank", Verdict::CostShift, "shop.Sessions.rank"),
    ];
    assert_eq!(Vec::from_iter(found), expected);
}

#[test]
fn a_wrapper_that_goes_leaves_no_doubt_about_what_it_called() {
    let base = [("shop.Log.batch", 5.0), ("shop.Log.batch;shop.Log.wrapper;shop.Log.checksum", 100.0)];
    let outcome = compare(&base, &[("shop.Log.batch", 5.0), ("shop.Log.batch;shop.Log.checksum", 100.0)]);
    assert!(!outcome.confidence.too_little_data, "{:?}", outcome.confidence.notes);
}

#[test]
fn a_cut_stack_does_not_bring_a_renamed_function_to_the_side_that_lacks_it() {
    let head = [("shop.Log.batch;shop.Visits.rank;java.util.List.sort;java.util.Arrays.sort", 40.0)];
    let base = [
        ("shop.Log.batch;shop.Sessions.rank;java.util.List.sort;java.util.Arrays.sort", 39.0),
        ("!java.util.Arrays.sort;java.util.TimSort.sort", 1.0),
    ];
    let deeper =
        ("shop.Log.batch;shop.Visits.rank;java.util.List.sort;java.util.Arrays.sort;java.util.TimSort.sort", 1.0);
    let outcome = compare(&base, &[head[0], deeper]);
    assert_eq!(summary(&outcome), [("shop.Visits.rank", Verdict::CostShift, Cause::Moved)]);
}

#[test]
fn two_functions_that_become_one_are_a_cost_shift() {
    let base =
        [("shop.Log.batch", 5.0), ("shop.Log.batch;shop.Log.first", 10.0), ("shop.Log.batch;shop.Log.second", 8.0)];
    let outcome = compare(&base, &[("shop.Log.batch", 5.0), ("shop.Log.batch;shop.Log.both", 18.0)]);
    assert_eq!(summary(&outcome), [("shop.Log.both", Verdict::CostShift, Cause::Moved)]);
}

#[test]
fn a_caller_that_calls_shared_own_code_twice_is_blamed_for_all_of_it() {
    let program = |times: f64| {
        let work = [("", 5.0), (";shop.Tax.rate", 10.0), (";shop.Tax.rate;java.math.BigDecimal.add", 10.0)];
        let callers = [("shop.Cart.render", times), ("shop.Quote.make", 1.0)];
        let stacks = callers.into_iter().flat_map(|(caller, times)| {
            let calls = work.map(|(below, cost)| (format!("{caller};shop.Price.total{below}"), cost * times));
            calls.into_iter().chain([(caller.to_owned(), 15.0)])
        });
        stacks.collect::<Vec<_>>()
    };
    let outcome = compare_runs(1, 6, |_, side, _| program([1.0, 2.0][side]));
    assert_eq!(summary(&outcome), [("shop.Cart.render", Verdict::Regression, Cause::Callees)]);
    assert_eq!(outcome.findings[0].related.as_deref(), Some("shop.Price.total"));
    assert_size(&outcome, &[("", 80.0)], 25.0);
}

#[test]
fn two_changes_under_one_caller_are_not_laid_on_the_caller() {
    let program = |cost| {
        [
            ("shop.Cart.show;shop.Tax.rate", cost),
            ("shop.Cart.show;shop.Stock.left", 0.8 * cost),
            ("shop.Cart.show", 25.0),
        ]
    };
    let expected = ["shop.Tax.rate", "shop.Stock.left"].map(|name| (name, Verdict::Regression, Cause::OwnCode));
    assert_eq!(summary(&compare(&program(10.0), &program(20.0))), expected);
}

#[test]
fn more_rounds_of_an_entry_points_main_work_are_not_taken_for_traffic() {
    let program = |rounds: f64| {
        let leaves = (0..8).map(|n| {
            (
                format!("shop.Login.serve;shop.Login.stretch;java.security.Sha.hash;java.security.Sha.part{n}"),
                6.0 * rounds,
            )
        });
        leaves.chain([("shop.Login.serve".into(), 0.5)]).collect()
    };
    let outcome = compare_runs(1, 6, |_, side, _| program([1.0, 1.5][side]));
    assert_eq!(summary(&outcome), [("shop.Login.stretch", Verdict::Regression, Cause::Callees)]);
}

#[test]
fn a_stack_that_lost_its_callers_still_counts_for_them() {
    let entry = "shop.Audit.record;com.fasterxml.jackson.databind.ObjectMapper.write";
    let deep = "com.fasterxml.jackson.databind.Factory.create;com.fasterxml.jackson.databind.Beans.inspect";
    let (whole, cut) = (format!("{entry};{deep}"), format!("![truncated];{deep};java.lang.Class.getMethods"));
    let base = [(entry, 5.0)];
    let outcome = compare(&base, &[base[0], (&whole, 5.0), (&cut, 25.0)]);
    assert_eq!(summary(&outcome), [("shop.Audit.record", Verdict::Regression, Cause::Callees)]);
    assert_size(&outcome, &base, 30.0);
}

#[test]
fn the_collectors_rise_is_part_of_a_change_or_else_a_finding_and_the_compilers_is_a_note() {
    let collector = "!thread_native_entry;WorkerThread::run;G1EvacuateRegionsTask::work";
    let compiler = "!thread_native_entry;CompileBroker::compiler_thread_loop";
    let base = [("shop.Report.write", 10.0), (collector, 20.0), (compiler, 10.0)];
    let outcome = compare(&base, &[("shop.Report.write", 30.0), (collector, 40.0), (compiler, 90.0)]);
    assert_eq!(summary(&outcome), [("shop.Report.write", Verdict::Regression, Cause::OwnCode)]);
    assert_size(&outcome, &base, 40.0);
    assert!(outcome.confidence.notes.iter().any(|note| note.starts_with("JIT compilation")));

    let outcome = compare(&base, &[base[0], (collector, 60.0), base[2]]);
    assert_eq!(summary(&outcome), [("(garbage collection)", Verdict::Regression, Cause::Collector)]);
}

/// In each run, a JIT credits the work of each of twelve callers to one callee or to another.
fn inlined_by_chance(rng: &mut StdRng) -> Vec<(String, f64)> {
    let caller = |n| {
        let leaves =
            if n % 2 == 0 { ["shop.Left.get", "shop.Right.get"] } else { ["java.util.List.get", "java.util.Map.get"] };
        let (dear, cheap) = if rng.random() { (leaves[0], leaves[1]) } else { (leaves[1], leaves[0]) };
        [(format!("shop.Loop{n}.run;{dear}{n}"), 28.0), (format!("shop.Loop{n}.run;{cheap}{n}"), 2.0)]
    };
    (0..12).flat_map(caller).collect()
}

#[test]
fn cost_that_a_jit_moves_between_runs_is_no_finding_and_hides_none() {
    for (seed, runs) in (0..20).zip([3, 6].into_iter().cycle()) {
        let unchanged = compare_runs(seed, runs, |rng, _, _| inlined_by_chance(rng));
        assert_eq!(summary(&unchanged), [], "seed {seed}");
        let changed = compare_runs(seed, runs, |rng, side, _| {
            [inlined_by_chance(rng), owned(&[("shop.Form.check", [5.0, 25.0][side])])].concat()
        });
        assert_eq!(summary(&changed), [("shop.Form.check", Verdict::Regression, Cause::OwnCode)], "seed {seed}");
    }
}

#[test]
fn a_host_that_does_more_work_in_a_library_is_an_outlier_in_the_caller() {
    let outcome = compare_runs(1, 6, |rng, side, run| {
        let cost = if (side, run) == (HEAD, 2) { 20.0 } else { 2.0 };
        let calls = (0..6).map(|n| (format!("shop.Rates.look;java.util.Map.part{n}"), cost));
        calls.chain(inlined_by_chance(rng)).collect()
    });
    assert_eq!(summary(&outcome), [("shop.Rates.look", Verdict::OutlierHost, Cause::Host)]);
}

#[test]
fn a_change_in_a_closure_is_laid_on_the_function_that_holds_it() {
    let stream = "shop.Cart.total;java.util.stream.Stream.collect;shop.Cart$$Lambda.apply";
    let closures = [0, 1].map(|number| format!("{stream};shop.Cart.lambda$total${number}"));
    let renumbered = [1, 2].map(|number| format!("shop.Cart.show;shop.Cart.lambda$show${number}"));
    let base = [(closures[0].as_str(), 10.0), (&renumbered[0], 20.0), ("shop.Cart.total", 5.0)];
    let head = [base[0], (&closures[1], 20.0), (&renumbered[1], 20.0), base[2]];
    assert_eq!(summary(&compare(&base, &head)), [("shop.Cart.total", Verdict::Regression, Cause::Callees)]);
}

#[test]
fn a_new_function_and_what_its_caller_gained_with_it_are_one_finding() {
    let base = [("shop.Cart.total", 10.0)];
    let head = [base[0], ("shop.Cart.total;shop.Audit.note", 20.0), ("shop.Cart.total;java.lang.String.format", 10.0)];
    let outcome = compare(&base, &head);
    assert_eq!(summary(&outcome), [("shop.Audit.note", Verdict::Regression, Cause::New)]);
    assert_size(&outcome, &base, 30.0);
}

#[test]
fn a_librarys_function_is_not_the_own_function_of_the_same_name() {
    let frame = |name, file| Frame::new(name, file, 1, FrameKind::Unmarked);
    let callers = [frame("parse", "/app/form.js"), frame("route", "/app/main.js")];
    let stacks = callers.map(|caller| Stack::new(vec![caller, frame("parse", "/app/node_modules/qs/lib/parse.js")]));
    let input = Comparison::new(&stacks, Default::default(), ValueMeaning::default(), AppFrames::default().of(""));
    let library = |&function: &u32| input.libraries[function as usize].as_ref().map(|it| it.name.as_str());
    assert!(input.stacks.iter().all(|stack| stack.iter().map(library).eq([None, Some("qs")])), "{input:?}");
}

#[test]
fn a_function_that_only_one_host_runs_makes_it_an_outlier() {
    let outcome = compare_runs(1, 6, |_, side, run| {
        let rare = (0..30).map(|n| (format!("shop.Rates.look;java.util.Map.part{n}"), 0.02));
        rare.chain(((side, run) == (HEAD, 2)).then(|| ("shop.Rates.look;shop.Rates.load".into(), 100.0))).collect()
    });
    assert_eq!(summary(&outcome), [("shop.Rates.load", Verdict::OutlierHost, Cause::Host)]);
}

/// Runs in which every cost is off by a factor of its own, as on a machine with far more work than cores.
fn rough_runs(base: f64, head: f64) -> ComparisonOutcome {
    compare_runs(1, 4, |rng, side, _| {
        let others = (0..60).map(|n| (format!("shop.Job{n}.run"), 40.0));
        let all = others.chain([("shop.Footer.render".into(), [base, head][side])]);
        all.map(|(frames, cost)| (frames, cost * Normal::new(0.0_f64, 0.5).unwrap().sample(rng).exp())).collect()
    })
}

#[test]
fn a_manyfold_rise_shows_in_rough_runs_and_a_large_doubtful_one_is_not_clear() {
    assert_eq!(summary(&rough_runs(20.0, 600.0)), [("shop.Footer.render", Verdict::Regression, Cause::OwnCode)]);
    let doubtful = rough_runs(250.0, 800.0);
    assert!(!doubtful.findings.is_empty() || doubtful.confidence.too_little_data, "{:?}", doubtful.confidence);
}

#[test]
fn an_upgrade_that_moves_cost_between_a_librarys_calls_counts_for_what_it_adds() {
    let program = |parse: f64, text: f64| {
        let calls = [("org.jsoup.Jsoup.parse", parse), ("org.jsoup.nodes.Element.text", text)];
        let of = |caller| calls.map(|(call, cost)| (format!("shop.{caller}.read;{call}"), cost));
        ["Feed", "Cart", "User"].map(of).concat()
    };
    let upgraded = |text| compare_runs(1, 6, |_, side, _| [program(30.0, 10.0), program(20.0, text)][side].clone());
    assert_eq!(summary(&upgraded(20.0)), []);
    let dearer = upgraded(35.0);
    assert!(matches!(summary(&dearer)[..], [(_, Verdict::Regression, Cause::Library)]), "{:?}", dearer.findings);
    assert_size(&dearer, &[("", 120.0)], 45.0);
}

#[test]
fn a_cheap_call_that_an_upgrade_makes_many_times_dearer_is_part_of_the_upgrade() {
    let program = |parse: f64, clean: f64| {
        let parsing = ["Feed", "Cart", "User"].map(|it| (format!("shop.{it}.read;org.jsoup.Jsoup.parse"), parse));
        [&parsing[..], &[("shop.Mail.send;org.jsoup.Jsoup.clean".into(), clean)]].concat()
    };
    let upgraded = |clean| compare_runs(1, 6, |_, side, _| [program(30.0, 0.2), program(70.0, clean)][side].clone());
    let slight = upgraded(4.0);
    assert!(matches!(summary(&slight)[..], [(_, Verdict::Regression, Cause::Library)]), "{:?}", slight.findings);
    assert!(summary(&upgraded(30.0)).contains(&("shop.Mail.send", Verdict::Regression, Cause::Callees)));
}

#[test]
fn stacks_that_lost_their_callers_are_part_of_their_librarys_upgrade() {
    let program = |parse: f64, broken: f64| {
        let parsing = ["Feed", "Cart", "User"].map(|it| (format!("shop.{it}.read;org.jsoup.Jsoup.parse"), parse));
        [&parsing[..], &[("!unknown;org.jsoup.helper.StringUtil.inSorted".into(), broken)]].concat()
    };
    let outcome = compare_runs(1, 6, |_, side, _| [program(30.0, 25.0), program(50.0, 10.0)][side].clone());
    assert!(matches!(summary(&outcome)[..], [(_, Verdict::Regression, Cause::Library)]), "{:?}", outcome.findings);
    assert_size(&outcome, &[("", 115.0)], 45.0);
}

#[test]
fn a_handler_that_does_all_its_steps_more_often_is_named_though_part_of_one_lags() {
    let program = |times: f64| {
        owned(&[
            ("shop.Search.handle;shop.Search.rank;java.util.Arrays.sort", 50.0 * times),
            ("shop.Search.handle;shop.Search.rank;java.util.Collections.shuffle", 15.0 * times.powf(0.45)),
            ("shop.Search.handle;shop.Search.filter;java.util.regex.Matcher.find", 40.0 * times),
        ])
    };
    let outcome = compare_runs(1, 6, |_, side, _| program([1.0, 3.0][side]));
    assert_eq!(summary(&outcome), [("shop.Search.handle", Verdict::Regression, Cause::Callees)]);
}

#[test]
fn a_slight_rise_deep_in_a_dear_library_call_is_the_builds_layout() {
    let call = "shop.Export.write;com.google.gson.Gson.toJson";
    let deep = format!("{call};com.google.gson.stream.JsonWriter.close");
    let beside = |cost| compare(&[(call, cost), (&deep, 0.3)], &[(call, cost), (&deep, 3.3)]);
    assert_eq!(summary(&beside(150.0)), []);
    assert_eq!(summary(&beside(10.0)), [("shop.Export.write", Verdict::Regression, Cause::Callees)]);
}

#[test]
fn what_a_jit_credits_to_an_edits_neighbours_is_part_of_the_edit() {
    let outcome = compare_runs(1, 6, |rng, side, _| {
        let neighbours =
            (0..6).map(|n| (format!("shop.Form.submit;shop.Form.field{n}"), [3.0, 5.0][side * usize::from(n < 4)]));
        let edit = owned(&[("shop.Form.submit;shop.Form.check", [3.0, 25.0][side]), ("shop.Form.submit", 1.0)]);
        [inlined_by_chance(rng), neighbours.collect(), edit].concat()
    });
    assert_eq!(summary(&outcome), [("shop.Form.check", Verdict::Regression, Cause::OwnCode)]);
}

#[test]
fn three_runs_that_collect_half_as_much_again_are_no_finding() {
    let collector = |side: usize| owned(&[("!thread_native_entry;WorkerThread::run", [30.0, 48.0][side])]);
    assert_eq!(summary(&compare_runs(1, 3, |_, side, _| collector(side))), []);
    assert_eq!(summary(&compare_runs(1, 12, |_, side, _| collector(side)))[0].2, Cause::Collector);
}
