//! The colour, label and description of a frame. Colours are classes that `flame.css` defines.

use tepui_schemas::Unit;
use twox_hash::XxHash3_64;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::layout::PlacedFrame;
use super::tree::{FlameTree, Sides};
use crate::rows::{number, percent, signed_percent};

/// The advance of a monospaced font at the style sheet's size.
pub(super) const CHARACTER_PIXELS: f64 = 6.65;
pub(super) const LABEL_INSET: f64 = 4.0;
/// Steps of red, and again of blue.
pub(super) const SHADES: usize = 6;
const HUES: u64 = 6;
const TONES: u64 = 3;

/// Where the name without its package or path begins: `Pool.handle` in `com.demo.Pool.handle`.
pub(super) fn short_start(name: &str) -> usize {
    let head = &name[..name.find(['(', '<', ' ', '[']).unwrap_or(name.len())];
    let separator = if head.contains("::") { "::" } else { "." };
    let after_path = head.rfind('/').map_or(0, |slash| slash + 1);
    let after_package = head.rmatch_indices(separator).nth(1).map_or(0, |(at, _)| at + separator.len());
    after_path.max(after_package)
}

/// A package keeps its hue and a function its tone, in every picture.
pub(super) fn tint(name: &str) -> u64 {
    let hash = |text: &str| XxHash3_64::oneshot(text.as_bytes());
    let package = &name[..short_start(name)];
    hash(if package.is_empty() { name } else { package }) % HUES * TONES + hash(name) / HUES % TONES
}

/// As much of the name as fits: all of it, its short form, or the start of that.
pub(super) fn label(name: &str, pixels: f64) -> String {
    let room = ((pixels - 2.0 * LABEL_INSET) / CHARACTER_PIXELS) as usize;
    if room < 3 {
        return String::new();
    }
    let short = &name[short_start(name)..];
    if let Some(whole) = [name, short].into_iter().find(|text| text.width() <= room) {
        return whole.to_owned();
    }
    let (mut start, mut used) = (String::new(), 0);
    for character in short.chars() {
        used += character.width().unwrap_or(0);
        if used >= room {
            break;
        }
        start.push(character);
    }
    start + "…"
}

/// The change in share that gets the deepest colour. It is at least one point, so a quiet comparison looks quiet.
pub(super) fn deepest_change(tree: &FlameTree) -> f64 {
    let size = |value: Sides| value.share_of(tree.whole()).change().abs();
    let judged = tree.calls.nodes.iter().filter(|node| !node.within_noise);
    judged.map(|node| size(node.total.into()).max(size(node.own.into()))).fold(0.01, f64::max)
}

pub(super) fn change_class(cell: &PlacedFrame, whole: Sides, deepest: f64) -> String {
    let change = cell.total.share_of(whole).change();
    let shade = ((change.abs() / deepest).min(1.0).sqrt() * SHADES as f64).round();
    let colour = match shade {
        _ if cell.within_noise => "noise".into(),
        0.0 => "same".into(),
        _ => format!("{}{shade}", if change > 0.0 { "up" } else { "down" }),
    };
    if has_vanished(cell) { colour + " gone" } else { colour }
}

fn has_vanished(cell: &PlacedFrame) -> bool {
    cell.total.head == 0.0 && cell.total.base != 0.0
}

/// The sizes in which a unit is spoken, largest first.
pub(super) struct Scale<'a>(pub Vec<(f64, &'a str)>);

impl<'a> Scale<'a> {
    pub(super) fn of(unit: &'a str) -> Self {
        Self(match Unit::parse(unit) {
            Some(Unit::Count) => vec![(1.0, "")],
            Some(Unit::Samples) | None => vec![(1.0, unit)],
            Some(unit) => unit.steps(),
        })
    }

    pub(super) fn amount(&self, value: f64) -> String {
        let step = self.0.iter().find(|(size, _)| value.abs() >= *size).or(self.0.last());
        let (size, word) = step.copied().unwrap_or((1.0, ""));
        format!("{} {word}", number(value / size)).trim_end().to_owned()
    }
}

/// The lines under a frame's name when it is pointed at.
pub(super) fn describe(cell: &PlacedFrame, tree: &FlameTree, scale: &Scale, inverted: bool) -> Vec<String> {
    let line = |word: &str, value: Sides| {
        let share = value.share_of(tree.whole());
        if !tree.differential {
            return format!("{word}: {} ({})", scale.amount(value.head), percent(share.head));
        }
        let [base, head, change] = [value.base, value.head, value.change()].map(|value| scale.amount(value));
        let (before, after, moved) = (percent(share.base), percent(share.head), signed_percent(share.change()));
        let plus = if value.change() > 0.0 { "+" } else { "" };
        format!("{word}: {before} → {after} ({moved}), {base} → {head} ({plus}{change})")
    };
    let mut lines = vec![line("total", cell.total)];
    lines.extend((!inverted).then(|| line("self", cell.own)));
    let remarks = [
        (has_vanished(cell), "vanished"),
        (cell.total.base == 0.0 && cell.total.head != 0.0, "new"),
        (cell.within_noise, "within noise"),
    ];
    lines.extend(remarks.iter().filter(|(holds, _)| tree.differential && *holds).map(|(_, word)| (*word).to_owned()));
    lines
}
