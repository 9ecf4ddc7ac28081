//! One function's weight by line of source, and that of the functions on its stacks.

use foldhash::{HashMap, HashSet};
use tepui_schemas::{Frame, row};

use super::top::share;
use super::weights::Weights;
use crate::app_frames::OwnCode;

/// `lines_around` keeps this many rows of other functions, the heaviest. A JVM's stacks have many that weigh nothing.
const MOST_AROUND: usize = 5_000;

row! {
    /// A row of `lines` and `lines_around`. The shares are of all that the selector picked.
    pub struct LineRow {
        pub name: String,
        /// The fewest calls between it and the function that was asked for. It is negative for a caller.
        pub distance: i64,
        pub file: Option<String>,
        /// NULL where the profile has no line.
        pub line: Option<u32>,
        pub own as "self": f64,
        pub total: f64,
        pub self_share: f64,
        pub total_share: f64,
        /// The heaviest of the functions that the line calls.
        pub callee: Option<String>,
        /// Whether it is the service's own code.
        pub is_app: bool,
        pub unit: String,
    }
}

#[derive(Default)]
struct Sums<'a> {
    own: f64,
    total: f64,
    distance: i64,
    is_app: bool,
    callees: HashMap<&'a str, f64>,
}

/// In order of file and line. A sample counts once for each line, however often recursion passes through it.
pub fn lines(weights: &Weights<1>, function: &str, own_code: &mut OwnCode) -> Vec<LineRow> {
    let mut rows = add_up(weights, function, own_code, |frame| frame.name() == function);
    rows.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    rows
}

/// As [`lines`], for every function on the stacks that pass through `function`. Its own rows come first, and then the
/// heaviest.
pub fn lines_around(weights: &Weights<1>, function: &str, own_code: &mut OwnCode) -> Vec<LineRow> {
    let mut rows = add_up(weights, function, own_code, |_| true);
    rows.sort_by(|a, b| {
        let by_place = || (&a.name, &a.file, a.line).cmp(&(&b.name, &b.file, b.line));
        (a.distance != 0).cmp(&(b.distance != 0)).then(b.total.total_cmp(&a.total)).then_with(by_place)
    });
    rows.truncate(rows.partition_point(|row| row.distance == 0) + MOST_AROUND);
    rows
}

fn add_up(
    weights: &Weights<1>,
    function: &str,
    own_code: &mut OwnCode,
    is_wanted: impl Fn(&Frame) -> bool,
) -> Vec<LineRow> {
    let mut sums: HashMap<(&str, &str, u32), Sums> = HashMap::default();
    for (stack, [value]) in weights.stacks.iter().zip(weights.by_stack()) {
        let frames = stack.frames();
        let Some(outermost) = stack.names().position(|name| name == function).filter(|_| value != 0.0) else {
            continue;
        };
        let app: HashSet<&Frame> = own_code.frames(stack).into_iter().collect();
        let (mut counted, mut nearest) = (HashSet::default(), outermost);
        for (at, frame) in frames.iter().enumerate().filter(|(_, frame)| is_wanted(frame)) {
            if frame.name() == function {
                nearest = at;
            }
            let (place, distance) = ((frame.name(), frame.file(), frame.line()), at as i64 - nearest as i64);
            let sum = sums.entry(place).or_insert_with(|| Sums { distance, ..Sums::default() });
            sum.distance = std::cmp::min_by_key(sum.distance, distance, |distance| distance.abs());
            sum.is_app |= app.contains(frame);
            let is_first = counted.insert(place);
            sum.total += if is_first { value } else { 0.0 };
            match frames.get(at + 1) {
                None => sum.own += value,
                Some(callee) if is_first => *sum.callees.entry(callee.name()).or_default() += value,
                Some(_) => {}
            }
        }
    }
    let (whole, unit) = (weights.sides[0].total(), weights.unit());
    let row = |((name, file, line), sum): ((&str, &str, u32), Sums)| {
        let callee = sum.callees.into_iter().max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(a.0)));
        LineRow {
            name: name.into(),
            distance: sum.distance,
            file: (!file.is_empty()).then(|| file.into()),
            line: (line > 0).then_some(line),
            own: sum.own,
            total: sum.total,
            self_share: share(sum.own, whole),
            total_share: share(sum.total, whole),
            callee: callee.map(|(name, _)| name.into()),
            is_app: sum.is_app,
            unit: unit.to_string(),
        }
    };
    sums.into_iter().map(row).collect()
}

#[cfg(test)]
mod tests {
    use tepui_schemas::{FrameKind, Stack};

    use super::*;
    use crate::app_frames::AppFrames;
    use crate::stacks::{Group, SideWeights, Weight};

    #[test]
    fn a_recursive_line_counts_once_and_neighbours_know_their_distance() {
        let stacks: [(&[(&str, u32)], f64); 3] = [
            (&[("a.B.main", 3), ("a.B.walk", 8), ("a.B.walk", 8), ("a.B.walk", 7)], 2.0),
            (&[("a.B.main", 3), ("a.B.walk", 7), ("java.util.List.add", 0)], 1.0),
            (&[("a.B.main", 4)], 1.0),
        ];
        let frame = |&(name, line): &(&str, u32)| Frame::new(name, "", line, FrameKind::Unmarked);
        let weights = (0..).zip(stacks).map(|(stack, (_, value))| Weight { stack, value, count: None }).collect();
        let weights = Weights {
            stacks: stacks.iter().map(|(frames, _)| Stack::new(frames.iter().map(frame).collect())).collect(),
            sides: [SideWeights {
                unit: "samples".into(),
                groups: vec![Group { values: vec![], time: None, weights }],
            }],
        };
        let mut own_code = AppFrames::default().of("");
        let rows = lines(&weights, "a.B.walk", &mut own_code);
        let figures: Vec<_> = rows.iter().map(|it| (it.line, it.own, it.total_share, it.callee.as_deref())).collect();
        assert_eq!(figures, [(Some(7), 2.0, 0.75, Some("java.util.List.add")), (Some(8), 0.0, 0.5, Some("a.B.walk"))]);

        let rows = lines_around(&weights, "a.B.walk", &mut own_code);
        let others: Vec<_> = rows[2..].iter().map(|it| (&*it.name, it.distance, it.total, it.is_app)).collect();
        assert_eq!(others, [("a.B.main", -1, 3.0, true), ("java.util.List.add", 1, 1.0, false)]);
    }
}
