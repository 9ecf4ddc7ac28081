//! Functions that the web UI draws its views from. Each keeps its answer small, however much data is selected.

mod labels;
mod neighbours;
#[cfg(test)]
mod tests;
mod timeline;
mod view;

use super::Function;

pub(super) fn all() -> Vec<Function> {
    timeline::all().into_iter().chain(view::all()).chain([labels::function(), neighbours::function()]).collect()
}
