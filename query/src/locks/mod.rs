//! Lock chains, contention and threads followed across dumps. Everything here is a pure function of its input.

#![allow(dead_code, unused_imports)]

mod chains;
mod contention;
mod history;

pub(crate) use chains::{ChainKind, ChainRow, chains};
pub(crate) use contention::{Contention, ContentionRow, ProfiledWaits, SeenFrom};
pub(crate) use history::{HotThread, StuckThread, ThreadFindings, ThreadHistory};
