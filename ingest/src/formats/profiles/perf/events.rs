//! The types and units of perf's events, for its text and its recordings alike.

use tepui_schemas::SeriesKey;

use crate::sink::Sink;

/// Of one file.
#[derive(Default)]
pub(in crate::formats::profiles) struct EventTypes {
    /// The first event that measures CPU time. It alone is `cpu`, or the same time would count twice.
    cpu_event: Option<String>,
}

impl EventTypes {
    /// Without a period, a sample counts as 1.
    pub(in crate::formats::profiles) fn key(&mut self, event: &str, has_period: bool, sink: &Sink) -> SeriesKey {
        let name = event_name(event);
        let is_cpu = (is_clock(name) || name == "cycles") && self.cpu_event.get_or_insert_with(|| name.into()) == name;
        let sample_type = match name {
            "" => sink.sample_type().unwrap_or("cpu"),
            _ if is_cpu => "cpu",
            _ => name,
        };
        let unit = match name {
            _ if !has_period => "samples",
            "cpu-clock" | "task-clock" | "offcpu-time" => "nanoseconds",
            "cycles" => "cycles",
            _ => "count",
        };
        SeriesKey::new(sample_type, unit)
    }
}

pub(super) fn is_clock(name: &str) -> bool {
    matches!(name, "cpu-clock" | "task-clock")
}

/// An event without its modifiers, its terms, or the kind of core that counted it.
///
/// `cycles:ppp`, `cpu_core/cycles/P` and `cpu-cycles/period=1000/` are all `cycles`.
pub(super) fn event_name(event: &str) -> &str {
    let is_modifier = |word: &str| word.bytes().all(|letter| b"ukhIGHpPSDWebR".contains(&letter));
    let name = match event.split('/').collect::<Vec<_>>()[..] {
        [unit, inner, _] if matches!(unit, "cpu" | "cpu_core" | "cpu_atom") || unit.starts_with("armv") => {
            inner.split(',').next().filter(|name| !name.is_empty() && !name.contains('=')).unwrap_or(event)
        }
        [name, terms, _] if terms.contains('=') && !terms.contains("event=") => name,
        _ => event,
    };
    match name.rsplit_once(':').filter(|(_, last)| is_modifier(last)).map_or(name, |(name, _)| name) {
        "cpu-cycles" | "cpu_cycles" => "cycles",
        "faults" => "page-faults",
        name => name,
    }
}
