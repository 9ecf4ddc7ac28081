//! Decides, from what `/proc` shows, whether SIGQUIT would make a process listen for an attach.
//!
//! A mistake is costly. SIGQUIT ends most programs, among them many that catch it, as Go's and nginx do. OpenJ9
//! writes a javacore. A HotSpot JVM that will not attach prints every thread on the application's output.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;

use crate::process::Process;

/// Of a file of options or of counters.
const FILE_BYTES: u64 = 4 << 20;
const OPTION_VARIABLES: [&str; 3] = ["JAVA_TOOL_OPTIONS=", "JDK_JAVA_OPTIONS=", "_JAVA_OPTIONS="];
const OPTION_FILES: [&str; 3] = ["@", "-XX:Flags=", "-XX:VMOptionsFile="];
/// `jsvc` is Tomcat's and Hadoop's. Other launchers are known by `libjli.so`.
const LAUNCHERS: [&str; 2] = ["java", "jsvc"];

/// Why a process must not be signalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error("it is not a HotSpot JVM")]
    NotHotspot,
    #[error("no JVM in it awaits signals: there is none, or it is still starting, or it runs with -Xrs")]
    NotReady,
    #[error("it is stopped")]
    Stopped,
    #[error("it runs with -XX:+DisableAttachMechanism")]
    Disabled,
    #[error("a file of its options cannot be read, and may turn attaching off; run it with -XX:+StartAttachListener")]
    UnknownOptions,
    #[error("its JVM is inside another program, which SIGQUIT may end; run it with -XX:+StartAttachListener")]
    Embedded,
}

/// The files that a process has mapped.
pub(crate) struct Maps(String);

impl Maps {
    pub(crate) fn of(process: &Process) -> io::Result<Self> {
        process.read("maps").map(Self)
    }

    /// OpenJ9 has a `libjvm.so` too.
    pub(crate) fn has_hotspot(&self) -> bool {
        self.0.contains("/libjvm.so") && !self.0.contains("/libj9")
    }

    /// JDK 8 takes only its own user and group. The releases with modules that are in use take root too.
    pub(crate) fn admits_root(&self) -> bool {
        self.0.contains("/libjimage.so")
    }

    /// The name holds the JVM's id, so a forked child, which has the mapping and no JVM, finds none.
    fn counters_path(&self, own_pid: &str) -> Option<&str> {
        let paths = self.0.lines().filter_map(|line| line.get(line.find('/')?..));
        paths.filter(|path| path.contains("/hsperfdata_")).find(|path| path.rsplit('/').next() == Some(own_pid))
    }
}

/// What `jstat` reads. `-XX:-UsePerfData` and `-XX:+PerfDisableSharedMem` leave a JVM without them.
struct PerfCounters(Vec<u8>);

impl PerfCounters {
    /// A name follows its entry's header, whose last field is the distance from the header to the value.
    fn value(&self, name: &str) -> Option<&[u8]> {
        const HEADER_BYTES: usize = 20;
        let at = memchr::memmem::find(&self.0, format!("{name}\0").as_bytes())?;
        let header = at.checked_sub(HEADER_BYTES)?;
        let distance = u32::from_ne_bytes(*self.0[..at].last_chunk()?);
        self.0.get(header.checked_add(distance as usize)?..)?.get(..8)
    }

    fn has_started(&self) -> bool {
        self.value("sun.rt.createVmEndTime").is_some_and(|time| time != [0; 8])
    }

    fn can_attach(&self) -> Option<bool> {
        Some(self.value("sun.rt.jvmCapabilities")?.starts_with(b"1"))
    }
}

/// `path` is as the process would name it. Only a plain file is read, since the process chooses it.
fn read_file(process: &Process, path: &str) -> Option<Vec<u8>> {
    let path = process.path(&format!("{}/{path}", if path.starts_with('/') { "root" } else { "cwd" }));
    fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    let mut bytes = Vec::new();
    file.take(FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.flat_map(str::split_whitespace).map(|word| word.replace(['"', '\''], ""))
}

/// From the command line, the environment, and the files that those name.
struct JvmOptions {
    words: Vec<String>,
    is_whole: bool,
}

impl JvmOptions {
    fn of(process: &Process) -> io::Result<Self> {
        const MOST_FILES: usize = 64;
        let mut all: Vec<String> = process.read("cmdline")?.split('\0').map(String::from).collect();
        for variable in process.read("environ")?.split('\0') {
            all.extend(OPTION_VARIABLES.iter().filter_map(|name| variable.strip_prefix(name)).flat_map(words));
        }
        let (mut next, mut files, mut is_whole) = (0, 0, true);
        while let Some(word) = all.get(next) {
            next += 1;
            let Some(path) = OPTION_FILES.iter().find_map(|mark| word.strip_prefix(mark)) else { continue };
            files += 1;
            match (files <= MOST_FILES).then(|| read_file(process, path)).flatten() {
                Some(bytes) => all.extend(words(&String::from_utf8_lossy(&bytes))),
                None => is_whole = false,
            }
        }
        Ok(Self { words: all, is_whole })
    }

    /// A file given by `-XX:Flags` leaves the `-XX:` out.
    fn have(&self, flag: &str) -> bool {
        self.words.iter().any(|word| word.trim_start_matches("-XX:") == flag)
    }
}

/// All that the decision rests on.
struct ProcessFacts {
    maps: Maps,
    program: String,
    threads: Vec<String>,
    catches_quit: bool,
    is_stopped: bool,
    counters: PerfCounters,
    options: JvmOptions,
}

impl ProcessFacts {
    fn obstacle(&self) -> Option<Obstacle> {
        // The first thread takes signals. The second starts once the JVM has removed any old attach socket.
        let has_threads =
            ["Signal Dispatch", "Service Thread"].iter().all(|name| self.threads.iter().any(|thread| thread == name));
        // Early updates of JDK 8 leave their threads unnamed.
        let is_ready = has_threads
            || (self.counters.has_started() && !self.options.have("-Xrs") && !self.options.have("+ReduceSignalUsage"));
        if !self.maps.has_hotspot() {
            return Some(Obstacle::NotHotspot);
        }
        if !self.catches_quit || !is_ready {
            return Some(Obstacle::NotReady);
        }
        // Nothing shows whose handler a signal has, and a host program may have put its own over the JVM's.
        if !LAUNCHERS.contains(&self.program.as_str()) && !self.maps.0.contains("/libjli.so") {
            return Some(Obstacle::Embedded);
        }
        match self.counters.can_attach() {
            Some(false) => Some(Obstacle::Disabled),
            None if self.options.have("+DisableAttachMechanism") => Some(Obstacle::Disabled),
            None if !self.options.is_whole => Some(Obstacle::UnknownOptions),
            _ => self.is_stopped.then_some(Obstacle::Stopped),
        }
    }
}

/// Succeeds only for a process that may be sent SIGQUIT.
pub(crate) fn check(process: &Process) -> io::Result<()> {
    let (maps, status, program) = (Maps::of(process)?, process.status()?, fs::read_link(process.path("exe"))?);
    let counters = status.own_pid().and_then(|pid| read_file(process, maps.counters_path(pid)?));
    let facts = ProcessFacts {
        maps,
        program: program.file_name().unwrap_or_default().to_string_lossy().replace(" (deleted)", ""),
        threads: process.thread_names()?,
        catches_quit: status.catches_quit(),
        is_stopped: status.is_stopped(),
        counters: PerfCounters(counters.unwrap_or_default()),
        options: JvmOptions::of(process)?,
    };
    facts.obstacle().map_or(Ok(()), |obstacle| Err(io::Error::other(obstacle)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counters(end_time: u8, capabilities: &[u8; 8]) -> PerfCounters {
        let entry = |name: &str, value: &[u8]| {
            [&[0; 16], &(21 + name.len() as u32).to_ne_bytes()[..], name.as_bytes(), &[0], value].concat()
        };
        PerfCounters(
            [entry("sun.rt.createVmEndTime", &[end_time; 8]), entry("sun.rt.jvmCapabilities", capabilities)].concat(),
        )
    }

    fn obstacle(change: impl FnOnce(&mut ProcessFacts)) -> Option<Obstacle> {
        let mut facts = ProcessFacts {
            maps: Maps("7f00-7f01 r-xp 0 fe:00 1 /jdk/lib/server/libjvm.so\n".into()),
            program: "java".into(),
            threads: ["java", "Signal Dispatch", "Service Thread"].map(String::from).into(),
            catches_quit: true,
            is_stopped: false,
            counters: PerfCounters(Vec::new()),
            options: JvmOptions { words: Vec::new(), is_whole: true },
        };
        change(&mut facts);
        facts.obstacle()
    }

    #[test]
    fn only_a_started_hotspot_under_its_launcher_may_be_signalled() {
        assert_eq!(obstacle(|_| {}), None);
        assert_eq!(obstacle(|it| it.maps.0.push_str("/jdk/lib/libj9vm29.so")), Some(Obstacle::NotHotspot));
        assert_eq!(obstacle(|it| it.threads.truncate(2)), Some(Obstacle::NotReady));
        assert_eq!(obstacle(|it| it.catches_quit = false), Some(Obstacle::NotReady));
        assert_eq!(obstacle(|it| it.program = "python3".into()), Some(Obstacle::Embedded));
        assert_eq!(obstacle(|it| it.is_stopped = true), Some(Obstacle::Stopped));
        assert_eq!(obstacle(|it| it.options.is_whole = false), Some(Obstacle::UnknownOptions));
    }

    #[test]
    fn counters_speak_for_a_jvm_whose_threads_have_no_names() {
        let unnamed = |counters, options: &str| {
            obstacle(|it| {
                (it.threads, it.counters, it.options.words) = (Vec::new(), counters, words(options).collect())
            })
        };
        assert_eq!(unnamed(counters(1, b"11000000"), ""), None);
        assert_eq!(unnamed(counters(0, b"11000000"), ""), Some(Obstacle::NotReady));
        assert_eq!(unnamed(counters(1, b"11000000"), "-Xrs"), Some(Obstacle::NotReady));
        assert_eq!(unnamed(counters(1, b"01000000"), ""), Some(Obstacle::Disabled));
    }
}
