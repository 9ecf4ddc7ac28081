//! What the processes of a recording call themselves. A recording does not hold their environments, and is read when some
//! have ended, so the agent looks at each as soon as it learns of it. It looks at no process that is not being recorded.

use std::fs;

use foldhash::HashMap;
use tepui_schemas::{Labels, TimeRange, Timestamp};

use crate::otel;
use crate::process::Process;

/// The half that were seen longest ago are then forgotten.
const REMEMBERED: usize = 8_192;
/// By how much the times of a recording may be off.
const SLACK_SECONDS: f64 = 5.0;
/// The id and the name of a process that was last seen this long before a recording may have passed to another.
const STALE_SECONDS: f64 = 600.0;

struct Sighting {
    started: Timestamp,
    seen: Timestamp,
    labels: Labels,
}

#[derive(Default)]
pub(super) struct Sightings(HashMap<(i32, String), Sighting>);

/// What is known of a process from outside its recording.
#[derive(Clone, Debug, Default)]
pub(super) struct Known {
    pub(super) labels: Labels,
    pub(super) is_running: bool,
}

impl Sightings {
    /// Returns its name, if it is running.
    pub(super) fn look_at(&mut self, pid: i32) -> Option<String> {
        let process = Process::open(pid).ok()?;
        let name = process.read("comm").ok()?.trim_end_matches('\n').to_owned();
        let (started, labels) = (process.started().ok()?, otel::labels_of(&process));
        let key = (pid, name.clone());
        // A process that is ending has no environment left.
        let is_same = |known: &Sighting| known.started.seconds_until(started).abs() < 1.0;
        let earlier = self.0.remove(&key).filter(|known| labels.is_empty() && is_same(known));
        let labels = earlier.map_or(labels, |known| known.labels);
        if self.0.len() >= REMEMBERED {
            let mut times = Vec::from_iter(self.0.values().map(|known| known.seen));
            let (_, &mut middle, _) = times.select_nth_unstable(REMEMBERED / 2);
            self.0.retain(|_, known| known.seen > middle);
        }
        self.0.insert(key, Sighting { started, seen: Timestamp::now(), labels });
        (!process.has_ended()).then_some(name)
    }

    /// perf tells of a program that it started only when it next empties its buffers, which may be after that has ended.
    /// Returns the ids of those that are running.
    pub(super) fn look_at_descendants(&mut self, command: i32) -> Vec<i32> {
        let (mut pending, mut running) = (vec![command], Vec::new());
        for _ in 0..REMEMBERED {
            let Some(pid) = pending.pop() else { break };
            running.extend(self.look_at(pid).map(|_| pid));
            for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
                let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
                pending.extend(children.split_whitespace().filter_map(|child| child.parse::<i32>().ok()));
            }
        }
        running
    }

    /// Nothing is known unless the process that was seen has the recorded name, and had started by then.
    pub(super) fn of(&mut self, pid: i32, name: &str, recorded: TimeRange) -> Known {
        let is_running = self.look_at(pid).is_some_and(|running| running == name);
        let fits = |known: &&Sighting| {
            recorded.to.seconds_until(known.started) < SLACK_SECONDS
                && known.seen.seconds_until(recorded.from) < STALE_SECONDS
        };
        let known = self.0.get(&(pid, name.into())).filter(fits);
        known.map(|known| Known { labels: known.labels.clone(), is_running }).unwrap_or_default()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_process_is_known_after_its_end_but_not_under_another_name_or_before_its_start() {
        let mut shell = Command::new("sh");
        shell.args(["-c", "echo; read line"]).env("OTEL_SERVICE_NAME", "shop");
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let (pid, now, mut sightings) = (child.id().cast_signed(), Timestamp::now(), Sightings::default());
        let mut known = |name, seconds_later: i64| {
            let known = sightings.of(pid, name, TimeRange::at(now.plus_micros(seconds_later * 1_000_000)));
            (known.labels.service().to_owned(), known.is_running)
        };
        assert_eq!(known("sh", 0), ("shop".into(), true));
        child.wait().unwrap();
        assert_eq!(known("sh", 0), ("shop".into(), false));
        for (name, seconds_later) in [("other", 0), ("sh", -60), ("sh", 3_600)] {
            assert_eq!(known(name, seconds_later), (String::new(), false));
        }
    }
}
