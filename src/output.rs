//! Rows go to standard output; notes go to standard error.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::Context;
use tepui_query::Answer;
use tepui_render::rows::{Format, Rows, visible};

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub(crate) struct OutputArgs {
    /// table, json, csv or markdown
    #[arg(long, default_value = "table")]
    pub(crate) format: Format,
}

impl OutputArgs {
    pub(crate) fn is_for_people(self) -> bool {
        self.format == Format::Table
    }

    pub(crate) fn print(self, rows: &Rows) -> io::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        unless_closed(rows.write(self.format, &mut out).and_then(|()| out.flush()))
    }
}

pub(crate) fn rows(answer: Answer) -> Rows {
    Rows { columns: answer.columns, rows: answer.rows }
}

/// Prints text that is already safe for a terminal.
pub(crate) fn print(text: &str) -> io::Result<()> {
    unless_closed(writeln!(io::stdout().lock(), "{}", text.trim_end_matches('\n')))
}

/// A reader that has had enough, such as `head`, must not change the exit status of a gate.
fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Prints one line for the person at the terminal. Control characters in it are made visible.
pub(crate) fn note(text: impl AsRef<str>) {
    // With standard error closed there is no one left to tell.
    let _ = writeln!(io::stderr().lock(), "{}", visible(text.as_ref()));
}

/// As [`note`], for text whose line ends are meant.
pub(crate) fn note_lines(text: &str) {
    for line in text.lines() {
        note(line);
    }
}

pub(crate) fn write_file<Written>(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<Written>,
) -> anyhow::Result<Written> {
    let written = File::create(path).map(BufWriter::new).and_then(|mut file| {
        let written = write(&mut file)?;
        file.flush().map(|()| written)
    });
    let written = written.with_context(|| format!("cannot write {}", path.display()))?;
    note(format!("wrote {}", path.display()));
    Ok(written)
}
