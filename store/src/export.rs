//! SQL views over the live files, so that DuckDB can read the store with no help from us.

use std::sync::Arc;

use arrow::datatypes::DataType;
use tepui_schemas::tables::{Table, TableRole};
use tepui_schemas::{Selector, TimeRange};

use crate::{BlockMeta, Store, StoreError};

const IDLE_NOTE: &str = "\
-- In these views, `idle` is only a hint from the profile's source. Tepui decides which threads are idle when it
-- answers a query, so ask `tepui sql` for that column.
";

/// Numbers of series, stacks and frames mean something only within their block.
const SAMPLES_VIEW: &str = "
CREATE OR REPLACE VIEW stack_names AS
SELECT block, stack, list(name ORDER BY depth) AS names
FROM (SELECT block, stack, unnest(frames) AS frame, generate_subscripts(frames, 1) AS depth FROM stored_stacks)
JOIN stored_frames USING (block, frame)
GROUP BY block, stack;

CREATE OR REPLACE VIEW samples AS
SELECT time, service, release, host, instance, map_concat(sample_labels, labels) AS labels,
       type, unit, thread, state, coalesce(names, []) AS stack, names[-1] AS leaf,
       sample.value::DOUBLE * scale + coalesce(fraction, 0) AS value,
       CASE WHEN count_is_value THEN sample.value ELSE sample.count END AS count,
       idle, temporality
FROM stored_samples AS sample
JOIN stored_series USING (block, series)
LEFT JOIN stack_names USING (block, stack);
";

impl Store {
    /// A DuckDB script that makes a view for each table as of the newest commit. It works until
    /// upkeep replaces one of the files and the grace period passes.
    pub async fn export_views(&self) -> Result<String, StoreError> {
        let root = self.objects.root().ok_or_else(|| StoreError::encode("a store in memory has no files to export"))?;
        let snapshot = self.snapshot().await?;
        let blocks = self.blocks(&snapshot, &Selector::default(), TimeRange::ALL).await?;
        let mut script = format!("-- The live files of a Tepui store at commit {}.\n", snapshot.version());
        script += IDLE_NOTE;
        for table in Table::with_role(TableRole::Narrow) {
            let rows = rows(&blocks, root, table, true);
            script += &format!("\nCREATE OR REPLACE VIEW stored_{table} AS\n{rows};\n");
        }
        script += SAMPLES_VIEW;
        for table in Table::in_sql().filter(|table| table.role() != TableRole::Narrow) {
            script += &format!("\nCREATE OR REPLACE VIEW {table} AS\n{};\n", rows(&blocks, root, table, false));
        }
        Ok(script)
    }
}

fn rows(blocks: &[Arc<BlockMeta>], root: &str, table: Table, with_block: bool) -> String {
    let blocks = blocks.iter().filter(|block| block.files.contains_key(&table));
    let files: Vec<String> = blocks.map(|block| file_literal(&format!("{root}/{}", block.path(table)))).collect();
    if files.is_empty() {
        let schema = table.stored_schema();
        let nulls = schema
            .fields()
            .iter()
            .map(|field| format!("NULL::{} AS \"{}\"", sql_type(field.data_type()), field.name()));
        let block = with_block.then(|| "NULL::VARCHAR AS block".into());
        return format!("SELECT {} WHERE false", block.into_iter().chain(nulls).collect::<Vec<_>>().join(", "));
    }
    format!(
        "SELECT {}* EXCLUDE (filename) FROM read_parquet([\n  {}\n], \
         filename = true, hive_partitioning = false, union_by_name = true)",
        if with_block { "parse_filename(filename) AS block, " } else { "" },
        files.join(",\n  "),
    )
}

/// DuckDB takes a path as a glob.
fn file_literal(path: &str) -> String {
    format!("'{}'", path.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]").replace('\'', "''"))
}

fn sql_type(kind: &DataType) -> String {
    match kind {
        DataType::Boolean => "BOOLEAN".into(),
        DataType::Int32 => "INTEGER".into(),
        DataType::Int64 => "BIGINT".into(),
        DataType::Float64 => "DOUBLE".into(),
        DataType::Binary => "BLOB".into(),
        DataType::Timestamp(..) => "TIMESTAMPTZ".into(),
        DataType::Map(..) => "MAP(VARCHAR, VARCHAR)".into(),
        DataType::List(item) => format!("{}[]", sql_type(item.data_type())),
        _ => "VARCHAR".into(),
    }
}
