//! The web UI in a browser. The flows are in `web/tests`, and start their own servers from the built binary.

use std::process::Command;

use crate::support::{Ran, fixture};

#[test]
fn every_flow_works_in_chromium() {
    let mut suite = Command::new("npm");
    suite.arg("test").current_dir(fixture("web")).env("TEPUI_TEST_BINARY", env!("CARGO_BIN_EXE_tepui"));
    let ran = Ran::of(&mut suite, b"");
    assert_eq!(ran.status, 0, "the suite needs `npm ci --prefix web`, and chromium\n{}\n{}", ran.stdout, ran.stderr);
}
