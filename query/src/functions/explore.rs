//! Functions that the web UI draws its views from.

use super::Function;

pub(super) fn all() -> Vec<Function> {
    Vec::new()
}
