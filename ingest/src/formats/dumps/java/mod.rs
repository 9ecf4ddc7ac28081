//! Thread dumps of HotSpot, JRockit, OpenJ9 and Android.

mod banner;
mod deadlock;
mod frame_lines;
mod header;
pub(super) mod in_heap;
pub(super) mod javacore;
pub(super) mod json;
pub(super) mod merged;
mod report;
mod runtime;
mod syntax;
pub(super) mod text;
mod thread;
