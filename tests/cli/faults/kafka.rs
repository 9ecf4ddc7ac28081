//! A Kafka cluster of the test's own, and what the test asks of it.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use futures::executor::block_on;
use rdkafka::ClientConfig;
use rdkafka::admin::{
    AdminClient, AdminOptions, ConfigSource, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;

use crate::support::{Broker, eventually};

pub(super) const TOPIC: &str = "faults";
const TIMEOUT: Duration = Duration::from_secs(60);
/// A frozen broker may be the one that is asked.
const METADATA_TIMEOUT: Duration = Duration::from_secs(3);

/// Each broker is a controller too, and its id is its place in `brokers`.
pub(super) struct Kafka {
    pub(super) brokers: Vec<Broker>,
}

#[derive(Debug)]
pub(super) struct Partition {
    /// -1 while there is none.
    pub(super) leader: i32,
    in_sync: usize,
}

impl Kafka {
    pub(super) fn new(folder: &Path, size: usize) -> Self {
        let mut brokers: Vec<_> = (0..size).map(|id| Broker::new(folder.join(format!("broker-{id}")))).collect();
        let voter = |(id, broker): (usize, &Broker)| format!("{id}@127.0.0.1:{}", broker.controller_port);
        let voters = brokers.iter().enumerate().map(voter).collect::<Vec<_>>().join(",");
        let cluster_id = format!("{:022x}", rand::random::<u64>());
        for (id, broker) in brokers.iter_mut().enumerate() {
            let settings = format!(
                "node.id={id}
                controller.quorum.voters={voters}
                offsets.topic.replication.factor={size}
                broker.heartbeat.interval.ms=500
                broker.session.timeout.ms=5000"
            );
            broker.variables =
                vec![("TEPUI_LOCAL_KAFKA_SETTINGS", settings), ("TEPUI_LOCAL_KAFKA_CLUSTER_ID", cluster_id.clone())];
        }
        let kafka = Self { brokers };
        kafka.start();
        kafka
    }

    pub(super) fn address(&self) -> String {
        self.brokers.iter().map(Broker::address).collect::<Vec<_>>().join(",")
    }

    pub(super) fn start(&self) {
        thread::scope(|scope| self.brokers.iter().for_each(|broker| drop(scope.spawn(|| broker.start()))));
    }

    pub(super) fn signal(&self, name: &str) {
        self.brokers.iter().for_each(|broker| broker.signal(name));
    }

    pub(super) fn kill(&self) {
        self.signal("KILL");
        self.brokers.iter().for_each(Broker::stop);
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        ClientConfig::new()
            .set("bootstrap.servers", self.address())
            .set("enable.metrics.push", "false")
            .create()
            .unwrap()
    }

    /// The topic's partitions, once `are_wanted` holds for them.
    #[track_caller]
    pub(super) fn await_partitions(&self, are_wanted: impl Fn(&[Partition]) -> bool) -> Vec<Partition> {
        eventually(|| {
            let metadata = self.admin().inner().fetch_metadata(None, METADATA_TIMEOUT);
            let metadata = metadata.map_err(|error| error.to_string())?;
            let topic = metadata.topics().iter().find(|topic| topic.name() == TOPIC).ok_or("the topic is missing")?;
            let partitions = topic.partitions().iter();
            let partitions: Vec<_> =
                partitions.map(|each| Partition { leader: each.leader(), in_sync: each.isr().len() }).collect();
            if are_wanted(&partitions) { Ok(partitions) } else { Err(format!("{partitions:?}")) }
        })
    }

    /// Waits until every broker has every record.
    #[track_caller]
    pub(super) fn await_in_sync(&self) -> Vec<Partition> {
        self.await_partitions(|all| all.iter().all(|each| each.leader >= 0 && each.in_sync == self.brokers.len()))
    }

    pub(super) fn partitions(&self) -> u64 {
        self.await_partitions(|all| !all.is_empty()).len() as u64
    }

    /// Returns how many there are now, once an upload has reached a new one.
    pub(super) fn add_partitions(&self) -> u64 {
        let (admin, before) = (self.admin(), self.partitions() as i32);
        let more = NewPartitions::new(TOPIC, before as usize + 2);
        block_on(admin.create_partitions([&more], &options())).unwrap().remove(0).unwrap();
        // A new client each time, since one that heard from a broker with the old count would keep that count.
        let is_used =
            |partition| self.admin().inner().fetch_watermarks(TOPIC, partition, TIMEOUT).is_ok_and(|(_, end)| end > 0);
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

    /// Each partition's first segment on the first broker, and its length.
    pub(super) fn segments(&self) -> Vec<(PathBuf, u64)> {
        let segment = |partition| self.brokers[0].folder.join(format!("data/{TOPIC}-{partition}/{:020}.log", 0));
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

    pub(super) fn create_topic(&self) {
        let (admin, topic) =
            (self.admin(), NewTopic::new(TOPIC, 8, TopicReplication::Fixed(self.brokers.len() as i32)));
        let in_sync = self.brokers.len().min(2).to_string();
        block_on(admin.create_topics([&topic.set("min.insync.replicas", &in_sync)], &options()))
            .unwrap()
            .remove(0)
            .unwrap();
    }

    pub(super) fn delete_topic(&self) {
        let admin = self.admin();
        block_on(admin.delete_topics(&[TOPIC], &options())).unwrap().remove(0).unwrap();
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT))
}
