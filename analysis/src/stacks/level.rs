//! Takes out of a comparison the detail that symbols give to only one side, so that like is compared with like.

use std::collections::BTreeMap;

use tepui_schemas::{Frame, FrameKind, Stack};

use super::Weights;
use super::unnamed::shared_object_of;
use super::weights::add;

/// One side lacks some detail of a binary if the part of that binary's cost without it differs by more than this.
const UNEVEN_PART: f64 = 0.5;
/// A binary with less of a side has too few samples there to tell.
const LEAST_SHARE: f64 = 0.005;
/// Stands among the shared objects for the executable.
const PROGRAM: &str = "";

/// Each side's weight in the stacks that pass through one binary, and in those whose innermost frame there lacks something.
#[derive(Default)]
struct Weighed {
    all: [f64; 2],
    unnamed: [f64; 2],
    without_lines: [f64; 2],
}

impl Weighed {
    fn is_uneven_in(&self, part: [f64; 2]) -> bool {
        (part[0] / self.all[0] - part[1] / self.all[1]).abs() > UNEVEN_PART
    }
}

/// Named frames keep their build id until they have lines.
fn lacks_lines(frame: &Frame) -> bool {
    !frame.parts().build_id.is_empty() || frame.is_unnamed()
}

fn by_binary(weights: &Weights<2>) -> BTreeMap<&str, Weighed> {
    let mut binaries: BTreeMap<&str, Weighed> = BTreeMap::new();
    for (stack, values) in weights.stacks.iter().zip(weights.by_stack()) {
        let frames = stack.frames().iter().filter(|it| it.kind() != FrameKind::Kernel && it.name() != "[unknown]");
        let innermost: BTreeMap<_, _> = frames.map(|it| (shared_object_of(it).unwrap_or(PROGRAM), it)).collect();
        for (binary, frame) in innermost {
            let weighed = binaries.entry(binary).or_default();
            add(&mut weighed.all, values);
            add(&mut weighed.unnamed, if frame.is_unnamed() { values } else { [0.0; 2] });
            add(&mut weighed.without_lines, if lacks_lines(frame) { values } else { [0.0; 2] });
        }
    }
    let totals = weights.sides.each_ref().map(|side| side.total());
    binaries.retain(|_, weighed| (0..2).all(|side| weighed.all[side] >= LEAST_SHARE * totals[side]));
    binaries
}

/// A shared object whose symbols differ becomes a single frame on both sides. If the program has lines on only one, its
/// inlined calls go. Gives a note for each.
pub fn level_names(weights: &mut Weights<2>) -> Vec<String> {
    if !weights.stacks.iter().flat_map(Stack::frames).any(lacks_lines) {
        return Vec::new();
    }
    let (mut stand_ins, mut drops_inlined, mut notes) = (BTreeMap::new(), false, Vec::new());
    for (binary, weighed) in by_binary(weights) {
        let [names, lines] = [weighed.unnamed, weighed.without_lines].map(|part| weighed.is_uneven_in(part));
        if binary != PROGRAM && (names || lines) {
            stand_ins.insert(binary.to_owned(), Frame::named(&format!("[{binary}]")));
            notes.push(format!("{binary} has better symbols on one side, so it is compared as a whole."));
        } else if lines && !names {
            drops_inlined = true;
            notes.push("The program has lines on only one side, so inlined calls count as their callers.".into());
        }
    }
    let levelled = |frame: &Frame| match shared_object_of(frame) {
        Some(object) => Some(stand_ins.get(object).unwrap_or(frame).clone()),
        None => (!drops_inlined || frame.kind() != FrameKind::Inlined).then(|| frame.clone()),
    };
    for stack in weights.stacks.iter_mut().filter(|_| !notes.is_empty()) {
        let mut frames: Vec<Frame> = stack.frames().iter().filter_map(levelled).collect();
        frames.dedup_by(|frame, caller| frame == caller && frame.is_unnamed());
        *stack = Stack::new(frames);
    }
    notes
}

#[cfg(test)]
mod tests {
    use tepui_schemas::FrameParts;

    use super::*;
    use crate::stacks::unnamed::tests::{side, stack};

    /// The number of notes, and the first stack, which the base mostly has.
    fn levelled(stacks: [Stack; 2], head: &[f64]) -> (usize, String) {
        let mut weights = Weights { stacks: stacks.into(), sides: [side(&[9.0, 1.0]), side(head)] };
        (level_names(&mut weights).len(), Vec::from_iter(weights.stacks[0].names()).join(";"))
    }

    #[test]
    fn a_shared_object_with_names_on_one_side_is_compared_as_a_whole() {
        let in_plugin = |name| Frame::new(name, "libplug.so/plug.c", 3, FrameKind::Unmarked);
        let named = Stack::new(vec![Frame::named("main"), in_plugin("run"), in_plugin("hash")]);
        let stacks = [named, stack("main;[libplug.so];[libplug.so]")];
        assert_eq!(levelled(stacks.clone(), &[0.0, 9.0]), (1, "main;[libplug.so]".into()));
        assert_eq!(levelled(stacks, &[8.0, 2.0]), (0, "main;run;hash".into()));
    }

    #[test]
    fn inlined_calls_go_if_only_one_side_has_lines() {
        let frames = [("price", FrameKind::Unmarked), ("discount", FrameKind::Inlined)];
        let with_lines = Stack::new(frames.map(|(name, kind)| Frame::new(name, "shop.c", 3, kind)).into());
        let only_named = FrameParts { name: "price", build_id: "ab", ..FrameParts::default() };
        let stacks = [with_lines, Stack::new(vec![only_named.into()])];
        assert_eq!(levelled(stacks.clone(), &[0.0, 9.0]), (1, "price".into()));
        assert_eq!(levelled(stacks, &[8.0, 2.0]), (0, "price;discount".into()));
    }
}
