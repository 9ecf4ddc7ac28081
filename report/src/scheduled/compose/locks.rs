//! The sections on deadlocks and contention.

use std::collections::{BTreeMap, BTreeSet};

use tepui_query::{QueryError, literal, wait_types};

use super::ask::{cell, headings, minute, time};
use super::{Draft, Pair};
use crate::scheduled::model::{Finding, Kind, Section};
use tepui_render::rows::{Row, Rows, counted};

impl Draft<'_> {
    pub(super) async fn locks(&mut self, pair: &Pair) {
        let has = |sample_type: &str| pair.types.iter().any(|it| it == sample_type);
        if has("threads") {
            let mut section = Section::titled("Deadlocks");
            let outcome = self.deadlocks(&mut section, pair).await;
            self.report.judged.extend(outcome.is_ok().then_some(Kind::Deadlock));
            self.add(&pair.service, section, outcome);
        }
        if has("threads") || wait_types().any(has) {
            let mut section = Section::titled("Contention");
            let outcome = self.contention(&mut section, pair).await;
            self.add(&pair.service, section, outcome.map(|()| Vec::new()));
        }
    }

    async fn deadlocks(&self, section: &mut Section, pair: &Pair) -> Result<Vec<Finding>, QueryError> {
        let chains = format!("lock_chains({})", literal(&pair.whole));
        let query = format!(
            "SELECT * FROM {chains} WHERE kind = 'deadlock' ORDER BY time DESC, dump_id, chain, position LIMIT 10000"
        );
        let rows = section.ask(self.sql, query).await?;
        let Some(latest) = rows.iter().next().and_then(|row| row.text("dump_id")) else {
            section.summary = "None.".into();
            return Ok(Vec::new());
        };
        let query = format!(
            "SELECT * FROM {chains} WHERE deadlocked AND dump_id = {} ORDER BY chain, position",
            literal(latest)
        );
        let stuck = section.ask(self.sql, query).await?;
        section.drawing = Some(tepui_render::locks::text(&stuck, &Rows::default(), &Rows::default()).trim_end().into());

        let mut cycles: BTreeMap<(Option<&str>, Option<i64>), Vec<Row>> = BTreeMap::new();
        rows.iter().for_each(|row| cycles.entry((row.text("dump_id"), row.integer("chain"))).or_default().push(row));
        let mut by_locks: BTreeMap<String, Vec<Vec<Row>>> = BTreeMap::new();
        for cycle in cycles.into_values() {
            let classes: BTreeSet<&str> = cycle.iter().map(|row| row.text("lock_class").unwrap_or("a lock")).collect();
            by_locks.entry(Vec::from_iter(classes).join(" and ")).or_default().push(cycle);
        }
        section.summary = format!("{}. The latest dump with one is drawn here.", counted(by_locks.len(), "deadlock"));
        Ok(by_locks.iter().map(|(locks, cycles)| deadlock(&pair.service, locks, cycles)).collect())
    }

    async fn contention(&mut self, section: &mut Section, pair: &Pair) -> Result<(), QueryError> {
        let query = format!("SELECT * FROM contention({}) ORDER BY waits DESC LIMIT 10", literal(&pair.whole));
        let rows = section.ask(self.sql, query).await?;
        let most_waiters = rows.iter().filter_map(|row| row.integer("max_waiters"));
        self.report.most_waiters = most_waiters.fold(self.report.most_waiters, i64::max);
        section.summary = rows.iter().next().map_or("No thread waited for a lock.".into(), |row| {
            let holder = row.text("holder_site").map(|site| format!(", held in {site}")).unwrap_or_default();
            format!(
                "Threads waited most for {}{holder}.",
                row.text("lock_class").filter(|class| !class.is_empty()).unwrap_or("a lock")
            )
        });
        let names = ["Lock", "Held in", "Wanted in", "Waits", "Most at once", "Dumps", "Hosts"];
        let columns = ["lock_class", "holder_site", "waiter_site", "waits", "max_waiters", "dumps", "hosts"];
        section.show(&rows, headings(&names, 3), |row| columns.map(|column| cell(row.get(column))).into());
        Ok(())
    }
}

fn deadlock(service: &str, locks: &str, cycles: &[Vec<Row>]) -> Finding {
    let rows = || cycles.iter().flatten().copied();
    let hosts: BTreeSet<&str> = rows().filter_map(|row| row.text("host")).filter(|host| !host.is_empty()).collect();
    let place = match hosts.first() {
        Some(host) if hosts.len() == 1 => format!(" on {host}"),
        Some(host) => format!(" on {host} and {}", counted(hosts.len() - 1, "other host")),
        None => String::new(),
    };
    let threads = counted(cycles.iter().map(Vec::len).max().unwrap_or(0), "thread");
    let last = rows().filter_map(|row| time(row, "time")).max().map(|last| format!(", last seen {}", minute(last)));
    let text = format!("A cycle of {threads} over {locks}{place}{}.", last.unwrap_or_default());
    Finding { scope: Vec::from_iter(hosts).join(" "), ..Finding::new(Kind::Deadlock, service, locks, text) }
}
