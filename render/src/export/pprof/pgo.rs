//! A profile for `go build -pgo`.
//!
//! The compiler reads the first column that is `samples/count` or `cpu/nanoseconds`. Of each stack it reads the last two
//! locations, with all that was inlined into them. It knows a call by the names of both functions, and by the
//! distance of the call's line from the caller's start line. The calls that make up 99% of the weight are hot, so weight
//! that is not the program's own changes what is inlined.

use tepui_analysis::numbers::small_percent;
use tepui_analysis::stacks::{MeasureRow, WholeStack};
use tepui_schemas::{Frame, Unit};

use super::{Column, Content, Pprof, samples_in};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoProfileForCompiler {
    #[error("Go's compiler needs samples of the type cpu, and none is selected")]
    NoCpuSamples,
    #[error(
        "Go's compiler needs each function's start line, and the frames of these samples have no names yet; \
         add the program's symbols with `tepui symbols add`"
    )]
    Unnamed,
    #[error(
        "Go's compiler needs each function's start line, and no Go function in these samples has one; start lines come \
         with pprof profiles of Go 1.20 or later and with perf.data, and Tepui's first release did not store them"
    )]
    NoStartLines,
}

fn has_start_line(frame: &Frame) -> bool {
    frame.parts().start_line > 0
}

fn total(stacks: &[WholeStack]) -> f64 {
    samples_in(stacks).map(|sample| sample.value).sum()
}

impl Pprof {
    /// `stacks` are of one program.
    pub fn for_compiler(mut stacks: Vec<WholeStack>, measure: &MeasureRow) -> Result<Self, NoProfileForCompiler> {
        if measure.sample_type != "cpu" || stacks.is_empty() {
            return Err(NoProfileForCompiler::NoCpuSamples);
        }
        let frames = || stacks.iter().flat_map(|whole| whole.stack.frames());
        if !frames().any(|frame| has_start_line(frame) && frame.file().ends_with(".go")) {
            let unnamed = frames().filter(|frame| !frame.parts().build_id.is_empty() && frame.line() == 0);
            let is_stripped = 2 * unnamed.count() > frames().count();
            return Err(if is_stripped { NoProfileForCompiler::Unnamed } else { NoProfileForCompiler::NoStartLines });
        }

        let (all, mut notes) = (total(&stacks), Vec::new());
        stacks.retain(|whole| whole.stack.frames().iter().any(has_start_line));
        if total(&stacks) < all {
            let share = small_percent(1.0 - total(&stacks) / all);
            notes.push(format!("left out the {share} of the samples whose functions have no start lines"));
        }
        let period = measure.period_nanos.and_then(|nanos| nanos.try_into().ok());
        let (columns, period) = match Unit::parse(&measure.unit).and_then(|unit| unit.nanos_at(period)) {
            Some(nanos) => time_columns(&stacks, nanos as f64),
            None => (vec![Column::of_samples(Content::ValuesTimes(1.0))], 0),
        };
        Ok(Self { stacks, columns, period: Some(("cpu".into(), period)), is_for_compiler: true, notes })
    }
}

/// The columns of Go's own profiles, and the period. The compiler would prefer the counts, so those are left out unless
/// all samples stand for the same time.
fn time_columns(stacks: &[WholeStack], nanos_per_value: f64) -> (Vec<Column>, i64) {
    let time = Column::of("cpu", Unit::Nanoseconds.as_str(), Content::ValuesTimes(nanos_per_value));
    let mut periods = samples_in(stacks).map(|sample| Some(time.amount(sample) / sample.count? as f64));
    match periods.next().flatten().filter(|&first| first.is_finite() && periods.all(|other| other == Some(first))) {
        Some(period) => (vec![Column::of_samples(Content::Counts), time], period as i64),
        None => (vec![time], 0),
    }
}
