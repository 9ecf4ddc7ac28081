//! V8's `.cpuprofile`, from Node.js and Chrome: a call tree, the node of each sample, and the time between samples.
//!
//! Older files nest the tree under `head`, and may have only a count of hits in each node.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use serde::de::MapAccess;
use tepui_schemas::{Frame, FrameKind, FrameParts, LATE_SAMPLER, SampleMerger, SeriesKey, ThreadState};

use super::json::{self, Object};
use super::pace::Pace;
use super::symbols::script_frame;
use super::tally::empty_profile;
use super::tree::FrameBudget;
use crate::error::{Fault, Place, Result};
use crate::formats::{Detection, Format};
use crate::identity::{Fingerprint, When};
use crate::input::Text;
use crate::names::UNKNOWN;
use crate::sink::Sink;

pub(super) const FORMAT: Format = Format { name: "cpuprofile", detection: Detection::Text { recognises, read } };

/// A heap profile has a tree of the same shape, and a trace has pieces of one.
fn recognises(head: &str) -> bool {
    let has = |keys| json::has_keys(head, keys);
    (has(&["nodes", "callFrame"]) || has(&["head", "functionName", "hitCount"])) && !has(&["traceEvents"])
}

fn read(text: &mut Text, sink: &mut Sink) -> Result {
    let text = text.read_all(sink)?;
    let mut file = File::default();
    let stopped = json::read(&text, &mut file);
    let counts = file.counts();
    if counts.is_empty() {
        return Err(stopped.unwrap_or_else(|| Fault::malformed(Place::Line(1), "the V8 profile has no samples")));
    }
    if let Some(fault) = &stopped {
        sink.warn_of_cut(fault, "read what came before");
    }
    let mut merger = SampleMerger::default();
    let idle_nodes: HashSet<i64> = counts.iter().map(|&(node, _)| node).filter(|&node| file.is_idle(node)).collect();
    let paces = file.paces(&idle_nodes);
    let unit = if paces.is_some() { "nanoseconds" } else { "samples" };
    let mut busy = SeriesKey::new(sink.sample_type().unwrap_or("cpu"), unit);
    let idle = SeriesKey { idle: true, state: ThreadState::Waiting, ..busy.clone() };
    busy.labels.extend(paces.filter(|[busy, _]| busy.is_late).map(|_| LATE_SAMPLER));
    let series = [busy, idle].map(|key| merger.series(key, 0));
    let mut budget = FrameBudget::for_file_of(text.len());
    for (node, count) in counts {
        let activity = usize::from(idle_nodes.contains(&node));
        let value = count as f64 * paces.map_or(1.0, |paces| paces[activity].nanos_each);
        if !file.frames.contains_key(&node) {
            sink.warn(format_args!("some samples name a node that is not in the file; they count as {UNKNOWN}"));
        }
        for (line, (value, count)) in by_line(file.ticks.get(&node), (value, count)) {
            let mut frames = file.frames_from(node);
            let at_line = |leaf: Frame| line.map_or(leaf.clone(), |line| FrameParts { line, ..leaf.parts() }.into());
            let leaf = frames.next().map(at_line);
            let stack = budget.stack(leaf.into_iter().chain(frames))?;
            merger.add(series[activity], &stack, value, Some(count));
        }
    }
    let mut profile = empty_profile(FORMAT.name);
    profile.duration = file.duration();
    merger.finish_into(&mut profile);
    sink.emit(profile, When::Absent, Fingerprint::of(text))
}

/// A value and a count.
type Weight = (f64, i64);

/// Shares a node's weight out among the lines that it was hit at. The parts add up to it exactly. Samples that the ticks
/// do not account for keep the line that the function starts at.
fn by_line(ticks: Option<&Vec<LineTicks>>, (value, count): Weight) -> Vec<(Option<u32>, Weight)> {
    let (mut parts, mut value_left, mut count_left) = (Vec::new(), value, count);
    for LineTicks { line, ticks } in ticks.into_iter().flatten() {
        let (line, ticks) = (json::line_number(*line), count_left.min(*ticks as i64));
        if line > 0 && ticks > 0 {
            let part = (value_left * ticks as f64 / count_left as f64).round();
            parts.push((Some(line), (part, ticks)));
            (value_left, count_left) = (value_left - part, count_left - ticks);
        }
    }
    parts.extend((count_left > 0).then_some((None, (value_left, count_left))));
    parts
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LineTicks {
    line: Option<f64>,
    ticks: f64,
}

#[derive(Default)]
struct File {
    ticks: HashMap<i64, Vec<LineTicks>>,
    frames: HashMap<i64, Frame>,
    callers: HashMap<i64, i64>,
    hits: Vec<(i64, i64)>,
    samples: Vec<i64>,
    /// Of each sample, in microseconds. The clock is not a calendar's.
    times: Vec<f64>,
    times_count_from_start: bool,
    start: Option<f64>,
    end: Option<f64>,
    /// The old layout gives its start and end in seconds.
    is_nested: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CallFrame {
    function_name: String,
    url: String,
    line_number: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FlatNode {
    id: i64,
    call_frame: CallFrame,
    hit_count: Option<i64>,
    children: Option<Vec<i64>>,
    parent: Option<i64>,
    position_ticks: Option<Vec<LineTicks>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NestedNode {
    id: Option<i64>,
    function_name: String,
    url: String,
    line_number: Option<f64>,
    hit_count: i64,
    children: Vec<NestedNode>,
}

impl<'de> Object<'de> for File {
    fn field<Map: MapAccess<'de>>(&mut self, name: &str, map: &mut Map) -> std::result::Result<(), Map::Error> {
        match name {
            "nodes" => json::each(map, |node| self.add_flat(node))?,
            "head" => self.add_nested(map.next_value()?, None),
            "samples" => json::each(map, |node| self.samples.push(node))?,
            "timestamps" => json::each(map, |time| self.times.push(time))?,
            "timeDeltas" => {
                self.times_count_from_start = true;
                json::each(map, |delta: f64| self.times.push(self.times.last().unwrap_or(&0.0) + delta))?;
            }
            "startTime" => self.start = map.next_value()?,
            "endTime" => self.end = map.next_value()?,
            _ => json::ignore(map)?,
        }
        Ok(())
    }
}

impl File {
    fn add_flat(&mut self, node: FlatNode) {
        let CallFrame { function_name, url, line_number } = node.call_frame;
        let line = json::line_number(line_number.map(|from_zero| from_zero + 1.0));
        self.frames.insert(node.id, script_frame(&function_name, &url, line, FrameKind::Unmarked));
        self.callers.extend(node.children.into_iter().flatten().map(|child| (child, node.id)));
        self.callers.extend(node.parent.map(|parent| (node.id, parent)));
        self.ticks.extend(node.position_ticks.map(|ticks| (node.id, ticks)));
        self.hits.push((node.id, node.hit_count.unwrap_or(0)));
    }

    fn add_nested(&mut self, node: NestedNode, caller: Option<i64>) {
        self.is_nested = true;
        let id = node.id.unwrap_or(-1 - self.hits.len() as i64);
        let line = json::line_number(node.line_number);
        self.frames.insert(id, script_frame(&node.function_name, &node.url, line, FrameKind::Unmarked));
        self.callers.extend(caller.map(|caller| (id, caller)));
        self.hits.push((id, node.hit_count));
        node.children.into_iter().for_each(|child| self.add_nested(child, Some(id)));
    }

    fn duration(&self) -> Option<Duration> {
        let length = self.end? - self.start?;
        Duration::try_from_secs_f64(if self.is_nested { length } else { length / 1e6 }).ok()
    }

    /// Leaf first, without V8's `(root)`. A tree with a cycle ends at the greatest depth of a stack.
    fn frames_from(&self, leaf: i64) -> impl Iterator<Item = Frame> {
        let nodes = std::iter::successors(Some(leaf), |node| self.callers.get(node).copied());
        let frames = nodes.map(|node| self.frames.get(&node).cloned().unwrap_or_else(|| Frame::named(UNKNOWN)));
        frames.take_while(|frame| frame.name() != "(root)")
    }

    fn is_idle(&self, node: i64) -> bool {
        let mut frames = self.frames_from(node);
        frames.next().is_some_and(|leaf| leaf.name() == "(idle)") && frames.next().is_none()
    }

    /// How many samples each node has, in order of node.
    fn counts(&self) -> Vec<(i64, i64)> {
        if self.samples.is_empty() {
            return self.hits.iter().copied().filter(|(_, hits)| *hits > 0).collect();
        }
        let mut counts: HashMap<i64, i64> = HashMap::default();
        self.samples.iter().for_each(|&node| *counts.entry(node).or_default() += 1);
        let mut counts = Vec::from_iter(counts);
        counts.sort_unstable();
        counts
    }

    /// Of the busy samples and of the idle ones. `None` without a time for each sample, as in a file that was cut.
    fn paces(&self, idle_nodes: &HashSet<i64>) -> Option<[Pace; 2]> {
        if self.samples.is_empty() || self.times.len() < self.samples.len() {
            return None;
        }
        let mut gaps = [Vec::new(), Vec::new()];
        for (node, gap) in self.samples.iter().zip(self.sample_nanos()) {
            gaps[usize::from(idle_nodes.contains(node))].push(gap);
        }
        Some(gaps.map(|gaps| Pace::of(&gaps)))
    }

    /// The time from each sample to the next in time, which is not always the next in the file. The time before the
    /// first is the profiler starting, and belongs to no function. The last has as long as the others have on average.
    fn sample_nanos(&self) -> Vec<f64> {
        let mut order = Vec::from_iter(0..self.samples.len());
        order.sort_by(|&a, &b| self.times[a].total_cmp(&self.times[b]));
        let (first, last) = (self.times[order[0]], self.times[order[order.len() - 1]]);
        let usual = match order.len() {
            1 if self.times_count_from_start => first.max(0.0),
            samples => (last - first) / (samples - 1).max(1) as f64,
        };
        let mut lengths = vec![(usual * 1e3).round(); order.len()];
        for pair in order.windows(2) {
            lengths[pair[0]] = ((self.times[pair[1]] - self.times[pair[0]]) * 1e3).round();
        }
        lengths
    }
}

#[cfg(test)]
mod tests {
    use crate::formats::profiles::testing::{fixture, rows, total};
    use crate::testing::read;

    const NODES: &str = r#"{"nodes": [
        {"id": 1, "callFrame": {"functionName": "(root)"}, "children": [2]},
        {"id": 2, "callFrame": {"functionName": "", "url": "file:///app/a.js", "lineNumber": 0}, "hitCount": 1},
        {"id": 3, "callFrame": {"functionName": "work"}, "parent": 2, "hitCount": 2}]"#;

    #[test]
    fn node_spins_and_sleeps_for_as_long_as_the_program_does() {
        let (profiles, _) = read(fixture("node.cpuprofile"));
        assert!((0.25e9..0.4e9).contains(&total(&profiles, "cpu", "spin").0));
        let idle = profiles[0].series.iter().find(|series| series.key.idle).unwrap();
        assert!((0.15e9..0.3e9).contains(&idle.samples[0].value));
    }

    #[test]
    fn samples_weigh_the_same_even_when_they_are_out_of_order() {
        let (profiles, _) = read(format!(r#"{NODES}, "samples": [3, 3, 2], "timeDeltas": [9000, 300, -200]}}"#));
        let expected =
            ["cpu nanoseconds [] (anonymous a.js) 150000 x1", "cpu nanoseconds [] (anonymous a.js);work 300000 x2"];
        assert_eq!(rows(&profiles), expected);
    }

    #[test]
    fn a_stall_is_no_cpu_time_and_samples_that_are_often_late_say_so() {
        let read_with = |gaps: &[u32]| {
            let (samples, gaps) = ([3].repeat(10 * gaps.len()), gaps.repeat(10));
            let (profiles, _) = read(format!(r#"{NODES}, "samples": {samples:?}, "timeDeltas": {gaps:?}}}"#));
            (total(&profiles, "cpu", "work").0, profiles[0].series[0].key.labels.get("sampler").to_owned())
        };
        assert_eq!(read_with(&[&[1_000; 9][..], &[90_000]].concat()), (1e8, String::new()));
        assert_eq!(read_with(&[1_000, 4_000, 9_000]).1, "late");
    }

    #[test]
    fn a_leaf_is_shared_out_among_the_lines_that_it_was_hit_at() {
        let ticks = r#""positionTicks": [{"line": 7, "ticks": 2}, {"line": 9, "ticks": 1}], "hitCount": 4"#;
        let (profiles, _) = read(NODES.replace(r#""hitCount": 2"#, ticks));
        let samples = profiles[0].series[0].samples.iter().filter(|sample| sample.stack.frames().len() == 2);
        let mut lines: Vec<_> = samples.map(|sample| (sample.stack.frames()[1].line(), sample.value)).collect();
        lines.sort_by_key(|(line, _)| *line);
        assert_eq!(lines, [(0, 1.0), (7, 2.0), (9, 1.0)]);
    }

    #[test]
    fn a_file_cut_before_its_samples_gives_the_hits_of_its_nodes() {
        let (profiles, outcome) = read(NODES);
        assert_eq!(
            rows(&profiles),
            ["cpu samples [] (anonymous a.js) 1 x1", "cpu samples [] (anonymous a.js);work 2 x2"]
        );
        assert!(outcome.warnings[0].contains("cut short"));
    }

    #[test]
    fn the_old_nested_layout_is_read() {
        let head = r#"{"functionName": "(root)", "hitCount": 0, "children": [{"functionName": "f", "hitCount": 4}]}"#;
        let (profiles, _) = read(format!(r#"{{"head": {head}, "startTime": 10, "endTime": 12}}"#));
        assert_eq!(rows(&profiles), ["cpu samples [] f 4 x4"]);
        assert_eq!(profiles[0].duration.unwrap().as_secs(), 2);
    }

    #[test]
    fn a_tree_with_a_cycle_ends() {
        let (profiles, _) =
            read(r#"{"nodes": [{"id": 1, "callFrame": {"functionName": "f"}, "children": [1], "hitCount": 1}]}"#);
        assert_eq!(profiles[0].series[0].samples[0].stack.names().next(), Some("[truncated]"));
    }
}
