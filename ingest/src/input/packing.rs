//! Compression and archives, known by their first bytes. Nothing is unpacked under its own name, so the paths
//! in an archive are only ever text.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read, Seek};

use tepui_schemas::Timestamp;

use super::Bytes;
use crate::error::{Fault, Result};

/// A member's name and attributes, which the `tar` crate holds in memory whatever their size.
const TAR_HEADER_BYTES: u64 = 1 << 20;

pub(crate) enum Packing {
    Compressed(Compression),
    Archive(Archive),
}

pub(crate) enum Compression {
    Gzip,
    Zstd,
}

pub(crate) enum Archive {
    Tar,
    Zip,
}

impl Packing {
    pub(crate) fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Compressed(Compression::Gzip)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Some(Self::Compressed(Compression::Zstd))
            }
            [b'P', b'K', 3, 4, ..] => Some(Self::Archive(Archive::Zip)),
            _ => matches!(head.get(257..265)?, b"ustar\x0000" | b"ustar  \0").then_some(Self::Archive(Archive::Tar)),
        }
    }
}

impl Compression {
    pub(crate) fn decoder<'a>(self, packed: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
        })
    }
}

/// The stream that a file arrives on. Its failures must not pass for a file that is cut short: half of a broken
/// upload would be stored, and then counted again with the retry.
pub(crate) struct Transport<'a>(pub(crate) &'a mut dyn Read);

impl Read for Transport<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into).map_err(|error| if is_cut(&error) { io::Error::other(error) } else { error })
    }
}

fn is_cut(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::UnexpectedEof
}

/// What all the decompressors of one file have given so far.
pub(crate) struct Expansion {
    pub(crate) limit: u64,
    pub(crate) total: Cell<u64>,
    /// One of them ran out of input.
    pub(crate) cut: Cell<bool>,
}

impl Expansion {
    /// Counts what `decoder` gives against the limit, and turns a cut into an end.
    pub(crate) fn meter<R: Read>(&self, decoder: R) -> impl Read {
        Metered { decoder, expansion: self }
    }

    pub(crate) fn is_over_limit(&self) -> bool {
        self.total.get() > self.limit
    }
}

struct Metered<'a, R> {
    decoder: R,
    expansion: &'a Expansion,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = match self.decoder.read(into) {
            Err(error) if is_cut(&error) => {
                self.expansion.cut.set(true);
                0
            }
            other => other?,
        };
        self.expansion.total.update(|total| total + count as u64);
        if self.expansion.is_over_limit() {
            return Err(io::Error::other(Fault::size_limit("the expanded size", self.expansion.limit)));
        }
        Ok(count)
    }
}

/// A file in an archive.
pub(crate) struct Member<'a> {
    pub(crate) path: String,
    pub(crate) modified: Option<Timestamp>,
    pub(crate) content: Result<&'a mut dyn Read>,
}

type Visit<'a> = &'a mut dyn FnMut(Member) -> Result;

impl Archive {
    pub(crate) fn each_member(self, bytes: &mut Bytes, expansion: &Expansion, visit: Visit) -> Result {
        match self {
            Self::Tar => each_in_tar(bytes, expansion, visit),
            Self::Zip => each_in_zip(bytes, expansion, visit),
        }
    }
}

fn each_in_tar(bytes: &mut Bytes, expansion: &Expansion, visit: Visit) -> Result {
    let allowance = Cell::new(TAR_HEADER_BYTES);
    let mut archive = tar::Archive::new(Allowed { stream: bytes, allowance: &allowance });
    let mut failure = None;
    for entry in archive.entries()? {
        let Ok(entry) = entry.map_err(|error| failure = Some(error)) else { break };
        allowance.set(u64::MAX);
        // What is not read here is passed over on the way to the next header.
        let mut unread = entry.header().entry_size().unwrap_or(0);
        if entry.header().entry_type().is_file() {
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let seconds = entry.header().mtime().ok().and_then(|seconds| i64::try_from(seconds).ok());
            let modified = seconds.filter(|&seconds| seconds > 0).map(Timestamp::from_seconds);
            let mut content = Sized { left: entry.size(), content: entry, cut: &expansion.cut };
            visit(Member { path, modified, content: Ok(&mut content) })?;
            unread = content.left;
        }
        allowance.set(TAR_HEADER_BYTES.saturating_add(unread));
    }
    match failure {
        Some(_) if allowance.get() == 0 => {
            return Err(Fault::size_limit("the size of a tar header", TAR_HEADER_BYTES));
        }
        Some(_) if archive.into_inner().stream.fill_buf()?.is_empty() => expansion.cut.set(true),
        Some(error) => return Err(error.into()),
        None => {}
    }
    Ok(())
}

/// Fails once its allowance is used up.
struct Allowed<'a, R> {
    stream: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Allowed<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.allowance.get() == 0 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let count = self.stream.read(into)?;
        self.allowance.update(|left| left.saturating_sub(count as u64));
        Ok(count)
    }
}

/// Notices when a member ends before the size that its header states.
struct Sized<'a, R> {
    content: R,
    left: u64,
    cut: &'a Cell<bool>,
}

impl<R: Read> Read for Sized<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(into)?;
        self.left = self.left.saturating_sub(count as u64);
        if count == 0 && self.left > 0 && !into.is_empty() {
            self.cut.set(true);
        }
        Ok(count)
    }
}

/// A zip's index is at its end, so the archive goes to a temporary file first.
fn each_in_zip(bytes: &mut Bytes, expansion: &Expansion, visit: Visit) -> Result {
    let mut file = tempfile::tempfile()?;
    if io::copy(&mut bytes.take(expansion.limit.saturating_add(1)), &mut file)? > expansion.limit {
        return Err(Fault::size_limit("the size of a zip archive", expansion.limit));
    }
    let Ok(mut archive) = zip::ZipArchive::new(BufReader::new(&file)) else {
        file.rewind()?;
        return each_in_cut_zip(&mut BufReader::new(&file), expansion, visit);
    };
    let mut names: Vec<String> = archive.file_names().filter(|name| !name.ends_with('/')).map(Into::into).collect();
    names.sort_by(|a, b| tepui_schemas::natural_order(a, b));
    for path in names {
        match archive.by_name(&path) {
            Ok(member) => visit_zipped(member, expansion, visit)?,
            Err(error) => visit(Member { path, modified: None, content: Err(io::Error::from(error).into()) })?,
        }
    }
    Ok(())
}

/// Without the index, the header in front of each member still leads to the next.
fn each_in_cut_zip(stream: &mut impl Read, expansion: &Expansion, visit: Visit) -> Result {
    while let Ok(Some(member)) = zip::read::read_zipfile_from_stream(stream) {
        if member.is_file() {
            visit_zipped(member, expansion, visit)?;
        }
    }
    expansion.cut.set(true);
    Ok(())
}

fn visit_zipped(member: zip::read::ZipFile<impl Read>, expansion: &Expansion, visit: Visit) -> Result {
    // A zip states its writer's wall clock with no zone. Read as UTC, it still orders and spaces the members.
    let modified = member.last_modified().and_then(|time| {
        let date = chrono::NaiveDate::from_ymd_opt(time.year().into(), time.month().into(), time.day().into())?;
        Some(date.and_hms_opt(time.hour().into(), time.minute().into(), time.second().into())?.and_utc().into())
    });
    visit(Member { path: member.name().into(), modified, content: Ok(&mut expansion.meter(member)) })
}
