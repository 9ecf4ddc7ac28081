//! Clients that upload all the while, and the ledger of what they were told is safe.
//!
//! An upload is sent until it is acknowledged and never after, so that no later copy can hide a loss.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use chrono::{DateTime, SecondsFormat};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use reqwest::header::RETRY_AFTER;

use super::node::{Address, HTTP};
use crate::support::eventually;

const CLIENTS: u64 = 2;
const SERVICES: [&str; 3] = ["cart", "checkout", "search"];
/// 2026-01-05T23:00:00Z, so that even a short run crosses midnight.
const FIRST_TIME: i64 = 1_767_654_000;

#[derive(Clone, Debug)]
pub(super) struct Upload {
    pub(super) labels: [(&'static str, String); 3],
    pub(super) body: String,
    weight: u64,
}

impl Upload {
    /// Weights are large and random, so that a loss and a doubling cannot cancel out. One in ten is late.
    pub(super) fn numbered(seed: u64, number: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed.rotate_left(32) ^ number);
        let weights: [u64; 2] = [(); 2].map(|()| random.random_range(1..1_000_000));
        let late = if random.random_bool(0.1) { random.random_range(0..20_000) } else { 0 };
        let time = DateTime::from_timestamp(FIRST_TIME + number as i64 * 30 - late, 0).unwrap();
        let labels = [
            ("service", SERVICES[random.random_range(0..SERVICES.len())].into()),
            ("host", format!("host-{}", random.random_range(0..100))),
            ("time", time.to_rfc3339_opts(SecondsFormat::Secs, true)),
        ];
        let body = format!("main;serve;step{} {}\nmain;collect {}\n", number % 50, weights[0], weights[1]);
        Self { labels, body, weight: weights.iter().sum() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Total {
    pub(super) profiles: u64,
    pub(super) weight: u64,
}

pub(super) type Totals = BTreeMap<String, Total>;

pub(super) fn add(totals: &mut Totals, upload: &Upload) {
    let total = totals.entry(upload.labels[0].1.clone()).or_default();
    total.profiles += 1;
    total.weight += upload.weight;
}

#[derive(Default)]
struct Ledger {
    is_held: bool,
    issued: u64,
    acknowledged: u64,
    totals: Totals,
    /// Answers that asked the client to come back, by status.
    refusals: BTreeMap<u16, u64>,
}

pub(super) struct Uploader {
    seed: u64,
    ingest: Address,
    ledger: Mutex<Ledger>,
    unanswered: AtomicU64,
    is_over: AtomicBool,
}

impl Uploader {
    /// The caller must see it acknowledged, and then [`Self::enter`] it.
    pub(super) fn issue(&self) -> Upload {
        self.issue_in(&mut self.ledger.lock().unwrap())
    }

    fn issue_in(&self, ledger: &mut Ledger) -> Upload {
        ledger.issued += 1;
        Upload::numbered(self.seed, ledger.issued)
    }

    pub(super) fn enter(&self, upload: &Upload) {
        let mut ledger = self.ledger.lock().unwrap();
        ledger.acknowledged += 1;
        add(&mut ledger.totals, upload);
    }

    /// Returns once the upload is acknowledged. Any refusal must be a 429 or a 503 that says when to come back.
    pub(super) fn send(&self, upload: &Upload) {
        while !self.is_over.load(SeqCst) {
            let post = |url| HTTP.post(url + "/api/v1/ingest").query(&upload.labels).body(upload.body.clone()).send();
            match self.ingest.url().map(post) {
                Ok(Ok(answer)) if answer.status().is_success() => return,
                Ok(Ok(answer)) => {
                    let (status, says_when) = (answer.status().as_u16(), answer.headers().contains_key(RETRY_AFTER));
                    assert!([429, 503].contains(&status) && says_when, "{status}: {:?}", answer.text());
                    *self.ledger.lock().unwrap().refusals.entry(status).or_default() += 1;
                }
                Ok(Err(_)) => drop(self.unanswered.fetch_add(1, SeqCst)),
                Err(_) => {}
            }
            thread::sleep(Duration::from_millis(50));
        }
    }

    fn work(&self, mut random: StdRng) {
        while !self.is_over.load(SeqCst) {
            let mut ledger = self.ledger.lock().unwrap();
            let next = (!ledger.is_held).then(|| self.issue_in(&mut ledger));
            drop(ledger);
            if let Some(upload) = next {
                self.send(&upload);
                self.enter(&upload);
            }
            thread::sleep(Duration::from_millis(random.random_range(0..200)));
        }
    }
}

pub(super) struct Load {
    pub(super) uploader: Arc<Uploader>,
    clients: Vec<JoinHandle<()>>,
}

impl Load {
    pub(super) fn start(seed: u64, ingest: Address) -> Self {
        let (ledger, unanswered, is_over) = Default::default();
        let uploader = Arc::new(Uploader { seed, ingest, ledger, unanswered, is_over });
        let start = |client| {
            let uploader = Arc::clone(&uploader);
            thread::spawn(move || uploader.work(StdRng::seed_from_u64(seed ^ client)))
        };
        Self { clients: (0..CLIENTS).map(start).collect(), uploader }
    }

    fn with_ledger<Value>(&self, act: impl FnOnce(&mut Ledger) -> Value) -> Value {
        assert!(!self.clients.iter().any(JoinHandle::is_finished), "a client got an answer that it should not have");
        act(&mut self.uploader.ledger.lock().unwrap())
    }

    /// While held, uploads under way go on, and no new one starts.
    pub(super) fn set_held(&self, is_held: bool) {
        self.with_ledger(|ledger| ledger.is_held = is_held);
    }

    pub(super) fn resume(&self) {
        self.set_held(false);
    }

    /// Holds the load, and returns the totals once every upload is acknowledged.
    pub(super) fn quiesce(&self) -> Totals {
        self.set_held(true);
        eventually(|| {
            self.with_ledger(|ledger| match ledger.issued - ledger.acknowledged {
                0 => Ok(ledger.totals.clone()),
                open => Err(format!("{open} uploads are not acknowledged")),
            })
        })
    }

    #[track_caller]
    fn await_rise(&self, by: u64, what: &str, read: impl Fn(&mut Ledger) -> u64) {
        let goal = self.with_ledger(&read) + by;
        eventually(|| if self.with_ledger(&read) >= goal { Ok(()) } else { Err(format!("too few {what}")) });
    }

    #[track_caller]
    pub(super) fn await_acknowledgements(&self, count: u64) {
        self.await_rise(count, "acknowledgements", |ledger| ledger.acknowledged);
    }

    #[track_caller]
    pub(super) fn await_refusal(&self, status: u16) {
        self.await_rise(1, "refusals", |ledger| *ledger.refusals.entry(status).or_default());
    }

    pub(super) fn summary(&self) -> String {
        let unanswered = self.uploader.unanswered.load(SeqCst);
        self.with_ledger(|Ledger { acknowledged, refusals, .. }| {
            format!("{acknowledged} profiles acknowledged, {unanswered} tries unanswered, refusals {refusals:?}")
        })
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.uploader.is_over.store(true, SeqCst);
        let failures = self.clients.drain(..).filter_map(|client| client.join().err()).count();
        assert!(failures == 0 || thread::panicking());
    }
}
