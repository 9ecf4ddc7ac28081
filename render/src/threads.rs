//! The rows of `stuck_threads` and `hot_threads`, cut down to the columns that fit a terminal.

use tepui_analysis::locks::{HotThreadRow, StuckAlike, StuckThreadRow};
use tepui_schemas::{ThreadState, row};

use crate::rows::Rows;

row! {
    struct StuckLine {
 threads: usize,
        dumps: i64,
        seconds: f64,
        cpu_seconds: Option<f64>,
        state: ThreadState,
        host: String,
        native_id: Option<i64>,
        thread: String,
        site: Option<String>,
    }
}

row! {
    struct HotLine {
        cores: Option<f64>,
        cpu_seconds: f64,
        seconds: f64,
        state: ThreadState,
        host: String,
        native_id: Option<i64>,
        thread: String,
        site: Option<String>,
    }
}

pub fn stuck(rows: Vec<StuckAlike>) -> Rows {
    let line = |StuckAlike { threads, first }| {
        let StuckThreadRow { dumps, seconds, cpu_seconds, state, host, native_id, thread, site, .. } = first;
        StuckLine { threads, dumps, seconds, cpu_seconds, state, host, native_id, thread, site }
    };
    Rows::of(&rows.into_iter().map(line).collect::<Vec<_>>())
}

pub fn hottest(rows: Vec<HotThreadRow>) -> Rows {
    let line = |HotThreadRow { cores, cpu_seconds, seconds, state, host, native_id, thread, site, .. }| HotLine {
        cores,
        cpu_seconds,
        seconds,
        state,
        host,
        native_id,
        thread,
        site,
    };
    Rows::of(&rows.into_iter().map(line).collect::<Vec<_>>())
}
