//! Answers for one address of a binary, from Go's own table, DWARF or the symbol table, whichever says most.

use std::cell::RefCell;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use gimli::{DwarfSections, EndianSlice, LittleEndian, SectionId};
use tepui_schemas::limits;

use crate::binary::{Code, SECTION_BYTES};
use crate::go::GoTable;
use crate::symbol_list::SymbolList;
use crate::{Binary, Detail, Fault, Site, SymbolError, demangle};

/// What every jump to another binary's function is called.
const STUB: &str = "@plt";
/// These say where variables are, and often take half of the DWARF.
const UNUSED_DWARF: [SectionId; 6] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
    SectionId::DebugNames,
    SectionId::DebugTypes,
];

type Context<'a> = addr2line::Context<EndianSlice<'a, LittleEndian>>;

struct DwarfBytes {
    own: DwarfSections<Bytes>,
    supplement: Option<DwarfSections<Bytes>>,
}

impl DwarfBytes {
    fn sections(&self) -> gimli::Dwarf<EndianSlice<'_, LittleEndian>> {
        self.own.borrow_with_sup(self.supplement.as_ref(), |bytes| EndianSlice::new(bytes, LittleEndian))
    }
}

self_cell::self_cell!(
    struct Dwarf {
        owner: DwarfBytes,
        #[not_covariant]
        dependent: Context,
    }
);

fn in_dwarf(cause: gimli::Error) -> Fault {
    Fault::damaged("its DWARF", cause)
}

fn is_used(name: &str) -> bool {
    name.starts_with(".debug_") && UNUSED_DWARF.iter().all(|id| id.name() != name)
}

fn dwarf_sections(holder: &Binary) -> Result<DwarfSections<Bytes>, Fault> {
    let used = holder.layout.sections.iter().filter(|place| is_used(&place.name));
    Fault::check_size("its DWARF", used.fold(0, |sum, place| place.bytes.saturating_add(sum)), SECTION_BYTES)?;
    DwarfSections::load(|id| {
        let section = if is_used(id.name()) { holder.own_section(id.name())? } else { None };
        Ok(section.map(|it| it.bytes).unwrap_or_default())
    })
}

impl Dwarf {
    fn of(binary: &Binary) -> Result<Self, Fault> {
        let supplement = binary.supplement.as_deref().map(dwarf_sections).transpose()?;
        let bytes = DwarfBytes { own: dwarf_sections(binary.dwarf_holder())?, supplement };
        Self::try_new(bytes, |bytes| Context::from_dwarf(bytes.sections()).map_err(in_dwarf))
    }

    /// Gives each address at which the line or the inlined calls may change. Neither implies the other: two calls of one
    /// small function in a row share a row of the line table.
    fn edges(&self, mut add: impl FnMut(u64)) -> gimli::Result<()> {
        let sections = self.borrow_owner().sections();
        let mut headers = sections.units();
        while let Some(header) = headers.next()? {
            let unit = sections.unit(header)?;
            let mut entries = unit.entries();
            while let Some(entry) = entries.next_dfs()? {
                if [gimli::DW_TAG_subprogram, gimli::DW_TAG_inlined_subroutine].contains(&entry.tag()) {
                    let mut ranges = sections.die_ranges(&unit, entry)?;
                    while let Some(range) = ranges.next()? {
                        [range.begin, range.end].into_iter().for_each(&mut add);
                    }
                }
            }
            let Some(mut rows) = unit.line_program.clone().map(|program| program.rows()) else { continue };
            while let Some((_, row)) = rows.next_row()? {
                add(row.address());
            }
        }
        Ok(())
    }
}

/// Makes each name and path once, however many addresses have it.
#[derive(Default)]
pub(crate) struct Texts(RefCell<HashMap<Box<[u8]>, Arc<str>>>);

impl Texts {
    pub(crate) fn get(&self, raw: &[u8], make: impl FnOnce(&str) -> String) -> Arc<str> {
        let raw = &raw[..raw.len().min(demangle::NAME_BYTES)];
        let mut known = self.0.borrow_mut();
        known.get(raw).cloned().unwrap_or_else(|| {
            let text: Arc<str> = make(&String::from_utf8_lossy(raw)).into();
            known.insert(raw.into(), text.clone());
            text
        })
    }
}

/// It holds the binary's debug information in memory, and remembers what it has parsed.
pub struct Names {
    /// The file to blame for damage.
    path: String,
    code: Code,
    stubs: Vec<(u64, u64)>,
    symbols: SymbolList,
    go: Option<GoTable>,
    dwarf: Option<Dwarf>,
    is_go: bool,
    functions: Texts,
    files: Texts,
}

impl Binary {
    /// About the most that its [`Names`] come to take, when they are asked about every address.
    pub fn memory_for_names(&self) -> u64 {
        /// A table took 4.9 times its DWARF to make for a Rust program, and 5.5 times for glibc.
        const GROWTH: u64 = 6;
        let files = [Some(self), self.debug_file.as_deref(), self.supplement.as_deref()];
        let sections = files.into_iter().flatten().flat_map(|file| &file.layout.sections);
        let read = sections.filter(|it| is_used(&it.name) || [".symtab", ".strtab", ".gopclntab"].contains(&&*it.name));
        read.fold(0_u64, |sum, place| sum.saturating_add(place.bytes)).saturating_mul(GROWTH)
    }

    pub fn names(&self) -> Result<Names, SymbolError> {
        let (code, holder) = (self.code(), self.dwarf_holder());
        if code.0.is_empty() {
            return Err(self.error(if self.is_debug_file() { Fault::UnknownLayout } else { Fault::NotElf }));
        }
        Ok(Names {
            path: holder.path().display().to_string(),
            code,
            stubs: self.layout.stubs.clone(),
            symbols: SymbolList::of(self).map_err(|fault| self.error(fault))?,
            go: GoTable::of(self).map_err(|fault| self.error(fault))?,
            dwarf: holder.has_lines().then(|| Dwarf::of(self)).transpose().map_err(|fault| holder.error(fault))?,
            is_go: self.is_go(),
            functions: Texts::default(),
            files: Texts::default(),
        })
    }
}

impl Names {
    /// `None` if it can name no function.
    pub fn detail(&self) -> Option<Detail> {
        let has_lines = self.go.is_some() || self.dwarf.is_some();
        if has_lines { Some(Detail::Lines) } else { self.symbols.edges().next().map(|_| self.symbols.detail) }
    }

    /// The function at `file_offset`, then each call that is inlined there. Empty if the binary does not say.
    pub fn sites(&self, file_offset: u64) -> Result<Vec<Site>, SymbolError> {
        let Some(address) = self.code.address_of(file_offset) else { return Ok(Vec::new()) };
        self.sites_at(address).map_err(|fault| self.error(fault))
    }

    fn sites_at(&self, address: u64) -> Result<Vec<Site>, Fault> {
        if let Some(go) = &self.go {
            let sites = go.sites(address, &self.files)?;
            if !sites.is_empty() {
                return Ok(sites);
            }
        }
        let mut sites = self.dwarf_sites(address).map_err(in_dwarf)?;
        // The symbol's name wins, so that a function is called the same with DWARF and without.
        let is_stub = || self.stubs.iter().any(|&(start, bytes)| address.wrapping_sub(start) < bytes);
        if let Some(name) = self.symbols.name_at(address).or_else(|| is_stub().then_some(STUB.as_bytes())) {
            sites.resize_with(sites.len().max(1), Site::default);
            sites[0].name = self.function(name);
        }
        sites.retain(|site| !site.name.is_empty());
        Ok(sites)
    }

    fn function(&self, symbol: &[u8]) -> Arc<str> {
        self.functions.get(symbol, if self.is_go { demangle::go_function } else { demangle::native_function })
    }

    fn dwarf_sites(&self, address: u64) -> gimli::Result<Vec<Site>> {
        let Some(dwarf) = &self.dwarf else { return Ok(Vec::new()) };
        dwarf.with_dependent(|_, context| {
            let (mut frames, mut sites) = (context.find_frames(address).skip_all_loads()?, Vec::new());
            while let Some(frame) = frames.next()?.filter(|_| sites.len() < limits::STACK_DEPTH) {
                let (file, line) = frame.location.map_or((None, None), |place| (place.file, place.line));
                sites.push(Site {
                    name: frame.function.map(|function| self.function(function.name.slice())).unwrap_or_default(),
                    file: self.files.get(file.unwrap_or("").as_bytes(), str::to_owned),
                    line: line.unwrap_or(0),
                    start_line: 0,
                });
            }
            sites.reverse();
            Ok(sites)
        })
    }

    /// The file offsets at which [`Names::sites`] may change, in order.
    pub(crate) fn edges(&self) -> Result<Vec<u64>, SymbolError> {
        let mut edges: Vec<u64> = self.code.0.iter().map(|it| it.offset.saturating_add(it.bytes)).collect();
        let mut add = |address: u64| {
            let offset = self.code.offset_of(address);
            edges.extend(offset.filter(|offset| edges.last() != Some(offset)));
        };
        self.symbols.edges().for_each(&mut add);
        self.stubs.iter().flat_map(|&(start, bytes)| [start, start.saturating_add(bytes)]).for_each(&mut add);
        if let Some(go) = &self.go {
            go.edges(&mut add).map_err(|fault| self.error(fault))?;
        }
        if let Some(dwarf) = &self.dwarf {
            dwarf.edges(&mut add).map_err(|cause| self.error(in_dwarf(cause)))?;
        }
        edges.sort_unstable();
        edges.dedup();
        Ok(edges)
    }

    pub(crate) fn error(&self, fault: Fault) -> SymbolError {
        SymbolError { file: self.path.clone(), fault }
    }
}
