//! One stretch of addresses in a table.
//!
//! Its sites form a tree, in which the parent of a site is the call that it was inlined at. A row gives an address, and
//! the innermost site from there up to the next row. Numbers are stored as steps from the one before, which are small.

use std::io::{self, Read};
use std::sync::Arc;

use foldhash::HashMap;
use prost::Message;
use tepui_schemas::limits;

use crate::Site;

const ROWS: usize = 16 << 10;
const TEXT_BYTES: usize = 1 << 20;
/// Far above what a full page takes.
const DECODED_BYTES: u64 = 16 << 20;
const ZSTD_LEVEL: i32 = 9;

#[derive(Clone, PartialEq, Message)]
struct Stored {
    /// Names and files, end to end, and the length of each.
    #[prost(string, tag = "1")]
    text: String,
    #[prost(uint32, repeated, tag = "2")]
    text_lengths: Vec<u32>,
    /// One entry in each for every site. Sites are numbered from 1, and 0 is none. A parent is this many sites back.
    #[prost(uint32, repeated, tag = "3")]
    parents: Vec<u32>,
    #[prost(sint32, repeated, tag = "4")]
    name_steps: Vec<i32>,
    #[prost(sint32, repeated, tag = "5")]
    file_steps: Vec<i32>,
    #[prost(sint32, repeated, tag = "6")]
    line_steps: Vec<i32>,
    #[prost(sint32, repeated, tag = "7")]
    start_line_steps: Vec<i32>,
    /// One entry in each for every row.
    #[prost(uint64, repeated, tag = "8")]
    address_steps: Vec<u64>,
    #[prost(sint32, repeated, tag = "9")]
    site_steps: Vec<i32>,
}

fn steps(values: impl Iterator<Item = u32>) -> Vec<i32> {
    values.scan(0_u32, |last, value| Some(value.wrapping_sub(std::mem::replace(last, value)).cast_signed())).collect()
}

fn values(steps: &[i32]) -> impl Iterator<Item = u32> {
    steps.iter().scan(0_u32, |value, &step| {
        *value = value.wrapping_add_signed(step);
        Some(*value)
    })
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    parent: u32,
    name: u32,
    file: u32,
    line: u32,
    start_line: u32,
}

#[derive(Default)]
pub(super) struct PageBuilder {
    stored: Stored,
    texts: HashMap<Arc<str>, u32>,
    nodes: Vec<Node>,
    numbers: HashMap<Node, u32>,
    rows: Vec<(u64, u32)>,
}

impl PageBuilder {
    /// Addresses must rise.
    pub(super) fn push(&mut self, address: u64, sites: &[Site]) {
        let mut parent = 0;
        for &Site { ref name, ref file, line, start_line } in sites {
            let node = Node { parent, name: self.text(name), file: self.text(file), line, start_line };
            parent = *self.numbers.entry(node).or_insert_with(|| {
                self.nodes.push(node);
                self.nodes.len() as u32
            });
        }
        self.rows.push((address, parent));
    }

    fn text(&mut self, text: &Arc<str>) -> u32 {
        *self.texts.entry(text.clone()).or_insert_with(|| {
            self.stored.text.push_str(text);
            self.stored.text_lengths.push(text.len() as u32);
            self.stored.text_lengths.len() as u32 - 1
        })
    }

    pub(super) fn is_full(&self) -> bool {
        self.rows.len().max(self.nodes.len()) >= ROWS || self.stored.text.len() >= TEXT_BYTES
    }

    /// Its first address and its bytes, unless it is empty.
    pub(super) fn finish(self) -> io::Result<Option<(u64, Vec<u8>)>> {
        let Some(&(start, _)) = self.rows.first() else { return Ok(None) };
        let column = |field: fn(&Node) -> u32| steps(self.nodes.iter().map(field));
        let stored = Stored {
            parents: self
                .nodes
                .iter()
                .zip(1..)
                .map(|(it, own)| if it.parent == 0 { 0 } else { own - it.parent })
                .collect(),
            name_steps: column(|node| node.name),
            file_steps: column(|node| node.file),
            line_steps: column(|node| node.line),
            start_line_steps: column(|node| node.start_line),
            address_steps: self
                .rows
                .iter()
                .scan(start, |last, &(at, _)| Some(at - std::mem::replace(last, at)))
                .collect(),
            site_steps: steps(self.rows.iter().map(|&(_, site)| site)),
            ..self.stored
        };
        Ok(Some((start, zstd::bulk::compress(&stored.encode_to_vec(), ZSTD_LEVEL)?)))
    }
}

pub(super) struct Page {
    /// Each with its parent's position here.
    sites: Vec<(Option<usize>, Site)>,
    rows: Vec<(u64, Option<usize>)>,
}

impl Page {
    pub(super) fn decode(start: u64, bytes: &[u8]) -> io::Result<Self> {
        let mut decoded = Vec::new();
        zstd::Decoder::with_buffer(bytes)?.take(DECODED_BYTES).read_to_end(&mut decoded)?;
        Self::of(start, &Stored::decode(&decoded[..])?)
            .ok_or_else(|| io::Error::other("a number in it is out of range"))
    }

    fn of(start: u64, stored: &Stored) -> Option<Self> {
        // The last row of a full page may bring a whole stack of new sites, each with a name and a file.
        let most_sites = ROWS + limits::STACK_DEPTH;
        if stored.parents.len() > most_sites
            || stored.text_lengths.len() > 2 * most_sites
            || stored.site_steps.len() > ROWS
        {
            return None;
        }
        let (mut texts, mut rest) = (Vec::<Arc<str>>::new(), stored.text.as_str());
        for &length in &stored.text_lengths {
            let (text, after) = rest.split_at_checked(length as usize)?;
            texts.push(text.into());
            rest = after;
        }
        let text = |number: Option<u32>| texts.get(number? as usize).cloned();
        let [mut names, mut files, mut lines, mut start_lines] =
            [&stored.name_steps, &stored.file_steps, &stored.line_steps, &stored.start_line_steps].map(|it| values(it));
        let mut sites = Vec::with_capacity(stored.parents.len());
        for &back in &stored.parents {
            let parent = if back == 0 { None } else { Some(sites.len().checked_sub(back as usize)?) };
            let (name, file) = (text(names.next())?, text(files.next())?);
            sites.push((parent, Site { name, file, line: lines.next()?, start_line: start_lines.next()? }));
        }
        let (mut rows, mut address) = (Vec::with_capacity(stored.site_steps.len()), start);
        for (&step, site) in stored.address_steps.iter().zip(values(&stored.site_steps)) {
            address = address.checked_add(step).filter(|_| site as usize <= sites.len())?;
            rows.push((address, (site as usize).checked_sub(1)));
        }
        Some(Self { sites, rows })
    }

    /// Outermost first.
    pub(super) fn sites(&self, address: u64) -> Vec<Site> {
        let row = self.rows.partition_point(|&(start, _)| start <= address).checked_sub(1);
        let path = std::iter::successors(row.and_then(|row| self.rows[row].1), |&site| self.sites[site].0);
        let mut sites: Vec<Site> = path.take(limits::STACK_DEPTH).map(|site| self.sites[site].1.clone()).collect();
        sites.reverse();
        sites
    }
}
