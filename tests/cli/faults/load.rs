//! Clients that upload all the while, and the ledger of what they were told is safe.
//!
//! An upload is sent until it is acknowledged and never after, so that no later copy can hide a loss.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use reqwest::header::RETRY_AFTER;

use super::node::{Address, HTTP};
use super::uploads::{OTHER_TENANT, TENANT_HEADER, Totals, Upload, add};
use crate::support::eventually;

const CLIENTS: u64 = 2;

#[derive(Default)]
struct Ledger {
    is_held: bool,
    has_tenants: bool,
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

    /// As [`Self::issue`], but a thread dump. Uploads of other kinds that come first are sent and entered.
    pub(super) fn issue_dump(&self) -> Upload {
        loop {
            let upload = self.issue();
            if upload.total.marks > 0 {
                return upload;
            }
            self.send(&upload);
            self.enter(&upload);
        }
    }

    fn issue_in(&self, ledger: &mut Ledger) -> Upload {
        ledger.issued += 1;
        let upload = Upload::numbered(self.seed, ledger.issued);
        let is_other = ledger.has_tenants && ledger.issued.is_multiple_of(3);
        if is_other { Upload { tenant: OTHER_TENANT, ..upload } } else { upload }
    }

    pub(super) fn enter(&self, upload: &Upload) {
        let mut ledger = self.ledger.lock().unwrap();
        ledger.acknowledged += 1;
        add(&mut ledger.totals, upload);
    }

    /// Returns once the upload is acknowledged. Any refusal must be a 429 or a 503 that says when to come back.
    pub(super) fn send(&self, upload: &Upload) {
        while !self.is_over.load(SeqCst) {
            let post = |url| {
                let request = HTTP.post(url + "/api/v1/ingest").header(TENANT_HEADER, upload.tenant);
                request.query(&upload.labels).body(upload.body.clone()).send()
            };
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

    /// From now on, every third upload is a second tenant's.
    pub(super) fn add_tenant(&self) {
        self.with_ledger(|ledger| ledger.has_tenants = true);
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
