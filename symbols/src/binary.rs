//! An ELF file on disk, with its debug file if it has one. Sections are read when they are asked for, within a limit.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::elf::{Layout, Packing, SectionPlace, Segment};
use crate::{Fault, SymbolError};

/// The most that the sections which are read of one binary may take, once decompressed.
pub(crate) const SECTION_BYTES: u64 = 4 << 30;
const LINK_BYTES: u64 = 8 << 10;

/// Decompressed.
#[derive(Clone, Debug)]
pub struct Section {
    pub address: u64,
    pub bytes: Bytes,
}

#[derive(Debug)]
pub struct Binary {
    path: PathBuf,
    file: File,
    length: u64,
    build_id: String,
    pub(crate) layout: Layout,
    pub(crate) debug_file: Option<Box<Binary>>,
    /// The DWARF that `dwz` moved out, to share it between the binaries of one package.
    pub(crate) supplement: Option<Box<Binary>>,
}

impl Binary {
    /// Reads only the headers. Anything but a regular file is refused, since opening a pipe could wait for ever.
    pub fn open(path: &Path) -> Result<Self, SymbolError> {
        let open = || {
            if !fs::metadata(path)?.is_file() {
                return Err(Fault::NotElf);
            }
            Self::of_file(path, File::open(path)?)
        };
        open().map_err(|fault| SymbolError { file: path.display().to_string(), fault })
    }

    /// For a file that is open already. `path` is what it is called.
    pub fn of_file(path: &Path, file: File) -> Result<Self, Fault> {
        let (layout, length) = (Layout::read(&file)?, file.metadata()?.len());
        let stated = layout.gnu_build_id.clone().or_else(|| layout.go_build_id.clone());
        let build_id = stated.map_or_else(|| hash_of_ends(&file, length), Ok)?;
        Ok(Self { path: path.into(), file, length, build_id, layout, debug_file: None, supplement: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// GNU's build id in lowercase hex, or else Go's, or else the hash by which OpenTelemetry knows a file.
    pub fn build_id(&self) -> &str {
        &self.build_id
    }

    /// Whether the build id is in the file, and so stays the same when the file is stripped.
    pub fn states_build_id(&self) -> bool {
        self.layout.gnu_build_id.is_some() || self.is_go()
    }

    pub(crate) fn is_go(&self) -> bool {
        self.layout.go_build_id.is_some()
    }

    /// Whether it holds a binary's symbols and none of its code.
    pub fn is_debug_file(&self) -> bool {
        self.layout.is_debug_file
    }

    /// Whether it has DWARF of its own.
    pub fn has_lines(&self) -> bool {
        self.place_of(".debug_line").is_some()
    }

    /// Whether it has a full symbol table of its own.
    pub fn has_names(&self) -> bool {
        self.place_of(".symtab").is_some()
    }

    /// The file name in `.gnu_debuglink`.
    pub fn debug_link(&self) -> Option<String> {
        Some(self.link(".gnu_debuglink")?.0)
    }

    /// The path and the build id of the [supplement](Binary::with_supplement) that its DWARF refers to.
    pub fn supplement_link(&self) -> Option<(PathBuf, String)> {
        let holder = self.dwarf_holder();
        let (name, id) = holder.link(".gnu_debugaltlink")?;
        let folder = holder.path.canonicalize().ok().and_then(|path| Some(path.parent()?.to_owned()));
        Some((folder.unwrap_or_default().join(name), hex::encode(id)))
    }

    fn link(&self, section: &str) -> Option<(String, Vec<u8>)> {
        let bytes = self.read(self.place_of(section).filter(|place| place.bytes <= LINK_BYTES)?).ok()?;
        let (name, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == 0)?);
        Some((String::from_utf8_lossy(name).into_owned(), rest[1..].into()))
    }

    /// The caller sees to it that `debug_file` is of the same build.
    pub fn with_debug_file(self, debug_file: Self) -> Self {
        Self { debug_file: Some(Box::new(debug_file)), ..self }
    }

    pub fn with_supplement(self, supplement: Self) -> Self {
        Self { supplement: Some(Box::new(supplement)), ..self }
    }

    /// With the supplement that it refers to, if that is on this host.
    pub fn with_local_supplement(self) -> Self {
        let open = |(path, id): (PathBuf, String)| Self::open(&path).ok().filter(|found| found.build_id == id);
        Self { supplement: self.supplement_link().and_then(open).map(Box::new), ..self }
    }

    pub(crate) fn dwarf_holder(&self) -> &Self {
        self.debug_file.as_deref().filter(|it| it.has_lines()).unwrap_or(self)
    }

    /// From the binary, or else from its debug file.
    pub fn section(&self, name: &str) -> Result<Option<Section>, SymbolError> {
        match (self.own_section(name).map_err(|fault| self.error(fault))?, &self.debug_file) {
            (None, Some(debug_file)) => debug_file.section(name),
            (found, _) => Ok(found),
        }
    }

    pub(crate) fn own_section(&self, name: &str) -> Result<Option<Section>, Fault> {
        let read = |place: &SectionPlace| Ok(Section { address: place.address, bytes: self.read(place)?.into() });
        self.place_of(name).map(read).transpose()
    }

    pub(crate) fn place_of(&self, name: &str) -> Option<&SectionPlace> {
        self.layout.sections.iter().find(|place| place.name == name && place.bytes > 0)
    }

    fn read(&self, place: &SectionPlace) -> Result<Vec<u8>, Fault> {
        Fault::check_size(&place.name, place.bytes, SECTION_BYTES)?;
        let stored = self.read_at(&place.name, place.offset, place.stored_bytes)?;
        let damaged = |cause| Fault::damaged(&place.name, cause);
        let unpacked: Box<dyn Read> = match place.packing {
            Packing::Plain => return Ok(stored),
            Packing::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(&stored[..])),
            Packing::Zstd => Box::new(zstd::Decoder::with_buffer(&stored[..]).map_err(damaged)?),
        };
        // The stated size is not reserved, since a damaged header may state any.
        let mut bytes = Vec::new();
        unpacked.take(place.bytes + 1).read_to_end(&mut bytes).map_err(damaged)?;
        if bytes.len() as u64 != place.bytes {
            return Err(Fault::damaged(
                &place.name,
                format!("it does not have the {} bytes that it states", place.bytes),
            ));
        }
        Ok(bytes)
    }

    fn read_at(&self, part: &str, offset: u64, count: u64) -> Result<Vec<u8>, Fault> {
        if offset.checked_add(count).is_none_or(|end| end > self.length) {
            return Err(Fault::damaged(part, "it lies past the end of the file"));
        }
        Fault::check_size(part, count, SECTION_BYTES)?;
        let mut bytes = vec![0; count as usize];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    /// What a running program has from `address` on: `count` bytes, or fewer if its segment ends first.
    pub(crate) fn read_memory(&self, part: &str, address: u64, count: u64) -> Result<Vec<u8>, Fault> {
        let within = |it: &Segment| address.checked_sub(it.address).filter(|&skipped| skipped < it.bytes);
        match self.layout.segments.iter().find_map(|it| Some((it, within(it)?))) {
            Some((it, skipped)) => self.read_at(part, it.offset.saturating_add(skipped), count.min(it.bytes - skipped)),
            None => Ok(Vec::new()),
        }
    }

    pub fn code(&self) -> Code {
        Code(self.layout.segments.iter().filter(|it| it.is_code).copied().collect())
    }

    /// The address that the binary's own tables give to the code at `file_offset`.
    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        self.code().address_of(file_offset)
    }

    pub(crate) fn error(&self, fault: Fault) -> SymbolError {
        SymbolError { file: self.path.display().to_string(), fault }
    }
}

/// The segments that run.
#[derive(Debug)]
pub struct Code(pub(crate) Vec<Segment>);

impl Code {
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let within = |it: &Segment| offset.checked_sub(it.offset).filter(|&skipped| skipped < it.bytes);
        self.0.iter().find_map(|it| it.address.checked_add(within(it)?))
    }

    /// The address just past a segment has an offset too, since a function may end there.
    pub(crate) fn offset_of(&self, address: u64) -> Option<u64> {
        let within = |it: &Segment| address.checked_sub(it.address).filter(|&skipped| skipped <= it.bytes);
        self.0.iter().find_map(|it| it.offset.checked_add(within(it)?))
    }
}

/// OpenTelemetry's `htlhash`: half the SHA-256 of the first 4 KiB, the last 4 KiB and the length.
fn hash_of_ends(file: &File, length: u64) -> io::Result<String> {
    let (mut hash, mut end) = (Sha256::new(), vec![0; length.min(4096) as usize]);
    for offset in [0, length - end.len() as u64] {
        file.read_exact_at(&mut end, offset)?;
        hash.update(&end);
    }
    hash.update(length.to_be_bytes());
    Ok(hex::encode(&hash.finalize()[..16]))
}
