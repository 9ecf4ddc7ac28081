//! The processes under test, in either topology, and the check of their answers against the ledger.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::thread;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::kafka::{Kafka, TOPIC};
use super::load::Load;
use super::node::{HTTP, Node, Variables, tepui, tepui_or};
use super::uploads::{DEFAULT_TENANT, OTHER_TENANT, TENANT_HEADER, Total, Totals};
use crate::support::{Ran, eventually, fresh_name, s3_variables};

/// Short timeouts, so that evictions and refusals come quickly.
pub(super) const KAFKA_OPTIONS: &str = "session.timeout.ms=2000\nheartbeat.interval.ms=200\nmessage.timeout.ms=3000\ntopic.metadata.refresh.interval.ms=1000";

/// The `samples` table reads raw blocks, and `top` reads rollups where there are any.
pub(super) const TOTALS: &str = "
    WITH weights AS (SELECT service, sum(value) AS weight, sum(value) FILTER (WHERE type = 'cpu') AS cpu
                     FROM samples GROUP BY 1),
         marks AS (SELECT service, sum(CAST(regexp_replace(name || array_to_string(stack, ''), '[^0-9]', '', 'g')
                                            AS BIGINT)) AS marks FROM threads GROUP BY 1),
         waits AS (SELECT service, count(*) AS waits FROM lock_waits GROUP BY 1)
    SELECT p.service, profiles, CAST(weight AS BIGINT) AS weight, CAST(cpu AS BIGINT) AS cpu,
           CAST(total AS BIGINT) AS top, coalesce(marks, 0) AS marks, coalesce(waits, 0) AS waits
    FROM (SELECT service, count(*) AS profiles FROM profiles GROUP BY 1) p
    FULL JOIN weights ON weights.service = p.service
    FULL JOIN marks ON marks.service = p.service
    FULL JOIN waits ON waits.service = p.service
    FULL JOIN top('type=cpu', 'service') ON name = p.service";
pub(super) const COMMITS: &str = "tepui_commits_total";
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
    /// One process with every role, or else ingest, two aggregators, two compactors and query.
    pub(super) nodes: Vec<Node>,
    pub(super) load: Load,
    pub(super) kafka: Option<Kafka>,
    pub(super) random: StdRng,
    pub(super) poison_records: u64,
    variables: Variables,
    folder: Folder,
}

pub(super) fn totals_of(tenant: &'static str, rows: &Value) -> Totals {
    let total = |row: &Value| {
        assert_eq!(row["cpu"], row["top"], "`samples` and `top` disagree: {rows}");
        let number = |column: &str| row[column].as_u64().unwrap_or_else(|| panic!("the tables disagree: {rows}"));
        let [profiles, weight, marks, waits] = ["profiles", "weight", "marks", "waits"].map(number);
        ((tenant, row["service"].as_str().unwrap().into()), Total { profiles, weight, marks, waits })
    };
    rows.as_array().unwrap().iter().map(total).collect()
}

impl Rig {
    /// Runs `release` if one is given, and otherwise today's build.
    pub(super) fn embedded(seed: u64, release: Option<&Path>) -> Self {
        let folder = Folder(tempfile::tempdir().unwrap());
        let variables = vec![("TEPUI_STORE", folder.0.path().join("store").display().to_string())];
        Self::start(seed, folder, None, release, variables, &[("all", "ingest,aggregate,compact,query")])
    }

    pub(super) fn cluster(seed: u64, release: Option<&Path>, brokers: usize) -> Self {
        let folder = Folder(tempfile::tempdir().unwrap());
        let variables = [s3_variables(), vec![("TEPUI_STORE", format!("s3://tepui/{}", fresh_name()))]].concat();
        let kafka = Kafka::new(folder.0.path(), brokers);
        // The release would give it one replica.
        if release.is_some() {
            kafka.create_topic();
        }
        let nodes = ["ingest", "aggregate-a", "aggregate-b", "compact-a", "compact-b", "query"];
        let nodes = nodes.map(|name| (name, name.split('-').next().unwrap()));
        Self::start(seed, folder, Some(kafka), release, variables, &nodes)
    }

    fn start(
        seed: u64,
        folder: Folder,
        kafka: Option<Kafka>,
        release: Option<&Path>,
        mut variables: Variables,
        nodes: &[(&str, &str)],
    ) -> Self {
        variables.push(owned(("TEPUI_TEST_UNFILED_CHANGES", "20")));
        let start = |(name, roles): &(&str, &str)| {
            Node::start(folder.0.path(), name, release.map(Path::to_owned), serving(&variables, kafka.as_ref(), roles))
        };
        let mut nodes: Vec<Node> = nodes.iter().map(start).collect();
        nodes.iter_mut().for_each(|node| drop(node.await_listening()));
        let load = Load::start(seed, nodes[0].address.clone());
        // The release knows no tenants.
        if release.is_none() {
            load.add_tenant();
        }
        load.await_acknowledgements(5);
        Self { nodes, load, kafka, random: StdRng::seed_from_u64(seed), poison_records: 0, variables, folder }
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.0.path()
    }

    pub(super) fn embedded_store(&self) -> PathBuf {
        self.folder().join("store")
    }

    pub(super) fn kafka(&self) -> &Kafka {
        self.kafka.as_ref().unwrap()
    }

    /// The places in `nodes` of the processes with that role.
    pub(super) fn places(&self, role: Role) -> Range<usize> {
        match role {
            _ if self.kafka.is_none() => 0..1,
            Role::Ingest => 0..1,
            Role::Aggregate => 1..3,
            Role::Compact => 3..5,
            Role::Query => 5..6,
        }
    }

    pub(super) fn pick(&mut self, role: Role) -> usize {
        let places = self.places(role);
        self.random.random_range(places)
    }

    /// The sum of a metric over the processes with that role.
    pub(super) fn metric(&self, role: Role, name: &str) -> u64 {
        self.nodes[self.places(role)].iter().map(|node| node.metric(name)).sum()
    }

    /// Waits for that many more commits, by any aggregator.
    #[track_caller]
    pub(super) fn await_commits(&self, count: u64) {
        let goal = self.metric(Role::Aggregate, COMMITS) + count;
        eventually(|| (self.metric(Role::Aggregate, COMMITS) >= goal).then_some(()).ok_or("too few commits"));
    }

    pub(super) fn node(&mut self, role: Role) -> &mut Node {
        let index = self.pick(role);
        &mut self.nodes[index]
    }

    pub(super) fn another_aggregator(&self) -> Node {
        Node::start(self.folder(), "aggregate-c", None, serving(&self.variables, self.kafka.as_ref(), "aggregate"))
    }

    pub(super) fn failpoint(&mut self, name: &str, chance: f64) -> Variables {
        let seed = self.random.random::<u64>().to_string();
        vec![("TEPUI_FAILPOINTS", format!("{name}:{chance}")), ("TEPUI_FAILPOINT_SEED", seed)]
    }

    /// Runs a command on the store.
    pub(super) fn run(&self, arguments: &[&str], extra: &Variables) -> Ran {
        Ran::of(&mut tepui(arguments, &[&self.variables[..], extra].concat()), b"")
    }

    pub(super) fn run_release(&self, release: &Path, arguments: &[&str]) -> Ran {
        Ran::of(&mut tepui_or(Some(release), arguments, &self.variables), b"")
    }

    pub(super) fn expect_all_alive(&mut self) {
        self.nodes.iter_mut().for_each(Node::expect_alive);
    }

    /// What the query node says that both tenants have stored.
    pub(super) fn stored(&self) -> Result<Totals, String> {
        let mut totals = Totals::new();
        for tenant in [DEFAULT_TENANT, OTHER_TENANT] {
            totals.extend(totals_of(tenant, &self.sql(tenant, TOTALS)?));
        }
        Ok(totals)
    }

    fn sql(&self, tenant: &str, sql: &str) -> Result<Value, String> {
        let url = self.nodes.last().unwrap().address.url()? + "/api/v1/sql";
        let request = HTTP.post(url).header(TENANT_HEADER, tenant).json(&json!({ "sql": sql }));
        let answer = request.send().map_err(|error| error.to_string())?;
        let (status, body) = (answer.status(), answer.json::<Value>().map_err(|error| error.to_string())?);
        assert!(!status.is_client_error(), "{sql}: {body}");
        if status.is_success() { Ok(body) } else { Err(body.to_string()) }
    }

    /// Holds the load, and waits until the store has exactly what was acknowledged. Too much fails at once.
    pub(super) fn settle(&self) -> Totals {
        let acknowledged = self.load.quiesce();
        eventually(|| {
            let stored = self.stored()?;
            let is_over = |(key, total): (_, &Total)| acknowledged.get(key).is_none_or(|most| total.exceeds(most));
            assert!(!stored.iter().any(is_over), "doubled: stored {stored:?}, acknowledged {acknowledged:?}");
            let is_whole = stored == acknowledged;
            is_whole.then_some(()).ok_or_else(|| format!("lost: stored {stored:?}, acknowledged {acknowledged:?}"))
        });
        acknowledged
    }

    pub(super) fn await_rejects(&self) {
        let want = json!([{ "rejects": self.poison_records }]);
        eventually(|| match self.sql(DEFAULT_TENANT, REJECTS)? {
            got if got == want => Ok(()),
            got => Err(got.to_string()),
        });
    }

    /// Checks once more with nothing running, so that nothing can still be on its way to being counted twice.
    pub(super) fn finish(mut self) -> String {
        let acknowledged = self.settle();
        self.nodes.iter_mut().for_each(Node::stop);
        let run = |arguments: &[&str]| self.run(arguments, &Variables::new()).ok();
        run(&["compact", "--grace", "0s"]);
        let verified = run(&["verify"]).stderr;
        assert!(!verified.contains("dropped unread") && !verified.contains("cut back"), "{verified}");
        let stored = [DEFAULT_TENANT, OTHER_TENANT].into_iter().flat_map(|tenant| {
            totals_of(tenant, &run(&["sql", TOTALS, "--tenant", tenant, "--format", "json"]).json())
        });
        assert_eq!(stored.collect::<Totals>(), acknowledged);
        assert_eq!(run(&["sql", REJECTS, "--format", "json"]).json(), json!([{ "rejects": self.poison_records }]));
        self.load.summary()
    }
}

fn serving(store: &Variables, kafka: Option<&Kafka>, roles: &str) -> Variables {
    let mut variables = store.clone();
    variables.extend([("TEPUI_ROLE", roles), ("TEPUI_FLUSH_INTERVAL", "200ms"), ("TEPUI_GRACE", "20s")].map(owned));
    if let Some(kafka) = kafka {
        variables.push(("TEPUI_KAFKA", kafka.address()));
        variables.extend([("TEPUI_KAFKA_TOPIC", TOPIC), ("TEPUI_KAFKA_OPTION", KAFKA_OPTIONS)].map(owned));
    }
    variables
}

fn owned((name, value): (&'static str, &str)) -> (&'static str, String) {
    (name, value.into())
}
