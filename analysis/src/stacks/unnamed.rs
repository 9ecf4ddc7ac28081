//! How much of a profile lies in code that has no names, and in which binaries.
//!
//! Nearly every native stack has some frame with no name, such as the C library's at its root, and that hides nothing. A
//! sample counts only if its leaf has none, or the innermost frame of the program itself.

use std::collections::BTreeMap;

use tepui_schemas::{Frame, Stack, is_shared_object};

use super::weights::add;
use super::{SideWeights, UnnamedRow, Weights};
use crate::app_frames::is_runtime;
use crate::numbers::percent;

/// Stubs and the edges of a stack leave about this much unnamed in any native profile.
const NOTED_SHARE: f64 = 0.005;
const NOTED_BINARIES: usize = 3;
/// With this much of the program unnamed, one of its functions could grow at the expense of another, unseen.
const BLINDING_SHARE: f64 = 0.02;
/// A shared object has its names on only one side if the unnamed part of its cost differs by more than this.
const UNEVEN_PART: f64 = 0.5;
/// Starts each sentence that says why missing symbols leave a verdict undecided.
pub(crate) const ADD_SYMBOLS: &str = "Run `tepui symbols add`";

fn binary_of(frame: &Frame) -> &str {
    frame.name().trim_matches(['[', ']'])
}

/// The innermost frame that is neither the system's nor an unnamed library's, if it waits for symbols.
fn unnamed_program_frame(stack: &Stack) -> Option<&Frame> {
    let waits = |frame: &Frame| frame.is_unnamed() && !frame.parts().build_id.is_empty();
    let is_library = |frame: &Frame| frame.is_unnamed() && is_shared_object(binary_of(frame));
    // This spares most stacks the look-up of each frame's origin.
    let outermost = stack.frames().iter().position(|frame| waits(frame) && !is_library(frame))?;
    let innermost = stack.frames()[outermost..].iter().rfind(|frame| !is_library(frame) && !is_runtime(frame));
    innermost.filter(|frame| waits(frame))
}

fn by_binary(stacks: &[Stack], side: &SideWeights, blame: fn(&Stack) -> Option<&Frame>) -> Vec<UnnamedRow> {
    let blamed: Vec<Option<&Frame>> = stacks.iter().map(blame).collect();
    let (mut values, total) = (BTreeMap::<(&str, &str), f64>::new(), side.total());
    for weight in side.weights().filter(|weight| weight.value > 0.0 && total > 0.0) {
        if let Some(frame) = blamed[weight.stack as usize] {
            *values.entry((binary_of(frame), frame.parts().build_id)).or_default() += weight.value;
        }
    }
    let row = |((binary, build_id), value): ((&str, &str), f64)| UnnamedRow {
        binary: binary.into(),
        build_id: (!build_id.is_empty()).then(|| build_id.into()),
        value,
        share: value / total,
        unit: side.unit.clone(),
    };
    let mut rows: Vec<UnnamedRow> = values.into_iter().map(row).collect();
    rows.sort_by(|a, b| b.value.total_cmp(&a.value));
    rows
}

/// The largest first. Each sample is in at most one row.
pub fn unnamed(stacks: &[Stack], side: &SideWeights) -> Vec<UnnamedRow> {
    let blame: fn(&Stack) -> Option<&Frame> =
        |stack| stack.frames().last().filter(|leaf| leaf.is_unnamed()).or_else(|| unnamed_program_frame(stack));
    by_binary(stacks, side, blame)
}

fn share_of(rows: &[UnnamedRow]) -> f64 {
    rows.iter().fold(0.0, |sum, row| sum + row.share)
}

fn listed(rows: &[UnnamedRow]) -> String {
    let entry = |row: &UnnamedRow| match &row.build_id {
        Some(build_id) => format!("{} {} (build id {build_id})", row.binary, percent(row.share)),
        None => format!("{} {}", row.binary, percent(row.share)),
    };
    let mut entries: Vec<String> = rows.iter().take(NOTED_BINARIES).map(entry).collect();
    if rows.len() > NOTED_BINARIES {
        entries.push(format!("and {} more", rows.len() - NOTED_BINARIES));
    }
    entries.join(", ")
}

/// A sentence for an answer's notes, unless nearly all has a name. `whole` is what the shares are of.
pub fn unnamed_note(stacks: &[Stack], side: &SideWeights, whole: &str) -> Option<String> {
    let rows = unnamed(stacks, side);
    let can_be_named = rows.iter().any(|row| row.build_id.is_some());
    let advice = if can_be_named { "; name it with `tepui symbols add`, or for files with --symbols" } else { "" };
    let share = share_of(&rows);
    (share >= NOTED_SHARE)
        .then(|| format!("{} of {whole} is in unnamed code: {}{advice}", percent(share), listed(&rows)))
}

/// Why a comparison cannot see all of the program's own functions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingSymbols {
    pub note: String,
    /// The other side has its names. Every function would then seem to have come or gone.
    pub is_one_sided: bool,
}

fn hidden_program(rows: &[UnnamedRow], whole: &str) -> Option<String> {
    (share_of(rows) >= BLINDING_SHARE).then(|| {
        let (share, binaries) = (percent(share_of(rows)), listed(rows));
        format!("{ADD_SYMBOLS}: the program's functions have no names in {share} of {whole}. They are in {binaries}.")
    })
}

pub fn missing_symbols(stacks: &[Stack], sides: &[SideWeights; 2]) -> Option<MissingSymbols> {
    let [base, head] = sides.each_ref().map(|side| by_binary(stacks, side, unnamed_program_frame));
    let (whole, most, least) =
        if share_of(&base) > share_of(&head) { ("the base", base, head) } else { ("the head", head, base) };
    let is_one_sided = share_of(&least) < share_of(&most) / 2.0;
    Some(MissingSymbols { note: hidden_program(&most, whole)?, is_one_sided })
}

/// As [`missing_symbols`], for weights by time. The newest count by themselves too, since a new release is a small part.
pub(crate) fn missing_symbols_in_history(stacks: &[Stack], history: &SideWeights) -> Option<String> {
    let hidden = |side, whole| hidden_program(&by_binary(stacks, side, unnamed_program_frame), whole);
    let last_time = history.groups.iter().map(|group| group.time).max()?;
    let groups = history.groups.iter().filter(|group| group.time == last_time).cloned().collect();
    let newest = SideWeights { unit: history.unit.clone(), groups };
    hidden(history, "the history").or_else(|| hidden(&newest, "the newest samples"))
}

fn shared_object_of(frame: &Frame) -> Option<&str> {
    let object = if frame.is_unnamed() { binary_of(frame) } else { frame.file().split('/').next()? };
    is_shared_object(object).then_some(object)
}

/// Makes each shared object that has its names on only one side a single frame on both, so that like is compared with like.
/// Gives a note for each.
pub fn level_names(weights: &mut Weights<2>) -> Vec<String> {
    let is_unnamed_object = |frame: &Frame| frame.is_unnamed() && shared_object_of(frame).is_some();
    if !weights.stacks.iter().flat_map(Stack::frames).any(is_unnamed_object) {
        return Vec::new();
    }
    // By object: each side's weight in it, and the part of that whose innermost frame there has no name.
    let mut in_objects: BTreeMap<&str, [[f64; 2]; 2]> = BTreeMap::new();
    for (stack, values) in weights.stacks.iter().zip(weights.by_stack()) {
        let frames = stack.frames().iter().filter_map(|frame| Some((shared_object_of(frame)?, frame.is_unnamed())));
        for (object, is_unnamed) in frames.collect::<BTreeMap<_, _>>() {
            let [all, unnamed] = in_objects.entry(object).or_default();
            add(all, values);
            add(unnamed, if is_unnamed { values } else { [0.0; 2] });
        }
    }
    in_objects.retain(|_, [all, unnamed]| (unnamed[0] / all[0] - unnamed[1] / all[1]).abs() > UNEVEN_PART);
    let stand_ins: BTreeMap<String, Frame> =
        in_objects.into_keys().map(|object| (object.into(), Frame::named(&format!("[{object}]")))).collect();
    for stack in weights.stacks.iter_mut().filter(|_| !stand_ins.is_empty()) {
        let levelled =
            |frame: &Frame| shared_object_of(frame).and_then(|it| stand_ins.get(it)).unwrap_or(frame).clone();
        let mut frames: Vec<Frame> = stack.frames().iter().map(levelled).collect();
        frames.dedup_by(|frame, caller| frame == caller && frame.is_unnamed());
        *stack = Stack::new(frames);
    }
    stand_ins
        .keys()
        .map(|object| format!("{object} has its names on only one side, so it is compared as a whole."))
        .collect()
}

#[cfg(test)]
mod tests {
    use tepui_schemas::FrameParts;

    use super::*;
    use crate::stacks::{Group, Weight};

    /// A name in brackets is given its binary's name as a build id, but for `[unknown]`.
    fn stack(names: &str) -> Stack {
        let frame = |name: &str| {
            let build_id =
                if name.starts_with('[') && name != "[unknown]" { name.trim_matches(['[', ']']) } else { "" };
            FrameParts { name, build_id, ..FrameParts::default() }.into()
        };
        Stack::new(names.split(';').map(frame).collect())
    }

    fn side(values: &[f64]) -> SideWeights {
        let weights = values.iter().zip(0..).map(|(&value, stack)| Weight { stack, value, count: None }).collect();
        SideWeights { unit: "samples".into(), groups: vec![Group { values: Vec::new(), time: None, weights }] }
    }

    #[test]
    fn a_sample_is_unnamed_by_its_leaf_or_by_the_programs_innermost_frame() {
        let stacks = ["[libc.so.6];main;price", "main;[libc.so.6]", "[shop];memcpy", "[shop];main;memcpy", "[unknown]"];
        let rows = unnamed(&stacks.map(stack), &side(&[40.0, 10.0, 25.0, 20.0, 5.0]));
        let shares: Vec<_> = rows.iter().map(|row| (&*row.binary, row.build_id.is_some(), row.share)).collect();
        assert_eq!(shares, [("shop", true, 0.25), ("libc.so.6", true, 0.1), ("unknown", false, 0.05)]);
    }

    #[test]
    fn only_the_programs_own_missing_names_blind_a_comparison() {
        let stacks = ["main;price;[libc.so.6]", "[shop];[libc.so.6]"].map(stack);
        let one_sided = |base, head| missing_symbols(&stacks, &[side(base), side(head)]).map(|it| it.is_one_sided);
        assert_eq!(one_sided(&[9.0, 0.0], &[9.0, 0.0]), None);
        assert_eq!(one_sided(&[0.0, 9.0], &[0.0, 9.0]), Some(false));
        assert_eq!(one_sided(&[9.0, 0.0], &[0.0, 9.0]), Some(true));
    }

    #[test]
    fn a_shared_object_with_names_on_one_side_is_compared_as_a_whole() {
        let in_plugin = |name| Frame::new(name, "libplug.so/plug.c", 3, Default::default());
        let named = Stack::new(vec![Frame::named("main"), in_plugin("run"), in_plugin("hash")]);
        let levelled = |head: &[f64]| {
            let stacks = vec![named.clone(), stack("main;[libplug.so];[libplug.so]")];
            let mut weights = Weights { stacks, sides: [side(&[9.0, 1.0]), side(head)] };
            (
                level_names(&mut weights).len(),
                Vec::from_iter(weights.stacks.iter().map(|it| Vec::from_iter(it.names()).join(";"))),
            )
        };
        assert_eq!(levelled(&[0.0, 9.0]), (1, vec!["main;[libplug.so]".into(); 2]));
        assert_eq!(levelled(&[8.0, 2.0]).1[0], "main;run;hash");
    }
}
