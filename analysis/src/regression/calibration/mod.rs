//! Measures how often [`judge`] is right, on made-up fleets whose truth is known.

pub(super) mod fleet;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

pub use self::fleet::FleetSize;
use self::fleet::Program;
use super::{ComparisonOptions, CostChange, Verdict, judge};

/// Each planted rise: the function's share of the service before, and the share added.
const RISES: [(f64, f64); 4] = [(0.004, 0.02), (0.002, 0.002), (0.0002, 0.0002), (0.0001, 0.00005)];
const THIN_RISE: f64 = 0.005;
const THIN_CALLEES: u32 = 40;
const NEW_FUNCTION: f64 = 0.0005;

tepui_schemas::row! {
    /// How often something happened.
    pub struct Rate {
        pub what: String,
        pub times: usize,
        pub out_of: usize,
    }
}

#[derive(Default)]
struct Tally(Vec<Rate>);

impl Tally {
    fn count(&mut self, what: &str, happened: bool) {
        if !self.0.iter().any(|rate| rate.what == what) {
            self.0.push(Rate { what: what.into(), times: 0, out_of: 0 });
        }
        for rate in self.0.iter_mut().filter(|rate| rate.what == what) {
            rate.times += usize::from(happened);
            rate.out_of += 1;
        }
    }
}

/// Judges `runs` unchanged fleets and as many with planted changes, each with a program of its own.
/// `progress` is called after each pair.
pub fn calibrate(size: FleetSize, runs: u32, seed: u64, mut progress: impl FnMut()) -> Vec<Rate> {
    let mut tally = Tally::default();
    let mut seeds = StdRng::seed_from_u64(seed);
    for _ in 0..runs {
        let rng = &mut StdRng::from_rng(&mut seeds);
        let program = Program::grow(rng, size.stacks);
        let findings =
            judge(&fleet::profile(rng, size, &program, &program, None), &ComparisonOptions::default()).findings;
        tally.count("unchanged fleets with any finding", !findings.is_empty());
        tally.count("unchanged fleets with a regression", findings.iter().any(|it| it.verdict == Verdict::Regression));
        planted(rng, size, &program, &mut tally);
        progress();
    }
    tally.0
}

fn planted(rng: &mut StdRng, size: FleetSize, old: &Program, tally: &mut Tally) {
    let mut taken = Vec::new();
    let mut pick = |share: f64| {
        let free: Vec<u32> = old.leaves_near(share).into_iter().filter(|it| !taken.contains(it)).take(3).collect();
        taken.extend(free.get(rng.random_range(0..free.len().max(1))));
        taken.last().copied().unwrap_or(0)
    };
    let mut new = old.clone();
    let mut truths = Vec::new();
    for (share, added) in RISES {
        let function = pick(share);
        new.slow_down(added, |path| path.ends_in(function));
        truths.push((format!("found: +{}% in one function", added * 100.0), function, added));
    }
    let [renamed, sick, thin, parent] = [0.005, 0.001, 0.0005, 0.0005].map(pick);
    if let (Some(caller), Some(mut path)) = (new.path_to(thin), new.path_to(parent)) {
        new.call_libraries(&caller, THIN_CALLEES, THIN_RISE);
        truths.push((format!("found: +0.5% spread over {THIN_CALLEES} library functions"), thin, THIN_RISE));
        let function = new.add("app.Audit.record".into());
        path.frames.push(function);
        path.share = NEW_FUNCTION;
        new.paths.push(path);
        truths.push(("found: a new function of 0.05%".into(), function, NEW_FUNCTION));
    }
    let new_name = new.rename(renamed);
    let mut ailing = new.clone();
    ailing.slow_down(0.3, |path| path.ends_in(sick));
    let ailing = (size.head_hosts > 2).then_some(&ailing);
    let findings = judge(&fleet::profile(rng, size, old, &new, ailing), &ComparisonOptions::default()).findings;

    let find = |function: u32, verdict| -> Option<&CostChange> {
        findings.iter().find(|it| it.verdict == verdict && it.name == new.names[function as usize])
    };
    for (what, function, _) in &truths {
        tally.count(what, find(*function, Verdict::Regression).is_some());
    }
    tally.count("a rename called a cost shift", find(new_name, Verdict::CostShift).is_some());
    if ailing.is_some() {
        tally.count("a sick host called an outlier", find(sick, Verdict::OutlierHost).is_some());
    }
    for finding in findings.iter().filter(|finding| finding.verdict == Verdict::Regression) {
        let truth = truths.iter().find(|(_, function, _)| new.names[*function as usize] == finding.name);
        tally.count("regressions that name the wrong function", truth.is_none());
        if let Some((_, _, added)) = truth {
            tally
                .count("intervals that hold the true size", (finding.change_low..=finding.change_high).contains(added));
        }
    }
}
