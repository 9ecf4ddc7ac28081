//! speedscope's JSON: a table of frames, and profiles that hold either samples or the opening and closing of frames.
//!
//! The profiles of a file are nearly always threads, so they become the series of one profile.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::MapAccess;
use tepui_schemas::{Frame, FrameKind, SampleMerger, SeriesHandle, SeriesKey, Stack, Unit};

use super::json::{self, Number, Object};
use super::tally::empty_profile;
use super::tree::{FrameBudget, PrefixTree, StackIndex};
use super::{dotnet_trace, located, symbols};
use crate::error::{Fault, Place, Result};
use crate::formats::{Detection, Format};
use crate::identity::{Fingerprint, When};
use crate::input::Text;
use crate::names::{self, UNKNOWN};
use crate::sink::Sink;

pub(super) const FORMAT: Format = Format { name: "speedscope", detection: Detection::Text { recognises, read } };

/// Keys come in any order, and the first array can fill the head.
fn recognises(head: &str) -> bool {
    (json::has_keys(head, &["$schema"]) && head.contains("speedscope"))
        || json::has_keys(head, &["shared", "frames"])
        || (json::has_keys(head, &["profiles"])
            && ["startValue", "endValue", "samples", "frame"].iter().any(|key| json::has_keys(head, &[key])))
}

fn read(text: &mut Text, sink: &mut Sink) -> Result {
    let text = text.read_all(sink)?;
    let mut file = File::default();
    let stopped = json::read(&text, &mut file);
    let mut budget = FrameBudget::for_file_of(text.len());
    let mut merger = SampleMerger::default();
    let (unknown, mut unusable) = (Frame::named(UNKNOWN), 0);
    let is_dotnet_trace = dotnet_trace::recognises(&file.frames);
    for mut profile in file.profiles.into_iter().filter(|_| !file.frames.is_empty()) {
        let (key, scale) = profile.series_key(if is_dotnet_trace { "wall" } else { "cpu" }, sink);
        let counts_samples = key.unit == "samples";
        let mut series_by_activity = HashMap::default();
        let mut stacks: HashMap<StackIndex, (SeriesHandle, Stack)> = HashMap::default();
        let is_evented = profile.samples.is_empty();
        for (node, weight) in profile.weighted_stacks() {
            if let Entry::Vacant(entry) = stacks.entry(node) {
                let frames = profile.tree.frames(node).map(|index| file.frames.get(index as usize));
                let frames = frames.inspect(|frame| profile.unusable += u64::from(frame.is_none()));
                let written = budget.stack(frames.map(|frame| frame.unwrap_or(&unknown).clone()))?;
                let (stack, (state, idle)) = match is_dotnet_trace {
                    true => dotnet_trace::unwrap(&written, sink.caches),
                    false => (written, (key.state, key.idle)),
                };
                let new_series = || merger.series(SeriesKey { state, idle, ..key.clone() }, 0);
                entry.insert((*series_by_activity.entry((state, idle)).or_insert_with(new_series), stack));
            }
            let count = match counts_samples {
                true => (weight.fract() == 0.0).then_some(weight as i64),
                false => Some(1),
            };
            let (series, stack) = &stacks[&node];
            merger.add(*series, stack, weight * scale, count.filter(|_| !is_evented));
        }
        unusable += profile.unusable;
    }
    if merger.is_empty() {
        return Err(stopped.unwrap_or_else(|| Fault::malformed(Place::Line(1), "no speedscope profile has a sample")));
    }
    if let Some(fault) = stopped {
        sink.warn_of_cut(fault, "read what came before");
    }
    if unusable > 0 {
        sink.warn(format_args!("{unusable} samples or events lack a weight or a frame, or are out of order"));
    }
    let mut profile = empty_profile(FORMAT.name);
    merger.finish_into(&mut profile);
    sink.emit(profile, When::Absent, Fingerprint::of(text))
}

#[derive(Default)]
struct File {
    frames: Vec<Frame>,
    profiles: Vec<ThreadProfile>,
}

#[derive(Deserialize)]
struct Shared {
    frames: Vec<SharedFrame>,
}

#[derive(Deserialize)]
struct SharedFrame {
    name: Option<String>,
    file: Option<String>,
    line: Option<Number>,
}

impl SharedFrame {
    fn frame(self) -> Frame {
        let name = self.name.unwrap_or_default();
        let (file, line) = (self.file.unwrap_or_default(), json::line_number(self.line.map(|line| line.0)));
        // A file that was converted from folded stacks has the place in the name.
        if let Some(frame) = located::frame(&name, FrameKind::Unmarked) {
            let file = if file.is_empty() { frame.file() } else { &file };
            return Frame::new(frame.name(), file, if line == 0 { frame.line() } else { line }, frame.kind());
        }
        let name = symbols::demangled(&name).map_or_else(|| names::any(&name), Into::into);
        Frame::new(&name, &file, line, FrameKind::Unmarked)
    }
}

impl<'de> Object<'de> for File {
    fn field<Map: MapAccess<'de>>(&mut self, name: &str, map: &mut Map) -> std::result::Result<(), Map::Error> {
        match name {
            "shared" => self.frames = map.next_value::<Shared>()?.frames.into_iter().map(SharedFrame::frame).collect(),
            "profiles" => json::objects(map, &mut self.profiles)?,
            _ => json::ignore(map)?,
        }
        Ok(())
    }
}

#[derive(Default)]
struct ThreadProfile {
    name: String,
    unit: String,
    tree: PrefixTree,
    samples: Vec<StackIndex>,
    weights: Vec<f64>,
    /// For events: the frames that are open, since when, and the stretches that have ended.
    open: StackIndex,
    since: f64,
    stretches: Vec<(StackIndex, f64)>,
    unusable: u64,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: char,
    at: Number,
    frame: Number,
}

impl<'de> Object<'de> for ThreadProfile {
    fn field<Map: MapAccess<'de>>(&mut self, name: &str, map: &mut Map) -> std::result::Result<(), Map::Error> {
        match name {
            "name" => self.name = map.next_value::<Option<String>>()?.unwrap_or_default(),
            "unit" => self.unit = map.next_value()?,
            "samples" => json::each(map, |frames: Vec<Number>| {
                self.samples.push(
                    frames.into_iter().fold(StackIndex::default(), |node, frame| self.tree.call(node, frame.index())),
                );
            })?,
            "weights" => json::each(map, |Number(weight)| self.weights.push(weight))?,
            "events" => json::each(map, |event| self.add_event(event))?,
            _ => json::ignore(map)?,
        }
        Ok(())
    }
}

impl ThreadProfile {
    fn add_event(&mut self, event: Event) {
        self.unusable += u64::from(event.at.0 < self.since && self.open != StackIndex::default());
        self.advance_to(event.at.0);
        match (event.kind, self.tree.split(self.open)) {
            ('O', _) => self.open = self.tree.call(self.open, event.frame.index()),
            ('C', Some((caller, frame))) => {
                self.unusable += u64::from(frame != event.frame.index());
                self.open = caller;
            }
            _ => self.unusable += 1,
        }
    }

    fn advance_to(&mut self, time: f64) {
        if self.open == StackIndex::default() {
            self.since = time;
        } else if time > self.since {
            self.stretches.push((self.open, time - self.since));
            self.since = time;
        }
    }

    /// The series, and what a weight is multiplied by. Samples whose weights were cut off are only counted.
    fn series_key(&self, clock: &str, sink: &Sink) -> (SeriesKey, f64) {
        let stated = Unit::parse(&self.unit).filter(|_| !self.weights.is_empty() || self.samples.is_empty());
        let (sample_type, unit, scale) = match (stated, stated.and_then(Unit::nanos)) {
            (_, Some(nanos)) => (clock, Unit::Nanoseconds, nanos as f64),
            (Some(Unit::Bytes), _) => ("alloc", Unit::Bytes, 1.0),
            _ => (clock, Unit::Samples, 1.0),
        };
        let key = SeriesKey::new(sink.sample_type().unwrap_or(sample_type), unit.as_str());
        (SeriesKey { thread: self.name.clone(), ..key }, scale)
    }

    fn weighted_stacks(&mut self) -> Vec<(StackIndex, f64)> {
        if self.samples.is_empty() {
            self.unusable += u64::from(self.open != StackIndex::default());
            return std::mem::take(&mut self.stretches);
        }
        if self.weights.is_empty() {
            self.weights = vec![1.0; self.samples.len()];
        }
        self.unusable += self.samples.len().abs_diff(self.weights.len()) as u64;
        self.samples.iter().copied().zip(self.weights.iter().copied()).collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::formats::profiles::testing::{fixture, rows, total};
    use crate::testing::{error, read};

    const FRAMES: &str = r#""shared": {"frames": [{"name": "main"}, {"name": "_Z4workv", "file": "a.cc", "line": 7}]}"#;

    fn file(profiles: &str) -> String {
        format!(r#"{{{FRAMES}, "profiles": [{profiles}]}}"#)
    }

    #[test]
    fn py_spy_weighs_each_sample_by_its_period() {
        assert_eq!(total(&read(fixture("python.speedscope.json")).0, "cpu", "spin"), (0.36e9, 36));
    }

    #[test]
    fn each_sampled_profile_is_a_thread_and_times_become_nanoseconds() {
        let profile = |name, unit| {
            format!(
                r#"{{"name": "{name}", "samples": [[0, 1], [0], [0, 1]], "weights": [0.5, 2, 1], "unit": "{unit}"}}"#
            )
        };
        let (profiles, _) = read(file(&[profile("a", "milliseconds"), profile("b", "none")].join(",")));
        let expected = [
            "cpu nanoseconds [a] main;work 1500000 x2",
            "cpu nanoseconds [a] main 2000000 x1",
            "cpu samples [b] main;work 1.5",
            "cpu samples [b] main 2 x2",
        ];
        assert_eq!(rows(&profiles), expected);
    }

    #[test]
    fn events_give_each_stack_its_own_time_and_gaps_count_for_nothing() {
        let events = [("O", 0, 0), ("O", 1, 2), ("C", 1, 7), ("C", 0, 8), ("O", 0, 20), ("C", 0, 21)];
        let events = events.map(|(kind, frame, at)| format!(r#"{{"type": "{kind}", "frame": {frame}, "at": {at}}}"#));
        let (profiles, outcome) =
            read(file(&format!(r#"{{"unit": "nanoseconds", "events": [{}]}}"#, events.join(","))));
        assert_eq!(rows(&profiles), ["cpu nanoseconds [] main 4", "cpu nanoseconds [] main;work 5"]);
        assert!(outcome.warnings.is_empty());
    }

    #[test]
    fn a_file_cut_before_its_weights_still_counts_its_samples() {
        let (profiles, outcome) =
            read(format!(r#"{{{FRAMES}, "profiles": [{{"unit": "seconds", "samples": [[0], [0], [0,"#));
        assert_eq!(rows(&profiles), ["cpu samples [] main 2 x2"]);
        assert_eq!(outcome.warnings, ["input: line 1: the JSON is cut short; read what came before"]);
    }

    #[test]
    fn a_place_in_a_name_is_no_part_of_it() {
        let frames = r#"[{"name": "score (busy.py:6)"}, {"name": "add - cart.rb:2", "file": "/app/cart.rb"}]"#;
        let (profiles, _) =
            read(format!(r#"{{"shared": {{"frames": {frames}}}, "profiles": [{{"samples": [[0, 1]]}}]}}"#));
        assert_eq!(format!("{:?}", profiles[0].series[0].samples[0].stack), "[score(busy.py:6), add(/app/cart.rb:2)]");
    }

    #[test]
    fn numbers_may_be_quoted_or_wrapped() {
        let (profiles, _) = read(file(r#"{"samples": [[[0], "1"]], "weights": ["2"]}"#));
        assert_eq!(rows(&profiles), ["cpu samples [] main;work 2 x2"]);
    }

    #[test]
    fn a_frame_that_is_not_in_the_table_is_unknown_and_reported() {
        let (profiles, outcome) = read(file(r#"{"samples": [[0, 9]], "weights": [1]}"#));
        assert_eq!(rows(&profiles), ["cpu samples [] main;[unknown] 1 x1"]);
        assert_eq!(outcome.warnings.len(), 1);
        assert!(error(file(r#"{"samples": "many"}"#)).contains("expected an array"));
    }
}
