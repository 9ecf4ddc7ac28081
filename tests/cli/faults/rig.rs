//! The processes under test, in either topology, and the check of their answers against the ledger.

use std::path::{Path, PathBuf};
use std::thread;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::broker::{Broker, TOPIC};
use super::load::{Load, Total, Totals};
use super::node::{HTTP, Node, Variables, tepui};
use crate::support::{Ran, eventually, fresh_name, s3_variables};

/// Short timeouts, so that evictions and refusals come quickly.
pub(super) const KAFKA_OPTIONS: &str = "session.timeout.ms=2000\nheartbeat.interval.ms=200\nmessage.timeout.ms=3000\ntopic.metadata.refresh.interval.ms=1000";

/// The `samples` table reads raw blocks, and `top` reads rollups where there are any.
pub(super) const TOTALS: &str = "
    SELECT service, profiles, CAST(weight AS BIGINT) AS weight, CAST(total AS BIGINT) AS top
    FROM (SELECT service, count(*) AS profiles FROM profiles GROUP BY 1)
    FULL JOIN (SELECT service AS sampled, sum(value) AS weight FROM samples GROUP BY 1) ON sampled = service
    FULL JOIN top('', 'service') ON name = service";
const REJECTS: &str = "SELECT count(*) AS rejects FROM rejects";

#[derive(Clone, Copy, Debug)]
pub(super) enum Role {
    Ingest,
    Aggregate,
    Compact,
    Query,
}

/// Kept, with every log in it, if the test fails.
struct Folder(TempDir);

impl Drop for Folder {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("the processes' logs are kept in {}", self.0.path().display());
        }
    }
}

/// Fields are dropped in this order.
pub(super) struct Rig {
    /// One process with every role, or else ingest, two aggregators, compact and query.
    pub(super) nodes: Vec<Node>,
    pub(super) load: Load,
    pub(super) broker: Option<Broker>,
    pub(super) random: StdRng,
    pub(super) poison_records: u64,
    variables: Variables,
    folder: Folder,
}

pub(super) fn totals_of(rows: &Value) -> Totals {
    let total = |row: &Value| {
        assert_eq!(row["weight"], row["top"], "`samples` and `top` disagree: {rows}");
        let number = |column: &str| row[column].as_u64().unwrap_or_else(|| panic!("the tables disagree: {rows}"));
        (row["service"].as_str().unwrap().into(), Total { profiles: number("profiles"), weight: number("weight") })
    };
    rows.as_array().unwrap().iter().map(total).collect()
}

impl Rig {
    pub(super) fn embedded(seed: u64) -> Self {
        let folder = Folder(tempfile::tempdir().unwrap());
        let variables = vec![("TEPUI_STORE", folder.0.path().join("store").display().to_string())];
        Self::start(seed, folder, None, variables, &[("all", "ingest,aggregate,compact,query")])
    }

    pub(super) fn cluster(seed: u64) -> Self {
        let folder = Folder(tempfile::tempdir().unwrap());
        let variables = [s3_variables(), vec![("TEPUI_STORE", format!("s3://tepui/{}", fresh_name()))]].concat();
        let broker = Broker::new(folder.0.path());
        let nodes = ["ingest", "aggregate-a", "aggregate-b", "compact", "query"];
        Self::start(seed, folder, Some(broker), variables, &nodes.map(|name| (name, name.split('-').next().unwrap())))
    }

    fn start(seed: u64, folder: Folder, broker: Option<Broker>, variables: Variables, nodes: &[(&str, &str)]) -> Self {
        let start = |(name, roles): &(&str, &str)| {
            Node::start(folder.0.path(), name, serving(&variables, broker.as_ref(), roles))
        };
        let mut nodes: Vec<Node> = nodes.iter().map(start).collect();
        nodes.iter_mut().for_each(|node| drop(node.await_listening()));
        let load = Load::start(seed, nodes[0].address.clone());
        load.await_acknowledgements(5);
        Self { nodes, load, broker, random: StdRng::seed_from_u64(seed), poison_records: 0, variables, folder }
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.0.path()
    }

    pub(super) fn embedded_store(&self) -> PathBuf {
        self.folder().join("store")
    }

    pub(super) fn broker(&self) -> &Broker {
        self.broker.as_ref().unwrap()
    }

    /// The place in `nodes` of a process with that role.
    pub(super) fn pick(&mut self, role: Role) -> usize {
        match role {
            _ if self.broker.is_none() => 0,
            Role::Ingest => 0,
            Role::Aggregate => self.random.random_range(1..=2),
            Role::Compact => 3,
            Role::Query => 4,
        }
    }

    pub(super) fn node(&mut self, role: Role) -> &mut Node {
        let index = self.pick(role);
        &mut self.nodes[index]
    }

    pub(super) fn another_aggregator(&self) -> Node {
        Node::start(self.folder(), "aggregate-c", serving(&self.variables, self.broker.as_ref(), "aggregate"))
    }

    pub(super) fn failpoint(&mut self, name: &str, chance: f64) -> Variables {
        let seed = self.random.random::<u64>().to_string();
        vec![("TEPUI_FAILPOINTS", format!("{name}:{chance}")), ("TEPUI_FAILPOINT_SEED", seed)]
    }

    /// Runs a command on the store.
    pub(super) fn run(&self, arguments: &[&str], extra: &Variables) -> Ran {
        Ran::of(&mut tepui(arguments, &[&self.variables[..], extra].concat()), b"")
    }

    pub(super) fn expect_all_alive(&mut self) {
        self.nodes.iter_mut().for_each(Node::expect_alive);
    }

    pub(super) fn sql(&self, sql: &str) -> Result<Value, String> {
        let url = self.nodes.last().unwrap().address.url()? + "/api/v1/sql";
        let answer = HTTP.post(url).json(&json!({ "sql": sql })).send().map_err(|error| error.to_string())?;
        let (status, body) = (answer.status(), answer.json::<Value>().map_err(|error| error.to_string())?);
        assert!(!status.is_client_error(), "{sql}: {body}");
        if status.is_success() { Ok(body) } else { Err(body.to_string()) }
    }

    /// Holds the load, and waits until the store has exactly what was acknowledged. Too much fails at once.
    pub(super) fn settle(&self) -> Totals {
        let acknowledged = self.load.quiesce();
        eventually(|| {
            let stored = totals_of(&self.sql(TOTALS)?);
            let is_over = |(service, total): (&String, &Total)| {
                acknowledged
                    .get(service)
                    .is_none_or(|most| total.weight > most.weight || total.profiles > most.profiles)
            };
            assert!(!stored.iter().any(is_over), "doubled: stored {stored:?}, acknowledged {acknowledged:?}");
            let is_whole = stored == acknowledged;
            is_whole.then_some(()).ok_or_else(|| format!("lost: stored {stored:?}, acknowledged {acknowledged:?}"))
        });
        acknowledged
    }

    pub(super) fn await_rejects(&self) {
        let want = json!([{ "rejects": self.poison_records }]);
        eventually(|| self.sql(REJECTS).and_then(|got| if got == want { Ok(()) } else { Err(format!("{got}")) }));
    }

    /// Checks once more with nothing running, so that nothing can still be on its way to being counted twice.
    pub(super) fn finish(mut self) -> String {
        let acknowledged = self.settle();
        self.nodes.iter_mut().for_each(Node::stop);
        let run = |arguments: &[&str]| self.run(arguments, &Variables::new()).ok();
        run(&["compact", "--grace", "0s"]);
        let verified = run(&["verify"]).stderr;
        assert!(!verified.contains("dropped unread") && !verified.contains("cut back"), "{verified}");
        assert_eq!(totals_of(&run(&["sql", TOTALS, "--format", "json"]).json()), acknowledged);
        assert_eq!(run(&["sql", REJECTS, "--format", "json"]).json(), json!([{ "rejects": self.poison_records }]));
        self.load.summary()
    }
}

fn serving(store: &Variables, broker: Option<&Broker>, roles: &str) -> Variables {
    let mut variables = store.clone();
    variables.extend([("TEPUI_ROLE", roles), ("TEPUI_FLUSH_INTERVAL", "200ms"), ("TEPUI_GRACE", "20s")].map(owned));
    if let Some(broker) = broker {
        variables.push(("TEPUI_KAFKA", broker.address()));
        variables.extend([("TEPUI_KAFKA_TOPIC", TOPIC), ("TEPUI_KAFKA_OPTION", KAFKA_OPTIONS)].map(owned));
    }
    variables
}

fn owned((name, value): (&'static str, &str)) -> (&'static str, String) {
    (name, value.into())
}
