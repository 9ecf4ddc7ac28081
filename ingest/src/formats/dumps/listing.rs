//! The reader for dumps that are a plain list of threads. A [`Dialect`] says what each line is, and this keeps
//! track of where threads and dumps end.

use super::dates;
use super::dump::{Dump, Entry, Runtime};
use crate::error::Result;
use crate::formats::LineReader;
use crate::input::Line;
use crate::sink::Sink;

pub(super) enum Step {
    /// The line starts a dump.
    Banner,
    Thread(Box<Entry>),
    /// It is part of the dump, and anything in it has been recorded.
    Part,
    /// The present thread has no stack here, and may be printed again with one.
    Withdrawn,
    /// It is the dump's, but says nothing. It may stand outside any dump.
    Filler,
}

pub(super) trait Dialect: Default {
    const FORMAT: &'static str;
    const RUNTIME: Runtime;

    /// `text` is trimmed and not empty. `thread` is the one whose lines may still follow. `None` for a foreign line.
    fn read(&mut self, text: &str, thread: Option<&mut Entry>, sink: &mut Sink) -> Option<Step>;

    /// For a dialect that reads several formats.
    fn format_of(_: &Dump) -> &'static str {
        Self::FORMAT
    }

    /// A last chance to change a dump that has ended.
    fn complete(&mut self, _: &mut Dump, _: &Sink) -> Result {
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Listing<D> {
    dialect: D,
    dump: Dump,
    in_dump: bool,
    in_thread: bool,
    after_blank: bool,
}

impl<D: Dialect> LineReader for Listing<D> {
    fn take(&mut self, line: &Line, sink: &mut Sink) -> Result<bool> {
        let text = line.text.trim_start();
        let after_blank = std::mem::replace(&mut self.after_blank, text.is_empty());
        if text.is_empty() {
            return Ok(false);
        }
        let thread = self.dump.entries.last_mut().filter(|_| self.in_thread);
        match self.dialect.read(text, thread, sink) {
            // Noise can fall between two frames, but after a blank line it ends the thread.
            None => {
                self.in_thread &= !after_blank;
                return Ok(false);
            }
            Some(Step::Filler) => return Ok(true),
            Some(Step::Banner) => self.start_dump(line, sink)?,
            Some(Step::Thread(entry)) => {
                if !self.in_dump || self.dump.has(&entry) {
                    self.start_dump(line, sink)?;
                }
                self.dump.push(*entry);
                self.in_thread = true;
            }
            Some(Step::Withdrawn) => self.dump.expect_last_again(),
            Some(Step::Part) => self.in_dump = true,
        }
        self.dump.took(line, sink)
    }

    fn finish(&mut self, sink: &mut Sink) -> Result {
        self.in_thread = false;
        self.dialect.complete(&mut self.dump, sink)?;
        self.dump.emit(D::format_of(&self.dump), &D::RUNTIME, sink)
    }
}

impl<D: Dialect> Listing<D> {
    fn start_dump(&mut self, line: &Line, sink: &mut Sink) -> Result {
        self.finish(sink)?;
        self.dump.when = dates::iso(line.prefix).unwrap_or_default();
        self.in_dump = true;
        Ok(())
    }
}
