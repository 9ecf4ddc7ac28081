//! Turns a build id and an address into names and lines.
//!
//! A [`Binary`] is an ELF file. Its [`Names`] answer for one address at a time, and parse only what that needs. A
//! [`SymbolTable`] holds their answer for every address, and is what a store keeps.
//!
//! Outside this crate, an address is an offset in the binary's file, which is the same wherever that was loaded.

mod binary;
pub mod demangle;
mod elf;
mod error;
mod go;
mod names;
mod site;
mod symbol_list;
mod table;
#[cfg(test)]
mod tests;

pub use binary::{Binary, Code, Section};
pub use error::{Fault, SymbolError};
pub use names::Names;
pub use site::{Site, frames};
pub use table::SymbolTable;
pub use tepui_schemas::SymbolDetail as Detail;
