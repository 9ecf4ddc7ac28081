//! Writes the `<svg>` element: a finished picture, and beside it the data from which the script redraws it.
//! It holds no ids, so any number of them can share a page.

use serde_json::{Value, json};
use tepui_analysis::stacks::TreeNode;

use super::PictureOptions;
use super::layout::{Layout, MOST_ROWS, NARROWEST_PIXELS, PlacedFrame};
use super::look::{self, CHARACTER_PIXELS, LABEL_INSET, SHADES, Scale};
use super::tree::FlameTree;
use crate::rows::{counted, markup, percent, visible};

const STYLE: &str = include_str!("flame.css");
const SMALLER_FRAMES: &str = "[smaller frames]";
const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 12.0;
const ROW: f64 = 18.0;
const HEADER: f64 = 88.0;
const FOOTER: f64 = 46.0;

pub(super) fn element(tree: &FlameTree, options: &PictureOptions, script: &str) -> String {
    let trimmed = (tree.calls.nodes.len() > options.most_frames).then(|| FlameTree {
        calls: tree.calls.trimmed(options.most_frames, SMALLER_FRAMES),
        differential: tree.differential,
    });
    let merged = trimmed.as_ref().map_or_else(String::new, |_| {
        format!(
            "The smallest {} of {} are merged as {SMALLER_FRAMES}, which search and the inverted view cannot look into.",
            counted(tree.calls.nodes.len() - options.most_frames, "frame"),
            crate::rows::number(tree.calls.nodes.len() as f64),
        )
    });
    Drawing::new(trimmed.as_ref().unwrap_or(tree), options).element(&merged, script)
}

struct Drawing<'a> {
    tree: &'a FlameTree,
    options: &'a PictureOptions,
    scale: Scale<'a>,
    deepest_change: f64,
    layout: Layout,
    rows: f64,
}

impl<'a> Drawing<'a> {
    fn new(tree: &'a FlameTree, options: &'a PictureOptions) -> Self {
        let place = if options.inverted { Layout::inverted } else { Layout::upright };
        let layout = place(tree, WIDTH - 2.0 * MARGIN);
        let rows = layout.cells.iter().map(|cell| cell.depth + 1).max().unwrap_or(0) as f64;
        Self {
            tree,
            options,
            scale: Scale::of(&options.unit),
            deepest_change: look::deepest_change(tree),
            layout,
            rows,
        }
    }

    fn element(&self, merged: &str, script: &str) -> String {
        let height = HEADER + self.rows * ROW + FOOTER;
        let title = markup(self.options.title_for(self.tree));
        let summary = markup(&self.summary());
        let legend = self.legend();
        let frames: String = self.layout.cells.iter().map(|cell| self.frame(cell)).collect();
        let (footer, note) = (height - FOOTER, self.note());
        let data = self.data().to_string().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" class="tepui-flame" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="group" aria-label="{title}">
<style>{STYLE}</style>
<rect class="paper" width="100%" height="100%"/>
<g class="frames">
{frames}</g>
<g class="footer" transform="translate({MARGIN} {footer})"><text class="note" y="18">{note}</text><text y="34">{merged}</text></g>
<g class="header"><rect class="paper" width="100%" height="{HEADER}"/>
<text class="title" x="{MARGIN}" y="28">{title}</text>
<text class="summary" x="{MARGIN}" y="52">{summary}</text>
<g class="legend" transform="translate({MARGIN} 74)">{legend}</g></g>
<metadata>{data}</metadata>{script}
</svg>
"#
        )
    }

    fn summary(&self) -> String {
        let whole = self.tree.whole();
        let head = self.scale.amount(whole.head);
        let amount =
            if self.tree.differential { format!("{} → {head}", self.scale.amount(whole.base)) } else { head };
        if self.options.subtitle.is_empty() { amount } else { format!("{amount} · {}", self.options.subtitle) }
    }

    fn legend(&self) -> String {
        if !self.tree.differential {
            return "<text>Width is share of the total. Frames run in alphabetical order, not in time. \
                    Colour only tells packages apart.</text>"
                .into();
        }
        let swatch = |class: &str, x: usize| {
            format!(r#"<g class="{class}"><rect x="{x}" y="-10" width="13" height="12" rx="2"/></g>"#)
        };
        let blues = (1..=SHADES).rev().map(|shade| format!("down{shade}"));
        let ramp = blues.chain(["same".into()]).chain((1..=SHADES).map(|shade| format!("up{shade}")));
        let ramp: String = ramp.enumerate().map(|(step, class)| swatch(&class, 176 + 14 * step)).collect();
        let most = percent(self.deepest_change);
        let mut legend = format!(
            r#"<text>Change in share</text><text x="170" text-anchor="end">-{most}</text>{ramp}<text x="363">+{most}</text>"#
        );
        legend += &(swatch("same gone", 438) + r#"<text x="456">vanished</text>"#);
        let mut x = 534;
        if self.tree.calls.nodes.iter().any(|node| node.within_noise) {
            legend += &(swatch("noise", x) + r#"<text x="552">within noise</text>"#);
            x = 648;
        }
        legend + &format!(r#"<text x="{x}">Width is the mean of the shares before and after.</text>"#)
    }

    fn frame(&self, cell: &PlacedFrame) -> String {
        let name = visible(&self.tree.calls.names[cell.name]);
        let class = match cell.depth {
            0 => "root".into(),
            _ if self.tree.differential => look::change_class(cell, self.tree.whole(), self.deepest_change),
            _ => format!("tint{}", look::tint(&name)),
        };
        let row = if self.options.inverted { cell.depth as f64 } else { self.rows - 1.0 - cell.depth as f64 };
        let (x, y) = (MARGIN + cell.x, HEADER + row * ROW);
        let details = look::describe(cell, self.tree, &self.scale, self.options.inverted);
        let details: String = details.iter().map(|line| format!("\n{}", markup(line))).collect();
        let mut label = markup(&look::label(&name, cell.width));
        if !label.is_empty() {
            label = format!(r#"<text x="{:.1}" y="{}">{label}</text>"#, x + LABEL_INSET, y + ROW - 5.5);
        }
        let (name, width, height) = (markup(&name), cell.width - (cell.width / 4.0).min(1.0), ROW - 1.0);
        format!(
            r#"<g class="{class}"><title>{name}{details}</title><rect x="{x:.1}" y="{y}" width="{width:.1}" height="{height}" rx="2"/>{label}</g>"#
        ) + "\n"
    }

    fn note(&self) -> String {
        let Layout { cells, narrow_branches, deep_branches } = &self.layout;
        let reasons = [
            (narrow_branches, format!("narrower than {NARROWEST_PIXELS} px")),
            (deep_branches, format!("more than {MOST_ROWS} frames away")),
        ];
        let left_out: Vec<_> = reasons
            .iter()
            .filter(|(count, _)| **count > 0)
            .map(|(count, reason)| format!("{} {reason}", counted(**count, "subtree")))
            .collect();
        match (cells.is_empty(), left_out.is_empty()) {
            (true, _) => "There is nothing to draw: no stack has a value above zero.".into(),
            (_, true) => String::new(),
            _ => format!("Not drawn at this zoom, but counted in every number: {}.", left_out.join(" and ")),
        }
    }

    /// One array per field, which is a fraction of the size of one object per node.
    fn data(&self) -> Value {
        let tree = self.tree;
        let names: Vec<_> = tree.calls.names.iter().map(|name| visible(name)).collect();
        let mut alphabetical: Vec<usize> = (0..names.len()).collect();
        alphabetical.sort_unstable_by_key(|&name| &tree.calls.names[name]);
        let column = |field: fn(&TreeNode<2>) -> f64| {
            tree.calls.nodes.iter().map(|node| compact(field(node))).collect::<Value>()
        };
        let base = tree.differential.then(|| json!({"own": column(|n| n.own[0]), "total": column(|n| n.total[0])}));
        json!({
            "names": names,
            "alphabetical": alphabetical,
            "shortStart": names.iter().map(|name| name[..look::short_start(name)].encode_utf16().count()).collect::<Value>(),
            "tint": names.iter().map(|name| look::tint(name)).collect::<Value>(),
            "name": column(|node| node.name as f64),
            "parent": column(|node| node.parent as f64),
            "base": base,
            "head": {"own": column(|node| node.own[1]), "total": column(|node| node.total[1])},
            "noise": (0..tree.calls.nodes.len()).filter(|&index| tree.calls.nodes[index].within_noise).collect::<Value>(),
            "scale": self.scale.0.iter().map(|(size, word)| json!([size, visible(word)])).collect::<Value>(),
            "deepestChange": self.deepest_change,
            "inverted": self.options.inverted,
            "sizes": {
                "margin": MARGIN, "row": ROW, "header": HEADER, "footer": FOOTER, "narrowest": NARROWEST_PIXELS,
                "mostRows": MOST_ROWS, "character": CHARACTER_PIXELS, "inset": LABEL_INSET, "shades": SHADES,
            },
        })
    }
}

/// `12` rather than `12.0`.
fn compact(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 1e18 { (value as i64).into() } else { value.into() }
}
