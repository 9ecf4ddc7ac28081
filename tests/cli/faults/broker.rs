//! A Kafka broker of the test's own, which it may kill.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use futures::executor::block_on;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, ConfigSource, NewPartitions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;

use super::node::{read, signal};
use crate::support::{eventually, fixture};

pub(super) const TOPIC: &str = "faults";
const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Broker {
    folder: PathBuf,
    ports: [u16; 2],
}

impl Broker {
    pub(super) fn new(folder: &Path) -> Self {
        // Below the ports that the system hands out, so that nothing takes them while the broker is down.
        let draws = std::iter::repeat_with(|| rand::random_range(20_000..32_000));
        let free: Vec<_> = draws.filter_map(|port| TcpListener::bind(("127.0.0.1", port)).ok()).take(2).collect();
        let ports = [0, 1].map(|index| free[index].local_addr().unwrap().port());
        drop(free);
        let broker = Self { folder: folder.join("broker"), ports };
        broker.start();
        broker
    }

    pub(super) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.ports[0])
    }

    fn launcher(&self, verb: &str) -> Output {
        Command::new(fixture("deploy/local-kafka"))
            .arg(verb)
            .env("TEPUI_LOCAL_KAFKA_DIR", &self.folder)
            .env("TEPUI_LOCAL_KAFKA_PORT", self.ports[0].to_string())
            .env("TEPUI_LOCAL_KAFKA_CONTROLLER_PORT", self.ports[1].to_string())
            .output()
            .unwrap()
    }

    pub(super) fn start(&self) {
        let started = self.launcher("start");
        assert!(started.status.success(), "{}", String::from_utf8_lossy(&started.stderr));
    }

    pub(super) fn signal(&self, name: &str) {
        signal(read(&self.folder.join("pid")).trim(), name);
    }

    pub(super) fn kill(&self) {
        self.signal("KILL");
        assert!(self.launcher("stop").status.success());
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        ClientConfig::new()
            .set("bootstrap.servers", self.address())
            .set("enable.metrics.push", "false")
            .create()
            .unwrap()
    }

    pub(super) fn partitions(&self) -> u64 {
        let admin = self.admin();
        eventually(|| {
            let metadata = admin.inner().fetch_metadata(None, TIMEOUT).map_err(|error| error.to_string())?;
            let topic = metadata.topics().iter().find(|topic| topic.name() == TOPIC);
            topic.map(|topic| topic.partitions().len() as u64).ok_or_else(|| String::from("the topic is missing"))
        })
    }

    /// Returns how many there are now, once an upload has reached a new one.
    pub(super) fn add_partitions(&self) -> u64 {
        let (admin, before) = (self.admin(), self.partitions() as i32);
        let more = NewPartitions::new(TOPIC, before as usize + 2);
        block_on(admin.create_partitions([&more], &options())).unwrap().remove(0).unwrap();
        let is_used =
            |partition| admin.inner().fetch_watermarks(TOPIC, partition, TIMEOUT).is_ok_and(|(_, end)| end > 0);
        eventually(|| (before..before + 2).find(|&partition| is_used(partition)).ok_or("the new partitions are empty"));
        before as u64 + 2
    }

    /// The settings that the topic has of its own, as `name=value`, in order.
    pub(super) fn topic_settings(&self) -> Vec<String> {
        let admin = self.admin();
        let described = block_on(admin.describe_configs([&ResourceSpecifier::Topic(TOPIC)], &options()));
        let entries = described.unwrap().remove(0).unwrap().entries.into_iter();
        let own = entries.filter(|entry| entry.source == ConfigSource::DynamicTopic);
        let mut settings: Vec<_> = own.map(|entry| format!("{}={}", entry.name, entry.value.unwrap())).collect();
        settings.sort();
        settings
    }

    /// Each partition's first segment, and its length.
    pub(super) fn segments(&self) -> Vec<(PathBuf, u64)> {
        let segment = |partition| self.folder.join(format!("data/{TOPIC}-{partition}/{:020}.log", 0));
        (0..self.partitions()).map(segment).map(|path| (path.clone(), fs::metadata(path).unwrap().len())).collect()
    }

    /// As when the power fails before the broker has synced: it comes back with only this much of each segment.
    pub(super) fn cut_back(&self, segments: &[(PathBuf, u64)]) {
        self.kill();
        for (path, length) in segments {
            fs::File::options().write(true).open(path).unwrap().set_len(*length).unwrap();
        }
        self.start();
    }

    pub(super) fn delete_topic(&self) {
        let admin = self.admin();
        block_on(admin.delete_topics(&[TOPIC], &options())).unwrap().remove(0).unwrap();
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT))
}

impl Drop for Broker {
    fn drop(&mut self) {
        if self.folder.join("pid").exists() {
            self.kill();
        }
    }
}
