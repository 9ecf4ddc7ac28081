//! Logins by OAuth, and the ACLs that the docs list, on a real broker that checks both.

use std::fs;
use std::process::Command;
use std::thread;

use serde_json::json;

use crate::support::{Broker, Daemon, Ran, Scratch, Server, certificates, command, eventually, fixture, free_port};

const TOPIC: &str = "guarded";
/// The first four are all that `docs/kafka.md` asks for. Each other user lacks one right.
const GRANTS: [&str; 7] = [
    "ingest WRITE TOPIC guarded",
    "aggregate READ TOPIC guarded",
    "aggregate READ GROUP tepui-guarded",
    "aggregate CREATE TOPIC guarded",
    "no-group READ TOPIC guarded",
    "no-read DESCRIBE TOPIC guarded",
    "no-read READ GROUP tepui-guarded",
];

/// Fields are dropped in this order.
struct Secured {
    broker: Broker,
    _issuer: Daemon,
    token_port: u16,
    authority: String,
    scratch: Scratch,
}

impl Secured {
    fn start() -> Self {
        let (scratch, keys_port, token_port) = (Scratch::new(), free_port(), free_port());
        let [authority, ..] = certificates(&scratch);
        let mut issuer = Command::new("python3");
        issuer.args([fixture("tests/cli/kafka_logins/issuer.py"), scratch.path("")]);
        let issuer = Daemon::start(issuer.args([keys_port, token_port].map(|port| port.to_string())), token_port);

        let mut broker = Broker::new(scratch.path("broker").into());
        let keys = format!("http://127.0.0.1:{keys_port}/keys");
        let (open, guarded, controller) = (broker.address(), broker.spare_port, broker.controller_port);
        let listeners = format!("PLAINTEXT://{open},OAUTH://127.0.0.1:{guarded}");
        let package = "org.apache.kafka.common.security.oauthbearer";
        // With `connections.max.reauth.ms`, the broker drops a connection whose token has expired.
        let settings = format!(
            "listeners={listeners},CONTROLLER://127.0.0.1:{controller}
            advertised.listeners={listeners}
            listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,OAUTH:SASL_PLAINTEXT
            listener.name.oauth.sasl.enabled.mechanisms=OAUTHBEARER
            listener.name.oauth.oauthbearer.sasl.jaas.config={package}.OAuthBearerLoginModule required;
            listener.name.oauth.oauthbearer.sasl.server.callback.handler.class=\
                {package}.OAuthBearerValidatorCallbackHandler
            sasl.oauthbearer.jwks.endpoint.url={keys}
            sasl.oauthbearer.jwt.validator.class={package}.BrokerJwtValidator
            sasl.oauthbearer.expected.audience=kafka
            sasl.oauthbearer.clock.skew.seconds=0
            connections.max.reauth.ms=3600000
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS"
        );
        let allowed = format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys}");
        broker.variables = vec![("TEPUI_LOCAL_KAFKA_SETTINGS", settings), ("JAVA_TOOL_OPTIONS", allowed)];
        broker.start();

        let mut grant = Command::new("java");
        grant.args(["-XX:TieredStopAtLevel=1", "-cp", &broker.class_path()]);
        Ran::of(grant.args([fixture("tests/cli/kafka_logins/Grant.java"), open]).args(GRANTS), b"").ok();
        Self { broker, _issuer: issuer, token_port, authority, scratch }
    }

    /// The lines of `changed` win over the user's right settings.
    fn login(&self, user: &str, changed: &str) -> [(&'static str, String); 3] {
        let Self { token_port, authority, .. } = self;
        let options = [
            "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.method=oidc",
            &format!("sasl.oauthbearer.client.id={user}\nsasl.oauthbearer.client.secret=secret-of-{user}"),
            &format!("sasl.oauthbearer.token.endpoint.url=https://127.0.0.1:{token_port}/token"),
            &format!("sasl.oauthbearer.scope=kafka\nhttps.ca.location={authority}\n{changed}"),
        ];
        let brokers = format!("127.0.0.1:{}", self.broker.spare_port);
        [
            ("TEPUI_KAFKA", brokers),
            ("TEPUI_KAFKA_TOPIC", TOPIC.into()),
            ("TEPUI_KAFKA_OPTION", options.join("\n").trim().into()),
        ]
    }

    fn serve(&self, user: &str, roles: &str) -> Server {
        let arguments = ["--role", roles, "--store", &self.scratch.path("store"), "--log-level", "debug"];
        Server::start_with(&arguments, &self.login(user, ""))
    }

    /// Each token, after its expiry in seconds.
    fn issued(&self) -> Vec<(i64, String)> {
        let lines = fs::read_to_string(self.scratch.path("issued")).unwrap();
        let parse = |line: &str| {
            let (expiry, token) = line.split_once(' ')?.1.split_once(' ')?;
            Some((expiry.parse().ok()?, token.into()))
        };
        lines.lines().filter_map(parse).collect()
    }

    #[track_caller]
    fn expect_no_secret_in(&self, text: &str) {
        assert!(!text.contains("secret-of-") && !self.issued().iter().any(|(_, token)| text.contains(token)), "{text}");
    }

    /// Other errors may come first on a busy machine.
    fn expect_upload_refused(&self, user: &str, changed: &str, cause: &str) {
        let file = self.scratch.write(&format!("{cause}.folded"), "m;f 1000\n");
        eventually(|| {
            let ran = Ran::of(command(["ingest", &file, "--retries", "0"]).envs(self.login(user, changed)), b"");
            assert_eq!(ran.status, 1, "{user} {changed}: {ran:?}");
            self.expect_no_secret_in(&ran.stderr);
            if ran.stderr.contains(cause) { Ok(()) } else { Err(ran) }
        });
    }
}

#[track_caller]
fn await_log(server: &Server, text: &str) {
    eventually(|| server.log().contains(text).then_some(()).ok_or(text));
}

#[test]
fn oauth_tokens_are_renewed_and_the_listed_acls_are_enough_and_needed() {
    let secured = Secured::start();
    let ingest = secured.serve("ingest", "ingest");
    let upload = |weight: u32| ingest.post("/api/v1/ingest").body(format!("m;f {weight}\n")).send().unwrap();
    eventually(|| Some(upload(1).text().unwrap()).filter(|said| said.contains("could not create it")).ok_or("created"));

    let aggregator = secured.serve("aggregate", "aggregate,query");
    eventually(|| upload(1).error_for_status());
    aggregator.await_rows("SELECT sum(value) FROM samples", &json!([[1]]));
    let last_expiry = secured.issued().iter().map(|(expiry, _)| *expiry).max().unwrap();

    thread::scope(|scope| {
        for (user, changed, cause) in [
            ("ingest", "sasl.oauthbearer.client.secret=secret-of-another", "invalid_client"),
            ("ingest", "sasl.oauthbearer.scope=elsewhere", "invalid_token"),
            ("ingest", "https.ca.location=probe", "certificate"),
            ("stranger", "", "Topic authorization failed"),
            ("aggregate", "", "authorization failed"),
        ] {
            let secured = &secured;
            scope.spawn(move || secured.expect_upload_refused(user, changed, cause));
        }
    });
    await_log(&secured.serve("no-group", "aggregate"), "Group authorization failed");

    // From here on, each client that was running needs a token that it fetched later.
    eventually(|| (chrono::Utc::now().timestamp() > last_expiry).then_some(()).ok_or("a first token is still good"));
    eventually(|| upload(2).error_for_status());
    aggregator.await_rows("SELECT sum(value) FROM samples", &json!([[3]]));
    for server in [&ingest, &aggregator] {
        eventually(|| server.get("/readyz").send().unwrap().error_for_status());
        assert!(!server.log().contains("replacing the Kafka producer"));
        secured.expect_no_secret_in(&server.log());
    }

    aggregator.stop();
    await_log(&secured.serve("no-read", "aggregate"), "Topic authorization failed");
}
