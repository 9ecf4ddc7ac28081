//! Turns one chunk's events into weighted stacks.

use foldhash::HashMap;
use tepui_schemas::{Profile, SeriesHandle, SeriesKey, ThreadState, WALL_SAMPLER};

use super::chunk::{Chunk, Header, Object, Value};
use super::constants::Constants;
use super::contexts::{ContextId, Contexts};
use super::cpu_time::Prices;
use super::metadata::TypeIndex;
use super::rows::Rows;
use super::settings::Settings;
use crate::error::Result;
use crate::formats::profiles::minute_offset;
use crate::sink::Sink;

/// The kinds of event that have a stack and a weight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    Execution,
    /// A wall-clock sample of a running thread, once more as a CPU sample.
    Running,
    /// With its `type`.
    CpuTime(&'static str),
    /// With its `type`.
    Counted(&'static str),
    /// With the field that holds the bytes it stands for.
    Allocation(&'static str),
    Malloc,
    /// With its `type`.
    Wait(&'static str),
}

impl Event {
    pub(super) fn named(name: &str, chunk: &Chunk) -> Option<Self> {
        // Samples and TLAB events each account for every byte allocated, so only one set may count.
        let uses_tlab_events =
            || chunk.has_event("jdk.ObjectAllocationInNewTLAB") || !chunk.has_event("jdk.ObjectAllocationSample");
        Some(match name {
            "jdk.ExecutionSample" => Self::Execution,
            // Datadog's sampler runs beside the JDK's, and writes chunks of its own.
            "datadog.ExecutionSample" => Self::Counted("cpu-time"),
            "jdk.CPUTimeSample" if chunk.has_event("jdk.ExecutionSample") => Self::CpuTime("cpu-time"),
            "jdk.CPUTimeSample" => Self::CpuTime("cpu"),
            "profiler.WallClockSample" | "datadog.MethodSample" => Self::Counted("wall"),
            "jdk.NativeMethodSample" => Self::Counted("native"),
            // The object that opens a new buffer stands for the whole buffer.
            "jdk.ObjectAllocationInNewTLAB" => Self::Allocation("tlabSize"),
            "jdk.ObjectAllocationOutsideTLAB" if uses_tlab_events() => Self::Allocation("allocationSize"),
            "jdk.ObjectAllocationSample" if !uses_tlab_events() => Self::Allocation("weight"),
            "profiler.Malloc" => Self::Malloc,
            "jdk.JavaMonitorEnter" => Self::Wait("lock"),
            "jdk.ThreadPark" => Self::Wait("park"),
            "jdk.JavaMonitorWait" => Self::Wait("wait"),
            "jdk.ThreadSleep" => Self::Wait("sleep"),
            "jdk.SocketRead" | "jdk.SocketWrite" | "jdk.FileRead" | "jdk.FileWrite" | "jdk.FileForce" => {
                Self::Wait("io")
            }
            "jdk.VirtualThreadPinned" => Self::Wait("pinned"),
            "profiler.NativeLock" => Self::Wait("native-lock"),
            _ => return None,
        })
    }

    /// `None` for an execution sample, whose type depends on its state and on the recorder's settings.
    fn sample_type(self) -> Option<&'static str> {
        match self {
            Self::Execution => None,
            Self::Running => Some("cpu"),
            Self::CpuTime(sample_type) | Self::Counted(sample_type) | Self::Wait(sample_type) => Some(sample_type),
            Self::Allocation(_) => Some("alloc"),
            Self::Malloc => Some("malloc"),
        }
    }

    /// `None` stands for any type.
    pub(super) fn may_be_of(self, sample_type: Option<&str>) -> bool {
        self.sample_type().zip(sample_type).is_none_or(|(own, other)| own == other)
    }

    /// The label that the event's class goes under, and the field that holds it.
    fn class_label(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Allocation(_) => Some(("class", "objectClass")),
            Self::Wait("lock" | "wait") => Some(("lock_class", "monitorClass")),
            Self::Wait("park") => Some(("lock_class", "parkedClass")),
            _ => None,
        }
    }
}

/// All that decides an event's series, before any name is looked up.
#[derive(PartialEq, Eq, Hash)]
struct SeriesId {
    of: TypeIndex,
    is_running: bool,
    /// As the event has them. Its type says what they are keys of.
    thread_state_and_class: [i64; 3],
    context: Option<ContextId>,
    has_deadline: bool,
    offset_micros: i64,
}

/// Where the events of one type have their fields, since finding them by name would take most of the time.
#[derive(Clone, Copy)]
struct Positions {
    start: Option<usize>,
    duration: Option<usize>,
    count: Option<usize>,
    thread: Option<usize>,
    state: Option<usize>,
    class: Option<usize>,
    deadlines: [Option<usize>; 2],
    stack: Option<usize>,
    has_context: bool,
}

impl Positions {
    fn of(event: Event, fields: &Object) -> Self {
        let at = |name| fields.position(name);
        Self {
            start: at("startTime"),
            duration: at("duration"),
            count: ["samples", "weight"].into_iter().find(|name| fields.integer(name).is_some()).and_then(at),
            thread: at("sampledThread").or_else(|| at("eventThread")),
            state: at("state"),
            class: event.class_label().and_then(|(_, field)| at(field)),
            deadlines: ["timeout", "until"].map(at),
            stack: at("stackTrace"),
            has_context: ContextId::of(fields).is_some(),
        }
    }
}

/// The weights that events cannot state by themselves.
pub(super) struct Weights<'a> {
    pub(super) prices: Option<&'a Prices>,
    /// One for each `jdk.ObjectAllocationSample`, in the order of the file.
    pub(super) allocations: std::vec::IntoIter<f64>,
}

pub(super) struct Samples<'a> {
    header: Header,
    weights: Weights<'a>,
    settings: &'a Settings,
    contexts: &'a Contexts,
    constants: Constants<'a>,
    /// One for each kind of event, so that many allocated classes cannot push CPU threads past the cap on series.
    groups: Vec<(Event, Rows<'a>)>,
    /// With the place of its group.
    series: HashMap<SeriesId, (usize, SeriesHandle)>,
    positions: HashMap<TypeIndex, Positions>,
    /// The one `type` that is wanted in detail, if not all are.
    only_type: Option<&'a str>,
}

impl<'a> Samples<'a> {
    pub(super) fn new(
        chunk: &Chunk,
        settings: &'a Settings,
        contexts: &'a Contexts,
        constants: Constants<'a>,
        weights: Weights<'a>,
    ) -> Self {
        Self {
            weights,
            header: chunk.header,
            settings,
            contexts,
            constants,
            groups: Vec::new(),
            series: HashMap::default(),
            positions: HashMap::default(),
            only_type: None,
        }
    }

    /// Keeps only the totals of other types, if the chunk has samples of this one. Without any, the question may fall to
    /// another type. The running part of a wall-clock profile does not count, since questions prefer `wall` to it.
    pub(super) fn narrow_to(&mut self, asked_type: &'a str, chunk: &Chunk) {
        let is_asked = |event: Event, state: &str| {
            event.sample_type().unwrap_or_else(|| self.settings.execution_sample(state).0) == asked_type
        };
        chunk.visit(
            |name| Event::named(name, chunk).filter(|&event| is_asked(event, "")),
            |event, fields| {
                if self.only_type.is_none() && is_asked(event, &self.constants.text(fields.get("state"))) {
                    self.only_type = Some(asked_type);
                }
            },
        );
    }

    pub(super) fn add(&mut self, event: Event, fields: &Object<'a>) {
        self.add_as(event, fields);
        if self.settings.samples_only_wall()
            && matches!(event, Event::Execution | Event::Counted("wall"))
            && &*self.constants.text(fields.get("state")) == "STATE_RUNNABLE"
        {
            self.add_as(Event::Running, fields);
        }
    }

    fn add_as(&mut self, event: Event, fields: &Object<'a>) {
        let amount = |name| fields.integer(name).map(|amount| amount.max(0));
        let at = *self.positions.entry(fields.type_index()).or_insert_with(|| Positions::of(event, fields));
        let integer = |position| fields.at(position)?.integer();
        let duration = integer(at.duration).unwrap_or(0).max(0);
        // A wait is recorded when it ends, and may have begun long before the chunk did.
        let end = self.header.offset_in_chunk(integer(at.start).unwrap_or(0).saturating_add(duration));
        let price = self.weights.prices.filter(|_| event == Event::Execution).map(|prices| prices.at(end));
        let (value, count) = match event {
            Event::Execution | Event::Running | Event::Counted(_) => {
                let count = integer(at.count).unwrap_or(1).max(0);
                (count as f64 * price.unwrap_or(1.0), count)
            }
            Event::CpuTime(_) => (self.header.nanos(amount("samplingPeriod").unwrap_or(0)), 1),
            Event::Allocation("weight") => (self.weights.allocations.next().unwrap_or(0.0), 1),
            Event::Allocation(field) => {
                (amount(field).filter(|&bytes| bytes > 0).or_else(|| amount("allocationSize")).unwrap_or(0) as f64, 1)
            }
            Event::Malloc => (amount("size").unwrap_or(0) as f64, 1),
            Event::Wait(_) => (self.header.nanos(duration), 1),
        };
        let offset_micros = minute_offset(self.header.start_nanos / 1_000, end);
        let is_wanted = event.may_be_of(self.only_type);
        let [thread, state, class] = [at.thread, at.state, at.class].map(|at| fields.at(at.filter(|_| is_wanted)));
        let has_deadline = matches!(event, Event::Wait(_)) && at.deadlines.into_iter().any(|it| integer(it) > Some(0));

        let thread_state_and_class = [thread, state, class].map(|value| value.map_or(0, Value::raw));
        let context = if at.has_context && is_wanted { ContextId::of(fields) } else { None };
        let (of, is_running) = (fields.type_index(), event == Event::Running);
        let id = SeriesId { of, is_running, thread_state_and_class, context, has_deadline, offset_micros };
        let (place, series) = *self.series.entry(id).or_insert_with(|| {
            let mut key = series_key(event, &self.constants.text(state), has_deadline, self.settings);
            if price.is_some() {
                key.unit = "nanoseconds".into();
            }
            key.thread = self.constants.thread(thread).to_string();
            key.labels = context.map(|context| self.contexts.labels(context)).unwrap_or_default();
            key.labels.extend(event.class_label().map(|(label, _)| (label, self.constants.class(class).to_string())));
            key.labels.extend(is_running.then_some(WALL_SAMPLER));
            let group = if let Event::Allocation(_) = event { Event::Allocation("") } else { event };
            let place = self.groups.iter().position(|(own, _)| *own == group).unwrap_or_else(|| {
                self.groups.push((group, Rows::default()));
                self.groups.len() - 1
            });
            (place, self.groups[place].1.merger.series(key, offset_micros))
        });
        self.groups[place].1.add(series, fields.at(at.stack), value, count);
    }

    pub(super) fn finish(mut self, profile: &mut Profile, sink: &mut Sink) -> Result {
        self.groups.sort_by_key(|(event, _)| *event);
        for (event, rows) in self.groups {
            let samples = if event.may_be_of(self.only_type) { Rows::with_stacks } else { Rows::without_stacks };
            samples(rows, &mut self.constants).finish_into(profile);
        }
        self.constants.stacks.budget.check()?;
        if self.constants.lost_stacks > 0 {
            let lost = self.constants.lost_stacks;
            sink.warn(format_args!("events whose stack is not in the file count as [stack lost]: {lost}"));
        }
        Ok(())
    }
}

fn series_key(event: Event, state: &str, has_deadline: bool, settings: &Settings) -> SeriesKey {
    let (sample_type, period_nanos) = match event.sample_type() {
        None => settings.execution_sample(state),
        Some(sample_type) if matches!(event, Event::Counted("wall") | Event::Running) => {
            (sample_type, settings.wall_period())
        }
        Some(sample_type) => (sample_type, None),
    };
    let unit = match event {
        Event::Execution | Event::Running | Event::Counted(_) => "samples",
        Event::CpuTime(_) | Event::Wait(_) => "nanoseconds",
        Event::Allocation(_) | Event::Malloc => "bytes",
    };
    let state = match (sample_type, state.trim_start_matches("STATE_")) {
        ("cpu" | "cpu-time", _) | (_, "RUNNABLE") => ThreadState::Runnable,
        ("lock", _) | (_, "BLOCKED_ON_MONITOR_ENTER") => ThreadState::Blocked,
        ("park" | "wait", _) if has_deadline => ThreadState::TimedWaiting,
        ("sleep", _) | (_, "IN_OBJECT_WAIT_TIMED" | "PARKED_TIMED") => ThreadState::TimedWaiting,
        ("park" | "wait" | "native-lock", _) | (_, "SLEEPING" | "IN_OBJECT_WAIT" | "PARKED") => ThreadState::Waiting,
        _ => ThreadState::Unknown,
    };
    SeriesKey { period_nanos, state, ..SeriesKey::new(sample_type, unit) }
}
