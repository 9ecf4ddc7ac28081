//! Reads queries one after another: from a prompt with history, or from a pipe.

use std::fs::{self, OpenOptions};
use std::io::{self, IsTerminal, Write, stderr, stdin};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::{env, fmt};

use dialoguer::theme::Theme;
use dialoguer::{History, Input};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::block_in_place;

use super::answer;
use crate::exit::Status;
use crate::output::{OutputArgs, note, note_lines};
use crate::source::Source;

const REMEMBERED: usize = 1000;
const GREETING: &str = "End a query with ; and leave with \\q. SHOW TABLES; and DESCRIBE samples; say what there is.";

struct Lines {
    file: Option<PathBuf>,
    /// Oldest first.
    lines: Vec<String>,
}

impl Lines {
    fn load() -> Self {
        let state =
            env::var_os("XDG_STATE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".local/state")));
        let file = state.map(|state| state.join("tepui/sql-history"));
        let text = file.as_ref().and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
        Self { file, lines: text.lines().map(String::from).collect() }
    }

    fn save(&self) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        fs::create_dir_all(file.parent().unwrap_or(file))?;
        let mut out = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(file)?;
        writeln!(out, "{}", self.lines[self.lines.len().saturating_sub(REMEMBERED)..].join("\n"))
    }
}

impl History<String> for Lines {
    fn read(&self, back: usize) -> Option<String> {
        self.lines.iter().rev().nth(back).cloned()
    }

    fn write(&mut self, line: &String) {
        if !line.trim().is_empty() && !is_farewell(line) && self.lines.last() != Some(line) {
            self.lines.push(line.clone());
            if let Err(error) = self.save() {
                note(format!("warning: history is not being kept: {error}"));
                self.file = None;
            }
        }
    }
}

/// Shows the prompt as it is, with no colon after it.
struct Bare;

impl Theme for Bare {
    fn format_input_prompt(&self, f: &mut dyn fmt::Write, prompt: &str, _: Option<&str>) -> fmt::Result {
        f.write_str(prompt)
    }

    fn format_input_prompt_selection(&self, f: &mut dyn fmt::Write, prompt: &str, line: &str) -> fmt::Result {
        write!(f, "{prompt}{line}")
    }
}

fn is_farewell(line: &str) -> bool {
    ["\\q", "quit", "exit"].contains(&line.trim().trim_end_matches(';'))
}

/// Takes the first whole query off the front of `pending`: up to a `;` outside quotes and comments.
fn take_query(pending: &mut String) -> Option<String> {
    let (mut closer, mut opened) = (None, 0);
    let end = pending.char_indices().find(|&(at, c)| {
        match (closer, c) {
            (None, ';') => return true,
            (None, '\'' | '"') => closer = Some(c),
            (None, '-') if pending[at..].starts_with("--") => closer = Some('\n'),
            (None, '/') if pending[at..].starts_with("/*") => (closer, opened) = (Some('*'), at),
            (Some('*'), '/') if at > opened + 2 && pending[..at].ends_with('*') => closer = None,
            (Some('*'), _) => {}
            _ if closer == Some(c) => closer = None,
            _ => {}
        }
        false
    });
    let (end, _) = end?;
    Some(pending.drain(..=end).collect())
}

fn is_blank(sql: &str) -> bool {
    sql.lines().map(|line| line.trim().trim_start_matches(';')).all(|line| line.is_empty() || line.starts_with("--"))
}

/// A script stops at its first error.
async fn run_script(source: &Source, output: OutputArgs) -> anyhow::Result<()> {
    let mut pending = block_in_place(|| io::read_to_string(stdin()))? + "\n;";
    while let Some(sql) = take_query(&mut pending) {
        if !is_blank(&sql) {
            answer(source, output, &sql).await?;
        }
    }
    anyhow::ensure!(pending.is_empty(), "the last query has a quote that is never closed");
    Ok(())
}

pub(super) async fn run(source: &Source, output: OutputArgs) -> anyhow::Result<Status> {
    if !stdin().is_terminal() || !stderr().is_terminal() {
        return run_script(source, output).await.map(|()| Status::Done);
    }
    note(GREETING);
    let (mut history, mut pending) = (Lines::load(), String::new());
    // While this listens, Ctrl-C does not end the process.
    let _interrupts = signal(SignalKind::interrupt())?;
    loop {
        let prompt = if is_blank(&pending) { "tepui> " } else { "  ...> " };
        let read = block_in_place(|| {
            Input::<String>::with_theme(&Bare)
                .with_prompt(prompt)
                .allow_empty(true)
                .history_with(&mut history)
                .interact_text()
        });
        match read.map_err(io::Error::from) {
            Ok(line) if is_blank(&pending) && is_farewell(&line) => return Ok(Status::Done),
            Ok(line) => pending += &(line + "\n"),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {
                note("");
                if is_blank(&std::mem::take(&mut pending)) {
                    return Ok(Status::Done);
                }
            }
            Err(error) => return Err(error.into()),
        }
        while let Some(sql) = take_query(&mut pending) {
            let mut interrupt = signal(SignalKind::interrupt())?;
            let answered = tokio::select! {
                answered = answer(source, output, &sql), if !is_blank(&sql) => answered,
                _ = interrupt.recv(), if !is_blank(&sql) => Err(anyhow::anyhow!("the query was cancelled")),
                else => Ok(()),
            };
            if let Err(error) = answered {
                note_lines(&format!("error: {error:#}"));
            }
        }
    }
}
