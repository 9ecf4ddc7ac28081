//! `cpu_spin`: a thread computes in one function in dump after dump, and never comes out.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use tepui_schemas::dump_facts::MOUNTED;
use tepui_schemas::{Frame, Stack, ThreadState, Timestamp};

use super::certainty::Certainty;
use super::roster::{Busy, Progress};
use super::scene::{Holdup, Scene};
use super::story::Plot;
use crate::activity::{Role, Runtime, Wait};
use crate::findings::Kind;

/// Shares of a core. A thread that spins takes all it can get, which on a crowded host may be little.
const WHOLE_CORE: f64 = 0.7;
const MUCH_OF_A_CORE: f64 = 0.3;
const SOME_OF_A_CORE: f64 = 0.1;
const A_THROTTLED_CORE: f64 = 0.03;
const FEWEST_SECONDS: f64 = 1.9;
/// A loop may call helpers this many frames deep, and still be one place.
const LOOP_DEPTH: usize = 4;
/// A program's `main` stays on the stack while it starts, far above wherever it has got to.
const LOOP_DEPTH_IN_MAIN: usize = 12;

/// One thread's stay in one function.
struct Run {
    stack: Stack,
    /// How many frames from the root have stayed the same.
    steady: usize,
    function: Frame,
    since: Timestamp,
    cpu_at_first: Option<f64>,
    age_at_first: Option<f64>,
    dumps: usize,
}

/// A run as of one dump.
struct Spinner {
    /// In [`Scene::busy`].
    at: usize,
    certainty: Certainty,
    cores: Option<f64>,
    seconds: f64,
}

#[derive(Default)]
pub(super) struct Spins {
    /// By thread.
    runs: HashMap<i64, Run>,
    /// When a thread was last seen to have left each function, which shows that it is no endless loop.
    left: HashMap<Box<str>, Timestamp>,
}

impl Spins {
    pub(super) fn bytes(&self) -> usize {
        128 * (self.runs.len() + self.left.len())
    }

    pub(super) fn holdups(&mut self, scene: &Scene) -> Vec<Holdup> {
        let (time, mut earlier) = (scene.dump.view.time, std::mem::take(&mut self.runs));
        let mut running = Vec::new();
        for (at, busy) in scene.busy.iter().enumerate().filter(|(_, busy)| may_spin(busy, scene.dump.runtime)) {
            let before = earlier.remove(&busy.thread.id);
            let run = match before.as_ref().and_then(|run| run.continued(busy)) {
                Some(run) => Some(run),
                None => {
                    self.left.extend(before.map(|run| (run.function.name().into(), time)));
                    Run::starting(busy, time)
                }
            };
            self.runs.extend(run.map(|run| (busy.thread.id, run)));
            running.push(at);
        }
        self.left.extend(earlier.into_values().map(|run| (run.function.name().into(), time)));

        let mut by_function: BTreeMap<&str, Vec<Spinner>> = BTreeMap::new();
        for at in running {
            let Some(run) = self.runs.get(&scene.busy[at].thread.id) else { continue };
            let spinner = run.weigh(scene, at);
            let have_others_left = self.left.get(run.function.name()).is_some_and(|left| *left > run.since);
            if spinner.certainty > Certainty::Passing && !have_others_left {
                by_function.entry(run.function.name()).or_default().push(spinner);
            }
        }
        let of_function = |(function, spinners): (&str, Vec<Spinner>)| {
            let cores = spinners.iter().map(|it| it.cores).sum();
            let seconds = spinners.iter().map(|it| it.seconds).fold(0.0, f64::max);
            let plot = Plot::Spin { cores, seconds, thread: scene.busy[spinners[0].at].thread.name.into() };
            let holdup = Holdup::new(Kind::CpuSpin, function, spinners.iter().map(|it| it.at).collect(), plot);
            let certainty = spinners.iter().map(|it| it.certainty).fold(Certainty::Passing, Certainty::max);
            Holdup { certainty, site: Some(Arc::from(function)), ..holdup }
        };
        by_function.into_iter().map(of_function).collect()
    }
}

/// A JVM calls a thread runnable even in a native wait, so without its CPU time it must stand in exactly one place.
fn may_spin(busy: &Busy, runtime: Runtime) -> bool {
    let is_running = match runtime {
        // A thread that is computing reads as waiting whenever another has the interpreter's lock.
        Runtime::Python if busy.activity.wait == Wait::Unknown => {
            return busy.pace.is_some_and(|it| it >= SOME_OF_A_CORE);
        }
        Runtime::Python => busy.thread.state == ThreadState::Runnable && !runs_a_librarys_loop(busy),
        Runtime::Java if busy.thread.cpu_seconds.is_none() && !busy.activity.is_virtual => {
            busy.progress == Progress::Unchanged && busy.thread.state == ThreadState::Runnable
        }
        Runtime::Java => busy.thread.state != ThreadState::Unknown || busy.thread.detail == Some(MOUNTED),
        Runtime::Go => true,
        Runtime::Other => false,
    };
    is_running && busy.activity.wait == Wait::Nothing && !busy.activity.is_loading && !busy.activity.is_carrier
}

/// The user's function has only started a server, which will never return.
fn runs_a_librarys_loop(busy: &Busy) -> bool {
    let mut called =
        busy.thread.stack.frames().iter().rev().take_while(|frame| Some(*frame) != busy.activity.site.as_ref());
    called.any(|frame| frame.name().ends_with("_forever"))
}

impl Run {
    fn starting(Busy { thread, activity, .. }: &Busy, since: Timestamp) -> Option<Self> {
        let (stack, function) = (thread.stack.clone(), activity.site.clone()?);
        let (cpu_at_first, age_at_first) = (thread.cpu_seconds, thread.elapsed_seconds);
        Some(Self { steady: stack.frames().len(), stack, function, since, cpu_at_first, age_at_first, dumps: 1 })
    }

    fn continued(&self, busy: &Busy) -> Option<Self> {
        let (stack, site) = (busy.thread.stack, busy.activity.site.as_ref()?);
        let steady = self.stack.names().zip(stack.names()).take(self.steady).take_while(|(a, b)| a == b).count();
        let varying = stack.frames().len().max(self.stack.frames().len()) - steady;
        let is_steady = |function: &Frame| stack.names().take(steady).any(|name| name == function.name());
        let is_last_steady = |function: &Frame| stack.names().take(steady).next_back() == Some(function.name());
        let is_in_main = busy.activity.role == Role::Main && busy.activity.entry.as_ref() == Some(site);
        let has_one_task = has_one_task(busy);
        let function = match () {
            () if busy.has_new_request || (is_in_main && varying > LOOP_DEPTH_IN_MAIN) => return None,
            // A worker that is in one function, but in one deep call of it and then another, is getting through tasks.
            () if !has_one_task && varying > LOOP_DEPTH && is_last_steady(site) => return None,
            () if site.name() == self.function.name() && is_steady(site) => site,
            () if varying > LOOP_DEPTH => return None,
            // The loop is the function that has stayed, and calls the other.
            () => [site, &self.function].into_iter().find(|it| is_steady(it))?,
        };
        Some(Self { stack: stack.clone(), steady, function: function.clone(), dumps: self.dumps + 1, ..*self })
    }

    fn weigh(&self, scene: &Scene, at: usize) -> Spinner {
        let (busy, time, runtime) = (&scene.busy[at], scene.dump.view.time, scene.dump.runtime);
        let since = |first: Option<f64>, now: Option<f64>| Some(now? - first?);
        let seconds = since(self.age_at_first, busy.thread.elapsed_seconds).unwrap_or(self.since.seconds_until(time));
        let cores = since(self.cpu_at_first, busy.thread.cpu_seconds).map(|used| used / seconds);
        let certainty = match cores {
            _ if seconds < FEWEST_SECONDS => Certainty::Passing,
            Some(WHOLE_CORE..) if has_one_task(busy) && self.dumps > 2 => Certainty::Sure,
            Some(WHOLE_CORE..) => Certainty::Likely,
            Some(MUCH_OF_A_CORE..) if busy.activity.role != Role::Request => Certainty::Likely,
            Some(SOME_OF_A_CORE..) => Certainty::Faint,
            Some(A_THROTTLED_CORE..) if runtime == Runtime::Java && !is_native(busy) => Certainty::Faint,
            Some(_) => Certainty::Passing,
            None if runtime == Runtime::Java && !busy.activity.is_virtual => match is_native(busy) {
                true => Certainty::Passing,
                false => Certainty::Faint,
            },
            None => Certainty::Likely,
        };
        Spinner { at, certainty, cores, seconds }
    }
}

/// A worker may be on another task in each dump, with the same hot function.
fn has_one_task(busy: &Busy) -> bool {
    busy.activity.is_virtual || matches!(busy.activity.role, Role::Main | Role::Other)
}

fn is_native(busy: &Busy) -> bool {
    busy.thread.stack.frames().last().is_none_or(|leaf| leaf.line() == 0)
}
