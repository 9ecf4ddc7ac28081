//! Runs one query at a time against one pinned snapshot, within limits.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::common::DFSchema;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;
use serde_json::Value;
use tepui_schemas::Selector;
use tepui_store::Store;
use tokio::sync::Semaphore;

use crate::answer::json_rows;
use crate::context::{Node, QueryContext};
use crate::{Answer, AppFrames, QueryError, Sql, functions, guard, scan};

/// One call of any of these can allocate gigabytes that the memory pool never hears of.
const UNBOUNDED_FUNCTIONS: [&str; 7] =
    ["repeat", "lpad", "rpad", "array_repeat", "array_resize", "range", "generate_series"];
const WAITING_PER_SLOT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Shared by all the queries that run at once.
    pub memory_bytes: usize,
    /// From arrival to the last row.
    pub time: Duration,
    pub rows: usize,
    pub concurrency: usize,
}

impl Limits {
    /// For a person's own question on their own machine.
    pub const NONE: Self = Self { memory_bytes: usize::MAX, time: Duration::MAX, rows: usize::MAX, concurrency: 1024 };
}

#[derive(Clone, Debug)]
pub struct EngineConfig {
    pub limits: Limits,
    pub app_frames: AppFrames,
}

impl Default for EngineConfig {
    fn default() -> Self {
        Self { limits: Limits::NONE, app_frames: AppFrames::default() }
    }
}

/// Cheap to clone. Clones share their limits.
#[derive(Clone, Debug)]
pub struct Engine {
    node: Node,
    runtime: Arc<RuntimeEnv>,
    limits: Limits,
    app_frames: Arc<AppFrames>,
    scope: Selector,
    admitted: Arc<Semaphore>,
    running: Arc<Semaphore>,
}

impl Engine {
    pub fn new(store: Store, config: EngineConfig) -> Result<Self, QueryError> {
        let EngineConfig { limits, app_frames } = config;
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(GreedyMemoryPool::new(limits.memory_bytes)))
            .with_disk_manager_builder(DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled))
            .build_arc()?;
        let parallelism = std::thread::available_parallelism().map_or(1, usize::from);
        let slots = limits.concurrency.clamp(1, Limits::NONE.concurrency);
        Ok(Self {
            node: Node { store, pool: runtime.memory_pool.clone(), parallelism },
            runtime,
            limits,
            app_frames: Arc::new(app_frames),
            scope: Selector::default(),
            admitted: Arc::new(Semaphore::new(slots * (1 + WAITING_PER_SLOT))),
            running: Arc::new(Semaphore::new(slots)),
        })
    }

    /// An engine whose tables and functions see only what `selector` picks.
    pub fn within(&self, selector: &Selector) -> Self {
        Self { scope: self.scope.clone().and(selector), ..self.clone() }
    }

    fn session(&self, context: &Arc<QueryContext>) -> Result<SessionState, QueryError> {
        let config = SessionConfig::new().with_information_schema(true).with_target_partitions(self.node.parallelism);
        let builder = SessionStateBuilder::new().with_config(config).with_runtime_env(self.runtime.clone());
        let session = SessionContext::new_with_state(builder.with_default_features().build());
        UNBOUNDED_FUNCTIONS.into_iter().for_each(|name| session.deregister_udf(name));
        scan::register_tables(&session, context)?;
        functions::register(&session, context);
        Ok(session.state())
    }

    async fn run(self, sql: String) -> Result<Answer, QueryError> {
        let statement = guard::parse(&sql)?;
        let _slot = self.running.acquire().await;
        let context =
            Arc::new(QueryContext::new(self.node.clone(), self.scope.clone(), self.app_frames.clone()).await?);
        let session = self.session(&context)?;
        let plan = session.statement_to_plan(statement).await?;
        SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false)
            .verify_plan(&plan)?;

        let mut batches = execute_stream(session.create_physical_plan(&plan).await?, session.task_ctx())?;
        let mut rows = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            if rows.len() + batch.num_rows() > self.limits.rows {
                let limit = self.limits.rows;
                return Err(QueryError::OverLimit(format!(
                    "the answer is over the limit of {limit} rows; add a LIMIT"
                )));
            }
            let more = json_rows(&batch)?;
            context.reserve(more.iter().flatten().map(value_bytes).sum())?;
            rows.extend(more);
        }
        Ok(Answer { columns: column_names(plan.schema()), rows, notes: context.notes() })
    }
}

/// Dropping the future cancels the query.
#[async_trait]
impl Sql for Engine {
    async fn query(&self, sql: &str) -> Result<Answer, QueryError> {
        let Limits { time, concurrency, .. } = self.limits;
        let _place = self.admitted.try_acquire().map_err(|_| {
            QueryError::Unavailable(format!(
                "the limit of {concurrency} queries at once is reached, and more are waiting"
            ))
        })?;
        let task = SpawnedTask::spawn(self.clone().run(sql.into()));
        match tokio::time::timeout(time, task).await {
            Ok(finished) => finished.map_err(|cause| QueryError::Failed(cause.to_string()))?,
            Err(_) => {
                Err(QueryError::OverLimit(format!("the query is over the limit of {time:?}; narrow its selector")))
            }
        }
    }
}

fn value_bytes(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(value_bytes).sum(),
            Value::Object(pairs) => pairs.iter().map(|(key, value)| key.len() + 2 * value_bytes(value)).sum(),
            _ => 0,
        }
}

/// A name that two columns share gets its table in front, since rows become objects.
fn column_names(schema: &DFSchema) -> Vec<String> {
    let is_shared = |name: &str| schema.fields().iter().filter(|field| field.name() == name).count() > 1;
    let columns = schema.columns().into_iter();
    columns.map(|column| if is_shared(&column.name) { column.flat_name() } else { column.name }).collect()
}

#[cfg(test)]
mod tests;
