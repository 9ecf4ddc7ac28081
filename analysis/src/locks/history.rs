//! Follows each thread through one process's dumps, to find those that do not move and those that burn CPU.
//! Only the last dump and the findings are held, so any number of dumps can stream through.

use foldhash::HashMap;
use tepui_schemas::{Stack, Thread, ThreadState, Timestamp};

/// Dumps print their time to the second, and take a while to write.
const CLOCK_SLACK_SECONDS: f64 = 2.0;

/// A thread's longest stay in one place: the same function names in two or more dumps in a row, and not idle.
#[derive(Clone, Debug, PartialEq)]
pub struct StuckThread {
    pub thread: String,
    pub thread_id: i64,
    pub native_id: Option<i64>,
    /// In the last dump of the stay.
    pub state: ThreadState,
    pub stack: Stack,
    pub since: Timestamp,
    pub dumps: i64,
    pub seconds: f64,
    /// CPU used during the stay: about `seconds` for a spinning thread, about 0 for a blocked one.
    pub cpu_seconds: Option<f64>,
    /// It is still there in the process's last dump.
    pub ongoing: bool,
}

/// A thread whose CPU time grew between the first and last dumps that show it.
#[derive(Clone, Debug, PartialEq)]
pub struct HotThread {
    pub thread: String,
    pub thread_id: i64,
    pub native_id: Option<i64>,
    /// In the last dump that shows it.
    pub state: ThreadState,
    pub stack: Stack,
    pub dumps: i64,
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// `cpu_seconds` over `seconds`; `None` if no time passed.
    pub cores: Option<f64>,
}

#[derive(Debug, Default)]
pub struct ThreadFindings {
    /// Longest stay first.
    pub stuck: Vec<StuckThread>,
    /// Most CPU first.
    pub hottest: Vec<HotThread>,
}

/// Takes the dumps of one process, oldest first.
#[derive(Default)]
pub struct ThreadHistory {
    live: HashMap<i64, Life>,
    findings: ThreadFindings,
}

impl ThreadHistory {
    pub fn add_dump(&mut self, time: Timestamp, threads: &[Thread]) {
        let mut previous = std::mem::take(&mut self.live);
        for thread in threads {
            let life = match previous.remove(&thread.id) {
                Some(life) if life.continues_as(time, thread) => life.extended(time, thread),
                other => {
                    other.into_iter().for_each(|ended| ended.report(false, &mut self.findings));
                    Life::new(time, thread)
                }
            };
            self.live.insert(thread.id, life);
        }
        previous.into_values().for_each(|ended| ended.report(false, &mut self.findings));
    }

    pub fn finish(mut self) -> ThreadFindings {
        self.live.into_values().for_each(|life| life.report(true, &mut self.findings));
        self.findings.stuck.sort_by(|a, b| {
            let longer = b.dumps.cmp(&a.dumps).then(b.seconds.round().total_cmp(&a.seconds.round()));
            longer.then((a.thread_id, a.since).cmp(&(b.thread_id, b.since)))
        });
        self.findings
            .hottest
            .sort_by(|a, b| b.cpu_seconds.total_cmp(&a.cpu_seconds).then(a.thread_id.cmp(&b.thread_id)));
        self.findings
    }
}

/// A thread's clocks in one dump, and how many dumps had shown it by then.
#[derive(Clone, Copy)]
struct Reading {
    dumps: i64,
    time: Timestamp,
    age: Option<f64>,
    cpu: Option<f64>,
}

impl Reading {
    fn new(dumps: i64, time: Timestamp, thread: &Thread) -> Self {
        Self { dumps, time, age: thread.elapsed_seconds, cpu: thread.cpu_seconds }
    }

    /// The thread's own age is finer than a dump's timestamp, so it is preferred.
    fn seconds_since(self, earlier: Self) -> f64 {
        growth(earlier.age, self.age).unwrap_or_else(|| earlier.time.seconds_until(self.time))
    }
}

/// Rounded to microseconds, which removes the noise of subtracting two printed decimals.
fn growth(from: Option<f64>, to: Option<f64>) -> Option<f64> {
    Some(((to? - from?) * 1e6).round() / 1e6)
}

/// One thread, over dumps in a row.
struct Life {
    thread: Thread,
    first: Reading,
    arrived: Reading,
    last: Reading,
    longest_stay: Option<StuckThread>,
}

impl Life {
    fn new(time: Timestamp, thread: &Thread) -> Self {
        let now = Reading::new(1, time, thread);
        Self { thread: thread.clone(), first: now, arrived: now, last: now, longest_stay: None }
    }

    /// False when the id now belongs to another thread, after a restart or because it was reused.
    fn continues_as(&self, time: Timestamp, next: &Thread) -> bool {
        let fell = |from, to| growth(from, to).is_some_and(|change| change < 0.0);
        let gap = self.last.time.seconds_until(time);
        let born_since = next.elapsed_seconds.is_some_and(|age| age + CLOCK_SLACK_SECONDS < gap);
        // Pools rename their threads, so a name decides only where there is no native id.
        let same_identity = match (self.thread.native_id, next.native_id) {
            (Some(before), Some(after)) => before == after,
            _ => self.thread.name == next.name,
        };
        same_identity
            && !born_since
            && !fell(self.last.age, next.elapsed_seconds)
            && !fell(self.last.cpu, next.cpu_seconds)
    }

    fn extended(mut self, time: Timestamp, next: &Thread) -> Self {
        let now = Reading::new(self.last.dumps + 1, time, next);
        let busy = |thread: &Thread| !thread.idle && !thread.stack.frames().is_empty();
        if !(busy(&self.thread) && busy(next) && self.thread.stack.names().eq(next.stack.names())) {
            self.end_stay(false);
            self.arrived = now;
        }
        Self { thread: next.clone(), last: now, ..self }
    }

    fn end_stay(&mut self, ongoing: bool) {
        let dumps = self.last.dumps - self.arrived.dumps + 1;
        if dumps < self.longest_stay.as_ref().map_or(2, |stay| stay.dumps) {
            return;
        }
        self.longest_stay = Some(StuckThread {
            thread: self.thread.name.clone(),
            thread_id: self.thread.id,
            native_id: self.thread.native_id,
            state: self.thread.state,
            stack: self.thread.stack.clone(),
            since: self.arrived.time,
            dumps,
            seconds: self.last.seconds_since(self.arrived),
            cpu_seconds: growth(self.arrived.cpu, self.last.cpu),
            ongoing,
        });
    }

    fn report(mut self, alive: bool, findings: &mut ThreadFindings) {
        self.end_stay(alive);
        findings.stuck.extend(self.longest_stay);
        let Some(cpu_seconds) = growth(self.first.cpu, self.last.cpu).filter(|&used| used > 0.0) else { return };
        let seconds = self.last.seconds_since(self.first);
        findings.hottest.push(HotThread {
            thread: self.thread.name,
            thread_id: self.thread.id,
            native_id: self.thread.native_id,
            state: self.thread.state,
            stack: self.thread.stack,
            dumps: self.last.dumps,
            seconds,
            cpu_seconds,
            cores: (seconds > 0.0).then(|| cpu_seconds / seconds),
        });
    }
}

#[cfg(test)]
mod tests {
    use tepui_schemas::{Frame, FrameKind};

    use super::*;

    fn thread(id: i64, place: &str, age: f64, cpu: f64) -> Thread {
        // The line changes with every dump, as it does in a loop.
        let stack = Stack::new(vec![Frame::new(place, "A.java", age as u32, FrameKind::Unmarked)]);
        let (elapsed_seconds, cpu_seconds) = (Some(age), Some(cpu));
        Thread { id, native_id: Some(id + 100), elapsed_seconds, cpu_seconds, stack, ..Thread::default() }
    }

    /// Dumps are ten seconds apart.
    fn follow(dumps: impl IntoIterator<Item = Vec<Thread>>) -> ThreadFindings {
        let mut history = ThreadHistory::default();
        for (number, threads) in (0..).zip(dumps) {
            history.add_dump(Timestamp::from_seconds(10 * number), &threads);
        }
        history.finish()
    }

    #[test]
    fn spinning_and_blocked_threads_are_stuck_but_idle_and_moving_ones_are_not() {
        let found = follow([(50.0, "a"), (60.0, "b"), (70.0, "b"), (80.0, "c")].map(|(age, place)| {
            vec![
                thread(1, "spin", age, age * 0.9),
                thread(2, place, age, 1.0),
                Thread { idle: true, ..thread(3, "take", age, 1.0) },
                thread(4, &format!("step{age}"), age, age * 0.1),
            ]
        }));
        let stuck: Vec<_> =
            found.stuck.iter().map(|t| (t.thread_id, t.dumps, t.seconds, t.cpu_seconds, t.ongoing)).collect();
        assert_eq!(stuck, [(1, 4, 30.0, Some(27.0), true), (2, 2, 10.0, Some(0.0), false)]);
        let hot: Vec<_> = found.hottest.iter().map(|t| (t.native_id, t.cpu_seconds, t.cores)).collect();
        assert_eq!(hot, [(Some(101), 27.0, Some(0.9)), (Some(104), 3.0, Some(0.1))]);
    }

    #[test]
    fn another_thread_with_the_same_id_starts_afresh() {
        let younger = thread(1, "spin", 0.5, 9.0);
        let born_between_dumps = thread(1, "spin", 5.0, 4.0);
        let less_cpu = thread(1, "spin", 11.0, 0.1);
        let other_native_id = Thread { native_id: Some(7), ..thread(1, "spin", 11.0, 9.0) };
        for next in [younger, born_between_dumps, less_cpu, other_native_id] {
            let found = follow([vec![thread(1, "spin", 1.0, 0.5)], vec![next]]);
            assert!(found.stuck.is_empty() && found.hottest.is_empty(), "{found:?}");
        }
    }

    #[test]
    fn old_dumps_with_no_clocks_use_the_times_of_the_dumps() {
        let old = Thread { id: 1, stack: Stack::from_names(["read"]), ..Thread::default() };
        let found = follow([vec![old.clone()], vec![old.clone()], vec![], vec![old]]);
        assert_eq!(
            found.stuck.iter().map(|t| (t.dumps, t.seconds, t.cpu_seconds)).collect::<Vec<_>>(),
            [(2, 10.0, None)]
        );
    }
}
