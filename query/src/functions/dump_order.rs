//! Puts dumps that stream past in any order, and perhaps in parts, back together and into each process's time order.
//!
//! The dumps are listed first, so it is known which one each process needs next. Only those that come early are held.

use std::collections::VecDeque;

use foldhash::HashMap;
use tepui_analysis::locks::DumpName;
use tepui_schemas::{Labels, Timestamp};

use super::dump_rows::Dump;

struct Listed {
    time: Timestamp,
    /// Dumps of one time stay in the order in which they were listed.
    position: usize,
    rows: usize,
}

/// Which dumps each process has, and how many rows are in each.
#[derive(Default)]
pub(super) struct DumpList(HashMap<Labels, HashMap<String, Listed>>);

impl DumpList {
    /// Returns whether this is the first part of the dump.
    pub(super) fn add(&mut self, name: DumpName, rows: usize) -> bool {
        let dumps = self.0.entry(name.labels).or_default();
        let position = dumps.len();
        let listed = dumps.entry(name.id).or_insert(Listed { time: name.time, position, rows: 0 });
        listed.rows += rows;
        listed.position == position
    }

    pub(super) fn into_order<Row>(self) -> DumpOrder<Row> {
        let mut processes = HashMap::default();
        for (labels, dumps) in self.0 {
            let mut awaited = Vec::from_iter(dumps);
            awaited.sort_by_key(|(_, dump)| (dump.time, dump.position));
            processes.insert(labels, ProcessOrder { awaited: awaited.into(), held: HashMap::default() });
        }
        DumpOrder { processes, held_rows: 0 }
    }
}

/// Both are by the dumps' ids.
struct ProcessOrder<Row> {
    awaited: VecDeque<(String, Listed)>,
    held: HashMap<String, Vec<Row>>,
}

pub(super) struct DumpOrder<Row> {
    processes: HashMap<Labels, ProcessOrder<Row>>,
    held_rows: usize,
}

impl<Row> DumpOrder<Row> {
    /// Takes some rows of a listed dump, and returns the dumps of its process whose turn has now come.
    pub(super) fn add(&mut self, name: &DumpName, rows: Vec<Row>) -> Vec<Dump<Row>> {
        let mut ready = Vec::new();
        let Some(ProcessOrder { awaited, held }) = self.processes.get_mut(&name.labels) else { return ready };
        self.held_rows += rows.len();
        held.entry(name.id.clone()).or_default().extend(rows);
        while let Some((id, listed)) =
            awaited.pop_front_if(|(id, listed)| held.get(id).is_some_and(|rows| rows.len() == listed.rows))
        {
            self.held_rows -= listed.rows;
            let rows = held.remove(&id).unwrap_or_default();
            ready.push(Dump { name: DumpName { id, time: listed.time, labels: name.labels.clone() }, rows });
        }
        ready
    }

    pub(super) fn held_rows(&self) -> usize {
        self.held_rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dump_that_comes_early_or_in_parts_is_held() {
        let name = |host: &str, second| DumpName {
            id: format!("{host}{second}"),
            time: Timestamp::from_seconds(second),
            labels: [("host", host)].into_iter().collect(),
        };
        let parts = [name("a", 2), name("b", 9), name("a", 1), name("a", 3), name("a", 1)];
        let mut list = DumpList::default();
        let are_first = parts.clone().map(|part| list.add(part, 1));
        assert_eq!(are_first, [true, true, true, true, false]);

        let mut order = list.into_order();
        let steps = parts.map(|part| {
            let ready = order.add(&part, vec![()]);
            let ready = Vec::from_iter(ready.iter().map(|dump| format!("{}x{}", dump.name.id, dump.rows.len())));
            format!("{} {}", order.held_rows(), ready.join(","))
        });
        assert_eq!(steps, ["1 ", "1 b9x1", "2 ", "3 ", "0 a1x2,a2x1,a3x1"]);
    }
}
