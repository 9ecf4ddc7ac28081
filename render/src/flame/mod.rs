//! Flame graphs that need nothing but their own file.
//!
//! A picture is complete with scripts off, down to the numbers under the pointer. Its script (`model.js`,
//! `words.js` and `view.js`) then redraws it from the whole tree, which is how zooming brings back frames that
//! were too narrow to draw and how a search counts them.

mod draw;
#[cfg(test)]
pub(crate) mod fixtures;
mod layout;
mod look;
#[cfg(test)]
mod tests;
mod tree;

pub use tree::FlameTree;

use crate::rows::markup;

const SCRIPT: &str = concat!(
    "(() => {\n'use strict';\n",
    include_str!("model.js"),
    include_str!("words.js"),
    include_str!("view.js"),
    "})();"
);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PictureOptions {
    /// Empty for a title that names the kind of picture.
    pub title: String,
    /// What the picture is of, such as its selector.
    pub subtitle: String,
    /// The unit of the values, such as `samples`, `nanoseconds` or `bytes`.
    pub unit: String,
    /// Start from the leaves, with their callers merged.
    pub inverted: bool,
    /// Bounds the file. Beyond this the smallest frames are merged, and the picture says so.
    pub most_frames: usize,
}

impl Default for PictureOptions {
    fn default() -> Self {
        let (title, subtitle) = Default::default();
        Self { title, subtitle, unit: "samples".into(), inverted: false, most_frames: 250_000 }
    }
}

impl PictureOptions {
    pub(crate) fn title_for(&self, tree: &FlameTree) -> &str {
        if self.title.is_empty() { tree.heading() } else { &self.title }
    }
}

/// An SVG file.
pub(crate) fn svg(tree: &FlameTree, options: &PictureOptions) -> String {
    let element = draw::element(tree, options, &format!("\n<script><![CDATA[{SCRIPT}]]></script>"));
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{element}")
}

/// An HTML file.
pub(crate) fn html(tree: &FlameTree, options: &PictureOptions) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>{}</title>\n\
         <body style=\"margin: 0\">\n{}{}</body>\n</html>\n",
        markup(options.title_for(tree)),
        inline(tree, options),
        script(),
    )
}

/// An element for an HTML page, which may hold many. Add [`script`] once, after the last.
pub fn inline(tree: &FlameTree, options: &PictureOptions) -> String {
    draw::element(tree, options, "")
}

/// The `<script>` element that brings every [`inline`] picture before it to life.
pub fn script() -> String {
    format!("<script>{SCRIPT}</script>\n")
}
