//! Which of this host's files are used for a recording, and which are not.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use tepui_schemas::{FrameKind, Profile};

use super::lab::{Lab, assert_has_part, assert_warns, read_file, stacks};
use super::writer::{USER, Writer};
use crate::Options;
use crate::formats::profiles::testing::{samples, total};
use crate::testing::read_with;

const HOT: &str = "checkout;price;mix";

fn build_id_of_shop(profiles: &[Profile]) -> String {
    let mut frames = samples(profiles).flat_map(|(_, sample)| sample.stack.frames());
    frames.find(|frame| frame.name() == "[shop]").unwrap().parts().build_id.into()
}

#[test]
fn without_permission_no_file_is_used() {
    let Some(lab) = Lab::with_shop("") else { return };
    let (named, local) = lab.record("--call-graph dwarf ./shop main");
    let (profiles, outcome) = read_file(&lab.path("perf.data"), &Options::default());
    assert_has_part(&profiles, "[truncated];[shop]");
    assert!(samples(&profiles).flat_map(|(_, sample)| sample.stack.names()).all(|name| name.starts_with('[')));
    assert!(local.binaries.iter().any(|binary| binary.build_id == build_id_of_shop(&profiles)));
    assert_eq!(outcome.binaries, []);
    assert_warns(&outcome, "tepui ingest FILE --server URL");
    assert_eq!((profiles[0].id, total(&profiles, "cpu", "")), (named[0].id, total(&named, "cpu", "")));
}

#[test]
fn another_build_gives_no_names_but_perfs_copy_does() {
    let Some(lab) = Lab::with_shop("") else { return };
    lab.record("--call-graph dwarf ./shop main");
    lab.build_shop("-O0");
    assert_has_part(&lab.read("perf.data").0, HOT);

    lab.run("rm -r .debug");
    let (profiles, outcome) = lab.read("perf.data");
    assert_has_part(&profiles, "[truncated];[shop]");
    assert_warns(&outcome, "shop have no names: the file here is another build");
    assert_warns(&outcome, "% of the stacks are cut, since a DWARF call graph needs its binaries: /");
}

#[test]
fn with_no_build_id_a_file_must_be_unchanged() {
    let Some(lab) = Lab::with_shop("") else { return };
    assert_has_part(&lab.record("-B ./shop main").0, HOT);
    // As a build that is written over the old one, which keeps its inode.
    let binary = File::options().write(true).open(lab.path("shop")).unwrap();
    binary.set_modified(SystemTime::now() + Duration::from_secs(2)).unwrap();
    assert_warns(&lab.read("perf.data").1, "may not be the one that ran");

    lab.run("cp shop copy; mv copy shop; touch -d 2020-01-01 shop");
    let (profiles, outcome) = lab.read("perf.data");
    assert_warns(&outcome, "may not be the one that ran");
    assert_eq!(build_id_of_shop(&profiles), "");
}

#[test]
fn a_stripped_binary_keeps_its_addresses_until_its_debug_file_is_there() {
    let Some(lab) = Lab::with_shop("") else { return };
    lab.run("objcopy --only-keep-debug shop shop.debug; strip shop; objcopy --add-gnu-debuglink=shop.debug shop");
    lab.run("mv shop.debug kept");
    let (profiles, _) = lab.record("-N ./shop main");
    assert_eq!(build_id_of_shop(&profiles).len(), 40);

    lab.run("mkdir -p .debug; mv kept .debug/shop.debug");
    let (profiles, outcome) = lab.read("perf.data");
    assert_has_part(&profiles, HOT);
    let listed = outcome.binaries.iter().find(|binary| binary.path.ends_with("shop")).unwrap();
    assert!(listed.debug_path.as_ref().unwrap().ends_with(".debug/shop.debug"));

    lab.run("mv shop stripped");
    lab.build_shop("-O0");
    lab.run("mv shop .debug/shop.debug; mv stripped shop");
    assert_has_part(&lab.read("perf.data").0, "[shop]");
}

#[test]
fn a_running_program_is_found_after_its_file_is_deleted() {
    let Some(lab) = Lab::with_shop("") else { return };
    let start = "./shop main stay >/dev/null 2>&1 & echo $! > pid; until test -e staying; do sleep 0.05; done; rm shop";
    let (profiles, outcome) = lab.record(&format!("-B sh -c '{start}'"));
    lab.run("kill $(cat pid)");
    assert_has_part(&profiles, HOT);
    assert!(outcome.binaries.iter().any(|binary| binary.path.starts_with("/proc")));
}

#[test]
fn a_program_that_is_replaced_while_perf_runs_is_not_named_by_its_successor() {
    let Some(lab) = Lab::with_shop("-Dcheckout=renamed") else { return };
    lab.run("mv shop next");
    lab.build_shop("");
    let script = "./shop main rest rest; mv shop old; cp next shop; sleep 0.1";
    let (profiles, outcome) = lab.record(&format!("-k monotonic sh -c '{script}'"));
    assert_warns(&outcome, "may not be the one that ran");
    assert_eq!((build_id_of_shop(&profiles).as_str(), total(&profiles, "cpu", "renamed").1), ("", 0));

    lab.run("mv old shop");
    let (profiles, _) = lab.record("sh -c './shop main; mv shop old; mv next shop; ./shop main'");
    assert_has_part(&profiles, "[shop]");
    assert_has_part(&profiles, "renamed");
}

#[test]
fn a_pipe_or_a_device_in_a_recording_is_not_opened() {
    let lab = Lab::empty();
    lab.run("mkfifo pipe");
    let mut writer = Writer::new();
    for (start, path) in [(0x1000, lab.path("pipe").to_str().unwrap()), (0x2000, "/dev/urandom")] {
        writer.map(1, 0, start..start + 0x1000, 0, path, &[1; 20]).sample(1, 0, &[USER, start]);
    }
    let (profiles, outcome) = read_with(writer.pipe(), &lab.options());
    assert_eq!(Vec::from_iter(stacks(&profiles).into_keys()), ["[pipe]", "[urandom]"]);
    assert_warns(&outcome.unwrap(), "this host has no such file");
}

#[test]
fn the_kernel_of_another_boot_gives_no_names() {
    let Some(lab) = Lab::with_shop("") else { return };
    let kernel_names = |profiles: &[Profile]| {
        let frames = samples(profiles).flat_map(|(_, sample)| sample.stack.frames());
        frames.filter(|frame| frame.kind() == FrameKind::Kernel && frame.name() != "[kernel]").count()
    };
    // Only a privileged user gets any.
    let is_named = kernel_names(&lab.record("-N -g ./shop kernel").0) > 0;
    assert_eq!(is_named, lab.run("perf script -i perf.data -F ip,sym").contains("vfs_read"));

    let mut bytes = fs::read(lab.path("perf.data")).unwrap();
    let Some(path) = memchr::memmem::find(&bytes, b"[kernel.kallsyms]_text").filter(|_| is_named) else { return };
    // The address of `_text` comes just before the path.
    bytes[path - 5] ^= 1;
    let (profiles, outcome) = read_with(bytes, &lab.options());
    assert_eq!(kernel_names(&profiles), 0);
    assert_warns(&outcome.unwrap(), "another kernel or another boot");
}

#[test]
fn a_perf_map_must_be_from_the_life_of_its_process() {
    // No process has such an id, and no other test makes this map.
    let pid = 5_000_000 + std::process::id();
    let (lab, path) = (Lab::empty(), format!("/tmp/perf-{pid}.map"));
    fs::write(&path, "1000 100 Lshop/Cart;::total->Lshop/Item;::price\n").unwrap();
    let now = SystemTime::now();
    let read = |recorded_ago: u64, written_ago: u64| {
        let time =
            (now - Duration::from_secs(recorded_ago)).duration_since(SystemTime::UNIX_EPOCH).unwrap().as_nanos() as u64;
        File::open(&path).unwrap().set_modified(now - Duration::from_secs(written_ago)).unwrap();
        let mut writer = Writer::new();
        writer.exec(pid, time, "java").map(pid, time, 0x1000..0x2000, 0, "//anon", &[]);
        writer.sample(pid, time, &[USER, 0x1010]).exit(pid, time);
        stacks(&read_with(writer.pipe(), &lab.options()).0).into_keys().next().unwrap()
    };
    let found = [read(600, 600), read(600, 1200), read(600, 0)];
    fs::remove_file(&path).unwrap();
    assert_eq!(found, ["shop.Cart.total;shop.Item.price", "[jit]", "[jit]"]);
}
