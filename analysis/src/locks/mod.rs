//! Lock chains, contention and threads followed across dumps. Everything here is a pure function of its input.

mod chains;
mod contention;
mod history;

pub use chains::{ChainRow, chains};
pub use contention::{Contention, ContentionRow, ProfiledWaits, SeenFrom};
pub use history::{HotThread, StuckThread, ThreadFindings, ThreadHistory};
