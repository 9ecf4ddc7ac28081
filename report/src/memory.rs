//! Fetches the rows of a [`MemoryView`]. It uses only SQL, so the view is the same for files, a store and a server.

use tepui_analysis::memory::{Container, MemoryRow};
use tepui_query::{QueryError, Sql};
use tepui_render::memory::MemoryView;
use tepui_schemas::rows::literal;
use tepui_schemas::{Key, Matcher, Selector};

/// The allocating stacks that are shown: this many, and none with a smaller share.
const STACKS: usize = 10;
const SMALLEST_SHARE: f64 = 0.001;

/// The arguments of `memory` and `memory_floors`.
fn arguments(selector: &Selector, container: Container) -> String {
    let mut sizes = vec![container.limit_bytes, container.footprint_bytes];
    while sizes.pop_if(|size| size.is_none()).is_some() {}
    let size = |size: Option<f64>| size.map_or("NULL".into(), |bytes| format!("{bytes:.0}"));
    [literal(selector)].into_iter().chain(sizes.into_iter().map(size)).collect::<Vec<_>>().join(", ")
}

/// The query whose rows are [`MemoryRow`]s.
pub fn verdicts_sql(selector: &Selector, container: Container) -> String {
    format!("SELECT * FROM memory({})", arguments(selector, container))
}

/// Spares the rest of the fleet from being judged again. Processes that share a name stay together, so each keeps its own.
fn of_processes(selector: &Selector, processes: &[MemoryRow]) -> Selector {
    let among = |label: &str, value: fn(&MemoryRow) -> &str| {
        Matcher::one_of(Key::Label(label.into()), processes.iter().map(value))
    };
    let matchers = [among("host", |row| &row.host), among("instance", |row| &row.instance)];
    matchers.into_iter().flatten().fold(selector.clone(), Selector::with)
}

/// Fetches the evidence for `processes`, the answer to [`verdicts_sql`].
pub async fn with_evidence(
    processes: Vec<MemoryRow>,
    sql: &dyn Sql,
    selector: &Selector,
    container: Container,
) -> Result<MemoryView, QueryError> {
    let mut view = MemoryView { processes, ..MemoryView::default() };
    let (narrow, whole) = (of_processes(selector, view.detailed()), literal(selector));
    let (sized, selector) = (arguments(&narrow, container), literal(&narrow));
    let largest = format!("WHERE share >= {SMALLEST_SHARE} ORDER BY bytes DESC LIMIT {STACKS}");
    view.allocations = sql.rows(&format!("SELECT * FROM allocations({whole}) {largest}")).await?.rows;

    let names: Vec<String> = view.detailed().iter().map(|row| literal(&row.process)).collect();
    let detailed = format!("WHERE process IN ({})", names.join(", "));
    if !names.is_empty() {
        view.floors =
            sql.rows(&format!("SELECT * FROM memory_floors({sized}) {detailed} ORDER BY seconds")).await?.rows;
    }
    if view.detailed().iter().any(|row| row.max_pause_seconds.is_some()) {
        let of =
            |function: &str, order: &str| format!("SELECT * FROM {function}({selector}) {detailed} ORDER BY {order}");
        view.pauses = sql.rows(&of("gc_pauses", "process")).await?.rows;
        view.pause_causes = sql.rows(&of("gc_pause_causes", "paused_seconds DESC")).await?.rows;
        view.pause_timeline = sql.rows(&of("gc_pause_timeline", "time")).await?.rows;
    }
    if view.detailed().iter().any(|row| row.growing_class.is_some()) {
        let query = format!("SELECT * FROM memory_classes({selector}) {detailed} ORDER BY bytes_gained DESC");
        view.classes = sql.rows(&query).await?.rows;
    }
    if view.processes.windows(2).any(|pair| pair[0].release != pair[1].release) {
        view.releases = sql.rows(&format!("SELECT * FROM memory_releases({whole})")).await?.rows;
    }
    Ok(view)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_that_are_not_known_are_left_out_of_the_query() {
        let quoted = Selector::parse(r#"a="b'c""#).unwrap();
        assert_eq!(verdicts_sql(&quoted, Container::default()), r#"SELECT * FROM memory('a="b''c"')"#);
        let footprint_only = Container { footprint_bytes: Some(2e9), ..Container::default() };
        assert_eq!(verdicts_sql(&Selector::default(), footprint_only), "SELECT * FROM memory('', NULL, 2000000000)");
    }
}
