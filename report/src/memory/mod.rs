//! The memory section: each process's verdict, the floors behind it, and where its bytes are born. It is built
//! only from SQL, so it reads the same for files, a store and a server.

mod blocks;
mod layout;
mod plot;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value, json};
use tepui_query::{QueryError, Sql, literal};

use self::blocks::Block;
use self::plot::{SVG_HEIGHT, SVG_WIDTH};
use tepui_render::rows::{Row, Rows};

/// Processes that get a plot and their evidence: the most urgent.
const DETAILED: usize = 5;
const STACKS: usize = 10;
const SMALLEST_SHARE: f64 = 0.001;
const BIRTH_NOT_SURVIVAL: &str = "These show where objects are born, not which of them survive. Samples are weighted by \
    the bytes they stand for, and a rate is that share of one typical process's allocation.";

/// What the caller knows of the processes' containers, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sizes {
    pub container_limit: Option<f64>,
    pub footprint: Option<f64>,
}

impl Sizes {
    fn arguments(self, selector: &str) -> String {
        let mut sizes = vec![self.container_limit, self.footprint];
        while sizes.pop_if(|size| size.is_none()).is_some() {}
        let size = |size: Option<f64>| size.map_or("NULL".into(), |bytes| format!("{bytes:.0}"));
        [literal(selector)].into_iter().chain(sizes.into_iter().map(size)).collect::<Vec<_>>().join(", ")
    }
}

/// The query for the verdicts.
pub fn verdicts_sql(selector: &str, sizes: &Sizes) -> String {
    format!("SELECT * FROM memory({})", sizes.arguments(selector))
}

#[derive(Clone, Debug, Default)]
pub struct Section {
    processes: Rows,
    floors: Rows,
    classes: Rows,
    allocations: Rows,
    releases: Rows,
    /// What the query for the verdicts had to say, such as why there are none.
    pub notes: Vec<String>,
}

impl Section {
    pub async fn query(sql: &dyn Sql, selector: &str, sizes: &Sizes) -> Result<Self, QueryError> {
        let answer = sql.query(&verdicts_sql(selector, sizes)).await?;
        let verdicts = Rows { columns: answer.columns, rows: answer.rows };
        Ok(Self { notes: answer.notes, ..Self::explain(verdicts, sql, selector, sizes).await? })
    }

    /// Fetches the evidence for `verdicts`, the answer to [`verdicts_sql`].
    pub async fn explain(verdicts: Rows, sql: &dyn Sql, selector: &str, sizes: &Sizes) -> Result<Self, QueryError> {
        let rows = async |query: String| {
            let answer = sql.query(&query).await?;
            Ok::<_, QueryError>(Rows { columns: answer.columns, rows: answer.rows })
        };
        let mut section = Self { processes: verdicts, ..Self::default() };
        let (sized, selector) = (sizes.arguments(selector), literal(selector));
        section.allocations = rows(format!(
            "SELECT * FROM allocations({selector}) WHERE share >= {SMALLEST_SHARE} ORDER BY bytes DESC LIMIT {STACKS}"
        ))
        .await?;

        let names: Vec<String> = section.detailed().filter_map(|row| row.text("process")).map(literal).collect();
        let detailed = format!("WHERE process IN ({})", names.join(", "));
        if !names.is_empty() {
            section.floors = rows(format!("SELECT * FROM memory_floors({sized}) {detailed} ORDER BY seconds")).await?;
        }
        if section.detailed().any(|row| row.text("growing_class").is_some()) {
            section.classes =
                rows(format!("SELECT * FROM memory_classes({selector}) {detailed} ORDER BY bytes_gained DESC")).await?;
        }
        let releases: Vec<_> = section.processes.iter().map(|row| row.text("release")).collect();
        if releases.windows(2).any(|pair| pair[0] != pair[1]) {
            section.releases = rows(format!("SELECT * FROM memory_releases({selector})")).await?;
        }
        Ok(section)
    }

    pub fn is_empty(&self) -> bool {
        self.processes.rows.is_empty() && self.allocations.rows.is_empty()
    }

    /// The rows of `memory`.
    pub fn verdicts(&self) -> &Rows {
        &self.processes
    }

    fn detailed(&self) -> impl Iterator<Item = Row<'_>> {
        self.processes.iter().take(DETAILED)
    }

    fn joined(&self, show: fn(&Block) -> String) -> String {
        self.blocks().iter().map(show).collect::<Vec<_>>().join("\n")
    }

    /// For a terminal.
    pub fn text(&self) -> String {
        self.joined(Block::text)
    }

    /// Its headings are of the third level.
    pub fn markdown(&self) -> String {
        self.joined(Block::markdown)
    }

    /// A fragment that needs no script or style sheet.
    pub fn html(&self) -> String {
        self.joined(Block::html)
    }

    /// A page that stands alone.
    pub fn page(&self) -> String {
        include_str!("page.html").replace("{{section}}", &self.html())
    }

    /// The plots, one under another, or `None` if no process has floors to draw.
    pub fn svg(&self) -> Option<String> {
        let plots = self.detailed().filter_map(|process| self.plot(process));
        let plots: Vec<String> = plots.zip(0..).map(|(plot, number)| plot.svg(number * SVG_HEIGHT)).collect();
        let height = SVG_HEIGHT as usize * plots.len();
        let open = format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{SVG_WIDTH}" height="{height}">"#);
        (!plots.is_empty()).then(|| format!("{open}{}</svg>\n", plots.concat()))
    }

    pub fn json(&self) -> Value {
        let objects = |rows: &Rows| -> Vec<Map<String, Value>> {
            rows.rows.iter().map(|row| rows.columns.iter().cloned().zip(row.iter().cloned()).collect()).collect()
        };
        json!({
            "processes": objects(&self.processes),
            "floors": objects(&self.floors),
            "classes": objects(&self.classes),
            "allocations": objects(&self.allocations),
            "allocations_note": BIRTH_NOT_SURVIVAL,
            "releases": objects(&self.releases),
        })
    }
}
