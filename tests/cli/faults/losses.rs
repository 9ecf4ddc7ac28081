//! What Kafka itself loses is recorded and alerts, and what it still has is stored.

use std::path::Path;

use serde_json::json;

use super::kafka::{Kafka, TOPIC};
use crate::support::{Scratch, Server, eventually, run};

const LOST: &str = "tepui_lost_offsets_total";
const RESETS: &str = "tepui_log_resets_total";

struct Cluster {
    broker: Kafka,
    scratch: Scratch,
}

impl Cluster {
    fn start() -> Self {
        let scratch = Scratch::new();
        Self { broker: Kafka::new(Path::new(&scratch.path("")), 1), scratch }
    }

    fn aggregator(&self) -> Server {
        let (store, broker) = (self.scratch.path("store"), self.broker.address());
        let arguments = ["--role", "aggregate,query", "--store", &store, "--kafka", &broker, "--kafka-topic", TOPIC];
        Server::start(&arguments)
    }

    /// One record for each weight, all in one partition.
    fn send(&self, weights: &[u32]) {
        for weight in weights {
            let file = self.scratch.write(&format!("{weight}.folded"), format!("m;f {weight}\n"));
            let broker = self.broker.address();
            eventually(|| {
                let ran = run(&["ingest", &file, "--host", "a", "--kafka", &broker, "--kafka-topic", TOPIC]);
                if ran.status == 0 { Ok(()) } else { Err(ran) }
            });
        }
    }

    fn warnings(&self) -> Vec<String> {
        let said = run(&["verify", "--store", &self.scratch.path("store")]).ok().stderr;
        said.lines().filter(|line| line.contains("warning")).map(String::from).collect()
    }
}

#[track_caller]
fn await_total(server: &Server, total: u32) {
    server.await_rows("SELECT sum(value) FROM samples", &json!([[total]]));
}

#[track_caller]
fn await_metric(server: &Server, name: &str, want: f64) {
    eventually(|| Some(server.metric(name)).filter(|got| *got != want).map_or(Ok(()), |got| Err((name, got))));
}

#[test]
fn a_partition_that_is_cut_back_and_grows_past_the_stored_offset_is_read_again() {
    let cluster = Cluster::start();
    cluster.send(&[1]);
    let settings = ["cleanup.policy=delete", "min.insync.replicas=1", "unclean.leader.election.enable=false"];
    assert_eq!(cluster.broker.topic_settings(), settings);
    let one_record = cluster.broker.segments();
    cluster.send(&[2, 4]);
    let aggregator = cluster.aggregator();
    await_total(&aggregator, 7);
    aggregator.stop();

    cluster.broker.cut_back(&one_record);
    cluster.send(&[8, 16, 32]);
    let aggregator = cluster.aggregator();
    await_total(&aggregator, 63);
    await_metric(&aggregator, RESETS, 1.0);
    assert_eq!(aggregator.metric(LOST), 1.0);
    aggregator.stop();

    let aggregator = cluster.aggregator();
    cluster.send(&[64]);
    await_total(&aggregator, 127);
    let warnings = cluster.warnings();
    assert!(matches!(&warnings[..], [only] if only.contains("cut back") && only.contains("3 to 0")), "{warnings:?}");
}

#[test]
fn a_recreated_topic_is_a_loss_if_it_had_or_may_have_had_unread_records() {
    let cluster = Cluster::start();
    cluster.send(&[1]);
    let aggregator = cluster.aggregator();
    await_total(&aggregator, 1);
    aggregator.stop();

    // No aggregator sees the end of this topic.
    cluster.send(&[2]);
    cluster.broker.delete_topic();
    let aggregator = cluster.aggregator();
    await_metric(&aggregator, RESETS, 1.0);
    cluster.send(&[4]);
    await_total(&aggregator, 5);
    aggregator.stop();

    // This one sees two records that it cannot store, since its store is away.
    let aggregator = cluster.aggregator();
    await_metric(&aggregator, "tepui_assigned_partitions", 8.0);
    let (samples, aside) = (cluster.scratch.path("store/samples"), cluster.scratch.path("aside"));
    std::fs::rename(&samples, &aside).unwrap();
    std::fs::write(&samples, "").unwrap();
    cluster.send(&[8, 16]);
    await_metric(&aggregator, "tepui_lag_records", 2.0);
    cluster.broker.delete_topic();
    eventually(|| Some(aggregator.metric(LOST)).filter(|lost| *lost >= 2.0).ok_or("no loss is counted"));
    std::fs::remove_file(&samples).unwrap();
    std::fs::rename(&aside, &samples).unwrap();
    cluster.send(&[32]);
    await_total(&aggregator, 37);

    let warnings = cluster.warnings();
    assert!(warnings[0].contains("may have held unread records"), "{warnings:?}");
    assert!(warnings[1].contains("dropped unread records from offset 1 to 3"), "{warnings:?}");
}
