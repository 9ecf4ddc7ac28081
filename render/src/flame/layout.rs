//! Places the frames that are wide enough to see. The script repeats this for each zoom; a browser test
//! holds the two to the same result.

use std::collections::BTreeMap;

use super::tree::{FlameTree, Sides};

/// A narrower frame is not drawn.
pub(super) const NARROWEST_PIXELS: f64 = 0.5;
/// Rows drawn beyond the frame that fills the width.
pub(super) const MOST_ROWS: usize = 400;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PlacedFrame {
    pub name: usize,
    pub depth: usize,
    pub x: f64,
    pub width: f64,
    pub own: Sides,
    pub total: Sides,
    pub within_noise: bool,
}

#[derive(Debug, Default)]
pub(super) struct Layout {
    /// In pre-order.
    pub cells: Vec<PlacedFrame>,
    pub narrow_branches: usize,
    pub deep_branches: usize,
}

impl Layout {
    /// Keeps the cell if it can be seen, and says whether it did.
    fn admit(&mut self, cell: PlacedFrame) -> bool {
        if cell.width < NARROWEST_PIXELS {
            self.narrow_branches += usize::from(cell.width > 0.0);
        } else if cell.depth > MOST_ROWS {
            self.deep_branches += 1;
        } else {
            self.cells.push(cell);
            return true;
        }
        false
    }

    /// Callers first.
    pub(super) fn upright(tree: &FlameTree, pixels: f64) -> Self {
        let widths = tree.calls.total_widths();
        let mut layout = Self::default();
        if widths[0] <= 0.0 {
            return layout;
        }
        // Where each drawn node's next child begins.
        let mut next_x: Vec<Option<f64>> = vec![None; tree.calls.nodes.len()];
        for (index, node) in tree.calls.nodes.iter().enumerate() {
            let Some(x) = (if index == 0 { Some(0.0) } else { next_x[node.parent] }) else { continue };
            let width = widths[index] / widths[0] * pixels;
            next_x[node.parent] = Some(x + width);
            let (own, total, within_noise) = (node.own.into(), node.total.into(), node.within_noise);
            if layout.admit(PlacedFrame { name: node.name, depth: node.depth, x, width, own, total, within_noise }) {
                next_x[index] = Some(x);
            }
        }
        layout
    }

    /// Leaves first, with their callers merged. The whole inverted tree can be quadratic in size, so only
    /// the frames that are drawn get expanded.
    pub(super) fn inverted(tree: &FlameTree, pixels: f64) -> Self {
        let widths = tree.calls.own_widths();
        let whole: f64 = widths.iter().sum();
        let mut layout = Self::default();
        if whole <= 0.0 {
            return layout;
        }
        let root = PlacedFrame {
            name: tree.calls.nodes[0].name,
            width: pixels,
            total: tree.whole(),
            ..PlacedFrame::default()
        };
        let leaves = (0..tree.calls.nodes.len()).filter(|&index| tree.calls.nodes[index].own != [0.0; 2]);
        let mut pending = vec![(root, leaves.map(|leaf| Climb { leaf, next: leaf }).collect::<Vec<_>>())];
        while let Some((cell, climbs)) = pending.pop() {
            if !layout.admit(cell) {
                continue;
            }
            let mut callers: BTreeMap<&str, (PlacedFrame, Vec<Climb>)> = BTreeMap::new();
            for Climb { leaf, next } in climbs.into_iter().filter(|climb| climb.next != 0) {
                let node = &tree.calls.nodes[next];
                let empty = PlacedFrame {
                    name: node.name,
                    depth: cell.depth + 1,
                    within_noise: true,
                    ..PlacedFrame::default()
                };
                let (caller, climbs) = callers.entry(&tree.calls.names[node.name]).or_insert((empty, Vec::new()));
                caller.width += widths[leaf];
                caller.total += tree.calls.nodes[leaf].own.into();
                caller.within_noise &= tree.calls.nodes[leaf].within_noise;
                climbs.push(Climb { leaf, next: node.parent });
            }
            let mut x = cell.x;
            for (caller, _) in callers.values_mut() {
                (caller.x, caller.width) = (x, caller.width / whole * pixels);
                x += caller.width;
            }
            pending.extend(callers.into_values().rev());
        }
        layout
    }
}

/// One stack, being read from its leaf towards the root.
struct Climb {
    leaf: usize,
    next: usize,
}
