//! What [`judge`](super::judge) answers.

use tepui_schemas::{row, words};

use super::recurrence::Footprint;
use crate::numbers::{counted, small_percent};

/// The name of a finding that no function explains.
pub(super) const WHOLE_SERVICE: &str = "(whole service)";

words! {
    /// In the order that findings are listed.
    Verdict {
        Regression = "regression",
        OutlierHost = "outlier_host",
        Improvement = "improvement",
        CostShift = "cost_shift",
        /// The same change shows between these hours on earlier days.
        Recurring = "recurring",
    }
}

words! {
    /// Where a change lies, as seen from the function that is blamed.
    Cause {
        OwnCode = "own_code",
        Callees = "callees",
        New = "new",
        Gone = "gone",
        /// The cost came from, or went to, the related function.
        Moved = "moved",
        /// An entry point changed in proportion with all that it calls.
        Traffic = "traffic",
        Host = "host",
        Service = "service",
        /// A library costs more for the same calls, under several callers or under none.
        Library = "library",
        Collector = "garbage_collection",
    }
}

row! {
    /// A function, and how much of a finding's change lies in it.
    pub struct Part {
        pub name: String,
        pub change: f64,
    }
}

/// A significant change, and the function that it is blamed on.
#[derive(Clone, Debug, PartialEq)]
pub struct CostChange {
    pub name: String,
    pub verdict: Verdict,
    pub cause: Cause,
    /// The share that the blamed stacks have of their own side. For an outlier: of its peers, and of the host.
    pub base_share: f64,
    pub head_share: f64,
    /// The cost added at equal traffic, as a share of the base's total.
    pub change: f64,
    /// The 95% interval of `change`.
    pub change_low: f64,
    pub change_high: f64,
    pub q_value: f64,
    /// The call path that changed most, from the root to the function.
    pub path: Vec<String>,
    /// `change` in cores, over the head's hosts at the head's load.
    pub cores: Option<f64>,
    /// The other end of a move, the callee that changed most, or the outlying hosts.
    pub related: Option<String>,
    pub details: Details,
}

/// What only some findings have.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details {
    /// The library that has most of the change.
    pub library: Option<String>,
    /// The callees that changed most, and then the library function that most of the change comes down to.
    pub beneath: Vec<Part>,
    /// For a change in a library, the own functions that pay for it.
    pub callers: Vec<Part>,
    pub recurrence: Option<Recurrence>,
    pub(super) footprint: Footprint,
}

/// What the same hours showed on earlier days.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Recurrence {
    pub is_weekly: bool,
    /// How many earlier days showed it.
    pub times: usize,
    pub usual_change: f64,
}

impl CostChange {
    /// The cause as a sentence.
    pub(super) fn explanation(&self) -> String {
        let related = self.related.as_deref().unwrap_or("other code");
        let (more, rose) = if self.change > 0.0 { ("more", true) } else { ("less", false) };
        let recurrence = self.details.recurrence.map(|Recurrence { is_weekly, times, usual_change }| {
            let days = counted(times, if is_weekly { "earlier week" } else { "earlier day" });
            let usual = format!(
                "it {} by {} at these hours on {days}",
                if rose { "rose" } else { "fell" },
                small_percent(usual_change.abs())
            );
            match self.verdict {
                Verdict::Recurring => format!("It recurs: {usual} too."),
                _ => format!("That is beyond what recurs: {usual}."),
            }
        });
        let cause = match self.cause {
            _ if self.verdict == Verdict::Recurring => return recurrence.unwrap_or_default(),
            Cause::OwnCode => format!("Its own code costs {more}."),
            Cause::Callees => format!("What it calls costs {more}, above all {related}."),
            Cause::New => "It is new, or did not run in the base.".into(),
            Cause::Gone => "It is gone, or no longer runs.".into(),
            Cause::Moved if rose => format!("The cost came from {related}, as in a rename or an inlining."),
            Cause::Moved => format!("The cost went to {related}, as in a rename or an inlining."),
            Cause::Traffic => format!("All that this entry point calls changed in proportion, as with {more} traffic."),
            Cause::Host => format!("Only on {related}."),
            Cause::Service => format!("All functions cost {more} for {related}."),
            Cause::Library => {
                let library = self.details.library.as_deref().unwrap_or("A library");
                match self.details.callers.len() {
                    0 => format!("{library} costs {more}, and the profile shows no function of yours that calls it."),
                    1 => format!("{library} costs {more}."),
                    _ => format!("{library} costs {more} under several callers, as after an upgrade."),
                }
            }
            Cause::Collector => {
                format!("The collector works {more}. Compare the allocations, and the heap's settings.")
            }
        };
        [cause].into_iter().chain(recurrence).collect::<Vec<_>>().join(" ")
    }
}

words! {
    /// What counts as one independent observation.
    EvidenceUnit {
        Hosts = "hosts",
        Processes = "processes",
        Windows = "windows",
        Dumps = "dumps",
        /// Too few of any of these to learn what noise looks like.
        None = "none",
    }
}

/// How far a verdict can be trusted. Pairs are base, then head.
#[derive(Clone, Debug, PartialEq)]
pub struct Confidence {
    pub evidence: EvidenceUnit,
    pub units: [usize; 2],
    pub hosts: [usize; 2],
    pub observations: [f64; 2],
    pub too_little_data: bool,
    /// The smallest share at which a new function would have been reported.
    pub smallest_change: Option<f64>,
    /// The smallest rise, relative to itself, at which a function with 1% of the cost would have been.
    pub smallest_relative_change: Option<f64>,
    /// The head's cost per host and second over the base's, apart from the findings.
    pub load_ratio: Option<f64>,
    /// Sentences for the reader.
    pub notes: Vec<String>,
}
