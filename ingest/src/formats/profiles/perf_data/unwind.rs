//! Finds a thread's callers from its registers and a copy of its stack, by the unwind tables of its binaries.
//!
//! Each binary has an unwinder of its own that works in the binary's addresses, so all processes share its cache.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use framehop::aarch64::{PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use framehop::x86_64::{UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder};
use gimli::{BaseAddresses, CieOrFde, DebugFrame, LittleEndian, UnwindSection};
use tepui_symbols::{Binary, Code, Section};

use super::fields::Fields;
use super::processes::{AddressSpace, Location};
use super::sample::UserState;
use crate::host::LocalBinary;

/// The binary of a position in [`super::processes::Processes::files`], if this host has it.
pub(super) type FindBinary<'a> = &'a mut dyn FnMut(u32) -> Option<Arc<LocalBinary>>;

/// Why a stack lacks its root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cut {
    NoBinary(u32),
    /// The rest is past the end of the copy.
    ShortCopy,
    /// The code has no tables that can be followed, and no frame pointer.
    NoRule,
    /// A processor that is not supported, or a 32-bit program.
    OtherProcessor,
    /// The kernel stopped following frame pointers at its limit.
    DepthLimit,
    /// The callers are in a later record, with `--call-graph fp,defer`.
    Deferred,
}

pub(super) trait Unwind {
    /// Appends the thread's frames, leaf first.
    fn unwind(
        &mut self,
        user: &UserState,
        space: &AddressSpace,
        find: FindBinary,
        frames: &mut Vec<Location>,
    ) -> Result<(), Cut>;
}

/// A perf that was killed does not name the architecture, but the registers that it asked for give it away.
pub(super) fn for_processor(architecture: Option<&str>, register_mask: u64) -> Option<Box<dyn Unwind>> {
    match (architecture, register_mask & ((1 << 33) - 1)) {
        (Some("x86_64"), _) | (None, 0xff_0fff) => Some(Box::<Walker<UnwinderX86_64<Bytes>>>::default()),
        (Some("aarch64" | "arm64"), _) | (None, 0x1_ffff_ffff) => {
            Some(Box::<Walker<UnwinderAarch64<Bytes>>>::default())
        }
        _ => None,
    }
}

trait Processor: Unwinder<Module = Module<Bytes>, UnwindRegs: Copy, Cache: Default> + Default {
    /// The address of the instruction, that of the stack, and all that unwinding needs.
    fn registers(user: &UserState) -> Option<(u64, u64, Self::UnwindRegs)>;

    fn frame_pointer(registers: &Self::UnwindRegs) -> u64;
}

impl Processor for UnwinderX86_64<Bytes> {
    fn registers(user: &UserState) -> Option<(u64, u64, Self::UnwindRegs)> {
        let (bp, sp, ip) = (user.register(6)?, user.register(7)?, user.register(8)?);
        Some((ip, sp, UnwindRegsX86_64::new(ip, sp, bp)))
    }

    fn frame_pointer(registers: &Self::UnwindRegs) -> u64 {
        registers.bp()
    }
}

impl Processor for UnwinderAarch64<Bytes> {
    fn registers(user: &UserState) -> Option<(u64, u64, Self::UnwindRegs)> {
        let (fp, lr, sp, pc) = (user.register(29)?, user.register(30)?, user.register(31)?, user.register(32)?);
        // The bits above an address's 48 may hold its signature.
        Some((pc, sp, UnwindRegsAarch64::new_with_ptr_auth_mask(PtrAuthMask(u64::MAX >> 16), lr, sp, fp)))
    }

    fn frame_pointer(registers: &Self::UnwindRegs) -> u64 {
        registers.fp()
    }
}

/// With no table, it follows the frame pointer.
#[derive(Default)]
struct Table<P: Processor> {
    unwinder: P,
    cache: P::Cache,
}

impl<P: Processor> Table<P> {
    fn new(sections: ExplicitModuleSectionInfo<Bytes>) -> Self {
        let mut table = Self::default();
        table.unwinder.add_module(Module::new(String::new(), 0..u64::MAX, 0, sections));
        table
    }
}

/// Go describes its own code only in `.debug_frame`, and the C code that is linked with it in `.eh_frame`.
struct Tables<P: Processor> {
    code: Code,
    eh_frame: Table<P>,
    debug_frame: Table<P>,
    /// In order.
    in_debug_frame: Vec<Range<u64>>,
}

impl<P: Processor> Tables<P> {
    fn new(binary: &Binary) -> Self {
        let [eh_frame, eh_frame_hdr, debug_frame] =
            [".eh_frame", ".eh_frame_hdr", ".debug_frame"].map(|name| binary.section(name).ok().flatten());
        let addresses = |section: &Section| section.address..section.address.saturating_add(section.bytes.len() as u64);
        let in_debug_frame = debug_frame.as_ref().map(|section| covered_addresses(&section.bytes)).unwrap_or_default();
        let eh_frame = Table::new(ExplicitModuleSectionInfo {
            eh_frame_svma: eh_frame.as_ref().map(addresses),
            eh_frame: eh_frame.map(|section| section.bytes),
            eh_frame_hdr_svma: eh_frame_hdr.as_ref().map(addresses),
            eh_frame_hdr: eh_frame_hdr.map(|section| section.bytes),
            ..Default::default()
        });
        let debug_frame = debug_frame.map(|section| section.bytes);
        let debug_frame = Table::new(ExplicitModuleSectionInfo { debug_frame, ..Default::default() });
        Self { code: binary.code(), eh_frame, debug_frame, in_debug_frame }
    }

    fn covering(&mut self, address: u64) -> &mut Table<P> {
        let earlier = &self.in_debug_frame[..self.in_debug_frame.partition_point(|range| range.start <= address)];
        if earlier.last().is_some_and(|range| address < range.end) { &mut self.debug_frame } else { &mut self.eh_frame }
    }
}

fn covered_addresses(debug_frame: &[u8]) -> Vec<Range<u64>> {
    let (mut section, bases) = (DebugFrame::new(debug_frame, LittleEndian), BaseAddresses::default());
    section.set_address_size(8);
    let (mut entries, mut ranges) = (section.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        // The linker leaves the entries of the functions that it dropped, at address 0.
        if let CieOrFde::Fde(function) = entry
            && let Ok(function) = function.parse(DebugFrame::cie_from_offset)
            && function.initial_address() > 0
        {
            ranges.push(function.initial_address()..function.end_address());
        }
    }
    ranges.sort_by_key(|range| range.start);
    ranges
}

#[derive(Default)]
struct Walker<P: Processor> {
    by_file: HashMap<u32, Option<Tables<P>>>,
    frame_pointer: Table<P>,
}

impl<P: Processor> Walker<P> {
    /// The table for a frame, and the frame's address as that table counts.
    fn table(&mut self, location: Location, find: FindBinary) -> Result<(&mut Table<P>, u64), Cut> {
        let Location::File(file, offset) = location else { return Ok((&mut self.frame_pointer, 0)) };
        // Following the frame pointer through code that may have none would leave out callers, and not say so.
        let tables = self.by_file.entry(file).or_insert_with(|| find(file).map(|local| Tables::new(&local.binary)));
        let tables = tables.as_mut().ok_or(Cut::NoBinary(file))?;
        let address = tables.code.address_of(offset).ok_or(Cut::NoRule)?;
        Ok((tables.covering(address), address))
    }
}

impl<P: Processor> Unwind for Walker<P> {
    fn unwind(
        &mut self,
        user: &UserState,
        space: &AddressSpace,
        find: FindBinary,
        frames: &mut Vec<Location>,
    ) -> Result<(), Cut> {
        let (instruction, top, mut registers) =
            P::registers(user).filter(|_| user.is_64_bit).ok_or(Cut::OtherProcessor)?;
        let mut read = |address: u64| {
            let bytes = address.checked_sub(top).and_then(|offset| user.stack.get(usize::try_from(offset).ok()?..));
            bytes.and_then(|bytes| Fields(bytes).u64()).ok_or(())
        };
        let mut location = space.locate(instruction);
        if location == Location::Unknown {
            // In `exec`, the registers are still those of the program that is gone.
            return if frames.is_empty() { Err(Cut::NoRule) } else { Ok(()) };
        }
        // Every call but the last takes a word of the stack.
        for depth in 0..user.stack.len() / 8 + 2 {
            frames.push(location);
            let (Table { unwinder, cache }, address) = self.table(location, find)?;
            let address = match FrameAddress::from_return_address(address.wrapping_add(1)) {
                Some(after_call) if depth > 0 => after_call,
                _ => FrameAddress::from_instruction_pointer(address),
            };
            let locate = |caller: Option<u64>| caller.filter(|&address| address > 0).map(|it| space.locate(it - 1));
            let before = registers;
            let mut caller = unwinder.unwind_frame(address, &mut registers, cache, &mut read).map(locate);
            // A leaf that no table covers is first taken for a stub with no frame.
            if depth == 0 && caller == Ok(Some(Location::Unknown)) {
                let Table { unwinder, cache } = &mut self.frame_pointer;
                registers = before;
                caller = unwinder.unwind_frame(address, &mut registers, cache, &mut read).map(locate);
            }
            location = match caller {
                Ok(None) => return Ok(()),
                // The loader's first function has no table. A frame pointer of 0 marks it as the root.
                Err(framehop::Error::FramepointerUnwindingMovedBackwards) if P::frame_pointer(&before) == 0 => {
                    return Ok(());
                }
                Err(framehop::Error::CouldNotReadStack(address)) if is_near_above(address, top) => {
                    return Err(Cut::ShortCopy);
                }
                Ok(Some(Location::Unknown)) | Err(_) => return Err(Cut::NoRule),
                Ok(Some(location)) => location,
            };
        }
        Err(Cut::NoRule)
    }
}

/// Whether an address can be in the stack whose top is given.
fn is_near_above(address: u64, top: u64) -> bool {
    const USUAL_STACK_BYTES: u64 = 8 << 20;
    address.checked_sub(top).is_some_and(|distance| distance < USUAL_STACK_BYTES)
}
