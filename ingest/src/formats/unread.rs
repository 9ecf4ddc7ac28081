//! Formats that we know but do not read, and what to do about each.

use crate::error::{Fault, Result};

/// The first bytes, what they mean, and the advice.
const KNOWN: &[(&[u8], &str, &str)] = &[
    (b"PERFILE2", "a perf.data recording", "convert it on the host that made it: perf script -i perf.data > perf.txt"),
    (b"Nettrace", "a .nettrace recording", "convert it: dotnet-trace convert --format speedscope FILE"),
    (
        b"JAVA PROFILE 1.0.",
        "an HPROF heap dump",
        "take a class histogram of the process instead: jcmd PID GC.class_histogram",
    ),
    (b"\0\x12portable heap dump", "an OpenJ9 heap dump", "take a class histogram instead: jcmd PID GC.class_histogram"),
    (b"\x14\0\0\0!FastSerialization.1", "a .gcdump heap dump", "convert it: dotnet-gcdump report FILE > heap.txt"),
    (
        b"MDMP\x93\xa7",
        "a minidump",
        "print its threads: dotnet-dump analyze FILE -c 'clrstack -all' -c syncblk -c exit",
    ),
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

/// Asked only of text that no format has taken.
pub(super) fn in_json(head: &str) -> Option<Fault> {
    let known = [
        ("\"traceEvents\"", "a Chrome trace", "open it in speedscope and export it, or record with node --cpu-prof"),
        ("\"selfSize\"", "a V8 heap profile", "open it in speedscope and export it"),
        ("\"node_fields\"", "a V8 heap snapshot", "open it in the Memory panel of Chrome's developer tools"),
    ];
    let start = head.trim_start().strip_prefix('{')?;
    known.into_iter().find(|(key, ..)| start.contains(key)).map(|(_, what, advice)| Fault::Unsupported { what, advice })
}
