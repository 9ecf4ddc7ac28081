//! The `by` of `top` and `diff`: what each sample is charged to.

use foldhash::HashMap;
use tepui_schemas::{Frame, Key, Stack};

use super::named::{NamedStacks, Naming};
use super::weights::{Group, Weights};
use crate::app_frames::{AppFrames, Libraries, package_of};

#[derive(Clone, Debug)]
pub enum By {
    Function,
    /// Only the service's own frames; the leaf where it has none. The weights must be grouped by service.
    App,
    Package,
    /// The weights must be grouped by service.
    Library,
    Line,
    Stack,
    /// The weights must be grouped by this key.
    Key(Key),
}

pub(super) struct Breakdown<const SIDES: usize> {
    pub(super) named: NamedStacks,
    /// For each of `named`'s stacks, its weight on each side.
    pub(super) values: Vec<[f64; SIDES]>,
}

impl By {
    pub fn parse(word: Option<&str>) -> Self {
        match word.unwrap_or("function") {
            "function" => Self::Function,
            "app" => Self::App,
            "package" => Self::Package,
            "library" => Self::Library,
            "line" => Self::Line,
            "stack" => Self::Stack,
            other => Self::Key(Key::parse(other)),
        }
    }

    pub(super) fn apply<const SIDES: usize>(
        &self,
        weights: &Weights<SIDES>,
        app_frames: &AppFrames,
    ) -> Breakdown<SIDES> {
        let per_stack = |named| Breakdown { named, values: weights.by_stack() };
        match self {
            Self::Function => per_stack(NamedStacks::of_functions(&weights.stacks)),
            Self::Package => per_stack(NamedStacks::new(&weights.stacks, |frame| package_of(frame).into())),
            Self::Library => by_library(weights, app_frames),
            Self::Line => per_stack(NamedStacks::new(&weights.stacks, |frame| with_line(frame).into())),
            Self::Stack => per_sample(weights, |naming, _, stack| {
                vec![naming.number(&stack.names().collect::<Vec<_>>().join(";"))]
            }),
            Self::Key(_) => per_sample(weights, |naming, group, _| vec![naming.number(&group.values[0])]),
            Self::App => by_own_frames(weights, app_frames),
        }
    }
}

fn by_own_frames<const SIDES: usize>(weights: &Weights<SIDES>, app_frames: &AppFrames) -> Breakdown<SIDES> {
    let mut services = HashMap::default();
    let mut numbers: HashMap<&Frame, u32> = HashMap::default();
    per_sample(weights, |naming, group, stack| {
        let service = group.values[0].as_str();
        let mut frames = services.entry(service).or_insert_with(|| app_frames.of(service)).frames(stack);
        if frames.is_empty() {
            frames.extend(stack.frames().last());
        }
        let mut charged = Vec::with_capacity(frames.len());
        for frame in frames {
            charged.push(*numbers.entry(frame).or_insert_with(|| naming.number(frame.name())));
        }
        charged
    })
}

fn by_library<const SIDES: usize>(weights: &Weights<SIDES>, app_frames: &AppFrames) -> Breakdown<SIDES> {
    let mut services = HashMap::default();
    per_sample(weights, |naming, group, stack| {
        let service = group.values[0].as_str();
        let libraries = services.entry(service).or_insert_with(|| Libraries::new(app_frames.of(service)));
        libraries.of(stack).iter().map(|library| naming.number(&library.name)).collect()
    })
}

/// For a breakdown in which the same stack may be charged differently in each group.
fn per_sample<'a, const SIDES: usize>(
    weights: &'a Weights<SIDES>,
    mut charge: impl FnMut(&mut Naming, &'a Group, &'a Stack) -> Vec<u32>,
) -> Breakdown<SIDES> {
    let (mut naming, mut values) = (Naming::default(), Vec::new());
    for (number, side) in weights.sides.iter().enumerate() {
        for group in &side.groups {
            for weight in &group.weights {
                let stack = charge(&mut naming, group, &weights.stacks[weight.stack as usize]);
                naming.push(stack);
                let mut value = [0.0; SIDES];
                value[number] = weight.value;
                values.push(value);
            }
        }
    }
    Breakdown { named: naming.finish(), values }
}

fn with_line(frame: &Frame) -> String {
    match (frame.name(), frame.file(), frame.line()) {
        (name, _, 0) => name.into(),
        (name, "", line) => format!("{name}:{line}"),
        (name, file, line) => format!("{name} ({file}:{line})"),
    }
}
