//! A heap dump for someone at a terminal: its size, each suspect with its path, and its waste.

use tepui_analysis::heap::{HeapSuspectRow, HeapTotals, HeapWasteRow};
use tepui_analysis::numbers::counted;
use tepui_schemas::heap::{Amount, WasteKind};
use tepui_schemas::units::bytes;

use crate::rows::visible;

/// Less waste than this, of the reachable heap, is not worth a line.
const LEAST_WASTE: f64 = 0.01;
const LEAST_OFF_HEAP_BYTES: f64 = (1 << 20) as f64;

fn amount(amount: Amount) -> String {
    format!("{} in {}", bytes(amount.bytes as f64), counted(amount.objects as usize, "object"))
}

/// One sentence or a few. `base` is the earlier of two dumps.
pub fn overview(totals: HeapTotals, base: Option<HeapTotals>) -> String {
    let mut text = format!("Reachable: {}", amount(totals.strong));
    text.extend(base.map(|base| format!(", from {}", amount(base.strong))));
    for (words, apart) in [("Only weakly reachable", totals.weak), ("Unreachable", totals.unreachable)] {
        text.extend((apart.objects > 0).then(|| format!(". {words}: {}", amount(apart))));
    }
    let off_heap = totals.off_heap_bytes as f64;
    text.extend(
        (off_heap >= LEAST_OFF_HEAP_BYTES).then(|| format!(". Direct buffers outside the heap: {}", bytes(off_heap))),
    );
    text + "."
}

fn waste_line(kind: WasteKind, rows: &[HeapWasteRow], heap_bytes: u64) -> Option<String> {
    let own = || rows.iter().filter(|row| row.kind == kind);
    let (wasted, count) =
        own().fold((0.0, 0), |(sum, count), row| (sum + row.wasted_bytes as f64, count + row.instances));
    let what = match kind {
        WasteKind::DuplicateStrings => counted(count as usize, "duplicate string"),
        WasteKind::SparseCollections => format!("the empty slots of {}", counted(count as usize, "sparse collection")),
    };
    let worst = own().find_map(|row| Some((row.field.as_ref()?, bytes(row.wasted_bytes as f64))));
    let place = worst.map(|(field, size)| format!(", {size} of it under `{field}`")).unwrap_or_default();
    (count > 0 && wasted >= LEAST_WASTE * heap_bytes as f64)
        .then(|| format!("Waste: {} in {what}{place}.", bytes(wasted)))
}

/// Safe for a terminal.
pub fn text(
    totals: HeapTotals,
    base: Option<HeapTotals>,
    suspects: &[HeapSuspectRow],
    waste: &[HeapWasteRow],
) -> String {
    let mut lines = vec![overview(totals, base), String::new()];
    for (rank, suspect) in (1..).zip(suspects) {
        lines.push(format!("{rank}. {}", suspect.text));
        let indent = |place| if place == 0 { "   Path: " } else { "       > " };
        lines.extend(suspect.path.iter().enumerate().map(|(place, step)| format!("{}{step}", indent(place))));
        lines.extend(suspect.advice.iter().map(|advice| format!("   To do: {advice}")));
        lines.push(String::new());
    }
    let remark = match (suspects.is_empty(), base) {
        (true, None) => Some("No suspect: no one field keeps much of this heap. --view classes lists what is in it."),
        (true, Some(_)) => Some("No suspect: no one field keeps much more than before."),
        (false, None) => Some("One dump shows size, not growth. To see what grows, give an earlier dump before it."),
        (false, Some(_)) => None,
    };
    lines.extend(WasteKind::ALL.iter().filter_map(|&kind| waste_line(kind, waste, totals.strong.bytes)));
    lines.extend(remark.map(String::from));
    lines.iter().map(|line| format!("{}\n", visible(line))).collect()
}
