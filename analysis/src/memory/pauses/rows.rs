//! A process's pauses, as SQL shows them. `docs/pauses.md` describes each column for users.

use tepui_schemas::{Timestamp, row};

use super::super::assess::Assessment;
use super::{Cause, Span};

row! {
    /// A row of `gc_pauses`: the pauses of one process.
    pub struct PauseRow {
        pub service: String,
        pub host: String,
        pub instance: String,
        pub collector: String,
        pub pauses: usize,
        pub p50_seconds: f64,
        pub p90_seconds: f64,
        pub p99_seconds: f64,
        pub max_seconds: f64,
        pub paused_seconds: f64,
        pub stalled_seconds: f64,
        /// Of pauses and stalls together.
        pub time_share: Option<f64>,
        /// Costliest first.
        pub causes: Vec<String>,
        pub first_time: Timestamp,
        pub last_time: Timestamp,
        pub process: String,
        pub release: String,
    }
}

impl PauseRow {
    pub fn of(assessment: &Assessment) -> Option<Self> {
        let (labels, run) = (&assessment.labels, assessment.paused_run());
        let pauses = run.pauses.as_ref()?;
        let [p50_seconds, p90_seconds, p99_seconds, max_seconds] = pauses.percentiles;
        Some(Self {
            service: labels.service().into(),
            host: labels.get("host").into(),
            instance: labels.get("instance").into(),
            collector: run.collector.clone(),
            pauses: pauses.count,
            p50_seconds,
            p90_seconds,
            p99_seconds,
            max_seconds,
            paused_seconds: pauses.seconds,
            stalled_seconds: pauses.stalled_seconds,
            time_share: run.gc_time_share,
            causes: pauses.causes.iter().map(Cause::in_words).collect(),
            first_time: run.first,
            last_time: run.last,
            process: assessment.process.clone(),
            release: labels.get("release").into(),
        })
    }
}

row! {
    /// A row of `gc_pause_causes`: the pauses of one process that have one scope and cause.
    pub struct PauseCauseRow {
        pub process: String,
        pub service: String,
        pub scope: String,
        pub cause: Option<String>,
        pub failure: Option<String>,
        pub pauses: usize,
        pub paused_seconds: f64,
        pub max_seconds: f64,
    }
}

impl PauseCauseRow {
    pub fn all_of(assessment: &Assessment) -> Vec<Self> {
        let row = |Cause { scope, cause, failure, count, seconds, longest }| Self {
            process: assessment.process.clone(),
            service: assessment.labels.service().into(),
            scope,
            cause,
            failure,
            pauses: count,
            paused_seconds: seconds,
            max_seconds: longest,
        };
        assessment.paused_run().pauses.iter().flat_map(|pauses| pauses.causes.clone()).map(row).collect()
    }
}

row! {
    /// A row of `gc_pause_timeline`: the pauses of one process that were logged in one span of its run.
    pub struct PauseSpanRow {
        pub process: String,
        pub service: String,
        /// The span's start.
        pub time: Timestamp,
        pub span_seconds: f64,
        pub pauses: usize,
        pub paused_seconds: f64,
        pub max_seconds: f64,
    }
}

impl PauseSpanRow {
    pub fn all_of(assessment: &Assessment) -> Vec<Self> {
        let run = assessment.paused_run();
        let spans = run.pauses.as_ref().map_or(&[][..], |pauses| &pauses.timeline);
        let span_seconds = run.seconds / spans.len() as f64;
        let row = |(number, span): (usize, &Span)| Self {
            process: assessment.process.clone(),
            service: assessment.labels.service().into(),
            time: run.time_at(number as f64 * span_seconds),
            span_seconds,
            pauses: span.count,
            paused_seconds: span.seconds,
            max_seconds: span.longest,
        };
        spans.iter().enumerate().map(row).collect()
    }
}
