//! HPROF, the JVM's heap dump: a header, then records of a tag, a time and a length. Most of the file is a few long
//! records that hold [`objects`]. The others hold names and the threads' stacks.

mod addresses;
mod build;
mod classes;
mod input;
mod layout;
mod objects;
#[cfg(test)]
mod tests;
mod threads;

use std::io::Read;

use tepui_schemas::Timestamp;

use self::classes::Classes;
use self::input::{Input, Step, Stop, number};
use self::objects::Objects;
use self::threads::Threads;
pub use self::threads::{JavaFrame, JavaThread, ParkedOn};
use crate::budget::Load;
use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::{Facts, Options};

const UTF8: u8 = 0x01;
const LOAD_CLASS: u8 = 0x02;
const FRAME: u8 = 0x04;
const TRACE: u8 = 0x05;
const HEAP_DUMP: u8 = 0x0c;
const HEAP_DUMP_SEGMENT: u8 = 0x1c;
const HEAP_DUMP_END: u8 = 0x2c;
/// Those of the old profiling agent, which say nothing of the heap.
const PASSED_OVER: [u8; 7] = [0x03, 0x06, 0x07, 0x0a, 0x0b, 0x0d, 0x0e];

/// A JVM's symbols are at most this long.
const MOST_SYMBOL_BYTES: u64 = 0xffff;
/// The memory in use is compared with the limit each time that this much more has been read.
const CHECK_BYTES: u64 = 1 << 16;

struct Reader<'a> {
    input: Input<'a>,
    options: &'a Options,
    classes: Classes,
    objects: Objects,
    threads: Threads,
    time: Option<Timestamp>,
    is_whole: bool,
    next_check: u64,
    /// Once the dump is known to be too large, what is read is counted here and dropped.
    dropped: Option<Load>,
}

pub(crate) fn read(stream: &mut dyn Read, options: &Options) -> Result<(Graph, Facts)> {
    let mut reader = Reader {
        input: Input::new(stream),
        options,
        classes: Classes::default(),
        objects: Objects::default(),
        threads: Threads::new(options.threads),
        time: None,
        is_whole: false,
        next_check: 0,
        dropped: None,
    };
    let read = reader.header().and_then(|()| reader.records());
    if let Err(Stop::Failed(error)) = read {
        return Err(*error);
    }
    let cut_at = (read.is_err() || !reader.is_whole).then(|| reader.input.received());
    let mut facts = Facts { time: reader.time, cut_at, ..Facts::default() };
    // The load never falls, so this refuses every dump of which something was dropped.
    reader.load().check(options.memory_bytes, 1.0)?;
    reader.add_early_instances(&mut facts.warnings)?;
    if reader.objects.shape_numbers.is_empty() {
        return Err(Error::malformed(reader.input.received(), "the heap dump ends before its first object"));
    }
    let graph = build::graph(reader, &mut facts)?;
    Ok((graph, facts))
}

impl Reader<'_> {
    fn header(&mut self) -> Step {
        match self.input.take(19)? {
            b"JAVA PROFILE 1.0.1\0" | b"JAVA PROFILE 1.0.2\0" => {}
            b"JAVA PROFILE 1.0.3\0" => {
                return Err(Error::malformed(0, "this is Android's form of HPROF; convert it with hprof-conv").into());
            }
            _ => return Err(Error::malformed(0, "this is not HPROF of version 1.0.1 or 1.0.2").into()),
        }
        self.input.id_bytes = match self.input.u32()? {
            bytes @ (4 | 8) => bytes as usize,
            bytes => return Err(self.input.malformed(format!("ids are {bytes} bytes long, and not 4 or 8"))),
        };
        let micros = i64::try_from(number(self.input.take(8)?)).ok().and_then(|millis| millis.checked_mul(1_000));
        self.time = micros.filter(|&micros| micros > 0).map(|micros| Timestamp::default().plus_micros(micros));
        Ok(())
    }

    fn records(&mut self) -> Step {
        while let Some(tag) = self.input.peek()? {
            let is_heap = matches!(tag, HEAP_DUMP | HEAP_DUMP_SEGMENT);
            if is_heap && self.is_whole {
                return Err(self.input.malformed("a second heap dump starts here; a file may hold only one"));
            }
            if !is_heap
                && ![UTF8, LOAD_CLASS, FRAME, TRACE, HEAP_DUMP_END].contains(&tag)
                && !PASSED_OVER.contains(&tag)
            {
                return Err(self.input.malformed(format!("{tag:#04x} is not the tag of an HPROF record")));
            }
            let length = number(&self.input.take(9)?[5..]);
            let mut end = self.input.offset() + length;
            // JDK 8 fills in a record's length afterwards, so a JVM that was killed leaves 0.
            if is_heap && length == 0 && self.input.peek()?.is_some_and(objects::is_object) {
                end = u64::MAX;
            }
            match tag {
                UTF8 if length <= self.input.id_bytes as u64 + MOST_SYMBOL_BYTES => {
                    let id = self.input.id()?;
                    let text = self.input.take(end.saturating_sub(self.input.offset()) as usize)?;
                    self.classes.symbols.add(id, text);
                }
                LOAD_CLASS => {
                    let (serial, class, _trace) = (self.input.u32()?, self.input.id()?, self.input.u32()?);
                    let name = self.input.id()?;
                    self.classes.name_symbols.insert(class, name);
                    self.threads.add_class(serial, name);
                    self.classes.held_bytes += 64;
                }
                FRAME => self.threads.read_frame(&mut self.input)?,
                TRACE => self.threads.read_trace(&mut self.input, length)?,
                HEAP_DUMP | HEAP_DUMP_SEGMENT => {
                    while self.input.offset() < end {
                        self.object_or_root(end)?;
                        self.keep_to_limit()?;
                    }
                }
                _ => {}
            }
            let Some(rest) = end.checked_sub(self.input.offset()) else {
                return Err(self.input.malformed("a record is longer than it says"));
            };
            self.input.skip(rest)?;
            self.is_whole |= matches!(tag, HEAP_DUMP | HEAP_DUMP_END);
            self.keep_to_limit()?;
        }
        Ok(())
    }

    fn lasting_bytes(&self) -> u64 {
        let Self { classes, objects, threads, .. } = self;
        classes.symbols.bytes() + classes.names.bytes() + classes.held_bytes + objects.pages.bytes() + threads.bytes()
    }

    fn load(&self) -> Load {
        let lasting = Load { other_bytes: self.lasting_bytes(), ..Load::default() };
        self.objects.load().plus(self.dropped.unwrap_or_default()).plus(lasting)
    }

    #[inline]
    fn keep_to_limit(&mut self) -> Step {
        if self.input.offset() < self.next_check { Ok(()) } else { self.check_load() }
    }

    /// A refusal names the memory that the whole dump would need. That is reckoned from the part that has been read if
    /// the stream's size is known. Otherwise the rest is read and only counted.
    fn check_load(&mut self) -> Step {
        let (offset, limit) = (self.input.offset(), self.options.memory_bytes);
        self.next_check = offset + CHECK_BYTES;
        let scale = self.options.stream_bytes.map(|whole| (whole as f64 / offset as f64).max(1.0));
        match self.load().check(limit, scale.unwrap_or(1.0)) {
            Ok(()) => Ok(()),
            Err(error) if scale.is_some() || self.lasting_bytes() > limit => Err(error.into()),
            Err(_) => {
                self.dropped = Some(self.dropped.unwrap_or_default().plus(self.objects.load()));
                self.objects.clear();
                self.threads.stop_keeping_names();
                Ok(())
            }
        }
    }
}
