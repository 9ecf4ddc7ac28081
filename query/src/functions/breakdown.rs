//! The `by` of `top` and `diff`: what each sample is charged to.

use foldhash::HashMap;
use tepui_schemas::{Frame, Key, Stack};

use crate::AppFrames;
use crate::weights::{Group, Grouping, Side, Weights};
use tepui_analysis::stacks::{NamedStacks, Naming};

#[derive(Clone, Debug)]
pub(super) enum By {
    Function,
    /// Only the service's own frames; the leaf where it has none.
    App,
    Line,
    Stack,
    Key(Key),
}

/// Each side's weight for each of `named`'s stacks.
pub(super) struct Breakdown<const SIDES: usize> {
    pub(super) named: NamedStacks,
    pub(super) weights: [Vec<f64>; SIDES],
}

impl By {
    pub(super) fn parse(word: Option<&str>) -> Self {
        match word.unwrap_or("function") {
            "function" => Self::Function,
            "app" => Self::App,
            "line" => Self::Line,
            "stack" => Self::Stack,
            other => Self::Key(Key::parse(other)),
        }
    }

    pub(super) fn grouping(&self) -> Grouping {
        match self {
            Self::App => Grouping::by([Key::Label("service".into())]),
            Self::Key(key) => Grouping { totals_only: true, ..Grouping::by([key.clone()]) },
            Self::Function | Self::Line | Self::Stack => Grouping::default(),
        }
    }

    /// `weights` must have been grouped by [`By::grouping`].
    pub(super) fn apply<const SIDES: usize>(
        &self,
        weights: &Weights<SIDES>,
        app_frames: &AppFrames,
    ) -> Breakdown<SIDES> {
        let per_stack = |named| Breakdown {
            named,
            weights: weights.sides.each_ref().map(|side| dense(side, weights.stacks.len())),
        };
        match self {
            Self::Function => per_stack(NamedStacks::of_functions(&weights.stacks)),
            Self::Line => per_stack(NamedStacks::new(&weights.stacks, |frame| with_line(frame).into())),
            Self::Stack => per_sample(weights, |naming, _, stack| {
                vec![naming.number(&stack.names().collect::<Vec<_>>().join(";"))]
            }),
            Self::Key(_) => per_sample(weights, |naming, group, _| vec![naming.number(&group.values[0])]),
            Self::App => {
                let mut services = HashMap::default();
                let mut numbers: HashMap<&Frame, u32> = HashMap::default();
                per_sample(weights, |naming, group, stack| {
                    let service = group.values[0].as_str();
                    let frames = services.entry(service).or_insert_with(|| app_frames.of(service)).frames(stack);
                    let number = |frame| *numbers.entry(frame).or_insert_with(|| naming.number(frame.name()));
                    let own: Vec<u32> = frames.into_iter().map(number).collect();
                    if own.is_empty() {
                        stack.names().next_back().map(|leaf| naming.number(leaf)).into_iter().collect()
                    } else {
                        own
                    }
                })
            }
        }
    }
}

pub(super) fn dense(side: &Side, stacks: usize) -> Vec<f64> {
    let mut values = vec![0.0; stacks];
    side.groups
        .iter()
        .flat_map(|group| &group.weights)
        .for_each(|weight| values[weight.stack as usize] += weight.value);
    values
}

fn per_sample<'a, const SIDES: usize>(
    weights: &'a Weights<SIDES>,
    mut charge: impl FnMut(&mut Naming, &'a Group, &'a Stack) -> Vec<u32>,
) -> Breakdown<SIDES> {
    let mut naming = Naming::default();
    let mut values = [(); SIDES].map(|()| Vec::new());
    for (own_side, side) in weights.sides.iter().enumerate() {
        for group in &side.groups {
            for weight in &group.weights {
                let stack = charge(&mut naming, group, &weights.stacks[weight.stack as usize]);
                naming.push(stack);
                for (each_side, values) in values.iter_mut().enumerate() {
                    values.push(if each_side == own_side { weight.value } else { 0.0 });
                }
            }
        }
    }
    Breakdown { named: naming.finish(), weights: values }
}

fn with_line(frame: &Frame) -> String {
    match (frame.name(), frame.file(), frame.line()) {
        (name, _, 0) => name.into(),
        (name, "", line) => format!("{name}:{line}"),
        (name, file, line) => format!("{name} ({file}:{line})"),
    }
}
