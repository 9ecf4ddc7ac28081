//! Builds and records programs in a folder of its own, which is also their home.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;
use tepui_schemas::Profile;

use crate::formats::profiles::testing::samples;
use crate::{HostFiles, Options, Outcome, Reader, discover};

pub(super) const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/profiles/programs");
/// A sample for every 2 ms of CPU time.
pub(super) const RECORD: &str = "perf record -q --no-bpf-event -e cpu-clock -c 2000000";
pub(super) const PERIOD: f64 = 2e6;

pub(super) struct Lab(TempDir);

impl Lab {
    pub(super) fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With `shop.c` built as `shop`. Where perf cannot record, it says so and gives `None`, or fails in CI.
    pub(super) fn with_shop(flags: &str) -> Option<Self> {
        let lab = Self::empty();
        let tried = lab.command(&format!("{RECORD} -N -o /dev/null true")).output().unwrap();
        if !tried.status.success() {
            let cause = format!("perf cannot record here: {}", String::from_utf8_lossy(&tried.stderr));
            assert!(std::env::var_os("CI").is_none(), "{cause}");
            // The test harness would hide what `eprintln` writes.
            writeln!(std::io::stderr(), "SKIPPED: {cause}").unwrap();
            return None;
        }
        lab.build_shop(flags);
        Some(lab)
    }

    pub(super) fn build_shop(&self, flags: &str) {
        self.run(&format!("cc -O1 -g -pthread -Wl,--build-id {flags} -o shop {PROGRAMS}/shop.c"));
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(super) fn command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(self.0.path()).stdin(Stdio::null());
        command.env("HOME", self.0.path()).env("DEBUGINFOD_URLS", "").env("LC_ALL", "C");
        command
    }

    pub(super) fn run(&self, script: &str) -> String {
        let ran = self.command(script).output().unwrap();
        assert!(ran.status.success(), "{script}: {}", String::from_utf8_lossy(&ran.stderr));
        String::from_utf8_lossy(&ran.stdout).into_owned()
    }

    pub(super) fn options(&self) -> Options {
        Options {
            host_files: Some(HostFiles::with_home(Some(self.0.path()), Default::default())),
            ..Options::default()
        }
    }

    /// Records into `perf.data`, and reads that.
    pub(super) fn record(&self, arguments: &str) -> (Vec<Profile>, Outcome) {
        self.run(&format!("{RECORD} -o perf.data {arguments}"));
        self.read("perf.data")
    }

    pub(super) fn read(&self, name: &str) -> (Vec<Profile>, Outcome) {
        read_file(&self.path(name), &self.options())
    }
}

pub(super) fn read_file(path: &Path, options: &Options) -> (Vec<Profile>, Outcome) {
    let (source, mut profiles) = (discover(&[path.to_owned()]).next().unwrap().unwrap(), Vec::new());
    let outcome = Reader::new().read_source(&source, options, &mut |profile| {
        profiles.push(profile);
        ControlFlow::Continue(())
    });
    (profiles, outcome.unwrap())
}

/// The samples of each stack, as `root;leaf`.
pub(super) fn stacks(profiles: &[Profile]) -> BTreeMap<String, i64> {
    let mut stacks = BTreeMap::new();
    for (_, sample) in samples(profiles) {
        *stacks.entry(Vec::from_iter(sample.stack.names()).join(";")).or_default() += sample.count.unwrap();
    }
    stacks
}

/// Each part of `shop` gives about 50 samples.
#[track_caller]
pub(super) fn assert_has_part(profiles: &[Profile], frames: &str) {
    let stacks = stacks(profiles);
    let found: i64 = stacks.iter().filter(|(stack, _)| stack.contains(frames)).map(|(_, count)| count).sum();
    assert!(found >= 10, "{frames} has {found} samples in {stacks:#?}");
}

#[track_caller]
pub(super) fn assert_warns(outcome: &Outcome, words: &str) {
    assert!(outcome.warnings.iter().any(|warning| warning.contains(words)), "{words}: {:#?}", outcome.warnings);
}
