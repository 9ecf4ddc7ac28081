//! Divides jobs between compactors that know nothing of each other.
//!
//! Each plans the same jobs, takes them in an order of its own, and claims a few at a time in the store. It passes over
//! a job that another has claimed. A claim that outlasts its patience is taken for that of a compactor that died.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures::future::join_all;
use tepui_store::{BlockId, Store};

use super::plan::Job;

/// Long enough for any group of jobs on a slow store.
const PATIENCE: Duration = Duration::from_secs(60);
/// Someone is waiting for `tepui compact`, and doing a job twice costs only work.
const THOROUGH_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Claims {
    /// When each job was first found claimed by another.
    refused: HashMap<BlockId, Instant>,
}

impl Claims {
    /// The jobs that are this compactor's to do. Release their keys afterwards.
    pub(super) async fn take(&mut self, store: &Store, jobs: Vec<Job>, thorough: bool) -> Vec<Job> {
        let granted = join_all(jobs.iter().map(|job| store.claim(job.key()))).await;
        let patience = if thorough { THOROUGH_PATIENCE } else { PATIENCE };
        let mut taken = Vec::new();
        for (job, is_granted) in jobs.into_iter().zip(granted) {
            if is_granted || self.refused.entry(job.key()).or_insert_with(Instant::now).elapsed() >= patience {
                self.refused.remove(&job.key());
                taken.push(job);
            }
        }
        taken
    }

    /// Forgets the jobs that others have done.
    pub(super) fn keep_only(&mut self, planned: &[Job]) {
        let known = |job: &Job| Some((job.key(), *self.refused.get(&job.key())?));
        self.refused = planned.iter().filter_map(known).collect();
    }
}
