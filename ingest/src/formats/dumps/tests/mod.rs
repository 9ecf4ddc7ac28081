//! The fixtures, and what the tests compare. `fixtures/dumps/README.md` says where each fixture came from.

mod java;
mod others;
mod pasted;
mod resaved;

use std::path::{Path, PathBuf};

use tepui_schemas::{Profile, Thread};

use crate::testing::read;

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/dumps")
}

fn fixture(name: &str) -> String {
    std::fs::read_to_string(folder().join(name)).unwrap()
}

/// The only dump in `text`.
fn dump(text: &str) -> Profile {
    let (mut profiles, _) = read(text);
    assert_eq!(profiles.len(), 1);
    profiles.remove(0)
}

/// Each as `waiter@site -> holder@site class`, sorted.
fn waits(profile: &Profile) -> Vec<String> {
    let known = |text: &Option<String>| text.clone().unwrap_or("?".into());
    let mut waits: Vec<_> = (profile.lock_waits.iter())
        .map(|wait| {
            let class = wait.lock_class.rsplit('.').next().unwrap();
            let [waiter, from, holder, site] =
                [&wait.waiter, &wait.waiter_site, &wait.holder, &wait.holder_site].map(known);
            format!("{waiter}@{from} -> {holder}@{site} {class}")
        })
        .collect();
    waits.sort();
    waits
}

fn thread<'a>(profile: &'a Profile, name: &str) -> &'a Thread {
    profile.threads.iter().find(|thread| thread.name == name).unwrap()
}

fn stack(thread: &Thread) -> Vec<&str> {
    thread.stack.names().collect()
}
