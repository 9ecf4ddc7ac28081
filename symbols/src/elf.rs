//! Reads an ELF file's headers: where its sections and segments lie, and what identifies it.

use std::fs::File;
use std::os::unix::fs::FileExt;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{CompressionHeader, FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache};

use crate::Fault;

const MOST_SECTIONS: usize = 1 << 16;
const LARGEST_NOTES: u64 = 1 << 20;
const NT_GO_BUILD_ID: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    Plain,
    Zlib,
    Zstd,
}

/// A section whose bytes are in the file.
#[derive(Debug)]
pub(crate) struct SectionPlace {
    pub(crate) name: String,
    pub(crate) address: u64,
    pub(crate) offset: u64,
    pub(crate) stored_bytes: u64,
    pub(crate) packing: Packing,
    pub(crate) bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub(crate) offset: u64,
    pub(crate) address: u64,
    pub(crate) bytes: u64,
    pub(crate) is_code: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Layout {
    pub(crate) is_64_bit: bool,
    pub(crate) sections: Vec<SectionPlace>,
    /// As in the binary that runs, even if this is its debug file. Code whose place there is unknown is left out.
    pub(crate) segments: Vec<Segment>,
    pub(crate) is_debug_file: bool,
    /// The address and size of each table of jumps to other binaries.
    pub(crate) stubs: Vec<(u64, u64)>,
    pub(crate) gnu_build_id: Option<String>,
    pub(crate) go_build_id: Option<String>,
}

impl Layout {
    pub(crate) fn read(file: &File) -> Result<Self, Fault> {
        let mut start = [0; 6];
        file.read_exact_at(&mut start, 0).map_err(|_| Fault::NotElf)?;
        match start {
            [0x7f, b'E', b'L', b'F', _, elf::ELFDATA2MSB] => Err(Fault::BigEndian),
            [0x7f, b'E', b'L', b'F', elf::ELFCLASS32, _] => Self::parse::<FileHeader32<LE>>(file),
            [0x7f, b'E', b'L', b'F', elf::ELFCLASS64, _] => Self::parse::<FileHeader64<LE>>(file),
            _ => Err(Fault::NotElf),
        }
    }

    fn parse<Elf: FileHeader<Endian = LE>>(file: &File) -> Result<Self, Fault> {
        let data = &ReadCache::new(file);
        let damaged = |cause| Fault::damaged("its headers", cause);
        let header = Elf::parse(data).map_err(damaged)?;
        // What dwz moves out of a package's binaries is an object file, with no code.
        let is_supplement =
            |layout: &Self| layout.gnu_build_id.is_some() && layout.sections.iter().all(|it| it.name != ".text");
        let count = header.shnum(LE, data).map_err(damaged)?.max(header.phnum(LE, data).map_err(damaged)?);
        if count > MOST_SECTIONS {
            return Err(Fault::damaged("its headers", format!("they list {count} sections")));
        }
        let mut layout = Self { is_64_bit: header.is_type_64(), ..Self::default() };
        let sections = header.sections(LE, data).map_err(damaged)?;
        let mut note_bytes = 0_u64;
        let mut has_room_for = |bytes: u64| {
            note_bytes = note_bytes.saturating_add(bytes);
            note_bytes <= LARGEST_NOTES
        };
        for section in sections.iter() {
            let name = String::from_utf8_lossy(sections.section_name(LE, section).map_err(damaged)?).into_owned();
            let (address, size) = (section.sh_addr(LE).into(), section.sh_size(LE).into());
            if name.starts_with(".plt") {
                layout.stubs.push((address, size));
            }
            let Some((offset, stored_bytes)) = section.file_range(LE) else {
                layout.is_debug_file |= name == ".text";
                continue;
            };
            if section.sh_type(LE) == elf::SHT_NOTE && has_room_for(size) {
                layout.take_notes(section.notes(LE, data).map_err(damaged)?);
            }
            let mut place = SectionPlace { name, address, offset, stored_bytes, packing: Packing::Plain, bytes: size };
            if let Some((packed, offset, stored_bytes)) = section.compression(LE, data).map_err(damaged)? {
                let packing = if packed.ch_type(LE) == elf::ELFCOMPRESS_ZSTD { Packing::Zstd } else { Packing::Zlib };
                place = SectionPlace { offset, stored_bytes, packing, bytes: packed.ch_size(LE).into(), ..place };
            }
            layout.sections.push(place);
        }
        let segments = header.program_headers(LE, data).map_err(damaged)?;
        for segment in segments.iter().filter(|it| sections.is_empty() && it.p_type(LE) == elf::PT_NOTE) {
            if has_room_for(segment.p_filesz(LE).into()) {
                layout.take_notes(segment.notes(LE, data).map_err(damaged)?);
            }
        }
        layout.place_segments(segments);
        match header.e_type(LE) {
            elf::ET_EXEC | elf::ET_DYN => Ok(layout),
            elf::ET_REL if is_supplement(&layout) => Ok(layout),
            _ => Err(Fault::NotElf),
        }
    }

    fn take_notes<Elf: FileHeader<Endian = LE>>(&mut self, notes: Option<NoteIterator<Elf>>) {
        for note in notes.into_iter().flatten().map_while(Result::ok).filter(|note| !note.desc().is_empty()) {
            match (note.name(), note.n_type(LE)) {
                (elf::ELF_NOTE_GNU, elf::NT_GNU_BUILD_ID) => self.gnu_build_id = Some(hex::encode(note.desc())),
                (elf::ELF_NOTE_GO, NT_GO_BUILD_ID) => {
                    self.go_build_id = Some(String::from_utf8_lossy(note.desc()).into_owned());
                }
                _ => {}
            }
        }
    }

    /// `objcopy --only-keep-debug` empties the segments and moves them up, which loses the offsets that profiles have.
    /// A linker puts each segment at the first free offset that agrees with its address modulo its alignment, so they can
    /// be worked out again. That ends at the first writable segment, whose size in the file is unknown.
    fn place_segments(&mut self, headers: &[impl ProgramHeader<Endian = LE>]) {
        let loaded = || headers.iter().filter(|it| it.p_type(LE) == elf::PT_LOAD);
        let is_code = |flags: u32| flags & elf::PF_X != 0;
        let was_emptied = self.is_debug_file
            && loaded().any(|it| is_code(it.p_flags(LE)) && it.p_filesz(LE).into() < it.p_memsz(LE).into());
        let mut free_offset = 0_u64;
        for header in loaded() {
            let (address, flags) = (header.p_vaddr(LE).into(), header.p_flags(LE));
            let (mut offset, mut bytes) = header.file_range(LE);
            if was_emptied {
                let gap = u64::wrapping_sub(address, free_offset) % header.p_align(LE).into().max(1);
                (offset, bytes) = (free_offset.saturating_add(gap), header.p_memsz(LE).into());
                free_offset = offset.saturating_add(bytes);
            }
            self.segments.push(Segment { offset, address, bytes, is_code: is_code(flags) });
            if was_emptied && flags & elf::PF_W != 0 {
                break;
            }
        }
    }
}
