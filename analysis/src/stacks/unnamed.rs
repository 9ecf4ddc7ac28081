//! How much of a profile lies in code that has no names, and in which binaries.
//!
//! Nearly every native stack has some frame with no name, such as the C library's at its root, and that hides nothing. A
//! sample counts only if its leaf has none, or the innermost frame of the program itself.

use std::collections::BTreeMap;

use tepui_schemas::{Frame, Stack, is_shared_object};

use super::{SideWeights, UnnamedRow};
use crate::app_frames::is_runtime;
use crate::numbers::percent;

/// Stubs and the edges of a stack leave about this much unnamed in any native profile.
const NOTED_SHARE: f64 = 0.005;
const NOTED_BINARIES: usize = 3;
/// With this much of the program unnamed, one of its functions could grow at the expense of another, unseen.
const BLINDING_SHARE: f64 = 0.02;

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

pub fn missing_symbols(stacks: &[Stack], sides: &[SideWeights; 2]) -> Option<MissingSymbols> {
    let [base, head] = sides.each_ref().map(|side| by_binary(stacks, side, unnamed_program_frame));
    let (name, most, least) =
        if share_of(&base) > share_of(&head) { ("base", base, head) } else { ("head", head, base) };
    let note = format!(
        "The program's functions have no names in {} of the {name}, which hides changes: {}. Run `tepui symbols add`.",
        percent(share_of(&most)),
        listed(&most)
    );
    let is_one_sided = share_of(&least) < share_of(&most) / 2.0;
    (share_of(&most) >= BLINDING_SHARE).then_some(MissingSymbols { note, is_one_sided })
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
}
