//! Thread dumps of HotSpot, JRockit and OpenJ9.

mod header;
pub(super) mod javacore;
pub(super) mod json;
mod report;
mod runtime;
mod syntax;
pub(super) mod text;
