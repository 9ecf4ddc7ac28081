//! The SQL face of the regression engine.

use super::Function;

pub(super) fn all() -> Vec<Function> {
    Vec::new()
}
