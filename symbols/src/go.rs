//! The table by which a Go program prints its own stacks. It survives stripping, and has lines and inlined calls.
//!
//! This reads the layout of Go 1.20 and later on 64-bit processors, which `runtime/symtab.go` defines. Any other Go
//! program is named by its DWARF or its symbols.

use std::cell::RefCell;

use tepui_schemas::limits;

use crate::names::Texts;
use crate::{Binary, Fault, Site};

const PART: &str = "its Go function table";
const MAGIC: [u8; 6] = [0xf1, 0xff, 0xff, 0xff, 0, 0];

/// Positions among the words of the runtime's `moduledata`. A slice takes three: its address, length and capacity.
mod module {
    use std::ops::Range;

    pub(super) const NAMES: usize = 1;
    pub(super) const UNITS: usize = 4;
    pub(super) const FILES: usize = 7;
    pub(super) const RUNS: usize = 10;
    pub(super) const FUNCTIONS: usize = 13;
    pub(super) const INDEX: usize = 16;
    pub(super) const TEXT: usize = 22;
    /// `gofunc` is one of these. Releases of Go add fields before it and keep the same magic number.
    pub(super) const FUNCTION_DATA: Range<usize> = 40..48;
}

/// Byte offsets in the runtime's `_func`.
mod function {
    pub(super) const NAME: usize = 4;
    pub(super) const FILE_RUNS: usize = 20;
    pub(super) const LINE_RUNS: usize = 24;
    pub(super) const EXTRA_RUN_COUNT: usize = 28;
    pub(super) const UNIT: usize = 32;
    pub(super) const START_LINE: usize = 36;
    pub(super) const DATA_COUNT: usize = 43;
    pub(super) const EXTRA_RUNS: usize = 44;
}

/// Which of a function's extra runs, and which of its data, are about inlined calls.
const INLINE_RUNS: usize = 2;
const INLINE_DATA: usize = 3;
const INLINED_CALL_BYTES: usize = 16;
/// How many functions' inlined calls must make sense for a guess at `gofunc` to be taken.
const FUNCTIONS_CHECKED: usize = 50;

fn damaged() -> Fault {
    Fault::damaged(PART, "an offset points outside it")
}

fn number_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn text_at(bytes: &[u8], at: usize) -> Option<&[u8]> {
    bytes.get(at..)?.split(|&byte| byte == 0).next()
}

/// A value that holds up to each end, which is an offset from the function's entry.
#[derive(Default)]
struct Runs(Vec<(u64, i32)>);

impl Runs {
    /// Stored as pairs of steps, in the value and in the offset. A table at 0 is empty.
    fn decode(table: &GoTable, at: usize, function_bytes: u64) -> Option<Self> {
        let (mut rest, mut runs, mut end, mut value) = (table.runs.get(at..)?, Vec::new(), 0_u64, -1_i32);
        let mut next = || prost::encoding::decode_varint(&mut rest).ok();
        while at != 0 && end < function_bytes {
            let step = next()? as u32;
            if step == 0 && !runs.is_empty() {
                break;
            }
            value = value.wrapping_add(((step >> 1) ^ (step & 1).wrapping_neg()).cast_signed());
            end = end.checked_add(next()?.checked_mul(table.instruction_bytes)?)?;
            runs.push((end, value));
        }
        Some(Self(runs))
    }

    /// `None` past the end, and for the -1 that stands for no value.
    fn at(&self, offset: u64) -> Option<usize> {
        usize::try_from(self.0.get(self.0.partition_point(|&(end, _)| end <= offset))?.1).ok()
    }
}

struct Function {
    number: usize,
    entry: u64,
    bytes: u64,
    name: usize,
    unit: usize,
    start_line: usize,
    files: Runs,
    lines: Runs,
    /// Each value numbers one of the calls at `inlined_calls` in the function data.
    inlines: Runs,
    inlined_calls: Option<usize>,
}

struct InlinedCall {
    name: usize,
    /// Of an instruction that has the call's own file and line.
    offset_in_caller: u64,
    start_line: usize,
}

impl Function {
    fn inlined_call(&self, data: &[u8], number: usize) -> Option<InlinedCall> {
        let at = self.inlined_calls? + number * INLINED_CALL_BYTES;
        let [name, offset, start_line] = [4, 8, 12].map(|field| number_at(data, at + field));
        Some(InlinedCall { name: name?, offset_in_caller: offset? as u64, start_line: start_line? })
    }
}

pub(crate) struct GoTable {
    text: u64,
    instruction_bytes: u64,
    names: Vec<u8>,
    /// For each file of each unit, where it is in `files`.
    units: Vec<u8>,
    files: Vec<u8>,
    runs: Vec<u8>,
    functions: Vec<u8>,
    /// Each function's entry as an offset from `text`, and where it is in `functions`. The last only ends the code.
    index: Vec<(u64, usize)>,
    function_data: Vec<u8>,
    latest: RefCell<Option<Function>>,
}

/// A section's words, as they are once the program is loaded at the address that it was linked for.
fn loaded_words(binary: &Binary, name: &str) -> Result<Vec<u64>, Fault> {
    let words_of = |bytes: &[u8]| bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect::<Vec<_>>();
    let Some(section) = binary.own_section(name)? else { return Ok(Vec::new()) };
    let mut words = words_of(&section.bytes);
    let relocations = binary.own_section(".rela.dyn")?.or(binary.own_section(".rela")?);
    for &[address, kind, addend] in words_of(&relocations.map(|it| it.bytes).unwrap_or_default()).as_chunks().0 {
        let names_no_symbol = kind >> 32 == 0;
        if let Some(word) =
            words.get_mut((address.wrapping_sub(section.address) / 8) as usize).filter(|_| names_no_symbol)
        {
            *word = addend;
        }
    }
    Ok(words)
}

impl GoTable {
    pub(crate) fn of(binary: &Binary) -> Result<Option<Self>, Fault> {
        let seems_go = binary.is_go() || binary.place_of(".go.buildinfo").is_some();
        if !seems_go || !binary.layout.is_64_bit || binary.is_debug_file() {
            return Ok(None);
        }
        for section in [".go.module", ".noptrdata"] {
            for words in loaded_words(binary, section)?.windows(module::FUNCTION_DATA.end) {
                // The first word points to the table's header, and the names come just after that.
                let [names, length, capacity] = [0, 1, 2].map(|field| words[module::NAMES + field]);
                if (1..256).contains(&names.wrapping_sub(words[0])) && length == capacity {
                    let header = binary.read_memory(PART, words[0], 8)?;
                    if let Some(&[instruction_bytes, _]) = header.strip_prefix(&MAGIC) {
                        return Self::read(binary, words, instruction_bytes).map(Some);
                    }
                }
            }
        }
        Ok(None)
    }

    fn read(binary: &Binary, words: &[u64], instruction_bytes: u8) -> Result<Self, Fault> {
        let slice = |at: usize, size: u64| binary.read_memory(PART, words[at], words[at + 1].saturating_mul(size));
        let entry = |pair: &[u8]| Some((number_at(pair, 0)? as u64, number_at(pair, 4)?));
        let mut table = Self {
            text: words[module::TEXT],
            instruction_bytes: instruction_bytes.into(),
            names: slice(module::NAMES, 1)?,
            units: slice(module::UNITS, 4)?,
            files: slice(module::FILES, 1)?,
            runs: slice(module::RUNS, 1)?,
            functions: slice(module::FUNCTIONS, 1)?,
            index: slice(module::INDEX, 8)?.chunks(8).filter_map(entry).collect(),
            function_data: Vec::new(),
            latest: RefCell::default(),
        };
        let with_calls =
            (0..table.index.len()).map_while(|it| table.function(it)).filter(|it| it.inlined_calls.is_some());
        let checked: Vec<Function> = with_calls.take(FUNCTIONS_CHECKED).collect();
        for &address in &words[module::FUNCTION_DATA] {
            let data = binary.read_memory(PART, address, u64::MAX)?;
            let makes_sense = |function: &Function| {
                function.inlined_call(&data, 0).is_some_and(|call| {
                    let starts_a_name = call.name == 0 || table.names.get(call.name - 1) == Some(&0);
                    starts_a_name && call.start_line > 0 && call.offset_in_caller < function.bytes
                })
            };
            if checked.iter().all(makes_sense) {
                table.function_data = data;
                return Ok(table);
            }
        }
        Err(Fault::damaged(PART, "its inlined calls cannot be found"))
    }

    fn function(&self, number: usize) -> Option<Function> {
        let (&(entry, at), &(end, _)) = (self.index.get(number)?, self.index.get(number + 1)?);
        let (record, bytes) = (self.functions.get(at..)?, end.checked_sub(entry)?);
        let field = |at| number_at(record, at);
        let runs = |at| Runs::decode(self, field(at)?, bytes);
        let (run_count, data_count) = (field(function::EXTRA_RUN_COUNT)?, *record.get(function::DATA_COUNT)?);
        let inlined_calls = field(function::EXTRA_RUNS + 4 * (run_count + INLINE_DATA))
            .filter(|&at| usize::from(data_count) > INLINE_DATA && run_count > INLINE_RUNS && at != u32::MAX as usize);
        Some(Function {
            number,
            entry: self.text.checked_add(entry)?,
            bytes,
            name: field(function::NAME)?,
            unit: field(function::UNIT)?,
            start_line: field(function::START_LINE)?,
            files: runs(function::FILE_RUNS)?,
            lines: runs(function::LINE_RUNS)?,
            inlines: inlined_calls.map_or(Some(Runs::default()), |_| runs(function::EXTRA_RUNS + 4 * INLINE_RUNS))?,
            inlined_calls,
        })
    }

    /// Outermost first. Empty for code that is not Go's.
    pub(crate) fn sites(&self, address: u64, texts: &Texts) -> Result<Vec<Site>, Fault> {
        let after = self.index.partition_point(|&(entry, _)| self.text.saturating_add(entry) <= address);
        if after == 0 || after == self.index.len() {
            return Ok(Vec::new());
        }
        let mut latest = self.latest.borrow_mut();
        let known = latest.take().filter(|function| function.number == after - 1);
        let function = latest.insert(known.or_else(|| self.function(after - 1)).ok_or_else(damaged)?);
        let offset = address.wrapping_sub(function.entry);
        if function.lines.at(offset).is_none() {
            return Ok(Vec::new());
        }
        self.sites_in(function, offset, texts).ok_or_else(damaged)
    }

    fn sites_in(&self, function: &Function, mut offset: u64, texts: &Texts) -> Option<Vec<Site>> {
        let mut sites = Vec::new();
        while sites.len() < limits::STACK_DEPTH {
            let call = match function.inlines.at(offset) {
                Some(number) => Some(function.inlined_call(&self.function_data, number)?),
                None => None,
            };
            let (name, start_line) =
                call.as_ref().map_or((function.name, function.start_line), |it| (it.name, it.start_line));
            let file = function.files.at(offset).and_then(|file| number_at(&self.units, 4 * (function.unit + file)));
            sites.push(Site {
                name: texts.get(text_at(&self.names, name)?, str::to_owned),
                file: texts.get(file.and_then(|at| text_at(&self.files, at)).unwrap_or_default(), str::to_owned),
                line: function.lines.at(offset).unwrap_or(0) as u32,
                start_line: start_line as u32,
            });
            let Some(call) = call else {
                sites.reverse();
                return Some(sites);
            };
            offset = call.offset_in_caller;
        }
        None
    }

    /// Gives each address at which [`GoTable::sites`] may change.
    pub(crate) fn edges(&self, mut add: impl FnMut(u64)) -> Result<(), Fault> {
        for number in 1..self.index.len() {
            let Function { entry, files, lines, inlines, .. } = self.function(number - 1).ok_or_else(damaged)?;
            add(entry);
            [files, lines, inlines]
                .iter()
                .flat_map(|runs| &runs.0)
                .for_each(|(end, _)| add(entry.saturating_add(*end)));
        }
        Ok(())
    }
}
