//! The functions in an ELF symbol table, by address.

use std::cmp::Reverse;
use std::ops::Range;

use bytes::Bytes;
use object::LittleEndian as LE;
use object::elf::{self, Sym32, Sym64};
use object::read::elf::Sym;

use crate::{Binary, Detail, Fault};

#[derive(Debug)]
struct Symbol {
    start: u64,
    end: u64,
    /// In [`SymbolList::text`].
    name: Range<usize>,
}

#[derive(Debug)]
pub(crate) struct SymbolList {
    /// Sorted, with one name for each start.
    symbols: Vec<Symbol>,
    text: Bytes,
    pub(crate) detail: Detail,
}

impl SymbolList {
    /// The full table of the debug file or the binary, or else the exported functions.
    pub(crate) fn of(binary: &Binary) -> Result<Self, Fault> {
        let full = binary.debug_file.as_deref().into_iter().chain([binary]).find(|it| it.has_names());
        let (holder, [table, text], detail) = match full {
            Some(holder) => (holder, [".symtab", ".strtab"], Detail::Names),
            None => (binary, [".dynsym", ".dynstr"], Detail::Exported),
        };
        let bytes_of = |name| Ok::<_, Fault>(holder.own_section(name)?.map(|it| it.bytes).unwrap_or_default());
        let (entries, text) = (bytes_of(table)?, bytes_of(text)?);
        let read = if holder.layout.is_64_bit { functions::<Sym64<LE>> } else { functions::<Sym32<LE>> };
        let symbols = read(&entries, &text).ok_or_else(|| Fault::damaged(table, "an entry is not a symbol"))?;
        Ok(Self { symbols, text, detail })
    }

    /// Mangled. In a stripped binary the nearest symbol is often of another function, so it must reach the address.
    pub(crate) fn name_at(&self, address: u64) -> Option<&[u8]> {
        let symbol = &self.symbols[self.symbols.partition_point(|it| it.start <= address).checked_sub(1)?];
        (address < symbol.end).then(|| &self.text[symbol.name.clone()])
    }

    /// The addresses at which [`SymbolList::name_at`] may change.
    pub(crate) fn edges(&self) -> impl Iterator<Item = u64> {
        self.symbols.iter().flat_map(|it| [it.start, it.end])
    }
}

/// An assembler's function often states no size. It is taken to reach the next symbol, if that is this near.
const UNSIZED_BYTES: u64 = 4096;

fn functions<Entry: Sym<Endian = LE>>(entries: &[u8], text: &[u8]) -> Option<Vec<Symbol>> {
    // The ends are found once, since any number of entries may point into one long name.
    let name_ends: Vec<usize> = (0..text.len()).filter(|&at| text[at] == 0).collect();
    let mut ranked = Vec::new();
    for entry in object::pod::slice_from_all_bytes::<Entry>(entries).ok()? {
        if ![elf::STT_FUNC, elf::STT_GNU_IFUNC].contains(&entry.st_type()) || entry.is_undefined(LE) {
            continue;
        }
        let first = entry.st_name(LE) as usize;
        let name = first..*name_ends.get(name_ends.partition_point(|&end| end < first))?;
        let (start, size): (u64, u64) = (entry.st_value(LE).into(), entry.st_size(LE).into());
        // Of several names for one function, the one that `perf report` shows.
        let underscores = text[name.clone()].iter().take(8).take_while(|&&byte| byte == b'_').count();
        let rank = (size == 0, entry.is_weak(), entry.is_local(), underscores, Reverse(name.len()));
        ranked.push((rank, Symbol { start, end: start.saturating_add(size), name }));
    }
    ranked.sort_by_key(|(rank, symbol)| (symbol.start, *rank));
    let mut symbols: Vec<Symbol> = ranked.into_iter().map(|(_, it)| it).filter(|it| !it.name.is_empty()).collect();
    symbols.dedup_by_key(|symbol| symbol.start);
    let mut next = u64::MAX;
    for symbol in symbols.iter_mut().rev() {
        if symbol.end == symbol.start && next - symbol.start <= UNSIZED_BYTES {
            symbol.end = next;
        }
        next = symbol.start;
    }
    Some(symbols)
}
