//! Thread dumps. Each runtime's reader fills a [`dump::Dump`], which resolves the locks and becomes a profile.

pub(super) mod dates;
mod direction;
mod dotnet;
mod dump;
mod go;
mod go_grouped;
mod java;
mod listing;
mod locks;
mod margin;
mod native;
mod python;
#[cfg(test)]
mod tests;

pub(super) use direction::runs_backwards;
pub(super) use java::in_heap::emit as emit_heap_threads;
pub(crate) use java::merged::read as read_merged;

use super::Format;

pub(super) const FORMATS: &[Format] = &[
    java::json::FORMAT,
    java::text::FORMAT,
    java::javacore::FORMAT,
    dotnet::FORMAT,
    go::FORMAT,
    go_grouped::FORMAT,
    python::FORMAT,
    native::FORMAT,
];
