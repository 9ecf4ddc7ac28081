//! The little of `perf.data` that the agent must know before a recording is whole: whether it is, and which processes
//! it has named so far. Only recordings in this host's byte order are known, since no other is of its processes.

use std::fs::File;
use std::os::unix::fs::FileExt;

use foldhash::HashSet;

pub(crate) const MAGIC: [u8; 8] = u64::from_le_bytes(*b"PERFILE2").to_ne_bytes();
const PIPE_HEADER_BYTES: u64 = 16;
/// Where a file's header has its own size, and the offset and size of the records.
const HEADER_SIZE_AT: u64 = 8;
const DATA_OFFSET_AT: u64 = 40;
const DATA_SIZE_AT: u64 = 48;

/// A record starts with its type in 4 bytes, flags in 2 and its size in 2. These two go on with a process id.
const COMM: u32 = 3;
const FORK: u32 = 7;
/// These two are followed by data that their size leaves out.
const TRACING_DATA: u32 = 66;
const AUXTRACE: u32 = 71;
const RECORD_HEAD_BYTES: usize = 12;
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// As `-o -` prints it. Nothing marks its end.
    Pipe,
    /// perf writes the size of the records last, so it is 0 while perf runs, and stays 0 if perf is killed.
    Unfinished,
    Finished,
}

fn number_at(file: &File, offset: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| u64::from_ne_bytes(bytes))
}

/// `None` if it is no recording.
pub(super) fn form_of(file: &File) -> Option<Form> {
    number_at(file, 0).filter(|magic| magic.to_ne_bytes() == MAGIC)?;
    if number_at(file, HEADER_SIZE_AT) == Some(PIPE_HEADER_BYTES) {
        return Some(Form::Pipe);
    }
    let size = number_at(file, DATA_SIZE_AT).filter(|&size| size > 0);
    let end = size.and_then(|size| number_at(file, DATA_OFFSET_AT)?.checked_add(size));
    let length = file.metadata().map_or(0, |about| about.len());
    Some(if end.is_some_and(|end| end <= length) { Form::Finished } else { Form::Unfinished })
}

/// How far a growing recording has been searched for processes.
#[derive(Debug, Default)]
pub(crate) struct Search {
    next_record: Option<u64>,
}

impl Search {
    /// The processes that the records since the last call name. Those in compressed records are missed, but perf does
    /// not compress its list of the processes that were running when it started.
    pub(super) fn new_pids(&mut self, file: &File) -> HashSet<i32> {
        let first_record = || match form_of(file)? {
            Form::Pipe => Some(PIPE_HEADER_BYTES),
            _ => number_at(file, DATA_OFFSET_AT).filter(|&offset| offset > 0),
        };
        let (mut pids, mut chunk) = (HashSet::default(), vec![0; CHUNK_BYTES]);
        self.next_record = self.next_record.or_else(first_record);
        while let Some(start) = self.next_record
            && let Ok(length @ RECORD_HEAD_BYTES..) = file.read_at(&mut chunk, start)
        {
            let mut at = 0;
            while let Some(&[a, b, c, d, _, _, e, f, ref first @ ..]) =
                chunk[..length].get(at..).and_then(<[u8]>::first_chunk::<RECORD_HEAD_BYTES>)
            {
                let (kind, size) = (u32::from_ne_bytes([a, b, c, d]), usize::from(u16::from_ne_bytes([e, f])));
                if size < 8 {
                    // A hole that perf has yet to fill, or damage, which the reader will report.
                    return pids;
                }
                match kind {
                    COMM | FORK => drop(pids.insert(i32::from_ne_bytes(*first))),
                    TRACING_DATA | AUXTRACE => at += u32::from_ne_bytes(*first) as usize,
                    _ => {}
                }
                at += size;
                self.next_record = Some(start.saturating_add(at as u64));
            }
        }
        pids
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn record(kind: u32, size: u16, first: i32) -> Vec<u8> {
        let mut bytes = [&kind.to_ne_bytes()[..], &[0; 2], &size.to_ne_bytes(), &first.to_ne_bytes()].concat();
        bytes.resize(size.into(), 0);
        bytes
    }

    #[test]
    fn each_process_is_found_once_wherever_the_recording_is_cut_as_it_grows() {
        let head = [MAGIC, PIPE_HEADER_BYTES.to_ne_bytes()].concat();
        let traced = [record(TRACING_DATA, 16, 24), record(COMM, 24, 99)].concat();
        let whole =
            [head, record(COMM, 24, 7), record(9, 40, 98), record(68, 8, 0), traced, record(FORK, 32, 8)].concat();
        for cut in 0..whole.len() {
            let (mut file, mut search, mut found) = (tempfile::tempfile().unwrap(), Search::default(), Vec::new());
            for part in [&whole[..cut], &whole[cut..]] {
                file.write_all(part).unwrap();
                found.extend(search.new_pids(&file));
            }
            found.sort_unstable();
            assert_eq!(found, [7, 8], "cut at {cut}");
        }
    }

    #[test]
    fn a_file_is_finished_once_it_holds_the_records_that_its_header_counts() {
        let form = |data_size: u64| {
            let mut file = tempfile::tempfile().unwrap();
            let numbers = [104, 0, 0, 0, 56, data_size, 0].map(u64::to_ne_bytes);
            file.write_all(&[&MAGIC, numbers.as_flattened()].concat()).unwrap();
            form_of(&file).unwrap()
        };
        assert_eq!(
            [0, 8, 9, u64::MAX].map(form),
            [Form::Unfinished, Form::Finished, Form::Unfinished, Form::Unfinished]
        );
    }
}
