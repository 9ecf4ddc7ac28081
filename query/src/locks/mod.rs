//! Lock chains, contention and threads followed across dumps. Everything here is a pure function of its input.

mod chains;
mod contention;
mod history;

pub(crate) use chains::{ChainRow, chains};
pub(crate) use contention::{Contention, ContentionRow, ProfiledWaits, SeenFrom};
pub(crate) use history::{HotThread, StuckThread, ThreadFindings, ThreadHistory};
