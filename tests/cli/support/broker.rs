//! A Kafka broker of the test's own, which it may configure and kill.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use super::{Ran, fixture};

/// Killed when dropped.
pub(crate) struct Broker {
    pub(crate) folder: PathBuf,
    pub(crate) port: u16,
    pub(crate) controller_port: u16,
    /// For a second listener, if the settings ask for one.
    pub(crate) spare_port: u16,
    /// For `deploy/local-kafka` and the broker's JVM.
    pub(crate) variables: Vec<(&'static str, String)>,
}

impl Broker {
    /// Not started yet.
    pub(crate) fn new(folder: PathBuf) -> Self {
        // Below the ports that the system hands out, so that nothing takes them while the broker is down.
        let draws = std::iter::repeat_with(|| rand::random_range(20_000..32_000));
        let free: Vec<_> = draws.filter_map(|port| TcpListener::bind(("127.0.0.1", port)).ok()).take(3).collect();
        let [port, controller_port, spare_port] = [0, 1, 2].map(|index| free[index].local_addr().unwrap().port());
        Self { folder, port, controller_port, spare_port, variables: Vec::new() }
    }

    pub(crate) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    fn launcher(&self, verb: &str) {
        let mut launcher = Command::new(fixture("deploy/local-kafka"));
        launcher.arg(verb).env("TEPUI_LOCAL_KAFKA_DIR", &self.folder).envs(self.variables.iter().cloned());
        launcher.env("TEPUI_LOCAL_KAFKA_PORT", self.port.to_string());
        Ran::of(launcher.env("TEPUI_LOCAL_KAFKA_CONTROLLER_PORT", self.controller_port.to_string()), b"").ok();
    }

    /// A broker of a cluster is ready only once most of the others have started too.
    pub(crate) fn start(&self) {
        self.launcher("start");
    }

    /// With SIGTERM, on which a broker first hands over the partitions that it leads.
    pub(crate) fn stop(&self) {
        self.launcher("stop");
    }

    pub(crate) fn signal(&self, name: &str) {
        let process = fs::read_to_string(self.folder.join("pid")).unwrap();
        let sent = Command::new("kill").args(["-s", name, process.trim()]).status().unwrap();
        assert!(sent.success() || std::thread::panicking());
    }

    pub(crate) fn kill(&self) {
        self.signal("KILL");
        self.stop();
    }

    /// The Kafka jars that the broker runs on, once it has started.
    pub(crate) fn class_path(&self) -> String {
        let process = fs::read_to_string(self.folder.join("pid")).unwrap();
        let words = fs::read_to_string(format!("/proc/{}/cmdline", process.trim())).unwrap();
        words.split('\0').skip_while(|word| *word != "-cp").nth(1).unwrap().into()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if self.folder.join("pid").exists() {
            self.kill();
        }
    }
}
