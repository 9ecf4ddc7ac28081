//! What a finding says of an incident, and how urgent it is.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tepui_schemas::units::span;

use super::steps::IncidentStep;
use crate::activity::{Runtime, Wait};
use crate::findings::{Kind, Urgency};
use crate::numbers::{counted, listed, number};

/// So many requests that stand still are an outage, even if the server has threads left.
const MANY_REQUESTS: usize = 20;

/// What some threads are doing. Most are `there`, at `site`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Holders {
    pub(super) count: usize,
    pub(super) there: usize,
    pub(super) site: Option<Arc<str>>,
    pub(super) wait: Wait,
    /// The name of one of them.
    pub(super) thread: Arc<str>,
    /// The dump does not name them.
    pub(super) is_guess: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FullPool {
    pub(super) name: Arc<str>,
    pub(super) size: usize,
    /// Its workers serve requests.
    pub(super) serves: bool,
}

/// What is particular to one kind.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Plot {
    Queue {
        holder: Option<Holders>,
        taken_in: Option<Arc<str>>,
        is_idle: bool,
    },
    Exhausted {
        thing: Arc<str>,
        holders: Option<Holders>,
    },
    Call {
        wait: Wait,
    },
    Full {
        doing: Holders,
    },
    Starved {
        doing: Holders,
        /// The futures that the workers await may be an asynchronous client's, and no tasks at all.
        may_await_replies: bool,
    },
    Pinned {
        carriers: usize,
        doing: Holders,
    },
    Finalizer {
        doing: Holders,
    },
    Deep {
        frames: usize,
        repeats: usize,
    },
    Spin {
        cores: Option<f64>,
        seconds: f64,
        thread: Arc<str>,
    },
    Leak {
        from: usize,
        pools: Option<usize>,
        doing: Option<String>,
    },
    /// It only accounts for threads.
    Unreported,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Story {
    pub(super) plot: Plot,
    pub(super) site: Option<Arc<str>>,
    pub(super) threads: usize,
    pub(super) runtime: Runtime,
    /// The commonest first.
    pub(super) waiter_sites: Vec<Arc<str>>,
    /// The functions for which those make a call, if they are only helpers. The commonest first.
    pub(super) askers: Vec<Arc<str>>,
    pub(super) steps: Arc<[IncidentStep]>,
    pub(super) symptoms: Vec<Kind>,
    /// How many more threads wait because these do.
    pub(super) behind: usize,
    /// How many of all those serve a request.
    pub(super) requests: usize,
    pub(super) stalled_seconds: Option<f64>,
    /// Most of the stalled have run a little in that time, so each may have finished one slow call after another.
    pub(super) have_stirred: bool,
    /// The threads that the waiters wait for have stayed in one place, dump after dump.
    pub(super) are_blockers_still: bool,
    pub(super) full_pool: Option<FullPool>,
    pub(super) is_on_event_loops: bool,
    pub(super) is_named_like_a_long_poll: bool,
    /// A consumer has stood still for minutes.
    pub(super) is_hung: bool,
    /// Where its next job waits for one of the hung ones to end.
    pub(super) limit_site: Option<Arc<str>>,
}

impl Holders {
    /// `in shop.Cart.add, waiting on a socket`
    fn in_words(&self) -> String {
        match &self.site {
            Some(site) if self.wait == Wait::Unknown => format!("in {site}"),
            Some(site) => format!("in {site}, {}", self.wait.in_words()),
            None => self.wait.in_words(),
        }
    }

    /// What to look at.
    pub(super) fn subject(&self) -> String {
        self.site.as_deref().map_or_else(|| format!("the thread {}", self.thread), String::from)
    }
}

impl Story {
    pub(super) fn new(plot: Plot, site: Option<Arc<str>>, threads: usize, runtime: Runtime) -> Self {
        let (waiter_sites, askers, steps, symptoms, stalled_seconds, full_pool) = Default::default();
        Self {
            plot,
            site,
            threads,
            runtime,
            waiter_sites,
            askers,
            steps,
            symptoms,
            behind: 0,
            requests: 0,
            stalled_seconds,
            have_stirred: false,
            are_blockers_still: false,
            full_pool,
            is_on_event_loops: false,
            is_named_like_a_long_poll: false,
            is_hung: false,
            limit_site: None,
        }
    }

    /// How long it is known to have gone on before the dump that it is told from.
    pub(super) fn seconds_before(&self) -> f64 {
        if let Plot::Spin { seconds, .. } = self.plot { seconds } else { self.stalled_seconds.unwrap_or_default() }
    }

    /// The other kinds of incident on the chain of this one, which is of `kind`.
    pub(super) fn symptoms(&self, kind: Kind) -> Vec<String> {
        let fills_a_pool = self.full_pool.as_ref().is_some_and(|pool| pool.size > 1) && kind != Kind::PoolStarvation;
        let is_in_a_call = |holders: &Holders| matches!(holders.wait, Wait::Outside(_));
        let has_a_slow_call = self.stalled_seconds.is_some()
            && matches!(&self.plot, Plot::Queue { holder: Some(it), .. } | Plot::Exhausted { holders: Some(it), .. } if is_in_a_call(it));
        let implied = [(fills_a_pool, Kind::PoolSaturated), (has_a_slow_call, Kind::ExternalWait)];
        let all = self.symptoms.iter().copied().chain(implied.into_iter().filter(|it| it.0).map(|it| it.1));
        BTreeSet::from_iter(all.filter(|other| *other != kind)).iter().map(Kind::to_string).collect()
    }

    /// Any goroutines that poll in a loop look like this.
    pub(super) fn is_of_sleeping_goroutines(&self) -> bool {
        self.runtime == Runtime::Go && matches!(&self.plot, Plot::Full { doing } if doing.wait == Wait::Sleep)
    }

    pub(super) fn may_be_a_stream(&self) -> bool {
        self.is_named_like_a_long_poll
            || (self.runtime == Runtime::Go && matches!(self.plot, Plot::Call { wait: Wait::Unknown }))
    }

    pub(super) fn urgency(&self) -> Urgency {
        let is_server_full = self.is_on_event_loops || self.full_pool.as_ref().is_some_and(|pool| pool.serves);
        let is_outage = match &self.plot {
            Plot::Exhausted { .. } | Plot::Call { .. } | Plot::Queue { .. } | Plot::Full { .. } if self.is_hung => true,
            Plot::Exhausted { holders, .. } => holders.is_none() || self.requests > 0,
            Plot::Call { .. } => is_server_full || self.requests >= MANY_REQUESTS,
            Plot::Queue { .. } if self.are_blockers_still && self.requests >= MANY_REQUESTS => true,
            Plot::Queue { holder, .. } => self.stalled_seconds.is_some() && (is_server_full || holder.is_none()),
            Plot::Full { .. } => self.requests > 0 && self.stalled_seconds.is_some(),
            Plot::Starved { .. } => true,
            Plot::Pinned { carriers, .. } => self.threads >= *carriers,
            _ => false,
        };
        if is_outage { Urgency::Page } else { Urgency::Ticket }
    }

    fn counted(&self, count: usize) -> String {
        counted(count, if self.runtime == Runtime::Go { "goroutine" } else { "thread" })
    }

    /// `place` is as ` on host web-1`, or empty.
    pub(super) fn text(&self, name: &str, place: &str, ongoing: bool) -> String {
        let tense = |present: &'static str, past: &'static str| if ongoing { present } else { past };
        let agreeing = |count: usize, one, several| if count == 1 { one } else { several };
        let be = |count| agreeing(count, tense("is", "was"), tense("are", "were"));
        let wait = |count| tense(agreeing(count, "waits", "wait"), "waited");
        let (count, threads) = (self.threads, self.counted(self.threads));
        let sites = match self.waiter_sites.is_empty() {
            true => String::new(),
            false => format!(" in {}", listed(&self.waiter_sites, "and")),
        };
        let main = match &self.plot {
            Plot::Queue { holder, taken_in, .. } => {
                let cause = match holder {
                    Some(holder) => holding(holder, taken_in.as_deref(), tense("holds", "held")),
                    None if self.stalled_seconds.is_some() => {
                        format!("{sites}, and no thread {} seen to hold it", be(1))
                    }
                    None => sites,
                };
                format!("{threads} {} for {name}{place}{cause}.", wait(count))
            }
            Plot::Exhausted { thing, holders } => {
                let held = match holders {
                    None => format!("No thread {} seen to hold one, so they have leaked.", be(1)),
                    Some(it) => {
                        let probably = if it.is_guess { " probably" } else { "" };
                        let who = match (it.count, it.there) {
                            (1, _) => "Its holder".into(),
                            (all, there) if all == there => format!("Its {all} holders"),
                            (all, there) => format!("Of its {all} holders, {there}"),
                        };
                        format!("{who} {}{probably} {}.", be(it.there), it.in_words())
                    }
                };
                format!(
                    "{} {} exhausted{place}: {threads} {} for {thing}{sites}. {held}",
                    capital(name),
                    be(1),
                    wait(count)
                )
            }
            Plot::Call { wait: Wait::Outside(peer) } => {
                let askers = match self.askers.is_empty() {
                    true => String::new(),
                    false => format!(", on behalf of {}", listed(&self.askers, "and")),
                };
                format!("{threads} {} {}{sites}{place}{askers}.", wait(count), peer.in_words())
            }
            Plot::Call { wait: Wait::Sleep } => {
                format!("{threads} {} asleep{sites}{place}, in the middle of requests.", be(count))
            }
            Plot::Call { .. } => {
                format!("{threads} {}{sites}{place}, for something that no thread in the dump is doing.", wait(count))
            }
            Plot::Starved { doing, may_await_replies } => {
                let all = if count == 1 { "its only worker".into() } else { format!("all its {count} workers") };
                let (state, awaited) = match may_await_replies {
                    true => ("stuck", "either for another service's replies or for tasks that only this pool can run"),
                    false => ("starved", "for tasks that only this pool can run"),
                };
                format!(
                    "The pool {name} {} {state}{place}: {all} {} in {} {awaited}.",
                    be(1),
                    wait(count),
                    doing.subject()
                )
            }
            Plot::Full { doing } => {
                let who = if doing.there == count { "all".into() } else { doing.there.to_string() };
                format!("All {count} workers of {name} {} busy{place}, {who} of them {}.", be(count), doing.in_words())
            }
            Plot::Pinned { carriers, doing } => {
                let why = if doing.site.is_some() {
                    format!(" {}", doing.in_words())
                } else {
                    ", which this dump does not show".into()
                };
                format!(
                    "{count} of {} {} pinned{place} by virtual threads{why}.",
                    counted(*carriers.max(&count), "carrier"),
                    be(count)
                )
            }
            Plot::Finalizer { doing } => {
                let under = self
                    .site
                    .as_ref()
                    .filter(|site| doing.site.as_ref() != Some(site))
                    .map(|site| format!(" under {site},"));
                format!(
                    "The thread {name} {} held up{place} {},{} so what awaits it cannot be freed.",
                    be(1),
                    doing.in_words(),
                    under.unwrap_or_default()
                )
            }
            Plot::Deep { frames, repeats } => {
                format!(
                    "{threads} {} at least {} frames deep{place}, with {name} on the stack {} times.",
                    be(count),
                    number(*frames as f64),
                    number(*repeats as f64)
                )
            }
            Plot::Spin { cores, seconds, thread } => {
                let who = if count == 1 && self.runtime != Runtime::Go && !thread.is_empty() {
                    format!("The thread {thread}")
                } else {
                    threads
                };
                let using = cores.map(|cores| format!(", using {cores:.1} cores")).unwrap_or_default();
                format!(
                    "{who} {} in {name}{place} for {}{using}.",
                    tense(agreeing(count, "has been spinning", "have been spinning"), "spun"),
                    span(*seconds)
                )
            }
            Plot::Leak { from, pools, doing } => self.leak(name, place, *from, *pools, doing.as_deref()),
            Plot::Unreported => String::new(),
        };
        [Some(main), self.lasting(), self.consequences(name, tense("wait", "waited"), be(1))]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn leak(&self, name: &str, place: &str, from: usize, pools: Option<usize>, doing: Option<&str>) -> String {
        let of = if self.runtime == Runtime::Go {
            format!("Goroutines started by {name}")
        } else {
            format!("Threads named {name}")
        };
        let (from_words, to) = (number(from as f64), number(self.threads as f64));
        let growth =
            if from < self.threads { format!("have grown from {from_words} to {to}") } else { format!("number {to}") };
        let state = match (pools, &self.site, doing) {
            (Some(pools), ..) => format!(" They belong to {}.", counted(pools, "pool")),
            (None, Some(site), Some(doing)) => format!(" Most are in {site}, {doing}."),
            _ => String::new(),
        };
        format!("{of} {growth}{place}, and none has ended.{state}")
    }

    fn lasting(&self) -> Option<String> {
        let is_a_wait = matches!(self.plot, Plot::Queue { .. } | Plot::Exhausted { .. } | Plot::Call { .. });
        let time = span(self.stalled_seconds.filter(|_| is_a_wait)?);
        Some(match self.have_stirred {
            true => format!("The waiters have used almost no CPU for {time}."),
            false => format!("The waits have lasted at least {time}."),
        })
    }

    /// A dump does not say how far a pool may grow, only that none of the workers it has is free.
    fn consequences(&self, name: &str, wait: &str, is: &str) -> Option<String> {
        let behind = (self.behind > 1).then(|| format!("{} more {wait} behind them", number(self.behind as f64)));
        let full =
            self.full_pool.as_ref().filter(|pool| *pool.name != *name && pool.size > 1 && !self.is_on_event_loops);
        let full = full.map(|pool| format!("none of the {} workers of {} {is} free", pool.size, pool.name));
        let looping =
            self.is_on_event_loops.then(|| format!("this {is} on an event loop, so all its connections {wait} too"));
        let limit = self.limit_site.as_ref().map(|site| format!("the next job {is} held back in {site}"));
        let parts: Vec<String> = behind.into_iter().chain(full).chain(looping).chain(limit).collect();
        (!parts.is_empty()).then(|| format!("{}.", capital(&parts.join(", and "))))
    }
}

/// `, while shop.Rates.get holds it, waiting on a socket in shop.Client.fetch`
fn holding(holder: &Holders, taken_in: Option<&str>, holds: &str) -> String {
    let who = taken_in.map_or_else(|| holder.subject(), String::from);
    let probably = if holder.is_guess { " probably" } else { "" };
    let within = holder.site.as_deref().filter(|site| *site != who).map(|site| format!(" in {site}"));
    let doing = match (&holder.wait, within) {
        (Wait::Unknown | Wait::Nothing, None) => String::new(),
        (wait, within) => format!(", {}{}", wait.in_words(), within.unwrap_or_default()),
    };
    format!(", while {who}{probably} {holds} it{doing}")
}

/// A name from the user's code keeps its spelling.
fn capital(text: &str) -> String {
    match text.split_once(' ') {
        Some((word @ ("the" | "none" | "this" | "a"), rest)) => {
            format!("{}{} {rest}", word[..1].to_uppercase(), &word[1..])
        }
        _ => text.into(),
    }
}
