//! SQL views over the live files, so that DuckDB can read the store with no help from us.

use arrow::datatypes::{DataType, SchemaRef};
use tepui_schemas::dump_facts::{CARRIER_FRAME, LIFELONG_THREAD, VIRTUAL_THREAD_HELPERS};
use tepui_schemas::tables::{AnyColumn, Table, TableRole, dumps};
use tepui_schemas::{CUT_SUFFIX, Selector, ThreadState, TimeRange};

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
WITH all_rows AS (
  SELECT block, series, time, stack, MAP() AS own_labels,
         sample.value::DOUBLE * scale + coalesce(fraction, 0) AS value,
         CASE WHEN count_is_value THEN sample.value ELSE sample.count END AS count
  FROM stored_samples AS sample
  JOIN stored_series USING (block, series)
  ANTI JOIN stored_labelled_samples USING (block, series)
  UNION ALL
  SELECT block, series, time, stack,
         map_concat(other_labels, if(trace_id IS NULL, MAP(), MAP {'trace_id': trace_id}),
                    if(span_id IS NULL, MAP(), MAP {'span_id': span_id})),
         value, count
  FROM stored_labelled_samples
)
SELECT time, service, release, host, instance, map_concat(sample_labels, own_labels, labels) AS labels,
       type, unit, thread, state, coalesce(names, []) AS stack, names[-1] AS leaf, value, count, idle, temporality
FROM all_rows
JOIN stored_series USING (block, series)
LEFT JOIN stack_names USING (block, stack);
";

const THREADS_VIEW: &str = "
CREATE OR REPLACE VIEW threads AS
SELECT time, service, release, host, instance, labels, dump_id,
       thread.* EXCLUDE (block, dump) REPLACE (coalesce(names, []) AS stack), len(coalesce(names, [])) AS depth
FROM stored_threads AS thread
JOIN stored_dumps USING (block, dump)
LEFT JOIN stack_names ON stack_names.block = thread.block AND stack_names.stack = thread.stack
UNION ALL BY NAME
SELECT * EXCLUDE (block) FROM version_1_threads;
";

/// Adds up each dump's parts. Format version 1 has no `dumps` files, so its parts are worked out from their rows.
fn dumps_view() -> String {
    let counts = dumps::THREADS_BY_STATE.map(|column| column.name());
    let by_state = |(state, name): (&ThreadState, &str)| format!("count(*) FILTER (state = '{state}') AS {name}");
    let by_state = Vec::from_iter(ThreadState::ALL.iter().zip(counts).map(by_state)).join(", ");
    let counts = ["threads"].into_iter().chain(counts).chain(["lock_waits", "virtual_threads"]);
    let sums = Vec::from_iter(counts.map(|name| format!("coalesce(sum({name}), 0)::BIGINT AS {name}"))).join(", ");
    let dump = "time, service, release, host, instance, labels, dump_id";
    format!(
        "
CREATE OR REPLACE VIEW dumps AS
WITH version_1_parts AS (
  SELECT {dump}, count(*) AS threads, {by_state},
         bool_or(name IN {VIRTUAL_THREAD_HELPERS:?} OR '{CARRIER_FRAME}' IN stack) AS uses_virtual_threads,
         bool_or(native_id IS NOT NULL OR daemon IS NOT NULL) AS has_platform_details,
         max(native_id) FILTER (name = '{LIFELONG_THREAD}') AS process_mark
  FROM version_1_threads GROUP BY ALL
  UNION ALL BY NAME
  SELECT {dump}, count(*) AS lock_waits FROM version_1_lock_waits GROUP BY ALL
), parts AS (
  SELECT version_1_parts.*, coalesce(format, '') AS format FROM version_1_parts LEFT JOIN profiles ON profile_id = dump_id
  UNION ALL BY NAME
  SELECT * FROM stored_dumps
)
SELECT {dump}, max(format) AS format, bool_or(ends_with(format, '{CUT_SUFFIX}')) AS cut, {sums},
       coalesce(bool_or(uses_virtual_threads), false) AS uses_virtual_threads,
       coalesce(bool_or(has_platform_details), false) AS has_platform_details, max(process_mark) AS process_mark
FROM parts GROUP BY ALL;
"
    )
    .replace('"', "'")
}

impl Store {
    /// A DuckDB script that makes a view for each table as of the newest commit. It works until
    /// upkeep replaces one of the files and the grace period passes.
    pub async fn export_views(&self) -> Result<String, StoreError> {
        let root = self.objects.root().ok_or_else(|| StoreError::encode("a store in memory has no files to export"))?;
        let snapshot = self.snapshot().await?;
        let blocks = self.blocks(&snapshot, &Selector::default(), TimeRange::ALL).await?;
        let mut script = format!("-- The live files of a Tepui store at commit {}.\n", snapshot.version());
        script += IDLE_NOTE;
        let (old, new): (Vec<&BlockMeta>, _) = blocks.iter().map(|it| &**it).partition(|it| it.has_old_dumps());
        let all = [&old[..], &new[..]].concat();
        let mut add_view = |name: &str, blocks: &[&BlockMeta], table, schema, with_block| {
            let rows = rows(blocks, root, table, schema, with_block);
            script += &format!("\nCREATE OR REPLACE VIEW {name} AS\n{rows};\n");
        };
        for table in Table::with_role(TableRole::Narrow) {
            add_view(&format!("stored_{table}"), &all, table, table.stored_schema(), true);
        }
        for table in [Table::Dumps, Table::Threads] {
            add_view(&format!("stored_{table}"), &new, table, table.stored_schema(), true);
        }
        for table in [Table::Threads, Table::LockWaits] {
            add_view(&format!("version_1_{table}"), &old, table, table.sql_schema(), true);
        }
        for table in Table::in_sql().filter(|table| table.sql_schema() == table.stored_schema()) {
            add_view(table.name(), &all, table, table.stored_schema(), false);
        }
        Ok([&script, SAMPLES_VIEW, THREADS_VIEW, &dumps_view()].concat())
    }
}

fn rows(blocks: &[&BlockMeta], root: &str, table: Table, schema: SchemaRef, with_block: bool) -> String {
    let blocks = blocks.iter().filter(|block| block.files.contains_key(&table));
    let files: Vec<String> = blocks.map(|block| file_literal(&format!("{root}/{}", block.path(table)))).collect();
    if files.is_empty() {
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
