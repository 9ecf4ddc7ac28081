//! The SQL tables. Filters become a selector, which prunes blocks by their commits and series by
//! their labels before any sample is decoded.

mod events;
mod exec;
mod flat;
mod pushdown;
mod samples;
#[cfg(test)]
mod tests;
mod threads;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use tepui_schemas::Table;

pub(crate) use self::exec::{Scan, ScanExec, ScanOutput};
pub(crate) use self::threads::picks_threads;
use crate::context::QueryContext;

pub(crate) fn register_tables(session: &SessionContext, context: &Arc<QueryContext>) -> Result<()> {
    for table in Table::in_sql() {
        let provider = StoredTable { table, schema: table.sql_schema(), context: context.clone() };
        session.register_table(table.name(), Arc::new(provider))?;
    }
    Ok(())
}

#[derive(Debug)]
struct StoredTable {
    table: Table,
    schema: SchemaRef,
    context: Arc<QueryContext>,
}

#[async_trait]
impl TableProvider for StoredTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (context, selector) = (&self.context, pushdown::selector(self.table, filters).and(&self.context.scope));
        if self.table.event_id().is_some() {
            let batches = context.events(self.table, &selector).await?;
            return Ok(MemorySourceConfig::try_new_exec(&[batches], self.schema(), projection.cloned())?);
        }
        let range = selector.time_range(context.now);
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let (is_scoped, app_frames) = (!context.scope.is_empty(), context.app_frames.clone());
        let output = ScanOutput::Rows { table: self.table, columns, is_scoped, app_frames };
        let blocks = context.blocks_for(self.table, &selector, range).await?;
        let scan = Scan::new(&context.node, blocks, selector, range, output);
        Ok(Arc::new(ScanExec::new(scan, context.node.clone())?))
    }
}
