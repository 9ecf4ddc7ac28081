//! What [`judge`](super::judge) is given.

/// Two sides over one table of stacks. Cells that name no stack, or are not positive and finite, count as nothing.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    /// Function names, by function number.
    pub names: Vec<String>,
    /// By function number: whether it is runtime or library code. Those past the end are not.
    pub is_library: Vec<bool>,
    /// Function numbers, root first, by stack number.
    pub stacks: Vec<Vec<u32>>,
    pub base: Side,
    pub head: Side,
    pub measure: Measure,
}

#[derive(Clone, Debug, Default)]
pub struct Side {
    pub units: Vec<Unit>,
    /// The first and last instant of the data, in microseconds.
    pub span: Option<(i64, i64)>,
}

/// What one process did, in one window or dump if `time` is set.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    pub host: String,
    pub instance: String,
    pub time: Option<i64>,
    /// How long the profiler ran, where the source says.
    pub seconds: Option<f64>,
    pub cells: Vec<Cell>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    pub stack: u32,
    pub value: f64,
    /// How many observations make up `value`.
    pub count: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Measure {
    /// The processor time that a value of 1 stands for. Findings have a cost in cores only with this.
    pub cpu_nanos_per_value: Option<f64>,
    /// The value of one observation, for cells with no count.
    pub value_per_observation: Option<f64>,
    /// Thread dumps: the threads of one dump move together, so they are not separate observations.
    pub snapshots: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    pub false_discovery_rate: f64,
    /// Changes below this share of the service are left out, however certain.
    pub min_change: f64,
    /// The work done in the head's data divided by that in the base's: 1 for the same benchmark run twice.
    pub traffic: Option<f64>,
}

impl Default for Options {
    fn default() -> Self {
        Self { false_discovery_rate: 0.01, min_change: 0.0, traffic: None }
    }
}
