//! The call tree with all that its frames hold, and with each stack's weight by label: what an export is made from.
//!
//! A list of whole stacks would repeat every caller. In a tree each is sent once, and [`whole_stacks`] undoes that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use tepui_schemas::{Frame, FrameKind, FrameParts, Key, Matcher, Selector, Stack, ThreadState, limits, row};

use super::weights::{Group, Weight, Weights};

/// Pairs of a stack and a set of labels. Labels are given up to stay below it, and stacks never are.
const MOST_SAMPLES: usize = 500_000;

type ValueAndCount = (f64, Option<i64>);

row! {
    /// A row of `frame_tree` and `diff_frame_tree`. Nodes are numbered in pre-order, and node 0 is the root, `all`.
    pub struct FrameRow {
        pub node: usize,
        pub parent: Option<usize>,
        pub name: String,
        pub file: Option<String>,
        pub line: Option<u32>,
        pub start_line: Option<u32>,
        pub kind: FrameKind,
        pub build_id: Option<String>,
        /// The offset in the binary's file, in hexadecimal. It need not fit in SQL's integers.
        pub address: Option<String>,
        /// Of the stack that ends here.
        pub samples: Vec<LabelledWeight>,
        pub unit: Arc<str>,
    }
}

row! {
    /// What one stack weighs under one set of labels.
    pub struct LabelledWeight {
        /// As a selector: `host="a",thread="main"`.
        pub labels: Arc<str>,
        pub value: f64,
        pub count: Option<i64>,
        /// It is of the base of a comparison.
        pub is_base: bool,
    }
}

/// A stack and its weights.
#[derive(Clone, Debug, PartialEq)]
pub struct WholeStack {
    pub stack: Stack,
    pub samples: Vec<LabelledWeight>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("row {0} of the tree of frames is out of order, or its address is no number")]
pub struct BrokenFrameRow(usize);

/// `weights` are grouped by `keys`. Also returns the keys that were given up, because their values were too many.
/// Equal samples give equal rows, in whatever order they were stored.
pub fn frame_tree<const SIDES: usize>(weights: &Weights<SIDES>, keys: &[Key]) -> (Vec<FrameRow>, Vec<Key>) {
    let (mut kept, mut given_up) = (Vec::from_iter(0..keys.len()), Vec::new());
    let samples = loop {
        let (samples, label_sets) = by_labels(weights, keys, &kept);
        let is_small = label_sets <= limits::SERIES && samples.iter().map(Vec::len).sum::<usize>() <= MOST_SAMPLES;
        let values_of = |key: usize| {
            let groups = weights.sides.iter().flat_map(|side| &side.groups);
            groups.map(|group| &group.values[key]).collect::<BTreeSet<_>>().len()
        };
        match kept.iter().enumerate().map(|(place, &key)| (values_of(key), place)).max() {
            Some((2.., place)) if !is_small => given_up.push(keys[kept.remove(place)].clone()),
            _ => break samples,
        }
    };
    let mut stacks = Vec::from_iter(weights.stacks.iter().zip(samples).filter(|(_, samples)| !samples.is_empty()));
    stacks.sort_unstable_by(|(a, _), (b, _)| {
        let after_shared = |stack: &'_ Stack, shared| stack.frames().get(shared).cloned();
        let [a, b] = [a, b].map(|stack| after_shared(stack, a.shared_with(b)));
        a.as_ref().map(Frame::parts).cmp(&b.as_ref().map(Frame::parts))
    });
    (list(stacks, &weights.unit()), given_up)
}

/// Each stack's weights under the `kept` keys, and the number of sets of labels on the side that has most.
fn by_labels<const SIDES: usize>(
    weights: &Weights<SIDES>,
    keys: &[Key],
    kept: &[usize],
) -> (Vec<Vec<LabelledWeight>>, usize) {
    let labels_of = |group: &Group| {
        let pairs = kept.iter().map(|&key| (&keys[key], group.values[key].as_str()));
        let is_known = |&(key, value): &(&Key, &str)| {
            !value.is_empty() && (*key != Key::State || value != ThreadState::Unknown.as_str())
        };
        let matchers = pairs.filter(is_known).map(|(key, value)| Matcher::equal(key.clone(), value));
        Arc::<str>::from(matchers.fold(Selector::default(), Selector::with).to_string())
    };
    let (mut samples, mut label_sets) = (vec![Vec::new(); weights.stacks.len()], 0);
    for (number, side) in weights.sides.iter().enumerate() {
        let mut sums: BTreeMap<Arc<str>, HashMap<u32, ValueAndCount>> = BTreeMap::new();
        for group in &side.groups {
            let by_stack = sums.entry(labels_of(group)).or_default();
            for &Weight { stack, value, count } in &group.weights {
                let sum = by_stack.entry(stack).or_insert((0.0, Some(0)));
                *sum = (sum.0 + value, sum.1.zip(count).map(|(sum, count)| sum.saturating_add(count)));
            }
        }
        label_sets = label_sets.max(sums.len());
        for (labels, by_stack) in sums {
            for (stack, (value, count)) in by_stack.into_iter().filter(|(_, (value, _))| *value != 0.0) {
                let is_base = number + 1 < SIDES;
                samples[stack as usize].push(LabelledWeight { labels: labels.clone(), value, count, is_base });
            }
        }
    }
    (samples, label_sets)
}

/// `stacks` are in order, so each shares its callers with the one before.
fn list(stacks: Vec<(&Stack, Vec<LabelledWeight>)>, unit: &Arc<str>) -> Vec<FrameRow> {
    let row = |node, parent, parts: FrameParts| FrameRow {
        node,
        parent,
        name: parts.name.into(),
        file: (!parts.file.is_empty()).then(|| parts.file.into()),
        line: (parts.line > 0).then_some(parts.line),
        start_line: (parts.start_line > 0).then_some(parts.start_line),
        kind: parts.kind,
        build_id: (!parts.build_id.is_empty()).then(|| parts.build_id.into()),
        address: (!parts.build_id.is_empty()).then(|| format!("{:x}", parts.address)),
        samples: Vec::new(),
        unit: unit.clone(),
    };
    if stacks.is_empty() {
        return Vec::new();
    }
    let mut rows = vec![row(0, None, FrameParts { name: "all", ..FrameParts::default() })];
    let (mut path, mut before) = (vec![0], &Stack::default());
    for (stack, samples) in stacks {
        let shared = stack.shared_with(before);
        path.truncate(shared + 1);
        for frame in &stack.frames()[shared..] {
            rows.push(row(rows.len(), path.last().copied(), frame.parts()));
            path.push(rows.len() - 1);
        }
        rows[path[path.len() - 1]].samples = samples;
        before = stack;
    }
    rows
}

/// The stacks that have weight, from rows in order of `node`.
pub fn whole_stacks(rows: Vec<FrameRow>) -> Result<Vec<WholeStack>, BrokenFrameRow> {
    let (mut stacks, mut nodes, mut frames) = (Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        match row.parent {
            None if nodes.is_empty() => {}
            parent => {
                let depth = nodes.iter().rposition(|&node| Some(node) == parent).ok_or(BrokenFrameRow(row.node))?;
                let address = u64::from_str_radix(row.address.as_deref().unwrap_or("0"), 16);
                nodes.truncate(depth + 1);
                frames.truncate(depth);
                frames.push(Frame::from(FrameParts {
                    name: &row.name,
                    file: row.file.as_deref().unwrap_or_default(),
                    line: row.line.unwrap_or_default(),
                    kind: row.kind,
                    start_line: row.start_line.unwrap_or_default(),
                    build_id: row.build_id.as_deref().unwrap_or_default(),
                    address: address.map_err(|_| BrokenFrameRow(row.node))?,
                }));
            }
        }
        nodes.push(row.node);
        if !row.samples.is_empty() {
            stacks.push(WholeStack { stack: Stack::new(frames.clone()), samples: row.samples });
        }
    }
    Ok(stacks)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stacks::SideWeights;

    fn weights(stacks: Vec<Stack>, groups: impl IntoIterator<Item = Vec<String>>) -> Weights<1> {
        let each = Vec::from_iter((0..stacks.len() as u32).map(|stack| Weight { stack, value: 2.0, count: Some(1) }));
        let groups = groups.into_iter().map(|values| Group { values, time: None, weights: each.clone() }).collect();
        Weights { stacks, sides: [SideWeights { unit: "nanoseconds".into(), groups }] }
    }

    #[test]
    fn stacks_come_back_whole_and_in_one_order() {
        let at = |line| FrameParts { name: "f", file: "a.go", line, start_line: 3, ..FrameParts::default() }.into();
        let unnamed = FrameParts { name: "[a]", build_id: "ab", address: u64::MAX, ..FrameParts::default() }.into();
        let sorted = [vec![], vec![at(4)], vec![at(4), unnamed], vec![at(4), at(4)], vec![at(5)]].map(Stack::new);
        let shuffled = [3, 4, 0, 2, 1].map(|place| sorted[place].clone());
        let (rows, _) = frame_tree(&weights(shuffled.into(), [vec![]]), &[]);
        assert_eq!(rows.len(), 5);
        assert_eq!(Vec::from_iter(whole_stacks(rows.clone()).unwrap().into_iter().map(|it| it.stack)), sorted);
        assert_eq!(whole_stacks(rows[1..].into()), Err(BrokenFrameRow(1)));
    }

    #[test]
    fn the_label_with_most_values_is_given_up_and_its_weight_is_kept() {
        let keys = ["zone", "request", "state"].map(Key::parse);
        let groups = (0..5_000).map(|request| vec![(request % 2).to_string(), request.to_string(), "unknown".into()]);
        let (rows, given_up) = frame_tree(&weights(vec![Stack::from_names(["f"])], groups), &keys);
        assert_eq!(given_up, [Key::parse("request")]);
        let samples = Vec::from_iter(rows[1].samples.iter().map(|it| (&*it.labels, it.value, it.count)));
        assert_eq!(samples, [(r#"zone="0""#, 5_000.0, Some(2_500)), (r#"zone="1""#, 5_000.0, Some(2_500))]);
    }
}
