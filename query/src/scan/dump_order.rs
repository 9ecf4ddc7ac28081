//! Holds dumps that have come early or in parts, until their turn.

use std::collections::BTreeMap;

use tepui_schemas::Timestamp;

use super::dumps::Dump;
use crate::QueryError;

/// The order of one process's dumps that have the same time.
#[derive(Clone, Copy)]
pub(crate) enum Ties {
    /// As they were stored, which for one file is as they were written.
    Stored,
    /// The same however they came to be stored.
    ById,
}

pub(super) struct DumpOrder {
    ties: Ties,
    /// By process, time and tie.
    held: BTreeMap<(usize, Timestamp, u128), Dump>,
    arrivals: u128,
    bytes: usize,
}

impl DumpOrder {
    pub(super) fn new(ties: Ties) -> Self {
        Self { ties, held: BTreeMap::new(), arrivals: 0, bytes: 0 }
    }

    /// Takes a dump, or one more part of one that is held.
    pub(super) fn hold(&mut self, process: usize, part: Dump) {
        let (id, time) = (part.stored.id, part.stored.time);
        self.arrivals += 1;
        self.bytes += part.bytes();
        if part.stored.in_parts {
            let mut tied = self.held.range_mut((process, time, 0)..=(process, time, u128::MAX));
            if let Some((_, dump)) = tied.find(|(_, dump)| dump.stored.id == id) {
                dump.stored.add(&part.stored);
                dump.threads.extend(part.threads);
                dump.waits.extend(part.waits);
                return;
            }
        }
        let tie = match self.ties {
            Ties::Stored => self.arrivals,
            Ties::ById => id.0,
        };
        self.held.insert((process, time, tie), part);
    }

    /// Gives up the process's dumps from before `time`, oldest first.
    pub(super) fn release(
        &mut self,
        process: usize,
        time: Timestamp,
        mut take: impl FnMut(Dump) -> Result<(), QueryError>,
    ) -> Result<(), QueryError> {
        for (_, dump) in self.held.extract_if((process, Timestamp::MIN, 0)..(process, time, 0), |_, _| true) {
            self.bytes -= dump.bytes();
            take(dump)?;
        }
        Ok(())
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}
