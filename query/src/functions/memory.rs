//! The SQL face of the memory analyses.

use super::Function;

pub(super) fn all() -> Vec<Function> {
    Vec::new()
}
