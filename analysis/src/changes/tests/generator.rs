//! Histories of a made-up service, with planted changes among much that is no change.

use std::time::Duration;

use foldhash::HashMap;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, Poisson, StandardNormal};
use tepui_schemas::{Stack, TimeRange, Timestamp};

use crate::app_frames::AppFrames;
use crate::changes::{ChangeOptions, ChangeSummaryRow, History, judge, step_for};
use crate::stacks::{Group, SideWeights, Weight, Weights};

/// A Monday.
const START: Timestamp = Timestamp::from_seconds(1_767_571_200);
const TRUNK: &str = "java.lang.Thread.run;org.eclipse.jetty.Server.handle;com.shop.Router.route";
pub(super) const LIBRARIES: [&str; 4] = [
    "java.util.HashMap.get",
    "java.lang.String.format",
    "com.fasterxml.jackson.databind.ObjectMapper.writeValue",
    "com.fasterxml.jackson.databind.ObjectMapper.readValue",
];

pub(super) fn at_hour(hour: f64) -> Timestamp {
    START.plus(Duration::from_secs_f64(hour * 3_600.0))
}

/// Stacks as folded text, each with its share of the unchanged service.
pub(super) type Program = Vec<(String, f64)>;
type Edit = Box<dyn Fn(f64, &mut Program)>;

pub(super) struct Service {
    pub seed: u64,
    pub hours: f64,
    pub hosts: usize,
    /// Of the whole service in an hour.
    pub samples: f64,
    pub endpoints: usize,
    /// Every so many hours all processes restart, and the JIT moves this much of some leaves' samples to their callers.
    pub restarts: Option<(f64, f64)>,
    pub has_data: fn(f64) -> bool,
    /// The share of the hosts that run release 2.
    pub rollout: fn(f64) -> f64,
    pub asked: TimeRange,
    edits: Vec<Edit>,
}

/// Function `number` of an endpoint. Functions 0 to 2 are called by its controller, and `n` calls `3n + 3` and on.
pub(super) fn function(endpoint: usize, number: usize) -> String {
    format!("com.shop.api{endpoint}.Work.step{number}")
}

pub(super) fn path_to(endpoint: usize, number: usize) -> String {
    match number {
        0..3 => format!("{TRUNK};com.shop.api{endpoint}.Controller.handle;{}", function(endpoint, number)),
        _ => format!("{};{}", path_to(endpoint, number / 3 - 1), function(endpoint, number)),
    }
}

/// Adds `share` of the service to the stacks that `is_picked`, in proportion.
pub(super) fn add(program: &mut Program, share: f64, is_picked: impl Fn(&str) -> bool) {
    let before: f64 = program.iter().filter(|(stack, _)| is_picked(stack)).map(|(_, share)| share).sum();
    program.iter_mut().filter(|(stack, _)| is_picked(stack)).for_each(|(_, it)| *it *= 1.0 + share / before);
}

fn vary(rng: &mut SmallRng, sigma: f64) -> f64 {
    (sigma * Distribution::<f64>::sample(&StandardNormal, rng)).exp()
}

fn endpoint_of(stack: &str) -> Option<usize> {
    stack.strip_prefix(TRUNK)?.strip_prefix(";com.shop.api")?.get(..1)?.parse().ok()
}

impl Service {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            seed,
            hours: 336.0,
            hosts: 4,
            samples: 60_000.0,
            endpoints: 7,
            restarts: None,
            has_data: |_| true,
            rollout: |_| 0.0,
            asked: TimeRange::ALL,
            edits: Vec::new(),
        }
    }

    /// `edit` is given the hour, and changes the program for it.
    pub(super) fn with(mut self, edit: impl Fn(f64, &mut Program) + 'static) -> Self {
        self.edits.push(Box::new(edit));
        self
    }

    /// The function's own code costs `added(hour)` more.
    pub(super) fn slowing(self, name: &str, added: impl Fn(f64) -> f64 + 'static) -> Self {
        let name = name.to_owned();
        self.with(move |hour, program| add(program, added(hour), |stack| stack.ends_with(&name)))
    }

    /// The own code of each endpoint's function 8 has 0.05% of the service.
    fn program(&self, rng: &mut SmallRng) -> Program {
        let mut program = Program::new();
        for endpoint in 0..self.endpoints {
            for number in 0..9 {
                let (path, weight) = (path_to(endpoint, number), 1.0 / (endpoint + 2) as f64);
                let library = LIBRARIES[(endpoint + number) % LIBRARIES.len()];
                program.push((format!("{path};{library}"), weight * vary(rng, 0.7)));
                program.push((path, weight * vary(rng, 0.7) / 2.0));
            }
        }
        let total: f64 = program.iter().map(|(_, share)| share).sum();
        for (stack, share) in &mut program {
            *share = if stack.ends_with("step8") { 0.0005 } else { *share / total };
        }
        program
    }

    /// Moves samples between functions and their callers, and keeps each caller's total.
    fn inline(&self, hour: f64, program: &mut Program) {
        let Some((every, most)) = self.restarts else { return };
        let mut rng = SmallRng::seed_from_u64(self.seed << 16 | (hour / every) as u64);
        let places: HashMap<&str, usize> = program.iter().map(|(stack, _)| stack.as_str()).zip(0..).collect();
        let callers: Vec<_> = program.iter().map(|(stack, _)| places.get(stack.rsplit_once(';')?.0).copied()).collect();
        for (callee, caller) in callers.into_iter().enumerate() {
            if let Some(caller) = caller.filter(|_| rng.random_bool(0.2)) {
                let moved = program[callee].1 * rng.random_range(0.0..most);
                program[callee].1 -= moved;
                program[caller].1 += moved;
            }
        }
    }

    /// The mean samples of each stack in an hour. Load and the mix of requests follow the day and the week, hosts differ
    /// and are replaced, a timer does fixed work, and jobs run each night and each Wednesday.
    fn means(&self, hour: f64, base: &Program, rng: &mut SmallRng) -> Program {
        let turn = hour / 24.0 * std::f64::consts::TAU;
        let load = (1.0 + 0.6 * turn.cos()) * if hour % 168.0 >= 117.0 && hour % 168.0 < 165.0 { 0.6 } else { 1.0 };
        let mut mix = vec![0.0; self.endpoints];
        for host in 0..self.hosts {
            let generation = (hour / 100.0 + host as f64 / self.hosts as f64) as u64;
            let mut of_host = SmallRng::seed_from_u64(self.seed << 32 | (host as u64) << 16 | generation);
            for (endpoint, mix) in mix.iter_mut().enumerate() {
                let of_day = 1.0 + 0.35 * (turn + 2.4 * endpoint as f64).sin();
                *mix += of_day * vary(&mut of_host, 0.1) * vary(rng, 0.12) / self.hosts as f64;
            }
        }
        let mut program = base.clone();
        self.edits.iter().for_each(|edit| edit(hour, &mut program));
        self.inline(hour, &mut program);
        for (stack, share) in &mut program {
            *share *= load * endpoint_of(stack).map_or(1.0, |endpoint| mix[endpoint]) * vary(rng, 0.03);
        }
        let mut job = |name: &str, share: f64| program.push((format!("java.lang.Thread.run;com.shop.{name}"), share));
        job("Metrics.flush", 0.01);
        if (1.0..4.0).contains(&(hour % 24.0)) {
            job("Nightly.run;com.shop.Nightly.index", 0.15 * vary(rng, 0.1));
        }
        if (58.0..63.0).contains(&(hour % 168.0)) {
            job("Weekly.run;com.shop.Weekly.bill", 0.1 * vary(rng, 0.1));
        }
        program.into_iter().map(|(stack, share)| (stack, share * self.samples)).collect()
    }

    pub(super) fn history(&self) -> History {
        let mut rng = SmallRng::seed_from_u64(self.seed);
        let (base, step) = (self.program(&mut rng), step_for(TimeRange { from: START, to: at_hour(self.hours) }));
        let length = step.as_secs_f64() / 3_600.0;
        let (mut numbers, mut stacks, mut groups) = (HashMap::default(), Vec::new(), Vec::new());
        for hour in (0..(self.hours / length) as usize).map(|it| it as f64 * length).filter(|it| (self.has_data)(*it)) {
            let means = self.means(hour + length / 2.0, &base, &mut rng);
            let newer = (self.rollout)(hour + length / 2.0);
            for (release, part) in [("1", 1.0 - newer), ("2", newer)] {
                let mut weights = Vec::new();
                for (stack, mean) in &means {
                    let Ok(samples) = Poisson::new(mean * length * part) else { continue };
                    let value = samples.sample(&mut rng);
                    let stack = *numbers.entry(stack.clone()).or_insert_with(|| {
                        stacks.push(Stack::from_names(stack.split(';')));
                        stacks.len() as u32 - 1
                    });
                    weights.push(Weight { stack, value, count: Some(value as i64) });
                }
                groups.push(Group { values: vec![release.into()], time: Some(at_hour(hour)), weights });
            }
        }
        History {
            service: "shop".into(),
            sample_type: "cpu".into(),
            weights: Weights { stacks, sides: [SideWeights { unit: "samples".into(), groups }] },
            step,
            asked: self.asked,
            value_per_sample: None,
        }
    }

    pub(super) fn judged(&self) -> ChangeSummaryRow {
        judge(&self.history(), &mut AppFrames::default().of("shop"), &ChangeOptions::default())
    }
}
