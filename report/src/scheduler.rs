//! Runs schedules and delivers their reports.
//!
//! Any number of servers may run the same schedules on one store: all work is done under a lease, and
//! from the stored state. A crash between sending a message and noting that sends it again, with the same id.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use chrono::{DateTime, Utc};
use tepui_query::{QueryError, Sql};
use tepui_schemas::row;
use tokio_util::sync::CancellationToken;

use super::archive::{Archive, Delivery, Run, Status, StorageError, run_id};
use super::compose::{Request, compose};
use super::config::{Notify, ReleaseTrigger, Schedule, Trigger};
use super::delivery::{Failure, Message, escaped};
use super::lease::{self, Lease};
use super::page::{Page, RenderError};
use super::releases::ready_releases;
use super::state::{State, Unsent};

const LONGEST_NAP: Duration = Duration::from_secs(30);
const SHORTEST_NAP: Duration = Duration::from_millis(500);
const LONGEST_TURN: Duration = Duration::from_secs(3600);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// The waits between a delivery's ten tries are 2 s, 8 s and so on up to an hour: about four hours in all.
const DELIVERY_WAITS: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(2))
    .with_factor(4.0)
    .with_max_delay(LONGEST_WAIT)
    .with_max_times(9);
const MOST_UNSENT: usize = 100;

pub type Clock = Arc<dyn Fn() -> DateTime<Utc> + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub(super) enum RunError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Query(#[from] QueryError),
    #[error(transparent)]
    Render(#[from] RenderError),
    #[error("the run took more than an hour")]
    TooLong,
}

row! {
    /// A schedule as `GET /api/v1/schedules` shows it.
    pub struct ScheduleStatus {
        name: String,
        trigger: String,
        selector: String,
        next_run: Option<DateTime<Utc>>,
        last_report: Option<String>,
        last_error: Option<String>,
        targets: Vec<String>,
        checks: Vec<String>,
    }
}

fn state_name(schedule: &Schedule) -> String {
    format!("reports/state/{}.json", schedule.name)
}

impl Schedule {
    pub async fn status(&self, archive: &Archive, now: DateTime<Utc>) -> Result<ScheduleStatus, StorageError> {
        let state: State = archive.read(&state_name(self)).await?.unwrap_or_default();
        Ok(ScheduleStatus {
            name: self.name.clone(),
            trigger: self.trigger.describe(),
            selector: self.request.selector.to_string(),
            next_run: self.trigger.next_after(now),
            last_report: state.last_report,
            last_error: state.last_error,
            targets: self.targets.iter().map(|target| target.describe()).collect(),
            checks: self.request.checks.iter().map(|check| check.name.clone()).collect(),
        })
    }
}

/// One server's worker for one schedule.
pub struct Scheduler {
    schedule: Schedule,
    sql: Arc<dyn Sql>,
    archive: Archive,
    clock: Clock,
    holder: String,
}

impl Scheduler {
    pub fn new(schedule: Schedule, sql: Arc<dyn Sql>, archive: Archive, clock: Clock) -> Self {
        let holder = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
        Self { schedule, sql, archive, clock, holder }
    }

    pub async fn run(self, shutdown: CancellationToken) {
        while !shutdown.is_cancelled() {
            let nap = match self.tick(&shutdown).await {
                Ok(next) => (next - (self.clock)()).to_std().unwrap_or_default().clamp(SHORTEST_NAP, LONGEST_NAP),
                Err(error) => {
                    let Schedule { tenant, name, .. } = &self.schedule;
                    tracing::error!(%tenant, schedule = name, %error, "a scheduled report failed and will be tried again");
                    LONGEST_NAP
                }
            };
            shutdown.run_until_cancelled(tokio::time::sleep(nap)).await;
        }
    }

    /// Does what is due, unless another server is at it, and says when to look again.
    pub(super) async fn tick(&self, shutdown: &CancellationToken) -> Result<DateTime<Utc>, RunError> {
        let now = (self.clock)();
        let next = self.next_work(&self.load().await?);
        if next > now {
            return Ok(next);
        }
        let Some(lease) = Lease::take(&self.archive, &self.schedule.name, &self.holder, now).await? else {
            return Ok(now + Duration::from_secs(2));
        };
        let keep_lease = async {
            loop {
                tokio::time::sleep(lease::TERM / 4).await;
                if let Err(error) = lease.renew((self.clock)()).await {
                    return error;
                }
            }
        };
        let outcome = tokio::select! {
            outcome = self.turn(&lease) => outcome,
            error = keep_lease => Err(error.into()),
            () = shutdown.cancelled() => Ok(now),
        };
        lease.release().await?;
        outcome
    }

    async fn load(&self) -> Result<State, StorageError> {
        let mut state: State = self.archive.read(&state_name(&self.schedule)).await?.unwrap_or_default();
        let now = (self.clock)();
        state.forget_times_after(now + lease::WRONG_CLOCK);
        for unsent in state.outbox.iter_mut().filter(|unsent| is_due(unsent.next_try, now)) {
            unsent.next_try = unsent.next_try.min(now);
        }
        Ok(state)
    }

    async fn save(&self, lease: &Lease<'_>, state: &State) -> Result<(), StorageError> {
        lease.renew((self.clock)()).await?;
        self.archive.write(&state_name(&self.schedule), state).await
    }

    fn next_run(&self, state: &State) -> DateTime<Utc> {
        let (last, next) = match &self.schedule.trigger {
            Trigger::Release(trigger) => (state.last_poll, state.last_poll.and_then(|last| later(last, trigger.poll))),
            cron => (state.done_until, state.done_until.and_then(|last| cron.next_after(last))),
        };
        let next = if last.is_none() { DateTime::UNIX_EPOCH } else { next.unwrap_or(DateTime::<Utc>::MAX_UTC) };
        next.max(state.paused_until.unwrap_or(next))
    }

    fn next_work(&self, state: &State) -> DateTime<Utc> {
        state.outbox.iter().map(|unsent| unsent.next_try).fold(self.next_run(state), DateTime::min)
    }

    async fn turn(&self, lease: &Lease<'_>) -> Result<DateTime<Utc>, RunError> {
        let mut state = self.load().await?;
        let now = (self.clock)();
        let mut outcome = Ok(());
        if self.next_run(&state) <= now {
            let running = tokio::time::timeout(LONGEST_TURN, self.run_due(lease, &mut state, now));
            outcome = running.await.unwrap_or(Err(RunError::TooLong));
            if outcome.is_err() {
                state = self.load().await?;
            }
            state.last_error = outcome.as_ref().err().map(ToString::to_string);
            state.paused_until = outcome.is_err().then(|| (self.clock)() + PAUSE_AFTER_ERROR);
            self.save(lease, &state).await?;
        }
        self.send_due(lease, &mut state).await?;
        outcome.map(|()| self.next_work(&state))
    }

    async fn run_due(&self, lease: &Lease<'_>, state: &mut State, now: DateTime<Utc>) -> Result<(), RunError> {
        if let Trigger::Release(trigger) = &self.schedule.trigger {
            return self.judge_releases(lease, state, trigger, now).await;
        }
        let Some((first, last)) = self.schedule.trigger.due(*state.done_until.get_or_insert(now), now) else {
            state.done_until = Some(now);
            return Ok(());
        };
        // Runs missed during downtime become one, which reaches back over all of their windows.
        let missed = (last - first).to_std().unwrap_or_default();
        let mut request = self.schedule.request.clone();
        request.options.last = request.options.last.map(|window| window.saturating_add(missed));
        state.done_until = Some(last);
        self.publish(lease, state, &request, last, run_id(last, &self.schedule.name, None)).await
    }

    async fn judge_releases(
        &self,
        lease: &Lease<'_>,
        state: &mut State,
        trigger: &ReleaseTrigger,
        now: DateTime<Utc>,
    ) -> Result<(), RunError> {
        for ready in ready_releases(&*self.sql, &self.schedule.request, trigger, &state.judged, now).await? {
            state.judged.insert(ready.service, ready.release);
            let id = run_id(now, &self.schedule.name, Some(state.runs + 1));
            self.publish(lease, state, &ready.request, now, id).await?;
        }
        state.last_poll = Some(now);
        Ok(())
    }

    async fn publish(
        &self,
        lease: &Lease<'_>,
        state: &mut State,
        request: &Request,
        time: DateTime<Utc>,
        id: String,
    ) -> Result<(), RunError> {
        let mut report = compose(&*self.sql, request, time).await?;
        state.recognise(&mut report);
        let is_sent = match self.schedule.notify {
            Notify::Always => true,
            Notify::Findings => !report.findings.is_empty(),
            Notify::New => report.findings.iter().any(|finding| finding.is_new),
        };
        let now = (self.clock)();
        let pending = |target| Delivery { target, status: Status::Pending, tries: 0, error: None, next_try: Some(now) };
        let deliveries = self.schedule.targets.iter().filter(|_| is_sent).map(|it| pending(it.describe())).collect();
        lease.renew(now).await?;
        for page in Page::ALL {
            self.archive.save_page(&id, page, page.render(&report)?).await?;
        }
        let (verdict, headline) = (report.verdict().into(), report.headline());
        let schedule = self.schedule.name.clone();
        let run =
            Run { id, schedule, title: report.title, time, verdict, headline, findings: report.findings, deliveries };
        self.archive.save_run(&run).await?;
        state.outbox.extend((!run.deliveries.is_empty()).then(|| Unsent { id: run.id.clone(), next_try: now }));
        state.runs += 1;
        state.last_report = Some(run.id.clone());
        self.save(lease, state).await?;
        let tenant = &self.schedule.tenant;
        tracing::info!(%tenant, schedule = run.schedule, report = run.id, verdict = run.verdict, "made a report");
        let unsent: Vec<&str> = state.outbox.iter().map(|unsent| unsent.id.as_str()).collect();
        Ok(self.archive.prune(&run.schedule, self.schedule.keep, &unsent).await?)
    }

    async fn send_due(&self, lease: &Lease<'_>, state: &mut State) -> Result<(), RunError> {
        let overflow = state.outbox.len().saturating_sub(MOST_UNSENT);
        for (place, unsent) in state.outbox.clone().into_iter().enumerate() {
            let is_last_try = place < overflow;
            if unsent.next_try > (self.clock)() && !is_last_try {
                continue;
            }
            let mut next_try = None;
            if let Some(mut run) = self.archive.run(&unsent.id).await? {
                self.send(&mut run, is_last_try).await?;
                next_try = run.deliveries.iter().filter_map(|delivery| delivery.next_try).min();
                if run.deliveries.iter().all(|delivery| delivery.status == Status::Failed) {
                    state.forget(&run.findings);
                }
            }
            state.outbox.retain_mut(|it| it.id != unsent.id || next_try.map(|time| it.next_try = time).is_some());
            self.save(lease, state).await?;
        }
        Ok(())
    }

    async fn send(&self, run: &mut Run, is_last_try: bool) -> Result<(), RunError> {
        let html = self.archive.page(&run.id, Page::Html).await?.unwrap_or_default();
        let tenant = &self.schedule.tenant;
        let query = if tenant.is_default() { String::new() } else { format!("?tenant={}", escaped(tenant)) };
        let link = self.schedule.public_url.as_ref().map(|url| format!("{url}/api/v1/reports/{}{query}", run.id));
        for at in 0..run.deliveries.len() {
            let Delivery { target, next_try, .. } = &run.deliveries[at];
            if !next_try.is_some_and(|time| is_last_try || is_due(time, (self.clock)())) {
                continue;
            }
            // Several webhooks on one host read alike, and are told apart by their order.
            let alike_before = run.deliveries[..at].iter().filter(|earlier| earlier.target == *target).count();
            let outcome = match self.schedule.targets.iter().filter(|it| it.describe() == *target).nth(alike_before) {
                Some(target) => target.send(&Message { tenant, run, link: link.clone(), html: &html }).await,
                None => Err(Failure {
                    cause: "the schedule no longer has this target".into(),
                    is_final: true,
                    retry_after: None,
                }),
            };
            if let Err(failure) = &outcome {
                tracing::warn!(%tenant, report = run.id, target, cause = failure.cause, "a report was not delivered");
            }
            note(&mut run.deliveries[at], outcome, is_last_try, (self.clock)());
            self.archive.save_run(run).await?;
        }
        Ok(())
    }
}

/// A try that is further off than any wait was set by a wrong clock, and is due too.
fn is_due(next_try: DateTime<Utc>, now: DateTime<Utc>) -> bool {
    next_try <= now || next_try > now + LONGEST_WAIT + lease::WRONG_CLOCK
}

fn later(time: DateTime<Utc>, span: Duration) -> Option<DateTime<Utc>> {
    time.checked_add_signed(chrono::TimeDelta::from_std(span).ok()?)
}

fn note(delivery: &mut Delivery, outcome: Result<(), Failure>, is_last_try: bool, now: DateTime<Utc>) {
    // The count of tries is stored, so the waits go on from where they were after a restart.
    let next_wait = DELIVERY_WAITS.build().nth(delivery.tries as usize);
    delivery.tries += 1;
    (delivery.status, delivery.next_try) = match (&outcome, next_wait) {
        (Ok(()), _) => (Status::Delivered, None),
        (Err(failure), Some(wait)) if !failure.is_final && !is_last_try => {
            let wait = wait.max(failure.retry_after.unwrap_or_default());
            (Status::Pending, Some(now + wait.min(LONGEST_WAIT)))
        }
        (Err(_), _) => (Status::Failed, None),
    };
    delivery.error = outcome.err().map(|failure| failure.cause);
}
