//! The sites at every address of one binary, in the form that a store keeps. `docs/storage.md` has the format.
//!
//! A table is cut into pages that each stand alone. So a look-up decodes only what it needs, and neither a look-up nor a
//! check takes more memory than one page, however large the binary is.

mod page;

use std::ops::Range;

use bytes::Bytes;
use prost::Message;
use twox_hash::XxHash3_64;

use self::page::{Page, PageBuilder};
use crate::{Binary, Detail, Fault, Site, SymbolError};

const MAGIC: &[u8] = b"TPSY";
const VERSION: u8 = 1;
const HEADER_BYTES: usize = 16 << 20;
const BUILD_ID_BYTES: usize = 256;
const PART: &str = "its list of pages";

#[derive(Clone, PartialEq, Message)]
struct Header {
    #[prost(string, tag = "1")]
    build_id: String,
    #[prost(string, tag = "2")]
    detail: String,
    /// The first address of each page, and its length.
    #[prost(uint64, repeated, tag = "3")]
    page_starts: Vec<u64>,
    #[prost(uint32, repeated, tag = "4")]
    page_bytes: Vec<u32>,
}

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct SymbolTable {
    build_id: String,
    detail: Detail,
    /// The first address of each, and where it is in `bytes`.
    pages: Vec<(u64, Range<usize>)>,
    bytes: Bytes,
}

impl SymbolTable {
    /// The most that a table may take.
    pub const BYTES: u64 = 512 << 20;

    pub fn of(binary: &Binary) -> Result<Self, SymbolError> {
        if binary.is_debug_file() && !binary.states_build_id() {
            return Err(binary.error(Fault::NoBuildId));
        }
        let names = binary.names()?;
        let detail = names.detail().ok_or_else(|| binary.error(Fault::NoSymbols))?;
        let mut header = Header { build_id: binary.build_id().into(), detail: detail.to_string(), ..Header::default() };
        let (mut pages, mut page, mut latest) = (Vec::new(), PageBuilder::default(), Vec::new());
        let mut close = |page: PageBuilder| {
            let Some((start, bytes)) = page.finish()? else { return Ok(()) };
            header.page_starts.push(start);
            header.page_bytes.push(bytes.len() as u32);
            pages.extend(bytes);
            Fault::check_size("its table", pages.len() as u64, Self::BYTES)
        };
        for offset in names.edges()? {
            let sites = names.sites(offset)?;
            if sites != latest {
                page.push(offset, &sites);
                latest = sites;
            }
            if page.is_full() {
                close(std::mem::take(&mut page)).map_err(|fault| binary.error(fault))?;
            }
        }
        close(page).map_err(|fault| binary.error(fault))?;
        let mut bytes = [MAGIC, &[VERSION], &header.encode_length_delimited_to_vec(), &pages].concat();
        bytes.extend(XxHash3_64::oneshot(&bytes).to_le_bytes());
        Self::decode(bytes.into()).map_err(|fault| binary.error(fault))
    }

    /// Reads what [`SymbolTable::encode`] gave. It checks the sum of all the bytes, but opens no page.
    pub fn decode(bytes: Bytes) -> Result<Self, Fault> {
        let damaged = |cause: &dyn ToString| Fault::damaged(PART, cause.to_string());
        let (summed, sum) = bytes.split_last_chunk().ok_or_else(|| damaged(&"it is empty"))?;
        let mut rest = match summed.strip_prefix(MAGIC) {
            Some([VERSION, rest @ ..]) if XxHash3_64::oneshot(summed).to_le_bytes() == *sum => rest,
            Some(&[version, ..]) if version > VERSION => return Err(Fault::TooNew(version)),
            Some(_) => return Err(damaged(&"its checksum is wrong")),
            None => return Err(damaged(&"it is not a table that tepui symbols add made")),
        };
        let length = prost::decode_length_delimiter(&mut rest).map_err(|cause| damaged(&cause))?;
        let (header, rest) = rest.split_at(length.min(HEADER_BYTES).min(rest.len()));
        let Header { build_id, detail, page_starts, page_bytes } = Header::decode(header).map_err(|it| damaged(&it))?;
        let (mut pages, mut end) = (Vec::new(), summed.len() - rest.len());
        for (&start, &length) in page_starts.iter().zip(&page_bytes) {
            pages.push((start, end..end + length as usize));
            end += length as usize;
        }
        if end != summed.len() || !page_starts.is_sorted() || !(1..=BUILD_ID_BYTES).contains(&build_id.len()) {
            return Err(damaged(&"its pages or its build id cannot be right"));
        }
        let detail = Detail::parse(&detail).ok_or_else(|| damaged(&"it does not say how much it holds"))?;
        Ok(Self { build_id, detail, pages, bytes })
    }

    /// Opens every page. For a table that someone else made, since one that is wrong would fail each query that needs it.
    pub fn check(&self) -> Result<(), Fault> {
        (0..self.pages.len()).try_for_each(|number| self.page(number).map(drop))
    }

    pub fn encode(&self) -> Bytes {
        self.bytes.clone()
    }

    pub fn build_id(&self) -> &str {
        &self.build_id
    }

    pub fn detail(&self) -> Detail {
        self.detail
    }

    fn page(&self, number: usize) -> Result<Page, Fault> {
        let (start, place) = &self.pages[number];
        Page::decode(*start, &self.bytes[place.clone()])
            .map_err(|cause| Fault::damaged(&format!("page {number}"), cause))
    }

    /// What [`Names::sites`](crate::Names::sites) gave for each offset. In rising order, each page is decoded once.
    pub fn sites(&self, file_offsets: impl IntoIterator<Item = u64>) -> Result<Vec<Vec<Site>>, Fault> {
        let (mut found, mut open) = (Vec::new(), None::<(usize, Page)>);
        for offset in file_offsets {
            let Some(number) = self.pages.partition_point(|(start, _)| *start <= offset).checked_sub(1) else {
                found.push(Vec::new());
                continue;
            };
            let page = match open.take().filter(|(open, _)| *open == number) {
                Some((_, page)) => page,
                None => self.page(number)?,
            };
            found.push(open.insert((number, page)).1.sites(offset));
        }
        Ok(found)
    }
}
