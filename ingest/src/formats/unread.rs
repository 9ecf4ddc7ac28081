//! Formats that we know but do not read, and what to do about each.

use super::starts_with_any;
use crate::error::{Fault, Result};

const CONVERT_TRACE: &str = "open it in speedscope and export it, or record with node --cpu-prof";
const CONVERT_GPERFTOOLS: &str = "convert it: go tool pprof -proto PROGRAM FILE > profile.pb.gz";

/// It lists the threads by name, and has a stack only for the one that crashed.
const CRASH_LOG: Fault = Fault::Unsupported {
    what: "a JVM crash log (hs_err)",
    advice: "it has no stacks or locks of the other threads, so print those from the core dump: \
             jhsdb jstack --exe JAVA --core CORE",
};
const CRASH_MARKS: &[&str] = &[
    "error has been detected by the Java Runtime Environment",
    "insufficient memory for the Java Runtime Environment",
    "Java Threads: ( => current thread )",
];

/// The first bytes, what they mean, and the advice.
const KNOWN: &[(&[u8], &str, &str)] = &[
    (b"2ELIFREP", "a perf recording of a big-endian host", "convert it there: perf script --header > app.perf"),
    (b"Nettrace", "a .nettrace recording", "convert it: dotnet-trace convert --format speedscope FILE"),
    (b"\0\x12portable heap dump", "an OpenJ9 heap dump", "take a class histogram instead: jcmd PID GC.class_histogram"),
    (b"\x14\0\0\0!FastSerialization.1", "a .gcdump heap dump", "convert it: dotnet-gcdump report FILE > heap.txt"),
    (
        b"MDMP\x93\xa7",
        "a minidump",
        "print its threads: dotnet-dump analyze FILE -c 'clrstack -all' -c syncblk -c exit",
    ),
    (b"\0\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", "a gperftools CPU profile", CONVERT_GPERFTOOLS),
    (b"BZh91AY&SY", "bzip2 data", "unpack it: bzip2 -dc FILE | tepui COMMAND -"),
    (b"\xfd7zXZ\0", "xz data", "unpack it: xz -dc FILE | tepui COMMAND -"),
    (b"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", "unpack it: 7z x FILE"),
];

pub(super) fn refuse(head: &[u8]) -> Result {
    if head.starts_with(b"\x7fELF") && head.get(16..18) == Some(&[4, 0]) {
        let advice = "print its threads: gdb PROGRAM CORE -batch -ex 'thread apply all bt', or jhsdb jstack for a JVM";
        return Err(Fault::Unsupported { what: "a core dump", advice });
    }
    match KNOWN.iter().find(|(magic, ..)| head.starts_with(magic)) {
        Some(&(_, what, advice)) => Err(Fault::Unsupported { what, advice }),
        None => Ok(()),
    }
}

/// Refuses what no text format should be offered: binary data, and a JVM's crash log.
pub(super) fn refuse_decoded(head: &[u8]) -> Result {
    let sample = &head[..head.len().min(4096)];
    // A log that was truncated under its writer starts with a run of zeros.
    let written = &sample[sample.iter().take_while(|&&byte| byte == 0).count()..];
    let count = |is_wanted: fn(&u8) -> bool| written.iter().copied().filter(is_wanted).count();
    if count(|&byte| byte.is_ascii_control() && !byte.is_ascii_whitespace() && byte != 0x1b) > 8 + written.len() / 16 {
        if count(|&byte| byte == 0).min(count(|byte| matches!(byte, b' '..=b'~'))) * 3 < written.len() {
            return Err(Fault::Unrecognised);
        }
        let advice = "if it is UTF-16 with no byte-order mark, give --encoding utf-16le or --encoding utf-16be";
        return Err(Fault::Unsupported { what: "text with zero bytes between its letters", advice });
    }
    // The same heading goes to the program's output, where a real dump may follow it.
    let has_sections = || memchr::memmem::find(head, b"---------------  T H R E A D  ---").is_some();
    if head.starts_with(b"#") && has_sections() { Err(CRASH_LOG) } else { Ok(()) }
}

/// The character that a text starts with, a mark in its head, what they mean, and the advice.
const KNOWN_TEXT: &[(char, &str, &str, &str)] = &[
    ('{', "\"traceEvents\"", "a Chrome trace", CONVERT_TRACE),
    ('[', "\"ph\":", "a Chrome trace", CONVERT_TRACE),
    ('{', "\"selfSize\"", "a V8 heap profile", "open it in speedscope and export it"),
    ('<', "<verbosegc version", "a GC log of IBM Java 5 or 6", "open it in GCViewer"),
];

/// Asked only of text that no format has taken.
pub(super) fn in_text(head: &str) -> Option<Fault> {
    let head = head.trim_start();
    // A log's lines can start with `[` too.
    let is_log = head.strip_prefix('[').is_some_and(|rest| !rest.trim_start().starts_with('{'));
    let known = KNOWN_TEXT.iter().find(|(first, mark, ..)| !is_log && head.starts_with(*first) && head.contains(mark));
    known.map(|&(_, _, what, advice)| Fault::Unsupported { what, advice })
}

/// The fault of a text with this head, should no dump be found further down.
pub(super) fn if_nothing_is_found(head: &str) -> Fault {
    if CRASH_MARKS.iter().any(|mark| head.contains(mark)) {
        return CRASH_LOG;
    }
    if !starts_with_any(head, &["heap profile: ", "--- mutex:", "--- contention"]) {
        return Fault::Unrecognised;
    }
    let advice = "fetch it without debug=1, or convert it: go tool pprof -proto PROGRAM FILE > profile.pb.gz";
    Fault::Unsupported { what: "a profile in pprof's old text form", advice }
}

#[cfg(test)]
mod tests {
    use crate::testing::error;

    #[test]
    fn a_known_file_is_named_with_what_to_do() {
        for (file, advice) in [
            (&b"heap profile: 1: 32 [1: 32] @ heap/1048576\n1: 32 [1: 32] @ 0x4a 0x4b\n"[..], "go tool pprof -proto"),
            (b"[\n{\"pid\":1,\"ph\":\"X\"}]", "a Chrome trace"),
            (b"<?xml version=\"1.0\" ?>\n<verbosegc version=\"1\">\n", "IBM Java 5 or 6"),
        ] {
            assert!(error(file).contains(advice), "{}", error(file));
        }
        assert!(!error(b"[info] sent {\"ph\":7}\n").contains("Chrome"));
    }
}
