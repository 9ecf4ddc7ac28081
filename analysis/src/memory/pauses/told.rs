//! Puts a run's spells of pauses into words, and says how urgent they are.

use tepui_schemas::units::span;

use super::super::run::Run;
use crate::findings::Urgency;
use crate::numbers::counted;

/// An application that is stopped for this share of the time is down.
const DOWN_SHARE: f64 = 0.5;
/// .NET's counters give only the share of a whole recording.
const CLR_THRASHING: f64 = 0.25;
/// A pause this long fails most liveness probes.
const OUTAGE_SECONDS: f64 = 10.0;
/// Long pauses go on until this many of their usual gaps have passed without one, and for an hour at least.
const QUIET_GAPS: f64 = 3.0;
const QUIET_SECONDS: f64 = 3_600.0;

pub(crate) struct PauseFault {
    /// `None` once it is over.
    pub urgency: Option<Urgency>,
    /// A sentence without its full stop, and those that follow.
    pub headline: String,
    pub detail: String,
    pub advice: String,
    /// Seconds of the run.
    pub from: f64,
    pub to: f64,
    /// The share of the time, or the longest pause.
    pub size: f64,
}

impl Run {
    pub(crate) fn thrash(&self) -> Option<PauseFault> {
        let (share, from, to, detail, advice) = match &self.clr {
            Some(_) => {
                let advice =
                    "Allocate less, or give the heap more room. `tepui memory` says which generations are collected.";
                (
                    self.gc_time_share.filter(|share| *share >= CLR_THRASHING)?,
                    0.0,
                    self.seconds,
                    String::new(),
                    advice.into(),
                )
            }
            None => {
                let spell = self.pauses.as_ref()?.thrash.as_ref()?;
                (spell.share(), spell.from, spell.to, spell.blame(), spell.advice(self))
            }
        };
        let urgency = self.is_now(to).then_some(if share >= DOWN_SHARE { Urgency::Page } else { Urgency::Ticket });
        let headline = format!("Collections stopped the application for {:.0}% of {}", 100.0 * share, span(to - from));
        Some(PauseFault { urgency, headline, detail, advice, from, to, size: share })
    }

    pub(crate) fn long_pauses(&self) -> Option<PauseFault> {
        let spell = self.pauses.as_ref()?.long.as_ref()?;
        let (from, to, longest) = (spell.from, spell.to, span(spell.longest));
        let goes_on = self.seconds - to <= QUIET_SECONDS.max(QUIET_GAPS * (to - from) / spell.count as f64);
        let is_an_outage = self.is_now(to) && spell.stopped_seconds >= OUTAGE_SECONDS * spell.count as f64;
        let headline = match spell.count {
            1 => format!("A collection stopped the application for {longest}"),
            count => {
                format!("{} stopped the application for 1 s or more, and up to {longest}", counted(count, "collection"))
            }
        };
        let urgency = goes_on.then_some(if is_an_outage { Urgency::Page } else { Urgency::Ticket });
        Some(PauseFault {
            urgency,
            headline,
            detail: spell.blame(),
            advice: spell.advice(self),
            from,
            to,
            size: spell.longest,
        })
    }
}
