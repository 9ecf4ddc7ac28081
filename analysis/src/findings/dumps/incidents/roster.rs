//! Follows one process's threads from dump to dump: which pool each is in, and whether it has got anywhere.
//!
//! Most dumps list the same threads as the one before, and most of those are idle. Those are not looked at again.

use std::sync::Arc;

use foldhash::HashMap;
use tepui_schemas::{Frame, ThreadState, Timestamp};

use super::super::evidence::{DumpEvidence, KnownStacks};
use super::names::{family_name, pool_name};
use crate::activity::{Activity, Wait};
use crate::app_frames::OwnCode;
use crate::dump::{DumpView, GoroutineView, ThreadView};

/// A wait that outlasts the agent's gap within a burst is no ordinary call.
pub(super) const STALL_SECONDS: f64 = 0.9;
/// A thread that was elsewhere this recently has not waited long. After a longer gap, its arrival says nothing.
const RECENT_SECONDS: f64 = 5.0;
/// Waking to renew a timeout takes less of a core than this, and serving one request a second takes more.
const STALLED_PACE: f64 = 0.0001;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    /// It has provably been in this one wait since an earlier dump.
    Stalled,
    /// It is in the same place, and has used CPU meanwhile.
    Working,
    /// It is in the same place, and nothing says whether it has left and come back.
    Unchanged,
    /// It was elsewhere a moment ago.
    Arrived,
    Unknown,
}

/// A thread that is not idle.
#[derive(Clone, Copy)]
pub(super) struct Busy<'a> {
    pub(super) thread: &'a ThreadView<'a>,
    pub(super) activity: &'a Activity,
    /// In [`Roster::pools`].
    pub(super) pool: usize,
    pub(super) progress: Progress,
    /// The share of a core that it has used since the last dump, if it was busy then too.
    pub(super) pace: Option<f64>,
    /// How long it has been stalled or unchanged, and in how many dumps.
    pub(super) seconds: f64,
    pub(super) dumps: usize,
    /// In how many of those it has been on this line. Python's waiter and holder of a lock differ in nothing else.
    pub(super) dumps_on_line: usize,
    /// For how long it is proved to have used no CPU at all. A stalled thread may still finish one slow call after another.
    pub(super) frozen_seconds: f64,
    /// It is on another request than in the last dump.
    pub(super) has_new_request: bool,
    pub(super) goroutine: Option<&'a GoroutineView<'a>>,
}

impl<'a> Busy<'a> {
    /// Go says how long a wait has lasted, once that is a minute.
    fn with_goroutine(self, goroutine: &'a GoroutineView<'a>) -> Self {
        let (progress, seconds) =
            goroutine.wait_seconds.map_or((self.progress, self.seconds), |it| (Progress::Stalled, it));
        let frozen_seconds = goroutine.wait_seconds.unwrap_or(self.frozen_seconds);
        Self { progress, seconds, frozen_seconds, goroutine: Some(goroutine), ..self }
    }

    pub(super) fn is_moving(&self) -> bool {
        matches!(self.progress, Progress::Working | Progress::Arrived)
    }

    /// It waits in the middle of some work.
    pub(super) fn is_held(&self) -> bool {
        self.activity.wait != Wait::Nothing && !self.activity.is_background()
    }
}

/// Threads whose names differ only in their last number, or goroutines that began in one function.
#[derive(Clone, Default)]
pub(super) struct Pool {
    pub(super) name: Arc<str>,
    /// The same for pools that the same code made.
    pub(super) family: Arc<str>,
    pub(super) size: usize,
    pub(super) busy: usize,
    /// How many of its threads the last dump did not have.
    pub(super) newcomers: usize,
    /// So its threads' tasks come to an end.
    pub(super) has_been_idle: bool,
    /// Threads have joined it since it was last seen with one idle, or since the process's first dump.
    pub(super) has_grown: bool,
}

#[derive(Clone, Copy, Default)]
struct Member {
    pool: usize,
    /// The rest is as of this dump, the last in which it was busy.
    dump: usize,
    place: u64,
    /// Tells one request of a goroutine from its next.
    errand: Option<u64>,
    cpu: Option<f64>,
    age: Option<f64>,
    seconds: f64,
    dumps: usize,
    line: Option<u32>,
    dumps_on_line: usize,
    frozen_seconds: f64,
}

#[derive(Default)]
pub(super) struct Roster {
    /// Both in the order of the last dump.
    ids: Vec<i64>,
    members: Vec<Member>,
    pub(super) pools: Vec<Pool>,
    pub(super) dumps: usize,
    last_time: Option<Timestamp>,
    /// The seconds between the last two dumps.
    pub(super) gap: Option<f64>,
    /// Some thread has come or gone in the last dump.
    pub(super) has_changed: bool,
}

impl Roster {
    pub(super) fn bytes(&self) -> usize {
        size_of_val(self.members.as_slice()) + 4 * size_of_val(self.pools.as_slice())
    }

    /// The pool of each thread of the last dump.
    pub(super) fn pool_numbers(&self) -> impl Iterator<Item = usize> {
        self.members.iter().map(|member| member.pool)
    }

    /// Takes the next dump, and returns its busy threads. `stacks` is lent to them, so its rules come back too.
    pub(super) fn call<'a>(
        &mut self,
        dump: &DumpEvidence<'a>,
        stacks: &'a mut KnownStacks,
    ) -> (Vec<Busy<'a>>, &'a OwnCode) {
        self.dumps += 1;
        self.gap = self.last_time.replace(dump.view.time).map(|last| last.seconds_until(dump.view.time));
        self.has_changed = self.ids != dump.view.ids;
        if self.has_changed {
            self.enrol(dump);
        } else {
            self.pools.iter_mut().for_each(|pool| (pool.busy, pool.newcomers) = (0, 0));
        }
        let helpers = request_helpers(&dump.view);
        let with_frames = || dump.view.busy.iter().filter(|(_, thread)| !thread.stack.frames().is_empty());
        let mut numbers = Vec::with_capacity(dump.view.busy.len());
        numbers.extend(with_frames().map(|(_, thread)| stacks.activity_number(thread, dump.runtime)));
        let stacks: &KnownStacks = stacks;
        let mut all = Vec::with_capacity(numbers.len());
        for (&(at, ref thread), number) in with_frames().zip(numbers) {
            let (member, activity) = (&mut self.members[at], stacks.activity(number));
            self.pools[member.pool].busy += 1;
            if dump.trees.is_empty() && activity.is_resting {
                continue;
            }
            let goroutine = dump.view.goroutines.get(at);
            let errand =
                goroutine.and_then(|it| helpers.get(&thread.id).copied().or_else(|| awaited_reply(it, thread)));
            let busy = member.follow(thread, activity, errand, self.dumps, self.gap);
            all.push(goroutine.map_or(busy, |goroutine| busy.with_goroutine(goroutine)));
        }
        for pool in self.pools.iter_mut().filter(|pool| pool.busy < pool.size) {
            (pool.has_been_idle, pool.has_grown) = (true, false);
        }
        (all, &stacks.own_code)
    }

    /// Rebuilds the members and the pools from a dump, and keeps what is known of those that go on.
    fn enrol(&mut self, DumpEvidence { view, runtime, .. }: &DumpEvidence) {
        let known: HashMap<i64, Member> = self.ids.drain(..).zip(self.members.drain(..)).collect();
        self.ids.extend(view.ids);
        self.pools.iter_mut().for_each(|pool| (pool.size, pool.busy, pool.newcomers) = (0, 0, 0));
        let mut numbers: HashMap<Arc<str>, usize> = self.pools.iter().map(|it| it.name.clone()).zip(0..).collect();
        for (at, thread) in view.threads.all().iter().enumerate() {
            let member = known.get(&thread.id).copied().unwrap_or_else(|| {
                let name = pool_name(thread, *runtime);
                let pool = numbers.get(&*name).copied().unwrap_or_else(|| {
                    let creator = view.goroutines.get(at).and_then(|goroutine| goroutine.creator);
                    let (name, family) = (Arc::<str>::from(name), family_name(thread, creator, *runtime).into());
                    numbers.insert(name.clone(), self.pools.len());
                    self.pools.push(Pool { name, family, ..Pool::default() });
                    self.pools.len() - 1
                });
                self.pools[pool].newcomers += 1;
                self.pools[pool].has_grown |= self.dumps > 1;
                Member { pool, ..Member::default() }
            });
            self.pools[member.pool].size += 1;
            self.members.push(member);
        }
        let mut kept = 0;
        let renumber = |pool: &Pool| {
            kept += usize::from(pool.size > 0);
            kept.saturating_sub(1)
        };
        let renumbered: Vec<usize> = self.pools.iter().map(renumber).collect();
        self.members.iter_mut().for_each(|member| member.pool = renumbered[member.pool]);
        self.pools.retain(|pool| pool.size > 0);
    }
}

/// One goroutine serves a connection's requests in turn, but Go's server starts a helper for each request. So a
/// goroutine is on the same request for as long as it has the same helper.
fn request_helpers(dump: &DumpView) -> HashMap<i64, u64> {
    let is_helper =
        |(_, it): &(_, &GoroutineView)| it.creator.is_some_and(|name| name.ends_with(".startBackgroundRead"));
    let helpers = dump.ids.iter().zip(dump.goroutines).filter(is_helper);
    helpers.filter_map(|(id, goroutine)| Some((goroutine.creator_id?, id.cast_unsigned()))).collect()
}

/// The address of the request whose reply it awaits. A lock's address would be the same from one wait to the next.
fn awaited_reply(goroutine: &GoroutineView, thread: &ThreadView) -> Option<u64> {
    let address = goroutine.awaited_id.filter(|_| thread.state != ThreadState::Blocked)?;
    u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()
}

impl Member {
    #[inline]
    fn follow<'a>(
        &mut self,
        thread: &'a ThreadView<'a>,
        activity: &'a Activity,
        errand: Option<u64>,
        dump: usize,
        gap: Option<f64>,
    ) -> Busy<'a> {
        let was_busy = self.dump > 0 && self.dump + 1 == dump;
        // A thread's own age is finer than a dump's timestamp.
        let passed =
            self.age.zip(thread.elapsed_seconds).map(|(before, now)| now - before).filter(|_| was_busy).or(gap);
        let passed = passed.unwrap_or_default();
        let used = self.cpu.zip(thread.cpu_seconds).map(|(before, now)| now - before).filter(|_| was_busy);
        let pace = used.filter(|used| *used >= 0.0).map(|used| if used > 0.0 { used / passed.max(1e-3) } else { 0.0 });
        let has_new_request = self.errand.is_some() && errand.is_some() && self.errand != errand;
        let is_here = was_busy && self.place == activity.place && !has_new_request && passed >= 0.0;
        let has_stayed = is_here && pace.is_none_or(|pace| pace < STALLED_PACE);
        // A virtual thread is made for one task.
        let is_proved = pace.is_some() || activity.is_virtual || (errand.is_some() && errand == self.errand);
        (self.seconds, self.dumps) = if has_stayed { (self.seconds + passed, self.dumps + 1) } else { (0.0, 1) };
        let line = activity.site.as_ref().map(Frame::line);
        (self.dumps_on_line, self.line) =
            (if has_stayed && self.line == line { self.dumps_on_line + 1 } else { 1 }, line);
        let is_frozen = has_stayed && is_proved && pace.is_none_or(|pace| pace == 0.0);
        self.frozen_seconds = if is_frozen { self.frozen_seconds + passed } else { 0.0 };
        (self.dump, self.place, self.errand) = (dump, activity.place, errand);
        (self.cpu, self.age) = (thread.cpu_seconds, thread.elapsed_seconds);
        let progress = match () {
            () if has_stayed && is_proved && self.seconds >= STALL_SECONDS => Progress::Stalled,
            () if has_stayed => Progress::Unchanged,
            () if is_here => Progress::Working,
            () if gap.is_some_and(|gap| gap <= RECENT_SECONDS) => Progress::Arrived,
            () => Progress::Unknown,
        };
        let Self { pool, seconds, dumps, dumps_on_line, frozen_seconds, .. } = *self;
        Busy {
            thread,
            activity,
            pool,
            progress,
            pace,
            seconds,
            dumps,
            dumps_on_line,
            frozen_seconds,
            has_new_request,
            goroutine: None,
        }
    }
}
