//! Groups, retention, recreated topics, restarts, TLS and SCRAM, on a real broker.

use std::net::TcpListener;
use std::process::Command;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use tepui_log::{KafkaConfig, LogError, open_kafka};

use super::*;

pub(crate) fn new_topic(partitions: i32) -> KafkaConfig {
    let brokers =
        std::env::var("TEPUI_TEST_KAFKA").expect("set TEPUI_TEST_KAFKA to what `deploy/local-kafka start` prints");
    KafkaConfig { partitions, ..KafkaConfig::new(brokers, format!("test-{}", uuid::Uuid::new_v4())) }
}

fn client(config: &KafkaConfig) -> ClientConfig {
    ClientConfig::new().set("bootstrap.servers", &config.brokers).clone()
}

fn admin(config: &KafkaConfig) -> AdminClient<DefaultClientContext> {
    client(config).create().expect("admin client")
}

fn partition_zero(config: &KafkaConfig, offset: Offset) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(&config.topic, 0, offset).expect("offset");
    list
}

async fn append_patiently(log: &dyn Log, records: Vec<Record>) {
    let start = Instant::now();
    while let Err(error) = log.append(records.clone()).await {
        assert!(error.is_retryable() && start.elapsed() < PATIENCE, "{error}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

#[tokio::test]
async fn readers_share_the_partitions_and_take_over_from_one_that_leaves() {
    let log = open_kafka(new_topic(4)).unwrap();
    let (mut first, _) = reader_at(&*log, 0).await;
    let mut second = log.reader().await.unwrap();
    let ((_, mine), (_, theirs)) = tokio::join!(assignment(&mut *first), assignment(&mut *second));
    assert!(mine.len() == 2 && theirs.len() == 2 && !mine.iter().any(|partition| theirs.contains(partition)));
    second.close().await;
    assert_eq!(assignment(&mut *first).await.1, [0, 1, 2, 3]);
}

#[tokio::test]
async fn added_partitions_are_assigned() {
    let config = new_topic(1);
    let log = open_kafka(config.clone()).unwrap();
    let (mut reader, before) = reader_at(&*log, 0).await;
    admin(&config).create_partitions([&NewPartitions::new(&config.topic, 3)], &AdminOptions::new()).await.unwrap();
    assert_eq!(assignment(&mut *reader).await, (before, vec![0, 1, 2]));
}

#[tokio::test]
async fn a_recreated_topic_is_a_new_log() {
    let config = new_topic(1);
    let log = open_kafka(config.clone()).unwrap();
    log.append(records("a", &["old", "old"])).await.unwrap();
    let (mut reader, old) = reader_at(&*log, 0).await;
    read(&mut *reader, 2).await;
    admin(&config).delete_topics(&[&config.topic], &AdminOptions::new()).await.unwrap();
    while assignment(&mut *reader).await.0 == old {}

    append_patiently(&*log, records("a", &["new"])).await;
    let entries = loop {
        reader.seek([(0, 0)].into()).await.unwrap();
        if let Event::Entries(entries) = event(&mut *reader).await {
            break entries;
        }
    };
    assert_eq!((entries[0].offset, &entries[0].bytes[..]), (0, &b"new"[..]));
}

#[tokio::test]
async fn records_lost_to_retention_are_reported() {
    let config = new_topic(1);
    let log = open_kafka(config.clone()).unwrap();
    log.append(records("a", &["0", "1", "2", "3"])).await.unwrap();
    admin(&config).delete_records(&partition_zero(&config, Offset::Offset(3)), &AdminOptions::new()).await.unwrap();
    let (mut reader, _) = reader_at(&*log, 1).await;
    assert!(matches!(event(&mut *reader).await, Event::OutOfRange { partition: 0, wanted: 1, resumed: 3 }));
    assert_eq!(texts(&read(&mut *reader, 1).await), ["3"]);
}

#[tokio::test]
async fn a_seek_compares_the_record_before_it_unless_retention_took_that() {
    let config = new_topic(1);
    let log = open_kafka(config.clone()).unwrap();
    log.append(records("a", &["0", "1", "2"])).await.unwrap();
    let (mut reader, _) = reader_at(&*log, 0).await;
    let entries = read(&mut *reader, 3).await;
    let of = |offset: usize| [(0, entries[offset].fingerprint.unwrap())].into();

    reader.seek_after([(0, 2)].into(), of(1)).await.unwrap();
    assert_eq!(texts(&read(&mut *reader, 1).await), ["2"]);
    for (position, last_read) in [(2, of(0)), (4, of(2))] {
        reader.seek_after([(0, position)].into(), last_read).await.unwrap();
        reader.ends().await.unwrap();
        assert!(
            matches!(event(&mut *reader).await, Event::OutOfRange { wanted, resumed: 0, .. } if wanted == position)
        );
        assert_eq!(texts(&read(&mut *reader, 3).await), ["0", "1", "2"]);
    }

    admin(&config).delete_records(&partition_zero(&config, Offset::Offset(2)), &AdminOptions::new()).await.unwrap();
    reader.seek_after([(0, 2)].into(), of(1)).await.unwrap();
    assert_eq!(texts(&read(&mut *reader, 1).await), ["2"]);
}

#[tokio::test]
async fn lag_monitors_see_what_is_stored_and_not_what_is_read() {
    let config = new_topic(1);
    let log = open_kafka(config.clone()).unwrap();
    log.append(records("a", &["0", "1", "2"])).await.unwrap();
    let (mut reader, _) = reader_at(&*log, 0).await;
    read(&mut *reader, 3).await;
    reader.committed([(0, 2)].into()).await.unwrap();
    reader.close().await;
    let monitor: BaseConsumer = client(&config).set("group.id", format!("tepui-{}", config.topic)).create().unwrap();
    let copied = monitor.committed_offsets(partition_zero(&config, Offset::Invalid), PATIENCE).unwrap();
    assert_eq!(copied.elements()[0].offset(), Offset::Offset(2));
}

#[tokio::test]
async fn batches_that_race_the_creation_of_their_topic_are_all_stored() {
    let race = async |_| {
        let mut config = new_topic(4);
        config.options.push(("batch.num.messages".into(), "1".into()));
        let log = open_kafka(config).unwrap();
        let sent: Vec<String> = (0..400).map(|number| number.to_string()).collect();
        log.append(sent.iter().map(|text| record(text, text.as_str())).collect()).await.unwrap();
        let (mut reader, _) = reader_at(&*log, 0).await;
        let stored = reader.ends().await.unwrap().values().sum::<i64>();
        let stored = texts(&read(&mut *reader, stored as usize).await);
        assert_eq!(sent.iter().find(|text| !stored.contains(text)), None);
    };
    futures::future::join_all((0..6).map(race)).await;
}

#[test]
fn unsafe_and_unknown_options_are_refused_without_their_values() {
    for (name, value) in [("acks", "1"), ("request.required.acks", "0"), ("sasl.pasword", "hunter2")] {
        let config = KafkaConfig { options: vec![(name.into(), value.into())], ..new_topic(1) };
        let Err(LogError::Config(message)) = open_kafka(config) else { panic!("{name} was accepted") };
        assert!(message.contains(name) && !message.contains(value), "{message}");
    }
}

#[test]
fn logins_and_options_that_cannot_work_are_refused_at_once() {
    for (options, cause) in [
        ("security.protocol=SASL_SSL", "Kerberos"),
        ("security.protocol=SASL_SSL sasl.mechanism=AWS_MSK_IAM", "AWS IAM"),
        ("security.protocol=sasl_plaintext sasl.mechanisms=OAUTHBEARER", "sasl.oauthbearer.method=oidc"),
        ("max.in.flight=6", "max.in.flight"),
    ] {
        let options = options.split(' ').filter_map(|option| option.split_once('='));
        let options = options.map(|(name, value)| (name.into(), value.into())).collect();
        let Err(LogError::Config(message)) = open_kafka(KafkaConfig { options, ..new_topic(1) }) else {
            panic!("not refused for {cause}")
        };
        assert!(message.contains(cause), "{message}");
    }
}

/// A broker of this test's own, with TLS and SCRAM.
struct PrivateBroker {
    state: tempfile::TempDir,
    ports: [u16; 3],
}

impl PrivateBroker {
    fn start() -> Self {
        let sockets = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port"));
        let ports = sockets.map(|socket| socket.local_addr().expect("address").port());
        let broker = Self { state: tempfile::tempdir().expect("folder"), ports };
        assert!(broker.run(&["start", "--secure"]));
        broker
    }

    fn run(&self, arguments: &[&str]) -> bool {
        let names = ["PORT", "CONTROLLER_PORT", "SECURE_PORT"].map(|name| format!("TEPUI_LOCAL_KAFKA_{name}"));
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/local-kafka"))
            .args(arguments)
            .env("TEPUI_LOCAL_KAFKA_DIR", self.state.path())
            .envs(names.into_iter().zip(self.ports.map(|port| port.to_string())))
            .status()
            .is_ok_and(|status| status.success())
    }

    fn config(&self, changed: &[(&str, &str)]) -> KafkaConfig {
        let text = std::fs::read_to_string(self.state.path().join("client.properties")).expect("client options");
        let options = text.lines().filter_map(|line| line.split_once('=')).chain(changed.iter().copied());
        let options = options.map(|(name, value)| (name.into(), value.into())).collect();
        KafkaConfig { partitions: 1, options, ..KafkaConfig::new(format!("127.0.0.1:{}", self.ports[2]), "secure") }
    }
}

impl Drop for PrivateBroker {
    fn drop(&mut self) {
        self.run(&["stop"]);
    }
}

#[tokio::test]
async fn tls_and_scram_work_across_a_broker_restart() {
    let broker = PrivateBroker::start();
    let log = open_kafka(broker.config(&[])).unwrap();
    append_patiently(&*log, records("a", &["before"])).await;
    let (reader, before) = reader_at(&*log, 0).await;
    reader.close().await;

    let refusal = async |changed| open_kafka(broker.config(&[changed])).unwrap().ready().await.unwrap_err().to_string();
    let (password, trust) = tokio::join!(refusal(("sasl.password", "wrong")), refusal(("ssl.ca.location", "probe")));
    assert!(password.contains("Authentication failed"), "{password}");
    assert!(trust.contains("certificate"), "{trust}");

    assert!(broker.run(&["stop"]));
    assert!(log.ready().await.unwrap_err().is_retryable());
    assert!(broker.run(&["start", "--secure"]));
    append_patiently(&*log, records("a", &["after"])).await;
    let (mut reader, after) = reader_at(&*log, 0).await;
    assert_eq!(before, after);
    assert_eq!(texts(&read(&mut *reader, 2).await), ["before", "after"]);
    reader.close().await;
}
