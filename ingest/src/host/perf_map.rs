//! Names generated code by the file in which a JIT lists it, `/tmp/perf-PID.map`.
//!
//! The file does not say which process wrote it, and it outlives that process. So its mtime must fit the process's life.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use tepui_schemas::Timestamp;

use super::{Absence, HostFiles, RecordedHost, modified};

/// For clocks that were adjusted, or that drift apart.
const SLACK: Duration = Duration::from_secs(10);
const LINE_BYTES: u64 = 64 << 10;
/// The unit of times in `/proc`, on every architecture that perf supports.
const TICK: Duration = Duration::from_millis(10);

/// A process of a recording.
pub(crate) struct JitProcess<'a> {
    pub(crate) pid: i32,
    pub(crate) started_after: Option<Timestamp>,
    /// It had started by then.
    pub(crate) seen_by: Timestamp,
    pub(crate) ended_by: Option<Timestamp>,
    pub(crate) host: RecordedHost<'a>,
}

impl HostFiles {
    /// The symbol of each of `addresses`, which are in order.
    pub(crate) fn jit_symbols(&self, process: &JitProcess, addresses: &[u64]) -> Result<Vec<Option<Rc<str>>>, Absence> {
        if process.host.is_this() == Some(false) {
            return Err(Absence::OtherHost);
        }
        let (pid, boot) = (process.pid, self.boot());
        let mut path = PathBuf::from(format!("/tmp/perf-{pid}.map"));
        let mut earliest =
            process.started_after.or(boot.filter(|&boot| boot < process.seen_by)).map(|it| it.minus(SLACK));
        let mut latest = process.ended_by.map(|time| time.plus(SLACK));
        match boot.zip(start_after_boot(pid)).map(|(boot, after)| boot.plus(after)) {
            Some(successor) if successor > process.seen_by.plus(SLACK) => {
                latest = Some(latest.map_or(successor, |it| it.min(successor)))
            }
            Some(started) => {
                earliest = earliest.max(Some(started.minus(SLACK)));
                // In a container, it has another /tmp and knows itself by another id.
                let inside =
                    PathBuf::from(format!("/proc/{pid}/root/tmp/perf-{}.map", innermost_pid(pid).unwrap_or(pid)));
                path = if inside.exists() { inside } else { path };
            }
            None => {}
        }
        // Anyone can write to /tmp, so a link is not followed.
        let about = fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file).ok_or(Absence::NoPerfMap)?;
        let written = modified(&about);
        if earliest.is_some_and(|earliest| written < earliest) || latest.is_some_and(|latest| written > latest) {
            return Err(Absence::OtherPerfMap);
        }
        let unreadable = |error| Absence::Unreadable(format!("{}: {error}", path.display()));
        File::open(&path).and_then(|file| look_up(file.take(about.len()), addresses)).map_err(unreadable)
    }
}

/// A later line wins, since a JIT puts new code where it has freed old.
fn look_up(map: impl Read, addresses: &[u64]) -> std::io::Result<Vec<Option<Rc<str>>>> {
    let (mut map, mut line, mut symbols) = (BufReader::new(map), Vec::new(), vec![None; addresses.len()]);
    while map.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        // A line with no end is too long, or is still being written.
        if !line.ends_with(b"\n") {
            map.skip_until(b'\n')?;
        } else if let Some((start, size, symbol)) = parse_line(&String::from_utf8_lossy(&line)) {
            let [from, to] = [start, start.saturating_add(size)].map(|end| addresses.partition_point(|&it| it < end));
            if from < to {
                symbols[from..to].fill(Some(Rc::from(symbol)));
            }
        }
        line.clear();
    }
    Ok(symbols)
}

// 3ef414c0 398 JS:*fib /app/main.js:12:3
// 0x00007f1c5d3a1b20 0x0000000000000148 long Shop.total(int)
fn parse_line(line: &str) -> Option<(u64, u64, &str)> {
    let number = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.trim().split_once(' ')?;
    let (size, symbol) = rest.trim_start().split_once(' ')?;
    Some((number(start)?, number(size)?, symbol))
}

/// Of the process that has this id now.
fn start_after_boot(pid: i32) -> Option<Duration> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let ticks: u64 = String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
    Some(TICK.mul_f64(ticks as f64))
}

fn innermost_pid(pid: i32) -> Option<i32> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("NSpid:"))?.split_whitespace().last()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_lines_win_and_an_unfinished_one_is_not_used() {
        let map = "1000 100 old\n0x0000000000001080 0x10 long Shop.total(int)\nnoise\n2000 10 half a na";
        let found = look_up(map.as_bytes(), &[0xfff, 0x1000, 0x1085, 0x10ff, 0x1100, 0x2001]).unwrap();
        let found = Vec::from_iter(found.iter().map(|symbol| symbol.as_deref().unwrap_or("-")));
        assert_eq!(found, ["-", "old", "long Shop.total(int)", "old", "-", "-"]);
    }
}
