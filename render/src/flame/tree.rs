//! What a picture or an export is made from: the call tree in the rows of `flame`, `diff_flame` or `regression_flame`.

use std::ops::AddAssign;

use tepui_analysis::regression::RegressionFlameRow;
use tepui_analysis::stacks::{CallTree, DiffFlameRow, FlameRow, ListedNode, OutOfOrder, share};

/// A value on each side of a comparison.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Sides {
    pub base: f64,
    pub head: f64,
}

impl From<[f64; 2]> for Sides {
    fn from([base, head]: [f64; 2]) -> Self {
        Self { base, head }
    }
}

impl Sides {
    pub(super) fn share_of(self, whole: Self) -> Self {
        Self { base: share(self.base, whole.base), head: share(self.head, whole.head) }
    }

    pub(super) fn change(self) -> f64 {
        self.head - self.base
    }
}

impl AddAssign for Sides {
    fn add_assign(&mut self, other: Self) {
        self.base += other.base;
        self.head += other.head;
    }
}

/// Each constructor needs its rows in order of `node`.
#[derive(Clone, Debug, PartialEq)]
pub struct FlameTree {
    /// Unless it is differential, both sides have the same values.
    pub(crate) calls: CallTree<2>,
    pub(crate) differential: bool,
}

impl FlameTree {
    pub fn of_flame(rows: &[FlameRow]) -> Result<Self, OutOfOrder> {
        let listed = rows.iter().map(|row| ListedNode {
            number: row.node,
            parent: row.parent,
            name: &row.name,
            own: [row.own; 2],
            total: [row.total; 2],
            within_noise: false,
        });
        Ok(Self { calls: CallTree::from_listed(listed)?, differential: false })
    }

    pub fn of_diff(rows: &[DiffFlameRow]) -> Result<Self, OutOfOrder> {
        let listed = rows.iter().map(|row| ListedNode {
            number: row.node,
            parent: row.parent,
            name: &row.name,
            own: [row.base_self, row.head_self],
            total: [row.base_total, row.head_total],
            within_noise: false,
        });
        Ok(Self { calls: CallTree::from_listed(listed)?, differential: true })
    }

    /// Frames whose change is within noise are drawn grey.
    pub fn of_regressions(rows: &[RegressionFlameRow]) -> Result<Self, OutOfOrder> {
        let listed = rows.iter().map(|row| ListedNode {
            number: row.node,
            parent: row.parent,
            name: &row.name,
            own: [row.base_self, row.head_self],
            total: [row.base_total, row.head_total],
            within_noise: row.within_noise == Some(true),
        });
        Ok(Self { calls: CallTree::from_listed(listed)?, differential: true })
    }

    /// What kind of picture it makes.
    pub fn heading(&self) -> &'static str {
        if self.differential { "Differential flame graph" } else { "Flame graph" }
    }

    pub(crate) fn whole(&self) -> Sides {
        self.calls.nodes[0].total.into()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.calls.names.iter().map(|name| &**name)
    }
}
